"""Parsing of station coordinates and titles from a file's columns or preamble."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stationcast.data.header_parser import split_words
from stationcast.data.station import Station, make_station
from stationcast.io.numbers import normalize_number_text
from stationcast.io.roles import LOCATION_ROLES
from stationcast.io.table import Table, factorize_column, is_text
from stationcast.numerics.arrays import Array

_NUMBER_PATTERN = r"\W*?(-?\d+(?:[.,]\d+)?)"
# Such as `LATITUDE:;-8,365` or `Lat 51.76 N`. Degrees followed by minutes do not match.
_DEGREES_PATTERN = _NUMBER_PATTERN + r"(?![.,]?\d|°? ?\d\d?['′])°? ?(?:([NSEW])\b)?"
_UNSIGNED_PATTERN = r"(?P<number>(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?)"
_HEMISPHERE_PATTERN = r"(?:n(?:orth)?|s(?:outh)?|e(?:ast)?|w(?:est)?)"
_COORDINATE_CELL_PATTERN = re.compile(
    rf"'?(?P<prefix>[-+]|{_HEMISPHERE_PATTERN})? ?{_UNSIGNED_PATTERN} ?(?:°|deg[a-z]*)? ?"
    rf"(?P<suffix>{_HEMISPHERE_PATTERN})?"
)
_ELEVATION_PATTERN = r"(?P<number>-?\d+(?:[., ']\d{3}\b)?(?:[.,]\d+)?(?:e[-+]?\d+)?)"
_FEET_PATTERN = r" ?(?P<feet>ft|feet)?"
_METRES_PER_FOOT = 0.3048


def _parse_number(text: str | None) -> float:
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        return np.nan


def _parse_degrees(label: str, text: str) -> float:
    match = re.search(rf"\b(?:{label})\b{_DEGREES_PATTERN}", text, re.I)
    if not match:
        return np.nan
    value = _parse_number(match[1])
    return -abs(value) if (match[2] or "").upper() in ("S", "W") else value


def _parse_coordinate(text: str) -> float:
    """Parse a cell of decimal degrees with any sign or hemisphere. Return NaN for other text."""
    match = _COORDINATE_CELL_PATTERN.fullmatch(normalize_number_text(text.replace("º", "°")))
    if not match:
        return np.nan
    markers = match["prefix"] or "", match["suffix"] or ""
    is_negative = any(marker.startswith(("-", "s", "w")) for marker in markers)
    return _parse_number(match["number"]) * (-1 if is_negative else 1)


def _parse_elevation(
    match: re.Match[str] | None, decimal_mark: str, is_feet: bool = False
) -> float:
    """Convert a match of `_ELEVATION_PATTERN` and `_FEET_PATTERN` to metres, or None to NaN.

    A separator before exactly three digits groups thousands, unless it is `decimal_mark`.
    """
    if not match:
        return np.nan
    number = re.sub(rf"(?<=\d)[^\de{decimal_mark}](?=\d{{3}}\b)", "", match["number"])
    return _parse_number(number) * (_METRES_PER_FOOT if is_feet or match["feet"] else 1)


def _parse_labelled_location(name: str, text: str) -> Station:
    latitude_texts = re.findall(rf"\blat(?:itude)?\b{_NUMBER_PATTERN}", text, re.I)
    decimal_mark = "," if "," in "".join(latitude_texts) else "."
    match = re.search(
        rf"\b(?:altitude|elevation)\b\W*?{_ELEVATION_PATTERN}{_FEET_PATTERN}", text, re.I
    )
    return make_station(
        name,
        _parse_degrees("lat|latitude", text),
        _parse_degrees("lon|long|longitude", text),
        _parse_elevation(match, decimal_mark),
    )


def parse_preamble_locations(
    text: str, stations: Sequence[str], pattern: str = ""
) -> list[Station]:
    """Parse locations with a provider's `pattern`, or by the labels latitude and longitude."""
    text = unicodedata.normalize("NFKC", text.replace("º", "°"))
    text = re.sub(r"[−–](?=\d)", "-", text)
    only_name = stations[0] if len(stations) == 1 else None
    locations = (
        [_parse_labelled_location(only_name, text)] if only_name is not None and not pattern else []
    )
    for match in re.finditer(pattern, text, re.I | re.M) if pattern else ():
        groups = match.groupdict()
        name = groups.get("station") or only_name
        if name is not None and name in stations:
            location = make_station(
                name, *(_parse_number(groups.get(role)) for role in LOCATION_ROLES)
            )
            locations.append(replace(location, title=(groups.get("title") or "").strip() or None))
    return [location for location in locations if location.has_coordinates]


def read_column_locations(
    table: Table, roles: Mapping[str, str], station_indices: Array, stations: Sequence[str]
) -> list[Station]:
    """Return each station's location from the last values of its coordinate columns."""
    names = {role: name for name, role in reversed(list(roles.items())) if role in LOCATION_ROLES}
    if not {"latitude", "longitude"} <= names.keys():
        return []
    coordinates = pd.DataFrame(np.nan, range(len(table)), LOCATION_ROLES)
    decimal_mark = "."
    for role in "latitude", "longitude":
        codes, texts = factorize_column(table.columns[names[role]])
        coordinates[role] = np.array([_parse_coordinate(text) for text in texts])[codes]
        if any("," in text for text in texts):
            decimal_mark = ","
    if name := names.get("elevation"):
        codes, texts = factorize_column(table.columns[name])
        if not is_text(table.columns[name]):
            decimal_mark = "."
        is_feet = bool({"ft", "feet"} & set(split_words(name)))
        pattern = re.compile(rf"\W*?{_ELEVATION_PATTERN}{_FEET_PATTERN}")
        matches = (pattern.match(normalize_number_text(text)) for text in texts)
        metres = [_parse_elevation(match, decimal_mark, is_feet) for match in matches]
        coordinates["elevation"] = np.array(metres)[codes]
    last_values = coordinates.groupby(station_indices).last()
    locations = (
        make_station(stations[index], *row)
        for index, row in zip(last_values.index, last_values.to_numpy())
    )
    return [location for location in locations if location.has_coordinates]


def read_station_titles(
    table: Table, roles: Mapping[str, str], station_indices: Array, stations: Sequence[str]
) -> list[Station]:
    """Return display titles, if one station column has codes and another has names."""
    station_columns = [name for name, role in roles.items() if role == "station"]
    if len(station_columns) < 2:
        return []
    unique_indices, first_rows = np.unique(station_indices, return_index=True)
    titles = {}
    for name in station_columns:
        for index, cell in zip(unique_indices, table.columns[name].take(first_rows).to_pylist()):
            title = " ".join(str(cell or "").split())
            is_name = re.search(r"[^\W\d]{3}", title) and not re.search(r"\d{3}", title)
            if is_name and re.search(r"\d", stations[index]) and title != stations[index]:
                titles[stations[index]] = title
    return [Station(name, title=title) for name, title in titles.items()]
