"""NOAA's Integrated Surface Database as CSV, whose fields pack values and codes together.

Specification: https://www.ncei.noaa.gov/data/global-hourly/doc/isd-format-document.pdf
"""

from __future__ import annotations

import re
from dataclasses import replace

from stationcast.data.accumulation import HOUR, SINCE_ROUTINE_REPORT
from stationcast.data.flags import Flag
from stationcast.io.formats.common import (
    make_dew_point_field,
    make_direction_field,
    make_header_pattern,
    make_pressure_field,
    make_rain_field,
    make_temperature_field,
    make_wind_speed_field,
)
from stationcast.io.profile import Field, Fields, FormatProfile
from stationcast.io.table import Table, factorize_column, make_text_column

# Each holds the hours covered, the depth, a condition code and a quality code.
_RAIN_FIELDS = ("AA1", "AA2", "AA3", "AA4")
# Period 99 is unknown, and condition 1 is an impossible or inaccurate measurement.
_UNUSABLE_RAIN_PATTERN = re.compile(r"(00|99),|\d+,\d+,1,")
# For each variable: its packed field, and the positions in that of the value and its quality code.
_PACKED_FIELD_LAYOUTS = {
    "TMP": ("TMP", 0, 1),
    "DEW": ("DEW", 0, 1),
    "SLP": ("SLP", 0, 1),
    "VIS": ("VIS", 0, 1),
    "WND direction": ("WND", 0, 1),
    "WND speed": ("WND", 3, 4),
    **{name: (name, 1, 3) for name in _RAIN_FIELDS},
}
_FIELDS: Fields = {
    "TMP": make_temperature_field(0.1, missing_values=(9999,)),
    "DEW": make_dew_point_field(0.1, missing_values=(9999,)),
    "SLP": make_pressure_field(0.1, missing_values=(99_999,)),
    "VIS": Field("visibility", "m", missing_values=(999_999,)),
    "WND direction": make_direction_field(missing_values=(999,)),
    "WND speed": make_wind_speed_field(0.1, missing_values=(9999,)),
    **{
        name: make_rain_field(
            0.1,
            missing_values=(9999,),
            accumulation=SINCE_ROUTINE_REPORT,
            period_seconds=HOUR,
            period_column=f"{name} hours",
            parent_column="" if name == "AA1" else "AA1",
        )
        for name in _RAIN_FIELDS
    },
}


def _unpack_fields(table: Table) -> Table:
    """Split each packed field into columns for its value, quality code and, for rain, hours."""
    packed_names = {field for field, _, _ in _PACKED_FIELD_LAYOUTS.values()}
    columns = {name: column for name, column in table.columns.items() if name not in packed_names}
    for name, (field, value_position, quality_position) in _PACKED_FIELD_LAYOUTS.items():
        if field in table.columns:
            codes, texts = factorize_column(table.columns[field])
            positions = {name: value_position, f"{name} quality": quality_position}
            if field in _RAIN_FIELDS:
                texts = ["" if _UNUSABLE_RAIN_PATTERN.match(text) else text for text in texts]
                positions[f"{name} hours"] = 0
            split_texts = [(text + ",,,,").split(",") for text in texts]
            for key, position in positions.items():
                columns[key] = make_text_column([parts[position] for parts in split_texts]).take(
                    codes
                )
    return replace(table, columns=columns)


PROFILE = FormatProfile(
    "NOAA ISD",
    make_header_pattern("DATE", "TMP|DEW|WND|SLP")
    + r"(?s:.*)[\";\t]([-+]\d{4}|\d{3},\d,[A-Z9],\d{4}),\w\b",
    _FIELDS,
    roles={"NAME": "label"},
    quality_columns={name.upper(): f"{name} quality" for name in _PACKED_FIELD_LAYOUTS},
    quality_codes={"[37]": Flag.PROVIDER_FAILED, "[26]": Flag.PROVIDER_SUSPECT},
    utc_offset=0,
    preprocess_table=_unpack_fields,
)
