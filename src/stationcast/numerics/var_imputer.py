"""A low-order stationary VAR of anomalies with gaps, for imputation and quality control."""

import numpy as np

from stationcast.numerics.arrays import Array, fill_nan_with_zero, subsample_evenly
from stationcast.numerics.ridge import solve_ridge
from stationcast.numerics.var_filter import VarProcess

MAX_ROW_COUNT = 20_000
_MAX_SPECTRAL_RADIUS = 0.9998


def build_lag_matrix(values: Array, row_indices: Array, lag_count: int) -> Array:
    """Concatenate the `lag_count` rows before each of `row_indices`, newest first."""
    lagged = values.take(row_indices[:, None] - np.arange(1, lag_count + 1), axis=0)
    return lagged.reshape(len(row_indices), lag_count * values.shape[1])


def _fit_univariate_ar1(anomalies: Array) -> VarProcess:
    """Fit an independent AR(1) to each series, which suffices for the first imputation."""
    products = anomalies[1:] * anomalies[:-1]
    squares = fill_nan_with_zero(0 * products + anomalies[:-1] ** 2).sum(axis=0)
    autocorrelations = np.clip(
        fill_nan_with_zero(products).sum(axis=0) / (squares + 1e-9), 0, _MAX_SPECTRAL_RADIUS
    )
    return VarProcess(np.diag(autocorrelations), np.diag(1 - autocorrelations**2))


def _estimate_noise_covariance(residuals: Array, is_usable: Array) -> Array:
    """Estimate the pairwise-complete covariance, shrunk until it is positive definite."""
    pair_counts = is_usable.T.astype(float) @ is_usable
    products = residuals.T @ residuals
    counts = np.diag(pair_counts)
    variance = np.where(counts > 2, np.diag(products) / np.maximum(counts, 1), 1) + 1e-9
    scale = np.sqrt(np.outer(variance, variance))
    pairwise_correlation = products / np.maximum(pair_counts, 1) / scale
    zero_filled_correlation = products / np.sqrt(np.outer(counts, counts) + 1e-9) / scale
    for weight in (1, 0.99, 0.9, 0.7, 0.4, 0):
        correlation = (weight * pairwise_correlation + (1 - weight) * zero_filled_correlation) / (
            1 + len(counts) / len(is_usable)
        )
        np.fill_diagonal(correlation, 1)
        if np.linalg.eigvalsh(correlation)[0] > 1e-6:
            break
    return correlation * scale


def constrain_spectral_radius(coefficients: Array) -> Array:
    """Damp the VAR `coefficients`, if necessary, so that the process is stationary."""
    series_count, state_size = coefficients.shape
    radius = np.abs(
        np.linalg.eigvals(VarProcess(coefficients, np.eye(series_count)).companion_matrix)
    ).max()
    damping = _MAX_SPECTRAL_RADIUS / max(radius, _MAX_SPECTRAL_RADIUS)
    return coefficients * np.repeat(
        damping ** np.arange(1, state_size // series_count + 1), series_count
    )


def _fit_regularized_var(
    imputed: Array, is_observed: Array, row_indices: Array, lag_count: int
) -> VarProcess:
    """Fit each series' equation by ridge regression, on the rows where it is observed."""
    x = build_lag_matrix(imputed, row_indices, lag_count)
    y = imputed[row_indices]
    is_usable = is_observed[row_indices] & is_observed[row_indices - 1]
    # A series that is rarely observed in consecutive rows uses all its observations.
    is_usable |= is_observed[row_indices] & (is_usable.sum(axis=0) < 10)
    series_count = y.shape[1]
    total_gram = x.T @ x
    grams = np.array(
        [
            total_gram - (skipped_x := x[~is_usable[:, series_index]]).T @ skipped_x
            for series_index in range(series_count)
        ]
    )
    # The penalty scales with a series' noise variance, and is small on its own first lag.
    differences = np.where(is_usable, y - x[:, :series_count], 0)
    noise_variances = np.minimum(
        (differences**2).sum(axis=0) / np.maximum(is_usable.sum(axis=0), 1), 1
    )
    penalty = (10 + x.shape[1]) * noise_variances[:, None] * (
        1 - 0.95 * np.eye(series_count, x.shape[1])
    ) + 1e-6
    coefficients = solve_ridge(grams, (np.where(is_usable, y, 0).T @ x)[..., None], penalty)[..., 0]
    coefficients = constrain_spectral_radius(coefficients)
    return VarProcess(
        coefficients,
        _estimate_noise_covariance(np.where(is_usable, y - x @ coefficients.T, 0), is_usable),
    )


def _subsample_segments(anomalies: Array, lag_count: int) -> Array:
    """Select evenly spaced segments of a long series, separated by `lag_count` rows of NaN."""
    if len(anomalies) <= MAX_ROW_COUNT:
        return anomalies
    segment_length = MAX_ROW_COUNT // 20
    starts = subsample_evenly(np.arange(len(anomalies) // segment_length), 20) * segment_length
    segments = anomalies[starts[:, None] + np.arange(segment_length)]
    segments[:, :lag_count] = np.nan
    return segments.reshape(-1, anomalies.shape[1])


def fit_var_imputer(
    anomalies: Array, lag_count: int = 2, max_anomaly: float = np.inf
) -> VarProcess:
    """Fit a VAR to standardised `anomalies` (time × series), clipped to ±`max_anomaly`."""
    anomalies = _subsample_segments(anomalies, lag_count).clip(-max_anomaly, max_anomaly)
    is_observed = ~np.isnan(anomalies)
    row_indices = lag_count + np.flatnonzero(is_observed[lag_count:].any(axis=1))
    process = _fit_univariate_ar1(anomalies)
    if len(row_indices) < 10:
        padding = ((0, 0), (0, (lag_count - 1) * anomalies.shape[1]))
        return VarProcess(np.pad(process.coefficients, padding), process.noise_covariance)
    has_observations = is_observed.any(axis=0)
    anomalies = np.where(has_observations, anomalies, 0)
    has_many_gaps = (~is_observed[row_indices][:, has_observations]).mean(axis=0).max(
        initial=0
    ) > 0.05
    for _ in range(1 + has_many_gaps):
        process = _fit_regularized_var(
            process.run_filter(anomalies).imputed, is_observed, row_indices, lag_count
        )
    return process
