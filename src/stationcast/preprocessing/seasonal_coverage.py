"""How much of the yearly cycle a station's observations cover."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stationcast.data.grid import YEAR, Grid
from stationcast.numerics.arrays import Array

FULL_YEAR_FRACTION = 0.98
_YEAR_BIN_COUNT = 12
_TOLERATED_MISSING_FRACTION = 0.2  # harmonics can interpolate across this much of the year


class SeasonalCoverage(NamedTuple):
    """Each array has one value per column."""

    duration_years: Array  # from the first observation to the last
    missing_fraction: Array  # of the year, beyond the tolerated fraction, scaled from 0 to 1

    @property
    def prior_weight(self) -> Array:
        """1 up to one year, falling to 0 at two years, but at least `missing_fraction`."""
        return np.clip(np.maximum(2 - self.duration_years, self.missing_fraction), 0, 1)

    @property
    def has_missing_seasons(self) -> Array:
        return np.asarray((self.duration_years < FULL_YEAR_FRACTION) | (self.missing_fraction > 0))


def compute_seasonal_coverage(values: Array, grid: Grid) -> SeasonalCoverage:
    """Compute the coverage of each column of `values` (time × column, with NaN)."""
    is_observed = ~np.isnan(values)
    span_row_counts = (
        len(is_observed) - is_observed[::-1].argmax(axis=0) - is_observed.argmax(axis=0)
    )
    duration_years = span_row_counts * grid.step / YEAR
    if grid.step > YEAR // _YEAR_BIN_COUNT:
        return SeasonalCoverage(duration_years, np.zeros_like(duration_years))
    # Use the middle of each step, because the first day of a month lies on a bin's edge.
    bin_indices = (grid.to_seconds() + grid.step // 2) % YEAR * _YEAR_BIN_COUNT // YEAR
    run_starts = np.flatnonzero(np.diff(bin_indices, prepend=-1))
    is_bin_observed = (
        bin_indices[run_starts] == np.arange(_YEAR_BIN_COUNT)[:, None]
    ) @ np.logical_or.reduceat(is_observed, run_starts)
    return SeasonalCoverage(
        duration_years,
        np.maximum(1 - is_bin_observed.mean(axis=0) - _TOLERATED_MISSING_FRACTION, 0)
        / (1 - _TOLERATED_MISSING_FRACTION),
    )
