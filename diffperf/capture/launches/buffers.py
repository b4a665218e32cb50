"""A description's buffers. All are checked before any is allocated."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from diffperf.capture.launches.entries import Entry
from diffperf.support.array_types import Shaped

MAX_TOTAL_BYTES = 1 << 34

_TYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_TYPES += ["float16", "float32", "float64"]
_FILL_KEYS = {"zeros": (), "random": ("seed", "low", "high"), "cycle": ("seed", "stride")}


_Array = Shaped[np.ndarray, "..."]


@dataclass(frozen=True)
class PlannedBuffer:
    size_bytes: int
    make: Callable[[], _Array]
    file: Path | None = None  # that holds its values


def plan_buffers(entries: dict[str, Entry], folder: Path) -> dict[str, PlannedBuffer]:
    planned, total_bytes = {}, 0
    for name, entry in entries.items():
        if not name.isidentifier():
            entry.refuse("a buffer's name may have letters, digits and underscores")
        planned[name] = _plan(name, entry, folder)
        check_total(entry, total_bytes := total_bytes + planned[name].size_bytes)
    return planned


def check_total(entry: Entry, total_bytes: int) -> None:
    if total_bytes > MAX_TOTAL_BYTES:
        entry.refuse(
            f"buffers and __device__ variables may have {MAX_TOTAL_BYTES >> 30} GiB in all, and"
            f" these have {total_bytes:,} bytes or more"
        )


def _plan(name: str, entry: Entry, folder: Path) -> PlannedBuffer:
    if isinstance(entry.value, np.ndarray):
        return _given(entry, entry.value)
    if "file" in (fields := entry.mapping()):
        path = entry.fields(["file"], [])["file"].path(folder)
        try:
            array = np.lib.format.open_memmap(path, "r")
        except (OSError, ValueError) as error:
            entry.refuse(f"cannot read {path} as a .npy file of numbers: {error}")
        return _given(entry, array, path.absolute())
    fill = fields["fill"].text(_FILL_KEYS) if "fill" in fields else "zeros"
    entry.fields(["dtype", "shape"], ["fill", *_FILL_KEYS[fill]])
    dtype = np.dtype(fields["dtype"].text(_TYPES))
    shape = [each.whole(1, MAX_TOTAL_BYTES) for each in fields["shape"].items()]
    if len(shape) > 32:
        entry.refuse("a buffer may have 32 axes")
    check_total(entry, size_bytes := math.prod(shape) * dtype.itemsize)
    if fill == "zeros":
        return PlannedBuffer(size_bytes, lambda: np.zeros(shape, dtype))
    # The name is part of the seed, so that two buffers differ without being told to.
    seed = fields["seed"].whole(0, 1 << 63) if "seed" in fields else 0
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    filler = _cycle if fill == "cycle" else _floats if dtype.kind == "f" else _integers
    return PlannedBuffer(size_bytes, filler(entry, shape, dtype, random))


def _given(entry: Entry, array: _Array, file: Path | None = None) -> PlannedBuffer:
    if array.dtype.hasobject or not array.dtype.isnative or not array.nbytes:
        entry.refuse(f"expected 1 byte to {MAX_TOTAL_BYTES >> 30} GiB of little-endian numbers")
    return PlannedBuffer(array.nbytes, lambda: array, file)


def _cycle(
    entry: Entry, shape: list[int], dtype: np.dtype, random: np.random.Generator
) -> Callable[[], _Array]:
    fields, count = entry.mapping(), math.prod(shape)
    if dtype.kind == "f" or count - 1 > np.iinfo(dtype).max:
        entry.refuse("a cycle needs an integer dtype that holds every index")
    stride = fields["stride"].whole(1, count) if "stride" in fields else 1

    def make() -> _Array:
        array, order = np.zeros(count, dtype), random.permutation(count // stride) * stride
        array[order] = np.roll(order, -1)
        return array.reshape(shape)

    return make


def _floats(
    entry: Entry, shape: list[int], dtype: np.dtype, random: np.random.Generator
) -> Callable[[], _Array]:
    fields, most = entry.mapping(), float(np.finfo(dtype).max) / 2
    low = fields["low"].number() if "low" in fields else 0
    high = fields["high"].number() if "high" in fields else 1
    if not -most <= low < high <= most:
        entry.refuse(f"low must be below high, and both well within {dtype}")

    def make() -> _Array:
        unit = random.random(shape, np.float64 if dtype.itemsize == 8 else np.float32)
        return (low + (high - low) * unit).astype(dtype, copy=False)

    return make


def _integers(
    entry: Entry, shape: list[int], dtype: np.dtype, random: np.random.Generator
) -> Callable[[], _Array]:
    fields, limits = entry.mapping(), np.iinfo(dtype)
    low = fields["low"].whole(limits.min, limits.max) if "low" in fields else 0
    high = fields["high"].whole(low + 1, limits.max + 1) if "high" in fields else limits.max + 1
    return lambda: random.integers(low, high, shape, dtype)
