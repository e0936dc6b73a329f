"""Precipitation amounts over time intervals, and the join of overlapping intervals."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stationcast.data.flags import Flag
from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_kernel

_ACCUMULATED = Flag.ACCUMULATED
AMOUNT_DECIMALS = 9  # removes the floating-point error of sums and differences


@dataclass(frozen=True)
class Intervals:
    """One gauge's amounts, each over the interval ``(start, end]``. Intervals may overlap.

    Attributes
    ----------
    starts, ends : ndarray of int64
        Seconds on one clock.
    amounts : ndarray of float
        A negative amount retracts an earlier one, after a counter spike.
    flags : ndarray of uint8
        `Flag.ACCUMULATED` marks an amount that may belong to another interval. It counts toward
        totals, but is never a step's reading.
    """

    starts: Array
    ends: Array
    amounts: Array
    flags: Array

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, index: Array | slice) -> Intervals:
        return Intervals(
            self.starts[index], self.ends[index], self.amounts[index], self.flags[index]
        )

    @property
    def is_disjoint(self) -> bool:
        """Whether the intervals are sorted and do not overlap."""
        return bool((self.starts[1:] >= self.ends[:-1]).all())


def concatenate_intervals(parts: Sequence[Intervals]) -> Intervals:
    """Concatenate `parts`, which are in increasing order of priority."""
    if len(parts) == 1:
        return parts[0]
    return Intervals(
        np.concatenate([np.empty(0, np.int64), *(part.starts for part in parts)]),
        np.concatenate([np.empty(0, np.int64), *(part.ends for part in parts)]),
        np.concatenate([np.empty(0), *(part.amounts for part in parts)]),
        np.concatenate([np.empty(0, np.uint8), *(part.flags for part in parts)]),
    )


@compile_kernel
def _subtract_earlier_amounts(
    starts: Array, ends: Array, amounts: Array, flags: Array, durations: Array
) -> None:
    """Reduce each interval in place to the amount and time that earlier ones do not cover."""
    amount_sums = np.zeros(len(ends) + 1)
    duration_sums = np.zeros(len(ends) + 1, np.int64)
    dry_start = starts.min()
    dry_stop_index = 0
    inexact_index = -1
    for index in range(len(ends)):
        start, end = starts[index], ends[index]
        total = amounts[index]
        first_index = int(np.searchsorted(ends[:index], start, "right"))
        if first_index < index:
            excess = max(start - starts[first_index], 0)
            covered = duration_sums[index] - duration_sums[first_index]
            covered -= min(excess, durations[first_index])
            trailing = end - ends[index - 1]
            durations[index] = max(end - start - covered, trailing)
            # A zero total proves that amounts assigned to its interval fell before it.
            wet_index = max(first_index, dry_stop_index) if start >= dry_start else first_index
            remainder = max(total - (amount_sums[index] - amount_sums[wet_index]), 0.0)
            is_straddled = excess > 0 and wet_index == first_index and amounts[first_index] > 0
            is_inexact = total > 0 and (is_straddled or inexact_index >= wet_index)
            amounts[index] = remainder if durations[index] > 0 or is_inexact else 0.0
            if is_inexact and (durations[index] > 0 or remainder > 1e-9):
                flags[index] = _ACCUMULATED
                inexact_index = index
            if durations[index] == trailing:
                starts[index] = ends[index - 1]
            else:
                while first_index < index and starts[first_index] <= starts[index]:
                    starts[index] = ends[first_index]
                    first_index += 1
        if total == 0:
            dry_start = start
            dry_stop_index = index + 1 if first_index < index else index
        amount_sums[index + 1] = amount_sums[index] + amounts[index]
        duration_sums[index + 1] = duration_sums[index] + durations[index]


def subtract_overlaps(intervals: Intervals) -> tuple[Intervals, Array]:
    """Reduce overlapping intervals so that each amount is counted once.

    Intervals are processed by end time, shortest first, so a result depends on no later report.
    Each keeps the part of its amount that earlier intervals do not explain. That gives the
    smallest total that is consistent with the reports. Of identical intervals the last is used.

    Parameters
    ----------
    intervals : Intervals
        In any order.

    Returns
    -------
    net_intervals : Intervals
        Sorted by end time. A long interval can still enclose shorter ones, whose amounts it
        excludes.
    durations : ndarray
        The seconds of each interval that no earlier interval covers.
    """
    if not intervals.is_disjoint:
        is_exact = intervals.flags != Flag.ACCUMULATED
        intervals = intervals[np.lexsort((is_exact, -intervals.starts, intervals.ends))]
        is_last_copy = (np.diff(intervals.ends) != 0) | (np.diff(intervals.starts) != 0)
        intervals = intervals[np.append(is_last_copy, True)]
    durations = intervals.ends - intervals.starts
    if intervals.is_disjoint:
        return intervals, durations
    _subtract_earlier_amounts(
        intervals.starts, intervals.ends, intervals.amounts, intervals.flags, durations
    )
    intervals.amounts.round(AMOUNT_DECIMALS, out=intervals.amounts)
    is_informative = (durations > 0) | (intervals.amounts != 0)
    return intervals[is_informative], durations[is_informative]
