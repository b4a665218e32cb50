"""The tag lookups of each SM's sectored L1."""

from typing import TYPE_CHECKING, NamedTuple

from diffperf.engine.arrays import NEVER, earliest, is_any, latest, once, over, whole
from diffperf.engine.buffers import packets, tags
from diffperf.engine.buffers.packets import Waiters
from diffperf.engine.buffers.queues import Pool, empty_pool
from diffperf.engine.component import Component, Counts, count, no_counts
from diffperf.engine.fields import Values, choice, continuous, counted
from diffperf.engine.l1 import backpressure, miss_queue, requests, residency
from diffperf.engine.l1.accesses import oldest
from diffperf.engine.l1.requests import Request
from diffperf.engine.policies.contract import Running
from diffperf.engine.policies.prefetching import PREFETCHER
from diffperf.engine.program import OpInfo, Setup
from diffperf.engine.shape import SUBCORES
from diffperf.engine.sm.pipeline import Blocker
from diffperf.engine.sm.schedulers import Issue
from diffperf.engine.sm.warps import Level
from diffperf.support.array_types import Bool, Float, Int
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import Kind

if TYPE_CHECKING:
    from diffperf.engine.state import State

_ON_TIME_CYCLES = 2  # the rounding of a line's share of passes can make it this late
_RELEASES_KEPT = 1024
_FLIGHT_STAGGER = 44  # keeps the SMs' latest flights out of each other's sets in the host's cache


FIELDS = {
    "l1.latency_cycles": continuous("cycles", 1, 10_000, "L1 pipeline, which misses and stores pay too", "gpgpu_l1_latency"),  # noqa: E501
    "l1.merge_limit": counted("requests", 1, 4096, "Requests that can wait for one missing sector", "gpgpu_cache:dl1[11]"),  # noqa: E501
    "l1.write_policy": choice({"through": "T", "evict": "L"}, "Stores write through and allocate; or global stores evict and local ones write back", "gpgpu_cache:dl1[5]"),  # noqa: E501
    "l1.skip_global_loads": choice(bool, "Global loads bypass L1", "gpgpu_gmem_skip_L1D"),
    "l1.prefetcher": choice({"none": ""}, "What fetches lines before they are asked for", default="none", interface=PREFETCHER),  # noqa: E501
}  # fmt: skip
_COUNTERS = {
    "l1_accesses": "Sectors that L1 looked up",
    "l1_misses": "Those that were neither there nor on their way",
    "l1_prefetches": "Sectors that a prefetcher fetched",
}


class L1(NamedTuple):
    lines: residency.Lines
    waiters: Waiters
    stages: backpressure.Stages
    free: Float[Array, " sms"]  # the earliest next tag lookup
    blocked: Bool[Array, " sms"]  # that lookup waits for something whose time is not known yet
    reserved: Pool  # lines with a sector on its way
    misses: miss_queue.MissQueue
    next_miss: Float[Array, " sms"]  # the cycle of the last `miss_queue.Choice`
    flights: packets.Flights
    flown: Int[Array, " sms"]  # the number of the next flight
    prefetcher: Running | None
    counts: Counts


class Lookup(NamedTuple):
    """What L1 would do with each request. Nothing changes until `commit`."""

    found: residency.Found
    bypasses: Bool[Array, " sms"]
    fetches: Bool[Array, " sms"]  # a load that goes through L1
    missing: Bool[Array, "4 sms"]  # sectors that go to L2
    joining: Bool[Array, "4 sms"]  # sectors that wait for an earlier miss, with no reply yet
    packets: Int[Array, " sms"]
    finishes: Bool[Array, " sms"]  # colliding lanes of an atomic take several lookups
    reserves: Bool[Array, " sms"]
    cycle: Float[Array, " sms"]  # at least NEVER if it is not known
    late: Bool[Array, " sms"]
    blocker: Int[Array, " sms"]  # negative unless this request stalls


def _empty(setup: Setup, _: None) -> L1:
    shape, prefetcher = setup.shape, setup.shape.policy("l1.prefetcher")
    times, lines = jnp.zeros(shape.sms, jnp.float32), residency.no_lines(shape)
    return L1(
        lines=lines,
        waiters=packets.no_waiters(shape.sms),
        stages=backpressure.empty_stages(shape.sms),
        free=times,
        blocked=jnp.zeros(shape.sms, bool),
        reserved=empty_pool(_RELEASES_KEPT, shape.sms),
        misses=miss_queue.empty_miss_queue(shape),
        next_miss=times + NEVER,
        flights=packets.no_flights(shape.sms),
        flown=jnp.arange(shape.sms, dtype=jnp.int32) * _FLIGHT_STAGGER,
        prefetcher=prefetcher.start(shape.rows * SUBCORES, shape.sms, -1) if prefetcher else None,
        counts=no_counts(_COUNTERS, shape.sms),
    )


