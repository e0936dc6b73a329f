"""Daily values, clock windows, durations, totals and best windows, checked against sample paths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table

import stationcast as sc

ORIGIN_TIME = "2021-02-20 09:00"


@pytest.fixture(scope="module")
def table():
    return make_weather_table(24 * 60, "h").set_index("time")


@pytest.fixture(scope="module")
def forecast(table):
    return sc.forecast(sc.read(table[:ORIGIN_TIME]), "arima", daily=True, verify=False)


@pytest.fixture(scope="module")
def paths_by_variable(table, forecast):
    """By variable name, time × path: the readings, followed by the forecast's sample paths."""
    times = forecast.grid.to_timestamps(forecast.target_rows)

    def build_paths(variable_index, name):
        past = pd.DataFrame(
            np.tile(table.loc[:ORIGIN_TIME, [name]], 500), table[:ORIGIN_TIME].index
        )
        return pd.concat(
            [past, pd.DataFrame(forecast.samples()[0, 0, :, :, variable_index].T, times)]
        )

    return {
        name: build_paths(variable_index, name)
        for variable_index, name in enumerate(forecast.names)
    }


def assert_summary_matches(row, values):
    assert_allclose(
        [row["mean"], row.q10, row.q90],
        [np.mean(values), *np.quantile(values, [0.1, 0.9])],
        atol=1e-9,
    )


def test_daily_forecast_starts_today_and_includes_past_readings(forecast, paths_by_variable):
    days = forecast.daily().to_frame(details=True).set_index(["variable", "time"])
    assert days.loc["rain"].index.tolist() == pd.date_range("2021-02-20", periods=7).tolist()
    assert set(days.origin) == {pd.Timestamp(ORIGIN_TIME)}
    for date in ("2021-02-20", "2021-02-26"):
        assert_summary_matches(
            days.loc["min temperature", date], paths_by_variable["temperature"].loc[date].min()
        )
        assert_summary_matches(
            days.loc["max temperature", date], paths_by_variable["temperature"].loc[date].max()
        )
        rain = paths_by_variable["rain"].shift(-1).loc[date].sum()
        assert_allclose(
            days.loc["rain", date][["mean", "chance"]].tolist(), [rain.mean(), (rain > 0).mean()]
        )


def test_clock_window_is_evaluated_for_each_complete_night(forecast, paths_by_variable):
    nights = forecast.events("any(temp<0, 18:00-08:00)")
    assert nights.start.tolist() == pd.date_range("2021-02-20 18:00", periods=7).tolist()
    assert set(nights.end - nights.start) == {pd.Timedelta("14h")}
    night = paths_by_variable["temperature"]["2021-02-21 18:00":"2021-02-22 08:00"]
    assert 0 < nights.probability[1] == (night < 0).any().mean() < 1
    assert_summary_matches(
        forecast.events("min(temp, tonight)").iloc[0],
        paths_by_variable["temperature"]["2021-02-20 18:00":"2021-02-21 08:00"].min(),
    )
    in_progress = forecast.events("sum(rain, 06:00-12:00)").iloc[0]
    assert_summary_matches(
        in_progress, paths_by_variable["rain"]["2021-02-20 07:00":"2021-02-20 12:00"].sum()
    )


def test_durations_and_arithmetic_match_sample_paths(forecast, paths_by_variable):
    cold_mask = paths_by_variable["temperature"]["2021-02-20 10:00":"2021-02-22 09:00"] < 4
    assert_summary_matches(forecast.events("hours(temp<4, 48h)").iloc[0], cold_mask.sum())
    spell_lengths = [
        max(map(len, "".join(".x"[is_cold] for is_cold in path).split(".")))
        for path in cold_mask.to_numpy().T.tolist()
    ]
    assert_summary_matches(forecast.events("longest(temp<4, 2d)").iloc[0], spell_lengths)
    assert (
        forecast.events("hours(temp<4, 2d) >= 15h").probability[0] == (cold_mask.sum() >= 15).mean()
    )
    combined = (2 * paths_by_variable["temperature"] - paths_by_variable["wind_speed"] / 2)[
        "2021-02-20 10:00":
    ]
    assert_summary_matches(forecast.events("max(2*temp - wind/2)").iloc[0], combined.max())
    assert forecast.events("all(not temp<4, 2d)").probability[0] == (~cold_mask).all().mean()


