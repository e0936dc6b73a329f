"""Format the answers to events as text, for the CLI, the report and the web app."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta, timezone
from typing import Any

import numpy as np
import pandas as pd

from stationcast.data.formatting import get_time_format
from stationcast.data.station_clock import StationClock
from stationcast.events.evaluate import compile_event, evaluate_events
from stationcast.events.periods import DailyPeriod, SincePeriod
from stationcast.events.terms import Term
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.utils.errors import AmbiguousInputError
from stationcast.utils.timezones import parse_timezone

_UNKNOWN_ANSWER = "unknown, because readings or a forecast are missing"


def format_probability(probability: float) -> str:
    if probability < 0.005:
        return "under 1%"
    return "over 99%" if probability > 0.995 else f"{probability:.0%}"


def _format_answer(row: Any, has_range: bool) -> str:
    if not np.isnan(row.probability):
        if not has_range:
            return "expected" if row.probability else "not expected"
        return f"{format_probability(row.probability)} chance"
    range_width = row.q90 - row.q10 or abs(row.mean) / 10
    decimal_count = int(np.clip(2 - np.floor(np.log10(max(range_width, 0.04) * 3)), 0, 3))
    mean, low, high = (f"{value:z.{decimal_count}f}" for value in (row.mean, row.q10, row.q90))
    amount = f"{mean} {row.unit}".strip()
    if row.end <= row.origin:
        filled_fraction = getattr(row, "filled", 0)
        if filled_fraction > 0:
            return f"{amount} so far, with {max(filled_fraction, 0.01):.0%} of it filled in"
        return f"{amount} so far"
    return f"about {amount}; 8 times in 10, {low} to {high}" if has_range else f"about {amount}"


def format_answer_rows(
    forecast: ForecastArrays, term: Term, table: pd.DataFrame
) -> list[tuple[str, str]]:
    """Return the time window and the answer, as text, for each row of one station's `table`."""
    grid = forecast.grid
    shows_dates_only = isinstance(term.period, SincePeriod) or term.period == DailyPeriod(
        uses_whole_days=True
    )
    time_format = "%a %d %b" if shows_dates_only and not grid.is_monthly else get_time_format(grid)
    try:
        clock = forecast.infer_clock(forecast.stations[0])
    except AmbiguousInputError:
        # An event that depends on local time would already have been rejected.
        clock = StationClock(grid)
    # An amount stamped at midnight belongs to the previous day.
    end_offset = pd.Timedelta(seconds=int(shows_dates_only and term.ends_step and grid.is_subdaily))
    rows = []
    for row in table.itertuples():
        start_text, end_text = (
            _convert_to_local(time, clock, shows_dates_only).strftime(time_format)
            for time in (row.start, row.end - end_offset)
        )
        is_same_day = grid.is_subdaily and start_text[:10] == end_text[:10]
        window_text = start_text
        if end_text != start_text:
            window_text += f" to {end_text[11:] if is_same_day else end_text}"
        rows.append((window_text, _format_answer(row, forecast.is_probabilistic)))
    return rows


def format_event_rows(forecasts: Mapping[str, ForecastArrays], station: str) -> list[list[str]]:
    """Return rows of description, time window and answer for `station`.

    `forecasts` maps each event's text to the forecast that answers it.
    """
    rows = []
    for text, forecast in forecasts.items():
        description = text
        answers = []
        if station in forecast.stations:
            station_forecast = forecast.select_by_index([forecast.stations.index(station)])
            if len(forecast.stations) > 1:
                # With its "not_forecast" note, one station without the variable would fail the run.
                station_forecast = replace(station_forecast, notes=())
            term = compile_event(station_forecast, text).term
            description = term.description
            answers = format_answer_rows(
                station_forecast, term, evaluate_events(station_forecast, text)
            )
        rows += [
            [description * (index == 0), *answer]
            for index, answer in enumerate(answers or [("", _UNKNOWN_ANSWER)])
        ]
    return rows


def _convert_to_local(
    time: pd.Timestamp, clock: StationClock, uses_standard_time: bool
) -> pd.Timestamp:
    """Convert a time on the file's clock to the station's, optionally without daylight saving."""
    if not clock.zone or clock.file_offset is None:
        return time
    if time.tz is None:
        time = time.tz_localize(timezone(timedelta(seconds=clock.file_offset)))
    offset, zone_name, _ = parse_timezone(clock.zone, time.timestamp())
    return time.tz_convert(
        zone_name
        if zone_name and not uses_standard_time
        else timezone(timedelta(seconds=offset or 0))
    )
