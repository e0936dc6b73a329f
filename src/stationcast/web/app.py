"""The web application, and the server that runs it."""

from __future__ import annotations

import ipaddress
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib import resources
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from stationcast.sites.repository import SiteRepository
from stationcast.utils.errors import InputError, UnavailableError, UnknownNameError
from stationcast.utils.notes import Option
from stationcast.utils.version import VERSION
from stationcast.web.dependencies import AppState, is_owner_request, render_page
from stationcast.web.middleware import Authenticator, FixedWindowRateLimiter, SecurityMiddleware
from stationcast.web.routes import alerts, api, consoles, pages, sites, uploads
from stationcast.web.scheduler import RefreshScheduler

# By URL name: the media type, and the package files to concatenate.
_STATIC_ASSETS = {
    "style.css": ("text/css", "report/parts.css", "web/static/site.css"),
    "site.js": ("text/javascript", "web/static/site.js"),
    "icon.svg": ("image/svg+xml", "web/static/icon.svg"),
}


def _serve_static_asset(name: str) -> Response:
    if name not in _STATIC_ASSETS:
        raise HTTPException(404)
    media_type, *paths = _STATIC_ASSETS[name]
    text = "".join(
        resources.files("stationcast").joinpath(path).read_text("utf-8") for path in paths
    )
    return Response(text, media_type=media_type, headers={"Cache-Control": "max-age=3600"})


def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status_code = error.status_code
        message = error.detail
    else:
        status_code = 404 if isinstance(error, UnknownNameError) else 400
        # The cause may name files on the server, so only the owner sees it.
        message = (
            error.note.text
            if isinstance(error, InputError) and is_owner_request(request)
            else "The request could not be completed."
        )
    accepts_html = "text/html" in request.headers.get("Accept", "")
    if accepts_html and not request.url.path.startswith("/api/"):
        return render_page(request, "error", status_code, error=message)
    return JSONResponse({"detail": message}, status_code)


def create_app(
    repository: SiteRepository, host: str, is_loopback: bool, on_ready: Callable[[], None]
) -> FastAPI:
    """Create the app. Its scheduler starts, and `on_ready` is called, when it is served."""
    scheduler = RefreshScheduler(repository)
    authenticator = Authenticator(repository.token)

    @asynccontextmanager
    async def run_scheduler(_: FastAPI) -> AsyncIterator[None]:
        scheduler.start_threads()
        on_ready()
        yield
        scheduler.stop_threads()

    # The interactive docs load scripts from other hosts, so only the schema is served.
    app = FastAPI(
        title="stationcast",
        version=VERSION,
        docs_url=None,
        redoc_url=None,
        lifespan=run_scheduler,
    )
    app.state.stationcast = AppState(
        repository, scheduler, authenticator, FixedWindowRateLimiter(), is_loopback
    )
    for route_module in (pages, sites, uploads, alerts, api, consoles):
        app.include_router(route_module.router)
    app.add_api_route("/static/{name}", _serve_static_asset, include_in_schema=False)
    for error_type in (InputError, HTTPException):
        app.add_exception_handler(error_type, _handle_error)
    app.add_middleware(
        SecurityMiddleware, repository=repository, authenticator=authenticator, host=host
    )
    return app


def run_server(
    repository: SiteRepository, host: str, port: int, on_listening: Callable[[str], None]
) -> None:
    """Serve until interrupted. Once ready, call `on_listening` with the URL and its token."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UnavailableError(
            f"Cannot listen on {host}, port {port}: {error}.", "Try another {}.", Option("port")
        ) from None
    with listener:
        # Without this, each response body waits about 40 ms for its header to be acknowledged.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        repository.initialize_directory()
        repository.load_settings()
        bound_host, port = listener.getsockname()[:2]
        bound_address = ipaddress.ip_address(bound_host)
        url_host = f"[{host}]" if ":" in host else host
        if bound_address.is_unspecified:
            url_host = socket.gethostname()
        login_url = f"http://{url_host}:{port}/?token={quote(repository.token)}"
        app = create_app(
            repository, host, bound_address.is_loopback, lambda: on_listening(login_url)
        )
        # URLs contain tokens and console keys, so requests are not logged.
        config = uvicorn.Config(
            app,
            access_log=False,
            log_level="warning",
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([listener])
