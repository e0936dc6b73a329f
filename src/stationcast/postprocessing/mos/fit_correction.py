"""Fit the correction of the prior guided forecast: a regression per channel, then an MLP."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data.observations import Observations
from stationcast.models.base import Prediction, ValidationSplit
from stationcast.numerics.arrays import Array, compute_nanmean, has_any_value, select_at_leads
from stationcast.numerics.folds import FOLD_COUNT
from stationcast.postprocessing.location_scale import LocationScaleForecast
from stationcast.postprocessing.mos.mlp import MlpConfig, MlpEnsemble
from stationcast.postprocessing.mos.model import MosModel, MosTargets
from stationcast.postprocessing.mos.predictors import NwpForecast, Predictors
from stationcast.postprocessing.mos.regression import (
    LinearCorrection,
    TimeFeatures,
    build_nwp_features,
    fit_linear_correction,
)
from stationcast.postprocessing.mos.residual_model import ResidualForecast
from stationcast.preprocessing.standardization import AnomalyTransformer
from stationcast.utils.threads import map_in_threads

_MIN_MLP_TRAINING_DAYS = 15
_PRIOR_MLP_WEIGHT = 0.4
_MLP_WEIGHT_PRIOR_DAYS = 35
# The reduction in squared error that a channel without a matching NWP column must achieve.
_MIN_RELATIVE_IMPROVEMENT = 0.01


class MosTrainingSamples(NamedTuple):
    """Arrays are station × origin × lead × channel, unless they say otherwise."""

    predictors: Predictors
    nwp_features: Array  # … × term, from `build_nwp_features`
    time_features: TimeFeatures
    seasonal_level: Array  # the climatological mean relative to its yearly mean, standardised
    # NaN where there is no guidance
    observed_anomalies: Array
    climatological_std: Array  # the divisor of `observed_anomalies`
    brightness: Array  # from `_compute_brightness`
    fold_ids: Array  # each origin's fold


def _compute_brightness(transformer: AnomalyTransformer, phases: Array) -> Array:
    """Return … × channel error weights: the clear-sky brightness for radiation, and otherwise 1."""
    ones = np.ones(phases.shape[:-1])
    brightness = [
        ones if clear_sky is None else clear_sky.compute_brightness(phases)
        for clear_sky in transformer.clear_sky_models
    ]
    return np.stack(brightness, axis=-1)[..., transformer.variable_indices]


def build_training_samples(
    mos_model: MosModel,
    targets: MosTargets,
    training: Observations,
    validation: ValidationSplit,
    nwp_forecast: NwpForecast,
    residual_forecast: ResidualForecast,
    unguided: LocationScaleForecast,
) -> MosTrainingSamples:
    """Pair the predictors at each validation origin with the observed anomalies."""
    grid = training.grid
    origins = validation.origins
    leads = mos_model.residual_model.spec.leads
    predictors, time_features, seasonal_level = mos_model.build_predictors(
        targets, nwp_forecast, residual_forecast, unguided, grid, origins
    )
    phases = grid.compute_phases(origins[:, None] + leads)
    mean, std = targets.compute_adaptive_mean_and_std(phases, unguided)
    transformed = np.stack(
        [
            select_at_leads(station_values, origins, leads)
            for station_values in targets.transform_observations(training)
        ]
    )
    return MosTrainingSamples(
        predictors=predictors,
        nwp_features=build_nwp_features(predictors, mos_model.covariate_scaler),
        time_features=time_features,
        seasonal_level=seasonal_level,
        observed_anomalies=np.where(
            mos_model.get_guided_mask(predictors), (transformed - mean) / std, np.nan
        ),
        climatological_std=std,
        brightness=np.stack(
            [_compute_brightness(transformer, phases) for transformer in targets.transformers]
        ),
        fold_ids=validation.folds.fold_ids[origins],
    )


def _fit_regressions(
    samples: MosTrainingSamples, training_days: float, is_subdaily: bool
) -> tuple[tuple[LinearCorrection, ...], Prediction]:
    """Fit each channel's regression. Also return the out-of-fold forecasts."""
    predictors = samples.predictors
    time_features = samples.time_features

    def fit_channel(channel_index: int) -> tuple[LinearCorrection, Array]:
        observed = samples.observed_anomalies[..., channel_index]
        brightness = samples.brightness[..., channel_index]
        if has_any_value(observed, (0, 2)).sum() < 2 * FOLD_COUNT:
            return LinearCorrection.from_prior(), predictors.prior_location[..., channel_index]
        return fit_linear_correction(
            predictors,
            samples.nwp_features,
            time_features,
            channel_index,
            observed,
            brightness,
            samples.fold_ids,
            training_days,
            is_subdaily,
        )

    corrections, locations = zip(
        *map_in_threads(fit_channel, range(samples.observed_anomalies.shape[3]))
    )
    scales = [
        correction.predict_scale(predictors, time_features, channel_index)
        for channel_index, correction in enumerate(corrections)
    ]
    return corrections, Prediction(np.stack(locations, axis=-1), np.stack(scales, axis=-1))


