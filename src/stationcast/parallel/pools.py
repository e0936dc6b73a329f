"""Clustering of stations into training pools, by location or else by similarity of weather."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stationcast.data.name_resolution import get_default_variable_indices
from stationcast.data.observations import Observations
from stationcast.data.station_similarity import (
    compute_daily_changes,
    normalize_series,
    to_unit_vector,
)
from stationcast.numerics.arrays import Array
from stationcast.parallel.executor import Workers
from stationcast.parallel.sources import StationNetwork

MAX_POOL_SIZE = 64
_COMPARED_DAY_COUNT = 400
_POWER_ITERATION_COUNT = 30


class _StationFeatures(NamedTuple):
    positions: Array  # station × 3: on the unit sphere, or NaN
    daily_changes: Array  # station × day, of unit length, so that distance measures correlation


def _compute_station_features(
    variable_index: int, row_indices: Array, loader: Callable[[], Observations]
) -> _StationFeatures:
    observations = loader()
    changes = compute_daily_changes(observations.accepted_values[:, row_indices, variable_index])
    positions = [to_unit_vector(observations.station(name)) for name in observations.stations]
    return _StationFeatures(np.array(positions), normalize_series(changes).astype("f4"))


def _create_missing_features(station_count: int, day_count: int) -> _StationFeatures:
    return _StationFeatures(
        np.full((station_count, 3), np.nan), np.zeros((station_count, day_count - 1), "f4")
    )


def _compute_coordinates(
    network: StationNetwork, stations: Sequence[str], training_row_count: int, workers: Workers
) -> Array:
    """Return the station × dimension coordinates to cluster on.

    If at least half of the stations are located, these are their positions, and each other station
    takes that of the most similar one. Otherwise they are the daily changes.
    """
    variables = network.observations.variables
    variable_index = min(
        get_default_variable_indices(variables),
        key=lambda index: variables[index].kind != "temperature",
    )
    rows_per_day = network.observations.grid.rows_per_day
    row_indices = np.arange(training_row_count - 1, -1, -rows_per_day)[:_COMPARED_DAY_COUNT]
    batches = [
        stations[start : start + MAX_POOL_SIZE] for start in range(0, len(stations), MAX_POOL_SIZE)
    ]
    loaders = [network.make_loader(batch) for batch in batches]
    compute_features = partial(_compute_station_features, variable_index, row_indices)
    results = (
        workers.map_tasks(compute_features, loaders)
        if network.source
        else list(map(compute_features, loaders))
    )
    # An unreadable batch fails again when it is fitted, and its error is reported then.
    features = [
        _create_missing_features(len(batch), len(row_indices))
        if isinstance(result, Exception)
        else result
        for batch, result in zip(batches, results)
    ]
    positions, changes = map(np.vstack, zip(*features))
    is_located = ~np.isnan(positions[:, 0])
    if is_located.mean() < 0.5:
        return changes
    most_similar = (changes[~is_located] @ changes[is_located].T).argmax(axis=1)
    positions[~is_located] = positions[is_located][most_similar]
    return positions


def _project_on_principal_axis(coordinates: Array) -> Array:
    """Return the first principal component, by power iteration from the outermost station."""
    centred = coordinates - coordinates.mean(axis=0)
    axis = centred[np.linalg.norm(centred, axis=1).argmax()]
    for _ in range(_POWER_ITERATION_COUNT):
        axis = centred.T @ (centred @ axis)
        axis /= np.linalg.norm(axis) + 1e-30
    return centred @ axis


def _split_recursively(indices: Array, coordinates: Array, pool_count: int) -> list[Array]:
    """Split station `indices` into pools of nearly equal size, by bisecting the principal axis."""
    if pool_count == 1:
        return [np.sort(indices)]
    ordered = indices[np.argsort(_project_on_principal_axis(coordinates[indices]), kind="stable")]
    left_pool_count = pool_count // 2
    left, right = np.split(ordered, [len(indices) * left_pool_count // pool_count])
    return [
        *_split_recursively(left, coordinates, left_pool_count),
        *_split_recursively(right, coordinates, pool_count - left_pool_count),
    ]


def assign_pools(
    network: StationNetwork, stations: Sequence[str], training_row_count: int, workers: Workers
) -> list[list[str]]:
    """Cluster `stations` into pools of at most `MAX_POOL_SIZE`, from the training rows alone.

    The limit keeps the cost of fitting linear in the number of stations.
    """
    pool_count = -(-len(stations) // MAX_POOL_SIZE)
    if pool_count <= 1:
        return [list(stations)]
    coordinates = _compute_coordinates(network, stations, training_row_count, workers)
    pools = _split_recursively(np.arange(len(stations)), coordinates, pool_count)
    return [[stations[index] for index in pool] for pool in pools]
