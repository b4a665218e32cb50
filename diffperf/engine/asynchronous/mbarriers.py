"""Each block's mbarriers and its cluster's barrier, and the signals on their way to them."""

from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

from diffperf.engine.arrays import NEVER, columns, earliest, once, over, put, rows_of, take
from diffperf.engine.buffers.queues import Fifo, empty_fifo
from diffperf.engine.component import Component, Stall
from diffperf.engine.fields import continuous
from diffperf.engine.l1.completions import Record
from diffperf.engine.program import OpColumns, OpInfo, Setup
from diffperf.engine.shape import ASYNCHRONOUS, SUBCORES
from diffperf.engine.sm.schedulers import Issue
from diffperf.engine.sm.warps import Level, Warps
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp
from diffperf.trace.kernel import MOST_MBARRIERS, Action, Signal

if TYPE_CHECKING:
    from diffperf.engine.state import State

NOTHING = -1
BARRIERS = MOST_MBARRIERS + 1  # of a block. The first is its cluster's
_PLACES = 32  # for blocks, in an SM
_QUEUE_ENTRIES = 512  # a round's issues, and every access that can complete in one

FIELDS = {
    "mbarrier.arrival_cycles": continuous("cycles", 1, 1500, "From an arrival at an mbarrier, or the end of a copy, until waiting warps see it", default=52.0),  # noqa: E501
    "mbarrier.test_cycles": continuous("cycles", 1, 1500, "That a wait takes if its phase is already over", default=36.0),  # noqa: E501
    "cluster.hop_cycles": continuous("cycles", 1, 10_000, "Further delay of an arrival at a barrier in another SM", default=180.0),  # noqa: E501
}  # fmt: skip


class Cause(IntEnum):
    """Of a wait."""

    MBARRIER = 0
    BULK_LOAD = 1  # an mbarrier on which those complete
    CLUSTER = 2


class Barrier(NamedTuple):
    """One in each lane."""

    needed: Int[Array, " sms"]  # arrivals in each phase; 0 before its start
    pending: Int[Array, " sms"]
    pending_bytes: Int[Array, " sms"]
    phase: Int[Array, " sms"]  # the parity, and above it the author of the latest signal
    signalled: Float[Array, " sms"]  # when that came
    ended: Float[Array, " sms"]  # the phase before


class Message(NamedTuple):
    signal: Int[Array, " sms"]  # the first row of its instruction
    slot: Int[Array, " sms"]
    block_start: Int[Array, " sms"]
    author: Int[Array, " sms"]  # as in `Blame`


class Mbarriers(NamedTuple):
    numbers: Int[Array, "sms*places*barriers 4"]
    cycles: Float[Array, "sms*places*barriers 2"]
    queue: Fifo  # of `Message`, from each SM
    sent: Int[Array, " sms"]  # rows of the first
    due: Float[Array, " sms"]  # the earliest in the queue
    safe: Float[Array, ""]  # no other SM's signal will come before this
    # Of each warp's last wait:
    awaited: Int[Array, "rows 4 sms"]  # the barrier's row, while its end is not known
    cause: Int[Array, "rows 4 sms"]
    until: Float[Array, "rows 4 sms"]
    author: Int[Array, "rows 4 sms"]  # of the bulk load that its next instruction waits for

    def barrier(self, row: Int[Array, " sms"]) -> Barrier:
        return Barrier(*columns(take(self.numbers, row)), *columns(take(self.cycles, row)))

    def with_barrier(self, row: Array, new: Barrier, where: Bool[Array, " sms"]) -> "Mbarriers":
        fields = jnp.broadcast_arrays(row, *new)[1:]
        return self._replace(
            numbers=put(self.numbers, row, jnp.stack(fields[:4], axis=-1), where),
            cycles=put(self.cycles, row, jnp.stack(fields[4:], axis=-1), where),
        )


def _idle(setup: Setup, _: None) -> Mbarriers | None:
    shape = setup.shape
    if ASYNCHRONOUS not in shape.on:
        return None
    rows, slots = shape.sms * _PLACES * BARRIERS, (shape.rows, SUBCORES, shape.sms)
    none, sent = jnp.full(slots, NOTHING, jnp.int32), jnp.zeros(shape.sms, jnp.int32)
    return Mbarriers(
        numbers=jnp.zeros((rows, 4), jnp.int32),
        cycles=jnp.zeros((rows, 2), jnp.float32),
        queue=empty_fifo(_QUEUE_ENTRIES, shape.sms, Message(sent, sent, sent, sent)),
        sent=sent,
        due=jnp.full(shape.sms, NEVER, jnp.float32),
        safe=jnp.float32(0),
        awaited=none,
        cause=none,
        until=jnp.zeros(slots, jnp.float32),
        author=none,
    )


