"""What a kernel asks of a design: the latency of a block, and the busy time of each resource."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from diffperf.engine.shape import SUBCORES
from diffperf.engine.uncore.l2_sets import LINES_PER_KIB
from diffperf.scaler import smooth
from diffperf.scaler.anchor import Profile
from diffperf.scaler.geometry import Geometry, in_order
from diffperf.scaler.hardware import (
    Numbers,
    by_scheduler,
    delays_of,
    l2_ways,
    service_of,
    unit_intervals,
)
from diffperf.scaler.locality import Locality
from diffperf.scaler.profiling import intervals
from diffperf.sim.link import LINK_SHARE
from diffperf.trace.kernel import WARP_SIZE, Unit

Constants = Mapping[str, Array]
_LINE_SECTORS, _LEAST_POWER = 4, 12
_NEARLY = 0.97  # keeps a share from 1, where its hazard has no end
# The constant that scales each kind of delay in an SM, in the order of `intervals`.
_ON_CHIP_FACTORS = (
    ("unit_latency", intervals.COMPUTE_UNITS),
    ("unit_interval", intervals.COMPUTE_UNITS),
    ("issue_gap", 1),
    ("unit_latency", 1),
    ("shared_latency", 1),
    ("issue_gap", intervals.L1 - intervals.JUMP),
)


class Demands(NamedTuple):
    """In cycles."""

    # Of one block on its own.
    compute_latency: Array
    memory_latency: Array
    longest_latency: Array  # of the slowest block
    skew: Array  # the logarithm of the factor on the busiest SM's work, if blocks differ
    dram_latency: Array  # a part of `memory_latency`
    trips: Array  # one after another, to L2 or beyond
    # Of one SM, for each block.
    issue: Array
    units: Array
    slow_units: Array  # a part of that
    ldst: Array
    l1: Array
    # Of the whole GPU, for the kernel.
    l2: Array
    dram: Array
    least: Array  # that the busiest unit or bus must take, with no fitted factor
    l2_ways: Array
    # What `l1`, `l2` and `dram` are made of.
    l1_terms: tuple[Array, ...]
    uncore_terms: tuple[Array, ...]


class _Trip(NamedTuple):
    """Of a sector that misses L1."""

    l2_cycles: Array
    dram_cycles: Array  # more, if it misses L2 too
    to_dram: Array  # the share that does
    behind: Any = 0.0  # and of the others, the share that waits for DRAM behind one that does


def demands_of(
    c: Constants,
    kernel: Profile,
    design: Numbers,
    baseline: Numbers,
    geometry: Geometry,
    locality: Locality,
    temperature: Any,
) -> Demands:
    delays, service = delays_of(design), service_of(design)
    row_change = (
        jnp.minimum(_LINE_SECTORS * _row_misses(c, kernel, locality), 1) * service.row_change
    )
    trip = _Trip(
        l2_cycles=c["l2_latency"] * delays[intervals.L2]
        + kernel.far_share * design["l2.far_cycles"],
        dram_cycles=c["dram_latency"] * delays[intervals.DRAM] + c["row_change"] * row_change,
        to_dram=_to_dram(kernel, locality),
    )
    # A sub-core cannot share its warps' work with the others.
    warps = geometry.resident * kernel.block_warps
    subcores = warps / smooth.ceil(warps / SUBCORES, temperature)
    subcores *= jnp.exp(-c["subcore_skew"] * kernel.subcore_skew)
    skew = smooth.look_up(kernel.sm_skews, design["sm.count"])
    skew *= c["sm_skew"] * in_order(geometry, c["skew_disorder"], temperature)
    share = jnp.exp(skew) / kernel.blocks
    busy = [kernel.unit_work[unit] * cycles for unit, cycles in enumerate(unit_intervals(design))]
    busy.append(kernel.half_work * design["units.fp16.interval_cycles"])
    busy.append(kernel.constant_words * design["constants.word_cycles"] * subcores)
    # An instruction that waits for a slow unit holds a collector, and so the other sub-cores.
    slow = sum(busy[unit] for unit in (Unit.FP64, Unit.SFU, Unit.TENSOR))
    clog = c["clog"] * by_scheduler(c, "clog", design) * warps / (warps + 16)
    issues = jnp.maximum(kernel.instructions, kernel.bank_cycles)
    ldst = kernel.unit_work[-1] + _narrow_cycles(kernel.single_passes, design)
    ldst += kernel.barriers * (design["sm.arrival_cycles"] > 0)
    ldst = smooth.norm(c["core_power"], ldst, kernel.barriers * design["sm.arrival_cycles"])
    l1 = [each * share for each in _l1_cycles(c, kernel, design, geometry, locality, trip)]
    blocked, *l2 = _l2_cycles(c, kernel, design, baseline, geometry, locality)
    dram = [
        x / design["dram.channels"]
        for x in _dram_cycles(c, kernel, design, baseline, locality, trip)
    ]
    moved = (
        locality.dram_reads + locality.dram_writes - kernel.write_backlog * design["dram.channels"]
    )
    moved = jnp.maximum(moved, locality.dram_reads)
    in_sm = (each / (SUBCORES * geometry.sms) for each in (issues, *busy, SUBCORES * ldst))
    # Slices that stand at their merge limit take the misses of a line one after another.
    slices = design["dram.channels"] * design["l2.slices_per_channel"]
    stood = c["merge_trip"] * blocked * slices * _LINE_SECTORS / (locality.dram_reads + slices)
    behind = stood / (stood + c["behind_merges"] * trip.dram_cycles)
    trip = trip._replace(dram_cycles=trip.dram_cycles + stood, behind=behind)
    compute, memory, longest, deep, trips = _latencies(c, kernel, delays, locality, trip)
    held_up = c["merge_wait"] * blocked * geometry.resident / geometry.queued
    return Demands(
        compute_latency=compute,
        memory_latency=memory + held_up,
        longest_latency=longest + held_up,
        skew=skew,
        dram_latency=deep,
        trips=trips,
        issue=c["issue"] * issues * share / subcores,
        units=(c["unit"] * smooth.norm(c["core_power"], *busy) + clog * slow) * share / subcores,
        slow_units=slow * share / subcores,
        ldst=c["ldst"] * ldst * share,
        l1=smooth.norm(c["memory_power"], *l1),
        l2=blocked + smooth.norm(c["memory_power"], *l2),
        dram=smooth.norm(c["memory_power"], *dram),
        least=smooth.norm(_LEAST_POWER, *in_sm, moved * service.column / design["dram.channels"]),
        l2_ways=l2_ways(design, baseline),
        l1_terms=tuple(l1),
        uncore_terms=(blocked, *l2[:3], *dram),
    )


def _narrow_cycles(accesses: Array, design: Numbers) -> Array:
    """What an LD/ST unit that is narrower than a warp adds to accesses of one pass."""
    return accesses * (WARP_SIZE / design["sm.ldst_lanes"] - 1)


def _row_misses(c: Constants, kernel: Profile, locality: Locality) -> Array:
    """For each sector. Misses that the baseline lacks open rows as a typical kernel's do."""
    had = kernel.dram_reads + kernel.dram_writes
    new = jnp.maximum(locality.dram_reads + locality.dram_writes - had, 0)
    return (kernel.dram_activations + new * c["new_rows"] / kernel.line_sectors) / (had + new + 1)


