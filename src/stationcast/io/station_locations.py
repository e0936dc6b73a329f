"""Parsing of the `at` and `sites` options into station metadata."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

import numpy as np

from stationcast.data.header_parser import split_words
from stationcast.data.station import (
    DEFAULT_STATION_NAME,
    Station,
    canonicalize_station_names,
    make_station,
    merge_station_metadata,
)
from stationcast.io.containers import Source, read_sheets
from stationcast.io.coordinates import read_column_locations
from stationcast.io.roles import infer_role
from stationcast.io.table import Table, factorize_column
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import (
    InputError,
    InvalidOptionError,
    UnreadableFileError,
    format_list,
)
from stationcast.utils.notes import Note, Option
from stationcast.utils.timezones import parse_timezone

LocationInput: TypeAlias = str | Sequence[float] | Station  # a `Station` is a geocoded town
SitesInput: TypeAlias = Source | Sequence[Station]


def _parse_location(at: LocationInput) -> Station:
    if isinstance(at, Station):
        return at
    try:
        tokens = (
            re.split(r"\s*[,;]\s*|\s+", at.strip().replace("−", "-")) if isinstance(at, str) else at
        )
        coordinates = [float(token) for token in tokens]
    except (TypeError, ValueError):
        coordinates = []
    if len(coordinates) in (2, 3):
        station = make_station(DEFAULT_STATION_NAME, *[*coordinates, np.nan][:3])
        if station.has_coordinates and (len(coordinates) == 2 or station.elevation is not None):
            return station
    raise InvalidOptionError(
        f"'{at}' is not a valid latitude, longitude and elevation.",
        "Give degrees north and east, and metres if you know them, as in {}.",
        Option("at", "-33.86,151.21,39"),
    )


def _read_timezones(table: Table, station_indices: Array, names: Sequence[str]) -> list[Station]:
    column = next(
        (
            name
            for name in table.columns
            if "".join(split_words(name)) in ("timezone", "zone", "tz")
        ),
        None,
    )
    if column is None:
        return []
    zone_indices, texts = factorize_column(table.columns[column])
    zones = [parse_timezone(text, time.time()).zone or text if text else None for text in texts]
    return [
        Station(names[station_index], zone=zones[zone_index])
        for station_index, zone_index in zip(station_indices, zone_indices)
    ]


def read_sites(sites: SitesInput) -> list[Station]:
    """Read a table of `station, latitude, longitude`, with optional `elevation` and `timezone`."""
    if isinstance(sites, list | tuple):
        return list(sites)
    sheet = read_sheets(cast(Source, sites))[0]
    if isinstance(sheet, InputError):
        raise sheet
    table = sheet.table
    roles = {name: infer_role(name) for name in table.columns}
    if not {"station", "latitude", "longitude"} <= set(roles.values()):
        raise UnreadableFileError(
            f"{table.source} needs the columns station, latitude and longitude. It has: "
            f"{format_list(table.columns)}."
        )
    station_columns = [name for name, role in roles.items() if role == "station"]
    station_indices, names = factorize_column(
        table.columns[min(station_columns, key=lambda name: "station" not in split_words(name))]
    )
    metadata = merge_station_metadata(
        {}, read_column_locations(table, roles, station_indices, names)
    )
    if unlocated_names := [name for name in names if name and name not in metadata]:
        raise UnreadableFileError(
            f"{table.source} has no usable latitude and longitude for "
            f"{format_list(unlocated_names, 5)}. Give decimal degrees north and east."
        )
    return [
        station
        for station in merge_station_metadata(
            metadata, _read_timezones(table, station_indices, names)
        ).values()
        if station.name
    ]


def resolve_station_metadata(
    stations: Sequence[str], at: LocationInput | None, sites: SitesInput | None
) -> list[Station]:
    """Return the metadata that `at` and `sites` give for the named `stations`."""
    metadata = [] if sites is None else read_sites(sites)
    names = canonicalize_station_names([station.name for station in metadata], stations)
    known_names = set(stations)
    metadata = [
        replace(station, name=name) for station, name in zip(metadata, names) if name in known_names
    ]
    if at is None:
        return metadata
    if len(stations) > 1:
        raise InvalidOptionError(
            f"One place was given, and there are {len(stations)} stations.",
            "Give their coordinates with {} instead of {}.",
            Option("sites"),
            Option("at"),
        )
    return [*metadata, replace(_parse_location(at), name=stations[0])]


def describe_missing_locations(
    stations: Sequence[str], station_metadata: Mapping[str, Station]
) -> tuple[Note, ...]:
    unlocated_names = [
        name for name in stations if not station_metadata.get(name, Station(name)).has_coordinates
    ]
    return (
        (Note("no_place", f"The table of sites lacks {format_list(unlocated_names, 5)}."),)
        if unlocated_names
        else ()
    )
