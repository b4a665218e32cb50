"""A trace as arrays. Nothing here depends on the GPU that will run it."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from diffperf.isa.terms import WARP_SIZE as WARP_SIZE
from diffperf.isa.terms import Kind as Kind
from diffperf.isa.terms import Unit as Unit
from diffperf.support.array_types import (
    Bool,
    Float32,
    Int32,
    Int64,
    Shaped,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
)
from diffperf.trace.sources import Source

WORD_BYTES = 4
SECTOR_BYTES = 32
LINE_BYTES = 128
MAX_SOURCES = 5
ALL_SECTORS = 0x0F  # of a line, as bits

# Local memory has lines of its own, beyond every address. A line holds one word of each of a warp's
# threads: `FIRST_LOCAL_LINE + warp * LOCAL_WORDS + word`, with the warps counted over the trace.
FIRST_LOCAL_LINE = 1 << 57
LOCAL_WORDS = 1 << 22
# Between the addresses and those are stand-ins for lines that a shortened loop uses again.
FIRST_STAND_IN = 1 << 44

# One numbering serves every register file, so that one scoreboard tracks them all.
ZERO_REGISTER = 255  # R0 to R255 keep their numbers
FIRST_UNIFORM_REGISTER = 256  # UR0 to UR63
FIRST_PREDICATE = 320  # P0 to P7, then UP0 to UP7
FIRST_COPY_GROUP = 336  # stand-ins for the wait groups of asynchronous copies
COPY_GROUPS = 16
FIRST_PRODUCT_GROUP = FIRST_COPY_GROUP + COPY_GROUPS  # and for those of warpgroup products
PRODUCT_GROUPS = 8
NO_REGISTER = FIRST_PRODUCT_GROUP + PRODUCT_GROUPS

BULK = (Kind.BULK_LOAD, Kind.BULK_STORE)
CLUSTER_BARRIER = -1  # in place of an mbarrier's address
MOST_MBARRIERS = 127  # of a block
MOST_BULK_LINES = 2000  # of one copy. All of shared memory is 1,824 whole ones


class Action(IntEnum):
    NONE = 0
    START = 1  # for so many arrivals, in the phase of `parity`
    ARRIVE = 2
    LEAVE = 3  # arrive, and take no part in later phases
    WAIT = 4  # while the phase has `parity`


class Signal(NamedTuple):
    """What an instruction does to one barrier. An access does so as it completes."""

    action: Any = Action.NONE
    address: Any = 0  # in the block's shared memory
    rank: Any = 0  # of that block in the cluster. A start or a wait is always of the warp's own
    arrivals: Any = 0
    expected_bytes: Any = 0  # negative for bytes that have come
    parity: Any = 0
    has_more: Any = 0  # the next row is of the same instruction


@dataclass(frozen=True)
class Ops:
    """Distinct pairs of a static instruction and its memory cost; `Kernel.stream` indexes them."""

    pc: UInt64[np.ndarray, " ops"]
    opcode: Shaped[np.ndarray, " ops"]  # text, with modifiers
    source_line: Int32[np.ndarray, " ops"]  # 0 without line information
    unit: UInt8[np.ndarray, " ops"]  # a `Unit`
    kind: UInt8[np.ndarray, " ops"]  # a `Kind`
    destination: Int32[np.ndarray, " ops"]  # NO_REGISTER if there is none
    sources: Int32[np.ndarray, "ops 5"]  # padded with NO_REGISTER
    passes: UInt8[np.ndarray, " ops"]  # cycles in the LD/ST unit; 0 on other units
    # 128-byte lines touched: up to 32, or 128 if local, or MOST_BULK_LINES
    requests: UInt16[np.ndarray, " ops"]
    # Through a card's banks, where Accel-Sim has `passes`; 0 for what does not go through them.
    # For an indexed load of constants, its words, and for a warpgroup product, the whole group's.
    phased_passes: UInt8[np.ndarray, " ops"]
    phases: UInt8[np.ndarray, " ops"]  # of shared accesses, else 0: those, without conflicts
    # Of barriers, else 0: its number and, times 16, its warps unless it is for the whole block.
    barrier: UInt16[np.ndarray, " ops"]
    control: Int32[np.ndarray, " ops"]  # the word of `isa.control.Control`
    signal: Int32[np.ndarray, " ops"]  # its first row of `Kernel.signals`; 0 for none
    # Of the static instruction: the share of its executions with any active lane, and their mean.
    active_share: Float32[np.ndarray, " ops"]
    lanes: Float32[np.ndarray, " ops"]


@dataclass(frozen=True)
class Requests:
    """Coalesced accesses: a row per line that an instruction touches, by descending address."""

    line: Int32[np.ndarray, " requests"]  # index into `Kernel.lines`
    sectors: UInt8[np.ndarray, " requests"]  # bit i: sector i of the line is touched
    written_words: UInt32[np.ndarray, " requests"]  # bit i: a store changes 4-byte word i
    packets: UInt8[np.ndarray, " requests"]  # sectors, plus repeats where atomic lanes collide


@dataclass(frozen=True)
class Residency:
    """What L2 holds as a kernel starts, whatever its size: the kernel's lines, and written ones."""

    lines: UInt64[np.ndarray, " held"]
    ranks: Int32[np.ndarray, " held"]  # how many other lines were used since
    sectors: UInt8[np.ndarray, " held"]  # bit i: sector i is there; bit 4 + i: it was written
    launch_lines: int  # the ranks below this are of earlier blocks of the same launch
    written_share: float  # of any other lines that it evicts

    @property
    def is_of_launch(self) -> Bool[np.ndarray, " held"]:
        return (self.ranks < self.launch_lines) | (self.lines >= FIRST_STAND_IN)


