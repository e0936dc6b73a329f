"""The linear correction of the prior guided forecast's location, and a model of its scale."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array, compute_nanmean, fill_nan_with_zero
from stationcast.numerics.ridge import fit_gamma_regression_cv, fit_ridge_cv
from stationcast.postprocessing.mos.predictors import Predictors, smooth_over_leads

_RELATIVE_RIDGE_STRENGTHS = np.array([0.25, 1, 4, 16, 64])  # multiples of the prior's strength
_COEFFICIENT_PRIOR_DAYS = {False: 72, True: 18}  # by `Grid.is_subdaily`
_STD_TO_MAE_RATIO = 1.3  # of the logistic distribution
_SCALE_PRIOR_DAYS = 10
# On `_build_scale_terms`: the prior scale grows as the fourth root of the ensemble spread.
_PRIOR_SCALE_COEFFICIENTS = np.array([0, 0.25, 0, 0, 0, 0, 0, 0])


@dataclass(frozen=True)
class RegressionConfig:
    """The constants that the coefficients depend on. They are saved with the coefficients."""

    # Limits on the location's predictors, in standardised anomalies
    max_transient_bias: float = 3.0
    max_unguided_anomaly: float = 5.0

    # The scale's predictors
    reference_ensemble_spread: float = 0.7  # relative to the prior scale
    spread_log_offset: float = 1.3  # keeps the logarithm finite at zero spread
    max_guidance_change: float = 2.0  # in standardised anomalies
    max_run_age_days: float = 10.0
    reference_run_age_days: float = 4.0

    # Limits on the logarithm of the factor on the prior scale
    min_log_scale: float = -3.0
    max_log_scale: float = 2.0


class TimeFeatures(NamedTuple):
    """Regressors for the target time, as origin × lead × term."""

    lead_terms: Array  # an intercept, an exponential decay, and a linear trend over the leads
    calendar_terms: Array  # daily and yearly harmonics


@dataclass(frozen=True)
class CovariateScaler:
    """Standardises the NWP columns that match no target variable."""

    mean: Array
    std: Array
    saturation_limit: float = 1.5  # in standard deviations: the asymptote in `build_nwp_features`

    @classmethod
    def fit(cls, covariates: Array) -> CovariateScaler:
        mean = compute_nanmean(covariates, (0, 1, 2), default=0)
        std = np.sqrt(compute_nanmean((covariates - mean) ** 2, (0, 1, 2), default=0))
        return cls(mean, np.where(std > 1e-6 * np.abs(mean) + 1e-12, std, np.inf))

    def transform(self, covariates: Array) -> Array:
        return fill_nan_with_zero((covariates - self.mean) / self.std)


def build_nwp_features(predictors: Predictors, covariate_scaler: CovariateScaler) -> Array:
    """Return the guided channels and the covariates, as station × origin × lead × term.

    Each saturates, because a coefficient fitted to a few weeks does not extrapolate to another
    season's values.
    """
    parts = (
        fill_nan_with_zero(predictors.nwp_anomaly),
        covariate_scaler.transform(predictors.covariates),
    )
    features = np.concatenate(parts, axis=-1, dtype="f4")
    return np.asarray(
        covariate_scaler.saturation_limit * np.tanh(features / covariate_scaler.saturation_limit)
    )


def _build_interaction_terms(left: Array, right: Array) -> Array:
    return (left[..., :, None] * right[..., None, :]).reshape(*left.shape[:-1], -1)


class _FeatureGroup(NamedTuple):
    """Regression terms, with the Gaussian prior on each of their coefficients."""

    terms: Array
    prior_std: float
    prior_mean: float = 0.0


def _build_feature_groups(
    config: RegressionConfig,
    predictors: Predictors,
    nwp_features: Array,
    time_features: TimeFeatures,
    channel_index: int,
    source_count: int,
) -> list[_FeatureGroup]:
    """Return one channel's regression terms, each as station × origin × lead × term."""
    channel = np.s_[..., channel_index, None]
    nwp_anomaly = fill_nan_with_zero(predictors.nwp_anomaly[channel])
    autocorrelation = predictors.residual_autocorrelation[channel]
    ones = np.ones_like(nwp_anomaly)
    unguided_increment = predictors.unguided_location[channel] - predictors.prior_location[channel]
    residual_terms = np.concatenate(
        [
            predictors.persistent_bias[channel],
            predictors.transient_bias[channel],
            predictors.model_increment[channel],
        ],
        axis=-1,
    )
    forecast_terms = np.concatenate(
        [nwp_anomaly, unguided_increment, predictors.previous_day_difference[channel]], axis=-1
    )

    def remove_persistence(terms: Array) -> Array:
        """Subtract the part of their effect that the latest residual already contains."""
        return terms - autocorrelation * terms[:, :, :1]

    groups = [
        _FeatureGroup(remove_persistence(ones), 0.3),
        _FeatureGroup(ones * time_features.lead_terms[..., 1:], 0.1),
        _FeatureGroup(remove_persistence(ones * time_features.calendar_terms), 0.15),
        _FeatureGroup(remove_persistence(forecast_terms), 1.0),
        # The prior mean allows for NWP timing errors.
        _FeatureGroup(
            remove_persistence(predictors.smoothing_increment[channel]), 1.0, prior_mean=0.5
        ),
        _FeatureGroup(residual_terms[..., :2] * (1 - autocorrelation), 1.0),
        _FeatureGroup(residual_terms[..., 2:] * (1 - autocorrelation), 1.0, prior_mean=0.3),
        _FeatureGroup(residual_terms[..., 2:] * autocorrelation, 0.7, prior_mean=0.5),
        _FeatureGroup(
            np.concatenate([unguided_increment, predictors.transient_bias[channel]], axis=-1)
            * autocorrelation,
            0.7,
        ),
        _FeatureGroup(
            np.concatenate(
                [forecast_terms, predictors.smoothing_increment[channel], residual_terms], axis=-1
            )
            * time_features.lead_terms[..., 2:],
            0.5,
        ),
        _FeatureGroup(remove_persistence(nwp_anomaly * time_features.calendar_terms), 0.4),
        _FeatureGroup(
            remove_persistence(predictors.deviations[..., channel_index, :source_count]), 0.6
        ),
        _FeatureGroup(remove_persistence(nwp_features), 0.25),
        _FeatureGroup(remove_persistence(predictors.smoothing_increment), 0.2),
        _FeatureGroup(
            remove_persistence(
                _build_interaction_terms(nwp_features, time_features.calendar_terms)
            ),
            0.2,
        ),
        _FeatureGroup(
            predictors.transient_bias.clip(-config.max_transient_bias, config.max_transient_bias),
            0.15,
        ),
        _FeatureGroup(
            remove_persistence(
                np.minimum(predictors.unguided_location, config.max_unguided_anomaly)
            ),
            0.15,
        ),
    ]
    if len(nwp_anomaly) > 1:
        station_terms = np.concatenate([nwp_features, residual_terms], axis=-1)
        groups.append(_FeatureGroup(station_terms - station_terms.mean(axis=0), 0.3))
    return groups


