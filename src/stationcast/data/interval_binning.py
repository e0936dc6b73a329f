"""Conversion between precipitation intervals and the values and flags of a regular grid.

The values of a column always sum to the total of its intervals. The flags say which values are
not their own step's reading:

- `MULTISTEP_TOTAL`: a total over this step and the `IN_GAP` steps since the previous total.
- `IN_GAP`: covered by a later total. The value is any amount that was measured in the step.
- `ACCUMULATED`: as `MULTISTEP_TOTAL`, but the amount is not a reading at any longer step either.
- `PARTIAL`: the amount in the measured part of the step.
"""

from __future__ import annotations

import numpy as np

from stationcast.data.aggregation import MIN_SUM_COVERAGE
from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.intervals import (
    AMOUNT_DECIMALS,
    Intervals,
    concatenate_intervals,
    subtract_overlaps,
)
from stationcast.numerics.arrays import Array, fill_nan_with_zero

MAX_JITTER_RATIO = 1.25  # of a logger's actual interval to its nominal interval
_MIN_DRY_STEP_COVERAGE = 0.5


def compute_step_edges(grid: Grid) -> Array:
    """Return the ``grid.length + 1`` boundaries of the steps, in seconds.

    A time ends a sub-daily step. A date starts a longer step.
    """
    if grid.is_subdaily:
        return grid.to_seconds(np.arange(-1, grid.length))
    return grid.to_seconds(np.arange(grid.length + 1)) // DAY * DAY


def is_multistep_total(flags: Array) -> Array:
    """Return where a value closes a group of `IN_GAP` steps."""
    return np.asarray((flags == Flag.MULTISTEP_TOTAL) | (flags == Flag.ACCUMULATED))


def has_unknown_timing(flags: Array) -> Array:
    """Return where a step holds or shares an amount that is not its own complete reading."""
    return is_multistep_total(flags) | (flags == Flag.IN_GAP) | (flags == Flag.PARTIAL)


def infer_rows_per_total(flags: Array) -> int | None:
    """Return the commonest spacing, in rows, of one column's multi-step totals, if it has any."""
    spacings = np.diff(np.flatnonzero(is_multistep_total(flags)))
    spacings = spacings[spacings > 1]
    return int(np.bincount(spacings).argmax()) if len(spacings) else None


def find_gap_totals(values: Array, flags: Array) -> tuple[Array, Array, Array]:
    """Match each `IN_GAP` step with the total that covers it.

    Returns
    -------
    total_rows : ndarray
        The rows that hold a multi-step total.
    gap_rows : ndarray
        The `IN_GAP` rows that a total follows.
    total_indices : ndarray
        For each of `gap_rows`, an index into `total_rows`.
    """
    total_rows = np.flatnonzero(is_multistep_total(flags) & ~np.isnan(values))
    gap_rows = np.flatnonzero(flags == Flag.IN_GAP)
    total_indices = np.searchsorted(total_rows, gap_rows)
    is_covered = total_indices < len(total_rows)
    return total_rows, gap_rows[is_covered], total_indices[is_covered]


def extract_intervals(values: Array, flags: Array, edges: Array) -> Intervals:
    """Convert one column of a grid to intervals. This inverts `bin_intervals`.

    Parameters
    ----------
    values, flags : ndarray
        One entry for each step. Rejected readings are omitted from the result.
    edges : ndarray
        The boundaries of the steps, in seconds.
    """
    is_usable = ~np.isnan(values) & ((flags < FIRST_REMOVED) | has_unknown_timing(flags))
    rows = np.flatnonzero(is_usable & ~is_multistep_total(flags))
    is_complete = flags[rows] < FIRST_REMOVED
    # The measured part of an incomplete step is unknown, so it gets a nominal second.
    starts = np.where(is_complete, edges[rows], edges[rows + 1] - 1)
    step_intervals = Intervals(starts, edges[rows + 1], values[rows], flags[rows] * is_complete)
    total_rows, gap_rows, total_indices = find_gap_totals(values, flags)
    if not len(total_rows):
        return step_intervals
    first_rows = total_rows.copy()
    np.minimum.at(first_rows, total_indices, gap_rows)
    cumulative_sums = np.append(0, np.cumsum(np.where(is_usable, values, 0)))
    amounts = (cumulative_sums[total_rows] - cumulative_sums[first_rows]).round(
        AMOUNT_DECIMALS - 2
    ) + values[total_rows]
    starts, ends = edges[first_rows], edges[total_rows + 1]
    # A total with no gap before it began within the step of the previous total.
    is_single_step = first_rows == total_rows
    is_chained = is_single_step & (np.diff(total_rows, prepend=-2) == 1)
    is_chained &= flags[total_rows] == Flag.MULTISTEP_TOTAL
    chained_indices = np.flatnonzero(is_chained)
    starts[chained_indices] -= (ends[chained_indices] - starts[chained_indices]) // 2
    ends[chained_indices - 1] = starts[chained_indices]
    is_untimed = (flags[total_rows] == Flag.ACCUMULATED) | (is_single_step & ~is_chained)
    total_flags = np.where(is_untimed, Flag.ACCUMULATED, Flag.OK).astype(np.uint8)
    return concatenate_intervals([step_intervals, Intervals(starts, ends, amounts, total_flags)])


