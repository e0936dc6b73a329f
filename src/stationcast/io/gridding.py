"""Merging of parsed blocks onto one regular time grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stationcast.data import units
from stationcast.data.aggregation import find_group_starts, get_aggregation_rule, reduce_groups
from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid, format_duration, get_time_tolerance
from stationcast.data.observations import Observations
from stationcast.data.reindex import merge_variable_lists
from stationcast.data.station import merge_station_metadata
from stationcast.data.variable import Variable
from stationcast.io.blocks import Block, Column
from stationcast.io.duplicates import mask_late_duplicates
from stationcast.io.frequency_inference import (
    find_plausible_time_range,
    infer_step,
    make_aligned_grid,
)
from stationcast.io.precipitation.collection import add_supplemented_columns, collect_rain_reports
from stationcast.io.standard_time import convert_to_standard_time
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import (
    AmbiguousInputError,
    LimitExceededError,
    NoDataError,
    format_list,
)
from stationcast.utils.limits import MAX_CELL_COUNT, MAX_STEP_COUNT, require_memory
from stationcast.utils.notes import Note, Option, make_exclusion_note
from stationcast.utils.threads import map_in_threads

_BYTES_PER_CELL = 40  # a value, its flag, and the copies that quality control makes
_CHUNK_ROW_COUNT = 8192
_ROUNDING_TOLERANCE = 0.051  # a difference between files up to this is no conflict


def _format_time(seconds: int) -> str:
    return str(np.datetime64(int(seconds), "s")).replace("T", " ").removesuffix(" 00:00:00")


def _sort_unique(values: Array) -> Array:
    sorted_values = values if (np.diff(values) >= 0).all() else np.sort(values)
    return sorted_values[np.diff(sorted_values, prepend=sorted_values[0] - 1) > 0]


def _infer_grid(
    station_indices: Array, seconds: Array, is_date_only: bool, notes: list[Note]
) -> tuple[Grid, int, int]:
    """Return the grid without its time zone, and the first and last times that belong on it."""
    span = int(seconds.max() - seconds.min()) + 1
    keys = _sort_unique(station_indices.astype(np.int64) * 2 * span + (seconds - seconds.min()))
    intervals = np.diff(keys)
    step = infer_step(intervals[intervals < span], is_date_only)
    unique_times = _sort_unique(seconds)
    first_time, last_time = find_plausible_time_range(unique_times, step, int(seconds[-1]))
    if len(
        outlying_times := unique_times[(unique_times < first_time) | (unique_times > last_time)]
    ):
        text = (
            f"Dropped {format_list(map(_format_time, outlying_times), 3)}: far from every "
            "other time, so probably mistyped."
        )
        notes.append(Note("set_aside", text))
    grid = make_aligned_grid(
        unique_times[(unique_times >= first_time) & (unique_times <= last_time)], step
    )
    first_row, last_row = grid.find_report_rows(np.array([first_time, last_time]))
    grid = grid.slice_rows(first_row, last_row + 1)
    if grid.length > MAX_STEP_COUNT or grid.length > 100_000 + 200 * len(unique_times):
        gap_index = int(np.diff(unique_times).argmax())
        raise LimitExceededError(
            f"The times run from {_format_time(first_time)} to {_format_time(last_time)}, which is "
            f"{grid.length:,} steps of {format_duration(step)} for {len(unique_times):,} times: "
            f"past the limit. The widest gap is from {_format_time(unique_times[gap_index])} to "
            f"{_format_time(unique_times[gap_index + 1])}. Check those dates."
        )
    return grid, first_time, last_time


def _aggregate_by_cell(
    column: Column, cells: Array, seconds: Array, order: Array
) -> tuple[Array, Array, Array]:
    """Return the cell indices, values and flags after combining the reports within each cell.

    `order` sorts the rows by cell and time. Of reports with equal times the last is used. Amounts
    and extremes are then aggregated by the variable's rule, and a state takes its latest report.
    """
    order = order[~np.isnan(column.values[order])]
    cells = cells[order]
    seconds = seconds[order]
    values = column.values[order]
    flags = np.zeros(len(order), np.uint8) if column.flags is None else column.flags[order]
    if not len(order):
        return cells, values, flags
    starts = find_group_starts(cells, seconds)
    last_indices = np.append(starts[1:], len(cells)) - 1
    has_conflict = (
        reduce_groups("max", values, starts) - reduce_groups("min", values, starts) > 1e-9
    )
    cells = cells[last_indices]
    values = values[last_indices]
    flags = np.where(has_conflict, Flag.CONFLICT, flags[last_indices])
    starts = find_group_starts(cells)
    last_indices = np.append(starts[1:], len(cells)) - 1
    rule = get_aggregation_rule(column.variable) if column.variable.is_end_stamped else "last"
    return cells[last_indices], reduce_groups(rule, values, starts), flags[last_indices]


class _GridBuffer:
    """Values and flags, variable × cell, where a cell is one station at one step."""

    def __init__(self, variables: Sequence[Variable], station_count: int, step_count: int) -> None:
        if len(variables) * station_count * step_count > MAX_CELL_COUNT:
            raise LimitExceededError(
                f"{station_count:,} stations, {step_count:,} steps and {len(variables)} variables "
                f"make more than {MAX_CELL_COUNT:,} values, which is the limit. Split the input "
                "into a Parquet folder with a part for each station."
            )
        require_memory(
            len(variables) * station_count * step_count * _BYTES_PER_CELL,
            "The record",
            "Give it fewer rows, or split it.",
        )
        self.variables = variables
        self.values: dict[int, Array] = {}
        self.flags = np.full((len(variables), station_count * step_count), Flag.MISSING, np.uint8)

    def write_block(
        self, block: Block, variable_indices: Sequence[int], cell_indices: Array, seconds: Array
    ) -> None:
        """Write each column of `block` to `cell_indices`, converted to its variable's unit."""
        cell_steps = np.diff(cell_indices)
        has_shared_cells = not (cell_steps > 0).all() and np.bincount(cell_indices).max() > 1
        order = np.lexsort((seconds, cell_indices)) if has_shared_cells else cell_indices
        is_contiguous = (cell_steps == 1).all()
        for column, variable_index in zip(block.columns, variable_indices):
            cells: Array | slice = (
                slice(cell_indices[0], cell_indices[-1] + 1) if is_contiguous else cell_indices
            )
            values = column.values
            flags = np.uint8(Flag.OK) if column.flags is None else column.flags
            if has_shared_cells:
                cells, values, flags = _aggregate_by_cell(column, cell_indices, seconds, order)
            if units.is_convertible(column.variable.unit, self.variables[variable_index].unit):
                values = units.convert_values(
                    values, column.variable.unit, self.variables[variable_index].unit
                )
            self._write_column(variable_index, cells, values, flags)

    def _write_column(
        self, variable_index: int, cells: Array | slice, values: Array, flags: Array | np.uint8
    ) -> None:
        """Overwrite `cells` with the values that are not NaN, and flag those that change a cell."""
        is_missing = np.isnan(values)
        if variable_index in self.values:
            previous_values = self.values[variable_index][cells]
            differs = np.abs(values - previous_values) > _ROUNDING_TOLERANCE + 1e-6 * np.abs(
                previous_values
            )
            flags = np.where(differs, np.uint8(Flag.CONFLICT), flags)
            values = np.where(is_missing, previous_values, values)
        self.flags[variable_index, cells] = np.where(
            is_missing, self.flags[variable_index, cells], flags
        )
        if isinstance(cells, slice) and len(values) == self.flags.shape[1]:
            self.values[variable_index] = values  # a whole column needs no copy
            return
        if variable_index not in self.values:
            self.values[variable_index] = np.full(self.flags.shape[1], np.nan)
        self.values[variable_index] = np.require(
            self.values[variable_index], requirements=["WRITEABLE", "OWNDATA"]
        )
        self.values[variable_index][cells] = values


