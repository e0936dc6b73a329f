"""Authorization and input validation, tested against a real server process."""

import re
import time

import pytest
from site_server import SiteServer, make_console_form, make_ecowitt_export

from stationcast.sites.repository import SiteRepository
from stationcast.web.middleware import MAX_BODY_BYTES

WUNDERGROUND_PATH = "/weatherstation/updateweatherstation.php"
MUTATING_PATHS = ["/new", "/sample"] + [
    f"/sites/farm/{subpath}"
    for subpath in (
        "settings",
        "refresh",
        "remove",
        "key",
        "alerts",
        "alerts/test",
        "files",
        "files/export.csv",
        "files/export.csv/remove",
    )
]
PRIVATE_PATHS = ["/", "/sites", "/new", "/api/sites", "/openapi.json"] + [
    f"/sites/farm/{subpath}"
    for subpath in (
        "settings",
        "alerts",
        "readings",
        "readings.csv",
        "console.csv",
        "progress",
        "files/export.csv",
        "files/export.csv/download",
    )
]
PUBLIC_SITE_PATHS = [
    "/sites/farm",
    "/sites/farm/track",
    *(
        f"/api/sites/farm/{subpath}"
        for subpath in ("now", "forecast", "days", "events", "health", "track")
    ),
]
FORM = {"name": "Mine", "timezone": "UTC", "sure": "on", "use": ""}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with SiteServer(tmp_path_factory.mktemp("middleware") / "sites") as site_server:
        for name, file in (("Farm", make_ecowitt_export()), ("Shed", None)):
            site_server.wait_for_refresh(site_server.add_site(name, file))
        site_server.console_keys = {
            name: site.console_key
            for name, site in SiteRepository(site_server.directory).load_settings().sites.items()
        }
        yield site_server


def get_form_error(response):
    assert response.status_code == 400
    return re.search(r'role="alert">([^<]+)', response.text)[1]


def read_saved_state(server):
    downloads = (
        server.owner_client.get(f"/sites/{site}/console.csv").text for site in server.console_keys
    )
    uploads = sorted(server.directory.glob("sites/*/uploads/*"))
    return (server.directory / "stationcast.toml").read_text(), uploads, *downloads


@pytest.mark.parametrize("is_public", [False, True])
def test_anonymous_client_can_only_read_public_pages(server, is_public):
    SiteRepository(server.directory).update_site("farm", lambda _: {"public": is_public})
    initial_state = read_saved_state(server)
    key = server.console_keys["farm"]
    for headers in ({}, {"Authorization": f"Bearer {key}"}, {"Authorization": "Bearer"}):
        assert {
            server.anonymous_client.post(path, data=FORM, headers=headers).status_code
            for path in MUTATING_PATHS
        } == {401}
        assert {
            server.anonymous_client.get(path, headers=headers).status_code
            for path in [*PRIVATE_PATHS, "/sites/shed"]
        } == {401}
    responses = [server.anonymous_client.get(path) for path in PUBLIC_SITE_PATHS]
    assert {response.status_code for response in responses} == {200 if is_public else 401}
    assert not any(
        secret in response.text
        for response in responses
        for secret in (key, server.token, "/settings")
    )
    assert read_saved_state(server) == initial_state
    assert {
        server.owner_client.get(path).status_code for path in PRIVATE_PATHS + PUBLIC_SITE_PATHS
    } == {200}


def test_console_key_authorizes_only_its_site(server):
    initial_state = read_saved_state(server)
    form = make_console_form(time.time() - 5)
    farm_key, shed_key = server.console_keys.values()
    responses = [
        server.anonymous_client.post(f"/data/farm/{shed_key}", data=form),
        server.anonymous_client.post(f"/data/nowhere/{shed_key}", data=form),
        server.anonymous_client.get(
            WUNDERGROUND_PATH, params=form | {"ID": "farm", "PASSWORD": shed_key}
        ),
        server.anonymous_client.get(WUNDERGROUND_PATH, params=form | {"ID": "farm"}),
    ]
    assert {response.status_code for response in responses} == {401}
    for invalid_fields in ({"dateutc": "2099-01-01 00:00:00"}, {"dateutc": "soon"}):
        assert (
            server.anonymous_client.post(
                f"/data/farm/{farm_key}", data=form | invalid_fields
            ).status_code
            == 400
        )
    assert read_saved_state(server) == initial_state
    assert (
        server.anonymous_client.post(
            f"/data/shed/{shed_key}/", data=form | {"dateutc": "now", "humidity": -9999}
        ).status_code
        == 200
    )
    assert server.owner_client.get("/api/sites/shed/now").json()["values"] == pytest.approx(
        {"temperature": 10, "wind": 7.24, "rain": 0}, abs=0.01
    )


