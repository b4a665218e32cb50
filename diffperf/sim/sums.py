"""What a kernel's chunks report, added up."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from diffperf.engine.accounts.detail import Detail, first_ops
from diffperf.engine.chunk import Report
from diffperf.engine.state import STALLS
from diffperf.results.occupancy import Occupancy
from diffperf.sim.figures.stretches import Stretches
from diffperf.support import trees
from diffperf.support.array_types import Float
from diffperf.trace.kernel import Kernel

# All that a kernel's cycles and its stack follow from. `cycles` leaves out the launch delay, and
# the stalls are in slot-cycles.
_BLOCKED = "blocked_compute_cycles", "blocked_memory_cycles"
TOTALS = ("cycles", "issued", *_BLOCKED, *(stall.name for stall in STALLS))
Totals = dict[str, Any]


def totals_of(xp: ModuleType, report: Report) -> Float[Any, " totals"]:
    """What a chunk adds: in float64 if `xp` is NumPy."""
    dtype = np.float64 if xp is np else np.float32
    rounds, sums = report.rounds, report.sums
    values = [report.cycles, rounds.issued, *(sums.counts[name] for name in _BLOCKED)]
    stalls = [rounds.stalls[x.name].sum(dtype=dtype) + sums.stalls[x.name] for x in STALLS]
    return xp.stack([*(each.sum(dtype=dtype) for each in values), *stalls])


@dataclass(frozen=True)
class KernelRun:
    """The raw outcome of one kernel on one design, in float64."""

    totals: Totals
    slopes: Totals | None  # their derivatives, if those were asked for
    counts: dict[str, Float[np.ndarray, " lanes"]]
    occupancy: Occupancy
    detail: Detail | None
    stretches: Stretches | None  # of a detailed run

    @property
    def cycles(self) -> float:
        return self.totals["cycles"]


class Ledger:
    """Of one design."""

    def __init__(self) -> None:
        self._totals, self._stretches = np.zeros(len(TOTALS)), Stretches()
        self._slopes: Any = None
        self._sums: Any = None

    def add(self, report: Report, slopes: Report | None) -> None:
        if report.sums.detail is not None:
            self._stretches.add(self._totals[0], report)
        self._totals += totals_of(np, report)
        if slopes is not None:
            slopes = slopes._replace(rounds=slopes.rounds._replace(issued=0 * report.rounds.issued))
            self._slopes = totals_of(np, slopes) + (0 if self._slopes is None else self._slopes)
        sums = trees.mapped(lambda leaf: leaf.astype(np.float64), report.sums)
        self._sums = sums if self._sums is None else trees.mapped(np.add, self._sums, sums)

    def closed(self, kernel: Kernel, occupancy: Occupancy) -> KernelRun:
        detail = self._sums.detail and first_ops(self._sums.detail, len(kernel.ops.pc))
        totals, slopes = (
            None if each is None else dict(zip(TOTALS, each.tolist(), strict=True))
            for each in (self._totals, self._slopes)
        )
        assert totals is not None
        stretches = self._stretches if detail else None
        return KernelRun(totals, slopes, self._sums.counts, occupancy, detail, stretches)