@dataclass(frozen=True)
class Part:
    """Blocks that follow each other in a grid, and stand for those that are like them."""

    kernel: "Kernel"  # their loops may be cut short
    halved: "Kernel | None"  # if so, the same with loops of half that length
    block_instructions: Int64[np.ndarray, " blocks"]  # as they were executed
    instructions: int  # that they stand for, their own included
    used_blocks: int  # the last so many are enough to simulate
    # What an instruction that the short loops leave out costs, beside one that halving them does.
    left_out_cost: float = 1.0
    executions: Int64[np.ndarray, " instructions"] | None = None  # with whole loops, in PC order


@dataclass(frozen=True)
class Kernel:
    """One launch. Blocks are in dispatch order, and only traced blocks appear."""

    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    shared_bytes: int
    registers: int  # per thread
    binary_version: int
    ops: Ops
    stream: Int32[np.ndarray, " stored"]  # warps that run the same ops may share a stretch
    warp_start: Int32[np.ndarray, "blocks warps"]  # into `stream`
    warp_length: Int32[np.ndarray, "blocks warps"]  # 0 for a warp without records
    warp_request: Int32[np.ndarray, "blocks warps"]  # first row of `requests`; the rest follow
    requests: Requests
    lines: UInt64[np.ndarray, " lines"]  # address // 128 or a local line, sorted and distinct
    thread_instructions: int  # active lanes, summed
    signals: Int32[np.ndarray, "signals 7"]  # the fields of `Signal`
    cluster_blocks: int = 1  # which follow each other, in the order of their ranks
    is_sample: bool = False  # the trace lacks some blocks, and the others stand for them
    l2: Residency | None = None  # if it is known, the commands before the kernel do not matter
    # Of a launch that was executed whole and recorded in parts. The arrays above are of the part
    # that stands for most, and the last part ends the grid.
    parts: tuple[Part, ...] = ()
    sample_error: float | None = None  # the relative error to expect of the time from those
    is_cut: bool = False  # it is simulated on a cut of the GPU
    link_bytes: int = 0  # of the host's memory, which the whole launch moves the busier way
    source: Source | None = None

    @property
    def warp_instructions(self) -> int:
        return int(self.warp_length.sum(dtype=np.int64))

    @property
    def is_extrapolated(self) -> bool:
        return self.is_sample or bool(self.parts)

    @property
    def main_part(self) -> Part | None:
        return next((each for each in self.parts if each.kernel.ops is self.ops), None)

    @property
    def grid_blocks(self) -> int:
        """Those that are timed."""
        return math.prod(self.grid) if self.is_extrapolated else len(self.warp_length)

    @property
    def instruction_weight(self) -> float:
        """How many instructions of the launch a traced one stands for."""
        if self.parts:
            return sum(each.instructions for each in self.parts) / self.warp_instructions
        return self.grid_blocks / len(self.warp_length)

    @property
    def grid_instructions(self) -> int:
        """Warp instructions, with those that a sample leaves out."""
        return round(self.warp_instructions * self.instruction_weight)


@dataclass(frozen=True)
class Copy:
    """A copy from the host to the device."""

    address: int
    size_bytes: int


@dataclass(frozen=True)
class Trace:
    """Launches and copies, in execution order."""

    name: str
    commands: tuple[Kernel | Copy, ...]

    @property
    def kernels(self) -> list[Kernel]:
        return [command for command in self.commands if isinstance(command, Kernel)]

    @property
    def has_samples(self) -> bool:
        return any(kernel.is_sample for kernel in self.kernels)

    @property
    def is_extrapolated(self) -> bool:
        return any(kernel.is_extrapolated for kernel in self.kernels)
