"""The stages between the LD/ST unit and L1's tag lookup, through which a stall backs up."""

from typing import NamedTuple

from diffperf.engine.arrays import put, take
from diffperf.engine.l1.accesses import ENTRIES, AccessQueue, ring_row
from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm.pipeline import Pushback
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp

_DEEPEST = ENTRIES - 2 * SUBCORES  # so that the access queue cannot overflow


class Stages(NamedTuple):
    served: Int[Array, " sms"]  # requests so far
    late_lookups: Float[Array, " entries*sms"]  # of the latest requests; 0 for one on time
    depth: Int[Array, " sms"]  # requests that fit in the stages
    blocker: Int[Array, " sms"]  # the cause of the latest stall


def empty_stages(sms: int) -> Stages:
    numbers = jnp.zeros(sms, jnp.int32)
    return Stages(numbers, jnp.zeros(ENTRIES * sms, jnp.float32), numbers + _DEEPEST, numbers)


def pushback(stages: Stages, queue: AccessQueue) -> Pushback:
    """Once the stages are full, each request waits for one to leave them."""
    awaited = queue.requests - stages.depth - 1
    return Pushback(take(stages.late_lookups, ring_row(awaited)), stages.blocker)


def is_known(stages: Stages, queue: AccessQueue, passed: Int[Array, " sms"]) -> Bool[Array, " sms"]:
    """Whether the request that `pushback` waits for is among the first `passed`."""
    return queue.requests - stages.depth <= passed


def record_delay(
    stages: Stages, request: Array, cycle: Array, blocker: Array, where: Bool[Array, " sms"]
) -> Stages:
    """A sector of a request that has been looked up left its bank only at `cycle`."""
    recent = where & (stages.served - request <= ENTRIES)
    return stages._replace(
        late_lookups=put(stages.late_lookups, ring_row(request), cycle, recent),
        blocker=jnp.where(where, blocker, stages.blocker),
    )


def record_lookup(
    stages: Stages,
    late_lookup: Float[Array, " sms"],
    depth: Float[Array, " sms"],
    blocker: Int[Array, " sms"],
    where: Bool[Array, " sms"],
) -> Stages:
    """`blocker` is negative for a request that did not stall."""
    return Stages(
        served=stages.served + where,
        late_lookups=put(stages.late_lookups, ring_row(stages.served), late_lookup, where),
        depth=jnp.where(where, jnp.clip(depth, 1, _DEEPEST).astype(jnp.int32), stages.depth),
        blocker=jnp.where(where & (blocker >= 0), blocker, stages.blocker),
    )
