"""What `memory` reports, and its file."""

import os
from dataclasses import dataclass

from diffperf.diagnose.finding import Finding
from diffperf.gpu import Gpu, flatten
from diffperf.results.gpu_label import GpuLabel
from diffperf.results.occupancy import Occupancy
from diffperf.results.stored import write_result


@dataclass(frozen=True)
class ArrayUse:
    """One array in one launch. `docs/kernels/memory.md` defines each figure."""

    name: str
    space: str  # shared or device
    advice: str  # promote, demote, shrink or keep
    target: str  # where it should be: registers, shared or device
    footprint_bytes: int  # the most that one block touches
    reuse: float  # reads by threads, for each value
    block_reuse: float  # for each byte that a block touches, however often it is stored
    warp_reuse: float  # the same, with a broadcast counted once
    block_stores: float  # for each byte that a block touches
    min_reuse: int
    max_reuse: int
    live_bytes: int  # the most that one block needs at a time
    size_bytes: int
    touched_bytes: int  # by any block
    element_bytes: int
    read_bytes: int
    written_bytes: int
    atomic_bytes: int
    warp_instructions: int
    unread_share: float  # of the values
    exchanged_share: float  # of the reads: those of values that several threads access
    indexing: str  # regular or irregular
    origin: str  # source, copy or inferred
    address: str
    first_pc: str  # empty if nothing accesses it
    source_lines: str
    reason: str
    # With this array's advice alone:
    shared_bytes_after: int
    registers_after: int
    blocks_per_sm_after: int
    warps_per_sm_after: int


@dataclass(frozen=True)
class KernelMemory:
    name: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    traced_blocks: int  # which the counts cover
    shared_bytes: int
    registers: int
    occupancy: Occupancy
    arrays: tuple[ArrayUse, ...]


@dataclass(frozen=True)
class MemoryUse:
    """The arrays of each launch of a trace, and what to change on `gpu`."""

    name: str
    gpu: Gpu
    promote_reuse: float
    kernels: tuple[KernelMemory, ...]
    findings: tuple[Finding, ...]
    gpu_label: GpuLabel

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `result.json` in `folder`."""
        write_result(folder, "memory", vars(self) | {"gpu": flatten(self.gpu)})
