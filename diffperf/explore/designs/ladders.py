"""The values of a field that can be built, for samples and for searches."""

import math

import numpy as np

from diffperf.engine.uncore.l2_sets import LINES_PER_KIB
from diffperf.gpu import Gpu
from diffperf.gpu.description import find_field
from diffperf.support.array_types import Float

# Steps in which such parts come. Each count of channels also costs the simulator a compilation.
_USUAL_STEPS = {"sm.registers": 4096, "dram.channels": 4, "l1.capacity_kib": 4}


def ladder_of(
    key: str, base: Gpu, low: float, high: float, most_rungs: int
) -> Float[np.ndarray, " rungs"]:
    """Rising, and in the usual steps if the range has room for those. It may be empty."""
    if key == "l2.sets" or find_field(key).allowed:  # a set is picked with a mask
        options = [np.array(find_field(key).allowed or 2 ** np.arange(13), float)]
    else:
        step = least_step(key, base)
        usual = math.lcm(_USUAL_STEPS.get(key, 1), math.ceil(step))
        options = [_multiples(low, high, each, most_rungs) for each in (usual, step)]
    options = [each[(low <= each) & (each <= high)] for each in options]
    return next((each for each in options if len(each) > 2), options[-1])


def least_step(key: str, base: Gpu) -> float:
    """Accel-Sim takes whole numbers and whole ways."""
    return {
        "l1.capacity_kib": max(base.l1.sets / LINES_PER_KIB, 1),
        "l2.slice_kib": base.l2.sets / LINES_PER_KIB,
        "dram.banks": base.dram.bank_groups,
    }.get(key, find_field(key).step)


def _multiples(low: float, high: float, step: float, most: int) -> Float[np.ndarray, " rungs"]:
    first, last = math.ceil(low / step), math.floor(high / step)
    if last - first < most:
        return step * np.arange(first, last + 1.0)
    return step * np.unique(np.geomspace(first + 1, last + 1, most).round() - 1)
