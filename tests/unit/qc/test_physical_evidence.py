"""Surprising weather is kept, physical faults are removed, and every change is reported."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc
from stationcast.data.flags import Flag
from stationcast.qc.quality_control import QualityControl


def apply_causal_tests(table):
    observations = sc.read(table)
    return QualityControl.fit(observations, remove_suspect=False).apply_causal(observations)


def test_does_not_offset_cold_wave():
    table = make_weather_table(130, start="2021-07-10")[["time", "temperature"]]
    table.loc[122:, "temperature"] -= 25
    result = apply_causal_tests(table)
    assert not result.offsets.any()
    assert_array_equal(result.observations.values[0, :, 0], table.temperature)


@pytest.mark.parametrize(("header", "zero"), [("tmin (°C)", -17.78), ("tmin (°F)", 0.0)])
def test_keeps_daily_low_of_zero_fahrenheit(header, zero):
    table = make_weather_table(100)[["time"]]
    table[header] = zero + 20 + simulate_ar1(np.random.default_rng(0), 100, 0.5).round(1)
    table.loc[97:, header] = zero
    assert_array_equal(apply_causal_tests(table).observations.values[0, :, 0], table[header])


def test_does_not_offset_pressure_surge_behind_front():
    table = make_weather_table(900, "h")[["time"]]
    table["pressure"] = 998 + simulate_ar1(np.random.default_rng(0), 900, 0.97, 0.3).round(1)
    table.loc[800:, "pressure"] += 8
    table.loc[801:, "pressure"] += 8
    assert not apply_causal_tests(table).offsets.any()


def test_keeps_front_that_another_sensor_confirms():
    table = make_weather_table(600, "h")[["time", "temperature", "wind_speed"]]
    table = table.rename(columns={"wind_speed": "wind (m/s)"})
    table.loc[599, "temperature"] -= 21
    assert apply_causal_tests(table).observations.flags[0, -1, 0] == Flag.SPIKE
    table.loc[599, "wind (m/s)"] += 12
    assert apply_causal_tests(table).observations.values[0, -1, 0] == table.temperature[599]


@pytest.mark.parametrize(
    "frozen_columns", [slice(1, None), [1, 3, 4, 5, 6]], ids=["all", "outdoor"]
)
def test_removes_frozen_rows(frozen_columns):
    table = make_weather_table(600, "h")
    table.loc[579, ["humidity", "wind_speed"]] = 70, 3.3
    table.iloc[580:, frozen_columns] = table.iloc[579, frozen_columns].to_numpy(float)
    causal_flags = apply_causal_tests(table).observations.flags[0, :, 0]
    assert (causal_flags[585:] == Flag.FROZEN).all() and Flag.FROZEN not in causal_flags[:580]
    assert np.flatnonzero(np.isnan(sc.clean(sc.read(table), fill="none").values[0, :, 0]))[0] == 580


def test_keeps_week_of_identical_daily_highs():
    table = make_weather_table(200)[["time"]]
    table["tmax (°C)"] = (30 + simulate_ar1(np.random.default_rng(0), 200, 0.5)).round()
    table.loc[150:160, "tmax (°C)"] = 31
    assert_array_equal(sc.clean(sc.read(table)).values[0, :, 0], table["tmax (°C)"])


def test_keeps_valley_fog_that_neighbours_lack():
    base = make_weather_table(500)[["time", "temperature"]]
    noise = np.random.default_rng(0).normal(0, 0.7, (5, 500)).round(1)
    tables = [
        base.assign(station=name, temperature=base.temperature + errors)
        for name, errors in zip("ABCDE", noise)
    ]
    tables[0].loc[380:400, "temperature"] -= 9
    cleaned = sc.clean(sc.read(pd.concat(tables)), stations="A")
    assert_allclose(cleaned.values[0, :, 0], tables[0].temperature)
    assert (cleaned.flags[0, 385:400, 0] == Flag.SPATIAL_OUTLIER).all()


@pytest.fixture
def faulty_table():
    table = make_weather_table(700, "h", start="2021-07-01")[
        ["time", "temperature", "pressure", "humidity"]
    ]
    table.loc[100, "temperature"] += 22
    table.loc[200, "temperature"] += 11
    table.loc[300:305, "humidity"] = 0
    table.loc[400:, "pressure"] /= 33.86389
    return table


EXPECTED_REASONS = [
    "spike (1 of temperature)",
    "removed on request: sudden step",
    "6 zero(s)",
    "converted from inHg",
]


@pytest.mark.parametrize("unit_system", ["native", "imperial"])
def test_reports_every_change_in_forecast_notes(faulty_table, unit_system, tmp_path):
    observations = sc.read(faulty_table).in_units(unit_system)
    fitted = sc.fit(observations, "arima", remove_suspect=True, verify=False)
    fitted.save(tmp_path / "model")
    for model in (fitted, sc.load(tmp_path / "model")):
        notes = " ".join(model.forecast().notes)
        assert [reason for reason in EXPECTED_REASONS if reason not in notes] == []


@pytest.mark.parametrize("command", ["forecast", "backtest"])
def test_reports_every_change_once_on_terminal_and_in_report(
    run_cli, faulty_table, command, tmp_path
):
    faulty_table.to_csv(tmp_path / "in.csv", index=False)
    options = ("--model", "arima", "--remove-suspect", "--units", "imperial")
    status, _, messages = run_cli(
        command, tmp_path / "in.csv", *options, "--report", tmp_path / "r.html"
    )
    messages, page = " ".join(messages.split()), (tmp_path / "r.html").read_text()
    assert status == 0
    assert [messages.count(reason) for reason in EXPECTED_REASONS] == [1] * 4
    assert [reason for reason in EXPECTED_REASONS if reason not in page] == []


def test_reports_changes_of_earlier_updates(faulty_table):
    fitted = sc.fit(sc.read(faulty_table[:90]), "arima", horizon=6, verify=False)
    for start in (90, 350, 600):
        fitted = fitted.update(sc.read(faulty_table[start : {90: 350, 350: 600, 600: 700}[start]]))
    notes = " ".join(fitted.forecast().notes)
    assert "6 of humidity" in notes and "300 of pressure" in notes


def test_removes_frozen_thermometer_and_hygrometer():
    table = make_weather_table(600, "h")[["time", "temperature", "humidity"]]
    table["humidity"] = table.humidity.clip(upper=90).round()
    table.loc[580:, ["temperature", "humidity"]] = table.temperature[579], 70
    assert (apply_causal_tests(table).observations.flags[0, 595:] == Flag.FROZEN).all()


def test_removes_swapped_minimum_and_maximum():
    table = make_weather_table(50)[["time"]]
    mean = 24 + simulate_ar1(np.random.default_rng(0), 50, 0.6).round(1)
    half_range = np.where(table.index < 42, 7, -7)
    table["tmin (°C)"], table["tmax (°C)"] = mean - half_range, mean + half_range
    values = apply_causal_tests(table).observations.values[0]
    assert np.isnan(values[42:]).any(axis=1).all() and not np.isnan(values[:42]).any()
    forecast = sc.forecast(sc.read(table), "arima", verify=False)
    assert_allclose(forecast.mean[0, 0, 0], [17, 31], atol=3.5)
