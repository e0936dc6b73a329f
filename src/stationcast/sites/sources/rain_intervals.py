"""Each source's rain as intervals in the site's database, and their join on the site's grid."""

from __future__ import annotations

import sqlite3
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.accumulation import HOUR
from stationcast.data.flags import Flag
from stationcast.data.grid import Grid
from stationcast.data.interval_binning import bin_intervals, compute_step_edges, extract_intervals
from stationcast.data.intervals import Intervals, concatenate_intervals
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array
from stationcast.sites.sources.counter_gaps import load_counter_gaps


def _merge_intervals_by_hour(intervals: Intervals) -> Intervals:
    """Combine successive intervals that adjoin within one hour."""
    hours = (intervals.ends - 1) // HOUR
    is_plain = (intervals.starts // HOUR == hours) & (intervals.flags != Flag.ACCUMULATED)
    is_continued = (intervals.starts[1:] == intervals.ends[:-1]) & (np.diff(hours) == 0)
    is_continued &= is_plain[1:] & is_plain[:-1]
    first_indices = np.flatnonzero(np.append(True, ~is_continued))
    last_indices = np.append(first_indices[1:], len(intervals)) - 1
    amounts = np.add.reduceat(intervals.amounts, first_indices)
    return Intervals(
        intervals.starts[first_indices],
        intervals.ends[last_indices],
        amounts,
        intervals.flags[first_indices],
    )


def extract_site_rain(observations: Observations, variable_index: int) -> Intervals:
    """Return a lone station's rain in mm, over intervals in UTC or, for days, between dates."""
    grid = observations.grid
    variable = observations.variables[variable_index]
    values = observations.values[0, :, variable_index]
    flags = observations.flags[0, :, variable_index]
    values = np.where(values <= variable.plausible_range[1], values, np.nan)
    intervals = extract_intervals(
        units.convert_values(values, variable.unit, "mm"), flags, compute_step_edges(grid)
    )
    if not grid.is_subdaily or not len(intervals):
        return intervals
    intervals = _merge_intervals_by_hour(intervals)
    offset = grid.utc_offset or 0
    return replace(intervals, starts=intervals.starts - offset, ends=intervals.ends - offset)


def store_rain(connection: sqlite3.Connection, source: str, intervals: Intervals) -> None:
    """Add `intervals` to a source. Each replaces the shorter ones that have its start."""
    starts, ends = intervals.starts.tolist(), intervals.ends.tolist()
    connection.executemany(
        "DELETE FROM rain WHERE source = ? AND start = ? AND end < ?",
        ((source, start, end) for start, end in zip(starts, ends)),
    )
    is_untimed = (intervals.flags == Flag.ACCUMULATED).tolist()
    connection.executemany(
        "REPLACE INTO rain VALUES (?, ?, ?, ?, ?)",
        (
            (source, *row)
            for row in zip(starts, ends, intervals.amounts.round(4).tolist(), is_untimed)
        ),
    )


def load_rain(
    connection: sqlite3.Connection, sources: Sequence[str], grid: Grid
) -> tuple[Array, Array]:
    """Join the rain of `sources`, which are in increasing priority, and bin it on `grid`.

    Returns
    -------
    values, flags : ndarray
        One entry for each row of `grid`.
    """
    query = "SELECT start, end, amount, is_untimed FROM rain WHERE source = ? ORDER BY end"
    parts = [load_counter_gaps(connection, sources, grid)]
    for source in sources:
        table = np.array(connection.execute(query, (source,)).fetchall(), float).reshape(-1, 4)
        starts, ends = table[:, :2].T.astype(np.int64)
        parts.append(
            Intervals(starts, ends, table[:, 2], (table[:, 3] * Flag.ACCUMULATED).astype(np.uint8))
        )
    edges = compute_step_edges(grid) - (grid.utc_offset or 0) * grid.is_subdaily
    return bin_intervals(concatenate_intervals(parts), edges)
