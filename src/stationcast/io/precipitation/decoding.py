"""Replacement of a record's raw rain columns with the amount in each step."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.accumulation import AMOUNT, Accumulation, Gauge
from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.grid import Grid, get_time_tolerance
from stationcast.data.interval_binning import bin_intervals, compute_step_edges
from stationcast.data.intervals import Intervals, concatenate_intervals
from stationcast.data.observations import Observations
from stationcast.data.rain_reports import RainColumn, RainReports, Reports, is_rain
from stationcast.data.resample import resample_rain
from stationcast.data.variable import Variable
from stationcast.io.precipitation import notes as rain_notes
from stationcast.io.precipitation.amounts import decode_reports
from stationcast.io.precipitation.collection import convert_reports
from stationcast.io.precipitation.failover import (
    apply_failover,
    can_fill_gap,
    select_during_outages,
    should_decode_backup,
)
from stationcast.io.precipitation.gauge_inference import infer_gauges
from stationcast.io.precipitation.spikes import GaugeEvent, has_large_amounts
from stationcast.numerics.arrays import Array
from stationcast.utils.notes import Note, Option

_FORM_LABELS = {"counter": "counter", "rate": "rate", "rolling": "rolling total"}
_INACTIVE_REASON = "it recorded no rain while another gauge did"


def _decode_station(
    column: RainColumn,
    station: str,
    observations: Observations,
    events: list[GaugeEvent],
    notes: list[Note],
) -> Intervals:
    """Decode one station's `column`, completed from the columns that hold the same rain."""
    reports = observations.rain_reports
    gauges = observations.read_options.gauges
    assert reports is not None
    variable = column.variable
    intervals = concatenate_intervals([])
    if station in column.reports_by_station:
        intervals, station_events = decode_reports(
            column.reports_by_station[station], gauges[variable.name], variable, reports.grid
        )
        events.extend(station_events)
    if observations.read_options.get_column_override(variable.name):
        return intervals
    backups = [
        other_column
        for other_column in reports.columns
        if gauges[other_column.variable.name].primary_column == variable.name
        and station in other_column.reports_by_station
    ]
    backups.sort(
        key=lambda other_column: gauges[other_column.variable.name].accumulation.form != "counter"
    )
    millimetre = variable.convert_difference(1) or 1
    for backup in backups:
        gauge = gauges[backup.variable.name]
        backup_reports = convert_reports(
            backup.reports_by_station[station], backup.variable, variable
        )
        # Rates and rolling totals are too inexact to contradict a column, or to fill short gaps.
        is_exact = gauge.accumulation.form == "counter" and not backup.variable.exclusion_reason
        if not should_decode_backup(intervals, backup_reports, millimetre, is_exact=is_exact):
            continue
        backup_intervals, _ = decode_reports(backup_reports, gauge, variable, reports.grid)
        if not is_exact:
            backup_intervals = select_during_outages(backup_intervals, intervals)
        if gauge.is_inactive and not backup_intervals.amounts.any():
            continue
        if can_fill_gap(backup_intervals, intervals):
            notes.append(rain_notes.describe_gap_filling(variable.name, backup.variable.name))
        intervals, stall_time = apply_failover(intervals, backup_intervals, millimetre)
        if stall_time is not None:
            notes.append(
                rain_notes.describe_stall(
                    variable.name, backup.variable.name, stall_time, reports.grid
                )
            )
    return intervals


def _restore_unused_reports(
    reports: Reports, events: Sequence[GaugeEvent], grid: Grid, values: Array, flags: Array
) -> None:
    """Write rejected and partial amounts in place where a step is empty, for `clean` to show."""
    is_spike = np.isin(reports.times, [event.time for event in events if event.kind == "spike"])
    report_flags = np.where(is_spike, Flag.SPIKE, reports.flags)
    report_flags[(reports.values < 0) & (report_flags < FIRST_REMOVED)] = Flag.OUT_OF_RANGE
    indices = np.flatnonzero((report_flags >= FIRST_REMOVED) & (report_flags != Flag.ACCUMULATED))
    rows = grid.find_report_rows(reports.times[indices])
    is_shown = (rows >= 0) & (rows < grid.length)
    is_shown[is_shown] = flags[rows[is_shown]] == Flag.MISSING
    values[rows[is_shown]] = reports.values[indices[is_shown]]
    flags[rows[is_shown]] = report_flags[indices[is_shown]]


def _is_one_amount_per_step(column: RainColumn, gauges: Mapping[str, Gauge], grid: Grid) -> bool:
    """Return whether decoding would leave `column` as it was laid on the grid."""
    name = column.variable.name
    if gauges[name].accumulation != AMOUNT or gauges[name].earlier_accumulation or grid.is_monthly:
        return False
    return not any(gauge.primary_column == name for gauge in gauges.values()) and all(
        ((reports.periods == grid.step) | (reports.periods == 0)).all()
        and reports.flags.max() < FIRST_REMOVED
        and reports.values.min() >= 0
        and not has_large_amounts(reports.values, grid.step, column.variable)
        and (reports.times[0] - grid.start) % grid.step == 0
        and (spacings := np.diff(reports.times)).all()
        and not (spacings[spacings != grid.step] % grid.step).any()
        for reports in column.reports_by_station.values()
    )


