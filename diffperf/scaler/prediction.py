"""What the scaler can be asked, as pure functions of one design. `compiled` runs them on many."""

import functools
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from diffperf.scaler.anchor import PARTS, Anchor, Profile
from diffperf.scaler.hardware import Numbers
from diffperf.support.deferred import Array, jax, jnp
from diffperf.support.errors import InputError

CONSTANTS_FILE = Path(__file__).with_name("constants.json")
_IDLE_PARTS = ("empty_slots", "idle_subcores", "idle_sms")
_PLACING = (
    *("sm.count", "l1.capacity_kib", "l2.slice_kib", "dram.channels", "l1.mshrs"),
    *("l2.latency_cycles", "dram.latency_cycles", "clock.dram_mhz", "clock.l2_mhz"),
    *("l1.latency_cycles", "sm.warps", "units.int.interval_cycles", "units.fp32.latency_cycles"),
)

Params = dict[str, Any]  # of the Flax module `Scaler`


class Prediction(NamedTuple):
    cycles: Any
    time_us: Any
    slack: Any  # negative if a block of some kernel does not fit an SM
    parts: dict[str, Any]  # the stack, and the three parts of idle
    sectors: Any  # of L2 and of DRAM
    place: Any  # among designs, for `correction`: two that are close behave alike


class AnchoredKernel(NamedTuple):
    profile: Profile
    baseline: dict[str, Any]  # see `numbers_of`


@functools.cache
def fitted_constants() -> Params:
    """The parameters that `scripts/fit_scaler.py` wrote."""
    stored = json.loads(CONSTANTS_FILE.read_text(encoding="utf-8"))
    return jax.tree.map(np.float32, stored, is_leaf=lambda value: isinstance(value, list))


def predict(
    anchor: Anchor, changes: Numbers, temperature: Any = 0.0, params: Params | None = None
) -> Prediction:
    """The baseline with `changes`, by the keys of `numbers_of`.

    Temperature 0 is the exact model. Towards 1, whole blocks and waves become fractions.
    """
    if unknown := changes.keys() - anchor.baseline.keys():
        raise InputError(f"the scaler has no input named {', '.join(sorted(unknown))}")
    baseline = {key: jnp.asarray(value, jnp.float32) for key, value in anchor.baseline.items()}
    design = baseline | {key: jnp.asarray(value, jnp.float32) for key, value in changes.items()}
    by_kernel, sectors, slack, conditions = jax.vmap(
        lambda kernel: _apply("__call__", kernel, baseline, design, temperature, params=params)
    )(anchor.kernels)
    totals = (by_kernel * anchor.counted[:, None]).sum(axis=0)
    cycles, parts = totals.sum(), dict(zip(PARTS, totals, strict=True))
    control = by_kernel[:, PARTS.index("com_data")] @ (
        anchor.kernels.control_share * anchor.counted
    )
    parts |= {"control": control, "com_data": parts["com_data"] - control}
    parts["idle"] = sum(parts[name] for name in _IDLE_PARTS)
    # Sizes and latencies count themselves too, for the effects of them that the model misses.
    logs = [jnp.log((design[key] + 1) / (baseline[key] + 1)) for key in _PLACING]
    logs.append(jnp.log(cycles / (anchor.kernels.parts.sum(axis=1) @ anchor.counted)))
    place = jnp.append(
        (by_kernel.sum(axis=1) * anchor.counted / cycles) @ conditions, jnp.array(logs)
    )
    time_us = cycles / design["clock.core_mhz"]
    return Prediction(cycles, time_us, jnp.min(slack), parts, anchor.counted @ sectors, place)


def time_us(anchor: Anchor, changes: Numbers, temperature: Any) -> Array:
    return predict(anchor, changes, temperature).time_us


def running_cycles(kernel: AnchoredKernel, changes: Numbers) -> Array:
    """Without the launch delay."""
    return _apply("running_cycles", *kernel, {**kernel.baseline, **changes})


def edited_share(kernel: Profile, design: Numbers, edited: Profile) -> Array:
    """Of the cycles for which `kernel` runs on `design`, the share that `edited` takes."""
    return _apply("edited_share", kernel, edited, design, design)


def _apply(method: str, *arguments: Any, params: Params | None = None) -> Any:
    from diffperf.scaler.model import Scaler  # Flax is slow to import, and cached code skips it

    variables = {"params": fitted_constants() if params is None else params}
    return Scaler().apply(variables, *arguments, method=method)
