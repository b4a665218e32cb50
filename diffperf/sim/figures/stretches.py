"""A kernel's stack over time, from what each round of its run reports."""

from collections.abc import Iterable

import numpy as np

from diffperf.engine.arrays import NEVER
from diffperf.engine.chunk import Report
from diffperf.engine.state import STALLS
from diffperf.results.simulation import OverTime
from diffperf.results.stack import Stack
from diffperf.support.array_types import Float

_MOST_STRETCHES = 32
_FEWEST_ROUNDS = 48  # a stall is charged when it ends, so shorter stretches would be noise


class Stretches:
    """For equally many rounds each: cycles, instructions issued and slot-cycles in each stall."""

    def __init__(self) -> None:
        self.rows: Float[np.ndarray, "stretches columns"] = np.zeros((0, 2 + len(STALLS)))
        self._size, self._rounds, self._reached = _FEWEST_ROUNDS, 0, 0.0

    @classmethod
    def joined(cls, scaled: Iterable[tuple[float, "Stretches"]]) -> "Stretches":
        whole, rows = cls(), np.concatenate([scale * each.rows for scale, each in scaled])
        whole.rows = _grouped(rows, np.arange(len(rows)) // -(-len(rows) // _MOST_STRETCHES))
        return whole

    def widened(self, factor: float) -> "Stretches":
        """For so many times the SMs."""
        wide = Stretches()
        wide.rows = np.column_stack([self.rows[:, 0], factor * self.rows[:, 1:]])
        return wide

    def add(self, origin: float, report: Report) -> None:
        """`origin` is the cycle from which the chunk counted time."""
        rounds, count = report.rounds, max(int(report.taken), 1)
        cycle = np.where(rounds.cycle < NEVER, rounds.cycle, report.cycles)[:count]
        ends = np.maximum.accumulate(np.r_[self._reached, origin + cycle.astype(np.float64)])
        stalls = np.column_stack([rounds.stalls[each.name][:count] for each in STALLS]).astype(
            float
        )
        stalls[-1] += [report.sums.stalls[each.name] for each in STALLS]
        while self._rounds + count > self._size * _MOST_STRETCHES:
            self._size *= 2
            self.rows = _grouped(self.rows, np.arange(len(self.rows)) // 2)
        groups = np.r_[: len(self.rows), (self._rounds + np.arange(count)) // self._size]
        new = np.column_stack([np.diff(ends), rounds.issued[:count], stalls])
        self.rows = _grouped(np.concatenate([self.rows, new]), groups)
        self._rounds, self._reached = self._rounds + count, ends[-1]


def _grouped(rows: Float[np.ndarray, "rows columns"], groups: np.ndarray) -> np.ndarray:
    return np.add.reduceat(rows, np.flatnonzero(np.diff(groups, prepend=-1)))


def over_time(stretches: Stretches, stack: Stack, launch_cycles: float) -> OverTime:
    """Spread each part of `stack` as the rounds saw it, so that the stretches add up to it."""
    widths, issued, *stalls = stretches.rows.T

    def spread(cycles: float, seen: Float[np.ndarray, " stretches"]) -> np.ndarray:
        return cycles * seen / seen.sum() if seen.sum() > 0 else cycles * widths / widths.sum()

    seen = dict.fromkeys((*vars(stack), "struct"), 0 * widths) | {"base": issued}
    for stall, cycles in zip(STALLS, stalls, strict=True):
        seen[stall.part] = seen[stall.part] + cycles
    seen |= dict.fromkeys(("mem_struct", "com_struct"), seen["struct"])
    busy = {name: spread(x, seen[name]) for name, x in vars(stack).items() if name != "idle"}
    # SMs run on their own clocks, so a stretch can hold a little more than its width.
    room = np.maximum(spread(stack.cycles - launch_cycles, widths) - sum(busy.values()), 0)
    parts = busy | {"idle": spread(max(stack.idle - launch_cycles, 0), room)}
    if launch_cycles:
        parts = {name: np.r_[launch_cycles * (name == "idle"), x] for name, x in parts.items()}
    ends = np.cumsum(sum(parts.values()))
    return OverTime(ends.tolist(), {name: parts[name].tolist() for name in vars(stack)})
