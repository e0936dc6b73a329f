"""Time zones, named or given as an offset from UTC."""

from __future__ import annotations

import re
from datetime import datetime
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import numpy as np
import pandas as pd

from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InvalidOptionError, find_name_index

_OFFSET_PATTERN = re.compile(r"(?i)(?:utc|gmt|z)?\s*(?:([-+])(\d\d?):?(\d\d)?)?")
_MAX_OFFSET_SECONDS = 14 * 3600
_SECONDS_PER_YEAR = 31_556_952


class TimezoneInfo(NamedTuple):
    """The fields of `Grid` that say which clock its times are on."""

    utc_offset: int | None = None
    zone: str | None = None
    is_naive: bool = False


def get_standard_offset(zone: str, seconds: float) -> int:
    """Return the seconds by which standard time in `zone` is ahead of UTC, at time `seconds`."""
    year = int(np.clip(1970 + seconds // _SECONDS_PER_YEAR, 1900, 2200))
    offsets = (ZoneInfo(zone).utcoffset(datetime(year, month, 15)) for month in (1, 7))
    return min(int(offset.total_seconds()) for offset in offsets if offset is not None)


@cache
def _list_zone_names() -> list[str]:
    return sorted(available_timezones())


@lru_cache(maxsize=4096)
def find_timezone(latitude: float, longitude: float) -> str | None:
    """Look up a location's IANA time zone offline. The high seas have `Etc/GMT±N` zones."""
    import tzfpy  # loading its polygons takes 0.1 s and 29 MB

    name = tzfpy.get_tz(longitude, latitude)
    try:
        return ZoneInfo(name).key
    except (ValueError, ZoneInfoNotFoundError):  # a zone newer than the system's database
        return None


def parse_timezone(zone: str, seconds: float) -> TimezoneInfo:
    """Parse a name such as `Europe/Berlin`, or an offset such as `+05:30`, at time `seconds`."""
    zone = zone.strip()
    if match := _OFFSET_PATTERN.fullmatch(zone):
        sign, hours, minutes = match.groups(default="0")
        offset = 3600 * int(hours) + 60 * int(minutes)
        if not zone or offset > _MAX_OFFSET_SECONDS:
            raise InvalidOptionError(
                f"'{zone}' is not a valid offset from UTC. Write it like +05:30 or Europe/Berlin."
            )
        return TimezoneInfo(-offset if sign == "-" else offset)
    names = _list_zone_names()
    name = names[find_name_index(zone.replace(" ", "_"), names, "time zone", max_listed_count=0)]
    return TimezoneInfo(get_standard_offset(name, seconds), name)


def to_local_seconds(utc_seconds: Array, timezone: str) -> Array:
    """Convert `utc_seconds` to local time in `timezone`, a name or an offset."""
    offset, zone, _ = parse_timezone(timezone, float(np.median(utc_seconds)))
    if zone is None:
        return utc_seconds + (offset or 0)
    times = pd.to_datetime(utc_seconds, unit="s", utc=True).tz_convert(zone).tz_localize(None)
    return times.to_numpy("datetime64[s]").astype(np.int64)
