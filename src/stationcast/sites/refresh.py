"""The refresh of each site: ingest readings, forecast, save a snapshot and send alerts."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from stationcast.data.accumulation import HOUR
from stationcast.data.name_resolution import resolve_name_indices
from stationcast.data.observations import Observations
from stationcast.data.station import DEFAULT_STATION_NAME
from stationcast.evaluation.formatting import format_verdict_header, format_verdict_rows
from stationcast.evaluation.results import ALL_BASELINES, RAW_GUIDANCE_BASELINE
from stationcast.events.daily import compute_daily_forecast
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.parallel.executor import convert_error_to_note
from stationcast.pipeline.raw_guidance import make_qc_reference
from stationcast.qc.health.results import evaluate_health
from stationcast.qc.notes import CHANGE_KINDS
from stationcast.report.daily_summary import summarize_week
from stationcast.sites import serializers, verification
from stationcast.sites.alerts import enqueue_alerts, evaluate_alerts
from stationcast.sites.config import Site
from stationcast.sites.database import open_database
from stationcast.sites.delivery import deliver_messages
from stationcast.sites.forecasting import (
    SiteForecastResult,
    count_available_and_required_rows,
    forecast_site,
)
from stationcast.sites.repair import repair_merged_observations
from stationcast.sites.repository import SiteRepository
from stationcast.sites.snapshot import HoldoutSummary, Reading, Snapshot, Status, save_state
from stationcast.sites.sources import console
from stationcast.sites.sources.merge import (
    SOURCE_ERROR_KINDS,
    ingest_sources,
    load_site_observations,
)
from stationcast.utils.errors import AmbiguousInputError, InputError, UnavailableError
from stationcast.utils.notes import Note, Option
from stationcast.utils.progress import log_progress, logger

_LOCK_TIMEOUT_SECONDS = 900  # to wait for another refresh of the same site
_HEALTH_WINDOW_DAYS = 400
_PAST_STEP_COUNT = 7
_WARNING_KINDS = (
    "unread",
    "model_silent",
    "not_forecast",
    "shifted",
    "failing_sensor",
    "converted",
    "unit_suspect",
    "clock_jump",
    "rain_form",
)


def format_toml_option(option: Option) -> str:
    """Format `option` as it is written in stationcast.toml."""
    if isinstance(option.value, tuple):
        return f'{option.name} = {{"{option.value[0]}" = "{option.value[1]}"}}'
    return option.name if option.value is None else f'{option.name} = "{option.value}"'


def get_latest_reading(
    site_directory: Path, site: Site, merged_reading: Reading | None
) -> Reading | None:
    """Return the console's last reading, or `merged_reading` if that is later."""
    with open_database(site_directory) as connection:
        console_reading = console.load_latest_reading(connection)
    if console_reading is None:
        return merged_reading
    console_time, values = console_reading
    if merged_reading and merged_reading.time.timestamp() > console_time:
        return merged_reading
    return serializers.serialize_reading(datetime.fromtimestamp(console_time, UTC), values, site)


def _with_forecast(snapshot: Snapshot, forecast: ForecastArrays, site: Site) -> Snapshot:
    daily_forecast = compute_daily_forecast(forecast)
    is_hourly = forecast.grid.is_subdaily
    verdict = forecast.verdict
    updates: dict[str, object] = {
        "hours": serializers.serialize_forecast(forecast, site) if is_hourly else None,
        "days": serializers.serialize_forecast(daily_forecast, site),
        "week": summarize_week(daily_forecast, 0),
        "tonight": serializers.serialize_tonight_events(forecast, site) if is_hourly else {},
        "questions": [serializers.serialize_event(forecast, text, site) for text in site.questions],
    }
    if verdict is not None:
        # A phone screen fits one baseline, and raw NWP is the most relevant.
        baseline = (
            RAW_GUIDANCE_BASELINE if f"skill_{RAW_GUIDANCE_BASELINE}" in verdict else "persistence"
        )
        verdict = verdict.drop(
            columns=[f"skill_{name}" for name in ALL_BASELINES if name != baseline], errors="ignore"
        )
        heading = (
            f"From {verdict['origins'].max()} forecasts of a week, "
            f"made from {verdict['start'].min()[:10]} to "
            f"{verdict['end'].max()[:10]}. "
            "Skill is the share of the rival's error that the forecast removes, "
            "with a 95% interval."
            + " Persistence repeats the last day's readings."
            * (baseline == "persistence")
        )
        updates["trial"] = HoldoutSummary(
            heading=heading,
            header=format_verdict_header(verdict),
            lines=format_verdict_rows(verdict),
        )
    return snapshot.model_copy(update=updates)