def _to_dram(kernel: Profile, traffic: Locality | Profile) -> Array:
    return jnp.minimum((traffic.dram_reads + 1) / (traffic.fetched + kernel.bypassing + 1), 1)


def _l1_cycles(
    c: Constants,
    kernel: Profile,
    design: Numbers,
    geometry: Geometry,
    locality: Locality,
    trip: _Trip,
) -> tuple[Array, ...]:
    """Misses go in batches of as many as there are MSHRs and free lines, and through two ports."""
    places = c["l1_places"] * geometry.l1_kib * LINES_PER_KIB * kernel.line_sectors
    miss_cycles = trip.l2_cycles + trip.to_dram * trip.dram_cycles
    packet_cycles = jnp.maximum(service_of(design).packet, design["l1.sector_cycles"])
    # Results cannot be written back faster than the LD/ST unit takes their loads.
    paced = jnp.minimum(kernel.writebacks, kernel.single_passes)
    writebacks = kernel.writebacks + _narrow_cycles(paced, design)
    merged = c["merged"] * kernel.merged * by_scheduler(c, "merged", design)
    merged *= (kernel.loaded - locality.fetched + 1) / (kernel.loaded - kernel.fetched + 1)
    written = locality.fetched + jnp.maximum(merged, 0)
    return (
        c["mshr"]
        * locality.fetched
        * miss_cycles
        * smooth.norm(4, 1 / design["l1.mshrs"], 1 / places),
        c["port"] * (locality.fetched + kernel.uncached) * packet_cycles
        + kernel.passing_lines * design["l1.store_cycles"],
        c["writeback"]
        * (written * design["l1.sector_cycles"] + c["shared_writeback"] * writebacks),
    )


