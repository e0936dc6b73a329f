"""The uncorrected multi-model NWP mean, as a reference for quality control and as a forecast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.forecasts.recent_observations import RecentObservations
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.nwp.asof_join import get_cutoff_times
from stationcast.nwp.runs import Guidance
from stationcast.pipeline.assemble import ForecastContext, assemble_point_forecast
from stationcast.postprocessing.mos.variable_mapping import VariableMapping, average_sources
from stationcast.qc.health.online_monitor import NwpReference

_TRACE_RAIN_MM = 0.1  # per step; a smaller multi-model mean counts as dry


def _compute_nwp_mean(
    guidance: Guidance,
    observations: Observations,
    variables: Sequence[Variable],
    row_indices: Array,
    cutoff_rows: Array,
) -> Array:
    """Return the station × row × variable mean of the latest runs available by `cutoff_rows`."""
    grid = observations.grid
    mapping = VariableMapping((), (), ()).extend_from_guidance(guidance, observations, variables)
    cutoff_times = get_cutoff_times(grid, cutoff_rows)
    means = np.full((len(observations.stations), len(row_indices), len(variables)), np.nan)
    for station_index, station in enumerate(observations.stations):
        if runs := guidance.past.get(station):
            nwp_values = mapping.select_values(runs, grid, variables, row_indices, cutoff_times)
            means[station_index] = average_sources(variables, nwp_values.values)
    return means


def _compute_reference_values(
    guidance: Guidance, kind: str | None, observations: Observations
) -> Array:
    """Return an array like `observations.values`, with NaN for variables not of `kind`."""
    variable_indices = [
        index
        for index, variable in enumerate(observations.variables)
        if not variable.exclusion_reason and kind in (None, variable.kind)
    ]
    reference_values = np.full(observations.values.shape, np.nan)
    if variable_indices:
        variables = [observations.variables[index] for index in variable_indices]
        row_indices = np.arange(observations.grid.length)
        reference_values[..., variable_indices] = _compute_nwp_mean(
            guidance, observations, variables, row_indices, row_indices - 1
        )
    return reference_values


def make_qc_reference(guidance: Guidance | None, kind: str | None = None) -> NwpReference | None:
    """Return a function from observations to the mean of the latest runs before each row.

    It covers the variables of `kind`, by default all. Without past runs, return None.
    """
    if not guidance or not guidance.past:
        return None
    return partial(_compute_reference_values, guidance, kind)


def make_precipitation_qc_reference(guidance: Guidance | None) -> NwpReference | None:
    """Return the reference for forecasts, in which NWP runs can reject only a blocked gauge."""
    return make_qc_reference(guidance, "precipitation")


def build_raw_guidance_forecast(
    guidance: Guidance, template: Observations, observations: Observations | None, horizon: int
) -> ForecastArrays | None:
    """Forecast the multi-model mean, for a station with too few observations to fit a model.

    Parameters
    ----------
    guidance : Guidance
        Past and live runs.
    template : Observations
        One station's empty rows up to the origin, with the variables to forecast. Rain is in mm.
    observations : Observations or None
        The station's observations. The NWP mean fills their gaps, so that today's summary is whole.
    horizon : int
        In steps of `template`.

    Returns
    -------
    ForecastArrays or None
        A point forecast of the variables that the runs cover, or None if they cover none.
    """
    grid = template.grid
    origin = grid.length - 1
    row_indices = np.arange(grid.length + horizon)
    means = _compute_nwp_mean(
        guidance.with_live, template, template.variables, row_indices, np.array(origin)
    )
    is_rain = np.array([variable.kind == "precipitation" for variable in template.variables])
    means[is_rain & (means < _TRACE_RAIN_MM)] = 0
    past_values = means[:, : grid.length]
    if observations is not None and observations.grid.step == grid.step:
        history = RecentObservations(observations, np.zeros_like(observations.values))
        for index, variable in enumerate(template.variables):
            if variable.name in observations.names:
                observed = history.get_readings(
                    template.stations[0], variable, grid, row_indices[: grid.length]
                )
                np.copyto(past_values[0, :, index], observed, where=~np.isnan(observed))
    recent = RecentObservations(
        replace(template, values=past_values), np.zeros_like(past_values), full_history=observations
    )
    forecast = assemble_point_forecast(
        "weather models",
        means[:, None, grid.length :],
        ForecastContext(template, np.array([origin]), recent),
    )
    covered_indices = np.flatnonzero(has_any_value(forecast.mean[0, 0], 0)).tolist()
    return forecast.select_by_index([0], covered_indices) if covered_indices else None