def _classify_intervals(
    intervals: Intervals, durations: Array, rows: Array, edges: Array
) -> tuple[Array, Array]:
    """Return whether each interval begins in an earlier step, and the share of its step covered.

    A logger that is out of phase with the grid counts toward the step in which it reports.
    """
    step_starts, step_ends = edges[rows], edges[rows + 1]
    step_lengths = step_ends - step_starts
    lengths = intervals.ends - intervals.starts
    logging_intervals = np.minimum(lengths, np.append(lengths[0], lengths[:-1]))
    is_short = lengths <= MAX_JITTER_RATIO * step_lengths
    overhangs = step_starts - intervals.starts
    is_out_of_phase = is_short & (
        overhangs
        < np.minimum(step_lengths, np.append(logging_intervals[0], logging_intervals[:-1]))
    )
    is_crossing = (overhangs > (1 - MIN_SUM_COVERAGE) * step_lengths) & ~is_out_of_phase
    remaining_seconds = step_ends - intervals.ends
    is_last_due = (
        is_short & (remaining_seconds < logging_intervals) & np.append(np.diff(rows) > 0, True)
    )
    covered_seconds = (
        np.minimum(durations, intervals.ends - step_starts) + remaining_seconds * is_last_due
    )
    return is_crossing, covered_seconds / step_lengths


def _mark_covered_steps(crossing: Intervals, rows: Array, edges: Array, flags: Array) -> None:
    """Flag in place the incomplete steps that the `crossing` intervals cover before `rows`."""
    first_rows = (np.searchsorted(edges, crossing.starts, "right") - 1).clip(min=0)
    overlap_changes = np.bincount(first_rows, minlength=len(flags)) - np.bincount(
        rows, minlength=len(flags)
    )
    is_incomplete = (flags == Flag.MISSING) | (flags == Flag.PARTIAL)
    flags[(overlap_changes.cumsum() > 0) & is_incomplete] = Flag.IN_GAP


def bin_intervals(intervals: Intervals, edges: Array, tolerance: int = 0) -> tuple[Array, Array]:
    """Sum intervals into steps, without changing their total.

    Whether a step has a reading, and its value, depend only on the intervals that end by then.
    An interval over several steps gives none of them a reading, even if its amount is zero:
    keeping only the dry ones would bias the training data.

    Parameters
    ----------
    intervals : Intervals
        They may overlap. Those that end outside `edges` are ignored.
    edges : ndarray
        The boundaries of the steps, in seconds.
    tolerance : int
        Seconds by which an interval may end after its step.

    Returns
    -------
    values, flags : ndarray
        One entry for each step, encoded as the module's docstring describes.
    """
    step_count = len(edges) - 1
    intervals, durations = subtract_overlaps(intervals)
    inside_slice = slice(*np.searchsorted(intervals.ends, edges[[0, -1]] + tolerance, "right"))
    intervals, durations = intervals[inside_slice], durations[inside_slice]
    rows = np.searchsorted(edges, intervals.ends - tolerance) - 1
    values = np.full(step_count, np.nan)
    flags = np.full(step_count, Flag.MISSING, np.uint8)
    is_untimed = intervals.flags == Flag.ACCUMULATED
    is_aligned = (intervals.starts == edges[rows]) & (intervals.ends == edges[rows + 1])
    if (is_aligned & ~is_untimed & (intervals.amounts >= 0)).all() and np.diff(rows).all():
        values[rows], flags[rows] = intervals.amounts, intervals.flags
        return values, flags

    def sum_by_step(weights: Array) -> Array:
        return np.bincount(rows, weights, step_count)

    is_crossing, coverage = _classify_intervals(intervals, durations, rows, edges)
    is_wet = intervals.amounts > 0
    # An interval that ends in mid-step is split, so that the rest of the step keeps its timing.
    last_ends = intervals.ends[np.searchsorted(rows, rows, "right") - 1]
    is_split = is_crossing & (intervals.ends < last_ends) & (rows > 0)
    totals = sum_by_step(intervals.amounts).round(AMOUNT_DECIMALS)
    total_coverage = sum_by_step(coverage)
    is_reported = (totals != 0) | (total_coverage >= _MIN_DRY_STEP_COVERAGE)
    is_reported[rows[[0, -1]]] = True
    flags[is_reported] = Flag.PARTIAL
    flags[total_coverage >= MIN_SUM_COVERAGE] = Flag.ACCUMULATED
    is_complete = sum_by_step(coverage * ~is_untimed) >= MIN_SUM_COVERAGE
    flags[is_complete] = Flag.OK
    flagged_indices = np.flatnonzero(is_complete[rows] & ~is_untimed & (intervals.flags != Flag.OK))
    np.maximum.at(flags, rows[flagged_indices], intervals.flags[flagged_indices])
    flags[rows[is_crossing & ~is_split]] = Flag.MULTISTEP_TOTAL
    flags[rows[(is_untimed | is_split) & is_wet | is_untimed & is_crossing]] = Flag.ACCUMULATED
    flags[totals < 0] = Flag.ACCUMULATED
    values[flags != Flag.MISSING] = totals[flags != Flag.MISSING]
    _mark_covered_steps(intervals[is_crossing], rows[is_crossing], edges, flags)

    split_intervals, split_rows = intervals[is_split], rows[is_split]
    earlier_shares = (edges[split_rows] - split_intervals.starts) / (
        split_intervals.ends - split_intervals.starts
    )
    for row, amount in zip(
        split_rows.tolist(), (split_intervals.amounts * earlier_shares).tolist()
    ):
        if flags[row - 1] >= FIRST_REMOVED:
            values[row - 1] = fill_nan_with_zero(values[row - 1]) + amount
            values[row] -= amount
            flags[row - 1] = Flag.ACCUMULATED
    return values, flags
