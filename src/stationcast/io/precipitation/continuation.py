"""Decoding of new rain reports as the continuation of those that a record has kept."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.header_parser import is_same_variable
from stationcast.data.interval_binning import has_unknown_timing
from stationcast.data.observations import Observations
from stationcast.data.rain_reports import RainColumn, RainReports
from stationcast.data.reindex import create_missing_cells
from stationcast.io.precipitation.collection import convert_reports, join_reports
from stationcast.io.precipitation.decoding import apply_gauges
from stationcast.io.precipitation.gauge_inference import infer_gauges
from stationcast.io.precipitation.notes import describe_gauges
from stationcast.numerics.arrays import Array

_MAX_LOOKBACK_SECONDS = 400 * DAY


def _join_columns(observations: Observations, new_reports: RainReports) -> tuple[RainColumn, ...]:
    """Append `new_reports` to the retained ones, under the names and units of `observations`."""
    retained_reports = observations.select_rain_tail()
    columns = {
        column.variable.name: column
        for column in (retained_reports.columns if retained_reports else ())
    }
    variables = {variable.name: variable for variable in observations.variables}
    for name in observations.read_options.gauges.keys() & variables.keys() - columns.keys():
        columns[name] = RainColumn(variables[name], {})
    is_same_resolution = (
        retained_reports is None
        or retained_reports.grid.is_subdaily == new_reports.grid.is_subdaily
    )
    if not is_same_resolution:
        columns = {name: RainColumn(column.variable, {}) for name, column in columns.items()}
    known_names = list(columns)
    for column in new_reports.columns:
        matching_names = [
            name
            for name in known_names
            if is_same_variable(columns[name].variable, column.variable)
        ]
        name = (
            column.variable.name
            if column.variable.name in matching_names or not matching_names
            else matching_names[0]
        )
        earlier_column = columns.get(name, RainColumn(column.variable, {}))
        # The record's unit may have been assumed since its file was read.
        unit = earlier_column.variable.unit or (variables[name].unit if name in variables else "")
        variable = replace(
            earlier_column.variable, unit=unit, accumulation=column.variable.accumulation
        )
        reports_by_station = dict(earlier_column.reports_by_station)
        for station, reports in column.reports_by_station.items():
            parts = [reports_by_station[station]] if station in reports_by_station else []
            parts.append(convert_reports(reports, column.variable, variable))
            reports_by_station[station] = join_reports(variable, parts)
        columns[name] = RainColumn(variable, reports_by_station)
    return tuple(columns.values())


def _list_file_starts(observations: Observations, new_reports: RainReports) -> tuple[int, ...]:
    """Return the times at which the recent updates began, including this one."""
    file_starts = set(new_reports.file_starts)
    if retained_reports := observations.select_rain_tail():
        file_starts.update(retained_reports.file_starts)
        # A file that overlaps the record may have changed its form where the record ends.
        last_time = max((int(times[-1]) for times in _iterate_times(retained_reports)), default=0)
        later_times = [times[times > last_time] for times in _iterate_times(new_reports)]
        if first_times := [int(times[0]) for times in later_times if len(times)]:
            file_starts.add(min(first_times))
    return tuple(sorted(file_starts))


def _iterate_times(rain_reports: RainReports) -> Iterator[Array]:
    """Yield the report times of each column and station that has any."""
    for column in rain_reports.columns:
        yield from (reports.times for reports in column.reports_by_station.values() if len(reports))


def _find_row(grid: Grid, seconds: int) -> int:
    return int(grid.find_report_rows(np.array(seconds)))


def decode_continuation(
    observations: Observations, new_reports: RainReports, new_observations: Observations
) -> Observations:
    """Decode an update's rain together with the last reports of `observations`.

    Parameters
    ----------
    observations : Observations
        The record to be updated.
    new_reports : RainReports
        The update's reports, on the record's clock.
    new_observations : Observations
        The update on the record's grid, with the record's stations and variables.

    Returns
    -------
    Observations
        The record's rain variables, from the first row that the update affects to the end of
        `new_observations`, with the joined reports and their gauges. The notes name any change of
        form, and the update's irregular readings.
    """
    columns = _join_columns(observations, new_reports)
    first_times = [
        int(reports.times[0])
        for column in columns
        for reports in column.reports_by_station.values()
        if len(reports)
    ]
    start_time = int(new_observations.grid.start)
    lookback_time = max(min([start_time, *first_times]), start_time - _MAX_LOOKBACK_SECONDS)
    # Late rows also correct the totals that were booked after their gap.
    offset = _find_row(observations.grid, start_time)
    stop = new_observations.grid.length
    while (
        0 <= offset + stop < observations.grid.length
        and has_unknown_timing(observations.flags[:, offset + stop]).any()
    ):
        stop += 1
    grid = new_observations.grid.slice_rows(
        _find_row(new_observations.grid, lookback_time) - 1, stop
    )
    margin = grid.step + 2 * DAY
    source_grid = new_reports.grid.slice_rows(
        _find_row(new_reports.grid, grid.start - margin),
        _find_row(new_reports.grid, grid.get_end_time(grid.length - 1) + margin),
    )
    day_offsets = {
        **new_reports.day_offsets,
        **(observations.rain_reports.day_offsets if observations.rain_reports else {}),
    }
    file_starts = _list_file_starts(observations, new_reports)
    reports = replace(
        new_reports,
        grid=source_grid,
        columns=columns,
        file_starts=file_starts,
        day_offsets=day_offsets,
    )
    options = replace(
        observations.read_options,
        columns={**observations.read_options.columns, **new_observations.read_options.columns},
    )
    gauges = infer_gauges(reports, options)

    variables = tuple(variable for variable in observations.variables if variable.name in gauges)
    for variable in variables:
        gauges[variable.name] = replace(gauges[variable.name], primary_column="")
    shape = (len(observations.stations), grid.length, len(variables))
    empty_observations = Observations(
        observations.stations,
        variables,
        grid,
        *create_missing_cells(shape),
        read_options=options,
        rain_reports=replace(reports, is_complete=False),
    )
    decoded = apply_gauges(
        empty_observations, gauges, update_time=min(new_reports.file_starts, default=start_time)
    )
    decoded.require_rain_form()

    # Earlier updates that were too short to show a new form are decoded again.
    known_gauges = observations.read_options.gauges
    for name, gauge in gauges.items():
        if name in known_gauges and gauge.accumulation.form != known_gauges[name].accumulation.form:
            change_time = gauge.change_time or min(file_starts, default=start_time)
            # The step before is unchanged, so the first step is not mistaken for a partial one.
            start_time = min(start_time, change_time - 2 * grid.step)
            decoded = decoded.with_notes(*describe_gauges({name: gauge}, source_grid))

    # The step that the record left open can change, and so can a gap that the update closes.
    first_row = _find_row(grid, start_time)
    last_recorded_row = _find_row(
        grid, int(observations.grid.to_seconds(observations.grid.length - 1))
    )
    first_row = max(min(first_row, last_recorded_row), 0)
    is_open = np.asarray(np.isin(decoded.flags, (Flag.IN_GAP, Flag.ACCUMULATED)).any(axis=(0, 2)))
    while first_row > 0 and is_open[first_row - 1]:
        first_row -= 1
    return decoded.cut(first_row, grid.length)
