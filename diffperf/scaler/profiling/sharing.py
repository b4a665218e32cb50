"""Sharing among the blocks that land on one SM, for every number of SMs.

A grid's first blocks go round the SMs in order. If the SMs are a multiple of the grid's width,
each gets one column, whose blocks may read the same lines. With one SM more, they do not.
"""

import numpy as np
from jaxtyping import Float

from diffperf.scaler.profiling.reuse import hashed
from diffperf.sim.prefixes import block_rows
from diffperf.trace.kernel import Kernel
from diffperf.trace.ragged import sorted_set

MOST_SMS = 192
_MOST_BLOCKS, _MOST_REQUESTS, _MOST_PAIRS = 2048, 400_000, 3000


def sharing_of(kernel: Kernel) -> Float[np.ndarray, " sms+2"]:
    """By the number of SMs: the logarithm of the lines that they load, over those in any order."""
    table, rows = np.zeros(MOST_SMS + 2), block_rows(kernel)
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

    def loaded(place: np.ndarray) -> Float[np.ndarray, " sms"]:
        keys = np.sort((line * MOST_SMS + place % sms).astype(np.int32), axis=1)
        return private + 1 + np.count_nonzero(np.diff(keys, axis=1), axis=1)

    table[1:-1] = np.log(loaded(block) / loaded(turned))
    return table
