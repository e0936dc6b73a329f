"""What the routes share: application state, the requested site, forms and page rendering."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import FormData

from stationcast.report.templating import create_template_environment
from stationcast.sites.config import Site
from stationcast.sites.refresh import get_latest_reading
from stationcast.sites.repository import SiteRepository
from stationcast.sites.snapshot import Reading, Snapshot, Status, load_state
from stationcast.web.formatting import TEMPLATE_FILTERS
from stationcast.web.middleware import Authenticator, FixedWindowRateLimiter
from stationcast.web.scheduler import RefreshScheduler

_TEMPLATES = create_template_environment("stationcast.web", "templates")
_TEMPLATES.filters |= TEMPLATE_FILTERS


@dataclass(frozen=True)
class AppState:
    """The objects that live as long as the server."""

    repository: SiteRepository
    scheduler: RefreshScheduler
    authenticator: Authenticator
    site_rate_limiter: FixedWindowRateLimiter  # for console readings and test alerts
    is_loopback: bool


def get_app_state(request: Request) -> AppState:
    state: AppState = request.app.state.stationcast
    return state


def is_owner_request(request: Request) -> bool:
    """Return whether `SecurityMiddleware` authenticated the request."""
    return bool(request.state.is_owner)


@dataclass(frozen=True)
class SiteContext:
    """One site during one request. Its saved state is loaded on first use."""

    id: str
    settings: Site
    repository: SiteRepository
    scheduler: RefreshScheduler

    @cached_property
    def directory(self) -> Path:
        return self.repository.ensure_site_directory(self.id)

    @property
    def url_path(self) -> str:
        return f"/sites/{self.id}"

    @cached_property
    def snapshot(self) -> Snapshot | None:
        return load_state(Snapshot, self.directory)

    @cached_property
    def status(self) -> Status | None:
        return load_state(Status, self.directory)

    @cached_property
    def latest_reading(self) -> Reading | None:
        return get_latest_reading(
            self.directory, self.settings, self.snapshot.latest if self.snapshot else None
        )

    @property
    def is_refreshing(self) -> bool:
        return self.scheduler.is_refreshing(self.id)

    def refresh_and_redirect(self, subpath: str = "") -> RedirectResponse:
        """Queue a refresh, and redirect to `subpath` under the site's URL."""
        self.scheduler.request_refresh([self.id])
        return RedirectResponse(self.url_path + subpath, 303)


def get_site_context(request: Request, site: str) -> SiteContext:
    """Return the context for the site ID in the `{site}` path parameter."""
    state = get_app_state(request)
    settings = state.repository.load_settings().get_site(site)
    return SiteContext(site, settings, state.repository, state.scheduler)


def list_site_contexts(request: Request) -> list[SiteContext]:
    state = get_app_state(request)
    sites = state.repository.load_settings().sites.items()
    return [
        SiteContext(site_id, settings, state.repository, state.scheduler)
        for site_id, settings in sites
    ]


SiteDependency = Annotated[SiteContext, Depends(get_site_context)]


def render_page(
    request: Request, template: str, status_code: int = 200, **context: Any
) -> HTMLResponse:
    default_context = {
        "site": None,
        "error": "",
        "is_owner": is_owner_request(request),
        "path": request.url.path,
    }
    return HTMLResponse(
        _TEMPLATES.get_template(f"{template}.html").render(default_context | context), status_code
    )


async def _parse_form(request: Request) -> AsyncIterator[FormData]:
    async with request.form(max_files=1, max_fields=1200) as form:
        yield form


FormDependency = Annotated[FormData, Depends(_parse_form)]


def get_form_text(form: FormData, name: str) -> str:
    value = form.get(name, "")
    return value.strip() if isinstance(value, str) else ""
