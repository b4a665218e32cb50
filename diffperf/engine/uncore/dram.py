"""DRAM channels: a queue that prefers open rows, banks, and a data bus that they share.

Each bank works on one transfer, and then takes its next from the queue.
"""

from typing import Any, NamedTuple

from diffperf.engine.arrays import NEVER, earliest, latest, once, put, take
from diffperf.engine.buffers.queues import Fifo, Pool, empty_fifo, empty_pool
from diffperf.engine.component import Component, Counts, count, no_counts, shift_times
from diffperf.engine.fields import Values, choice, counted
from diffperf.engine.program import Setup
from diffperf.engine.shape import Shape
from diffperf.engine.uncore import dram_queue, dram_refresh, dram_timing
from diffperf.engine.uncore.dram_queue import Queue, Transfer, own
from diffperf.engine.uncore.dram_timing import DramTiming
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp

BANK_BITS = 8  # the low bits of a location
_NONE = -1  # no row, or no transfer
_TOGETHER_CYCLES = 2  # one step issues commands of different kinds that are this close in time
_SLICE_BITS = 2
_RETURNS_KEPT = 512


FIELDS = {
    "dram.channels": counted("channels", 1, 128, "Independent DRAM channels", "gpgpu_n_mem", places_lines=True),  # noqa: E501
    "dram.banks": counted("banks", 1, 64, "Banks per channel", "gpgpu_dram_timing_opt[nbk]", places_lines=True),  # noqa: E501
    "dram.bank_groups": counted("groups", 1, 16, "Bank groups per channel", "gpgpu_dram_timing_opt[nbkgrp]"),  # noqa: E501
    "dram.queue_entries": counted("requests", 1, 4096, "Requests among which a channel looks for row hits", "gpgpu_frfcfs_dram_sched_queue_size", traced_up_to=4096),  # noqa: E501
    "dram.return_entries": counted("requests", 1, 4096, "Further requests that a channel can have in flight", "gpgpu_dram_return_queue_size"),  # noqa: E501
    "dram.address_map": choice(str, "Which address bits give the channel, row (R), bank (B), column (C) and burst (S)", "gpgpu_mem_addr_mapping"),  # noqa: E501
    "dram.hashed_banks": choice(bool, "A hash of the row rotates the bank, so that no stride keeps to a few banks", default=False),  # noqa: E501
    "dram.ends_kernel": choice(bool, "A kernel lasts until the lines that L2 has evicted are written", default=False),  # noqa: E501
}  # fmt: skip
_COUNTERS = {"dram_activations": "Rows opened"}


class Banks(NamedTuple):
    open_row: Int[Array, "banks channels"]
    row: Int[Array, "banks channels"]  # of the bank's transfer
    load: Int[Array, "banks channels"]  # a packet has its slice of the channel below it
    ready: Float[Array, "banks channels"]  # for the transfer's next command
    may_close: Float[Array, "banks channels"]
    group_free: Float[Array, "banks channels"]


class Dram(NamedTuple):
    misses: Fifo  # of `Transfer`, from each slice
    fills: Fifo  # to each slice
    banks: Banks
    queue: Queue
    credits: Pool
    read_free: Float[Array, " channels"]  # the bus, for each direction
    write_free: Float[Array, " channels"]
    activation_free: Float[Array, " channels"]
    turn: Int[Array, " channels"]  # the bank that goes first
    ends_kernel: Bool[Array, ""]
    refresh: dram_refresh.Refresh | None
    counts: Counts

    @property
    def is_busy(self) -> Bool[Array, ""]:
        return (self.misses.places.held > 0).any() | (self.credits.held > 0).any()


class Command(NamedTuple):
    cycle: Float[Array, " channels"]
    source: Int[Array, " channels"]  # a bank; for an arrival, a slice of the channel


class Events(NamedTuple):
    """What each channel does next."""

    cycle: Float[Array, " channels"]  # of the first of these
    arrival: Command
    activation: Command
    column: Command


def _closed_rows(shape: Shape) -> Int[Array, "banks channels"]:
    return jnp.full((shape.banks, shape.channels), _NONE, jnp.int32)


def _idle(setup: Setup, open_rows: Int[Array, "banks channels"]) -> Dram:
    shape = setup.shape
    none, times = _closed_rows(shape), jnp.zeros(open_rows.shape, jnp.float32)
    counts = jnp.zeros(shape.channels, jnp.int32)
    return Dram(
        empty_fifo(shape.l2_misses, shape.slices, Transfer(counts, counts)),
        empty_fifo(shape.l2_fills, shape.slices),
        Banks(open_rows, none, none, times, times, times),
        dram_queue.empty_queue(shape),
        empty_pool(_RETURNS_KEPT, shape.channels),
        *(times[0], times[0], times[0], counts, setup.machine["dram.ends_kernel"]),
        dram_refresh.first_turns(setup),
        no_counts(_COUNTERS, shape.channels),
    )


