"""What a search chooses among: for each field, a ladder of values that can be built."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from diffperf.engine.shape import SUBCORES
from diffperf.engine.uncore.l2_sets import LINES_PER_KIB, MOST_WAYS
from diffperf.explore.designs.ladders import ladder_of, least_step
from diffperf.explore.options import checked_area, single_area
from diffperf.explore.workload import Workload
from diffperf.gpu import FIELDS, Gpu, flatten
from diffperf.gpu.area import AreaModel
from diffperf.gpu.checks import build_gpu, value_range
from diffperf.gpu.description import find_field
from diffperf.scaler import UNMODELLED
from diffperf.scaler.numbers import ignored_keys, refuse_policies
from diffperf.support.array_types import Float, Int
from diffperf.support.errors import InputError
from diffperf.support.options import is_list

# Designs, as the place of each field's value on its ladder.
Rungs = Int[np.ndarray, "*designs fields"]

_MOST_RUNGS = 512
_MOST_ACCELSIM_WARPS = 64  # it aborts on more
_LEAST_L1_KIB = 8  # beside the largest carve-out
_DRAM_STANDARD = ("clock.dram_mhz", "dram.bus_bytes", "dram.beats_per_clock")
_GROWS_WITH_BUDGET = ("sm.count", "dram.channels")
# Pins lie along the die's edge, which real dies have nearly filled.
_SPARE_EDGE = 1.25


@dataclass(frozen=True)
class Space:
    start: Gpu
    ladders: dict[str, Float[np.ndarray, " rungs"]]  # rising
    area: AreaModel
    budget_mm2: float

    def values(self, rungs: Rungs) -> dict[str, Any]:
        """The varied fields, and those that must follow them."""
        varied = {key: each[rungs[..., i]] for i, (key, each) in enumerate(self.ladders.items())}
        return with_followers(self.start, varied, np)

    def areas_mm2(self, rungs: Rungs) -> Float[np.ndarray, "*designs"]:
        areas = checked_area(self.area(self.start.replace(self.values(rungs))))
        return np.broadcast_to(areas, rungs.shape[:-1])

    def nearest(self, gpu: Gpu) -> Rungs:
        values = flatten(gpu)
        return np.array([abs(each - values[key]).argmin() for key, each in self.ladders.items()])

    def _unchecked_gpu(self, rungs: Rungs) -> Gpu:
        gpu = self.start.replace({key: float(value) for key, value in self.values(rungs).items()})
        sizes, shared_kib = gpu.shared.carveouts_kib, math.ceil(gpu.shared.capacity_kib)
        if not sizes or (
            gpu.shared.capacity_kib == self.start.shared.capacity_kib
            and sizes[-1] + _l1_reserve_kib(self.start) <= gpu.l1.capacity_kib
        ):
            return gpu
        smaller = [size for size in sizes if size < shared_kib]
        return gpu.replace({"shared.carveouts_kib": (*smaller, shared_kib)})

    def gpu(self, rungs: Rungs) -> Gpu:
        return build_gpu(flatten(self._unchecked_gpu(rungs)), self.start.origin)

    @property
    def top(self) -> Rungs:
        return np.array([len(ladder) - 1 for ladder in self.ladders.values()])

    def smallest(self, low: Rungs, high: Rungs) -> Rungs:
        """The design of least area between two corners, found a field at a time."""
        rungs = low.copy()
        for field in [*range(len(rungs))] * 2:
            line = np.tile(rungs, (high[field] - low[field] + 1, 1))
            line[:, field] = np.arange(low[field], high[field] + 1)
            rungs = line[self.areas_mm2(line).argmin()]
        return rungs


def with_followers(start: Gpu, varied: Mapping[str, Any], xp: Any) -> dict[str, Any]:
    """Add the changes without which a design could not be built. `xp` is NumPy, or JAX's."""
    values, changed = flatten(start) | dict(varied), dict(varied)
    if start.shared.carveouts_kib and {"l1.capacity_kib", "shared.capacity_kib"} & varied.keys():
        room_kib = xp.maximum(values["l1.capacity_kib"] - _l1_reserve_kib(start, xp), 0)
        changed["shared.capacity_kib"] = xp.minimum(values["shared.capacity_kib"], room_kib)
    if "l2.sets" in varied:
        way_kib = values["l2.sets"] / LINES_PER_KIB
        ways = xp.clip(values["l2.slice_kib"] / way_kib, 1, MOST_WAYS)
        changed["l2.slice_kib"] = way_kib * (np.round(ways) if xp is np else ways)
    for unit in sorted({key.rpartition(".")[0] for key in varied if key.startswith("units.")}):
        latency, interval = f"{unit}.latency_cycles", f"{unit}.interval_cycles"
        if latency in values:  # which includes the interval of a warp that has the unit to itself
            sharers = SUBCORES if values.get(f"{unit}.is_shared") else 1
            changed[latency] = xp.maximum(values[latency], values[interval] / sharers)
    return changed


