"""One launch as it is stored: all of its blocks, or some that stand for the others."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Int64

from diffperf.trace.header import Header
from diffperf.trace.kernel import FIRST_LOCAL_LINE, Kernel, Part, Residency
from diffperf.trace.recorded.convert import kernel_of
from diffperf.trace.recorded.passes import with_passes_apart
from diffperf.trace.recorded.recording import Recording
from diffperf.trace.recorded.thinning import FEWEST_TURNS, thinned

PAGE_LINES, _ALL_SECTORS = 32, 0x0F
_EVEN_STEPS = (0.7548776662466927, 0.5698402909980532)  # their multiples fill a square evenly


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
        sectors = l2.sectors[chosen] | _ALL_SECTORS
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
        halved = self.halved.kernel if self.is_thinned else None
        return Part(
            self.kernel, halved, self.block_instructions, self.instructions, self.used_blocks
        )


@dataclass(frozen=True)
class Launch:
    excerpts: tuple[Excerpt, ...]  # the last ends the grid
    sample_error: float | None = None  # None if it is whole

    @property
    def main(self) -> Excerpt:
        return max(self.excerpts, key=lambda each: each.instructions)

    @property
    def kernel(self) -> Kernel:
        if self.sample_error is None:
            return self.main.kernel
        parts = tuple(each.part for each in self.excerpts)
        return replace(self.main.kernel, parts=parts, sample_error=self.sample_error)
