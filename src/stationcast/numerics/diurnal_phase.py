"""Phase of the daily cycle, from the first harmonic of each day."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array

_DAY_SECONDS = 86_400
_HOURS_PER_RADIAN = 12 / np.pi
# Of the covariance of cosine and sine: 0.25 for a complete day, and 0.15 with a gap of 6 hours.
_MIN_DETERMINANT = 0.15
_MIN_DAY_COUNT = 3
_MIN_DAILY_VARIANCE = 0.04  # in rad², so that a few similar days do not appear exact


class PhaseEstimate(NamedTuple):
    """Hour of the daily maximum, from 0 to 24, and its standard error in hours."""

    hour: Array
    standard_error: Array


def wrap_hours(hours: Array | float) -> Array:
    """Wrap a difference between times of day to the interval from -12 to 12 hours."""
    return np.asarray((hours + 12) % 24 - 12)


def compute_daily_phasors(seconds: Array, values: Array) -> tuple[Array, Array]:
    """Fit a sinusoid of period 24 hours to each day by least squares.

    Parameters
    ----------
    seconds : ndarray
        Ascending timestamps, in seconds since 1970.
    values : ndarray
        One value for each timestamp, or NaN.

    Returns
    -------
    days : ndarray
        Day numbers since 1970. Constant days and days with long gaps are omitted.
    phasors : ndarray
        Complex numbers of modulus 1 whose argument is the time of the maximum. The amplitude is
        discarded, so neither the unit nor an outlier changes a day's weight.
    """
    is_observed = np.isfinite(values)
    seconds, values = seconds[is_observed], values[is_observed]
    if not len(seconds):
        return np.empty(0, int), np.empty(0, complex)
    days, starts, counts = np.unique(seconds // _DAY_SECONDS, return_index=True, return_counts=True)

    def compute_means(series: Array) -> Array:
        return np.asarray(np.add.reduceat(series, starts) / counts)

    waves = np.exp(2j * np.pi * (seconds % _DAY_SECONDS) / _DAY_SECONDS)
    waves -= np.repeat(compute_means(waves), counts)
    variance = compute_means(np.abs(waves) ** 2)
    pseudo_variance = compute_means(waves**2)
    covariance = compute_means(waves * (values - np.repeat(values[starts], counts)))
    phasors = variance * covariance - pseudo_variance * covariance.conj()
    determinant = (variance**2 - np.abs(pseudo_variance) ** 2) / 4
    is_valid = (determinant > _MIN_DETERMINANT) & (phasors != 0)
    return days[is_valid], phasors[is_valid] / np.abs(phasors[is_valid])


def estimate_phase(phasor_sums: Array, day_counts: Array) -> PhaseEstimate:
    """Compute the circular mean of daily phasors, and its standard error.

    Parameters
    ----------
    phasor_sums, day_counts : ndarray
        The sum and the number of the phasors in each sample.

    Returns
    -------
    PhaseEstimate
        Arrays of the same shape. The error is infinite for a sample of under 3 days.
    """
    counts = np.maximum(day_counts, 1)
    resultant = np.clip(np.abs(phasor_sums) / counts, 1e-9, 1)
    variance = np.maximum((1 - resultant**4) / (2 * resultant**2), _MIN_DAILY_VARIANCE)
    error = np.where(day_counts < _MIN_DAY_COUNT, np.inf, np.sqrt(variance / counts))
    return PhaseEstimate(np.angle(phasor_sums) * _HOURS_PER_RADIAN % 24, error * _HOURS_PER_RADIAN)
