"""Quality control for a group of stations: causal for forecasts, two-sided for scoring."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stationcast.data.flags import count_flags
from stationcast.data.observations import Observations
from stationcast.data.station_similarity import (
    combine_similarities,
    compute_spatial_similarity,
    normalize_series,
    rank_neighbours,
)
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.qc.health.episodes import flag_sensor_problems, iterate_faults
from stationcast.qc.health.online_monitor import MonitorState, NwpReference, SensorMonitor
from stationcast.qc.station_checks import (
    CheckedRows,
    CheckState,
    StationChecks,
    fit_station_checks,
)
from stationcast.utils.threads import map_in_threads

CHUNK_VALUE_COUNT = 2_000_000
NEIGHBOUR_COUNT = 5
_MIN_SIMILARITY, _SIMILARITY_ROW_COUNT = 0.3, 2000
_EXTREME_SCORE = 2.5  # standard deviations
_EMPTY_MASK = np.zeros((0, 0), bool)


class QcState(NamedTuple):
    stations: tuple[CheckState, ...]
    monitor: MonitorState | None
    flag_counts: Array  # station × variable × flag, over every row so far


class QcResult(NamedTuple):
    observations: Observations  # without removed values, and at each barometer's first level
    offsets: Array  # station × time × variable: what restores each barometer's current level
    state: QcState


def _find_neighbours(
    training: Observations, stations: Sequence[StationChecks]
) -> tuple[Array, ...]:
    """Return the indices of each station's most similar stations."""
    if len(stations) == 1:
        return (np.empty(0, int),)
    recent = training.cut(
        max(training.grid.length - _SIMILARITY_ROW_COUNT, 0), training.grid.length
    )
    anomalies = [
        checks.transformer.standardize_values(values, recent.grid)[0]
        for checks, values in zip(stations, recent.accepted_values)
    ]
    series = normalize_series(np.reshape(anomalies, (len(stations), -1)).astype("f4").clip(-3, 3))
    similarity = combine_similarities(compute_spatial_similarity(training), series @ series.T)
    np.fill_diagonal(similarity, -np.inf)
    return tuple(rank_neighbours(row, NEIGHBOUR_COUNT, _MIN_SIMILARITY) for row in similarity)


def _find_shared_extremes(scores: Array, neighbour_scores: Sequence[Array]) -> Array:
    """Return the mask of the extreme scores of which some neighbour has at least half."""
    if not neighbour_scores:
        return _EMPTY_MASK
    is_shared = np.zeros(scores.shape, bool)
    cells = np.nonzero(np.abs(scores) > _EXTREME_SCORE)
    for other in neighbour_scores:
        is_shared[cells] |= other[cells] / scores[cells] > 0.5
    return is_shared


def _is_shared_step(
    scores: Array, neighbour_scores: Sequence[Array], row_indices: Array, channels: Array
) -> Array:
    """Whether a neighbour changes at least half as fast around these cells, as in a storm."""
    windows = (row_indices[:, None] + np.arange(-2, 3)).clip(0, len(scores) - 1)
    max_changes = [
        fill_nan_with_zero(np.abs(np.diff(series[windows, channels[:, None]]))).max(axis=1)
        for series in (scores, *neighbour_scores)
    ]
    return np.max(max_changes[1:], axis=0) > max_changes[0] / 2


@dataclass(frozen=True)
class QualityControl:
    """The tests for each station. Without any, only what was rejected on reading is dropped."""

    stations: tuple[StationChecks, ...] = ()
    neighbours: tuple[Array, ...] = ()
    remove_suspect: bool = False
    monitor: SensorMonitor | None = None

    @classmethod
    def fit(
        cls, training: Observations, remove_suspect: bool, reference: NwpReference | None = None
    ) -> QualityControl:
        """Estimate every test. `reference` gives the weather models' values for any rows."""

        def fit_station(index: int) -> StationChecks:
            return fit_station_checks(
                training.variables, training.values[index], training.flags[index], training.grid
            )

        stations = tuple(map_in_threads(fit_station, range(len(training.stations))))
        neighbours = _find_neighbours(training, stations)
        return cls(stations, neighbours, remove_suspect, SensorMonitor.fit(training, reference))

    def _run_tests(
        self, observations: Observations, states: Sequence[CheckState], look_ahead: bool
    ) -> list[CheckedRows]:
        def run_local_tests(index: int) -> CheckedRows:
            values, flags = observations.values[index], observations.flags[index]
            state = states[index] if states else None
            return self.stations[index].run_local_tests(
                values, flags, observations.grid, state, look_ahead
            )

        def run_remaining_tests(index: int) -> CheckedRows:
            rows = local_results[index]
            scores = [local_results[other].scores for other in self.neighbours[index]]
            return self.stations[index].run_remaining_tests(
                rows._replace(scores=rows.scores.copy()) if scores else rows,
                _find_shared_extremes(rows.scores, scores),
                look_ahead,
                self.remove_suspect,
                partial(_is_shared_step, rows.scores, scores) if look_ahead and scores else None,
            )

        local_results = map_in_threads(run_local_tests, range(len(self.stations)))
        return map_in_threads(run_remaining_tests, range(len(self.stations)))

    def apply_causal(
        self,
        observations: Observations,
        state: QcState | None = None,
        reference: NwpReference | None = None,
    ) -> QcResult:
        """Check each row by the rows up to it, continuing from `state`."""
        offsets = np.zeros(observations.values.shape, "f4")
        station_states, monitor_state, flag_counts = state or ((), None, 0)
        values, flags = observations.accepted_values, observations.flags
        if self.monitor:
            observations, monitor_state = self.monitor.flag_failures(
                observations, monitor_state, reference
            )
        if self.stations:
            values, flags = np.empty_like(values), np.empty_like(flags)
        row_count = observations.grid.length
        chunk_length = max(CHUNK_VALUE_COUNT // (len(values) * len(observations.variables)), 256)
        for start in range(0, row_count if self.stations else 0, chunk_length):
            chunk = observations.cut(start, min(start + chunk_length, row_count))
            results = self._run_tests(chunk, station_states, look_ahead=False)
            for index, result in enumerate(results):
                cells = np.s_[index, start : start + chunk_length]
                values[cells], flags[cells] = result.values, result.flags
                if result.barometer_offsets is not None and result.barometer_offsets.any():
                    barometers = self.stations[index].barometer_test.variable_indices
                    offsets[cells][:, barometers] = result.barometer_offsets
                    values[cells] -= offsets[cells]
            station_states = tuple(result.state for result in results)
        return QcResult(
            observations.with_rows(observations.grid, values, flags),
            offsets,
            QcState(station_states, monitor_state, flag_counts + count_flags(flags)),
        )

    def apply_noncausal(
        self, observations: Observations, reference: NwpReference | None = None
    ) -> list[CheckedRows]:
        """Check each station's rows by those before and after them."""
        if self.monitor:
            findings = list(iterate_faults(observations, self.monitor, reference))
            observations = flag_sensor_problems(observations, findings)
        return self._run_tests(observations, (), look_ahead=True)

    def select_ground_truth(
        self, observations: Observations, reference: NwpReference | None = None
    ) -> Observations:
        """Return what to score against. It includes a real jump that a forecast had to reject."""
        results = replace(self, remove_suspect=False).apply_noncausal(observations, reference)
        return replace(observations, values=np.stack([result.values for result in results]))
