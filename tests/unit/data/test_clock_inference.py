"""Local time from the place, for timestamps that are local, UTC or stated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.data.clock_inference import describe_inferred_clocks, infer_station_clock
from stationcast.utils.errors import AmbiguousInputError

CALIFORNIA = (38.5, -122.5)
NIGHT_LOW = "min(temperature, tonight)"
LOCAL_ROWS = make_weather_table(24 * 40 + 16, "h", start="2021-01-01")[
    ["time", "temperature", "rain"]
]
UTC_ROWS = LOCAL_ROWS.assign(time=LOCAL_ROWS.time + pd.Timedelta("8h"))
STATED_UTC_ROWS = UTC_ROWS.assign(time=UTC_ROWS.time.dt.strftime("%Y-%m-%dT%H:%MZ"))


def fit_model(rows, **reading_options):
    return sc.fit(sc.read(rows, **reading_options), "arima", horizon=48, verify=False)


def get_night_start(forecast):
    return forecast.events(NIGHT_LOW).start[0].tz_localize(None)


@pytest.mark.parametrize(
    ("location", "expected_zone"),
    [
        (CALIFORNIA, "America/Los_Angeles"),
        ((-13.83, -171.77), "Pacific/Apia"),
        ((-14.28, -170.70), "Pacific/Pago_Pago"),
        ((30, -40), "Etc/GMT+3"),
    ],
)
def test_finds_timezone_from_coordinates(location, expected_zone):
    assert sc.Station("A", *location).resolve_timezone().zone == expected_zone
    assert sc.Station("A", *location, zone="Asia/Tokyo").resolve_timezone().zone == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("rows", "reading_options", "expected_start"),
    [
        (LOCAL_ROWS, {}, "2021-02-10 18:00"),
        (LOCAL_ROWS, {"at": CALIFORNIA}, "2021-02-10 18:00"),
        (UTC_ROWS, {"at": CALIFORNIA}, "2021-02-11 02:00"),
        (STATED_UTC_ROWS, {"at": CALIFORNIA}, "2021-02-11 02:00"),
        (STATED_UTC_ROWS, {"at": CALIFORNIA, "timezone": "Europe/Berlin"}, "2021-02-11 03:00"),
        (STATED_UTC_ROWS, {"timezone": "America/Los_Angeles"}, "2021-02-10 18:00"),
        (UTC_ROWS.assign(lat=38.5, lon=-122.5), {}, "2021-02-11 02:00"),
        (UTC_ROWS, {"sites": [sc.Station("station", *CALIFORNIA)]}, "2021-02-11 02:00"),
    ],
)
def test_resolves_tonight_locally_and_reports_file_times(rows, reading_options, expected_start):
    forecast = fit_model(rows, **reading_options).forecast()
    assert get_night_start(forecast) == pd.Timestamp(expected_start)
    assert forecast.daily().to_frame().time.min() == pd.Timestamp("2021-02-10")


def test_saved_model_uses_place_given_later(tmp_path):
    fit_model(UTC_ROWS).save(tmp_path / "model")
    forecast = sc.load(tmp_path / "model").update(at=CALIFORNIA).forecast()
    assert get_night_start(forecast) == pd.Timestamp("2021-02-11 02:00")


def test_partitions_use_each_stations_timezone(tmp_path):
    tokyo_rows = LOCAL_ROWS.assign(time=LOCAL_ROWS.time - pd.Timedelta("9h"))
    rows = pd.concat([UTC_ROWS[:-17].assign(station="A"), tokyo_rows.assign(station="B")])
    rows.to_parquet(tmp_path, partition_cols=["station"], index=False)
    sites = [sc.Station("A", *CALIFORNIA), sc.Station("B", 35.7, 139.7)]
    source = sc.Partitioned(tmp_path, options={"sites": sites})
    events = sc.forecast(source, "arima", horizon=48, verify=False).events(NIGHT_LOW)
    assert events.start.dt.hour.tolist() == [2, 9]


@pytest.mark.parametrize("rows", [UTC_ROWS, STATED_UTC_ROWS])
def test_asks_for_place_only_if_answer_depends_on_local_time(rows):
    forecast = fit_model(rows).forecast()
    assert len(forecast.events("min(temperature, 24h)")) == 1
    for event in NIGHT_LOW, "sum(rain, daily)", "sum(rain, since 1 February)", "hdd(2d)":
        with pytest.raises(AmbiguousInputError):
            forecast.events(event)
    with pytest.raises(AmbiguousInputError):
        forecast.daily()


@pytest.mark.parametrize(
    ("rows", "reading_options"),
    [
        (UTC_ROWS, {}),
        (STATED_UTC_ROWS, {}),
        (UTC_ROWS, {"timezone": "UTC"}),
        (LOCAL_ROWS, {"timezone": "America/Los_Angeles"}),
        (LOCAL_ROWS[["time", "rain"]], {"timezone": "America/Los_Angeles"}),
        (LOCAL_ROWS[["time", "rain"]], {"timezone": "-08:00"}),
    ],
)
def test_rejects_longitude_with_wrong_sign(rows, reading_options):
    forecast = fit_model(rows, at=(38.5, 122.5), **reading_options).forecast()
    with pytest.raises(AmbiguousInputError) as raised:
        forecast.events("sum(rain, tonight)")
    assert "west and south are negative" in raised.value.note.advice


@pytest.mark.parametrize(
    ("location", "timezone"), [((53.4, 8.0), "Europe/Dublin"), ((33.86, 151.2), "Australia/Sydney")]
)
def test_rejects_sign_error_that_moves_clock_by_one_hour(location, timezone):
    with pytest.raises(AmbiguousInputError, match=timezone):
        infer_station_clock(sc.read(LOCAL_ROWS, at=location, timezone=timezone), "station")


def test_accepts_other_regions_clock_if_sites_state_station_zone():
    sites = [sc.Station("station", *CALIFORNIA, zone="America/Los_Angeles")]
    observations = sc.read(STATED_UTC_ROWS[["time", "rain"]], sites=sites, timezone="Europe/Berlin")
    assert infer_station_clock(observations, "station").shift_seconds == -9 * 3600


def test_infers_clock_from_humidity_alone():
    rows = UTC_ROWS[["time"]].assign(humidity=70 - 2 * UTC_ROWS.temperature)
    assert infer_station_clock(sc.read(rows, at=CALIFORNIA), "station").inferred_offset == 0
    with pytest.raises(AmbiguousInputError, match="humidity"):
        infer_station_clock(sc.read(rows, timezone="UTC"), "station")


@pytest.mark.parametrize(("location", "expected_count"), [(None, 1), (CALIFORNIA, 0)])
def test_notes_utc_days_without_location_or_cycle(location, expected_count):
    clock = infer_station_clock(sc.read(STATED_UTC_ROWS[["time", "rain"]], at=location), "station")
    assert sum("UTC" in note for note in describe_inferred_clocks([clock])) == expected_count


def test_backtest_infers_clock_from_training_rows_only():
    shifted_rows = UTC_ROWS.copy()
    shifted_rows.loc[300:, "temperature"] = np.roll(UTC_ROWS.temperature, -8)[300:]
    result = sc.backtest(
        sc.read(shifted_rows, at=CALIFORNIA), "arima", horizon=48, every=240, baselines=False,
        train_until=UTC_ROWS.time[299],
    )  # fmt: skip
    assert set(result.events(NIGHT_LOW).start.dt.hour) == {2}


@pytest.mark.parametrize("rows", [UTC_ROWS, STATED_UTC_ROWS])
def test_resamples_to_local_days(rows):
    expected = sc.read(LOCAL_ROWS, step="1d")
    actual = sc.read(rows, step="1d", at=CALIFORNIA)
    assert_allclose(actual.values, expected.values)
    with pytest.raises(AmbiguousInputError):
        fit_model(rows, step="1d")


@pytest.mark.parametrize("rows", [UTC_ROWS, STATED_UTC_ROWS])
def test_cleans_on_file_dates_and_notes_non_local_clock(rows):
    observations = sc.read(rows, step="1d")
    expected = UTC_ROWS.set_index("time").temperature["2021-01-05":"2021-01-05"].mean()
    table = sc.clean(observations).to_frame().set_index(["variable", "time"])
    assert table.value["temperature", "2021-01-05"] == pytest.approx(expected)
    assert "clock_not_local" in [note.kind for note in observations.notes]


@pytest.mark.parametrize("rows", [UTC_ROWS, STATED_UTC_ROWS])
@pytest.mark.parametrize("step", [None, "1d"])
def test_daily_model_keeps_local_days_on_update(rows, step):
    fitted = sc.fit(sc.read(rows[:-50], step="1d", at=CALIFORNIA), "arima", verify=False)
    updated = fitted.update(sc.read(rows[-66:], like=fitted, step=step))
    expected = sc.read(LOCAL_ROWS, step="1d")
    assert_allclose(updated.groups[0].observations.values, expected.values)


def test_command_names_inferred_clock_and_prints_local_hours(run_cli, tmp_path):
    UTC_ROWS.to_csv(tmp_path / "a.csv", index=False)
    arguments = "forecast", tmp_path / "a.csv", "--model", "arima", "--event", NIGHT_LOW
    status, _, messages = run_cli(*arguments)
    assert status == 2 and "--at" in messages
    status, output, messages = run_cli(*arguments, "--no-verify", "--at", "38.5,-122.5")
    assert status == 0 and "America/Los_Angeles" in messages
    assert "Wed 10 Feb 18:00 to Thu 11 Feb 08:00" in output


def test_command_says_that_night_is_in_utc(run_cli, tmp_path):
    STATED_UTC_ROWS[["time", "rain"]].to_csv(tmp_path / "a.csv", index=False)
    options = "--model", "climatology", "--no-verify", "--event", "sum(rain, tonight)"
    status, _, messages = run_cli("forecast", tmp_path / "a.csv", *options)
    assert status == 0 and "in UTC" in " ".join(messages.split())
