"""Small array idioms that the stages share."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from diffperf.compile.native import UNWRITTEN
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

T = TypeVar("T")

# A time that no clock reaches. It is finite so that differences of times are never NaN.
NEVER = 1e30
# Durations are multiples of a tick, so float32 adds them exactly up to 2**24 ticks. Results
# are then the same for any order of evaluation, batch size or device.
TICKS_PER_CYCLE = 128


def snap(cycles: Float[Array, "..."]) -> Float[Array, "..."]:
    """Round to whole ticks. Derivatives pass through unchanged."""
    rounded = jax.custom_jvp(lambda x: jnp.round(x * TICKS_PER_CYCLE) / TICKS_PER_CYCLE)
    rounded.defjvps(lambda tangent, _result, _cycles: tangent)
    return rounded(cycles)


def period(cycles: Float[Array, "..."]) -> Float[Array, "..."]:
    """Like `snap`, but a tick at least: a server that takes no time has no order of service."""
    return latest(snap(cycles), 1 / TICKS_PER_CYCLE)


def whole(value: Any) -> Int[Array, "..."]:
    return jnp.round(value).astype(jnp.int32)


def latest(first: Any, *others: Any) -> Float[Array, "..."]:
    """Elementwise maximum. A tie takes the derivative of the earlier argument."""
    for other in others:
        first = jnp.where(other > first, other, first)
    return first


def earliest(first: Any, *others: Any) -> Float[Array, "..."]:
    """Elementwise minimum. A tie takes the derivative of the earlier argument."""
    for other in others:
        first = jnp.where(other < first, other, first)
    return first


def once(values: T) -> T:
    """Compute each array here, rather than again inside every loop that reads it.

    The CPU compiler otherwise copies a lane's arithmetic into each row of a larger array, and
    cannot vectorise the result. On a GPU, fewer and larger kernels are better.
    """
    if jax.default_backend() != "cpu":
        return values
    return jax.tree.map(jax.lax.optimization_barrier, values)


def over(combine: Callable[[Any, Any], Array], rows: Array) -> Array:
    """Reduce a short first axis. Spelled out, this vectorises along the other axes."""
    return functools.reduce(combine, rows)


def take(table: Array, rows: Int[Array, "..."]) -> Array:
    """`table[rows]`, for rows known to be in range."""
    return once(rows_of(table, rows))


def rows_of(table: Array, rows: Int[Array, "..."]) -> Array:
    """Like `take`, but read inside the loop that uses the result."""
    return table.at[once(rows)].get(mode="promise_in_bounds", wrap_negative_indices=False)


def choose_row(table: Array, row: Int[Array, "*lanes"]) -> Array:
    """Each lane's element from its `row` of a table of few rows, which is cheaper than a gather."""
    row, choices = once(row), list(table)
    for place in range((len(choices) - 1).bit_length()):
        is_odd, pairs = row & 1 << place != 0, zip(choices[::2], choices[1::2], strict=False)
        unpaired = choices[-1:] * (len(choices) % 2)
        choices = [jnp.where(is_odd, odd, even) for even, odd in pairs] + unpaired
    return choices[0]


def put(table: Array, rows: Int[Array, "..."], values: Any, where: Bool[Array, "..."]) -> Array:
    """Write `values` to `rows` in the lanes of `where`, which must name distinct rows."""
    lanes = _lanes_of(table, rows, where)
    return lanes.set(once(values), mode="drop", unique_indices=True, wrap_negative_indices=False)


def add(table: Array, rows: Int[Array, "..."], values: Any, where: Bool[Array, "..."]) -> Array:
    """Add whole numbers to `rows`. Fractions would make the sum depend on the order of lanes."""
    return _lanes_of(table, rows, where).add(values, mode="drop", wrap_negative_indices=False)


def lower(table: Array, rows: Int[Array, "..."], values: Any, where: Bool[Array, "..."]) -> Array:
    """Each of `rows` becomes the least of itself and its lanes' values."""
    return _lanes_of(table, rows, where).min(values, mode="drop", wrap_negative_indices=False)


def _lanes_of(table: Array, rows: Int[Array, "..."], where: Bool[Array, "..."]) -> Any:
    return table.at[once(jnp.where(where, rows, table.shape[0]))]


def unwritten(shape: int | tuple[int, ...]) -> Int[Array, "..."]:
    """A table of which no element counts until it is written, so that no kernel has to clear it."""
    with jax.named_scope(UNWRITTEN):
        return jnp.zeros(shape, jnp.int32)


def columns(rows: Array) -> tuple[Array, ...]:
    """Split the last axis into one array for each field."""
    return once(tuple(rows[..., column] for column in range(rows.shape[-1])))


def bit(index: Int[Array, "..."] | int) -> Int[Array, "..."]:
    return jnp.left_shift(jnp.int32(1), index)


def is_any(value: Int[Array, "..."], *members: int) -> Bool[Array, "..."]:
    """Whether a small integer is one of `members`."""
    return (bit(value) & sum(1 << member for member in members)) != 0
