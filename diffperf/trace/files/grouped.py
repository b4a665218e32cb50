"""Which warp each instruction of a grouped file belongs to."""

import re
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from diffperf.support.array_types import Int64
from diffperf.trace.files.faults import Fault
from diffperf.trace.header import Header, parse_triple
from diffperf.trace.kernel import WARP_SIZE


class Mark(Enum):
    BEGIN = auto()
    END = auto()
    BLOCK = auto()
    MEMBER = auto()  # of a cluster
    WARP = auto()
    COUNT = auto()
    IGNORED = auto()
    INVALID = auto()


Marker = tuple[Mark, tuple[int, ...]]

_NUMBERED = re.compile(r"(warp|insts)\s*=\s*([0-9]{1,18})")


@lru_cache(maxsize=1 << 12)
def parse_marker(line: str) -> Marker:
    """A trimmed line that is not an instruction."""
    if match := _NUMBERED.fullmatch(line):
        return Mark.WARP if match[1] == "warp" else Mark.COUNT, (int(match[2]),)
    key, _, value = line.partition("=")
    if key.split() == ["thread", "block"] and (index := parse_triple(value.strip())):
        return Mark.BLOCK, index
    if key.split() == ["cluster", "cta"] and (index := parse_triple(value.strip())):
        return Mark.MEMBER, index
    if line in ("#BEGIN_TB", "#END_TB"):
        return Mark.BEGIN if line == "#BEGIN_TB" else Mark.END, ()
    return Mark.IGNORED if not line or line.startswith(("#", "cluster")) else Mark.INVALID, ()


class GroupedWarps:
    """Follows the markers from chunk to chunk. A warp's key is 32 * block position + index."""

    def __init__(self, header: Header) -> None:
        self._grid, self._block_warps = header.grid, header.block_warps
        self.last_member = np.zeros(3, np.int64)  # of a cluster
        self._blocks: dict[tuple[int, ...], None] = {}
        self._block: tuple[int, ...] | None = None
        self._warps: set[int] = set()
        self._warp: int | None = None
        self._open = self._needs_count = False
        self._owed = 0  # instructions that the current warp has announced but not yet given

    @property
    def listed_blocks(self) -> int:
        return len(self._blocks)

    def places(self, blocks: Int64[np.ndarray, " blocks"]) -> Int64[np.ndarray, "blocks 3"]:
        return np.array(list(self._blocks))[blocks]

    def runs(
        self,
        markers: list[Marker],
        marker_rows: Int64[np.ndarray, " markers"],
        instruction_rows: Int64[np.ndarray, " instructions"],
    ) -> tuple[Int64[np.ndarray, " runs"], Int64[np.ndarray, " runs"]]:
        """The warp keys and lengths of the chunk's runs of instructions."""
        keys, lengths = [], []
        done = 0
        stops = [*np.searchsorted(instruction_rows, marker_rows).tolist(), len(instruction_rows)]
        for index, stop in enumerate(stops):
            if length := stop - done:
                if self._warp is None or length > self._owed:
                    raise Fault(
                        "no 'insts =' line accounts for this instruction. Correct the warp's count",
                        int(instruction_rows[done + self._owed]),
                    )
                keys.append((len(self._blocks) - 1) * WARP_SIZE + self._warp)
                lengths.append(length)
                self._owed, done = self._owed - length, stop
            if index < len(markers) and (problem := self._follow(*markers[index])):
                raise Fault(problem, int(marker_rows[index]))
        return np.array(keys, np.int64), np.array(lengths, np.int64)

    def finish(self) -> None:
        if self._owed:
            raise Fault(self._truncation())
        if self._open:
            raise Fault("the file ends before #END_TB, so it is truncated. Copy or trace it again")

    def _truncation(self) -> str:
        return (
            f"warp {self._warp} of block {self._block} is truncated, {self._owed} short of its "
            "'insts =' count. Copy or trace the file again, or correct the count"
        )

    def _follow(self, mark: Mark, numbers: tuple[int, ...]) -> str | None:
        """Apply a marker, or say what is wrong with it."""
        if mark is Mark.INVALID:
            return "expected an instruction, 'thread block = x,y,z', 'warp = n' or 'insts = n'"
        if self._owed:
            return self._truncation()
        if self._needs_count != (mark is Mark.COUNT):
            return "each 'warp = n' line must be followed by one 'insts = n' line"
        if mark is Mark.COUNT:
            self._owed, self._needs_count = numbers[0], False
        elif mark is Mark.WARP:
            return self._begin_warp(numbers[0])
        elif mark is Mark.MEMBER:
            self.last_member = np.maximum(self.last_member, numbers)
        elif mark is Mark.BLOCK:
            return self._begin_block(numbers)
        elif self._open == (mark is Mark.BEGIN):
            return "#BEGIN_TB and #END_TB must alternate"
        else:
            self._open, self._block = not self._open, None
        return None

    def _begin_block(self, block: tuple[int, ...]) -> str | None:
        if any(index >= size for index, size in zip(block, self._grid, strict=True)):
            return f"block {block} is outside the grid {self._grid}. Correct it or -grid dim"
        if block in self._blocks:
            return f"block {block} appears twice. Keep one launch in each file"
        self._blocks[block] = None
        self._block, self._warps = block, set()
        return None

    def _begin_warp(self, warp: int) -> str | None:
        if self._block is None:
            return "a 'thread block = x,y,z' line must come before the warps"
        if warp >= self._block_warps:
            return (
                f"warp {warp} is outside the block, whose last warp is {self._block_warps - 1}. "
                "Correct it or -block dim"
            )
        if warp in self._warps:
            return f"warp {warp} appears twice in block {self._block}. Merge or renumber them"
        self._warps.add(warp)
        self._warp, self._needs_count = warp, True
        return None
