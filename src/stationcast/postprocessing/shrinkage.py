"""Shrinkage of a model fitted to a short record toward the adaptive climatology's forecast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stationcast.models.base import Prediction
from stationcast.numerics.arrays import Array, compute_nanmean, fill_nan_with_zero
from stationcast.preprocessing.anomalies import ClimatologyAdjustment
from stationcast.preprocessing.standardization import AnomalyTransformer

# The mean and standard deviation of the Gaussian prior on the model's weight.
_PRIOR_MODEL_WEIGHT = 0.3
_PRIOR_MODEL_WEIGHT_STD = 0.2
_LOG_LEAD_BANDWIDTH = 0.7  # of the Gaussian kernel that pools samples over log(lead)


def predict_from_prior(
    transformers: Sequence[AnomalyTransformer], adjustment: ClimatologyAdjustment, phases: Array
) -> Array:
    """Return `adjustment.prior_forecast` as standardised anomalies, at the target `phases`."""
    station_count, *_, target_count = adjustment.prior_forecast.shape
    stds = np.stack(
        [
            transformer.climatology.compute_mean_and_std(phases)[1][..., :target_count]
            for transformer in transformers[:station_count]
        ]
    )
    return adjustment.prior_forecast / (stds * adjustment.std_ratio)


@dataclass(frozen=True)
class Shrinkage:
    """Weights and scales, as station × lead × target."""

    model_weights: Array  # the prior forecast has the remaining weight
    prior_scales: Array  # of the prior forecast

    def shrink_prediction(
        self, prediction: Prediction, prior_location: Array, observation_ages: Array
    ) -> Prediction:
        """Blend `prediction` with the prior. `observation_ages` is station × origin × target."""
        weights = self.model_weights[:, None]
        horizon = self.model_weights.shape[1]
        # The age of the last observation adds to the effective lead.
        lead_indices = np.minimum(
            observation_ages[:, :, None] + np.arange(horizon)[:, None], horizon - 1
        )
        prior_scales = np.take_along_axis(self.prior_scales[:, None], lead_indices, axis=2)
        prior_scales = np.where(
            observation_ages[:, :, None] >= horizon, np.maximum(prior_scales, 1), prior_scales
        )

        def blend_values(model_values: Array, prior_values: Array) -> Array:
            return prior_values + weights * (model_values - prior_values)

        base_location = (
            None
            if prediction.base_location is None
            else blend_values(prediction.base_location, prior_location)
        )
        return Prediction(
            blend_values(prediction.location, prior_location),
            blend_values(prediction.scale, prior_scales),
            base_location,
        )


def fit_model_weights(
    location: Array,
    prior_location: Array,
    observed_anomalies: Array,
    origin_spacing: float,
    prior_weight: Array,
) -> Array:
    """Fit station × lead × target weights to out-of-fold forecasts `origin_spacing` rows apart.

    `prior_weight` is station × target. Where it is 0, the model's weight is 1.
    """
    prior_errors = observed_anomalies - prior_location
    increments = np.where(np.isnan(prior_errors), 0, location - prior_location)
    leads = np.arange(1, observed_anomalies.shape[2] + 1)
    # Overlapping forecasts are not independent samples.
    precision = np.minimum(origin_spacing / leads, 1)[:, None] / compute_nanmean(
        prior_errors**2 + 1e-9, 1, default=1
    )
    lead_kernel = np.exp(-0.5 * (np.log(leads[:, None] / leads) / _LOG_LEAD_BANDWIDTH) ** 2) / leads
    lead_kernel /= lead_kernel.sum(axis=1, keepdims=True)
    cross_products = lead_kernel @ (
        precision * (increments * fill_nan_with_zero(prior_errors)).sum(axis=1)
    )
    squared_increments = lead_kernel @ (precision * (increments**2).sum(axis=1))
    weights = (cross_products + _PRIOR_MODEL_WEIGHT / _PRIOR_MODEL_WEIGHT_STD**2) / (
        squared_increments + 1 / _PRIOR_MODEL_WEIGHT_STD**2
    )
    return 1 - prior_weight[:, None] * (1 - weights.clip(0, 1))
