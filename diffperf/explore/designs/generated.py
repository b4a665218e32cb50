"""Grids and samples of designs."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from diffperf.explore.designs.ladders import ladder_of
from diffperf.explore.designs.sets import MAX_GENERATED, Columns, Designs, check_size, label
from diffperf.gpu import Gpu
from diffperf.gpu.checks import value_list, value_range
from diffperf.gpu.description import find_field, is_parameter
from diffperf.sim.simulate import GpuLike, as_gpu
from diffperf.support.array_types import Float
from diffperf.support.errors import InputError
from diffperf.support.options import check_whole

_Points = Callable[[int, int], Float[np.ndarray, "designs fields"]]  # in the unit cube
_MOST_RUNGS = 1 << 20


def grid_designs(base: GpuLike, axes: Mapping[str, Sequence[Any]]) -> Designs:
    """`base` with every combination of the values, named as `sm.count=23 dram.channels=8`."""
    values = {key: list(dict.fromkeys(value_list(key, each))) for key, each in axes.items()}
    shape = [len(each) for each in values.values()]
    check_size("the grid", math.prod(shape) if shape else 0, MAX_GENERATED)
    choices = {key: each for key, each in values.items() if find_field(key).kind == "choice"}
    numbers = {key: np.array(each) for key, each in values.items() if key not in choices}
    labels = {key: pa.array(f"{key}={label(v)}" for v in each) for key, each in values.items()}

    def make(start: int, stop: int) -> tuple[pa.Array, Columns]:
        places = dict(zip(values, np.unravel_index(np.arange(start, stop), shape), strict=True))
        names = pc.binary_join_element_wise(*(labels[k].take(places[k]) for k in values), " ")
        return names, places | {key: each[places[key]] for key, each in numbers.items()}

    return Designs(as_gpu(base), tuple(values), True, math.prod(shape), choices, make, repr(values))


def random_designs(
    base: GpuLike,
    ranges: Mapping[str, Sequence[Any]],
    count: int,
    *,
    seed: int = 0,
    sampler: str = "uniform",
) -> Designs:
    """`count` variants of `base`, uniform among what can be built in each `[low, high]`.

    For a choice, list its values.

    The `uniform` sampler draws designs independently; `sobol` spreads them more evenly.
    """
    check_whole("the number of samples", count, 0)
    check_whole("seed", seed, 0)
    check_size("the sample", count if ranges else 0, MAX_GENERATED)
    if sampler not in ("uniform", "sobol"):
        raise InputError(f"sampler must be uniform or sobol, not {sampler}")
    choices = {k: value_list(k, v) for k, v in ranges.items() if find_field(k).kind == "choice"}
    gpu = as_gpu(base)
    scales = {key: _scale(key, ends, gpu) for key, ends in ranges.items()}
    points = (_sobol_points if sampler == "sobol" else _uniform_points)(len(ranges), seed)

    def make(start: int, stop: int) -> tuple[pa.Array, Columns]:
        numbers = pa.array(np.arange(start, stop) + 1).cast(pa.string())
        shares = zip(scales.items(), points(start, stop).T, strict=True)
        columns = {key: scale(share) for (key, scale), share in shares}
        return pc.binary_join_element_wise("sample", numbers, "-"), columns

    checked = [value_list(key, ends) for key, ends in ranges.items()]
    recipe = repr((checked, int(count), int(seed), sampler))
    return Designs(gpu, tuple(ranges), True, count, choices, make, recipe)


def _scale(key: str, written: Sequence[Any], base: Gpu) -> Callable[[np.ndarray], np.ndarray]:
    """From shares in [0, 1) to a field's column."""
    field = find_field(key)
    if field.kind == "choice":
        values = np.arange(len(written))
    else:
        low, high = value_range(key, written)
        if is_parameter(key):
            return lambda share: low + (high - low) * share
        ladder = ladder_of(key, base, low, high, _MOST_RUNGS)
        # A range that holds no two such values was not meant to be built.
        if len(ladder) < 2 and field.kind == "continuous":
            return lambda share: low + (high - low) * share
        values = (ladder if len(ladder) > 1 else np.unique([low, high])).astype(field.type)
    return lambda share: values[(share * len(values)).astype(np.int64)]


def _uniform_points(fields: int, seed: int) -> _Points:
    def points(start: int, stop: int) -> Float[np.ndarray, "designs fields"]:
        bits = np.random.PCG64(seed).advance(start * fields)
        return np.random.Generator(bits).random((stop - start, fields))

    return points


def _sobol_points(fields: int, seed: int) -> _Points:
    from scipy.stats import qmc  # slow to import

    engine = qmc.Sobol(fields, rng=seed)

    def points(start: int, stop: int) -> Float[np.ndarray, "designs fields"]:
        if engine.num_generated > start:
            engine.reset()
        if engine.num_generated < start:  # skipping costs as much as drawing
            engine.fast_forward(start - engine.num_generated)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The balance properties")  # for powers of two
            return engine.random(stop - start)

    return points
