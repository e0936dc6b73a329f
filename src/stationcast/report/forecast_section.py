"""The report's forecast section."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from stationcast.data.grid import DAY
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.report.daily_summary import summarize_week
from stationcast.report.elements import Collapsible, Element
from stationcast.report.forecast_tables import (
    build_event_table,
    build_overview_table,
    build_station_tables,
    describe_uncertain_units,
    list_forecast_variable_indices,
)
from stationcast.report.meteograms import build_meteogram

MAX_PLOTTED_STATION_COUNT = 12
MAX_PLOTTED_VALUE_COUNT = 20_000
MAX_TABLE_VALUE_COUNT = 400_000  # about 25 MB of HTML
_MAX_EXPANDED_ROW_COUNT = 14


def _build_meteogram_elements(forecast: ForecastArrays, station_index: int) -> list[Element]:
    meteograms = [
        build_meteogram(forecast, station_index, variable_index)
        for variable_index in list_forecast_variable_indices(forecast, station_index)
    ]
    elements: list[Element] = [panel for meteogram in meteograms[:9] for panel in meteogram]
    if len(meteograms) > 9:
        elements.append(
            Collapsible(
                "More variables", [panel for meteogram in meteograms[9:] for panel in meteogram]
            )
        )
    return elements


def _build_station_elements(
    forecast: ForecastArrays,
    daily_forecast: ForecastArrays | None,
    station_index: int,
    event_forecasts: Mapping[str, ForecastArrays],
    include_figures: bool,
) -> list[Element]:
    """Build one station's elements, daily summary first. Long or redundant tables are collapsed."""
    station = forecast.get_station(forecast.stations[station_index])
    subject = f"{station.display_name}, by {forecast.model}"
    week = summarize_week(daily_forecast or forecast, station_index, f"The days ahead: {subject}")
    elements: list[Element] = [week] if week else []
    collapsibles: list[Element] = []
    for table_forecast in filter(None, (daily_forecast, forecast)):
        title = (
            f"Every {'day' if table_forecast.grid.step == DAY else 'time'} and variable: {subject}"
        )
        if elements or table_forecast.horizon > _MAX_EXPANDED_ROW_COUNT:
            collapsibles.append(
                Collapsible(title, [build_station_tables(table_forecast, station_index, "")])
            )
        else:
            elements.append(build_station_tables(table_forecast, station_index, title))
    if not elements:
        stride = -(-forecast.horizon // 8)
        elements.append(
            build_station_tables(
                forecast, station_index, f"At a glance: {subject}", slice(0, None, stride)
            )
        )
    if event_forecasts:
        elements.append(
            build_event_table(
                event_forecasts, forecast.stations[station_index], f"Your questions: {subject}"
            )
        )
    return [
        *elements,
        *collapsibles,
        *(_build_meteogram_elements(forecast, station_index) if include_figures else ()),
    ]


def _build_model_elements(
    forecast: ForecastArrays,
    daily_forecast: ForecastArrays | None,
    event_forecasts: Mapping[str, ForecastArrays],
    anchor_prefix: str,
) -> list[Element]:
    station_count = len(forecast.stations)
    value_count = forecast.horizon * len(forecast.variables)
    if station_count == 1:
        return _build_station_elements(
            forecast, daily_forecast, 0, event_forecasts, include_figures=True
        )
    tabulated_count = min(station_count, max(MAX_TABLE_VALUE_COUNT // value_count, 1))
    plotted_count = min(MAX_PLOTTED_STATION_COUNT, max(MAX_PLOTTED_VALUE_COUNT // value_count, 1))
    anchors = [
        f"{anchor_prefix}-station-{station_index + 1}" for station_index in range(tabulated_count)
    ]
    collapsibles = [
        Collapsible(
            forecast.get_station(name).display_name,
            _build_station_elements(
                forecast,
                daily_forecast,
                station_index,
                event_forecasts,
                station_index < plotted_count,
            ),
            not station_index,
            anchor,
        )
        for station_index, (name, anchor) in enumerate(zip(forecast.stations, anchors))
    ]
    limit_notes = [
        f"The first {plotted_count} stations have figures, and the others tables alone."
    ] * (station_count > plotted_count)
    if station_count > tabulated_count:
        limit_notes.append(
            f"A page holds only {tabulated_count:,} of the {station_count:,} stations. "
            "The forecast table has them all."
        )
    return [build_overview_table(forecast, anchors), *limit_notes, *collapsibles]


def build_forecast_section(
    forecasts: Sequence[ForecastArrays],
    daily_forecasts: Sequence[ForecastArrays],
    event_forecasts: Sequence[Mapping[str, ForecastArrays]],
) -> list[Element]:
    """Show the first model's forecast, and then each other model's in a collapsed element."""
    padded_daily = [*daily_forecasts, *[None] * len(forecasts)]
    first_elements, *other_elements = (
        _build_model_elements(
            forecast,
            padded_daily[model_index],
            event_forecasts[model_index],
            f"model-{model_index + 1}",
        )
        for model_index, forecast in enumerate(forecasts)
    )
    collapsibles = [
        Collapsible(f"The forecast by {forecast.model}", elements)
        for forecast, elements in zip(forecasts[1:], other_elements)
    ]
    return [*describe_uncertain_units(forecasts[0]), *first_elements, *collapsibles]
