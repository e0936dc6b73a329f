"""Calms: the point mass at zero of an anemometer that has a starting threshold."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, subsample_evenly
from stationcast.numerics.quantiles import QUANTILE_LEVELS, compute_pit, interpolate_quantiles

_MIN_CALM_FRACTION = 0.005
_MAX_SAMPLE_COUNT = 4000
_BISECTION_COUNT = 12


@dataclass(frozen=True)
class CalmCensoring:
    """Left-censor a continuous forecast of wind speed. Both speeds are in the variable's unit.

    The probability below `cutoff` moves to zero, and other values are at least `threshold`, the
    lowest speed that the anemometer reports.
    """

    threshold: float
    cutoff: float
    max_calm_probability: float = 0.995

    @classmethod
    def from_observed(cls, variable: Variable, observed: Array) -> CalmCensoring | None:
        """Return the uncalibrated censoring, or None unless `observed` is wind with calms."""
        positive = observed[observed > 0]
        calm_count = (observed == 0).sum()
        is_wind = variable.kind in ("wind_speed", "wind_gust")
        if not is_wind or not len(positive) or calm_count < _MIN_CALM_FRACTION * len(positive):
            return None
        # A few averages over partly calm steps must not hide the threshold.
        threshold = float(np.quantile(positive, 0.01, method="lower"))
        return cls(threshold, threshold / 2)

    def fit(self, quantile_values: Array, observed: Array) -> CalmCensoring:
        """Choose `cutoff` so that held-out forecasts give calms their observed frequency.

        Parameters
        ----------
        quantile_values : ndarray
            Sample × level: the uncensored quantiles.
        observed : ndarray
            The observed speed for each sample.
        """
        sample_indices = subsample_evenly(np.arange(len(observed)), _MAX_SAMPLE_COUNT)
        quantile_values = quantile_values[sample_indices]
        calm_fraction = np.mean(observed == 0)
        low = 0.0
        high = max(float(np.median(observed)), 2 * self.threshold)
        for _ in range(_BISECTION_COUNT):
            middle = (low + high) / 2
            if _compute_cdf(quantile_values, middle).mean() < calm_fraction:
                low = middle
            else:
                high = middle
        return replace(self, cutoff=high)

    def apply_censoring(self, quantile_values: Array) -> tuple[Array, Array]:
        """Return each sample's probability of nonzero wind, and its quantiles in that case."""
        calm_probability = np.minimum(
            _compute_cdf(quantile_values, self.cutoff), self.max_calm_probability
        )[:, None]
        conditional_quantiles = interpolate_quantiles(
            quantile_values,
            np.ones(len(quantile_values)),
            calm_probability + (1 - calm_probability) * QUANTILE_LEVELS,
        )
        return 1 - calm_probability[:, 0], np.maximum(conditional_quantiles, self.threshold)


def _compute_cdf(quantile_values: Array, speed: float) -> Array:
    ones = np.ones(len(quantile_values))
    return np.nan_to_num(compute_pit(quantile_values, ones, speed * ones, ones))
