"""The scaler of one trace, corrected by the other designs that were simulated."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from diffperf.explore.designs.sets import Columns
from diffperf.explore.times import SECTOR_KEYS, TIME_KEYS
from diffperf.results.stack import PARTS
from diffperf.scaler import Anchor, predict_many
from diffperf.scaler.correction import Correction, Places, Process, fitted_scales
from diffperf.support.array_types import Float
from diffperf.support.errors import SimulationError

_IDLE = ("empty_slots", "idle_subcores", "idle_sms")
_STALLS = (*(x for x in PARTS if x not in ("base", "idle")), *_IDLE)


class Estimates(NamedTuple):
    times: Columns  # by `TIME_KEYS`
    expected_error: Float[np.ndarray, " designs"]  # relative


@dataclass(frozen=True)
class Scaling:
    anchor: Anchor
    correction: Correction

    @classmethod
    def at(cls, anchor: Anchor) -> "Scaling":
        _, places = _predicted(anchor, {})
        process, outputs = Process.at(places[0], fitted_scales()), 1 + len(SECTOR_KEYS + _STALLS)
        return cls(anchor, Correction.of(process, places[:0], np.zeros((0, outputs))))

    def knowing(self, numbers: Columns, simulated: Columns) -> "Scaling":
        """With the simulator's times for some designs, in place of any that it knew."""
        times, places = _predicted(self.anchor, numbers)
        errors = _outputs(simulated) - _outputs(times)
        return replace(self, correction=Correction.of(self.correction.process, places, errors))

    def covariance(self, numbers: Columns) -> Float[np.ndarray, "designs designs"]:
        """Of the errors of the scaler alone."""
        _, places = _predicted(self.anchor, numbers)
        return self.correction.process.covariance(places, places)

    def __call__(self, numbers: Columns) -> Estimates:
        times, places = _predicted(self.anchor, numbers)
        changes, error = self.correction.at(places)
        if len(self.correction.known):
            times = _changed(times, changes)
        if not all(np.isfinite(each).all() for each in (*times.values(), error)):
            raise SimulationError(
                "the scaler gave no finite time. This is a fault in diffperf: please report it,"
                " with the trace and the designs."
            )
        return Estimates(times, error)


def _predicted(anchor: Anchor, numbers: Columns) -> tuple[Columns, Places]:
    prediction = predict_many(anchor, numbers)
    columns = {"cycles": prediction.cycles, "time_us": prediction.time_us} | prediction.parts
    columns |= dict(zip(SECTOR_KEYS, prediction.sectors.T, strict=True))
    return {key: columns[key] for key in TIME_KEYS}, prediction.place


def _outputs(times: Columns) -> Float[np.ndarray, "designs outputs"]:
    """The logarithm of the cycles, the sectors, and each stall's share of the cycles."""
    shares = (times[key] / times["cycles"] for key in _STALLS)
    return np.column_stack([np.log(times["cycles"]), *(times[x] for x in SECTOR_KEYS), *shares])


def _changed(times: Columns, changes: Float[np.ndarray, "designs outputs"]) -> Columns:
    """`base` is exact, so it stays."""
    outputs = (_outputs(times) + changes).T
    sectors, shares = np.split(np.maximum(outputs[1:], 0), [len(SECTOR_KEYS)])
    shares[-1] += 1e-12  # a kernel that never stalls is left to idle
    cycles = np.maximum(times["cycles"] * np.exp(changes[:, 0]), times["base"])
    stalls = shares * ((cycles - times["base"]) / shares.sum(axis=0))
    changed = times | dict(zip(SECTOR_KEYS + _STALLS, (*sectors, *stalls), strict=True))
    changed |= {"cycles": cycles, "time_us": times["time_us"] * (cycles / times["cycles"])}
    return changed | {"idle": np.sum([changed[key] for key in _IDLE], axis=0)}