def _l2_cycles(
    c: Constants,
    kernel: Profile,
    design: Numbers,
    baseline: Numbers,
    geometry: Geometry,
    locality: Locality,
) -> tuple[Array, ...]:
    """The time at the merge limit, the crossbar, the busiest slice, atomics, dispatch and link."""
    service, packets = service_of(design), locality.fetched + kernel.uncached
    slices, had = (
        each["dram.channels"] * each["l2.slices_per_channel"] for each in (design, baseline)
    )
    # FIFO inputs block each other, which limits a crossbar to this many packets in a cycle.
    crossing = 1 / smooth.norm(c["crossbar_power"], 1 / geometry.sms, 1 / slices)
    busiest = jnp.sqrt(1 / slices**2 + jnp.maximum(kernel.busiest_slice_share**2 - 1 / had**2, 0))
    sector_cycles = service.l2_sector * (1 - kernel.coalesced_share)
    slower = delays_of(design)[intervals.DRAM] / delays_of(baseline)[intervals.DRAM]
    rivals = geometry.sms / jnp.minimum(baseline["sm.count"], kernel.blocks)
    unmerged, was = (
        smooth.look_up(kernel.sharing[1], x["sm.count"]) + 0.02 for x in (design, baseline)
    )
    blocked = slower * rivals ** c["merge_limit_power"] * (unmerged / was) ** c["unmerged_power"]
    blocked *= (had / slices) ** c["merge_slice_power"] * by_scheduler(c, "blocked", design)
    # Requests wait at the limit for a miss, and for its turn in DRAM.
    misses = (locality.dram_reads + 1) / (kernel.dram_reads + 1)
    new = jnp.maximum(locality.dram_reads - kernel.dram_reads, 0) / (had * kernel.line_sectors)
    new *= c["new_blocking"] * was * delays_of(baseline)[intervals.DRAM]
    link_ns = kernel.link_bytes / (LINK_SHARE * design["link.gbytes_per_s"])
    return (
        blocked
        * (c["merge_limit"] * kernel.slice_blocked_cycles * misses ** c["merge_miss_power"] + new),
        c["crossbar"] * packets * service.packet / crossing,
        c["slice"] * packets * busiest * jnp.maximum(service.packet, sector_cycles),
        kernel.atomic_turns * design["l2.atomic_cycles"],
        kernel.blocks * design["launch.dispatch_cycles"],
        link_ns * design["clock.core_mhz"] / 1000,
    )


