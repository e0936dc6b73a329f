"""The spatial validation split, and the stations' sampling weights."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from training.corpus import Station
from training.recipe import DataConfig

DENSITY_RADIUS_KM = 300
EARTH_RADIUS_KM = 6371


def split_stations(
    stations: list[Station], config: DataConfig
) -> tuple[list[Station], list[Station]]:
    """Return the training and the validation stations that suit ``config.step``.

    Whole blocks of latitude and longitude are held out, in random order, while no source would
    exceed 1.25 times the validation fraction. The hourly and daily networks share the blocks.
    """
    blocks = defaultdict(list)
    for station in stations:
        key = (station.latitude // config.block_degrees, station.longitude // config.block_degrees)
        blocks[key].append(station)
    source_counts = Counter(station.source for station in stations)
    keys = sorted(blocks)
    holdout: list[Station] = []
    for index in np.random.default_rng(config.split_seed).permutation(len(keys)):
        candidate = holdout + blocks[keys[index]]
        counts = Counter(station.source for station in candidate)
        max_fraction = max(count / source_counts[source] for source, count in counts.items())
        if max_fraction <= 1.25 * config.validation_fraction:
            holdout = candidate
    holdout_names = {station.name for station in holdout}
    holdout_names |= {item.name for item in stations if item.source in config.holdout_sources}
    usable = [station for station in stations if station.step in ("hourly", config.step)]
    training = [station for station in usable if station.name not in holdout_names]
    if not training:
        raise ValueError(f"No station is left to train on with step={config.step!r}.")
    return training, [station for station in usable if station.name in holdout_names]


def compute_distances(first: list[Station], second: list[Station]) -> np.ndarray:
    """Return the first × second great-circle distances in km."""

    def compute_unit_vectors(stations: list[Station]) -> np.ndarray:
        latitude, longitude = np.radians([(item.latitude, item.longitude) for item in stations]).T
        radius = np.cos(latitude)
        return np.stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])

    cosines = compute_unit_vectors(first).T @ compute_unit_vectors(second)
    return EARTH_RADIUS_KM * np.arccos(np.clip(cosines, -1, 1))


def compute_sampling_weights(stations: list[Station]) -> np.ndarray:
    """Return probabilities that discount dense networks and large sources.

    Neighbours see the same weather, so a station's weight falls with their number. A source's
    total is then raised to the power 0.75.
    """
    density = np.exp(-0.5 * (compute_distances(stations, stations) / DENSITY_RADIUS_KM) ** 2)
    observed_days = [
        item.day_count * np.isfinite(item.values).any(axis=0).mean() for item in stations
    ]
    weights = np.array(observed_days) ** 0.75 / np.sqrt(density.sum(axis=1))
    sources = np.array([station.source for station in stations])
    for source in np.unique(sources):
        weights[sources == source] /= weights[sources == source].sum() ** 0.25
    return weights / weights.sum()
