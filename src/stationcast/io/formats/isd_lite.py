"""NOAA's ISD-Lite.

Specification: https://www.ncei.noaa.gov/pub/data/noaa/isd-lite/isd-lite-format.txt
"""

from __future__ import annotations

from stationcast.data.accumulation import HOUR
from stationcast.io.formats.common import (
    make_dew_point_field,
    make_direction_field,
    make_pressure_field,
    make_rain_field,
    make_temperature_field,
    make_wind_speed_field,
)
from stationcast.io.profile import Fields, FormatProfile

_FIELDS: Fields = {
    "air_temperature": make_temperature_field(0.1),
    "dew_point": make_dew_point_field(0.1),
    "sea_level_pressure": make_pressure_field(0.1),
    "wind_direction": make_direction_field(missing_values=(0,)),
    "wind_speed": make_wind_speed_field(0.1),
    "sky_code": None,
    "precip_1h": make_rain_field(0.1, trace_value=-1, period_seconds=HOUR),
    "precip_6h": make_rain_field(
        0.1, trace_value=-1, period_seconds=6 * HOUR, parent_column="precip_1h"
    ),
}
_HEADER = ["year", "month", "day", "hour", *_FIELDS]


def _add_header(text: str) -> str:
    return text if text.lower().startswith("year") else f"{' '.join(_HEADER)}\n{text}"


PROFILE = FormatProfile(
    "ISD-Lite",
    r"\A\d{4}( \d\d){3}( +-?\d+){8}\s*$|^" + r"\W+".join(_HEADER[:-2]),
    _FIELDS,
    utc_offset=0,
    preprocess_text=_add_header,
)
