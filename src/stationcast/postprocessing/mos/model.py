"""MOS inference: from the unguided forecast and the NWP runs to the guided forecast."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.models.base import Prediction
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.numerics.cycles import Harmonics
from stationcast.nwp.asof_join import get_cutoff_times
from stationcast.nwp.runs import Guidance
from stationcast.postprocessing.calibrator import Calibrator
from stationcast.postprocessing.location_scale import LocationScaleForecast
from stationcast.postprocessing.mos.mlp import MlpEnsemble
from stationcast.postprocessing.mos.multimodel_mean import MultiModelCombiner, MultiModelMean
from stationcast.postprocessing.mos.predictors import (
    ChannelMasks,
    MosPrior,
    NwpForecast,
    Predictors,
    smooth_over_leads,
)
from stationcast.postprocessing.mos.regression import (
    CovariateScaler,
    LinearCorrection,
    TimeFeatures,
    build_nwp_features,
)
from stationcast.postprocessing.mos.residual_model import ResidualForecast, ResidualModel
from stationcast.postprocessing.mos.variable_mapping import (
    NwpValues,
    VariableMapping,
    average_sources,
    compute_run_age_days,
)
from stationcast.preprocessing.standardization import AnomalyTransformer
from stationcast.utils.threads import map_in_threads

_CHUNK_SAMPLE_COUNT = 60_000  # station × origin × lead


class MosTargets(NamedTuple):
    """The stations and variables to forecast, with transformers for those variables only."""

    stations: tuple[str, ...]
    variables: tuple[Variable, ...]
    transformers: tuple[AnomalyTransformer, ...]

    @property
    def channel_variables(self) -> list[Variable]:
        return [
            self.variables[variable_index]
            for variable_index in self.transformers[0].variable_indices
        ]

    @property
    def channel_masks(self) -> ChannelMasks:
        variables = self.channel_variables
        return ChannelMasks(
            is_additive=np.array(
                [not (variable.is_intermittent or variable.is_circular) for variable in variables]
            ),
            is_pressure=np.array([variable.kind == "pressure" for variable in variables]),
            is_intermittent=np.array([variable.is_intermittent for variable in variables]),
        )

    def transform_observations(self, observations: Observations) -> Array:
        """Transform to station × time × channel. The targets must come first in `observations`."""
        phases = observations.grid.compute_phases()
        variable_count = len(self.variables)
        station_pairs = zip(self.transformers, observations.values)
        return np.stack(
            [
                transformer.transform(values[:, :variable_count], phases)
                for transformer, values in station_pairs
            ]
        )

    def compute_adaptive_mean_and_std(
        self, phases: Array, unguided: LocationScaleForecast
    ) -> tuple[Array, Array]:
        """Return the adaptive climatology of `unguided`, as station × origin × lead × channel."""
        mean, std = np.stack(
            [
                transformer.climatology.compute_mean_and_std(phases)
                for transformer in self.transformers
            ],
            axis=1,
        )
        return mean + unguided.mean_shift, std * unguided.std_ratio


class GuidedForecast(NamedTuple):
    location_scale: LocationScaleForecast  # NaN where there is no guidance
    raw_guidance: Array  # station × origin × lead × variable: the sources' unweighted mean


class TransformedNwpValues(NamedTuple):
    """One station's `NwpValues`, in transformed units."""

    values: Array
    ensemble_stds: Array
    run_age_days: Array
    nwp_values: NwpValues


