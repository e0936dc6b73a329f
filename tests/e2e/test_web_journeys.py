"""A new user's workflows in a browser, against a real server and the Open-Meteo stub."""

import json
import time

import pytest
from open_meteo_stub import OpenMeteoStub, serve_stub
from site_server import (
    TIMEZONE,
    SiteServer,
    make_console_form,
    make_ecowitt_export,
    run_alert_receiver,
    wait_until,
)

SITE_NAME = "<img src=x onerror=window.ran=1> Farm"


@pytest.fixture
def server(tmp_path):
    with (
        serve_stub(OpenMeteoStub()) as address,
        SiteServer(tmp_path / "sites", address) as site_server,
    ):
        yield site_server


def open_page(browser, server, width, **options):
    page = browser.new_context(
        viewport={"width": width, "height": 800}, timezone_id=TIMEZONE, **options
    ).new_page()
    page.set_default_timeout(300_000)
    page.errors = []
    page.on("pageerror", lambda error: page.errors.append(error))
    page.on(
        "console",
        lambda message: page.errors.append(message.text) if message.type == "error" else None,
    )
    page.on(
        "request",
        lambda request: (
            None if request.url.startswith(server.base_url) else page.errors.append(request.url)
        ),
    )
    page.goto(server.login_url)
    return page


def measure_right_edge(page):
    return page.evaluate(
        "Math.max(...[...document.querySelectorAll('main *:not(svg *)')].map(e => "
        "e.getBoundingClientRect().right))"
    )


@pytest.mark.parametrize(("width", "scheme"), [(320, "dark"), (1200, "light")])
def test_upload_guided_forecast_console_and_alert_workflow(
    browser, server, tmp_path, width, scheme
):
    page = open_page(browser, server, width, color_scheme=scheme)
    assert "token" not in page.url
    page.click("text=Add your station")
    page.fill("[name=name]", SITE_NAME)
    page.fill("[name=place]", "Testville")
    page.check("[name=guidance]")
    # An older export would be headed "Last reading", not "Now", if the hour changed in mid-test.
    export = make_ecowitt_export(hours_ago=0)
    page.set_input_files(
        "[name=file]", {"name": "202506A.CSV", "mimeType": "text/csv", "buffer": export}
    )
    page.click("text=Go on")
    assert "precipitation, mm, from a counter" in page.inner_text("main")
    assert measure_right_edge(page) <= width
    page.get_by_label("What Wind(km/h) is").select_option("wind_gust:km/h")
    page.click("text=Use this file")
    page.wait_for_selector("text=Making the first forecast")
    page.wait_for_selector("#week")
    site_id = page.url.rpartition("/")[2]
    assert page.inner_text("h1") == SITE_NAME
    assert page.evaluate("window.ran") is None
    assert [heading.split(" ")[0] for heading in page.locator("h2").all_inner_texts()] == [
        "Now",
        "Tonight",
        "The",
        "The",
    ]
    assert page.locator(".week tbody tr").count() == 7
    assert "Gust km/h" in page.inner_text(".week")
    assert "readings and the weather models" in page.inner_text("footer")
    assert "Open-Meteo" in page.inner_text("footer")
    page.click("text=Hour by hour")
    assert page.locator("#hours tbody tr").count() == 48
    assert measure_right_edge(page) <= width
    assert (
        page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(13, 19, 27)"
    ) == (scheme == "dark")
    assert len(page.content().encode()) < 300_000

    page.click("nav >> text=Readings")
    path = page.locator("#ecowitt code").last.inner_text()
    assert measure_right_edge(page) <= width
    assert (
        server.anonymous_client.post(
            path, data=make_console_form(time.time(), 53.6, PASSKEY="A1B2")
        ).status_code
        == 200
    )
    page.click("nav >> text=Forecast")
    assert page.inner_text("#now .main-value").startswith("12.0")

    with run_alert_receiver() as (address, messages):
        page.click("nav >> text=Alerts")
        page.fill("[name=event]", "any(temp < 40, tonight)")
        page.fill("[name=address]", address)
        page.click("text=Save")
        wait_until(lambda: messages)
        page.click("text=Send a test")
        page.wait_for_selector("text=The test was sent")
        assert "secret-path" not in page.content()
        assert measure_right_edge(page) <= width
        server.stop_process()
        server.start_process().owner_client.post(f"/sites/{site_id}/refresh")
        server.wait_for_refresh(site_id)
    assert [message["title"].removeprefix(SITE_NAME) for message in messages] == [
        ": any(temp < 40, tonight)",
        ": test",
    ]
    log = (tmp_path / "log").read_text()
    assert not any(
        secret in log
        for secret in (server.token, path.rpartition("/")[2], "secret-path", "Traceback")
    )

    page.goto(f"{server.base_url}/sites/{site_id}")
    page.set_viewport_size({"width": 703, "height": 1000})  # A4 within its margins
    page.emulate_media(media="print")
    assert measure_right_edge(page) <= 703
    assert page.errors == []


