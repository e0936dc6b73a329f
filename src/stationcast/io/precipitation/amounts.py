"""Conversion of one station's reports, in any form, to amounts over intervals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data.accumulation import HOUR, SINCE_ROUTINE_REPORT, Gauge
from stationcast.data.aggregation import find_group_starts, reduce_groups
from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.interval_binning import MAX_JITTER_RATIO
from stationcast.data.intervals import Intervals, concatenate_intervals, subtract_overlaps
from stationcast.data.rain_reports import SINCE_PREVIOUS_REPORT, Reports
from stationcast.data.variable import Variable
from stationcast.io.precipitation.collection import (
    MAX_SPACINGS_TO_ESTABLISH,
    has_documented_periods,
)
from stationcast.io.precipitation.counters import compute_first_rise, decode_counter
from stationcast.io.precipitation.spikes import GaugeEvent, check_onsets
from stationcast.numerics.arrays import Array

_MAX_UNREAD_SECONDS = 10 * DAY  # a longer gap is an outage
_MAX_SYNOPTIC_DELAY_SECONDS = 900  # seconds from a routine report to the nominal time of its totals


def _is_usable_report(reports: Reports) -> Array:
    """Return where a report is neither rejected by its provider nor physically impossible."""
    flags, values = reports.flags, reports.values
    is_accepted = (flags < FIRST_REMOVED) | (flags == Flag.ACCUMULATED) | (flags == Flag.PARTIAL)
    return np.asarray(is_accepted & (values >= 0))


def _move_to_step_ends(reports: Reports, gauge: Gauge, grid: Grid) -> Reports:
    """On a grid of dates, combine each step's reports into one at the step's end."""
    rows = grid.find_date_rows(reports.times)
    step_starts, step_ends = (grid.to_seconds(rows + shift) // DAY * DAY for shift in (0, 1))
    is_stated = reports.periods > step_ends - step_starts
    periods = np.where(is_stated, reports.periods, step_ends - step_starts)
    spacings = np.diff(step_ends, prepend=step_starts[0])
    is_unread = (reports.periods == SINCE_PREVIOUS_REPORT) & (spacings <= _MAX_UNREAD_SECONDS)
    periods = np.where(is_unread, np.maximum(spacings, periods), periods)
    starts = find_group_starts(rows, periods)
    if len(starts) == len(rows):
        return Reports(step_ends, reports.values, reports.flags, periods)
    form = gauge.accumulation.form
    values = reduce_groups(
        "sum" if form == "amount" else "mean" if form == "rate" else "last", reports.values, starts
    )
    flags = np.maximum.reduceat(reports.flags, starts)
    return Reports(step_ends[starts], values, flags, periods[starts])


def _align_to_reports(starts: Array, times: Array, tolerance: Array | float) -> Array:
    """Move each start to the nearest report time, if that is within `tolerance` seconds."""
    next_indices = np.searchsorted(times, starts).clip(max=len(times) - 1)
    previous_times, next_times = times[(next_indices - 1).clip(min=0)], times[next_indices]
    nearest_times = np.where(
        np.abs(previous_times - starts) < np.abs(next_times - starts), previous_times, next_times
    )
    return np.where(np.abs(nearest_times - starts) <= tolerance, nearest_times, starts)


def _compute_starts(reports: Reports, variable: Variable, grid: Grid) -> Array:
    """Return the start of the interval that each amount or rate covers."""
    times, periods = reports.times, reports.periods
    if (periods > 0).all():
        starts = times - periods
        if not np.array_equal(starts[1:], times[:-1]):
            unmatched_indices = np.flatnonzero(starts[1:] != times[:-1]) + 1
            tolerances = np.minimum(periods[unmatched_indices] // 10, 300)
            starts[unmatched_indices] = _align_to_reports(
                starts[unmatched_indices], times, tolerances
            )
        return starts
    spacings = np.diff(times, prepend=times[0] - grid.step)
    default_periods = np.full(len(times), grid.step)
    if not has_documented_periods(variable):  # a short update continues the logging interval
        known_period_indices = np.maximum.accumulate(
            np.where(periods > 0, np.arange(len(times)), 0)
        )
        default_periods = np.where(
            periods[known_period_indices] > 0, periods[known_period_indices], grid.step
        )
    is_contiguous = (spacings > 0) & (
        spacings <= MAX_JITTER_RATIO * np.maximum(default_periods, grid.step)
    )
    return np.asarray(
        times - np.where(periods > 0, periods, np.where(is_contiguous, spacings, default_periods))
    )


def _align_synoptic_totals(intervals: Intervals, is_multihour: Array) -> Intervals:
    """Move an airport's multi-hour totals from the full hour to the routine report they end at."""
    if is_multihour.all() or not is_multihour.any():
        return intervals
    hourly_times = intervals.ends[~is_multihour]
    previous_indices = np.searchsorted(hourly_times, intervals.ends, "right") - 1
    delays = intervals.ends - hourly_times[previous_indices]
    delays *= is_multihour & (previous_indices >= 0) & (delays <= _MAX_SYNOPTIC_DELAY_SECONDS)
    return replace(intervals, starts=intervals.starts - delays, ends=intervals.ends - delays)


