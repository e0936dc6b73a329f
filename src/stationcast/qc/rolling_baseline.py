"""Standardization by the preceding weeks, for observations that lack some seasons."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stationcast.data.grid import DAY, Grid
from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_kernel
from stationcast.preprocessing.seasonal_coverage import SeasonalCoverage
from stationcast.preprocessing.standardization import AnomalyTransformer

_TIME_CONSTANT_DAYS, _MIN_TIME_CONSTANT_STEPS = 15, 10
_MAX_INFLUENCE = 3.0  # standard deviations: an outlier moves the baseline no more than this
_MIN_STD = 0.3
_STD_PER_DEVIATION = 1.25  # a normal distribution's, over its mean absolute deviation


@compile_kernel
def _standardize_in_place(rates: Array, state: Array, anomalies: Array) -> None:
    means, stds = state[0], state[1]
    for row in range(len(anomalies)):
        for channel in range(len(rates)):
            anomaly, rate = anomalies[row, channel], rates[channel]
            if rate and not np.isnan(anomaly):
                if np.isnan(means[channel]):
                    means[channel] = min(max(anomaly, -_MAX_INFLUENCE), _MAX_INFLUENCE)
                score = (anomaly - means[channel]) / stds[channel]
                anomalies[row, channel] = score
                innovation = stds[channel] * min(max(score, -_MAX_INFLUENCE), _MAX_INFLUENCE)
                means[channel] += rate * innovation
                stds[channel] += rate / 2 * (_STD_PER_DEVIATION * abs(innovation) - stds[channel])
                stds[channel] = max(stds[channel], _MIN_STD)


@dataclass(frozen=True)
class RollingBaseline:
    # For each channel: the weight of a reading, or 0 where the climatology suffices.
    smoothing_factors: Array

    @classmethod
    def from_coverage(
        cls, transformer: AnomalyTransformer, coverage: SeasonalCoverage, grid: Grid
    ) -> RollingBaseline:
        is_needed = coverage.has_missing_seasons & (
            np.array(transformer.transform_types) == "smooth"
        )
        rate = 1 / max(_TIME_CONSTANT_DAYS * DAY / grid.step, _MIN_TIME_CONSTANT_STEPS)
        return cls(rate * is_needed[transformer.variable_indices])

    def create_state(self) -> Array:
        """Return each channel's running mean and standard deviation."""
        return np.repeat([[np.nan], [1.0]], len(self.smoothing_factors), axis=1)

    def standardize_anomalies(self, anomalies: Array, state: Array) -> Array:
        """Return time × channel scores, each against the rows before it. `state` advances."""
        if not self.smoothing_factors.any():
            return anomalies
        scores = anomalies.copy()
        _standardize_in_place(self.smoothing_factors, state, scores)
        return scores