def _bin_station(
    intervals: Intervals, source_grid: Grid, grid: Grid, day_offset: int
) -> tuple[Array, Array]:
    """Bin `intervals` on `grid`, by way of the file's own grid if that is finer."""
    if source_grid.step >= grid.step:
        return bin_intervals(
            intervals, compute_step_edges(grid), get_time_tolerance(grid.step) * grid.is_subdaily
        )
    values, flags = _bin_station(intervals, source_grid, source_grid, 0)
    return resample_rain(values, flags, source_grid, grid, day_offset)


def _make_amount_variable(
    raw_variable: Variable, current_variable: Variable | None, gauge: Gauge, step: int
) -> Variable:
    """Return the variable of a decoded column, with any unit assigned to `current_variable`."""
    variable = current_variable or raw_variable
    is_unchanged = gauge.accumulation in (AMOUNT, Accumulation("rate", step))
    return replace(
        variable,
        accumulation=None,
        statistic="",
        derived_from="" if is_unchanged else _FORM_LABELS[gauge.accumulation.form],
        exclusion_reason=_INACTIVE_REASON if gauge.is_inactive else raw_variable.exclusion_reason,
    )


def _decode_column(
    column: RainColumn, observations: Observations, unit: str, update_time: int | None
) -> tuple[Array, Array, list[Note]]:
    """Return the station × time amounts of `column` in `unit`, their flags, and notes."""
    reports = observations.rain_reports
    assert reports is not None
    grid = observations.grid
    name = column.variable.name
    events: list[GaugeEvent] = []
    notes: list[Note] = []
    amounts = np.empty(observations.values.shape[:2])
    flags = np.empty(amounts.shape, np.uint8)
    shows_reports = (
        reports.grid.step == grid.step
        and observations.read_options.gauges[name].accumulation == AMOUNT
    )
    for index, station in enumerate(observations.stations):
        station_events: list[GaugeEvent] = []
        intervals = _decode_station(column, station, observations, station_events, notes)
        day_offset = reports.day_offsets.get(station, 0)
        amounts[index], flags[index] = _bin_station(intervals, reports.grid, grid, day_offset)
        if shows_reports and station in column.reports_by_station:
            station_reports = column.reports_by_station[station]
            _restore_unused_reports(
                station_reports, station_events, grid, amounts[index], flags[index]
            )
        events += station_events
    if units.is_convertible(column.variable.unit, unit):
        amounts = units.convert_values(amounts, column.variable.unit, unit)
    if update_time is not None:
        events = [event for event in events if event.time >= update_time]
        return amounts, flags, list(rain_notes.describe_events(name, events, reports.grid))
    notes += rain_notes.describe_events(name, events, reports.grid)
    notes += rain_notes.describe_multistep_totals(name, unit, amounts, flags)
    return amounts, flags, notes


def apply_gauges(
    observations: Observations,
    gauges: Mapping[str, Gauge],
    *,
    has_raw_values: bool = False,
    update_time: int | None = None,
) -> Observations:
    """Decode `observations.rain_reports` with `gauges`, and replace the rain variables.

    Parameters
    ----------
    observations : Observations
        At the files' own step or a longer one.
    gauges : mapping of Gauge
        One for each column of the reports.
    has_raw_values : bool
        Whether the rain variables hold the reports as they were laid on the grid. Plain amounts
        then need no work.
    update_time : int, optional
        For an update, the time of its first report. The notes then name only the irregular
        readings from that time on.

    Returns
    -------
    Observations
        With a variable of amounts for each column that has no `primary_column`.
    """
    reports = observations.rain_reports
    assert reports is not None
    observations = replace(
        observations, read_options=replace(observations.read_options, gauges=gauges)
    )
    notes = list(rain_notes.describe_gauges(gauges, reports.grid)) if update_time is None else []
    columns = {column.variable.name: column for column in reports.columns}
    variables_by_name = dict(zip(observations.names, observations.variables))
    primary_names = {name: gauges[name].primary_column or name for name in columns}
    # A primary column that is not yet a variable takes the position of the one that it replaces.
    names = [
        primary_names.get(name, name)
        for name in variables_by_name
        if name == primary_names.get(name, name) or primary_names[name] not in variables_by_name
    ]
    names = list(dict.fromkeys(names))
    variables = [variables_by_name.get(name) or columns[name].variable for name in names]
    decoded_columns = {}
    for index, name in enumerate(names):
        if name in columns:
            column = columns[name]
            variables[index] = _make_amount_variable(
                column.variable, variables_by_name.get(name), gauges[name], reports.grid.step
            )
            if not (has_raw_values and _is_one_amount_per_step(column, gauges, reports.grid)):
                decoded_columns[index] = _decode_column(
                    column, observations, variables[index].unit, update_time
                )
    values, flags = observations.values, observations.flags
    if decoded_columns or tuple(names) != observations.names:
        source_indices = [
            observations.names.index(name) if name in variables_by_name else 0 for name in names
        ]
        values, flags = values.take(source_indices, axis=2), flags.take(source_indices, axis=2)
    for index, (amounts, amount_flags, column_notes) in decoded_columns.items():
        values[..., index], flags[..., index] = amounts, amount_flags
        notes += column_notes
    other_notes = tuple(
        note for note in observations.notes if note.kind != rain_notes.RAIN_NOTE_KIND
    )
    return replace(
        observations, variables=tuple(variables), values=values, flags=flags, notes=other_notes
    ).with_notes(*notes)


