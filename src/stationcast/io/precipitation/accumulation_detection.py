"""Detection of a rain column's form (amount, counter or rolling total) from its readings."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stationcast.data.accumulation import AMOUNT, HOUR, NO_RESET_PERIOD, WEEK, Accumulation
from stationcast.data.aggregation import find_group_starts
from stationcast.data.grid import DAY, MONTH
from stationcast.numerics.arrays import Array

MIN_WET_COUNT = 6
_MIN_PLATEAU_SECONDS = 8 * HOUR  # rain does not hold one intensity for this long
_ROLLING_WINDOWS = (HOUR, DAY)


@dataclass(frozen=True)
class Series:
    """One station's non-missing readings, sorted by time."""

    times: Array
    values: Array

    def __getitem__(self, index: slice) -> Series:
        return Series(self.times[index], self.values[index])

    def select_from(self, start_time: int) -> Series:
        """Return the readings at or after `start_time`."""
        return self[int(np.searchsorted(self.times, start_time)) :]

    @cached_property
    def spacing(self) -> float:
        """The median time between readings, in seconds."""
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.0

    @cached_property
    def changes(self) -> Array:
        return np.diff(self.values)

    @cached_property
    def wet_count(self) -> int:
        """The number of readings that follow a positive one."""
        return int(np.count_nonzero(self.values[:-1] > 0))

    @cached_property
    def nondecreasing_fraction(self) -> float:
        """The fraction of the readings after a positive one that are no smaller than it."""
        is_nondecreasing = (self.changes >= 0) & (self.values[:-1] > 0)
        return np.count_nonzero(is_nondecreasing) / max(self.wet_count, 1)

    @cached_property
    def decrease_indices(self) -> Array:
        """The indices of clear falls, except dips that recover at the next reading."""
        values = self.values
        indices = np.flatnonzero(values[1:] < 0.98 * values[:-1]) + 1
        return indices[values[np.minimum(indices + 1, len(values) - 1)] != values[indices - 1]]


def _has_plateau(series: Series) -> bool:
    """Return whether a value repeats for longer than rain does. One bucket tip may last longest."""
    starts = find_group_starts(series.values)
    lengths = np.diff(starts, append=len(series.values))
    seconds = (lengths - 1) * series.spacing
    levels = series.values[starts]
    if (seconds[levels > 0] >= _MIN_PLATEAU_SECONDS).any():
        return True
    resolution = np.abs(np.diff(levels)).min(initial=np.inf)
    is_disaggregated = np.gcd.reduce(lengths[1:-1]) > 1  # such as 3-hour totals split over hours
    is_steady = (levels > 2.5 * resolution) & (lengths >= 4) & (seconds >= _MIN_PLATEAU_SECONDS / 3)
    return bool(is_steady.any() and not is_disaggregated)


