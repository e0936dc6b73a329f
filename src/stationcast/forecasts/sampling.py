"""Joint sample paths by the Schaake shuffle.

Each path takes its ranks from the errors of one past forecast, which preserves their dependence
across leads, variables and stations. Its values come from the current forecast's quantiles.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stationcast.data.order_constraints import (
    enforce_order_by_averaging,
    enforce_order_by_maximum,
    split_pairs,
)
from stationcast.numerics.arrays import Array
from stationcast.numerics.quantiles import interpolate_quantiles

_RESAMPLED_LEVEL_COUNT = 2000


class Ranks(NamedTuple):
    """One station's ranks (path × lead × variable) among `level_count` evenly spaced levels."""

    level_indices: Array
    level_count: int


def sample_paths(
    quantile_values: Array,
    nonzero_probability: Array,
    ranks: Ranks,
    pairs: Array,
    variable_indices: list[int],
) -> Array:
    """Return paths (variable × path × lead) from one origin's distributions (lead × variable).

    Each of the variable `pairs` stays in order along every path.
    """
    paired_indices = pairs[np.isin(pairs, variable_indices).any(axis=1)].ravel().tolist()
    sampled_indices = list(dict.fromkeys(variable_indices + paired_indices))
    levels = (np.arange(ranks.level_count) + 0.5) / ranks.level_count
    sorted_values = interpolate_quantiles(
        quantile_values[:, sampled_indices].swapaxes(0, 1),
        nonzero_probability[:, sampled_indices].T,
        levels,
    )
    lead_offsets = np.arange(len(quantile_values)) * ranks.level_count
    values = np.stack(
        [
            variable_values.take(ranks.level_indices[..., index] + lead_offsets)
            for index, variable_values in zip(sampled_indices, sorted_values)
        ]
    )
    sampled_pairs = [
        [sampled_indices.index(index) for index in pair]
        for pair in pairs.tolist()
        if set(pair) <= set(sampled_indices)
    ]
    continuous_pairs, censored_pairs = split_pairs(
        np.array(sampled_pairs, int).reshape(-1, 2), nonzero_probability[:, sampled_indices]
    )
    enforce_order_by_averaging(values, continuous_pairs, axis=0)
    enforce_order_by_maximum(values, censored_pairs, axis=0)
    return values[: len(variable_indices)]


def resample_ranks(ranks: Array, path_count: int, seed: int) -> Ranks:
    """Resample `ranks` to `path_count` paths. Using one `seed` keeps stations' paths joint.

    Fewer paths are a random subset. Each additional path mixes the normal scores of two, as
    z = z₁ cos θ + z₂ sin θ, which preserves every correlation and marginal distribution.
    """
    from scipy.special import ndtr, ndtri

    rng = np.random.default_rng(seed)
    source_count = len(ranks)
    selected_indices = rng.permutation(source_count)[:path_count]
    if path_count <= source_count:
        return Ranks(ranks[selected_indices], source_count)
    first_indices = rng.integers(source_count, size=path_count - source_count)
    second_indices = (
        first_indices + rng.integers(1, source_count, size=len(first_indices))
    ) % source_count
    angles = rng.uniform(0.1, np.pi / 2 - 0.1, (len(first_indices), 1, 1))
    normal_scores = ndtri((ranks + 0.5) / source_count)
    mixed_scores = normal_scores[first_indices] * np.cos(angles) + normal_scores[
        second_indices
    ] * np.sin(angles)
    levels = ndtr(np.concatenate([normal_scores[selected_indices], mixed_scores]))
    return Ranks(
        np.minimum(levels * _RESAMPLED_LEVEL_COUNT, _RESAMPLED_LEVEL_COUNT - 1).astype(int),
        _RESAMPLED_LEVEL_COUNT,
    )
