"""Offline detection and description of each sensor's faults and outages."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, compute_nanmedian, find_true_runs
from stationcast.qc.health.comparison import DailySeries, ReferenceComparison
from stationcast.qc.health.cusum import Episode, find_episodes
from stationcast.qc.health.faults import FAULT_PROFILES, Fault
from stationcast.qc.health.online_monitor import (
    NwpReference,
    SensorMonitor,
    is_broken,
    iterate_daily_series,
)
from stationcast.qc.health.summaries import summarize_days

SILENT = "silent"
STUCK = "stuck"
_RATIO_UNIT = "×"
_MAX_SEVERITY = 3.0  # that of a sensor whose readings carry no information
_MIN_SEVERITY = 0.6  # a smaller deviation, however long, is more likely seasonal
_MIN_SILENT_STEPS = 3


class SensorProblem(NamedTuple):
    """A problem of one sensor, on the rows in `range(start_row, stop_row)`.

    `severity` is `size` relative to the smallest fault that is tested for.
    """

    station_index: int
    variable_index: int
    problem: str
    start_row: int
    stop_row: int
    size: float
    unit: str
    severity: float
    is_broken: bool = False


def _group_overlapping_episodes(episodes: Sequence[Episode]) -> list[list[Episode]]:
    """Group the episodes of each station that overlap or adjoin in time."""
    groups: list[list[Episode]] = []
    for episode in sorted(episodes, key=lambda episode: (episode.station_index, episode.start_day)):
        if (
            groups
            and groups[-1][0].station_index == episode.station_index
            and episode.start_day <= max(member.stop_day for member in groups[-1])
        ):
            groups[-1].append(episode)
        else:
            groups.append([episode])
    return groups


def _describe_episode(
    variable: Variable,
    comparison: ReferenceComparison,
    episode: Episode,
    series: DailySeries,
    expected: Array,
) -> tuple[str, float, str, float]:
    """Return the `problem`, `size`, `unit` and `severity` of the episode's `SensorProblem`."""
    cells = np.s_[episode.start_day : episode.stop_day, episode.station_index]
    if episode.fault == Fault.STUCK:
        return STUCK, float(compute_nanmedian(series.means[cells])), variable.unit, _MAX_SEVERITY
    is_compared = ~np.isnan(expected[cells])
    observed = series.means[cells][is_compared]
    expected = expected[cells][is_compared]
    if episode.fault == Fault.NO_RAIN:
        return "catches no rain", -float(expected.sum()), variable.unit, _MAX_SEVERITY
    min_size = comparison.fault_sizes[episode.station_index, Fault.HIGH]
    if comparison.is_ratio:
        ratio = float(observed.sum() / max(expected.sum(), 1e-9))
        severity = abs(np.log(max(ratio, 0.01)) / np.log(min_size))
        return f"reads too {'high' if ratio > 1 else 'low'}", ratio, _RATIO_UNIT, severity
    residuals = observed - expected
    if comparison.error_type == "turn":
        rotation = float(np.angle(np.exp(1j * np.radians(residuals)).mean(), deg=True))
        return "turned", rotation, "°", abs(rotation) / min_size
    bias = float(np.median(residuals))
    severity = abs(bias) / min_size
    thirds = np.array_split(residuals, min(3, len(residuals)))
    early_bias, late_bias = float(np.median(thirds[0])), float(np.median(thirds[-1]))
    if len(residuals) >= 9 and late_bias * bias > 0 and abs(late_bias) > 1.7 * abs(early_bias):
        return f"drifts {'up' if late_bias > 0 else 'down'}", late_bias, variable.unit, severity
    return f"reads too {'high' if bias > 0 else 'low'}", bias, variable.unit, severity


def _extend_stuck_run(values: Array, start: int, stop: int, level: float) -> tuple[int, int]:
    """Extend the rows from `start` to `stop` over the adjacent readings that equal `level`."""
    other_rows = np.flatnonzero(~np.isclose(values, level) & ~np.isnan(values))
    before, after = other_rows[other_rows < start], other_rows[other_rows >= stop]
    rows = np.arange(before[-1] + 1 if len(before) else 0, after[0] if len(after) else len(values))
    rows = rows[~np.isnan(values[rows])]
    return int(rows[0]), int(rows[-1]) + 1


