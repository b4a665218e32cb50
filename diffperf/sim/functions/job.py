"""A trace on a design of which some fields are tracers."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from diffperf.engine.machine import check_policies
from diffperf.gpu import FIELDS, Gpu, flatten
from diffperf.gpu.checks import typed_value
from diffperf.gpu.description import find_field, is_parameter, unflatten
from diffperf.sim.occupancy import Needs, needs_of, occupancy_of
from diffperf.support.deferred import is_traced, jax
from diffperf.support.errors import InputError, ModelWarning
from diffperf.trace import Trace

_TO_THE_SCALER = "The scaler is smooth in counts and capacities: see `diffperf.scaler_for`."


@dataclass(frozen=True)
class Job:
    trace: Trace
    keys: tuple[str, ...]  # of the fields that are traced
    largest: Gpu  # with each of those as large as a lane may have it

    def gpu(self, values: Sequence[Any]) -> Gpu:
        return self.largest.replace(dict(zip(self.keys, values, strict=True)))

    @property
    def needs(self) -> Needs:
        """With an entry for each kernel."""
        sizes = Needs(*np.array([needs_of(kernel) for kernel in self.trace.kernels], np.int64).T)
        whole = jax.tree.map(np.int32, sizes._replace(instructions=None))
        return whole._replace(instructions=sizes.instructions.astype(np.float32))


def job_of(trace: Trace, gpu: Gpu, largest: Mapping[str, float]) -> tuple[Job, list[Any]]:
    """Also returns the tracers. Whatever is wrong for any of their values is refused here."""
    for key in largest:
        if find_field(key).traced_up_to is None:
            sizes = ", ".join(key for key, field in FIELDS.items() if field.traced_up_to)
            raise InputError(f"largest= takes only {sizes}, not {key}")
    values, traced = flatten(gpu), {}
    for key, value in values.items():
        field = find_field(key)
        if is_traced(value):
            _check_traceable(key, value)
            traced[key], value = value, largest.get(key, field.traced_up_to or field.high)
        values[key] = typed_value(key, value)
    job = Job(trace, tuple(traced), unflatten(values))
    check_policies([values])
    for kernel in trace.kernels:
        occupancy_of(kernel, job.largest)
    return job, list(traced.values())


def _check_traceable(key: str, value: "jax.core.Tracer") -> None:
    field = find_field(key)
    if field.kind == "choice":
        raise InputError(f"{key} is a choice, so it cannot be traced. Use `diffperf.sweep` for it.")
    if field.places_lines:
        raise InputError(
            f"{key} decides where each line lives, so the simulator cannot trace it: give it a"
            f" plain number. {_TO_THE_SCALER}"
        )
    if value.shape:
        raise InputError(
            f"{key} has the shape {value.shape}, but must be a scalar. Use `jax.vmap`."
        )


def smooth_keys(keys: Sequence[str]) -> tuple[str, ...]:
    """Those of `keys` by which there is a derivative. Warns of the ones that act as steps."""
    steps = [key for key in keys if find_field(key).is_step or is_parameter(key)]
    if steps:
        message = f"the simulator's derivative by {', '.join(steps)} is zero. {_TO_THE_SCALER}"
        warnings.warn(message, ModelWarning, stacklevel=2)
    return tuple(key for key in keys if key not in steps)
