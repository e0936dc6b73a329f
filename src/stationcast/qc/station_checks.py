"""All the tests for one station, with their parameters estimated from training rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stationcast.data.flags import FIRST_REMOVED, ON_REQUEST_OFFSET, Flag, is_suspect
from stationcast.data.grid import Grid
from stationcast.data.order_constraints import find_ordered_pairs
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, fill_nan_with_zero, has_any_value, subsample_evenly
from stationcast.numerics.folds import make_folds
from stationcast.preprocessing.seasonal_coverage import compute_seasonal_coverage
from stationcast.preprocessing.standardization import (
    AnomalyTransformer,
    compute_harmonic_counts,
    fit_anomaly_transformer,
)
from stationcast.qc.anomaly_test import AnomalyTest
from stationcast.qc.barometer_reset import BarometerResetTest
from stationcast.qc.persistence_test import PersistenceTest
from stationcast.qc.range_test import check_ranges, compute_range_limits
from stationcast.qc.rolling_baseline import RollingBaseline
from stationcast.qc.spike_test import SpikeTest

MAX_TRAINING_ROWS = 8_000
_ERRATIC_KINDS = ("cloud", "visibility", "sunshine", "radiation")
_PAIR_MARGINS = (0.03, 1.5)  # of the kind's tolerance: how far out of order is suspect, and wrong


class CheckState(NamedTuple):
    """What each test carries from one row to the next."""

    persistence: Array
    frozen_run_length: Array
    baseline: Array
    spikes: Array
    anomalies: Array
    barometers: Array


class CheckedRows(NamedTuple):
    """One station's time × variable rows, with NaN for what was removed."""

    values: Array
    flags: Array
    anomalies: Array  # time × channel, from the climatology
    scores: Array  # the same, from the rolling baseline where there is one
    state: CheckState
    barometer_offsets: Array | None = None  # time × barometer


@dataclass(frozen=True)
class StationChecks:
    """Without `look_ahead`, each verdict rests on the rows up to its own, and is final."""

    range_limits: Array
    transformer: AnomalyTransformer
    baseline: RollingBaseline
    persistence_test: PersistenceTest
    spike_test: SpikeTest
    anomaly_test: AnomalyTest
    barometer_test: BarometerResetTest
    ordered_pairs: Array
    pair_margins: Array  # pair × (suspect, wrong)

    @cached_property
    def _initial_state(self) -> CheckState:
        return CheckState(
            *self.persistence_test.create_state(),
            self.baseline.create_state(),
            self.spike_test.create_state(),
            self.anomaly_test.create_state(),
            self.barometer_test.create_state(),
        )

    def run_local_tests(
        self, values: Array, flags: Array, grid: Grid, state: CheckState | None, look_ahead: bool
    ) -> CheckedRows:
        """Run the tests that need no other station, on copies of the arguments."""
        values, flags = np.array(values, order="C"), np.array(flags, order="C")
        state = CheckState(*(array.copy() for array in state or self._initial_state))
        check_ranges(values, flags, self.range_limits)
        self.persistence_test.flag_repeats(
            values, flags, state.persistence, state.frozen_run_length, look_ahead
        )
        np.putmask(values, flags >= FIRST_REMOVED, np.nan)
        anomalies = self.transformer.standardize_values(values, grid)[0]
        scores = self.baseline.standardize_anomalies(anomalies, state.baseline)
        return CheckedRows(values, flags, anomalies, scores, state)

    def run_remaining_tests(
        self,
        rows: CheckedRows,
        is_shared: Array,
        look_ahead: bool,
        remove_suspect: bool,
        is_shared_step: Callable[[Array, Array], Array] | None = None,
    ) -> CheckedRows:
        """Finish the result of `run_local_tests`, in place.

        Parameters
        ----------
        is_shared
            Time × channel: the extremes that a neighbouring station has too. It may be empty.
        is_shared_step
            Whether a neighbour changes as fast around the given rows and channels.
        """
        values, flags, _, scores, state, _ = rows
        self._remove_spikes(rows, is_shared, look_ahead)
        new_flags = self.anomaly_test.flag_anomalies(scores, state.anomalies)
        if len(is_shared):
            new_flags[is_shared] = Flag.OK
        row_indices, channels = np.divmod(np.flatnonzero(new_flags != Flag.OK), new_flags.shape[1])
        if len(row_indices):
            cell_flags = new_flags[row_indices, channels]
            if is_shared_step:
                is_storm = (cell_flags == Flag.JUMP) & is_shared_step(row_indices, channels)
                cell_flags[is_storm] = Flag.OK
            _set_flags(rows, row_indices, self.transformer.variable_indices[channels], cell_flags)
        self._check_pairs(rows)

        offsets = self.barometer_test.compute_offsets(values, state.barometers)
        for position in np.flatnonzero(offsets.any(axis=0)):
            column = flags[:, self.barometer_test.variable_indices[position]]
            is_explained = np.isin(column, (Flag.OK, Flag.OUTLIER, Flag.JUMP))
            np.putmask(column, is_explained & (offsets[:, position] != 0), Flag.BAROMETER_RESET)
        if remove_suspect:
            is_removed = is_suspect(flags) & (flags != Flag.BAROMETER_RESET) & ~np.isnan(values)
            values[is_removed] = np.nan
            flags[is_removed] += ON_REQUEST_OFFSET
        for index, transform_type in enumerate(self.transformer.transform_types):
            if transform_type == "constant":
                is_constant = values[:, index] == self.transformer.constant_values[index]
                flags[is_constant & (flags[:, index] == Flag.OK), index] = Flag.CONSTANT
        return rows._replace(barometer_offsets=offsets)

    def _remove_spikes(self, rows: CheckedRows, is_shared: Array, look_ahead: bool) -> None:
        """With `look_ahead`, a change that is too large from only one side is a step, and stays."""
        test, sources = self.spike_test, self.transformer.variable_indices
        if len(is_shared):
            is_shared = is_shared.take(
                sources.searchsorted(np.arange(rows.values.shape[1])), axis=1
            )
        is_spike = test.find_spikes(rows.values, is_shared, rows.state.spikes)
        if look_ahead and is_spike.any():
            is_spike &= test.find_spikes(rows.values, is_shared, test.create_state(), True)
        if is_spike.any():
            row_indices, variable_indices = np.nonzero(is_spike)
            _set_flags(rows, row_indices, variable_indices, Flag.SPIKE)
            rows.scores[is_spike[:, sources]] = np.nan

    def _check_pairs(self, rows: CheckedRows) -> None:
        """Remove the more anomalous of two readings that are far out of order.

        The other goes too if it is at least half as anomalous, as when two columns are swapped.
        """
        for (low, high), (suspect_margin, wrong_margin) in zip(
            self.ordered_pairs, self.pair_margins
        ):
            excess = rows.values[:, low] - rows.values[:, high]
            if len(row_indices := np.flatnonzero(excess > suspect_margin)):
                channels = [self.transformer.channel_indices[index][0] for index in (low, high)]
                # Each reading's anomaly, in the direction that puts the pair out of order.
                scores = fill_nan_with_zero(rows.scores[row_indices][:, channels]) * (1, -1)
                max_scores = scores.max(axis=1, keepdims=True)
                is_faulty = scores >= np.minimum(max_scores, max_scores / 2)
                is_wrong = is_faulty & (excess[row_indices, None] > wrong_margin)
                new_flags = np.where(is_wrong, Flag.CONTRADICTORY, Flag.INCONSISTENT)
                for position, index in enumerate((low, high)):
                    _set_flags(rows, row_indices, index, new_flags[:, position])


