"""The simulator as JAX functions."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from jax.custom_derivatives import SymbolicZero

from diffperf.compile.executables import prefers_native
from diffperf.engine.machine import bind, encode
from diffperf.engine.program import Setup
from diffperf.gpu import Gpu, flatten, load_gpu
from diffperf.sim.functions import in_graph, on_host
from diffperf.sim.functions.job import Job, job_of, smooth_keys
from diffperf.sim.functions.outputs import outputs_of, with_slopes
from diffperf.sim.occupancy import launch_of, needs_of
from diffperf.sim.pytrees import Stack
from diffperf.sim.samples.sampling import warn_of_doubts
from diffperf.sim.simulate import GpuLike, TraceLike, as_gpu, as_trace
from diffperf.sim.tables import Tables
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, is_traced, jax, jnp
from diffperf.support.errors import InputError
from diffperf.support.options import check_whole

Largest = Mapping[str, float] | None
_ADDED_AFTERWARDS = ("launch.kernel_cycles", "launch.per_block_cycles")  # to the loop's cycles


def cycles(trace: TraceLike, gpu: GpuLike, *, largest: Largest = None) -> Float[Array, ""]:
    """The simulated cycles of a trace. It works under `jit`, `vmap`, `grad` and `jvp`.

    Args:
        trace: As `simulate` takes it.
        gpu: Likewise, but `Gpu.replace` may have put tracers in its numeric fields.
        largest: The sizes that XLA should compile for, if they are traced: `{"sm.count": 256}`.

    Returns:
        A float32. Under `jit` or `vmap`, it is NaN for a design that is impossible or too large,
        or that did not finish.

    Raises:
        InputError: The trace or the GPU cannot be used, or a field cannot be traced.
    """
    return _simulated(trace, gpu, largest, output=0)


def stalls(trace: TraceLike, gpu: GpuLike, *, largest: Largest = None) -> Stack:
    """Where those `cycles` went, as a `Stack` of JAX scalars."""
    return _simulated(trace, gpu, largest, output=1)


def setup_for(trace: TraceLike, gpu: GpuLike, kernel: int = 0, *, largest: Largest = None) -> Setup:
    """One kernel of a trace on a design, for `diffperf.engine.init` and `step`.

    As in `cycles`, fields may be tracers, but here their values go unchecked.
    """
    job, values = _job(trace, gpu, largest)
    check_whole("kernel", kernel, 0, len(job.trace.kernels) - 1)
    design, chosen = job.gpu(values) if values else as_gpu(job.largest), job.trace.kernels[kernel]
    tables = Tables(job.trace, [job.largest])
    shape = tables.shape_for([job.largest])
    with jax.enable_x64(False):
        program = jax.tree.map(jnp.asarray, tables.program(chosen))
        vector = jnp.asarray(encode(shape, flatten(design)))
        return jax.jit(bind)(shape, vector, launch_of(jnp, needs_of(chosen), design), program)


def _job(trace: TraceLike, gpu: GpuLike, largest: Largest) -> tuple[Job, list[Array]]:
    design = gpu if isinstance(gpu, Gpu) else load_gpu(gpu)
    job, tracers = job_of(as_trace(trace), design, largest or {})
    return job, [each.astype(np.float32) for each in tracers]


def _simulated(trace: TraceLike, gpu: GpuLike, largest: Largest, output: int) -> Any:
    job, values = _job(trace, gpu, largest)
    if not values:
        totals = _sums(job, (), ())[0].astype(np.float64)
        return jax.device_put(
            jax.tree.map(np.float32, outputs_of(np, job.needs, job.largest, totals)[output])
        )

    @jax.custom_jvp
    def simulated(values: list[Array]) -> Any:
        with jax.enable_x64(False):
            return _traced_outputs(job.needs, job.gpu(values), _sums(job, (), values)[0])[output]

    @partial(simulated.defjvp, symbolic_zeros=True)
    def _derivative(primals: tuple[list[Array]], tangents: tuple[list[Any]]) -> tuple[Any, Any]:
        """The loop runs forward along each field. The rest is linear, so `grad` can reverse it."""
        given = zip(job.keys, *tangents, strict=True)
        moved = {key: each for key, each in given if not isinstance(each, SymbolicZero)}
        keys = smooth_keys(list(moved))
        in_loop = [key for key in keys if key not in _ADDED_AFTERWARDS]
        sums = _sums(job, in_loop, *primals)
        outputs, slopes = with_slopes(job.needs, job.gpu(*primals), keys, in_loop, sums)
        return outputs[output], _along(slopes[output], [moved[key] for key in keys])

    return simulated(values)


def _sums(job: Job, keys: Sequence[str], values: Sequence[Array]) -> on_host.Sums:
    if not any(is_traced(each) for each in values):
        return on_host.sums_of(job, [as_gpu(job.gpu(values))], keys)[0]
    with jax.enable_x64(False):
        if prefers_native() and on_host.compiles_natively(job, derived=bool(keys)):
            return on_host.called_back(job, keys, values)
        # The lanes' own doubts are not known here, so the largest design has to answer for them.
        warn_of_doubts(job.trace, [job.largest])
        if job.trace.kernels[0].l2:
            raise InputError(
                "under `jit` or `vmap`, a trace from `diffperf run` needs the CPU's own compiler."
                " Export it with `diffperf trace`, or use `diffperf.sweep`."
            )
        return jax.jit(partial(in_graph.sums_of, job, keys))(values)


@jax.jit
def _along(slopes: Any, tangents: list[Array]) -> Any:
    return jax.tree.map(lambda each: (each * jnp.array(tangents, jnp.float32)).sum(), slopes)


_traced_outputs = jax.jit(partial(outputs_of, jnp))
