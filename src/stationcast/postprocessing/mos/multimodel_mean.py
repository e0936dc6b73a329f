"""The weighted mean of several bias-corrected NWP sources."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import (
    Array,
    compute_interpolation_weights,
    compute_nanmean,
    fill_nan_with_zero,
)
from stationcast.numerics.cycles import Harmonics
from stationcast.numerics.ridge import solve_ridge

_AGE_KNOTS_DAYS = np.array([0.0, 2, 4, 7])  # run ages at which the weights are fitted
_WEIGHT_PRIOR_DAYS = 6
_DIURNAL_BIAS_PRIOR_DAYS = 4


class MultiModelMean(NamedTuple):
    """Arrays are … × channel, in transformed units. `mean` is NaN where no source has a value."""

    mean: Array
    deviations: Array  # source × …: each source minus the mean
    ensemble_spread: Array  # the standard deviation between sources and within their ensembles
    run_age_days: Array


@dataclass(frozen=True)
class MultiModelCombiner:
    harmonics: Harmonics
    # station × source × term × channel: the correction to add to a source's value
    bias_coefficients: Array
    weights: Array  # source × age × channel
    age_knots_days: Array
    daily_weight_decay: float = 0.35  # the fraction of its weight that a run loses per day of age
    max_run_age_days: float = 30.0  # at which that decay stops
    min_variance_divisor: float = 0.3  # limits the small-sample correction of the sources' variance

    @classmethod
    def from_prior(cls, station_count: int, channel_count: int) -> MultiModelCombiner:
        biases = np.zeros((station_count, 0, 1, channel_count))
        return cls(
            Harmonics(0, 0),
            biases,
            np.ones((0, len(_AGE_KNOTS_DAYS), channel_count)),
            _AGE_KNOTS_DAYS,
        )

    def correct_bias(self, station_index: int, values: Array, phases: Array) -> Array:
        """Add each source's correction. A source added after the fit gets the others' mean."""
        biases = self.bias_coefficients[station_index]
        if not len(biases):
            return values
        default_biases = np.repeat(biases.mean(axis=0)[None], len(values) - len(biases), axis=0)
        design_matrix = self.harmonics.build_design_matrix(phases).astype("f4")
        return values + np.stack(
            [
                design_matrix @ coefficients
                for coefficients in np.concatenate([biases, default_biases], dtype="f4")
            ]
        )

    def compute_weights(self, run_age_days: Array, is_available: Array) -> Array:
        """Return source × … × channel weights that sum to 1 over the available sources."""
        run_age_days = fill_nan_with_zero(run_age_days)
        weights = np.ones(is_available.shape, "f4")
        for source_index, knot_weights in enumerate(self.weights):
            weights[source_index] = (
                compute_interpolation_weights(run_age_days[source_index], self.age_knots_days)
                @ knot_weights
            )
        weights *= (
            is_available
            * ((1 - self.daily_weight_decay) ** np.minimum(run_age_days, self.max_run_age_days))[
                ..., None
            ]
        )
        return weights / np.maximum(weights.sum(axis=0), 1e-30)

    def combine_sources(
        self,
        station_index: int,
        values: Array,
        ensemble_stds: Array,
        run_age_days: Array,
        phases: Array,
    ) -> MultiModelMean:
        """Combine `values` and `ensemble_stds` (source × … × channel) over the sources."""
        is_available = ~np.isnan(values)
        values = self.correct_bias(station_index, values, phases)
        weights = self.compute_weights(run_age_days, is_available)
        mean = np.where(
            is_available.any(axis=0), (weights * fill_nan_with_zero(values)).sum(axis=0), np.nan
        )
        deviations = fill_nan_with_zero(values - mean)
        # Correct the weighted variance for the small number of sources.
        between_variance = (weights * deviations**2).sum(axis=0) / np.maximum(
            1 - (weights**2).sum(axis=0), self.min_variance_divisor
        )
        within_variance = (weights * fill_nan_with_zero(ensemble_stds) ** 2).sum(axis=0)
        has_spread = (is_available.sum(axis=0) > 1) | (within_variance > 0)
        mean_age_days = (weights * fill_nan_with_zero(run_age_days)[..., None]).sum(axis=0)
        return MultiModelMean(
            mean,
            deviations,
            np.where(has_spread, np.sqrt(between_variance + within_variance), np.nan),
            mean_age_days,
        )


def _fit_biases(errors: Array, design_matrix: Array, rows_per_day: float) -> Array:
    """Fit source × term × channel coefficients to source × time × channel `errors`."""
    biases = np.full((len(errors), design_matrix.shape[1], errors.shape[2]), np.nan)
    penalty = (
        np.r_[0.3, np.full(design_matrix.shape[1] - 1, _DIURNAL_BIAS_PRIOR_DAYS / 2)] * rows_per_day
    )
    for source_index, channel_index in np.ndindex(len(errors), errors.shape[2]):
        if (is_available := ~np.isnan(errors[source_index, :, channel_index])).any():
            x = design_matrix[is_available]
            y = errors[source_index, is_available, channel_index]
            prior_mean = y.mean() * np.eye(len(penalty), 1)  # a constant bias
            biases[source_index, :, channel_index] = solve_ridge(
                x.T @ x, x.T @ y[:, None], penalty, prior_mean
            )[:, 0]
    return np.where(np.isnan(biases), compute_nanmean(biases, 0, default=0), biases)


def _fit_weights(errors: Array, run_age_days: Array, training_days: float) -> Array:
    """Fit source × age × channel weights to source × sample × channel `errors`.

    The sources' errors are highly correlated, so a small difference in error justifies a large
    difference in weight.
    """
    squared_errors = errors**2
    # Compare sources on the same samples, because their archives cover different periods.
    mean_squared_errors = compute_nanmean(squared_errors, 0)
    has_several_sources = (~np.isnan(squared_errors)).sum(axis=0) > 1
    weights = np.ones((len(errors), len(_AGE_KNOTS_DAYS), errors.shape[2]))
    for source_index, source_errors in enumerate(squared_errors):
        is_compared = ~np.isnan(source_errors) & has_several_sources
        knot_weights = (
            compute_interpolation_weights(
                fill_nan_with_zero(run_age_days[source_index]), _AGE_KNOTS_DAYS
            )
            + 0.3
        )
        source_sum, reference_sum = (
            knot_weights.T @ np.where(is_compared, values, 0) + 1e-12
            for values in (source_errors, mean_squared_errors)
        )
        source_days = (
            training_days * is_compared.sum(axis=0) / np.maximum(has_several_sources.sum(axis=0), 1)
        )
        weights[source_index] = (reference_sum / source_sum) ** (
            2 * source_days / (source_days + _WEIGHT_PRIOR_DAYS)
        )
    return weights


def fit_multimodel_combiner(
    harmonics: Harmonics,
    errors: Sequence[Array],
    phases: Array,
    additive_mask: Array,
    rows_per_day: float,
) -> MultiModelCombiner:
    """Fit the biases, with equal weights. `errors` has a source × time × channel array per station.

    Only channels in `additive_mask` get a bias: errors of rain and direction are not additive.
    """
    design_matrix = harmonics.build_design_matrix(phases)
    biases = (
        np.stack(
            [_fit_biases(station_errors, design_matrix, rows_per_day) for station_errors in errors]
        )
        * additive_mask
    )
    return MultiModelCombiner(
        harmonics,
        biases,
        np.ones((biases.shape[1], len(_AGE_KNOTS_DAYS), len(additive_mask))),
        _AGE_KNOTS_DAYS,
    )


def fit_source_weights(
    combiner: MultiModelCombiner, errors: Array, run_age_days: Array, training_days: float
) -> MultiModelCombiner:
    return replace(combiner, weights=_fit_weights(errors, run_age_days, training_days))
