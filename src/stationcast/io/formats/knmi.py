"""The Royal Netherlands Meteorological Institute's daily and hourly files.

Specification: the legend at the top of each file, from
https://www.knmi.nl/nederland-nu/klimatologie/daggegevens
"""

from __future__ import annotations

from stationcast.io.formats.common import (
    CLOUD_OKTA_FIELD,
    make_dew_point_field,
    make_direction_field,
    make_gust_field,
    make_header_pattern,
    make_humidity_field,
    make_pressure_field,
    make_rain_field,
    make_surface_temperature_field,
    make_temperature_field,
    make_wind_speed_field,
)
from stationcast.io.profile import Field, Fields, FormatProfile

_FIELDS: Fields = {
    "TG|T": make_temperature_field(0.1),
    "TX": make_temperature_field(0.1, "max"),
    "TN": make_temperature_field(0.1, "min"),
    "TD": make_dew_point_field(0.1),
    "T10N?": make_surface_temperature_field(0.1, "min"),
    "RH": make_rain_field(0.1, trace_value=-1),
    "RHX": make_rain_field(0.1, "max", trace_value=-1),
    "FG|FH|FF": make_wind_speed_field(0.1),
    "FHX": make_wind_speed_field(0.1, "max"),
    "FHN": make_wind_speed_field(0.1, "min"),
    "FXX?": make_gust_field(0.1),
    "DD|DDVEC": make_direction_field(missing_values=(0, 990)),
    "PG?": make_pressure_field(0.1),
    "PX": make_pressure_field(0.1, "max"),
    "PN": make_pressure_field(0.1, "min"),
    "UG?": make_humidity_field(),
    "UX": make_humidity_field(statistic="max"),
    "UN": make_humidity_field(statistic="min"),
    "SQ": Field("sunshine", "h", 0.1, trace_value=-1),
    "Q": Field("radiation", "J/cm²"),
    "NG?": CLOUD_OKTA_FIELD,
    "EV24": Field("evaporation", "mm", 0.1),
}
PROFILE = FormatProfile(
    "KNMI",
    make_header_pattern("STN", "YYYYMMDD"),
    _FIELDS,
    roles={"H": "hour", "DD|N": ""},
    utc_offset=0,
    location_pattern=r"^# *(?P<station>\d{3}):? +(?P<longitude>-?\d+\.\d+) +"
    r"(?P<latitude>\d+\.\d+) +(?P<elevation>-?[\d.]+)[ \t]*(?P<title>.*)",
)
