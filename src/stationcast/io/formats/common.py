"""Field constructors and table helpers that the format profiles share."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from stationcast.data.variable import Variable
from stationcast.io.numbers import read_numbers
from stationcast.io.profile import Field
from stationcast.io.table import Table
from stationcast.numerics.arrays import Array

make_temperature_field = partial(Field, "temperature", "°C")
make_dew_point_field = partial(Field, "dew_point", "°C")
make_surface_temperature_field = partial(Field, "surface_temperature", "°C")
make_rain_field = partial(Field, "precipitation", "mm")
make_wind_speed_field = partial(Field, "wind_speed", "m/s")
make_gust_field = partial(Field, "wind_gust", "m/s", statistic="max")
make_direction_field = partial(Field, "wind_direction", "°")
make_pressure_field = partial(Field, "pressure", "hPa")
make_humidity_field = partial(Field, "humidity", "%")
CLOUD_OKTA_FIELD = Field("cloud", "okta")


def make_header_pattern(*names: str) -> str:
    """Return a regular expression for a header line that has all `names`, in any order."""
    return "^" + "".join(rf"(?=.*\b({name})\b)" for name in names)


def read_numeric_column(table: Table, name: str, decimal: str = ".") -> Array:
    """Parse the column `name`, matched case-insensitively. An absent one gives an empty array."""
    column = next(
        (cells for key, cells in table.columns.items() if key.upper() == name.upper()), None
    )
    return np.empty(0) if column is None else read_numbers(column, Variable(name), decimal).values


def with_column(table: Table, name: str, values: Array) -> Table:
    return replace(table, columns=table.columns | {name: pa.chunked_array([values])})
