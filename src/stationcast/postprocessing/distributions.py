"""Predictive distributions, conditional on a model's location and scale.

Each is fitted to out-of-fold forecasts, with the lead, season and hour as regressors.
`sample_weight`, from 0 to 1, is the weight of those samples against a station-independent prior.
`predict` returns the quantiles (sample × level) given a nonzero value, and the probability of a
nonzero value.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array, clip_to_bounds, compute_interpolation_weights
from stationcast.numerics.cycles import Harmonics
from stationcast.numerics.quantiles import QUANTILE_LEVELS, STANDARD_NORMAL_QUANTILES, wrap_angle
from stationcast.numerics.ridge import (
    expit,
    fit_gamma_regression_cv,
    fit_logistic_cv,
    fit_ridge_cv,
    logit,
)

MIN_SAMPLE_COUNT = 20
_LEAD_KNOT_COUNT = 4
_LEAD_TERM_SCALE = 3  # larger terms get a smaller effective penalty
# The logistic distribution with a mean absolute value of 1.
_PRIOR_ERROR_QUANTILES = logit(QUANTILE_LEVELS) / np.log(4)
# Amounts over their mean: the Weibull distribution of shape 0.7, whose mean is 1.266.
_PRIOR_AMOUNT_QUANTILES = (-np.log1p(-QUANTILE_LEVELS)) ** (1 / 0.7) / 1.266
_WET_DAY_AMOUNT_MM = 5.0
# The slope of the log odds of rain on the logarithm of the forecast amount.
_PRIOR_OCCURRENCE_COEFFICIENT = 1.2
_MAX_ANOMALY = 3  # limits the standardised anomaly as a regressor


class CalibrationSamples(NamedTuple):
    """Forecasts of one variable, one per row. The first four arrays are sample × channel."""

    location: Array
    scale: Array
    climatological_mean: Array
    climatological_std: Array
    context_terms: Array  # sample × term, from `CalibrationContext.build_terms`
    lead_decay: Array  # 1 at the first lead, falling toward 0

    @property
    def transformed_mean(self) -> Array:
        """The forecast with the climatology restored, in transformed units."""
        return self.climatological_mean + self.climatological_std * self.location

    def select_rows(self, row_indices: Array) -> CalibrationSamples:
        return CalibrationSamples(*(array.take(row_indices, axis=0) for array in self))


@dataclass(frozen=True)
class CalibrationContext:
    """The regressors that describe a forecast's target time: its lead, season and hour."""

    lead_terms: Array  # lead × term: an intercept, then a linear spline in log(lead)
    lead_decay: Array  # lead: 1 at the first lead, falling toward 0
    calendar_harmonics: Harmonics

    @classmethod
    def from_horizon(cls, horizon: int, calendar_harmonics: Harmonics) -> CalibrationContext:
        log_leads = np.log(np.arange(1, horizon + 1))
        spline_basis = compute_interpolation_weights(
            log_leads, np.linspace(0, log_leads[-1], min(horizon, _LEAD_KNOT_COUNT))
        )
        spline_terms = _LEAD_TERM_SCALE * (spline_basis - spline_basis.mean(axis=0))[:, :-1]
        lead_decay = np.exp(-np.arange(horizon) / max(horizon / 8, 1))
        return cls(
            np.column_stack([np.ones(horizon), spline_terms]), lead_decay, calendar_harmonics
        )

    @property
    def term_count(self) -> int:
        """The number of columns that `build_terms` returns."""
        return self.lead_terms.shape[1] + 2 * (self.calendar_harmonics.term_count - 1)

    def compute_effective_leads(self, observation_ages: Array, leads: Array) -> Array:
        """Return origin × lead indices from 0, adding the last observation's age to each lead."""
        return np.minimum(observation_ages[:, None] + leads, len(self.lead_decay)) - 1

    def build_terms(self, phases: Array, lead_indices: Array) -> tuple[Array, Array]:
        """Return the samples' `context_terms` and `lead_decay`, from origin × lead arguments."""
        lead_decay = self.lead_decay[lead_indices]
        calendar_terms = self.calendar_harmonics.build_periodic_terms(phases)
        context_terms = np.concatenate(
            [self.lead_terms[lead_indices], calendar_terms, calendar_terms * lead_decay[..., None]],
            axis=-1,
        )
        return context_terms.reshape(lead_decay.size, -1), lead_decay.ravel()


