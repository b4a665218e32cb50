"""Gradient descent on the smoothed scaler, from many starts at once, within the area budget."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import optax

from diffperf.explore.search.goal import Goal
from diffperf.explore.search.space import Rungs, Space, with_followers
from diffperf.gpu import Gpu
from diffperf.gpu.energy import Events
from diffperf.scaler import Anchor
from diffperf.scaler.compiled import TIME_GRADIENTS, evaluate
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jax, jnp

# Steps are in the logarithms of the fields. Both fall geometrically over a descent.
_STEP_SIZES = (0.25, 0.03)
_TEMPERATURES = (1.0, 0.1)
_ADAM = optax.scale_by_adam(b1=0.5, b2=0.9, eps=1e-4)  # short memories, for short descents
_BINDING_SHARE = 0.05  # of the budget, within which area starts to have a price

_Point = Float[Array, " fields"]


class _Problem(NamedTuple):
    """Arguments rather than constants, so that every round shares one compilation."""

    start: Gpu
    offsets: _Point
    low: _Point
    high: _Point
    log_budget: Float[Array, ""]
    events: Sequence[Events]  # by trace. A descent takes the sectors to stay as at the anchor


def offsets_of(space: Space) -> Float[np.ndarray, " fields"]:
    """Added to a field before its logarithm is taken, since some may be 0."""
    return np.array([float(ladder[0] == 0) for ladder in space.ladders.values()])


def coordinates(space: Space) -> list[Float[np.ndarray, " rungs"]]:
    """Each ladder, on the scale of the descent."""
    ladders = zip(space.ladders.values(), offsets_of(space), strict=True)
    return [np.log(ladder + offset) for ladder, offset in ladders]


def point_of(space: Space, rungs: Rungs) -> Float[np.ndarray, "*designs fields"]:
    return np.stack([each[rungs[..., i]] for i, each in enumerate(coordinates(space))], axis=-1)


def descend(
    space: Space,
    anchors: tuple[Anchor, ...],
    goal: Goal,
    events: Sequence[Events],
    points: Float[np.ndarray, "starts fields"],
    corners: tuple[Rungs, Rungs],
    steps: int,
    advanced: Callable[[float], None],
) -> Float[np.ndarray, "starts fields"]:
    """Where each start ends. A step takes one gradient of the scaler for each start."""
    low, high = (point_of(space, corner) for corner in corners)
    numbers = space.start, offsets_of(space), low, high, np.log(space.budget_mm2), events
    problem = _Problem(*jax.tree.map(np.float32, numbers))
    keys, current = tuple(space.ladders), jnp.asarray(points, jnp.float32)
    state = jax.vmap(_ADAM.init)(current)
    first, last = np.transpose([_STEP_SIZES, _TEMPERATURES])
    for size, temperature in np.geomspace(first, last, steps, dtype=np.float32):
        columns = jax.device_get(_values(keys, problem, current.T))
        found = [evaluate(TIME_GRADIENTS, each, columns, temperature) for each in anchors]
        times_us, slopes = (
            np.stack(each, axis=-1, dtype="f4") for each in zip(*found, strict=True)
        )
        by_key = dict(zip(columns, slopes.swapaxes(0, 1), strict=True))
        current, state = _step(keys, goal, problem, current, state, times_us, by_key, size)
        advanced(1 / steps)
    return np.asarray(current, np.float64)


@partial(jax.jit, static_argnums=0)
def _values(
    keys: tuple[str, ...], problem: _Problem, point: Float[Array, "fields ..."]
) -> dict[str, Float[Array, "..."]]:
    varied = {key: jnp.exp(point[i]) - problem.offsets[i] for i, key in enumerate(keys)}
    return with_followers(problem.start, varied, jnp)


@partial(jax.jit, static_argnums=(0, 1))
@partial(jax.vmap, in_axes=(None, None, None, 0, 0, 0, 0, None))
def _step(
    keys: tuple[str, ...],
    goal: Goal,
    problem: _Problem,
    point: _Point,
    state: Any,
    times_us: Float[Array, " traces"],
    slopes: dict[str, Float[Array, " traces"]],
    size: Float[Array, ""],
) -> tuple[_Point, Any]:
    values = partial(_values, keys, problem)

    def log_cost(near: _Point) -> Array:
        """With the times as straight lines through `point`."""
        changes, here = values(near), values(point)
        moved_us = times_us + sum(slopes[key] * (changes[key] - here[key]) for key in slopes)
        figures = goal.figures(problem.start.replace(changes), problem.events, list(moved_us), jnp)
        return goal.log_cost(figures, jnp)

    @jax.value_and_grad
    def excess(point: _Point) -> Array:
        return jnp.log(goal.area(problem.start.replace(values(point)))) - problem.log_budget

    def movable(point: _Point, slope: _Point) -> Array:
        return jnp.where(slope > 0, point > problem.low, point < problem.high)

    def onto_budget(_: Array, point: _Point) -> _Point:
        over, slope = excess(point)
        slope = slope * movable(point, slope)
        shift = jnp.maximum(over, 0) * slope / (slope @ slope + 1e-12)
        return jnp.clip(point - shift, problem.low, problem.high)

    # Area's price is the multiplier of the budget. Fields held by their bounds have no say in it.
    # Without it, Adam would raise every helpful field alike, whatever the field costs.
    gradient, (over, cost) = jax.grad(log_cost)(point), excess(point)
    price = jnp.zeros(())
    for free in (False, True, True):
        share = jnp.where(free, movable(point, gradient + price * cost), True) * cost
        fitted = jnp.maximum(-(gradient @ share) / (share @ share + 1e-12), 0)
        price = jnp.where(share.any(), fitted, price)
    price = price * jnp.clip(1 + over / _BINDING_SHARE, 0, 1)
    update, state = _ADAM.update(gradient + price * cost, state)
    moved = jnp.clip(point - size * jnp.asarray(update), problem.low, problem.high)
    return jax.lax.fori_loop(0, 4, onto_budget, moved), state