def _concat_feature_groups(groups: list[_FeatureGroup]) -> Array:
    return np.concatenate([group.terms for group in groups], axis=-1, dtype="f4")


def _build_scale_terms(
    config: RegressionConfig,
    predictors: Predictors,
    time_features: TimeFeatures,
    channel_index: int,
) -> Array:
    relative_spread = (
        predictors.ensemble_spread[..., channel_index] / config.reference_ensemble_spread
    )
    offset = config.spread_log_offset
    log_spread = np.log(fill_nan_with_zero(relative_spread - 1) + offset) - np.log(offset)
    ones = np.ones((*log_spread.shape, 1))
    log_scale = np.log(predictors.prior_scale[..., channel_index])
    guidance_change = np.minimum(
        np.abs(predictors.smoothing_increment[..., channel_index])
        + np.abs(predictors.previous_day_difference[..., channel_index]),
        config.max_guidance_change,
    )
    channel_terms = [
        log_spread,
        log_spread * time_features.lead_terms[..., 1],
        np.minimum(predictors.run_age_days[..., channel_index], config.max_run_age_days)
        / config.reference_run_age_days,
        log_scale,
        guidance_change,
    ]
    return np.concatenate(
        [ones, np.stack(channel_terms, axis=-1), ones * time_features.lead_terms[..., 1:]], axis=-1
    )


@dataclass(frozen=True)
class LinearCorrection:
    """One channel's regression. `location_coefficients` is station × term, or empty if unfitted."""

    location_coefficients: Array
    scale_coefficients: Array  # of the logarithm of a factor on the prior scale
    source_count: int  # the number of NWP sources at the time of the fit
    config: RegressionConfig

    @classmethod
    def from_prior(cls) -> LinearCorrection:
        return cls(np.empty((0, 0)), _PRIOR_SCALE_COEFFICIENTS, 0, RegressionConfig())

    def predict(
        self,
        predictors: Predictors,
        nwp_features: Array,
        time_features: TimeFeatures,
        channel_index: int,
    ) -> tuple[Array, Array]:
        """Return the location and the scale, as station × origin × lead."""
        location = predictors.prior_location[..., channel_index]
        if len(self.location_coefficients):
            terms = _concat_feature_groups(
                _build_feature_groups(
                    self.config,
                    predictors,
                    nwp_features,
                    time_features,
                    channel_index,
                    self.source_count,
                )
            )
            location = location + np.einsum(
                "solk,sk->sol", terms, self.location_coefficients.astype("f4")
            )
        return location, self.predict_scale(predictors, time_features, channel_index)

    def predict_scale(
        self, predictors: Predictors, time_features: TimeFeatures, channel_index: int
    ) -> Array:
        terms = _build_scale_terms(self.config, predictors, time_features, channel_index)
        log_factor = np.clip(
            terms @ self.scale_coefficients, self.config.min_log_scale, self.config.max_log_scale
        )
        return predictors.prior_scale[..., channel_index] * np.exp(log_factor)


