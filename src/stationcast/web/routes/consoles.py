"""Routes that receive readings from consoles. A console's key authorizes nothing else."""

from __future__ import annotations

import time
from collections.abc import Mapping
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse, Response

from stationcast.sites.database import open_database
from stationcast.sites.sources.console import add_reading
from stationcast.utils.errors import InputError, InvalidOptionError
from stationcast.web.dependencies import get_app_state
from stationcast.web.middleware import matches_secret

router = APIRouter(include_in_schema=False)
# Per site. Enough for rapid-fire mode, and for a logger that uploads a backlog.
MAX_READINGS_PER_MINUTE = 600


def _ingest_reading(request: Request, site_id: str, key: str, form: Mapping[str, str]) -> Response:
    """Store one reading. Respond with "success" only after it is committed to disk."""
    state = get_app_state(request)
    try:
        site = state.repository.load_settings().sites.get(site_id.lower())
        if not matches_secret(key, site.console_key if site else None):
            return PlainTextResponse("unauthorized", 401)
        if not state.site_rate_limiter.try_acquire(site_id.lower(), MAX_READINGS_PER_MINUTE):
            return PlainTextResponse("too many readings", 429, {"Retry-After": "60"})
        with open_database(state.repository.ensure_site_directory(site_id.lower())) as connection:
            add_reading(connection, form, time.time())
    except InvalidOptionError as error:
        return PlainTextResponse(str(error), 400)
    except InputError:
        return PlainTextResponse("the reading cannot be stored at the moment", 503)
    return PlainTextResponse("success\n")


async def _parse_form(request: Request) -> dict[str, str]:
    """Parse the query and the body as a form, since consoles send inconsistent content types."""
    body = (await request.body()).decode(errors="replace")
    return {**request.query_params, **dict(parse_qsl(body.strip()))}


@router.api_route("/weatherstation/updateweatherstation.php", methods=["GET", "POST"])
async def receive_weather_underground_reading(request: Request) -> Response:
    form = await _parse_form(request)
    # Some consoles append a second "?" to a path that was entered with one.
    site_id = form.get("ID") or form.get("?ID", "")
    return await run_in_threadpool(
        _ingest_reading, request, site_id, form.get("PASSWORD", ""), form
    )


@router.post("/data/{site}/{key}")
@router.post("/data/{site}/{key}/")
async def receive_ecowitt_reading(request: Request, site: str, key: str) -> Response:
    return await run_in_threadpool(_ingest_reading, request, site, key, await _parse_form(request))
