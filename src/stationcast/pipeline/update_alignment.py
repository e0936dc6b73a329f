"""Conversion of an update to a fitted model's grid, stations, variables and units."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid, format_duration
from stationcast.data.merge import merge_update, overlay_observations
from stationcast.data.observations import Observations
from stationcast.data.rain_reports import RainReports
from stationcast.data.reindex import (
    find_matching_variable,
    reindex_rows,
    reindex_stations,
    reindex_variables,
)
from stationcast.data.resample import MAX_ROWS_WITHOUT_STEP, resample_observations
from stationcast.data.station import DEFAULT_STATION_NAME, canonicalize_station_names
from stationcast.io.precipitation.continuation import decode_continuation
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import MismatchError, format_list
from stationcast.utils.limits import MAX_STEP_COUNT

# An update is refused if the gap before it exceeds both of these.
_MAX_GAP_SECONDS = 340 * DAY
_MAX_GAP_STEPS = 24


def normalize_update_stations(
    update: Observations, known_stations: Collection[str], accepts_new_stations: bool
) -> Observations:
    """Rename the stations of `update` to their spelling in `known_stations`.

    Raise `MismatchError` if none is known, unless they are named and `accepts_new_stations`.
    """
    names = canonicalize_station_names(update.stations, known_stations)
    has_known_station = bool(set(names) & set(known_stations))
    if not has_known_station and (DEFAULT_STATION_NAME in names or not accepts_new_stations):
        raise MismatchError(
            f"The new rows are for {format_list(names, 5)}, and the model for "
            f"{format_list(known_stations, 5)}. Give it that station's file, or fit a new model."
        )
    return update if names == update.stations else update.rename_stations(names)


def _convert_clock(seconds: Array, source: Grid, target: Grid) -> Array:
    """Convert times from the clock of `source` to that of `target`."""
    source_clock = (source.utc_offset, source.zone, source.is_subdaily)
    if source_clock == (target.utc_offset, target.zone, target.is_subdaily):
        return seconds
    unknown_offsets = np.full(len(seconds), np.nan)
    if not source.is_subdaily:
        return target.convert_local_times(seconds, unknown_offsets)
    times = replace(source, start=0, step=1).to_timestamps(seconds)
    local_seconds = times.tz_localize(None).to_numpy("datetime64[s]").astype(np.int64)
    if not target.is_subdaily:
        return local_seconds
    if times.tz is None:
        return target.convert_local_times(local_seconds, unknown_offsets)
    utc_seconds = times.to_numpy("datetime64[s]").astype(np.int64)
    return target.convert_local_times(local_seconds, local_seconds - utc_seconds)


def _resample_to_grid(observations: Observations, grid: Grid) -> Observations:
    return resample_observations(
        observations, format_duration(grid.step), like=grid, add_extremes=True, allow_empty=True
    )


def _match_step(update: Observations, grid: Grid) -> Observations:
    """Resample `update` if its step is shorter than that of `grid`, and refuse a longer one."""
    step, row_count = update.grid.step, update.grid.length
    # A few rows less than a step apart are special reports, of which the last is kept.
    are_special_reports = (
        grid.is_subdaily and row_count <= MAX_ROWS_WITHOUT_STEP and grid.step % step
    )
    if row_count > 1 and step < grid.step and not are_special_reports:
        return _resample_to_grid(update, grid)
    is_too_coarse = step > grid.step and not update.grid.is_subdaily
    if is_too_coarse and row_count > (1 if grid.is_subdaily else MAX_ROWS_WITHOUT_STEP):
        raise MismatchError(
            f"The new rows are {format_duration(step)} apart, but the model's step is "
            f"{format_duration(grid.step)}. Give rows at the model's step, or fit it again."
        )
    return update


def _locate_rows(update_grid: Grid, grid: Grid) -> Array:
    """Return the row of `grid` for each row of `update_grid`."""
    rows = grid.find_report_rows(_convert_clock(update_grid.to_seconds(), update_grid, grid))
    gap_seconds = (rows[0] - grid.length) * grid.step
    if rows[-1] > MAX_STEP_COUNT or gap_seconds > max(_MAX_GAP_SECONDS, _MAX_GAP_STEPS * grid.step):
        raise MismatchError(
            f"The new rows start at {update_grid.label(0)}, far beyond the model's last row, "
            f"{grid.label(grid.length - 1)}. Check the dates, add the rows between, or fit again."
        )
    return rows


def _check_variables(
    update: Observations, template: Observations, required_variables: Collection[str]
) -> None:
    """Raise `MismatchError` if `update` lacks a required variable or has an incompatible unit."""
    empty_columns = {name.casefold() for name in update.empty_columns}
    for variable in template.variables:
        index = find_matching_variable(variable, update.variables)
        if index is not None:
            source = update.variables[index]
            if source.is_unit_stated and not units.is_convertible(source.unit, variable.unit):
                raise MismatchError(
                    f"{source.name} is now in {source.unit}, and the model has it in "
                    f"{variable.unit or 'an unknown unit'}. "
                    "Give it in the old unit, or fit the model again."
                )
        elif variable.name in required_variables and variable.name.casefold() not in empty_columns:
            raise MismatchError(
                f"The new rows have no column '{variable.name}', which the model forecasts. "
                f"Their columns are: {format_list(update.names)}. "
                "Add the column, even if it is empty, or fit the model again."
            )


def _reindex_like(
    update: Observations, template: Observations, required_variables: Collection[str] = ()
) -> Observations:
    """Give `update` the step, clock, stations, variables and units of `template`."""
    rows = _locate_rows(update.grid, template.grid)
    _check_variables(update, template, required_variables)
    start = int(rows.min())
    grid = template.grid.slice_rows(start, int(rows.max()) + 1)
    result = reindex_variables(reindex_stations(update, template.stations), template.variables)
    result = reindex_rows(result, grid, rows - start)
    return replace(
        template.with_rows(grid, result.values, result.flags),
        notes=(),
        read_options=update.read_options,
    )


def _complete_open_step(
    observations: Observations, update: Observations, aligned: Observations
) -> Observations:
    """Recompute the resampled step in which `observations` ends and `update` begins, from both.

    `aligned` is `update` after `_reindex_like`. It is returned with that step written over it.
    """
    stored_rows = observations.last_source_rows
    head_rows, tail_rows = update.first_source_rows, update.last_source_rows
    aligned = replace(aligned, last_source_rows=tail_rows)
    if not (stored_rows and head_rows and tail_rows):
        return aligned
    has_rows = stored_rows.grid.length and head_rows.grid.length
    if not has_rows or head_rows.grid.step != stored_rows.grid.step:
        return aligned
    source_rows = merge_update(stored_rows, _reindex_like(head_rows, stored_rows))[0]
    head_stop_time = head_rows.grid.to_seconds(head_rows.grid.length)
    is_tail_adjacent = tail_rows.grid.length and tail_rows.grid.start <= head_stop_time
    if is_tail_adjacent:
        source_rows = merge_update(source_rows, _reindex_like(tail_rows, stored_rows))[0]
    source_rows = replace(
        source_rows,
        station_metadata=observations.station_metadata,
        read_options=observations.read_options,
    )
    resampled = _resample_to_grid(source_rows, observations.grid)
    completed = _reindex_like(resampled, observations)
    offset = int(observations.grid.find_rows(completed.grid.start))
    completed = completed.cut(max(observations.grid.length - 1 - offset, 0), completed.grid.length)
    aligned = overlay_observations(aligned, completed, copies_gaps=False)
    if is_tail_adjacent:
        return replace(aligned, last_source_rows=resampled.last_source_rows)
    return aligned


def _is_source_grid_continuation(observations: Observations, update_grid: Grid) -> bool:
    """Return whether an update too short to show its step has that of the original files."""
    if update_grid.length > MAX_ROWS_WITHOUT_STEP:
        return False
    if update_grid.is_subdaily or observations.grid.is_subdaily:
        return True
    # A single reading at midnight is parsed as a date.
    stored_rows = observations.last_source_rows
    return bool(
        stored_rows
        and stored_rows.grid.is_subdaily
        and update_grid.length == 1
        and update_grid.start == stored_rows.grid.to_seconds(stored_rows.grid.length)
    )


def _convert_reports(observations: Observations, reports: RainReports) -> RainReports:
    """Convert `reports` to the clock of `observations`, on a grid whose step divides its step."""
    source_grid = reports.grid
    grid = observations.grid
    if _is_source_grid_continuation(observations, source_grid):
        grid = observations.rain_reports.grid if observations.rain_reports else grid
    elif source_grid.step < grid.step:
        grid = replace(grid, start=source_grid.start, step=source_grid.step)
    converted = reports.map_reports(
        lambda series: replace(series, times=_convert_clock(series.times, source_grid, grid))
    )
    file_starts = _convert_clock(np.array(reports.file_starts, np.int64), source_grid, grid)
    return replace(converted, grid=grid, file_starts=tuple(file_starts.tolist()))


def _flag_partial_totals(observations: Observations, rain: Observations) -> None:
    """Flag in place the first and last steps of `rain` if they are below the stored totals."""
    offset = int(observations.grid.find_rows(rain.grid.start))
    for row in (0, rain.grid.length - 1):
        if 0 <= offset + row < observations.grid.length - 1:
            for index, name in enumerate(rain.names):
                stored_totals = observations.get_accepted_values(
                    observations.names.index(name), slice(offset + row, offset + row + 1)
                )
                is_smaller = rain.values[:, row, index] < stored_totals[:, 0]
                is_partial = is_smaller & (rain.flags[:, row, index] == Flag.OK)
                rain.flags[is_partial, row, index] = Flag.PARTIAL


def align_update(
    observations: Observations, update: Observations, required_variables: Collection[str]
) -> Observations:
    """Convert `update` to the grid, stations, variables and units of `observations`.

    Rain is decoded again after the last stored reports, so a counter continues from its last
    level. A resampled step that both files contribute to is computed from both.

    Parameters
    ----------
    observations : Observations
    update : Observations
        With its stations spelled as in `observations`.
    required_variables : collection of str
        The variables whose absence from `update` is an error.

    Returns
    -------
    Observations
        The rows to pass to `merge_update`. They can start before those of `update`.
    """
    if shared_stations := [name for name in update.stations if name in observations.stations]:
        update = update.select_names(shared_stations, update.names)
    if stored_rows := observations.last_source_rows:
        stored_rows = reindex_stations(stored_rows, observations.stations)
        observations = replace(observations, last_source_rows=stored_rows)
    reports = update.rain_reports
    gauges = observations.read_options.gauges
    has_rain = reports is not None and any(name in gauges for name in observations.names)
    if reports is not None:
        reported_names = [column.variable.name for column in reports.columns]
        required_variables = set(required_variables) - {
            gauges[name].primary_column or name for name in reported_names if name in gauges
        }
    is_continuation = _is_source_grid_continuation(observations, update.grid)
    if stored_rows and stored_rows.grid.length and is_continuation and not update.last_source_rows:
        update = _reindex_like(update, stored_rows, required_variables)
        update = replace(update, station_metadata=observations.station_metadata)
        update = _resample_to_grid(update, observations.grid)
    else:
        update = _match_step(update, observations.grid)
        reports = update.rain_reports
    aligned = _reindex_like(update, observations, required_variables)
    aligned = _complete_open_step(observations, update, aligned)
    if reports is None or not has_rain:
        return replace(aligned, read_options=observations.read_options)
    rain = decode_continuation(observations, _convert_reports(observations, reports), aligned)
    if rain.rain_reports and rain.rain_reports.grid.step < observations.grid.step:
        _flag_partial_totals(observations, rain)
    aligned = overlay_observations(aligned, rain, copies_gaps=True).with_notes(*rain.notes)
    return replace(aligned, read_options=rain.read_options, rain_reports=rain.rain_reports)
