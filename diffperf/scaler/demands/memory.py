"""The cycles for which a kernel keeps each part of the memory system busy."""

from diffperf.engine.uncore.l2_sets import LINES_PER_KIB
from diffperf.scaler import smooth
from diffperf.scaler.anchor import Profile
from diffperf.scaler.constants import Constants
from diffperf.scaler.demands.latency import Trip, row_misses
from diffperf.scaler.geometry import Geometry
from diffperf.scaler.hardware import (
    Numbers,
    by_scheduler,
    delays_of,
    l2_ways,
    service_of,
)
from diffperf.scaler.locality import Locality
from diffperf.scaler.profiling import intervals
from diffperf.sim.link import link_cycles
from diffperf.support.deferred import Array, jax, jnp
from diffperf.trace.kernel import WARP_SIZE


def narrow_cycles(accesses: Array, design: Numbers) -> Array:
    """What an LD/ST unit that is narrower than a warp adds to accesses of one pass."""
    return accesses * (WARP_SIZE / design["sm.ldst_lanes"] - 1)


def l1_cycles(
    c: Constants,
    kernel: Profile,
    design: Numbers,
    geometry: Geometry,
    locality: Locality,
    trip: Trip,
) -> tuple[Array, ...]:
    """Misses go in batches of as many as there are MSHRs and free lines, and through two ports."""
    places = c["l1_places"] * geometry.l1_kib * LINES_PER_KIB * kernel.line_sectors
    miss_cycles = trip.l2_cycles + trip.to_dram * trip.dram_cycles
    packet_cycles = jnp.maximum(service_of(design).packet, design["l1.sector_cycles"])
    # Results cannot be written back faster than the LD/ST unit takes their loads.
    paced = jnp.minimum(kernel.writebacks, kernel.single_passes)
    writebacks = kernel.writebacks + narrow_cycles(paced, design)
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


def l2_cycles(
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
    return (
        blocked
        * (c["merge_limit"] * kernel.slice_blocked_cycles * misses ** c["merge_miss_power"] + new),
        c["crossbar"] * packets * service.packet / crossing,
        c["slice"] * packets * busiest * jnp.maximum(service.packet, sector_cycles),
        kernel.atomic_turns * design["l2.atomic_cycles"],
        kernel.blocks * design["launch.dispatch_cycles"],
        link_cycles(kernel.link_bytes, design["link.gbytes_per_s"], design["clock.core_mhz"]),
    )


def dram_cycles(
    c: Constants,
    kernel: Profile,
    design: Numbers,
    baseline: Numbers,
    locality: Locality,
    trip: Trip,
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
        c["activation"] * sectors * row_misses(c, kernel, locality) * service.activation,
        c["in_flight"] * sectors * trip.dram_cycles / in_flight,
        (locality.dram_reads + c["held_by_writes"] * writes) * trip.dram_cycles / unblocked,
    )
