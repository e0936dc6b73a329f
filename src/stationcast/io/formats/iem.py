"""The Iowa Environmental Mesonet's airport reports.

Specification: https://mesonet.agron.iastate.edu/request/download.phtml
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from stationcast.data.accumulation import SINCE_ROUTINE_REPORT
from stationcast.io.formats.common import (
    make_dew_point_field,
    make_direction_field,
    make_header_pattern,
    make_humidity_field,
    make_pressure_field,
    make_rain_field,
    make_temperature_field,
    read_numeric_column,
)
from stationcast.io.profile import Field, Fields, FormatProfile
from stationcast.io.table import Table, factorize_column

# A US station's code has three characters, or four with one of these prefixes.
_NON_US_STATION_PATTERN = re.compile(r"(?!K|P|TJ|TI|NS)[A-Z]\w{3}")
_FIELDS: Fields = {
    "tmpf": Field("temperature", "°F"),
    "tmpc": make_temperature_field(),
    "dwpf": Field("dew_point", "°F"),
    "dwpc": make_dew_point_field(),
    "relh": make_humidity_field(),
    "drct": make_direction_field(missing_values=(0,)),
    "sknt": Field("wind_speed", "kn"),
    "sped": Field("wind_speed", "mph"),
    "gust": Field("wind_gust", "kn", statistic="max"),
    "gust_mph": Field("wind_gust", "mph", statistic="max"),
    "p01i": Field("precipitation", "in", accumulation=SINCE_ROUTINE_REPORT),
    "p01m": make_rain_field(accumulation=SINCE_ROUTINE_REPORT),
    "alti": Field("pressure", "inHg"),
    "mslp": make_pressure_field(),
    "vsby": Field("visibility", "mi"),
}


def _mask_non_us_zero_rain(table: Table) -> Table:
    """Mask zero rain outside the United States, where reports have no rain and IEM writes 0."""
    station_column = next(
        (column for name, column in table.columns.items() if name.lower() == "station"), None
    )
    if station_column is None:
        return table
    codes, stations = factorize_column(station_column)
    is_non_us = np.array(
        [bool(_NON_US_STATION_PATTERN.fullmatch(station)) for station in stations]
    )[codes]
    for name in (name for name in table.columns if name.lower() in ("p01i", "p01m")):
        if is_non_us.any():
            is_masked = is_non_us & (read_numeric_column(table, name) == 0)
            table = replace(
                table,
                columns=table.columns | {name: pc.if_else(is_masked, None, table.columns[name])},
            )
    return table


PROFILE = FormatProfile(
    "Iowa ASOS",
    make_header_pattern("station", "valid", "tmp[fc]|dwp[fc]|sknt|p01[im]|relh|mslp"),
    _FIELDS,
    preprocess_table=_mask_non_us_zero_rain,
)
