"""Minimise the loss on the scaler, inside a box around its anchor."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optax

from diffperf.fit.bench import Cycles, Model
from diffperf.fit.loss import loss
from diffperf.fit.parameters import Point
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jax

# The scaler's derivatives cost far more than a step, so each serves for a leg of several.
_LEGS, _LEG_STEPS = 24, 40
_FIRST_STEP = 0.015  # of the box's radius
_IDLE_CHANGE = 2e-4  # of a row's time
_ADAM = optax.chain(
    optax.scale_by_adam(b2=0.99),
    optax.scale_by_schedule(optax.cosine_decay_schedule(-1, _LEGS * _LEG_STEPS)),
)


Errors = tuple[Float[np.ndarray, " rows"], Float[np.ndarray, "rows fields"]]


def log_errors(model: Model, measured: Cycles, point: Point) -> Errors:
    """The logarithm of predicted over measured, and its derivatives."""
    cycles, slopes = model(point)
    cycles = np.maximum(cycles, 1e-6 * measured)  # a row with a startup is a difference
    return np.log(cycles / measured), slopes / cycles[:, None]


def minimise(
    errors_at: Callable[[Point], Errors], start: Point, box: tuple[Point, Point], noise: float
) -> tuple[Point, list[Cycles]]:
    """The best point found, and the rows' errors along the way."""
    point, state, path = start, _ADAM.init(start.astype(np.float32)), []
    rate = _FIRST_STEP * (box[1] - box[0]).max() / 2
    best, least = start, np.inf
    for _ in range(_LEGS):
        errors, slopes = errors_at(point)
        value, following, state = _leg(errors, slopes, point, state, noise, rate, box)
        if value < least:
            best, least = point, value
        path.append(errors)
        point = np.asarray(following, float)
    # Adam keeps fields that no row depends on in motion. They stay as they were at the start.
    effects = np.abs(errors_at(best)[1] * best).max(axis=0)
    return np.where(effects < _IDLE_CHANGE, np.clip(0, *box), best), path


@jax.jit
def _leg(
    errors: Array, slopes: Array, start: Array, state: Any, noise: Any, rate: Any, box: Any
) -> tuple[Array, Array, Any]:
    """The loss at `start`, and where Adam goes from there along the errors' tangents."""

    def nearby(point: Array) -> Array:
        return loss(errors + slopes @ (point - start), point, noise)

    def step(_: Array, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        direction, state = _ADAM.update(jax.grad(nearby)(carry[0]), carry[1])
        return optax.projections.projection_box(carry[0] + rate * direction, *box), state

    end, state = jax.lax.fori_loop(0, _LEG_STEPS, step, (start, state))
    return nearby(start), end, state
