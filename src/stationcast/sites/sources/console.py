"""Ingestion of console readings by the Weather Underground and Ecowitt protocols.

Both send a form of imperial values with `dateutc`, mostly under the same field names.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from stationcast.data import units
from stationcast.data.accumulation import Accumulation, Gauge
from stationcast.data.aggregation import find_group_starts, get_aggregation_rule, reduce_groups
from stationcast.data.climate_prior import compute_dew_point
from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.data.rain_reports import RainColumn, RainReports, Reports
from stationcast.data.station import DEFAULT_STATION_NAME
from stationcast.io.precipitation.counters import infer_reset_time
from stationcast.io.precipitation.decoding import apply_gauges
from stationcast.sites.database import to_column_name
from stationcast.sites.variables import SITE_VARIABLES
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.timezones import get_standard_offset

# For each variable, the fields that may hold it and their units. The first valid one is used.
_PROTOCOL_FIELDS = {
    "temperature": {"tempf": "°F", "tempc": "°C"},
    "rain": {"dailyrainin": "in", "drain_piezo": "in"},
    "gust": {"windgustmph": "mph"},
    "wind": {"windspeedmph": "mph", "windspdmph_avg2m": "mph"},
    "direction": {"winddir": "°"},
    "humidity": {"humidity": "%"},
    "dew point": {"dewptf": "°F"},
    "pressure": {"baromrelin": "inHg", "baromin": "inHg"},
    "radiation": {"solarradiation": "W/m²"},
}
CONSOLE_COLUMNS = {
    name: "rain_today" if name == "rain" else to_column_name(name) for name in _PROTOCOL_FIELDS
}
_COLUMN_LIST = ", ".join(CONSOLE_COLUMNS.values())
_STEP_SECONDS = 300
_MAX_FUTURE_SECONDS = 600
_MAX_AGE_SECONDS = 366 * DAY


def _parse_timestamp(text: str, now: float) -> int:
    if text.strip().lower() == "now":
        return int(now)
    try:
        timestamp = datetime.strptime(text.replace("+", " ").strip(), "%Y-%m-%d %H:%M:%S")
    except ValueError:
        raise InvalidOptionError("dateutc must be 'now', or like 2025-06-01 18:30:00.") from None
    seconds_ahead = timestamp.replace(tzinfo=UTC).timestamp() - now
    if not -_MAX_AGE_SECONDS <= seconds_ahead <= _MAX_FUTURE_SECONDS:
        raise InvalidOptionError(
            "dateutc is in the future or over a year old. Check the console's clock."
        )
    return round(now + seconds_ahead)


def _parse_value(name: str, form: Mapping[str, str]) -> float | None:
    """Return the variable `name` in the site's unit. A sentinel such as -9999 gives None."""
    variable = SITE_VARIABLES[name]
    for field, unit in _PROTOCOL_FIELDS[name].items():
        with suppress(KeyError, ValueError):
            value = float(units.convert_values(np.array(float(form[field])), unit, variable.unit))
            if variable.plausible_range[0] <= value <= variable.plausible_range[1]:
                return round(value, 3)
    return None


def add_reading(connection: sqlite3.Connection, form: Mapping[str, str], now: float) -> None:
    """Store the weather fields of a console's `form`, and discard the rest.

    A reading for a time that is already stored replaces only the values that it has.
    """
    form = {key.lower(): text for key, text in form.items()}
    values = {name: _parse_value(name, form) for name in _PROTOCOL_FIELDS}
    if all(value is None for value in values.values()):
        raise InvalidOptionError("The request contains no outdoor reading.")
    if values["dew point"] is None and values["temperature"] is not None and values["humidity"]:
        values["dew point"] = round(compute_dew_point(values["temperature"], values["humidity"]), 2)
    time = _parse_timestamp(form.get("dateutc", "now"), now)
    connection.execute("BEGIN IMMEDIATE")
    stored_row = connection.execute(
        f"SELECT {_COLUMN_LIST} FROM console WHERE time = ?", (time,)
    ).fetchone()
    row = [
        stored_value if new_value is None else new_value
        for new_value, stored_value in zip(values.values(), stored_row or values.values())
    ]
    connection.execute(
        f"REPLACE INTO console (time, {_COLUMN_LIST}) VALUES (?{', ?' * len(row)})", (time, *row)
    )


def load_readings_since(connection: sqlite3.Connection, start_time: float) -> pd.DataFrame:
    """Return the readings from `start_time` on, indexed by UTC seconds. Rain is a daily counter."""
    query = f"SELECT time, {_COLUMN_LIST} FROM console WHERE time >= ? ORDER BY time"
    rows = connection.execute(query, (start_time,)).fetchall()
    values = np.array(rows, float).reshape(-1, 1 + len(CONSOLE_COLUMNS))
    return pd.DataFrame(values[:, 1:], values[:, 0].astype(np.int64), list(CONSOLE_COLUMNS))


def load_latest_reading(connection: sqlite3.Connection) -> tuple[int, dict[str, float]] | None:
    """Return the time and values of the last reading from an outdoor sensor, if any.

    A console keeps sending pressure and its last rain total after the outdoor sensors fail.
    """
    row = connection.execute(
        f"SELECT time, {_COLUMN_LIST} FROM console "
        "WHERE coalesce(temperature, humidity, wind) IS NOT NULL ORDER BY time DESC LIMIT 1"
    ).fetchone()
    return row and (
        row[0],
        {name: value for name, value in zip(CONSOLE_COLUMNS, row[1:]) if value is not None},
    )


def to_observations(readings: pd.DataFrame, timezone: str) -> Observations:
    """Aggregate console `readings` to a five-minute record, with the rain as amounts."""
    offset = get_standard_offset(timezone, readings.index[-1])
    step_indices = -(-(readings.index.to_numpy() + offset) // _STEP_SECONDS)
    grid = Grid(
        int(step_indices[0]) * _STEP_SECONDS,
        _STEP_SECONDS,
        int(step_indices[-1] - step_indices[0]) + 1,
        offset,
        timezone,
    )
    variables = [SITE_VARIABLES[name] for name in readings]
    values = np.full((1, grid.length, len(variables)), np.nan)
    starts = find_group_starts(step_indices)
    for index, variable in enumerate(variables):
        step_values = reduce_groups(
            get_aggregation_rule(variable), readings[variable.name].to_numpy(), starts
        )
        values[0, step_indices[starts] - step_indices[0], index] = step_values
    flags = np.where(np.isnan(values), Flag.MISSING, Flag.OK).astype(np.uint8)
    is_calm = values[..., list(readings).index("wind")] == 0
    direction_cells = np.s_[..., list(readings).index("direction")]
    values[direction_cells][is_calm], flags[direction_cells][is_calm] = np.nan, Flag.CALM
    counts = readings["rain"].dropna()
    times = counts.index.to_numpy() + offset
    reports = Reports(
        times, counts.to_numpy(), np.zeros(len(times), np.uint8), np.zeros_like(times)
    )
    rain_reports = RainReports(
        grid, (RainColumn(SITE_VARIABLES["rain"], {DEFAULT_STATION_NAME: reports}),)
    )
    observations = Observations(
        (DEFAULT_STATION_NAME,), tuple(variables), grid, values, flags, rain_reports=rain_reports
    )
    gauge = Gauge(Accumulation("counter", DAY), infer_reset_time([reports], grid))
    observations = apply_gauges(observations, {"rain": gauge})
    # The protocol fixes the form of the rain, so there is no option to suggest.
    return replace(
        observations, notes=tuple(note for note in observations.notes if not note.options)
    )
