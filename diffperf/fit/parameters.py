"""The fields that a fit may change, and the coordinates in which it moves them."""

import fnmatch
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from diffperf.gpu import FIELDS, Gpu, flatten
from diffperf.gpu.checks import value_range
from diffperf.gpu.description import find_field
from diffperf.scaler import UNMODELLED
from diffperf.support.array_types import Float
from diffperf.support.errors import InputError
from diffperf.support.options import is_list

Point = Float[np.ndarray, " fields"]

DEFAULT_FIELDS = (
    *("launch.kernel_cycles", "launch.block_turnover_cycles", "sm.pipeline_cycles", "units.*"),
    *("*.latency_cycles", "clock.network_mhz", "clock.l2_mhz", "clock.dram_mhz"),
)
# The core's clock defines a cycle, and shared memory's capacity acts only in steps.
FITTABLE = tuple(
    key
    for key, field in FIELDS.items()
    if field.kind == "continuous"
    and key not in {*UNMODELLED, "clock.core_mhz", "shared.capacity_kib"}
)
# A field that can be zero has no logarithm, so one of its typical values is added first.
_OFFSETS = {
    "launch.kernel_cycles": 3000.0,
    "launch.block_turnover_cycles": 300.0,
    "l2.far_cycles": 100.0,
    "l2.latency_cycles": 10.0,
    "dram.latency_cycles": 10.0,
    "sm.pipeline_cycles": 3.0,
}
_REACH = 20  # the most by which a default bound lets a field grow or shrink
_DIGITS = 4


@dataclass(frozen=True)
class Parameters:
    """A point holds, for each key, the logarithm of its value over the start's."""

    keys: tuple[str, ...]
    start: Point  # values
    offsets: Point
    least: Point  # values
    most: Point

    def values(self, point: Point) -> Point:
        values = (self.start + self.offsets) * np.exp(point) - self.offsets
        return np.where(point == 0, self.start, values).clip(self.least, self.most)

    def point(self, values: Point) -> Point:
        return np.log((values + self.offsets) / (self.start + self.offsets))

    @property
    def box(self) -> tuple[Point, Point]:
        return self.point(self.least), self.point(self.most)

    def rounded(self, point: Point) -> Point:
        """The nearest point whose values are short to write."""
        values = np.array([float(f"{round(each, 3):.{_DIGITS}g}") for each in self.values(point)])
        return self.point(np.where(point == 0, self.start, values).clip(self.least, self.most))

    def changes(self, point: Point) -> dict[str, float]:
        values = (float(f"{each:.12g}") for each in self.values(point))
        return dict(zip(self.keys, values, strict=True))


def parameters_of(
    gpu: Gpu, fields: Sequence[str] | None, bounds: Mapping[str, Any] | None
) -> Parameters:
    if fields is not None and not is_list(fields):
        raise InputError(f"fields must be a list in brackets, not {fields}")
    ranges = {key: value_range(key, ends) for key, ends in (bounds or {}).items()}
    patterns = [*(DEFAULT_FIELDS if fields is None else fields), *ranges]
    chosen = {key for pattern in patterns for key in _matching(str(pattern))}
    if not (keys := tuple(key for key in FITTABLE if key in chosen)):
        raise InputError("fields is empty, so there is nothing to fit")
    start = np.array([flatten(gpu)[key] for key in keys], float)
    offsets = np.array([_OFFSETS.get(key, 1.0) * (FIELDS[key].low == 0) for key in keys])
    low, high = np.array([(FIELDS[key].low, FIELDS[key].high) for key in keys]).T
    least = np.maximum((start + offsets) / _REACH - offsets, low)
    most = np.minimum((start + offsets) * _REACH - offsets, high)
    for key, ends in ranges.items():
        least[keys.index(key)], most[keys.index(key)] = ends
    return Parameters(keys, start, offsets, least, most)


def _matching(pattern: str) -> list[str]:
    if keys := fnmatch.filter(FITTABLE, pattern.lower().removeprefix("gpu.")):
        return keys
    if "*" not in pattern:
        find_field(pattern)
    raise InputError(
        f"{pattern} cannot be fitted: only latencies, rates and cache sizes that the scaler"
        " models can. Set it with gpu.KEY=VALUE, or in a column of the measurements."
    )
