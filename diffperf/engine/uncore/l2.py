"""The L2 slices. Each serves its packets in order, so one that cannot proceed blocks the rest."""

from enum import IntEnum
from typing import Any, NamedTuple

from diffperf.engine.arrays import NEVER, earliest, latest, once, period, rows_of, take, whole
from diffperf.engine.buffers import packets, tags
from diffperf.engine.buffers.packets import Flight, Flights, Waiters
from diffperf.engine.buffers.queues import Fifo
from diffperf.engine.component import Component, Counts, count, no_counts
from diffperf.engine.fields import Values, choice, continuous, counted
from diffperf.engine.program import Setup
from diffperf.engine.uncore import crossbars, l2_sets
from diffperf.engine.uncore.dram import in_flight
from diffperf.engine.uncore.dram_queue import Transfer
from diffperf.engine.uncore.l2_sets import Contents
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jax, jnp

QUEUE_SECTORS = 64  # between a slice and each of its neighbours
_MISS_QUEUE_SECTORS = 32
_MOST_FILLS = 2048  # that a slice can await
_SECTOR_WORDS = 8


FIELDS = {
    "clock.l2_mhz": continuous("MHz", 1, 100_000, "L2 clock; a slice serves a sector per period", "gpgpu_clock_domains[2]"),  # noqa: E501
    "l2.latency_cycles": continuous("cycles", 0, 10_000, "Pipelined delay in front of a slice", "gpgpu_l2_rop_latency"),  # noqa: E501
    "l2.far_cycles": continuous("cycles", 0, 10_000, "Further delay for a line from the other of two partitions; 0 for an L2 in one piece", default=0.0, switch=True),  # noqa: E501
    "l2.atomic_cycles": continuous("cycles", 0, 1000, "For which an atomic holds its slice's arithmetic unit, for each sector and each lane that repeats a word, and twice for FP64; 0 for as long as a load", default=0.0),  # noqa: E501
    "l2.atomic_pairs": choice(bool, "That unit takes a pair of sectors in the time of one", default=False),  # noqa: E501
    "l2.coalescing_cycles": continuous("cycles", 0, 10_000, "After a slice has read a sector, further loads of it take none of its time for this long", default=0.0),  # noqa: E501
    "l2.serves_pairs": choice(bool, "A slice serves 64 bytes at once, so a lone sector takes as long as two", default=False),  # noqa: E501
    "l2.packs_stores": choice(bool, "A store that changes only parts of a pair of sectors takes a slice as long as one sector", default=False),  # noqa: E501
    "l2.fetches_pairs": choice(bool, "A miss fetches 64 bytes from DRAM", default=False, switch=True),  # noqa: E501
    "l2.mshrs": continuous("sectors", 1, 65_536, "Distinct misses in flight per slice", "gpgpu_cache:dl2[10]"),  # noqa: E501
    "l2.merge_limit": counted("requests", 1, 4096, "Requests that can wait for one missing sector before the slice blocks", "gpgpu_cache:dl2[11]"),  # noqa: E501
}  # fmt: skip
_COUNTERS = {
    "l2_accesses": "Sectors that L2 served",
    "l2_misses": "Those that were neither there nor on their way",
    "l2_far_accesses": "Those that came from its other partition",
    "l2_coalesced_accesses": "Those that shared another's turn",
    "l2_blocked_cycles": "That slices spent at their merge limit",
    "dram_reads": "Sectors fetched",
    "dram_writes": "Sectors written back",
}


class Blocked(IntEnum):
    """Why a slice waits for its next fill."""

    NOT = 0
    AT_MERGE_LIMIT = 1
    FOR_ROOM = 2  # an MSHR, or a line to replace


class L2(NamedTuple):
    contents: Contents
    waiters: Waiters
    free: Float[Array, " slices"]
    atomics_free: Float[Array, " slices"]  # other requests go on beside them
    blocked: Int[Array, " slices"]
    mshrs: Int[Array, " slices"]  # in use
    replied: Float[Array, " slices"]  # when the last reply could enter the crossbar
    # The list of the last fill, while it is being answered.
    waiter: Int[Array, " slices"]
    waiters_left: Int[Array, " slices"]
    filled: Float[Array, " slices"]
    counts: Counts