def _build_design_matrix(samples: CalibrationSamples, *predictors: Array) -> Array:
    return np.concatenate([samples.context_terms, np.array(predictors).T], axis=1)


def _build_penalty(design: Array, weakly_penalized_count: int = 0) -> Array:
    """Penalise all terms but the intercept, and the last `weakly_penalized_count` only weakly."""
    return np.r_[
        0,
        np.ones(design.shape[1] - 1 - weakly_penalized_count),
        np.full(weakly_penalized_count, 0.01),
    ]


@dataclass(frozen=True)
class QuantileRegression:
    """A log-linear model of the errors' scale, and a quantile regression of the scaled errors.

    Neither regression extrapolates, because a front after two calm weeks would get an implausible
    interval.
    """

    scale_coefficients: Array
    quantile_coefficients: Array
    anomaly_bounds: Array  # the range of forecast anomalies in training
    max_log_scale: float  # the upper limit on the scale regression's output

    @staticmethod
    def build_design_matrix(samples: CalibrationSamples, anomaly_bounds: Array) -> Array:
        anomaly = clip_to_bounds(samples.location[:, 0], anomaly_bounds)
        return _build_design_matrix(samples, anomaly, np.abs(anomaly), anomaly * samples.lead_decay)

    @classmethod
    def fit(
        cls, samples: CalibrationSamples, transformed: Array, fold_ids: Array, sample_weight: float
    ) -> QuantileRegression:
        """Fit to the `transformed` observations, one per sample."""
        anomaly_bounds = np.clip(
            [samples.location.min(), samples.location.max()], -_MAX_ANOMALY, _MAX_ANOMALY
        )
        design_matrix = cls.build_design_matrix(samples, anomaly_bounds)
        errors = (transformed - samples.transformed_mean[:, 0]) / (
            samples.climatological_std * samples.scale
        )[:, 0]
        scale_coefficients = fit_gamma_regression_cv(
            design_matrix, np.abs(errors), fold_ids, _build_penalty(design_matrix)
        )
        scale_coefficients *= sample_weight
        scale_coefficients[0] += np.log(
            np.mean(np.abs(errors) / np.exp(design_matrix @ scale_coefficients)) + 1e-300
        )
        errors /= np.exp(design_matrix @ scale_coefficients)
        # One Newton step of quantile regression, from the overall quantiles.
        bandwidths = np.minimum(0.05, np.minimum(QUANTILE_LEVELS, 1 - QUANTILE_LEVELS) / 2)
        low, quantiles, high = np.quantile(
            np.sort(errors),
            [QUANTILE_LEVELS - bandwidths, QUANTILE_LEVELS, QUANTILE_LEVELS + bandwidths],
            method="weibull",
        )
        is_below = errors[:, None] <= quantiles + 1e-9  # rounding must not split a tie
        newton_steps = (is_below.mean(axis=0) - is_below) * (high - low) / (2 * bandwidths)
        quantile_coefficients = fit_ridge_cv(
            design_matrix, newton_steps, fold_ids, _build_penalty(design_matrix)
        ).coefficients
        # the extreme levels have too few samples
        quantile_coefficients[:, [0, -1]] = quantile_coefficients[:, [1, -2]]
        quantile_coefficients *= sample_weight
        # A few weeks estimate the bias less reliably than the shape, so it is shrunk more.
        bias = errors.mean()
        quantile_coefficients[0] += (
            sample_weight**3 * bias
            + sample_weight * (quantiles - bias)
            + (1 - sample_weight) * _PRIOR_ERROR_QUANTILES
        )
        return cls(
            scale_coefficients,
            quantile_coefficients,
            anomaly_bounds,
            float(np.quantile(design_matrix @ scale_coefficients, 0.99)),
        )

    @classmethod
    def make_gaussian(cls, context: CalibrationContext) -> QuantileRegression:
        """Return the uncalibrated normal distribution with the model's location and scale."""
        term_count = context.term_count + 3  # with the anomaly terms of `build_design_matrix`
        return cls(
            np.zeros(term_count),
            np.eye(term_count, 1) * STANDARD_NORMAL_QUANTILES,
            np.zeros(2),
            0.0,
        )

    def to_logistic_prior(self) -> QuantileRegression:
        """Return a logistic distribution whose standard deviation is the forecast's scale."""
        quantile_coefficients = (
            np.eye(len(self.scale_coefficients), 1) * logit(QUANTILE_LEVELS) * np.sqrt(3) / np.pi
        )
        return QuantileRegression(
            0 * self.scale_coefficients, quantile_coefficients, np.zeros(2), 0.0
        )

    def predict(self, samples: CalibrationSamples) -> tuple[Array, Array | float]:
        design_matrix = self.build_design_matrix(samples, self.anomaly_bounds)
        scale_factor = np.exp(
            np.minimum(design_matrix @ self.scale_coefficients, self.max_log_scale)
        )
        scale = samples.climatological_std * samples.scale * scale_factor[:, None]
        error_quantiles = design_matrix @ self.quantile_coefficients
        error_quantiles.sort(axis=1)
        return samples.transformed_mean + scale * error_quantiles, 1.0


