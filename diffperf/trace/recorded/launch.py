"""One launch as it is stored: all of its blocks, or some that stand for the others."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from diffperf.isa import decode
from diffperf.isa.terms import SUBCORES
from diffperf.support.array_types import Bool, Int64
from diffperf.trace.header import Header
from diffperf.trace.kernel import ALL_SECTORS, FIRST_LOCAL_LINE, Kernel, Kind, Part, Residency
from diffperf.trace.recorded.passes import with_passes_apart
from diffperf.trace.recorded.recording import Recording
from diffperf.trace.recorded.thinning import FEWEST_TURNS, thinned

PAGE_LINES = 32
# Roughly what a GPU takes, in instructions, for each line of an access and for one from DRAM.
REQUEST_COST, MISS_COST = 8, 50
_MOST_MORE_LINES = 2  # times those that a sample's turns foretell
_EVEN_STEPS = (0.7548776662466927, 0.5698402909980532)  # their multiples fill a square evenly


def paced_instructions(by_warp: Int64[np.ndarray, " warps"]) -> int:
    """As if every sub-core had as many as the busiest, where blocks all load the same one."""
    if len(by_warp) % SUBCORES:
        return int(by_warp.sum())
    return SUBCORES * int(by_warp.reshape(-1, SUBCORES).sum(axis=0).max())


class _Amounts(NamedTuple):
    """What a record holds. The last three are of global memory."""

    instructions: int
    paced: int
    accesses: int
    requests: int
    lines: int


@dataclass(frozen=True)
class Excerpt:
    """Blocks that follow each other in the grid. See `Part`."""

    header: Header
    recordings: tuple[Recording, ...]  # each in the order of its warps
    l2: Residency
    block_instructions: Int64[np.ndarray, " blocks"]
    instructions: int
    used_blocks: int
    used_lines: int  # distinct ones, as the blocks were executed
    missed_lines: int  # that they brought into L2
    # As they were executed, or 0 if not known: `paced_instructions`, accesses to global memory,
    # and a bound on the sum of their lines.
    paced: int = 0
    accesses: int = 0
    most_requests: int = 0
    executions: Int64[np.ndarray, " rows"] | None = None  # of each row of the listing, likewise
    is_cut: bool = False  # as in `Kernel`
    # Of the GPU that ran it, or 0 if not known: the blocks at once, and the lines of all L1s.
    wave_blocks: int = 0
    l1_lines: int = 0

    @property
    def is_whole(self) -> bool:
        return self.used_blocks == math.prod(self.header.grid) and not self.is_thinned

    @property
    def recorded_instructions(self) -> int:
        return sum(each.instructions for each in self.recordings)

    @property
    def is_thinned(self) -> bool:
        return self.recorded_instructions < self.block_instructions.sum()

    @cached_property
    def kernel(self) -> Kernel:
        from diffperf.trace.recorded.convert import kernel_of  # PyArrow is slow to import

        kernel = replace(kernel_of(self.header, self.recordings), l2=self.l2, is_cut=self.is_cut)
        if not self.is_thinned:
            return kernel
        kernel = replace(kernel, l2=self._drawn_residency(kernel))
        wave_lines = self.used_lines * min(self.wave_blocks / len(self.block_instructions), 1)
        return with_passes_apart(kernel, self.recordings[0].listing, wave_lines, self.l1_lines)

    def _drawn_residency(self, kernel: Kernel) -> Residency:
        """Short loops use the first of the lines, but must find as large a share of them in L2.

        Each page gets the rank of any of the whole blocks' lines, at any time of their run.
        """
        l2, lines = self.l2, kernel.lines[kernel.lines < FIRST_LOCAL_LINE]
        which, when = (lines // PAGE_LINES % 2**24 * step % 1 for step in _EVEN_STEPS)
        drawn = (which * self.used_lines).astype(np.int64)
        found = drawn < len(l2.lines)
        chosen = np.argsort(l2.ranks)[drawn[found]]
        ranks = l2.ranks[chosen] + when[found] * min(self.missed_lines, 2**30)
        sectors = l2.sectors[chosen] | ALL_SECTORS
        return replace(l2, lines=lines[found], ranks=ranks.astype(np.int32), sectors=sectors)

    def with_last_blocks(self, blocks: int) -> "Excerpt":
        """It has the same kernel, so that runs of that serve both."""
        fewer = replace(self, used_blocks=blocks)
        vars(fewer)["kernel"] = self.kernel
        return fewer

    @cached_property
    def halved(self) -> "Excerpt":
        blocks = math.prod(self.header.cluster)
        halves = (thinned(each, blocks, 0.5, FEWEST_TURNS // 2) for each in self.recordings)
        return replace(self, recordings=tuple(halves))

    @property
    def part(self) -> Part:
        counts = self.block_instructions, self.instructions, self.used_blocks
        if not self.is_thinned:
            return Part(self.kernel, None, *counts)
        cost = max(self._left_out_cost, self._left_out_loads)
        return Part(self.kernel, self.halved.kernel, *counts, cost, self.executions)

    @cached_property
    def _left_out_loads(self) -> float:
        """The same by bulk loads, which pace their loops with very few instructions."""
        rows = self.recordings[0].listing.rows
        is_load = np.array([decode(row.opcode).kind == Kind.BULK_LOAD for row in rows])
        if self.executions is None or not is_load.any():
            return 0.0
        kept, half = self._recorded(is_load), self.halved._recorded(is_load)
        left_out = int(self.block_instructions.sum()) - self.recorded_instructions
        turns = self.recorded_instructions - self.halved.recorded_instructions
        loads = int(self.executions[is_load].sum()) - kept
        return loads / left_out * turns / (kept - half) if kept > half else 0.0

    @cached_property
    def _left_out_cost(self) -> float:
        """Later turns may have fewer lanes or warps, and short inner loops have more overhead."""
        kept = self._amounts()
        turns = _Amounts(*np.subtract(kept, self.halved._amounts()).tolist())
        if min(self.paced, turns.instructions, turns.paced) <= 0:
            return 1.0
        left_out, in_turns = float(self.paced - kept.paced), float(turns.paced)
        if min(turns.accesses, turns.requests) > 0:
            requests = (self.accesses - kept.accesses) * turns.requests / turns.accesses
            requests = max(min(requests, self.most_requests - kept.requests), 0)
            # The count of lines only raises this, since lines that are used again may miss too.
            lines = requests * max(turns.lines, 0) / turns.requests
            lines = min(max(self.used_lines - kept.lines, lines), _MOST_MORE_LINES * lines)
            left_out += REQUEST_COST * requests + MISS_COST * lines
            in_turns += REQUEST_COST * turns.requests + MISS_COST * max(turns.lines, 0)
        instructions = int(self.block_instructions.sum()) - kept.instructions
        return (left_out / instructions) / (in_turns / turns.instructions)

    def _recorded(self, rows: Bool[np.ndarray, " rows"]) -> int:
        """How often those were executed, with the loops as they were kept."""
        return sum(int(each.executions[rows].sum()) for each in self.recordings)

    def _amounts(self) -> _Amounts:
        kernel = self.kernel
        lines = int(np.searchsorted(kernel.lines, np.uint64(FIRST_LOCAL_LINE)))
        return _Amounts(
            self.recorded_instructions,
            paced_instructions(kernel.warp_length.sum(axis=0, dtype=np.int64)),
            self._recorded(self.recordings[0].listing.is_global),
            int(np.count_nonzero(kernel.requests.line < lines)),
            lines,
        )


@dataclass(frozen=True)
class Launch:
    excerpts: tuple[Excerpt, ...]  # the last ends the grid
    sample_error: float | None = None  # None if it is whole
    link_bytes: int = 0  # as in `Kernel`

    @property
    def main(self) -> Excerpt:
        return max(self.excerpts, key=lambda each: each.instructions)

    @cached_property
    def kernel(self) -> Kernel:
        kernel = self.main.kernel
        if self.link_bytes:
            kernel = replace(kernel, link_bytes=self.link_bytes)
        if self.sample_error is None:
            return kernel
        parts = tuple(each.part for each in self.excerpts)
        return replace(kernel, parts=parts, sample_error=self.sample_error)
