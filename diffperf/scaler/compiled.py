"""The scaler's compiled entry point: `evaluate` answers a query for each of many designs."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from diffperf.compile.devices import SHARED, SPLIT, device_count, sharding
from diffperf.compile.executables import Cached, Interpreted, prefers_native
from diffperf.scaler import prediction
from diffperf.scaler.anchor import Anchor
from diffperf.scaler.prediction import Prediction
from diffperf.support import trees
from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jax

_LEAST_LANES = 16


class Query(NamedTuple):
    """A function of `prediction`, and how it is compiled. Each has executables of its own."""

    function: Callable[..., Any]  # of a subject, a design's numbers, and any further arguments
    lanes: int  # designs in a call, so that one shape serves any number of them
    differentiated: bool = False
    spread: bool = False  # over all devices; `lanes` are then each one's designs times kernels


ONE_PREDICTION = Query(prediction.predict, lanes=1)
PREDICTIONS = Query(prediction.predict, lanes=2048, spread=True)
TIME_GRADIENTS = Query(prediction.time_us, lanes=32, differentiated=True)
KERNEL_GRADIENTS = Query(prediction.running_cycles, lanes=64, differentiated=True)
EDITED_SHARE = Query(prediction.edited_share, lanes=1)


class OwnSubjects:
    """A subject for each design, along the leaves' first axis, kept on the device in batches."""

    def __init__(self, query: Query, subjects: Any) -> None:
        self.batches = [
            jax.device_put(jax.tree.map(lambda leaf, rows=rows: leaf[rows], subjects))
            for rows in _batches(len(jax.tree.leaves(subjects)[0]), query.lanes)
        ]


def evaluate(query: Query, subject: Any, columns: Mapping[str, Any], *arguments: Any) -> Any:
    """The function's result for every design, with each leaf an array of float64.

    A column has a value for each design, or one for all. Each list of keys is compiled apart:
    a derivative by every input would take thrice as long to compile as one by a few. A
    differentiated query also gives its derivatives by the columns, as `designs keys`.
    """
    keys = tuple(columns)
    varied = {at: column for at, column in enumerate(columns.values()) if np.ndim(column)}
    count = len(next(iter(varied.values()), [0]))
    devices, lanes = device_count() if query.spread else 1, query.lanes
    if query.spread:
        lanes = devices * max(lanes // len(subject.counted), _LEAST_LANES)
    batches, is_own = _batches(count, lanes), isinstance(subject, OwnSubjects)
    if (devices > 1 or (len(batches) > 1 and not prefers_native())) and not is_own:
        subject = jax.device_put(subject, sharding(SHARED) if devices > 1 else None)
    subjects = subject.batches if is_own else [subject] * len(batches)

    usual = np.array([0 if at in varied else columns[key] for at, key in enumerate(keys)], "f4")
    compiled, results = _compiled(query, keys, is_own, devices), []
    for rows, own in zip(batches, subjects, strict=True):  # only queues work
        numbers = np.repeat(usual[:, None], lanes, axis=1)
        for at, column in varied.items():
            numbers[at] = column[rows]
        results.append(compiled(own, numbers, arguments))
    return trees.mapped(lambda *each: np.concatenate(each, dtype=np.float64)[:count], *results)


def predict_many(anchor: Anchor, columns: Mapping[str, Float[np.ndarray, " rows"]]) -> Prediction:
    """`PREDICTIONS` for changes to any fields, by one executable, and exact at the baseline."""
    numbers = anchor.baseline | {key: np.asarray(each, np.float32) for key, each in columns.items()}
    whole: Prediction = evaluate(PREDICTIONS, anchor, dict(sorted(numbers.items())))
    # The model gives the baseline back, but only to the precision of float32.
    at_baseline = np.ones(len(whole.cycles), bool)
    for key in columns:
        at_baseline &= numbers[key] == anchor.baseline[key]
    for name, column in ({"cycles": whole.cycles} | whole.parts).items():
        column[at_baseline] = anchor.simulated[name]
    return whole._replace(time_us=whole.cycles / numbers["clock.core_mhz"])


def _batches(count: int, lanes: int) -> np.ndarray:
    """The designs of each call. The last is repeated to fill its batch."""
    return np.minimum(np.arange(-(-count // lanes) * lanes), count - 1).reshape(-1, lanes)


@functools.cache
def _compiled(query: Query, keys: tuple[str, ...], is_own: bool, devices: int) -> Cached:
    def one(subject: Any, numbers: Float[Array, " keys"], arguments: tuple) -> Any:
        return query.function(subject, dict(zip(keys, numbers, strict=True)), *arguments)

    def batched(subject: Any, numbers: Float[Array, "keys lanes"], arguments: tuple) -> Any:
        function = jax.value_and_grad(one, argnums=1) if query.differentiated else one
        if query.lanes == 1 and not is_own:  # quicker to compile without vmap
            return jax.tree.map(
                lambda leaf: leaf[None], function(subject, numbers[:, 0], arguments)
            )
        return jax.vmap(function, (0 if is_own else None, 1, None))(subject, numbers, arguments)

    name = repr((query.function.__name__, query[1:], keys, is_own))
    if devices == 1 and prefers_native():
        return Interpreted(name, batched, "scaler")
    specs = (SHARED, (None, *SPLIT), SHARED) if devices > 1 else None
    return Cached(name, batched, "scaler", specs=specs)
