"""The scaler of one trace as a JAX function of the GPU, for users' own code."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from diffperf.gpu import FIELDS, Gpu, flatten
from diffperf.gpu.checks import FieldError, typed_value
from diffperf.gpu.description import user_policies
from diffperf.results.stack import PARTS
from diffperf.scaler.anchor import Anchor, anchor_at
from diffperf.scaler.compiled import ONE_PREDICTION, evaluate
from diffperf.scaler.domain import is_possible
from diffperf.scaler.hardware import Numbers
from diffperf.scaler.numbers import ignored_keys, numbers_of, refuse_policies
from diffperf.scaler.prediction import Params, Prediction, fitted_constants, predict
from diffperf.sim.pytrees import Stack
from diffperf.sim.simulate import GpuLike, TraceLike, as_trace, simulate
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, is_traced, jax, jnp
from diffperf.support.errors import InputError, ModelWarning

if TYPE_CHECKING:
    import flax.linen as nn


class Estimate(NamedTuple):
    """What the scaler expects of a design. Each number is NaN if the design is impossible."""

    cycles: Float[Array, ""]
    time_us: Float[Array, ""]
    stack: Stack


def scaler_for(
    trace: TraceLike = None, gpu: GpuLike = "rtx3070", *, progress: bool = False
) -> "AnchoredScaler":
    """Simulate a trace once, and return a smooth function that predicts it on other designs.

    Args:
        trace: The trace, as `simulate` takes it.
        gpu: The baseline, near which the predictions are best.
        progress: Whether to show progress bars on standard error.

    Raises:
        InputError: The trace or the GPU cannot be used, or a block does not fit an SM.
    """
    loaded = as_trace(trace, progress)
    result = simulate(loaded, gpu, progress=progress)
    params = jax.tree.map(jnp.asarray, fitted_constants())
    return AnchoredScaler(anchor_at(loaded, result), params, result.gpu)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class AnchoredScaler:
    """A pure function of a `Gpu`. It is a pytree too, so it can be an argument under `jit`."""

    _anchor: Anchor
    params: Params
    baseline: Gpu = field(metadata={"static": True})

    def __call__(
        self, gpu: Gpu, temperature: Any = 0.0, *, params: Params | None = None
    ) -> Estimate:
        """Predict one design. Any of its numbers may be traced, and a count may be a fraction.

        Args:
            gpu: The design.
            temperature: 0 is the exact model. Towards 1, whole blocks and waves become fractions.
            params: To use in place of `self.params`.

        Raises:
            InputError: Numbers that are not traced make the design impossible.
        """
        changes = self._changes(gpu)
        temperature = _scalar("temperature", temperature)
        params = _checked(self.params if params is None else params)
        possible = is_possible(flatten(self.baseline) | changes, self._anchor.kernels, temperature)
        self._warn_of_unmodelled(changes)
        traced = {key: value for key, value in changes.items() if is_traced(value)}
        known = self.baseline.replace({key: changes[key] for key in changes.keys() - traced.keys()})
        numbers, rest = numbers_of(known) | traced, (temperature, params)
        inputs = jax.tree.leaves((self._anchor, traced, possible, rest))
        if any(is_traced(leaf) for leaf in inputs):
            return _traced(self._anchor, numbers, possible, *rest)
        batch = evaluate(ONE_PREDICTION, self._anchor, numbers, *rest)
        return jax.device_put(jax.tree.map(lambda leaf: np.float32(leaf[0]), _estimate(batch)))

    def with_params(self, params: Params) -> "AnchoredScaler":
        """The same trace and baseline, with trained parameters."""
        return replace(self, params=jax.tree.map(jnp.asarray, _checked(params)))

    @property
    def module(self) -> "nn.Module":
        """This function as a Flax module, whose parameters start at `self.params`."""
        from diffperf.scaler.model import Trainable  # Flax is slow to import

        return Trainable(self)

    def _changes(self, gpu: Gpu) -> dict[str, Any]:
        """The fields that are traced, or that differ from the baseline's."""
        if not isinstance(gpu, Gpu):
            raise InputError(
                f"the scaler takes a Gpu, as from load_gpu or Gpu.replace, not {gpu!r}"
            )
        usual, changes = flatten(self.baseline), {}
        values, own = flatten(gpu), user_policies(gpu) | user_policies(self.baseline)
        of_policies = [key for key in values | usual if key not in FIELDS or key in own]
        differs = (
            x for x in of_policies if is_traced(values.get(x)) or values.get(x) != usual.get(x)
        )
        refuse_policies(differs, own)
        for key, value in values.items():
            if value is usual[key] or key in of_policies:
                continue
            if FIELDS[key].kind != "choice":
                value = _scalar(key, value)
                if is_traced(value) or value != np.float32(usual[key]):
                    changes[key] = value
            elif is_traced(value):
                raise InputError(f"{key} is a choice, which cannot be traced")
            elif (value := typed_value(key, value)) != usual[key]:
                changes[key] = value
        return changes

    def _warn_of_unmodelled(self, changes: Mapping[str, Any]) -> None:
        if ignored := ", ".join(ignored_keys(changes, self.baseline)):
            message = f"the scaler does not respond to {ignored}; only the simulator does"
            warnings.warn(message, ModelWarning, stacklevel=3)


@jax.jit
def _traced(
    anchor: Anchor, numbers: Numbers, possible: Any, temperature: Any, params: Params
) -> Estimate:
    # A factor, and on the inputs too, so that an impossible design has no plausible slope either.
    factor = jnp.where(possible, 1, jnp.float32("nan"))
    numbers, temperature = jax.tree.map(lambda leaf: factor * leaf, (numbers, temperature))
    estimate = _estimate(predict(anchor, numbers, temperature, params))
    return jax.tree.map(lambda leaf: (factor * leaf).astype(jnp.float32), estimate)


def _estimate(prediction: Prediction) -> Estimate:
    stack = Stack(*(prediction.parts[name] for name in PARTS))
    return Estimate(prediction.cycles, prediction.time_us, stack)


def _single(value: Any) -> Any:
    return value.astype(jnp.float32) if is_traced(value) else np.asarray(value, np.float32)


def _scalar(key: str, value: Any) -> Any:
    try:
        number = _single(value)
    except (TypeError, ValueError):
        raise FieldError(key, value, "must be a number") from None
    if number.ndim:
        raise InputError(f"{key} has the shape {number.shape}. For a batch of designs, use vmap.")
    return number if is_traced(number) else number[()]


def _checked(params: Any) -> Params:
    if jax.tree.map(np.shape, params) != jax.tree.map(np.shape, fitted_constants()):
        raise InputError("params must be a dict with the names and shapes of scaler.params")
    params = jax.tree.map(_single, params)
    if not all(is_traced(x) or np.isfinite(x).all() for x in jax.tree.leaves(params)):
        raise InputError("params holds a NaN or an infinity, so their training has diverged")
    return params
