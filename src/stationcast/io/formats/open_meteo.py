"""Open-Meteo's downloads.

Specification: https://open-meteo.com/en/docs
"""

from __future__ import annotations

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from stationcast.data.accumulation import HOUR
from stationcast.data.grid import DAY
from stationcast.io.formats.common import read_numeric_column, with_column
from stationcast.io.profile import FormatProfile
from stationcast.io.table import Table, factorize_column
from stationcast.io.timestamps import parse_timestamps
from stationcast.utils.errors import UnreadableFileError

_SECTIONS = ("minutely_15", "hourly", "daily")
_NUMBER_PATTERN = r"(?:[-\d.]+|[nN]a[nN])"
_UTC_OFFSET_PATTERN = rf"(?m)^(?:{_NUMBER_PATTERN}[,;\t]){{3,4}}(-?\d+)\b(?!\.)"
_UNKNOWN_ELEVATION = -9999.0


def _convert_unix_times(table: Table) -> Table:
    """Convert Unix times to local times. They are in UTC even where they stand for a local date."""
    seconds = read_numeric_column(table, "time") if _is_unix_time(table) else None
    offsets = [int(offset) for offset in re.findall(_UTC_OFFSET_PATTERN, table.preamble)]
    if seconds is None or not offsets:
        return table
    location_indices = np.zeros(len(table), int)
    if "location_id" in table.columns:
        location_indices = factorize_column(table.columns["location_id"])[0]
    local_seconds = seconds + np.take(offsets, location_indices, mode="clip")
    # With one offset for the whole file, midnights across a change of clocks are an hour off.
    midnights = (local_seconds / DAY).round() * DAY
    is_daily = (np.abs(local_seconds - midnights) <= HOUR).all() and np.diff(
        midnights[location_indices == location_indices[0]]
    ).all()
    if is_daily and (len(local_seconds) > 1 or local_seconds[0] == midnights[0]):
        local_seconds = midnights
    return with_column(table, "time", pd.to_datetime(local_seconds, unit="s").to_numpy())


def _is_unix_time(table: Table) -> bool:
    first_cells = table.columns["time"][:1].to_pylist() if "time" in table.columns else []
    return any(re.fullmatch(r"-?\d+(\.0)?", str(cell)) for cell in first_cells)


def _align_utc_offsets(table: Table) -> Table:
    """Convert the times of locations with different UTC offsets to the first location's offset."""
    table = _convert_unix_times(table)
    offsets = dict(
        re.findall(rf"(?m)^(\d+)[,;\t](?:{_NUMBER_PATTERN}[,;\t]){{3}}(-?\d+)", table.preamble)
    )
    if len(set(offsets.values())) < 2 or not {"location_id", "time"} <= table.columns.keys():
        return table
    local_seconds = parse_timestamps(table.columns["time"], None).local_seconds
    if not (local_seconds % DAY).any():
        return table
    location_indices, location_ids = factorize_column(table.columns["location_id"])
    offset_differences = np.array(
        [int(offsets.get(location_id, 0)) for location_id in location_ids]
    ) - int(next(iter(offsets.values())))
    return with_column(
        table,
        "time",
        pd.to_datetime(local_seconds - offset_differences[location_indices], unit="s").to_numpy(),
    )


def _select_longest_table(text: str) -> str:
    """Keep only the longest of a download's current, hourly and daily tables."""
    preamble, *tables = re.split(r"(?m)^(?=(?:location_id\W)?time\W)", text)
    return preamble + max(tables, key=lambda table: table.count("\n"), default="")


def _convert_json_to_csv(text: str) -> str:
    """Convert the API's JSON response, for one location or several, to its CSV layout."""
    try:
        response = json.loads(text)
        locations = response if isinstance(response, list) else [response]
        sections = [name for name in _SECTIONS if name in locations[0]]
        section = max(sections, key=lambda name: len(locations[0][name]["time"]))
        location_table = pd.DataFrame(
            {
                "latitude": float(location["latitude"]),
                "longitude": float(location["longitude"]),
                "elevation": _UNKNOWN_ELEVATION
                if location.get("elevation") is None
                else float(location["elevation"]),
                "utc_offset_seconds": int(location.get("utc_offset_seconds", 0)),
            }
            for location in locations
        )
        tables = pd.concat(
            dict(enumerate(pd.DataFrame(location[section]) for location in locations))
        )
        units_by_name = locations[0].get(f"{section}_units", {})
    except (ValueError, LookupError, TypeError, RecursionError):
        raise UnreadableFileError(
            "The JSON is not a complete response from Open-Meteo, with hourly or daily values."
        ) from None
    tables.columns = [
        name if name == "time" else f"{name} ({units_by_name.get(name, '')})" for name in tables
    ]
    csv_options = {
        "index": len(locations) > 1,
        "index_label": "location_id",
        "lineterminator": "\n",
    }
    location_table = location_table.fillna(_UNKNOWN_ELEVATION)
    return f"{location_table.to_csv(**csv_options)}\n{tables.droplevel(1).to_csv(**csv_options)}"


PROFILE = FormatProfile(
    "Open-Meteo",
    r"^(location_id\W+)?latitude\W+longitude\W+elevation\W+utc_offset_seconds",
    excludes_unlisted=False,
    roles={"location_id": "station"},
    utc_offset=rf"utc_offset_seconds.*\n(?:{_NUMBER_PATTERN}[,;\t]){{3,4}}(-?\d+)\b(?!\.)",
    location_pattern=rf"^((?P<station>\d+)[,;\t])?(?P<latitude>{_NUMBER_PATTERN})[,;\t]"
    rf"(?P<longitude>{_NUMBER_PATTERN})[,;\t]"
    rf"(?P<elevation>{_NUMBER_PATTERN})[,;\t]-?\d+(?![\d.])",
    preprocess_text=_select_longest_table,
    preprocess_table=_align_utc_offsets,
)
# Keys come in any order, so those of the location can follow the values.
_JSON_SIGNATURE = (
    r'\A[\s\[]*\{(?s:.*)("(utc_offset_seconds|generationtime_ms)"|'
    r'"(hourly|daily|minutely_15)(_units)?"\s*:\s*\{)'
)
JSON_PROFILE = replace(PROFILE, signature=_JSON_SIGNATURE, preprocess_text=_convert_json_to_csv)
