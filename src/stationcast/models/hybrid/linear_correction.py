"""The hybrid's linear corrections, solved in closed form."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import Grid
from stationcast.models.base import ForecastSpec
from stationcast.models.hybrid.feature_config import FeatureConfig
from stationcast.models.hybrid.lag_features import LagFeatures
from stationcast.numerics.arrays import Array, fill_nan_with_zero, subsample_evenly
from stationcast.numerics.folds import FOLD_COUNT, Folds
from stationcast.numerics.ridge import RidgePath, fit_ridge_cv
from stationcast.numerics.var_filter import VarProcess
from stationcast.numerics.var_imputer import constrain_spectral_radius

RIDGE_STRENGTHS = 10.0 ** np.arange(-3.5, 2.1, 0.5)


_get_pair_indices = cache(np.triu_indices)


class FeatureMatrix(NamedTuple):
    """Time × feature values, and the prior scale of each feature's coefficient."""

    values: Array
    prior_scales: Array


def _build_interaction_terms(feature_config: FeatureConfig, anomalies: Array) -> Array:
    """Return the products of each pair of clipped channels, with the squares centered."""
    factors = anomalies.clip(
        -feature_config.max_interaction_anomaly, feature_config.max_interaction_anomaly
    )
    left_indices, right_indices = _get_pair_indices(factors.shape[1])
    return factors[:, left_indices] * factors[:, right_indices] - (
        left_indices == right_indices
    ) * np.float32(feature_config.clipped_mean_square)


def build_linear_features(
    feature_config: FeatureConfig, lag_features: LagFeatures, grid: Grid
) -> FeatureMatrix:
    """Build the direct regression's features: lags, averages, diurnal terms and interactions."""
    current_values = lag_features.lagged_values[:, :1]
    row_count = grid.length
    calendar_dependent = np.concatenate(
        [current_values, current_values - lag_features.moving_averages[:, :1]], axis=1
    ).reshape(row_count, -1)
    groups = [
        (current_values, 1.0),
        (lag_features.lagged_values[:, 1:] - lag_features.lagged_values[:, :-1], 0.7),
        (lag_features.moving_averages[:, : feature_config.moving_average_count], 0.35),
        (lag_features.diurnal_components, 1.2),
        (calendar_dependent[:, None] * feature_config.build_calendar_terms(grid)[:, :, None], 0.3),
    ]
    if feature_config.interaction_channel_count:
        groups.append(
            (
                _build_interaction_terms(
                    feature_config, current_values[:, 0, : feature_config.interaction_channel_count]
                ),
                0.25,
            )
        )
    blocks = [block.reshape(row_count, block[0].size) for block, _ in groups]
    prior_scales = np.repeat(
        [prior_scale for _, prior_scale in groups], [block.shape[1] for block in blocks]
    )
    return FeatureMatrix(np.concatenate(blocks, axis=1), prior_scales)


def fit_iterated_var(
    spec: ForecastSpec, leads: Array, lag_features: LagFeatures, values: Array, folds: Folds
) -> tuple[Array, Array]:
    """Fit a one-step VAR and iterate it to `leads`. On few rows this beats `fit_direct_ridge`.

    Return its feature × output weights on the lagged values, and its out-of-fold forecasts as time
    × lead × target.
    """
    row_count, lag_count, channel_count = lag_features.lagged_values.shape
    lagged_values = lag_features.lagged_values.reshape(row_count, -1)
    row_indices = subsample_evenly(np.flatnonzero(~np.isnan(values[:-1]).all(axis=1)), 20_000)
    design = np.column_stack([np.ones(len(row_indices)), lagged_values[row_indices]])
    penalty = np.r_[1e6, np.repeat(np.arange(1, lag_count + 1) ** 4, channel_count)]
    fit = fit_ridge_cv(design, values[row_indices + 1], folds.fold_ids[row_indices], penalty)

    def compute_lead_weights(coefficients: Array) -> Array:
        process = VarProcess(constrain_spectral_radius(coefficients[1:].T), np.eye(channel_count))
        weights = process.compute_forecast_weights(spec.horizon)[leads - 1][:, spec.target_channels]
        return weights.reshape(-1, lag_count * channel_count).T.astype("f4")

    out_of_fold = np.empty((row_count, len(leads) * len(spec.target_channels)), "f4")
    for fold, coefficients in enumerate(fit.fold_coefficients):
        out_of_fold[folds.fold_ids == fold] = lagged_values[
            folds.fold_ids == fold
        ] @ compute_lead_weights(coefficients)
    return compute_lead_weights(fit.coefficients), out_of_fold.reshape(row_count, len(leads), -1)


