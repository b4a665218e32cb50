"""What a simulation reports, and its file."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from diffperf.gpu import Gpu, flatten
from diffperf.gpu.peaks import peaks_of
from diffperf.results.gpu_label import GpuLabel
from diffperf.results.occupancy import Occupancy
from diffperf.results.source_lines import SourceLine
from diffperf.results.stack import Stack
from diffperf.results.stored import write_result
from diffperf.results.tree import Node
from diffperf.trace.sources import Source

MOST_FULL_KERNELS = 1000  # each takes 10 KiB or more of result.json
MOST_FULL_INSTRUCTIONS = 100_000  # of their tables, at half a KiB each
_KEPT_OF_REPEATS = ("name", "cycles", "time_us", "warp_instructions")


@dataclass(frozen=True)
class Traffic:
    """Counts of 32-byte sectors. A sector that joins an earlier miss is no miss."""

    l1_accesses: int
    l1_misses: int
    l2_accesses: int
    l2_misses: int
    dram_reads: int
    dram_writes: int
    dram_activations: int  # rows opened

    @property
    def hit_rates(self) -> dict[str, float | None]:
        """Of `l1`, `l2` and `dram_row`; None for a level that saw no access."""
        counts = {
            "l1": (self.l1_misses, self.l1_accesses),
            "l2": (self.l2_misses, self.l2_accesses),
            "dram_row": (self.dram_activations, self.dram_reads + self.dram_writes),
        }
        return {
            name: 1 - missed / seen if seen else None for name, (missed, seen) in counts.items()
        }


@dataclass(frozen=True)
class Gsi:
    """GSI's stack, which gives each stall cycle to one cause, and its memory sub-causes."""

    stack: Stack
    mem_data: dict[str, float]
    mem_struct: dict[str, float]


@dataclass(frozen=True)
class Instruction:
    """A static instruction's part of the GCStack stack, in cycles."""

    pc: int
    opcode: str
    source_line: int  # 0 if the trace has none
    executed: int  # by warps
    served: dict[str, int]  # executions of a memory access, by the slowest level that answered
    issue_cycles: float
    waiting_cycles: dict[str, float]  # while it was next in its warp, by stall category
    awaited_cycles: dict[str, float]  # while others waited for it: sync, mem_data, com_data


@dataclass(frozen=True)
class OverTime:
    cycles: list[float]  # the end of each stretch, from the kernel's launch
    stack: dict[str, list[float]]  # each part's cycles in each stretch


@dataclass(frozen=True)
class Account:
    """Where the cycles of a kernel or a whole trace went."""

    name: str
    cycles: float
    time_us: float
    warp_instructions: int
    stack: Stack  # GCStack
    idle: dict[str, float]  # `stack.idle` as empty_slots, idle_subcores and idle_sms
    gsi: Gsi
    tree: Node
    traffic: Traffic
    energy_joules: float = field(default=0.0, kw_only=True)

    @property
    def power_watts(self) -> float:
        return 1e6 * self.energy_joules / self.time_us


