"""A job's totals from the host's driver, which loads the loop from the cache.

On a CPU that also serves under `jit` and `vmap`, through a callback, since `native` compiles the
loop to code that is several times quicker than XLA's.
"""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from diffperf.engine.machine import encode
from diffperf.engine.program import Launch
from diffperf.gpu import Gpu, flatten
from diffperf.gpu.description import find_field
from diffperf.sim.compiled import loop_for
from diffperf.sim.functions.job import Job
from diffperf.sim.occupancy import occupancy_of
from diffperf.sim.samples.sampling import run_prefixes
from diffperf.sim.simulate import as_gpu
from diffperf.sim.sums import TOTALS
from diffperf.sim.tables import Tables
from diffperf.support.array_types import Float
from diffperf.support.deferred import jax
from diffperf.support.errors import InputError, ModelWarning, SimulationError

# The totals of the short and the long prefix of each kernel, then their derivatives by each key.
Sums = Float[Any, "1+keys 2 kernels totals"]


def sums_of(job: Job, gpus: Sequence[Gpu], keys: Sequence[str]) -> Float[np.ndarray, "gpus ..."]:
    """`Sums` for each design. A derivative takes a run of its own, so that all share their code."""
    sums, turns = np.empty((len(gpus), *_shape(job, keys)), np.float32), max(len(keys), 1)
    repeated = [gpu for gpu in gpus for _ in range(turns)]
    for index, *prefixes in run_prefixes(job.trace, repeated, [*keys] * len(gpus) or None):
        design, turn = divmod(index, turns)
        sums[design, 0] = [[[*run.totals.values()] for run in runs] for runs in prefixes]
        if keys:
            sums[design, 1 + turn] = [[[*run.slopes.values()] for run in runs] for runs in prefixes]  # type: ignore[union-attr]
    return sums


def _shape(job: Job, keys: Sequence[str]) -> tuple[int, ...]:
    return 1 + len(keys), 2, len(job.trace.kernels), len(TOTALS)


def called_back(job: Job, keys: Sequence[str], values: Sequence[Any]) -> Sums:
    result = jax.ShapeDtypeStruct(_shape(job, keys), np.float32)
    return jax.pure_callback(
        partial(_lanes, job, keys), result, *values, vmap_method="broadcast_all"
    )


def _lanes(job: Job, keys: Sequence[str], *values: Any) -> Float[np.ndarray, "..."]:
    """A lane that fails is NaN, with a warning: an exception would take the others with it."""
    lanes = np.stack([np.asarray(each, np.float64) for each in values], axis=-1)
    sums = np.full((lanes[..., 0].size, *_shape(job, keys)), np.nan, np.float32)
    gpus, faults = {}, list[Exception]()
    for lane, row in enumerate(lanes.reshape(len(sums), -1).tolist()):
        try:
            gpu = as_gpu(job.gpu(row))
            for kernel in job.trace.kernels:
                occupancy_of(kernel, gpu)
            gpus[lane] = gpu
        except InputError as error:
            faults.append(error)
    groups = [list(gpus)] * bool(gpus)
    for group in groups:
        try:
            sums[group] = sums_of(job, [gpus[lane] for lane in group], keys)
        except (InputError, SimulationError) as error:
            faults += [error] * (len(group) == 1)
            groups += [[lane] for lane in group if len(group) > 1]  # to find which it was
    if faults:
        message = f"{len(faults)} of {len(sums)} designs give NaN, the first because {faults[0]}"
        warnings.warn(message, ModelWarning, stacklevel=1)
    return sums.reshape(*lanes.shape[:-1], *sums.shape[1:])


def compiles_natively(job: Job, derived: bool) -> bool:
    """Whether a callback will do. One that had to run XLA's code could deadlock."""
    gpu = job.gpu([find_field(key).low for key in job.keys])
    tables = Tables(job.trace, [gpu])
    shape = tables.shape_for([gpu])
    vector, program = encode(shape, flatten(gpu)), tables.program(job.trace.kernels[0])
    design, nothing = (vector, vector if derived else None), Launch(*np.array([0, 1, 1], np.int32))
    loop = loop_for(shape, 1)
    loop.run_chunk(
        design, nothing, loop.begin(design, nothing, loop.cold_residue(), program), program
    )
    return not any(getattr(each, "fell_back", False) for each in loop)