@dataclass(frozen=True)
class MosModel:
    """The parameters of the guided forecast, fitted to `training_days` of runs and observations."""

    variable_mapping: VariableMapping
    multimodel_combiner: MultiModelCombiner
    residual_model: ResidualModel
    prior: MosPrior
    calendar_harmonics: Harmonics
    lead_terms: Array  # lead × term, as in `TimeFeatures`
    covariate_scaler: CovariateScaler
    corrections: tuple[LinearCorrection, ...]
    covariate_only_mask: Array  # channel: whether it is guided without a matching NWP column
    mlp: MlpEnsemble | None
    calibrators: tuple[Calibrator, ...]
    ranks: Array
    training_days: int
    available_run_days: int  # days with runs at the time of the fit, with or without observations

    def transform_nwp_values(
        self,
        targets: MosTargets,
        station_index: int,
        guidance: Guidance,
        grid: Grid,
        row_indices: Array,
        cutoff_times: Array,
    ) -> TransformedNwpValues:
        """Transform the values at `row_indices` from the runs available by `cutoff_times`."""
        nwp_values = self.variable_mapping.select_values(
            guidance.past.get(targets.stations[station_index], ()),
            grid,
            targets.variables,
            row_indices,
            cutoff_times,
        )
        transformer = targets.transformers[station_index]
        phases = grid.compute_phases(row_indices)
        raw_values = nwp_values.values.copy()
        is_rain = [variable.is_intermittent for variable in targets.variables]
        if (
            any(is_rain)
            and row_indices.ndim == 2
            and (bandwidth := self.prior.rain_bandwidth_hours * 3600 / grid.step)
            > self.prior.min_rain_bandwidth_steps
        ):
            raw_values[..., is_rain] = smooth_over_leads(raw_values[..., is_rain], bandwidth)
        values = transformer.transform(raw_values, phases)
        ensemble_stds = np.full_like(values, np.nan)
        if has_any_value(nwp_values.ensemble_stds, None):
            ensemble_stds = np.abs(
                transformer.transform(raw_values + nwp_values.ensemble_stds, phases) - values
            )
        return TransformedNwpValues(
            values, ensemble_stds, compute_run_age_days(nwp_values, grid, row_indices), nwp_values
        )

    def _compute_multimodel_mean(
        self,
        targets: MosTargets,
        station_index: int,
        transformed: TransformedNwpValues,
        phases: Array,
    ) -> MultiModelMean:
        combined = self.multimodel_combiner.combine_sources(
            station_index,
            transformed.values,
            transformed.ensemble_stds,
            transformed.run_age_days,
            phases,
        )
        is_rain = targets.channel_masks.is_intermittent
        if is_rain.any():  # average the amounts, not their cube roots
            amounts = self.multimodel_combiner.combine_sources(
                station_index,
                transformed.values**3,
                transformed.ensemble_stds,
                transformed.run_age_days,
                phases,
            )
            combined = combined._replace(
                mean=np.where(is_rain, np.cbrt(amounts.mean), combined.mean)
            )
        return combined

    def compute_residuals(
        self,
        targets: MosTargets,
        observations: Observations,
        guidance: Guidance,
        is_noncausal: bool = False,
    ) -> Array:
        """Return each observation minus the latest multi-model mean, as station × time × channel.

        With `is_noncausal`, a run also applies to the times before it became available.
        """
        grid = observations.grid
        row_indices = np.arange(observations.grid.length)
        cutoff_times = get_cutoff_times(
            grid, row_indices * 0 + grid.length - 1 if is_noncausal else row_indices - 1
        )
        station_means = [
            self._compute_multimodel_mean(
                targets,
                station_index,
                self.transform_nwp_values(
                    targets, station_index, guidance, grid, row_indices, cutoff_times
                ),
                grid.compute_phases(),
            )
            for station_index in range(len(targets.stations))
        ]
        return targets.transform_observations(observations) - np.stack(
            [combined.mean for combined in station_means]
        )

    def build_nwp_forecast(
        self, targets: MosTargets, guidance: Guidance, grid: Grid, origins: Array
    ) -> NwpForecast:
        """Combine the runs that were available at each of the `origins`."""
        row_indices = origins[:, None] + self.residual_model.spec.leads
        cutoff_times = get_cutoff_times(grid, origins)[:, None]
        phases = grid.compute_phases(row_indices)
        station_forecasts = []
        for station_index in range(len(targets.stations)):
            transformed = self.transform_nwp_values(
                targets, station_index, guidance, grid, row_indices, cutoff_times
            )
            current = self._compute_multimodel_mean(targets, station_index, transformed, phases)
            previous = None
            if self.training_days:
                previous_values = self.transform_nwp_values(
                    targets, station_index, guidance, grid, row_indices, cutoff_times - DAY
                )
                previous = self._compute_multimodel_mean(
                    targets, station_index, previous_values, phases
                )
            station_forecasts.append(
                NwpForecast(
                    mean=current.mean,
                    previous_day_mean=(previous or current).mean,
                    deviations=current.deviations,
                    ensemble_spread=current.ensemble_spread,
                    run_age_days=current.run_age_days,
                    covariates=transformed.nwp_values.covariates,
                    raw_guidance=average_sources(targets.variables, transformed.nwp_values.values),
                )
            )
        return NwpForecast(*map(np.stack, zip(*station_forecasts)))

    def build_predictors(
        self,
        targets: MosTargets,
        nwp_forecast: NwpForecast,
        residual_forecast: ResidualForecast,
        unguided: LocationScaleForecast,
        grid: Grid,
        origins: Array,
    ) -> tuple[Predictors, TimeFeatures, Array]:
        """Return the predictors, the time features, and the seasonal level.

        The seasonal level is the climatological mean relative to its yearly mean, standardised.
        """
        leads = self.residual_model.spec.leads
        phases = grid.compute_phases(origins[:, None] + leads)
        mean, std = targets.compute_adaptive_mean_and_std(phases, unguided)
        intercepts = np.stack(
            [
                (
                    transformer.climatology.mean_coefficients[0],
                    transformer.climatology.std_coefficients[0],
                )
                for transformer in targets.transformers
            ]
        )
        seasonal_level = (mean - intercepts[:, None, None, 0]) / intercepts[:, None, None, 1]
        residual_forecast_std = self.residual_model.bias_filter.compute_forecast_std(
            grid.step, leads
        )
        unguided_prediction = Prediction(unguided.location, unguided.scale)
        predictors = self.prior.build_predictors(
            nwp_forecast,
            residual_forecast,
            unguided_prediction,
            mean,
            std,
            targets.channel_masks,
            residual_forecast_std,
            grid.step,
        )
        time_features = TimeFeatures(
            self.lead_terms[None].astype("f4"),
            self.calendar_harmonics.build_periodic_terms(phases).astype("f4"),
        )
        return predictors, time_features, seasonal_level

    def get_guided_mask(self, predictors: Predictors) -> Array:
        """Return where each channel has guidance, as station × origin × lead × channel."""
        has_nwp_value = ~np.isnan(predictors.nwp_anomaly)
        has_any_guidance = has_nwp_value.any(axis=-1) | has_any_value(predictors.covariates, -1)
        return has_nwp_value | (self.covariate_only_mask & has_any_guidance[..., None])

    def _apply_corrections(
        self, predictors: Predictors, time_features: TimeFeatures, seasonal_level: Array
    ) -> tuple[Array, Array]:
        nwp_features = build_nwp_features(predictors, self.covariate_scaler)
        channel_forecasts = [
            correction.predict(predictors, nwp_features, time_features, channel_index)
            for channel_index, correction in enumerate(self.corrections)
        ]
        location, scale = (np.stack(parts, axis=-1) for parts in zip(*channel_forecasts))
        if self.mlp:
            inputs = self.mlp.config.build_inputs(
                predictors, nwp_features, time_features, seasonal_level, self.mlp.source_count
            )
            location, scale = self.mlp.apply_correction(
                predictors.prior_location,
                location,
                scale,
                self.mlp.predict_members(inputs).mean(axis=0),
            )
        return np.where(self.get_guided_mask(predictors), location, np.nan), scale

    def predict(
        self,
        targets: MosTargets,
        guidance: Guidance,
        grid: Grid,
        origins: Array,
        unguided: LocationScaleForecast,
        residual_forecast: ResidualForecast,
    ) -> GuidedForecast:
        """Return the guided forecast. `unguided` and `residual_forecast` are from `origins`."""
        location, scale, base_location = np.empty((3, *unguided.location.shape))
        raw_guidance = np.empty(unguided.interval_scale.shape)

        def predict_chunk(origin_indices: Array) -> None:
            nwp_forecast = self.build_nwp_forecast(targets, guidance, grid, origins[origin_indices])
            predictors, time_features, seasonal_level = self.build_predictors(
                targets,
                nwp_forecast,
                residual_forecast.select_origins(origin_indices),
                unguided.select_origins(origin_indices),
                grid,
                origins[origin_indices],
            )
            location[:, origin_indices], scale[:, origin_indices] = self._apply_corrections(
                predictors, time_features, seasonal_level
            )
            base_location[:, origin_indices] = predictors.prior_location
            raw_guidance[:, origin_indices] = nwp_forecast.raw_guidance

        if len(origins):
            chunk_count = 1 + unguided.location[..., 0].size // _CHUNK_SAMPLE_COUNT
            map_in_threads(
                predict_chunk,
                np.array_split(np.arange(len(origins)), min(chunk_count, len(origins))),
            )
        guided = replace(
            unguided,
            location=location,
            scale=scale,
            base_location=base_location,
            interval_scale=np.ones_like(raw_guidance),
            observation_ages=0 * unguided.observation_ages,
        )
        return GuidedForecast(guided, raw_guidance)
