"""The periods of an event, and the windows of rows that they select in a timeline."""

from __future__ import annotations

import calendar
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple

import numpy as np

from stationcast.data.accumulation import HOUR
from stationcast.data.aggregation import find_group_starts
from stationcast.data.grid import DAY, Grid, format_duration, parse_day_end
from stationcast.data.station_clock import StationClock
from stationcast.events.timeline import Timeline
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.notes import Option

_MONTH_NAMES = [name.lower() for name in calendar.month_name]
_EPOCH = date(1970, 1, 1)
_MIN_REMAINING_SECONDS = 2 * HOUR  # with no more of the night left, "tonight" is the next one


class Windows(NamedTuple):
    """Half-open ranges `starts[i]:stops[i]` of indices into a timeline's rows."""

    starts: Array
    stops: Array
    reported_bounds: Array  # window × (first, last) grid row, as shown in tables
    days: Array | None = None  # each window's local date in seconds, if there is one per day

    def concat_values(self, values: Array) -> tuple[Array, Array]:
        """Concatenate the windows of `values` (… × row), and return each one's start offset."""
        lengths = self.stops - self.starts
        offsets = lengths.cumsum() - lengths
        indices = np.repeat(self.starts - offsets, lengths) + np.arange(lengths.sum())
        return values[..., indices], offsets

    def select_windows(self, selection: Array) -> Windows:
        days = None if self.days is None else self.days[selection]
        return Windows(
            self.starts[selection], self.stops[selection], self.reported_bounds[selection], days
        )


def _make_windows(
    timeline: Timeline, starts: Array, stops: Array, days: Array | None = None
) -> Windows:
    reported_bounds = np.column_stack([starts, stops - 1]) + timeline.row_indices[0]
    return Windows(starts, stops, reported_bounds, days)


@dataclass(frozen=True)
class LeadPeriod:
    """The first `step_count` steps after the origin."""

    step_count: int

    @classmethod
    def from_length(cls, length: int | str, grid: Grid, horizon: int) -> LeadPeriod:
        """Convert a step count or a duration, which must not exceed `horizon` steps."""
        step_count = grid.count_steps(length, "period")
        if step_count > horizon:
            raise InvalidOptionError(
                f"The period is {step_count} steps long, past the horizon of {horizon}.",
                "Raise {}.",
                Option("horizon"),
            )
        return cls(step_count)

    def find_windows(self, timeline: Timeline, ends_step: bool) -> Windows:
        starts = np.array([timeline.first_lead_index])
        return _make_windows(timeline, starts, starts + self.step_count)


@dataclass(frozen=True)
class DailyPeriod:
    """Each local day.

    With `uses_whole_days`, only complete days count, and today includes its readings so far.
    Otherwise each window is the part of a day that the forecast covers.
    """

    uses_whole_days: bool

    def find_windows(self, timeline: Timeline, ends_step: bool) -> Windows:
        clock = timeline.clock
        row_indices = timeline.row_indices
        days = clock.to_local_days(row_indices, ends_step)
        starts = find_group_starts(days)
        stops = np.append(starts[1:], len(row_indices))
        dates = days[starts]
        if not self.uses_whole_days:
            first_lead_index = timeline.first_lead_index
            windows = _make_windows(timeline, np.maximum(starts, first_lead_index), stops, dates)
            return windows.select_windows(stops > first_lead_index)
        # A day is complete at its last instantaneous value, one row before its last amount.
        today, first_incomplete_day = clock.to_local_days(
            np.array([timeline.origin, row_indices[-1]]) + 1, False
        )
        is_selected = (dates >= today) & (dates < first_incomplete_day)
        return _make_windows(timeline, starts, stops, dates).select_windows(is_selected)


