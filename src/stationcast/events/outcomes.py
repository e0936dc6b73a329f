"""An event's values on each sample path, with their summaries and combinations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stationcast.data.aggregation import reduce_groups
from stationcast.numerics.arrays import Array
from stationcast.numerics.quantiles import wrap_angle


class Outcomes(NamedTuple):
    """An event's value on each sample path in each window."""

    values: Array  # path × window, NaN where unknown
    window_bounds: Array  # window × (first, last) grid row
    days: Array | None = None  # each window's local date in seconds, if there is one per day
    # For `best`: the first window of each group of candidates, of which one is reported.
    candidate_group_starts: Array | None = None
    # For a total since a date: the fraction of the past rows that were imputed.
    filled_fraction: float = np.nan

    def select_windows(self, selection: Array) -> Outcomes:
        days = None if self.days is None else self.days[selection]
        return Outcomes(
            self.values[:, selection],
            self.window_bounds[selection],
            days,
            None,
            self.filled_fraction,
        )

    def find_reported_windows(self) -> Array:
        """Return the indices of the windows to report: the first most probable of each group."""
        window_indices = np.arange(len(self.window_bounds))
        if self.candidate_group_starts is None or not len(window_indices):
            return window_indices
        probabilities = self.values.mean(axis=0)
        groups = np.split(window_indices, self.candidate_group_starts[1:])
        return np.array([group[probabilities[group].argmax()] for group in groups])

    def summarize_windows(self, is_boolean: bool, is_circular: bool) -> dict[str, Array]:
        """Return each window's grid rows, and its `probability` or its `mean` and quantiles."""
        missing = np.full(len(self.window_bounds), np.nan)
        columns = {"start": self.window_bounds[:, 0], "end": self.window_bounds[:, 1]}
        columns |= dict.fromkeys(("probability", "mean", "q10", "q50", "q90"), missing)
        if is_boolean or not len(missing):
            return columns | {"probability": self.values.mean(axis=0)}
        mean, (low, median, high) = compute_mean_and_quantiles(
            self.values, [0.1, 0.5, 0.9], is_circular
        )
        if is_circular:
            low, median, high = low % 360, median % 360, high % 360
        return columns | {"mean": mean, "q10": low, "q50": median, "q90": high}


def compute_mean_and_quantiles(
    values: Array, levels: Any, is_circular: bool
) -> tuple[Array, Array]:
    """Return the mean (window) and quantiles (level × window) of `values` (path × window).

    The quantiles of a direction lie within 180° of its mean, and are not wrapped to [0, 360).
    """
    mean = values.mean(axis=0)
    if is_circular:
        mean = reduce_groups("direction", values.T, np.zeros(1, int))[:, 0]
        values = mean + wrap_angle(values - mean)
    return mean, np.quantile(values, levels, axis=0)


def _align_windows(left: Outcomes, right: Outcomes) -> tuple[Outcomes, Outcomes]:
    """Match daily windows by date, since states and amounts differ by the row at midnight."""
    if left.days is None or right.days is None:
        return left, right
    is_left_shared = np.isin(left.days, right.days)
    is_right_shared = np.isin(right.days, left.days)
    left = left.select_windows(is_left_shared)
    right = right.select_windows(is_right_shared)
    starts = np.minimum(left.window_bounds, right.window_bounds)[:, 0]
    ends = np.maximum(left.window_bounds, right.window_bounds)[:, 1]
    return left._replace(window_bounds=np.column_stack([starts, ends])), right


def combine_outcomes(
    operation: Callable[[Any, Any], Array], left: Outcomes | float, right: Outcomes | float
) -> Outcomes:
    """Apply `operation` to outcomes with the same period, or to outcomes and a number.

    The result is NaN wherever an operand or the result is not finite.
    """
    if isinstance(left, Outcomes) and isinstance(right, Outcomes):
        left, right = _align_windows(left, right)
        left = left._replace(filled_fraction=np.fmax(left.filled_fraction, right.filled_fraction))
    template = left if isinstance(left, Outcomes) else right
    assert isinstance(template, Outcomes)
    left_values, right_values = (
        operand.values if isinstance(operand, Outcomes) else operand for operand in (left, right)
    )
    with np.errstate(all="ignore"):
        values = operation(left_values, right_values)
        is_finite = np.isfinite(left_values + right_values + values)
    return template._replace(values=np.where(is_finite, values, np.nan))
