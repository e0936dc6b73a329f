"""Locating a change of unit from the level of a series on both sides of it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stationcast.data.change_limits import INTERVAL_BOUNDS
from stationcast.data.grid import DAY
from stationcast.numerics.arrays import Array
from stationcast.units.candidates import Scale, UnitCandidates

MAX_MONTHLY_CHANGE = 30  # of the median temperature: over 16 °C even if the numbers are °F
_WINDOW_SECONDS = 30 * DAY
_MIN_VARIABILITY_COUNT = 100
_MIN_STEP = 15  # °C and °F differ by less only below -21 °C


class ChangePoint(NamedTuple):
    """A step that vanishes if the unit changes there. Sizes are in the file's numbers."""

    reading_index: int
    step_size: float
    level_change: float  # between the medians of the windows before and after
    window_seconds: float  # the shorter of the two windows
    variability_ratio: float  # of the mean absolute differences, after over before; NaN if few


def find_change_points(
    values: Array, seconds: Array, candidates: UnitCandidates, before: Scale, after: Scale
) -> Iterator[ChangePoint]:
    """Yield each point at which a change from `before` to `after` explains a step and the level.

    `values` have no NaN. Weather can imitate such a point, so the caller needs further evidence.
    """
    steps = np.abs(np.diff(values))
    indices = np.flatnonzero(steps >= _MIN_STEP) + 1
    interval_classes = INTERVAL_BOUNDS.searchsorted(seconds[indices] - seconds[indices - 1])
    tolerances = 1.5 * np.array([*candidates.ordinary_changes, np.inf])[interval_classes]
    residuals = np.abs(after.to_metric(values[indices]) - before.to_metric(values[indices - 1]))
    for index in indices[residuals <= tolerances].tolist():
        start = int(seconds.searchsorted(seconds[index - 1] - _WINDOW_SECONDS))
        stop = int(seconds.searchsorted(seconds[index] + _WINDOW_SECONDS, "right"))
        level_before, level_after = np.median(values[start:index]), np.median(values[index:stop])
        level_change = float(abs(level_after - level_before))
        level_residual = abs(after.convert_values(level_after, before) - level_before)
        if level_change >= _MIN_STEP and level_residual < level_change / 2:
            window_seconds = min(
                seconds[index - 1] - seconds[start], seconds[stop - 1] - seconds[index]
            )
            ratio = np.nan
            if min(index - start, stop - index) >= _MIN_VARIABILITY_COUNT:
                ratio = steps[index : stop - 1].mean() / (steps[start : index - 1].mean() + 1e-9)
            yield ChangePoint(
                index, float(steps[index - 1]), level_change, float(window_seconds), float(ratio)
            )
