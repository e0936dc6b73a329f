"""Following the unit of one series from reading to reading, on physical evidence alone.

A series leaves its unit in three ways, each of which takes more than one reading to show:

- Its first readings, or its first after a gap, are impossible in that unit.
- It makes a jump that no weather has made, and continues smoothly in another unit.
- It moves smoothly into impossible values on several days, as a winter in °F does in spring.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from stationcast.data.change_limits import INTERVAL_BOUNDS
from stationcast.data.grid import DAY
from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_inline, compile_kernel
from stationcast.units.candidates import Scale, UnitCandidates
from stationcast.units.change_point import MAX_MONTHLY_CHANGE, find_change_points

HEAD_READING_COUNT = 48  # readings that decide the unit at the start of a series, or after a gap
_MIN_IMPOSSIBLE_FRACTION = 0.3
_MIN_DISTINCT_COUNT = 3  # an error code repeats one value
_MIN_IMPOSSIBLE_DAYS = 5
MAX_COLD_SEASON_SECONDS = 300 * DAY  # for longer, °F values that pass for °C would be polar
_MAX_FAHRENHEIT = 135
_NO_EVENT, _JUMP, _RETURN, _DRIFT = range(4)


class Segment(NamedTuple):
    """Readings from `start` on are on `scale`. Those before `evidence_index` are backfilled."""

    start_index: int
    evidence_index: int
    scale: Scale


@compile_inline
def _find_continuing_scale(
    value: float, last: float, tolerance: float, table: Array, skipped_index: int
) -> int:
    """Return the first row of `table` that puts `value` close to `last`, or -1."""
    for index in range(len(table)):
        is_close = abs(value * table[index, 0] + table[index, 1] - last) <= tolerance
        # Near 4 °C, tenths give the same numbers as °F, which is far more common.
        is_unlikely = table[index, 0] == 0.1 and abs(value) <= _MAX_FAHRENHEIT
        if is_close and index != skipped_index and not is_unlikely:
            return index
    return -1


@compile_kernel
def _find_event(
    values: Array, seconds: Array, start: int, table: Array, current: int, default: int,
    possible_range: Array, record_changes: Array, ordinary_changes: Array,
) -> tuple[int, int, int, int]:  # fmt: skip
    """Scan from `start` for evidence against the `current` row of `table` (factor, shift).

    Returns the event, the index of the first reading that it concerns, the index of the reading
    that confirms it, and the new row of `table`.
    """
    last, last_time = np.nan, seconds[start]
    pending_scale, pending_start, impossible_days, impossible_day = -1, 0, 0, 0
    for index in range(start, len(values)):
        value = values[index]
        metric = value * table[current, 0] + table[current, 1]
        interval_class = 0
        while (
            interval_class < len(INTERVAL_BOUNDS) - 1
            and seconds[index] - last_time > INTERVAL_BOUNDS[interval_class]
        ):
            interval_class += 1
        ordinary_change, change = ordinary_changes[interval_class], abs(metric - last)
        is_impossible = not possible_range[0] <= metric <= possible_range[1]
        other_scale = -1
        if change > 2 * ordinary_change or (is_impossible and change > ordinary_change / 2):
            other_scale = _find_continuing_scale(value, last, ordinary_change, table, current)
        if other_scale == default:
            return _RETURN, index, index, default
        if change > record_changes[interval_class] or (is_impossible and other_scale >= 0):
            if other_scale < 0 or other_scale != pending_scale:
                pending_scale, pending_start = other_scale, index
            elif value != values[pending_start]:
                return _JUMP, pending_start, index, other_scale
            if seconds[index] - last_time <= INTERVAL_BOUNDS[-1]:
                continue
        elif is_impossible and 0 < change <= ordinary_change:
            impossible_days += seconds[index] // DAY != impossible_day
            impossible_day = seconds[index] // DAY
            if impossible_days >= _MIN_IMPOSSIBLE_DAYS:
                return _DRIFT, start, index, current
        last, last_time, pending_scale = metric, seconds[index], -1
    return _NO_EVENT, 0, 0, current


@dataclass
class ScaleTracker:
    """Splits one series into segments by unit.

    Attributes
    ----------
    values, seconds
        The readings without gaps, and their times.
    default
        The unit that is believed without evidence. It changes only if `is_stated` is false, when
        the whole series turns out to be in another.
    may_be_fahrenheit
        Whether values that pass for °C may be °F, in which weather makes larger jumps.
    """

    values: Array
    seconds: Array
    candidates: UnitCandidates
    default_scale: Scale
    is_stated: bool
    may_be_fahrenheit: bool
    step: int
    segments: list[Segment] = field(default_factory=list)

    @property
    def current_scale(self) -> Scale:
        return self.segments[-1].scale if self.segments else self.default_scale

    def is_consistent(self) -> bool:
        """Whether no reading is evidence against `default`. Most series need no more than this."""
        max_change = min(self.candidates.record_changes) / self.default_scale.factor
        return bool(
            self.candidates.is_possible(self.values, self.default_scale).all()
            and np.abs(np.diff(self.values)).max(initial=0) <= max_change
        )

    def add_segment(self, start: int, evidence_index: int, scale: Scale) -> None:
        if start == 0 and not self.is_stated:
            self.default_scale, self.segments = scale, []
        elif scale != self.current_scale:
            self.segments.append(Segment(start, evidence_index, scale))

    def find_segments(self, start: int = 0, stop: int | None = None) -> None:
        """Add the segments of the readings from `start` up to `stop`."""
        stop = len(self.values) if stop is None else stop
        max_interval = max(INTERVAL_BOUNDS[-1], 3 * self.step)
        gap_ends = np.flatnonzero(np.diff(self.seconds[start:stop]) > max_interval) + start + 1
        for block_start, block_stop in pairwise([start, *gap_ends.tolist(), stop]):
            self._check_head(block_start, block_stop)
            self._find_block_segments(block_start, block_stop)

    def _check_head(self, start: int, stop: int) -> None:
        head = self.values[start : min(start + HEAD_READING_COUNT, stop)]
        is_possible = self.candidates.is_possible(head, self.current_scale)
        if (
            len(head)
            and not is_possible[0 : max(len(head) // 8, 2)].all()
            and (~is_possible).mean() >= _MIN_IMPOSSIBLE_FRACTION
            and len(np.unique(head[~is_possible])) >= _MIN_DISTINCT_COUNT
            and (scale := self.candidates.find_possible_scale(head))
        ):
            self.add_segment(start, start + len(head) - 1, scale)

    def _find_block_segments(self, start: int, stop: int) -> None:
        candidates, scales = self.candidates, self.candidates.scales
        table = np.array([scale[1:] for scale in scales])
        while start < stop:
            record_changes = np.array(candidates.record_changes, float)
            if self.may_be_fahrenheit and self.default_scale.name == "°C":
                record_changes[2:] *= 1.8
            event, first_index, start, scale_index = _find_event(
                self.values[:stop],
                self.seconds[:stop],
                start,
                table,
                scales.index(self.current_scale),
                scales.index(self.default_scale),
                np.array(candidates.possible_range, float),
                record_changes,
                np.array(candidates.ordinary_changes, float),
            )
            if event == _NO_EVENT:
                return
            if event == _DRIFT:
                self._resolve_drift(start)
            else:
                self.add_segment(first_index, start, scales[scale_index])

    def _resolve_drift(self, evidence_index: int) -> None:
        """The unit changed at a step too small to prove it, or else the segment began in it."""
        start = self.segments[-1].start_index if self.segments else 0
        values, seconds = (
            array[start : evidence_index + 1] for array in (self.values, self.seconds)
        )
        is_impossible = ~self.candidates.is_possible(values, self.current_scale)
        scale = self.candidates.find_possible_scale(values[is_impossible][-_MIN_IMPOSSIBLE_DAYS:])
        if scale is None:
            return
        points = find_change_points(values, seconds, self.candidates, self.current_scale, scale)
        best = max(points, key=lambda point: point.level_change, default=None)
        cold_seconds = seconds[is_impossible.argmax()] - seconds[0]
        may_start_so = (
            cold_seconds <= MAX_COLD_SEASON_SECONDS
            and self.candidates.is_possible(values, scale).mean() > 0.9
        )
        if best and (best.level_change > MAX_MONTHLY_CHANGE or not may_start_so):
            self.add_segment(start + best.reading_index, evidence_index, scale)
        elif may_start_so:
            self.add_segment(start, evidence_index, scale)
