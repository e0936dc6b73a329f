"""Detection of a change between amounts and a counter, from the reports of successive updates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stationcast.data.accumulation import AMOUNT, HOUR
from stationcast.data.aggregation import find_group_starts
from stationcast.data.grid import DAY
from stationcast.io.precipitation.accumulation_detection import Series, detect_accumulation
from stationcast.numerics.arrays import Array

# Scores of `score_counter_runs`. docs/benchmarks.md gives their rates in valid amounts.
PLAUSIBLE_COUNTER_SCORE = 20.0
CERTAIN_COUNTER_SCORE = 35.0
_SUPPORTING_COUNTER_SCORE = 5.0  # suffices just before a run that is evidence by itself
_RESOLUTION_RANGE_MM = (0.1, 1.0)
_MIN_RUN_SECONDS = HOUR  # rain can hold one intensity for a shorter time
_MIN_RESET_SPACING_SECONDS = 20 * HOUR
_MIN_FALL_COUNT = 4
_MAX_NONDECREASING_FRACTION = 0.7


class FormChange(NamedTuple):
    """Evidence that a column's form has changed.

    `time` is the first file start in the new form, or None if no file start fits the readings.
    """

    time: int | None
    is_certain: bool


def score_counter_runs(series: Series, millimetre: float) -> tuple[Array, Array, Array]:
    """Score each run of positive, nondecreasing readings as evidence for a counter.

    The score approximates the negative log probability of the run in amounts, which rise as often
    as they fall, and repeat a value of n times the gauge's resolution once in n + 1 readings.

    Parameters
    ----------
    series : Series
    millimetre : float
        One millimetre in the unit of the readings.

    Returns
    -------
    start_indices, stop_indices, scores : ndarray
        One entry for each run.
    """
    values = series.values
    differences = np.abs(np.diff(values, prepend=0))
    resolution = np.clip(
        differences.min(where=differences > 1e-6, initial=np.inf),
        *np.multiply(_RESOLUTION_RANGE_MM, millimetre),
    )
    is_continued = np.append(False, (series.changes >= 0) & (values[:-1] > 0))
    repeat_scores = np.log1p(np.maximum(values, 0) / resolution)
    level_starts = find_group_starts(values)
    level_lengths = np.diff(level_starts)[1:][values[level_starts[1:-1]] > 0]
    if len(level_lengths) > 1 and (split_count := np.gcd.reduce(level_lengths)) > 1:
        # Totals that were split evenly over several rows repeat by construction.
        lengths = np.diff(level_starts, append=len(values))
        positions = np.arange(len(values)) - np.repeat(level_starts, lengths)
        repeat_scores *= positions % split_count == 0
    scores = np.where(differences > 0, np.log(2), repeat_scores) * is_continued
    starts = np.flatnonzero(~is_continued)
    stops = np.append(starts[1:], len(values))
    is_long = series.times[stops - 1] - series.times[starts] >= _MIN_RUN_SECONDS
    return starts[is_long], stops[is_long], np.add.reduceat(scores, starts)[is_long]


def _has_only_resets(series: Series) -> bool:
    """Return whether the readings fall at most once a day, as a counter's do."""
    fall_times = series.times[series.decrease_indices]
    return bool((np.diff(fall_times) >= max(_MIN_RESET_SPACING_SECONDS, 3 * series.spacing)).all())


def _has_only_counter_runs(series: Series, end_time: int, millimetre: float) -> bool:
    """Return whether each fall up to `end_time` is at midnight or ends a counter-like run."""
    fall_indices = series.decrease_indices[series.times[series.decrease_indices] <= end_time]
    if not len(fall_indices):
        return True
    _, stops, scores = score_counter_runs(series, millimetre)
    # A reading at midnight belongs to either day, depending on the console.
    previous_days = (series.times[fall_indices - 1] - 1) // DAY
    is_at_midnight = series.times[fall_indices] // DAY > previous_days
    ends_run = np.isin(fall_indices, stops[scores >= _SUPPORTING_COUNTER_SCORE])
    return bool((is_at_midnight | ends_run).all())


def _extend_change_backward(
    station_series: Sequence[Series],
    file_starts: Sequence[int],
    change_time: int,
    evidence_time: int,
    millimetre: float,
) -> int:
    """Move `change_time` back over files whose rain was too light to be evidence by itself."""
    for time in reversed([time for time in file_starts if time < change_time]):
        later_series = [series.select_from(time) for series in station_series]
        if not all(
            _has_only_resets(series) and _has_only_counter_runs(series, evidence_time, millimetre)
            for series in later_series
        ):
            break
        if any(series.values[series.times < change_time].any() for series in later_series):
            change_time = time
    return change_time


def find_change_to_counter(
    station_series: Sequence[Series], file_starts: Sequence[int], millimetre: float
) -> FormChange | None:
    """Find the file from which a column of amounts holds a counter.

    Parameters
    ----------
    station_series : sequence of Series
        Each station's retained and new readings.
    file_starts : sequence of int
        The sorted times at which the form may have changed.
    millimetre : float
        One millimetre in the unit of the readings.
    """
    evidence: list[tuple[int, int, float]] = []
    for series in station_series:
        starts, stops, scores = score_counter_runs(series, millimetre)
        is_evidence = scores >= PLAUSIBLE_COUNTER_SCORE
        is_evidence &= series.times[stops - 1] >= file_starts[0]
        evidence += zip(
            series.times[starts[is_evidence]],
            series.times[stops[is_evidence] - 1],
            scores[is_evidence],
        )
    if not evidence:
        return None
    start_time, end_time, _ = min(evidence)
    is_certain = sum(score for _, _, score in evidence) >= CERTAIN_COUNTER_SCORE
    first_index = max(int(np.searchsorted(file_starts, start_time, "right")) - 1, 0)
    for time in file_starts[first_index:]:
        later_series = [series.select_from(time) for series in station_series]
        if time <= end_time and all(map(_has_only_resets, later_series)):
            if time <= start_time:
                time = _extend_change_backward(
                    station_series, file_starts, time, start_time, millimetre
                )
            return FormChange(time, is_certain)
    if max(score for _, _, score in evidence) >= CERTAIN_COUNTER_SCORE:
        return FormChange(None, is_certain=False)
    return None


def _has_frequent_falls(series: Series) -> bool:
    fall_times = series.times[1:][series.changes < 0]
    if (
        len(fall_times) < _MIN_FALL_COUNT
        or series.nondecreasing_fraction >= _MAX_NONDECREASING_FRACTION
    ):
        return False
    max_spacing = DAY / 2 if series.spacing < DAY else 3 * series.spacing
    return bool(
        np.count_nonzero(np.diff(fall_times) < max_spacing) >= 2
        and detect_accumulation(None, series) == AMOUNT
    )


def find_change_to_amounts(
    station_series: Sequence[Series], file_starts: Sequence[int], millimetre: float
) -> FormChange | None:
    """Find the file from which a counter's column holds amounts. See `find_change_to_counter`."""
    for series in station_series:
        _, stops, scores = score_counter_runs(series, millimetre)
        counter_stops = stops[scores >= PLAUSIBLE_COUNTER_SCORE]
        last_counter_time = series.times[counter_stops - 1].max(initial=file_starts[0] - 1)
        later_starts = [time for time in file_starts if time > last_counter_time]
        if later_starts and _has_frequent_falls(series.select_from(later_starts[0])):
            return FormChange(later_starts[0], is_certain=True)
    return None