def test_best_selects_most_probable_window(forecast, paths_by_variable):
    is_suitable = ((paths_by_variable["rain"] == 0) & (paths_by_variable["wind_speed"] < 3))[
        "2021-02-20 10:00":
    ]
    probabilities = (is_suitable.rolling(4).sum() == 4).mean(axis=1)
    (best,) = forecast.events("best(rain==0 and wind<3, 4h)").itertuples()
    assert (best.end, best.probability) == (probabilities.idxmax(), probabilities.max())
    assert best.end - best.start == pd.Timedelta("4h")
    by_day = forecast.events("best(rain==0 and wind<3, 4h, 06:00-20:00)")
    assert by_day.end[1] == probabilities["2021-02-21 10:00":"2021-02-21 20:00"].idxmax()


@pytest.mark.parametrize("date", ["2021-01-15", "15 January", "Jan 15", "15 jan 2021"])
def test_total_since_date_adds_forecast_to_readings(forecast, paths_by_variable, date):
    past_total, overall_total = (
        row for _, row in forecast.events(f"sum(rain, since {date})").iterrows()
    )
    rain = paths_by_variable["rain"]["2021-01-15 01:00":]
    assert_summary_matches(past_total, rain[:ORIGIN_TIME].sum())
    assert_summary_matches(overall_total, rain.sum())
    assert (past_total.end, past_total.filled) == (pd.Timestamp(ORIGIN_TIME), 0)


def test_total_since_date_imputes_gaps_and_reports_fraction(table):
    table_with_gap = table[:ORIGIN_TIME].copy()
    table_with_gap.loc["2021-02-01":"2021-02-02", "temperature"] = np.nan
    answers = [
        sc.forecast(sc.read(input_table), "arima", daily=True, verify=False)
        .events("hdd(since 21 January)")
        .iloc[0]
        for input_table in (table[:ORIGIN_TIME], table_with_gap)
    ]
    assert answers[1].filled == pytest.approx(2 / 30.4, abs=0.002)
    assert answers[1]["mean"] == pytest.approx(answers[0]["mean"], rel=0.02)


def test_subhourly_extremes_are_preserved_by_update(tmp_path):
    table = make_weather_table(288 * 30, "5min")[["time", "temperature"]].set_index("time")
    table.loc["2021-01-30 04:35", "temperature"] = lowest = (
        table.temperature["2021-01-30":].min() - 5
    )
    sc.fit(sc.read(table[:"2021-01-29 12:00"]), "arima", daily=True, verify=False).save(
        tmp_path / "m"
    )
    forecast = (
        sc.load(tmp_path / "m")
        .update(sc.read(table["2021-01-29 11:05":"2021-01-30 21:00"]))
        .forecast()
    )
    assert (forecast.grid.step, forecast.names) == (3600, ("temperature",))
    days = forecast.daily().to_frame().query("variable == 'min temperature'")
    assert days.q90.iloc[0] == lowest
    assert forecast.events(f"any(temp<={lowest}, 00:00-24:00)").probability[0] == 1
    assert days["mean"].iloc[1] < forecast.samples()[0, 0, :, 2:26, 0].min(axis=1).mean() - 1


def test_clock_window_uses_local_time_for_utc_input():
    table = make_weather_table(24 * 30, "h", start="2021-06-01").assign(station="A")
    table["time"] = table.time.dt.tz_localize("UTC")
    sites = [sc.Station("A", 52, 13, zone="Europe/Berlin")]
    forecast = sc.forecast(sc.read(table, sites=sites), "persistence", daily=True, verify=False)
    assert set(
        forecast.events("min(temp, 18:00-08:00)").start.dt.tz_convert("Europe/Berlin").dt.hour
    ) == {18}


