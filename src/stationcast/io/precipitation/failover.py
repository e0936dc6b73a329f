"""Use of a redundant rain column where the preferred one has a gap or has stalled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data.flags import Flag
from stationcast.data.grid import DAY
from stationcast.data.intervals import Intervals, concatenate_intervals
from stationcast.data.rain_reports import Reports

_MAX_DISAGREEMENT_MM = 5.0  # more than two working gauges at one station differ by


def should_decode_backup(
    primary: Intervals, backup: Reports, millimetre: float, *, is_exact: bool
) -> bool:
    """Return False if decoding `backup` cannot change `primary`, which is the usual case."""
    if not len(primary) or not len(backup):
        return bool(len(backup))
    if not is_exact:
        starts_earlier = (backup.times[:2] < primary.ends[0]).all()
        return bool(starts_earlier or np.diff(primary.ends, append=backup.times[-1]).max() >= DAY)
    skipped_count = len(backup) - len(primary)  # a counter's first reading gives no interval
    if skipped_count not in (0, 1) or not np.array_equal(
        primary.ends, backup.times[skipped_count:]
    ):
        return True
    rises = np.diff(backup.values, prepend=0)
    rises = np.where(rises < 0, backup.values, rises)
    is_dry = primary.amounts <= 0
    deficits = np.bincount(np.cumsum(~is_dry), rises[skipped_count:] * is_dry)
    has_gaps = not np.array_equal(primary.starts[1:], primary.ends[:-1])
    return has_gaps or bool(deficits.max(initial=0) >= _MAX_DISAGREEMENT_MM * millimetre)


def can_fill_gap(backup: Intervals, primary: Intervals) -> bool:
    """Return whether `backup` has rain at a time for which `primary` has no report."""
    report_times = np.sort(primary.ends)
    wet_times = backup.ends[backup.amounts > 0]
    first_indices = np.searchsorted(report_times, wet_times)
    return bool((first_indices == np.searchsorted(report_times, wet_times, "right")).any())


def select_during_outages(backup: Intervals, primary: Intervals) -> Intervals:
    """Return the `backup` intervals that end with no `primary` report in the preceding day."""
    report_times = np.sort(primary.ends)
    first_indices, stop_indices = (
        np.searchsorted(report_times, backup.ends - lag, "right") for lag in (DAY, 0)
    )
    return backup[first_indices == stop_indices]


def apply_failover(
    primary: Intervals, backup: Intervals, millimetre: float
) -> tuple[Intervals, int | None]:
    """Complete `primary` from `backup`, which holds the same rain.

    `primary` has stalled once `backup` has recorded 5 mm since the last rain in `primary`. That
    rain is added at the report that shows it, and `backup` is used until `primary` records again.

    Parameters
    ----------
    primary, backup : Intervals
        In one unit.
    millimetre : float
        One millimetre in that unit.

    Returns
    -------
    intervals : Intervals
    stall_time : int or None
        The time at which the first stall was detected.
    """
    if not len(primary) or not len(backup):
        return concatenate_intervals([backup, primary]), None
    if not primary.is_disjoint:
        primary = primary[np.argsort(primary.ends, kind="stable")]
    primary_indices = np.searchsorted(primary.ends, backup.ends).clip(max=len(primary) - 1)
    is_shared = (primary.ends[primary_indices] == backup.ends) & (
        primary.starts[primary_indices] == backup.starts
    )
    is_relevant = is_shared & ((backup.amounts != 0) | (primary.amounts[primary_indices] > 0))
    amounts, flags = primary.amounts.copy(), primary.flags.copy()
    deficit = 0.0
    is_stalled = False
    stall_time = None
    for index, amount in zip(
        primary_indices[is_relevant].tolist(), backup.amounts[is_relevant].tolist()
    ):
        is_recording = amounts[index] > 0
        deficit = 0.0 if is_recording else deficit + amount
        if is_stalled:
            amounts[index] = amount
            is_stalled = not is_recording
        elif deficit >= _MAX_DISAGREEMENT_MM * millimetre:
            amounts[index] = deficit
            is_stalled = True
            flags[index] = flags[index] if deficit == amount else Flag.ACCUMULATED
            stall_time = stall_time or int(primary.ends[index])
    completed = replace(primary, amounts=amounts, flags=flags)
    if is_shared.all():
        return completed, stall_time
    return concatenate_intervals([backup[~is_shared], completed]), stall_time
