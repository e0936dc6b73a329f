"""NWP runs: forecast values indexed by valid time and availability time."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from stationcast.data import units
from stationcast.data.grid import DAY
from stationcast.data.header_parser import is_same_variable
from stationcast.data.variable import TemporalType, Variable
from stationcast.numerics.arrays import Array

MAX_INTERPOLATED_SECONDS = 6 * 3600
_ROW_FIELDS = ("valid_times", "available_times", "values")
_MAX_LEAD_SECONDS = 1 << 25  # from availability to valid time: a little over a year


def _pack_sort_keys(valid_times: Array, available_times: Array) -> Array:
    """Pack each pair of times into an integer that sorts by valid time, then availability."""
    return valid_times * (2 * _MAX_LEAD_SECONDS) + np.clip(
        available_times - valid_times, 1 - _MAX_LEAD_SECONDS, _MAX_LEAD_SECONDS - 1
    )


@dataclass(frozen=True, eq=False)
class Runs:
    """One NWP model's runs for one station. Times are seconds on the observations' clock.

    Rows are sorted by `valid_times`, then by `available_times`. `values` is row × column.
    """

    source: str
    columns: tuple[Variable, ...]
    step: int  # seconds between one run's valid times
    valid_times: Array
    available_times: Array
    values: Array

    def sort_rows(self) -> Runs:
        """Return a sorted copy that keeps the last of any rows with the same times."""
        reversed_indices = np.unique(
            _pack_sort_keys(self.valid_times, self.available_times)[::-1], return_index=True
        )[1]
        return self.select_rows(len(self.valid_times) - 1 - reversed_indices)

    def select_rows(self, selection: Array | slice) -> Runs:
        return replace(
            self,
            valid_times=self.valid_times[selection],
            available_times=self.available_times[selection],
            values=self.values[selection],
        )

    @cached_property
    def _sort_keys(self) -> Array:
        return _pack_sort_keys(self.valid_times, self.available_times)

    @cached_property
    def available_days(self) -> Array:
        """The start of each day on which a run became available."""
        return np.unique(self.available_times // DAY) * DAY

    def select_latest(self, times: Array, cutoff_times: Array) -> tuple[Array, Array]:
        """Return the latest values for `times` as of `cutoff_times`, and their availability.

        The values are … × column. Both results are NaN where no run is available.
        """
        indices = (
            np.searchsorted(self._sort_keys, _pack_sort_keys(times, cutoff_times), "right") - 1
        )
        is_absent = (indices < 0) | (self.valid_times[indices] != times)
        values = self.values[indices]
        values[is_absent] = np.nan
        return values, np.where(is_absent, np.nan, self.available_times[indices])

    def upsample_to_step(self, step: int) -> Runs:
        """Interpolate each run to `step`, across gaps of up to `MAX_INTERPOLATED_SECONDS`."""
        by_run = self.select_rows(np.lexsort((self.valid_times, self.available_times)))
        gaps = np.diff(by_run.valid_times, prepend=by_run.valid_times[0])
        is_same_run = np.diff(by_run.available_times, prepend=by_run.available_times[0] - 1) == 0
        substep_counts = np.where(
            is_same_run & (gaps <= MAX_INTERPOLATED_SECONDS) & (gaps % step == 0), gaps // step, 1
        )
        if substep_counts.max() == 1 and step == self.step:
            return self
        source_rows = np.repeat(np.arange(len(substep_counts)), substep_counts)
        steps_before = (
            np.repeat(substep_counts.cumsum(), substep_counts) - 1 - np.arange(len(source_rows))
        )
        values = by_run.values[source_rows]
        for index, column in enumerate(self.columns):
            if column.temporal_type is TemporalType.AMOUNT:
                values[:, index] /= np.where(substep_counts > 1, substep_counts, self.step / step)[
                    source_rows
                ]
            elif not column.is_circular:
                is_interpolated = steps_before > 0
                change = (
                    by_run.values[source_rows[is_interpolated] - 1, index]
                    - values[is_interpolated, index]
                )
                values[is_interpolated, index] += (
                    change * (steps_before / substep_counts[source_rows])[is_interpolated]
                )
        valid_times = by_run.valid_times[source_rows] - steps_before * step
        return replace(
            self,
            step=step,
            valid_times=valid_times,
            available_times=by_run.available_times[source_rows],
            values=values,
        ).sort_rows()

    def find_first_change_time(self, later: Runs) -> float:
        """Return the earliest availability of a new or changed row in `later`, or infinity."""
        if not set(later.columns) <= set(self.columns):
            return float(later.available_times.min())
        values, available_times = self.select_latest(later.valid_times, later.available_times)
        values = values[:, list(map(self.columns.index, later.columns))]
        is_equal = (values == later.values) | np.isnan(later.values)
        is_new = (available_times != later.available_times) | ~is_equal.all(axis=1)
        return float(later.available_times[is_new].min()) if is_new.any() else np.inf

    def merge_with(self, later: Runs) -> Runs:
        """Return the union of the rows. For equal times, a non-NaN value in `later` is used."""
        if self.step != later.step and max(self.step, later.step) <= MAX_INTERPOLATED_SECONDS:
            step = min(self.step, later.step)
            return self.upsample_to_step(step).merge_with(later.upsample_to_step(step))
        unchanged_count = int(self.valid_times.searchsorted(later.valid_times[0]))
        if 0 < unchanged_count < len(self.valid_times) and set(later.columns) <= set(self.columns):
            # Only the overlapping tail needs sorting.
            tail = self.select_rows(slice(unchanged_count, None)).merge_with(later)
            arrays: dict[str, Any] = {
                name: np.concatenate([getattr(self, name)[:unchanged_count], getattr(tail, name)])
                for name in _ROW_FIELDS
            }
            return replace(self, **arrays)
        columns = list(self.columns)
        row_count = len(self.valid_times) + len(later.valid_times)
        max_column_count = len(columns) + len(later.columns)
        values = np.full((row_count, max_column_count), np.nan, "f4")
        values[: len(self.valid_times), : len(columns)] = self.values
        existing_values, available_times = self.select_latest(
            later.valid_times, later.available_times
        )
        repeated_rows = np.flatnonzero(available_times == later.available_times)
        values[len(self.valid_times) + repeated_rows, : len(columns)] = existing_values[
            repeated_rows
        ]
        for column, new_values in zip(later.columns, later.values.T):
            column_index = next(
                (
                    index
                    for index, existing in enumerate(columns)
                    if is_same_variable(existing, column)
                ),
                None,
            )
            if column_index is None:
                column_index = len(columns)
                columns.append(column)
            elif not column.is_unit_assumed and units.is_convertible(
                column.unit, columns[column_index].unit
            ):
                new_values = units.convert_values(
                    new_values, column.unit, columns[column_index].unit
                )
            np.copyto(
                values[len(self.valid_times) :, column_index],
                new_values,
                where=~np.isnan(new_values),
            )
        return replace(
            self,
            columns=tuple(columns),
            valid_times=np.r_[self.valid_times, later.valid_times],
            available_times=np.r_[self.available_times, later.available_times],
            values=values[:, : len(columns)],
        ).sort_rows()


RunsByStation = Mapping[str, tuple[Runs, ...]]


def merge_runs_by_source(
    earlier: RunsByStation, later: RunsByStation
) -> dict[str, tuple[Runs, ...]]:
    """Merge each station's `later` runs into its `earlier` runs from the same NWP model."""
    merged = dict(earlier)
    for station, new_runs in later.items():
        by_source = {runs.source: runs for runs in merged.get(station, ())}
        for runs in new_runs:
            by_source[runs.source] = (
                by_source[runs.source].merge_with(runs) if runs.source in by_source else runs
            )
        merged[station] = tuple(by_source.values())
    return merged


