"""Precipitation readings as the files hold them, before they are decoded to amounts."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from stationcast.data.accumulation import AMOUNT, Gauge
from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array

SINCE_PREVIOUS_REPORT = -1  # the period of a daily gauge that is emptied only when it is read
_RETAINED_SECONDS = 2 * DAY
_MAX_RETAINED_CHANGE_COUNT = 256
_MAX_WET_SPELL_SECONDS = 30 * DAY
_ROUNDING_TOLERANCE = 0.051  # two files may differ by this, and still agree


def is_rain(variable: Variable) -> bool:
    """Return whether `variable` is a rain gauge's column, in any form.

    Snowfall has its own gauge. An extreme is no amount, but a maximum rate is a rate.
    """
    is_rate = variable.accumulation is not None and variable.accumulation.form == "rate"
    return (
        variable.kind == "precipitation"
        and (is_rate or not variable.statistic)
        and "snow" not in variable.name.lower()
    )


@dataclass(frozen=True)
class Reports:
    """One station's non-missing readings of one column, sorted by time.

    Attributes
    ----------
    times : ndarray of int64
        Seconds on the grid's clock.
    values, flags : ndarray
    periods : ndarray of int64
        The seconds that each report covers if it is an amount or a rate, or 0 if unknown.
    """

    times: Array
    values: Array
    flags: Array
    periods: Array

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, index: Array | slice) -> Reports:
        return Reports(
            self.times[index], self.values[index], self.flags[index], self.periods[index]
        )

    def truncate_after(self, end_time: int | None) -> Reports:
        """Return the reports up to and including `end_time`."""
        if end_time is None:
            return self
        return self[: np.searchsorted(self.times, end_time, "right")]


def merge_reports(parts: Sequence[Reports]) -> Reports:
    """Merge `parts` by time. Of reports with the same time and period, the last is kept."""
    merged = parts[0]
    if len(parts) > 1:
        merged = Reports(
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.values for part in parts]),
            np.concatenate([part.flags for part in parts]),
            np.concatenate([part.periods for part in parts]),
        )
    if (merged.times[1:] > merged.times[:-1]).all():
        return merged
    merged = merged[np.argsort(merged.times, kind="stable")]
    periods = merged.periods
    is_same_period = (periods[1:] == periods[:-1]) | (periods[1:] == 0) | (periods[:-1] == 0)
    is_replaced = (np.diff(merged.times) == 0) & is_same_period
    is_conflict = is_replaced & (np.abs(np.diff(merged.values)) > _ROUNDING_TOLERANCE)
    merged.flags[1:][is_conflict & (merged.flags[1:] == Flag.OK)] = Flag.CONFLICT
    return merged[np.append(~is_replaced, True)]


@dataclass(frozen=True)
class RainColumn:
    """A column as its header describes it, and its reports by station."""

    variable: Variable
    reports_by_station: Mapping[str, Reports]


@dataclass(frozen=True)
class RainReports:
    """The rain columns of an `Observations`, kept so that they can be decoded again.

    Attributes
    ----------
    grid : Grid
        The files' own grid, before any resampling.
    columns : tuple of RainColumn
    file_starts : tuple of int
        The first time of each file, sorted. A column's form may change there.
    is_complete : bool
        False if only the last reports are kept, as in a saved model.
    is_truncated : bool
        Whether reports that the gauges were inferred from have since been cut off. Not saved.
    day_offsets : mapping of int
        After resampling, the seconds by which each station's days begin before the grid's.
    blank_spell_counts : mapping of int
        By column, the evidence that it is blank in dry weather, from `count_blank_spells`. Not
        saved.
    """

    grid: Grid
    columns: tuple[RainColumn, ...]
    file_starts: tuple[int, ...] = ()
    is_complete: bool = True
    is_truncated: bool = False
    day_offsets: Mapping[str, int] = field(default_factory=dict)
    blank_spell_counts: Mapping[str, int] = field(default_factory=dict)

    def map_reports(self, transform: Callable[[Reports], Reports]) -> RainReports:
        """Apply `transform` to each station's reports of each column."""
        columns = (
            RainColumn(
                column.variable,
                {name: transform(reports) for name, reports in column.reports_by_station.items()},
            )
            for column in self.columns
        )
        return replace(self, columns=tuple(columns))

    def select_stations(self, new_names: Mapping[str, str]) -> RainReports:
        """Keep the stations that are keys of `new_names`, and rename them to its values."""
        columns = (
            RainColumn(
                column.variable,
                {
                    new_name: column.reports_by_station[old_name]
                    for old_name, new_name in new_names.items()
                    if old_name in column.reports_by_station
                },
            )
            for column in self.columns
        )
        offsets = {
            new_name: self.day_offsets[old_name]
            for old_name, new_name in new_names.items()
            if old_name in self.day_offsets
        }
        return replace(self, columns=tuple(columns), day_offsets=offsets)

    def assign_units(self, units_by_column: Mapping[str, str]) -> RainReports:
        """Set the unit of each column that states none."""
        columns = []
        for column in self.columns:
            unit = column.variable.unit or units_by_column.get(column.variable.name, "")
            columns.append(
                RainColumn(replace(column.variable, unit=unit), column.reports_by_station)
            )
        return replace(self, columns=tuple(columns))

    def select_tail(self, last_step_time: int, gauges: Mapping[str, Gauge]) -> RainReports:
        """Keep the reports that decoding from `last_step_time` on depends on, given `gauges`."""
        is_plain = all(
            gauge.accumulation == AMOUNT and gauge.is_confirmed for gauge in gauges.values()
        )
        columns = []
        for column in self.columns:
            gauge = gauges.get(column.variable.name, Gauge(AMOUNT))
            reports_by_station = {
                name: _select_tail(reports, last_step_time, gauge, keep_changes=not is_plain)
                for name, reports in column.reports_by_station.items()
            }
            columns.append(RainColumn(column.variable, reports_by_station))
        first_row = int(self.grid.find_rows(last_step_time))
        grid = self.grid.slice_rows(first_row, first_row + 1)
        file_starts = tuple(
            time for time in self.file_starts if time >= last_step_time - _RETAINED_SECONDS
        )
        return RainReports(
            grid, tuple(columns), file_starts, is_complete=False, day_offsets=self.day_offsets
        )


def _select_tail(
    reports: Reports, last_step_time: int, gauge: Gauge, *, keep_changes: bool
) -> Reports:
    """Keep the reports from two days before `last_step_time`, and the context that they need."""
    first_index = max(
        int(np.searchsorted(reports.times, last_step_time - _RETAINED_SECONDS)) - 2, 0
    )
    if gauge.accumulation.form == "rolling":  # its amounts are exact only after a total of zero
        lookback_index = int(
            np.searchsorted(reports.times, last_step_time - _MAX_WET_SPELL_SECONDS)
        )
        dry_indices = np.flatnonzero(reports.values[: first_index + 1] == 0)
        return reports[int(dry_indices.max(initial=min(lookback_index, first_index))) :]
    if not keep_changes:
        return reports[first_index:]
    # The last changes of value show a counter's level, and whether it has stalled.
    changes = np.flatnonzero(np.diff(reports.values[: first_index + 1]))[
        -_MAX_RETAINED_CHANGE_COUNT:
    ]
    return reports[np.union1d(np.r_[changes, changes + 1], np.arange(first_index, len(reports)))]