def _derived(machine: Values) -> Values:
    return {
        "l1_mshrs": whole(machine["l1.mshrs"]),
        "l1_merge_limit": jnp.minimum(machine["l1.merge_limit"], tags.MOST_MERGED),
        "l1_dirty_share": machine["l1.dirty_percent"] / 100,
        "l1_write_through": machine["l1.write_policy"]
        == FIELDS["l1.write_policy"].allowed.index("through"),
    }


def next_lookup_cycle(setup: Setup, state: "State") -> Float[Array, " sms"]:
    """No access in the queue completes before this."""
    return latest(oldest(state.accesses).start + setup.machine["l1.latency_cycles"], state.l1.free)


def unsent_reply_cycle(setup: Setup, state: "State") -> Float[Array, " sms"]:
    """No miss that has yet to leave is answered before this."""
    return state.l1.next_miss + setup.machine["l2.latency_cycles"]


def _next_event(setup: Setup, state: "State") -> Float[Array, " sms"]:
    handed_on = next_lookup_cycle(setup, state) - setup.machine["l1.latency_cycles"]
    return earliest(handed_on, state.l1.next_miss)


def _holds_issue(setup: Setup, state: "State") -> Float[Array, " sms"]:
    """An SM also stops while it is not known when the LD/ST unit could hand on another access."""
    l1, answer = (
        state.l1,
        earliest(next_lookup_cycle(setup, state), unsent_reply_cycle(setup, state)),
    )
    known = backpressure.is_known(l1.stages, state.accesses, l1.misses.passed(l1.stages.served))
    return jnp.where(known, answer, -NEVER)


def _note_fences(_: Setup, state: "State", issue: Issue, info: OpInfo) -> L1:
    """The cache is emptied once it has served the requests before a fence."""
    empties = issue.happens & (info.kind == Kind.FENCE) & ~info.is_block_fence
    lines, fences = state.l1.lines, over(jnp.logical_or, empties)
    fenced = jnp.where(fences, state.accesses.requests, lines.fenced)
    return state.l1._replace(lines=lines._replace(fenced=fenced))


def next_flight(l1: L1) -> tuple[Int[Array, " sms"], Int[Array, "4 sms"]]:
    """Its row, and the packets of its sectors."""
    sms = jnp.arange(len(l1.flown), dtype=jnp.int32)
    return packets.flight_row(packets.pack(sms, l1.flown, 0)), packets.pack(
        sms, l1.flown, tags.SECTOR
    )


def look_up(setup: Setup, l1: L1, request: Request) -> Lookup:
    machine, kind = setup.machine, request.info.kind
    soonest = latest(request.handed_on + machine["l1.latency_cycles"], l1.free)
    found = residency.find(setup, l1.lines, request, soonest)
    line = found.contents
    fetches = once(is_any(kind, Kind.LOAD, Kind.ASYNC_COPY) & ~machine["l1.skip_global_loads"])
    bypasses = ~request.is_store & ~fetches & ~request.is_bulk
    absorbed = once((kind == Kind.LOCAL_STORE) & ~machine["l1_write_through"] & found.resident)
    missing = request.sectors & jnp.where(fetches, tags.is_absent(line.filled), ~absorbed)
    missing = once(missing & (tags.count_before(missing) < request.packets_left))
    count, awaited = tags.count(missing), once(tags.is_awaited(line.filled))
    reserves = once(fetches & (count > 0) & ~tags.any_of(awaited))

    on_time = request.handed_on
    on_time += jnp.where(bypasses, -request.packets_left, machine["l1.latency_cycles"])
    in_turn = latest(on_time, l1.free - jnp.where(bypasses, machine["l1.latency_cycles"], 0))
    crowded = request.sectors & (tags.sector_bytes(line.merged) >= machine["l1_merge_limit"])
    mshr_free = latest(
        tags.last(crowded & ~missing & fetches, line.filled),
        jnp.where(reserves, l1.reserved.opens(residency.replaceable(setup, l1.lines)), 0),
        jnp.where(bypasses | request.is_bulk, 0, found.vacated),
    )
    cycle = once(latest(in_turn, mshr_free))
    return Lookup(
        found=found,
        bypasses=bypasses,
        fetches=fetches,
        missing=missing,
        joining=once(request.sectors & fetches & awaited),
        packets=count,
        finishes=~bypasses | (count >= request.packets_left),
        reserves=reserves,
        cycle=cycle,
        late=cycle > on_time + _ON_TIME_CYCLES,
        blocker=jnp.where(cycle > in_turn, Blocker.MSHRS, -1),
    )