@dataclass(frozen=True, eq=False)
class Guidance:
    """Every station's NWP runs.

    `past` runs have true availability times, and only they are used for training and backtests.
    `live` runs may be newer than the last row, and are used only for the forecast from that row.
    """

    past: RunsByStation = field(default_factory=dict)
    live: RunsByStation = field(default_factory=dict)
    matches: Mapping[str, str] = field(default_factory=dict)  # the user's column for a variable
    inferred_timezones: Mapping[str, str] = field(default_factory=dict)  # by station
    service: str | None = None  # the `guidance` option that names a service, for fetching updates
    is_complete: bool = True  # whether all of the service's past runs were fetched

    @property
    def sources(self) -> tuple[str, ...]:
        all_runs = (
            runs
            for runs_by_station in (self.past, self.live)
            for station_runs in runs_by_station.values()
            for runs in station_runs
        )
        return tuple(dict.fromkeys(runs.source for runs in all_runs))

    @cached_property
    def with_live(self) -> Guidance:
        return replace(self, past=merge_runs_by_source(self.past, self.live), live={})

    def select_stations(self, stations: Collection[str]) -> Guidance:
        past, live = (
            {name: runs_by_station[name] for name in stations if name in runs_by_station}
            for runs_by_station in (self.past, self.live)
        )
        return replace(self, past=past, live=live)

    def drop_runs_before(self, seconds: int) -> Guidance:
        """Return a copy without the past rows whose valid time precedes `seconds`."""
        past = {
            station: tuple(
                runs.select_rows(slice(runs.valid_times.searchsorted(seconds), None))
                for runs in station_runs
                if runs.valid_times[-1] >= seconds
            )
            for station, station_runs in self.past.items()
        }
        return replace(self, past=past)

    def merge_with(self, later: Guidance) -> Guidance:
        """Merge in `later`, whose live runs replace those from the same NWP model."""
        live = dict(self.live)
        for station, new_runs in later.live.items():
            by_source = {runs.source: runs for runs in (*live.get(station, ()), *new_runs)}
            live[station] = tuple(by_source.values())
        return Guidance(
            past=merge_runs_by_source(self.past, later.past),
            live=live,
            matches={**self.matches, **later.matches},
            inferred_timezones={**self.inferred_timezones, **later.inferred_timezones},
            service=later.service or self.service,
            is_complete=later.is_complete if later.service else self.is_complete,
        )

    def find_first_change_time(self, later: Guidance) -> float:
        """Return the earliest availability of a past run that `later` adds or changes."""
        times = [np.inf]
        for station, new_runs in later.past.items():
            by_source = {runs.source: runs for runs in self.past.get(station, ())}
            for runs in new_runs:
                existing = by_source.get(runs.source)
                times.append(
                    existing.find_first_change_time(runs)
                    if existing
                    else float(runs.available_times.min())
                )
        return min(times)

    def count_run_days(self, seconds: Array) -> Array:
        """Count the days with runs before each time, as time × source, at the best station."""
        sources: Sequence[str] = self.sources
        day_counts = np.zeros((len(seconds), len(sources)), int)
        for runs in (runs for station_runs in self.past.values() for runs in station_runs):
            source_counts = day_counts[:, sources.index(runs.source)]
            np.maximum(
                source_counts,
                runs.available_days.searchsorted(seconds - DAY, "right"),
                out=source_counts,
            )
        return day_counts
