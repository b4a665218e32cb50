"""What a kernel asks of a design: the latency of a block, and the busy time of each resource."""

from typing import Any, NamedTuple

from diffperf.engine.shape import SUBCORES
from diffperf.scaler import smooth
from diffperf.scaler.anchor import Profile
from diffperf.scaler.constants import Constants
from diffperf.scaler.demands.latency import held_up, latencies, trip_of
from diffperf.scaler.demands.memory import dram_cycles, l1_cycles, l2_cycles, narrow_cycles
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
from diffperf.support.deferred import Array, jnp
from diffperf.trace.kernel import Unit

_LEAST_POWER = 12


class Demands(NamedTuple):
    """In cycles."""

    # Of one block on its own.
    compute_latency: Array
    memory_latency: Array
    longest_latency: Array  # of the slowest block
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
    # For the learned corrections.
    skew: Array  # the logarithm of the factor on the busiest SM's work, if blocks differ
    l2_ways: Array
    # What `l1`, `l2` and `dram` are made of.
    l1_terms: tuple[Array, ...]
    uncore_terms: tuple[Array, ...]


class _Core(NamedTuple):
    """The busy cycles of one SM, were it to run every block."""

    issue: Array
    units: Array
    slow_units: Array
    ldst: Array
    unfitted: tuple[Array, ...]  # of each resource, when all SMs share the blocks evenly


def demands_of(
    c: Constants,
    kernel: Profile,
    design: Numbers,
    baseline: Numbers,
    geometry: Geometry,
    locality: Locality,
    temperature: Any,
) -> Demands:
    skew = smooth.look_up(kernel.sm_skews, design["sm.count"])
    skew *= c["sm_skew"] * in_order(geometry, c["skew_disorder"], temperature)
    share, channels = jnp.exp(skew) / kernel.blocks, design["dram.channels"]
    core, trip = (
        _core(c, kernel, design, geometry, temperature),
        trip_of(c, kernel, design, locality),
    )
    l1 = [each * share for each in l1_cycles(c, kernel, design, geometry, locality, trip)]
    blocked, *l2 = l2_cycles(c, kernel, design, baseline, geometry, locality)
    dram = [each / channels for each in dram_cycles(c, kernel, design, baseline, locality, trip)]
    trip = held_up(c, trip, blocked, design, locality)
    alone = latencies(c, kernel, delays_of(design), locality, trip)
    waited = c["merge_wait"] * blocked * geometry.resident / geometry.queued
    moved = locality.dram_reads + jnp.maximum(
        locality.dram_writes - kernel.write_backlog * channels, 0
    )
    return Demands(
        compute_latency=alone.compute,
        memory_latency=alone.memory + waited,
        longest_latency=alone.longest + waited,
        dram_latency=alone.dram,
        trips=alone.trips,
        issue=core.issue * share,
        units=core.units * share,
        slow_units=core.slow_units * share,
        ldst=core.ldst * share,
        l1=smooth.norm(c["memory_power"], *l1),
        l2=blocked + smooth.norm(c["memory_power"], *l2),
        dram=smooth.norm(c["memory_power"], *dram),
        least=smooth.norm(
            _LEAST_POWER, *core.unfitted, moved * service_of(design).column / channels
        ),
        skew=skew,
        l2_ways=l2_ways(design, baseline),
        l1_terms=tuple(l1),
        uncore_terms=(blocked, *l2[:3], *dram),
    )


def _core(
    c: Constants, kernel: Profile, design: Numbers, geometry: Geometry, temperature: Any
) -> _Core:
    # A sub-core cannot share its warps' work with the others.
    warps = geometry.resident * kernel.block_warps
    subcores = warps / smooth.ceil(warps / SUBCORES, temperature)
    subcores *= jnp.exp(-c["subcore_skew"] * kernel.subcore_skew)
    busy = [kernel.unit_work[unit] * cycles for unit, cycles in enumerate(unit_intervals(design))]
    busy.append(kernel.half_work * design["units.fp16.interval_cycles"])
    busy.append(kernel.constant_words * design["constants.word_cycles"] * subcores)
    # An instruction that waits for a slow unit holds a collector, and so the other sub-cores.
    slow = sum(busy[unit] for unit in (Unit.FP64, Unit.SFU, Unit.TENSOR))
    clog = c["clog"] * by_scheduler(c, "clog", design) * warps / (warps + 16)
    issues = jnp.maximum(kernel.instructions, kernel.bank_cycles)
    ldst = kernel.unit_work[-1] + narrow_cycles(kernel.single_passes, design)
    ldst += kernel.barriers * (design["sm.arrival_cycles"] > 0)
    ldst = smooth.norm(c["core_power"], ldst, kernel.barriers * design["sm.arrival_cycles"])
    return _Core(
        issue=c["issue"] * issues / subcores,
        units=(c["unit"] * smooth.norm(c["core_power"], *busy) + clog * slow) / subcores,
        slow_units=slow / subcores,
        ldst=c["ldst"] * ldst,
        unfitted=tuple(x / (SUBCORES * geometry.sms) for x in (issues, *busy, SUBCORES * ldst)),
    )
