"""How a kernel's latency and its demands on resources add up to a time, wave by wave."""

from typing import Any, NamedTuple

from diffperf.scaler import smooth
from diffperf.scaler.anchor import Profile
from diffperf.scaler.constants import Constants
from diffperf.scaler.demands import Demands
from diffperf.scaler.geometry import Geometry
from diffperf.scaler.hardware import Numbers, by_scheduler
from diffperf.scaler.locality import Locality
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jax, jnp

_SLOWEST_BLOCK_POWER = 4


class Analysis(NamedTuple):
    """One kernel on one design."""

    design: Numbers
    geometry: Geometry
    locality: Locality
    demands: Demands


class Overlap(NamedTuple):
    """How well warps hide each other's waits. Each is learned, as a function of `features`."""

    latency_power: Array  # of the norm of latency and throughput: 1 adds them, a high one hides
    resource_power: Array  # likewise for the cores and the memory system
    first_trip: Array  # the share of one trip to memory that nothing overlaps
    own_compute: Array  # and of a block's compute latency
    memory_queueing: Array  # the share of a resource's busy time that lengthens the latency
    core_queueing: Array
    drift: Array  # how far blocks fall out of step, so that waves run into each other
    lumpiness: Array  # how much of the busiest SM's extra block then still counts
    clumping: Array  # how far the first SM to end a wave takes all the blocks that are left

    @classmethod
    def of(cls, logits: Float[Array, " 9"]) -> "Overlap":
        shares = jax.nn.sigmoid(logits[2:] + jnp.array([0, -2, -2, -2, -1, 1, -1.5]))
        return cls(*(1 + 3 * jnp.exp(logits[:2])), *shares)


class Timing(NamedTuple):
    """In cycles. The last three are what each would take if it alone counted."""

    cycles: Array
    latency: Array
    core: Array
    memory: Array


def features(kernel: Profile, analysis: Analysis, temperature: Any) -> Float[Array, " features"]:
    """What decides the overlap, each near 0 for a typical kernel."""
    geometry, demands = analysis.geometry, analysis.demands
    latency = demands.compute_latency + demands.memory_latency
    return jnp.array(
        [
            jnp.log(geometry.resident * kernel.block_warps / 16),
            jnp.log(geometry.resident) - 1,
            1 / smooth.floor(geometry.queued / geometry.resident, temperature) - 0.5,
            1 / (1 + demands.trips) - 0.3,
            jnp.log1p(kernel.barriers / (kernel.blocks * kernel.block_warps)) / 2,
            demands.memory_latency / latency - 0.5,
            1 - kernel.balance,
            2 / (1 + geometry.resident * kernel.block_warps),
            analysis.design["sm.is_lrr"],
            analysis.design["sm.is_gto"],
        ]
    )


def rough_cycles(analysis: Analysis) -> Array:
    """With no learned overlap."""
    demands, geometry = analysis.demands, analysis.geometry
    latency = (demands.compute_latency + demands.memory_latency) / geometry.resident
    of_block = latency, demands.issue, demands.units, demands.ldst, demands.l1
    return smooth.norm(2, *(geometry.queued * each for each in of_block), demands.l2, demands.dram)


