"""Routes for the login, overview, forecast and track record pages."""

from __future__ import annotations

import time
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Form, Request
from fastapi.responses import RedirectResponse, Response

from stationcast.data.accumulation import HOUR
from stationcast.data.formatting import format_compass_point, format_percent
from stationcast.qc.health.episodes import SILENT
from stationcast.report.elements import TextTable
from stationcast.sites.snapshot import Series, Step, TrackRecord, Value
from stationcast.web.charts import build_meteogram_chart, build_verification_chart
from stationcast.web.dependencies import (
    SiteContext,
    SiteDependency,
    get_app_state,
    is_owner_request,
    list_site_contexts,
    render_page,
)
from stationcast.web.formatting import Notice, build_notices, format_value
from stationcast.web.middleware import matches_secret

router = APIRouter(include_in_schema=False)
_DISPLAYED_HOUR_COUNT = 48


def _build_site_notices(site: SiteContext, is_owner: bool) -> list[Notice]:
    return build_notices(site.snapshot, site.status, site.latest_reading, time.time(), is_owner)


@router.get("/login")
def show_login(request: Request) -> Response:
    return render_page(request, "login")


@router.post("/login")
def submit_login(request: Request, token: Annotated[str, Form()] = "") -> Response:
    authenticator = get_app_state(request).authenticator
    if matches_secret(token.strip(), authenticator.token):
        return authenticator.build_login_response(request, "/")
    return render_page(request, "login", 401, error="That is not this server's token.")


@router.get("/")
def show_home(request: Request) -> Response:
    settings = get_app_state(request).repository.load_settings()
    if len(settings.sites) == 1 and not settings.site_errors:
        return RedirectResponse(f"/sites/{next(iter(settings.sites))}", 303)
    return show_overview(request)


@router.get("/sites")
def show_overview(request: Request) -> Response:
    sites = [
        (site, _build_site_notices(site, is_owner=False)) for site in list_site_contexts(request)
    ]
    return render_page(
        request,
        "overview",
        sites=sites,
        now_seconds=time.time(),
        site_errors=get_app_state(request).repository.load_settings().site_errors,
    )


def _select_upcoming_steps(hourly_series: Series, now: float) -> list[Step]:
    """Return the next 48 hours or, if the whole forecast is in the past, its first 48."""
    steps = [
        step for step in hourly_series.steps if step.time.timestamp() > now
    ] or hourly_series.steps
    return [
        step
        for step in steps
        if (step.time - steps[0].time).total_seconds() < _DISPLAYED_HOUR_COUNT * HOUR
    ]


def _format_cell(value: Value | None, variable_name: str, unit: str) -> str:
    if value is None:
        return ""
    if value.chance is not None:
        return f"{value.chance:.0%}\n" + (
            f"if so, {format_value(value.mean / value.chance, unit)}"
            if value.chance >= 0.005
            else ""
        )
    if variable_name == "direction":
        return f"{format_compass_point(value.mean)}\n"
    range_texts = [
        format_value(bound, unit) for bound in (value.q10, value.q90) if bound is not None
    ]
    return f"{format_value(value.mean, unit)}\n{' to '.join(range_texts)}"


def _build_series_table(series: Series, steps: list[Step], is_hourly: bool) -> TextTable:
    names = [
        name
        for name in series.units
        if name in ("temperature", "rain", "wind", "gust") or not is_hourly
    ]
    header = [
        "",
        *(
            f"{name.replace('temperature', 'temp.').capitalize()}\n{series.units[name]}"
            for name in names
        ),
    ]
    rows = [
        [
            f"{step.time:%H:%M}\n{step.time:%a}"
            if is_hourly
            else f"{step.time:%a}\n{step.time.day} {step.time:%b}",
            *(_format_cell(step.values.get(name), name, series.units[name]) for name in names),
        ]
        for step in steps
    ]
    return TextTable("", header, rows, [False, *[True] * len(names)])


@router.get("/sites/{site}")
def show_forecast(request: Request, site: SiteDependency) -> Response:
    snapshot = site.snapshot
    now = datetime.now(ZoneInfo(site.settings.timezone))
    chart = hourly_table = daily_table = None
    if snapshot and snapshot.hours:
        steps = _select_upcoming_steps(snapshot.hours, now.timestamp())
        chart = build_meteogram_chart(snapshot.hours, steps, snapshot.past, now)
        hourly_table = _build_series_table(snapshot.hours, steps, is_hourly=True)
    if snapshot and snapshot.days and not snapshot.week:
        daily_table = _build_series_table(snapshot.days, snapshot.days.steps, is_hourly=False)
    return render_page(
        request,
        "forecast",
        site=site,
        snapshot=snapshot,
        now=now,
        chart=chart,
        hourly_table=hourly_table,
        daily_table=daily_table,
        notices=_build_site_notices(site, is_owner_request(request)),
    )


def _build_score_tables(track: TrackRecord) -> list[TextTable]:
    tables = []
    for name in dict.fromkeys(score.variable for score in track.scores):
        scores = [score for score in track.scores if score.variable == name]
        has_guidance = any(score.raw_error is not None for score in scores)
        header = [
            "Day",
            "Typical error",
            *["Weather models'"] * has_guidance,
            "In its range",
            "Cases",
        ]
        rows = [
            [
                str(score.day),
                f"{score.error:.2g}",
                *["" if score.raw_error is None else f"{score.raw_error:.2g}"] * has_guidance,
                format_percent(score.held),
                f"{score.count:,}",
            ]
            for score in scores
        ]
        tables.append(
            TextTable(f"{name.capitalize()}, {scores[0].unit}", header, rows, [False, *[True] * 4])
        )
    return tables


@router.get("/sites/{site}/track")
def show_track_record(request: Request, site: SiteDependency) -> Response:
    snapshot = site.snapshot
    track = snapshot.track if snapshot else TrackRecord()
    holdout = snapshot.trial if snapshot else None
    episodes = snapshot.health if snapshot else []
    return render_page(
        request,
        "track",
        site=site,
        snapshot=snapshot,
        track=track,
        episodes=[episode for episode in episodes if episode.ongoing or episode.problem != SILENT],
        score_tables=_build_score_tables(track),
        chart=build_verification_chart(track.outcomes, site.settings.unit_system["temperature"]),
        holdout_table=holdout
        and TextTable("", holdout.header, holdout.lines, [False, *[True] * 6], holdout.heading),
    )


@router.get("/sites/{site}/progress")
def get_progress(site: SiteDependency) -> dict[str, object]:
    is_working = site.status and site.status.state == "working"
    return {
        "busy": site.is_refreshing,
        "message": site.status.message if site.status and is_working else "Starting",
    }
