"""The exact request at which each rate limit returns 429, and the instant at which it recovers.

The app runs in this process, on a mock clock, without its scheduler.
"""

import asyncio
import time
from types import SimpleNamespace

import pytest
from fastapi.responses import Response
from fastapi.testclient import TestClient
from site_server import make_console_form

from stationcast.sites import delivery
from stationcast.sites.config import Site
from stationcast.sites.repository import SiteRepository
from stationcast.web import middleware
from stationcast.web.app import create_app
from stationcast.web.routes import consoles

CONSOLE_KEY = "0123456789abcdef"
LOOPBACK = "127.0.0.1"


@pytest.fixture
def clock(monkeypatch):
    """The limiter's clock, 30 seconds into a minute that ends at 660."""
    mock_clock = SimpleNamespace(seconds=630.0, monotonic=lambda: mock_clock.seconds)
    monkeypatch.setattr(middleware, "time", mock_clock)
    return mock_clock


@pytest.fixture
def repository(tmp_path):
    repository = SiteRepository(tmp_path / "sites")
    repository.initialize_directory()
    for name in ("Farm", "Shed"):
        repository.add_site(
            Site(name=name, timezone="UTC", console_key=CONSOLE_KEY, notify=["mock://alerts"])
        )
    return repository


@pytest.fixture
def client(repository):
    app = create_app(repository, LOOPBACK, is_loopback=True, on_ready=lambda: None)
    return TestClient(app, base_url=f"http://{LOOPBACK}")


def test_anonymous_client_gets_429_from_request_601_until_next_minute(client, repository, clock):
    assert [client.get("/api/sites").status_code for _ in range(600)] == [401] * 600
    response = client.get("/api/sites")
    assert response.status_code == 429
    assert response.headers["Retry-After"] == "60"
    owner_headers = {"Authorization": f"Bearer {repository.token}"}
    assert client.get("/api/sites", headers=owner_headers).status_code == 200
    clock.seconds = 659.999
    assert client.get("/login").status_code == 429
    clock.seconds = 660
    assert client.get("/login").status_code == 200


@pytest.mark.parametrize(
    ("path", "is_owner", "limit"),
    [("/login", False, 600), ("/login", True, 6000), ("/data/farm/key", False, 6000)],
    ids=["anonymous", "owner", "console"],
)
def test_each_role_and_address_gets_its_full_limit_each_minute(
    repository, clock, path, is_owner, limit
):
    app = middleware.SecurityMiddleware(
        Response(), repository, middleware.Authenticator(repository.token), LOOPBACK
    )
    headers = [(b"host", LOOPBACK.encode())]
    if is_owner:
        headers.append((b"authorization", f"Bearer {repository.token}".encode()))
    scope = {"type": "http", "method": "GET", "path": path, "query_string": b"", "headers": headers}

    async def collect_status_codes(request_count, address=LOOPBACK):
        status_codes = []

        async def send_message(message):
            if "status" in message:
                status_codes.append(message["status"])

        for _ in range(request_count):
            await app(scope | {"client": (address, 1)}, None, send_message)
        return status_codes

    expected = [200] * limit + [429] * 2
    assert asyncio.run(collect_status_codes(limit + 2)) == expected
    assert asyncio.run(collect_status_codes(1, address="127.0.0.2")) == [200]
    clock.seconds = 660
    assert asyncio.run(collect_status_codes(limit + 2)) == expected


def test_site_rejects_console_readings_past_its_limit(client, repository, clock, monkeypatch):
    monkeypatch.setattr(consoles, "MAX_READINGS_PER_MINUTE", 3)
    timestamps = iter(range(int(time.time()) - 3600, int(time.time()), 120))

    def post_reading(site_id="farm", key=CONSOLE_KEY):
        return client.post(f"/data/{site_id}/{key}", data=make_console_form(next(timestamps)))

    assert post_reading(key="wrong").status_code == 401  # does not use the site's limit
    assert [post_reading().status_code for _ in range(4)] == [200, 200, 200, 429]
    assert post_reading("shed").status_code == 200
    clock.seconds = 659.999
    assert post_reading().headers["Retry-After"] == "60"
    clock.seconds = 660
    assert post_reading().status_code == 200
    download = client.get(
        "/sites/farm/console.csv", headers={"Authorization": f"Bearer {repository.token}"}
    )
    assert len(download.text.splitlines()) == 1 + 4


def test_seventh_test_alert_in_a_minute_is_not_sent(client, repository, clock, monkeypatch):
    notifications = []
    monkeypatch.setattr(
        delivery, "send_notification", lambda *arguments: notifications.append(arguments) or True
    )
    client.headers["Authorization"] = f"Bearer {repository.token}"
    status_codes = [client.post("/sites/farm/alerts/test").status_code for _ in range(7)]
    assert status_codes == [200] * 6 + [429]
    assert len(notifications) == 6
    clock.seconds = 660
    assert client.post("/sites/farm/alerts/test").status_code == 200
