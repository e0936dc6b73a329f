"""The predictors of the MOS regression, and the prior guided forecast that needs no training.

Predictors are standardised anomalies from the station's adaptive climatology.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.models.base import Prediction
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.postprocessing.mos.residual_model import UNOBSERVED_AGE, ResidualForecast


class NwpForecast(NamedTuple):
    """The multi-model mean, as station × origin × lead × channel, in transformed units."""

    mean: Array
    previous_day_mean: Array  # from the runs that were available one day earlier
    deviations: Array  # station × source × …
    ensemble_spread: Array
    run_age_days: Array
    covariates: Array  # … × covariate
    raw_guidance: Array  # … × variable: the sources' unweighted mean, in the variables' units


class Predictors(NamedTuple):
    """Arrays are station × origin × lead × channel. The last three are NaN without guidance."""

    unguided_location: Array  # the forecast from observations alone
    prior_location: Array  # the guided forecast before any regression
    prior_scale: Array
    # the guidance smoothed over leads, minus the guidance
    smoothing_increment: Array
    previous_day_difference: Array
    persistent_bias: Array
    transient_bias: Array
    model_increment: Array  # the residual model's forecast minus `transient_bias`
    run_age_days: Array
    residual_autocorrelation: Array  # between the latest residual and that at the target time
    deviations: Array  # with source on a last axis
    nwp_anomaly: Array  # the bias-corrected guidance
    ensemble_spread: Array  # relative to `prior_scale`
    covariates: Array  # … × covariate, not standardised


def smooth_over_leads(values: Array, bandwidth: float) -> Array:
    """Apply a Gaussian kernel of `bandwidth` steps along axis −2, preserving NaN."""
    leads = np.arange(values.shape[-2])
    weights = np.exp(-0.5 * ((leads[:, None] - leads) / bandwidth) ** 2).astype("f4")
    smoothed = weights @ fill_nan_with_zero(values) / np.maximum(weights @ ~np.isnan(values), 1e-9)
    return np.where(np.isnan(values), np.nan, smoothed)


@dataclass(frozen=True)
class MosPrior:
    """The weighting of guidance against the unguided forecast, before any fit at the station."""

    half_weight_age_days: float = 9.0  # the run age at which the guidance has weight 0.5
    age_exponent: float = 2.5
    # per day of run age, in standardised anomalies
    daily_error_growth: float = 0.08
    bias_std: float = 0.35  # in standardised anomalies, before any residual is observed
    unguided_odds: float = 0.25  # of the unguided forecast, when both have the same scale
    rain_bandwidth_hours: float = 1.0  # the typical timing error of a shower
    smoothing_bandwidth_hours: float = 3.0
    min_rain_bandwidth_steps: float = 0.5  # at or below it, rain is not smoothed
    min_smoothing_bandwidth_steps: float = 1.0
    odds_exponent: float = 6.0  # on the ratio of the guided scale to the unguided scale
    max_scale_ratio: float = 1.1  # of the guided scale to the unguided scale

    def build_predictors(
        self,
        nwp_forecast: NwpForecast,
        residual_forecast: ResidualForecast,
        unguided: Prediction,
        climatological_mean: Array,
        climatological_std: Array,
        channel_masks: ChannelMasks,
        residual_forecast_std: Array,
        step_seconds: int,
    ) -> Predictors:
        """Combine the NWP, residual and unguided forecasts.

        `residual_forecast_std` is lead × channel: the residual forecast's relative error, from 0 to
        1.
        """
        persistent_bias = residual_forecast.persistent_bias * channel_masks.is_additive
        transient_bias = residual_forecast.transient_bias * channel_masks.is_additive
        nwp_anomaly = (
            nwp_forecast.mean + persistent_bias - climatological_mean
        ) / climatological_std
        has_no_residual = (residual_forecast.residual_ages >= UNOBSERVED_AGE)[:, :, None]
        # Without residuals, take the barometer's offset from the unguided forecast's first lead.
        nwp_anomaly += np.where(
            has_no_residual & channel_masks.is_pressure,
            (fill_nan_with_zero(unguided.location - nwp_anomaly) * climatological_std)[:, :, :1]
            / climatological_std,
            0,
        )

        lead_indices = np.minimum(
            residual_forecast.residual_ages[:, :, None]
            + np.arange(len(residual_forecast_std))[:, None],
            len(residual_forecast_std),
        )
        relative_std = np.take_along_axis(
            np.vstack([residual_forecast_std, np.ones_like(residual_forecast_std[:1])])[None, None],
            lead_indices,
            2,
        )
        guided_scale = np.hypot(
            residual_forecast.std / climatological_std,
            has_no_residual * self.bias_std * ~channel_masks.is_pressure,
        )
        guided_scale = relative_std * np.hypot(
            guided_scale, self.daily_error_growth * nwp_forecast.run_age_days
        )
        nwp_weight = 1 / (
            1 + (nwp_forecast.run_age_days / self.half_weight_age_days) ** self.age_exponent
        )
        # Favour the unguided forecast only where its scale is much smaller, as at the first leads.
        nwp_weight = nwp_weight / (
            1
            + self.unguided_odds
            * (guided_scale / unguided.scale) ** self.odds_exponent
            * ~channel_masks.is_intermittent
            * ~has_no_residual
        )
        nwp_weight = np.where(np.isnan(nwp_anomaly), 0, nwp_weight)
        prior_location = unguided.location + nwp_weight * fill_nan_with_zero(
            nwp_anomaly + transient_bias / climatological_std - unguided.location
        )
        prior_scale = unguided.scale + nwp_weight * (
            np.minimum(guided_scale, self.max_scale_ratio * unguided.scale) - unguided.scale
        )

        bandwidth = max(
            self.smoothing_bandwidth_hours * 3600 / step_seconds, self.min_smoothing_bandwidth_steps
        )
        predictors = Predictors(
            unguided_location=unguided.location,
            prior_location=prior_location,
            prior_scale=prior_scale,
            smoothing_increment=fill_nan_with_zero(
                smooth_over_leads(nwp_anomaly, bandwidth) - nwp_anomaly
            ),
            previous_day_difference=fill_nan_with_zero(
                (nwp_forecast.previous_day_mean - nwp_forecast.mean) / climatological_std
            ),
            persistent_bias=residual_forecast.persistent_bias / climatological_std,
            transient_bias=residual_forecast.transient_bias / climatological_std,
            model_increment=(residual_forecast.model_forecast - residual_forecast.transient_bias)
            / climatological_std,
            run_age_days=nwp_forecast.run_age_days,
            residual_autocorrelation=np.sqrt(1 - relative_std**2),
            deviations=np.moveaxis(nwp_forecast.deviations, 1, -1) / climatological_std[..., None],
            nwp_anomaly=nwp_anomaly,
            ensemble_spread=nwp_forecast.ensemble_spread / climatological_std / prior_scale,
            covariates=nwp_forecast.covariates,
        )
        # Single precision halves the cost of the hundreds of features built from these.
        return Predictors(*(array.astype("f4") for array in predictors))


class ChannelMasks(NamedTuple):
    """Boolean arrays with one value per channel."""

    is_additive: Array  # whether a bias can be added to it
    is_pressure: Array
    is_intermittent: Array
