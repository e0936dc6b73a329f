"""Distance, correlation with gaps, and the ranking of neighbours."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.data.station import Station
from stationcast.data.station_similarity import (
    compute_correlations,
    compute_similarity_to_station,
    compute_spatial_similarity,
    count_overlaps,
    rank_neighbours,
)
from stationcast.data.variable import Variable


def make_network(stations, values):
    return Observations(
        tuple(station.name for station in stations),
        (Variable("temp", "temperature"),),
        Grid(0, DAY, values.shape[1]),
        values[..., None],
        np.zeros((*values.shape, 1), np.uint8),
        station_metadata={station.name: station for station in stations},
    )


def test_spatial_similarity_decays_with_distance_and_elevation():
    stations = [
        Station("origin", 0, 179.5, 0),
        Station("across date line", 0, -179.5),
        Station("above", 0, 179.5, 1000),
        Station("unlocated"),
    ]
    similarity = compute_spatial_similarity(make_network(stations, np.zeros((4, 1))))
    assert_allclose(similarity[0], np.exp(-np.array([0, 111.2, 150, np.nan]) / 450), rtol=1e-3)


def test_correlations_use_only_shared_samples():
    rng = np.random.default_rng(0)
    series = np.where(rng.random((3, 50)) < 0.3, np.nan, rng.normal(size=(3, 50)))
    correlations = compute_correlations(series[:2], series)
    overlap_counts = count_overlaps(series[:2], series)
    for i, j in np.ndindex(2, 3):
        x, y = series[[i, j]][:, ~np.isnan(series[i] + series[j])]
        assert correlations[i, j] == pytest.approx(x @ y / np.sqrt((x @ x) * (y @ y)))
        assert overlap_counts[i, j] == len(x)


def test_correlation_without_overlap_is_zero():
    assert compute_correlations(np.array([[1, np.nan]]), np.array([[np.nan, 1]])).item() == 0


def test_similarity_without_coordinates_follows_daily_changes():
    weather, other_weather, noise = np.random.default_rng(0).normal(size=(3, 100))
    values = np.array([weather, other_weather, weather + 10 + 0.2 * noise])
    similarity = compute_similarity_to_station(make_network([*map(Station, "ABC")], values), 0)
    assert rank_neighbours(similarity, min_similarity=0.5).tolist() == [2]


def test_ranking_is_stable_and_applies_both_limits():
    similarity = np.array([0.2, 0.9, 0.5, 0.9])
    assert rank_neighbours(similarity).tolist() == [1, 3, 2, 0]
    assert rank_neighbours(similarity, max_count=1).tolist() == [1]
    assert rank_neighbours(similarity, min_similarity=0.5).tolist() == [1, 3, 2]
