"""Which blocks land on one SM, and what follows from that, for every number of SMs.

A grid's first blocks go round the SMs in order. If the SMs are a multiple of the grid's width,
each gets one column, whose blocks may read the same lines. With one SM more, they do not.
"""

import math

import numpy as np

from diffperf.engine.shape import SUBCORES
from diffperf.scaler.profiling.reuse import hashed
from diffperf.sim.samples.prefixes import block_rows
from diffperf.support.array_types import Float, Int
from diffperf.trace.kernel import Kernel
from diffperf.trace.ragged import sorted_set

MOST_SMS = 192
_MOST_BLOCKS, _MOST_REQUESTS, _MOST_PAIRS = 2048, 400_000, 3000


def sharing_of(kernel: Kernel, merge_limit: int) -> Float[np.ndarray, "2 sms+2"]:
    """Two rows, by the number of SMs.

    One is the logarithm of the lines that they load, over those in any order. The other is the
    mean share of a line's readers that L2 cannot merge.
    """
    table, rows = np.zeros((2, MOST_SMS + 2)), block_rows(kernel)
    blocks = min(int(np.searchsorted(rows, _MOST_REQUESTS)), len(rows) - 1, _MOST_BLOCKS)
    loads = np.flatnonzero(kernel.requests.written_words[: rows[blocks]] == 0)
    block = np.searchsorted(rows, loads, side="right") - 1
    pairs = sorted_set(kernel.requests.line[loads].astype(np.int64) * _MOST_BLOCKS + block)
    line, block = np.divmod(pairs, _MOST_BLOCKS)
    _, line, users = np.unique(line, return_inverse=True, return_counts=True)
    if not (is_shared := users[line] > 1).any():
        return table
    draws = hashed(line + 1)
    kept = is_shared & (draws <= np.sort(draws[is_shared])[:_MOST_PAIRS][-1])
    private = (~is_shared).sum() * kept.sum() / is_shared.sum()
    line, block = np.unique(line[kept], return_inverse=True)[1], block[kept]
    sms = np.arange(1, MOST_SMS + 1)[:, None]
    rounds = block // sms
    turned = block + (hashed(hashed(np.arange(1, blocks + 1)) * 2**40) * 2**20).astype(int)[rounds]

    def readers(place: np.ndarray) -> Int[np.ndarray, "sms lines"]:
        keys = np.sort((line * MOST_SMS + place % sms).astype(np.int32), axis=1)
        starts = np.flatnonzero(np.diff(np.sort(line), prepend=-1))
        return np.add.reduceat(np.diff(keys, axis=1, prepend=-1) != 0, starts, axis=1, dtype=int)

    in_order, anyhow = readers(block), readers(turned)
    table[0, 1:-1] = np.log((private + in_order.sum(axis=1)) / (private + anyhow.sum(axis=1)))
    unmerged = np.maximum(1 - merge_limit / in_order, 0).sum(axis=1)
    table[1, 1:] = np.append(unmerged, unmerged[-1]) / (private + in_order.shape[1])
    return table


def skews_of(
    kernel: Kernel, op_cycles: Float[np.ndarray, " ops"]
) -> tuple[Float[np.ndarray, " sms+2"], float]:
    """Logarithms of the busiest SM's work, by their number, and of its busiest sub-core's.

    Each is over what it would be if all warps were alike.
    """
    start, length = kernel.warp_start[:_MOST_BLOCKS], kernel.warp_length[:_MOST_BLOCKS]
    before = np.append(0, op_cycles[kernel.stream[: (start + length).max()]].cumsum())
    work = before[start + length] - before[start]
    (blocks, warps), table = work.shape, np.zeros(MOST_SMS + 2)
    if blocks == kernel.grid_blocks:
        shares = work.sum(axis=1) / work.sum() * blocks
        for sms in range(1, MOST_SMS + 1):
            table[sms] = np.log(
                np.bincount(np.arange(blocks) % sms, shares).max() / -(-blocks // sms)
            )
        table[-1] = table[-2]
    # Blocks of other sizes start on different sub-cores in turn.
    fixed = math.gcd(warps, SUBCORES)
    return table, np.log(work.reshape(-1, fixed).sum(axis=0).max() * fixed / work.sum())
