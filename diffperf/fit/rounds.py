"""A fit's rounds: minimise the loss on the scaler, simulate the outcome, and anchor there."""

import functools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from diffperf.explore.checkpoint import Checkpoint
from diffperf.explore.trust_region import Region, Step, improve
from diffperf.fit.bench import Bench, Cycles, Model
from diffperf.fit.loss import LEAST_NOISE, loss, noise_of
from diffperf.fit.minimise import log_errors, minimise
from diffperf.fit.parameters import Parameters, Point
from diffperf.support.array_types import Float
from diffperf.support.errors import InputError

_WIDEST_STEP = 1.2  # in the logarithm of a field: about as far as the scaler was fitted
_REGION = Region(radius=_WIDEST_STEP, shrinking=0.35, widest=_WIDEST_STEP)
_LEAST_GAIN = 0.05  # in the loss; less is not worth a simulation
_CURVATURE, _NOISE_STEP = 0.1, 0.1  # in the logarithms of the fields


@dataclass(frozen=True)
class Round:
    """Errors are the rows' mean absolute error in log time."""

    loss: float  # in the simulator
    descent: list[float]  # in the scaler, along the way there
    accepted: bool


class Simulated(NamedTuple):
    point: Point
    cycles: Cycles


@dataclass(frozen=True)
class _Proposal:
    """What a checkpoint keeps of a round."""

    point: list[float]
    cycles: list[float] | None  # simulated there; None if the scaler found nothing to try
    descent: list[float] = field(default_factory=list)
    noise: float = 0.0  # that the loss assumed
    promised_gain: float = 0.0


def mean_error(errors: Cycles) -> float:
    return float(np.abs(errors).mean())


def fit_rounds(
    bench: Bench,
    parameters: Parameters,
    start: Simulated,
    rounds: range,
    checkpoint: Checkpoint,
    finished: Callable[[Round], None],
) -> Simulated:
    """A fit is deterministic, so a round's number tells it from the others when it is run again."""

    known = [start]

    def attempt(number: int, best: Simulated, radius: float) -> Step[Simulated] | None:
        others = [each for each in known if each is not best]
        propose = functools.partial(_propose, bench, parameters, best.point, others, radius)
        proposal = checkpoint.remembered(f"round {number}", _Proposal, propose)
        if proposal.cycles is None:
            return None
        end = Simulated(np.array(proposal.point), np.array(proposal.cycles))
        known.append(end)
        errors, left = (np.log(each.cycles / bench.measured) for each in (best, end))
        gain = loss(errors, best.point, proposal.noise) - loss(left, end.point, proposal.noise)
        step = Step(end, float(gain), proposal.promised_gain, np.abs(end.point - best.point).max())
        finished(Round(mean_error(left), proposal.descent, step.is_accepted))
        return step

    return improve(start, attempt, _REGION, rounds)


def corrected(model: Model, anchor: Point, others: Sequence[Simulated]) -> Model:
    """Tilt the scaler about its anchor, so that it also passes near the other simulated points."""
    if not others:
        return model
    steps = np.array([each.point - anchor for each in others])
    missed = np.array([np.log(each.cycles / model(each.point)[0]) for each in others])
    # A far point shows curvature rather than slope, and a very near one the simulator's noise.
    doubt = _CURVATURE * (steps**2).sum(axis=1) ** 2 + _NOISE_STEP**2
    tilt = missed.T @ np.linalg.solve(steps @ steps.T + np.diag(doubt), steps)

    def tilted(point: Point) -> tuple[Cycles, Float[np.ndarray, "rows fields"]]:
        (cycles, slopes), factors = model(point), np.exp(tilt @ (point - anchor))
        return factors * cycles, factors[:, None] * (slopes + cycles[:, None] * tilt)

    return tilted


def _propose(
    bench: Bench, parameters: Parameters, point: Point, others: Sequence[Simulated], radius: float
) -> _Proposal:
    model, (low, high) = corrected(bench.scaled(point), point, others), parameters.box
    errors_at = functools.partial(log_errors, model, bench.measured)
    while True:
        box = np.maximum(point - radius, low), np.minimum(point + radius, high)
        # A close fit comes first: what it leaves shows how far the rows can be trusted.
        close, path = minimise(errors_at, point, box, LEAST_NOISE)
        noise = noise_of(*errors_at(close), close)
        best, further = (
            minimise(errors_at, close, box, noise) if noise > LEAST_NOISE else (close, [])
        )
        best = parameters.rounded(best)
        before, after = (loss(errors_at(each)[0], each, noise) for each in (point, best))
        if not (gain := float(before - after)) > _LEAST_GAIN:
            return _Proposal(point.tolist(), None)
        with suppress(InputError):  # sizes that are each within bounds may not go together
            descent = [*map(mean_error, path + further)]
            return _Proposal(best.tolist(), bench.simulated(best).tolist(), descent, noise, gain)
        radius *= _REGION.shrinking