class Ports(NamedTuple):
    """The queues around the slices."""

    requests: Fifo
    replies: Fifo
    misses: Fifo  # of `Transfer`
    fills: Fifo


class Events(NamedTuple):
    """What each slice does next: it takes a request, or answers one that waited for a fill."""

    cycle: Float[Array, " slices"]
    answers: Bool[Array, " slices"]


class _Access(NamedTuple):
    packet: Int[Array, " slices"]
    flight: Flight
    sector: Bool[Array, "4 slices"]
    found: l2_sets.Found

    @property
    def probe(self) -> tags.Probe:
        return self.found.probe

    def is_sent(self, packet: Int[Array, " slices"]) -> Bool[Array, " slices"]:
        """By the SM. A slice makes up a packet of the same flight to fetch the rest of a pair."""
        return self.flight.sectors >> packets.sector_of(packet) & 1 == 1

    @property
    def other(self) -> Int[Array, " slices"]:
        return packets.partner_of(self.packet)

    @property
    def other_sector(self) -> Bool[Array, "4 slices"]:
        return tags.each_sector(1 << packets.sector_of(self.other))


def _idle(setup: Setup, contents: Contents) -> L2:
    """L2 at the start of a kernel, when every fill of the last one has arrived."""
    shape, filled = setup.shape, contents.tags.filled
    settled = contents.tags._replace(filled=jnp.where(tags.is_absent(filled), filled, 0))
    times, counts = jnp.zeros(shape.slices, jnp.float32), jnp.zeros(shape.slices, jnp.int32)
    return L2(
        contents=contents._replace(tags=settled),
        waiters=packets.no_waiters(shape.sms),
        free=times,
        atomics_free=times,
        blocked=counts,
        mshrs=counts,
        replied=times,
        waiter=counts,
        waiters_left=counts,
        filled=times,
        counts=no_counts(_COUNTERS, shape.slices),
    )


def _per_channel(setup: Setup) -> int:
    return setup.shape.slices // setup.shape.channels


def _queued_misses(machine: Values, per_channel: int) -> Any:
    """Those that are on their way to the channel are in the same queue here."""
    return _MISS_QUEUE_SECTORS + QUEUE_SECTORS + in_flight(machine) // per_channel


def next_events(setup: Setup, l2: L2, ports: Ports) -> Events:
    machine = setup.machine
    misses = _queued_misses(machine, _per_channel(setup))
    transfers = 2 + machine["l2.fetches_pairs"]
    request = latest(ports.requests.first_cycle, l2.free, ports.misses.opens(misses, transfers))
    request = jnp.where(l2.blocked == Blocked.NOT, request, NEVER)
    answer = jnp.where(l2.waiters_left > 0, l2.filled, ports.fills.first_cycle)
    room = ports.replies.opens(QUEUE_SECTORS + crossbars.BUFFER_SECTORS)
    return once(Events(latest(earliest(answer, request), room), answer <= request))


def step(
    setup: Setup,
    flights: Flights,
    l2: L2,
    ports: Ports,
    events: Events,
    due: Bool[Array, " slices"],
) -> tuple[L2, Ports]:
    answer = jnp.where(l2.waiters_left > 0, l2.waiter, ports.fills.first)
    packet = once(jnp.where(events.answers, answer, ports.requests.first))
    flight, sector = (
        packets.flight_of(flights, packet),
        tags.each_sector(1 << packets.sector_of(packet)),
    )
    access = _Access(packet, flight, sector, l2_sets.find(setup, l2.contents, flight, sector))
    asks, answers = once((due & ~events.answers, due & events.answers))
    outcome = _decide(setup, l2, access, asks, events.cycle)

    fills = answers & (l2.waiters_left == 0)
    contents = _update(setup, l2.contents, access, outcome, fills, events.cycle)
    counts = _counted(l2, outcome, answers, events.cycle)
    ports = _send_to_dram(setup, ports, access, outcome, events.cycle)
    l2, ports = _reply(
        setup.machine, l2, ports, outcome, answers & access.is_sent(packet), events.cycle
    )
    l2 = _take_request(setup.machine, l2, access, outcome, asks, events.cycle)
    l2 = _answer_waiter(l2, access, answers, events.cycle)
    requests, arrived = ports.requests.pop(events.cycle, outcome.served), ports.fills.drop(fills)
    l2 = l2._replace(contents=contents, counts=counts)
    return l2, ports._replace(requests=requests, fills=arrived)