def _with_health_and_verification(
    snapshot: Snapshot,
    site_directory: Path,
    site: Site,
    observations: Observations,
    forecast_result: SiteForecastResult,
    now: float,
) -> Snapshot:
    log_progress("Checking the sensors")
    grid = observations.grid
    group = forecast_result.fitted.groups[0] if forecast_result.fitted else None
    recent_observations = observations.cut(
        max(grid.length - _HEALTH_WINDOW_DAYS * grid.rows_per_day, 0), grid.length
    )
    health = evaluate_health(
        recent_observations.in_units(site.unit_system),
        make_qc_reference(group.guidance if group else None),
    )
    updates: dict[str, object] = {"health": serializers.serialize_health_episodes(health, site)}
    if group:
        with open_database(site_directory) as connection:
            ground_truth = group.quality_control.select_ground_truth(
                recent_observations.select_names(
                    group.observations.stations, group.observations.names
                )
            )
            updates["track"] = verification.compute_track_record(
                connection, ground_truth, site, now
            )
    return snapshot.model_copy(update=updates)


def _format_notes(notes: Sequence[Note], kinds: Sequence[str]) -> list[str]:
    texts = (note.format_message(format_toml_option) for note in notes if note.kind in kinds)
    return list(dict.fromkeys(text.removeprefix(f"{DEFAULT_STATION_NAME}: ") for text in texts))


def _build_snapshot(
    site_directory: Path,
    site: Site,
    observations: Observations | None,
    forecast_result: SiteForecastResult,
    now: float,
) -> Snapshot:
    available_count, required_count = count_available_and_required_rows(observations)
    snapshot = Snapshot(
        made=datetime.fromtimestamp(now, UTC),
        step=HOUR if observations is None else observations.grid.step,
        readings=available_count,
        readings_needed=required_count,
        past=[]
        if observations is None
        else serializers.serialize_recent_readings(observations, site, _PAST_STEP_COUNT),
        guidance_failed=any(note.kind == "service_failed" for note in forecast_result.notes),
        remarks=_format_notes(forecast_result.notes, _WARNING_KINDS),
        doubts=_format_notes(forecast_result.notes, (AmbiguousInputError.kind,)),
        changes=_format_notes(forecast_result.notes, CHANGE_KINDS),
    )
    if forecast_result.forecast is not None:
        forecast = replace(forecast_result.forecast, notes=tuple(forecast_result.notes)).in_units(
            site.unit_system
        )
        snapshot = _with_forecast(snapshot, forecast, site)
    if forecast_result.fitted and forecast_result.forecast is not None:
        with open_database(site_directory) as connection:
            verification.store_issued_forecast(connection, forecast_result.forecast, now)
    return (
        snapshot
        if observations is None
        else _with_health_and_verification(
            snapshot, site_directory, site, observations, forecast_result, now
        )
    )


