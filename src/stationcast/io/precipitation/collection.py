"""Collection of the rain columns' reports from parsed files, with the period that each covers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.accumulation import AMOUNT, HOUR, SINCE_ROUTINE_REPORT
from stationcast.data.aggregation import find_group_starts
from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.header_parser import is_same_variable
from stationcast.data.interval_binning import MAX_JITTER_RATIO
from stationcast.data.rain_reports import RainColumn, RainReports, Reports, is_rain, merge_reports
from stationcast.data.variable import Variable
from stationcast.io.blocks import Block, Column
from stationcast.io.precipitation.blanks import count_blank_spells, find_active_rows
from stationcast.numerics.arrays import Array

# A failing hourly station often reports every second hour, or once a day, a few times in a row.
MAX_SPACINGS_TO_ESTABLISH = 8
_SPACING_TOLERANCE = 0.1  # relative


def infer_logging_periods(times: Array, has_blank_before: Array, step: int) -> Array:
    """Infer the seconds that each report covers, from the spacing of the reports up to it.

    Three equal spacings in succession establish a logging interval, or eight if it is over an
    hour. Any longer spacing is a gap. After the first reports, blank cells are always gaps.

    Parameters
    ----------
    times : ndarray
        Sorted seconds.
    has_blank_before : ndarray of bool
        Whether the file has a row without this column's reading just before each report.
    step : int
        The grid's step in seconds.

    Returns
    -------
    ndarray
        Seconds, or 0 before a logging interval is established.
    """
    spacings = np.diff(times)
    if len(spacings) < 3:
        return np.zeros(len(times), np.int64)
    irregular_indices = np.flatnonzero(spacings != step)
    has_only_gaps = (spacings[irregular_indices] % step == 0).all() and spacings[
        irregular_indices
    ].all()
    if has_only_gaps and not (irregular_indices[2:] - irregular_indices[:-2] == 2).any():
        return np.broadcast_to(np.int64(step), times.shape)
    is_repeat = np.abs(np.diff(spacings)) <= _SPACING_TOLERANCE * spacings[1:]
    indices = np.arange(len(spacings))
    has_blank = has_blank_before[1:] & (spacings > step)
    is_run_start = np.append(True, ~is_repeat) | has_blank
    run_lengths = indices + 1 - np.maximum.accumulate(np.where(is_run_start, indices, 0))
    is_long = spacings > MAX_JITTER_RATIO * max(step, HOUR)
    is_established = run_lengths >= np.where(is_long, MAX_SPACINGS_TO_ESTABLISH, 3)
    is_established[0] = is_repeat[:2].all()
    is_established &= (spacings > 0) & (spacings <= DAY)
    established_indices = np.maximum.accumulate(np.where(is_established, indices, -1))
    logging_intervals = np.where(established_indices >= 0, spacings[established_indices], 0)
    is_contiguous = (spacings <= MAX_JITTER_RATIO * np.maximum(logging_intervals, step)) & (
        logging_intervals > 0
    )
    return np.append(logging_intervals[0], np.where(is_contiguous, spacings, logging_intervals))


def _compute_periods_since_routine_report(times: Array) -> Array:
    """Return the seconds from an airport's last routine hourly report to each of `times`."""
    minutes = times // 60
    minute_counts = np.bincount((minutes - 1) % 60, minlength=60)
    routine_minute = np.flatnonzero(minute_counts >= 0.8 * minute_counts.max())[-1] + 1
    return np.asarray(((minutes - routine_minute - 1) % 60 + 1) * 60)


def _split_by_station(
    block: Block, station_indices: Array, times: Array
) -> Iterator[tuple[int, Array | slice]]:
    """Yield each station's index and its rows in order of time."""
    if len(block.stations) == 1 and (times[1:] >= times[:-1]).all():
        yield int(station_indices[0]), slice(None)
        return
    order = np.lexsort((times, station_indices))
    for rows in np.split(order, find_group_starts(station_indices[order])[1:]):
        yield int(station_indices[rows[0]]), rows


def _select_reports(column: Column, rows: Array | slice, times: Array, grid: Grid) -> Reports:
    """Return the non-missing readings in `rows`, with the period that each covers."""
    values = column.values[rows]
    times = times[rows]
    is_present = ~np.isnan(values)
    present_rows = slice(None) if is_present.all() else np.flatnonzero(is_present)
    flags = np.zeros(len(values), np.uint8) if column.flags is None else column.flags[rows]
    periods = np.broadcast_to(np.int64(0), values.shape)
    if column.periods is not None:
        periods = column.periods[rows]
    reports = Reports(times, values, flags, periods)[present_rows]
    if column.variable.accumulation == SINCE_ROUTINE_REPORT and len(reports):
        is_hourly = reports.periods <= HOUR
        periods = reports.periods.copy()
        periods[is_hourly] = _compute_periods_since_routine_report(reports.times[is_hourly])
        return replace(reports, periods=periods)
    if (
        column.periods is not None
        or has_documented_periods(column.variable)
        or not grid.is_subdaily
    ):
        return reports
    has_blank_before = np.append(False, ~is_present[:-1])[present_rows]
    periods = infer_logging_periods(reports.times, has_blank_before, grid.step)
    return replace(reports, periods=periods)


