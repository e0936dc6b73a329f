"""Meteostat's bulk files, old and new, and what its library and website export.

Specification: https://dev.meteostat.net/data/timeseries/hourly
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.climate_prior import compute_dew_point
from stationcast.data.flags import Flag
from stationcast.io.formats.common import (
    CLOUD_OKTA_FIELD,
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
from stationcast.io.table import Table

_FIELDS: Fields = {
    "temp|tavg": make_temperature_field(),
    "tmin": make_temperature_field(statistic="min"),
    "tmax": make_temperature_field(statistic="max"),
    "dwpt": make_dew_point_field(),
    "rhum": make_humidity_field(),
    "prcp": make_rain_field(),
    "snow": Field("snow_depth", "mm"),
    "snwd": Field("snow_depth", "cm"),
    "wdir": make_direction_field(),
    "wspd": Field("wind_speed", "km/h"),
    "wpgt": Field("wind_gust", "km/h", statistic="max"),
    "pres": make_pressure_field(),
    "tsun": Field("sunshine", "min"),
    "cldc": CLOUD_OKTA_FIELD,
}
_HOURLY_HEADER = "date,hour,temp,dwpt,rhum,prcp,snow,wdir,wspd,wpgt,pres,tsun,coco"
_DAILY_HEADER = "date,tavg,tmin,tmax,prcp,snow,wdir,wspd,wpgt,pres,tsun"
_NUMBER_PATTERN = r",(-?[\d.]+)?"

_SAMPLE_ROW_COUNT = 400
# The website and the library convert these units together.
_CONVERSIONS = {
    "metric": {},
    "imperial": {"°C": "°F", "mm": "in", "km/h": "mph"},
    "scientific": {"°C": "K", "km/h": "m/s"},
}


def _infer_unit_system(table: Table) -> str:
    """Infer an export's unstated unit system: metric, unless its first rows contradict that."""
    sample_table = replace(
        table, columns={name: column[:_SAMPLE_ROW_COUNT] for name, column in table.columns.items()}
    )
    temperatures, daily_means, maxima, dew_points, humidities, amounts = (
        read_numeric_column(sample_table, name)
        for name in ("temp", "tavg", "tmax", "dwpt", "rhum", "prcp")
    )
    all_temperatures = np.concatenate([temperatures, daily_means, maxima])
    observed_temperatures = all_temperatures[~np.isnan(all_temperatures)]
    if len(observed_temperatures) and np.median(observed_temperatures) > 180:
        return "scientific"
    # Metric amounts have one decimal, and no station has such temperatures in °C.
    has_fine_amounts = (np.abs(amounts * 10 - (amounts * 10).round()) > 1e-4).any()
    if (
        has_fine_amounts
        or (len(observed_temperatures) and np.quantile(observed_temperatures, 0.9) > 55)
        or (daily_means > 46).sum() > 2
    ):
        return "imperial"
    if len(temperatures) == len(dew_points) == len(humidities):
        # Humidity fixes the dew-point depression, whose number is 1.8 times as large in °F.
        rows = np.flatnonzero(
            (humidities > 0) & (humidities < 90) & ~np.isnan(temperatures + dew_points)
        )
        errors = {
            unit: sum(
                abs(
                    compute_dew_point(
                        float(units.convert_values(temperatures[row], unit, "°C")), humidities[row]
                    )
                    - units.convert_values(dew_points[row], unit, "°C")
                )
                for row in rows
            )
            for unit in ("°C", "°F")
        }
        if errors["°F"] < errors["°C"] / 3:
            return "imperial"
    return "metric"


def _make_export_fields(table: Table) -> Fields:
    conversions = _CONVERSIONS[_infer_unit_system(table)]
    return {
        pattern: field and replace(field, unit=conversions.get(field.unit, field.unit))
        for pattern, field in _FIELDS.items()
    }


EXPORT_PROFILE = FormatProfile(
    "Meteostat",
    make_header_pattern("temp|tavg|tmax", "wspd", "wpgt|tsun|coco", "prcp"),
    _make_export_fields,
)
BULK_PROFILE = replace(
    EXPORT_PROFILE,
    fields=_FIELDS,
    signature=make_header_pattern("year", "temp_source|tmax_source"),
    quality_columns="{}_source",
    # Gaps, and the days to come, are filled from weather models.
    quality_codes={".*(mosmix|forecast|model).*": Flag.PRESUMED},
    ends_with_forecast=True,
    utc_offset=0,
)
LEGACY_HOURLY_PROFILE = replace(
    EXPORT_PROFILE,
    fields=_FIELDS,
    signature=rf"\A\d{{4}}-\d\d-\d\d,\d\d({_NUMBER_PATTERN}){{11}}$",
    utc_offset=0,
    preprocess_text=lambda text: f"{_HOURLY_HEADER}\n{text}",
)
LEGACY_DAILY_PROFILE = replace(
    EXPORT_PROFILE,
    fields=_FIELDS,
    signature=rf"\A\d{{4}}-\d\d-\d\d({_NUMBER_PATTERN}){{10}}$",
    preprocess_text=lambda text: f"{_DAILY_HEADER}\n{text}",
)
