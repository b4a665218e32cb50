"""The measured rows as both models predict them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import sparse

from diffperf.fit.parameters import FITTABLE, Parameters, Point
from diffperf.fit.rows import Row, launches_of
from diffperf.gpu import Gpu, flatten
from diffperf.gpu.checks import override
from diffperf.scaler import Anchor, anchor_at
from diffperf.scaler.compiled import KERNEL_GRADIENTS, OwnSubjects, evaluate
from diffperf.scaler.prediction import AnchoredKernel
from diffperf.sim.figures.summary import launch_cycles
from diffperf.sim.layout import usable_cores
from diffperf.sim.occupancy import occupancy_of
from diffperf.sim.samples.doubts import Doubts
from diffperf.sim.simulate import simulate
from diffperf.support.array_types import Bool, Float
from diffperf.support.deferred import jax
from diffperf.support.errors import InputError, naming
from diffperf.trace import Trace

Cycles = Float[np.ndarray, " rows"]
# The scaler near one point: it gives the rows' cycles, and their derivatives by the coordinates.
Model = Callable[[Point], tuple[Cycles, Float[np.ndarray, "rows fields"]]]
_LAUNCH = [FITTABLE.index(f"launch.{name}_cycles") for name in ("kernel", "per_block")]


@dataclass(frozen=True)
class _Run:
    """A trace with one set of overrides. Rows for its kernels share one simulation."""

    trace: Path
    overrides: tuple[tuple[str, object], ...]

    @classmethod
    def of(cls, row: Row, trace: Path) -> "_Run":
        return cls(trace, tuple(sorted(row.overrides.items())))


@dataclass(frozen=True)
class _Outcome:
    gpu: Gpu
    running: list[float]  # each kernel's cycles without its launch delay
    anchor: Anchor


class Simulations:
    """Runs each trace at a point once, on all cores."""

    def __init__(self, traces: dict[Path, Trace], start: Gpu, parameters: Parameters) -> None:
        self.traces, self.start, self.parameters = traces, start, parameters
        self.advanced: Callable[[float], None] = lambda share: None
        self._done: dict[tuple[_Run, bytes], _Outcome] = {}

    def gpu(self, point: Point, run: _Run | None = None) -> Gpu:
        overrides = dict(run.overrides) if run else {}
        return override(self.start, self.parameters.changes(point) | overrides)

    def is_rough(self, point: Point, rows: Sequence[Row]) -> bool:
        """Whether the sample of some row visibly does not stand for its grid."""
        runs = {_Run.of(row, path) for row in rows for path in (row.trace, row.startup) if path}
        return any(Doubts(self.traces[run.trace]).exist(self.gpu(point, run)) for run in runs)

    def outcomes(self, runs: Sequence[_Run], point: Point) -> list[_Outcome]:
        def outcome(run: _Run) -> _Outcome:
            if (key := (run, point.tobytes())) not in self._done:
                trace, gpu = self.traces[run.trace], self.gpu(point, run)
                result = simulate(trace, gpu)
                kernels = zip(trace.kernels, result.kernels, strict=True)
                running = [each.cycles - launch_cycles(kernel, gpu) for kernel, each in kernels]
                self._done[key] = _Outcome(gpu, running, anchor_at(trace, result, each_launch=True))
                self.advanced(1 / len(runs))
            return self._done[key]

        pool = ThreadPoolExecutor(usable_cores())
        try:
            return list(pool.map(outcome, runs))
        finally:
            pool.shutdown(cancel_futures=True)  # an interruption does not wait for the rest


class Bench:
    """Some rows. Each is a weighted sum of kernels' running times, plus its launch delays."""

    def __init__(self, rows: Sequence[Row], simulations: Simulations) -> None:
        self.rows, self._simulations = rows, simulations
        self._first_kernel: dict[_Run, int] = {}
        self._fixed: list[Bool[np.ndarray, " fittable"]] = []  # by each kernel's overrides
        self._blocks: list[float] = []
        running, launching, measured = [], [], []
        for index, row in enumerate(rows):
            with naming(row.place):
                gpu = override(simulations.start, row.overrides)
                kernels = self._kernels(row, row.trace, gpu)
                early = self._kernels(row, row.startup, gpu) if row.startup else []
            launching += [(1.0, index, kernel) for kernel in kernels]
            running += [(row.scale, index, kernel) for kernel in kernels]
            running += [(1 - row.scale, index, kernel) for kernel in early]
            measured.append(row.cycles or (row.time_us or 0) * gpu.clock.core_mhz)
        self.measured: Cycles = np.array(measured)
        self._running, self._launching = self._matrix(running), self._matrix(launching)

    def _kernels(self, row: Row, path: Path, gpu: Gpu) -> list[int]:
        run = _Run.of(row, path)
        trace = self._simulations.traces[path]
        if run not in self._first_kernel:
            self._first_kernel[run] = len(self._blocks)
            for kernel in trace.kernels:
                occupancy_of(kernel, gpu)
                self._blocks.append(kernel.grid_blocks)
                self._fixed.append(np.isin(FITTABLE, list(row.overrides)))
        return [self._first_kernel[run] + index for index in launches_of(trace, row.kernel)]

    def _matrix(self, entries: list[tuple[float, int, int]]) -> sparse.csr_array:
        weights, *indices = zip(*entries, strict=True)
        return sparse.csr_array((weights, indices), shape=(len(self.rows), len(self._blocks)))

    def simulated(self, point: Point) -> Cycles:
        outcomes = self._simulations.outcomes(list(self._first_kernel), point)
        running = np.concatenate([each.running for each in outcomes])
        cycles = self._combine(running, self._values(outcomes))
        for row, each in zip(self.rows, cycles, strict=True):
            if not each > 0:
                raise InputError(f"{row.place}: startup must be a shorter run than the trace")
        return cycles

    def scaled(self, point: Point) -> Model:
        """The scaler, anchored at the simulation of `point`."""
        outcomes = self._simulations.outcomes(list(self._first_kernel), point)
        kernels = OwnSubjects(KERNEL_GRADIENTS, _kernels_of([each.anchor for each in outcomes]))
        parameters, anchored = self._simulations.parameters, self._values(outcomes)
        columns = [FITTABLE.index(key) for key in parameters.keys]
        free = ~np.array(self._fixed)[:, columns]
        by_launch = np.zeros(anchored.shape)
        by_launch[:, _LAUNCH] = np.column_stack([np.ones(len(free)), self._blocks])
        launch_slopes = self._launching @ (by_launch[:, columns] * free)

        def model(near: Point) -> tuple[Cycles, Float[np.ndarray, "rows fields"]]:
            values, own = anchored.copy(), parameters.values(near)
            values[:, columns] = np.where(free, own, anchored[:, columns])
            by_key = dict(zip(FITTABLE, values.T, strict=True))
            running, slopes = evaluate(KERNEL_GRADIENTS, kernels, by_key)
            by_value = self._running @ (slopes[:, columns] * free) + launch_slopes
            return self._combine(running, values), by_value * (own + parameters.offsets)

        return model

    def _values(self, outcomes: list[_Outcome]) -> Float[np.ndarray, "kernels fittable"]:
        values = [[flatten(each.gpu)[key] for key in FITTABLE] for each in outcomes]
        return np.repeat(values, [len(each.running) for each in outcomes], axis=0).astype(float)

    def _combine(
        self, running: Float[np.ndarray, " kernels"], values: Float[np.ndarray, "kernels fittable"]
    ) -> Cycles:
        per_kernel, per_block = values[:, _LAUNCH].T
        return self._running @ running + self._launching @ (per_kernel + per_block * self._blocks)


def _kernels_of(anchors: Sequence[Anchor]) -> AnchoredKernel:
    """All the anchors' kernels in order, along each leaf's first axis."""

    def own(anchor: Anchor) -> AnchoredKernel:
        count = int(anchor.counted.sum())
        baselines = {key: np.full(count, value) for key, value in anchor.baseline.items()}
        return AnchoredKernel(jax.tree.map(lambda leaf: leaf[:count], anchor.kernels), baselines)

    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *map(own, anchors))
