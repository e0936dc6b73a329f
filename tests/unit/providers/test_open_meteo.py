"""Fetching, caching and rate limits, against a stub of Open-Meteo."""

import time
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from open_meteo_stub import DAY, HOUR, make_hourly_readings
from synthetic_data import get_forecast_values

import stationcast as sc
from stationcast.providers import http_client
from stationcast.utils.errors import (
    AmbiguousInputError,
    InvalidOptionError,
    MismatchError,
    UnavailableError,
)

MODEL = sc.Hybrid(lstm=False)
TWO_MODELS = "open-meteo:gfs_global,icon_global"
LOCATION = (45.5, 15.0)
ARCHIVE_TIME = int(pd.Timestamp("2025-03-01").timestamp())
FAULTS = {
    "limit": (429, '{"reason":"Daily API request limit exceeded.","error":true}'),
    "proxy": (502, "<html>Bad Gateway</html>"),
    "stream": (200, '{"hourly":{"time":["Unexpected error while streaming data'),
    "wrong hours": (200, '{"hourly":{"time":["2001-01-01T00:00"]}}'),
    "hang": (None, ""),
}


def make_recent_readings(days=30, until=0):
    now = time.time()
    return make_hourly_readings(now - days * DAY, now + until)


def compute_mean_error(forecast):
    rows = forecast.to_frame()
    truth = make_recent_readings(5, 9 * DAY).set_index("time")["temperature (°C)"]
    return np.abs(rows["mean"].to_numpy() - truth[rows.time.dt.tz_convert("UTC")]).mean()


def get_note_kinds(result):
    return {note.kind for note in result.notes}


def test_location_alone_gives_week_that_beats_raw_models(service, run_cli, tmp_path):
    make_recent_readings(60).to_csv(tmp_path / "s.csv", index=False)
    arguments = "--at", "45.5,15", "--guidance", TWO_MODELS, "--set", "lstm=false"
    outputs = "--out", tmp_path / "f.csv", "--report", tmp_path / "r.html"
    status, output, messages = run_cli("forecast", tmp_path / "s.csv", *arguments, *outputs)
    assert status == 0 and len(pd.read_csv(tmp_path / "f.csv")) == 168
    assert (
        "less error than the weather models" in " ".join(output.split())
        and "Open-Meteo" in messages
    )
    assert "temperature (°C) from temperature_2m" in messages
    page = (tmp_path / "r.html").read_text()
    assert 'href="https://open-meteo.com/"' in page and "Their bias by hour" in page
    assert {host for host, _ in service.requests} == {"api", "previous-runs-api"}


def test_sends_no_request_without_guidance_option(service):
    forecast = sc.forecast(sc.read(make_recent_readings(), at=LOCATION), MODEL, verify=False)
    assert not service.requests and "no_guidance" in get_note_kinds(forecast)


def test_saved_model_fetches_only_new_runs(service, tmp_path):
    observations = sc.read(make_recent_readings(), at=LOCATION)
    fitted = sc.fit(observations.cut(0, 690), MODEL, horizon=72, guidance=TWO_MODELS, verify=False)
    fitted.save(tmp_path / "m")
    service.requests.clear()
    forecast = sc.load(tmp_path / "m").update(observations).forecast()
    assert [host for host, _ in service.requests] == ["api", "api"]
    assert compute_mean_error(forecast) < 0.8 and "credit" in get_note_kinds(forecast)


def test_neither_uses_nor_caches_unpublished_runs(service, monkeypatch):
    observations = sc.read(make_recent_readings(), at=LOCATION)
    fitted = sc.fit(observations, MODEL, horizon=24, guidance=TWO_MODELS, verify=False)
    for runs in fitted.groups[0].guidance.past["station"]:
        assert runs.available_times.max() <= time.time() < runs.valid_times.max()
    service.requests.clear()
    later_time = time.time() + 7 * HOUR
    monkeypatch.setattr("time.time", lambda: later_time)
    fitted.update()
    past_queries = [query for host, query in service.requests if host == "previous-runs-api"]
    durations = [
        pd.Timestamp(query["end_date"]) - pd.Timestamp(query["start_date"])
        for query in past_queries
    ]
    assert len(past_queries) == 2 and max(durations) < pd.Timedelta("14D")


def run_archive_backtest(**options):
    observations = sc.read(
        make_hourly_readings(ARCHIVE_TIME - 30 * DAY, ARCHIVE_TIME + 4 * DAY), at=LOCATION
    )
    until = pd.Timestamp(ARCHIVE_TIME - DAY, unit="s")
    return sc.backtest(
        observations, MODEL, horizon=30, train_until=until, every=1, guidance=TWO_MODELS, **options
    )


