"""The augmented Dickey-Fuller test, for a series that may have missing values."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stationcast.numerics.arrays import Array, subsample_evenly

# Asymptotic values, by `has_trend`.
_CRITICAL_VALUES_5_PERCENT = {False: -2.86, True: -3.41}


def get_default_lag_count(observation_count: int) -> int:
    """Return the lag count that R's `adf.test` uses."""
    return int(max(observation_count - 1, 0) ** (1 / 3) + 1e-9)


def compute_adf_statistic(
    series: Array, lag_count: int, has_trend: bool, max_row_count: int | None = None
) -> float:
    """Return the t ratio of γ in Δy = c (+ bt) + γ y₋₁ + Σ δ Δy₋ᵢ.

    Return NaN if there are too few complete rows, or if the regression is singular.
    """
    if len(series) < 2 * lag_count + 6:
        return np.nan
    windows = sliding_window_view(series, lag_count + 2)
    missing_counts = np.concatenate([[0], np.cumsum(np.isnan(series))])
    row_indices = np.flatnonzero(
        missing_counts[lag_count + 2 :] == missing_counts[: -lag_count - 2]
    )
    row_indices = subsample_evenly(row_indices, max_row_count or len(row_indices))
    if len(row_indices) < lag_count + 5:
        return np.nan
    windows = windows[row_indices]
    differences = np.diff(windows, axis=1)
    columns = np.column_stack(
        [differences[:, :-1], *[row_indices] * has_trend, windows[:, -2], differences[:, -1]]
    )
    columns -= columns.mean(axis=0)
    try:
        cholesky_factor = np.linalg.cholesky(columns.T @ columns)
    except np.linalg.LinAlgError:
        return np.nan
    degrees_of_freedom = len(row_indices) - columns.shape[1]
    return float(cholesky_factor[-1, -2] / cholesky_factor[-1, -1] * np.sqrt(degrees_of_freedom))


def has_unit_root(series: Array, has_trend: bool = False) -> bool:
    """Return whether ADF fails to reject a unit root at the 5% level."""
    observation_count = int((~np.isnan(series)).sum())
    statistic = compute_adf_statistic(
        series, min(get_default_lag_count(observation_count), 12), has_trend, 30_000
    )
    # The test has little power on a short series, so failing to reject is no evidence there.
    return observation_count >= 100 and statistic > _CRITICAL_VALUES_5_PERCENT[has_trend]


def estimate_differencing_order(series: Array, max_order: int = 2) -> int:
    return next((d for d in range(max_order) if not has_unit_root(np.diff(series, d))), max_order)
