"""The times of a sweep's designs: from its checkpoint where it has them, else from a model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from diffperf.explore.checkpoint import Checkpoint
from diffperf.explore.designs.screening import Screen
from diffperf.explore.designs.sets import Batch, Columns, Designs
from diffperf.explore.times import TIME_KEYS, simulated_rows
from diffperf.explore.workload import Workload
from diffperf.gpu import Gpu
from diffperf.support.array_types import Int
from diffperf.support.errors import InputError
from diffperf.support.progress import progress_bar

if TYPE_CHECKING:
    from diffperf.explore.sweep.anchors import Anchors

Advance = Callable[[float], None]
Positions = Int[np.ndarray, " rows"]  # in the set of designs
_BASE = -1  # as a position


class SweepTimes:
    """A simulation is recorded as soon as it ends, and the scaler's times a batch at a time."""

    def __init__(
        self, workload: Workload, designs: Designs, checkpoint: Checkpoint, progress: bool
    ) -> None:
        self.resumed = 0  # rows that came from the checkpoint
        self.anchors: Anchors | None = None  # without them, every design is simulated
        self.base_us: list[float] = []  # by trace, once it is known
        self._workload, self._designs = workload, designs
        self._checkpoint, self._progress = checkpoint, progress

    def anchor(self, screen: Screen, most: int | None) -> None:
        """Turn to the scaler."""
        from diffperf.explore.sweep.anchors import Anchors  # the simulator needs none of it

        def simulated(batch: Batch) -> Iterator[Columns]:
            rows = len(batch) * len(self._workload.traces)
            with progress_bar(self._progress, "Anchoring", rows) as advanced:
                yield from self._simulated(_gpus(batch), batch.positions, advanced)

        self.anchors = Anchors(
            self._designs, self._workload, screen, most, simulated, self._progress
        )
        self.resumed, self.base_us = 0, self.anchors.times_us(self._designs.base)

    def of(self, batch: Batch, advanced: Advance) -> Iterator[Columns]:
        """Trace by trace: `TIME_KEYS`, `simulated` and `expected_error`."""
        if self.anchors:
            return self._scaled(self.anchors, batch, advanced)
        return self._exact(batch, advanced)

    def rechecked_us(self, positions: Positions) -> list[float]:
        """The simulator's weighted times for designs that the scaler picked."""
        gpus = [self._designs.batch(at, at + 1).gpu(0) for at in positions.tolist()]
        rows = len(gpus) * len(self._workload.traces)
        with progress_bar(self._progress, "Rechecking", rows) as advanced:
            runs = self._simulated(gpus, positions, advanced, is_recheck=True)
            return self._workload.total([run["time_us"] for run in runs]).tolist()

    def _exact(self, batch: Batch, advanced: Advance) -> Iterator[Columns]:
        """The base of a grid or a sample joins its first batch, to share the compiled code."""
        gpus, positions, count = _gpus(batch), batch.positions, len(batch)
        bases = [] if self.base_us else np.flatnonzero(batch.equals(batch.base)).tolist()
        if self._designs.generated and not (self.base_us or bases):
            with suppress(InputError):
                self._workload.check_fit(batch.base)
                gpus, positions, bases = [*gpus, batch.base], np.append(positions, _BASE), [count]
        exact = {"simulated": np.ones(count, bool), "expected_error": np.zeros(count)}
        for columns in self._simulated(gpus, positions, lambda x: advanced(x * count / len(gpus))):
            self.base_us += columns["time_us"][bases[:1]].tolist()
            yield {key: column[:count] for key, column in columns.items()} | exact

    def _scaled(self, anchors: "Anchors", batch: Batch, advanced: Advance) -> Iterator[Columns]:
        times = anchors.times(batch)
        for number in range(len(self._workload.traces)):
            key = f"trace {number}, designs {batch.positions[0]} to {batch.positions[-1]}"
            if columns := self._checkpoint.recall(key, dict[str, np.ndarray]):
                self.resumed += len(batch)
            else:
                self._checkpoint.record(key, columns := times(number))
            yield columns | {"simulated": columns["simulated"].astype(bool)}
            advanced(len(batch))

    def _simulated(
        self, gpus: Sequence[Gpu], positions: Positions, advanced: Advance, is_recheck: bool = False
    ) -> Iterator[Columns]:
        for number, trace in enumerate(self._workload.traces):
            keys = [f"trace {number}, design {position}" for position in positions.tolist()]
            rows = [self._checkpoint.recall(key, list[float]) for key in keys]
            missing = [at for at, row in enumerate(rows) if row is None]
            self.resumed += int((np.delete(positions, missing) != _BASE).sum())
            advanced(len(rows) - len(missing))
            # A recheck takes the detailed loop, which the base has just compiled.
            done = simulated_rows(trace, [gpus[at] for at in missing], advanced, is_recheck)
            for index, times in done if missing else ():
                rows[missing[index]] = list(map(float, times))
                self._checkpoint.record(keys[missing[index]], rows[missing[index]])
            yield dict(zip(TIME_KEYS, np.array(rows).T.copy(), strict=True))


def _gpus(batch: Batch) -> list[Gpu]:
    return [batch.gpu(row) for row in range(len(batch))]
