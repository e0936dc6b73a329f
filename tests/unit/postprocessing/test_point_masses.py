"""Calms in wind, and the amount of rain given that there is any."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import compute_diurnal_cycle, make_weather_table, simulate_ar1

import stationcast as sc

WIND = "wind_speed (m/s)"
GUST = "wind_gust (m/s)"
THRESHOLD = 0.9


@pytest.fixture(scope="module")
def true_speeds():
    times = pd.date_range("2021-03-01", periods=24 * 100, freq="h", name="time")
    noise = simulate_ar1(np.random.default_rng(0), len(times), 0.7, 0.4)
    return pd.Series(np.exp(noise + compute_diurnal_cycle(times) / 12), times).round(1)


@pytest.fixture(scope="module")
def wind_table(true_speeds):
    speeds = pd.DataFrame({WIND: true_speeds, GUST: (1.4 * true_speeds + 0.1).round(1)})
    return speeds.where(speeds >= THRESHOLD, 0).reset_index()


@pytest.mark.parametrize("model", ["arima", "climatology", sc.Hybrid(lstm=False)], ids=str)
def test_paths_have_calms_and_nothing_below_threshold(wind_table, model):
    forecast = sc.forecast(sc.read(wind_table), model, horizon=48, verify=False)
    paths = forecast.samples()[0, 0]
    expected_fractions = (wind_table[[WIND, GUST]] == 0).mean().tolist()
    assert (paths == 0).mean(axis=(0, 1)) == pytest.approx(expected_fractions, abs=0.07)
    calm_hours, windy_hours = forecast.events("hours(wind==0)", "hours(wind>0)")["mean"]
    assert calm_hours == pytest.approx(48 * expected_fractions[0], rel=0.2)
    assert calm_hours + windy_hours == pytest.approx(48)
    for values in paths, forecast.quantiles(np.arange(1, 100) / 100).swapaxes(-1, -2):
        assert values[values > 0].min() >= THRESHOLD - 1e-9
        assert (values[..., 0] <= values[..., 1]).all()


@pytest.mark.parametrize("is_guided", [False, True])
def test_calm_probability_is_calibrated(wind_table, true_speeds, is_guided):
    noise = np.random.default_rng(1).lognormal(0, 0.2, len(wind_table))
    guidance = pd.DataFrame({
        "issued": wind_table.time.dt.floor("D") - pd.Timedelta("1D"),
        "time": wind_table.time,
        WIND: 2 * true_speeds.to_numpy() * noise,
    })  # fmt: skip
    backtest = sc.backtest(
        sc.read(wind_table), sc.Hybrid(lstm=False), horizon=24, test="40d", every=23,
        baselines=False, guidance=guidance if is_guided else None,
    )  # fmt: skip
    events = backtest.events("wind==0").dropna(subset="observed")
    means = events.groupby(events.probability > 0.5)[["probability", "observed"]].mean()
    assert means.probability.tolist() == pytest.approx(means.observed.tolist(), abs=0.08)


def test_saved_model_keeps_calms(wind_table, tmp_path):
    fitted = sc.fit(sc.read(wind_table), "arima", verify=False)
    fitted.save(tmp_path / "model")
    probability = sc.load(tmp_path / "model").forecast().nonzero_probability
    assert (probability == fitted.forecast().nonzero_probability).all() and probability.min() < 0.5


def test_wind_without_calms_has_no_point_mass():
    forecast = sc.forecast(
        sc.read(make_weather_table(600, "h")), "arima", variables="wind", verify=False
    )
    assert (forecast.nonzero_probability == 1).all()


@pytest.mark.parametrize("model", ["arima", "var", "persistence", "climatology"])
def test_conditional_rain_stays_within_range_of_dry_winter(shared_directory, model):
    observations = sc.read(shared_directory / "data" / "beijing.csv.gz").select(start="2016-12-01")
    forecast = sc.forecast(
        observations, model, variables="TEMP,RAIN,WSPM", daily=True, verify=False
    )
    amounts = forecast.select(variables="RAIN").nonzero_mean
    assert amounts.min() >= 0.05 and amounts.max() <= 0.8
