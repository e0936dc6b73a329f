"""The Deutscher Wetterdienst's daily, hourly and 10-minute files.

Specification: the DESCRIPTION file in each folder under
https://opendata.dwd.de/climate_environment/CDC/observations_germany/climate/
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from stationcast.data.accumulation import HOUR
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
from stationcast.numerics.arrays import Array

_YEAR_2000_SECONDS = 946_684_800
_FIELDS: Fields = {
    "TMK|TT_TU|TT_10|TT|TT_TER|MO_TT": make_temperature_field(),
    "TXK|TX_10": make_temperature_field(statistic="max"),
    "TNK|TN_10": make_temperature_field(statistic="min"),
    "TGK": make_surface_temperature_field(statistic="min"),
    r"TM5_10|V_TE\d+": make_surface_temperature_field(),
    "TD|TD_10|TD_STD": make_dew_point_field(),
    "UPM|RF_TU|RF_10|RF_STD": make_humidity_field(),
    "PM|P|P0|PP_10|P_STD": make_pressure_field(),
    "VPM|VP_STD": Field("vapour_pressure", "hPa"),
    "RSK|RS|R1|RWS_10|MO_RR": make_rain_field(),
    "SHK_TAG|SH_TAG": Field("snow_depth", "cm"),
    "FM|F|FF|FF_10": make_wind_speed_field(),
    "FX|FX_911|FX_10": make_gust_field(),
    "D|DD|DD_10": make_direction_field(missing_values=(990,)),
    "SDK|SD_10": Field("sunshine", "h"),
    "SD_SO": Field("sunshine", "min"),
    "NM|V_N": replace(CLOUD_OKTA_FIELD, missing_values=(-1,)),
    "FG_STRAHL|FG_LBERG|GS_10": Field("radiation", "J/cm²"),
    "V_VV": Field("visibility", "m"),
}


def _normalize_timestamps(text: str) -> str:
    """Remove the colon from the radiation files' timestamps, such as 2021080813:22."""
    return re.sub(r"(?<=\d{10}):(?=\d\d)", "", text) if re.search(r"\d{10}:", text[:2000]) else text


def _compute_utc_offsets(local_seconds: Array) -> Array:
    """Return each row's UTC offset in seconds: one hour for 10-minute data before 2000, else 0."""
    is_ten_minute = (local_seconds % HOUR > 0).any() and not (local_seconds % 600 > 0).any()
    return np.where(is_ten_minute & (local_seconds < _YEAR_2000_SECONDS), float(HOUR), 0.0)


PROFILE = FormatProfile(
    "DWD",
    make_header_pattern("STATIONS_ID", r"MESS_DATUM\w*"),
    _FIELDS,
    roles={"MESS_DATUM_BEGINN": "stamp", "DD": ""},
    compute_utc_offsets=_compute_utc_offsets,
    # Rain is read at 05:50 UTC on the morning after its date.
    day_end_hours={"RSK?": 24 + 5 + 50 / 60},
    location_file="Metadaten_Geographie",
    location_pattern=r"^ *\d+; *(?P<elevation>[-\d.]+); *"
    r"(?P<latitude>[\d.]+); *(?P<longitude>[\d.]+);",
    preprocess_text=_normalize_timestamps,
)