def _decode_amounts(reports: Reports, gauge: Gauge, variable: Variable, grid: Grid) -> Intervals:
    """Convert amounts or rates to intervals."""
    times, amounts, flags = reports.times, reports.values, reports.flags
    starts = _compute_starts(reports, variable, grid)
    if gauge.accumulation.form == "rate":
        amounts = amounts * ((times - starts) / gauge.accumulation.period)
    if flags.max() >= FIRST_REMOVED:
        # A total of unstated length covers the gap before it.
        is_open_ended = (flags == Flag.ACCUMULATED) & (times - starts <= grid.step)
        previous_times = np.append(starts[0], times[:-1])
        covers_gap = is_open_ended & (previous_times < starts)
        starts = np.where(covers_gap, previous_times, starts)
        starts = np.where(flags == Flag.PARTIAL, times - 1, starts)
        flags = np.where((flags == Flag.PARTIAL) | covers_gap, np.uint8(Flag.OK), flags)
    intervals = Intervals(starts, times, amounts, flags)
    if variable.accumulation == SINCE_ROUTINE_REPORT:
        return _align_synoptic_totals(intervals, reports.periods > HOUR)
    gap_indices = np.flatnonzero(starts[1:] > times[:-1]) + 1
    if not len(gap_indices) or has_documented_periods(variable):
        return intervals
    # The first spacings of a longer logging interval were taken for gaps, but are covered.
    later_periods = reports.periods[
        np.minimum(gap_indices[:, None] + np.arange(1, MAX_SPACINGS_TO_ESTABLISH), len(times) - 1)
    ]
    spacings = times[gap_indices] - times[gap_indices - 1]
    gap_indices = gap_indices[
        (np.abs(later_periods - spacings[:, None]) <= later_periods // 10).any(axis=1)
    ]
    padding_flags = np.full(len(gap_indices), Flag.ACCUMULATED, np.uint8)
    padding_amounts = np.zeros(len(gap_indices))
    if gauge.accumulation.form == "rate":
        padding_amounts = (
            reports.values[gap_indices]
            * (starts[gap_indices] - times[gap_indices - 1])
            / gauge.accumulation.period
        )
    padding = Intervals(times[gap_indices - 1], starts[gap_indices], padding_amounts, padding_flags)
    return concatenate_intervals([intervals, padding]) if len(gap_indices) else intervals


def _decode_rolling_totals(reports: Reports, window: int, grid: Grid) -> Intervals:
    """Convert totals over `window` seconds to amounts, by subtracting the earlier windows."""
    times = reports.times
    starts = _align_to_reports(times - window, times, min(grid.step, window) / 2 - 1)
    intervals, _ = subtract_overlaps(Intervals(starts, times, reports.values, reports.flags))
    if not len(intervals) or intervals.starts[0] >= grid.start - grid.step:
        return intervals
    if intervals.amounts[0] > 0:  # rain from before the record
        return intervals[1:]
    return replace(intervals, starts=np.append(times[0] - grid.step, intervals.starts[1:]))


def _decode_both_forms(
    reports: Reports, gauge: Gauge, variable: Variable, grid: Grid
) -> tuple[Intervals, list[GaugeEvent]]:
    """Decode a column whose form changes at `gauge.change_time`."""
    assert gauge.earlier_accumulation and gauge.change_time is not None
    is_later = reports.times >= gauge.change_time
    later_reports = reports[is_later]
    later_gauge = replace(gauge, earlier_accumulation=None)
    earlier_gauge = replace(later_gauge, accumulation=gauge.earlier_accumulation)
    earlier, earlier_events = decode_reports(reports[~is_later], earlier_gauge, variable, grid)
    later, later_events = decode_reports(later_reports, later_gauge, variable, grid)
    parts = [earlier, later]
    if gauge.accumulation.form == "counter" and len(earlier) and len(later_reports):
        first = later_reports[:1]
        first = first if grid.is_subdaily else _move_to_step_ends(first, gauge, grid)
        time = int(first.times[0])
        seconds = time - int(earlier.ends[-1])
        if 0 < seconds <= MAX_JITTER_RATIO * grid.step and time not in later.ends:
            day_total = earlier.amounts[earlier.ends > (time - 1) // DAY * DAY].sum()
            millimetre = variable.convert_difference(1) or 1
            rise = compute_first_rise(first.values[0], day_total, seconds, millimetre)
            parts.insert(
                1, Intervals(earlier.ends[-1:], first.times, np.array([rise]), first.flags)
            )
    return concatenate_intervals(parts), earlier_events + later_events


def decode_reports(
    reports: Reports, gauge: Gauge, variable: Variable, grid: Grid
) -> tuple[Intervals, list[GaugeEvent]]:
    """Convert reports to amounts over intervals. No amount depends on a later report.

    Parameters
    ----------
    reports : Reports
        One station's reports of one column.
    gauge : Gauge
        The column's form.
    variable : Variable
        The column as its header describes it.
    grid : Grid
        The grid of the reports' file.

    Returns
    -------
    intervals : Intervals
        In the unit of `variable`. They may overlap.
    events : list of GaugeEvent
        The irregular readings, from `decode_counter` and `check_onsets`.
    """
    if gauge.earlier_accumulation and gauge.change_time is not None:
        return _decode_both_forms(reports, gauge, variable, grid)
    is_usable = _is_usable_report(reports)
    reports = reports if is_usable.all() else reports[is_usable]
    if not len(reports):
        return concatenate_intervals([]), []
    if not grid.is_subdaily:
        reports = _move_to_step_ends(reports, gauge, grid)
    if gauge.accumulation.form in ("amount", "rate"):
        return check_onsets(_decode_amounts(reports, gauge, variable, grid), variable)
    reports = reports[np.append(np.diff(reports.times) > 0, True)]
    if gauge.accumulation.form == "rolling":
        intervals = _decode_rolling_totals(reports, gauge.accumulation.period, grid)
        return check_onsets(intervals, variable)
    intervals, counter_events = decode_counter(reports, gauge, grid, variable)
    intervals, onset_events = check_onsets(intervals, variable)
    return intervals, counter_events + onset_events
