"""The JSON API. Values are in the site's units, and times in its time zone."""

from __future__ import annotations

import time
from typing import TypeVar

from fastapi import APIRouter, HTTPException, Request, Security
from fastapi.security import HTTPBearer
from pydantic import AwareDatetime, BaseModel

from stationcast.sites.snapshot import Episode, Question, Reading, Series, Snapshot, TrackRecord
from stationcast.web.dependencies import SiteContext, SiteDependency, list_site_contexts
from stationcast.web.formatting import build_notices

# SecurityMiddleware checks the token. This dependency only declares it in the OpenAPI schema.
# Generated clients depend on the routes' `name` and on the class names below.
router = APIRouter(prefix="/api/sites", dependencies=[Security(HTTPBearer(auto_error=False))])
ValueT = TypeVar("ValueT")


class Listed(BaseModel):
    id: str
    name: str
    timezone: str


class Events(BaseModel):
    tonight: dict[str, Question]
    questions: list[Question]


class SiteHealth(BaseModel):
    refreshed: AwareDatetime
    last_reading: AwareDatetime | None
    warnings: list[str]
    sensors: list[Episode]


def _require_value(value: ValueT | None, description: str) -> ValueT:
    if value is None:
        raise HTTPException(404, f"This site has no {description} yet.")
    return value


def _require_snapshot(site: SiteContext) -> Snapshot:
    return _require_value(site.snapshot, "forecast")


@router.get("", name="sites")
def list_sites(request: Request) -> list[Listed]:
    return [
        Listed(id=site.id, name=site.settings.name, timezone=site.settings.timezone)
        for site in list_site_contexts(request)
    ]


@router.get("/{site}/now", name="now")
def get_current_reading(site: SiteDependency) -> Reading:
    """The latest reading."""
    return _require_value(site.latest_reading, "reading")


@router.get("/{site}/forecast", name="forecast")
def get_forecast(site: SiteDependency) -> Series:
    """A week ahead, by the hour. A site with daily readings has it by the day."""
    return _require_value(_require_snapshot(site).forecast, "forecast")


@router.get("/{site}/days", name="days")
def get_daily_forecast(site: SiteDependency) -> Series:
    """Each day's low, high, mean and total. Today's include the readings so far."""
    return _require_value(_require_snapshot(site).days, "forecast")


@router.get("/{site}/events", name="events")
def get_events(site: SiteDependency) -> Events:
    """Tonight's `low`, `frost` and `rain`, and the owner's questions."""
    return Events(
        tonight=_require_snapshot(site).tonight, questions=_require_snapshot(site).questions
    )


@router.get("/{site}/health", name="health")
def get_health(site: SiteDependency) -> SiteHealth:
    """The warnings at the top of the page, and each sensor's fault episodes, worst first."""
    snapshot = _require_snapshot(site)
    latest_reading = site.latest_reading
    notices = build_notices(snapshot, site.status, latest_reading, time.time(), is_owner=False)
    return SiteHealth(
        refreshed=snapshot.made,
        last_reading=latest_reading.time if latest_reading else None,
        warnings=[notice.heading for notice in notices if notice.severity != "info"],
        sensors=snapshot.health,
    )


@router.get("/{site}/track", name="track")
def get_track_record(site: SiteDependency) -> TrackRecord:
    """Verification of the forecasts that were issued in the last 90 days."""
    return _require_snapshot(site).track