def test_uses_no_run_before_publication(service, tmp_path, monkeypatch):
    unbiased = run_archive_backtest().to_frame()
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "another")
    service.bias_start_time = ARCHIVE_TIME
    differences = (
        (run_archive_backtest().to_frame()["mean"] - unbiased["mean"])
        .abs()
        .groupby(unbiased.origin)
        .max()
    )
    start = pd.Timestamp(ARCHIVE_TIME, unit="s", tz="UTC")
    assert differences[: start + pd.Timedelta("7h")].max() == 0
    assert differences[start + pd.Timedelta("9h") :].min() > 1


def test_backtest_requires_runs_and_reuses_cache(service):
    service.queued_faults = [None, *[FAULTS["proxy"]] * 3]
    with pytest.raises(UnavailableError):
        run_archive_backtest()
    service.requests.clear()
    first = run_archive_backtest()
    assert len(service.requests) == 1  # the cached part is not fetched again
    service.queued_faults = [FAULTS["proxy"]] * 9
    assert_allclose(get_forecast_values(run_archive_backtest()), get_forecast_values(first))
    scores = first.scores().set_index("model")
    assert scores.mae["guidance"] == pytest.approx(2, abs=0.3) and scores.mae["hybrid"] < 0.6
    assert scores.skill_guidance["hybrid"] == pytest.approx(
        1 - scores.mae["hybrid"] / scores.mae["guidance"]
    )


@pytest.mark.parametrize("fault", FAULTS)
def test_forecast_falls_back_during_outage(service, fault, monkeypatch):
    observations = sc.read(make_recent_readings(), at=LOCATION)
    monkeypatch.setattr(http_client, "TIMEOUT_SECONDS", 0.3 if fault == "hang" else 25)
    service.queued_faults = [FAULTS[fault]] * 20
    forecast = sc.forecast(observations, MODEL, horizon=48, guidance=TWO_MODELS, verify=False)
    assert "service_failed" in get_note_kinds(forecast) and len(service.requests) <= 3
    assert_allclose(
        get_forecast_values(forecast),
        get_forecast_values(sc.forecast(observations, MODEL, horizon=48, verify=False)),
    )


def test_uses_cache_in_outage_and_backfills_after_it(service):
    observations = sc.read(make_recent_readings(), at=LOCATION)
    service.queued_faults = [FAULTS["limit"]]
    unguided = sc.fit(observations, MODEL, horizon=48, guidance=TWO_MODELS, verify=False)
    assert "guidance_used" not in get_note_kinds(unguided.forecast())
    assert unguided.update().groups[0].pipeline.mos_model.training_days >= 29
    service.queued_faults = [FAULTS["limit"]]
    cached = sc.forecast(observations, MODEL, horizon=48, guidance=TWO_MODELS, verify=False)
    assert {"service_failed", "guidance_used"} <= get_note_kinds(cached) and compute_mean_error(
        cached
    ) < 0.8


def test_retries_transient_failure(service):
    service.queued_faults = [FAULTS["proxy"]]
    assert "service_failed" not in get_note_kinds(
        sc.forecast(
            sc.read(make_recent_readings(), at=LOCATION),
            MODEL,
            horizon=6,
            guidance=TWO_MODELS,
            verify=False,
        )
    )


def test_skips_empty_model_and_rejects_unknown_one(service):
    observations = sc.read(make_recent_readings(), at=LOCATION)
    options = {"horizon": 24, "verify": False}
    forecast = sc.forecast(observations, MODEL, guidance="open-meteo:empty,gfs_global", **options)
    assert "model_silent" in get_note_kinds(forecast) and compute_mean_error(forecast) < 0.8
    with pytest.raises(InvalidOptionError, match="unknown"):
        sc.forecast(observations, MODEL, guidance="open-meteo:unknown", **options)
    with pytest.raises(InvalidOptionError, match="at="):
        sc.forecast(sc.read(make_recent_readings()), MODEL, guidance=TWO_MODELS, **options)


def test_stops_fetching_at_archive_start(service):
    service.archive_start_time = ARCHIVE_TIME - 20 * DAY
    observations = sc.read(
        make_hourly_readings(ARCHIVE_TIME - 600 * DAY, ARCHIVE_TIME), at=LOCATION, step="1d"
    )
    sc.fit(observations, MODEL, guidance="open-meteo:gfs_global", verify=False)
    assert len(service.requests) == 2


