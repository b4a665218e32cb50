"""Steps and maxima that have useful gradients."""

from typing import Any

from diffperf.support.deferred import Array, jnp

_ROUNDING = 1e-4  # so that a quotient that should be whole is not taken for the one below


def floor(value: Array, temperature: Any) -> Array:
    """Exact at temperature 0; at 1, each step has widened into the straight line."""
    whole = jnp.floor(value + _ROUNDING)
    width = jnp.clip(temperature, 1e-6, 1)
    return whole + jnp.where(temperature > 0, jnp.maximum(1 - (1 + whole - value) / width, 0), 0)


def ceil(value: Array, temperature: Any) -> Array:
    return -floor(-value, temperature)


def norm(power: Any, *terms: Any) -> Array:
    """The p-norm of non-negative terms: their sum at power 1, and their maximum in the limit."""
    largest = terms[0]
    for term in terms[1:]:
        largest = jnp.maximum(largest, term)
    largest = jnp.maximum(largest, 1e-6)
    total = sum(jnp.exp(power * jnp.log(jnp.maximum(term / largest, 1e-6))) for term in terms)
    return largest * jnp.exp(jnp.log(jnp.maximum(total, 0.5)) / power)  # all terms may be 0


def interpolate(position: Array, points: int) -> Array:
    """Weights of a table's entries, for a position counted from its middle."""
    position = jnp.clip(position + points // 2, 0, points - 1)
    return jnp.maximum(1 - jnp.abs(position - jnp.arange(points)), 0)


def blurred(position: Array, points: int, width: Array) -> Array:
    """Likewise, but spread as a bell over `width` entries to each side."""
    position = jnp.clip(position + points // 2, 0, points - 1)
    weights = jnp.exp(-jnp.minimum(((position - jnp.arange(points)) / width) ** 2, 30))
    return weights / weights.sum()


def look_up(table: Array, position: Array) -> Array:
    """Between a table's entries, for a position counted from its start."""
    position = jnp.clip(position, 0, len(table) - 1)
    index = jnp.minimum(position.astype(jnp.int32), len(table) - 2)
    below, above = jnp.asarray(table)[index], jnp.asarray(table)[index + 1]
    return below + (position - index) * (above - below)
