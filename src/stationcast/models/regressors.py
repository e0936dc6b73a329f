"""Deterministic regressors: harmonics and seasonal dummies."""

import calendar

import numpy as np

from stationcast.data.grid import Grid
from stationcast.models.base import ForecastSpec
from stationcast.numerics.arrays import Array
from stationcast.numerics.cycles import Harmonics


def select_calendar_harmonics(spec: ForecastSpec) -> Harmonics:
    """Return the yearly and daily harmonics for inputs, if the record can estimate their effect."""
    return Harmonics(1 if spec.has_yearly_cycle else 0, 2 if spec.has_daily_cycle else 0)


def build_harmonic_terms(
    grid: Grid, row_indices: Array, yearly_count: int, daily_count: int
) -> dict[str, Array]:
    """Return each harmonic's values at `row_indices`, by a name such as "yearly cos 1"."""
    names = [
        f"{cycle} {wave} {k}"
        for cycle, count in (("yearly", yearly_count), ("daily", daily_count))
        for k in range(1, count + 1)
        for wave in ("cos", "sin")
    ]
    phases = grid.compute_phases(row_indices)
    terms = Harmonics(yearly_count, daily_count).build_periodic_terms(phases)
    return dict(zip(names, np.moveaxis(terms, -1, 0)))


def build_month_dummies(grid: Grid, row_indices: Array) -> dict[str, Array]:
    """Return an indicator for each calendar month but January."""
    months = (
        grid.to_seconds(row_indices).astype("datetime64[s]").astype("datetime64[M]").astype(int)
        % 12
    )
    return {calendar.month_abbr[month + 1]: 1.0 * (months == month) for month in range(1, 12)}


def build_centered_dummies(row_offsets: Array, period: int) -> dict[str, Array]:
    """Return R's centered seasonal dummies, which cycle by row and sum to zero over `period`."""
    return {f"sd{k + 1}": (row_offsets % period == k) - 1 / period for k in range(period - 1)}
