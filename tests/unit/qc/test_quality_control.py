import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import compute_diurnal_cycle, make_weather_table, simulate_ar1

import stationcast as sc


def clean_variable(table, name, **options):
    return sc.clean(sc.read(table), **options).to_frame().query("variable == @name").reset_index()


@pytest.fixture
def hourly_table():
    return make_weather_table(1500, "h")


@pytest.mark.parametrize(("step", "size"), [("10min", 20), ("h", 20), ("D", 36)])
@pytest.mark.parametrize("sign", [1, -1])
def test_removes_single_spike_within_physical_range(step, size, sign):
    jump = sign * size
    table = make_weather_table(1500, step)
    truth = table.temperature[700]
    table.loc[700, "temperature"] += jump
    rows = clean_variable(table.rename(columns={"temperature": "air (°C)"}), "air (°C)")
    assert rows.flag[700] == "removed: spike, filled by interpolation"
    assert rows.observed[700] == pytest.approx(truth + jump)
    assert rows.value[700] == pytest.approx(truth, abs=3)
    assert rows.flag.str.startswith("removed").sum() == 1


@pytest.mark.parametrize("jump", [20, 60])
def test_forecast_ignores_spike_in_last_row(hourly_table, jump):
    spiked = hourly_table.assign(
        temperature=hourly_table.temperature + jump * (hourly_table.index == 1499)
    )
    expected, actual = (
        sc.forecast(sc.read(source), "arima", variables="temperature")
        for source in (hourly_table, spiked)
    )
    assert_allclose(actual.mean, expected.mean, atol=2.5)
    assert "spike" in " ".join(actual.notes)


@pytest.mark.parametrize(
    ("model", "seed"), [("var", 0), ("hybrid", 0), *(("arima", seed) for seed in range(12))]
)
def test_forecast_follows_cold_front(model, seed):
    table = make_weather_table(336, "h")[["time", "temperature", "pressure", "wind_speed"]]
    table["temperature"] = (
        12
        + compute_diurnal_cycle(table.time)
        + simulate_ar1(np.random.default_rng(seed), 336, 0.9, 0.2)
    )
    table.iloc[-3:, 1:] += np.array([[-9, 3, 10], [-14, 5, 9], [-14, 6, 8]])
    first = sc.forecast(sc.read(table), model).to_frame().iloc[0]
    assert first["mean"] - 12 - compute_diurnal_cycle([first.time])[0] == pytest.approx(-14, abs=5)
    assert first.q90 - first.q10 < 12


def test_keeps_extreme_weather(hourly_table):
    hourly_table.loc[200:, "temperature"] -= 17 * 0.98 ** np.arange(1300)  # a front
    hourly_table.loc[600:720, "temperature"] += 13  # a heatwave
    hourly_table.loc[800, "rain"], hourly_table.loc[810:1400, "rain"] = (
        110,
        0,
    )  # a downpour, a dry spell
    hourly_table.loc[900:1000, "wind_speed"], hourly_table.loc[1100:1200, "humidity"] = (
        0,
        100,
    )  # calm, fog
    polar = hourly_table.assign(
        temperature=hourly_table.temperature - 62, pressure=hourly_table.pressure - 390
    )
    for table in (hourly_table, polar):
        assert sc.clean(sc.read(table)).summary().removed.sum() == 0


def test_removes_impossible_values_and_clips_marginal_ones(hourly_table):
    hourly_table.loc[10, ["humidity", "rain", "pressure", "wind_direction"]] = 140, -3, 13.0, 400
    hourly_table.loc[20, "humidity"] = 102
    table = sc.clean(sc.read(hourly_table)).to_frame()
    assert table.flag.str.contains("outside the physical range").sum() == 4
    assert table.query("observed == 102").value.item() == 100


def test_removes_stuck_sensor_and_keeps_constant_column(hourly_table):
    hourly_table.loc[500:540, "temperature"] = hourly_table.temperature[500]
    rows = clean_variable(hourly_table, "temperature")
    assert rows.index[rows.flag.str.contains("stuck")].tolist() == list(range(501, 541))
    rows = clean_variable(hourly_table.assign(pressure=1000.0), "pressure")
    assert set(rows.flag) == {"suspect: constant column"} and set(rows.value) == {1000}


