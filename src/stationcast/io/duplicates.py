"""Resolution of timestamps that one file repeats after it has gone on to later ones."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data.aggregation import find_group_starts
from stationcast.io.blocks import Block
from stationcast.numerics.arrays import Array


def _compute_write_order(series_ids: Array, seconds: Array) -> Array:
    """Return row indices by series and in file order, reversed if a series is newest first."""
    order = np.argsort(series_ids, kind="stable")
    sorted_ids = series_ids[order]
    directions = np.sign(np.diff(seconds[order])) * (np.diff(sorted_ids) == 0)
    is_newest_first = np.bincount(sorted_ids[1:], directions, sorted_ids[-1] + 1) < 0
    if not is_newest_first.any():
        return order
    return order[np.lexsort((np.where(is_newest_first[sorted_ids], -order, order), sorted_ids))]


def mask_late_duplicates(block: Block, seconds: Array) -> tuple[Block, Array]:
    """Replace each value that would overwrite one from an earlier part of its file with NaN.

    Such a value was written after later times were observed, so using it would change forecasts
    from earlier origins. Adjacent rows with one timestamp are a report and its correction, and are
    left for the later row to take precedence.

    Parameters
    ----------
    block : Block
    seconds : ndarray
        Each row's time, on a clock without daylight saving.

    Returns
    -------
    block : Block
    conflict_rows : ndarray
        Indices of the rows that had a masked value which differed from the earlier one.
    """
    no_rows = np.empty(0, int)
    if (np.diff(seconds) > 0).all():
        return block, no_rows
    series_ids = block.series_ids
    order = _compute_write_order(series_ids, seconds)
    keys = series_ids[order].astype(np.int64) * (np.ptp(seconds) + 1) + seconds[order]
    key_steps = np.diff(keys, prepend=keys[0] - 1)
    if (key_steps >= 0).all():
        return block, no_rows
    by_key = np.argsort(keys, kind="stable")
    rows = order[by_key]
    keys = keys[by_key]
    run_ids = (key_steps != 0).cumsum()[by_key]  # adjacent rows with one timestamp share a run
    if not ((np.diff(keys) == 0) & (np.diff(run_ids) != 0)).any():
        return block, no_rows

    columns = []
    has_conflict = np.zeros(len(seconds), bool)
    for column in block.columns:
        present = np.flatnonzero(~np.isnan(column.values[rows]))
        if len(present):
            # Totals that end at one time and cover different periods are no duplicates.
            periods = np.zeros(len(rows), int) if column.periods is None else column.periods[rows]
            present = present[np.lexsort((periods[present], keys[present]))]
            starts = find_group_starts(keys[present], periods[present])
            first = np.repeat(present[starts], np.diff(starts, append=len(present)))
            is_late = run_ids[present] != run_ids[first]
            late_rows = rows[present[is_late]]
            values = column.values.copy()
            has_conflict[late_rows] |= abs(values[late_rows] - values[rows[first[is_late]]]) > 1e-9
            values[late_rows] = np.nan
            column = column._replace(values=values)
        columns.append(column)
    return replace(block, columns=tuple(columns)), np.flatnonzero(has_conflict)
