"""Causal flagging of failed sensors: each row is judged from the days before it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array, fill_forward, fill_nan_with_zero
from stationcast.qc.health.comparison import (
    NO_REFERENCE,
    DailySeries,
    ReferenceComparison,
    is_saturated,
)
from stationcast.qc.health.cusum import CONFIRMATION_THRESHOLD, compute_cusum
from stationcast.qc.health.faults import Fault
from stationcast.qc.health.fit import fit_comparison
from stationcast.qc.health.summaries import DailySummaries, find_day_starts, summarize_days

# Returns the NWP values for the given observations, as station × time × variable.
NwpReference = Callable[[Observations], Array]


class MonitorState(NamedTuple):
    pending_values: Array  # station × time × variable: the rows of the incomplete day
    pending_flags: Array
    last_means: Array  # variable × station, of the last complete day that had readings
    cusum_totals: Array  # variable × station × fault


class _DailyStates(NamedTuple):
    """The `last_means` and `cusum_totals` of `MonitorState`, with days on a first axis."""

    means: Array
    cusum_totals: Array


def iterate_daily_series(
    observations: Observations, summaries: DailySummaries, reference: NwpReference | None
) -> Iterator[DailySeries]:
    """Yield each variable's series. `summaries` may cover only the last days of `observations`."""
    nwp_means = np.full(summaries.means.shape, np.nan)
    if reference:
        nwp = replace(
            observations, values=reference(observations), flags=np.zeros_like(observations.flags)
        )
        nwp_summaries = summarize_days(nwp).select_last_days(len(summaries.start_rows))
        is_covered = nwp_summaries.counts >= 0.75 * observations.grid.rows_per_day
        nwp_means = np.where(is_covered, nwp_summaries.means, np.nan)
    return (
        DailySeries(*arrays, summaries.year_phases)
        for arrays in zip(summaries.means, summaries.counts, summaries.is_flat, nwp_means)
    )


def is_broken(
    comparison: ReferenceComparison, fault: int, station_index: int, level: Array, grid: Grid
) -> Array:
    """Return whether a confirmed `fault`, at readings of `level`, cannot be real weather.

    A valley under fog or a sheltered mast can differ from its references for weeks, so an offset
    or a ratio never counts. A constant calm or saturation counts only if there are references, and
    any other constant value only on a subdaily `grid`.
    """
    has_references = comparison.reference_indices[station_index, 0] != NO_REFERENCE
    if fault == Fault.STUCK:
        return np.where(
            is_saturated(level, comparison.saturation_limits), has_references, grid.is_subdaily
        )
    return np.full(np.shape(level), fault == Fault.NO_RAIN)


