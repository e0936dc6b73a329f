"""When a station joins a fitted network, and which neighbours it is fitted with."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data.observations import Observations
from stationcast.data.station_similarity import compute_similarity_to_station, rank_neighbours
from stationcast.numerics.arrays import has_any_value
from stationcast.pipeline.config import (
    ForecastConfig,
    StationGroup,
    count_usable_observations,
    get_min_row_count,
)

MAX_NEIGHBOUR_COUNT = 6


def find_first_fit_row(
    observations: Observations, station: str, config: ForecastConfig
) -> int | None:
    """Return the first row by which `station` has enough observations for a fit, or None."""
    counts = count_usable_observations(observations, observations.stations.index(station), config)
    is_sufficient = counts >= get_min_row_count(config.horizon)
    return int(is_sufficient.argmax()) if is_sufficient[-1] else None


def make_new_station_group(
    network_group: StationGroup, station: str, row_index: int, uses_station_pooling: bool
) -> StationGroup:
    """Select `station` and, with pooling, the older stations most similar up to `row_index`."""
    group = network_group.select_station(station)
    if not uses_station_pooling:
        return group
    observations = network_group.observations
    station_index = observations.stations.index(station)
    training = observations.cut(0, row_index + 1)
    training = replace(training, values=training.accepted_values)
    first_rows = has_any_value(training.values, 2).argmax(axis=1)
    is_older = has_any_value(training.values, (1, 2)) & (first_rows < first_rows[station_index])
    older_indices = np.flatnonzero(is_older)
    similarity = compute_similarity_to_station(training, station_index)[older_indices]
    neighbour_indices = older_indices[rank_neighbours(similarity, MAX_NEIGHBOUR_COUNT)]
    return group._replace(
        observations=observations.select_indices(
            [station_index, *neighbour_indices.tolist()], range(len(observations.variables))
        )
    )
