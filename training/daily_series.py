"""Daily series derived from hourly ones, under the conventions that daily files use."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stationcast.numerics.jit import compile_kernel
from training.layouts import DAILY, HOURLY

MIN_HOUR_COUNT = 20
REDUCTIONS = ("min", "max", "mean", "sum")


class DayConvention(NamedTuple):
    """Local hours from the midnight that starts the date; a day end of 24 is the next midnight."""

    day_end: int = 24
    maximum_end: int = 24
    minimum_end: int = 24
    precipitation_end: int = 24
    morning: int = 9
    afternoon: int = 15


def sample_convention(
    random: np.random.Generator, longitude: float, has_fixed_hours: bool
) -> DayConvention:
    """Draw a convention. Files with readings at fixed hours mostly come from manual schedules."""
    morning = int(random.choice([6, 7, 8, 8, 9, 9, 9]))
    afternoon = int(random.integers(13, 17))
    probabilities = (
        [0.25, 0.05, 0.05, 0.05, 0.6] if has_fixed_hours else [0.55, 0.15, 0.1, 0.1, 0.1]
    )
    utc_end = 24 + round(longitude / 15)
    day_ends = [
        (24, 24, 24, 24),
        (utc_end,) * 4,
        (morning,) * 4,
        (24, 24, 24, 24 + morning),
        # The minimum and the rain end at the morning's reading, and the maximum starts there.
        (24, 24 + morning, morning, morning),
    ][random.choice(5, p=probabilities)]
    return DayConvention(*day_ends, morning, afternoon)


@compile_kernel
def _reduce_days(series: np.ndarray, first_end: int, day_count: int, reduction: int) -> np.ndarray:
    """Reduce the 24 values up to each day's end, which is `first_end` for the first."""
    result = np.full(day_count, np.nan, np.float32)
    for day in range(day_count):
        count, total, minimum, maximum = 0, 0.0, np.inf, -np.inf
        for value in series[first_end + 24 * day - 23 : first_end + 24 * day + 1]:
            if not np.isnan(value):
                count += 1
                total += value
                minimum = min(minimum, value)
                maximum = max(maximum, value)
        if count >= MIN_HOUR_COUNT:
            result[day] = (minimum, maximum, total / count, total)[reduction]
    return result


def aggregate_days(
    values: np.ndarray, local_seconds: int, convention: DayConvention
) -> tuple[np.ndarray, int]:
    """Aggregate hourly variable × time `values`, whose first local time is `local_seconds`.

    Returns
    -------
    ndarray, int
        Variable × day in the daily layout, and the first date in seconds since 1970-01-01.
    """
    midnight = 24 + (-local_seconds // 3600) % 24
    day_count = max((values.shape[1] - midnight - 13) // 24, 0)
    special_ends = {
        "temperature_min": convention.minimum_end,
        "temperature_max": convention.maximum_end,
        "precipitation_sum": convention.precipitation_end,
    }
    days = np.empty((len(DAILY.variables), day_count), np.float32)
    for index, name in enumerate(DAILY.variable_names):
        quantity, statistic = name.rsplit("_", 1)
        series = np.ascontiguousarray(values[HOURLY.variable_names.index(quantity)])
        end = midnight + special_ends.get(name, convention.day_end)
        if statistic not in REDUCTIONS:
            days[index] = series[midnight + getattr(convention, statistic) :: 24][:day_count]
        elif quantity == "wind_direction":
            speed = np.nan_to_num(values[HOURLY.variable_names.index("wind_speed")])
            east, north = (
                _reduce_days(np.nan_to_num(speed * function(np.radians(series))), end, day_count, 2)
                for function in (np.sin, np.cos)
            )
            angle = np.degrees(np.arctan2(east, north)) % 360
            days[index] = np.where((east == 0) & (north == 0), np.nan, angle)
        else:
            days[index] = _reduce_days(series, end, day_count, REDUCTIONS.index(statistic))
    return days, (local_seconds + 3600 * midnight + 43_200) // 86_400 * 86_400
