"""How a kernel's blocks fill a design."""

from typing import Any, NamedTuple

from diffperf.gpu import FIELDS
from diffperf.scaler import smooth
from diffperf.scaler.anchor import Profile
from diffperf.scaler.hardware import Numbers
from diffperf.scaler.numbers import CARVEOUTS
from diffperf.sim.occupancy import ALLOCATION_KEYS, Allocation
from diffperf.support.deferred import Array, jnp

_UNLIMITED = 1e4  # warps or blocks


class Geometry(NamedTuple):
    slack: Array  # negative if no block fits
    limit: Array  # blocks that an SM has room for
    sms: Array  # that get a block
    queued: Array  # blocks of the busiest SM
    resident: Array  # of those, at once
    l1_kib: Array


def allocation_of(design: Numbers) -> Allocation:
    """Whole numbers, since a granule that is a hair too small would round every size up."""
    wholes = (((design[key] + 0.5) // 1, FIELDS[key].low) for key in ALLOCATION_KEYS)
    return Allocation(*(value + (low - value) * (value < low) for value, low in wholes))


def geometry_of(kernel: Profile, design: Numbers, temperature: Any) -> Geometry:
    def room(have: Array, need: Array) -> Array:
        return jnp.where(need > 0, have / jnp.maximum(need, 1e-6), _UNLIMITED)

    rule = allocation_of(design)
    block_kib = rule.block_bytes(kernel.block_shared_bytes) / 1024
    files, warp_registers = rule.register_files, rule.warp_registers(kernel.thread_registers)
    warps = files * smooth.floor(room(design["sm.registers"] / files, warp_registers), temperature)
    slots = jnp.minimum(design["sm.blocks"], room(design["sm.barriers"], kernel.block_barriers))
    fitting = jnp.minimum(
        jnp.minimum(design["sm.warps"], warps) / kernel.block_warps,
        jnp.minimum(slots, room(design["shared.capacity_kib"], block_kib)),
    )
    limit = jnp.maximum(smooth.floor(fitting, temperature), 1)
    queued = jnp.maximum(smooth.ceil(kernel.blocks / design["sm.count"], temperature), 1)
    resident = jnp.minimum(limit, queued)

    needed = resident * block_kib
    carveout = jnp.maximum(needed, design[CARVEOUTS[-1]])
    for key in reversed(CARVEOUTS):
        carveout = jnp.where(design[key] >= needed, design[key], carveout)
    l1_kib = jnp.maximum(design["l1.capacity_kib"] - carveout * design["shared.is_carved_out"], 0.5)
    sms = jnp.minimum(design["sm.count"], kernel.blocks)
    return Geometry(fitting - 1, limit, sms, queued, resident, l1_kib)


def in_order(geometry: Geometry, disorder: Array, temperature: Any) -> Array:
    """How far blocks go round the SMs in order. Later waves go wherever there is room.

    No slope leads from one count's luck to the next, so it fades with the temperature too.
    """
    return (geometry.resident / geometry.queued) ** disorder * (1 - temperature)
