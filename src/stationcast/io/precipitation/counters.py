"""Causal decoding of a rain counter, through resets, wraparounds, glitches and gaps."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import inf, nan, sqrt

import numpy as np
import pandas as pd

from stationcast.data.accumulation import EVENT_RESET_PERIOD, HOUR, NO_RESET_PERIOD, Gauge
from stationcast.data.grid import DAY, Grid
from stationcast.data.intervals import Intervals
from stationcast.data.rain_reports import Reports
from stationcast.data.variable import Variable
from stationcast.io.precipitation.spikes import MAX_ONSET_RATIO, GaugeEvent, compute_max_onset
from stationcast.numerics.arrays import Array
from stationcast.qc.range_test import compute_max_rainfall

# Depths are in mm.
_HEAVY_HOURLY_RAIN_MM = 25.0  # the most that is attributed to the hour of an unscheduled reset
_LIGHT_RAIN_MM = 2.0
_MAX_ROUNDING_ERROR_MM = 0.35
# In the column's own unit: decimal displays, and binary registers of tenths or hundredths.
_MODULI = (100, 409.6, 655.36, 1000, 4096, 6553.6, 10_000, 65_536, 100_000)
_MAX_GLITCH_LENGTH = 3
_MAX_RESET_DELAY_SECONDS = 90 * 60  # allows for daylight saving and a drifting clock
_MAX_DROPOUT_SECONDS = 6 * HOUR
_MAX_UNSCHEDULED_SPACING = 2 * HOUR
# In order of preference. A reading on the hour belongs to either day, depending on the console.
_RESET_TIME_CANDIDATES = (
    (np.r_[0, 9, 1:9, 10:24, 0.5:24][:, None] * HOUR + np.array([1, 0])).ravel().astype(np.int64)
)


def _convert_to_wall_clock(times: Array, grid: Grid) -> Array:
    wall_times = replace(grid, start=0, step=1).to_timestamps(times).tz_localize(None)
    return np.asarray(wall_times.to_numpy("datetime64[s]").astype(np.int64))


def _is_dropout(reports: Reports, fall_indices: Array) -> Array:
    """Return whether the change after each fall restores the earlier count within hours."""
    counts = reports.values
    change_indices = np.append(np.flatnonzero(np.diff(counts)) + 1, len(counts) - 1)
    next_indices = change_indices[np.searchsorted(change_indices[:-1], fall_indices, "right")]
    seconds = reports.times[next_indices] - reports.times[fall_indices]
    is_restored = counts[next_indices] == counts[fall_indices - 1]
    return np.asarray(is_restored & (seconds <= _MAX_DROPOUT_SECONDS))


def infer_reset_time(station_reports: list[Reports], grid: Grid) -> int | None:
    """Return the wall-clock time of day, in seconds, that explains 90% of the counter's resets."""
    match_counts = np.zeros(len(_RESET_TIME_CANDIDATES), int)
    reset_count = 0
    for reports in station_reports:
        counts = reports.values
        reset_indices = np.flatnonzero(counts[1:] < counts[:-1] / 2) + 1
        reset_indices = reset_indices[~_is_dropout(reports, reset_indices)]
        reset_indices = reset_indices[
            reports.times[reset_indices] - reports.times[reset_indices - 1] < DAY
        ]
        days_before, days_after = (
            (_convert_to_wall_clock(reports.times[indices], grid)[:, None] - _RESET_TIME_CANDIDATES)
            // DAY
            for indices in (reset_indices - 1, reset_indices)
        )
        match_counts += (days_after > days_before).sum(axis=0)
        reset_count += len(reset_indices)
    if not reset_count or match_counts.max() < 0.9 * reset_count:
        return None
    return int(_RESET_TIME_CANDIDATES[match_counts.argmax()])