def _convert_other_rates(observations: Observations) -> Observations:
    """Convert rates of evaporation, snowfall and radiant energy to amounts."""
    variables = list(observations.variables)
    values = observations.values
    for index, variable in enumerate(variables):
        if not variable.accumulation or is_rain(variable):
            continue
        variables[index] = replace(variable, accumulation=None)
        if variable.accumulation.form == "rate":
            factors = np.diff(compute_step_edges(observations.grid)) / variable.accumulation.period
            is_unchanged = (factors == 1).all()
            variables[index] = replace(
                variables[index], statistic="", derived_from="" if is_unchanged else "rate"
            )
            if not is_unchanged:
                values = values.copy()
                values[..., index] *= factors
    return replace(observations, variables=tuple(variables), values=values)


def decode_precipitation(observations: Observations) -> Observations:
    """Infer each rain column's form from all its reports, and convert it to amounts.

    Parameters
    ----------
    observations : Observations
        As assembled from files, with `rain_reports`.

    Returns
    -------
    Observations
        With a note for each conversion, and without the columns that repeat another's rain.
    """
    observations = _convert_other_rates(observations)
    if observations.rain_reports is None:
        return observations
    gauges = infer_gauges(observations.rain_reports, observations.read_options)
    return apply_gauges(observations, gauges, has_raw_values=True)


def _has_all_reports(observations: Observations, reports: RainReports) -> bool:
    """Return whether `reports` can reproduce the rain. Saved or stacked records lack some."""
    indices = [
        index
        for index, name in enumerate(observations.names)
        if name in observations.read_options.gauges
    ]
    reported_stations = {
        station for column in reports.columns for station in column.reports_by_station
    }
    return (
        bool(indices)
        and reports.is_complete
        and all(
            station in reported_stations or np.isnan(values[:, indices]).all()
            for station, values in zip(observations.stations, observations.values)
        )
    )


def decode_from_training_rows(
    observations: Observations,
    training_row_count: int | None = None,
    requested_names: Collection[str] = (),
) -> Observations:
    """Infer rain's accumulation type, column and reset time again, from the training rows.

    Parameters
    ----------
    observations : Observations
    training_row_count : int, optional
        The number of leading rows that the inference may use. By default all.
    requested_names : collection of str
        Variables that are kept even if the training rows prefer another rain column.

    Returns
    -------
    Observations
        `observations` itself if the result is the same, or if it no longer has its reports.
    """
    reports = observations.rain_reports
    gauges = observations.read_options.gauges
    training_row_count = training_row_count or observations.grid.length
    if reports is None or (
        training_row_count >= observations.grid.length and not reports.is_truncated
    ):
        return observations
    if not _has_all_reports(observations, reports):
        return observations
    end_time = observations.get_last_report_time(training_row_count - 1)
    training_reports = reports.map_reports(
        lambda station_reports: station_reports.truncate_after(end_time)
    )
    inferred_gauges = infer_gauges(training_reports, replace(observations.read_options, gauges={}))
    for name in set(requested_names) & set(observations.names) & set(inferred_gauges):
        if displaced_name := inferred_gauges[name].primary_column:
            for other_name, gauge in inferred_gauges.items():
                if displaced_name in (other_name, gauge.primary_column):
                    inferred_gauges[other_name] = replace(
                        gauge, primary_column="" if other_name == name else name
                    )
    if all(
        gauge == replace(gauges[name], is_confirmed=gauge.is_confirmed)
        for name, gauge in inferred_gauges.items()
    ):
        return observations
    warnings = [
        Note(
            "rain_form",
            f"All rows of {name} are read as "
            f"{rain_notes.describe_accumulation(gauge.accumulation)}, which is what the training "
            "rows show, but later rows show "
            f"{rain_notes.describe_accumulation(gauges[name].accumulation)}.",
            "State its form with {}.",
            Option("columns", (name, "FORM")),
        )
        for name, gauge in inferred_gauges.items()
        if gauge.accumulation.form != gauges[name].accumulation.form and not gauge.primary_column
    ]
    warnings += [
        Note(
            "rain_form",
            f"After the training rows, {ambiguity.text}",
            ambiguity.advice,
            *ambiguity.options,
        )
        for name, gauge in inferred_gauges.items()
        if (ambiguity := gauges[name].ambiguity) and not gauge.ambiguity
    ]
    return apply_gauges(observations, inferred_gauges).with_notes(*warnings)
