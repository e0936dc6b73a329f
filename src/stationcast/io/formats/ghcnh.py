"""NOAA's hourly Global Historical Climatology Network.

Specification: https://www.ncei.noaa.gov/products/global-historical-climatology-network-hourly
"""

from __future__ import annotations

import re
from dataclasses import replace

from stationcast.data.accumulation import HOUR, SINCE_ROUTINE_REPORT
from stationcast.data.flags import Flag
from stationcast.io.formats.common import (
    make_dew_point_field,
    make_direction_field,
    make_gust_field,
    make_header_pattern,
    make_humidity_field,
    make_pressure_field,
    make_rain_field,
    make_temperature_field,
    make_wind_speed_field,
    read_numeric_column,
)
from stationcast.io.profile import Field, Fields, FormatProfile
from stationcast.io.table import Table, factorize_column, make_text_column

_HOURLY_PRECIPITATION_SOURCE = 382
_ACCUMULATED_CODE = "accumulated"
_FIELDS: Fields = {
    "temperature|wet_bulb_temperature": make_temperature_field(),
    "dew_point_temperature": make_dew_point_field(),
    "station_level_pressure|sea_level_pressure|altimeter": make_pressure_field(),
    "wind_direction": make_direction_field(missing_values=(0, 999)),
    "wind_speed": make_wind_speed_field(),
    "wind_gust": make_gust_field(),
    "precipitation": make_rain_field(accumulation=SINCE_ROUTINE_REPORT, period_seconds=HOUR),
    **{
        f"precipitation_{hours}_hour": make_rain_field(
            accumulation=SINCE_ROUTINE_REPORT,
            period_seconds=hours * HOUR,
            parent_column="precipitation",
        )
        for hours in range(3, 25, 3)
    },
    "relative_humidity": make_humidity_field(),
    "snow_depth": Field("snow_depth", "mm"),
    "visibility": Field("visibility", "km"),
}


def _decode_hourly_precipitation_codes(table: Table) -> Table:
    """Translate the two quality codes that source 382 (Hourly Precipitation Data) redefines."""
    names = {name.lower(): name for name in table.columns}
    quality_name = names.get("precipitation_quality_code")
    source_name = names.get("precipitation_source_code")
    if not quality_name or not source_name:
        return table
    codes, texts = factorize_column(table.columns[quality_name])
    decoded_texts = [{"A": _ACCUMULATED_CODE, "R": "2"}.get(text, text) for text in texts]
    indices = codes + len(texts) * (
        read_numeric_column(table, source_name) == _HOURLY_PRECIPITATION_SOURCE
    )
    column = make_text_column(texts + decoded_texts).take(indices)
    return replace(table, columns=table.columns | {quality_name: column})


def _drop_provenance_columns(table: Table) -> Table:
    """Drop each variable's metadata columns, except its quality code."""
    table = _decode_hourly_precipitation_codes(table)
    provenance_pattern = re.compile(
        r"(?i).*_(Measurement_Code|Report_Type|Source_Code|Source_Station_ID)"
    )
    return replace(
        table,
        columns={
            name: column
            for name, column in table.columns.items()
            if not provenance_pattern.fullmatch(name)
        },
    )


PROFILE = FormatProfile(
    "GHCNh",
    make_header_pattern("temperature", "temperature_Quality_Code"),
    _FIELDS,
    roles={"Station_name": "label"},
    quality_columns="{}_Quality_Code",
    # The digits are ISD's. Letters mean different things for different sources.
    quality_codes={
        _ACCUMULATED_CODE: Flag.ACCUMULATED,
        "[37]": Flag.PROVIDER_FAILED,
        "[26]|(?-i:(?![AIMPR]$)[A-Za-z]+)": Flag.PROVIDER_SUSPECT,
    },
    utc_offset=0,
    preprocess_table=_drop_provenance_columns,
)
