"""Merging of stored and new rain series that contain totals over several steps."""

from __future__ import annotations

import numpy as np

from stationcast.data.accumulation import HOUR
from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.interval_binning import (
    bin_intervals,
    extract_intervals,
    find_gap_totals,
    has_unknown_timing,
)
from stationcast.data.intervals import concatenate_intervals
from stationcast.numerics.arrays import Array


def _is_accepted_value(values: Array, flags: Array) -> Array:
    return np.asarray(~np.isnan(values) & (flags < FIRST_REMOVED))


def _merge_split_totals(values: Array, flags: Array, is_superseded: Array) -> tuple[Array, Array]:
    """Rejoin each total that was split in proportion to time, if its first part `is_superseded`."""
    values, flags = values.copy(), flags.copy()
    is_split = (flags[:-1] == Flag.ACCUMULATED) & (flags[1:] == Flag.ACCUMULATED)
    for row in np.flatnonzero(is_split & is_superseded[:-1]):
        values[row + 1] += values[row]
        values[row], flags[row] = np.nan, Flag.IN_GAP
    return values, flags


def join_rain_steps(
    old_values: Array, old_flags: Array, new_values: Array, new_flags: Array, first_row: int
) -> tuple[int, Array, Array]:
    """Join one station's old and new rain, so that each amount is counted once.

    A step's new reading replaces its old one. A total over several steps keeps only what the
    readings of those steps do not explain.

    Parameters
    ----------
    old_values, old_flags : ndarray
        The whole stored series.
    new_values, new_flags : ndarray
        The update's series, which starts at `first_row` of the stored one.
    first_row : int

    Returns
    -------
    start_row : int
        The first row that can change.
    values, flags : ndarray
        From `start_row` to the end of the longer series.
    """
    start_row = min(first_row, len(old_values))
    if has_unknown_timing(old_flags[start_row:]).any():
        total_rows, gap_rows, total_indices = find_gap_totals(old_values, old_flags)
        start_row = int(gap_rows[total_rows[total_indices] >= start_row].min(initial=start_row))
    old_values, old_flags = old_values[start_row:], old_flags[start_row:]
    offset = first_row - start_row
    # Only the order of the steps matters here, so they get a nominal length.
    edges = HOUR * np.arange(max(len(old_values), offset + len(new_values)) + 1)
    overlap = slice(offset, offset + len(new_values))
    overlap_count = len(old_values[overlap])
    # Of two measured parts of one step, the larger is the more complete.
    is_smaller_part = np.zeros(len(new_values), bool)
    is_smaller_part[:overlap_count] = (new_flags[:overlap_count] == Flag.PARTIAL) & (
        old_values[overlap] >= new_values[:overlap_count]
    )
    is_old_reading = np.zeros(len(new_values), bool)
    is_old_reading[:overlap_count] = _is_accepted_value(old_values[overlap], old_flags[overlap])
    is_new_reading = np.zeros(len(old_values), bool)
    is_new_reading[overlap] = _is_accepted_value(new_values, new_flags)[:overlap_count]
    old_values, old_flags = _merge_split_totals(old_values, old_flags, is_new_reading)
    new_values, new_flags = _merge_split_totals(new_values, new_flags, is_old_reading)
    is_replaced_part = is_new_reading & (old_flags == Flag.PARTIAL)
    old_intervals = extract_intervals(
        np.where(is_replaced_part, np.nan, old_values), old_flags, edges
    )
    new_intervals = extract_intervals(
        np.where(is_smaller_part, np.nan, new_values), new_flags, edges[offset:]
    )
    values, flags = bin_intervals(concatenate_intervals([old_intervals, new_intervals]), edges)
    for source_offset, source_values, source_flags in (
        (offset, new_values, new_flags),
        (0, old_values, old_flags),
    ):
        # Rejected readings and dry parts of steps are not intervals, so they are copied.
        is_kept = (source_flags >= FIRST_REMOVED) & ~np.isnan(source_values)
        is_missing = flags[source_offset : source_offset + len(is_kept)] == Flag.MISSING
        rows = np.flatnonzero(is_kept & is_missing)
        values[source_offset + rows] = source_values[rows]
        flags[source_offset + rows] = source_flags[rows]
    return start_row, values, flags
