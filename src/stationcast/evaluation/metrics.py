"""Elementwise scores of forecasts against observations."""

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.numerics.quantiles import wrap_angle

DECILES = np.arange(1, 10) / 10


def compute_error(forecast: Array, observed: Array, *, circular: Array | bool = False) -> Array:
    """Return `forecast` minus `observed`, wrapped to ±180° where `circular` is true."""
    difference = forecast - observed
    return (
        np.where(circular, wrap_angle(difference), difference) if np.any(circular) else difference
    )


def compute_crps(quantiles: Array, observed: Array, *, levels: Array = DECILES) -> Array:
    """Return twice the mean pinball loss, max(τ(y − q), (τ − 1)(y − q)), over the `levels` τ.

    `quantiles` has the axes of `observed`, and then one for `levels`. With finer levels this tends
    to the continuous ranked probability score.
    """
    residuals = observed[..., None] - quantiles
    return 2 * np.maximum(levels * residuals, (levels - 1) * residuals).mean(axis=-1)


def compute_coverage(low: Array, high: Array, observed: Array) -> Array:
    """Return 1 where `low` <= `observed` <= `high`, 0 where not, and NaN where unknown."""
    return np.where(np.isnan(observed + low), np.nan, (low <= observed) & (observed <= high))


def compute_accuracy(errors: Array, *, tolerance: Array | float) -> Array:
    """Return 1 where the absolute error is within `tolerance`, 0 where not, and NaN for NaN."""
    return np.where(np.isnan(errors), np.nan, np.abs(errors) <= tolerance * (1 + 1e-9))
