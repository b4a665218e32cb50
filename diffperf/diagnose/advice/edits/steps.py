"""Kernels rebuilt from their steps."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from diffperf.sim.samples.prefixes import block_rows
from diffperf.support.array_types import Bool, Int
from diffperf.trace.kernel import Kernel, Ops, Requests
from diffperf.trace.ragged import changes, spans, starts_of
from diffperf.trace.steps import Steps, steps_of

ABSORBED = -1  # a step that is not issued, and whose requests go to the one before


class Arrangement(NamedTuple):
    """The steps that remain, in their new order. One may be there several times."""

    kept: Int[np.ndarray, " kept"]
    warp: Int[np.ndarray, " kept"]  # that runs each
    op: Int[np.ndarray, " kept"] | None = None  # in place of its own, or ABSORBED


def rearranged(
    kernel: Kernel,
    arrange: Callable[[Steps], Arrangement],
    ops: Ops | None = None,
    together: int = 1,
) -> Kernel:
    """Choose steps, and the warp that runs each. `ops` begin with the kernel's own.

    Requests go with their steps, unless the op in a step's place makes none.
    """
    start, length, requests = np.zeros((3, kernel.warp_length.size), np.int32)
    stretches: dict[bytes, int] = {}
    rows, stored, ops = [], 0, ops or kernel.ops
    for steps in steps_of(kernel, together):
        kept, owner, op = arrange(steps)
        op = (steps.op[kept] if op is None else op).astype(np.int32)
        issues = op != ABSORBED
        counts = kernel.ops.requests[steps.op[kept]] * (~issues | (ops.requests[op] > 0))
        rows.append(spans(steps.first_requests(kernel)[kept], counts.astype(int)).astype(np.int32))
        first = np.flatnonzero(changes(owner))
        warps = owner[first]
        length[warps], requests[warps] = (
            np.add.reduceat(each, first, dtype=np.int32) for each in (issues, counts)
        )
        # Alike warps share a stretch, which keeps the tables within their compiled sizes.
        for warp, own in zip(warps, np.split(op[issues], length[warps].cumsum()), strict=False):
            start[warp] = stretches.setdefault(own.tobytes(), stored)
            stored += len(own) * (start[warp] == stored)
    shape = kernel.warp_length.shape
    return replace(
        kernel,
        ops=ops,
        stream=np.frombuffer(bytearray().join(stretches), np.int32),
        warp_start=start.reshape(shape),
        warp_length=length.reshape(shape),
        warp_request=starts_of(requests).astype(np.int32).reshape(shape),
        requests=requests_at(kernel, np.concatenate(rows)),
    )


def without(kernel: Kernel, needless: Callable[[Steps], Bool[np.ndarray, " steps"]]) -> Kernel:
    """Drop steps, but never a warp's last: no block may become empty."""

    def arrange(steps: Steps) -> Arrangement:
        kept = np.flatnonzero(~needless(steps) | np.roll(changes(steps.warp), -1))
        return Arrangement(kept, steps.warp[kept])

    return rearranged(kernel, arrange)


def first_blocks(kernel: Kernel, blocks: int) -> Kernel:
    rows = block_rows(kernel)
    return replace(
        kernel,
        grid=(blocks, 1, 1),
        warp_start=kernel.warp_start[:blocks],
        warp_length=kernel.warp_length[:blocks],
        warp_request=kernel.warp_request[:blocks],
        requests=requests_at(kernel, slice(rows[min(blocks, len(rows) - 1)])),
        is_sample=blocks > len(kernel.warp_length),
    )


def requests_at(kernel: Kernel, rows: Int[np.ndarray, " kept"] | slice) -> Requests:
    return Requests(*(column[rows] for column in vars(kernel.requests).values()))


def ranks(keys: Int[np.ndarray, " items"]) -> Int[np.ndarray, " items"]:
    """For each item, how many earlier ones have its key."""
    order = np.argsort(keys, kind="stable")
    rank = np.empty(len(keys), np.int64)
    rank[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return rank
