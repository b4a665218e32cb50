"""Lines that a block uses again in a later loop, as a softmax reads its row twice.

Short loops would find them in L1. Where whole ones would not, the later use gets a line of its own,
which L2 holds with the rank that the real one has by then.
"""

from dataclasses import replace

import numpy as np

from diffperf.isa.terms import INSTRUCTION_BYTES
from diffperf.support.array_types import Int64
from diffperf.trace.kernel import ALL_SECTORS, FIRST_LOCAL_LINE, FIRST_STAND_IN, Kernel
from diffperf.trace.ragged import changes
from diffperf.trace.recorded.recording import Listing
from diffperf.trace.steps import request_ops, request_warps

_LEAST_GAP = 0.2  # of a warp's requests. An unrolled loop and its remainder are one pass


def with_passes_apart(kernel: Kernel, listing: Listing, wave_lines: float, l1_lines: int) -> Kernel:
    """`wave_lines` are those of a wave with whole loops, and `l1_lines` what all SMs hold."""
    if wave_lines <= l1_lines:
        return kernel
    warp, line = request_warps(kernel), kernel.requests.line
    starts = np.append(kernel.warp_request.ravel(), len(line))
    rows = _private_rows(kernel, warp // kernel.warp_length.shape[1])
    when = (rows - starts[warp[rows]]) / np.diff(starts)[warp[rows]]
    order = np.argsort(line[rows] + when, kind="stable")
    rows, when = rows[order], when[order]
    is_first, gap = changes(line[rows]), np.diff(when, prepend=0)
    returns = ~is_first & (gap >= _LEAST_GAP)
    if not returns.any():
        return kernel
    loop = _outer_loops(listing)[kernel.ops.pc // INSTRUCTION_BYTES]
    returns &= changes(loop[request_ops(kernel)[rows]])
    ranks = wave_lines * np.minimum(gap * (1 + returns.sum() / len(kernel.lines)), 1)
    returns &= ranks > l1_lines
    passes = returns.cumsum()
    passes -= np.maximum.accumulate(passes * is_first)
    renamed = kernel.lines[line[rows]] + (passes * FIRST_STAND_IN).astype(np.uint64)
    lines = np.sort(np.append(kernel.lines, renamed[returns]))
    line = np.searchsorted(lines, kernel.lines).astype(np.int32)[line]
    line[rows] = np.searchsorted(lines, renamed)
    assert kernel.l2
    l2 = replace(
        kernel.l2,
        lines=np.append(kernel.l2.lines, renamed[returns]),
        ranks=np.append(kernel.l2.ranks, np.minimum(ranks[returns], 2**30).astype(np.int32)),
        sectors=np.append(kernel.l2.sectors, np.full(returns.sum(), ALL_SECTORS, np.uint8)),
    )
    return replace(kernel, requests=replace(kernel.requests, line=line), lines=lines, l2=l2)


def _private_rows(
    kernel: Kernel, block: Int64[np.ndarray, " requests"]
) -> Int64[np.ndarray, " rows"]:
    """The requests of global lines that one block alone uses, and more than once."""
    line, size = kernel.requests.line, len(kernel.lines)
    first, last = np.zeros((2, size), np.int64)
    first[line[::-1]], last[line] = block[::-1], block
    is_private = (first == last) & (kernel.lines < FIRST_LOCAL_LINE)
    return np.flatnonzero((is_private & (np.bincount(line, minlength=size) > 1))[line])


def _outer_loops(listing: Listing) -> Int64[np.ndarray, " rows"]:
    """Rows have the same number if they are in one loop, or if none lies between them."""
    is_inside = np.zeros(len(listing.rows) + 1, bool)  # the step to each row
    for row, each in enumerate(listing.rows):
        if each.loop_start >= 0:
            is_inside[each.loop_start + 1 : row + 1] = True
    is_in_loop = is_inside[:-1] | is_inside[1:]
    return (~is_inside[:-1] & (is_in_loop | np.roll(is_in_loop, 1))).cumsum()