def signal_at(setup: Setup, row: Int[Array, "..."]) -> tuple[Signal, Int[Array, "..."]]:
    """Its address is the barrier's number in the block. Also returns the `Cause` of a wait."""
    assert setup.program.signals is not None
    *fields, cause = columns(take(setup.program.signals, row))
    return Signal(*fields), cause


def row_of(setup: Setup, block_start: Int[Array, " sms"], number: Any) -> Int[Array, " sms"]:
    place = jax.lax.div(block_start, setup.program.warps_per_block)
    return (jnp.arange(setup.shape.sms, dtype=jnp.int32) * _PLACES + place) * BARRIERS + number


def _signal_of(setup: Setup, op: Int[Array, "..."]) -> Int[Array, "..."]:
    return OpColumns.of(rows_of(setup.program.ops, op)).signal


def _after_issue(setup: Setup, state: "State", issue: Issue, info: OpInfo) -> Mbarriers | None:
    own, machine = state.mbarriers, setup.machine
    if own is None:
        return None
    cursor = state.warps.cursors.of(issue.slot)
    op = take(setup.program.stream, jnp.maximum(cursor.position - 1, 0))
    first = _signal_of(setup, op)
    signal, cause = signal_at(setup, first)
    sends = once(issue.happens & (first != 0) & (info.requests == 0))
    sends &= (signal.action != Action.WAIT) | ~cursor.finished
    waits = once(sends & (signal.action == Action.WAIT))
    delay = jnp.where(waits, machine["mbarrier.test_cycles"], machine["mbarrier.arrival_cycles"])
    cycle, queue = once(issue.cycle + delay), own.queue
    message = Message(first, issue.slot, cursor.block_start, op * len(Level))
    for subcore in range(SUBCORES):
        queue = queue.push(Message(*(x[subcore] for x in message)), cycle[subcore], sends[subcore])
    return own._replace(
        queue=queue,
        due=earliest(own.due, over(jnp.minimum, jnp.where(sends, cycle, NEVER))),
        cause=issue.store(own.cause, cause, waits),
        until=issue.store(own.until, cycle, waits),
        author=issue.store(own.author, NOTHING),
    )


def after_access(
    setup: Setup, state: "State", record: Record, where: Bool[Array, " sms"]
) -> Mbarriers | None:
    """A copy signals as it completes."""
    if (own := state.mbarriers) is None:
        return None
    first, author = _signal_of(setup, record.op), record.op * len(Level) + record.level
    message = Message(first, record.slot, state.warps.cursors.of(record.slot).block_start, author)
    cycle = record.cycle + setup.machine["mbarrier.arrival_cycles"]
    return own._replace(queue=own.queue.push(message, cycle, where & (first != 0)))


def admit(
    setup: Setup, own: Mbarriers | None, place: Int[Array, " sms"], where: Bool[Array, " sms"]
) -> Mbarriers | None:
    """Start the cluster's barrier in newly dispatched blocks."""
    if own is None:
        return None
    program, zero, past = setup.program, jnp.int32(0), jnp.float32(0)
    warps = program.warps_per_block * program.cluster_blocks
    row = row_of(setup, place * program.warps_per_block, 0)
    return own.with_barrier(row, Barrier(warps, warps, zero, zero, past, past), where)


def with_blame(own: Mbarriers | None, warps: Warps) -> Warps:
    """A wait for a bulk load is blamed on that load, which may be another warp's."""
    if own is None or warps.blame is None:
        return warps
    load = jnp.where(own.author == NOTHING, warps.blame.load, own.author)
    return warps._replace(blame=warps.blame._replace(load=load))


def _holds_issue(_: Setup, state: "State") -> Float[Array, " sms"]:
    assert state.mbarriers
    return earliest(state.mbarriers.due - 1, state.mbarriers.safe)


def _stall(cause: Cause, name: str, part: str, meaning: str) -> Stall:
    return Stall(name, part, meaning, lambda own: jnp.where(own.cause == cause, own.until, 0))


MBARRIERS = Component(
    "Barriers with phases, which count arrivals and the bytes of copies",
    _idle,
    FIELDS,
    holds_issue=_holds_issue,
    after_issue=_after_issue,
    stalls=(
        _stall(Cause.MBARRIER, "mbarriers", "sync", "At an mbarrier, for other warps"),
        _stall(Cause.CLUSTER, "cluster_barriers", "sync", "At a cluster's barrier"),
        _stall(Cause.BULK_LOAD, "bulk_loads", "mem_data", "At an mbarrier, for bulk loads"),
    ),
)
