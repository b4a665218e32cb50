"""Divide a predicted time among the parts of the stack."""

from diffperf.engine.shape import SUBCORES
from diffperf.scaler.anchor import Profile
from diffperf.scaler.contention import Analysis, Timing
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jnp

_LEAST = 0.02  # of a share that divides another


def shares_of(kernel: Profile, analysis: Analysis, timing: Timing) -> Float[Array, " parts-1"]:
    """A rough share of the time for each part but `base`. Only changes in these are used."""
    design, geometry, *_ = analysis
    active = jnp.minimum(kernel.blocks / (design["sm.count"] * geometry.queued), 1)
    resident = geometry.queued / jnp.ceil(geometry.queued / geometry.resident - 1e-3)
    warps = resident * kernel.block_warps
    used_subcores = jnp.minimum(warps / SUBCORES, 1)
    used_slots = jnp.minimum(warps / (design["sm.warps"] * used_subcores), 1)
    issuing = kernel.instructions / (SUBCORES * design["sm.count"] * timing.cycles)
    stalled = jnp.maximum(active * used_subcores - issuing, _LEAST * active)
    idle = [stalled * (1 - used_slots), active * (1 - used_subcores), 1 - active]
    causes = _causes(kernel, analysis, timing) * stalled * used_slots
    return jnp.concatenate([causes, jnp.array(idle)])


def _causes(kernel: Profile, analysis: Analysis, timing: Timing) -> Float[Array, " 5"]:
    """A warp waits for its own results, and for the rest of its life in the busiest queues."""
    demands, queued = analysis.demands, analysis.geometry.queued
    units, ldst, l1, memory = (
        (busy / timing.cycles) ** 2
        for busy in (
            demands.units * queued,
            demands.ldst * queued,
            demands.l1 * queued,
            timing.memory,
        )
    )
    in_queues = jnp.maximum(1 - timing.latency / timing.cycles, _LEAST)
    queueing = in_queues / (units + ldst + memory + 1e-3)
    waiting = (1 - in_queues) / (demands.compute_latency + demands.memory_latency)
    backs_up = l1 / (l1 + 0.5)  # a queue in memory reaches the LD/ST unit only through L1
    mem_struct = queueing * (ldst + memory * backs_up)
    mem_data = waiting * demands.memory_latency + queueing * memory * (1 - backs_up)
    sync = jnp.minimum(kernel.barriers, 1) / 4
    com_struct = queueing * units / 2
    com_data = waiting * demands.compute_latency + com_struct
    return jnp.array([mem_struct, mem_data, sync, com_struct, com_data])


def rescaled(
    measured: Float[Array, " parts-1"],
    before: Float[Array, " parts-1"],
    after: Float[Array, " parts-1"],
    softening: Array,
) -> Float[Array, " parts-1"]:
    """Scale measured shares by the model's change. A part that the baseline lacks can appear."""
    ratio = (after + softening) / (before + softening)
    shares = measured * ratio + softening * jnp.maximum(ratio - 1, 0)
    shares = shares.at[-1].add(1e-7)  # a kernel that never stalls is left to idle
    return shares / shares.sum()
