"""Aggregation over time, for observations, NWP runs and sample paths."""

from __future__ import annotations

from typing import Literal

import numpy as np

from stationcast.data.variable import TemporalType, Variable
from stationcast.numerics.arrays import Array

AggregationRule = Literal["sum", "mean", "min", "max", "direction", "last"]

# The fraction of a step's readings that must be present for it to get a value.
MIN_SUM_COVERAGE = 0.95
MIN_DEFAULT_COVERAGE = 0.75


def get_aggregation_rule(variable: Variable) -> AggregationRule:
    """Return the rule that combines the readings of `variable` into a longer step."""
    match variable.temporal_type:
        case TemporalType.EXTREME:
            return "min" if variable.statistic == "min" else "max"
        case TemporalType.AMOUNT:
            return "sum"
        case TemporalType.COUNTER:
            return "last"
    return "direction" if variable.is_circular else "mean"


def get_min_coverage(rule: AggregationRule) -> float:
    return MIN_SUM_COVERAGE if rule == "sum" else MIN_DEFAULT_COVERAGE


def find_group_starts(*keys: Array) -> Array:
    """Return the indices at which a run of equal `keys` starts."""
    is_start = np.zeros(len(keys[0]), bool)
    is_start[:1] = True
    for key in keys:
        is_start[1:] |= key[1:] != key[:-1]
    return np.flatnonzero(is_start)


def reduce_groups(
    rule: AggregationRule, values: Array, start_indices: Array, min_count: Array | float = 1
) -> Array:
    """Reduce each group along the last axis by `rule`. A group ends at the next start index.

    Gaps are skipped. A group with fewer than `min_count` readings, or none, gives NaN.
    """
    is_observed = ~np.isnan(values)
    counts = np.add.reduceat(is_observed, start_indices, axis=-1, dtype=int)

    def sum_groups(terms: Array) -> Array:
        return np.add.reduceat(np.where(is_observed, terms, 0), start_indices, axis=-1)

    match rule:
        case "sum":
            result = sum_groups(values)
        case "mean":
            result = sum_groups(values) / np.maximum(counts, 1)
        case "min":
            result = np.fmin.reduceat(values, start_indices, axis=-1)
        case "max":
            result = np.fmax.reduceat(values, start_indices, axis=-1)
        case "direction":
            east = sum_groups(np.sin(np.radians(values)))
            north = sum_groups(np.cos(np.radians(values)))
            result = np.degrees(np.arctan2(east, north)).round(9) % 360
        case "last":
            last_indices = np.maximum.reduceat(
                is_observed * np.arange(values.shape[-1]), start_indices, axis=-1
            )
            result = np.take_along_axis(values, last_indices, axis=-1)
    return np.where((counts >= min_count) & (counts > 0), result, np.nan)


def aggregate_variable(
    variable: Variable, values: Array, start_indices: Array, expected_count: Array | float
) -> Array:
    """Apply `reduce_groups` with the variable's rule and its coverage of `expected_count`."""
    rule = get_aggregation_rule(variable)
    return reduce_groups(rule, values, start_indices, get_min_coverage(rule) * expected_count)
