"""WeeWX's archive, as its database or as a CSV export.

Specification: https://weewx.com/docs/latest/reference/units/
"""

from __future__ import annotations

import numpy as np

from stationcast.data import units
from stationcast.data.accumulation import HOUR, Accumulation
from stationcast.io.formats.common import (
    make_direction_field,
    make_header_pattern,
    make_humidity_field,
    read_numeric_column,
    with_column,
)
from stationcast.io.profile import Field, Fields, FormatProfile, find_matching_pattern
from stationcast.io.table import Table
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import UnreadableFileError

# For each value of `usUnits`, the unit of each kind.
_UNIT_SYSTEMS = {
    1: {"temperature": "°F", "pressure": "inHg", "speed": "mph", "rain": "in"},
    16: {"temperature": "°C", "pressure": "hPa", "speed": "km/h", "rain": "cm"},
    17: {"temperature": "°C", "pressure": "hPa", "speed": "m/s", "rain": "mm"},
}
_KINDS_AND_UNIT_GROUPS = {
    r"outTemp|inTemp|extraTemp\d": ("temperature", "temperature"),
    r"dewpoint\d?|inDewpoint": ("dew_point", "temperature"),
    r"soilTemp\d|leafTemp\d|windchill|heatindex|appTemp|humidex": (
        "surface_temperature",
        "temperature",
    ),
    r"barometer|pressure|altimeter": ("pressure", "pressure"),
    r"windSpeed": ("wind_speed", "speed"),
    r"windGust": ("wind_gust", "speed"),
    r"rain|rainRate": ("precipitation", "rain"),
    r"ET": ("evaporation", "rain"),
}


def _read_unit_systems(table: Table) -> tuple[Array, int]:
    """Return each row's `usUnits` code, and the last valid one."""
    systems = read_numeric_column(table, "usUnits")
    valid_systems = systems[np.isin(systems, list(_UNIT_SYSTEMS))]
    if not len(valid_systems):
        raise UnreadableFileError(
            f"{table.source} does not state its units: usUnits should be 1, 16 or 17."
        )
    return systems, int(valid_systems[-1])


def _convert_to_latest_units(table: Table) -> Table:
    systems, latest_system = _read_unit_systems(table)
    for system in set(_UNIT_SYSTEMS).intersection(np.unique(systems).tolist()) - {latest_system}:
        for name in table.columns:
            if pattern := find_matching_pattern(_KINDS_AND_UNIT_GROUPS, name):
                group = _KINDS_AND_UNIT_GROUPS[pattern][1]
                values = read_numeric_column(table, name)
                converted = units.convert_values(
                    values, _UNIT_SYSTEMS[system][group], _UNIT_SYSTEMS[latest_system][group]
                )
                table = with_column(table, name, np.where(systems == system, converted, values))
    return table


def _make_fields(table: Table) -> Fields:
    units_by_group = _UNIT_SYSTEMS[_read_unit_systems(table)[1]]
    fields = {
        "rain": Field(
            "precipitation", units_by_group["rain"], period_seconds=60, period_column="interval"
        ),
        "rainRate": Field(
            "precipitation", units_by_group["rain"], accumulation=Accumulation("rate", HOUR)
        ),
        "windGust": Field("wind_gust", units_by_group["speed"], statistic="max"),
        r"extraTemp\d": Field(
            "temperature", units_by_group["temperature"], exclusion_reason="an extra sensor"
        ),
        r"extraHumid\d": make_humidity_field(exclusion_reason="an extra sensor"),
        "outHumidity|inHumidity": make_humidity_field(),
        "windDir|windGustDir": make_direction_field(),
        "radiation": Field("radiation", "W/m²"),
        r"UV|soilMoist\d|leafWet\d": Field("other", ""),
    }
    return fields | {
        pattern: Field(kind, units_by_group[group], has_row_units=True)
        for pattern, (kind, group) in _KINDS_AND_UNIT_GROUPS.items()
        if pattern not in fields
    }


PROFILE = FormatProfile(
    "WeeWX",
    make_header_pattern("dateTime", "usUnits"),
    _make_fields,
    preprocess_table=_convert_to_latest_units,
)
