"""Visual Crossing's downloads. They state no units, so those are inferred from the values.

Specification: https://www.visualcrossing.com/resources/documentation/weather-data/weather-data-documentation/
"""

from __future__ import annotations

from stationcast.io.formats.common import make_header_pattern, make_pressure_field
from stationcast.io.profile import Field, FormatProfile

PROFILE = FormatProfile(
    "Visual Crossing",
    make_header_pattern("datetime", "stations|precipprob", "temp|tempmax|windspeed|winddir|precip"),
    {
        "sealevelpressure": make_pressure_field(),
        "cloudcover": Field("cloud", "%"),
        "solarradiation": Field("radiation", "W/m²"),
        "solarenergy": Field("radiation", "MJ/m²"),
        "snow|snowdepth": Field("other", ""),  # centimetres or inches
    },
    excludes_unlisted=False,
    # `stations` lists the sources that were blended for the row.
    roles={"stations|source|sunrise|sunset": "label"},
)