def test_window_past_horizon_raises_error_with_position(table):
    forecast = sc.forecast(sc.read(table[:ORIGIN_TIME]), "persistence", horizon=3, verify=False)
    with pytest.raises(sc.InputError, match="character 11") as raised:
        forecast.events("min(temp, tonight)")
    assert raised.value.kind == "bad_option"


def test_cli_extends_horizon_for_tonight(run_cli, tmp_path):
    make_weather_table(288 * 20 + 100, "5min").to_csv(tmp_path / "a.csv", index=False)
    arguments = "forecast", tmp_path / "a.csv", "--model", "arima", "--no-verify"
    status, stdout, _ = run_cli(*arguments, "--event", "any(temp<0, tonight)")
    assert status == 0
    assert "Thu 21 Jan 18:00 to Fri 22 Jan 08:00" in stdout
    assert run_cli(*arguments, "--daily", "--horizon", 3, "--out", tmp_path / "days.csv")[0] == 0
    assert pd.read_csv(tmp_path / "days.csv").groupby("variable").lead.max().eq(3).all()


def test_daily_backtest_ignores_data_after_origin(table):
    altered_table = table.copy()
    altered_table.loc["2021-02-20 10:00":, "temperature"] += 7
    days = [
        sc.backtest(
            sc.read(input_table),
            "arima",
            variables="temperature",
            daily=True,
            horizon=2,
            train_until=ORIGIN_TIME,
            every=50,
        ).daily()
        for input_table in (table, altered_table)
    ]
    assert_allclose(
        days[0].primary_forecast.quantile_values[:, 0],
        days[1].primary_forecast.quantile_values[:, 0],
    )
    assert days[0].observed[0, 0, 0, 1] == table.temperature["2021-02-20"].max()


@pytest.mark.parametrize(
    ("file", "variables"),
    [("beijing.csv.gz", "temperature,rain"), ("budva.csv.gz", "temperature,rain,gust")],
)
def test_daily_intervals_have_nominal_coverage_on_real_data(shared_directory, file, variables):
    result = sc.backtest(
        sc.read(shared_directory / "data" / file),
        variables=variables,
        daily=True,
        max_origin_count=100,
        baselines=False,
    )
    assert result.daily().scores().pit80.between(0.73, 0.87).all()


def test_window_with_missing_past_readings_starts_at_origin(table):
    table_with_gap = table[:ORIGIN_TIME].copy()
    table_with_gap.loc["2021-02-20 00:00":, "temperature"] = np.nan
    answer = (
        sc.forecast(sc.read(table_with_gap), "arima", verify=False)
        .events("hours(temp>-50, 02:00-20:00)")
        .iloc[0]
    )
    # The forecast covers the 11 steps from 10:00 to 20:00.
    assert (answer.start, answer["mean"]) == (pd.Timestamp(ORIGIN_TIME), 11)


def test_daily_temperature_alias_resolves_to_minimum_or_maximum():
    temperature = make_weather_table(300)[["time", "temperature"]].set_index("time").temperature
    table = pd.DataFrame(
        {
            "tmin": temperature - 4 + np.sin(temperature),
            "tmax": temperature + 4 + np.cos(temperature),
            "tavg": temperature,
        }
    )
    forecast = sc.forecast(sc.read(table), "arima", verify=False)
    threshold = round(forecast.mean[0, 0, 0, 2])
    probabilities = forecast.events(
        *(
            f"any({name}, 3d)"
            for name in (
                f"temp<{threshold - 4}",
                f"tmin<{threshold - 4}",
                f"temp>{threshold + 4}",
                f"tmax>{threshold + 4}",
            )
        )
    ).probability
    assert probabilities[0] == probabilities[1] > 0.1
    assert probabilities[2] == probabilities[3] > 0.1


def test_total_omits_station_without_sensor():
    tables = [
        make_weather_table(200, seed=seed).assign(station=name) for seed, name in enumerate("AB")
    ]
    forecast = sc.forecast(
        sc.read(pd.concat([tables[0], tables[1].drop(columns="rain")])), "arima", verify=False
    )
    assert set(forecast.events("sum(rain, since 1 March)").station) == {"A"}
