"""Noncausal imputation of gaps. Only `clean` uses it, and forecasts never do."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np

from stationcast.data.aggregation import find_group_starts
from stationcast.data.flags import Flag
from stationcast.data.grid import YEAR, Grid
from stationcast.data.interval_binning import find_gap_totals, has_unknown_timing
from stationcast.data.station_similarity import compute_correlations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, fill_nan_with_zero, find_true_runs, has_any_value
from stationcast.numerics.gap_smoother import smooth_missing_values
from stationcast.numerics.var_imputer import fit_var_imputer
from stationcast.preprocessing.standardization import MIN_OBSERVATION_COUNT, AnomalyTransformer
from stationcast.qc.station_checks import StationChecks
from stationcast.utils.threads import map_in_threads

FILL_METHODS = ("auto", "interpolate", "regress", "linear", "none")
NOT_FILLED, INTERPOLATED, REGRESSED, FROM_CLIMATOLOGY = range(4)
DISTRIBUTED, AS_MEASURED, RETRACTED = range(4, 7)  # for precipitation totals
FILL_LABELS = (
    "",
    "filled by interpolation",
    "filled by regression",
    "filled from the normal",
    "shared out evenly",
    "kept as measured",
    "less a spike of the counter",
)
MAX_SHORT_GAP_STEPS = 3
MAX_INTERPOLATION_DISTANCE = 48  # steps from a reading; beyond it, the estimate is the climatology
NEIGHBOUR_COUNT = 5
LAG_COUNT = 3
MAX_VAR_SERIES_COUNT = 96  # series in one VAR, whose memory grows as the cube of that
HOLDOUT_GAP_LENGTHS = (1, 6, 48)
HOLDOUT_ROW_COUNT = 20_000
_WINDOW_ROW_COUNT, _OVERLAP_ROW_COUNT = 40_000, 1_000
_SEASON_BIN_COUNT = 18


def compute_neighbour_anomalies(anomalies: Array, station_indices: Sequence[int]) -> Array:
    """Average the most similar neighbours of each of `station_indices`, channel by channel.

    `anomalies` and the result are station × time × channel. The result is NaN where no similar
    neighbour has a reading.
    """
    means = np.full((len(station_indices), *anomalies.shape[1:]), np.nan, "f4")
    for channel in range(anomalies.shape[2] if len(anomalies) > 1 else 0):
        series = anomalies[..., channel].clip(-5, 5).astype("f4")
        correlations = compute_correlations(series[station_indices], series, shrinkage=10)
        correlations[np.arange(len(station_indices)), station_indices] = 0
        # A threshold, and not a ranking, so that equally similar neighbours count equally.
        thresholds = np.maximum(np.sort(correlations, axis=1)[:, -NEIGHBOUR_COUNT:][:, :1], 0.3)
        signal_to_noise = correlations**2 / (1.02 - correlations**2)
        weights = np.where(correlations >= thresholds, signal_to_noise, 0) ** 2
        weight_sums = weights @ (~np.isnan(series)).astype("f4")
        totals = weights @ fill_nan_with_zero(series)
        means[..., channel] = totals / np.where(weight_sums > 0, weight_sums, np.nan)
    return means


def _interpolate_linearly(variable: Variable, column: Array, row_indices: Array) -> Array:
    is_gap = np.isnan(column)
    edge_rows = np.flatnonzero(
        ~is_gap & (np.roll(is_gap, 1) | np.roll(is_gap, -1))
    )  # adjacent to a gap
    if not len(edge_rows):
        return np.full(len(row_indices), np.nan)
    if variable.is_circular:
        return np.interp(row_indices, edge_rows, np.unwrap(column[edge_rows], period=360)) % 360
    return np.interp(row_indices, edge_rows, column[edge_rows])


class _GapEstimator:
    """The conditional mean of each gap under a VAR of the anomalies, or an AR of each channel."""

    def __init__(
        self, transformer: AnomalyTransformer, anomalies: Array, is_multivariate: bool
    ) -> None:
        channels = np.flatnonzero(has_any_value(anomalies[:: 1 + len(anomalies) // 20_000], 0))
        self.transformer = transformer
        self.observed_channels = channels
        group_size = MAX_VAR_SERIES_COUNT if is_multivariate else 1
        self.channel_groups = [
            channels[start : start + group_size] for start in range(0, len(channels), group_size)
        ]
        self.processes = [
            fit_var_imputer(_select_columns(anomalies, group), LAG_COUNT, max_anomaly=6)
            for group in self.channel_groups
        ]

    def covers_variable(self, variable_index: int) -> bool:
        return bool(
            np.isin(self.transformer.channel_indices[variable_index], self.observed_channels).all()
        )

    def smooth_gaps(self, anomalies: Array) -> None:
        """Fill the gaps in time × channel `anomalies`, in place, by overlapping windows."""

        def smooth_window(start: int) -> list[tuple[Array, Array, Array]]:
            padded_start = max(start - _OVERLAP_ROW_COUNT, 0)
            estimates = []
            window = anomalies[padded_start : start + _WINDOW_ROW_COUNT + _OVERLAP_ROW_COUNT]
            for process, group in zip(self.processes, self.channel_groups):
                window_rows, series, means = smooth_missing_values(
                    process, _select_columns(window, group)
                )
                is_in_window = (start <= padded_start + window_rows) & (
                    padded_start + window_rows < start + _WINDOW_ROW_COUNT
                )
                estimates.append(
                    (
                        padded_start + window_rows[is_in_window],
                        group[series[is_in_window]],
                        means[is_in_window],
                    )
                )
            return estimates

        for rows, columns, means in chain(
            *map_in_threads(smooth_window, range(0, len(anomalies), _WINDOW_ROW_COUNT))
        ):
            anomalies[rows, columns] = means

    def estimate_values(
        self, smoothed: Array, variable_index: int, row_indices: Array, grid: Grid
    ) -> Array:
        anomalies = smoothed[row_indices[:, None], self.transformer.channel_indices[variable_index]]
        return self.transformer.invert_standardization(
            variable_index, anomalies, grid.compute_phases(row_indices)
        )


def _select_columns(array: Array, indices: Array) -> Array:
    return array if len(indices) == array.shape[1] else array[:, indices]


def _fit_blend_weights(
    estimator: _GapEstimator,
    variables: Sequence[Variable],
    values: Array,
    anomalies: Array,
    grid: Grid,
) -> Array:
    """Return variable × `HOLDOUT_GAP_LENGTHS` weights of the estimator against a straight line.

    Each is the least-squares weight on observed values that are masked as a holdout.
    """
    stop = int(np.flatnonzero(has_any_value(values, 1))[-1]) + 1
    start = max(stop - HOLDOUT_ROW_COUNT, 0)
    values = values[start:stop]
    anomalies = anomalies[start:stop].copy()
    grid = grid.slice_rows(start, stop)
    pattern = np.concatenate(
        [
            np.repeat([gap_length, 0], [gap_length, 4 * gap_length])
            for gap_length in HOLDOUT_GAP_LENGTHS
            for _ in range(48 // gap_length)
        ]
    )
    pattern_indices = np.arange(len(values))[:, None] + 131 * np.arange(len(variables))
    holdout_lengths = np.where(np.isnan(values), 0, pattern[pattern_indices % len(pattern)])
    anomalies[:, : len(estimator.transformer.variable_indices)][
        holdout_lengths[:, estimator.transformer.variable_indices] > 0
    ] = np.nan
    estimator.smooth_gaps(anomalies)
    weights = np.ones((len(variables), len(HOLDOUT_GAP_LENGTHS)))
    for index, variable in enumerate(variables):
        holdout_rows = np.flatnonzero(holdout_lengths[:, index])
        remaining = np.where(holdout_lengths[:, index], np.nan, values[:, index])
        if (
            estimator.covers_variable(index)
            and variable.traits.distribution_type == "smooth"
            and has_any_value(remaining, 0)
        ):
            linear = _interpolate_linearly(variable, remaining, holdout_rows)
            corrections = estimator.estimate_values(anomalies, index, holdout_rows, grid) - linear
            linear_errors = values[holdout_rows, index] - linear
            for length_index, length in enumerate(HOLDOUT_GAP_LENGTHS):
                if (
                    is_selected := holdout_lengths[holdout_rows, index] == length
                ).sum() >= 5 * length + 20:
                    x, y = corrections[is_selected], linear_errors[is_selected]
                    weights[index, length_index] = x @ y / (x @ x + 1e-300)
    return weights.clip(0, 1)


def _is_season_observed(column: Array, row_indices: Array, grid: Grid) -> Array:
    """Return whether any year has a reading within about a month of each row's date."""
    stride = max(grid.rows_per_day // 4 - 1, 1)
    sample_rows = np.concatenate(
        [np.arange(0, len(column), stride), row_indices - 1, row_indices + 1]
    ).clip(0, len(column) - 1)
    sample_rows = sample_rows[~np.isnan(column[sample_rows])]
    is_observed = (
        np.bincount(
            grid.to_seconds(sample_rows) % YEAR * _SEASON_BIN_COUNT // YEAR,
            minlength=_SEASON_BIN_COUNT,
        )
        > 0
    )
    is_covered = is_observed | np.roll(is_observed, 1) | np.roll(is_observed, -1)
    return np.asarray(is_covered[grid.to_seconds(row_indices) % YEAR * _SEASON_BIN_COUNT // YEAR])


def fill_gaps(
    variables: Sequence[Variable],
    values: Array,
    anomalies: Array,
    neighbour_anomalies: Array | None,
    transformer: AnomalyTransformer,
    grid: Grid,
    method: str,
) -> Array:
    """Fill one station's time × variable `values` in place, and return their fill codes."""
    fill_codes = np.zeros(values.shape, np.uint8)
    gap_cells = np.flatnonzero(np.isnan(values))
    if not 0 < len(gap_cells) < values.size:
        return fill_codes
    gap_rows, gap_variables = np.divmod(gap_cells, values.shape[1])
    rows_by_variable = [gap_rows[gap_variables == index] for index in range(len(variables))]
    for rows, channels in zip(rows_by_variable, transformer.channel_indices):
        anomalies[rows[:, None], channels] = np.nan
    is_multivariate = method in ("auto", "regress")
    estimator = None
    has_predictors = np.bincount(gap_rows, minlength=len(values)) < len(variables)
    if neighbour_anomalies is not None:
        anomalies = np.hstack([anomalies, neighbour_anomalies])
        has_predictors = has_predictors | has_any_value(neighbour_anomalies, 1)
    if method != "linear":
        estimator = _GapEstimator(transformer, anomalies, is_multivariate)
        blend_weights = _fit_blend_weights(estimator, variables, values, anomalies, grid)
        estimator.smooth_gaps(anomalies)

    def fill_variable(index: int) -> None:
        variable = variables[index]
        rows = rows_by_variable[index]
        if not 0 < len(rows) <= len(values) - MIN_OBSERVATION_COUNT:
            return
        column = np.ascontiguousarray(values[:, index])
        starts, stops = find_true_runs(np.isnan(column))
        starts, stops = np.repeat(starts, stops - starts), np.repeat(stops, stops - starts)
        is_interior = (starts > 0) & (stops < len(values))
        filled = _interpolate_linearly(variable, column, rows)
        codes = np.where(is_interior, INTERPOLATED, NOT_FILLED)
        if estimator and estimator.covers_variable(index):
            # Linear interpolation gets no weight in gaps far longer than the holdout's.
            log_lengths = np.log([*HOLDOUT_GAP_LENGTHS, 4 * HOLDOUT_GAP_LENGTHS[-1]])
            weights = (
                np.interp(np.log(stops - starts), log_lengths, [*blend_weights[index], 1])
                if method != "regress"
                else 1
            )
            filled += np.where(is_interior, weights, 1) * (
                estimator.estimate_values(anomalies, index, rows, grid) - filled
            )
            distances = np.minimum(rows - starts, stops - rows)
            codes[is_interior & (distances > MAX_INTERPOLATION_DISTANCE)] = FROM_CLIMATOLOGY
            is_short = is_interior & (stops - starts <= MAX_SHORT_GAP_STEPS) & (method == "auto")
            codes[is_multivariate & has_predictors[rows] & ~is_short] = REGRESSED
        codes[~_is_season_observed(column, rows, grid)] = NOT_FILLED
        if variable.is_intermittent:  # below the gauge's resolution
            filled[filled < np.min(column, where=column > 0, initial=np.inf) / 2] = 0
        values[rows, index] = np.where(codes == NOT_FILLED, np.nan, filled)
        fill_codes[rows, index] = codes

    map_in_threads(fill_variable, range(len(variables)))
    return fill_codes


def constrain_filled_values(
    variables: Sequence[Variable],
    values: Array,
    fill_codes: Array,
    observed: Array,
    flags: Array,
    checks: StationChecks,
) -> None:
    """Make one station's imputed `values` obey ranges, order, calms and rain totals, in place."""
    rows, columns = np.divmod(np.flatnonzero(fill_codes != NOT_FILLED), fill_codes.shape[1])
    minima, maxima = checks.range_limits[:, :2].max(axis=1), checks.range_limits[:, 2:].min(axis=1)
    values[rows, columns] = values[rows, columns].clip(minima[columns], maxima[columns])
    filled_rows = rows[find_group_starts(rows)]
    row_values = values[filled_rows]
    is_filled = fill_codes[filled_rows] != NOT_FILLED
    for low, high in checks.ordered_pairs:
        crossed_rows = np.flatnonzero(row_values[:, low] > row_values[:, high])
        for index, other_index in ((low, high), (high, low)):
            moved_rows = crossed_rows[is_filled[crossed_rows, index]]
            row_values[moved_rows, index] = row_values[moved_rows, other_index]
    values[filled_rows] = row_values
    was_calm = flags[rows, columns] == Flag.CALM
    calm_cells = rows[was_calm], columns[was_calm]
    values[calm_cells], fill_codes[calm_cells] = np.nan, NOT_FILLED
    if flags.max() < Flag.ACCUMULATED:
        return
    for index in np.flatnonzero(has_unknown_timing(flags).any(axis=0)).tolist():
        if variables[index].is_intermittent:
            _allocate_totals(
                values[:, index], fill_codes[:, index], observed[:, index], flags[:, index]
            )
        else:
            is_partial = flags[:, index] == Flag.PARTIAL
            values[is_partial, index] = np.fmax(
                values[is_partial, index], observed[is_partial, index]
            )
            fill_codes[is_partial & (fill_codes[:, index] == NOT_FILLED), index] = INTERPOLATED


def _allocate_totals(values: Array, fill_codes: Array, observed: Array, flags: Array) -> None:
    """Replace in place the estimates of rain with what was measured, so that its total is kept."""
    total_rows, gap_rows, total_indices = find_gap_totals(observed, flags)
    shares = observed[total_rows] / (np.bincount(total_indices, minlength=len(total_rows)) + 1)
    partial_rows = np.flatnonzero(has_unknown_timing(flags) & ~np.isnan(observed))
    values[partial_rows], fill_codes[partial_rows] = observed[partial_rows], AS_MEASURED
    values[total_rows] = shares
    values[gap_rows] = fill_nan_with_zero(observed[gap_rows]) + shares[total_indices]
    fill_codes[gap_rows] = fill_codes[total_rows[total_indices]] = DISTRIBUTED
    # A negative amount retracts a counter's spike, which is the latest rain before it.
    for row in np.flatnonzero(values < 0).tolist():
        excess, values[row] = -values[row], 0
        for earlier_row in np.flatnonzero(values[:row] > 0)[::-1].tolist():
            retracted = min(excess, values[earlier_row])
            values[earlier_row] -= retracted
            fill_codes[earlier_row] = RETRACTED
            if (excess := excess - retracted) < 1e-9:
                break
