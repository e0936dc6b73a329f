"""Evaluate events on a forecast, as a table with a row per station, origin and window."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
import pandas as pd

from stationcast.events.expressions import Event
from stationcast.events.periods import SincePeriod
from stationcast.events.terms import EventContext
from stationcast.events.timeline import TimelineBuilder
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InsufficientDataError, InvalidOptionError
from stationcast.utils.notes import Option


def compile_event(forecast: ForecastArrays, text: str) -> Event:
    """Compile the event `text` for the variables, grid and horizon of `forecast`."""
    timeline_builder = TimelineBuilder(forecast)
    stations = list(map(forecast.get_station, forecast.stations))
    return Event(
        text,
        EventContext(
            timeline_builder.variables,
            forecast.grid,
            forecast.horizon,
            stations,
            timeline_builder.extreme_indices,
        ),
    )


def evaluate_event(
    forecast: ForecastArrays, text: str, observed: Array | None = None
) -> pd.DataFrame:
    """Return the events table for `text`.

    A backtest's `observed` values (station × origin × lead × variable) add an `observed` column.
    """
    event = compile_event(forecast, text)
    timeline_builder = TimelineBuilder(forecast, event.uses_local_time)
    chunks = []
    term = event.term
    for station_index, origin_index in np.ndindex(forecast.mean.shape[:2]):
        outcomes = event.compute_outcomes(
            timeline_builder.build_sampled(
                station_index, origin_index, term.variable_indices, event.uses_past_readings
            )
        )
        window_indices = outcomes.find_reported_windows()
        chunk = {
            "station": np.full(len(window_indices), station_index),
            "origin": np.full(len(window_indices), forecast.origins[origin_index]),
        } | outcomes.select_windows(window_indices).summarize_windows(
            term.is_boolean, term.is_circular
        )
        if isinstance(term.period, SincePeriod):
            chunk["filled"] = np.full(len(window_indices), outcomes.filled_fraction)
        if observed is not None:
            observed_timeline = timeline_builder.build_observed(
                station_index,
                origin_index,
                term.variable_indices,
                event.uses_past_readings,
                observed,
            )
            chunk["observed"] = event.compute_outcomes(observed_timeline).values[0, window_indices]
        chunks.append(chunk)
    columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
    if not len(columns["station"]):
        with event.locate_period_errors():
            raise InvalidOptionError(
                "The forecast does not reach the end of this period.",
                "Raise {}.",
                Option("horizon"),
            )
    stations = np.array(forecast.stations, object)[columns.pop("station")]
    times = {
        name: forecast.grid.to_timestamps(columns[name]) for name in ("origin", "start", "end")
    }
    table = pd.DataFrame(
        {"station": stations, "event": text, "model": forecast.model} | columns | times
    )
    table = table.dropna(subset=["probability", "mean"], how="all", ignore_index=True)
    if table.empty and observed is None:
        _raise_if_not_forecast(forecast, text, term.variable_indices)
    return table.assign(unit=term.unit)


def _raise_if_not_forecast(
    forecast: ForecastArrays, text: str, variable_indices: Collection[int]
) -> None:
    """Raise with the forecast's note on why a variable of the event `text` has no forecast."""
    names = [name for index, name in enumerate(forecast.names) if index in variable_indices]
    for note in forecast.notes:
        if note.kind == "not_forecast" and any(name in note.text for name in names):
            cause = f"'{text}' cannot be answered. {note.text}"
            raise InsufficientDataError(cause, note.advice, *note.options)


def evaluate_events(forecast: ForecastArrays, *texts: str) -> pd.DataFrame:
    """Return one events table for all of `texts`."""
    return pd.concat([evaluate_event(forecast, text) for text in texts], ignore_index=True)