def _compute_loss_weights(samples: MosTrainingSamples, scale: Array) -> Array:
    """Convert `scale` to transformed units, relative to its mean over the training samples."""
    error_sizes = samples.brightness * scale * samples.climatological_std
    mean_size = compute_nanmean(
        np.where(np.isnan(samples.observed_anomalies), np.nan, error_sizes), (0, 1, 2), default=1
    )
    return error_sizes / (mean_size + 1e-12)


def _fit_blend_weights(
    shifts: Array, errors: Array, loss_weights: Array, training_days: float
) -> Array:
    """Fit each channel's weight on `shifts` to `errors`, by weighted least squares.

    The estimate is noisy when `training_days` is small, so it is shrunk toward a prior.
    """
    cross_products = np.nansum(loss_weights * shifts * errors, axis=(0, 1, 2))
    squared_shifts = np.nansum(loss_weights * shifts**2 * ~np.isnan(errors), axis=(0, 1, 2))
    least_squares_weights = np.clip(cross_products / (squared_shifts + 1e-9), 0, 1)
    sample_weight = training_days / (training_days + _MLP_WEIGHT_PRIOR_DAYS)
    return np.where(
        squared_shifts > 0,
        sample_weight * least_squares_weights + (1 - sample_weight) * _PRIOR_MLP_WEIGHT,
        0,
    )


def _fit_mlp(
    samples: MosTrainingSamples,
    linear: Prediction,
    is_rain: Array,
    source_count: int,
    training_days: float,
    seed: int,
) -> tuple[MlpEnsemble, Prediction]:
    """Fit the MLP. Also return its out-of-fold blend with the `linear` forecasts."""
    from stationcast.postprocessing.mos.mlp_training import train_mlp

    observed = samples.observed_anomalies
    prior_location = samples.predictors.prior_location
    channel_count = samples.observed_anomalies.shape[3]
    config = MlpConfig()
    inputs = config.build_inputs(
        samples.predictors,
        samples.nwp_features,
        samples.time_features,
        samples.seasonal_level,
        source_count,
    )
    targets = (observed - prior_location) / linear.scale
    loss_weights = _compute_loss_weights(samples, linear.scale)
    fold_ids = np.broadcast_to(samples.fold_ids[:, None], observed.shape[:3]).ravel()
    is_observed = has_any_value(targets, 3).ravel()
    x, y, weights = (
        array.reshape(len(is_observed), -1)[is_observed]
        for array in (inputs, targets, loss_weights)
    )
    layers = train_mlp(x, y, weights, is_rain, fold_ids[is_observed], config.max_log_scale, seed)
    mlp = MlpEnsemble(layers, np.ones(channel_count), source_count, config)

    outputs = mlp.predict_members(inputs)[fold_ids, np.arange(len(fold_ids))]
    shifts = (
        outputs[:, :channel_count].reshape(observed.shape)
        + (prior_location - linear.location) / linear.scale
    )
    blend_weights = _fit_blend_weights(
        shifts, (observed - linear.location) / linear.scale, loss_weights, training_days
    )
    blended = replace(mlp, blend_weights=blend_weights).apply_correction(
        prior_location, linear.location, linear.scale, outputs
    )
    # The ensemble mean has less variance than one member, so it gets a larger weight.
    return replace(mlp, blend_weights=np.minimum(1.3 * blend_weights, 0.8)), Prediction(*blended)


def fit_mos_corrections(
    mos_model: MosModel,
    targets: MosTargets,
    samples: MosTrainingSamples,
    unguided: LocationScaleForecast,
    training_days: float,
    is_subdaily: bool,
    mlp_seed: int | None,
) -> tuple[MosModel, LocationScaleForecast]:
    """Return `mos_model` with fitted corrections, and its out-of-fold forecast.

    `training_days` is the duration of the `samples`. If `mlp_seed` is None, no MLP is fitted.
    """
    corrections, out_of_fold = _fit_regressions(samples, training_days, is_subdaily)
    mlp = None
    has_every_fold = (
        len(set(samples.fold_ids[has_any_value(samples.observed_anomalies, (0, 2, 3))]))
        == FOLD_COUNT
    )
    if mlp_seed is not None and training_days >= _MIN_MLP_TRAINING_DAYS and has_every_fold:
        source_count = len(mos_model.variable_mapping.sources)
        mlp, out_of_fold = _fit_mlp(
            samples,
            out_of_fold,
            targets.channel_masks.is_intermittent,
            source_count,
            training_days,
            mlp_seed,
        )

    guided_error, unguided_error = (
        np.nansum(
            (samples.brightness * (samples.observed_anomalies - location)) ** 2, axis=(0, 1, 2)
        )
        for location in (out_of_fold.location, unguided.location)
    )
    covariate_only_mask = mos_model.covariate_only_mask & (
        guided_error < (1 - _MIN_RELATIVE_IMPROVEMENT) * unguided_error
    )
    mos_model = replace(
        mos_model, corrections=corrections, mlp=mlp, covariate_only_mask=covariate_only_mask
    )
    location = np.where(mos_model.get_guided_mask(samples.predictors), out_of_fold.location, np.nan)
    return mos_model, replace(
        unguided,
        location=location,
        scale=out_of_fold.scale,
        observation_ages=0 * unguided.observation_ages,
    )