def test_upload_review_asks_about_ambiguous_dates_and_units(browser, server):
    rows = "".join(f"03/01/2024 {hour}:00,{3 + hour / 4},{hour % 7}\n" for hour in range(24))
    page = open_page(browser, server, 390)
    page.goto(f"{server.base_url}/new")
    page.fill("[name=name]", "Shed")
    page.set_input_files(
        "[name=file]",
        {
            "name": "a.csv",
            "mimeType": "text/csv",
            "buffer": f"time,temp (°C),wind\n{rows}".encode(),
        },
    )
    page.click("text=Go on")
    for answer in ("Day, month, year", "mph"):
        assert page.locator("text=Use this file").count() == 0
        page.check(f"fieldset >> text={answer}")
        page.click("fieldset >> button")
    assert "from 2024-01-03 00:00" in page.inner_text("main")
    assert "wind speed, mph" in page.inner_text("main")
    page.click("text=Use this file")
    page.wait_for_selector("text=There is no forecast yet")
    assert "No readings for" in page.inner_text(".notice.error")
    assert page.errors == []


def test_sample_site_empty_site_and_overview_render(browser, server):
    page = open_page(browser, server, 390)
    page.click("text=Try the sample")
    page.wait_for_selector("#week")
    assert "days that have passed" in page.inner_text("main")
    assert "Heating degree days" in page.inner_text("main")
    site_id = server.add_site("Roof", guidance="on", units="imperial")
    server.wait_for_refresh(site_id)
    page.goto(f"{server.base_url}/sites/{site_id}")
    assert "This is the weather models' forecast" in page.inner_text(".notice")
    assert "°F" in page.inner_text("#tonight")
    assert "8 times in 10" not in page.inner_text("main")
    page.goto(server.base_url)
    assert page.locator(".card h2").all_inner_texts() == ["Seattle, a sample", "Roof"]
    assert page.errors == []


def test_kill_during_refresh_loses_no_readings(server):
    site_id = server.add_site("Farm", make_ecowitt_export(hours_ago=4))
    readings_page = server.owner_client.get(f"/sites/{site_id}/readings").text
    key = readings_page.partition(f"/data/{site_id}/")[2][:16]
    status_path = server.directory / "sites" / site_id / "status.json"
    start_time = int(time.time()) - 3 * 3600
    sent_times = []
    for stage in ("the first fit", "an update"):
        wait_until(
            lambda: (
                status_path.exists() and json.loads(status_path.read_text())["state"] == "working"
            )
        )
        for _ in range(60):
            sent_times.append(start_time + 60 * len(sent_times))
            form = make_console_form(sent_times[-1], ID=site_id, PASSWORD=key, action="updateraw")
            assert (
                server.anonymous_client.get(
                    "/weatherstation/updateweatherstation.php", params=form
                ).text
                == "success\n"
            )
        server.stop_process()
        server.start_process().owner_client.post(f"/sites/{site_id}/refresh")
        server.wait_for_refresh(site_id)
        assert json.loads(status_path.read_text())["state"] == "done", stage
        assert len(
            server.owner_client.get(f"/sites/{site_id}/console.csv").text.splitlines()
        ) == 1 + len(sent_times)
        assert len(server.owner_client.get(f"/api/sites/{site_id}/forecast").json()["steps"]) == 168
        server.owner_client.post(f"/sites/{site_id}/refresh")
    assert (
        server.owner_client.get(f"/sites/{site_id}/files/export.csv/download").content[:4]
        == b"Time"
    )