def test_derives_daily_extremes_from_fetched_hours(service):
    hours = (
        make_hourly_readings(ARCHIVE_TIME - 80 * DAY, ARCHIVE_TIME)
        .set_index("time")["temperature (°C)"]
        .tz_convert("Etc/GMT-1")
    )
    days = (
        hours.resample("D").agg(["min", "max"])[1:-1].set_axis(["tmin (°C)", "tmax (°C)"], axis=1)
    )
    observations = sc.read(days.tz_localize(None).reset_index(), at=LOCATION)
    scores = (
        sc.backtest(observations, MODEL, horizon=3, guidance=TWO_MODELS).scores().set_index("model")
    )
    assert (scores.mae["hybrid"] < 0.7).all() and (scores.mae["record"] > 1.2).all()


@pytest.mark.parametrize(
    ("file_timezone", "expected_timezone"), [("UTC", "+00:00"), ("Europe/Zagreb", "Europe/Zagreb")]
)
def test_infers_timezone_from_location_and_diurnal_cycle(service, file_timezone, expected_timezone):
    june = ARCHIVE_TIME + 120 * DAY
    table = make_hourly_readings(june - 25 * DAY, june)
    table["time"] = table.time.dt.tz_convert(file_timezone).dt.tz_localize(None)
    fitted = sc.fit(
        sc.read(table, at="Testville"), MODEL, horizon=24, guidance=TWO_MODELS, verify=False
    )
    assert fitted.groups[0].guidance.inferred_timezones == {"station": expected_timezone}


def test_rejects_clock_that_contradicts_location(service):
    table = make_hourly_readings(ARCHIVE_TIME - 25 * DAY, ARCHIVE_TIME)
    table["time"] = table.time.dt.tz_localize(None) + pd.Timedelta("8h")
    with pytest.raises(AmbiguousInputError, match=r"\+08:00"):
        sc.fit(sc.read(table, at=LOCATION), MODEL, guidance=TWO_MODELS)
    with pytest.raises(MismatchError, match="8 hours"):
        sc.fit(sc.read(table, at=LOCATION, timezone="UTC"), MODEL, guidance=TWO_MODELS)


def test_geocodes_place_name_with_one_request(service):
    observations = sc.read(make_recent_readings(), at="Testville")
    assert observations.station().latitude == 45.5 and len(service.requests) == 1
    with pytest.raises(InvalidOptionError, match="Nowhere"):
        sc.read(make_recent_readings(), at="Nowhere")


@pytest.mark.parametrize("is_accepted", [True, False])
def test_sends_api_key_only_to_customer_hosts(service, run_cli, tmp_path, monkeypatch, is_accepted):
    monkeypatch.setenv("STATIONCAST_OPEN_METEO_KEY", "s3cr3t-key")
    service.api_key = "s3cr3t-key" if is_accepted else "another"
    make_recent_readings().to_csv(tmp_path / "s.csv", index=False)
    arguments = (
        "--at",
        "45.5,15",
        "--guidance",
        TWO_MODELS,
        "--horizon",
        6,
        "--set",
        "lstm=false",
        "--no-verify",
    )
    outputs = "--save", tmp_path / "m", "--report", tmp_path / "r.html"
    status, *streams = run_cli("forecast", tmp_path / "s.csv", *arguments, *outputs)
    assert status == 0 and ("could not be reached" in streams[1]) != is_accepted
    with zipfile.ZipFile(tmp_path / "m") as model:
        contents = [model.read(name) for name in model.namelist()]
    contents += [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert "s3cr3t" not in str([streams, service.requests]) and not any(
        b"s3cr3t" in content for content in contents
    )


def test_rate_limiter_enforces_free_limits(tmp_path, monkeypatch):
    clock = [1000 * DAY + 5.0]
    monkeypatch.setattr(http_client.time, "time", lambda: clock[0])
    monkeypatch.setattr(
        http_client.time, "sleep", lambda seconds: clock.append(clock.pop() + seconds)
    )
    minutes = []
    with pytest.raises(UnavailableError, match="5,000"):
        for _ in range(200):
            http_client.RateLimiter(tmp_path / "spent", {60: 600, HOUR: 5000}).acquire_quota(42)
            minutes.append(clock[0] // 60)
    assert len(minutes) == 5000 // 42 and pd.Series(minutes).value_counts().max() == 600 // 42


def test_announces_cost_of_many_stations(service, caplog):
    names = [f"S{index}" for index in range(9)]
    table = pd.concat(
        make_hourly_readings(ARCHIVE_TIME - 30 * DAY, ARCHIVE_TIME).assign(station=name)
        for name in names
    )
    sites = pd.DataFrame({"station": names, "latitude": 45 + np.arange(9) / 10, "longitude": 15})
    service.queued_faults = [FAULTS["limit"]]
    with pytest.raises(UnavailableError):
        sc.backtest(sc.read(table, sites=sites), MODEL, guidance=TWO_MODELS)
    assert "9 station(s) takes up to" in caplog.text
