"""Removal of rain that no storm starts with, and flagging of rain that is only surprising."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data.accumulation import HOUR
from stationcast.data.flags import Flag
from stationcast.data.intervals import Intervals
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array

# Depths in an hour, which scale with the square root of the duration.
_MAX_ONSET_MM = 150.0
_SUSPECT_ONSET_MM = 75.0
_MIN_SCALED_SECONDS = 600
_MAX_TESTED_SECONDS = 3 * HOUR  # a whole storm fits in a longer interval
# An amount is an onset if the amount before it is at most this fraction of it.
MAX_ONSET_RATIO = 0.05


class GaugeEvent(NamedTuple):
    """An irregular reading. `kind` is a key of `notes.EVENT_DESCRIPTIONS`."""

    kind: str
    time: int


def _scale_onset_limit(hourly_limit: float, seconds: Array | int) -> Array:
    limits = hourly_limit * np.sqrt(np.maximum(seconds, _MIN_SCALED_SECONDS) / HOUR)
    return np.where(seconds <= _MAX_TESTED_SECONDS, limits, np.inf)


def compute_max_onset(seconds: int) -> float:
    """Return in mm the most rain that can fall in `seconds` directly after a dry interval."""
    return float(_scale_onset_limit(_MAX_ONSET_MM, seconds))


def has_large_amounts(amounts: Array, seconds: int, variable: Variable) -> bool:
    """Return False if `check_onsets` cannot change any of these `amounts` over `seconds`."""
    millimetre = variable.convert_difference(1) or 1
    return bool(amounts.max() > _scale_onset_limit(_SUSPECT_ONSET_MM, seconds) * millimetre)


def check_onsets(intervals: Intervals, variable: Variable) -> tuple[Intervals, list[GaugeEvent]]:
    """Remove or flag very large amounts that follow a dry interval. No later amount is used.

    Nothing is removed where the unit is unknown, or where the preceding interval is missing.

    Returns
    -------
    intervals : Intervals
        Without the removed amounts, and with `Flag.OUTLIER` on the suspect ones.
    events : list of GaugeEvent
        A ``spike`` for each removed amount, and an ``outlier`` for each suspect one.
    """
    millimetre = variable.convert_difference(1)
    if not len(intervals) or not has_large_amounts(intervals.amounts, 0, variable):
        return intervals, []
    amounts = intervals.amounts / (millimetre or 1)
    seconds = intervals.ends - intervals.starts
    is_adjacent = np.append(False, intervals.starts[1:] <= intervals.ends[:-1])
    is_onset = ~is_adjacent | (np.append(0, amounts[:-1]) <= MAX_ONSET_RATIO * amounts)
    is_impossible = amounts > _scale_onset_limit(_MAX_ONSET_MM, seconds)
    is_spike = is_onset & is_impossible & is_adjacent & bool(millimetre)
    # An unknown unit may be tenths of a millimetre.
    is_large = amounts > _scale_onset_limit(_SUSPECT_ONSET_MM, seconds)
    is_outlier = is_onset & ~is_spike & (is_large if millimetre else is_impossible)
    flags = np.where(is_outlier & (intervals.flags == Flag.OK), Flag.OUTLIER, intervals.flags)
    events = [GaugeEvent("spike", time) for time in intervals.ends[is_spike].tolist()]
    events += [GaugeEvent("outlier", time) for time in intervals.ends[is_outlier].tolist()]
    return replace(intervals, flags=flags.astype(np.uint8))[~is_spike], events
