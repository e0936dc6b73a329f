"""Resampling of observations to a longer step."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from stationcast.data.accumulation import HOUR
from stationcast.data.aggregation import (
    AggregationRule,
    find_group_starts,
    get_aggregation_rule,
    get_min_coverage,
    reduce_groups,
)
from stationcast.data.auxiliary_variables import STEP_EXTREME_REASON
from stationcast.data.clock_inference import align_local_days
from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.grid import DAY, MONTH, Grid, format_duration, parse_duration
from stationcast.data.interval_binning import bin_intervals, compute_step_edges, extract_intervals
from stationcast.data.observations import Observations
from stationcast.data.rain_reports import is_rain
from stationcast.data.reindex import create_missing_cells
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InsufficientDataError, InvalidOptionError
from stationcast.utils.notes import Option

MAX_ROWS_WITHOUT_STEP = 4  # too few rows to infer the logging interval from
_MAX_REPORT_INTERVAL_SECONDS = 3 * 3600
_FIRST_MONDAY_SECONDS = 4 * DAY  # the origin of weekly grids


class _StepMapping(NamedTuple):
    """The assignment of the rows of a fine grid to the rows of a coarse one."""

    coarse_rows: Array  # those that contain any fine row
    start_indices: Array  # the first fine row of each
    expected_counts: Array  # the fine rows in each, counting those beyond the fine grid's ends
    last_complete_row: int

    def find_fine_row(self, coarse_row: int, fine: Grid) -> int:
        """Return the first fine row in or after `coarse_row`."""
        return int(
            np.append(self.start_indices, fine.length)[
                np.searchsorted(self.coarse_rows, coarse_row)
            ]
        )


def _map_steps(fine: Grid, coarse: Grid, is_end_stamped: bool, clock_offset: int) -> _StepMapping:
    """Map `fine` to `coarse` for a station whose standard time is `clock_offset` seconds ahead."""
    margin = (coarse.step + 3 * DAY) // fine.step + 1
    seconds = fine.to_seconds(np.arange(-margin, fine.length + margin))
    if fine.is_subdaily:
        padded_rows = coarse.find_containing_steps(seconds + clock_offset, is_end_stamped)
    else:
        padded_rows = coarse.find_date_rows(seconds)
    rows = padded_rows[margin:-margin]
    starts = find_group_starts(rows)
    expected_counts = np.bincount(padded_rows - padded_rows[0])[rows[starts] - padded_rows[0]]
    return _StepMapping(rows[starts], starts, expected_counts, int(padded_rows[-margin]) - 1)


def _make_coarse_grid(fine: Grid, step: int, like: Grid | None) -> Grid:
    is_whole_months = step % MONTH == 0 and DAY % fine.step == 0
    if step < fine.step or (step % fine.step and not is_whole_months):
        raise InvalidOptionError(
            f"The record's step is {format_duration(fine.step)}, and cannot become "
            f"{format_duration(step)}.",
            "Give a {} that is a multiple of it.",
            Option("step"),
        )
    if like:
        return replace(fine, start=like.start, step=step, day_ends=like.day_ends)
    return replace(fine, start=_FIRST_MONDAY_SECONDS if step % (7 * DAY) == 0 else 0, step=step)


def _select_plausible_values(observations: Observations, variable_index: int) -> Array:
    """Return a variable as station × time, with NaN for rejected or implausible values."""
    values = observations.get_accepted_values(variable_index)
    low, high = observations.variables[variable_index].plausible_range
    values[(values < low) | (values > high)] = np.nan
    return values


def resample_rain(
    values: Array, flags: Array, fine: Grid, coarse: Grid, offset_seconds: int
) -> tuple[Array, Array]:
    """Sum one station's rain into longer steps, without changing its total.

    Parameters
    ----------
    values, flags : ndarray
        One entry for each row of `fine`.
    fine, coarse : Grid
    offset_seconds : int
        The time by which the station's days begin before those of `coarse`.

    Returns
    -------
    values, flags : ndarray
        One entry for each row of `coarse`.
    """
    edges = compute_step_edges(coarse)
    if fine.is_subdaily and not coarse.is_subdaily:
        edges = edges + coarse.day_ends - DAY - offset_seconds
    values, flags = bin_intervals(extract_intervals(values, flags, compute_step_edges(fine)), edges)
    return values, np.where((flags < FIRST_REMOVED) & (flags != Flag.MISSING), Flag.OK, flags)


def _select_plausible_rain(
    observations: Observations, station_index: int, variable_index: int
) -> Array:
    cells = np.s_[station_index, :, variable_index]
    low, high = observations.variables[variable_index].plausible_range
    values = observations.values[cells]
    is_retraction = observations.flags[cells] == Flag.ACCUMULATED
    return np.where(((low <= values) | is_retraction) & (values <= high), values, np.nan)


def _count_covered_rows(is_observed: Array, max_interval: int) -> Array:
    """Return the number of rows that each reading represents, and 0 for gaps.

    It exceeds 1, up to `max_interval`, where a sensor regularly reports less often than every row.
    """
    rows = np.flatnonzero(is_observed)
    intervals = np.diff(rows, prepend=rows[:1])
    counts = is_observed.astype(float)
    if len(rows) > 2 and intervals.max() > 1:
        intervals[0] = intervals[1]
        previous = np.r_[intervals[2], intervals[:-1]]
        is_regular = (intervals == previous) & (intervals == np.r_[previous[:1], previous[:-1]])
        counts[rows] = np.where(is_regular & (intervals <= max_interval), intervals, 1)
    return counts


def _get_resampling_rule(variable: Variable, fine: Grid) -> AggregationRule:
    """Return the aggregation rule of `variable`, except that monthly temperatures are averaged.

    A monthly maximum temperature is usually the mean of the daily maxima, unless named as extreme.
    """
    is_named_extreme = re.search(r"(?i)extr|highest|lowest|abs|record", variable.name)
    if (
        fine.is_monthly
        and variable.kind == "temperature"
        and not (variable.derived_from == "extreme" or is_named_extreme)
    ):
        return "mean"
    return get_aggregation_rule(variable)


def _aggregate_series(
    values: Array, flags: Array, rule: AggregationRule, fine: Grid, mapping: _StepMapping
) -> tuple[Array, Array]:
    """Return the values and flags of one series at `mapping.coarse_rows`."""
    max_interval = min(
        int(mapping.expected_counts.max()), max(_MAX_REPORT_INTERVAL_SECONDS // fine.step, 1)
    )
    # A calm has no direction, but is not a gap.
    row_counts = _count_covered_rows(~np.isnan(values) | (flags == Flag.CALM), max_interval)
    min_counts = get_min_coverage(rule) * mapping.expected_counts
    is_covered = np.add.reduceat(row_counts, mapping.start_indices) >= min_counts
    aggregates = reduce_groups(rule, values, mapping.start_indices)
    if rule == "sum":  # a partial sum is kept, as a lower bound on the total
        aggregates[~is_covered & (aggregates == 0)] = np.nan
        return aggregates, np.where(is_covered, Flag.OK, Flag.PARTIAL)
    return np.where(is_covered, aggregates, np.nan), np.full(len(aggregates), Flag.OK)


def derive_coarse_variables(
    variables: Sequence[Variable], fine: Grid, add_extremes: bool
) -> list[tuple[int, Variable]]:
    """Return the variables at a longer step, each with the index of its source in `variables`.

    With `add_extremes`, air temperature gets a minimum and a maximum if `variables` lacks them.
    """
    derived = []
    for index, variable in enumerate(variables):
        rule = _get_resampling_rule(variable, fine)
        derivation = {"mean": "mean", "min": "extreme", "max": "extreme"}.get(rule, "")
        derived.append((index, replace(variable, derived_from=variable.derived_from or derivation)))
    temperatures = [
        (index, variable)
        for index, variable in derived
        if variable.kind == "temperature" and not variable.exclusion_reason
    ]
    existing_statistics = {variable.statistic for _, variable in temperatures}
    for index, variable in temperatures if add_extremes else ():
        for statistic in ("min", "max"):
            if not variable.statistic and statistic not in existing_statistics:
                name = f"{statistic} {variable.name}"
                extreme = replace(variable, name=name, statistic=statistic, derived_from="extreme")
                derived.append((index, extreme))
    return derived


def resample_hourly(observations: Observations) -> Observations:
    """Resample sub-hourly rows to hours, adding extremes of temperature that are not forecast."""
    if observations.grid.step >= HOUR or HOUR % observations.grid.step:
        return observations
    hourly = resample_observations(observations, "1h", add_extremes=True)
    original_count = len(observations.variables)
    extremes = (
        replace(variable, exclusion_reason=STEP_EXTREME_REASON)
        for variable in hourly.variables[original_count:]
    )
    return replace(hourly, variables=(*hourly.variables[:original_count], *extremes))


def resample_observations(
    observations: Observations,
    step: str | timedelta,
    like: Grid | None = None,
    add_extremes: bool = False,
    allow_empty: bool = False,
) -> Observations:
    """Resample to `step`, dropping an incomplete last step.

    The rows of that step are kept in `last_source_rows`, for an update to complete.

    Parameters
    ----------
    observations : Observations
    step : str or timedelta
        A multiple of the current step.
    like : Grid, optional
        A grid whose row times the result shares.
    add_extremes : bool
        Add the minimum and maximum air temperature. Resampling from below a day to days or longer
        always adds them, since frost depends on the minimum.
    allow_empty : bool
        If the rows complete no step, return one step of gaps in place of an error.
    """
    fine = observations.grid
    step_seconds = parse_duration(step)
    if step_seconds == fine.step:
        return observations
    coarse = _make_coarse_grid(fine, step_seconds, like)
    clock_offsets = np.zeros(len(observations.stations), int)
    if fine.is_subdaily and not coarse.is_subdaily:
        observations, clock_offsets = align_local_days(
            observations, strict=like is None and coarse.step == DAY
        )
        add_extremes = True
    stamp_types = {variable.is_end_stamped for variable in observations.variables}
    mappings = {
        (offset, is_end_stamped): _map_steps(fine, coarse, is_end_stamped, offset)
        for offset in set(clock_offsets.tolist())
        for is_end_stamped in stamp_types
    }
    # Rain stamped at the first midnight must not add a row for the day before.
    first_row = min(
        max(mappings[offset, is_end_stamped].coarse_rows[0] for is_end_stamped in stamp_types)
        for offset, _ in mappings
    )
    last_row = max(mapping.last_complete_row for mapping in mappings.values())
    head_stop = max(mapping.find_fine_row(first_row + 1, fine) for mapping in mappings.values())
    tail_start = min(mapping.find_fine_row(last_row, fine) for mapping in mappings.values())
    if allow_empty:
        first_row = min(first_row, last_row)
    coarse = coarse.slice_rows(first_row, max(last_row + 1, first_row))
    variables = derive_coarse_variables(observations.variables, fine, add_extremes)
    values, flags = create_missing_cells((len(clock_offsets), coarse.length, len(variables)))
    for index, (source_index, variable) in enumerate(variables):
        source_flags = observations.flags[..., source_index]
        if is_rain(variable):
            for station_index, offset in enumerate(clock_offsets.tolist()):
                amounts = _select_plausible_rain(observations, station_index, source_index)
                cells = np.s_[station_index, :, index]
                values[cells], flags[cells] = resample_rain(
                    amounts, source_flags[station_index], fine, coarse, offset
                )
            continue
        rule = _get_resampling_rule(variable, fine)
        is_end_stamped = observations.variables[source_index].is_end_stamped
        source_values = _select_plausible_values(observations, source_index)
        for station_index, offset in enumerate(clock_offsets.tolist()):
            mapping = mappings[offset, is_end_stamped]
            aggregates, aggregate_flags = _aggregate_series(
                source_values[station_index], source_flags[station_index], rule, fine, mapping
            )
            is_kept = (mapping.coarse_rows >= first_row) & (mapping.coarse_rows <= last_row)
            rows = mapping.coarse_rows[is_kept] - first_row
            values[station_index, rows, index] = aggregates[is_kept]
            flags[station_index, rows, index] = aggregate_flags[is_kept]
    flags[np.isnan(values) & (flags != Flag.IN_GAP)] = Flag.MISSING
    if not allow_empty and not (flags == Flag.OK).any():
        raise InsufficientDataError(
            f"Too few readings to fill a single step of {format_duration(step_seconds)}. "
            "Give more rows."
        )
    day_offsets = dict(zip(observations.stations, clock_offsets.tolist()))
    reports = observations.rain_reports
    return replace(
        observations,
        variables=tuple(variable for _, variable in variables),
        grid=coarse,
        values=values,
        flags=flags,
        rain_reports=reports and replace(reports, day_offsets=day_offsets),
        first_source_rows=_copy_rows(observations, 0, head_stop),
        last_source_rows=_copy_rows(observations, tail_start, fine.length),
    )


def _copy_rows(observations: Observations, first: int, stop: int) -> Observations:
    """Copy the rows, so that the result does not keep the whole array in memory."""
    return Observations(
        observations.stations,
        observations.variables,
        observations.grid.slice_rows(first, stop),
        observations.values[:, first:stop].copy(),
        observations.flags[:, first:stop].copy(),
    )
