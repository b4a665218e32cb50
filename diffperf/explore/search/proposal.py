"""The design that the scaler expects to be best within a trust region."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from diffperf.explore.designs.sets import Batch, Columns, listed_designs
from diffperf.explore.scaling import Scaling
from diffperf.explore.search.descent import coordinates, descend, point_of
from diffperf.explore.search.goal import Figures, Goal
from diffperf.explore.search.rounding import Rounding
from diffperf.explore.search.space import Rungs, Space
from diffperf.explore.times import SECTOR_KEYS, TIME_KEYS, scaler_numbers
from diffperf.explore.workload import Workload
from diffperf.gpu import Gpu
from diffperf.gpu.energy import Events
from diffperf.scaler import Anchor
from diffperf.support.array_types import Float
from diffperf.support.errors import InputError, SimulationError

# A change must earn this share of the time for each e-fold, so that idle fields stay as they are.
_CHANGE_PENALTY = 0.0005
# These move every line to another slice, which the scaler cannot foresee, and need a compilation.
_INTERLEAVING_KEYS = ("dram.channels", "dram.banks", "l2.slices_per_channel", "l2.sets")
_INTERLEAVING_PENALTY = 0.01


class Simulated(NamedTuple):
    gpu: Gpu
    by_trace: list[list[float]]  # by `TIME_KEYS`


class Objective:
    """The exact scaler, anchored at `gpu` and corrected by `others`, on the designs of a space."""

    def __init__(
        self,
        space: Space,
        workload: Workload,
        gpu: Gpu,
        anchors: tuple[Anchor, ...],
        goal: Goal | None = None,
        others: Sequence[Simulated] = (),
    ) -> None:
        self.space, self.workload, self.gpu, self.anchors = space, workload, gpu, anchors
        self.goal = goal or Goal.of(workload, space.area)
        self.known: dict[tuple[int, ...], Figures] = {}  # in the order of evaluation
        self._scalings = list(map(Scaling.at, anchors))
        if others:
            numbers = scaler_numbers(self._batch([each.gpu for each in others]))
            by_trace = np.transpose([each.by_trace for each in others], (1, 2, 0))
            self._scalings = [
                scaling.knowing(numbers, dict(zip(TIME_KEYS, times, strict=True)))
                for scaling, times in zip(self._scalings, by_trace, strict=True)
            ]

    def events(self, numbers: Columns) -> tuple[list[Events], list[Float[np.ndarray, " designs"]]]:
        """Of each trace, with its times in us."""
        times = [scaling(numbers).times for scaling in self._scalings]
        pairs = zip(self.workload.events, times, strict=True)
        events = [own._replace(**{key: each[key] for key in SECTOR_KEYS}) for own, each in pairs]
        return events, [each["time_us"] for each in times]

    def figures(self, designs: Rungs) -> Figures:
        """Infinite for a design that cannot be built."""
        rows = [tuple(row) for row in designs.tolist()]
        new = {}
        for row in rows:
            if row not in self.known:
                self.known[row] = Figures(np.inf, np.inf, np.inf)
                with suppress(InputError):
                    new[row] = self.space.gpu(np.array(row))
        if new:
            events, times_us = self.events(scaler_numbers(self._batch([*new.values()])))
            gpus = self.space.start.replace(self.space.values(np.array([*new])))
            columns = self.goal.figures(gpus, events, times_us)
            self.known |= zip(new, map(Figures, *columns), strict=True)
        return Figures(*np.transpose([self.known[row] for row in rows]))

    def _batch(self, gpus: Sequence[Gpu]) -> Batch:
        named = {str(number): gpu for number, gpu in enumerate(gpus)}
        return listed_designs(self.gpu, named).batch(0, len(gpus))


def propose(
    objective: Objective,
    *,
    radius: float,
    starts: int,
    steps: int,
    random: np.random.Generator,
    tried: Collection[tuple[int, ...]] = (),
    advanced: Callable[[float], None] = lambda share: None,
) -> Rungs | None:
    """A design not yet `tried`, with no field's logarithm more than `radius` from the anchor's."""
    space = objective.space
    centre = space.nearest(objective.gpu)
    middle = point_of(space, centre)
    near = [
        np.flatnonzero(abs(ladder - at) <= radius + 1e-9)
        for ladder, at in zip(coordinates(space), middle, strict=True)
    ]
    corners = np.array([each[0] for each in near]), np.array([each[-1] for each in near])
    low, high = point_of(space, np.stack(corners))
    points = random.uniform(low, high, (starts, len(centre)))
    points[0] = middle
    events = [Events(*map(np.sum, each)) for each in objective.events({})[0]]
    anchors, goal = objective.anchors, objective.goal
    points = descend(space, anchors, goal, events, points, corners, steps, advanced)
    if not np.isfinite(points).all():
        raise SimulationError(
            "the scaler, the area model or the energy model has no finite gradient at some design"
        )
    interleaves = np.isin(list(space.ladders), _INTERLEAVING_KEYS)

    def score(designs: Rungs) -> Float[np.ndarray, " designs"]:
        penalty = _CHANGE_PENALTY * abs(point_of(space, designs) - middle).sum(axis=1)
        penalty += _INTERLEAVING_PENALTY * ((designs != centre) & interleaves).any(axis=1)
        fresh = [tuple(row) not in tried for row in designs.tolist()]
        return np.where(fresh, goal.log_cost(objective.figures(designs)) + penalty, np.inf)

    return Rounding(space, centre, corners).best_near(points, score)
