"""Order constraints between variables, such as dew point ≤ temperature."""

from collections.abc import Sequence
from itertools import permutations

import numpy as np

from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array

_STATISTIC_RANKS = {"min": 0, "": 1, "max": 2}
_ORDERED_KIND_PAIRS = {("dew_point", "temperature"), ("wind_speed", "wind_gust")}


def _is_only_extreme_pair(variables: Sequence[Variable], low: Variable, high: Variable) -> bool:
    """Return whether `low` and `high` are the only outdoor minimum and maximum of their kind."""
    names = {
        variable.name
        for variable in variables
        if variable.kind == low.kind and variable.statistic and not variable.exclusion_reason
    }
    return names == {low.name, high.name}


def find_ordered_pairs(variables: Sequence[Variable], values: Array) -> Array:
    """Return the (lower, upper) variable indices of each order constraint, as pair × 2.

    Candidates come from the kinds, and time × variable `values` must confirm them: the dew point
    at 09:00, for example, does not bound the temperature at 15:00.
    """
    pairs = []
    for (lower_index, lower), (upper_index, upper) in permutations(enumerate(variables), 2):
        rank_difference = _STATISTIC_RANKS[upper.statistic] - _STATISTIC_RANKS[lower.statistic]
        is_same_kind = (
            lower.kind == upper.kind and lower.kind != "other" and not lower.traits.is_additive
        )
        is_candidate = (is_same_kind and rank_difference > 0) or (
            (lower.kind, upper.kind) in _ORDERED_KIND_PAIRS and rank_difference >= 0
        )
        if is_candidate and lower.unit == upper.unit:
            excess = values[:, lower_index] - values[:, upper_index]
            excess = excess[~np.isnan(excess)]
            is_min_and_max = is_same_kind and rank_difference == 2
            max_fraction = 0.1 if is_min_and_max else 0.02
            if is_min_and_max and _is_only_extreme_pair(variables, lower, upper):
                max_fraction = 0.5  # a fault, such as swapped columns, must not hide the pair
            if len(excess) and (excess > 0).mean() <= max_fraction:
                pairs.append((lower_index, upper_index))
    return np.array(pairs, np.int64).reshape(-1, 2)


def enforce_order_by_averaging(values: Array, pairs: Array, axis: int) -> None:
    """Replace in place each pair that is out of order with its mean. `axis` indexes variables."""
    values = values.swapaxes(0, axis)
    for sweep in range(2 + len(pairs)):
        # After two sweeps only the lower variable moves, which guarantees convergence.
        lower_weight = 0.5 if sweep < 2 else 0
        has_violation = False
        for lower, upper in pairs:
            if (is_violated := values[lower] > values[upper]).any():
                has_violation = True
                excess = values[lower][is_violated] - values[upper][is_violated]
                mean = values[upper][is_violated] + lower_weight * excess
                values[lower][is_violated] = values[upper][is_violated] = mean
        if not has_violation:
            return


def enforce_order_by_maximum(values: Array, pairs: Array, axis: int) -> None:
    """Raise in place each upper variable to its lower one. `axis` indexes variables.

    Unlike averaging, this creates no value between a calm and an anemometer's starting threshold.
    """
    values = values.swapaxes(0, axis)
    for lower, upper in [*pairs] * len(pairs):
        np.copyto(values[upper], values[lower], where=values[lower] > values[upper])


def split_pairs(pairs: Array, nonzero_probability: Array) -> tuple[Array, Array]:
    """Split `pairs` into continuous ones, and those with a point mass at zero.

    `nonzero_probability` is … × variable, the probability of a value other than zero.
    """
    is_mixed = np.asarray(
        (nonzero_probability < 1).reshape(-1, nonzero_probability.shape[-1]).any(axis=0)
    )
    has_point_mass = is_mixed[pairs].any(axis=1)
    return pairs[~has_point_mass], pairs[has_point_mass]