@dataclass(frozen=True)
class PrecipitationFeatures:
    """Regressors for precipitation: logarithms of amounts relative to `transformed_mean`."""

    transformed_mean: float  # the mean of the transformed variable
    max_ratio: float = 50.0
    log_offset: float = 0.25  # keeps a dry forecast's logarithm finite
    anomaly_bounds: tuple[float, ...] = (-2.0, 4.0)  # limits the anomaly as a regressor

    def build_design_matrix(self, samples: CalibrationSamples) -> Array:
        log_climatology, log_forecast = (
            np.log(
                np.clip(value[:, 0] / self.transformed_mean, 0, self.max_ratio) + self.log_offset
            )
            for value in (samples.climatological_mean, samples.transformed_mean)
        )
        log_ratio = log_forecast - log_climatology
        anomaly = samples.location[:, 0].clip(min(self.anomaly_bounds), max(self.anomaly_bounds))
        return _build_design_matrix(
            samples,
            anomaly,
            log_ratio * samples.lead_decay,
            log_ratio**2,
            log_climatology,
            log_ratio,
        )


def _compute_prior_occurrence(design_matrix: Array, is_wet: Array) -> Array:
    """Return the prior logistic coefficients, with an intercept that matches the wet fraction."""
    coefficients = np.zeros(design_matrix.shape[1])
    coefficients[-2:] = _PRIOR_OCCURRENCE_COEFFICIENT
    wet_fraction = (is_wet.sum() + 0.5) / (len(is_wet) + 1)
    for _ in range(3):
        coefficients[0] += logit(wet_fraction) - logit(expit(design_matrix @ coefficients).mean())
    return coefficients


