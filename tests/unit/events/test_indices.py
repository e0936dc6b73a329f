"""Weather indices, compared with pyet and with their formulas."""

import numpy as np
import pandas as pd
import pyet
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.numerics import degree_days

LATITUDE = -35.3
ELEVATION_METRES = 570


@pytest.fixture(scope="module")
def hourly_table():
    table = (
        make_weather_table(24 * 40, "h")
        .drop(columns=["pressure", "wind_direction"])
        .set_index("time")
    )
    sun_height = np.maximum(np.cos((table.index.hour - 12) * np.pi / 12), 0).to_numpy()
    table["radiation (W/m²)"] = (
        sun_height * np.random.default_rng(0).uniform(300, 800, 40).repeat(24)
    ).round()
    table["temperature"] += 8
    return table.rename(columns={"wind_speed": "wind_speed (m/s)"})


def make_forecast(table, **options):
    return sc.forecast(
        sc.read(table, at=(LATITUDE, 149.1, ELEVATION_METRES), **options),
        "arima",
        daily=True,
        verify=False,
    )


def compute_total_so_far(forecast, text):
    return forecast.events(text)["mean"][0]


@pytest.mark.parametrize("height", [2, 10])
def test_et0_matches_pyet_penman_monteith(hourly_table, height):
    days = hourly_table.resample("D")
    low, high = days.min(), days.max()
    wind = days.mean()["wind_speed (m/s)"] * (1 if height == 2 else 0.748)
    expected = pyet.pm_fao56(
        (low.temperature + high.temperature) / 2,
        wind,
        rs=days.mean()["radiation (W/m²)"] * 0.0864,
        tmax=high.temperature,
        tmin=low.temperature,
        rhmax=high.humidity,
        rhmin=low.humidity,
        elevation=ELEVATION_METRES,
        lat=np.radians(LATITUDE),
    )
    actual = compute_total_so_far(
        make_forecast(hourly_table), f"et0(height={height}, since 2021-01-01)"
    )
    assert actual == pytest.approx(expected.sum(), rel=1e-3)


def test_et0_falls_back_to_hargreaves_and_names_missing_inputs(hourly_table, run_cli, tmp_path):
    low, high = (
        hourly_table.temperature.resample("D").min(),
        hourly_table.temperature.resample("D").max(),
    )
    expected = pyet.hargreaves((low + high) / 2, high, low, np.radians(LATITUDE))
    # pyet's latent heat follows the temperature, where FAO-56 fixes it at 2.45 MJ/kg.
    expected *= pyet.calc_lambda((low + high) / 2) * 0.408
    assert compute_total_so_far(
        make_forecast(hourly_table[["temperature"]]), "et0(since 1 January)"
    ) == pytest.approx(expected.sum(), rel=1e-4)
    hourly_table[["temperature", "humidity"]].to_csv(tmp_path / "a.csv")
    stdout = run_cli(
        "forecast",
        tmp_path / "a.csv",
        "--model",
        "arima",
        "--no-verify",
        "--at",
        "-35,149",
        "--event",
        "et0(3d)",
    )[1]
    assert "Hargreaves" in stdout
    assert "wind speed and radiation" in stdout


def test_past_degree_days_and_chill_hours_match_formulas(hourly_table):
    temperature = hourly_table.temperature
    forecast = make_forecast(hourly_table[["temperature"]])
    low, high, mean = (temperature.resample("D").agg(rule) for rule in ("min", "max", "mean"))
    expected = {
        "gdd(": ((low + high) / 2 - 10).clip(0).sum(),
        "gdd(12, 20, ": ((low.clip(12, 20) + high.clip(12, 20)) / 2 - 12).sum(),
        "hdd(base=15.5, ": (15.5 - mean).clip(0).sum(),
        "cdd(base=15, ": (mean - 15).clip(0).sum(),
        "chill(": temperature.between(0, 7.2).sum(),
    }
    assert all(expected.values())
    assert_allclose(
        [compute_total_so_far(forecast, f"{text}since 2021-01-01)") for text in expected],
        list(expected.values()),
    )


def test_degree_days_use_fahrenheit_default_bases():
    table = make_weather_table(400)
    low, high = (table.temperature + offset for offset in (-5, 5))
    daily_table = pd.DataFrame(
        {"time": table.time, "tmin (°F)": low * 1.8 + 32, "tmax (°F)": high * 1.8 + 32}
    )
    forecast = sc.forecast(sc.read(daily_table), "arima", verify=False)
    paths = forecast.samples()[0, 0].mean(axis=2)
    answers = forecast.events("hdd", "gdd(daily)", "gdd(since 2021-01-01)")
    assert answers["mean"][0] == pytest.approx((65 - paths).clip(0).sum(axis=1).mean())
    assert_allclose(answers["mean"][1:8], (paths - 50).clip(0).mean(axis=0))
    assert answers["mean"][8] == pytest.approx(1.8 * (table.temperature - 10).clip(0).sum())
    assert set(answers.unit) == {"°F d"}


def test_et0_can_be_subtracted_from_rain(hourly_table):
    means = make_forecast(hourly_table).events(
        "et0(3d)", "sum(rain, 3d)", "sum(rain, 3d) - et0(3d)", "sum(rain - et0, 3d)"
    )["mean"]
    assert_allclose(means[2:], means[1] - means[0])


def test_daily_chill_hours_assume_sine_between_extremes():
    low, high = np.random.default_rng(0).uniform([-8, 6], [6, 20], (50, 2)).T
    curve = (low + high) / 2 + (high - low) / 2 * np.sin(np.linspace(0, 2 * np.pi, 24_000))[:, None]
    expected_hours = 24 * ((curve >= 0) & (curve <= 7.2)).mean(axis=0)
    assert_allclose(
        degree_days.compute_hours_in_range(low, high, lower_bound=0, upper_bound=7.2),
        expected_hours,
        atol=0.01,
    )