def test_flags_order_violations():
    table = make_weather_table(600)
    table = table.assign(
        tmin=table.temperature - 2, tmax=table.temperature + 2, dewpoint=table.temperature - 1
    )
    table.loc[100, "tmin"] += 9
    table.loc[200, "dewpoint"] += 2
    assert clean_variable(table, "tmin").flag[100].startswith("removed: inconsistent")
    assert clean_variable(table, "tmax").value[100] == table.tmax[100]
    assert clean_variable(table, "dewpoint").flag[200] == "suspect: inconsistent"


def test_keeps_suspect_value_by_default(hourly_table):
    hourly_table.loc[700, "temperature"] += 11
    kept_row, removed_row = (
        clean_variable(hourly_table, "temperature", remove_suspect=value).loc[700]
        for value in (False, True)
    )
    assert kept_row.flag.startswith("suspect") and kept_row.value == kept_row.observed
    assert (
        removed_row.flag.startswith("removed on request: sudden step")
        and removed_row.value < removed_row.observed - 7
    )


def test_imputation_methods_rank_by_error(hourly_table):
    gap, with_gap = slice(700, 748), hourly_table.copy()
    with_gap.loc[700:747, "temperature"] = np.nan
    rows = {
        method: clean_variable(with_gap, "temperature", fill=method)[gap]
        for method in ("linear", "interpolate", "regress", "auto", "none")
    }
    error = {
        method: np.sqrt(((frame.value - hourly_table.temperature[gap]) ** 2).mean())
        for method, frame in rows.items()
    }
    assert_allclose(rows["linear"].value, with_gap.temperature.interpolate()[gap])
    assert error["auto"] < 0.7 * error["interpolate"] < 0.7**2 * error["linear"]
    assert set(rows["regress"].flag) == {"missing, filled by regression"}
    assert rows["none"].value.isna().all() and set(rows["none"].flag) == {"missing"}


def test_imputes_outage_from_neighbour(hourly_table):
    other_table = hourly_table.assign(
        station="B",
        temperature=hourly_table.temperature + 3 + np.random.default_rng(0).normal(0, 0.3, 1500),
    )
    rows = clean_variable(
        pd.concat([hourly_table.assign(station="A").drop(range(600, 800)), other_table]),
        "temperature",
        stations="A",
    )
    assert np.abs(rows.value - hourly_table.temperature)[600:800].mean() < 0.5


def test_imputes_direction_across_north(hourly_table):
    hourly_table.loc[699:701, "wind_direction"] = 350, np.nan, 10
    for fill in ("auto", "linear"):
        assert (
            abs(
                (clean_variable(hourly_table, "wind_direction", fill=fill).value[700] + 180) % 360
                - 180
            )
            < 20
        )


@pytest.mark.parametrize(
    ("name", "shift"), [("tomorrow", -1), ("x", -1), ("x", -3), ("temp_lag", 1), ("x", 1)]
)
def test_excludes_shifted_copy(name, shift):
    table = make_weather_table(300)
    forecast = sc.forecast(
        sc.read(table.assign(**{name: table.temperature.shift(shift) * 2})), "var"
    )
    assert_allclose(forecast.mean, sc.forecast(sc.read(table), "var").mean)


def test_clean_command_writes_table(run_cli, hourly_table, tmp_path):
    hourly_table.drop(5).to_csv(tmp_path / "a.csv", index=False)
    status, out, err = run_cli(
        "clean", tmp_path / "a.csv", "--units", "imperial", "--out", tmp_path / "b.csv"
    )
    table = pd.read_csv(tmp_path / "b.csv")
    assert status == 0 and "filled" in out and "temperature, °C assumed" in err
    assert list(table) == ["station", "time", "variable", "unit", "observed", "value", "flag"]
    assert table.iloc[0][["unit", "value", "flag"]].tolist() == [
        "°F",
        pytest.approx(hourly_table.temperature[0] * 1.8 + 32),
        "ok",
    ]
    assert table.observed.isna().sum() == 6 and table.value.notna().all()


def test_does_not_impute_unobserved_season():
    table = make_weather_table(365)
    table.loc[120:300, "temperature"] = np.nan
    filled = sc.clean(sc.read(table)).to_frame().query("variable == 'temperature'").value.to_numpy()
    assert np.isnan(filled[165:255]).all() and not np.isnan(filled[120:130]).any()