def fit_direct_ridge(
    features: FeatureMatrix, targets: Array, usable_mask: Array, folds: Folds
) -> tuple[Array, Array]:
    """Fit a ridge regression for each lead, averaged over `RIDGE_STRENGTHS` by their errors.

    `targets` is time × lead × channel. Return the feature × output coefficients, and out-of-fold
    predictions that are shaped like `targets`.
    """
    row_count, lead_count, channel_count = targets.shape
    row_indices = np.flatnonzero(usable_mask)
    scale = features.prior_scales.astype("f4")
    x = features.values * scale
    y = fill_nan_with_zero(targets).reshape(row_count, -1)

    def compute_moments(row_mask: Array) -> tuple[Array, Array]:
        selected_x = x[row_mask & usable_mask]
        return (selected_x.T @ selected_x).astype(float), (
            selected_x.T @ y[row_mask & usable_mask]
        ).astype(float)

    fold_moments = [compute_moments(folds.fold_ids == fold) for fold in range(FOLD_COUNT)]
    gram, cross = (np.sum(moments, axis=0) for moments in zip(*fold_moments))
    penalties = RIDGE_STRENGTHS * len(row_indices)
    errors = np.zeros((len(penalties), y.shape[1]))
    paths = []
    for fold, (fold_gram, fold_cross) in enumerate(fold_moments):
        buffer_gram, buffer_cross = compute_moments(
            ~folds.get_training_origin_mask(fold) & (folds.fold_ids != fold)
        )
        path = RidgePath.from_moments(
            gram - fold_gram - buffer_gram, cross - fold_cross - buffer_cross, penalties
        )
        errors = errors + path.compute_errors(fold_gram, fold_cross)
        paths.append(path)
    strength_weights = _compute_strength_weights(
        np.reshape(errors, (-1, lead_count, channel_count)),
        (y[row_indices] ** 2).sum(axis=0),
        len(row_indices),
    )
    out_of_fold = np.empty_like(y)
    for fold, path in enumerate(paths):
        row_mask = folds.fold_ids == fold
        out_of_fold[row_mask] = x[row_mask] @ path.average_coefficients(strength_weights).astype(
            "f4"
        )
    path = RidgePath.from_moments(gram, cross, penalties)
    coefficients = scale[:, None] * path.average_coefficients(strength_weights)
    return coefficients.astype("f4"), out_of_fold.reshape(targets.shape)


def _compute_strength_weights(errors: Array, sums_of_squares: Array, row_count: int) -> Array:
    """Return strength × output softmax weights, from `errors` smoothed across nearby leads."""
    strength_count, lead_count, channel_count = errors.shape
    relative_errors = errors / (sums_of_squares.reshape(lead_count, channel_count) + 1e-9)
    kernel = 0.5 ** np.abs(np.subtract.outer(np.arange(lead_count), np.arange(lead_count)))
    relative_errors = (kernel / kernel.sum(axis=1, keepdims=True)) @ relative_errors
    weights = np.exp((relative_errors.min(axis=0) - relative_errors) * min(row_count, 4000) / 4)
    return (weights / weights.sum(axis=0)).reshape(strength_count, -1)