@dataclass(frozen=True)
class HurdleModel:
    """A logistic regression for occurrence, and a gamma regression for nonzero amounts."""

    features: PrecipitationFeatures
    occurrence_coefficients: Array
    amount_coefficients: Array
    ratio_quantiles: Array  # of the amount over its expected value
    min_log_amount: float  # this and `max_log_amount` limit the expected amount
    max_log_amount: float

    @classmethod
    def fit(
        cls, samples: CalibrationSamples, observed: Array, fold_ids: Array, sample_weight: float
    ) -> HurdleModel:
        features = PrecipitationFeatures(
            max(float(np.abs(samples.climatological_mean).mean()), 1e-12)
        )
        design_matrix = features.build_design_matrix(samples)
        is_wet = observed > 0
        penalty = _build_penalty(design_matrix, weakly_penalized_count=2)
        occurrence_coefficients = sample_weight * fit_logistic_cv(
            design_matrix, is_wet, fold_ids, penalty
        )
        occurrence_coefficients += (1 - sample_weight) * _compute_prior_occurrence(
            design_matrix, is_wet
        )
        if is_wet.sum() < MIN_SAMPLE_COUNT:
            amount_coefficients = np.zeros(design_matrix.shape[1])
            amount_coefficients[0] = np.log(
                observed[is_wet].mean() if is_wet.any() else features.transformed_mean**3
            )
            return cls(
                features,
                occurrence_coefficients,
                amount_coefficients,
                _PRIOR_AMOUNT_QUANTILES,
                amount_coefficients[0],
                amount_coefficients[0],
            )
        amount_coefficients = fit_gamma_regression_cv(
            design_matrix[is_wet], observed[is_wet], fold_ids[is_wet], penalty, iteration_count=3
        )
        amount_coefficients *= sample_weight
        amount_coefficients[0] += np.log(
            np.mean(observed[is_wet] / np.exp(design_matrix[is_wet] @ amount_coefficients))
        )
        ratio_quantiles = np.quantile(
            observed[is_wet] / np.exp(design_matrix[is_wet] @ amount_coefficients), QUANTILE_LEVELS
        )
        ratio_quantiles += (1 - sample_weight) * (_PRIOR_AMOUNT_QUANTILES - ratio_quantiles)
        # The amount regression saw no dry samples, so its extrapolation to them needs limits.
        log_amounts = np.clip(
            design_matrix[is_wet] @ amount_coefficients,
            *np.log([observed[is_wet].min(), observed.max()]),
        )
        return cls(
            features,
            occurrence_coefficients,
            amount_coefficients,
            ratio_quantiles,
            float(log_amounts.min()),
            float(log_amounts.max()),
        )

    def predict(self, samples: CalibrationSamples) -> tuple[Array, Array | float]:
        design_matrix = self.features.build_design_matrix(samples)
        amount = np.exp(
            np.clip(
                design_matrix @ self.amount_coefficients, self.min_log_amount, self.max_log_amount
            )
        )
        return amount[:, None] * self.ratio_quantiles, expit(
            design_matrix @ self.occurrence_coefficients
        )


@dataclass(frozen=True)
class NwpHurdleModel:
    """A hurdle model for guided rain. The amount is unbounded, to preserve forecast extremes."""

    reference_amount: float  # the prior mean amount in a wet step
    occurrence_coefficients: Array
    amount_coefficients: Array
    ratio_quantiles: Array
    # The expected amount, over `reference_amount`, of rain that falls when none was forecast.
    amount_offset: float = 0.4
    # Limits on the occurrence model's predictor, the cube root of forecast / `reference_amount`.
    min_root_ratio: float = -0.2
    max_root_ratio: float = 1.6

    @classmethod
    def from_prior(cls, step_days: float, units_per_mm: float) -> NwpHurdleModel:
        reference_amount = _WET_DAY_AMOUNT_MM * units_per_mm * step_days**0.5
        dry_log_odds = logit(np.array(min(0.07 * step_days**0.5, 0.5)))
        return cls(
            reference_amount,
            np.array([dry_log_odds, 1.3 - dry_log_odds, 0, 0]),
            np.array([-0.2, 1.0]),
            _PRIOR_AMOUNT_QUANTILES,
        )

    def build_design_matrices(self, samples: CalibrationSamples) -> tuple[Array, Array]:
        """Return the design matrices for occurrence and for the amount."""
        root_ratio = samples.transformed_mean[:, 0] / np.cbrt(self.reference_amount)
        ones = np.ones(len(root_ratio))
        clipped = root_ratio.clip(self.min_root_ratio, self.max_root_ratio)
        return (
            np.column_stack(
                [ones, clipped, np.sqrt(np.maximum(clipped, 0)), samples.lead_decay * clipped]
            ),
            np.column_stack([ones, np.log(np.maximum(root_ratio, 0) ** 3 + self.amount_offset)]),
        )

    def fit(
        self, samples: CalibrationSamples, observed: Array, fold_ids: Array, sample_weight: float
    ) -> NwpHurdleModel:
        """Return this prior, moved toward the fit to `observed` by `sample_weight`."""
        occurrence_design, amount_design = self.build_design_matrices(samples)
        is_wet = observed > 0
        if is_wet.sum() < MIN_SAMPLE_COUNT or is_wet.all():
            return self
        occurrence_coefficients = fit_logistic_cv(
            occurrence_design, is_wet, fold_ids, np.array([0, 0.01, 0.1, 1])
        )
        # Fit the amount as a ratio to the prior's, and limit the change in its slope.
        ratios = (
            observed[is_wet]
            / self.reference_amount
            / np.exp(amount_design[is_wet] @ self.amount_coefficients)
        )
        amount_update = fit_gamma_regression_cv(
            amount_design[is_wet], ratios, fold_ids[is_wet], np.array([0, 1.0])
        )
        amount_update[1] = sample_weight * np.clip(amount_update[1], -0.2, 0.1)
        amount_update[0] = sample_weight * np.log(
            np.mean(ratios / np.exp(amount_design[is_wet, 1] * amount_update[1]))
        )
        ratios /= np.exp(amount_design[is_wet] @ amount_update)
        return replace(
            self,
            occurrence_coefficients=self.occurrence_coefficients
            + sample_weight * (occurrence_coefficients - self.occurrence_coefficients),
            amount_coefficients=self.amount_coefficients + amount_update,
            ratio_quantiles=self.ratio_quantiles
            + sample_weight * (np.quantile(ratios, QUANTILE_LEVELS) - self.ratio_quantiles),
        )

    def predict(self, samples: CalibrationSamples) -> tuple[Array, Array | float]:
        occurrence_design, amount_design = self.build_design_matrices(samples)
        amount = self.reference_amount * np.exp(amount_design @ self.amount_coefficients)
        return amount[:, None] * self.ratio_quantiles, expit(
            occurrence_design @ self.occurrence_coefficients
        )


