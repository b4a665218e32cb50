"""How long a trip to memory takes on a design, and a block that runs on its own."""

from typing import Any, NamedTuple

from diffperf.scaler.anchor import Profile
from diffperf.scaler.constants import Constants
from diffperf.scaler.hardware import (
    Numbers,
    delays_of,
    service_of,
)
from diffperf.scaler.locality import Locality
from diffperf.scaler.profiling import intervals
from diffperf.support.deferred import Array, jax, jnp

_LINE_SECTORS = 4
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


class Trip(NamedTuple):
    """Of a sector that misses L1."""

    l2_cycles: Array
    dram_cycles: Array  # more, if it misses L2 too
    to_dram: Array  # the share that does
    behind: Any = 0.0  # and of the others, the share that waits for DRAM behind one that does


class Latencies(NamedTuple):
    """In cycles, as in `Demands`."""

    compute: Array
    memory: Array
    longest: Array
    dram: Array
    trips: Array


def trip_of(c: Constants, kernel: Profile, design: Numbers, locality: Locality) -> Trip:
    delays, new_row = (
        delays_of(design),
        jnp.minimum(_LINE_SECTORS * row_misses(c, kernel, locality), 1),
    )
    row_change = new_row * service_of(design).row_change
    return Trip(
        l2_cycles=c["l2_latency"] * delays[intervals.L2]
        + kernel.far_share * design["l2.far_cycles"],
        dram_cycles=c["dram_latency"] * delays[intervals.DRAM] + c["row_change"] * row_change,
        to_dram=_to_dram(kernel, locality),
    )


def held_up(c: Constants, trip: Trip, blocked: Array, design: Numbers, locality: Locality) -> Trip:
    """Slices that stand at their merge limit take the misses of a line one after another."""
    slices = design["dram.channels"] * design["l2.slices_per_channel"]
    stood = c["merge_trip"] * blocked * slices * _LINE_SECTORS / (locality.dram_reads + slices)
    behind = stood / (stood + c["behind_merges"] * trip.dram_cycles)
    return trip._replace(dram_cycles=trip.dram_cycles + stood, behind=behind)


def row_misses(c: Constants, kernel: Profile, locality: Locality) -> Array:
    """For each sector. Misses that the baseline lacks open rows as a typical kernel's do."""
    had = kernel.dram_reads + kernel.dram_writes
    new = jnp.maximum(locality.dram_reads + locality.dram_writes - had, 0)
    return (kernel.dram_activations + new * c["new_rows"] / kernel.line_sectors) / (had + new + 1)


def _to_dram(kernel: Profile, traffic: Locality | Profile) -> Array:
    return jnp.minimum((traffic.dram_reads + 1) / (traffic.fetched + kernel.bypassing + 1), 1)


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


def latencies(
    c: Constants, kernel: Profile, delays: list[Any], locality: Locality, trip: Trip
) -> Latencies:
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
    return Latencies(
        compute @ weights,
        memory @ weights,
        (compute + memory).max(),
        in_dram,
        (trips + stores) @ weights,
    )
