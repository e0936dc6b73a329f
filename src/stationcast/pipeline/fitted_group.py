"""The path from one group's observations to its forecast.

`FittedGroup.fit` fits quality control and then the pipeline. `_advance_state` runs rows through
both, after an update. `build_forecast` assembles the output of the last row.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stationcast.data.merge import merge_update
from stationcast.data.observations import Observations
from stationcast.data.reindex import concat_rows
from stationcast.data.station import Station, merge_station_metadata
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.forecasts.recent_observations import RecentObservations
from stationcast.models.base import Model
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.nwp.asof_join import get_cutoff_times
from stationcast.nwp.runs import Guidance
from stationcast.pipeline.assemble import ForecastContext, assemble_forecast, select_target_offsets
from stationcast.pipeline.checkpoint import CheckpointedGroup, ScanState, find_first_recent_row
from stationcast.pipeline.config import PipelineConfig, StationGroup
from stationcast.pipeline.fit import fit_pipeline
from stationcast.pipeline.predict import PipelineOutput
from stationcast.pipeline.raw_guidance import make_precipitation_qc_reference
from stationcast.pipeline.refit_policy import find_refit_rows, is_refit_possible
from stationcast.pipeline.sensor_notes import iterate_sensor_notes
from stationcast.qc.health.online_monitor import NwpReference
from stationcast.qc.notes import iterate_change_notes
from stationcast.qc.quality_control import QcState, QualityControl
from stationcast.utils.notes import Note
from stationcast.utils.threads import limit_threads

# An update that adds more days of runs than this within the training period triggers a refit.
MAX_BACKFILLED_RUN_DAYS = 14


@dataclass(frozen=True)
class FittedGroup(CheckpointedGroup):
    """Stations that were fitted together, with the state of each stage after their last row."""

    state: ScanState
    recent_observations: Observations  # the last rows, after quality control
    level_offsets: Array  # `QcResult.offsets` of those rows
    latest_output: PipelineOutput  # from the last row

    @classmethod
    def fit(cls, model: Model, keep_observations: bool, group: StationGroup) -> FittedGroup:
        """Fit every stage on all the rows of `group`, and predict from the last one.

        Without `keep_observations`, the result can forecast but cannot be updated or saved.
        """
        observations, config, guidance = group
        pipeline_config = PipelineConfig.from_model(model)
        guidance = pipeline_config.select_guidance(guidance, config.stations)

        qc_reference = make_precipitation_qc_reference(guidance)
        quality_control = QualityControl()
        if pipeline_config.uses_quality_control:
            quality_control = QualityControl.fit(observations, config.remove_suspect, qc_reference)
        checked, recent_start, qc_state = _check_rows(quality_control, observations, qc_reference)

        pipeline = fit_pipeline(model, checked, config, guidance)
        checkpoint = ScanState()
        if recent_start > max(int(observations.grid.find_rows(pipeline.training_grid.start)), 0):
            earlier_rows = checked.cut(0, recent_start)
            _, state = pipeline.predict(earlier_rows, None, np.array([recent_start - 1]), guidance)
            checkpoint = ScanState(recent_start, qc_state, state)

        is_observed = has_any_value(observations.select(config.stations).values, 2)
        fitted = cls.from_checkpoint(
            CheckpointedGroup(
                quality_control=quality_control,
                pipeline=pipeline,
                observations=observations,
                guidance=guidance,
                first_observation_rows=is_observed.argmax(axis=1),
                initial_fit_row=observations.grid.length - 1,
                checkpoint=checkpoint,
            )
        )
        if keep_observations:
            return fitted
        no_variables = observations.select_indices(range(len(observations.stations)), [])
        return replace(fitted, observations=no_variables)

    @classmethod
    def from_checkpoint(cls, group: CheckpointedGroup) -> FittedGroup:
        """Scan the rows after the checkpoint. `fit` and `load` share this, so they agree."""
        group = group.advance_checkpoint()
        checked, output, state = group.scan_rows(group.checkpoint, group.observations.grid.length)
        recent_observations, level_offsets = _copy_recent_rows(
            checked.observations, checked.offsets
        )
        return cls(
            **group.get_saved_fields(),
            state=state,
            recent_observations=recent_observations,
            level_offsets=level_offsets,
            latest_output=output,
        )

    def build_forecast(self) -> ForecastArrays:
        """Assemble the forecast from the last row."""
        checked = self.recent_observations
        output = self.latest_output
        if self.guidance:
            output = self.pipeline.apply_live_runs(output, checked, self.guidance)
        # A transformer that needs a rolling baseline has not seen a whole yearly cycle.
        transformers = tuple(
            None if checks.baseline.smoothing_factors.any() else checks.transformer
            for checks in self.quality_control.stations
        )
        context = ForecastContext(
            self.observations,
            np.array([self.observations.grid.length - 1]),
            RecentObservations(checked, self.level_offsets, transformers, self.observations),
            self.guidance,
        )
        offsets = select_target_offsets(checked, self.level_offsets[:, -1:], self.config)
        forecast = assemble_forecast(self.pipeline, output, offsets, context)
        observation_ages = output.unguided.observation_ages[:, 0]
        sensor_notes = iterate_sensor_notes(forecast, checked, observation_ages, offsets[:, 0])
        return replace(forecast, notes=(*sensor_notes, *forecast.notes))

    def apply_update(
        self, new_observations: Observations | None, runs: Guidance | None = None
    ) -> FittedGroup:
        """Return a copy with new, late or corrected rows and runs, refitted if that is due."""
        observations = self.observations
        is_revised = False
        if new_observations is not None:
            observations, is_revised = merge_update(observations, new_observations)
        group = self
        if runs and self.pipeline_config.uses_guidance:
            stored_runs = self.guidance or Guidance()
            runs = runs.select_stations(self.stations)
            last_row = np.array(self.observations.grid.length - 1)
            processed_until = get_cutoff_times(observations.grid, last_row)
            is_revised |= bool(stored_runs.find_first_change_time(runs) <= processed_until)
            guidance = stored_runs.merge_with(runs)
            pipeline = self.pipeline.register_nwp_sources(
                guidance, observations.select(self.stations)
            )
            group = replace(self, guidance=guidance, pipeline=pipeline)
        refit_row = group._find_refit_row(observations, is_revised or bool(runs))
        if refit_row is None:
            return group._advance_state(observations, is_revised)
        refitted = self.fit_until_row(
            self.pipeline.model, StationGroup(observations, self.config, group.guidance), refit_row
        )
        return replace(refitted, initial_fit_row=self.initial_fit_row)

    def _find_refit_row(self, observations: Observations, has_past_changed: bool) -> int | None:
        """Return the last row of `observations` at which a refit is due, or None."""
        grid = observations.grid
        if not self.pipeline_config.refits_on_update:
            return None
        if not has_past_changed and not is_refit_possible(
            grid, self.last_training_row, self.observations.grid.length
        ):
            return None
        if self.guidance and (mos_model := self.pipeline.mos_model):
            training_end = get_cutoff_times(grid, np.array([self.last_training_row]))
            run_days = self.guidance.count_run_days(training_end).max(initial=0)
            if run_days > mos_model.available_run_days + MAX_BACKFILLED_RUN_DAYS:
                return grid.length - 1
        group = StationGroup(observations, self.config, self.guidance)
        return max(
            find_refit_rows(self.pipeline_config, group, self.last_training_row), default=None
        )

    @classmethod
    def fit_until_row(cls, model: Model, group: StationGroup, row_index: int) -> FittedGroup:
        """Fit up to `row_index`, or the last refit due after it, then advance to the last row."""
        refit_rows = find_refit_rows(PipelineConfig.from_model(model), group, row_index)
        training = group.observations.cut(0, max(refit_rows, default=row_index) + 1)
        with limit_threads(None):
            fitted = cls.fit(model, True, group._replace(observations=training))
        fitted = fitted._advance_state(group.observations, is_revised=False)
        return replace(fitted, initial_fit_row=row_index)

    def _advance_state(self, observations: Observations, is_revised: bool) -> FittedGroup:
        """Process the new rows from the stored state or, if `is_revised`, all rows from none."""
        group = replace(self, observations=observations)
        if is_revised:
            return self.from_checkpoint(replace(group, checkpoint=ScanState()))
        if self.state.row_count == observations.grid.length:
            return group
        checked, output, state = group.scan_rows(self.state, observations.grid.length)
        recent_observations, level_offsets = _copy_recent_rows(
            concat_rows(self.recent_observations, checked.observations),
            np.concatenate([self.level_offsets, checked.offsets], axis=1),
        )
        return replace(
            group,
            state=state,
            recent_observations=recent_observations,
            level_offsets=level_offsets,
            latest_output=output,
        )

    def has_same_fit(self, other: FittedGroup) -> bool:
        """Return whether the two differ only by updates, with no refit between them."""
        return self.pipeline.transformers is other.pipeline.transformers

    def get_last_observation_rows(self) -> dict[str, int]:
        """Return, by station, the last row at which any forecast variable was observed."""
        ages = self.latest_output.unguided.observation_ages[:, 0].min(axis=1)
        return dict(zip(self.stations, (self.observations.grid.length - 1 - ages).tolist()))

    def apply_quality_control(self) -> Observations:
        """Return all the rows as the pipeline received them."""
        qc_reference = make_precipitation_qc_reference(self.guidance)
        return self.quality_control.apply_causal(self.observations, None, qc_reference).observations

    def describe_changes(self, stations: Sequence[str]) -> Iterator[Note]:
        """Yield a note for each change to the observations of this group's `stations`."""
        assert self.state.qc_state is not None
        observations = replace(self.recent_observations, notes=self.observations.notes)
        stations = [name for name in self.stations if name in stations]
        return iterate_change_notes(observations, self.state.qc_state.flag_counts, stations)

    def with_station_metadata(self, stations: Iterable[Station]) -> FittedGroup:
        """Return a copy with the coordinates and time zones of `stations` merged in."""
        members = [station for station in stations if station.name in self.observations.stations]
        if not members:
            return self
        metadata = merge_station_metadata(self.observations.station_metadata, members)
        return replace(
            self,
            observations=replace(self.observations, station_metadata=metadata),
            recent_observations=replace(self.recent_observations, station_metadata=metadata),
        )


def _check_rows(
    quality_control: QualityControl, observations: Observations, reference: NwpReference | None
) -> tuple[Observations, int, QcState | None]:
    """Return all the checked rows, the first recent row, and the state just before that row."""
    recent_start = find_first_recent_row(observations.grid)
    if not recent_start:
        return quality_control.apply_causal(observations, None, reference).observations, 0, None
    earlier = quality_control.apply_causal(observations.cut(0, recent_start), None, reference)
    recent_rows = observations.cut(recent_start, observations.grid.length)
    recent = quality_control.apply_causal(recent_rows, earlier.state, reference)
    return concat_rows(earlier.observations, recent.observations), recent_start, earlier.state


def _copy_recent_rows(checked: Observations, offsets: Array) -> tuple[Observations, Array]:
    """Copy the recent rows, so that the full arrays can be freed."""
    recent = checked.cut(find_first_recent_row(checked.grid), checked.grid.length)
    recent = recent.with_rows(recent.grid, recent.values.copy(), recent.flags.copy())
    return recent, offsets[:, -recent.grid.length :].copy()
