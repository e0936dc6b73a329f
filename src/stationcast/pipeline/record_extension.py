"""Extension of a short record backward in time with the readings of a similar, older station.

The donor's readings are adjusted to the recipient's level, and precede its first reading. The
climatology, the model and the calibration are fitted on both. The added readings are for training
only: no forecast starts from them, and none is scored against them.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import YEAR, Grid
from stationcast.data.observations import Observations
from stationcast.data.station_similarity import compute_similarity_to_station, rank_neighbours
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, compute_nanmean, has_any_value
from stationcast.preprocessing.seasonal_coverage import compute_seasonal_coverage

_MAX_EXTENDED_YEARS = 4  # including the recipient's own readings
_MIN_ADDED_YEARS = 0.5
_MIN_SIMILARITY = 0.45
_MIN_OVERLAP_COUNT = 8  # simultaneous readings of the donor and the recipient
_RATIO_PRIOR_DAYS = 40
_RAIN_RATIO_PRIOR_DAYS = 300


class ExtendedObservations(NamedTuple):
    observations: Observations
    donor_fractions: Array  # station × variable: the donor's weight in the seasonal cycle, 0 to 1
    donor_stations: dict[str, str]  # the first donor of each recipient


def _adjust_donor_series(
    variable: Variable, station_values: Array, donor_values: Array, grid: Grid
) -> Array:
    """Adjust `donor_values` to the level and scale of `station_values`, from their overlap."""
    is_shared = ~np.isnan(station_values + donor_values)
    overlap_days = is_shared.sum() / grid.rows_per_day
    if variable.is_circular:
        return donor_values
    if variable.bounds[0] == 0 and variable.bounds[1] == np.inf:
        prior_days = _RAIN_RATIO_PRIOR_DAYS if variable.is_intermittent else 1
        prior = prior_days / overlap_days * np.nanmean(donor_values) + 1e-12
        return (
            donor_values
            * (station_values[is_shared].mean() + prior)
            / (donor_values[is_shared].mean() + prior)
        )
    station_change, donor_change = (
        np.abs(np.diff(series[is_shared])).mean() + 1e-12
        for series in (station_values, donor_values)
    )
    exponent = overlap_days / (overlap_days + _RATIO_PRIOR_DAYS) / 2
    ratio = (station_change / donor_change) ** exponent
    differences = np.where(is_shared, station_values - ratio * donor_values, np.nan)
    padded = np.pad(differences, (0, -grid.length % grid.rows_per_day), constant_values=np.nan)
    diurnal_offsets = compute_nanmean(
        padded.reshape(-1, grid.rows_per_day), 0, default=float(np.nanmean(differences))
    )
    offsets = diurnal_offsets[np.arange(grid.length) % grid.rows_per_day]
    return np.clip(ratio * donor_values + offsets, *variable.bounds)


def extend_from_donor(observations: Observations, station_count: int) -> ExtendedObservations:
    """Extend each of the first `station_count` stations that has under two years and a donor."""
    grid = observations.grid
    donor_fractions = np.zeros(observations.values.shape[::2])
    donor_stations: dict[str, str] = {}
    if not station_count or len(observations.stations) == 1 or grid.length * grid.step < YEAR:
        return ExtendedObservations(observations, donor_fractions, {})
    values = observations.values
    has_readings = has_any_value(values, 1)
    coverages = [compute_seasonal_coverage(station_values, grid) for station_values in values]
    first_row = max(grid.length - _MAX_EXTENDED_YEARS * YEAR // grid.step, 0)
    for recipient, coverage in enumerate(coverages[:station_count]):
        weights = coverage.prior_weight * has_readings[recipient] * (coverage.duration_years < 2)
        if not weights.any():
            continue
        similarity = compute_similarity_to_station(observations, recipient)
        for donor in rank_neighbours(similarity, min_similarity=_MIN_SIMILARITY):
            is_shared = ~np.isnan(observations.values[recipient] + observations.values[donor])
            is_eligible = (
                ~coverages[donor].has_missing_seasons
                & (coverages[donor].duration_years >= coverage.duration_years + _MIN_ADDED_YEARS)
                & (is_shared.sum(axis=0) >= _MIN_OVERLAP_COUNT)
            )
            for index in np.flatnonzero(is_eligible & (weights > donor_fractions[recipient])):
                station_values, donor_values = observations.values[[recipient, donor], :, index]
                rows = slice(first_row, int(np.isnan(station_values).argmin()))
                values = values.copy() if values is observations.values else values
                values[recipient, rows, index] = _adjust_donor_series(
                    observations.variables[index], station_values, donor_values, grid
                )[rows]
                donor_fractions[recipient, index] = weights[index]
                donor_stations.setdefault(
                    observations.stations[recipient], observations.stations[donor]
                )
    extended = replace(observations, values=values)
    return ExtendedObservations(extended, donor_fractions, donor_stations)
