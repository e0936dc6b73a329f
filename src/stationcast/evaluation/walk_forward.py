"""Walk-forward validation of one station group, on the refit schedule of a saved model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stationcast.data.name_resolution import find_step_extreme
from stationcast.data.observations import Observations
from stationcast.forecasts.arrays import (
    ForecastArrays,
    concat_forecast_origins,
    concat_forecast_stations,
)
from stationcast.forecasts.recent_observations import RecentObservations
from stationcast.models.base import Model
from stationcast.numerics.arrays import Array, select_at_leads
from stationcast.pipeline.assemble import ForecastContext, assemble_forecast, select_target_offsets
from stationcast.pipeline.config import PipelineConfig, StationGroup
from stationcast.pipeline.fit import fit_pipeline
from stationcast.pipeline.new_stations import find_first_fit_row, make_new_station_group
from stationcast.pipeline.raw_guidance import make_precipitation_qc_reference
from stationcast.pipeline.refit_policy import find_refit_rows
from stationcast.qc.notes import iterate_change_notes
from stationcast.qc.quality_control import QcResult, QualityControl
from stationcast.utils.progress import log_progress
from stationcast.utils.threads import map_in_threads


class WalkForwardResult(NamedTuple):
    forecasts: list[ForecastArrays]  # one for each model
    observed: Array  # station × origin × lead × variable


class _QcCache:
    """Quality control by fit row, shared by the models that are fitted at the same row."""

    def __init__(self, group: StationGroup, forced_fit_rows: Sequence[int]) -> None:
        self.group = group
        self.forced_fit_rows = forced_fit_rows
        self.qc_reference = make_precipitation_qc_reference(group.guidance)
        self.quality_controls: dict[tuple[tuple[str, ...], int], QualityControl] = {}
        self.qc_results: dict[tuple[tuple[str, ...], int, int], QcResult] = {}

    def get_quality_control(self, observations: Observations, fit_row: int) -> QualityControl:
        if (key := (observations.stations, fit_row)) not in self.quality_controls:
            self.quality_controls[key] = QualityControl.fit(
                observations.cut(0, fit_row + 1),
                self.group.config.remove_suspect,
                self.qc_reference,
            )
        return self.quality_controls[key]

    def get_qc_result(self, observations: Observations, fit_row: int, stop_row: int) -> QcResult:
        """Check the rows before `stop_row`. At a forced fit, check the whole group together."""
        if fit_row in self.forced_fit_rows:
            observations = self.group.observations
        if (key := (observations.stations, fit_row, stop_row)) not in self.qc_results:
            self.qc_results[key] = self.get_quality_control(observations, fit_row).apply_causal(
                observations.cut(0, stop_row), None, self.qc_reference
            )
        return self.qc_results[key]

    def select_ground_truth(self) -> Observations:
        """Return the values to score against, checked by the whole group's latest fit, if any."""
        observations = self.group.observations
        fit_rows = [
            row for stations, row in self.quality_controls if stations == observations.stations
        ]
        if not fit_rows:
            return replace(observations, values=observations.accepted_values)
        quality_control = self.get_quality_control(observations, max(fit_rows))
        return quality_control.select_ground_truth(observations, self.qc_reference)


def run_walk_forward(
    models: Sequence[Model],
    origins: Array,
    refit_interval: int | None,
    first_fit_row: int,
    group: StationGroup,
) -> WalkForwardResult:
    """Forecast `group` with each model from each of `origins`, using only rows up to it.

    The first fit ends at `first_fit_row`, at or before the first origin. `refit_interval` forces
    a fit every so many origins, in addition to the scheduled refits.
    """
    config = group.config
    forced_fit_rows = [first_fit_row, *origins[:: refit_interval or len(origins)].tolist()[1:]]
    qc_cache = _QcCache(group, forced_fit_rows)
    forecasts = []
    for model in models:
        forecast_subgroup = partial(_forecast_origins, model, origins, qc_cache)
        first_subgroup, *other_subgroups = group.split_for_model(model)
        first_forecast = forecast_subgroup(first_subgroup)  # fills the cache before threads start
        other_forecasts = map_in_threads(forecast_subgroup, other_subgroups)
        forecasts.append(concat_forecast_stations([first_forecast, *other_forecasts]))
    ground_truth = qc_cache.select_ground_truth().select_names(config.stations, config.variables)
    leads = np.arange(1, config.horizon + 1)
    observed = [select_at_leads(values, origins, leads) for values in ground_truth.values]
    return WalkForwardResult(forecasts, np.stack(observed))


