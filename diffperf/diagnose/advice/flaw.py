"""A flaw of one launch, and the words for where it is."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from diffperf.diagnose.advice.edits.dataflow import Chosen, Dataflow
from diffperf.gpu import Gpu
from diffperf.isa import Direction, Flow, Opcode, Space, decode
from diffperf.results.simulation import KernelResult
from diffperf.sim.figures.events import executions
from diffperf.sim.figures.summary import launch_cycles
from diffperf.sim.occupancy import most_registers
from diffperf.support.array_types import Bool, Float, Int, Shaped
from diffperf.trace.kernel import ZERO_REGISTER, Kernel, Ops

_LISTED_PLACES = 3


@dataclass(frozen=True)
class Launch:
    """A kernel, and how it ran."""

    kernel: Kernel
    gpu: Gpu
    result: KernelResult
    executed: Int[np.ndarray, " ops"]  # by the traced warps

    @cached_property
    def flow(self) -> Dataflow:
        return Dataflow(self.kernel, self.executed)

    @cached_property
    def halved(self) -> "Launch | None":
        """With half the loops, if the kernel's are a sample's shortened ones."""
        kernel = self.kernel
        if not (half := kernel.main_part and kernel.main_part.halved):
            return None
        half = replace(half, parts=kernel.parts)
        return replace(self, kernel=half, executed=executions(half))

    def share(self, chosen: Chosen) -> float:
        """Of the instructions that were executed."""
        return float(self.executed[chosen].sum() / self.executed.sum())

    def utilisation(self, *resources: str) -> float:
        """Of those together, once the launch delay is over."""
        running = self.result.cycles - launch_cycles(self.kernel, self.gpu)
        return sum(self.result.utilisation[x] for x in resources) * self.result.cycles / running

    def with_registers(self, fixed: Kernel, registers: float) -> Kernel:
        """As many as a block can have, at most."""
        most = min(ZERO_REGISTER, most_registers(self.gpu, fixed.warp_length.shape[1]))
        return replace(fixed, registers=min(round(registers), most))


@dataclass(frozen=True)
class Flaw:
    """The text is as in `Finding`."""

    kind: str
    title: str
    place: str
    evidence: str
    remedy: str
    certain: bool
    fixed: Kernel  # without the flaw
    work: float = 1.0  # how many times over the launch does the work of `fixed`
    site: int = 0  # tells a kernel's flaws of one kind apart, alike in all its launches


def place_of(ops: Ops, op: int | np.integer) -> str:
    instruction = f"pc {ops.pc[op]:04x} {ops.opcode[op]}"
    return f"line {ops.source_line[op]} ({instruction})" if ops.source_line[op] else instruction


def worst_place(ops: Ops, blame: Float[np.ndarray, " ops"]) -> tuple[str, str]:
    """The line, or else the instruction, with the most blame; and a sentence on the others."""
    site = np.where(ops.source_line > 0, -ops.source_line, ops.pc.astype(np.int64))
    _, first, member = np.unique(site, return_index=True, return_inverse=True)
    totals = np.bincount(member, blame)
    worst, *others = np.argsort(-totals, kind="stable")[: max(np.count_nonzero(totals), 1)]
    names = [
        f"line {ops.source_line[op]}" if ops.source_line[op] else f"pc {ops.pc[op]:04x}"
        for op in first[others[:_LISTED_PLACES]]
    ]
    more = f" and {len(others) - len(names)} more" * (len(others) > len(names))
    sentence = f" The saving includes {', '.join(names)}{more}." * bool(names)
    return place_of(ops, np.where(member == worst, blame, -1).argmax()), sentence


def has_flow(ops: Ops, *flows: Flow) -> Bool[np.ndarray, " ops"]:
    return _by_opcode(ops, lambda opcode: opcode.flow in flows)


def is_local(ops: Ops) -> Bool[np.ndarray, " ops"]:
    return _by_opcode(ops, lambda opcode: opcode.space == Space.LOCAL)


def has_modifier(ops: Ops, *modifiers: str) -> Bool[np.ndarray, " ops"]:
    """All of them."""
    return _by_opcode(ops, lambda opcode: set(modifiers) <= set(opcode.modifiers))


def has_direction(ops: Ops, *directions: Direction) -> Bool[np.ndarray, " ops"]:
    return _by_opcode(ops, lambda x: x.access is not None and x.access.direction in directions)


def widths_bytes(kernel: Kernel) -> Int[np.ndarray, " ops"]:
    """What one lane of each op accesses."""
    return _by_opcode(kernel.ops, lambda opcode: opcode.access.width_bytes if opcode.access else 0)


def _by_opcode(ops: Ops, trait: Callable[[Opcode], int]) -> Shaped[np.ndarray, " ops"]:
    texts, text = np.unique(ops.opcode, return_inverse=True)
    return np.array([trait(decode(each)) for each in texts.tolist()])[text]


def is_regular(ops: Ops, chosen: Bool[np.ndarray, " ops"]) -> bool:
    """Whether the chosen instructions cost much the same each time, as no gather does."""
    return int(chosen.sum()) <= 2 * len(np.unique(ops.pc[chosen]))
