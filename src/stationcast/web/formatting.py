"""Value formatting for the site pages, and the notices at their top."""

from __future__ import annotations

import re
from datetime import datetime
from typing import Literal, NamedTuple

from stationcast.data.accumulation import HOUR
from stationcast.data.formatting import format_age, format_compass_point
from stationcast.events.formatting import format_probability
from stationcast.sites.alerts import get_silence_timeout
from stationcast.sites.forecasting import MAX_SILENCE_SECONDS
from stationcast.sites.snapshot import Reading, Snapshot, Status

_DECIMALS_BY_UNIT = {"in": 2, "inHg": 2, "mm": 1, "m/s": 1}
_MAX_FORECAST_AGE_SECONDS = 3 * HOUR


def format_value(value: float, unit: str, decimal_count: int | None = None) -> str:
    if decimal_count is None:
        decimal_count = _DECIMALS_BY_UNIT.get(unit, 0)
    return f"{value:z.{decimal_count}f}"


def format_datetime(time: datetime) -> str:
    return f"{time:%a} {time.day} {time:%b}, {time:%H:%M}"


def format_date(time: datetime) -> str:
    return f"{time.day} {time:%b %Y}"


def format_sentence(text: str) -> str:
    """Capitalize the first word, unless it is a file name such as `old.csv:`."""
    return text[0].upper() + text[1:] if re.match("[a-z]+ ", text) else text


TEMPLATE_FILTERS = {
    "format_sentence": format_sentence,
    "format_value": format_value,
    "format_datetime": format_datetime,
    "format_date": format_date,
    "format_compass_point": format_compass_point,
    "format_probability": format_probability,
}


class Notice(NamedTuple):
    severity: Literal["error", "warning", "info"]  # also its CSS class
    heading: str
    text: str


def _build_observation_notices(
    snapshot: Snapshot, latest_reading: Reading | None, now: float
) -> list[Notice]:
    if latest_reading is None:
        return []
    notices = []
    silence_seconds = now - latest_reading.time.timestamp()
    if silence_seconds > get_silence_timeout(snapshot.step):
        time_text = (
            format_datetime(latest_reading.time)
            if silence_seconds < MAX_SILENCE_SECONDS
            else format_date(latest_reading.time)
        )
        notices.append(
            Notice(
                "error",
                f"No readings for {format_age(silence_seconds)}",
                f"The last one was on {time_text}.",
            )
        )
    if silence_seconds <= MAX_SILENCE_SECONDS:
        notices += [
            Notice(
                "error",
                f"Check the {episode.variable} sensor",
                f"Since {format_date(episode.start)}: {episode.words}.",
            )
            for episode in snapshot.health
            if episode.ongoing
        ]
    return notices


def _build_forecast_notices(snapshot: Snapshot, now: float) -> list[Notice]:
    notices = []
    forecast = snapshot.forecast
    if snapshot.guidance_failed:
        text = (
            "The forecast goes on from their earlier runs and the readings, with ranges to match."
        )
        notices.append(
            Notice(
                "warning",
                "The weather models cannot be reached",
                text if forecast else "They are tried again each hour.",
            )
        )
    if forecast and forecast.steps[-1].time.timestamp() < now:
        text = f"It starts where the readings end, on {format_date(forecast.origin)}."
        notices.append(Notice("error", "This forecast is for days that have passed", text))
    elif (age_seconds := now - snapshot.made.timestamp()) > _MAX_FORECAST_AGE_SECONDS:
        notices.append(
            Notice(
                "error",
                f"The forecast is {format_age(age_seconds)} old",
                "It should be made again each hour.",
            )
        )
    missing_seconds = (snapshot.readings_needed - snapshot.readings) * snapshot.step
    wait_duration = format_age(max(missing_seconds, HOUR))
    wait_text = f"It takes about {wait_duration} more of readings to learn this spot."
    if forecast and forecast.basis == "weather models":
        text = "It is not yet corrected for this station, and has no ranges. "
        text += wait_text if missing_seconds > 0 else "That needs recent readings."
        notices.append(Notice("info", "This is the weather models' forecast", text))
    elif not forecast and missing_seconds > 0:
        notices.append(Notice("info", "There is no forecast yet", wait_text))
    return notices


def build_notices(
    snapshot: Snapshot | None,
    status: Status | None,
    latest_reading: Reading | None,
    now: float,
    is_owner: bool,
) -> list[Notice]:
    """Return a site's notices. Causes may name files on the server, so they need `is_owner`."""
    notices = []
    if status and status.state == "failed":
        notices.append(Notice("error", "The last refresh failed", status.message * is_owner))
    if snapshot:
        notices += [
            *_build_observation_notices(snapshot, latest_reading, now),
            *_build_forecast_notices(snapshot, now),
        ]
        notices += [Notice("error", "", text) for text in snapshot.idle_alerts if is_owner]
        if is_owner:
            notices += [Notice("warning", "A question", text) for text in snapshot.doubts]
            notices += [Notice("warning", "", text) for text in snapshot.remarks]
    return notices