class _Outcome(NamedTuple):
    """Of the slices' next requests."""

    packet: Int[Array, " slices"]  # with the flags that the lookup sets
    blocked: Int[Array, " slices"]
    served: Bool[Array, " slices"]
    misses: Bool[Array, " slices"]
    merges: Bool[Array, " slices"]
    completes_pair: Bool[Array, " slices"] | None  # a miss also fetches the other sector
    allocates: Bool[Array, " slices"]  # a store to a sector that is absent
    evicted_sectors: Int[Array, " slices"]  # dirty ones, which go to DRAM
    cleans: Bool[Array, " slices"] | None  # those are a stale line's, and stay
    coalesces: Bool[Array, " slices"]  # with an earlier load, or a store's sector with its partner

    @property
    def fetched_sectors(self) -> Int[Array, " slices"]:
        return self.misses * 1 + (0 if self.completes_pair is None else self.completes_pair)


def _decide(setup: Setup, l2: L2, access: _Access, asks: Array, cycle: Array) -> _Outcome:
    machine, probe, reads = setup.machine, access.probe, access.flight.reads
    line, victim = probe.contents.or_blank(probe.found), probe.contents.or_blank(~probe.found)
    absent = tags.any_of(access.sector & tags.is_absent(line.filled))
    awaited = reads & tags.any_of(access.sector & tags.is_awaited(line.filled))
    crowded = awaited & (tags.byte_of(line.merged, access.sector) >= machine["l2_merge_limit"])
    cramped = reads & absent & (l2.mshrs >= machine["l2_mshrs"])
    cramped |= tags.any_of(tags.is_awaited(victim.filled))
    blocked = jnp.where(crowded, Blocked.AT_MERGE_LIMIT, cramped * Blocked.FOR_ROOM) * asks
    served = once(asks & (blocked == Blocked.NOT))
    misses, merges = once((served & reads & absent, served & awaited))

    packet = access.packet | (misses | merges) * packets.MISSED_L2
    if "l2.far_cycles" in setup.shape.on:
        packet |= (served & reads & _is_far(setup, l2.contents, access, misses)) * packets.FAR
    allocates = served & ~reads & absent & (tags.byte_of(line.written, access.sector) == 0)
    evicted = tags.count(tags.sector_bytes(victim.written) != 0) * served
    cleans = pairs = None
    if stale := access.found.stale:
        cleans = once(served & (evicted == 0) & (stale.words[:, 0] != 0))
        evicted += tags.count(tags.sector_bytes(stale.words[:, 0]) != 0) * cleans
    if "l2.fetches_pairs" in setup.shape.on:
        lacks_other = tags.any_of(access.other_sector & tags.is_absent(line.filled))
        pairs = misses & lacks_other & ~access.is_sent(access.other) & machine["l2.fetches_pairs"]
    # A sector that is there holds the time at which it was last read, or 0.
    read, loads = tags.last(access.sector, line.filled), access.flight.words == 0
    is_recent = (read > 0) & (read <= cycle) & (cycle - read < machine["l2.coalescing_cycles"])
    coalesces = (loads & is_recent) | (machine["l2.packs_stores"] & _is_packed(access))
    further = pairs, allocates, evicted, cleans, once(served & coalesces)
    return _Outcome(packet, blocked, served, misses, merges, *further)


def _is_packed(access: _Access) -> Bool[Array, " slices"]:
    """The second of two sectors of which a store changes at most half."""
    sector = packets.sector_of(access.packet)
    changed = jax.lax.population_count(access.flight.words >> 8 * (sector & 2) & 0xFFFF)
    is_second = (sector & 1 == 1) & access.is_sent(access.other)
    return ~access.flight.reads & is_second & (changed <= _SECTOR_WORDS)