def _l1_reserve_kib(start: Gpu, xp: Any = np) -> Any:
    spare_kib = start.l1.capacity_kib - max(start.shared.carveouts_kib, default=0)
    return xp.minimum(spare_kib, xp.maximum(_LEAST_L1_KIB, start.l1.sets / LINES_PER_KIB))


def space_of(
    start: Gpu,
    workload: Workload,
    fields: Sequence[str] | None,
    bounds: Mapping[str, Sequence[float]],
    area: AreaModel,
    budget_mm2: float,
) -> Space:
    if fields is not None and not is_list(fields):
        raise InputError(f"fields needs a list of GPU fields in brackets, not {fields}")
    chosen = list(dict.fromkeys([*map(str, fields or ()), *bounds]))
    for key in chosen:
        if find_field(key).kind == "choice":
            raise InputError(f"{key} is a choice, which has no gradient. Use a sweep for it.")
    refuse_policies(chosen, ())
    # L2's sets act through the sizes that they allow a slice.
    if ignored := [key for key in ignored_keys(chosen, start) if key != "l2.sets"]:
        raise InputError(
            f"the scaler, which guides a search, does not respond to {', '.join(ignored)}. Leave"
            " that out, and use a sweep for it."
        )
    keys = list(dict.fromkeys([*(_costly_fields(start, area) if fields is None else ()), *chosen]))
    if not keys:
        raise InputError("there is no field to vary. Name some in fields=[KEY,...].")
    growth = budget_mm2 / single_area(area(start))
    ladders = {key: _ladder(key, start, bounds.get(key), growth, workload, keys) for key in keys}
    space = Space(start, ladders, area, budget_mm2)
    least_mm2 = float(space.areas_mm2(space.smallest(0 * space.top, space.top)))
    if least_mm2 > budget_mm2:
        raise InputError(
            f"nothing fits budget_mm2={budget_mm2:g}: the smallest design within the bounds takes"
            f" {least_mm2:.1f} mm2. Raise the budget, or widen the bounds."
        )
    return space


def _costly_fields(start: Gpu, area: AreaModel) -> list[str]:
    usual_mm2 = checked_area(area(start))
    return [
        key
        for key, value in flatten(start).items()
        if key in FIELDS
        and FIELDS[key].kind != "choice"
        and key not in (*UNMODELLED, *_DRAM_STANDARD, "sm.compute_capability")
        and checked_area(area(start.replace({key: 2 * value + 1}))) != usual_mm2
    ]


def _ladder(
    key: str, start: Gpu, ends: Any, growth: float, workload: Workload, varied: Sequence[str]
) -> Float[np.ndarray, " rungs"]:
    field, value = FIELDS[key], flatten(start)[key]
    if ends is not None:
        low, high = value_range(key, ends)
    else:
        growth = growth if key in _GROWS_WITH_BUDGET else 1
        low, high = value / 2 * min(growth, 1), value * 2 * max(growth, 1)
        if key == "dram.channels":
            high = value * max(_SPARE_EDGE * math.sqrt(growth), 1)
        if key == "sm.warps":
            high = min(high, max(value, _MOST_ACCELSIM_WARPS))
    least, most = _limits(key, start, workload, varied)
    least, most = max(low, field.low, least), min(high, field.high, most)
    ladder = ladder_of(key, start, least, most, _MOST_RUNGS)
    ladder = np.union1d(ladder, [value] if least <= value <= most else [])
    if not len(ladder):
        raise InputError(
            f"{key} has no value from {low:g} to {high:g} that can be built and that holds a"
            " block of every kernel"
        )
    return ladder


def _limits(key: str, start: Gpu, workload: Workload, varied: Sequence[str]) -> tuple[float, float]:
    """What the traces and the fixed fields allow."""
    needs = workload.least_sizes(start)
    if key == "l1.capacity_kib" and start.shared.carveouts_kib:
        return math.ceil(needs["shared.capacity_kib"]) + _l1_reserve_kib(start), math.inf
    if key == "shared.capacity_kib" and start.shared.carveouts_kib:
        room_kib = start.l1.capacity_kib - _l1_reserve_kib(start)
        return needs[key], math.inf if "l1.capacity_kib" in varied else room_kib
    if key == "l2.slice_kib" and "l2.sets" not in varied:
        return 0, MOST_WAYS * least_step(key, start)
    return needs.get(key, 0), math.inf
