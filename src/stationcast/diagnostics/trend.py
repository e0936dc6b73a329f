"""A linear trend, with a confidence interval that allows for autocorrelation.

It is fitted to monthly means, with an intercept for each calendar month. The residuals' lag-1
autocorrelation r lowers the effective sample size to n (1 − r) / (1 + r), as in Santer et al.
(2008).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from stationcast.data.aggregation import MIN_DEFAULT_COVERAGE
from stationcast.data.grid import MONTH, Grid
from stationcast.numerics.arrays import Array

MIN_MONTH_COUNT = 36
_MIN_YEAR_COUNT = 15  # to estimate the year-to-year autocorrelation too


class Trend(NamedTuple):
    """The slope per decade, its 95% interval and p-value, and the years of data."""

    per_decade: float
    low: float
    high: float
    p_value: float
    years: float


def _compute_monthly_means(anomalies: Array, grid: Grid) -> pd.Series:
    """Return the means of the months with enough observations, indexed by months since 1970."""
    months = grid.to_seconds().astype("datetime64[s]").astype("datetime64[M]").astype(int)
    groups = pd.Series(anomalies).groupby(months)
    min_observation_count = MIN_DEFAULT_COVERAGE * max(MONTH // grid.step, 1) * 28 / 31
    return groups.mean()[groups.count() >= min_observation_count]


def _compute_effective_sample_size(residuals: pd.Series) -> float:
    """Return the effective number of `residuals`, whose index counts months or years."""
    sample_count = len(residuals)
    lagged_products = residuals * residuals.rename(lambda period: period + 1)
    autocorrelation = (
        float(lagged_products.mean() / (residuals**2).mean())
        if lagged_products.notna().any()
        else 0
    )
    # Correct the negative bias of a sample autocorrelation, which detrending increases.
    autocorrelation = float(
        np.clip(autocorrelation + (2 + 5 * autocorrelation) / sample_count, 0, 0.95)
    )
    return max(sample_count * (1 - autocorrelation) / (1 + autocorrelation), 3)


def fit_linear_trend(anomalies: Array, grid: Grid) -> Trend | None:
    """Fit a trend to `anomalies`, which have no daily cycle. Return None on too few months."""
    from scipy import stats

    means = _compute_monthly_means(anomalies, grid)
    if len(means) < (MIN_MONTH_COUNT if grid.step <= MONTH else 8):
        return None
    calendar_months = means.index % 12
    decades = pd.Series(means.index / 120, means.index)
    x, y = (
        series - series.groupby(calendar_months).transform("mean") for series in (decades, means)
    )
    slope = float((x * y).sum() / (x**2).sum())
    residuals = y - slope * x
    years = len(means) * max(grid.step / MONTH, 1) / 12
    if residuals.std() < 1e-12:
        return Trend(slope, slope, slope, np.nan, years)

    def estimate_standard_error(
        residuals: pd.Series, x: pd.Series, parameter_count: int
    ) -> tuple[float, float]:
        """Return the slope's standard error, and its degrees of freedom."""
        variance = (residuals**2).sum() / (len(x) - parameter_count) / (x**2).sum()
        degrees_of_freedom = _compute_effective_sample_size(residuals) - 2
        return float(np.sqrt(variance * (len(x) - 2) / degrees_of_freedom)), degrees_of_freedom

    estimates = (
        [estimate_standard_error(residuals, x, calendar_months.nunique() + 1)]
        if grid.step <= MONTH
        else []
    )
    if years >= _MIN_YEAR_COUNT or not estimates:
        by_year = [series.groupby(means.index // 12).mean() for series in (residuals, x)]
        estimates.append(estimate_standard_error(by_year[0], by_year[1], 2))
    standard_error, degrees_of_freedom = max(estimates)
    margin = float(stats.t.ppf(0.975, degrees_of_freedom)) * standard_error
    return Trend(
        slope,
        slope - margin,
        slope + margin,
        float(2 * stats.t.sf(abs(slope) / standard_error, degrees_of_freedom)),
        years,
    )