def _is_far(
    setup: Setup, contents: Contents, access: _Access, misses: Bool[Array, " slices"]
) -> Bool[Array, " slices"]:
    """Whether a read crosses between two partitions, each with every other SM and channel.

    A partition keeps copies of the lines that its SMs read, so half the capacity is near to all:
    the more recently used half of each set. A miss crosses if its channel is on the other side.
    """
    machine, shape, probe = setup.machine, setup.shape, access.probe
    ages = contents.clock[:, None] - rows_of(contents.tags.used, probe.entry // shape.l2_ways)
    younger = once((ages < probe.age[:, None]).sum(axis=1))
    channel = jnp.arange(shape.slices, dtype=jnp.int32) // _per_channel(setup)
    other_side = (channel ^ packets.port_of(access.packet)) & 1 == 1
    far = jnp.where(
        misses, other_side, 2 * younger >= machine["l2_slice_lines"] // machine["l2.sets"]
    )
    return once(far & (machine["l2.far_cycles"] > 0))


def _update(
    setup: Setup, contents: Contents, access: _Access, outcome: _Outcome, fills: Array, cycle: Array
) -> Contents:
    probe, sector, served = access.probe, access.sector, outcome.served
    line = probe.contents.or_blank(probe.found)
    missing, packet = sector & outcome.misses, access.packet
    if outcome.completes_pair is not None:
        missing |= access.other_sector & outcome.completes_pair
        packet = jnp.where(sector, packet, access.other)
    line = tags.after_load(line, missing, sector & outcome.merges, packets.waiter_of(packet))
    words = access.flight.words & (255 << 8 * packets.sector_of(access.packet))
    line = tags.after_store(line, words * served, cycle)
    is_read = served & ~outcome.coalesces & (line.filled < NEVER)
    line = line._replace(filled=jnp.where(sector & (fills | is_read), cycle, line.filled))
    clock = contents.clock + served
    used = jnp.where(served, clock, clock - probe.age)
    # As in `tags.read`: ordering the write after every read saves a copy of the table.
    entry, _ = jax.lax.optimization_barrier((probe.entry, outcome.packet))
    table = contents.tags
    if access.found.stale and outcome.cleans is not None:
        table = l2_sets.cleaned(table, access.found.stale, outcome.cleans)
    table = tags.install(table, entry, access.flight.line, used, line, served | fills)
    return Contents(
        table, clock, l2_sets.policy_after(setup, contents.policy, access.found, served)
    )


def _send_to_dram(
    setup: Setup, ports: Ports, access: _Access, outcome: _Outcome, cycle: Array
) -> Ports:
    leaving = access.probe.occupant
    if access.found.stale and outcome.cleans is not None:
        leaving = jnp.where(outcome.cleans, access.found.stale.line, leaving)
    victim = take(setup.program.placement, jnp.maximum(leaving, 0))[:, 2]
    misses, location = ports.misses, access.found.location
    if outcome.completes_pair is not None:  # first, so that it is back before its flight is over
        other = Transfer(location, packets.partner_of(outcome.packet))
        misses = misses.push(other, cycle, outcome.completes_pair)
    misses = misses.push(Transfer(location, outcome.packet), cycle, outcome.misses)
    write = Transfer(victim, -outcome.evicted_sectors)
    return ports._replace(misses=misses.push(write, cycle, outcome.evicted_sectors > 0))


def _reply(
    machine: Values, l2: L2, ports: Ports, outcome: _Outcome, answers: Array, cycle: Array
) -> tuple[L2, Ports]:
    replies = once(answers | (outcome.served & ~outcome.misses & ~outcome.merges))
    ready = latest(cycle + machine["l2_sector_cycles"], l2.replied + machine["packet_cycles"])
    l2 = l2._replace(replied=jnp.where(replies, ready, l2.replied))
    return l2, ports._replace(replies=ports.replies.push(outcome.packet, ready, replies))


def _answer_waiter(l2: L2, access: _Access, answers: Array, cycle: Array) -> L2:
    waiting = tags.byte_of(access.probe.contents.merged, access.sector)
    left = jnp.where(answers & (l2.waiters_left == 0), waiting, l2.waiters_left) - answers
    resumes = answers & (l2.blocked != Blocked.NOT)
    return l2._replace(
        waiter=jnp.where(answers, l2.waiters.after(access.packet, left > 0), l2.waiter),
        waiters_left=left,
        filled=jnp.where(answers, cycle, l2.filled),
        mshrs=l2.mshrs - (answers & (left == 0)),
        free=jnp.where(resumes, latest(cycle, l2.free), l2.free),
        blocked=jnp.where(answers, Blocked.NOT, l2.blocked),
    )


def _take_request(
    machine: Values, l2: L2, access: _Access, outcome: _Outcome, asks: Array, cycle: Array
) -> L2:
    is_paired = access.is_sent(access.other)
    is_lone = machine["l2.serves_pairs"] & ~is_paired
    own_cycles = (1 + is_lone) * ~outcome.coalesces * machine["l2_sector_cycles"]
    atomic_cycles = access.flight.atomic_turns * machine["l2.atomic_cycles"]
    is_atomic, start = outcome.served & (atomic_cycles > 0), latest(cycle, l2.atomics_free)
    handed_on = latest(start - cycle, earliest(atomic_cycles, machine["l2_sector_cycles"]))
    own_cycles = jnp.where(is_atomic, handed_on, own_cycles)
    atomic_cycles *= jnp.where(machine["l2.atomic_pairs"] & is_paired, 0.5, 1)
    busy = outcome.served * own_cycles + outcome.evicted_sectors * machine["l2_sector_cycles"]
    filled = tags.last(access.sector, access.probe.contents.filled)
    return l2._replace(
        waiters=l2.waiters.join(filled, outcome.packet, outcome.merges),
        free=jnp.where(asks, cycle + busy, l2.free),
        atomics_free=jnp.where(is_atomic, start + atomic_cycles, l2.atomics_free),
        blocked=jnp.where(asks, outcome.blocked, l2.blocked),
        mshrs=l2.mshrs + outcome.fetched_sectors,
    )


def _counted(l2: L2, outcome: _Outcome, answers: Array, cycle: Array) -> Counts:
    resumes = answers & (l2.blocked == Blocked.AT_MERGE_LIMIT)
    return count(
        l2.counts,
        l2_accesses=outcome.served,
        l2_misses=outcome.misses | outcome.allocates,
        l2_far_accesses=outcome.served & (outcome.packet & packets.FAR != 0),
        l2_coalesced_accesses=outcome.coalesces,
        l2_blocked_cycles=jnp.where(resumes, latest(cycle - l2.free, 0), 0),
        dram_reads=outcome.fetched_sectors,
        dram_writes=outcome.evicted_sectors,
    )


def _derived(machine: Values) -> Values:
    return {
        "l2_sector_cycles": period(machine["clock.core_mhz"] / machine["clock.l2_mhz"]),
        "l2_slice_lines": whole(machine["l2.slice_kib"] * l2_sets.LINES_PER_KIB),
        "l2_mshrs": jnp.minimum(
            whole(machine["l2.mshrs"]), _MOST_FILLS - machine["l2.fetches_pairs"]
        ),
        "l2_merge_limit": jnp.minimum(machine["l2.merge_limit"], tags.MOST_MERGED),
    }


L2_SLICES = Component(
    "Sectored, write-back slices, each serving a sector at a time",
    _idle,
    l2_sets.FIELDS | FIELDS,
    derived=_derived,
    sizes=l2_sets.sizes,
    buffers={
        "l2_misses": (1024, lambda x: _queued_misses(x, x["l2.slices_per_channel"])),
        "l2_fills": (_MOST_FILLS, lambda x: x["l2.mshrs"] + 1),
    },
    busy_until=lambda l2: latest(l2.free, l2.atomics_free).max(),
    counters=_COUNTERS,
    cold=l2_sets.empty_contents,
    kept=lambda l2: l2.contents,
)