@dataclass(frozen=True)
class SensorMonitor:
    """A CUSUM test of every sensor against its references, updated day by day."""

    comparisons: tuple[ReferenceComparison | None, ...]  # by variable
    confirmation_threshold: float = CONFIRMATION_THRESHOLD

    @classmethod
    def fit(
        cls, training: Observations, reference: NwpReference | None, max_day_count: int = 1100
    ) -> SensorMonitor:
        """Fit each variable's comparison on the last `max_day_count` days of `training`."""
        length = training.grid.length
        training = training.cut(max(length - max_day_count * training.grid.rows_per_day, 0), length)
        series = iterate_daily_series(training, summarize_days(training), reference)
        return cls(tuple(map(fit_comparison, training.variables, series)))

    def _create_state(self, observations: Observations) -> MonitorState:
        shape = (len(observations.variables), len(observations.stations))
        empty = observations.cut(0, 0)
        return MonitorState(
            empty.values,
            empty.flags,
            np.full(shape, np.nan),
            np.zeros((*shape, len(Fault))),
        )

    def _compute_daily_states(
        self, complete_days: Observations, state: MonitorState, reference: NwpReference | None
    ) -> _DailyStates:
        """Return the state before `complete_days`, followed by the state after each day."""
        means = state.last_means[None]
        totals = state.cusum_totals[None]
        if not complete_days.grid.length:
            return _DailyStates(means, totals)
        summaries = summarize_days(complete_days, state.last_means)
        evidence = np.zeros((len(summaries.start_rows), *state.cusum_totals.shape))
        all_series = iterate_daily_series(complete_days, summaries, reference)
        for variable_index, (comparison, series) in enumerate(zip(self.comparisons, all_series)):
            if comparison:
                evidence[:, variable_index] = comparison.compute_evidence(series)
        new_totals = compute_cusum(evidence, state.cusum_totals, self.confirmation_threshold + 4)
        return _DailyStates(
            fill_forward(np.concatenate([means, summaries.means.swapaxes(0, 1)])),
            np.concatenate([totals, new_totals]),
        )

    def flag_failures(
        self, observations: Observations, state: MonitorState | None, reference: NwpReference | None
    ) -> tuple[Observations, MonitorState]:
        """Flag the readings of faulty sensors, and return them with the state after the last row.

        `state` is that of the rows immediately before `observations`, or None at the start.
        """
        state = state or self._create_state(observations)
        pending_count = state.pending_values.shape[1]
        grid = observations.grid.slice_rows(-pending_count, observations.grid.length)
        values, flags = observations.values, observations.flags
        if pending_count:
            values = np.concatenate([state.pending_values, values], axis=1)
            flags = np.concatenate([state.pending_flags, flags], axis=1)
        is_same_day = grid.start // DAY == grid.to_seconds(grid.length) // DAY
        if is_same_day and state.cusum_totals.max() < self.confirmation_threshold:
            return observations, state._replace(
                pending_values=values.copy(), pending_flags=flags.copy()
            )
        day_starts = find_day_starts(grid.slice_rows(0, grid.length + 1))
        complete_days = observations.with_rows(grid, values, flags).cut(0, day_starts[-1])
        daily_states = self._compute_daily_states(complete_days, state, reference)
        new_state = MonitorState(
            values[:, day_starts[-1] :].copy(),
            flags[:, day_starts[-1] :].copy(),
            daily_states.means[-1],
            daily_states.cusum_totals[-1],
        )
        if daily_states.cusum_totals.max() < self.confirmation_threshold:
            return observations, new_state
        day_indices = day_starts.searchsorted(np.arange(pending_count, grid.length), "right") - 1
        return self._flag_confirmed_faults(observations, daily_states, day_indices), new_state

    def _flag_confirmed_faults(
        self, observations: Observations, daily_states: _DailyStates, day_indices: Array
    ) -> Observations:
        """Flag each row by the state at the start of its day, which `day_indices` selects."""
        is_confirmed = daily_states.cusum_totals >= self.confirmation_threshold
        is_affected = is_confirmed[..., Fault.FAR_LOW :].any(axis=(0, 3))
        all_flags = observations.flags.copy()
        for variable_index, station_index in np.argwhere(is_affected).tolist():
            comparison = self.comparisons[variable_index]
            assert comparison is not None
            values = observations.values[station_index, :, variable_index]
            flags = all_flags[station_index, :, variable_index]
            has_fault = is_confirmed[day_indices, variable_index, station_index]
            is_accepted = ~np.isnan(values) & (flags < FIRST_REMOVED)
            is_far = has_fault[:, Fault.FAR_LOW] | has_fault[:, Fault.FAR_HIGH]
            flags[is_far & is_accepted] = Flag.SPATIAL_OUTLIER
            # A reading that differs from the stuck level is accepted immediately.
            levels = daily_states.means[day_indices, variable_index, station_index]
            levels = levels * (not observations.variables[variable_index].is_intermittent)
            is_unchanged = is_accepted & np.isclose(values, fill_nan_with_zero(levels))
            for fault in (Fault.NO_RAIN, Fault.STUCK):
                is_failure = is_broken(comparison, fault, station_index, levels, observations.grid)
                flags[has_fault[:, fault] & is_failure & is_unchanged] = Flag.SENSOR_FAILURE
        return replace(observations, flags=all_flags)