def _refresh_site(repository: SiteRepository, site_id: str, now: float) -> list[Note]:
    """Refresh one site, and return notes on the errors that did not stop it."""
    site = repository.load_settings().get_site(site_id)
    site_directory = repository.ensure_site_directory(site_id)
    log_progress("Reading")
    source_notes = list(ingest_sources(repository.path, site_directory, site))
    error_notes = [note for note in source_notes if note.kind in SOURCE_ERROR_KINDS]
    if observations := load_site_observations(site_directory, site):
        observations = repair_merged_observations(observations)
        source_notes += observations.notes
    latest_reading = get_latest_reading(
        site_directory,
        site,
        None
        if observations is None
        else serializers.serialize_last_outdoor_reading(observations, site),
    )
    step = HOUR if observations is None else observations.grid.step
    # Silence alerts are sent even if the forecast fails.
    evaluations = list(evaluate_alerts(site, None, latest_reading, now, step))
    try:
        forecast_result = forecast_site(site_directory, site, observations, now)
        if forecast_result.forecast is not None:
            evaluations = list(
                evaluate_alerts(
                    site,
                    forecast_result.forecast.in_units(site.unit_system),
                    latest_reading,
                    now,
                    step,
                )
            )
        alert_errors = [
            evaluation.error_message for evaluation in evaluations if evaluation.error_message
        ]
        snapshot = _build_snapshot(
            site_directory,
            site,
            observations,
            forecast_result._replace(notes=[*source_notes, *forecast_result.notes]),
            now,
        )
        save_state(
            snapshot.model_copy(update={"latest": latest_reading, "idle_alerts": alert_errors}),
            site_directory,
        )
    finally:
        with open_database(site_directory) as connection:
            enqueue_alerts(connection, site, evaluations, now)
        undelivered_count = deliver_messages(site_directory, site, now)
    error_notes += [Note("idle_alert", text) for text in alert_errors]
    if undelivered_count:
        text = f"{undelivered_count} alert(s) could not be sent, and will be tried again."
        error_notes.append(Note("undelivered", text))
    return error_notes


class _StatusLogHandler(logging.Handler):
    """Saves the latest progress message as the site's `Status`, which the page shows."""

    def __init__(self, site_directory: Path) -> None:
        super().__init__()
        self.site_directory = site_directory
        self.last_write_time = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        if record.created - self.last_write_time > 0.5:
            self.last_write_time = record.created
            save_state(
                Status(state="working", message=record.getMessage(), time=record.created),
                self.site_directory,
            )


@contextmanager
def _acquire_refresh_lock(site_directory: Path) -> Iterator[None]:
    handler = _StatusLogHandler(site_directory)
    previous_level = logger.level
    try:
        with FileLock(site_directory / ".refresh.lock", _LOCK_TIMEOUT_SECONDS):
            for temporary_file in site_directory.glob(".*.part"):  # left by a killed process
                if time.time() - temporary_file.stat().st_mtime > 60:
                    temporary_file.unlink(missing_ok=True)
            logger.setLevel(logging.INFO)
            logger.addHandler(handler)
            yield
    except Timeout:
        raise UnavailableError("Another refresh of this site is still running.") from None
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)


def refresh_sites(
    repository: SiteRepository, site_ids: Sequence[str] = ()
) -> Iterator[tuple[str, list[Note]]]:
    """Refresh the sites `site_ids`, by default all. Yield each id with notes on its errors."""
    settings = repository.load_settings()
    all_ids = [*settings.sites, *settings.site_errors]
    for site_id in (
        all_ids[index] for index in resolve_name_indices(site_ids or None, all_ids, "site")
    ):
        if site_id in settings.site_errors:
            yield site_id, [Note("bad_option", settings.site_errors[site_id])]
            continue
        try:
            with _acquire_refresh_lock(repository.ensure_site_directory(site_id)):
                error_notes = _refresh_site(repository, site_id, time.time())
            status = Status(state="done", time=time.time())
        except Exception as error:
            error_notes = [convert_error_to_note(error)]
            status = Status(
                state="failed",
                message=error_notes[0].format_message(format_toml_option),
                time=time.time(),
            )
        with suppress(InputError, OSError):
            if site_id in repository.load_settings().sites:
                save_state(status, repository.ensure_site_directory(site_id))
        yield site_id, error_notes
