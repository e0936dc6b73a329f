"""The loss of each backtest case, and its means over groups of cases."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stationcast.evaluation import metrics
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.numerics.quantiles import (
    MEDIAN_INDEX,
    compute_pit,
    interpolate_quantiles,
    unwrap_angles,
)

_SEASONS = ("DJF", "MAM", "JJA", "SON")
_SCORED_LEVELS = np.r_[0.05, metrics.DECILES, 0.95]


def compute_losses(
    forecast: ForecastArrays, observed: Array, tolerances: Array
) -> dict[str, Array]:
    """Return each metric as station × origin × lead × variable, with NaN where `observed` is."""
    quantiles = interpolate_quantiles(
        forecast.quantile_values, forecast.nonzero_probability, _SCORED_LEVELS
    )
    observed = unwrap_angles(
        observed, forecast.quantile_values[..., MEDIAN_INDEX], forecast.circular_mask
    )
    tie_breakers = np.random.default_rng(0).random(observed.shape)
    mean_errors = metrics.compute_error(forecast.mean, observed, circular=forecast.circular_mask)
    median_errors = quantiles[..., len(_SCORED_LEVELS) // 2] - observed
    return {
        "mse": mean_errors**2,
        "mae": np.abs(median_errors),
        "crps": metrics.compute_crps(quantiles[..., 1:-1], observed),
        "cover80": metrics.compute_coverage(quantiles[..., 1], quantiles[..., -2], observed),
        "cover90": metrics.compute_coverage(quantiles[..., 0], quantiles[..., -1], observed),
        "pit": compute_pit(
            forecast.quantile_values, forecast.nonzero_probability, observed, tie_breakers
        ),
        "accuracy": metrics.compute_accuracy(median_errors, tolerance=tolerances),
    }


class CaseGroups:
    """The scored cases of `forecast`, grouped by station, variable, lead or target time.

    `is_scored` and every loss are station × origin × lead × variable. `keys` has one row for each
    group that has a scored case, and one column for each of `groupings`.
    """

    def __init__(
        self, forecast: ForecastArrays, is_scored: Array, groupings: Sequence[str]
    ) -> None:
        times = forecast.grid.to_timestamps(forecast.target_rows)
        time_shape = (len(forecast.origins), forecast.horizon, 1)
        years = times.year.to_numpy().reshape(time_shape)
        months = times.month.to_numpy().reshape(time_shape)
        # For each grouping: a code that broadcasts over the cases, and the label of each code.
        codes_and_labels = {
            "station": (np.arange(len(forecast.stations))[:, None, None, None], forecast.stations),
            "variable": (np.arange(len(forecast.names)), forecast.names),
            "lead": (np.arange(forecast.horizon)[:, None], range(1, forecast.horizon + 1)),
            "year": (years - years.min(), range(years.min(), years.max() + 1)),
            "season": (months % 12 // 3, _SEASONS),
            "month": (months - 1, range(1, 13)),
            "hour": (times.hour.to_numpy().reshape(time_shape), range(24)),
        }
        group_ids = np.zeros(is_scored.shape, np.int64)
        for name in groupings:
            codes, labels = codes_and_labels[name]
            group_ids = group_ids * len(labels) + codes
        all_keys = pd.MultiIndex.from_product(
            [codes_and_labels[name][1] for name in groupings], names=groupings
        ).to_frame(index=False)
        self._is_scored = is_scored
        self._group_ids = group_ids[is_scored]
        self._is_populated = np.bincount(self._group_ids, minlength=len(all_keys)) > 0
        self.keys = all_keys[self._is_populated]

    def _sum_by_group(self, values: Array) -> Array:
        sums = np.bincount(self._group_ids, values[self._is_scored], len(self._is_populated))
        return np.asarray(sums[self._is_populated])

    def count_cases(self, losses: Array) -> Array:
        return self._sum_by_group(~np.isnan(losses)).astype(int)

    def compute_mean(self, losses: Array) -> Array:
        counts = self.count_cases(losses)
        return self._sum_by_group(fill_nan_with_zero(losses)) / np.where(counts, counts, np.nan)

    def compute_skill(self, model_losses: Array, baseline_losses: Array) -> Array:
        baseline_means = self.compute_mean(baseline_losses)
        baseline_means[baseline_means <= 0] = np.nan
        return 1 - self.compute_mean(model_losses) / baseline_means
