"""Correct the scaler between simulated designs: a Gaussian process on the logarithm of its error.

Designs are near each other if the scaler finds them in a like condition, so a handful of
simulations covers dozens of fields.
"""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from diffperf.support.array_types import Float

SCALES_FILE = Path(__file__).with_name("correction.json")

ADAPTED = ("trend", "nearness", "rest", "noise", "erratic")
_LEAST_NOISE = 0.002  # which keeps a covariance invertible
_FITTED_REACH, _ERROR_BEYOND = 1.2, 0.05  # in the logarithm of a field, and for each further unit

Places = Float[Any, "designs place"]  # see `Prediction.place`


class Scales(NamedTuple):
    """`scripts/fit_scaler.py` fits them, on errors of workloads left out. Most are logarithms."""

    mixing: Float[Any, "place+1 mixed"]  # further coordinates, which bend where the error does
    trend: Float[Any, " coordinates"]  # of the error's slope by each
    nearness: Float[Any, "2 coordinates"]  # one over the distances in which the rest of it changes
    rest: Float[Any, " 2"]  # its sizes: one that grows for ever, and one that levels off
    noise: Any  # of what no neighbour foretells
    erratic: Any  # the share of a design's error that is such noise too
    trust: Any  # in these sizes, counted in simulations
    # A network that reads the baseline's place, and adds to `trend` and the four after it.
    reading: Float[Any, "place width"]
    adding: Float[Any, "width scales"]
    usual: Any  # the factor on the sizes before any design is simulated

    def at(self, origin: Float[Any, " place"], xp: ModuleType) -> "Scales":
        """For one workload."""
        more, moved = xp.tanh(origin @ self.reading) @ self.adding, {}
        for name in ADAPTED:
            own = getattr(self, name)
            moved[name], more = own + more[: own.size].reshape(own.shape), more[own.size :]
        return self._replace(**moved)


@functools.cache
def fitted_scales() -> Scales:
    stored = json.loads(SCALES_FILE.read_text(encoding="utf-8"))
    return Scales(**{name: np.array(value) for name, value in stored.items()})


class Process(NamedTuple):
    """The errors to expect before any design but the baseline is simulated."""

    origin: Float[Any, " place"]  # the baseline, whose error is 0
    scales: Scales
    xp: ModuleType = np  # or JAX's, to fit the scales

    @classmethod
    def at(cls, origin: Float[Any, " place"], scales: Scales, xp: ModuleType = np) -> "Process":
        return cls(origin, scales.at(origin, xp), xp)

    def covariance(self, first: Places, second: Places) -> Float[Any, "first second"]:
        first, second, trend = (
            *map(self._coordinates, (first, second)),
            self.xp.exp(self.scales.trend),
        )
        home = np.zeros((1, first.shape[1]))
        rest = self._rest(first, home) + self._rest(home, second) - self._rest(first, second)
        return (first * trend) @ (second * trend).T + rest

    def variance(self, places: Places) -> Float[Any, " designs"]:
        own = self._coordinates(places)
        slopes = ((own * self.xp.exp(self.scales.trend)) ** 2).sum(axis=1)
        return slopes + 2 * self._rest(own, np.zeros((1, own.shape[1])))[:, 0]

    def noise(self, variance: Any) -> Any:
        """Beside a design's `variance`. Where the scaler is far off, the simulator jumps too."""
        least, share = (self.xp.exp(2 * each) for each in (self.scales.noise, self.scales.erratic))
        return _LEAST_NOISE**2 + least + share * variance

    def _coordinates(self, places: Places) -> Float[Any, "designs coordinates"]:
        """From the baseline."""
        xp, mixing = self.xp, self.scales.mixing
        mixed, home = (xp.logaddexp(0, x @ mixing[1:] + mixing[0]) for x in (places, self.origin))
        return xp.concatenate([places - self.origin, mixed - home], axis=1)

    def _rest(self, first: Any, second: Any) -> Float[Any, "first second"]:
        """Half the variance of the difference between two designs' errors, beside the trend."""
        xp, squares = self.xp, []
        for nearness in xp.exp(self.scales.nearness):
            a, b = first * nearness, second * nearness
            squares.append(
                xp.maximum((a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T, 0)
            )
        far, near = xp.exp(2 * self.scales.rest)
        return far * (xp.sqrt(1 + squares[0]) - 1) + near * (1 - 1 / xp.sqrt(1 + squares[1]))


class Correction(NamedTuple):
    """The process, given the errors of some designs. There may be none."""

    process: Process
    known: Places
    inverse: Float[Any, "known known"]  # of their covariance
    errors: Float[Any, "known outputs"]  # the first output is the logarithm of the time's

    @classmethod
    def of(
        cls, process: Process, known: Places, errors: Float[Any, "known outputs"]
    ) -> "Correction":
        covariance = process.covariance(known, known)
        covariance += process.xp.diag(process.noise(covariance.diagonal()))
        return cls(process, known, process.xp.linalg.inv(covariance), errors)

    def at(self, places: Places) -> tuple[Float[Any, "designs outputs"], Float[Any, " designs"]]:
        """What to add to each output, and the mean error that the first then still has."""
        xp, between = self.process.xp, self.process.covariance(places, self.known)
        weights = between @ self.inverse
        variance = self.process.variance(places)
        left = xp.maximum(variance - (weights * between).sum(axis=1), 0) + self.process.noise(
            variance
        )
        # Nor is a design much better known than the anchors that it leans on were to each other.
        leaning = weights**2 @ abs(self.left_out()) / ((weights**2).sum(axis=1) + 1e-9)
        size = xp.maximum(self._surprise() * xp.sqrt(left), leaning / 2)
        return weights @ self.errors, xp.sqrt(size**2 + self._beyond_the_fit(places) ** 2)

    def left_out(self) -> Float[Any, " known"]:
        """The error of each known design, had it been predicted from the others."""
        return self.inverse @ self.errors[:, 0] / self.inverse.diagonal()

    def _beyond_the_fit(self, places: Places) -> Float[Any, " designs"]:
        """The fit saw no design so far from a simulated one, and its scales level off there."""
        xp = self.process.xp
        seen = xp.concatenate([self.process.origin[None], self.known])
        outside = xp.maximum(seen.min(axis=0) - places, places - seen.max(axis=0)).max(axis=1)
        return _ERROR_BEYOND * xp.maximum(outside - _FITTED_REACH, 0)

    def _surprise(self) -> Any:
        """How much larger this workload's errors are than those of the fit."""
        xp, trust = self.process.xp, self.process.xp.exp(self.process.scales.trust)
        sizes = abs(self.left_out()) * xp.sqrt(self.inverse.diagonal())
        return (trust * xp.exp(self.process.scales.usual) + sizes.sum()) / (trust + len(sizes))


def covering(
    processes: Sequence[Process],
    covariances: Sequence[Float[np.ndarray, "designs designs"]],
    count: int,
) -> list[int]:
    """Designs to simulate: each in turn takes most off the others' errors, over all workloads."""
    left, chosen = np.stack(covariances), list[int]()
    noise = np.stack([x.noise(y.diagonal()) for x, y in zip(processes, left, strict=True)])
    for _ in range(min(count, left.shape[1])):
        variances = np.maximum(left.diagonal(axis1=1, axis2=2), 0) + noise
        # The slope of a mean error by a variance is one over its root.
        gains = (np.einsum("wij,wj->wi", left**2, variances**-0.5) / variances).sum(axis=0)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        left -= left[:, best, :, None] * (left[:, best] / variances[:, best, None])[:, None]
    return chosen