def _count_station_blank_spells(
    column: Column, rows: Array | slice, times: Array, is_active: Array
) -> int:
    is_active = is_active[rows] | ~np.isnan(column.values[rows])
    values = column.values[rows][is_active]
    is_zero = values == 0
    if column.flags is not None:
        is_zero &= column.flags[rows][is_active] != Flag.TRACE
    return count_blank_spells(times[rows][is_active], np.isnan(values), is_zero)


def has_documented_periods(variable: Variable) -> bool:
    """Return whether the provider's format defines what each report covers."""
    return variable.accumulation in (AMOUNT, SINCE_ROUTINE_REPORT)


def join_reports(variable: Variable, parts: Sequence[Reports]) -> Reports:
    """Merge several files' reports of one column. Later `parts` take precedence.

    Where two files meet, the first report covers at most the time since the last one before it.
    """
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) > 1 and not has_documented_periods(variable):
        last_times = np.array([part.times[-1] for part in parts])
        for index, part in enumerate(parts):
            spacings = part.times[0] - last_times[last_times < part.times[0]]
            if len(spacings) and spacings.min() < part.periods[0]:
                periods = np.append(spacings.min(), part.periods[1:])
                parts = [*parts[:index], replace(part, periods=periods), *parts[index + 1 :]]
    return merge_reports(parts)


def convert_reports(reports: Reports, source: Variable, target: Variable) -> Reports:
    """Convert `reports` to the unit of `target`, if both units are known."""
    if source.unit == target.unit or not units.is_convertible(source.unit, target.unit):
        return reports
    return replace(
        reports, values=units.convert_values(reports.values, source.unit, target.unit).round(6)
    )


def add_supplemented_columns(block: Block) -> Block:
    """Add an empty column for multi-step totals whose own column the file lacks."""
    columns = {column.variable.name: column for column in block.columns}
    for column in block.columns:
        if column.parent_column and column.parent_column not in columns:
            variable = replace(column.variable, name=column.parent_column)
            columns[variable.name] = Column(variable, np.full(len(column.values), np.nan), None)
    return replace(block, columns=tuple(columns.values()))


def _find_target(column: Column, rain_variables: Mapping[str, Variable]) -> Variable | None:
    """Return the rain variable that `column` was merged into, if any."""
    return rain_variables.get(column.parent_column or column.variable.name) or next(
        (
            variable
            for variable in rain_variables.values()
            if is_same_variable(variable, column.variable)
        ),
        None,
    )


def collect_rain_reports(
    timed_blocks: Sequence[tuple[Block, Array, Array]],
    variables: Sequence[Variable],
    stations: Sequence[str],
    grid: Grid,
) -> RainReports | None:
    """Collect the reports of every rain column.

    Parameters
    ----------
    timed_blocks : sequence of (Block, ndarray, ndarray)
        Each block with its rows' indices into `stations` and times on the clock of `grid`.
    variables : sequence of Variable
        The variables that the blocks' columns were merged into.
    stations : sequence of str
    grid : Grid

    Returns
    -------
    RainReports or None
        None if there is no rain column.
    """
    rain_variables = {variable.name: variable for variable in variables if is_rain(variable)}
    parts: dict[str, dict[str, list[Reports]]] = defaultdict(lambda: defaultdict(list))
    blank_spell_counts: dict[str, int] = defaultdict(int)
    for block, station_indices, times in timed_blocks:
        for column in block.columns:
            if (target := _find_target(column, rain_variables)) is None:
                continue
            is_active = None
            if not has_documented_periods(column.variable) and np.isnan(column.values).any():
                is_active = find_active_rows(block, column)
            for station_index, rows in _split_by_station(block, station_indices, times):
                if len(reports := _select_reports(column, rows, times, grid)):
                    converted = convert_reports(reports, column.variable, target)
                    parts[target.name][stations[station_index]].append(converted)
                if is_active is not None:
                    count = _count_station_blank_spells(column, rows, times, is_active)
                    blank_spell_counts[target.name] = max(blank_spell_counts[target.name], count)
    columns = tuple(
        RainColumn(
            variable,
            {station: join_reports(variable, files) for station, files in parts[name].items()},
        )
        for name, variable in rain_variables.items()
        if name in parts
    )
    file_starts = sorted({int(times.min()) for _, _, times in timed_blocks})
    if not columns:
        return None
    return RainReports(
        grid, columns, tuple(file_starts), blank_spell_counts=dict(blank_spell_counts)
    )
