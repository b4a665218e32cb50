"""Search for the best GPU within its budgets: the scaler proposes, the simulator decides."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from diffperf.explore.options import checked_energy, single_area
from diffperf.explore.search.goal import Figures, Goal
from diffperf.explore.search.proposal import Objective, Simulated, propose
from diffperf.explore.search.result import Search, Trial
from diffperf.explore.search.space import Space, space_of
from diffperf.explore.times import times_of
from diffperf.explore.trust_region import Region, Step, improve
from diffperf.explore.workload import Workload, load_workload
from diffperf.gpu import Gpu, flatten
from diffperf.gpu.area import AreaModel, area_mm2
from diffperf.gpu.energy import EnergyModel, Events, energy_joules
from diffperf.results.gpu_label import GpuLabel
from diffperf.scaler import Anchor, anchor_at
from diffperf.sim.simulate import GpuLike, TraceLike, as_gpu, simulate
from diffperf.support.deferred import jax
from diffperf.support.errors import InputError
from diffperf.support.options import check_whole, is_positive
from diffperf.support.progress import progress_bar

MAX_ROUNDS = 100
MAX_STARTS = 1024
STEPS = 40
_REGION = Region(radius=math.log(2), shrinking=0.5, poor_share=0.25, good_share=0.75)
_LEAST_GAIN = 0.002  # expected of a design, for it to be worth a simulation


class _Confirmed(NamedTuple):
    trial: Trial
    simulated: Simulated
    anchors: tuple[Anchor, ...]
    figures: Figures


def search(
    traces: TraceLike | Sequence[TraceLike] = None,
    gpu: GpuLike = "rtx3070",
    *,
    fields: Sequence[str] | None = None,
    bounds: Mapping[str, Sequence[float]] | None = None,
    budget_mm2: float | None = None,
    area: AreaModel = area_mm2,
    weights: Sequence[float] | None = None,
    rank: str = "sum",
    minimise: str = "time",
    budget_watts: float | None = None,
    energy: EnergyModel = energy_joules,
    rounds: int = 4,
    starts: int = 32,
    seed: int = 0,
    progress: bool = False,
) -> Search:
    """Minimise the weighted time of the traces, or energy times delay, starting from `gpu`.

    Args:
        traces: One trace or a list, each as `simulate` takes it.
        gpu: The starting design. Fields that are not varied keep its values.
        fields: Dotted keys to vary; by default those that cost area.
        bounds: `[low, high]` by key; by default from half to twice the starting value. A key
            given here is varied even if it is not in `fields`.
        budget_mm2: The most area that the winner may take; by default that of `gpu`.
        area: The area model, which JAX must be able to differentiate.
        weights: For each trace, its factor in the time; by default 1.
        rank: `sum` adds the traces' times. `geomean` takes the geometric mean of speed-ups.
        minimise: `time`, or `edp` for energy times delay.
        budget_watts: The most power that the winner may draw on any trace.
        energy: The energy model, which JAX must be able to differentiate.
        rounds: The most designs to simulate, besides the start.
        starts: How many descents run side by side in each round.
        seed: Fixes where they start.
        progress: Whether to show progress bars on standard error.

    Raises:
        InputError: An option or a trace cannot be used, or no design fits the budget.
    """
    check_whole("rounds", rounds, 1, MAX_ROUNDS)
    check_whole("starts", starts, 1, MAX_STARTS)
    check_whole("seed", seed, 0)
    origin = as_gpu(gpu)
    origin_mm2 = single_area(area(origin))
    _check_differentiable("area", area, origin)
    _check_differentiable("energy", energy, origin, Events(*[1.0] * len(Events._fields)), 1.0, 1.0)
    if minimise not in ("time", "edp"):
        raise InputError(f"minimise must be time or edp, not {minimise}")
    if budget_watts is not None and not is_positive(budget_watts):
        raise InputError(f"budget_watts must be a positive number, not {budget_watts}")
    budget_mm2 = origin_mm2 if budget_mm2 is None else budget_mm2
    if not is_positive(budget_mm2):
        raise InputError(f"budget_mm2 must be a positive number, not {budget_mm2}")
    workload = load_workload(traces, weights, progress, rank)
    workload.check_fit(origin)
    space = space_of(origin, workload, fields, bounds or {}, area, float(budget_mm2))

    goal = Goal.of(workload, area, energy, minimise, budget_watts)
    start = _confirm(goal, workload, origin, None, progress)
    is_allowed = _is_allowed(space, start.trial)
    tried = {tuple(space.nearest(origin).tolist())} if is_allowed else set()
    confirmed, random = [start], np.random.default_rng(seed)

    def attempt(number: int, best: _Confirmed, radius: float) -> Step[_Confirmed] | None:
        others = [each.simulated for each in confirmed if each is not best]
        objective = Objective(space, workload, best.trial.gpu, best.anchors, goal, others)
        with progress_bar(progress, f"Round {number}: descending", 1) as advanced:
            rungs = propose(
                objective,
                radius=radius,
                starts=starts,
                steps=STEPS,
                random=random,
                tried=tried,
                advanced=advanced,
            )
        if rungs is None:
            return None
        predicted = Figures(*(each.item() for each in objective.figures(rungs[None])))
        least = goal.log_cost(best.figures) if is_allowed or best is not start else math.inf
        if (promised := least - goal.log_cost(predicted)) < _LEAST_GAIN:
            return None
        tried.add(tuple(rungs.tolist()))
        confirmed.append(
            end := _confirm(goal, workload, space.gpu(rungs), predicted.time_us, progress)
        )
        return Step(end, least - goal.log_cost(end.figures), promised, radius)

    improve(start, attempt, _REGION, range(1, rounds + 1), is_allowed)
    winner, trials = (
        _winner(goal, space, confirmed[not is_allowed :]),
        [x.trial for x in confirmed[1:]],
    )
    ends = {key: (float(each[0]), float(each[-1])) for key, each in space.ladders.items()}
    setting = space.budget_mm2, ends, workload.weights_by_name, workload.extrapolated
    label = GpuLabel.of(origin, workload.traces)
    rough = any(each.exist(x.gpu) for each in workload.doubts for x in (start.trial, *trials))
    return Search(
        winner.trial,
        start.trial,
        tuple(trials),
        *setting,
        rough,
        label,
        rank,
        minimise,
        budget_watts,
    )


def _winner(goal: Goal, space: Space, built: Sequence[_Confirmed]) -> _Confirmed:
    if not built:
        raise InputError(
            f"found no design that can be built within budget_mm2={space.budget_mm2:g}"
        )
    if not (allowed := [each for each in built if goal.allows(each.figures)]):
        least_watts = min(each.figures.power_watts for each in built)
        raise InputError(
            f"found no design within budget_watts={goal.budget_watts:g}: the least was"
            f" {least_watts:.0f} W. Raise the budget or the rounds, or widen the bounds."
        )
    return min(allowed, key=lambda x: replace(goal, budget_watts=None).log_cost(x.figures))


def _check_differentiable(name: str, model: Callable[..., Any], *arguments: Any) -> None:
    try:
        jax.eval_shape(model, *jax.tree.map(np.float32, arguments))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        raise InputError(
            f"JAX cannot differentiate the {name} model: use arithmetic and jax.numpy on the GPU's"
            " numbers, not `if`, math or NumPy"
        ) from None


def _confirm(
    goal: Goal, workload: Workload, gpu: Gpu, predicted_us: float | None, progress: bool
) -> _Confirmed:
    """Simulate a design, and anchor the scaler there."""
    results = [simulate(trace, gpu, progress=progress) for trace in workload.traces]
    times_us = {result.name: result.time_us for result in results}
    simulated = Simulated(gpu, list(map(times_of, results)))
    pairs = zip(workload.events, simulated.by_trace, strict=True)
    events = [own._replace(l2_sectors=l2, dram_sectors=dram) for own, (*_, l2, dram) in pairs]
    figures = Figures(*map(float, goal.figures(gpu, events, list(times_us.values()))))
    checked_energy(figures.energy_joules)
    trial = Trial(
        gpu, single_area(goal.area(gpu)), figures.time_us, predicted_us, times_us, *figures[1:]
    )
    return _Confirmed(trial, simulated, tuple(map(anchor_at, workload.traces, results)), figures)


def _is_allowed(space: Space, start: Trial) -> bool:
    values = flatten(start.gpu)
    in_bounds = all(values[key] in ladder for key, ladder in space.ladders.items())
    return in_bounds and start.area_mm2 <= space.budget_mm2
