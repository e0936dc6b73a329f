"""Conversion of a grid's rows to a station's local days and hours."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stationcast.data.grid import DAY, Grid, format_duration
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.notes import Option
from stationcast.utils.timezones import parse_timezone, to_local_seconds


@dataclass(frozen=True)
class StationClock:
    """Convert rows of `grid` to local time in `zone`.

    `inferred_offset` is the UTC offset, in seconds, of a grid that states none. Without a `zone`
    or any offset, the file's clock is the local one.
    """

    grid: Grid
    zone: str | None = None
    inferred_offset: int | None = None

    @property
    def file_offset(self) -> int | None:
        """The UTC offset of the grid's times, or None if they need no conversion."""
        if not self.zone or not self.grid.is_subdaily or self.grid.is_naive:
            return None
        return self.inferred_offset if self.grid.utc_offset is None else self.grid.utc_offset

    @cached_property
    def shift_seconds(self) -> int:
        """The seconds by which the station's standard time is ahead of the grid's."""
        if not self.zone or self.file_offset is None:
            return 0
        standard_offset = parse_timezone(
            self.zone, self.grid.get_end_time(self.grid.length - 1)
        ).utc_offset
        return (standard_offset or 0) - self.file_offset

    def to_local_days(self, row_indices: Array, is_end_stamped: bool) -> Array:
        """Return the midnight, in seconds since 1970, of the date that names each row's day."""
        seconds = self.grid.to_seconds(row_indices)
        if not self.grid.is_subdaily:
            return seconds // DAY * DAY
        return self.grid.find_containing_days(seconds + self.shift_seconds, is_end_stamped)

    def to_local_seconds(self, row_indices: Array) -> Array:
        """Return each row's local time in seconds since 1970, with any daylight saving."""
        if self.zone and self.file_offset is not None:
            return to_local_seconds(self.grid.to_seconds(row_indices) - self.file_offset, self.zone)
        return (
            self.grid.to_timestamps(row_indices)
            .tz_localize(None)
            .to_numpy("datetime64[s]")
            .astype(np.int64)
        )


def check_daily_aggregation(grid: Grid, horizon: int) -> None:
    """Raise `InvalidOptionError` unless `horizon` steps of `grid` can form a whole day."""
    if DAY % grid.step:
        raise InvalidOptionError(
            f"Rows that are {format_duration(grid.step)} apart do not divide a day evenly.",
            "Leave {} out.",
            Option("daily"),
        )
    if horizon * grid.step < DAY:
        raise InvalidOptionError(
            "The forecast is shorter than a day.", "Raise {}.", Option("horizon")
        )