def _find_reset_period(series: Series) -> int | None:
    """Return the period (day, week or month) at whose same phase nearly all falls occur."""
    times = series.times[series.decrease_indices]
    dates = times.astype("datetime64[s]").astype("datetime64[D]")
    phases_by_period = {
        MONTH: (dates - dates.astype("datetime64[M]")).astype(int),
        WEEK: dates.astype(int) % 7,
        DAY: times % DAY // max(HOUR, series.spacing),
    }
    for period, phases in phases_by_period.items():
        # Daylight saving splits a day's resets between two hours.
        phase_count = 2 if period == DAY and series.spacing <= HOUR else 1
        regular_count = np.sort(np.unique(phases, return_counts=True)[1])[-phase_count:].sum()
        if period >= 3 * series.spacing and len(times) >= 5 and regular_count >= 0.9 * len(times):
            wet_day_count = len(np.unique(series.times[series.values > 0] // DAY))
            skips_days = period == DAY and wet_day_count > 2 * len(times) + 2
            return NO_RESET_PERIOD if skips_days else period
    return None


def _detect_counter_period(series: Series) -> int | None:
    """Return the time between resets, or None if the readings are not a counter's."""
    values = series.values
    nondecreasing_fraction = series.nondecreasing_fraction
    fall_indices = series.decrease_indices
    if (
        series.wet_count >= 3
        and nondecreasing_fraction == 1
        and values.min() > 20
        and series.spacing <= DAY
    ):
        return NO_RESET_PERIOD
    if series.wet_count < MIN_WET_COUNT or nondecreasing_fraction < 0.7:
        return None
    if period := _find_reset_period(series):
        return period
    # Amounts fall about as often as they rise. A counter rises, and is constant in dry weather.
    rise_count = np.count_nonzero(series.changes > 0)
    if (
        rise_count >= 5 * (len(fall_indices) + 1)
        and nondecreasing_fraction >= 0.9
        and (series.changes == 0).any()
    ):
        return NO_RESET_PERIOD
    partial_fall_count = np.count_nonzero(values[fall_indices] > values[fall_indices - 1] / 2)
    if nondecreasing_fraction < 0.8 or partial_fall_count > 0.2 * len(fall_indices):
        return None
    if series.spacing < DAY:
        return NO_RESET_PERIOD if _has_plateau(series) else None
    return NO_RESET_PERIOD if series.wet_count >= 15 and nondecreasing_fraction >= 0.93 else None


def _is_rolling_total(series: Series, window: int) -> bool:
    """Return whether each rise recurs as a fall `window` seconds later."""
    lag = round(window / series.spacing) if series.spacing else 0
    fall_indices = np.flatnonzero(series.changes < -1e-9)
    fall_indices = fall_indices[fall_indices >= lag]
    if lag < 2 or len(fall_indices) < 4:
        return False
    # Amounts that were split evenly over each hour fall only at the hour's end.
    if len(np.unique(fall_indices % lag)) < min(lag, 3):
        return False
    # Any rain keeps a rolling total positive for its whole window.
    starts = find_group_starts(series.values > 0)
    spell_lengths = np.diff(starts)[1:][series.values[starts[1:-1]] > 0]
    if np.count_nonzero(spell_lengths < lag - lag // 10) > 0.15 * len(spell_lengths):
        return False
    # An amount is the change of the total plus the amount that leaves the window.
    first_dry_index = int(np.argmax(series.values == 0))
    changes = np.where(np.arange(len(series.changes)) >= first_dry_index, series.changes, 0)
    amounts = np.pad(changes, (0, -len(changes) % lag)).reshape(-1, lag)
    sums = amounts.cumsum(axis=0)
    is_dry = np.pad(series.values[1:] == 0, (0, -len(changes) % lag)).reshape(-1, lag)
    last_dry_indices = np.maximum.accumulate(
        np.where(is_dry, np.arange(len(sums))[:, None], -1), axis=0
    )
    amounts = sums - np.where(
        last_dry_indices >= 0, np.take_along_axis(sums, last_dry_indices, axis=0), 0
    )
    fall_residuals = amounts.ravel()[fall_indices - lag] + series.changes[fall_indices]
    tolerance = 0.6 * np.min(series.values, where=series.values > 0, initial=np.inf)
    return bool(
        (fall_residuals > -tolerance).mean() > 0.8
        and (np.abs(fall_residuals) < tolerance).mean() > 0.4
    )


def detect_accumulation(header_accumulation: Accumulation | None, series: Series) -> Accumulation:
    """Return a rain column's form.

    Parameters
    ----------
    header_accumulation : Accumulation or None
        The form that the header suggests.
    series : Series
    """
    if header_accumulation and header_accumulation.form == "rate":
        is_daily_counter = _detect_counter_period(series) == DAY and _has_plateau(series)
        return Accumulation("counter", DAY) if is_daily_counter else header_accumulation
    if header_accumulation and header_accumulation.period <= 1.1 * series.spacing:
        header_accumulation = None  # such as a day's rain in a row for each day
    is_fluctuating = series.wet_count >= 20 and series.nondecreasing_fraction < 0.45
    if (
        header_accumulation
        and is_fluctuating
        and not _is_rolling_total(series, min(header_accumulation.period, 31 * DAY))
    ):
        return AMOUNT
    for window in (
        [header_accumulation.period]
        if header_accumulation and header_accumulation.form == "rolling"
        else _ROLLING_WINDOWS
    ):
        if _is_rolling_total(series, window):
            return Accumulation("rolling", window)
    period = _detect_counter_period(series)
    if header_accumulation and (header_accumulation.form == "counter" or period != DAY):
        return (
            Accumulation("counter", DAY)
            if period == DAY and header_accumulation.period == NO_RESET_PERIOD
            else header_accumulation
        )
    return Accumulation("counter", period) if period else AMOUNT


def is_possible_counter(series: Series) -> bool:
    """Return whether readings that are too few to show a form are as plausible as a counter."""
    wet_values = series.values[series.values > 0]
    return bool(
        len(wet_values) > MIN_WET_COUNT
        and (series.changes >= 0).all()
        and np.count_nonzero(np.diff(wet_values) == 0) >= 2
        and wet_values[-1] > wet_values[0]
    )


def find_form_change(series: Series) -> tuple[int, int] | None:
    """Find a change between amounts and a counter.

    A counter shows itself by rising in several steps to a plateau, and amounts by falling several
    times in a day. The form changed if at least two of each occur, and all of one come first.

    Returns
    -------
    tuple of int, or None
        The times of the last evidence for the first form and the first evidence for the second.
    """
    if not 0 < series.spacing <= 3 * HOUR:
        return None
    starts = find_group_starts(series.values)
    levels = series.values[starts]
    last_indices = np.append(starts[1:], len(series.values)) - 1
    is_plateau = (last_indices - starts) * series.spacing >= _MIN_PLATEAU_SECONDS / 2
    is_plateau[1:] &= (levels[:-1] > 0) & (levels[1:] > levels[:-1])
    is_plateau[0] = False
    is_long = (last_indices - starts) * series.spacing >= _MIN_PLATEAU_SECONDS
    if len(np.unique(levels[is_plateau & is_long])) < 2:
        return None
    counter_times = series.times[starts[is_plateau & is_long]]
    fall_times = series.times[series.decrease_indices]
    amount_times = fall_times[1:][np.diff(fall_times) < DAY / 4]
    if len(np.unique(amount_times // DAY)) < 2:
        return None
    earlier_times, later_times = sorted((counter_times, amount_times), key=lambda times: times[0])
    return (
        (int(earlier_times[-1]), int(later_times[0]))
        if earlier_times[-1] < later_times[0]
        else None
    )
