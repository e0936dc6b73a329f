"""Routes for the owner to create, edit and remove a site."""

from __future__ import annotations

import shutil
import time
from functools import cache
from typing import Any
from zoneinfo import available_timezones

from fastapi import APIRouter, Request
from fastapi.responses import RedirectResponse, Response
from starlette.datastructures import FormData, UploadFile

from stationcast.api.sample import SAMPLE_PATH
from stationcast.data.station import DEFAULT_STATION_NAME
from stationcast.io.station_locations import resolve_station_metadata
from stationcast.providers.geocoding import resolve_place_name
from stationcast.sites.alerts import check_event
from stationcast.sites.config import Site, generate_console_key, validate_config
from stationcast.utils.errors import InputError, format_list
from stationcast.web.dependencies import (
    FormDependency,
    SiteContext,
    SiteDependency,
    get_app_state,
    get_form_text,
    get_site_context,
    render_page,
)
from stationcast.web.routes.uploads import save_upload

router = APIRouter(include_in_schema=False)
_SAMPLE_SITE = {
    "name": "Seattle, a sample",
    "timezone": "America/Los_Angeles",
    "latitude": 47.45,
    "longitude": -122.31,
    "questions": ["any(min temperature < 0, 3d)", "sum(rain)", "hdd(since 1 October)"],
    "files": [{"name": SAMPLE_PATH.name}],
}


def _format_location(site: Site) -> str:
    coordinates = (site.latitude, site.longitude, site.elevation)
    return ", ".join(f"{coordinate:.10g}" for coordinate in coordinates if coordinate is not None)


def _parse_site_form(form: FormData, current: Site | None) -> dict[str, Any]:
    """Return the form's site fields. A geocoded place name's time zone overrides the form's."""
    location_text = get_form_text(form, "place")
    station = (
        resolve_station_metadata(
            [DEFAULT_STATION_NAME], resolve_place_name(location_text)[0], None
        )[0]
        if location_text
        else None
    )
    return {
        "name": get_form_text(form, "name"),
        "timezone": (station and station.zone) or get_form_text(form, "timezone"),
        "latitude": station and station.latitude,
        "longitude": station and station.longitude,
        "elevation": station and station.elevation,
        "units": get_form_text(form, "units") or "metric",
        "wind_unit": get_form_text(form, "wind_unit") or None,
        "guidance": ((current and current.guidance) or "open-meteo") if "guidance" in form else "",
    }


def _render_new_site_page(request: Request, form_values: Any, error: str = "") -> Response:
    return render_page(
        request,
        "new",
        400 if error else 200,
        form_values=form_values,
        error=error,
        timezones=_list_timezones(),
    )


@cache
def _list_timezones() -> list[str]:
    return sorted(available_timezones())


@router.get("/new")
def show_new_site_form(request: Request) -> Response:
    return _render_new_site_page(request, {})


@router.post("/new")
def create_site(request: Request, form: FormDependency) -> Response:
    try:
        settings = validate_config(
            Site, _parse_site_form(form, None) | {"console_key": generate_console_key()}
        )
        site = get_site_context(request, get_app_state(request).repository.add_site(settings))
    except InputError as error:
        return _render_new_site_page(request, form, error.note.text)
    upload = form.get("file")
    if isinstance(upload, UploadFile) and upload.filename:
        return save_upload(site, upload)
    return site.refresh_and_redirect("/readings")


@router.post("/sample")
def create_sample_site(request: Request) -> Response:
    repository = get_app_state(request).repository
    settings = validate_config(Site, _SAMPLE_SITE)
    site_id = repository.add_site(settings.model_copy(update={"files": []}))
    shutil.copyfile(
        SAMPLE_PATH, repository.ensure_site_directory(site_id) / "uploads" / SAMPLE_PATH.name
    )
    repository.update_site(site_id, lambda _: {"files": _SAMPLE_SITE["files"]})
    return get_site_context(request, site_id).refresh_and_redirect()


def _render_settings_page(
    request: Request, site: SiteContext, form_values: Any = None, error: str = ""
) -> Response:
    settings = site.settings
    saved_values = settings.model_dump(
        include={"name", "timezone", "units", "wind_unit", "guidance", "public"}
    )
    saved_values |= {
        "place": _format_location(settings),
        "questions": "\n".join(settings.questions),
    }
    return render_page(
        request,
        "settings",
        400 if error else 200,
        site=site,
        form_values=form_values or saved_values,
        error=error,
        timezones=_list_timezones(),
    )


@router.get("/sites/{site}/settings")
def show_settings(request: Request, site: SiteDependency) -> Response:
    return _render_settings_page(request, site)


@router.post("/sites/{site}/settings")
def update_settings(request: Request, site: SiteDependency, form: FormDependency) -> Response:
    try:
        questions = [
            line.strip() for line in get_form_text(form, "questions").splitlines() if line.strip()
        ]
        changes = _parse_site_form(form, site.settings) | {
            "public": "public" in form,
            "questions": questions,
        }
        updated_settings = validate_config(Site, site.settings.model_dump() | changes)
        for text in set(questions) - set(site.settings.questions):
            check_event(text, updated_settings, time.time(), is_alert=False)
        existing_events = [
            *set(questions) & set(site.settings.questions),
            *filter(None, (alert.event for alert in updated_settings.alerts)),
        ]
        if (
            existing_events
            and updated_settings.unit_system != site.settings.unit_system
            and "units_confirmed" not in form
        ):
            error = (
                f"The numbers in {format_list(existing_events, 3)} would now be read "
                "in the new units. Check them, and save again."
            )
            return _render_settings_page(
                request, site, dict(form) | {"units_confirmed": "yes"}, error
            )
        site.repository.update_site(site.id, lambda _: changes)
    except InputError as error:
        return _render_settings_page(request, site, form, error.note.text)
    return site.refresh_and_redirect()


@router.post("/sites/{site}/refresh")
def refresh_site(site: SiteDependency) -> Response:
    return site.refresh_and_redirect()


@router.post("/sites/{site}/remove")
def remove_site(request: Request, site: SiteDependency, form: FormDependency) -> Response:
    if "sure" not in form:
        return _render_settings_page(request, site, None, "Tick the box to remove the site.")
    site.repository.remove_site(site.id)
    return RedirectResponse("/sites", 303)


@router.post("/sites/{site}/key")
def rotate_console_key(site: SiteDependency) -> Response:
    site.repository.update_site(site.id, lambda _: {"console_key": generate_console_key()})
    return RedirectResponse(f"{site.url_path}/readings", 303)
