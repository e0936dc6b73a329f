"""Run the fitted stages over checked observations, to a location and a scale for each origin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stationcast.data.grid import Grid
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.models.base import ForecastSpec, Model, ModelInput
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.nwp.runs import Guidance
from stationcast.postprocessing.adaptive_coverage import CoverageController, PendingIntervals
from stationcast.postprocessing.calibrator import Calibrator
from stationcast.postprocessing.location_scale import (
    LocationScaleForecast,
    OriginSets,
    apply_coverage_correction,
    compute_observation_ages,
    concat_location_scales,
    make_location_scale,
)
from stationcast.postprocessing.mos.fit import make_prior_mos_model
from stationcast.postprocessing.mos.model import GuidedForecast, MosModel, MosTargets
from stationcast.postprocessing.mos.residual_model import ResidualForecast, ResidualModelState
from stationcast.postprocessing.shrinkage import Shrinkage, predict_from_prior
from stationcast.preprocessing.adaptive_climatology import (
    AdaptiveClimatology,
    AdaptiveClimatologyState,
)
from stationcast.preprocessing.anomalies import compute_anomalies
from stationcast.preprocessing.standardization import AnomalyTransformer

CHUNK_VALUE_COUNT = 400_000  # stations × rows × channels in one pass, which bounds memory use


class PipelineState(NamedTuple):
    """What each stage carries from one row to the next."""

    model_state: object  # of the model's `State` type
    observation_ages: Array  # station × 1 × variable, in steps, at the last row
    climatology_states: tuple[AdaptiveClimatologyState, ...] = ()
    pending_intervals: PendingIntervals | None = None
    residual_state: ResidualModelState | None = None
    guided_pending_intervals: PendingIntervals | None = None


class PipelineOutput(NamedTuple):
    """Uncalibrated forecasts from some origins. The last two fields are None without guidance."""

    unguided: LocationScaleForecast
    residual_forecast: ResidualForecast | None = None
    guided: GuidedForecast | None = None


@dataclass(frozen=True)
class Pipeline:
    """The fitted parameters of every stage after quality control.

    In `stations` and `variables`, those that are forecast precede those that are only predictors.
    """

    model: Model
    spec: ForecastSpec
    stations: tuple[str, ...]
    variables: tuple[Variable, ...]
    training_grid: Grid  # the rows that the model was fitted on
    transformers: tuple[AnomalyTransformer, ...]
    parameters: Any  # of the model's `Parameters` type
    calibrators: tuple[Calibrator, ...]
    ranks: Array  # station × path × lead × variable
    adaptive_climatologies: tuple[AdaptiveClimatology, ...] = ()
    donor_stations: Mapping[str, str] = field(default_factory=dict)  # by the station they extend
    shrinkage: Shrinkage | None = None
    coverage_controller: CoverageController | None = None
    mos_model: MosModel | None = None

    def predict(
        self,
        observations: Observations,
        state: PipelineState | None,
        origins: Array,
        guidance: Guidance | None = None,
    ) -> tuple[PipelineOutput, PipelineState]:
        """Return the forecasts from `origins`, and the state after the last row.

        Parameters
        ----------
        observations : Observations
            Rows that have passed quality control, and that directly follow `state`.
        state : PipelineState or None
            None starts at the first training row.
        origins : ndarray
            Sorted row indices of `observations`.
        guidance : Guidance, optional
            Only its past runs are read. `apply_live_runs` adds the live ones.
        """
        grid = observations.grid
        first_row = 0
        if state is None:
            first_row = max(int(grid.find_rows(self.training_grid.start)), 0)
            observation_ages = np.zeros((self.spec.station_count, 1, len(self.targets)), int)
            state = PipelineState(None, observation_ages)
        values_per_row = len(self.stations) * len(self.spec.channel_names)
        chunk_length = max(CHUNK_VALUE_COUNT // values_per_row, 256)
        outputs = []
        for start in range(first_row, grid.length, chunk_length):
            stop = min(start + chunk_length, grid.length)
            chunk = observations.cut(start, stop).select_names(self.stations, self.variable_names)
            chunk_origins = origins[(start <= origins) & (origins < stop)] - start
            output, state = self._predict_chunk(chunk, state, chunk_origins, guidance)
            outputs.append(output)
        return _concat_outputs(outputs), state

    def _predict_chunk(
        self,
        observations: Observations,
        state: PipelineState,
        requested_origins: Array,
        guidance: Guidance | None,
    ) -> tuple[PipelineOutput, PipelineState]:
        spec = self.spec
        grid = observations.grid
        # The coverage controller verifies forecasts from origins of its own.
        monitored_origins = np.empty(0, int)
        if self.coverage_controller:
            monitored_origins = self.coverage_controller.select_monitored_origins(
                grid, self.get_last_training_row(grid)
            )
        origins = np.union1d(requested_origins, monitored_origins)
        origin_sets = OriginSets(requested_origins, monitored_origins, origins)

        # Preprocessing: observations to anomalies.
        model_input, adjustment, climatology_states = compute_anomalies(
            spec,
            self.transformers,
            self.adaptive_climatologies,
            observations,
            state.climatology_states,
            origins,
        )

        # Model: anomalies to a location and a scale.
        prediction, model_state = self.model.predict(
            spec, self.parameters, state.model_state, model_input, origins
        )

        # Postprocessing: shrinkage towards the prior, then the coverage correction.
        target_values = observations.values[: spec.station_count, :, : len(self.targets)]
        observation_ages = compute_observation_ages(target_values, state.observation_ages)
        origin_ages = observation_ages[:, origins]
        if self.shrinkage:
            phases = grid.compute_phases(origins[:, None] + spec.leads)
            prediction = self.shrinkage.shrink_prediction(
                prediction,
                predict_from_prior(self.transformers, adjustment, phases),
                origin_ages[..., self.transformers[0].variable_indices[spec.target_channels]],
            )
        location_scale = make_location_scale(prediction, adjustment, origin_ages)
        unguided, pending_intervals = apply_coverage_correction(
            self.coverage_controller,
            state.pending_intervals,
            self.calibrators,
            location_scale,
            observations,
            origin_sets,
        )
        state = state._replace(
            model_state=model_state,
            observation_ages=observation_ages[:, -1:].copy(),
            climatology_states=climatology_states,
            pending_intervals=pending_intervals,
        )
        if self.mos_model is None or guidance is None:
            return PipelineOutput(unguided), state

        # Postprocessing with guidance: forecast the NWP residuals, and correct the runs by them.
        residuals = self.mos_model.compute_residuals(self.mos_targets, observations, guidance)
        residual_forecast, residual_state = self.mos_model.residual_model.predict(
            self.model, residuals, grid, state.residual_state, origins
        )
        guided, raw_guidance = self.mos_model.predict(
            self.mos_targets, guidance, grid, origins, location_scale, residual_forecast
        )
        guided, pending_intervals = apply_coverage_correction(
            self.coverage_controller,
            state.guided_pending_intervals,
            self.mos_model.calibrators,
            guided,
            observations,
            origin_sets,
        )
        requested_indices = origins.searchsorted(requested_origins)
        output = PipelineOutput(
            unguided,
            residual_forecast.select_origins(requested_indices),
            GuidedForecast(guided, raw_guidance[:, requested_indices]),
        )
        return output, state._replace(
            residual_state=residual_state, guided_pending_intervals=pending_intervals
        )

    def apply_live_runs(
        self, latest_output: PipelineOutput, recent_observations: Observations, guidance: Guidance
    ) -> PipelineOutput:
        """Guide `latest_output`, from the last row of `recent_observations`, by live runs too."""
        if self.mos_model is None or (latest_output.guided and not guidance.live):
            return latest_output
        grid = recent_observations.grid
        origins = np.array([grid.length - 1])
        runs = guidance.drop_runs_before(grid.start).with_live
        residual_forecast = latest_output.residual_forecast
        if residual_forecast is None or (residual_forecast.residual_ages >= grid.length).all():
            # Without past runs, the elapsed hours of the live run are the only sample of its bias.
            inputs = recent_observations.select_names(self.stations, self.variable_names)
            residuals = self.mos_model.compute_residuals(
                self.mos_targets, inputs, runs, is_noncausal=True
            )
            if residual_forecast is None or has_any_value(residuals, None):
                residual_forecast = self.mos_model.residual_model.run_bias_filter(
                    residuals, grid, None, origins
                )[0]
        guided, raw_guidance = self.mos_model.predict(
            self.mos_targets, runs, grid, origins, latest_output.unguided, residual_forecast
        )
        if latest_output.guided:
            interval_scale = latest_output.guided.location_scale.interval_scale
            guided = replace(guided, interval_scale=interval_scale)
        return PipelineOutput(
            latest_output.unguided, residual_forecast, GuidedForecast(guided, raw_guidance)
        )

    @property
    def target_stations(self) -> tuple[str, ...]:
        return self.stations[: self.spec.station_count]

    @property
    def targets(self) -> tuple[Variable, ...]:
        return self.variables[: len(self.calibrators[0].distributions)]

    @property
    def variable_names(self) -> list[str]:
        return [variable.name for variable in self.variables]

    @cached_property
    def mos_targets(self) -> MosTargets:
        transformers = tuple(
            transformer.select_first_variables(len(self.targets))
            for transformer in self.transformers[: self.spec.station_count]
        )
        return MosTargets(self.target_stations, self.targets, transformers)

    def get_last_training_row(self, grid: Grid) -> int:
        """Return the index of the last training row on `grid`, which has the same step."""
        return int(grid.find_rows(self.training_grid.to_seconds(self.training_grid.length - 1)))

    def make_mos_prior(self, guidance: Guidance, observations: Observations) -> MosModel:
        """Return an untrained NWP correction. `observations` holds the target stations."""
        return make_prior_mos_model(
            self.mos_targets, self.spec, self.calibrators, self.ranks, observations, guidance
        )

    def register_nwp_sources(self, guidance: Guidance, observations: Observations) -> Pipeline:
        """Return a pipeline with a prior for each source and column that is new in `guidance`."""
        if self.mos_model is None:
            return replace(self, mos_model=self.make_mos_prior(guidance, observations))
        mapping = self.mos_model.variable_mapping.extend_from_guidance(
            guidance, observations, self.targets
        )
        if mapping == self.mos_model.variable_mapping:
            return self
        return replace(self, mos_model=replace(self.mos_model, variable_mapping=mapping))

    def build_training_input(self, observations: Observations) -> ModelInput:
        """Return the anomalies that the model was fitted on, from checked `observations`."""
        start = int(observations.grid.find_rows(self.training_grid.start))
        training = observations.cut(start, start + self.training_grid.length)
        return compute_anomalies(
            self.spec,
            self.transformers,
            self.adaptive_climatologies,
            training.select_names(self.stations, self.variable_names),
            (),
            np.empty(0, int),
        ).model_input


def _concat_outputs(outputs: Sequence[PipelineOutput]) -> PipelineOutput:
    """Concatenate along the origin axis."""
    if len(outputs) == 1:
        return outputs[0]
    unguided = concat_location_scales([output.unguided for output in outputs])
    guided = [output.guided for output in outputs if output.guided]
    if not guided:
        return PipelineOutput(unguided)
    residual_forecasts = [
        output.residual_forecast for output in outputs if output.residual_forecast
    ]
    return PipelineOutput(
        unguided,
        ResidualForecast(*(np.concatenate(arrays, axis=1) for arrays in zip(*residual_forecasts))),
        GuidedForecast(
            concat_location_scales([forecast.location_scale for forecast in guided]),
            np.concatenate([forecast.raw_guidance for forecast in guided], axis=1),
        ),
    )