def run_new_station_walk_forward(
    models: Sequence[Model],
    origins: Array,
    refit_interval: int | None,
    network_group: StationGroup,
    station: str,
) -> WalkForwardResult | None:
    """Backtest a station that joins after the first origin, with NaN at the earlier origins.

    Return None if it has too few observations by the last origin.
    """
    fit_row = find_first_fit_row(network_group.observations, station, network_group.config)
    if fit_row is None or fit_row > origins[-1]:
        return None
    is_pooled = any(PipelineConfig.from_model(model).uses_station_pooling for model in models)
    group = make_new_station_group(network_group, station, fit_row, is_pooled)
    skipped_count = int(origins.searchsorted(fit_row))
    forecasts, observed = run_walk_forward(
        models, origins[skipped_count:], refit_interval, fit_row, group
    )
    return WalkForwardResult(
        [forecast.insert_empty_origins(origins[:skipped_count]) for forecast in forecasts],
        np.pad(observed, ((0, 0), (skipped_count, 0), (0, 0), (0, 0)), constant_values=np.nan),
    )


def _forecast_origins(
    model: Model, origins: Array, qc_cache: _QcCache, group: StationGroup
) -> ForecastArrays:
    """For each fit in turn: check the rows, fit, predict, and assemble its origins' forecasts."""
    observations, config, guidance = group
    pipeline_config = PipelineConfig.from_model(model)
    origins_by_fit = _group_origins_by_fit(
        pipeline_config, group, origins, qc_cache.forced_fit_rows
    )
    # Each fit overwrites its own rows of `history`, so no row is checked by a later fit.
    history = observations.select_names(
        config.stations, _list_context_variables(observations, config.variables)
    )
    history = replace(history, values=history.accepted_values.copy())
    recent = RecentObservations(history, np.broadcast_to(0.0, history.values.shape))
    forecasts: list[ForecastArrays] = []
    start_row = 0
    for fit_row, fit_origins in origins_by_fit.items():
        log_progress(f"Backtesting {model.name} from {observations.grid.label(fit_origins[0])}")
        stop_row = fit_origins[-1] + 1
        if pipeline_config.uses_quality_control:
            checked, offsets, qc_state = qc_cache.get_qc_result(observations, fit_row, stop_row)
        else:
            checked, offsets, qc_state = QualityControl().apply_causal(
                observations.cut(0, stop_row)
            )
        restored = replace(checked, values=checked.values + offsets)
        restored = restored.select_names(history.stations, history.names)
        history.values[:, start_row:stop_row] = restored.values[:, start_row:]
        start_row = stop_row

        inputs = checked.select(observations.stations)
        ranks = forecasts[0].ranks if forecasts else None
        pipeline = fit_pipeline(model, inputs.cut(0, fit_row + 1), config, guidance, ranks)
        output, _ = pipeline.predict(inputs, None, fit_origins, guidance)
        level_offsets = select_target_offsets(checked, offsets[:, fit_origins], config)
        context = ForecastContext(history, fit_origins, recent, guidance)
        forecasts.append(
            assemble_forecast(pipeline, output, level_offsets, context, keeps_unguided=True)
        )
    forecast = concat_forecast_origins(forecasts)
    change_notes = iterate_change_notes(checked, qc_state.flag_counts, config.stations)
    return replace(forecast, notes=(*change_notes, *forecast.notes))


def _group_origins_by_fit(
    pipeline_config: PipelineConfig,
    group: StationGroup,
    origins: Array,
    forced_fit_rows: Sequence[int],
) -> dict[int, Array]:
    """Map the last training row of each fit to the origins that use that fit."""
    fit_rows = list(forced_fit_rows)
    for fit_row, stop_row in zip(forced_fit_rows, [*forced_fit_rows[1:], int(origins[-1]) + 1]):
        period = group._replace(observations=group.observations.cut(0, stop_row))
        fit_rows += find_refit_rows(pipeline_config, period, fit_row)
    sorted_rows = np.sort(fit_rows)
    origin_fit_rows = sorted_rows[sorted_rows.searchsorted(origins, "right") - 1]
    return {row: origins[origin_fit_rows == row] for row in np.unique(origin_fit_rows).tolist()}


def _list_context_variables(observations: Observations, target_names: Sequence[str]) -> list[str]:
    """Return the variables whose history events and daily summaries of the targets read."""
    extremes = (
        find_step_extreme(observations.variables, name, statistic)
        for name in target_names
        for statistic in ("min", "max")
    )
    extreme_names = [variable.name for variable in extremes if variable]
    # The diurnal cycle identifies the clock of a file that states no time zone.
    diurnal_kinds = ("temperature", "radiation") if observations.grid.is_subdaily else ()
    diurnal_names = [
        variable.name for variable in observations.variables if variable.kind in diurnal_kinds
    ]
    return list(dict.fromkeys([*target_names, *extreme_names, *diurnal_names]))
