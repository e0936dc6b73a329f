"""The `Observations` container: stations and variables on one regular time grid."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stationcast.data.accumulation import Gauge
from stationcast.data.flags import FIRST_REMOVED
from stationcast.data.grid import DAY, Grid, format_duration, get_time_tolerance
from stationcast.data.name_resolution import resolve_name_indices, resolve_variable_indices
from stationcast.data.rain_reports import RainReports
from stationcast.data.station import Station
from stationcast.data.variable import UnitSystem, Variable, compute_unit_conversion
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.utils.display import DisplayMixin, NameSelection
from stationcast.utils.errors import (
    InvalidOptionError,
    MismatchError,
    NoDataError,
    find_name_index,
    format_list,
    make_error,
)
from stationcast.utils.notes import Note, Option


@dataclass(frozen=True)
class ReadOptions:
    """The options with which files were read, and with which updates are read too."""

    timezone: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    gauges: Mapping[str, Gauge] = field(default_factory=dict)  # by column

    def get_column_override(self, column_name: str) -> str:
        """Return the user's setting for a column (a role, or KIND[:UNIT]), or an empty string."""
        overrides = (
            text for name, text in self.columns.items() if name.casefold() == column_name.casefold()
        )
        return next(overrides, "")


@dataclass(frozen=True, eq=False, repr=False)
class Observations(DisplayMixin):
    """Readings of stations and variables on one regular time grid, as `read` returns them.

    Attributes
    ----------
    stations : tuple of str
    variables : tuple of Variable
        Their names are in `names`.
    grid : Grid
    values : ndarray, station × time × variable
        NaN for a gap.
    flags : ndarray, station × time × variable
        A `Flag` for each value.
    notes : tuple of Note
        What was assumed or changed on reading.

    Examples
    --------
    >>> observations = sc.read("station.csv")
    >>> observations.select(variables="temperature", start="2015").to_frame()
    """

    stations: tuple[str, ...]
    variables: tuple[Variable, ...]
    grid: Grid
    values: Array
    flags: Array
    notes: tuple[Note, ...] = ()
    empty_columns: tuple[str, ...] = ()  # the file's columns that have no reading
    station_metadata: Mapping[str, Station] = field(default_factory=dict)  # by name, if known
    read_options: ReadOptions = ReadOptions()
    rain_reports: RainReports | None = None
    # After resampling: the original rows of the first and last steps, which adjacent files share.
    first_source_rows: Observations | None = None  # not saved
    last_source_rows: Observations | None = None

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def accepted_values(self) -> Array:
        """`values`, with NaN for those that were rejected or cover other steps than their own.

        If there are none, it is `values` itself and not a copy.
        """
        if self.flags.max(initial=0) < FIRST_REMOVED:
            return self.values
        return np.where(self.flags < FIRST_REMOVED, self.values, np.nan)

    def get_accepted_values(self, variable_index: int, row_slice: slice = slice(None)) -> Array:
        """Return one variable's `accepted_values`, as station × time, without reading others."""
        cells = np.s_[:, row_slice, variable_index]
        return np.where(self.flags[cells] < FIRST_REMOVED, self.values[cells], np.nan)

    def with_notes(self, *notes: Note) -> Observations:
        return replace(self, notes=tuple(dict.fromkeys([*self.notes, *notes]))) if notes else self

    def cut(self, first: int, stop: int) -> Observations:
        """Select a range of rows, without copying.

        Parameters
        ----------
        first, stop : int
            The first row, and the row after the last.

        Returns
        -------
        Observations

        Examples
        --------
        >>> first_week = hourly_observations.cut(0, 7 * 24)
        """
        if first == 0 and stop == self.grid.length:
            return self
        rows = np.s_[:, first:stop]
        keeps_end = stop >= self.grid.length
        reports = self.rain_reports
        if reports and not keeps_end:
            end_time = self.get_last_report_time(stop - 1)
            reports = reports.map_reports(lambda column: column.truncate_after(end_time))
            reports = replace(reports, is_truncated=True)
        return replace(
            self,
            grid=self.grid.slice_rows(first, stop),
            values=self.values[rows],
            flags=self.flags[rows],
            rain_reports=reports,
            first_source_rows=None if first else self.first_source_rows,
            last_source_rows=self.last_source_rows if keeps_end else None,
        )

    def get_last_report_time(self, row_index: int) -> int:
        """Return the latest time, in seconds, of a report that belongs to `row_index`."""
        source_grid = self.rain_reports.grid if self.rain_reports else self.grid
        if source_grid.is_subdaily:
            offsets = self.rain_reports.day_offsets.values() if self.rain_reports else ()
            return (
                self.grid.get_end_time(row_index)
                - min(offsets, default=0)
                + get_time_tolerance(source_grid.step)
            )
        return int(self.grid.to_seconds(row_index + 1)) // DAY * DAY - 1

    def require_rain_form(self) -> None:
        """Raise `AmbiguousInputError` if a rain variable may be either amounts or a counter."""
        for name, gauge in self.read_options.gauges.items():
            if gauge.ambiguity and name in self.names:
                raise make_error(gauge.ambiguity)

    def select_rain_tail(self) -> RainReports | None:
        """Return the rain reports that a later update depends on."""
        if self.rain_reports is None:
            return None
        last_step_time = int(self.grid.to_seconds(self.grid.length - 1))
        return self.rain_reports.select_tail(last_step_time, self.read_options.gauges)

    def _select_source_stations(self, new_names: Mapping[str, str]) -> Observations:
        """Restrict the reports and source rows to the stations in `new_names`, and rename them."""

        def select_rows(rows: Observations | None) -> Observations | None:
            names = [name for name in rows.stations if name in new_names] if rows else []
            if rows is None or not names:
                return None
            return rows.select_names(names, rows.names).rename_stations(
                [new_names[name] for name in names]
            )

        if not (self.rain_reports or self.last_source_rows or self.first_source_rows):
            return self
        return replace(
            self,
            rain_reports=self.rain_reports and self.rain_reports.select_stations(new_names),
            first_source_rows=select_rows(self.first_source_rows),
            last_source_rows=select_rows(self.last_source_rows),
        )

    def with_rows(self, grid: Grid, values: Array, flags: Array) -> Observations:
        """Return other rows with the same metadata, without rain reports or source rows."""
        return type(self)(
            self.stations, self.variables, grid, values, flags,
            self.notes, self.empty_columns, self.station_metadata, self.read_options,
        )  # fmt: skip

    def station(self, name: str | None = None) -> Station:
        """Return a station's location and time zone, as far as they are known.

        Parameters
        ----------
        name : str, optional
            By default, the first station.

        Returns
        -------
        Station

        Examples
        --------
        >>> observations.station().latitude
        """
        name = self.stations[0 if name is None else find_name_index(name, self.stations, "station")]
        station = self.station_metadata.get(name, Station(name)).resolve_timezone()
        if station.zone or self.grid.is_naive:
            return station
        return replace(station, zone=self.grid.zone)

    def rename_stations(self, stations: Sequence[str]) -> Observations:
        metadata = {
            new_name: replace(self.station_metadata[old_name], name=new_name)
            for old_name, new_name in zip(self.stations, stations)
            if old_name in self.station_metadata
        }
        renamed = self._select_source_stations(dict(zip(self.stations, stations)))
        return replace(renamed, stations=tuple(stations), station_metadata=metadata)

    def select_indices(
        self, station_indices: Sequence[int], variable_indices: Sequence[int]
    ) -> Observations:
        """Select stations and variables by index. Consecutive stations alone need no copy."""
        are_consecutive = list(station_indices) == list(
            range(station_indices[0], station_indices[0] + len(station_indices))
        )
        has_all_variables = list(variable_indices) == list(range(len(self.variables)))

        def select_cells(array: Array) -> Array:
            array = (
                array[station_indices[0] : station_indices[-1] + 1]
                if are_consecutive
                else array[list(station_indices)]
            )
            if has_all_variables:
                return array
            return array.take(np.array(variable_indices, int), axis=2)

        names = tuple(self.stations[index] for index in station_indices)
        return replace(
            self._select_source_stations({name: name for name in names}),
            stations=names,
            variables=tuple(self.variables[index] for index in variable_indices),
            values=select_cells(self.values),
            flags=select_cells(self.flags),
            station_metadata={
                name: self.station_metadata[name] for name in names if name in self.station_metadata
            },
        )

    def split_by_station(self) -> list[Observations]:
        all_variables = range(len(self.variables))
        return [self.select_indices([index], all_variables) for index in range(len(self.stations))]

    def select_names(
        self, station_names: Sequence[str], variable_names: Sequence[str]
    ) -> Observations:
        """Select stations and variables by their exact names, in the given order."""
        if tuple(station_names) == self.stations and tuple(variable_names) == self.names:
            return self
        return self.select_indices(
            list(map(self.stations.index, station_names)),
            list(map(self.names.index, variable_names)),
        )

    def select(
        self,
        stations: NameSelection = None,
        variables: NameSelection = None,
        start: object = None,
        end: object = None,
    ) -> Observations:
        """Select stations, variables and a period.

        Parameters
        ----------
        stations, variables : str or sequence of str, optional
            Names, or one string of comma-separated names. A variable can also be named without its
            unit, or by its kind. By default, all.
        start, end : str or timestamp, optional
            Both are inclusive. An `end` such as "2016-06" includes the whole month.

        Returns
        -------
        Observations

        Examples
        --------
        >>> observations.select(variables="temperature,rain", start="2015", end="2015-06")
        """
        grid = self.grid
        first = 0 if start is None else max(grid.locate_row(start, is_end=False), 0)
        stop = (
            grid.length if end is None else min(grid.locate_row(end, is_end=True) + 1, grid.length)
        )
        if stop <= first:
            raise NoDataError(
                f"No rows lie in that period: the record runs from {grid.label(0)} to "
                f"{grid.label(grid.length - 1)}.",
                "Change {} or {}.",
                Option("start"),
                Option("end"),
            )
        return self.cut(first, stop).select_indices(
            resolve_name_indices(stations, self.stations, "station"),
            resolve_variable_indices(variables, self.variables),
        )

    def trimmed(self) -> Observations:
        """Drop the rows at either end that have no reading.

        Returns
        -------
        Observations

        Examples
        --------
        >>> observations.select(variables="rain").trimmed()
        """
        rows = np.flatnonzero(has_any_value(self.values, (0, 2)))
        if not len(rows):
            raise NoDataError("The record has no observations: every cell is empty.")
        return self.cut(int(rows[0]), int(rows[-1]) + 1)

    def drop_future_rows(self) -> Observations:
        """Drop the rows in the future, so that none of them can become a forecast origin.

        Empty rows in the past stay, so a station that has stopped reporting is forecast from the
        file's end and not from its last reading.
        """
        grid = self.grid
        if grid.compute_age_seconds(grid.length - 1) >= 0:
            return self
        observed_rows = np.flatnonzero(has_any_value(self.values, (0, 2)))
        valid_rows = observed_rows[grid.to_seconds(observed_rows) <= grid.get_max_valid_time()]
        if not len(valid_rows):
            raise MismatchError(
                f"The readings start at {grid.label(0)}, which is in the future. Check their dates."
            )
        if len(valid_rows) < len(observed_rows):
            first_label = grid.label(observed_rows[len(valid_rows)])
            future_count = len(observed_rows) - len(valid_rows)
            text = f"Dropped {future_count:,} row(s) dated in the future, from {first_label} on."
            return self.cut(0, int(valid_rows[-1]) + 1).with_notes(Note("set_aside", text))
        last_complete_row = int(grid.find_rows(grid.get_current_time()))
        while grid.compute_age_seconds(last_complete_row) < 0:
            last_complete_row -= 1
        return self.cut(0, max(int(valid_rows[-1]), last_complete_row) + 1)

    def in_units(self, system: UnitSystem) -> Observations:
        """Convert to a unit system. Variables with unknown units are left unchanged.

        Parameters
        ----------
        system : {"native", "metric", "imperial"} or mapping
            A mapping gives the unit for each kind of variable.

        Returns
        -------
        Observations

        Examples
        --------
        >>> observations.in_units("imperial")
        """
        variables, factor, shift = compute_unit_conversion(system, self.variables)
        if variables == self.variables:
            return self
        reports = self.rain_reports
        if reports:  # they stay in the file's unit, which may only have been assumed since
            file_units = {variable.name: variable.unit for variable in self.variables}
            reports = reports.assign_units(file_units)
        values = self.values * factor + shift
        return replace(self, variables=variables, values=values, rain_reports=reports)

    def to_frame(self) -> pd.DataFrame:
        """Return the accepted values as a table.

        Returns
        -------
        DataFrame
            One row for each station and time, with the columns `station`, `time` and `names`.

        Examples
        --------
        >>> observations.to_frame().set_index("time")
        """
        index = pd.MultiIndex.from_product(
            [self.stations, self.grid.to_timestamps()], names=["station", "time"]
        )
        return pd.DataFrame(
            self.accepted_values.reshape(len(index), -1), index, self.names, copy=True
        ).reset_index()

    def describe(self) -> str:
        """Summarize the stations, the step and the period in one line.

        Returns
        -------
        str

        Examples
        --------
        >>> observations.describe()
        '3 stations: 365 steps of 1d from 2015-01-01 to 2015-12-31'
        """
        grid = self.grid
        station_count = len(self.stations)
        subject = self.stations[0] if station_count == 1 else f"{station_count} stations"
        if station_count == 1 and (coordinates := self.station().format_coordinates()):
            subject = f"{subject} ({coordinates})"
        return (
            f"{subject}: {grid.length:,} steps of {format_duration(grid.step)} "
            f"from {grid.label(0)} to {grid.label(grid.length - 1)}"
        )

    def _build_overview_table(self) -> pd.DataFrame:
        missing_fractions = np.isnan(self.values).mean(axis=(0, 1))
        return pd.DataFrame(
            {
                "variable": self.names,
                "taken as": [variable.format_description() for variable in self.variables],
                "missing": missing_fractions,
            }
        )

    def __repr__(self) -> str:
        return f"<Observations, {self.describe()}; {format_list(self.names)}>"


def check_observations_type(value: object) -> None:
    if not isinstance(value, Observations):
        raise InvalidOptionError(
            f"Expected Observations, not {type(value).__name__}. Pass it through read() first."
        )
