"""Inference of the step and phase of a time grid, and of the times that lie outside it."""

from __future__ import annotations

import numpy as np

from stationcast.data.grid import DAY, MONTH, Grid, get_time_tolerance
from stationcast.numerics.arrays import Array

_DIVISORS_OF_60 = np.array([1, 2, 3, 5, 10, 15, 20, 30])
_STANDARD_STEP_HOURS = np.array([1, 2, 3, 4, 6, 12, 24, 168])
_STANDARD_STEPS = np.r_[_DIVISORS_OF_60, 60 * _DIVISORS_OF_60, 3600 * _STANDARD_STEP_HOURS]
_MAX_DRIFT = 0.002  # as a fraction of the step
_MAX_HOURLY_DRIFT = 0.1


def _compute_mode(values: Array) -> tuple[int, float]:
    """Return the most frequent value and its relative frequency."""
    unique, counts = np.unique(values, return_counts=True)
    return int(unique[counts.argmax()]), float(counts.max() / len(values))


def _is_standard_step(step: int, frequency: float) -> bool:
    """Return whether `step` divides hours or days. An unusual one needs a high `frequency`."""
    if step % 3600 == 0:
        return step > DAY or DAY % step == 0
    divides_day = 3600 % step == 0 or (step % 300 == 0 and DAY % step == 0)
    return step in _STANDARD_STEPS or (divides_day and frequency > 0.9)


def _is_step_too_short(intervals: Array, step: int) -> bool:
    """Return whether the logger is steadily slower than `step`. Jitter cancels in the sum."""
    excess = intervals[np.abs(intervals - step) < step / 2] - step
    # From an hour on, a rare gap costs less than doubling the step.
    max_drift = _MAX_DRIFT if step < 3600 else _MAX_HOURLY_DRIFT
    return bool(excess.sum() > max(step / 2, max_drift * step * len(intervals)))


def infer_step(intervals: Array, is_date_only: bool) -> int:
    """Infer the step in seconds from the `intervals` between each station's distinct times."""
    if not len(intervals):
        return DAY if is_date_only else 3600
    step, frequency = _compute_mode(intervals[:: max(len(intervals) // 50_000, 1)])
    median_interval = float(np.median(intervals[:: max(len(intervals) // 50_000, 1)]))
    month_count = round(median_interval / MONTH)
    if (
        month_count
        and abs(median_interval - month_count * MONTH) < 2.6 * DAY
        and not (step in (28 * DAY, 30 * DAY) and frequency > 0.9 and len(intervals) > 3)
    ):
        return month_count * MONTH
    if frequency >= 0.3 and _is_standard_step(step, frequency):
        # Readings at 9 and 15 o'clock, or on weekdays only, lie on a finer grid than their mode.
        unique, counts = np.unique(intervals[:50_000], return_counts=True)
        common_divisor = int(np.gcd.reduce([step, *unique[counts > 0.2 * counts.sum()]]))
        if common_divisor < step <= common_divisor * 4 and _is_standard_step(common_divisor, 1):
            return common_divisor
    else:
        step = int(_STANDARD_STEPS[np.abs(np.log(_STANDARD_STEPS / median_interval)).argmin()])
    if step < DAY and _is_step_too_short(intervals[:50_000], step):
        return int(_STANDARD_STEPS[_STANDARD_STEPS.searchsorted(step, "right")])
    return step


def _infer_phase(times: Array, step: int) -> int:
    """Return the grid's offset within `step` that minimizes the delay to the next grid time."""
    phases, counts = np.unique(times % step, return_counts=True)
    modal_phase = int(phases[counts.argmax()])
    other_count = counts.sum() - counts.max()
    is_majority = other_count < counts.max()
    late_count = counts[
        ((phases - modal_phase) % step < 0.2 * step) & (phases != modal_phase)
    ].sum()
    is_dominant = other_count < 0.2 * counts.sum()
    if is_dominant or (
        is_majority and late_count < other_count / 2
    ):  # special reports among routine ones
        return modal_phase
    if (
        abs(np.average(np.exp(2j * np.pi * phases / step), weights=counts)) < 0.2
        and not is_majority
    ):
        return 0  # a drifting logger has no stable phase
    candidates = np.unique(
        np.r_[0, -(-phases[:: len(phases) // 200 + 1] // 60) * 60 % step, modal_phase]
    )
    delays = (candidates[:, None] + get_time_tolerance(step) - phases) % step
    # A report that just misses a grid time leaves a gap there, which costs more than a delay.
    delays = np.where(delays > 0.9 * step, 20 * step, delays) @ counts / counts.sum()
    delays -= (get_time_tolerance(step) + 1) * np.maximum(
        1.5 * is_majority * (candidates == modal_phase), candidates == 0
    )
    return int(candidates[delays.argmin()])


def make_aligned_grid(times: Array, step: int) -> Grid:
    """Return a grid of length 0 that is aligned with `times` and starts at or before them."""
    first_time = int(times.min())
    if step % MONTH == 0:
        month = np.datetime64(first_time, "s").astype("datetime64[M]")
        return Grid(int(month.astype("datetime64[s]").astype(int)), step, 0)
    sample = times[:: max(len(times) // 20_011, 1)]
    if step < DAY:
        phase = _infer_phase(sample, step)
    else:  # days keep a time of day only if it is always the same
        time_of_day, frequency = _compute_mode(sample % DAY)
        phase = _compute_mode(sample // DAY * DAY % step)[0] + time_of_day * (frequency == 1)
    return Grid(first_time - (first_time - phase) % step, step, 0)


def find_plausible_time_range(
    sorted_times: Array, step: int, last_row_time: int
) -> tuple[int, int]:
    """Return the first and last of the distinct `sorted_times`, excluding a few distant outliers.

    A mistyped year gives such an outlier. So does a station that resumes after some weeks, but its
    rows end the file, so they are kept unless `last_row_time` precedes the gap.
    """
    first = 0
    last = len(sorted_times) - 1
    max_outlier_count = max(3, len(sorted_times) // 2000)
    gaps = np.diff(sorted_times)
    for index in np.flatnonzero(gaps > 10 * step).tolist() if len(sorted_times) > 12 else ():
        is_year_apart = gaps[index] > 330 * DAY
        if index < max_outlier_count and is_year_apart:
            first = index + 1
        elif index >= len(gaps) - max_outlier_count and (
            is_year_apart or (gaps[index] > 20 * DAY and last_row_time == sorted_times[index])
        ):
            last = min(last, index)
    return int(sorted_times[first]), int(sorted_times[last])
