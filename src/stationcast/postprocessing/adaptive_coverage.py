"""Adaptive interval widths, which follow the coverage of recent forecasts.

Intervals from evenly spaced origins are kept at a few leads until their observations arrive.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import gcd
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import DAY, Grid
from stationcast.numerics.arrays import Array, compute_interpolation_weights
from stationcast.numerics.smoothers import compute_decayed_sums

NOMINAL_COVERAGE = 0.8
_MONITORED_LEAD_COUNT = 4
_ORIGINS_PER_HORIZON = 6
_TIMESCALE_DAYS = 45
_MIN_TIMESCALE_ORIGIN_COUNT = 30
# The sample size, in days, of the prior that the intervals are calibrated.
_SHORT_RECORD_PRIOR_DAYS = 22
_LONG_RECORD_PRIOR_DAYS = 45
_COVERAGE_LEVELS = np.linspace(0.2, 0.95, 16)
_INTERVAL_SCALES = np.array(
    [
        NormalDist().inv_cdf((1 + NOMINAL_COVERAGE) / 2) / NormalDist().inv_cdf((1 + c) / 2)
        for c in _COVERAGE_LEVELS
    ]
)


class PendingIntervals(NamedTuple):
    """The intervals that await an observation, and the coverage of earlier ones."""

    origins: Array  # relative to the next row, so negative
    intervals: Array  # origin × station × lead × variable × (low, high)
    # (sum, count) × station × lead × variable: decayed sums of hit − nominal coverage
    coverage_sums: Array


@dataclass(frozen=True)
class CoverageController:
    """Scales prediction intervals so that their recent coverage approaches `nominal_coverage`."""

    leads: Array  # the monitored leads
    stride: int  # rows between monitored origins
    decay: float  # of `coverage_sums`, per row
    prior_sample_size: Array  # station × 1 × variable, in forecasts
    coverage_levels: Array  # with `interval_scales`, a lookup table from coverage to scale
    interval_scales: Array
    coverage_tolerance: float = 0.08  # the coverage error that is attributed to sampling
    nominal_coverage: float = NOMINAL_COVERAGE

    @classmethod
    def from_grid(cls, grid: Grid, horizon: int, prior_weight: Array) -> CoverageController:
        """`prior_weight` is station × variable: 1 for a short record, and 0 for a long one."""
        stride = max(horizon // _ORIGINS_PER_HORIZON, 1)
        while gcd(stride, grid.rows_per_day) > 1:  # so that origins fall at every hour of the day
            stride += 1
        timescale_steps = max(
            _TIMESCALE_DAYS * DAY / grid.step, _MIN_TIMESCALE_ORIGIN_COUNT * stride
        )
        prior_days = (
            _LONG_RECORD_PRIOR_DAYS
            + (_SHORT_RECORD_PRIOR_DAYS - _LONG_RECORD_PRIOR_DAYS) * prior_weight[:, None]
        )
        return cls(
            leads=np.unique(np.geomspace(1, horizon, _MONITORED_LEAD_COUNT).round().astype(int)),
            stride=stride,
            decay=float(np.exp(-1 / timescale_steps)),
            prior_sample_size=prior_days / _TIMESCALE_DAYS * timescale_steps / stride,
            coverage_levels=_COVERAGE_LEVELS,
            interval_scales=_INTERVAL_SCALES,
        )

    def select_monitored_origins(self, grid: Grid, last_training_row: int) -> Array:
        """Return every `stride`-th row of `grid`, counting from `last_training_row`."""
        first_origin = (
            last_training_row % self.stride if last_training_row < 0 else last_training_row
        )
        return np.arange(first_origin, grid.length, self.stride)

    def make_initial_state(self) -> PendingIntervals:
        station_count, _, variable_count = self.prior_sample_size.shape
        shape = (station_count, len(self.leads), variable_count)
        return PendingIntervals(np.empty(0, int), np.empty((0, *shape, 2)), np.zeros((2, *shape)))

    def compute_interval_scales(
        self,
        initial_state: PendingIntervals,
        monitored_origins: Array,
        intervals: Array,
        observed: Array,
        origins: Array,
    ) -> tuple[Array, PendingIntervals]:
        """Return the scales (origin × station × monitored lead × variable) and the new state.

        `intervals` were forecast from `monitored_origins`. `observed` is time × station × variable.
        """
        all_origins = np.concatenate([initial_state.origins, monitored_origins])
        intervals = np.concatenate([initial_state.intervals, intervals])
        coverage_errors = np.full((len(observed), *initial_state.coverage_sums.shape[1:]), np.nan)
        target_rows = all_origins[:, None] + self.leads
        origin_indices, lead_indices = np.nonzero(
            (target_rows >= 0) & (target_rows < len(observed))
        )
        row_indices = target_rows[origin_indices, lead_indices]
        low = intervals[origin_indices, :, lead_indices, :, 0]
        high = intervals[origin_indices, :, lead_indices, :, 1]
        values = observed[row_indices]
        is_covered = (low <= values) & (values <= high)
        coverage_errors[row_indices, :, lead_indices] = np.where(
            np.isnan(values + low), np.nan, is_covered - self.nominal_coverage
        )
        sums, final_sums = compute_decayed_sums(
            coverage_errors, self.decay, initial_state.coverage_sums
        )
        error_sums, counts = sums[:, origins]
        # Reduce the prior sample size when the coverage error exceeds `coverage_tolerance`.
        prior_size = self.prior_sample_size / (
            1 + (error_sums / (counts + self.prior_sample_size) / self.coverage_tolerance) ** 2
        )
        interval_scale = np.interp(
            self.nominal_coverage + error_sums / (counts + prior_size),
            self.coverage_levels,
            self.interval_scales,
        )
        is_pending = all_origins + self.leads[-1] >= len(observed)
        return interval_scale, PendingIntervals(
            all_origins[is_pending] - len(observed), intervals[is_pending], final_sums
        )

    @cached_property
    def _lead_interpolation_matrix(self) -> Array:
        return compute_interpolation_weights(
            np.log(np.arange(1, self.leads[-1] + 1)), np.log(self.leads)
        )

    def interpolate_to_all_leads(self, interval_scale: Array) -> Array:
        """Interpolate `compute_interval_scales`' result to station × origin × lead × variable."""
        return np.asarray(self._lead_interpolation_matrix @ interval_scale.swapaxes(0, 1))