def iterate_faults(
    observations: Observations, monitor: SensorMonitor, reference: NwpReference | None
) -> Iterator[SensorProblem]:
    """Yield the faults that the comparisons of `monitor` detect. Overlapping ones count once."""
    summaries = summarize_days(observations)
    day_edges = np.append(summaries.start_rows, observations.grid.length)
    all_series = iterate_daily_series(observations, summaries, reference)
    for variable_index, (comparison, series) in enumerate(zip(monitor.comparisons, all_series)):
        if not comparison or not (episodes := find_episodes(comparison.compute_evidence(series))):
            continue
        variable = observations.variables[variable_index]
        expected = comparison.compute_residuals(series)[1]
        for group in _group_overlapping_episodes(episodes):
            episode = max(
                group, key=lambda member: (member.fault >= Fault.NO_RAIN, member.evidence)
            )
            station_index = episode.station_index
            problem, size, unit, severity = _describe_episode(
                variable, comparison, episode, series, expected
            )
            start, stop = int(day_edges[episode.start_day]), int(day_edges[episode.stop_day])
            if episode.fault == Fault.STUCK:
                values = observations.values[station_index, :, variable_index]
                start, stop = _extend_stuck_run(values, start, stop, size)
            is_failure = episode.evidence >= monitor.confirmation_threshold and bool(
                is_broken(
                    comparison, episode.fault, station_index, np.array(size), observations.grid
                )
            )
            if severity >= _MIN_SEVERITY:
                severity = min(severity, _MAX_SEVERITY)
                yield SensorProblem(
                    station_index,
                    variable_index,
                    problem,
                    start,
                    stop,
                    size,
                    unit,
                    severity,
                    is_failure,
                )


def iterate_outages(observations: Observations) -> Iterator[SensorProblem]:
    """Yield the periods of a day or more without a plausible reading, and constant sensors."""
    min_row_count = max(DAY // observations.grid.step, _MIN_SILENT_STEPS)
    for station_index, variable_index in np.ndindex(observations.values.shape[::2]):
        variable = observations.variables[variable_index]
        values = observations.values[station_index, :, variable_index]
        is_calm = observations.flags[station_index, :, variable_index] == Flag.CALM
        is_reported = ~np.isnan(values) | is_calm
        if variable.exclusion_reason or not is_reported.any():
            continue
        make_problem = partial(SensorProblem, station_index, variable_index)
        profile = FAULT_PROFILES.get(variable.kind)
        rows = np.flatnonzero(~np.isnan(values))
        is_constant = len(rows) > 7 * min_row_count and not np.ptp(values[rows])
        if profile and profile.detects_stuck_values and is_constant:
            level = float(values[rows[0]])
            yield make_problem(
                STUCK, int(rows[0]), int(rows[-1]) + 1, level, variable.unit, _MAX_SEVERITY
            )
        low, high = variable.plausible_range
        is_impossible = (values < low) | (values > high)
        # A sensor that reports only once a day, for example, is not silent in between.
        intervals = np.diff(np.flatnonzero(is_reported))
        min_gap = max(min_row_count, 3 * np.median(intervals) if len(intervals) > 1 else 0)
        for start, stop in zip(*find_true_runs(~is_reported | is_impossible)):
            if stop - start >= min_gap and (start or is_impossible[:stop].any()):
                is_invalid = is_impossible[start:stop].mean() > 0.5
                problem = "impossible values" if is_invalid else SILENT
                severity = _MAX_SEVERITY if is_invalid else 1
                day_count = (stop - start) * observations.grid.step / DAY
                yield make_problem(problem, int(start), int(stop), day_count, "d", severity)


def flag_sensor_problems(
    observations: Observations, problems: Sequence[SensorProblem]
) -> Observations:
    """Flag the readings in `problems`: as removed if the sensor is broken, and else as suspect."""
    flags = observations.flags.copy() if problems else observations.flags
    for problem in problems:
        rows = slice(problem.start_row, problem.stop_row)
        cells = np.s_[problem.station_index, rows, problem.variable_index]
        is_accepted = ~np.isnan(observations.values[cells]) & (flags[cells] < FIRST_REMOVED)
        suspect_flag = Flag.REPEATED if problem.problem == STUCK else Flag.SPATIAL_OUTLIER
        flags[cells][is_accepted] = Flag.SENSOR_FAILURE if problem.is_broken else suspect_flag
    return replace(observations, flags=flags)
