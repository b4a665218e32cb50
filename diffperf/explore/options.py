"""Checks of the options that sweeps and searches share."""

from typing import Any

import numpy as np

from diffperf.support.array_types import Float
from diffperf.support.errors import InputError


def checked_area(values_mm2: Any) -> Float[np.ndarray, "..."]:
    """What an area model returned, which may be a user's."""
    return _checked(values_mm2, "area", "mm2")


def checked_energy(values_joules: Any) -> Float[np.ndarray, "..."]:
    return _checked(values_joules, "energy", "joules")


def _checked(values: Any, quantity: str, unit: str) -> Float[np.ndarray, "..."]:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"the {quantity} model must return {unit}, not {values!r}") from None
    if (wrong := numbers[~(np.isfinite(numbers) & (numbers > 0))]).size:
        raise InputError(f"the {quantity} model must return a positive {quantity}, not {wrong[0]}")
    return numbers


def single_area(value_mm2: Any) -> float:
    """What an area model returned for one design."""
    if (area := checked_area(value_mm2)).ndim:
        raise InputError(f"the area model must return one area for a design, not {value_mm2!r}")
    return float(area)