def _numbered(table: Array) -> Int[Array, "rows 1"]:
    return jnp.arange(len(table), dtype=jnp.int32)[:, None]


def _pick(table: Array, row: Int[Array, " channels"]) -> Array:
    return take(table.reshape(-1), own(row))


def _changed(banks: Banks, bank: Int[Array, " channels"], where: Array, **values: Array) -> Banks:
    def written(table: Array, new: Array) -> Array:
        return put(table.reshape(-1), own(bank), new, where).reshape(table.shape)

    return banks._replace(**{name: written(getattr(banks, name), x) for name, x in values.items()})


def _first(cycles: Float[Array, "rows channels"], turn: Array | int = 0) -> Command:
    """The earliest of each channel. Those that tie take turns."""
    cycles, row = once(cycles), _numbered(cycles)
    rank = jnp.where(cycles == cycles.min(axis=0), (row < turn) << BANK_BITS | row, 2 << BANK_BITS)
    source = once(rank.min(axis=0) & ((1 << BANK_BITS) - 1))
    return Command(_pick(cycles, source), source)


def _by_channel(values: Array, channels: int) -> Array:
    return values.reshape(channels, -1).T


def _to_slices(values: Array, slices: int) -> Array:
    return take(values, jnp.arange(slices, dtype=jnp.int32) // (slices // len(values)))


def _capacity(machine: Values, queue: Queue) -> Int[Array, ""]:
    return jnp.minimum(machine["dram.queue_entries"], queue.entries)


def next_events(machine: Values, dram: Dram) -> Events:
    banks, queue = dram.banks, dram.queue
    miss = _first(_by_channel(dram.misses.first_cycle, len(dram.turn)))
    sent = latest(miss.cycle, dram.credits.opens(machine["dram_credits"]))
    full = queue.length >= _capacity(machine, queue)
    cycle = jnp.where(full, NEVER, latest(sent + machine["dram_timing"].latency, queue.free))
    arrival = miss._replace(cycle=cycle)

    busy, hit = banks.row != _NONE, banks.row == banks.open_row
    activation = _first(jnp.where(busy & ~hit, banks.ready, NEVER))
    activation = activation._replace(cycle=latest(activation.cycle, dram.activation_free))
    bus_free = jnp.where(banks.load < 0, dram.write_free, dram.read_free)
    ready = latest(banks.ready, banks.group_free, bus_free)
    column = _first(jnp.where(busy & hit, ready, NEVER), dram.turn)
    cycle = earliest(arrival.cycle, activation.cycle, column.cycle)
    return once(Events(cycle, arrival, activation, column))


def step(machine: Values, dram: Dram, events: Events, due: Bool[Array, " channels"]) -> Dram:
    arrives, activates, moves = once(
        tuple(due & (each.cycle <= events.cycle + _TOGETHER_CYCLES) for each in events[1:])
    )
    dram = _admit(machine, dram, events.arrival, arrives)
    dram = _activate(machine["dram_timing"], dram, events.activation, activates)
    dram, done = _move_sector(machine, dram, events.column, moves)
    return _take_next(machine, dram, events.column, done)


def _assign(machine: Values, dram: Dram, transfer: Transfer, cycle: Array, where: Array) -> Banks:
    timing, banks = machine["dram_timing"], dram.banks
    bank, row = _bank(transfer.location), transfer.location >> BANK_BITS
    bank = once(jnp.where(where, bank, 0))
    open_row = _pick(banks.open_row, bank)
    closed = latest(cycle, _pick(banks.may_close, bank)) + timing.precharge
    ready = jnp.where((open_row != row) & (open_row != _NONE), closed, cycle)
    ready = dram_refresh.after_pause(machine, dram.refresh, bank, ready)
    return _changed(banks, bank, where, row=row, load=transfer.load, ready=ready)


def _bank(location: Array) -> Array:
    return location & ((1 << BANK_BITS) - 1)


def _admit(machine: Values, dram: Dram, arrival: Command, where: Array) -> Dram:
    """A transfer goes straight to its bank if that is idle, and into the queue otherwise."""
    queue, misses = dram.queue, dram.misses
    channels, slices = len(where), len(misses.places.taken)
    channel = jnp.arange(channels, dtype=jnp.int32)
    source = channel * (slices // channels) + arrival.source
    location, load = (take(field, source) for field in misses.first)
    transfer = Transfer(location, jnp.where(load < 0, load, load << _SLICE_BITS | arrival.source))
    row = _pick(dram.banks.row, bank := _bank(location))
    waits = once(where & (row != _NONE))
    queue = dram_queue.insert(queue, transfer, bank, row == location >> BANK_BITS, waits)
    free = jnp.where(where, arrival.cycle + machine["dram_timing"].clock, queue.free)
    leaves = _to_slices(jnp.where(where, source, _NONE), slices) == jnp.arange(slices)
    return dram._replace(
        banks=_assign(machine, dram, transfer, arrival.cycle, where & ~waits),
        queue=queue._replace(free=free),
        credits=dram.credits.hold(where),
        misses=misses.pop(_to_slices(arrival.cycle, slices), leaves),
    )


def _activate(timing: DramTiming, dram: Dram, command: Command, where: Array) -> Dram:
    banks, cycle = dram.banks, command.cycle
    lost = jnp.where(where, timing.row_commands, 0)
    return dram._replace(
        banks=_changed(
            banks,
            command.source,
            where,
            open_row=_pick(banks.row, command.source),
            ready=cycle + timing.activate,
            may_close=cycle + timing.row_open,
        ),
        read_free=dram.read_free + lost,
        write_free=dram.write_free + lost,
        activation_free=jnp.where(where, cycle + timing.activation_gap, dram.activation_free),
        counts=count(dram.counts, dram_activations=where),
    )


def _move_sector(
    machine: Values, dram: Dram, command: Command, where: Array
) -> tuple[Dram, Bool[Array, " channels"]]:
    """Also returns whether that was the last sector of the bank's transfer."""
    timing, banks, cycle = machine["dram_timing"], dram.banks, command.cycle
    bank, load = command.source, _pick(banks.load, command.source)
    writes, done = once((load < 0, where & (load >= -1)))
    grouped = where & ((_numbered(banks.row) ^ bank) & (machine["dram.bank_groups"] - 1) == 0)
    recovered = cycle + jnp.where(writes, timing.write_recovery, timing.read_recovery)
    may_close = latest(recovered, _pick(banks.may_close, bank))
    banks = _changed(banks, bank, where, may_close=may_close)
    banks = _changed(banks, bank, where & ~done, load=load + 1)
    banks = _changed(banks, bank, done, row=jnp.full_like(bank, _NONE))._replace(
        group_free=jnp.where(grouped, cycle + timing.group_column, banks.group_free)
    )
    bus_free, arrival = cycle + timing.column, cycle + timing.read
    read_free = latest(bus_free + writes * timing.write_to_read, dram.read_free)
    write_free = latest(bus_free + ~writes * timing.read_to_write, dram.write_free)
    dram = dram._replace(
        banks=banks,
        credits=dram.credits.free(arrival, done),
        read_free=jnp.where(where, read_free, dram.read_free),
        write_free=jnp.where(where, write_free, dram.write_free),
        turn=jnp.where(where, command.source + 1, dram.turn),
    )

    slices = len(dram.fills.places.taken)
    read = _to_slices(jnp.where(where, load, _NONE), slices)
    number = jnp.arange(slices, dtype=jnp.int32) % (slices // len(where))
    arrives = (read >= 0) & (read & ((1 << _SLICE_BITS) - 1) == number)
    fills = dram.fills.push(read >> _SLICE_BITS, _to_slices(arrival, slices), arrives)
    return dram._replace(fills=fills), done


def _take_next(machine: Values, dram: Dram, command: Command, where: Array) -> Dram:
    queue, transfer, found = dram_queue.take_first(dram.queue, command.source, where)
    opens = found & (dram.queue.length >= _capacity(machine, queue))
    queue = queue._replace(free=jnp.where(opens, latest(command.cycle, queue.free), queue.free))
    banks = _assign(machine, dram, transfer, command.cycle, found)
    return dram._replace(banks=banks, queue=queue)


def in_flight(machine: Values) -> Any:
    """The most transfers that a channel has."""
    return machine["dram.queue_entries"] + machine["dram.return_entries"] + 1


def _derived(machine: Values) -> Values:
    return {"dram_timing": dram_timing.timing_of(machine), "dram_credits": in_flight(machine)}


def _shifted(dram: Dram, cycles: Float[Array, ""]) -> Dram:
    return shift_times(dram, cycles)._replace(refresh=dram_refresh.shifted(dram.refresh, cycles))


def _sizes(values: Values) -> dict[str, int]:
    queue = 64 if values["dram.queue_entries"] <= 64 else 256
    return {"channels": values["dram.channels"], "banks": values["dram.banks"], "dram_queue": queue}


DRAM = Component(
    "Channels with banks, a queue that prefers open rows, and a data bus",
    _idle,
    FIELDS | dram_timing.FIELDS | dram_refresh.FIELDS,
    derived=_derived,
    sizes=_sizes,
    next_event=lambda _, state: jnp.where(state.dram.is_busy, state.crossbars.horizon, NEVER),
    busy_until=lambda dram: jnp.where(dram.ends_kernel, dram.write_free.max(), -NEVER),
    counters=_COUNTERS,
    cold=_closed_rows,
    kept=lambda dram: dram.banks.open_row,
    shifted=_shifted,
)
