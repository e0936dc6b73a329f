"""Convert one station's location and scale forecasts to distributions in the variables' units."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.data.order_constraints import (
    enforce_order_by_averaging,
    enforce_order_by_maximum,
)
from stationcast.numerics.arrays import Array, clip_to_bounds
from stationcast.numerics.quantiles import MEAN_WEIGHTS, MEDIAN_INDEX, QUANTILE_LEVELS
from stationcast.postprocessing.calms import CalmCensoring
from stationcast.postprocessing.distributions import (
    MIN_SAMPLE_COUNT,
    CalibrationContext,
    CalibrationSamples,
    CircularDistribution,
    PredictiveDistribution,
    QuantileRegression,
)
from stationcast.preprocessing.standardization import AnomalyTransformer


class StationLocationScale(NamedTuple):
    """One station's forecasts of standardised anomalies, as origin × lead × channel."""

    location: Array
    scale: Array
    mean_shift: Array  # this and `std_ratio` are as in `ClimatologyAdjustment`
    std_ratio: Array
    observation_ages: Array  # origin × variable: steps since the last observation

    def select_origins(self, origin_indices: Array) -> StationLocationScale:
        return StationLocationScale(*(array[origin_indices] for array in self))

    def select_leads(self, leads: Array) -> StationLocationScale:
        location, scale, mean_shift, std_ratio = (array[:, leads - 1] for array in self[:-1])
        return StationLocationScale(location, scale, mean_shift, std_ratio, self.observation_ages)


class Marginals(NamedTuple):
    """Marginal distributions, as … × lead × variable.

    `quantile_values` has a last axis of `QUANTILE_LEVELS`, and is conditional on a nonzero value.
    """

    mean: Array
    nonzero_probability: Array
    quantile_values: Array


class CalibrationSampleBuilder:
    """Combines one station's forecasts with their climatology and context, for each variable."""

    def __init__(
        self,
        transformer: AnomalyTransformer,
        context: CalibrationContext,
        has_fixed_location: bool,
        phases: Array,
        leads: Array,
        location_scale: StationLocationScale,
    ) -> None:
        self.transformer, self.context, self.phases, self.leads = (
            transformer,
            context,
            phases,
            leads,
        )
        self.location, self.scale, self.observation_ages = (
            location_scale.location,
            location_scale.scale,
            location_scale.observation_ages,
        )
        # The targets come first among the channels.
        target_channels = np.s_[..., : self.location.shape[-1]]
        mean, std = transformer.climatology.compute_mean_and_std(phases)
        self.climatological_mean, self.climatological_std = (
            mean[target_channels] + location_scale.mean_shift,
            std[target_channels] * location_scale.std_ratio,
        )
        self.transformed_mean = self.climatological_mean + self.climatological_std * self.location
        if has_fixed_location:
            # With a zero anomaly as its predictor, calibration cannot shift the forecast.
            self.climatological_mean, self.location = (
                self.transformed_mean,
                np.zeros_like(self.location),
            )
        self.zero_age_lead_indices = np.zeros(phases.shape[:2], int) + leads - 1
        self.zero_age_terms = context.build_terms(phases, self.zero_age_lead_indices)
        self.max_ages = self.observation_ages.max(axis=0, initial=0)

    def build_samples(
        self, variable_index: int, scale_inflation: Array | None = None
    ) -> CalibrationSamples:
        """Return one sample per origin and lead. `scale_inflation` is lead × channel."""
        if self.max_ages[variable_index]:
            lead_indices = self.context.compute_effective_leads(
                self.observation_ages[:, variable_index], self.leads
            )
            context_terms, lead_decay = self.context.build_terms(self.phases, lead_indices)
        else:
            lead_indices = self.zero_age_lead_indices
            context_terms, lead_decay = self.zero_age_terms
        channels = self.transformer.channel_indices[variable_index]
        channel_slice = slice(channels[0], channels[-1] + 1)
        scale = self.scale[..., channel_slice] * (
            1 if scale_inflation is None else scale_inflation[lead_indices, channel_slice]
        )
        location, scale, mean, std = (
            array.reshape(-1, len(channels))
            for array in (
                self.location[..., channel_slice],
                scale,
                self.climatological_mean[..., channel_slice],
                self.climatological_std[..., channel_slice],
            )
        )
        return CalibrationSamples(location, scale, mean, std, context_terms, lead_decay)