def _dram_cycles(
    c: Constants,
    kernel: Profile,
    design: Numbers,
    baseline: Numbers,
    locality: Locality,
    trip: _Trip,
) -> tuple[Array, ...]:
    """A channel's bus, its activations, and the requests that it can have in flight."""
    service, sectors = service_of(design), locality.dram_reads + locality.dram_writes
    # The kernel does not wait for the last write-backs, unless reads are behind them.
    backlog = c["backlog"] * kernel.write_backlog * design["dram.channels"] + 1
    alone = ((locality.dram_writes + 1) / (sectors + 1)) ** c["backlog_power"]
    writes = locality.dram_writes - alone * backlog * jnp.tanh(locality.dram_writes / backlog)
    sectors = locality.dram_reads + c["write"] * writes
    places = design["dram.queue_entries"] + design["dram.return_entries"]
    in_flight = jnp.minimum(places, design["l2.mshrs"] * design["l2.slices_per_channel"])
    # A slice stands still once every way of a set awaits its line, as in the birthday problem.
    ways = l2_ways(design, baseline)
    lines = jnp.exp((ways * jnp.log(baseline["l2.sets"]) + jax.lax.lgamma(ways + 2)) / (ways + 1))
    unblocked = c["l2_places"] * lines * kernel.line_sectors * design["l2.slices_per_channel"]
    turns = c["turnaround"] * writes * service.turnaround
    return (
        c["bus"] * sectors * service.column + turns,
        c["activation"] * sectors * _row_misses(c, kernel, locality) * service.activation,
        c["in_flight"] * sectors * trip.dram_cycles / in_flight,
        (locality.dram_reads + c["held_by_writes"] * writes) * trip.dram_cycles / unblocked,
    )


def _moved(part: Array, whole: Array, was: Array, now: Array) -> Array:
    """Change `part` of `whole` as a share that goes from `was` to `now`."""
    gained = jnp.maximum(now - was, 0) / (1.001 - was)
    lost = jnp.maximum(was - now, 0) / (was + 0.001)
    return part * (1 - lost) + (whole - part) * gained


def _any_of(share: Array, was: Array, now: Array, sectors: Array) -> Array:
    """A trip is as slow as its slowest sector. Move `share` of trips as that of sectors moves."""
    own, was, now = (-jnp.log(1 - _NEARLY * jnp.clip(each, 0, 1)) for each in (share, was, now))
    own = own * jnp.minimum((now + 0.02) / (was + 0.02), 1) + sectors * jnp.maximum(now - was, 0)
    return (1 - jnp.exp(-own)) / _NEARLY


def _latencies(
    c: Constants, kernel: Profile, delays: list[Any], locality: Locality, trip: _Trip
) -> tuple[Array, ...]:
    """Take the longest path of each representative warp, with the misses of this design."""
    weights, on_chip = kernel.path_weights, kernel.paths[..., : intervals.L1]
    loads, past_l1, past_l2, stores = jnp.moveaxis(kernel.paths[..., intervals.L1 :], -1, 0)
    missed = (past_l1[:, 0] @ weights) / jnp.maximum(loads[:, 0] @ weights, 1e-3)
    cold = jnp.minimum(missed, kernel.cold_trips)
    evicted = _any_of((missed - cold) / (1.001 - cold), *locality.evicted, c["any_miss"])
    cold = jnp.minimum(cold * locality.cold_factor ** c["cold_trips"], 1)
    trips = _moved(past_l1, loads, missed, cold + (1.001 - cold) * evicted)
    deep = (past_l2[:, 0] @ weights) / jnp.maximum(past_l1[:, 0] @ weights, 1e-3)
    deep = _any_of(deep, _to_dram(kernel, kernel), trip.to_dram, c["any_deep_miss"])
    deep += (1 - deep) * trip.behind

    names = [name for name, count in _ON_CHIP_FACTORS for _ in range(count)]
    compute = on_chip @ jnp.array([c[name] * delays[at] for at, name in enumerate(names)])
    memory = c["l1_latency"] * loads * delays[intervals.L1] + trips * (
        trip.l2_cycles + deep * trip.dram_cycles
    )
    memory += stores * c["store_latency"] * delays[intervals.STORE]
    longest = jax.nn.one_hot((compute + memory).argmax(axis=1), intervals.PATHS)
    compute, memory, trips, stores = (
        (x * longest).sum(axis=1) for x in (compute, memory, trips, stores)
    )
    in_dram = trips @ weights * deep * trip.dram_cycles
    return (
        compute @ weights,
        memory @ weights,
        (compute + memory).max(),
        in_dram,
        (trips + stores) @ weights,
    )