def _set_flags(
    rows: CheckedRows, row_indices: Array, variable_indices: Array | int, new_flags: Array | int
) -> None:
    cells = row_indices, variable_indices
    rows.flags[cells] = np.maximum(rows.flags[cells], new_flags)
    rows.values[cells] = np.where(new_flags >= FIRST_REMOVED, np.nan, rows.values[cells])


def _clip_outliers(values: Array) -> Array:
    """Outliers must not bend the climatology that will expose them."""
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    last_indices = np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
    low, high = (
        ordered[np.arange(len(ordered)), (level * last_indices).astype(int)]
        for level in (0.02, 0.98)
    )
    margin = np.where(high > low, high - low, np.inf)
    return np.clip(values, low - margin / 2, high + margin / 2)


def fit_station_checks(
    variables: Sequence[Variable], values: Array, flags: Array, grid: Grid
) -> StationChecks:
    """Estimate every test from one station's time × variable training `values` and `flags`."""
    ranges, is_active = compute_range_limits(variables, grid.step), has_any_value(values, 1)

    def select_valid(row_indices: Array) -> Array:
        selected = values.take(row_indices, axis=0)
        check_ranges(selected, flags.take(row_indices, axis=0), ranges)
        return selected

    active_rows = np.flatnonzero(is_active) if is_active.any() else np.zeros(1, int)
    sample_rows = subsample_evenly(active_rows, MAX_TRAINING_ROWS)
    sample = select_valid(sample_rows)
    fold_ids = make_folds(np.ones(len(sample_rows), bool), 1).fold_ids
    harmonics = compute_harmonic_counts(grid, is_active)
    transformer = fit_anomaly_transformer(
        variables, _clip_outliers(sample), grid, sample_rows, fold_ids, harmonics
    )[0]
    # A sensor that moves only now and then may have been constant in the sample.
    transform_types = tuple(
        "absent"
        if transform_type == "constant" and (np.abs(column - level) > 0).any()
        else transform_type
        for transform_type, column, level in zip(
            transformer.transform_types, values.T, transformer.constant_values
        )
    )
    transformer = replace(transformer, transform_types=transform_types)

    baseline = RollingBaseline.from_coverage(
        transformer, compute_seasonal_coverage(values, grid), grid
    )
    row_pairs = sample_rows[sample_rows > 0], sample_rows[sample_rows > 0] - 1
    if baseline.smoothing_factors.any():
        anomalies = transformer.standardize_values(select_valid(np.arange(len(values))), grid)[0]
        scores = baseline.standardize_anomalies(anomalies, baseline.create_state())
        current, previous = (scores[indices] for indices in row_pairs)
    else:
        current, previous = (
            transformer.standardize_values(select_valid(indices), grid, indices)[0]
            for indices in row_pairs
        )
    is_tested = np.array(
        [
            transform_types[index] == "smooth" and variables[index].kind not in _ERRATIC_KINDS
            for index in transformer.variable_indices
        ]
    )
    pairs = find_ordered_pairs(variables, sample)
    tolerances = [
        variables[index].convert_difference(variables[index].traits.tolerance)
        or transformer.climatology.std_coefficients[0][transformer.channel_indices[index][0]]
        for index in pairs[:, 0]
    ]
    latest_values = select_valid(active_rows[-MAX_TRAINING_ROWS:])
    return StationChecks(
        range_limits=ranges,
        transformer=transformer,
        baseline=baseline,
        persistence_test=PersistenceTest.fit(variables, latest_values, grid.step),
        spike_test=SpikeTest.from_variables(variables, grid.step),
        anomaly_test=AnomalyTest.fit(current, previous, is_tested),
        barometer_test=BarometerResetTest.from_variables(variables, grid.step),
        ordered_pairs=pairs,
        pair_margins=np.outer(tolerances, _PAIR_MARGINS),
    )
