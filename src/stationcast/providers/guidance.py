"""Fetching of past and current NWP runs from Open-Meteo for each station's coordinates."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product

import numpy as np

from stationcast.data.grid import DAY
from stationcast.data.header_parser import parse_header
from stationcast.data.station import Station
from stationcast.io.timestamps import Timestamps
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.nwp.reader import GuidanceFile
from stationcast.providers.open_meteo import (
    DEFAULT_MODELS,
    FIRST_ARCHIVE_DAY,
    RUN_AGE_DAYS,
    SERVICE_NAME,
    UNITS_BY_VARIABLE,
    OpenMeteo,
    compute_request_cost,
)
from stationcast.providers.run_cache import RunCache
from stationcast.utils.errors import InvalidOptionError, UnavailableError, WriteError, format_list
from stationcast.utils.notes import Note
from stationcast.utils.progress import log_progress, log_warning

_MAX_LIVE_AGE_DAYS = 10
_MIN_ANNOUNCED_CALL_COUNT = 300
_COLUMNS = [parse_header(f"{name} ({unit})") for name, unit in UNITS_BY_VARIABLE.items()]


def parse_model_names(service: str) -> tuple[str, ...]:
    """Return the models in `open-meteo:MODEL,MODEL`, or the default ones for `open-meteo`."""
    names = [name.strip().lower() for name in service.partition(":")[2].split(",") if name.strip()]
    if invalid_names := [name for name in names if not re.fullmatch(r"[a-z0-9_]{1,60}", name)]:
        raise InvalidOptionError(
            f"'{invalid_names[0]}' is not a valid {SERVICE_NAME} model name. "
            f"Give one such as {DEFAULT_MODELS[0]}."
        )
    return tuple(dict.fromkeys(names)) or DEFAULT_MODELS


def _create_guidance_files(
    station: str, model: str, valid_times: Array, available_times: Array | None, values: Array
) -> list[GuidanceFile]:
    """Wrap row × variable `values` in one `GuidanceFile`, or in none if all are NaN."""
    has_values = has_any_value(values, 0)
    utc_offsets = np.zeros(len(valid_times))
    if not len(valid_times) or not has_values.any():
        return []
    file = GuidanceFile(
        source=model,
        file_stem="",
        stations=(station,),
        variables=tuple(column for column, is_present in zip(_COLUMNS, has_values) if is_present),
        station_indices=np.zeros(len(valid_times), int),
        valid_times=Timestamps(valid_times.astype(float), utc_offsets),
        issue_times=None
        if available_times is None
        else Timestamps(available_times.astype(float), utc_offsets),
        values=values[:, has_values],
        is_trusted=True,
    )
    return [file]


@dataclass
class GuidanceFetcher:
    """One fetch of runs into `files`. After a failure it uses only the cache."""

    models: Sequence[str]
    now: float
    error_message: str = ""
    files: list[GuidanceFile] = field(default_factory=list)

    @cached_property
    def service(self) -> OpenMeteo:
        return OpenMeteo.from_environment()

    @contextmanager
    def _record_failure(self) -> Iterator[None]:
        try:
            yield
        except (UnavailableError, WriteError) as error:
            self.error_message = self.error_message or str(error).rstrip(".")

    def _report_cost(self, periods: Mapping[Station, range]) -> None:
        cost = sum(
            compute_request_cost(len(RUN_AGE_DAYS) * len(UNITS_BY_VARIABLE), len(day_range))
            for (station, days), model in product(periods.items(), self.models)
            for day_range in RunCache(
                self.service.get_cache_path(station, model), model
            ).iterate_missing_ranges(days, self.now)
        )
        if cost >= _MIN_ANNOUNCED_CALL_COUNT:
            limit_text = ""
            if self.service.client.rate_limiter:
                limit_text = " The free service allows 600 a minute and 10,000 a day."
            log_warning(
                f"Fetching past runs from {SERVICE_NAME} for {len(periods):,} station(s) takes up "
                f"to {cost:,.0f} calls, once.{limit_text} An interrupted fetch is resumed."
            )

    def _fetch_latest_run(self, station: Station, model: str) -> None:
        if not self.error_message:
            log_progress(f"Fetching {model}'s latest run for {station.name}")
            with self._record_failure():
                if run := self.service.fetch_latest_run(station, model, int(self.now // DAY)):
                    self.files += _create_guidance_files(station.name, model, run[0], None, run[1])

    def _fetch_past_runs(self, station: Station, model: str, days: range) -> None:
        cache = RunCache(self.service.get_cache_path(station, model), model)
        with self._record_failure():
            for day_range in (
                () if self.error_message else cache.iterate_missing_ranges(days, self.now)
            ):
                log_progress(
                    f"Fetching {model}'s runs for {station.name} from "
                    f"{np.datetime64(day_range[0], 'D')}"
                )
                if (values := self.service.fetch_previous_runs(station, model, day_range)) is None:
                    break
                cache.store_days(day_range, values, self.now)
        self.files += _create_guidance_files(station.name, model, *cache.get_rows(days))

    def fetch_runs(self, start_times: Mapping[Station, int], end_time: int, is_live: bool) -> None:
        """Fetch runs valid from each station's start time, for origins up to `end_time`.

        With `is_live` and a recent `end_time`, also fetch the latest run.
        """
        is_live &= self.now - end_time < _MAX_LIVE_AGE_DAYS * DAY
        last_day = int(
            (self.now if is_live else min(end_time, self.now)) // DAY + RUN_AGE_DAYS[-1] + 1
        )
        periods = {
            station: range(max(start_time // DAY - 1, FIRST_ARCHIVE_DAY), last_day + 1)
            for station, start_time in start_times.items()
        }
        with self._record_failure():
            self._report_cost(periods)
            if is_live:
                for station, model in product(periods, self.models):
                    self._fetch_latest_run(station, model)
            for (station, days), model in product(periods.items(), self.models):
                self._fetch_past_runs(station, model, days)

    def make_notes(self) -> list[Note]:
        fetched_models = {file.source for file in self.files}
        notes = []
        if self.error_message:
            fallback = (
                "the runs that were fetched before, as far as they reach"
                if fetched_models
                else "the record, and any runs that the model holds"
            )
            text = (
                f"{SERVICE_NAME} could not be reached: {self.error_message}. "
                f"The forecast uses {fallback}."
            )
            notes.append(Note("service_failed", text))
        elif missing_models := [model for model in self.models if model not in fetched_models]:
            text = (
                f"{SERVICE_NAME} could not give runs of {format_list(missing_models)} "
                "for this place and time."
            )
            notes.append(Note("model_silent", text))
        return notes
