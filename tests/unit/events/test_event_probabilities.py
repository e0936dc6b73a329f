"""Event probabilities from sample paths, and their scores in a backtest."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scores.probability import brier_score
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc


@pytest.fixture(scope="module")
def forecast():
    table = make_weather_table(3000)
    table["x"] = simulate_ar1(np.random.default_rng(5), 3000, 0.8)
    table = table.assign(tmin=table.temperature - 0.2, tmax=table.temperature + np.abs(table.x) / 4)
    return sc.forecast(sc.read(table), "arima")


def test_event_probabilities_match_path_frequencies(forecast):
    paths = dict(zip(forecast.names, np.moveaxis(forecast.samples()[0, 0], -1, 0)))
    x = paths["x"]
    rain = paths["rain"]
    for expression, outcomes in {
        "X<0": x < 0,
        "any(x <= -1, 3d)": (x[:, :3] <= -1).any(axis=1),
        "-1 < x < 1 and rain > 0": (abs(x) < 1) & (rain > 0),
        "sum(rain) > 5 or min(x) < -3": (rain.sum(axis=1) > 5) | (x.min(axis=1) < -3),
        "sum(rain > 0) >= 2": (rain > 0).sum(axis=1) >= 2,
    }.items():
        assert_allclose(forecast.events(expression).probability, outcomes.mean(axis=0))
    total = forecast.events("sum(rain)").iloc[0]
    assert [total["mean"], total.q90] == pytest.approx(
        [rain.sum(axis=1).mean(), np.quantile(rain.sum(axis=1), 0.9)]
    )


def test_daily_event_uses_calendar_days_and_accepts_punctuation_in_names():
    table = make_weather_table(400, "h").rename(columns={"temperature": "Air temp, 2 m (°C)"})
    rows = sc.forecast(sc.read(table), "arima", horizon=48).events("any(air temp, 2 m < 2, daily)")
    assert rows.start.dt.hour.tolist() == [16, 0, 0] and rows.end.dt.hour.tolist() == [23, 23, 15]


@pytest.mark.parametrize(
    "expression",
    [
        "x <",
        "frost < 0",
        "any(x)",
        "any(x<0, 9)",
        "__import__('os')",
        "x ** 2 < 0",
        "1 < 2",
        "sum(x) < x",
    ],
)
def test_invalid_expression_is_rejected(forecast, expression):
    with pytest.raises(sc.InputError) as raised:
        forecast.events(expression)
    assert raised.value.kind in ("bad_option", "unknown_name")


def test_backtest_event_scores_match_reference_brier_score():
    table = make_weather_table(2500)
    events = sc.backtest(sc.read(table), "arima", horizon=3, variables="temperature").events(
        "any(temperature<2)"
    )
    rows = events.query("model == 'arima'")
    scores = sc.event_scores(events).set_index("model")
    window_minima = table.set_index("time").temperature.rolling(3).min()
    assert_allclose(rows.observed, window_minima[rows.end] < 2)
    expected_brier = brier_score(
        *(xr.DataArray(rows[name].to_numpy()) for name in ("probability", "observed"))
    )
    assert (
        scores.brier["arima"] == pytest.approx(float(expected_brier))
        and scores.skill_climatology["arima"] > 0.05
    )
    frequent_bins = sc.reliability(rows).query("n > 40")
    assert_allclose(frequent_bins.happened, frequent_bins.probability, atol=0.15)
