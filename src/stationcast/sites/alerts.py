"""Evaluation of a site's alerts. Each is sent once per episode, which the database records."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stationcast.data.accumulation import HOUR
from stationcast.data.formatting import format_age
from stationcast.data.grid import DAY, Grid
from stationcast.events.expressions import Event
from stationcast.events.terms import EventContext
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.sites.config import Alert, AlertPreset, Site
from stationcast.sites.delivery import enqueue_message
from stationcast.sites.serializers import serialize_event
from stationcast.sites.snapshot import Question, Reading
from stationcast.sites.variables import SITE_VARIABLES, TEMPERATURE_EXTREME_NAMES
from stationcast.utils.errors import InvalidOptionError

_GALE_THRESHOLDS = {"km/h": 60, "m/s": 17, "mph": 38, "kn": 33}


class PresetThresholds(NamedTuple):
    frost: float
    heat: float
    heavy_rain: float


_PRESET_THRESHOLDS = {
    "metric": PresetThresholds(0, 32, 25),
    "imperial": PresetThresholds(32, 90, 1),
}


class AlertTrigger(NamedTuple):
    """A period in Unix seconds in which an alert applies. Adjacent ones are one episode."""

    start: float
    end: float
    message: str


def build_preset_event(
    preset: AlertPreset, site: Site, is_hourly: bool = True, has_gusts: bool = True
) -> str:
    """Return the event expression of `preset`, in the site's units. It is empty for `silent`."""
    thresholds = _PRESET_THRESHOLDS[site.units]
    gale_speed = _GALE_THRESHOLDS[site.unit_system["wind_gust"]]
    low_name, high_name, night_period = (
        ("temperature", "temperature", "tonight")
        if is_hourly
        else (*TEMPERATURE_EXTREME_NAMES, "2d")
    )
    period = "24h" if is_hourly else "2d"
    return {
        "frost": f"any({low_name} < {thresholds.frost}, {night_period})",
        "heat": f"any({high_name} > {thresholds.heat}, {period})",
        "heavy rain": f"sum(rain, {period}) > {thresholds.heavy_rain}",
        "wind": f"any(gust > {gale_speed}, {period})"
        if has_gusts
        else f"any(wind > {round(gale_speed / 1.6)}, {period})",
        "silent": "",
    }[preset]


def check_event(text: str, site: Site, now: float, is_alert: bool) -> None:
    """Raise `InputError` if no site could evaluate the event `text`, or use it as an alert."""
    variables = [variable.to_units(site.unit_system) for variable in SITE_VARIABLES.values()]
    grid = Grid(0, HOUR, int(now) // HOUR + 15)
    term = Event(text, EventContext(variables, grid, 7 * 24, [site.station])).term
    if is_alert and not term.is_boolean:
        raise InvalidOptionError(
            f"An alert needs something that happens or not, such as '{text} > 10'."
        )


def get_silence_timeout(step_seconds: int) -> int:
    """Return the seconds without a reading after which a station counts as silent."""
    return 3 * max(step_seconds, HOUR)


def _evaluate_alert_event(alert: Alert, site: Site, forecast: ForecastArrays) -> Question:
    is_hourly = forecast.grid.is_subdaily
    has_gusts = "gust" in forecast.names
    text = (
        build_preset_event(alert.preset, site, is_hourly, has_gusts)
        if alert.preset
        else alert.event
    )
    question = serialize_event(forecast, text or "", site)
    if any(answer.probability is None for answer in question.answers):
        return question.model_copy(
            update={"problem": "An alert needs a yes-or-no condition, and this is a quantity."}
        )
    return question


def _iterate_silence_triggers(
    latest_reading: Reading | None, now: float, step_seconds: int
) -> Iterator[AlertTrigger]:
    if latest_reading and (
        silent_seconds := now - latest_reading.time.timestamp()
    ) > get_silence_timeout(step_seconds):
        message = (
            f"No reading has come for {format_age(silent_seconds)}, "
            f"since {latest_reading.time:%a %d %b %H:%M}."
        )
        yield AlertTrigger(
            latest_reading.time.timestamp(), latest_reading.time.timestamp(), message
        )


def _iterate_weather_triggers(
    alert: Alert, question: Question, forecast: ForecastArrays, now: float
) -> Iterator[AlertTrigger]:
    source_suffix = "" if forecast.is_probabilistic else ", by the weather models"
    for answer in question.answers:
        end_time = answer.end.timestamp() + DAY * (not forecast.grid.is_subdaily)
        if 100 * (answer.probability or 0) >= alert.chance and end_time > now:
            message = f"{question.words}, {answer.when}: {answer.words}{source_suffix}."
            yield AlertTrigger(answer.start.timestamp(), end_time, message)


class AlertEvaluation(NamedTuple):
    alert: Alert
    triggers: list[AlertTrigger]
    error_message: str = ""  # why the alert cannot be evaluated


def evaluate_alerts(
    site: Site,
    forecast: ForecastArrays | None,
    latest_reading: Reading | None,
    now: float,
    step_seconds: int,
) -> Iterator[AlertEvaluation]:
    """Yield each alert's triggers. Without a `forecast`, only silence alerts are evaluated."""
    for alert in site.alerts:
        if alert.preset == "silent":
            yield AlertEvaluation(
                alert, list(_iterate_silence_triggers(latest_reading, now, step_seconds))
            )
        elif forecast is not None:
            question = _evaluate_alert_event(alert, site, forecast)
            error_message = (
                question.problem and f"The alert for '{alert.name}' cannot work. {question.problem}"
            )
            yield AlertEvaluation(
                alert,
                list(_iterate_weather_triggers(alert, question, forecast, now)),
                error_message,
            )


def _register_episode(
    connection: sqlite3.Connection, alert_key: str, trigger: AlertTrigger
) -> bool:
    """Extend an adjacent episode with `trigger`, or insert a new one. Return whether it is new."""
    cursor = connection.execute(
        "UPDATE episodes SET end = max(end, :end) "
        "WHERE alert = :alert AND start <= :end + :slack AND end >= :start - :slack",
        {"alert": alert_key, "start": trigger.start, "end": trigger.end, "slack": HOUR},
    )
    if not cursor.rowcount:
        connection.execute(
            "INSERT INTO episodes (alert, start, end) VALUES (?, ?, ?)",
            (alert_key, trigger.start, trigger.end),
        )
    return not cursor.rowcount


def enqueue_alerts(
    connection: sqlite3.Connection, site: Site, evaluations: Sequence[AlertEvaluation], now: float
) -> None:
    """Queue a message for each new episode.

    Episodes and messages share one transaction, so a crash cannot lose or duplicate an alert.
    """
    for alert, triggers, _ in evaluations if site.notify else ():
        if new_triggers := [
            trigger
            for trigger in triggers
            if _register_episode(connection, f"{alert.name} {alert.chance:g}", trigger)
        ]:
            expiry_time = now + DAY if alert.preset == "silent" else new_triggers[-1].end
            body = "\n".join(trigger.message for trigger in new_triggers[:7])
            enqueue_message(connection, site, f"{site.name}: {alert.name}", body, now, expiry_time)