def timing_of(
    constants: Constants,
    kernel: Profile,
    analysis: Analysis,
    overlap: Overlap,
    factors: Float[Array, " 4"],
    temperature: Any,
) -> Timing:
    """`factors` correct the latency, the cores, the memory system and the latency of DRAM."""
    (design, geometry, _, demands), memory_power = analysis, constants["memory_power"]
    compute_latency = factors[0] * demands.compute_latency
    memory_latency = factors[0] * (demands.memory_latency - demands.dram_latency)
    memory_latency += factors[3] * demands.dram_latency
    latency = compute_latency + memory_latency
    core = smooth.norm(constants["core_power"], demands.issue, demands.units, demands.ldst)
    core, l1 = factors[1] * core, factors[2] * demands.l1
    beyond_l1 = factors[2] * smooth.norm(memory_power, demands.l2, demands.dram)
    exposed = overlap.first_trip * memory_latency / jnp.maximum(demands.trips, 1)
    exposed += overlap.own_compute * compute_latency

    def chain(waves: Any) -> Array:
        return waves * latency + (waves - 1) * design["launch.block_turnover_cycles"]

    def run(alone: Array, blocks: Array, share: Any) -> Array:
        """`blocks` on the busiest SM, which are `share` of the kernel over all SMs."""
        memory = smooth.norm(memory_power, l1 * blocks, beyond_l1 * share)
        queueing = overlap.memory_queueing * memory + overlap.core_queueing * core * blocks
        busy = smooth.norm(overlap.resource_power, core * blocks, memory)
        return exposed + smooth.norm(overlap.latency_power, alone - exposed + queueing, busy)

    queued, resident = geometry.queued, geometry.resident
    full, waves = (step(queued / resident, temperature) for step in (smooth.floor, smooth.ceil))
    tail = jnp.maximum(queued - full * resident, 0)
    in_full = jnp.minimum(full * resident * geometry.sms / kernel.blocks, 1)
    left = jnp.clip(kernel.blocks - full * resident * geometry.sms, tail, resident)
    tail += overlap.clumping * jnp.minimum(tail, 1) * (left - tail)
    last = jnp.minimum(tail, 1) * run(chain(2) - latency, jnp.maximum(tail, 1), 1 - in_full)
    in_step = run(chain(full), full * resident, in_full) + last
    even = kernel.blocks / geometry.sms
    flowing = run(chain(waves), even + (queued - even) * overlap.lumpiness, 1.0)
    cycles = (in_step + overlap.drift * (flowing - in_step)) * by_scheduler(
        constants, "time", design
    )
    excess = demands.longest_latency / (demands.compute_latency + demands.memory_latency) - 1
    straggling = constants["straggler"] * latency * excess
    fetching = kernel.cold_jumps * design["fetch.miss_cycles"]
    cycles += fetching + kernel.cold_lines * design["fetch.line_cycles"]
    return Timing(
        cycles=smooth.norm(_SLOWEST_BLOCK_POWER, cycles, jnp.maximum(straggling, 0)),
        latency=chain(waves),
        core=core * queued,
        memory=smooth.norm(memory_power, l1 * queued, beyond_l1),
    )


def condition(
    kernel: Profile, analysis: Analysis, cycles: Array, temperature: Any
) -> Float[Array, " condition"]:
    """How a kernel that runs for `cycles` loads a design. The learned corrections read this."""
    design, geometry, locality, demands = analysis
    waves, even = geometry.queued / geometry.resident, kernel.blocks / design["sm.count"]
    in_sm = demands.issue, demands.units, demands.slow_units, demands.ldst, *demands.l1_terms
    latencies = demands.compute_latency, demands.memory_latency, demands.dram_latency
    busy = [
        *(each * waves for each in latencies),
        demands.longest_latency,
        *(each * geometry.queued for each in in_sm),
        *demands.uncore_terms,
    ]
    shares = jnp.array(busy) / cycles
    others = [
        locality.fetched / jnp.maximum(kernel.loaded, 1),
        jnp.minimum(locality.dram_reads / (locality.fetched + kernel.bypassing + 1), 1),
        locality.dram_writes / (locality.dram_reads + locality.dram_writes + 1),
        even / geometry.queued,
        1 / waves,
        jnp.log(waves) / 2,
        waves / smooth.ceil(waves, temperature),
        geometry.resident * kernel.block_warps / design["sm.warps"],
        locality.evicted[1],
        2 * demands.skew,
        smooth.look_up(kernel.sharing[1], design["sm.count"]),
        2 / demands.l2_ways,
        geometry.sms / design["sm.count"],
    ]
    overlap = features(kernel, analysis, temperature)
    return jnp.concatenate([2 * shares / (1 + shares), jnp.array(others), overlap])
