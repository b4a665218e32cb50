"""The access queue: global and local instructions that left the LD/ST unit for L1.

They wait here until their last line is looked up; see `completions` for what follows.
"""

from typing import NamedTuple

from diffperf.engine.arrays import NEVER, columns, is_any, once, over, put, take
from diffperf.engine.component import Component
from diffperf.engine.program import OpInfo, Setup
from diffperf.engine.sm.pipeline import Execution
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import BULK

ENTRIES = 128


class Access(NamedTuple):
    """One in each lane."""

    slot: Int[Array, "..."]
    op: Int[Array, "..."]
    request: Int[Array, "..."]  # its first row in the request table
    block_start: Int[Array, "..."]  # the first slot of its warp's block
    start: Float[Array, "..."]  # in the LD/ST unit


class AccessQueue(NamedTuple):
    entries: Int[Array, "entries*sms 4"]  # the numbers of an `Access`
    starts: Float[Array, " entries*sms"]
    pushed: Int[Array, " sms"]
    popped: Int[Array, " sms"]
    requests: Int[Array, " sms"]  # of all entries ever pushed; a bulk copy counts as one
    # Progress of the oldest entry.
    requests_done: Int[Array, " sms"]
    packets_done: Int[Array, " sms"]  # of its next request
    lookups: Int[Array, " sms"]
    record: Int[Array, " sms"]


def _empty(setup: Setup, _: None) -> AccessQueue:
    shape = setup.shape
    counts = jnp.zeros(shape.sms, jnp.int32)
    return AccessQueue(
        entries=jnp.zeros((ENTRIES * shape.sms, 4), jnp.int32),
        starts=jnp.zeros(ENTRIES * shape.sms, jnp.float32),
        pushed=counts,
        popped=counts,
        requests=counts,
        requests_done=counts,
        packets_done=counts,
        lookups=counts,
        record=counts,
    )


def ring_row(number: Int[Array, "... sms"]) -> Int[Array, "... sms"]:
    sms = number.shape[-1]
    return (number & (ENTRIES - 1)) * sms + jnp.arange(sms, dtype=jnp.int32)


def push(
    queue: AccessQueue,
    access: Access,
    info: OpInfo,
    execution: Execution,
    where: Bool[Array, "4 sms"],
) -> AccessQueue:
    """Append in the order of the LD/ST unit."""
    where = once(where)
    number = once(queue.pushed + over(jnp.add, (execution.precedes & where[:, None]) * 1))
    counted = jnp.where(is_any(info.kind, *BULK), 1, info.requests)
    row, numbers = ring_row(number), jnp.stack(access[:4], axis=-1)
    return queue._replace(
        entries=put(queue.entries, row, numbers, where),
        starts=put(queue.starts, row, access.start, where),
        pushed=queue.pushed + over(jnp.add, where * 1),
        requests=queue.requests + over(jnp.add, where * counted),
    )


def progress(
    queue: AccessQueue,
    info: OpInfo,
    packets: Int[Array, " sms"],
    finishes: Bool[Array, " sms"],
    where: Bool[Array, " sms"],
) -> AccessQueue:
    """After a lookup for the oldest entry that sends `packets`, and perhaps `finishes` a line."""
    requests_done = queue.requests_done + (where & finishes)
    leaves = once(where & (requests_done == info.requests))
    return queue._replace(
        popped=queue.popped + leaves,
        requests_done=jnp.where(leaves, 0, requests_done),
        packets_done=jnp.where(where & finishes, 0, queue.packets_done + packets * where),
        lookups=jnp.where(leaves, 0, queue.lookups + where),
    )


def oldest(queue: AccessQueue) -> Access:
    """Its start is NEVER where the queue is empty."""
    row = ring_row(queue.popped)
    start = jnp.where(queue.pushed > queue.popped, take(queue.starts, row), NEVER)
    slot, op, request, block_start = columns(take(queue.entries, row))
    return Access(slot, op, request, block_start, start)


ACCESSES = Component("Global and local instructions wait for L1, in order", _empty)
