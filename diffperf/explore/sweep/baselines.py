"""The designs from which a sweep scales.

The scaler ignores some fields, so each combination of those needs a simulation of its own.
"""

import warnings
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from diffperf.explore.designs.screening import Screen
from diffperf.explore.designs.sets import Batch, Designs
from diffperf.explore.workload import Workload
from diffperf.gpu import Gpu, flatten
from diffperf.gpu.checks import override
from diffperf.scaler.numbers import UNMODELLED, ignored_keys
from diffperf.support.array_types import Int
from diffperf.support.errors import InputError, ModelWarning

MOST_BASELINES = 64
_BATCH_DESIGNS = 1 << 16

Combination = tuple[float, ...]
Rows = Int[np.ndarray, " rows"]


class Baselines:
    """They depend on the whole set of designs, and not on how it is cut into parts."""

    def __init__(
        self, designs: Designs, workload: Workload, screen: Screen, most: int | None
    ) -> None:
        """If they would be more than `most`, the base stands in for all."""
        self._keys, self.ignored = ignored_keys(designs.varied, designs.base), list[str]()
        self.gpus = (
            self._find(designs, workload, screen, most or MOST_BASELINES) if self._keys else {}
        )
        if self._keys and not self.gpus:
            fields = f"the scaler does not respond to {', '.join(self._keys)}"
            if most is None:
                raise InputError(
                    f"{fields}, so each combination of such values is simulated, and there are"
                    f" over {MOST_BASELINES}. Give fewer values, or use model=sim."
                )
            warnings.warn(
                f"{fields}, and anchors={most} is too few to simulate each combination of them."
                " Designs that change them are timed as if they did not, with no expected_error.",
                ModelWarning,
                stacklevel=2,
            )
            self._keys, self.ignored = [], self._keys
        self.gpus = self.gpus or {(): designs.base}

    def _find(
        self, designs: Designs, workload: Workload, screen: Screen, most: int
    ) -> dict[Combination, Gpu]:
        """None, if there are too many."""
        gpus: dict[Combination, Gpu] = {}
        for batch in designs.batches(_BATCH_DESIGNS):
            possible = batch.where(screen.possible(batch))
            for combination, rows in self._groups(possible):
                if combination in gpus:
                    continue
                if len(gpus) == most:
                    return {}
                gpus[combination] = self._nearest(possible.gpu(rows[0]), batch.base, workload)
        return gpus

    def split(self, batch: Batch) -> Iterator[tuple[Combination, Rows, Batch]]:
        """The rows that share a baseline, and a batch of them with that as its base."""
        for combination, rows in self._groups(batch):
            own = batch.where(np.isin(np.arange(len(batch)), rows)) if self._keys else batch
            yield combination, rows, replace(own, base=self.gpus[combination])

    def _groups(self, batch: Batch) -> Iterator[tuple[Combination, Rows]]:
        if not self._keys:
            yield (), np.arange(len(batch))
            return
        # A field that is ignored only at 0 needs one baseline for all its other values.
        columns = [
            batch.columns[x] if x in UNMODELLED else batch.columns[x] > 0 for x in self._keys
        ]
        combinations, group = np.unique(np.column_stack(columns), axis=0, return_inverse=True)
        for number, combination in enumerate(combinations):
            yield tuple(combination.tolist()), np.flatnonzero(group.ravel() == number)

    def _nearest(self, design: Gpu, base: Gpu, workload: Workload) -> Gpu:
        """The base with the design's ignored fields, or the design if those do not go with it."""
        try:
            gpu = override(base, {key: flatten(design)[key] for key in self._keys})
            workload.check_fit(gpu)
        except InputError:
            return design
        return gpu
