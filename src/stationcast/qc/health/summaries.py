"""Daily statistics of each sensor. At steps of a day or more, each row counts as a day."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stationcast.data.aggregation import find_group_starts
from stationcast.data.flags import FIRST_REMOVED
from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array, fill_forward
from stationcast.numerics.jit import compile_kernel
from stationcast.qc.range_test import compute_range_limits

_MIN_FLAT_READING_COUNT = 4  # per day


class DailySummaries(NamedTuple):
    """`counts`, `means` and `is_flat` are variable × day × station."""

    start_rows: Array  # each day's first row
    year_phases: Array  # each day's position in the year, from 0 to 1
    counts: Array
    means: Array  # daily totals, for amounts
    is_flat: Array  # constant all day or, for daily rows, equal to the previous reading

    def select_last_days(self, day_count: int) -> DailySummaries:
        sensor_arrays = (array[:, -day_count:] for array in (self.counts, self.means, self.is_flat))
        return DailySummaries(
            self.start_rows[-day_count:], self.year_phases[-day_count:], *sensor_arrays
        )


@compile_kernel
def _accumulate_daily_statistics(
    values: Array, flags: Array, days: Array, limits: Array, is_circular: Array, statistics: Array
) -> None:
    """Add the valid time × variable `values` to day × variable × 5 `statistics`, in place.

    The last axis is count, sum, minimum, maximum and sum of cosines. A direction sums its sines.
    """
    for i in range(len(values)):
        day = days[i]
        for j in range(values.shape[1]):
            value = values[i, j]
            if flags[i, j] < FIRST_REMOVED and limits[j, 0] <= value <= limits[j, 3]:
                statistics[day, j, 0] += 1
                statistics[day, j, 2] = min(statistics[day, j, 2], value)
                statistics[day, j, 3] = max(statistics[day, j, 3], value)
                if is_circular[j]:
                    statistics[day, j, 1] += np.sin(value * np.pi / 180)
                    statistics[day, j, 4] += np.cos(value * np.pi / 180)
                else:
                    statistics[day, j, 1] += value


def find_day_starts(grid: Grid) -> Array:
    return find_group_starts(grid.to_seconds() // DAY)


def summarize_days(
    observations: Observations, previous_means: Array | None = None
) -> DailySummaries:
    """Compute daily statistics. `previous_means` is variable × station, before the first row."""
    grid = observations.grid
    starts = find_day_starts(grid)
    days = np.repeat(np.arange(len(starts)), np.diff(starts, append=grid.length))
    limits = compute_range_limits(observations.variables, grid.step)
    is_circular = np.array([variable.is_circular for variable in observations.variables])
    statistics = np.zeros((len(observations.stations), len(starts), len(is_circular), 5))
    statistics[..., 2], statistics[..., 3] = np.inf, -np.inf
    for values, flags, station_statistics in zip(
        observations.values, observations.flags, statistics
    ):
        _accumulate_daily_statistics(
            np.ascontiguousarray(values, float),
            np.ascontiguousarray(flags),
            days,
            limits,
            is_circular,
            station_statistics,
        )
    counts, totals, minima, maxima, cosine_sums = statistics.T
    means = totals / np.where(counts > 0, counts, np.nan)
    is_additive = [variable.traits.is_additive for variable in observations.variables]
    means[is_additive] *= max(DAY / grid.step, 1)
    mean_cosines = (cosine_sums / np.maximum(counts, 1))[is_circular]
    means[is_circular] = np.degrees(np.arctan2(means[is_circular], mean_cosines)) % 360
    if grid.is_subdaily:
        is_flat = (minima == maxima) & (counts >= _MIN_FLAT_READING_COUNT)
    else:
        initial_means = (
            np.full(means[:, 0].shape, np.nan) if previous_means is None else previous_means
        )
        lagged_means = np.concatenate([initial_means[:, None], means[:, :-1]], axis=1)
        is_flat = means == fill_forward(lagged_means, axis=1)
    return DailySummaries(starts, grid.compute_phases(starts)[:, 0], counts, means, is_flat)
