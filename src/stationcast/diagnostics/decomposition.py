"""Additive decomposition of series into a trend, cycles and a remainder."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from stationcast.data.grid import DAY, YEAR, Grid
from stationcast.numerics.arrays import (
    Array,
    compute_nanmean,
    has_any_value,
    subsample_evenly,
)
from stationcast.numerics.cycles import Harmonics, fit_harmonic_climatology
from stationcast.numerics.folds import make_folds
from stationcast.preprocessing.standardization import MAX_ROW_COUNT, compute_harmonic_counts


class Components(NamedTuple):
    """Arrays of time × variable, which sum to the observations."""

    trend: Array
    yearly: Array
    daily: Array
    remainder: Array


def decompose_series(values: Array, grid: Grid) -> Components:
    """Decompose time × variable `values` into harmonic cycles, a trend and a remainder.

    The trend is a centered moving average of the deseasonalized values.
    """
    observed_mask = has_any_value(values, 1)
    yearly_count, daily_count = compute_harmonic_counts(grid, observed_mask)
    sample_rows = subsample_evenly(np.arange(grid.length), MAX_ROW_COUNT)
    phases = grid.compute_phases()
    climatology, _ = fit_harmonic_climatology(
        values[sample_rows],
        phases[sample_rows],
        make_folds(observed_mask, 1).fold_ids[sample_rows],
        yearly_count,
        daily_count,
        grid.length * grid.step / YEAR,
    )
    yearly_cycle = (
        Harmonics(yearly_count, 0).build_periodic_terms(phases)
        @ climatology.mean_coefficients[1 : 1 + 2 * yearly_count]
    )
    chunks = np.array_split(phases, 1 + grid.length // 10_000)
    seasonal = (
        np.vstack([climatology.compute_mean_and_std(chunk)[0] for chunk in chunks])
        - climatology.mean_coefficients[0]
        if daily_count
        else yearly_cycle
    )
    window_length = max(
        min(
            (YEAR if yearly_count else 7 * DAY if daily_count else YEAR) // grid.step,
            grid.length // 2,
        ),
        3,
    )
    trend = pd.DataFrame(values - seasonal).rolling(window_length, 1, center=True).mean().to_numpy()
    return Components(trend, yearly_cycle, seasonal - yearly_cycle, values - seasonal - trend)


def compute_component_strength(component: Array, remainder: Array) -> Array:
    """Return 1 − var(remainder) / var(component + remainder), after Wang, Smith and Hyndman."""
    total_variance, remainder_variance = (
        compute_nanmean((x - compute_nanmean(x, 0)) ** 2, 0)
        for x in (component + remainder, remainder)
    )
    return np.maximum(
        1 - remainder_variance / np.where(total_variance > 1e-18, total_variance, np.nan), 0
    )
