"""Replies at the SMs: each fills its sector, and those that waited are written back in turn."""

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from diffperf.engine.arrays import NEVER, latest, once, put, take
from diffperf.engine.buffers import packets, tags
from diffperf.engine.buffers.queues import Fifo
from diffperf.engine.component import Component
from diffperf.engine.control import Due, Pace, in_sms
from diffperf.engine.fields import choice
from diffperf.engine.l1 import completions
from diffperf.engine.l1.cache import L1
from diffperf.engine.l1.completions import Completions
from diffperf.engine.program import Setup
from diffperf.engine.sm.warps import Level
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp

if TYPE_CHECKING:
    from diffperf.engine.state import State

_TURN_STEPS = 12

FIELDS = {
    "sm.exit_waits_for_stores": choice(bool, "A warp keeps its slot until L2 has acknowledged its stores", default=True),  # noqa: E501
}  # fmt: skip


class Port(NamedTuple):
    """Through which missed sectors reach the registers."""

    written: Float[Array, " sms"]  # the last of them
    # The list of the last reply, while it is being written back.
    waiter: Int[Array, " sms"]
    waiters_left: Int[Array, " sms"]
    far: Int[Array, " sms"]


class _Receiver(NamedTuple):
    """Everything that a reply changes."""

    replies: Fifo
    port: Port
    l1: L1
    completions: Completions


def _idle(setup: Setup, _: None) -> Port:
    counts = jnp.zeros(setup.shape.sms, jnp.int32)
    return Port(counts.astype(jnp.float32), counts, counts, counts)


def next_reply_cycle(replies: Fifo, port: Port) -> Float[Array, " sms"]:
    return jnp.where(port.waiters_left > 0, port.written, replies.first_cycle)


def _next_event(_: Setup, state: "State") -> Float[Array, " sms"]:
    return next_reply_cycle(state.crossbars.replies.outputs, state.port)


def write_back(setup: Setup, state: "State", pace: Pace) -> "State":
    link = state.crossbars.replies
    replies, port, l1, table = pace.while_due(
        _plan,
        lambda each, plan, due: in_sms(
            setup.shape, due, partial(_step, setup, plan.cycle, due), each
        ),
        _Receiver(link.outputs, state.port, state.l1, state.completions),
        _TURN_STEPS,
    )
    crossbars = state.crossbars._replace(replies=link._replace(outputs=replies))
    return state._replace(crossbars=crossbars, port=port, l1=l1, completions=table)


def _plan(receiver: _Receiver) -> Due:
    cycle = next_reply_cycle(receiver.replies, receiver.port)
    return Due(once(jnp.where(receiver.completions.has_room, cycle, NEVER)))


def _step(setup: Setup, cycle: Array, due: Bool[Array, " sms"], receiver: _Receiver) -> _Receiver:
    machine, (replies, port, cache, table) = setup.machine, receiver
    fresh = once(due & (port.waiters_left == 0))
    reply = packets.with_port(replies.first, jnp.arange(len(due), dtype=jnp.int32))
    packet = once(jnp.where(port.waiters_left > 0, port.waiter, reply))
    flight = packets.flight_of(cache.flights, packet)
    record, awaited = table.record(flight.access), flight.is_awaited
    reads = flight.reads & awaited
    far = jnp.where(fresh, packet & packets.FAR, port.far)
    detour_cycles = jnp.where(far != 0, machine["l2.far_cycles"], 0)

    fills = once(fresh & (flight.l1_entry >= 0))
    cache, waiting = _fill(cache, flight.l1_entry, packet, cycle + detour_cycles, fills)
    left = jnp.where(fills, waiting - 1, port.waiters_left - (due & ~fresh))
    turn = latest(cycle, port.written + machine["l1.sector_cycles"])
    written = once(jnp.where(reads, turn, cycle))
    mshrs = cache.misses.mshrs.free(
        written + detour_cycles, due & (flight.l1_entry >= 0) & (left == 0)
    )

    level = jnp.where(packet & packets.MISSED_L2 != 0, Level.DRAM, Level.L2)
    record = completions.settled(
        record,
        1,
        jnp.where(awaited, written + detour_cycles, -NEVER),
        jnp.where(fresh, level, Level.L1_MERGED),
    )
    return _Receiver(
        replies.drop(fresh),
        Port(
            written=jnp.where(due & flight.reads, latest(written, port.written), port.written),
            waiter=jnp.where(due, cache.waiters.after(packet, left > 0), port.waiter),
            waiters_left=left,
            far=far,
        ),
        cache._replace(misses=cache.misses._replace(mshrs=mshrs)),
        completions.store(table, flight.access, record, due, awaited & record.complete),
    )


def _fill(
    cache: L1, entry: Array, packet: Array, cycle: Array, where: Bool[Array, " sms"]
) -> tuple[L1, Int[Array, " sms"]]:
    """Also returns how many packets waited for the sector."""
    table, entry, sector = cache.lines.table, jnp.maximum(entry, 0), packets.sector_of(packet)
    before = take(table.filled, entry).T
    filled = jnp.where(sector == tags.SECTOR, cycle, before)
    table = table._replace(filled=put(table.filled, entry, filled.T, where))
    return cache._replace(
        lines=cache.lines._replace(table=table),
        reserved=cache.reserved.free(cycle, where & ~tags.any_of(tags.is_awaited(filled))),
    ), take(table.words, entry)[:, 1] >> 8 * sector & 255


WRITEBACK = Component(
    "Replies fill L1, and reach the registers through one port",
    _idle,
    FIELDS,
    next_event=_next_event,
    holds_issue=_next_event,
)
