"""The few designs that a scaler sweep simulates, and the times of all others between them."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from diffperf.explore.designs.screening import Screen
from diffperf.explore.designs.sets import Batch, Columns, Designs
from diffperf.explore.scaling import Scaling
from diffperf.explore.sweep.baselines import Baselines, Combination, Rows
from diffperf.explore.times import TIME_KEYS, scaler_numbers, times_of
from diffperf.explore.workload import Workload
from diffperf.gpu import Gpu
from diffperf.scaler import anchor_at
from diffperf.scaler.correction import covering
from diffperf.sim.simulate import simulate
from diffperf.support.array_types import Float

DEFAULT_ANCHORS = 16
_CANDIDATES = 384  # or four for each anchor


class _Group(NamedTuple):
    """The designs of a batch that share a baseline."""

    combination: Combination
    rows: Rows
    numbers: Columns


class Anchors:
    """They depend on the whole set of designs, and not on how it is cut into parts."""

    def __init__(
        self,
        designs: Designs,
        workload: Workload,
        screen: Screen,
        most: int | None,
        simulated: Callable[[Batch], Iterator[Columns]],
        progress: bool,
    ) -> None:
        self._baselines = baselines = Baselines(designs, workload, screen, most)
        self.gpus: list[Gpu] = list(baselines.gpus.values())
        self._scalings: list[dict[Combination, Scaling]] = []
        self._times: list[Float[np.ndarray, "anchors keys"]] = []  # by trace, as above
        for trace in workload.traces:
            results = [simulate(trace, gpu, progress=progress) for gpu in self.gpus]
            scalings = (Scaling.at(anchor_at(trace, each)) for each in results)
            self._scalings.append(dict(zip(baselines.gpus, scalings, strict=True)))
            self._times.append(np.array(list(map(times_of, results))))
        if (spare := (most or DEFAULT_ANCHORS) - len(self.gpus)) > 0:
            candidates = designs.spread(max(_CANDIDATES, 4 * spare))
            chosen = self._chosen(candidates.where(screen.possible(candidates)), spare)
            if len(chosen):
                self._learn(chosen, simulated(chosen))

    @property
    def left_out_error(self) -> float | None:
        """The mean over the anchors and the traces, if each anchor is predicted by the others."""
        logs = [x.correction.left_out() for own in self._scalings for x in own.values()]
        errors = abs(np.expm1(-np.concatenate(logs)))
        return float(errors.mean()) if len(errors) else None

    def times_us(self, gpu: Gpu) -> list[float]:
        """By trace; none unless it is an anchor."""
        at, column = (
            [n for n, each in enumerate(self.gpus) if each == gpu],
            TIME_KEYS.index("time_us"),
        )
        return [float(each[at[0], column]) for each in self._times] if at else []

    def times(self, batch: Batch) -> Callable[[int], Columns]:
        """For a trace's number: `TIME_KEYS`, `simulated` and `expected_error`."""
        groups, known = self._groups(batch), np.full(len(batch), -1)
        for number, gpu in enumerate(self.gpus):
            known[batch.equals(gpu)] = number
        order, is_known = np.argsort(np.concatenate([x.rows for x in groups])), known >= 0
        is_modelled = batch.equals(batch.base, self._baselines.ignored)

        def of_trace(number: int) -> Columns:
            pieces = [self._scalings[number][x.combination](x.numbers) for x in groups]
            columns = {x: np.concatenate([y.times[x] for y in pieces])[order] for x in TIME_KEYS}
            for column, exact in zip(columns.values(), self._times[number].T, strict=True):
                column[is_known] = exact[known[is_known]]
            error = np.concatenate([each.expected_error for each in pieces])[order]
            error = np.where(is_known, 0, np.where(is_modelled, error, np.nan))
            return columns | {"simulated": is_known, "expected_error": error}

        return of_trace

    def _groups(self, batch: Batch) -> list[_Group]:
        split = self._baselines.split(batch)
        return [_Group(key, rows, scaler_numbers(own)) for key, rows, own in split]

    def _chosen(self, candidates: Batch, count: int) -> Batch:
        """No two are equal, and none is a baseline."""
        table = np.column_stack([np.zeros(len(candidates)), *candidates.columns.values()])
        is_new = np.zeros(len(candidates), bool)
        is_new[np.unique(np.nan_to_num(table, nan=np.inf), axis=0, return_index=True)[1]] = True
        for gpu in self.gpus:
            is_new &= ~candidates.equals(gpu)
        if len(candidates := candidates.where(is_new)) <= count:
            return candidates
        groups = self._groups(candidates)
        covariances = [
            _on_diagonal([own[x.combination].covariance(x.numbers) for x in groups])
            for own in self._scalings
        ]
        processes = [own[groups[0].combination].correction.process for own in self._scalings]
        rows = np.concatenate([x.rows for x in groups])[covering(processes, covariances, count)]
        return candidates.where(np.isin(np.arange(len(candidates)), rows))

    def _learn(self, chosen: Batch, by_trace: Iterator[Columns]) -> None:
        groups = self._groups(chosen)
        self.gpus += map(chosen.gpu, range(len(chosen)))
        for number, times in enumerate(by_trace):
            self._times[number] = np.vstack(
                [self._times[number], np.column_stack([*times.values()])]
            )
            for combination, rows, numbers in groups:
                own, scalings = {key: x[rows] for key, x in times.items()}, self._scalings[number]
                scalings[combination] = scalings[combination].knowing(numbers, own)


def _on_diagonal(blocks: list[Float[np.ndarray, "n n"]]) -> Float[np.ndarray, "all all"]:
    if len(blocks) == 1:
        return blocks[0]
    from scipy.linalg import block_diag  # slow to import

    return block_diag(*blocks)
