"""From the loop's totals to the cycles and the stack, and to their derivatives."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from diffperf.compile.executables import Cached
from diffperf.gpu import FIELDS, Gpu, flatten
from diffperf.gpu.description import unflatten
from diffperf.sim.figures.summary import cycles_and_stack
from diffperf.sim.functions.on_host import Sums
from diffperf.sim.occupancy import Needs
from diffperf.sim.pytrees import Stack
from diffperf.sim.samples.sampling import extrapolated
from diffperf.sim.sums import TOTALS
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, is_traced, jax, jnp

Outputs = tuple[Any, Stack]
_NUMERIC = [key for key, field in FIELDS.items() if field.kind != "choice"]


def outputs_of(
    xp: ModuleType, needs: Needs, gpu: Gpu, totals: Float[Any, "2 kernels totals"]
) -> Outputs:
    short, long = (dict(zip(TOTALS, each.T, strict=True)) for each in totals)
    kernels = cycles_and_stack(needs, gpu, extrapolated(xp, needs, gpu, short, long)[0])
    # A NaN spreads to every part, and to every derivative.
    spoiled = xp.where(xp.isnan(totals).any(), xp.nan, 1)
    return jax.tree.map(lambda each: xp.sum(each) * spoiled, kernels)


def with_slopes(
    needs: Needs, gpu: Gpu, keys: Sequence[str], in_loop: Sequence[str], sums: Sums
) -> tuple[Outputs, Outputs]:
    """Also returns the derivatives by each of `keys`. `sums` has the loop's, by those `in_loop`."""
    values = flatten(gpu)
    numbers = [values[key] for key in _NUMERIC]
    xp = jnp if any(is_traced(each) for each in numbers) else np
    by_field, by_slope = (
        np.array([[key == each for each in known] for key in keys], np.float32).reshape(
            len(keys), len(known)
        )
        for known in (_NUMERIC, in_loop)
    )
    return _linearised(needs, xp.array(numbers, np.float32), sums, by_field, by_slope)


def _linearise(
    needs: Needs,
    numbers: Float[Array, " fields"],
    sums: Sums,
    by_field: Float[Array, "keys fields"],
    by_slope: Float[Array, "keys in_loop"],
) -> tuple[Outputs, Outputs]:
    def outputs(numbers: Array, totals: Array) -> Outputs:
        gpu = unflatten(dict.fromkeys(FIELDS) | dict(zip(_NUMERIC, numbers, strict=True)))
        return outputs_of(jnp, needs, gpu, totals)

    def along(fields: Array, slopes: Array) -> tuple[Outputs, Outputs]:
        totals = (slopes[:, None, None, None] * sums[1:]).sum(axis=0)
        return jax.jvp(outputs, (numbers, sums[0]), (fields, totals))

    return jax.vmap(along, out_axes=(None, 0))(by_field, by_slope)


_linearised = Cached("slopes of the outputs", _linearise, "sim")
