"""Combine the report's panels into one Plotly figure, for `.plot()`."""

from __future__ import annotations

import textwrap

from plotly.graph_objects import Figure
from plotly.subplots import make_subplots

from stationcast.data.name_resolution import resolve_variable_indices
from stationcast.data.observations import Observations
from stationcast.diagnostics.exploration import Exploration
from stationcast.evaluation.results import Backtest
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.qc.cleaning import Cleaned
from stationcast.report import data_section, diagnostics_section, skill_section
from stationcast.report.elements import DEFAULT_AXIS, DEFAULT_LAYOUT, GREY, Panel, escape_label
from stationcast.report.forecast_tables import list_forecast_variable_indices
from stationcast.report.meteograms import build_meteogram
from stationcast.utils.display import NameSelection
from stationcast.utils.errors import NoDataError, find_name_index


def _resolve_selection(
    result: ForecastArrays | Observations, station: str | None, variables: NameSelection
) -> tuple[int, list[int]]:
    station_index = 0 if station is None else find_name_index(station, result.stations, "station")
    return station_index, resolve_variable_indices(variables, result.variables)


def _build_panels(result: object, station: str | None, variables: NameSelection) -> list[Panel]:
    # A backtest and an exploration have many panels for each variable, so by default they show one.
    default_selection = slice(1 if variables is None else None)
    match result:
        case ForecastArrays():
            station_index, variable_indices = _resolve_selection(result, station, variables)
            ordered_indices = [
                variable_index
                for variable_index in list_forecast_variable_indices(result, station_index)
                if variable_index in variable_indices
            ]
            return [
                panel
                for variable_index in ordered_indices
                for panel in build_meteogram(result, station_index, variable_index)
            ]
        case Backtest():
            station_index, variable_indices = _resolve_selection(
                result.primary_forecast, station, variables
            )
            grouped_scores = {by: result.scores(by) for by in ("lead", "month")}
            return [
                panel
                for variable_index in variable_indices[default_selection]
                for panel in skill_section.build_skill_panels(
                    result, station_index, variable_index, grouped_scores
                )
            ]
        case Exploration():
            station_index, variable_indices = _resolve_selection(
                result.noncircular_observations, station, variables
            )
            station_exploration = result.select_stations(
                [result.observations.stations[station_index]]
            )
            return [
                panel
                for variable_index in variable_indices[default_selection]
                for panel in diagnostics_section.build_exploration_panels(
                    station_exploration, variable_index
                )
            ]
        case Cleaned():
            station_index, variable_indices = _resolve_selection(
                result.observed, station, variables
            )
            return [
                data_section.build_cleaning_panel(result, station_index, variable_index)
                for variable_index in variable_indices
            ]
        case Observations():
            station_index, variable_indices = _resolve_selection(result, station, variables)
            return [
                data_section.build_gap_calendar_panel(result, station_index),
                *(
                    data_section.build_series_panel(result, station_index, variable_index)
                    for variable_index in variable_indices
                ),
            ]
    return []


def build_figure(result: object, station: str | None, variables: NameSelection) -> Figure:
    """Stack the panels of `result` as subplots, with one legend entry for each trace name."""
    if not (panels := _build_panels(result, station, variables)):
        raise NoDataError("There is nothing to draw for that station and those variables.")
    titles = [
        f"<b>{escape_label(panel.title)}</b><br>"
        f"<sup>{escape_label(textwrap.shorten(panel.caption, 130))}</sup>"
        for panel in panels
    ]
    heights = [panel.height + 90 for panel in panels]
    figure = make_subplots(
        len(panels), subplot_titles=titles, row_heights=heights, vertical_spacing=115 / sum(heights)
    )
    legend_keys = set()
    for row, panel in enumerate(panels, 1):
        for trace in panel.data:
            legend_key = trace.get("name"), trace["type"]
            is_in_legend = (
                trace.get("showlegend", True)
                and legend_key not in legend_keys
                and trace["type"] != "heatmap"
            )
            legend_keys |= {legend_key} if is_in_legend else set()
            colour_bar = {"showscale": False} if trace["type"] == "heatmap" else {}
            figure.add_trace(
                trace | {"showlegend": is_in_legend, "legendgroup": str(legend_key)} | colour_bar,
                row,
                1,
            )
        figure.update_xaxes(DEFAULT_AXIS | panel.x_axis, row=row)
        figure.update_yaxes(DEFAULT_AXIS | panel.y, row=row)
        if panel.divider_time:
            figure.add_vline(panel.divider_time, row=row, line={"color": GREY, "width": 1})
    layout = {
        "height": sum(heights) + 60,
        "margin": {"t": 60},
        "legend": {"tracegroupgap": 0, "traceorder": "normal"},
        "dragmode": "zoom",
    }
    return figure.update_layout(DEFAULT_LAYOUT | layout)
