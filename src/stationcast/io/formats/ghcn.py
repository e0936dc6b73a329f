"""NOAA's GHCN-Daily: .dly files, files by station, and Climate Data Online's exports.

Specification: https://www.ncei.noaa.gov/pub/data/ghcn/daily/readme.txt
"""

from __future__ import annotations

import calendar
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from stationcast.data.flags import Flag
from stationcast.data.grid import DAY
from stationcast.io.formats.common import (
    make_direction_field,
    make_header_pattern,
    make_humidity_field,
    read_numeric_column,
)
from stationcast.io.profile import Field, Fields, FormatProfile
from stationcast.io.table import Table, is_text
from stationcast.numerics.arrays import Array

_TENTHS_MARKER = "GHCN-Daily, in tenths"


def _format_wide_csv(readings: Iterable[tuple[str, ...]]) -> str:
    """Format (station, date, element, value, two flags) tuples as Climate Data Online's CSV."""
    cells_by_day: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for station, date, element, value, measurement_flag, quality_flag in readings:
        cells_by_day[station, date][element] = (
            f'{value.strip()},"{measurement_flag.strip()},{quality_flag.strip()}"'
        )
    elements = list(
        dict.fromkeys(
            ["PRCP", *sorted({name for cells in cells_by_day.values() for name in cells})]
        )
    )
    lines = [
        _TENTHS_MARKER,
        "STATION,DATE," + ",".join(f"{element},{element}_ATTRIBUTES" for element in elements),
    ]
    lines += [
        ",".join([*key, *(cells.get(element, ",") for element in elements)])
        for key, cells in cells_by_day.items()
    ]
    return "\n".join(lines) + "\n"


def _convert_dly_to_csv(text: str) -> str:
    """Convert .dly text, in which a line is one element's month: 31 values, each with 3 flags."""
    return _format_wide_csv(
        (line[:11], f"{line[11:17]}{day + 1:02}", line[17:21], slot[:5], slot[5:6], slot[6:7])
        for line in text.splitlines()
        if re.match(r"\w{11}\d{4}(0[1-9]|1[0-2])", line)
        for day in range(calendar.monthrange(int(line[11:15]), int(line[15:17]))[1])
        if len(slot := line[21 + 8 * day : 29 + 8 * day]) >= 5
    )


def _convert_by_station_to_csv(text: str) -> str:
    return _format_wide_csv(
        tuple(cells[:6])
        for line in text.replace('"', "").splitlines()
        if len(cells := line.split(",")) >= 6 and cells[1][:1].isdigit()
    )


def _infer_unit_system(table: Table) -> str:
    """Return `tenths`, `metric`, `standard` or `unknown`, from the first readings' notation."""
    if _TENTHS_MARKER in table.preamble:
        return "tenths"

    def read_first_values(*names: str) -> Array:
        columns = (read_numeric_column(table, name) for name in names)
        return np.concatenate([values[values > -999][:400] for values in columns])

    def is_integral(values: Array) -> bool:
        return bool(np.allclose(values, values.round()))

    def has_matching_cell(pattern: str, *names: str) -> bool:
        columns = (
            column
            for key, column in table.columns.items()
            if key.upper() in names and is_text(column)
        )
        return any(
            re.fullmatch(pattern, cell or "")
            for column in columns
            for cell in column[:400].to_pylist()
        )

    temperature_names = "TMAX", "TMIN", "TAVG", "TOBS"
    temperatures = read_first_values(*temperature_names)
    rain = read_first_values("PRCP")
    if not is_integral(temperatures):
        return "metric"
    if not is_integral(rain * 10) or has_matching_cell(r".*\.\d\d", "PRCP"):
        return "standard"
    if has_matching_cell(r".*\.0", *temperature_names) and has_matching_cell(r".*\.\d", "PRCP"):
        return "metric"
    if not is_integral(rain):
        return "standard" if len(temperatures) > 5 else "metric"
    # The files for each station pad their tenths with spaces.
    if (
        has_matching_cell(r" +-?\d+", *temperature_names, "PRCP")
        or rain.any()
        or not len(temperatures)
    ):
        return "tenths"
    daily_change = np.abs(np.diff(temperatures)).mean() if len(temperatures) > 1 else 0
    if temperatures.min() < -80 or temperatures.max() > 135 or daily_change > 14:
        return "tenths"
    # A real year in tenths reaches 13.5 °C, or moves by more from day to day.
    return "standard" if len(table) >= 300 else "unknown"


def _make_fields(table: Table) -> Fields:
    """Return the fields in the inferred units. All but Climate Data Online use tenths."""
    system = _infer_unit_system(table)
    scale = 0.1 if system == "tenths" else 1
    temperature = Field("temperature", "°F" if system == "standard" else "°C", scale)
    if system == "unknown":
        temperature = Field("temperature", "", candidate_units=("0.1°C", "°F"))
    depth_unit, speed_unit = {"standard": ("in", "mph"), "unknown": ("", "")}.get(
        system, ("mm", "m/s")
    )
    daily_rain = Field("precipitation", depth_unit, scale, period_seconds=DAY)
    return {
        "TMAX": replace(temperature, statistic="max"),
        "TMIN": replace(temperature, statistic="min"),
        "TAVG|TOBS": temperature,
        "PRCP": daily_rain,
        "MDPR": replace(daily_rain, period_column="DAPR", parent_column="PRCP"),
        "SNOW": Field("precipitation", depth_unit),
        "SNWD": Field("snow_depth", depth_unit),
        "EVAP": Field("evaporation", depth_unit, scale),
        "AWND": Field("wind_speed", speed_unit, scale),
        "WSF[125GIM]": Field("wind_gust", speed_unit, scale, "max"),
        "WDF[125GIM]|AWDR": make_direction_field(),
        "RHAV|RHMN|RHMX": make_humidity_field(),
        "TSUN": Field("sunshine", "min"),
    }


PROFILE = FormatProfile(
    "GHCN-Daily",
    # Users' own tables have these names too, so a row must also hold a GHCN station's code.
    make_header_pattern("STATION", "DATE", "PRCP|TMAX|TMIN|TAVG")
    + r"(?s:.*)\b[A-Z]{2}(?=([A-Z]*\d){4})[01CEMNPRSW]\w{8}\b",
    _make_fields,
    roles={"STATION_NAME|NAME": "label"},
    quality_columns="{}_ATTRIBUTES",
    quality_codes={
        r"[^,]*,[A-Z].*": Flag.PROVIDER_FAILED,
        r"P(,.*)?": Flag.PRESUMED,
        r"T(,.*)?": Flag.TRACE,
    },
)
DLY_PROFILE = replace(
    PROFILE, signature=r"\A\w{11}\d{6}[A-Z]\w{3}[ \d-]{5}", preprocess_text=_convert_dly_to_csv
)
BY_STATION_PROFILE = replace(
    PROFILE,
    signature=r"\A(ID,DATE,ELEMENT,.*\n)?[A-Z]{2}\w{9},[\d-]{8,10},[A-Z]\w{3},-?\d+,",
    preprocess_text=_convert_by_station_to_csv,
)
