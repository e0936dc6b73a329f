"""Routes for the owner's alerts page."""

from __future__ import annotations

import time
from datetime import datetime
from typing import Any, get_args
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Request
from fastapi.responses import Response
from starlette.datastructures import FormData

from stationcast.data.grid import DAY
from stationcast.sites import delivery
from stationcast.sites.alerts import build_preset_event, check_event
from stationcast.sites.config import AlertPreset, Site
from stationcast.utils.errors import InputError, format_list
from stationcast.web.dependencies import (
    FormDependency,
    SiteContext,
    SiteDependency,
    get_app_state,
    get_form_text,
    render_page,
)

router = APIRouter(include_in_schema=False)
MAX_TEST_ALERTS_PER_MINUTE = 6  # per site


def _render_alerts_page(
    request: Request,
    site: SiteContext,
    error: str = "",
    success_message: str = "",
    status_code: int = 200,
) -> Response:
    settings = site.settings
    zone = ZoneInfo(settings.timezone)
    is_hourly = not site.snapshot or site.snapshot.step < DAY
    recipients = {
        delivery.hash_address(address): delivery.redact_address(address)
        for address in settings.notify
    }
    messages = [
        (datetime.fromtimestamp(message.made, zone), message)
        for message in delivery.list_recent_messages(site.directory)
    ]
    return render_page(
        request,
        "alerts",
        status_code,
        site=site,
        error=error,
        success_message=success_message,
        presets={
            name: build_preset_event(name, settings, is_hourly) for name in get_args(AlertPreset)
        },
        preset_chances={alert.preset: alert.chance for alert in settings.alerts if alert.preset},
        is_hourly=is_hourly,
        recipients=recipients,
        messages=messages,
        now=time.time(),
    )


@router.get("/sites/{site}/alerts")
def show_alerts(request: Request, site: SiteDependency) -> Response:
    return _render_alerts_page(request, site)


def _parse_alerts_form(form: FormData, site: Site) -> list[dict[str, Any]]:
    preset_names = [name for name in get_args(AlertPreset) if name in form.getlist("preset")]
    alerts: list[dict[str, Any]] = [
        {"preset": name, "chance": get_form_text(form, f"chance {name}") or 30}
        for name in preset_names
    ]
    for event, chance in zip(form.getlist("event"), form.getlist("chance")):
        if text := str(event).strip():
            check_event(text, site, time.time(), is_alert=True)
            alerts.append({"event": text, "chance": str(chance) or 30})
    return alerts


@router.post("/sites/{site}/alerts")
def update_alerts(request: Request, site: SiteDependency, form: FormDependency) -> Response:
    try:
        if address := get_form_text(form, "address"):
            delivery.check_address(address)
        alerts = _parse_alerts_form(form, site.settings)
        removed_hashes = form.getlist("drop")

        def build_changes(current: Site) -> dict[str, Any]:
            retained_addresses = [
                saved_address
                for saved_address in current.notify
                if delivery.hash_address(saved_address) not in removed_hashes
            ]
            return {
                "alerts": alerts,
                "notify": list(dict.fromkeys([*retained_addresses, *filter(None, [address])])),
            }

        site.repository.update_site(site.id, build_changes)
    except InputError as error:
        return _render_alerts_page(request, site, error.note.text, status_code=400)
    return site.refresh_and_redirect("/alerts")


@router.post("/sites/{site}/alerts/test")
def send_test_alert(request: Request, site: SiteDependency) -> Response:
    settings = site.settings
    if not settings.notify:
        return _render_alerts_page(
            request, site, "Save an address to send to first.", status_code=400
        )
    if not get_app_state(request).site_rate_limiter.try_acquire(
        ("test", site.id), MAX_TEST_ALERTS_PER_MINUTE
    ):
        return _render_alerts_page(
            request, site, "Too many tests. Try again in a minute.", status_code=429
        )
    body = "This is a test. Alerts for this site will arrive here."
    failed_addresses = [
        delivery.redact_address(address)
        for address in settings.notify
        if not delivery.send_notification(address, f"{settings.name}: test", body)
    ]
    if failed_addresses:
        return _render_alerts_page(
            request,
            site,
            f"The test could not be sent to {format_list(failed_addresses)}. Check the address.",
        )
    return _render_alerts_page(request, site, success_message="The test was sent.")
