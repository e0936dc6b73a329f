"""Selection of the time zone of a file's clock, and of each of its stations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from stationcast.data.grid import Grid
from stationcast.data.observations import Observations
from stationcast.data.station import Station, canonicalize_station_names, merge_station_metadata
from stationcast.io.clock_shifts import describe_clock_shifts
from stationcast.io.station_locations import LocationInput
from stationcast.utils.timezones import parse_timezone


class LocationReference(Protocol):
    """Observations or a fitted model that new rows continue."""

    @property
    def grid(self) -> Grid: ...

    @property
    def stations(self) -> tuple[str, ...]: ...

    def station(self, name: str | None = None) -> Station: ...


def copy_reference_locations(
    observations: Observations, like: LocationReference | None
) -> Observations:
    """Copy station metadata from a daily `like` to sub-daily rows, so that their days agree."""
    if like is None or like.grid.is_subdaily or not observations.grid.is_subdaily:
        return observations
    known_names = set(like.stations)
    inherited = (
        replace(like.station(known_name), name=name)
        for name, known_name in zip(
            observations.stations, canonicalize_station_names(observations.stations, like.stations)
        )
        if known_name in known_names
    )
    return replace(
        observations,
        station_metadata=merge_station_metadata(observations.station_metadata, inherited),
    )


def select_file_timezone(
    timezone: str | None,
    previous_grid: Grid | None,
    stations: Sequence[Station],
    at: LocationInput | None,
) -> str | None:
    """Return the zone of timestamps that state no offset, if it is known."""
    # The zone of a geocoded town is no evidence of the file's clock.
    zones = (
        set() if isinstance(at, Station) else {station.zone for station in stations if station.zone}
    )
    common_zone = zones.pop() if len(zones) == 1 else None
    return timezone or (previous_grid.zone if previous_grid else None) or common_zone


def locate_stations(
    observations: Observations, stations: Sequence[Station], file_timezone: str | None
) -> Observations:
    """Add the user's station metadata to the file's own, and note any shifted clock."""
    metadata = merge_station_metadata(observations.station_metadata, stations)
    grid = observations.grid
    if file_timezone and not grid.zone and (zone := parse_timezone(file_timezone, grid.start).zone):
        # The grid has no zone because the logger keeps standard time, but the stations have one.
        defaults = {
            name: Station(name, zone=zone)
            for name in observations.stations
            if not metadata.get(name, Station(name)).has_coordinates
        }
        metadata = merge_station_metadata(defaults, metadata.values())
    return replace(observations, station_metadata=metadata).with_notes(
        *describe_clock_shifts(observations)
    )
