"""The blocks of a cluster start together, in the same place of SMs that follow each other."""

from collections.abc import Callable
from typing import Any

from diffperf.engine.arrays import take
from diffperf.engine.program import Setup
from diffperf.engine.shape import ASYNCHRONOUS
from diffperf.support.array_types import Int, Shaped
from diffperf.support.deferred import Array, jax, jnp


def sm_of_rank(setup: Setup, rank: Any) -> Int[Array, " sms"]:
    """In each SM's cluster."""
    sm = jnp.arange(setup.shape.sms, dtype=jnp.int32)
    first = sm - jax.lax.rem(sm, setup.program.cluster_blocks)
    return jnp.minimum(first + rank, len(sm) - 1)


def usable_sms(setup: Setup) -> Int[Array, ""]:
    count = setup.machine["sm.count"]
    if ASYNCHRONOUS not in setup.shape.on:
        return count
    return count - jax.lax.rem(count, setup.program.cluster_blocks)


def over_cluster(
    setup: Setup, combine: Callable[[Any, Any], Array], values: Shaped[Array, "*rows sms"]
) -> Shaped[Array, "*rows sms"]:
    """Give each SM what all of its cluster's come to. Repeating an operand must change nothing."""
    if ASYNCHRONOUS not in setup.shape.on:
        return values
    size, sms = setup.program.cluster_blocks, setup.shape.sms
    rows = jnp.arange(0, values.size, sms, dtype=jnp.int32).reshape(*values.shape[:-1], 1)

    def with_rank(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rank, found = carry
        return rank + 1, combine(found, take(values.reshape(-1), rows + sm_of_rank(setup, rank)))

    start = (size == 1).astype(jnp.int32), values
    return jax.lax.while_loop(lambda carry: carry[0] < size, with_rank, start)[1]
