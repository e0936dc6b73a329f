"""Confidence intervals and tests for differences in loss, from one loss for each origin."""

from math import erfc, sqrt
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array

BOOTSTRAP_SAMPLE_COUNT = 1000
MIN_ORIGIN_COUNT = 12
_TAIL_PROBABILITY = 0.025
# Skill is undefined in a resample whose baseline loss is under this fraction of the average one.
_MIN_RELATIVE_BASELINE_LOSS = 0.01


class SkillComparison(NamedTuple):
    """The fields are the columns of `Backtest.significance`."""

    skill: float = np.nan
    skill_low: float = np.nan
    skill_high: float = np.nan
    dm: float = np.nan  # the Diebold-Mariano statistic
    p_value: float = np.nan


def compute_block_length(origin_count: int, overlap_count: int) -> int:
    """Return a block length that spans overlapping forecasts and the weather's autocorrelation."""
    return int(min(overlap_count + np.ceil(origin_count ** (1 / 3)), max(origin_count // 4, 1)))


def compute_skill_interval(
    model_losses: Array, baseline_losses: Array, *, block_length: int
) -> tuple[float, float]:
    """Return the 95% interval of 1 − Σ model loss / Σ baseline loss, by circular block bootstrap.

    Return NaN for both ends if the baseline has almost no loss in 2.5% of the resamples, as when
    all the rain falls in one block. The ratio is then unbounded.
    """
    origin_count = len(model_losses)
    block_count = -(-origin_count // block_length)
    block_starts = np.random.default_rng(0).integers(
        origin_count, size=(BOOTSTRAP_SAMPLE_COUNT, block_count)
    )

    def sum_resamples(losses: Array) -> Array:
        wrapped_losses = np.r_[losses, losses[: block_length - 1]]
        block_sums = np.convolve(wrapped_losses, np.ones(block_length), "valid")
        return np.asarray(block_sums[block_starts].sum(axis=1))

    model_sums = sum_resamples(model_losses)
    baseline_sums = sum_resamples(baseline_losses)
    min_baseline_sum = _MIN_RELATIVE_BASELINE_LOSS * baseline_sums.mean()
    if np.quantile(baseline_sums, _TAIL_PROBABILITY) <= min_baseline_sum:
        return np.nan, np.nan
    skills = 1 - model_sums / np.maximum(baseline_sums, min_baseline_sum)
    low, high = np.quantile(skills, [_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY])
    return float(low), float(high)


def run_diebold_mariano_test(loss_differences: Array, *, lag_count: int) -> tuple[float, float]:
    """Return the statistic and two-sided p-value for a zero mean, with Newey-West variance."""
    origin_count = len(loss_differences)
    deviations = loss_differences - loss_differences.mean()
    weighted_products = [
        (1 - lag / (lag_count + 1)) * deviations[lag:] @ deviations[: origin_count - lag]
        for lag in range(lag_count + 1)
    ]
    variance = (2 * sum(weighted_products) - weighted_products[0]) / origin_count**2
    if not variance > 0:
        return np.nan, np.nan
    statistic = float(loss_differences.mean() / sqrt(variance))
    return statistic, erfc(abs(statistic) / sqrt(2))


def compare_losses(
    model_losses: Array, baseline_losses: Array, overlap_count: int
) -> SkillComparison:
    """Compare two loss series in which `overlap_count` successive origins share target times."""
    if not baseline_losses.any():
        return SkillComparison()
    skill = 1 - model_losses.sum() / baseline_losses.sum()
    if len(model_losses) < max(MIN_ORIGIN_COUNT, 2 * overlap_count):
        return SkillComparison(skill)  # too few independent origins for an interval or a test
    block_length = compute_block_length(len(model_losses), overlap_count)
    return SkillComparison(
        skill,
        *compute_skill_interval(model_losses, baseline_losses, block_length=block_length),
        *run_diebold_mariano_test(model_losses - baseline_losses, lag_count=block_length),
    )


def apply_holm_correction(p_values: Array) -> Array:
    """Adjust `p_values` for multiple comparisons by Holm's method. NaN counts as no test."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    factors = (~np.isnan(p_values)).sum() - np.arange(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * factors)
    return np.minimum(adjusted, 1)
