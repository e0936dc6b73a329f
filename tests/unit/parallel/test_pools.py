"""Pools group stations by location or correlation, independently of their names."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import SMALL_LSTM_SETTINGS, make_weather_table, simulate_ar1

import stationcast as sc
from stationcast.parallel.executor import Workers
from stationcast.parallel.pools import assign_pools
from stationcast.parallel.sources import to_station_network

# The last region straddles the date line.
REGION_CENTRES = np.array([[50, 10], [45, -100], [-30, 140], [-17, 180]])


def make_regional_table(stations_per_region, located_fraction=1.0, day_count=200):
    """Return a table of shuffled stations in four regions, and each station's region index."""
    rng = np.random.default_rng(0)
    times = make_weather_table(day_count).time
    regional_anomalies = [simulate_ar1(rng, day_count, 0.6, 2) for _ in REGION_CENTRES]
    region_by_station = {
        f"S{index:03}": region
        for index, region in enumerate(rng.permutation(4 * stations_per_region) % 4)
    }
    tables = []
    for name, region in region_by_station.items():
        latitude, longitude = (
            REGION_CENTRES[region]
            + rng.normal(0, 2, 2)
            + (0 if rng.random() < located_fraction else np.nan)
        )
        temperature = 15 + regional_anomalies[region] + rng.normal(0, 1, day_count)
        tables.append(
            pd.DataFrame(
                {
                    "station": name,
                    "time": times,
                    "latitude": latitude,
                    "longitude": (longitude + 180) % 360 - 180,
                    "temperature": temperature,
                }
            )
        )
    return pd.concat(tables), region_by_station


def compute_pools(source, training_row_count=200):
    workers = Workers(1, None)
    network = to_station_network(source, workers)
    return assign_pools(network, list(network.start_times), training_row_count, workers)


@pytest.mark.parametrize("located_fraction", [1, 0.8, 0])
def test_pools_follow_coordinates_or_else_correlation(located_fraction):
    table, region_by_station = make_regional_table(60, located_fraction)
    pools = compute_pools(sc.read(table))
    assert sorted(name for pool in pools for name in pool) == sorted(region_by_station)
    assert [len({region_by_station[name] for name in pool}) for pool in pools] == [1] * 4


def test_pools_are_balanced_and_within_max_size():
    assert sorted(map(len, compute_pools(sc.read(make_regional_table(33)[0])))) == [44] * 3


def test_pools_ignore_rows_after_training_period():
    table = make_regional_table(20, located_fraction=0)[0]
    noise = np.random.default_rng(1).normal(0, 4, len(table)) * (table.index >= 120)
    perturbed = table.assign(temperature=table.temperature + noise)
    assert compute_pools(sc.read(perturbed), 120) == compute_pools(sc.read(table), 120)


@pytest.mark.parametrize("located_fraction", [1, 0])
def test_partitioned_input_gives_same_pools(located_fraction, tmp_path, monkeypatch):
    monkeypatch.setattr("stationcast.parallel.pools.MAX_POOL_SIZE", 3)
    table = make_regional_table(3, located_fraction)[0]
    table.to_parquet(tmp_path, partition_cols=["station"], index=False)
    assert compute_pools(sc.Partitioned(tmp_path)) == compute_pools(sc.read(table))


def test_pooled_forecasts_keep_station_order(monkeypatch):
    monkeypatch.setattr("stationcast.parallel.pools.MAX_POOL_SIZE", 2)
    table, region_by_station = make_regional_table(2)
    table["temperature"] += table.station.str[1:].astype(int) * 3 - 12
    observations = sc.read(table)
    model = sc.Hybrid(**SMALL_LSTM_SETTINGS, lstm=False)
    station_means = table.groupby("station").temperature.mean()
    for result in (
        sc.forecast(observations, model, jobs=1),
        sc.backtest(observations, [model], jobs=1),
    ):
        rows = result.to_frame().query("model == 'hybrid'")
        assert list(rows.station.unique()) == list(region_by_station)
        assert "observed" not in rows or (rows.observed - rows["mean"]).abs().mean() < 3
        assert (
            rows.groupby("station", observed=True)["mean"].mean() - station_means
        ).abs().max() < 2.5


def test_requested_stations_keep_input_order():
    result = sc.forecast(sc.read(make_regional_table(1)[0]), "persistence", stations="S003,S001")
    assert result.stations == ("S001", "S003")
