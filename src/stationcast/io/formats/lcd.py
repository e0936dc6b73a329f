"""NOAA's Local Climatological Data: the older edition in US units, and the newer in metric.

Specification: https://www.ncei.noaa.gov/products/land-based-station/local-climatological-data
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from stationcast.data.accumulation import SINCE_ROUTINE_REPORT
from stationcast.io.formats.common import (
    make_direction_field,
    make_header_pattern,
    make_humidity_field,
    read_numeric_column,
)
from stationcast.io.profile import Field, Fields, FormatProfile
from stationcast.io.table import Table, factorize_column
from stationcast.numerics.arrays import has_any_value


def _select_hourly_reports(table: Table) -> Table:
    """Drop daily and monthly summaries, and mask synoptic rain, which covers other periods."""
    report_types = next(
        (column for name, column in table.columns.items() if name.upper() == "REPORT_TYPE"), None
    )
    if report_types is None:
        return table
    codes, texts = factorize_column(report_types)
    is_synoptic = np.array([text == "FM-12" for text in texts])[codes]
    if "HourlyPrecipitation" in table.columns and not is_synoptic.all():
        rain = pc.if_else(is_synoptic, None, table.columns["HourlyPrecipitation"])
        table = replace(table, columns=table.columns | {"HourlyPrecipitation": rain})
    is_hourly = np.array([not text.startswith(("SOD", "SOM")) for text in texts])[codes]
    return replace(
        table, columns={name: column.filter(is_hourly) for name, column in table.columns.items()}
    )


def _make_fields(table: Table) -> Fields:
    pressure_names = ("HourlyStationPressure", "HourlyAltimeterSetting", "HourlySeaLevelPressure")
    pressures = np.concatenate([read_numeric_column(table, name) for name in pressure_names])
    if has_any_value(pressures, 0):
        is_us_edition = bool(np.nanmedian(pressures) < 100)
    else:  # the older edition's stations have numbers, and the newer one's begin with a country
        stations = next(iter(table.columns.values()))
        is_us_edition = factorize_column(stations[:1])[1][0].isdigit()
    temperature_unit, speed_unit = ("°F", "mph") if is_us_edition else ("°C", "m/s")
    return {
        "Hourly(Dry|Wet)BulbTemperature": Field("temperature", temperature_unit),
        "HourlyDewPointTemperature": Field("dew_point", temperature_unit),
        "HourlyRelativeHumidity": make_humidity_field(),
        "|".join(pressure_names): Field("pressure", "inHg" if is_us_edition else "hPa"),
        "HourlyPrecipitation": Field(
            "precipitation", "in" if is_us_edition else "mm", accumulation=SINCE_ROUTINE_REPORT
        ),
        "HourlyWindSpeed": Field("wind_speed", speed_unit),
        "HourlyWindGustSpeed": Field("wind_gust", speed_unit, statistic="max"),
        "HourlyWindDirection": make_direction_field(missing_values=(0, 999)),
        "HourlyVisibility": Field("visibility", "mi" if is_us_edition else "km"),
    }


PROFILE = FormatProfile(
    "NOAA LCD",
    make_header_pattern("STATION", "DATE", "HourlyDryBulbTemperature"),
    _make_fields,
    roles={"NAME": "label", ".*Date.+|.+Date|Sunrise|Sunset": ""},
    uses_standard_time=True,
    preprocess_table=_select_hourly_reports,
)