def merging(request: Request, lookup: Lookup) -> Bool[Array, "4 sms"]:
    """Sectors that an earlier miss is still bringing, whether or not its reply is known."""
    later = lookup.found.contents.filled > lookup.cycle
    return once(request.sectors & lookup.fetches & later & ~lookup.missing)


def known_completion(setup: Setup, l1: L1, request: Request, lookup: Lookup) -> tuple[Array, Array]:
    """When the sectors that need no further reply are written back, and their `Level`."""
    line = lookup.found.contents
    # Requests that share a miss are written back one after another.
    turn = tags.sector_bytes(line.merged) * setup.machine["l1.sector_cycles"]
    merged = tags.last(merging(request, lookup) & ~lookup.joining, line.filled + turn)
    cleared = miss_queue.cleared(setup.machine, l1.misses, request.sectors)
    return latest(lookup.cycle, cleared, merged), jnp.where(merged > 0, Level.L1_MERGED, Level.L1)


def commit(
    setup: Setup,
    l1: L1,
    request: Request,
    lookup: Lookup,
    where: Bool[Array, " sms"],
) -> L1:
    """Apply the lookups of `where`."""
    machine, cycle, own = setup.machine, lookup.cycle, next_flight(l1)[1]
    missing = once(lookup.missing & where)
    number = l1.stages.served << 1 | lookup.fetches
    miss = miss_queue.Miss(packets.with_port(own, request.l2_slice), number, l1.flown)

    finishes = once(where & lookup.finishes)
    skipped_cycles = jnp.where(lookup.bypasses, machine["l1.latency_cycles"], 0)
    depth = jnp.where(lookup.bypasses, 1, machine["l1.latency_cycles"] / request.passes)
    # A bulk copy has a unit of its own, so its lines do not hold up the LD/ST unit.
    is_last = finishes & (~request.is_bulk | request.is_last)
    depth = jnp.where(request.is_bulk, NEVER, depth)
    late_cycle = jnp.where(lookup.late & ~request.is_bulk, cycle, 0)
    return l1._replace(
        lines=_fill(setup, l1, request, lookup, where & ~request.is_bulk),
        waiters=l1.waiters.join(lookup.found.contents.filled, own, lookup.joining & where),
        stages=backpressure.record_lookup(l1.stages, late_cycle, depth, lookup.blocker, is_last),
        free=jnp.where(finishes, latest(cycle + skipped_cycles + request.passes, l1.free), l1.free),
        reserved=l1.reserved.hold(where & lookup.reserves),
        misses=miss_queue.add(l1.misses, miss, cycle, missing),
        counts=_counted(l1.counts, request, lookup, where),
    )


def _fill(setup: Setup, l1: L1, request: Request, lookup: Lookup, where: Array) -> residency.Lines:
    through, found = setup.machine["l1_write_through"], lookup.found
    missing, waiter = lookup.missing & lookup.fetches, packets.waiter_of(next_flight(l1)[1])
    line = tags.after_load(found.contents, missing, merging(request, lookup), waiter)
    line = tags.after_store(line, request.words, lookup.cycle)
    evicts = (request.info.kind == Kind.STORE) & ~through
    evicts &= ~tags.any_of(tags.is_awaited(line.filled))
    touches = once(where & (lookup.fetches | (request.is_store & (found.resident | through))))
    return residency.touch(setup, l1.lines, request, found, line.or_blank(~evicts), touches)


def _counted(
    counts: Counts, request: Request, lookup: Lookup, where: Bool[Array, " sms"]
) -> Counts:
    line, cached = lookup.found.contents, where & ~lookup.bypasses & ~request.is_bulk
    absent = request.sectors & tags.is_absent(line.filled)
    absent &= ~request.is_store | (tags.sector_bytes(line.written) == 0)
    sectors, misses = (tags.count(each) * cached for each in (request.sectors, absent))
    return count(counts, l1_accesses=sectors, l1_misses=misses)


L1_CACHES = Component(
    "Each SM's sectored cache, with its MSHRs and its miss queue",
    _empty,
    residency.FIELDS | FIELDS | miss_queue.FIELDS | requests.FIELDS,
    derived=_derived,
    sizes=residency.sizes,
    buffers={"l1_mshrs": (_RELEASES_KEPT, lambda x: x["l1.mshrs"])},
    next_event=_next_event,
    holds_issue=_holds_issue,
    after_issue=_note_fences,
    counters=_COUNTERS,
)
