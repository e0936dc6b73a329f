"""Station metadata, and matching of station names."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from stationcast.utils.timezones import find_timezone

DEFAULT_STATION_NAME = "station"
_PUNCTUATION_TO_ASCII = str.maketrans("‘’“”–—", "''\"\"--")
# Metres, from below the Dead Sea to above Everest. Values outside are missing-value codes.
_MIN_ELEVATION, _MAX_ELEVATION = -450, 9000
_SAME_LOCATION_DEGREES = 0.05


@dataclass(frozen=True)
class Station:
    """A station's name and location. Whatever is unknown is None.

    Attributes
    ----------
    name : str
        As in the file.
    latitude, longitude : float or None
        Degrees north and east.
    elevation : float or None
        Metres above sea level.
    zone : str or None
        The IANA time zone.
    title : str or None
        A readable name, if `name` is a code.

    Examples
    --------
    >>> Station("Budva", 42.29, 18.84, 12).format_coordinates()
    '42.29°N 18.84°E, 12 m'
    """

    name: str
    latitude: float | None = None
    longitude: float | None = None
    elevation: float | None = None
    zone: str | None = None
    title: str | None = None

    @property
    def display_name(self) -> str:
        """The name to use in a heading."""
        if self.title:
            return f"{self.title} ({self.name})"
        return "Your station" if self.name == DEFAULT_STATION_NAME else self.name

    @property
    def has_coordinates(self) -> bool:
        return self.latitude is not None and self.longitude is not None

    def resolve_timezone(self) -> Station:
        """Return a copy with the time zone of the coordinates, unless `zone` is already set."""
        if self.zone or self.latitude is None or self.longitude is None:
            return self
        return replace(self, zone=find_timezone(self.latitude, self.longitude))

    def merge_metadata(self, newer: Station) -> Station:
        """Return a copy with the fields that are set in `newer`, except its name.

        If `newer` is at another location, the old elevation and zone are dropped.
        """
        fields = {name: value for name, value in asdict(newer).items() if value is not None}
        if newer.has_coordinates and self.has_coordinates and not self._is_near(newer):
            fields |= {"elevation": newer.elevation, "zone": newer.zone}
        fields["name"] = self.name
        return replace(self, **fields)

    def _is_near(self, other: Station) -> bool:
        coordinates = np.array([self.latitude, self.longitude], float)
        other_coordinates = np.array([other.latitude, other.longitude], float)
        return bool(
            np.allclose(coordinates, other_coordinates, rtol=0, atol=_SAME_LOCATION_DEGREES)
        )

    def format_coordinates(self) -> str:
        """Return a text such as `42.29°N 18.84°E, 12 m`, or an empty one without coordinates."""
        if self.latitude is None or self.longitude is None:
            return ""
        latitude = f"{abs(self.latitude):.2f}°{'S' if self.latitude < 0 else 'N'}"
        longitude = f"{abs(self.longitude):.2f}°{'W' if self.longitude < 0 else 'E'}"
        elevation = "" if self.elevation is None else f", {self.elevation:.0f} m"
        return f"{latitude} {longitude}{elevation}"


def make_station(name: str, latitude: float, longitude: float, elevation: float) -> Station:
    """Create a station, omitting coordinates or an elevation that are NaN or impossible."""
    valid_elevation = float(elevation) if _MIN_ELEVATION <= elevation <= _MAX_ELEVATION else None
    if not (abs(latitude) <= 90 and -180 <= longitude <= 360):
        return Station(name, elevation=valid_elevation)
    wrapped_longitude = longitude - 360 if longitude > 180 else longitude
    return Station(name, float(latitude), float(wrapped_longitude), valid_elevation)


def merge_station_metadata(
    older: Mapping[str, Station], newer: Iterable[Station]
) -> dict[str, Station]:
    """Return `older`, which is keyed by name, updated with the stations in `newer`."""
    merged = dict(older)
    for station in newer:
        merged[station.name] = merged.get(station.name, station).merge_metadata(station)
    return merged


def normalize_station_name(name: str) -> str:
    """Return a key for `name` that ignores case, spacing and typographic punctuation."""
    normalized = unicodedata.normalize("NFKC", name).casefold().translate(_PUNCTUATION_TO_ASCII)
    return " ".join(normalized.split()).rstrip(".")


def canonicalize_station_names(
    names: Sequence[str], known_names: Collection[str]
) -> tuple[str, ...]:
    """Replace each of `names` with its spelling in `known_names`, if it has one there.

    If each side has a single station and either is unnamed, they are the same station.
    """
    if len(names) == 1 == len(known_names) and DEFAULT_STATION_NAME in (*names, *known_names):
        return tuple(known_names)
    if set(names) <= set(known_names):
        return tuple(names)
    spellings = {normalize_station_name(name): name for name in known_names}
    return tuple(spellings.get(normalize_station_name(name), name) for name in names)
