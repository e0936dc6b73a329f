"""Conversion of forecasts and observations to the parts of a snapshot."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from stationcast.data import units
from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.events.evaluate import compile_event, evaluate_events
from stationcast.events.formatting import format_answer_rows
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import has_any_value
from stationcast.qc.health.formatting import format_problem
from stationcast.qc.health.results import Health
from stationcast.sites.config import Site
from stationcast.sites.snapshot import Answer, Episode, Question, Reading, Series, Step, Value
from stationcast.sites.variables import SITE_VARIABLES, TEMPERATURE_EXTREME_NAMES
from stationcast.utils.errors import InputError


def to_site_time(time: pd.Timestamp, site: Site) -> datetime:
    """Convert `time` to the site's time zone. A date becomes its local midnight."""
    timestamp: datetime = time.to_pydatetime()
    timezone = ZoneInfo(site.timezone)
    return (
        timestamp.astimezone(timezone) if timestamp.tzinfo else timestamp.replace(tzinfo=timezone)
    )


def to_json_number(value: float) -> float | None:
    return None if np.isnan(value) else round(float(value), 3)


def serialize_forecast(forecast: ForecastArrays, site: Site) -> Series:
    """Serialize the first station's forecast, with its 80% intervals."""
    mean = forecast.mean[0, 0]
    chances = forecast.chance_of_any[0, 0]
    quantiles = forecast.quantiles([0.1, 0.9])[0, 0]

    def serialize_value(lead: int, variable_index: int) -> Value:
        low, high, chance = map(
            to_json_number, (*quantiles[lead, variable_index], chances[lead, variable_index])
        )
        # The page divides rain's mean by a chance that may be as low as 0.005.
        digits = 3 if chance is None else 6
        value = Value(
            mean=round(mean[lead, variable_index], digits), q10=low, q90=high, chance=chance
        )
        return value if forecast.is_probabilistic else Value(mean=value.mean)

    steps = [
        Step(
            time=to_site_time(time, site),
            values={
                name: serialize_value(lead, variable_index)
                for variable_index, name in enumerate(forecast.names)
                if not np.isnan(mean[lead, variable_index])
            },
        )
        for lead, time in enumerate(forecast.grid.to_timestamps(forecast.target_rows))
    ]
    attributions = [str(note) for note in forecast.notes if note.kind == "credit"]
    is_guided = any(note.kind == "guidance_used" for note in forecast.notes)
    return Series(
        basis=("station and weather models" if is_guided else "station")
        if forecast.is_probabilistic
        else "weather models",
        origin=to_site_time(forecast.origin_times[-1], site),
        units={variable.name: variable.unit for variable in forecast.variables},
        steps=steps,
        credit="".join(attributions[:1]),
    )


def serialize_event(forecast: ForecastArrays, text: str, site: Site) -> Question:
    """Evaluate the event `text`. An error is returned in `Question.problem`."""
    try:
        term = compile_event(forecast, text).term
        table = evaluate_events(forecast, text)
    except InputError as error:
        return Question(event=text, words=text, problem=error.note.text)
    answers = [
        Answer(
            start=to_site_time(row.start, site),
            end=to_site_time(row.end, site),
            when=period_label,
            words=answer_text,
            **{
                name: to_json_number(getattr(row, name))
                for name in ("probability", "mean", "q10", "q90")
            },
        )
        for row, (period_label, answer_text) in zip(
            table.itertuples(), format_answer_rows(forecast, term, table)
        )
    ]
    problem = "" if answers else "The readings or the forecast that it needs are lacking."
    return Question(
        event=text,
        words=term.description[:1].upper() + term.description[1:],
        unit=term.unit,
        answers=answers,
        problem=problem,
    )


def serialize_tonight_events(forecast: ForecastArrays, site: Site) -> dict[str, Question]:
    events = {
        "low": "min(temperature, tonight)",
        "frost": f"any(temperature < {32 if site.units == 'imperial' else 0}, tonight)",
        "rain": "sum(rain, tonight) > 0",
    }
    questions = {name: serialize_event(forecast, text, site) for name, text in events.items()}
    return {name: question for name, question in questions.items() if question.answers}


def serialize_reading(time: datetime, metric_values: Mapping[str, float], site: Site) -> Reading:
    display_units = {name: site.unit_system[SITE_VARIABLES[name].kind] for name in metric_values}
    values = {
        name: round(
            float(
                units.convert_values(
                    np.array(value), SITE_VARIABLES[name].unit, display_units[name]
                )
            ),
            3,
        )
        for name, value in metric_values.items()
    }
    return Reading(
        time=time.astimezone(ZoneInfo(site.timezone)), units=display_units, values=values
    )


def serialize_recent_readings(observations: Observations, site: Site, count: int) -> list[Reading]:
    """Serialize the last `count` rows. Rain is the day's total so far, as on a console."""
    grid = observations.grid
    table = observations.cut(
        max(grid.length - count - grid.rows_per_day, 0), grid.length
    ).to_frame()
    table = table.drop(
        columns=["station", *TEMPERATURE_EXTREME_NAMES * grid.is_subdaily], errors="ignore"
    ).set_index("time")
    if "rain" in table and grid.step < DAY:
        table["rain"] = table["rain"].groupby((table.index - pd.Timedelta("1s")).date).cumsum()
    return [
        serialize_reading(to_site_time(time, site), row.dropna().to_dict(), site)
        for time, row in table[-count:].iterrows()
    ]


def serialize_last_outdoor_reading(observations: Observations, site: Site) -> Reading | None:
    """Serialize the last row with a reading, ignoring pressure and rain if there are others."""
    outdoor_indices = [
        index for index, name in enumerate(observations.names) if name not in ("pressure", "rain")
    ]
    observed_rows = np.flatnonzero(
        has_any_value(observations.values[0][:, outdoor_indices or slice(None)], 1)
    )
    return (
        serialize_recent_readings(observations.cut(0, observed_rows[-1] + 1), site, 1)[0]
        if len(observed_rows)
        else None
    )


def serialize_health_episodes(health: Health, site: Site) -> list[Episode]:
    return [
        Episode(
            variable=row.variable,
            problem=row.problem,
            start=to_site_time(row.start, site),
            end=to_site_time(row.end, site),
            size=row.size,
            unit=row.unit,
            ongoing=row.ongoing,
            words=format_problem(row),
        )
        for row in health.episodes_by_severity[:100].itertuples()
    ]
