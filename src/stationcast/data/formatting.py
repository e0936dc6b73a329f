"""Formatting of numbers, directions, times and tables for display."""

import numpy as np
import pandas as pd

from stationcast.data.grid import DAY, YEAR, Grid
from stationcast.data.header_parser import split_unit
from stationcast.data.units import parse_unit
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array

COMPASS_POINTS = "N NNE NE ENE E ESE SE SSE S SSW SW WSW W WNW NW NNW".split()  # noqa: SIM905


def format_compass_point(degrees: float) -> str:
    return COMPASS_POINTS[round(degrees / 22.5) % 16]


def format_number(value: float) -> str:
    """Format with about four significant digits, and no exponent from 1e-4 to 1e7."""
    if isinstance(value, int | np.integer):
        return str(value)
    if not np.isfinite(value):
        return "-"
    if value and not 1e-4 <= abs(value) < 1e7:
        return f"{value:.2e}"
    decimal_count = 3 - int(np.floor(np.log10(abs(value)))) if value else 0
    return f"{value:.{min(max(decimal_count, 2), 4)}f}"


def format_percent(fraction: float, sign: str = "") -> str:
    return "-" if np.isnan(fraction) else f"{fraction:{sign}z.0%}"


def format_quantity(value: float, variable: Variable) -> str:
    return f"{float(f'{value:.2g}'):g} {variable.unit}".strip()


def format_variable_title(variable: Variable) -> str:
    """Format the name with the unit of the values, which may differ from the header's."""
    stem, header_unit = split_unit(variable.name)
    if variable.is_derived_amount:  # a name such as "yearly rain" would mislead
        return f"{variable.quantity_name} from {stem} ({variable.unit or 'no unit'})"
    if not variable.unit or (header_unit and not parse_unit(header_unit)):
        return variable.name
    return f"{stem} ({variable.unit})"


def choose_decimal_count(values: Array, variable: Variable) -> int:
    """Return the number of decimal places needed to tell `values` apart."""
    if tolerance := variable.convert_difference(variable.traits.tolerance):
        return int(np.clip(np.ceil(-np.log10(tolerance / 10) - 1e-9), 0, 3))
    value_range = np.ptp(values) or np.abs(values).max() or 1
    return int(np.clip(1 - np.floor(np.log10(value_range / 2)), 0, 6))


def get_time_format(grid: Grid) -> str:
    if grid.is_monthly:
        return "%b %Y"
    if not grid.is_subdaily:
        return "%a %d %b"
    return "%a %d %b %H:%M:%S" if grid.step % 60 else "%a %d %b %H:%M"


def format_time_labels(grid: Grid, row_indices: Array) -> list[str]:
    return list(grid.to_timestamps(row_indices).strftime(get_time_format(grid)))


def format_age(seconds: float) -> str:
    """Format a duration in whole years (from two), days, hours or minutes, rounded down."""
    for unit, unit_seconds, min_count in (("year", YEAR, 2), ("day", DAY, 1), ("hour", 3600, 1)):
        if seconds >= min_count * unit_seconds:
            return _format_count(int(seconds // unit_seconds), unit)
    return _format_count(int(seconds // 60), "minute")


def _format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def format_table_cells(
    heading: str, table: pd.DataFrame, max_row_count: int
) -> tuple[str, list[str], list[tuple[str, ...]], list[bool]]:
    """Return the heading, the header, the rows as text, and whether each column is numeric.

    A station column that holds a single name moves into the heading.
    """
    if "station" in table and table["station"].nunique() == 1:
        heading = heading and f"{heading}: {table['station'].iloc[0]}"
        table = table.drop(columns="station")
    table = table[:max_row_count]
    time_columns = [name for name in table if table[name].dtype.kind == "M"]
    is_subdaily = any((table[name] != table[name].dt.normalize()).any() for name in time_columns)
    time_format = "%Y-%m-%d %H:%M" if is_subdaily else "%Y-%m-%d"
    table = table.assign(**{name: table[name].dt.strftime(time_format) for name in time_columns})
    numeric_mask = [table[name].dtype.kind in "fiu" for name in table]
    columns = [
        list(map(format_number if is_numeric else str, table[name]))
        for name, is_numeric in zip(table, numeric_mask)
    ]
    header = [str(name).replace("_", " ") for name in table]
    return heading, header, list(zip(*columns)), numeric_mask
