"""A design's traffic: the baseline's, moved along the miss curves."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from diffperf.scaler import smooth
from diffperf.scaler.anchor import Profile
from diffperf.scaler.geometry import Geometry, in_order
from diffperf.scaler.hardware import Numbers, by_scheduler, l2_ways
from diffperf.scaler.profiling.reuse import (
    CAPACITY_POINTS,
    CROWD_FACTORS,
    POINTS_PER_DOUBLING,
    RESIDENT_FACTORS,
    SM_FACTORS,
)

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


def locality_of(
    constants: Mapping[str, Array],
    kernel: Profile,
    design: Numbers,
    geometry: Geometry,
    baseline: Numbers,
    origin: Geometry,
    temperature: Any,
) -> Locality:
    def capacity(ratio: Any, level: str) -> Array:
        blur = 0.5 + constants[f"{level}_blur"]
        return smooth.blurred(POINTS_PER_DOUBLING * jnp.log2(ratio), CAPACITY_POINTS, blur)

    l1_usable, l2_usable = (
        constants[f"{level}_usable"]
        * 2 ** (constants[f"{level}_fitting"] * kernel.fitting_doublings[at])
        for at, level in enumerate(("l1", "l2"))
    )

    def l1_misses(design: Numbers, geometry: Geometry) -> tuple[Array, Array]:
        sms = smooth.interpolate(
            jnp.log2(design["sm.count"] / baseline["sm.count"]), len(SM_FACTORS)
        )
        limit = smooth.interpolate(jnp.log2(geometry.limit / origin.limit), len(RESIDENT_FACTORS))
        usable = l1_usable * by_scheduler(constants, "l1", design)
        weights = capacity(usable * geometry.l1_kib / origin.l1_kib, "l1")
        cold, missed = (
            (each * sms[:, None] * limit).sum()
            for each in (kernel.l1_curves[..., -1], kernel.l1_curves @ weights)
        )
        luck = smooth.look_up(kernel.sharing[0], design["sm.count"])
        luck *= constants["sharing"] * in_order(geometry, constants["disorder"], temperature)
        return jnp.clip(cold * jnp.exp(luck), 1e-4, 1), (missed - cold) / (1.001 - cold)

    def l2_kib(design: Numbers) -> Array:
        return design["l2.slice_kib"] * design["l2.slices_per_channel"] * design["dram.channels"]

    def l2_misses(design: Numbers, geometry: Geometry, fetched: Array) -> Float[Array, " 2"]:
        ratio = geometry.resident * geometry.sms / (origin.resident * origin.sms)
        crowd = smooth.interpolate(jnp.log(ratio) / np.log(CROWD_FACTORS[-1]), len(CROWD_FACTORS))
        ratio, ways = (
            l2_usable * l2_kib(design) / l2_kib(baseline),
            l2_ways(design, baseline),
        )
        # With few ways, some sets are as crowded as those of a far smaller cache.
        crowded = 1 / (1 + ways / constants["conflicts"])
        weights = (1 - crowded) * capacity(ratio, "l2") + crowded * capacity(ratio / 4, "l2")
        cold, first, again, writes = ((kernel.l2_curves[..., :-1] @ weights) * crowd[:, None]).sum(
            axis=0
        )
        # L1 lets a block's first reads through before any of its later ones.
        colds, firsts, repeats, _ = kernel.l2_curves[0, :, -1] + 1
        passed = fetched + kernel.bypassing - colds
        reads = first * jnp.clip(passed / firsts, 0, 1) + again * jnp.clip(
            (passed - firsts) / repeats, 0, 1
        )
        return jnp.array([cold + reads, writes])

    (was_cold, was_evicted), (cold, evicted) = (
        l1_misses(baseline, origin),
        l1_misses(design, geometry),
    )
    seen = kernel.fetched / jnp.maximum(kernel.loaded, 1)
    seen_cold = jnp.minimum(seen, was_cold)
    cold_factor = (cold / was_cold) ** constants["l1_cold"]
    now_cold, seen_evicted = (
        jnp.minimum(seen_cold * cold_factor, 1),
        (seen - seen_cold) / (1.001 - seen_cold),
    )
    evicted = _shifted(
        seen_evicted, constants["l1_curve"] * (_logit(evicted) - _logit(was_evicted))
    )
    fetched = kernel.loaded * (now_cold + (1.001 - now_cold) * evicted)
    change = l2_misses(design, geometry, fetched) - l2_misses(baseline, origin, kernel.fetched)
    reads, writes = constants["l2_curve"] * change[0], constants["l2_write_curve"] * change[1]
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