@dataclass(frozen=True)
class ClockPeriod:
    """A window of local time on each day or, with `is_first_only`, on the first day.

    A window in progress includes the readings so far. One that ends past the horizon is omitted.
    """

    start_seconds: int
    duration_seconds: int
    is_first_only: bool = False

    @classmethod
    def from_text(cls, text: str) -> ClockPeriod:
        try:
            start, end = (parse_day_end(time) % DAY for time in re.split("-|to", text))
        except ValueError:  # an invalid time, or not exactly two times
            raise InvalidOptionError(
                f"'{text}' is not a valid clock window. Write it like 18:00-08:00."
            ) from None
        return cls(start, (end - start) % DAY or DAY)

    def validate_step(self, grid: Grid) -> ClockPeriod:
        """Return this period, or raise `InvalidOptionError` if `grid` is too coarse for it."""
        if not grid.is_subdaily or self.duration_seconds < grid.step:
            raise InvalidOptionError(
                f"The step of {format_duration(grid.step)} is too long for a clock window of "
                f"{format_duration(self.duration_seconds)}."
            )
        return self

    def find_windows(self, timeline: Timeline, ends_step: bool) -> Windows:
        """Select (start, end] if values are stamped at the end of a step, else [start, end]."""
        row_indices = np.append(timeline.row_indices, timeline.row_indices[-1] + 1)
        days, elapsed_seconds = np.divmod(
            timeline.clock.to_local_seconds(row_indices) - 1 - self.start_seconds, DAY
        )
        is_inside = elapsed_seconds < self.duration_seconds
        starts = find_group_starts(np.where(is_inside, days, np.iinfo(days.dtype).min))
        stops = np.append(starts[1:], len(row_indices))
        reported_bounds = np.column_stack([starts, stops]) + row_indices[0] - 1
        remaining_seconds = (stops - timeline.first_lead_index) * timeline.clock.grid.step
        is_selected = (
            is_inside[starts]
            & (stops < len(row_indices))
            & (remaining_seconds > self.is_first_only * _MIN_REMAINING_SECONDS)
        )
        has_start_row = (starts > 0) & (elapsed_seconds[starts - 1] == DAY - 1) & (not ends_step)
        windows = Windows(starts - has_start_row, stops, reported_bounds, days[starts] * DAY)
        max_count = 1 if self.is_first_only else None
        return windows.select_windows(np.flatnonzero(is_selected)[:max_count])


TONIGHT = ClockPeriod(18 * HOUR, 14 * HOUR, is_first_only=True)


def _to_date(seconds: int) -> date:
    return _EPOCH + timedelta(days=seconds // DAY)


def _make_date_error(grid: Grid, origin: int, start_time: int) -> InvalidOptionError:
    return InvalidOptionError(
        f"The date {_to_date(start_time)} is outside the record, which runs from "
        f"{grid.label(0)} to {grid.label(origin)}. Give a date within it."
    )


@dataclass(frozen=True)
class SincePeriod:
    """From the start of a date. Without a `year`, from its most recent occurrence."""

    year: int | None
    month: int
    day: int
    uses_whole_days: bool = False  # whether the value so far ends with the last complete day

    @classmethod
    def from_text(cls, text: str) -> SincePeriod:
        """Parse an ISO date, or a month's name with an optional day and year in any order."""
        numbers = [int(digits) for digits in re.findall(r"\d+", text)]
        word = re.search(r"[a-z]{3,}", text)
        months = [
            month for month, name in enumerate(_MONTH_NAMES) if word and name.startswith(word[0])
        ]
        years = [number for number in numbers if number > 31]
        days = [number for number in numbers if number <= 31]
        with suppress(ValueError, OverflowError):
            if months and len(days) <= 1 and len(years) <= 1:
                period = cls(next(iter(years), None), months[0], next(iter(days), 1))
            elif re.fullmatch(r"\d{4}[-/.]\d\d?[-/.]\d\d?", text):
                period = cls(numbers[0], numbers[1], numbers[2])
            else:
                raise ValueError(text)
            date(period.year or 2000, period.month, period.day)  # raises if there is no such day
            return period
        raise InvalidOptionError(
            f"'{text}' is not a date. Write it like 'since 2025-06-01' or 'since 1 June'."
        )

    def _resolve_start_time(self, current_time: int) -> int:
        """Return the start of the period. Both times are local seconds since 1970."""
        today = _to_date(current_time)
        year = self.year or today.year - ((self.month, self.day) > (today.month, today.day))
        while (self.month, self.day) == (2, 29) and not calendar.isleap(year):
            year -= 1
        return (date(year, self.month, self.day) - _EPOCH).days * DAY

    def check_within(self, grid: Grid) -> None:
        """Raise `InvalidOptionError` if the date lies outside `grid` in every time zone."""
        margin = DAY * grid.is_subdaily
        first_day, last_day = StationClock(grid).to_local_days(
            np.array([0, grid.length - 1]), False
        )
        start_times = [self._resolve_start_time(int(last_day) + shift) for shift in (0, margin)]
        if not any(first_day - margin <= time <= last_day + margin for time in start_times):
            raise _make_date_error(grid, grid.length - 1, start_times[0])

    def find_past_row_bounds(
        self, clock: StationClock, origin: int, ends_step: bool
    ) -> tuple[int, int]:
        """Return the first and last grid rows of the part of the period up to `origin`."""
        first_day, last_day, today = clock.to_local_days(np.array([0, origin, origin + 1]), False)
        start_time = self._resolve_start_time(int(last_day))
        if not first_day <= start_time <= last_day:
            raise _make_date_error(clock.grid, origin, start_time)
        days = clock.to_local_days(np.arange(origin + 1), ends_step)
        stop = days.searchsorted(today) if self.uses_whole_days else origin + 1
        return int(days.searchsorted(start_time)), int(stop) - 1


Period = LeadPeriod | DailyPeriod | ClockPeriod | SincePeriod