@dataclass(frozen=True)
class KernelResult(Account):
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    sampled_blocks: int | None  # if every figure is extrapolated from this many blocks
    occupancy: Occupancy
    busiest_slice_share: float  # of the accesses to L2
    slice_blocked_cycles: float  # that the average L2 slice spent at its merge limit
    instructions: tuple[Instruction, ...]
    lines: tuple[SourceLine, ...]  # empty if the trace has no line information
    sample_doubts: tuple[str, ...] = ()  # why those blocks may not stand for the grid
    sample_error: float | None = None  # to expect of the cycles, where execution shows it
    far_l2_share: float = 0.0  # of the accesses to L2, those that came from its other partition
    over_time: OverTime | None = None
    counters: dict[str, float] = field(default_factory=dict)  # all that the components declare
    rates: dict[str, float] = field(default_factory=dict)  # GFLOP/s, and GB/s at each level
    utilisation: dict[str, float] = field(default_factory=dict)  # of each resource's peak
    bound_by: str = ""  # one of those resources, `latency` or `launch`
    source: Source | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Result(Account):
    """The totals of a trace on `gpu`, and each of its kernels in launch order."""

    gpu: Gpu
    extrapolated: bool  # some kernel's trace is a sample of its blocks
    rough: bool  # and visibly does not stand for them all
    kernels: tuple[KernelResult, ...]
    gpu_label: GpuLabel | None = field(default=None, compare=False)

    @classmethod
    def of(
        cls, name: str, gpu: Gpu, kernels: Sequence[KernelResult], label: GpuLabel | None = None
    ) -> "Result":
        _, counts, distinct = zip(*distinct_launches(kernels), strict=True)
        return cls(
            name=name,
            cycles=sum(kernel.cycles for kernel in kernels),
            time_us=sum(kernel.time_us for kernel in kernels),
            energy_joules=sum(kernel.energy_joules for kernel in kernels),
            warp_instructions=sum(kernel.warp_instructions for kernel in kernels),
            stack=Stack.total(kernel.stack for kernel in kernels),
            idle=_added([kernel.idle for kernel in kernels]),
            gsi=Gsi(
                Stack.total(kernel.gsi.stack for kernel in kernels),
                _added([kernel.gsi.mem_data for kernel in kernels]),
                _added([kernel.gsi.mem_struct for kernel in kernels]),
            ),
            tree=Node.total([kernel.tree for kernel in distinct], counts),
            traffic=Traffic(**_added([vars(kernel.traffic) for kernel in kernels])),
            gpu=gpu,
            extrapolated=any(kernel.sampled_blocks for kernel in kernels),
            rough=any(kernel.sample_doubts for kernel in kernels),
            kernels=tuple(kernels),
            gpu_label=label,
        )

    def save(self, folder: str | os.PathLike[str], **more: Any) -> None:
        """Write `result.json` in `folder`, with any further keys, such as `sensitivities`."""
        kernels = {"peaks": peaks_of(self.gpu), "kernels": _without_repeats(self.kernels)}
        sources = dict.fromkeys(each.source for each in self.kernels if each.source)
        numbers = {each: number for number, each in enumerate(sources)}
        fields = as_json(self) | kernels | {"sources": list(map(vars, sources))} | more
        write_result(
            folder,
            "simulate",
            fields,
            lambda x: numbers[x] if isinstance(x, Source) else as_json(x),
        )


def distinct_launches(kernels: Sequence[KernelResult]) -> list[tuple[int, int, KernelResult]]:
    """Each one's first number, from 1, and how many launches it stands for."""
    counts, firsts = Counter(map(id, kernels)), dict[int, int]()
    return [
        (number, counts[id(each)], each)
        for number, each in enumerate(kernels, 1)
        if firsts.setdefault(id(each), number) == number
    ]


def _without_repeats(kernels: Sequence[KernelResult]) -> Sequence[Any]:
    """Of very many launches, one that repeats an earlier one only refers to it for its details."""
    rows = sum(len(each.instructions) for each in kernels)
    if len(kernels) <= MOST_FULL_KERNELS and rows <= MOST_FULL_INSTRUCTIONS:
        return kernels
    firsts: dict[int, int] = {}
    return [
        each
        if (first := firsts.setdefault(id(each), index)) == index
        else {key: getattr(each, key) for key in _KEPT_OF_REPEATS} | {"same_as": first}
        for index, each in enumerate(kernels)
    ]


def _added(tables: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: sum(table[key] for table in tables) for key in tables[0]}


def as_json(value: Any) -> dict[str, Any]:
    if isinstance(value, Account):
        return vars(value) | {"power_watts": value.power_watts}
    if isinstance(value, Gpu):
        return flatten(value)
    if isinstance(value, Traffic):
        return vars(value) | {"hit_rates": value.hit_rates}
    return vars(value)