def _stack_columns(columns: Sequence[Array]) -> Array:
    """Compute `np.column_stack` in chunks of rows that fit the processor's cache."""
    table = np.empty((len(columns[0]), len(columns)), columns[0].dtype)

    def copy_chunk(first_row: int) -> None:
        rows = slice(first_row, first_row + _CHUNK_ROW_COUNT)
        table[rows] = np.array([column[rows] for column in columns]).T

    map_in_threads(copy_chunk, range(0, len(table), _CHUNK_ROW_COUNT))
    return table


def _normalize_day_end(variable: Variable, grid: Grid) -> Variable:
    """Clear a provider's `day_ends` unless the step is one day."""
    return variable if grid.step == DAY else replace(variable, day_ends=None)


def assemble_observations(
    blocks: Sequence[Block], stations: Sequence[str], timezone: str | None, notes: list[Note]
) -> Observations:
    """Merge `blocks` into observations on an inferred grid. A later block takes precedence.

    `timezone` applies to timestamps without an offset. The result holds `notes`, with those on
    off-grid reports, conflicts and empty columns appended.
    """
    standard_times = convert_to_standard_time(blocks, timezone, notes)
    station_lookup = pd.Index(stations)
    stations_by_block = [
        station_lookup.get_indexer(block.stations)[block.station_indices] for block in blocks
    ]
    grid, first_time, last_time = _infer_grid(
        np.concatenate(stations_by_block),
        np.concatenate(standard_times.times),
        standard_times.is_date_only,
        notes,
    )
    grid = replace(grid, **standard_times.timezone_info._asdict())
    blocks = [add_supplemented_columns(block) for block in blocks]
    variables, variables_by_block = merge_variable_lists(
        [column.variable for column in block.columns] for block in blocks
    )
    timed_blocks = []
    buffer = _GridBuffer(variables, len(stations), grid.length)
    off_grid_count = 0
    masked_cells = [np.empty(0, int)]
    for block, station_indices, seconds, variable_indices in zip(
        blocks, stations_by_block, standard_times.times, variables_by_block
    ):
        if not (is_in_range := (seconds >= first_time) & (seconds <= last_time)).all():
            block = block.select_rows(np.flatnonzero(is_in_range))
            station_indices = station_indices[is_in_range]
            seconds = seconds[is_in_range]
        if len(seconds):
            rows = grid.find_report_rows(seconds)
            off_grid_count += int(
                (grid.to_seconds(rows) - seconds > get_time_tolerance(grid.step)).sum()
            )
            cells = station_indices * grid.length + rows
            block, conflict_rows = mask_late_duplicates(block, seconds)
            masked_cells.append(cells[conflict_rows])
            buffer.write_block(block, variable_indices, cells, seconds)
            timed_blocks.append((block, station_indices, seconds))
    if off_grid_count and grid.is_subdaily:
        text = (
            f"{off_grid_count:,} report(s) lie between steps of {format_duration(grid.step)}, "
            "and count toward the next."
        )
        notes.append(Note("between_steps", text))
    notes += _check_conflicts(buffer.flags, np.unique(np.concatenate(masked_cells)), grid)

    rain_reports = collect_rain_reports(timed_blocks, variables, stations, grid)
    rain_names = {column.variable.name for column in rain_reports.columns} if rain_reports else ()
    has_values = (buffer.flags != Flag.MISSING).any(axis=1)
    has_values |= [variable.name in rain_names for variable in variables]
    if not has_values.any():
        raise NoDataError(
            f"{blocks[0].source} has no readings: every cell beside the times is empty."
        )
    supplement_names = {
        column.variable.name for block in blocks for column in block.columns if column.parent_column
    }
    is_kept = np.array([variable.name not in supplement_names for variable in variables])
    if empty_names := tuple(
        variables[index].name for index in np.flatnonzero(~has_values & is_kept)
    ):
        notes.append(make_exclusion_note(dict.fromkeys(empty_names, "no readings")))
    kept_indices = np.flatnonzero(has_values & is_kept).tolist()
    shape = (len(stations), grid.length, len(kept_indices))
    return Observations(
        stations=tuple(stations),
        variables=tuple(_normalize_day_end(variables[index], grid) for index in kept_indices),
        grid=grid,
        values=_stack_columns([buffer.values[index] for index in kept_indices]).reshape(shape),
        flags=_stack_columns([buffer.flags[index] for index in kept_indices]).reshape(shape),
        notes=tuple(dict.fromkeys(notes)),
        empty_columns=empty_names,
        station_metadata=merge_station_metadata(
            {}, (metadata for block in blocks for metadata in block.station_metadata)
        ),
        rain_reports=rain_reports,
    )


def _check_conflicts(flags: Array, masked_cells: Array, grid: Grid) -> list[Note]:
    """Describe conflicting duplicates, or raise `AmbiguousInputError` if they are frequent.

    `flags` is variable × cell. `masked_cells` kept their first values, and are not flagged.
    """
    overwritten_cells = np.flatnonzero((flags == Flag.CONFLICT).any(axis=0))
    cells = np.union1d(overwritten_cells, masked_cells)
    if len(cells) > 10 and len(cells) > (flags != Flag.MISSING).any(axis=0).sum() / 4:
        raise AmbiguousInputError(
            f"{len(cells):,} times are repeated with conflicting values, such as "
            f"{grid.label(cells[0] % grid.length)}.",
            "If the rows are several stations', give {}. If they lack a time of day, add it.",
            Option("columns", ("NAME", "station")),
        )
    outcomes = (
        (overwritten_cells, "The later row is kept."),
        (masked_cells, "The first row is kept. To correct it, give the other in a later file."),
    )
    return [
        Note(
            "conflict",
            f"{len(indices):,} time(s) are duplicated with conflicting values, such as "
            f"{grid.label(indices[0] % grid.length)}. {outcome}",
        )
        for indices, outcome in outcomes
        if len(indices)
    ]