@dataclass(frozen=True)
class PrecipitationPrior:
    """A constant distribution for a gauge whose short record is entirely dry."""

    nonzero_probability: float
    amount_quantiles: Array

    @classmethod
    def from_dry_days(
        cls, dry_days: float, step_days: float, units_per_mm: float
    ) -> PrecipitationPrior:
        """Add half a wet day to `dry_days`. Probability and amount scale with √`step_days`."""
        probability = min(0.5 / (dry_days + 1) * step_days**0.5, 0.5)
        return cls(
            probability,
            _PRIOR_AMOUNT_QUANTILES * _WET_DAY_AMOUNT_MM * units_per_mm * step_days**0.5,
        )

    def predict(self, samples: CalibrationSamples) -> tuple[Array, Array | float]:
        return np.tile(
            self.amount_quantiles, (len(samples.lead_decay), 1)
        ), self.nonzero_probability


@dataclass(frozen=True)
class CircularDistribution:
    """Quantiles of angular errors, by the mean vector's length relative to its scale.

    Predicted quantiles are in degrees, and are not wrapped to the interval from 0 to 360.
    """

    resultant_lengths: Array
    error_quantiles: Array  # resultant length × level

    @staticmethod
    def to_polar(samples: CalibrationSamples) -> tuple[Array, Array]:
        """Return the direction in degrees, and the mean vector's length over 1 + its scale."""
        east, north = samples.transformed_mean.T
        resultant_length = np.hypot(east, north) / (1 + samples.scale.mean(axis=1))
        return np.degrees(np.arctan2(east, north)), resultant_length

    @classmethod
    def fit(
        cls, samples: CalibrationSamples, observed: Array, fold_ids: Array, sample_weight: float
    ) -> CircularDistribution:
        direction, length = cls.to_polar(samples)
        errors = np.abs(wrap_angle(observed - direction))
        bins = np.array_split(np.argsort(length), int(np.clip(len(length) // 300, 1, 8)))
        group_quantiles = [
            np.quantile(np.r_[errors[bin_indices], -errors[bin_indices]], QUANTILE_LEVELS)
            for bin_indices in bins
        ]
        mean_lengths = np.array([length[bin_indices].mean() for bin_indices in bins])
        pooled_quantiles = np.quantile(np.r_[errors, -errors], QUANTILE_LEVELS)
        return cls(
            mean_lengths + 1e-9 * np.arange(len(bins)),
            pooled_quantiles + sample_weight * (group_quantiles - pooled_quantiles),
        )

    def predict(self, samples: CalibrationSamples) -> tuple[Array, Array | float]:
        direction, length = self.to_polar(samples)
        return direction[:, None] + compute_interpolation_weights(
            length, self.resultant_lengths
        ) @ self.error_quantiles, 1.0


PredictiveDistribution = (
    QuantileRegression | HurdleModel | NwpHurdleModel | PrecipitationPrior | CircularDistribution
)
