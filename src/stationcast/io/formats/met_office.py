"""The Met Office's historic station data.

Specification: the notes at the top of each file, from
https://www.metoffice.gov.uk/research/climate/maps-and-data/historic-station-data
"""

from __future__ import annotations

import re

from stationcast.io.formats.common import make_rain_field, make_temperature_field
from stationcast.io.profile import Field, FormatProfile


def _strip_remarks(text: str) -> str:
    """Remove trailing remarks such as `Provisional`, and the incomplete units line."""
    return re.sub(r"(?m)^(\s*\d{4}(?:[ \t]+\S+){6}).*$|^\s*degC.*$", r"\1", text)


PROFILE = FormatProfile(
    "Met Office historic station data",
    r"^\s*yyyy\W+mm\W+tmax\W+tmin\W+af\b",
    {
        "tmax": make_temperature_field(statistic="max"),
        "tmin": make_temperature_field(statistic="min"),
        "rain": make_rain_field(),
        "sun": Field("sunshine", "h"),
    },
    station_pattern=r"\A\s*([^\n\t]+(?:\t[^\n\t]+){0,3})",
    location_pattern=r"Lat\s+(?P<latitude>[-\d.]+)\s+Lon\s+(?P<longitude>[-\d.]+)"
    r"(,\s+(?P<elevation>\d+)\s*m)?",
    preprocess_text=_strip_remarks,
)
