"""Calibration of intervals and sample paths, through the public API."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import kstest, multivariate_normal
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc


@pytest.fixture(scope="module")
def forecast():
    table = make_weather_table(3000)
    table["x"] = simulate_ar1(np.random.default_rng(5), 3000, 0.8)
    table = table.assign(tmin=table.temperature - 0.2, tmax=table.temperature + np.abs(table.x) / 4)
    return sc.forecast(sc.read(table), "arima")


def test_interval_coverage_is_nominal_by_lead_season_and_hour():
    table = make_weather_table(24 * 365 * 3, "h")[["time"]]
    rng = np.random.default_rng(0)
    time = table.time.dt
    std = (1 + 0.5 * np.cos(time.day_of_year / 58.1)) * (1 + 0.4 * np.cos(time.hour * np.pi / 12))
    table["x"] = std * (simulate_ar1(rng, len(table), 0.7) + rng.exponential(1, len(table)))
    backtest = sc.backtest(sc.read(table), "arima", horizon=6, train_until="2022-12-31", every=1)
    for grouping in ("lead", "month", "hour"):
        assert_allclose(backtest.scores(grouping).query("model == 'arima'").cover80, 0.8, atol=0.06)


def test_randomized_pit_of_rain_is_uniform():
    backtest = sc.backtest(sc.read(make_weather_table(5000)), "var", horizon=1, every=1)
    assert kstest(backtest.losses["var"]["pit"][0, :, 0, 4], "uniform").pvalue > 0.01
    scores = backtest.scores().query("variable == 'rain'").iloc[0]
    assert scores.cover80 > 0.85 and scores.pit80 == pytest.approx(0.8, abs=0.04)


def test_paths_match_marginal_quantiles_and_error_correlations(forecast):
    paths = forecast.samples()[0, 0]
    names = forecast.names
    x, rain, low, high = (paths[..., names.index(name)] for name in ("x", "rain", "tmin", "tmax"))
    assert_allclose(
        np.quantile(x, [0.1, 0.9], axis=0).T,
        forecast.quantiles([0.1, 0.9])[0, 0, :, names.index("x")],
        atol=0.03,
    )
    assert np.corrcoef(x[:, 0], x[:, 1])[0, 1] == pytest.approx(0.8 / np.sqrt(1.64), abs=0.1)
    # temperature and humidity errors
    assert np.corrcoef(paths[:, 0, 0], paths[:, 0, 2])[0, 1] < -0.3
    assert (rain >= 0).all() and (low <= high).all()
    assert_allclose(rain.mean(axis=0), forecast.mean[0, 0, :, names.index("rain")], rtol=0.05)


def test_joint_event_probability_matches_multivariate_normal():
    series = simulate_ar1(np.random.default_rng(5), 6000, 0.8)
    table = pd.DataFrame({"time": pd.date_range("2000", periods=6000), "x": series})
    probability = sc.forecast(sc.read(table), "arima").events("all(x < 0.5, 3)").probability.item()
    weights = np.tril(0.8 ** np.subtract.outer(np.arange(3), np.arange(3)))
    expected = multivariate_normal(series[-1] * 0.8 ** np.arange(1, 4), weights @ weights.T).cdf(
        [0.5] * 3
    )
    assert probability == pytest.approx(expected, abs=0.06)
