"""Degree days, and hours in a temperature range. Any temperature unit works."""

import numpy as np

from stationcast.numerics.arrays import Array


def compute_growing_degree_days(
    min_temperature: Array, max_temperature: Array, *, base: float, cap: float | None = None
) -> Array:
    """Return max((min + max) / 2 − base, 0). With `cap`, first clip both to [base, cap]."""
    if cap is not None:
        min_temperature = min_temperature.clip(base, cap)
        max_temperature = max_temperature.clip(base, cap)
    return np.maximum((min_temperature + max_temperature) / 2 - base, 0)


def compute_heating_degree_days(mean_temperature: Array, *, base: float) -> Array:
    return np.maximum(base - mean_temperature, 0)


def compute_cooling_degree_days(mean_temperature: Array, *, base: float) -> Array:
    return np.maximum(mean_temperature - base, 0)


def compute_hours_in_range(
    min_temperature: Array, max_temperature: Array, *, lower_bound: float, upper_bound: float
) -> Array:
    """Return the hours per day between the bounds, for a sinusoid through the daily extremes."""
    mean_temperature = (min_temperature + max_temperature) / 2
    amplitude = np.maximum((max_temperature - min_temperature) / 2, 1e-9)
    upper_angle, lower_angle = (
        np.arcsin(((bound - mean_temperature) / amplitude).clip(-1, 1))
        for bound in (upper_bound, lower_bound)
    )
    return 24 * (upper_angle - lower_angle) / np.pi
