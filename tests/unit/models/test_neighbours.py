"""The hybrid's use of neighbouring stations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import SMALL_LSTM_SETTINGS, VALUE_COLUMNS, get_forecast_values, simulate_ar1

import stationcast as sc

MODEL = sc.Hybrid(**SMALL_LSTM_SETTINGS)
OPTIONS = {"horizon": 2, "stations": "East"}


@pytest.fixture(scope="module")
def network():
    """East repeats West's values a day later. The other stations are independent."""
    rng = np.random.default_rng(0)
    times = pd.date_range("2015", periods=1200)
    west_anomalies = simulate_ar1(rng, 1201, 0.5, 2)
    series = {"West": west_anomalies[1:], "East": west_anomalies[:-1] + rng.normal(0, 0.8, 1200)}
    series |= {name: simulate_ar1(rng, 1200, 0.5, 2) for name in ("Far", "Farther")}
    return pd.concat(
        pd.DataFrame({"station": station, "time": times, "temp": 10 + anomalies})
        for station, anomalies in series.items()
    )


def score_first_lead(table, model=MODEL):
    return (
        sc.backtest(sc.read(table), model, train_until="2017-06-01", **OPTIONS)
        .scores("lead")
        .iloc[0]
    )


def test_informative_neighbour_lowers_crps_and_others_do_not_raise_it(network):
    without_neighbours = score_first_lead(
        network, sc.Hybrid(**SMALL_LSTM_SETTINGS, neighbours=False)
    )
    assert score_first_lead(network).crps < 0.5 * without_neighbours.crps
    assert (
        score_first_lead(network.query("station != 'West'")).crps < 1.01 * without_neighbours.crps
    )


@pytest.mark.parametrize("missing_stations", [["West"], ["West", "Far", "Farther"]])
def test_neighbour_outage_keeps_crps_and_coverage(network, missing_stations):
    scores = score_first_lead(
        network[~(network.station.isin(missing_stations) & (network.time > "2017-06-01"))]
    )
    assert scores.crps < 1.02 * score_first_lead(network.query("station == 'East'")).crps
    assert scores.cover80 == pytest.approx(0.8, abs=0.07)


def test_neighbours_do_not_leak_and_updates_equal_backtest(network):
    changed = network.assign(
        temp=network.temp.where(network.time <= "2017-06-05", 3 - network.temp)
    )
    new_station = network.query("station == 'Far' and time > '2017-06-05'").assign(station="New")
    expected, actual = (
        sc.backtest(sc.read(table), MODEL, train_until="2017-06-01", every=1, **OPTIONS)
        .to_frame()
        .query("origin <= '2017-06-05'")
        for table in (network, pd.concat([changed, new_station]))
    )
    assert_array_equal(expected[VALUE_COLUMNS], actual[VALUE_COLUMNS])
    observations = sc.read(network)
    fitted = sc.fit(observations.select(end="2017-06-01"), MODEL, verify=False, **OPTIONS)
    assert fitted.groups[0].pipeline.parameters.pooled_station_count == 4
    for day in pd.date_range("2017-06-02", "2017-06-05"):
        fitted = fitted.update(observations.select(start=day, end=day))
    assert_allclose(get_forecast_values(fitted.forecast()), expected[VALUE_COLUMNS][-2:], atol=1e-3)
