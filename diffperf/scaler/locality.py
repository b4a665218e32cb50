"""A design's traffic: the baseline's, moved along the miss curves."""

from typing import Any, NamedTuple

import numpy as np

from diffperf.scaler import smooth
from diffperf.scaler.anchor import Profile
from diffperf.scaler.constants import Constants
from diffperf.scaler.geometry import Geometry, in_order
from diffperf.scaler.hardware import Numbers, by_scheduler, l2_ways
from diffperf.scaler.profiling.reuse import (
    CAPACITY_POINTS,
    CROWD_FACTORS,
    POINTS_PER_DOUBLING,
    RESIDENT_FACTORS,
    SM_FACTORS,
)
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jax, jnp

_CERTAIN = 0.02  # shares are kept this far from 0 and 1, where a logit would not move
_LEAST_KEPT = 0.02  # of the baseline's misses


class Locality(NamedTuple):
    """In sectors."""

    fetched: Array  # from L2, for loads
    dram_reads: Array
    dram_writes: Array
    cold_factor: Array  # on the baseline's misses that an L1 of any size would have
    evicted: tuple[Array, Array]  # the share of the other loads that miss: before, and now


def _shifted(share: Array, shift: Array) -> Array:
    """`share` with `shift` added to its logit. No shift leaves it as it is."""
    odds = _logit(share)
    change = (jax.nn.sigmoid(odds + shift) - jax.nn.sigmoid(odds)) / (1 - 2 * _CERTAIN)
    return jnp.clip(share + change, 0, 1)


def _logit(share: Array) -> Array:
    kept = _CERTAIN + (1 - 2 * _CERTAIN) * jnp.clip(share, 0, 1)
    return jnp.log(kept / (1 - kept))


class _Placed(NamedTuple):
    design: Numbers
    geometry: Geometry


def locality_of(
    c: Constants,
    kernel: Profile,
    design: Numbers,
    geometry: Geometry,
    baseline: Numbers,
    origin: Geometry,
    temperature: Any,
) -> Locality:
    base, new = _Placed(baseline, origin), _Placed(design, geometry)
    was_cold, was_evicted = _l1_misses(c, kernel, base, base, temperature)
    cold, evicted = _l1_misses(c, kernel, base, new, temperature)
    seen = kernel.fetched / jnp.maximum(kernel.loaded, 1)
    seen_cold = jnp.minimum(seen, was_cold)
    seen_evicted = (seen - seen_cold) / (1.001 - seen_cold)
    cold_factor = (cold / was_cold) ** c["l1_cold"]
    cold = jnp.minimum(seen_cold * cold_factor, 1)
    evicted = _shifted(seen_evicted, c["l1_curve"] * (_logit(evicted) - _logit(was_evicted)))
    fetched = kernel.loaded * (cold + (1.001 - cold) * evicted)

    before = _l2_misses(c, kernel, base, base, kernel.fetched)
    change = _l2_misses(c, kernel, base, new, fetched) - before
    reads, writes = c["l2_curve"] * change[0], c["l2_write_curve"] * change[1]
    # Only what L1 lets through can miss in L2.
    room = jnp.maximum(fetched + kernel.bypassing - kernel.dram_reads, 0) + 1
    reads = jnp.where(reads > 0, room * jnp.tanh(reads / room), reads)
    return Locality(
        fetched=fetched,
        dram_reads=jnp.maximum(kernel.dram_reads + reads, _LEAST_KEPT * kernel.dram_reads),
        dram_writes=jnp.maximum(kernel.dram_writes + writes, 0),
        cold_factor=cold_factor,
        evicted=(seen_evicted, evicted),
    )


def _at_capacity(c: Constants, kernel: Profile, level: int, ratio: Any) -> Float[Array, " points"]:
    """Weights of a curve's points, for a cache of `ratio` times the baseline's capacity."""
    doublings = jnp.log2(c[f"l{level}_usable"] * ratio)
    doublings += c[f"l{level}_fitting"] * kernel.fitting_doublings[level - 1]
    return smooth.blurred(
        POINTS_PER_DOUBLING * doublings, CAPACITY_POINTS, 0.5 + c[f"l{level}_blur"]
    )


def _l1_misses(
    c: Constants, kernel: Profile, base: _Placed, new: _Placed, temperature: Any
) -> tuple[Array, Array]:
    """The curves' share of loads that miss in an L1 of any size, and of the others in this one."""
    (baseline, origin), (design, geometry) = base, new
    sms = smooth.interpolate(jnp.log2(design["sm.count"] / baseline["sm.count"]), len(SM_FACTORS))
    limit = smooth.interpolate(jnp.log2(geometry.limit / origin.limit), len(RESIDENT_FACTORS))
    ratio = by_scheduler(c, "l1", design) * geometry.l1_kib / origin.l1_kib
    tables = kernel.l1_curves[..., -1], kernel.l1_curves @ _at_capacity(c, kernel, 1, ratio)
    cold, missed = ((each * sms[:, None] * limit).sum() for each in tables)
    luck = smooth.look_up(kernel.sharing[0], design["sm.count"])
    luck *= c["sharing"] * in_order(geometry, c["disorder"], temperature)
    return jnp.clip(cold * jnp.exp(luck), 1e-4, 1), (missed - cold) / (1.001 - cold)


def _l2_misses(
    c: Constants, kernel: Profile, base: _Placed, new: _Placed, fetched: Array
) -> Float[Array, " 2"]:
    """The sectors that the curves read from DRAM, and write."""
    (baseline, origin), (design, geometry) = base, new
    blocks = geometry.resident * geometry.sms / (origin.resident * origin.sms)
    crowd = smooth.interpolate(jnp.log(blocks) / np.log(CROWD_FACTORS[-1]), len(CROWD_FACTORS))
    kib, had = (
        x["l2.slice_kib"] * x["l2.slices_per_channel"] * x["dram.channels"]
        for x in (design, baseline)
    )
    # With few ways, some sets are as crowded as those of a far smaller cache.
    crowded = 1 / (1 + l2_ways(design, baseline) / c["conflicts"])
    usual, small = (_at_capacity(c, kernel, 2, share * kib / had) for share in (1, 0.25))
    by_crowd = kernel.l2_curves[..., :-1] @ ((1 - crowded) * usual + crowded * small)
    cold, first, again, writes = (by_crowd * crowd[:, None]).sum(axis=0)
    # L1 lets a block's first reads through before any of its later ones.
    colds, firsts, repeats, _ = kernel.l2_curves[0, :, -1] + 1
    passed = fetched + kernel.bypassing - colds
    reads = cold + first * jnp.clip(passed / firsts, 0, 1)
    return jnp.array([reads + again * jnp.clip((passed - firsts) / repeats, 0, 1), writes])
