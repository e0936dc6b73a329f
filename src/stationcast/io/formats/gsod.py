"""NOAA's Global Surface Summary of the Day.

Specification: https://www.ncei.noaa.gov/data/global-summary-of-the-day/doc/readme.txt
"""

from __future__ import annotations

import numpy as np

from stationcast.data.flags import Flag
from stationcast.io.formats.common import (
    make_header_pattern,
    make_pressure_field,
    read_numeric_column,
    with_column,
)
from stationcast.io.profile import Field, Fields, FormatProfile
from stationcast.io.table import Table

_FIELDS: Fields = {
    "TEMP": Field("temperature", "°F"),
    "DEWP": Field("dew_point", "°F"),
    "MAX": Field("temperature", "°F", statistic="max"),
    "MIN": Field("temperature", "°F", statistic="min"),
    "SLP|STP": make_pressure_field(),
    "VISIB": Field("visibility", "mi", missing_values=(999.9,)),
    "WDSP": Field("wind_speed", "kn"),
    "MXSPD": Field("wind_speed", "kn", statistic="max"),
    "GUST": Field("wind_gust", "kn", statistic="max"),
    "PRCP": Field("precipitation", "in"),
    "SNDP": Field("snow_depth", "in", missing_values=(999.9,)),
}


def _decode_station_pressure(table: Table) -> Table:
    """Restore STP's thousands digit. A count of 0 tells a missing 999.9 from a real one."""
    if not {"STP", "STP_ATTRIBUTES"} <= table.columns.keys():
        return table
    values = read_numeric_column(table, "STP")
    values = np.where(
        read_numeric_column(table, "STP_ATTRIBUTES") == 0, np.nan, values + 1000 * (values < 200)
    )
    return with_column(table, "STP", values)


PROFILE = FormatProfile(
    "GSOD",
    make_header_pattern("TEMP_ATTRIBUTES", "FRSHTT"),
    _FIELDS,
    roles={"NAME": "label"},
    quality_columns={"PRCP": "PRCP_ATTRIBUTES"},
    quality_codes={"[HI]": Flag.PRESUMED, "[ABCE]": Flag.PARTIAL},
    preprocess_table=_decode_station_pressure,
)