@dataclass(frozen=True)
class Calibrator:
    """One station's calibration.

    `distributions`, `calm_censorings` and `bounds` have an entry for each target variable. A
    variable whose distribution is None is forecast as its constant value, or as NaN.
    """

    transformer: AnomalyTransformer
    context: CalibrationContext
    distributions: tuple[PredictiveDistribution | None, ...]
    calm_censorings: tuple[CalmCensoring | None, ...]
    bounds: Array
    scale_inflation: Array  # lead × channel: compensates for an in-sample climatology
    ordered_pairs: Array  # from `find_ordered_pairs`
    has_fixed_location: bool  # whether calibration ignores the forecast anomaly
    # whether the mean is the model's location, not the distribution's mean
    uses_location_as_mean: bool

    def make_sample_builder(
        self, phases: Array, leads: Array, location_scale: StationLocationScale
    ) -> CalibrationSampleBuilder:
        return CalibrationSampleBuilder(
            self.transformer, self.context, self.has_fixed_location, phases, leads, location_scale
        )

    def predict_marginals(
        self,
        phases: Array,
        location_scale: StationLocationScale,
        interval_scale: Array | None = None,
    ) -> Marginals:
        """Return the distributions at the target times, whose `phases` are origin × lead × 2.

        `interval_scale` is origin × lead × variable, and scales each distribution about its median.
        """
        shape = (*phases.shape[:2], len(self.distributions))
        flat_phases = phases.reshape(-1, 1, 2)
        sample_builder = self.make_sample_builder(
            phases, np.arange(1, shape[1] + 1), location_scale
        )
        interval_scale = (np.ones(shape) if interval_scale is None else interval_scale).reshape(
            -1, len(self.distributions), 1
        )
        mean = np.empty((len(flat_phases), len(self.distributions)))
        nonzero_probability = np.ones_like(mean)
        quantile_values = np.empty((*mean.shape, len(QUANTILE_LEVELS)))
        for variable_index, distribution in enumerate(self.distributions):
            if distribution is None:
                is_constant = self.transformer.transform_types[variable_index] == "constant"
                mean[:, variable_index] = quantile_values[:, variable_index] = (
                    self.transformer.constant_values[variable_index] if is_constant else np.nan
                )
                continue
            (
                mean[:, variable_index],
                nonzero_probability[:, variable_index],
                quantile_values[:, variable_index],
            ) = self._predict_variable(
                variable_index,
                distribution,
                sample_builder.build_samples(variable_index, self.scale_inflation),
                flat_phases,
                interval_scale[:, variable_index],
            )
        for array in (mean, quantile_values):
            enforce_order_by_averaging(array, self.ordered_pairs, axis=1)
        for variable_index, censoring in enumerate(self.calm_censorings):
            if censoring:
                nonzero_probability[:, variable_index], quantile_values[:, variable_index] = (
                    censoring.apply_censoring(quantile_values[:, variable_index])
                )
                if not self.uses_location_as_mean:
                    mean[:, variable_index] = nonzero_probability[:, variable_index] * (
                        quantile_values[:, variable_index] @ MEAN_WEIGHTS
                    )
        if any(self.calm_censorings):
            enforce_order_by_maximum(mean, self.ordered_pairs, axis=1)
        return Marginals(
            mean.reshape(shape),
            nonzero_probability.reshape(shape),
            quantile_values.reshape(*shape, len(QUANTILE_LEVELS)),
        )

    def fit_calm_censoring(
        self, sample_builder: CalibrationSampleBuilder, observed: Array
    ) -> Calibrator:
        """Fit `calm_censorings` to out-of-fold samples. `observed` is origin × lead × variable."""
        censorings = list(self.calm_censorings)
        for variable_index, (distribution, censoring) in enumerate(
            zip(self.distributions, self.calm_censorings)
        ):
            if distribution is None or censoring is None:
                continue
            samples = sample_builder.build_samples(variable_index, self.scale_inflation)
            values = observed[..., variable_index].ravel()
            row_indices = np.flatnonzero(~np.isnan(values + samples.location[:, 0]))
            if len(row_indices) >= MIN_SAMPLE_COUNT:
                phases = sample_builder.phases.reshape(-1, 1, 2)[row_indices]
                quantile_values = self._predict_variable(
                    variable_index,
                    distribution,
                    samples.select_rows(row_indices),
                    phases,
                    np.ones(1),
                )[2]
                censorings[variable_index] = censoring.fit(quantile_values, values[row_indices])
        return replace(self, calm_censorings=tuple(censorings))

    def predict_intervals(
        self, phases: Array, leads: Array, location_scale: StationLocationScale, coverage: float
    ) -> Array:
        """Return central intervals as origin × lead × variable × (low, high), in transformed units.

        `phases` and `location_scale` are those of `leads`. The limits are the `QUANTILE_LEVELS`
        nearest to the nominal `coverage`. Precipitation and directions get NaN.
        """
        limit_levels = np.array([[1 - coverage], [1 + coverage]]) / 2
        limit_indices = np.abs(QUANTILE_LEVELS - limit_levels).argmin(axis=1)
        intervals = np.full((*phases.shape[:2], len(self.distributions), 2), np.nan)
        sample_builder = self.make_sample_builder(phases, leads, location_scale)
        for variable_index, distribution in enumerate(self.distributions):
            if isinstance(distribution, QuantileRegression):
                quantile_values = distribution.predict(
                    sample_builder.build_samples(variable_index, self.scale_inflation)
                )[0]
                intervals[:, :, variable_index] = quantile_values[:, limit_indices].reshape(
                    -1, len(leads), 2
                )
        return intervals

    def _predict_variable(
        self,
        variable_index: int,
        distribution: PredictiveDistribution,
        samples: CalibrationSamples,
        phases: Array,
        interval_scale: Array,
    ) -> tuple[Array, Array | float, Array]:
        """Return one variable's mean, nonzero probability and quantiles, for each sample."""
        quantile_values, nonzero_probability = distribution.predict(samples)
        if isinstance(distribution, CircularDistribution):
            return quantile_values[:, MEDIAN_INDEX] % 360, nonzero_probability, quantile_values
        if isinstance(distribution, QuantileRegression):
            quantile_values += (interval_scale - 1) * (
                quantile_values - quantile_values[:, MEDIAN_INDEX, None]
            )
            quantile_values = self.transformer.inverse_transform(
                variable_index, quantile_values, phases
            )
        quantile_values = clip_to_bounds(quantile_values, self.bounds[variable_index])
        if self.uses_location_as_mean:
            mean = self.transformer.inverse_transform(
                variable_index, samples.transformed_mean, phases
            )[:, 0]
        else:
            mean = nonzero_probability * (quantile_values @ MEAN_WEIGHTS)
        return (
            clip_to_bounds(mean, self.bounds[variable_index]),
            nonzero_probability,
            quantile_values,
        )
