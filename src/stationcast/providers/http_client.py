"""A serialized HTTP client with retries, a timeout and a persistent rate limiter."""

from __future__ import annotations

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import platformdirs
from filelock import FileLock, Timeout

from stationcast.utils.errors import UnavailableError
from stationcast.utils.progress import log_progress
from stationcast.utils.version import VERSION

TIMEOUT_SECONDS = 25
_RETRY_DELAYS_SECONDS = (1, 3)
_MAX_RESPONSE_BYTES = 50_000_000
_MINUTE = 60


def ensure_cache_directory(service: str) -> Path:
    directory = platformdirs.user_cache_path("stationcast") / service
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UnavailableError(
            f"The cache directory {directory} cannot be created: {error.strerror}."
        ) from None
    return directory


@dataclass(frozen=True)
class RateLimiter:
    """Fixed-window call limits, shared among this user's processes through `usage_path`."""

    usage_path: Path
    limits: Mapping[int, float]  # calls, by the window's length in seconds

    def _read_usage(self) -> dict[str, float]:
        """Return the calls made in each current window, keyed by its length and its index."""
        try:
            stored_usage = json.loads(self.usage_path.read_text())
        except (OSError, ValueError):
            stored_usage = {}
        keys = (f"{window}:{int(time.time() // window)}" for window in self.limits)
        return {key: float(stored_usage.get(key, 0)) for key in keys}

    def acquire_quota(self, cost: float) -> None:
        """Record `cost` calls. Wait at the limit per minute, and raise at a longer one."""
        usage = zip(self.limits.items(), self._read_usage().values())
        if exceeded := [(window, limit) for (window, limit), used in usage if used + cost > limit]:
            window, limit = max(exceeded)
            if window > _MINUTE:
                retry_time = time.gmtime((time.time() // window + 1) * window)
                raise UnavailableError(
                    f"the free rate limit of {limit:,.0f} calls in {window / 3600:g} hour(s) is "
                    f"reached until {time.strftime('%H:%M', retry_time)} UTC"
                )
            log_progress("Waiting a minute, to stay within the service's limits")
            time.sleep(_MINUTE - time.time() % _MINUTE + 0.5)
        self.usage_path.write_text(
            json.dumps({key: used + cost for key, used in self._read_usage().items()})
        )


@dataclass(frozen=True)
class HttpClient:
    """Raises `UnavailableError` with a cause that completes "… could not be reached: "."""

    cache_directory: Path
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    rate_limiter: RateLimiter | None = None

    def _send_request(self, url: str, query: Mapping[str, str]) -> tuple[int, str, str]:
        """Return the status, the body with secrets redacted, and the Retry-After header."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        body = bytearray()
        headers = {"User-Agent": f"stationcast/{VERSION}", **self.headers}
        with httpx.stream(
            "GET", url, params=query, headers=headers, timeout=TIMEOUT_SECONDS
        ) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline or len(body) > _MAX_RESPONSE_BYTES:
                    raise httpx.ReadTimeout("too slow or too long")
        text = body.decode(errors="replace")
        for secret in self.headers.values():
            text = text.replace(secret, "...")
        return response.status_code, text, response.headers.get("Retry-After", "")

    def get_response(self, url: str, query: Mapping[str, str], cost: float = 1) -> tuple[int, str]:
        """Return the status and the body. Retry transient failures, but not timeouts."""
        try:
            with FileLock(self.cache_directory / "turn.lock", timeout=TIMEOUT_SECONDS + _MINUTE):
                return self._send_with_retries(url, query, cost)
        except (httpx.TimeoutException, Timeout):
            raise UnavailableError("the request timed out") from None
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            raise UnavailableError(f"the connection failed ({type(error).__name__})") from None

    def _send_with_retries(
        self, url: str, query: Mapping[str, str], cost: float
    ) -> tuple[int, str]:
        retry_delays = list(_RETRY_DELAYS_SECONDS)
        while True:
            if self.rate_limiter:
                self.rate_limiter.acquire_quota(cost)
            try:
                status, text, retry_after = self._send_request(url, query)
            except (httpx.NetworkError, httpx.RemoteProtocolError):
                if not retry_delays:
                    raise
                time.sleep(retry_delays.pop(0))
                continue
            requested_delay = int(retry_after) if retry_after.isdigit() else 0
            is_transient = status >= 500 or (
                status == 429 and (requested_delay or "concurrent" in text)
            )
            if not (is_transient and retry_delays and requested_delay <= 10):
                return status, text
            time.sleep(max(retry_delays.pop(0), requested_delay))
