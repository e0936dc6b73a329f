"""Similarity of stations, by distance or by correlation, and the ranking of neighbours."""

from __future__ import annotations

import numpy as np

from stationcast.data.observations import Observations
from stationcast.data.station import Station
from stationcast.numerics.arrays import Array, compute_nanmean, fill_nan_with_zero, has_any_value

_EARTH_RADIUS_KM = 6371
_CORRELATION_LENGTH_KM = 450  # the correlation of two stations' weather falls to 1/e over this
_KM_PER_ELEVATION_METRE = 0.15  # the horizontal distance that decorrelates as much
_MAX_SCALED_CHANGE = 3


def to_unit_vector(station: Station) -> Array:
    """Return the station's position on the unit sphere, or NaN if it has no coordinates."""
    latitude, longitude = np.radians(np.array([station.latitude, station.longitude], float))
    radius = np.cos(latitude)
    return np.array([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])


def compute_spatial_similarity(observations: Observations) -> Array:
    """Estimate the station × station correlation from distance and difference in elevation.

    The result is from 0 to 1, and NaN where either station has no coordinates.
    """
    stations = [
        observations.station_metadata.get(name, Station(name)) for name in observations.stations
    ]
    positions = np.array([to_unit_vector(station) for station in stations])
    elevations = np.array([station.elevation for station in stations], float)
    horizontal_km = _EARTH_RADIUS_KM * np.arccos(np.clip(positions @ positions.T, -1, 1))
    vertical_km = _KM_PER_ELEVATION_METRE * fill_nan_with_zero(elevations[:, None] - elevations)
    return np.exp(-np.hypot(horizontal_km, vertical_km) / _CORRELATION_LENGTH_KM)


def combine_similarities(spatial_similarity: Array, correlation: Array) -> Array:
    """Return `spatial_similarity`, or `correlation` where coordinates are missing."""
    return np.where(np.isnan(spatial_similarity), correlation, spatial_similarity)


def scale_changes(changes: Array, axis: int) -> Array:
    """Divide `changes` by their mean absolute value along `axis`, and clip outliers."""
    scale = np.expand_dims(compute_nanmean(np.abs(changes), axis, default=0), axis) + 1e-12
    return np.clip(changes / scale, -_MAX_SCALED_CHANGE, _MAX_SCALED_CHANGE)


def compute_daily_changes(values: Array, rows_per_day: int = 1) -> Array:
    """Return the scaled changes over one day of station × time (× variable) `values`."""
    return scale_changes(values[:, rows_per_day:] - values[:, :-rows_per_day], axis=1)


def compute_correlations(series: Array, other_series: Array, shrinkage: float = 1e-12) -> Array:
    """Correlate each row of `series` with each row of `other_series`, where both are observed.

    Both are station × sample, with zero mean (anomalies or changes) and NaN for gaps. `shrinkage`
    is added to the denominator, which moves the correlation of a short overlap toward 0.
    """
    values = fill_nan_with_zero(series)
    other_values = fill_nan_with_zero(other_series)
    sums_of_squares = values**2 @ _compute_observed_indicator(other_series).T
    other_sums_of_squares = _compute_observed_indicator(series) @ (other_values**2).T
    return values @ other_values.T / (np.sqrt(sums_of_squares * other_sums_of_squares) + shrinkage)


def count_overlaps(series: Array, other_series: Array) -> Array:
    """Count the samples behind each entry of `compute_correlations`."""
    return _compute_observed_indicator(series) @ _compute_observed_indicator(other_series).T


def _compute_observed_indicator(series: Array) -> Array:
    return (~np.isnan(series)).astype(series.dtype)


def normalize_series(series: Array) -> Array:
    """Scale each row of station × sample `series` to unit length, with zeros for gaps.

    The dot product of two rows is their correlation, reduced by the gaps in either.
    """
    values = fill_nan_with_zero(series)
    return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-12)


def compute_similarity_to_station(observations: Observations, station_index: int) -> Array:
    """Return each station's similarity to the one at `station_index`, and -inf for that one.

    Without coordinates, it is the correlation of daily changes since that station's first reading.
    """
    rows_per_day = observations.grid.rows_per_day
    first_row = int(has_any_value(observations.values[station_index], 1).argmax())
    is_continuous = [
        not (variable.is_circular or variable.is_intermittent)
        for variable in observations.variables
    ]
    changes = compute_daily_changes(observations.values[:, first_row:, is_continuous], rows_per_day)
    changes = changes.reshape(len(changes), -1)
    correlations = compute_correlations(changes[[station_index]], changes)[0]
    sample_sizes = count_overlaps(changes[[station_index]], changes)[0] / rows_per_day
    # Subtract one standard error, since among many stations some agree for a week by chance.
    lower_bounds = correlations - (1 - correlations**2) / np.sqrt(np.maximum(sample_sizes, 1))
    similarity = combine_similarities(
        compute_spatial_similarity(observations)[station_index], lower_bounds
    )
    similarity[station_index] = -np.inf
    return similarity


def rank_neighbours(
    similarity: Array, max_count: int | None = None, min_similarity: float = -np.inf
) -> Array:
    """Return the indices of up to `max_count` entries of at least `min_similarity`, best first.

    `similarity` has one entry for each candidate station. Ties keep their order.
    """
    indices = np.argsort(-similarity, kind="stable")[:max_count]
    return np.asarray(indices[similarity[indices] >= min_similarity])
