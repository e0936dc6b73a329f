"""Authentication, rate limits and size limits, applied before a request's body is read."""

from __future__ import annotations

import hmac
import ipaddress
import re
import socket
import time
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from hashlib import sha256
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stationcast.sites.config import SITE_ID_PATTERN
from stationcast.sites.repository import Settings, SiteRepository
from stationcast.utils.errors import InputError

MAX_UPLOAD_BYTES = 100_000_000
MAX_BODY_BYTES = 100_000
MAX_REQUESTS_PER_MINUTE = {"owner": 6000, "console": 6000, "anonymous": 600}  # per IP address
_CONSOLE_PATH_PATTERN = re.compile(r"/data/.*|/weatherstation/updateweatherstation\.php")
_ANONYMOUS_PATH_PATTERN = re.compile(r"/login|/static/[\w.-]+")
_PUBLIC_SITE_PATH_PATTERN = re.compile(
    rf"/sites/({SITE_ID_PATTERN})(/track)?|/api/sites/({SITE_ID_PATTERN})/\w+"
)
_UPLOAD_PATH_PATTERN = re.compile(rf"/new|/sites/{SITE_ID_PATTERN}/files")
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def matches_secret(candidate: str, secret: str | None) -> bool:
    """Compare in constant time. Nothing matches an empty or missing `secret`."""
    return bool(secret) and hmac.compare_digest(
        candidate.encode(errors="replace"), (secret or "").encode()
    )


class FixedWindowRateLimiter:
    """Counts requests by key. All counts reset at each whole minute of the monotonic clock."""

    def __init__(self) -> None:
        self.window_index = 0
        self.request_counts = Counter[object]()

    def try_acquire(self, key: object, limit: int) -> bool:
        """Count one request, and return whether `key` is still within `limit` in this minute."""
        if (minute := int(time.monotonic() // 60)) != self.window_index:
            self.window_index = minute
            self.request_counts = Counter()
        self.request_counts[key] += 1
        return self.request_counts[key] <= limit


class Authenticator:
    """Checks the owner's token, or the session cookie that is derived from it."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.session_token = hmac.new(token.encode(), b"session", sha256).hexdigest()
        # Browsers share cookies between ports, so each sites directory needs its own name.
        self.cookie_name = "stationcast-" + sha256(self.session_token.encode()).hexdigest()[:8]

    def is_authenticated(self, request: Request) -> bool:
        scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
        has_header_token = scheme.lower() in ("bearer", "token") and matches_secret(
            credentials.strip(), self.token
        )
        has_query_token = matches_secret(request.query_params.get("token", ""), self.token)
        return (
            has_header_token
            or has_query_token
            or matches_secret(request.cookies.get(self.cookie_name, ""), self.session_token)
        )

    def build_login_response(self, request: Request, path: str) -> Response:
        """Set the session cookie, and redirect to `path` on this server."""
        response = RedirectResponse("/" + path.lstrip("/\\"), 303)
        is_https = request.url.scheme == "https"
        response.set_cookie(
            self.cookie_name,
            self.session_token,
            365 * 86_400,
            httponly=True,
            samesite="lax",
            secure=is_https,
        )
        return response


def _is_allowed_host(header: str, allowed_names: Collection[str]) -> bool:
    """Check a Host `header` against DNS rebinding, which cannot use a literal IP address."""
    with suppress(ValueError):
        name = (urlsplit(f"//{header}").hostname or "").rstrip(".")
        return name in allowed_names or bool(ipaddress.ip_address(name))
    return False


def _build_error_response(status_code: int, message: str) -> Response:
    return JSONResponse(
        {"detail": message}, status_code, {"Retry-After": "60"} if status_code == 429 else None
    )


class SecurityMiddleware:
    """Rejects unauthorized, excessive and oversized requests, and adds security headers."""

    def __init__(
        self, app: ASGIApp, repository: SiteRepository, authenticator: Authenticator, host: str
    ) -> None:
        self.app = app
        self.repository = repository
        self.authenticator = authenticator
        self.rate_limiter = FixedWindowRateLimiter()
        hostname = socket.gethostname().lower()
        self.local_hostnames = {"localhost", hostname, f"{hostname}.local", host.lower()}

    def _load_settings_or_default(self) -> Settings:
        """Load the settings or, if the file is invalid, defaults in which no site is public."""
        with suppress(InputError):
            return self.repository.load_settings()
        return Settings()

    def _check_request(self, request: Request) -> Response | None:
        """Return a rejection or a redirect, or None to pass the request to the app."""
        path = request.scope["path"]
        is_owner = self.authenticator.is_authenticated(request)
        request.state.is_owner = is_owner
        role = "owner" if is_owner else "anonymous"
        if _CONSOLE_PATH_PATTERN.fullmatch(path):
            role = "console"
        client_address = request.client and request.client.host
        if not self.rate_limiter.try_acquire((role, client_address), MAX_REQUESTS_PER_MINUTE[role]):
            return _build_error_response(429, "Too many requests. Try again in a minute.")
        if role == "console":
            return None  # its route checks its key, and a console may send any Host header
        settings = self._load_settings_or_default()
        host = request.headers.get("Host", "")
        if not _is_allowed_host(host, {*self.local_hostnames, *settings.allowed_hosts}):
            return _build_error_response(
                400,
                "The host name in this request is not allowed. "
                "Add it to allowed_hosts in stationcast.toml.",
            )
        origin = request.headers.get("Origin")
        if origin is not None and origin.partition("://")[2].lower() != host.lower():
            return _build_error_response(403, "Cross-origin requests are not allowed.")
        is_read_only = request.method in ("GET", "HEAD")
        is_api_request = path.startswith(("/api/", "/openapi"))
        if is_owner and is_read_only and "token" in request.query_params and not is_api_request:
            return self.authenticator.build_login_response(request, path)
        site_match = _PUBLIC_SITE_PATH_PATTERN.fullmatch(path)
        site = settings.sites.get(site_match[1] or site_match[3]) if site_match else None
        if (
            is_owner
            or _ANONYMOUS_PATH_PATTERN.fullmatch(path)
            or (is_read_only and site and site.public)
        ):
            return None
        if is_read_only and "text/html" in request.headers.get("Accept", "") and not is_api_request:
            return RedirectResponse("/login", 303)
        return _build_error_response(401, "Send the token, as 'Authorization: Bearer TOKEN'.")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request = Request(scope)
        received_bytes = 0
        is_upload = _UPLOAD_PATH_PATTERN.fullmatch(scope["path"])
        max_bytes = MAX_UPLOAD_BYTES if is_upload else MAX_BODY_BYTES
        size_error = f"The request body exceeds the limit of {max_bytes / 1e6:g} MB."

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > max_bytes:
                raise HTTPException(413, size_error)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _SECURITY_HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        response = self._check_request(request)
        if response is None and int(request.headers.get("Content-Length") or 0) > max_bytes:
            response = _build_error_response(413, size_error)
        await (response or self.app)(scope, receive_within_limit, send_with_headers)
