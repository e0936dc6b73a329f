"""Resolution of a place name to coordinates."""

from __future__ import annotations

import re
from typing import TypeVar

from stationcast.data.station import Station
from stationcast.utils.notes import Note

Coordinates = TypeVar("Coordinates")


def resolve_place_name(at: Coordinates) -> tuple[Coordinates | Station, tuple[Note, ...]]:
    """Geocode `at` if it is a name, and note the match. Return any other value unchanged."""
    # Coordinates may have an N or an E in them, but no word.
    if (
        not isinstance(at, str)
        or not re.search(r"[^\W\d_]{2}", at)
        or re.match(r"\W*\d+\.\d|(?i:\W*(nan|inf)\b)", at)
    ):
        return at, ()
    from stationcast.providers.open_meteo import SERVICE_NAME, OpenMeteo  # httpx is slow to import

    station, full_name = OpenMeteo.from_environment().geocode_name(at.strip())
    text = (
        f"The place is {full_name}, at {station.format_coordinates()} "
        f"(from GeoNames, through {SERVICE_NAME})."
    )
    return station, (Note("place_found", text),)
