"""As-of join of one NWP model's runs to the observations' grid, by each origin's cutoff time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data.aggregation import aggregate_variable
from stationcast.data.grid import DAY, Grid
from stationcast.data.variable import TemporalType, Variable
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.nwp.runs import Runs

_KINDS_WITH_EXTREMES = ("temperature", "humidity", "wind_speed")


class AsOfValues(NamedTuple):
    """Values in the shape of the requested rows. NaN marks a row with no available run."""

    values: Array  # … × column, in the order of `get_resampled_columns`
    available_times: Array  # when the latest run that was used became available


def get_cutoff_times(grid: Grid, origins: Array) -> Array:
    """Return the last second at which a run may become available for each origin to use it."""
    if grid.is_subdaily:
        return grid.to_seconds(origins)
    return grid.to_seconds(origins + 1) // DAY * DAY - DAY + grid.day_ends - 1


def _is_finer(runs: Runs, grid: Grid) -> bool:
    return runs.step < 0.9 * grid.step


def _expand_with_extremes(column: Variable) -> list[Variable]:
    if column.kind not in _KINDS_WITH_EXTREMES or column.statistic:
        return [column]
    return [
        column,
        *(
            replace(column, name=f"{extreme} {column.name}", statistic=extreme)
            for extreme in ("min", "max")
        ),
    ]


def get_resampled_columns(runs: Runs, grid: Grid) -> list[Variable]:
    """Return the columns of `join_as_of`. A state gains a min and a max if `runs` is finer."""
    if not _is_finer(runs, grid):
        return list(runs.columns)
    return [resampled for column in runs.columns for resampled in _expand_with_extremes(column)]


def _get_day_end(column: Variable, grid: Grid, variables: Sequence[Variable]) -> int:
    """Return the day end of the observed variable with the kind and statistic of `column`."""
    matches = (
        variable
        for variable in variables
        if (variable.kind, variable.statistic) == (column.kind, column.statistic)
    )
    return next((variable.day_ends for variable in matches if variable.day_ends), grid.day_ends)


def _aggregate_runs(
    runs: Runs, grid: Grid, variables: Sequence[Variable], row_indices: Array, cutoff_times: Array
) -> AsOfValues:
    """Aggregate finer runs to the grid. Each sub-step comes from the latest run that has it."""
    columns = [
        (run_index, resampled)
        for run_index, run_column in enumerate(runs.columns)
        for resampled in _expand_with_extremes(run_column)
    ]
    indices_by_period = defaultdict(list)
    for output_index, (run_index, column) in enumerate(columns):
        indices_by_period[
            _get_day_end(column, grid, variables), runs.columns[run_index].is_end_stamped
        ].append(output_index)
    first_time, last_time = grid.to_seconds(
        np.array([row_indices.min() - 2, row_indices.max() + 3])
    )
    times = np.arange(
        first_time - (first_time - runs.valid_times[0]) % runs.step, last_time, runs.step
    )
    values = np.empty((row_indices.size, len(columns)), "f4")
    available_times = np.full(row_indices.size, np.nan)
    for (day_ends, is_end_stamped), output_indices in indices_by_period.items():
        containing_rows = replace(grid, day_ends=day_ends).find_containing_steps(
            times, is_end_stamped
        )
        first_time_indices = containing_rows.searchsorted(row_indices.ravel())
        counts = containing_rows.searchsorted(row_indices.ravel(), "right") - first_time_indices
        starts = counts.cumsum() - counts
        time_indices = np.repeat(first_time_indices - starts, counts) + np.arange(counts.sum())
        substep_values, substep_available = runs.select_latest(
            times[time_indices], np.repeat(cutoff_times.ravel(), counts)
        )
        available_times = np.fmax(available_times, np.fmax.reduceat(substep_available, starts))
        for output_index in output_indices:
            run_index, column = columns[output_index]
            values[:, output_index] = aggregate_variable(
                column, substep_values[:, run_index], starts, counts
            )
    return AsOfValues(
        values.reshape(*row_indices.shape, -1), available_times.reshape(row_indices.shape)
    )


def _interpolate_runs(runs: Runs, grid: Grid, times: Array, cutoff_times: Array) -> AsOfValues:
    """Interpolate coarser runs to `times`. An amount is divided evenly among its steps."""
    seconds_to_next = (runs.valid_times[0] - times) % runs.step
    values, available_times = runs.select_latest(times + seconds_to_next, cutoff_times)
    if not seconds_to_next.any() and runs.step == grid.step:
        return AsOfValues(values, available_times)
    previous_values = runs.select_latest(times + seconds_to_next - runs.step, cutoff_times)[0]
    previous_weight = (seconds_to_next / runs.step).astype("f4")
    for index, column in enumerate(runs.columns):
        current = values[..., index]
        previous = previous_values[..., index]
        if column.temporal_type is TemporalType.AMOUNT:
            current *= grid.step / runs.step
        elif column.kind == "radiation":  # a mean over the preceding step, valid at its midpoint
            following = runs.select_latest(times + seconds_to_next + runs.step, cutoff_times)[0][
                ..., index
            ]
            midpoint_offset = previous_weight - (1 - grid.step / runs.step) / 2
            current += fill_nan_with_zero(
                np.abs(midpoint_offset)
                * (np.where(midpoint_offset > 0, previous, following) - current)
            )
        elif not (column.is_circular or column.is_end_stamped):
            current += fill_nan_with_zero(previous_weight * (previous - current))
    return AsOfValues(values, available_times)


def join_as_of(
    runs: Runs, grid: Grid, variables: Sequence[Variable], row_indices: Array, cutoff_times: Array
) -> AsOfValues:
    """Return the values of `runs` at `row_indices` of `grid`, as available by `cutoff_times`.

    `cutoff_times` broadcasts to the shape of `row_indices`. `variables` are the observed ones,
    which may have their own day ends.
    """
    cutoff_times = np.broadcast_to(cutoff_times, row_indices.shape)
    if not row_indices.size:
        return AsOfValues(
            np.empty((*row_indices.shape, len(get_resampled_columns(runs, grid)))),
            np.empty(row_indices.shape),
        )
    if _is_finer(runs, grid):
        return _aggregate_runs(runs, grid, variables, row_indices, cutoff_times)
    if grid.is_subdaily:
        return _interpolate_runs(runs, grid, grid.to_seconds(row_indices), cutoff_times)
    return AsOfValues(*runs.select_latest(grid.to_seconds(row_indices), cutoff_times))
