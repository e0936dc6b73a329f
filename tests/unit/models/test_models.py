"""The defining behaviour of the baselines, the LSTM and the hybrid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import (
    SMALL_LSTM_SETTINGS,
    compute_diurnal_cycle,
    make_weather_table,
    simulate_ar1,
)

import stationcast as sc


def test_persistence_repeats_last_day():
    table = make_weather_table(200, "h")
    table.loc[195, "temperature"] = np.nan
    forecast = sc.forecast(sc.read(table), "persistence", horizon=48, variables="temperature")
    last_day = table.temperature[176:].fillna(table.temperature[171])
    assert_allclose(forecast.to_frame()["mean"], np.tile(last_day, 2))


def test_climatology_matches_yearly_cycle():
    forecast = sc.forecast(sc.read(make_weather_table(1500)), "climatology", horizon=365).to_frame()
    rows = forecast[forecast.variable == "temperature"]
    expected = (
        14
        + compute_diurnal_cycle(rows.time)
        - 7 * np.cos(2 * np.pi * rows.time.dt.day_of_year / 365.25)
    )
    assert_allclose(rows["mean"], expected, atol=1)


def test_climatology_has_no_yearly_cycle_on_short_record():
    forecast = sc.forecast(
        sc.read(make_weather_table(150)), "climatology", horizon=60, variables="temperature"
    )
    assert forecast.to_frame()["mean"].std() < 0.5


def test_hybrid_uses_other_variables_as_predictors():
    result = sc.backtest(
        sc.read(make_weather_table(1500)), ["arima", sc.Hybrid(**SMALL_LSTM_SETTINGS)], horizon=2
    )
    mse = result.scores("lead").set_index(["variable", "lead", "model"]).mse["temperature", 1]
    assert mse["hybrid"] < 0.8 * mse["arima"]
    assert mse["hybrid"] == pytest.approx(1, abs=0.3)  # the variance of the true innovations


def test_lstm_fits_nonlinear_response():
    rng = np.random.default_rng(0)
    driver = rng.normal(size=3001)
    table = pd.DataFrame(
        {"time": pd.date_range("2000", periods=3000, freq="h"), "driver": driver[1:]}
    )
    table["response"] = np.abs(driver[:-1]) + rng.normal(0, 0.1, 3000)
    settings = {"units": 16, "updates": 300}
    models = [sc.Hybrid(lstm=False), sc.Hybrid(**settings), sc.Lstm(**settings)]
    scores = sc.backtest(sc.read(table), models, horizon=1, variables="response").scores()
    mse = scores.set_index("model").mse
    assert max(mse["hybrid-2"], mse["lstm"]) < 0.4 * mse["hybrid"]


def test_hybrid_details_split_arima_and_correction():
    observations = sc.read(make_weather_table(600))
    details = sc.forecast(
        observations, sc.Hybrid(**SMALL_LSTM_SETTINGS), variables="temperature"
    ).to_frame(details=True)
    arima_table = sc.forecast(observations, "arima", variables="temperature").to_frame()
    assert_allclose(details["arima"], arima_table["mean"], atol=0.35)
    uncorrected = sc.forecast(
        observations, sc.Hybrid(linear=False, lstm=False), variables="temperature"
    )
    assert_allclose(uncorrected.to_frame(details=True)["correction"], 0, atol=1e-9)


def test_hybrid_correction_correlates_with_arima_residuals():
    """The synthetic temperature includes 0.4 of the previous step's pressure anomaly."""
    table = make_weather_table(1500)
    result = sc.backtest(
        sc.read(table), sc.Hybrid(**SMALL_LSTM_SETTINGS), horizon=1, variables="temperature"
    )
    rows = result.to_frame(details=True)
    pressure = table.set_index("time").pressure.diff()[rows.origin].to_numpy()
    assert np.corrcoef(rows["correction"], pressure)[0, 1] > 0.7
    assert np.corrcoef(rows["correction"], rows["observed"] - rows["arima"])[0, 1] > 0.5


def test_hybrid_matches_arima_on_ar1_process():
    table = make_weather_table(1500).assign(
        temperature=simulate_ar1(np.random.default_rng(3), 1500, 0.8)
    )
    scores = sc.backtest(sc.read(table), ["arima", "hybrid"], variables="temperature").scores()
    crps = scores.set_index("model").crps
    assert crps["hybrid"] < 1.015 * crps["arima"]


def test_lstm_reads_only_selected_features():
    table = make_weather_table(300)
    model = sc.Lstm(**SMALL_LSTM_SETTINGS, features=["pressure"], layers=2)
    options = {"variables": "temperature"}
    baseline, with_other_wind, with_other_pressure = (
        sc.forecast(sc.read(variant), model, **options).mean
        for variant in (table, table.assign(wind_speed=table.wind_speed[::-1].to_numpy()),
                     table.assign(pressure=table.pressure[::-1].to_numpy()))
    )  # fmt: skip
    assert_allclose(baseline, with_other_wind)
    assert not np.allclose(baseline, with_other_pressure)
