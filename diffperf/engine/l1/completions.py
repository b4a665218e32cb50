"""Accesses that have left the access queue. Each completes with its last sector, in any order."""

from typing import NamedTuple

from diffperf.engine.arrays import columns, once, put, take, unwritten
from diffperf.engine.buffers.packets import FLIGHTS
from diffperf.engine.buffers.queues import Fifo, empty_fifo
from diffperf.engine.component import Component
from diffperf.engine.program import Setup
from diffperf.engine.shape import NO_COPIES, SUBCORES
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp

_NONE = -1
_DONE_ENTRIES = 256
# A record's first word has its slot, its level, and a count with room for a bulk copy's sectors.
_LEVEL_SHIFT, _PENDING_SHIFT = 17, 19


class Record(NamedTuple):
    """One access in each lane."""

    slot: Int[Array, " sms"]
    op: Int[Array, " sms"]
    pending: Int[Array, " sms"]  # what it waits for, and 1 until its warp is told
    level: Int[Array, " sms"]  # of the slowest so far
    cycle: Float[Array, " sms"]

    @property
    def complete(self) -> Bool[Array, " sms"]:
        return self.pending == 1

    @property
    def words(self) -> Int[Array, "sms 2"]:
        word = self.slot | self.level << _LEVEL_SHIFT | self.pending << _PENDING_SHIFT
        return jnp.stack([word, self.op], axis=-1)


class Copies(NamedTuple):
    """A warp's asynchronous copies complete in order, so each also waits for the one before."""

    last: Int[Array, " slots"]
    following: Int[Array, " sms*flights"]


class Completions(NamedTuple):
    """An access has the row of its first flight."""

    records: Int[Array, "sms*flights 2"]
    cycles: Float[Array, " sms*flights"]
    done: Fifo  # accesses whose warps have yet to hear of it
    copies: Copies | None

    @property
    def has_room(self) -> Bool[Array, " sms"]:
        return self.done.places.held < _DONE_ENTRIES

    def record(self, access: Int[Array, " sms"]) -> Record:
        word, op = columns(take(self.records, access))
        slot, level = word & (1 << _LEVEL_SHIFT) - 1, word >> _LEVEL_SHIFT & 3
        pending = word >> _PENDING_SHIFT & (1 << 32 - _PENDING_SHIFT) - 1
        return Record(slot, op, pending, level, take(self.cycles, access))


def _none(setup: Setup, _: None) -> Completions:
    shape = setup.shape
    rows, slots = shape.sms * FLIGHTS, shape.rows * SUBCORES * shape.sms
    copies = Copies(jnp.full(slots, _NONE, jnp.int32), unwritten(rows))
    return Completions(
        records=jnp.zeros((rows, 2), jnp.int32),
        cycles=jnp.zeros(rows, jnp.float32),
        done=empty_fifo(_DONE_ENTRIES, shape.sms),
        copies=None if NO_COPIES in shape.on else copies,
    )


def settled(record: Record, parts: Array | int, cycle: Array, level: Array | int) -> Record:
    """After `parts` of what the access waits for have come in at `cycle`."""
    later = cycle > record.cycle
    return record._replace(
        pending=record.pending - parts,
        level=jnp.where(later, level, record.level),
        cycle=jnp.where(later, cycle, record.cycle),
    )


def store(
    completions: Completions,
    access: Int[Array, " sms"],
    record: Record,
    where: Bool[Array, " sms"],
    complete: Bool[Array, " sms"],
) -> Completions:
    return completions._replace(
        records=put(completions.records, access, record.words, where),
        cycles=put(completions.cycles, access, record.cycle, where),
        done=completions.done.push(access, record.cycle, once(where & complete)),
    )


def take_done(completions: Completions, where: Array) -> tuple[Completions, Array, Record]:
    """The next access whose warp is to be told, and its record, whose row may then be reused."""
    access = completions.done.first
    record = completions.record(access)
    told = record._replace(pending=record.pending - 1).words
    records = put(completions.records, access, told, where)
    return completions._replace(records=records, done=completions.done.drop(where)), access, record


def chain_copy(
    completions: Completions, access: Array, slot: Array, where: Bool[Array, " sms"]
) -> tuple[Completions, Bool[Array, " sms"]]:
    """Also returns whether an earlier copy of the warp is still under way."""
    if (copies := completions.copies) is None:
        return completions, jnp.zeros_like(where)
    before = take(copies.last, slot)
    follows = once(where & (before != _NONE))
    last, following = (
        put(copies.last, slot, access, where),
        put(copies.following, before, access, follows),
    )
    return completions._replace(copies=Copies(last, following)), follows


def release_copy(
    completions: Completions, access: Array, record: Record, where: Bool[Array, " sms"]
) -> Completions:
    """Tell the warp's next copy that this one is complete."""
    if (copies := completions.copies) is None:
        return completions
    is_last = take(copies.last, record.slot) == access
    # Most accesses are no copies, and their lanes are spared two distant reads.
    following = take(copies.following, jnp.where(where, access, 0)) * where
    waiting = settled(completions.record(following), 1, record.cycle, record.level)
    completions = store(completions, following, waiting, where & ~is_last, waiting.complete)
    last = put(copies.last, record.slot, jnp.full_like(access, _NONE), where & is_last)
    return completions._replace(copies=copies._replace(last=last))


COMPLETIONS = Component("An access completes with its last sector", _none)
