"""Open-Meteo's Forecast, Previous Runs and Geocoding APIs.

Specification: https://open-meteo.com/en/docs
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from stationcast.data.grid import DAY
from stationcast.data.station import DEFAULT_STATION_NAME, Station
from stationcast.numerics.arrays import Array
from stationcast.providers.http_client import HttpClient, RateLimiter, ensure_cache_directory
from stationcast.utils.errors import InvalidOptionError, UnavailableError
from stationcast.utils.notes import Option

SERVICE_NAME = "Open-Meteo"
# Plain global models with archives. A seamless one changes its model with the lead and the date.
DEFAULT_MODELS = (
    "ecmwf_ifs025",
    "gfs_global",
    "icon_global",
    "gem_global",
    "ukmo_global_deterministic_10km",
)
UNITS_BY_VARIABLE = {
    "temperature_2m": "°C",
    "dew_point_2m": "°C",
    "relative_humidity_2m": "%",
    "pressure_msl": "hPa",
    "precipitation": "mm",
    "cloud_cover": "%",
    "wind_speed_10m": "km/h",
    "wind_gusts_10m": "km/h",
    "wind_direction_10m": "°",
    "shortwave_radiation": "W/m²",
}
RUN_AGE_DAYS = np.arange(1, 8)  # the N of `_previous_dayN`
FIRST_ARCHIVE_DAY = int(np.datetime64("2016-01-01", "D").astype(int))
HOUR = 3600
RUN_CYCLE_SECONDS = 6 * HOUR
_PUBLICATION_DELAY_SECONDS = 8 * HOUR  # from initialization until all servers have a run, at most
_COARSE_STEP_MODELS = ("ecmwf_ifs025", "ecmwf_aifs", "gem_global", "cma_", "jma_gsm", "bom_")
_FREE_RATE_LIMITS = {60: 600.0, HOUR: 5_000.0, DAY: 9_600.0}  # the last keeps a month under 300,000
_LIVE_PAST_DAYS = 2
_LIVE_FORECAST_DAYS = 12


def compute_available_times(model: str, valid_times: Array) -> Array:
    """Return, as time × age, when the run behind each `_previous_dayN` was surely published.

    A coarse model is interpolated between its steps, so a value can depend on the next run.
    """
    init_times = (
        (valid_times[:, None] - RUN_AGE_DAYS * DAY) // RUN_CYCLE_SECONDS * RUN_CYCLE_SECONDS
    )
    return (
        init_times
        + _PUBLICATION_DELAY_SECONDS
        + RUN_CYCLE_SECONDS * model.startswith(_COARSE_STEP_MODELS)
    )


def get_last_publication_time(now: float) -> int:
    """Return the latest publication time of a run that is not after `now`."""
    return int(
        (now - _PUBLICATION_DELAY_SECONDS) // RUN_CYCLE_SECONDS * RUN_CYCLE_SECONDS
        + _PUBLICATION_DELAY_SECONDS
    )


def compute_request_cost(column_count: int, day_count: int) -> float:
    """Return the number of calls that Open-Meteo counts for one request."""
    return max(1, column_count / 10 * max(1, day_count / 14))


def _build_location_query(station: Station) -> dict[str, str]:
    query = {"latitude": f"{station.latitude:.4f}", "longitude": f"{station.longitude:.4f}"}
    return query if station.elevation is None else query | {"elevation": f"{station.elevation:.0f}"}


def _format_date(day: int) -> str:
    return str(np.datetime64(day, "D"))


@dataclass(frozen=True)
class OpenMeteo:
    client: HttpClient
    base_url: str | None  # of a self-hosted server, for all the APIs

    @classmethod
    def from_environment(cls) -> OpenMeteo:
        server_url = os.environ.get("STATIONCAST_OPEN_METEO_URL", "").strip().rstrip("/") or None
        api_key = os.environ.get("STATIONCAST_OPEN_METEO_KEY", "").strip()
        # Each server has its own cache, so that its data are never taken for the public service's.
        host = (
            re.sub(r"[^\w.-]", "_", urlsplit(server_url).hostname or "other")
            if server_url
            else "public"
        )
        directory = ensure_cache_directory(f"open-meteo/{host}")
        rate_limiter = (
            None
            if server_url or api_key
            else RateLimiter(directory / "spent.json", _FREE_RATE_LIMITS)
        )
        return cls(
            HttpClient(directory, {"X-Api-Key": api_key} if api_key else {}, rate_limiter),
            server_url,
        )

    def build_url(self, host: str, path: str) -> str:
        host_prefix = "customer-" if self.client.headers else ""
        return (self.base_url or f"https://{host_prefix}{host}.open-meteo.com") + path

    def get_cache_path(self, station: Station, model: str) -> Path:
        return (
            self.client.cache_directory
            / f"{'_'.join(_build_location_query(station).values())}_{model}.npz"
        )

    def _request_json(self, host: str, path: str, query: Mapping[str, str], cost: float = 1) -> Any:
        """Return the decoded response, or None if the model has no data for the request."""
        status, text = self.client.get_response(self.build_url(host, path), query, cost)
        if status == 200 and re.search(r'"latitude":\s*nan', text):
            return None
        try:
            response = json.loads(text)
        except (ValueError, RecursionError):
            response = None
        if not isinstance(response, dict):
            raise UnavailableError(f"the response (status {status}) is truncated or is not JSON")
        if status == 200:
            return response
        reason = " ".join(str(response.get("reason", "")).split())[:160].rstrip(".")
        if status == 400 and "No data is available" in reason:
            return None
        if status == 400 and "Cannot initialize" in reason and query.get("models", "?") in reason:
            raise InvalidOptionError(
                f"{SERVICE_NAME} has no model '{query['models']}'. Its documentation lists them, "
                f"as in {DEFAULT_MODELS[0]}."
            )
        raise UnavailableError(f"it returned status {status}, {reason}")

    def _fetch_hourly_values(
        self, host: str, station: Station, model: str, names: Sequence[str], days: range
    ) -> Array | None:
        """Fetch hour × name values in GMT, since a zone would give one offset to all dates."""
        query = _build_location_query(station) | {
            "hourly": ",".join(names),
            "models": model,
            "start_date": _format_date(days[0]),
            "end_date": _format_date(days[-1]),
            "timezone": "GMT",
        }
        response = self._request_json(
            host, "/v1/forecast", query, compute_request_cost(len(names), len(days))
        )
        if response is None:
            return None
        hour_count = 24 * len(days)
        with suppress(LookupError, TypeError, ValueError, AttributeError):
            table = response["hourly"]
            values = np.array([table.get(name, [None] * hour_count) for name in names], "f4").T
            if len(values) == hour_count and table["time"][0] == f"{_format_date(days[0])}T00:00":
                return values
        raise UnavailableError("the response lacks the requested hours")

    def fetch_previous_runs(self, station: Station, model: str, days: range) -> Array | None:
        """Fetch hour × age × variable values for `days`, which count from 1970."""
        names = [f"{name}_previous_day{age}" for age in RUN_AGE_DAYS for name in UNITS_BY_VARIABLE]
        values = self._fetch_hourly_values("previous-runs-api", station, model, names, days)
        return None if values is None else values.reshape(len(values), len(RUN_AGE_DAYS), -1)

    def fetch_latest_run(
        self, station: Station, model: str, today: int
    ) -> tuple[Array, Array] | None:
        """Fetch the valid times, in seconds since 1970, and hour × variable values."""
        days = range(today - _LIVE_PAST_DAYS, today + _LIVE_FORECAST_DAYS)
        values = self._fetch_hourly_values("api", station, model, list(UNITS_BY_VARIABLE), days)
        return None if values is None else (days[0] * DAY + np.arange(len(values)) * HOUR, values)

    def _fetch_cached_field(
        self, host: str, path: str, query: Mapping[str, str], field: str
    ) -> Any:
        """Return `field` of an immutable response, from the disk cache if it is there."""
        cache_key = sha256(json.dumps([path, query]).encode()).hexdigest()[:24]
        file = self.client.cache_directory / f"{cache_key}.json"
        with suppress(OSError, ValueError):
            return json.loads(file.read_text())
        if value := (self._request_json(host, path, query) or {}).get(field):
            with suppress(OSError):
                file.write_text(json.dumps(value))
        return value

    def geocode_name(self, name: str) -> tuple[Station, str]:
        """Return the best match for the place `name` as a station, and its full name."""
        try:
            results = self._fetch_cached_field(
                "geocoding-api", "/v1/search", {"name": name, "count": "1"}, "results"
            )
        except UnavailableError as error:
            raise UnavailableError(
                f"'{name}' cannot be looked up, since {SERVICE_NAME} could not be reached: "
                f"{error}.",
                "Give its coordinates, as in {}.",
                Option("at", "-33.86,151.21"),
            ) from None
        with suppress(LookupError, TypeError, ValueError):
            best_match = results[0]
            # The town's elevation is not the station's, and no better than the terrain model's.
            station = Station(
                DEFAULT_STATION_NAME,
                float(best_match["latitude"]),
                float(best_match["longitude"]),
                zone=best_match.get("timezone"),
            )
            parts = (best_match.get(part) for part in ("name", "admin1", "country"))
            return station, ", ".join(dict.fromkeys(map(str, filter(None, parts))))
        raise InvalidOptionError(
            f"No place named '{name}' was found.",
            "Try the nearest town, or give coordinates, as in {}.",
            Option("at", "-33.86,151.21"),
        )