def _list_reset_times(times: Array, grid: Grid, time_of_day: int) -> Array:
    """Return each day's reset, on the grid's clock, from before the first of `times`."""
    wall_times = np.arange(times[0] // DAY - 2, times[-1] // DAY + 2) * DAY + time_of_day
    if grid.display_timezone is None or not grid.zone:
        return wall_times
    local_times = pd.DatetimeIndex(wall_times.astype("datetime64[s]")).tz_localize(
        grid.display_timezone, np.ones(len(wall_times), bool), "shift_forward"
    )
    return np.asarray(
        local_times.to_numpy("datetime64[s]").astype(np.int64) + (grid.utc_offset or 0)
    )


def _compute_heavy_rain(seconds: int) -> float:
    """Return in mm the depth that heavy rain gives in `seconds`, or at least in ten minutes."""
    return _HEAVY_HOURLY_RAIN_MM * sqrt(max(seconds, 600) / HOUR)


@dataclass
class _CounterState:
    """State for decoding a counter's successive changes.

    Attributes
    ----------
    times : ndarray
        The seconds of all the readings.
    day_indices : ndarray
        The counter's day that each reading belongs to.
    is_off_schedule : ndarray of bool
        Where a fall cannot be a scheduled reset.
    millimetre : float
        One millimetre in the unit of the readings.
    prior_level, prior_index, amount_since_prior
        The level before the last fall or rise, which the counter returns to if that was a glitch,
        and the index and amount of that change.
    """

    times: Array
    day_indices: Array
    is_off_schedule: Array
    millimetre: float
    is_unit_known: bool
    level: float
    has_changed: bool
    resolution: float = inf
    last_amount: float = 0.0
    prior_level: float = nan
    prior_index: int = 0
    amount_since_prior: float = 0.0
    events: list[GaugeEvent] = field(default_factory=list)

    def add_event(self, kind: str, index: int) -> None:
        self.events.append(GaugeEvent(kind, int(self.times[index])))

    def reset_level(self, count: float) -> float:
        self.level = count
        self.prior_level = nan
        self.has_changed = True
        return count

    def is_glitch_end(self, index: int, count: float, heavy_rain: float) -> bool:
        """Return whether `count` ends a dip or a spike."""
        excess = count - self.prior_level
        jump = abs(count - self.level)
        if not 0 <= excess < jump:
            return False
        is_brief = index - self.prior_index <= _MAX_GLITCH_LENGTH
        is_large = jump > _LIGHT_RAIN_MM * self.millimetre
        if np.isnan(self.amount_since_prior) and is_brief:
            return True
        if count > self.level:
            if not excess < self.prior_level - self.level:
                return False
            if jump > heavy_rain or (is_brief and (is_large or excess == 0)):
                return True
            is_same_day = self.day_indices[index] == self.day_indices[self.prior_index]
            is_unexplained = self.is_off_schedule[self.prior_index] or (is_large and excess == 0)
            return bool(is_same_day and is_unexplained)
        if np.isnan(self.amount_since_prior):
            return count > heavy_rain
        is_exact = excess == 0 and is_large and count > 0
        return is_brief and (max(count, jump) > heavy_rain or is_exact)

    def compute_max_rise(self, rise: float, seconds: int) -> float:
        """Return the largest rise in `seconds` that counts as rain, in the readings' unit."""
        if not self.has_changed:
            # A counter that shows 0 until its gauge is connected starts from an arbitrary level.
            return 2 * _compute_heavy_rain(seconds) * self.millimetre
        max_rise = compute_max_rainfall(seconds)
        if self.is_unit_known and self.last_amount <= MAX_ONSET_RATIO * rise:
            max_rise = min(max_rise, compute_max_onset(seconds))
        return max_rise * self.millimetre

    def decode_change(
        self, index: int, count: float, seconds: int, may_reset: bool
    ) -> tuple[float, int]:
        """Return the amount up to reading `index`, or NaN, and the index at which it starts."""
        heavy_rain = _compute_heavy_rain(seconds) * self.millimetre
        level = self.level
        change = count - level
        if may_reset and count < level and count <= heavy_rain:
            return self.reset_level(count), index - 1
        rounding_error = min(1.5 * self.resolution, _MAX_ROUNDING_ERROR_MM * self.millimetre)
        if -rounding_error <= change <= 0 < count:
            return 0.0, index - 1
        if self.is_glitch_end(index, count, heavy_rain):
            self.add_event("glitch", self.prior_index)
            amount = count - self.prior_level
            self.reset_level(count)
            if np.isnan(self.amount_since_prior):
                return amount, self.prior_index - 1
            return amount - self.amount_since_prior, index - 1
        if change > 0:
            amount = change if change <= self.compute_max_rise(change, seconds) else nan
        elif count > heavy_rain or (count > level / 2 and seconds < DAY):
            amount = nan
        else:
            amount = count + self.find_amount_before_wraparound(index, count)
        if np.isnan(amount):
            self.add_event("jump", index)
        self.level = count
        self.prior_level = level
        self.prior_index = index
        self.amount_since_prior = amount
        self.has_changed = True
        return amount, index - 1

    def find_amount_before_wraparound(self, index: int, count: float) -> float:
        """Return the rest up to the counter's modulus if a fall to `count` wraps, or else 0."""
        headroom = min(
            (modulus - self.level for modulus in _MODULI if modulus > self.level), default=inf
        )
        intensity = max(count, self.last_amount)
        max_headroom = max(_LIGHT_RAIN_MM * self.millimetre, 3 * intensity)
        if intensity > 0 and headroom <= max_headroom < self.level / 4:
            self.add_event("wraparound", index)
            return headroom
        return 0.0


def compute_first_rise(count: float, day_total: float, seconds: int, millimetre: float) -> float:
    """Return the rain in the first reading of a counter that follows a file of amounts.

    `day_total` is the sum of that day's amounts. A `count` that does not continue it is only the
    counter's starting level.
    """
    max_rise = _compute_heavy_rain(seconds) if day_total > 0 else _LIGHT_RAIN_MM
    rise = round(count - day_total, 6)
    return rise if 0 <= rise <= max_rise * millimetre else 0.0


def decode_counter(
    reports: Reports, gauge: Gauge, grid: Grid, variable: Variable
) -> tuple[Intervals, list[GaugeEvent]]:
    """Convert a counter's readings to amounts. No amount depends on a later reading.

    Parameters
    ----------
    reports : Reports
        At least one reading.
    gauge : Gauge
        The counter's period and reset time.
    grid : Grid
        The clock, and the start before which no interval begins.
    variable : Variable
        Gives the unit of the readings.

    Returns
    -------
    intervals : Intervals
    events : list of GaugeEvent
        Each ``glitch``, ``jump`` and ``wraparound``.
    """
    times, counts = reports.times, reports.values
    period = gauge.accumulation.period
    millimetre = variable.convert_difference(1) or 1
    starts = np.append(times[0] - grid.step, times[:-1])
    amounts = np.zeros(len(times))
    time_of_day = 1 if gauge.reset_time is None else gauge.reset_time
    reset_times = _list_reset_times(times, grid, time_of_day)
    day_indices = np.searchsorted(reset_times, times, "right") - 1
    day_starts = reset_times[day_indices] // 60 * 60
    is_new_day = np.append(False, np.diff(day_indices) > 0)
    is_daily = period == DAY and grid.is_subdaily
    is_after_gap = (
        is_daily & is_new_day & (times - starts > max(_MAX_UNSCHEDULED_SPACING, 1.5 * grid.step))
    )
    is_candidate = np.append(False, np.diff(counts) != 0) | (is_daily & is_new_day & (counts > 0))

    is_known_start = is_daily and day_starts[0] >= grid.start - grid.step
    amounts[0] = counts[0] if is_known_start or counts[0] == 0 else nan
    if is_known_start and counts[0] > 0:
        starts[0] = min(day_starts[0], starts[0])
    is_on_schedule = gauge.reset_time is not None
    has_calendar_resets = period not in (EVENT_RESET_PERIOD, NO_RESET_PERIOD)
    seconds_from_reset = np.minimum(starts - day_starts, day_starts + DAY - times)
    is_schedule_known = is_on_schedule if period == DAY else has_calendar_resets
    state = _CounterState(
        times,
        day_indices,
        is_off_schedule=is_schedule_known & (seconds_from_reset > _MAX_RESET_DELAY_SECONDS),
        millimetre=millimetre,
        is_unit_known=variable.has_convertible_unit,
        level=counts[0],
        has_changed=is_daily or counts[0] > 0,
    )
    indices = np.flatnonzero(is_candidate)
    rises = counts[indices] - counts[indices - 1]
    amounts[indices] = rises
    resolutions = np.minimum.accumulate(np.where(rises > 0, rises, inf))
    is_plain = (rises > 0) & (rises <= _compute_heavy_rain(0) * millimetre)
    is_plain &= ~(is_daily & is_new_day[indices])
    # A plain rise between two others is its own amount, and needs no state. The rise before it has
    # restored the level after any rounding error.
    needs_state = ~(is_plain & np.append(False, is_plain[:-1]) & np.append(is_plain[1:], True))
    previous_position = -1
    for position in np.flatnonzero(needs_state).tolist():
        index = int(indices[position])
        if position > previous_position + 1:
            state.reset_level(float(counts[index - 1]))
        previous_position = position
        state.resolution = resolutions[position]
        count = float(counts[index])
        level = state.level
        is_due = is_daily and is_new_day[index]
        if is_due and count < level:
            is_on_schedule = gauge.reset_time is not None
        # An unchanged count is more probably a late reset than the same heavy rain again.
        is_late = count == level and count > _LIGHT_RAIN_MM * millimetre
        if is_after_gap[index] or (is_due and (count < level or (is_on_schedule and not is_late))):
            amounts[index] = state.reset_level(count)
            continue
        if (is_late and is_due) or (count < level / 2 and not is_due):
            is_on_schedule = False
        state.last_amount = amounts[index - 1]
        amounts[index], first_index = state.decode_change(
            index,
            count,
            int(times[index] - starts[index]),
            has_calendar_resets and is_new_day[index],
        )
        if first_index < index - 1:
            amounts[first_index + 1 : index] = nan
            starts[index] = times[first_index]
    # Rain between the last reading and the reset is unknown.
    starts = np.where(is_after_gap, day_starts.clip(starts, times - 1), starts)
    intervals = Intervals(starts, times, amounts.round(6), reports.flags)
    return intervals[~np.isnan(amounts)], state.events
