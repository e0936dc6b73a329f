"""Regular time grids, durations, and conversion between rows and times."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.notes import Option

DAY = 86_400
YEAR = 31_556_952
MONTH = YEAR // 12
StepsOrDuration = int | str | timedelta  # a number of steps, or a duration
_CYCLE_PERIODS = np.array([YEAR, DAY])
_MAX_UTC_OFFSET_SECONDS = 14 * 3600
_MAX_CLOCK_ERROR_SECONDS = 3600  # such as a logger left on summer time
_DURATION_UNIT_ALIASES = {
    1: "s sec secs second seconds",
    60: "min mins minute minutes t",
    3600: "h hr hrs hour hours hourly",
    DAY: "d day days daily",
    7 * DAY: "w week weeks weekly",
    MONTH: "mo ms mon month months monthly",
    YEAR: "y yr year years",
}


def parse_duration(text: str | timedelta) -> int:
    """Return the seconds in a duration such as `10min`, `48h`, `7d` or `1mo` (a mean month)."""
    if isinstance(text, timedelta):
        return round(text.total_seconds())
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)?\s*([a-z]+)\s*", str(text).lower())
    for unit_seconds, aliases in _DURATION_UNIT_ALIASES.items():
        if match and match[2] in aliases.split():
            seconds = float(match[1] or 1) * unit_seconds
            if seconds >= 1:
                return round(seconds)
    raise InvalidOptionError(f"'{text}' is not a duration. Write it like 10min, 48h, 7d or 1mo.")


def parse_day_end(text: str) -> int:
    """Return the seconds from midnight to a time such as `09:00`. `00:00` counts as `24:00`."""
    match = re.fullmatch(r"\s*(\d\d?)(?::([0-5]\d))?\s*", str(text))
    seconds = 3600 * int(match[1]) + 60 * int(match[2] or 0) if match else -1
    if not 0 <= seconds <= DAY:
        raise InvalidOptionError(
            f"'{text}' is not a time of day.", "Write it like {}.", Option("day_ends", "09:00")
        )
    return seconds or DAY


def get_time_tolerance(step: int) -> int:
    """Return the seconds by which a report may be late for a row, on a grid of `step` seconds."""
    return min(step // 50, 90)


def format_duration(seconds: float) -> str:
    """Format `seconds` in the largest unit that divides it, as `parse_duration` reads it."""
    for unit_seconds, unit in ((MONTH, "mo"), (DAY, "d"), (3600, "h"), (60, "min")):
        if seconds and seconds % unit_seconds == 0:
            return f"{int(seconds // unit_seconds)}{unit}"
    return f"{seconds:g}s"


@dataclass(frozen=True)
class Grid:
    """Evenly spaced times on a clock that has no daylight saving.

    Attributes
    ----------
    start : int
        The time of the first row, in seconds since 1970 on that clock.
    step : int
        The seconds between rows. A multiple of `MONTH` means calendar months.
    length : int
        The number of rows.
    utc_offset : int or None
        The seconds by which the clock is ahead of UTC, or None if that is unknown.
    zone : str or None
        The IANA time zone in which times are displayed.
    is_naive : bool
        Whether only the daylight saving rule of `zone` is known to apply, and not its offset.
    day_ends : int
        The seconds from the start of a date to the end of the day that the date names.
    """

    start: int
    step: int
    length: int
    utc_offset: int | None = None
    zone: str | None = None
    is_naive: bool = False
    day_ends: int = DAY

    @property
    def is_monthly(self) -> bool:
        return self.step % MONTH == 0

    @property
    def is_subdaily(self) -> bool:
        return self.step < DAY

    @property
    def rows_per_day(self) -> int:
        """The period of the daily cycle in rows, or 1 where the step does not divide a day."""
        return DAY // self.step if self.is_subdaily and DAY % self.step == 0 else 1

    @property
    def display_timezone(self) -> tzinfo | None:
        """The time zone in which times are displayed. None for dates, and for an unknown clock."""
        if self.utc_offset is None or not self.is_subdaily:
            return None
        return ZoneInfo(self.zone) if self.zone else timezone(timedelta(seconds=self.utc_offset))

    def to_seconds(self, row_indices: Array | int | None = None) -> Array:
        """Return the times of `row_indices` (default: all), which may lie outside the grid."""
        row_indices = np.arange(self.length) if row_indices is None else np.asarray(row_indices)
        if not self.is_monthly:
            return self.start + row_indices * self.step
        first_month = np.datetime64(self.start, "s").astype("datetime64[M]")
        months = first_month + row_indices * (self.step // MONTH)
        return months.astype("datetime64[s]").astype(np.int64)

    def find_rows(self, seconds: Array | int) -> Array:
        """Return the last row at or before each time."""
        if not self.is_monthly:
            return (np.asarray(seconds) - self.start) // self.step
        months = np.asarray(seconds).astype("datetime64[s]").astype("datetime64[M]")
        first_month = np.datetime64(self.start, "s").astype("datetime64[M]")
        return (months - first_month).astype(np.int64) // (self.step // MONTH)

    def find_rows_at_or_after(self, seconds: Array | int) -> Array:
        """Return the first row at or after each time."""
        return self.find_rows(seconds - 1) + 1

    def find_date_rows(self, seconds: Array) -> Array:
        """Return the row of each time's date, on a grid of days or longer steps."""
        midnight = seconds // DAY * DAY
        return self.find_rows(midnight + self.start % DAY)

    def find_report_rows(self, seconds: Array) -> Array:
        """Return each report's row, rounding up below a day so that no row holds future data."""
        if self.is_subdaily:
            return self.find_rows_at_or_after(seconds - get_time_tolerance(self.step))
        return self.find_date_rows(seconds)

    def find_containing_days(self, seconds: Array, is_end_stamped: bool) -> Array:
        """Return the start of the date that names each time's day.

        A time exactly at `day_ends` belongs to the day that ends if `is_end_stamped`, and otherwise
        to the day that begins.
        """
        instant = seconds - 1 if is_end_stamped else seconds
        return (instant + DAY - self.day_ends) // DAY * DAY

    def find_containing_steps(self, seconds: Array, is_end_stamped: bool) -> Array:
        """Return the row whose step contains each time. A subdaily row is its step's end."""
        if self.is_subdaily:
            return self.find_rows_at_or_after(seconds)
        return self.find_date_rows(self.find_containing_days(seconds, is_end_stamped))

    def get_end_time(self, row_index: int) -> int:
        """Return the time at which a row is complete."""
        if self.is_subdaily:
            return int(self.to_seconds(row_index))
        following_date = int(self.to_seconds(row_index + 1)) // DAY * DAY
        return following_date - DAY + self.day_ends

    def to_timestamps(self, row_indices: Array | None = None) -> pd.DatetimeIndex:
        """Return the times of `row_indices` (default: all) on the clock of the original file."""
        seconds = np.ravel(self.to_seconds(row_indices))
        if self.display_timezone is None:
            return pd.DatetimeIndex(seconds.astype("datetime64[s]"))
        utc_times = (seconds - (self.utc_offset or 0)).astype("datetime64[s]")
        times = pd.DatetimeIndex(utc_times, tz="UTC").tz_convert(self.display_timezone)
        return times.tz_localize(None) if self.is_naive else times

    def label(self, row: int) -> str:
        """Format the time of a row in ISO 8601, as a date for steps of a day or more.

        Parameters
        ----------
        row : int
            Counted from 0. It may lie outside the grid.

        Returns
        -------
        str

        Examples
        --------
        >>> Grid(start=0, step=3600, length=24).label(6)
        '1970-01-01 06:00'
        """
        time = self.to_timestamps(np.array([row]))[0]
        if not self.is_subdaily:
            return time.date().isoformat()
        return time.isoformat(" ", "minutes" if self.step % 60 == 0 else "seconds")

    def locate_row(self, timestamp: object, *, is_end: bool) -> int:
        """Return the last row up to `timestamp` if `is_end`, and else the first row from it.

        `timestamp` is on the clock of the original file. With `is_end`, a text such as `2016-06` or
        `2016-06-25` includes the whole month or day.
        """
        text = str(timestamp).strip()
        try:
            if not re.match(r"\d{4}", text):
                raise ValueError(text)
            time = pd.Timestamp(text)
            if is_end and re.fullmatch(r"\d{4}([-/]?\d\d?){0,2}", text):
                time = pd.Period(text).end_time.floor("s")
        except ValueError:
            raise InvalidOptionError(
                f"'{timestamp}' is not a time. Write it like 2016-06-25 or '2016-06-25 18:00'."
            ) from None
        if self.display_timezone is not None:
            if time.tz is None:
                time = time.tz_localize(
                    self.display_timezone, ambiguous=True, nonexistent="shift_forward"
                )
            seconds = int(time.timestamp()) + (self.utc_offset or 0)
        else:
            seconds = int(time.tz_localize(None).timestamp())
        return int(self.find_rows(seconds) if is_end else self.find_rows_at_or_after(seconds))

    def convert_local_times(self, local_seconds: Array, utc_offsets: Array) -> Array:
        """Convert another file's `local_seconds` to seconds on this grid's clock.

        `utc_offsets` is NaN where that file states none. There, or if this grid's offset is
        unknown, both files are assumed to use the same clock.
        """
        local_seconds = local_seconds.astype(np.int64)
        if self.utc_offset is None:
            return local_seconds
        if not self.is_subdaily:
            is_stated = ~np.isnan(utc_offsets) & (not self.is_naive)
            return np.where(
                is_stated,
                local_seconds - np.nan_to_num(utc_offsets).astype(np.int64) + self.utc_offset,
                local_seconds,
            )
        is_unstated = np.isnan(utc_offsets) | self.is_naive
        utc_seconds = local_seconds - np.nan_to_num(utc_offsets).astype(np.int64)
        if is_unstated.any():
            times = pd.DatetimeIndex(local_seconds[is_unstated].astype("datetime64[s]"))
            local_times = times.tz_localize(
                self.display_timezone, np.ones(len(times), bool), "shift_forward"
            )
            utc_seconds[is_unstated] = local_times.to_numpy("datetime64[s]").astype(np.int64)
        return utc_seconds + self.utc_offset

    def slice_rows(self, first: int, stop: int) -> Grid:
        """Return the grid of the rows in `range(first, stop)`, which may lie outside this one."""
        start = int(self.to_seconds(first) if self.is_monthly else self.start + first * self.step)
        return Grid(
            start,
            self.step,
            int(stop - first),
            self.utc_offset,
            self.zone,
            self.is_naive,
            self.day_ends,
        )

    def get_current_time(self) -> int:
        """Return the current time on this clock. An unknown clock is taken as the computer's."""
        if self.utc_offset is None or self.is_naive:
            return int(datetime.now().replace(tzinfo=UTC).timestamp())
        return int(datetime.now(UTC).timestamp()) + self.utc_offset

    def get_max_valid_time(self) -> int:
        """Return the latest row time that is not in the future, assuming UTC+14 if unknown."""
        if self.utc_offset is None or self.is_naive:
            latest = int(datetime.now(UTC).timestamp()) + _MAX_UTC_OFFSET_SECONDS
        else:
            latest = self.get_current_time() + _MAX_CLOCK_ERROR_SECONDS
        # A report counts toward the next step. A date may be stamped with any hour of it.
        return latest + self.step if self.is_subdaily else latest // DAY * DAY + DAY - 1

    def compute_age_seconds(self, row_index: int) -> int:
        """Return the seconds from a row, or from the end of its day or month, until now."""
        return self.get_current_time() - self.get_end_time(row_index)

    def compute_phases(self, row_indices: Array | None = None) -> Array:
        """Return the annual and the diurnal phase of each row, from 0 to 1, on a last axis."""
        seconds = self.to_seconds(row_indices)
        return np.asarray(seconds[..., None] % _CYCLE_PERIODS / _CYCLE_PERIODS)

    def count_steps(self, span: StepsOrDuration, option_name: str) -> int:
        """Convert `span` to a positive number of steps. Errors call it `option_name`."""
        if isinstance(span, int) or re.fullmatch(r"\s*[-+]?\d+\s*", str(span)):
            step_count = span if isinstance(span, int) else int(str(span))
        else:
            step_count, remainder = divmod(parse_duration(span), self.step)
            if remainder:
                raise InvalidOptionError(
                    f"The {option_name} {span} is not a whole number of steps of "
                    f"{format_duration(self.step)}. Give a multiple of the step."
                )
        if step_count < 1:
            raise InvalidOptionError(f"The {option_name} must be at least 1 step, not {span}.")
        return step_count

    def get_default_horizon(self) -> int:
        """Return a year of months, a week of days, a day of hours, or up to 144 shorter steps."""
        if self.is_monthly:
            return max(1, YEAR // self.step)
        if not self.is_subdaily:
            return 7 if self.step == DAY else 4
        return int(np.clip(DAY // self.step, 6, 144)) if self.step > 60 else 60
