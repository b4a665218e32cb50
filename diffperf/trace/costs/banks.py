"""The passes that an access takes through shared memory's 32 banks."""

from typing import NamedTuple

import numpy as np

from diffperf.support.array_types import Bool, Int64, UInt64
from diffperf.trace.kernel import LINE_BYTES, WARP_SIZE, WORD_BYTES

_REPEAT_PASSES = 2  # an atomic's lane reads what the one before it wrote


class Passes(NamedTuple):
    plain: Int64[np.ndarray, " rows"]  # as in Accel-Sim: each lane's first word, all at once
    phased: Int64[np.ndarray, " rows"]  # as on a card
    phases: Int64[np.ndarray, " rows"]  # the fewest that `phased` could be


def shared_passes(
    addresses: UInt64[np.ndarray, "rows 32"],
    active: Bool[np.ndarray, "rows 32"],
    sites: np.ndarray,
) -> Passes:
    """A phase serves as many lanes as fill the banks once, and only those can conflict."""
    plain = _most_in_a_bank(addresses // WORD_BYTES, active, WARP_SIZE)
    passes = Passes(plain, plain.copy(), np.ones_like(plain))
    active = active & (np.arange(WARP_SIZE) < sites["lanes"][:, None])
    if (atomics := sites["is_atomic"]).any():
        words = addresses[atomics] // WORD_BYTES
        # Each lane gets a word of its own in its bank.
        apart = words % WARP_SIZE + WARP_SIZE * np.arange(WARP_SIZE, dtype=np.uint64)
        repeats = np.maximum(_most_in_a_bank(apart, active[atomics], WARP_SIZE) - 1, 0)
        passes.phased[atomics] = 1 + _REPEAT_PASSES * repeats
    for width_bytes in (8, 16):
        rows = np.flatnonzero((np.minimum(sites["width_bytes"], 16) == width_bytes) & ~atomics)
        pieces, banks = addresses[rows] // width_bytes, LINE_BYTES // width_bytes
        is_paired = sites["can_pair"][rows] & _is_paired(pieces, active[rows])
        for lanes, own in (banks, ~is_paired), (2 * banks, is_paired):
            taking = active[rows[own]].reshape(-1, lanes)
            counts = _most_in_a_bank(pieces[own].reshape(-1, lanes), taking, banks)
            counts = counts.reshape(-1, WARP_SIZE // lanes)
            passes.phased[rows[own]] = np.maximum(counts.sum(axis=1), 1)
            passes.phases[rows[own]] = np.maximum((counts > 0).sum(axis=1), 1)
    return passes


def _is_paired(
    pieces: UInt64[np.ndarray, "rows 32"], active: Bool[np.ndarray, "rows 32"]
) -> Bool[np.ndarray, " rows"]:
    """A load takes half the phases if every lane reads what its neighbour does, or the next's."""
    return np.logical_or(
        *(
            ((pieces == pieces[:, other]) | ~active | ~active[:, other]).all(axis=1)
            for other in (np.arange(WARP_SIZE) ^ 1, np.arange(WARP_SIZE) ^ 2)
        )
    )


def _most_in_a_bank(
    pieces: UInt64[np.ndarray, "rows lanes"], active: Bool[np.ndarray, "rows lanes"], banks: int
) -> Int64[np.ndarray, " rows"]:
    """The most distinct pieces that a row's active lanes want from one bank."""
    ordered = np.where(active, pieces.view(np.int64), -1)
    ordered.sort(axis=1)
    is_new = ordered >= 0
    is_new[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    # By bank and then by row, since NumPy is slow to reduce short rows.
    ordered &= banks - 1
    ordered *= len(ordered)
    ordered += np.arange(len(ordered))[:, None]
    counts = np.bincount(ordered[is_new], minlength=len(ordered) * banks)
    return counts.reshape(banks, -1).max(axis=0)