def _fit_ridge(
    x: Array, y: Array, fold_ids: Array, prior_stds: Array, strength: float
) -> tuple[Array, Array]:
    """Return the coefficients, and the out-of-fold predictions."""
    fit = fit_ridge_cv(
        x, y[:, None], fold_ids, 1 / prior_stds**2, _RELATIVE_RIDGE_STRENGTHS * strength
    )
    return fit.coefficients[:, 0], np.einsum(
        "nk,nk->n", x, fit.fold_coefficients[fold_ids, :, 0].astype("f4")
    )


def _compute_sample_weights(residuals: Array, brightness: Array) -> tuple[Array, float]:
    """Return weights by brightness and by each lead's inverse RMSE, and the mean RMSE."""
    lead_rmse = np.sqrt(compute_nanmean(residuals**2, (0, 1), default=1)) + 1e-6
    weights = lead_rmse.mean() / smooth_over_leads(lead_rmse[:, None], 1)[:, 0]
    weights = weights * np.sqrt((brightness + 0.01) / brightness[~np.isnan(residuals)].mean())
    return weights.astype("f4"), float(lead_rmse.mean())


def _estimate_effective_station_count(errors: Array) -> float:
    """Return the equivalent number of independent stations, given their correlated `errors`."""
    shared_variance = compute_nanmean(compute_nanmean(errors, 0) ** 2)
    return float(np.clip(compute_nanmean(errors**2) / (shared_variance + 1e-12), 1, len(errors)))


def _fit_scale(terms: Array, errors: Array, fold_ids: Array, training_days: float) -> Array:
    """Fit the scale coefficients to `errors`, which are relative to the prior scale."""
    scale_ratios = np.abs(errors) * _STD_TO_MAE_RATIO / np.exp(terms @ _PRIOR_SCALE_COEFFICIENTS)
    coefficient_update = fit_gamma_regression_cv(
        terms, scale_ratios, fold_ids, np.r_[0, np.ones(terms.shape[1] - 1)]
    )
    return _PRIOR_SCALE_COEFFICIENTS + coefficient_update * training_days / (
        training_days + _SCALE_PRIOR_DAYS
    )


def fit_linear_correction(
    predictors: Predictors,
    nwp_features: Array,
    time_features: TimeFeatures,
    channel_index: int,
    observed_anomalies: Array,
    brightness: Array,
    fold_ids: Array,
    training_days: float,
    is_subdaily: bool,
) -> tuple[LinearCorrection, Array]:
    """Fit one channel's correction, and return it with its out-of-fold location.

    `observed_anomalies` is NaN outside the training samples. One regression is pooled over the
    stations, and a second is fitted to each station's residuals.
    """
    is_sample = ~np.isnan(observed_anomalies)
    source_count = predictors.deviations.shape[-1]
    prior_location = predictors.prior_location[..., channel_index]
    fold_ids = np.broadcast_to(fold_ids[:, None], observed_anomalies.shape)
    station_count = len(observed_anomalies)
    config = RegressionConfig()
    groups = _build_feature_groups(
        config, predictors, nwp_features, time_features, channel_index, source_count
    )
    term_counts = [group.terms.shape[-1] for group in groups]
    prior_stds, prior_means = np.repeat(
        [(group.prior_std, group.prior_mean) for group in groups], term_counts, axis=0
    ).T
    weights, mean_rmse = _compute_sample_weights(observed_anomalies - prior_location, brightness)
    terms = _concat_feature_groups(groups)
    terms *= weights[..., None]
    del groups  # frees as much memory as `terms` takes
    shift = terms @ prior_means.astype("f4")
    residuals = (observed_anomalies - prior_location) * weights - shift
    strength = _COEFFICIENT_PRIOR_DAYS[is_subdaily] / training_days * mean_rmse**2

    pooled_strength = strength / _estimate_effective_station_count(residuals)
    pooled_coefficients, out_of_fold = _fit_ridge(
        terms[is_sample], residuals[is_sample], fold_ids[is_sample], prior_stds, pooled_strength
    )
    coefficients = np.tile(prior_means + pooled_coefficients, (station_count, 1))
    shift[is_sample] += out_of_fold
    residuals = residuals - terms @ pooled_coefficients.astype("f4")
    # Residuals common to all stations belong to the pooled regression.
    residuals -= compute_nanmean(residuals, 0) * (station_count > 2)
    for station_index in np.flatnonzero(is_sample.any(axis=(1, 2))) if station_count > 1 else ():
        is_station_sample = is_sample[station_index]
        station_coefficients, out_of_fold = _fit_ridge(
            terms[station_index][is_station_sample],
            residuals[station_index][is_station_sample],
            fold_ids[station_index][is_station_sample],
            prior_stds,
            2 * strength,
        )
        coefficients[station_index] += station_coefficients
        shift[station_index][is_station_sample] += out_of_fold
    location = prior_location + shift / weights
    errors = ((observed_anomalies - location) / predictors.prior_scale[..., channel_index])[
        is_sample
    ]
    scale_coefficients = _fit_scale(
        _build_scale_terms(config, predictors, time_features, channel_index)[is_sample],
        errors,
        fold_ids[is_sample],
        training_days,
    )
    return LinearCorrection(coefficients, scale_coefficients, source_count, config), location
