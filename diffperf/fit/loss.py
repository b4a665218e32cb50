"""What a fit minimises: robust errors in log time, and a prior at the start."""

from typing import Any

import numpy as np
import optax

from diffperf.support.array_types import Float
from diffperf.support.deferred import Array, jnp

HUBER_NOISES = 1.345  # the usual threshold: 95% efficient if the errors are normal
PRIOR_WIDTH = 0.4  # in the logarithm of a field
# The prior is Student's t. Its heavy tails let the few fields that are really different move far.
_PRIOR_DEGREES = 4
_MEDIAN_TO_DEVIATION = 1.4826
LEAST_NOISE = 0.02  # neither a simulator nor a timer is better than this


def loss(errors: Float[Any, " rows"], point: Float[Any, " fields"], noise: float) -> Array:
    """The negative logarithm of the posterior."""
    misfit = optax.huber_loss(errors / noise, delta=HUBER_NOISES)
    surprise = (_PRIOR_DEGREES + 1) / 2 * jnp.log1p((point / PRIOR_WIDTH) ** 2 / _PRIOR_DEGREES)
    return misfit.sum() + surprise.sum()


def _prior_precision(point: Float[np.ndarray, " fields"]) -> Float[np.ndarray, " fields"]:
    """Of the normal distribution that pulls on `point` as hard as the prior does."""
    return (_PRIOR_DEGREES + 1) / (_PRIOR_DEGREES * PRIOR_WIDTH**2 + point**2)


def covariance(
    errors: Float[np.ndarray, " rows"],
    slopes: Float[np.ndarray, "rows fields"],
    point: Float[np.ndarray, " fields"],
    noise: float,
) -> Float[np.ndarray, "fields fields"]:
    """Laplace's approximation of the posterior around a minimum of the loss."""
    weights = np.minimum(HUBER_NOISES * noise / np.maximum(np.abs(errors), 1e-9), 1)
    information = slopes.T @ (weights[:, None] * slopes) / noise**2
    return np.linalg.inv(information + np.diag(_prior_precision(point)))


def noise_of(
    errors: Float[np.ndarray, " rows"],
    slopes: Float[np.ndarray, "rows fields"],
    point: Float[np.ndarray, " fields"],
) -> float:
    """The typical error in log time, from those that a fit leaves."""
    typical = max(_MEDIAN_TO_DEVIATION * float(np.median(np.abs(errors))), LEAST_NOISE)
    # Each field that the rows determine hides one of their errors.
    hidden = 1 - np.diag(covariance(errors, slopes, point, typical)) * _prior_precision(point)
    left = np.sort(np.abs(errors))[min(round(hidden.sum()), len(errors) - 1) :]
    return max(_MEDIAN_TO_DEVIATION * float(np.median(left)), LEAST_NOISE)
