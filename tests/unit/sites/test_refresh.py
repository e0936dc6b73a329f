"""`stationcast refresh` over simulated time."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from open_meteo_stub import make_hourly_readings
from site_server import TIMEZONE, make_console_form, make_ecowitt_export, run_alert_receiver
from synthetic_data import make_weather_table

from stationcast.sites.alerts import check_event
from stationcast.sites.config import Site
from stationcast.sites.database import open_database
from stationcast.sites.delivery import deliver_messages
from stationcast.sites.repository import SiteRepository
from stationcast.sites.snapshot import Outcome, Snapshot, Status, load_state
from stationcast.sites.sources import console
from stationcast.sites.sources.merge import load_site_observations
from stationcast.web.charts import build_verification_chart
from stationcast.web.formatting import build_notices

HOUR = 3600
DAY = 86_400
NOON = time.time() // DAY * DAY - 5 * DAY + 12.2 * HOUR


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    site_repository = SiteRepository(tmp_path / "sites")
    site_repository.initialize_directory()
    return site_repository


@pytest.fixture
def refresh_at(repository, run_cli, monkeypatch):
    """Return a function that writes the watched file, unless `is_silent`, and refreshes."""

    def run_refresh(seconds, is_silent=False, cooling=0):
        if not is_silent:
            table = make_hourly_readings(NOON - 14 * DAY, seconds)
            table["temperature (°C)"] -= cooling
            table.to_csv(repository.path / "feed.csv", index=False)
        with monkeypatch.context() as patch:
            patch.setattr("time.time", lambda: seconds)
            status, _, stderr = run_cli("refresh", repository.path)
        return status, stderr, load_state(Snapshot, repository.ensure_site_directory("farm"))

    return run_refresh


def add_site(repository, name="Farm", **settings):
    return repository.add_site(
        Site(name=name, timezone=TIMEZONE, latitude=45.5, longitude=15, **settings)
    )


def get_notice_headings(snapshot, now):
    return [
        notice.heading
        for notice in build_notices(snapshot, None, snapshot.latest, now, is_owner=True)
    ]


def test_track_record_scores_forecasts_as_issued(repository, refresh_at, service):
    add_site(repository, watch={"path": "feed.csv"}, guidance="open-meteo:one")
    first = refresh_at(NOON)[2]
    assert first.hours.basis == "station and weather models" and not first.track.scores
    track = refresh_at(NOON + 30 * HOUR)[2].track
    issued = pd.Series(
        {step.time: step.values["temperature"].mean for step in first.hours.steps[1:25]}
    )
    observed = make_hourly_readings(NOON, NOON + 2 * DAY).set_index("time").iloc[:, 0][issued.index]
    assert [(score.day, score.count) for score in track.scores] == [(1, 24), (2, 5)]
    assert track.scores[0].error == pytest.approx((issued - observed).abs().mean(), abs=0.1)
    assert track.scores[0].raw_error == pytest.approx(2, abs=0.5)  # the stub's bias


def test_forecast_continues_through_station_and_service_outages(repository, refresh_at, service):
    add_site(repository, watch={"path": "feed.csv"}, guidance="open-meteo:one")
    assert get_notice_headings(refresh_at(NOON)[2], NOON) == []
    service.queued_faults = [(500, "down")] * 20
    later = NOON + 9 * HOUR
    snapshot = refresh_at(later, is_silent=True)[2]
    assert get_notice_headings(snapshot, later) == [
        "No readings for 9 hours",
        "The weather models cannot be reached",
    ]
    assert 0 < snapshot.hours.steps[0].time.timestamp() - later <= HOUR


def test_alert_is_retried_and_sent_once_per_episode(repository, refresh_at):
    with run_alert_receiver(failure_count=1) as (address, received_messages):
        alerts = [{"preset": "frost"}, {"preset": "heat"}, {"preset": "silent"}]
        add_site(repository, watch={"path": "feed.csv"}, alerts=alerts, notify=[address])
        status, stderr, _ = refresh_at(NOON, cooling=25)
        assert (
            (status, received_messages) == (1, [])
            and "tried again" in stderr
            and "secret" not in stderr
        )
        deliver_messages(
            repository.ensure_site_directory("farm"),
            repository.load_settings().get_site("farm"),
            NOON + 30,
        )
        assert received_messages == []
        for hours in (1, 2, 9):
            assert refresh_at(NOON + hours * HOUR, cooling=25)[0] == 0
        assert [message["title"] for message in received_messages] == ["Farm: frost"]
        for hours in (24, 25):
            refresh_at(NOON + hours * HOUR, is_silent=True)
    assert [message["title"] for message in received_messages] == [
        "Farm: frost",
        "Farm: frost",
        "Farm: silent station",
    ]
    assert (
        b"secret-path"
        not in (repository.ensure_site_directory("farm") / "site.sqlite").read_bytes()
    )


def test_site_failure_is_isolated(repository, refresh_at):
    add_site(repository, "Lost", watch={"path": "absent.csv"})
    (repository.ensure_site_directory(add_site(repository, "Damaged")) / "site.sqlite").write_bytes(
        b"not a database" * 100
    )
    with (repository.path / "stationcast.toml").open("a") as file:
        file.write('\n[sites.typo]  # mine\nname = "Typo"\ntimezone = "UTC"\nlattitude = 3\n')
    add_site(repository, watch={"path": "feed.csv"})
    status, stderr, snapshot = refresh_at(NOON)
    assert status == 1 and len(snapshot.days.steps) == 7
    assert "lost: absent.csv was not read" in stderr and "lattitude" in stderr.lower()
    assert load_state(Status, repository.ensure_site_directory("damaged")).state == "failed"
    assert "[sites.typo]  # mine" in (repository.path / "stationcast.toml").read_text()
    (repository.ensure_site_directory("farm") / "model.stationcast").write_bytes(b"cut short")
    assert refresh_at(NOON + HOUR)[2].hours.origin > snapshot.hours.origin


def test_console_continues_file_in_other_units(repository, run_cli):
    site_directory = repository.ensure_site_directory(
        add_site(repository, files=[{"name": "a.csv"}])
    )
    (site_directory / "uploads/a.csv").write_bytes(make_ecowitt_export(day_count=3, hours_ago=30))
    start = time.time() // DAY * DAY - DAY + 2 * HOUR
    for first, stop in ((0, 150), (150, 200), (200, 241)):  # refreshes fall within hours
        for minute in range(first, stop):
            form = make_console_form(
                start + 60 * minute, 50 + 9 * (minute == 100), dailyrainin=minute // 30 / 10
            )
            with open_database(site_directory) as connection:
                console.add_reading(
                    connection, {key: str(text) for key, text in form.items()}, time.time()
                )
        assert run_cli("refresh", repository.path)[0] == 0
    table = (
        load_site_observations(site_directory, repository.load_settings().get_site("farm"))
        .to_frame()
        .set_index("time")
    )
    hours = table[pd.Timestamp(start + 2 * HOUR, unit="s", tz="UTC") :][:3]
    np.testing.assert_allclose(hours[["rain", "wind"]], [[5.08, 2.012]] * 3, atol=0.001)
    assert hours["max temperature"].iloc[0] > 10.5 and hours["temperature"].iloc[1] == 10
    assert table["temperature"].count() > 70


def test_rows_persist_after_watched_weewx_database_is_replaced(repository, run_cli):
    site_directory, path = (
        repository.ensure_site_directory(add_site(repository, watch={"path": "weewx.sdb"})),
        repository.path / "weewx.sdb",
    )
    start = int(time.time() // HOUR * HOUR) - 3 * DAY
    for day in range(2):
        path.unlink(missing_ok=True)
        times = start + day * DAY + 300 * np.arange(1, 289)
        table = pd.DataFrame(
            {"dateTime": times, "usUnits": 1, "interval": 5, "outTemp": 59 + np.sin(times / 9000)}
        )
        with closing(sqlite3.connect(path)) as connection:
            table.to_sql("archive", connection, index=False)
        assert run_cli("refresh", repository.path)[0] == 0
    temperatures = (
        load_site_observations(site_directory, repository.load_settings().get_site("farm"))
        .to_frame()
        .temperature
    )
    assert temperatures.count() == 48 and temperatures.mean() == pytest.approx(15, abs=0.1)


def test_invalid_settings_file_reports_line(repository, run_cli):
    (repository.path / "stationcast.toml").write_text("[sites.farm\n")
    status, _, stderr = run_cli("refresh", repository.path)
    assert status == 2 and "line 1" in stderr
    assert run_cli("refresh", repository.path / "elsewhere")[0] == 2


def test_documented_settings_are_valid(repository):
    manual = (Path(__file__).parents[3] / "docs/sites.md").read_text(encoding="utf-8")
    (repository.path / "stationcast.toml").write_text(
        manual.partition("```toml")[2].partition("```")[0]
    )
    site = repository.load_settings().get_site("orchard")
    for text in [*site.questions, site.alerts[1].event]:
        check_event(text, site, time.time(), is_alert=False)


def send_console_reading(site_directory, seconds, **fields):
    form = {
        key: str(text)
        for key, text in make_console_form(seconds, **fields).items()
        if text is not None
    }
    with open_database(site_directory) as connection:
        console.add_reading(connection, form, time.time())


def test_outage_keeps_rain_and_pressure_alone_triggers_silence_alert(repository, run_cli):
    with run_alert_receiver() as (address, received_messages):
        site_directory = repository.ensure_site_directory(
            add_site(repository, alerts=[{"preset": "silent"}], notify=[address])
        )
        start = time.time() // DAY * DAY - DAY + 2 * HOUR
        for minute in (*range(0, 130, 5), *range(230, 365, 5)):
            send_console_reading(
                site_directory, start + 60 * minute, dailyrainin=0.6 * (minute > 200)
            )
        send_console_reading(
            site_directory,
            time.time(),
            fahrenheit=None,
            humidity=None,
            windspeedmph=None,
            dailyrainin=None,
            baromrelin=30,
        )
        assert run_cli("refresh", repository.path)[0] == 0
    assert [message["title"] for message in received_messages] == ["Farm: silent station"]
    observations = load_site_observations(
        site_directory, repository.load_settings().get_site("farm")
    )
    assert np.nansum(observations.values[0, :, observations.names.index("rain")]) == pytest.approx(
        15.24
    )
    assert observations.to_frame().rain.sum() == 0  # the total is no single hour's reading


def test_timezone_change_rereads_watched_file(repository, run_cli):
    table = make_hourly_readings(NOON - 3 * DAY, NOON)
    table.assign(time=table.time.dt.tz_localize(None)).to_csv(
        repository.path / "feed.csv", index=False
    )
    site_directory = repository.ensure_site_directory(
        add_site(repository, watch={"path": "feed.csv"})
    )
    for timezone in ("UTC", "Asia/Tokyo"):
        site = repository.update_site("farm", lambda _, timezone=timezone: {"timezone": timezone})
        run_cli("refresh", repository.path)
        assert load_site_observations(site_directory, site).grid.length == len(table)


def test_daily_site_with_new_console_forecasts_and_reports_invalid_alerts(repository, run_cli):
    days = make_weather_table(60, start=pd.Timestamp.now().floor("D") - pd.Timedelta("60D"))
    days.assign(tmin=days.temperature - 4)[["time", "tmin"]].to_csv(
        repository.path / "days.csv", index=False
    )
    alerts = [{"preset": "frost"}, {"preset": "wind"}, {"event": "min(min temperature)"}]
    site_directory = repository.ensure_site_directory(
        add_site(repository, watch={"path": "days.csv"}, alerts=alerts)
    )
    for minute in range(0, 180, 5):
        send_console_reading(site_directory, time.time() - 60 * minute)
    status, _, stderr = run_cli("refresh", repository.path)
    snapshot = load_state(Snapshot, site_directory)
    assert len(snapshot.days.steps) == 7 and snapshot.latest.values["temperature"] == 10
    assert status == 1 and len(snapshot.idle_alerts) == stderr.count("cannot work") == 2


def test_verification_chart_labels_days_and_breaks_at_gap():
    times = pd.date_range("2025-03-27 20:00", periods=7 * 24, freq="h", tz=TIMEZONE)
    outcomes = [
        Outcome(time=time.isoformat(), median=5, q10=3, q90=7, raw=4, observed=6)
        for time in times.delete(slice(70, 110))
    ]
    chart = build_verification_chart(outcomes, "°C")
    assert [day.text for day in chart.day_labels if day.text] == ["Fri 28", "Sun 30", "Tue 1"]
    assert len(chart.day_labels) == 8 and dict(chart.panels[0].paths)["line"].count("M") == 2
