"""On-disk cache of one NWP model's past runs for one location."""

from __future__ import annotations

import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from stationcast.data.grid import DAY
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.providers.open_meteo import (
    HOUR,
    RUN_AGE_DAYS,
    UNITS_BY_VARIABLE,
    compute_available_times,
    get_last_publication_time,
)
from stationcast.utils.atomic_write import AtomicWriter

MAX_DAYS_PER_REQUEST = 84
_FINAL_AFTER_SECONDS = 2 * DAY  # after a day's start, when even its late runs are published
_DAY_SHAPE = (24, len(RUN_AGE_DAYS), len(UNITS_BY_VARIABLE))


class RunCache:
    """Each day's last fetch time and hour × age × variable values, keyed by days since 1970."""

    def __init__(self, path: Path, model: str) -> None:
        self.path = path
        self.model = model
        self.fetch_times: dict[int, int] = {}
        self.values: dict[int, Array] = {}
        with (
            suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
            np.load(path) as archive,
        ):
            if (values := archive["values"]).shape[1:] == _DAY_SHAPE:
                self.values = dict(zip(archive["filled"].tolist(), values))
                self.fetch_times = dict(archive["fetched"].tolist())

    def _is_stale(self, day: int, now: float) -> bool:
        return self.fetch_times.get(day, 0) < min(
            get_last_publication_time(now), day * DAY + _FINAL_AFTER_SECONDS
        )

    def iterate_missing_ranges(self, days: range, now: float) -> Iterator[range]:
        """Yield the stale ranges of `days`, newest first, until the service's archive ends."""
        pending_days: list[int] = []
        empty_day_count = 0
        for day in [*reversed(days), None]:
            is_stale = day is not None and self._is_stale(day, now)
            if pending_days and (not is_stale or len(pending_days) == MAX_DAYS_PER_REQUEST):
                yield range(pending_days[-1], pending_days[0] + 1)
                for requested_day in pending_days:
                    empty_day_count = empty_day_count + 1 if self._is_empty(requested_day) else 0
                pending_days = []
            if day is None or empty_day_count >= MAX_DAYS_PER_REQUEST:
                return
            if is_stale:
                pending_days.append(day)
            else:
                empty_day_count = empty_day_count + 1 if self._is_empty(day) else 0

    def _is_empty(self, day: int) -> bool:
        return day in self.fetch_times and day not in self.values

    def store_days(self, days: range, values: Array, now: float) -> None:
        """Store hour × age × variable `values` for `days`, and write the cache file.

        The service fills ages whose run is unpublished with the newest run, so those are masked.
        """
        valid_times = days[0] * DAY + np.arange(len(values)) * HOUR
        values = np.where(
            (compute_available_times(self.model, valid_times) <= now)[..., None], values, np.nan
        )
        for day, day_values in zip(days, values.reshape(-1, *_DAY_SHAPE)):
            self.fetch_times[day] = int(now)
            if has_any_value(day_values, None):
                self.values[day] = day_values
        with AtomicWriter() as writer, writer.open_file(self.path) as file:
            np.savez(
                file,
                fetched=np.array(list(self.fetch_times.items())),
                filled=np.array(list(self.values), int),
                values=np.array(list(self.values.values()), "f4").reshape(-1, *_DAY_SHAPE),
            )

    def get_rows(self, days: range) -> tuple[Array, Array, Array]:
        """Return valid and availability times in seconds since 1970, and row × variable values."""
        cached_days = np.array([day for day in days if day in self.values], int)
        valid_times = (cached_days[:, None] * DAY + np.arange(24) * HOUR).ravel()
        values = np.array([self.values[day] for day in cached_days.tolist()], "f4").reshape(
            -1, len(UNITS_BY_VARIABLE)
        )
        has_values = has_any_value(values, 1)
        available_times = compute_available_times(self.model, valid_times).ravel()
        return (
            np.repeat(valid_times, len(RUN_AGE_DAYS))[has_values],
            available_times[has_values],
            values[has_values],
        )
