"""Forecast tables: every lead and variable of one station, and the first lead of all stations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from stationcast.data.formatting import (
    choose_decimal_count,
    format_compass_point,
    format_time_labels,
)
from stationcast.data.header_parser import split_unit
from stationcast.data.name_resolution import order_for_display
from stationcast.data.variable import Variable
from stationcast.events.formatting import format_event_rows
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.report.elements import TableGroup, TextTable
from stationcast.utils.errors import format_list

_VARIABLES_PER_TABLE = 3


def list_forecast_variable_indices(
    forecast: ForecastArrays, station_index: int | slice
) -> list[int]:
    """Return the indices of the variables that have a forecast at the station, in display order."""
    has_forecast = has_any_value(
        forecast.mean[station_index, -1].reshape(-1, len(forecast.variables)), 0
    )
    return [
        variable_index
        for variable_index in order_for_display(forecast.variables)
        if has_forecast[variable_index]
    ]


def _format_variable_label(variable: Variable) -> str:
    stem = split_unit(variable.name)[0]
    quantity = stem if variable.kind == "other" else variable.quantity_name.capitalize()
    unit = (
        ""
        if variable.is_circular
        else f"{variable.unit or 'unit unknown'}{' assumed' * variable.is_unit_assumed}"
    )
    shows_name = stem.casefold() != quantity.casefold() and not variable.is_derived_amount
    return f"{quantity}\n{', '.join(filter(None, [stem * shows_name, unit]))}"


def _format_cells(
    variable: Variable, mean: Array, intervals: Array, probabilities: Array, nonzero_means: Array
) -> list[str]:
    """Format each mean above its 80% interval, or rain's probability above its amount if wet."""
    has_forecast = ~np.isnan(mean)
    decimal_count = (
        choose_decimal_count(np.r_[mean[has_forecast], intervals[has_forecast].ravel()], variable)
        if has_forecast.any()
        else 0
    )

    def format_cell(
        value: float, low: float, high: float, probability: float, amount: float
    ) -> str:
        if np.isnan(value):
            return ""
        if variable.is_circular:
            interval = f"{format_compass_point(low)} to {format_compass_point(high)}"
            return f"{format_compass_point(value)}\n{interval}"
        if variable.is_intermittent:
            return f"{probability:.0%}\n" + (
                f"if so, {amount:.{decimal_count}f}" if probability >= 0.005 else ""
            )
        return f"{value:z.{decimal_count}f}\n{low:z.{decimal_count}f} to {high:z.{decimal_count}f}"

    return list(
        map(
            format_cell,
            mean.tolist(),
            *intervals.T.tolist(),
            probabilities.tolist(),
            nonzero_means.tolist(),
        )
    )


def _format_caption(variables: Sequence[Variable]) -> str:
    caption = (
        "Large figures are expected values, and the range under each should hold 8 times in 10."
    )
    if any(variable.is_intermittent for variable in variables):
        caption += " Rain is the chance of any, and the amount to expect if it comes."
    return caption


def describe_uncertain_units(forecast: ForecastArrays) -> list[str]:
    assumed = [
        f"{variable.name} ({variable.unit})"
        for variable in forecast.variables
        if variable.is_unit_assumed and not variable.is_circular
    ]
    unknown = [variable.name for variable in forecast.variables if not variable.unit]
    return [
        *[f"The file states no unit for these, so one was assumed: {format_list(assumed, 100)}."]
        * bool(assumed),
        *[f"No unit is known for {format_list(unknown, 100)}. Figures are in the file's own."]
        * bool(unknown),
    ]


def build_station_tables(
    forecast: ForecastArrays, station_index: int, title: str, leads: slice = slice(None)
) -> TableGroup:
    station_forecast = forecast.select_by_index([station_index])
    variable_indices = list_forecast_variable_indices(forecast, station_index)
    arrays = (
        station_forecast.mean,
        station_forecast.quantiles([0.1, 0.9]),
        station_forecast.chance_of_any,
        station_forecast.nonzero_mean,
    )
    times = format_time_labels(station_forecast.grid, station_forecast.target_rows[-1, leads])
    if station_forecast.grid.is_subdaily:
        times = [f"{label[11:]}\n{label[:10]}" for label in times]
    tables = []
    for start in range(0, len(variable_indices), _VARIABLES_PER_TABLE):
        table_indices = variable_indices[start : start + _VARIABLES_PER_TABLE]
        cells = [
            _format_cells(
                station_forecast.variables[variable_index],
                *(array[0, -1, leads, variable_index] for array in arrays),
            )
            for variable_index in table_indices
        ]
        header = [
            "",
            *(
                _format_variable_label(station_forecast.variables[variable_index])
                for variable_index in table_indices
            ),
        ]
        tables.append(
            TextTable("", header, list(zip(times, *cells)), [False, *[True] * len(table_indices)])
        )
    return TableGroup(title, tables, _format_caption(station_forecast.variables))


def build_overview_table(forecast: ForecastArrays, anchors: Sequence[str]) -> TextTable:
    """Tabulate the first lead of the first `len(anchors)` stations, each linked to its anchor."""
    first_lead = forecast.select_by_index(range(len(anchors)), horizon=1)
    variable_indices = list_forecast_variable_indices(first_lead, slice(None))[:6]
    arrays = (
        first_lead.mean,
        first_lead.quantiles([0.1, 0.9]),
        first_lead.chance_of_any,
        first_lead.nonzero_mean,
    )
    cells = [
        _format_cells(
            first_lead.variables[variable_index],
            *(array[:, -1, 0, variable_index] for array in arrays),
        )
        for variable_index in variable_indices
    ]
    time_label = format_time_labels(first_lead.grid, first_lead.target_rows[-1])[0]
    return TextTable(
        f"All stations, {time_label}, by {first_lead.model}",
        [
            "Station",
            *(
                _format_variable_label(first_lead.variables[variable_index])
                for variable_index in variable_indices
            ),
        ],
        list(
            zip((first_lead.get_station(name).display_name for name in first_lead.stations), *cells)
        ),
        [False, *[True] * len(variable_indices)],
        f"{_format_caption(first_lead.variables)} "
        "Each name leads to that station's whole forecast.",
        links=anchors,
    )


def build_event_table(
    event_forecasts: Mapping[str, ForecastArrays], station: str, title: str
) -> TextTable:
    rows = format_event_rows(event_forecasts, station)
    return TextTable(title, ["Question", "When", "Answer"], rows, [False] * 3)