def test_rejects_foreign_host_or_origin_despite_token(server):
    initial_state = read_saved_state(server)
    assert server.owner_client.get("/sites", headers={"Host": "rebound.example"}).status_code == 400
    for origin in ("http://other.example", "null", "http://127.0.0.1:1"):
        assert (
            server.owner_client.post(
                "/sites/farm/remove", data=FORM, headers={"Origin": origin}
            ).status_code
            == 403
        )
    assert read_saved_state(server) == initial_state
    assert server.owner_client.get("/sites", headers={"Host": "localhost:80"}).status_code == 200


def test_request_cannot_supply_file_path(server):
    site_directory = server.directory / "sites/shed"
    response = server.owner_client.post(
        "/sites/shed/files", files={"file": ("../../../stationcast.toml", b"a,b")}
    )
    assert response.headers["Location"] == "/sites/shed/files/stationcast.toml"
    assert (site_directory / "uploads/stationcast.toml").read_bytes() == b"a,b"
    for name in ("..%2Fsite.sqlite", "%2E%2E", "..%5C..%5C.token"):
        assert server.owner_client.get(f"/sites/shed/files/{name}/download").status_code == 404
    path_fields = {
        "watch": str(site_directory),
        "watch.path": str(site_directory),
        "guidance": str(site_directory),
        "place": "45, 15",
    }
    server.owner_client.post(
        "/sites/shed/settings", data={"name": "Shed", "timezone": "UTC"} | path_fields
    )
    site = SiteRepository(server.directory).load_settings().sites["shed"]
    assert (site.watch, site.guidance) == (None, "open-meteo")
    for option in ("template", "%74emplate", "KeyFile"):
        address = f"{server.base_url.replace('http', 'json')}/?{option}={site_directory}"
        response = server.owner_client.post("/sites/shed/alerts", data={"address": address})
        assert "stationcast.toml" in get_form_error(response)


def test_rejects_oversized_body(server):
    chunks = (b"a" * 50_000 for _ in range(3))
    assert (
        server.anonymous_client.post(
            f"/data/shed/{server.console_keys['shed']}", content=chunks
        ).status_code
        == 413
    )
    assert (
        server.owner_client.post(
            "/sites/farm/settings", content=b"a" * (MAX_BODY_BYTES + 1)
        ).status_code
        == 413
    )


def test_invalid_form_shows_error_and_saves_nothing(server):
    initial_state = read_saved_state(server)
    valid_form = {"name": "Farm", "timezone": "UTC"}
    for invalid_fields, expected_text in (
        ({"timezone": "Mars/Olympus"}, "Mars/Olympus"),
        ({"place": "95, 3"}, "95"),
        ({"guidance": "on"}, ""),  # guidance needs a location
        ({"questions": "any(snow > 0)"}, "character 5"),
    ):
        response = server.owner_client.post(
            "/sites/farm/settings", data=valid_form | invalid_fields
        )
        assert expected_text in get_form_error(response)
    response = server.owner_client.post(
        "/sites/farm/alerts", data={"event": "sum(rain)", "chance": 5}
    )
    assert "sum(rain)" in get_form_error(response)
    assert read_saved_state(server) == initial_state


def test_openapi_schema_lists_site_routes(server):
    paths = server.owner_client.get("/openapi.json").json()["paths"]
    assert {
        f"/api/sites/{{site}}/{subpath}" for subpath in ("forecast", "days", "events", "health")
    } < paths.keys()


def test_removed_site_keeps_its_uploads(server):
    site = server.add_site("Gone", make_ecowitt_export(day_count=2))
    assert server.owner_client.post(f"/sites/{site}/remove", data={"sure": "on"}).status_code == 303
    assert server.owner_client.get(f"/sites/{site}").status_code == 404
    assert list(server.directory.glob("removed/gone-*/uploads/export.csv"))
    assert not (server.directory / "stationcast.toml").stat().st_mode & 0o077
