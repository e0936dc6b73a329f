"""Auto- and cross-correlations of series with missing values."""

import numpy as np

from stationcast.numerics.arrays import Array, compute_nanmean, fill_nan_with_zero


def compute_cross_correlations(values: Array, max_lag: int) -> Array:
    """Return lag × earlier series × later series correlations, for lags from 0 to `max_lag`.

    `values` is time × series. Without gaps this equals R's `acf`. A constant series gives NaN.
    """
    centered = fill_nan_with_zero(values - compute_nanmean(values, 0))
    row_count = len(values)
    is_observed = (~np.isnan(values)).astype("f4")
    covariances = np.array(
        [
            centered[: row_count - lag].T
            @ centered[lag:]
            / np.maximum(is_observed[: row_count - lag].T @ is_observed[lag:] + lag, 1)
            for lag in range(max_lag + 1)
        ]
    )
    std = np.sqrt(np.diag(covariances[0]))
    std = np.where(std > 1e-12 * np.abs(fill_nan_with_zero(values)).max(axis=0), std, np.nan)
    return np.clip(covariances / np.outer(std, std), -1, 1)


def compute_autocorrelations(series: Array, max_lag: int) -> Array:
    return compute_cross_correlations(series[:, None], max_lag)[:, 0, 0]
