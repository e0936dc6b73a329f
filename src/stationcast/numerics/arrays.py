"""Small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_LARGE_ARRAY_SIZE = 1_000_000


def compute_nanmean(values: Array, axis: Any = None, default: float = np.nan) -> Array:
    """Return the mean of the non-NaN values, or `default` if there are none, without a warning."""
    is_observed = ~np.isnan(values)
    count = is_observed.sum(axis=axis)
    return np.where(
        count > 0, np.where(is_observed, values, 0).sum(axis=axis) / np.maximum(count, 1), default
    )


def compute_nanmedian(values: Array) -> Array:
    """Return the median of the non-NaN values along axis 0, or NaN if none, without a warning."""
    sorted_values = np.sort(values, axis=0)
    count = (~np.isnan(values)).sum(axis=0)[None]
    middle_values = (
        np.take_along_axis(sorted_values, index, 0)[0] for index in ((count - 1) // 2, count // 2)
    )
    return np.asarray(sum(middle_values) / 2)


def has_any_value(values: Array, axis: Any) -> Array:
    """Return whether any value along `axis` is not NaN."""
    if values.size > _LARGE_ARRAY_SIZE and isinstance(axis, int):
        # The first element is usually not NaN, which saves a pass over the others.
        values = np.moveaxis(values, axis, -1)
        has_value = np.asarray(~np.isnan(values[..., 0]))
        has_value[~has_value] = ~np.isnan(values[~has_value]).all(axis=-1)
        return has_value
    return np.asarray(~np.isnan(values).all(axis=axis))


def fill_nan_with_zero(values: Array) -> Array:
    return np.where(np.isnan(values), 0, values)


def fill_forward(values: Array, axis: int = 0) -> Array:
    """Replace each NaN with the last preceding value along `axis`."""
    values = np.moveaxis(values, axis, -1)
    source_indices = np.maximum.accumulate(
        np.where(np.isnan(values), 0, np.arange(values.shape[-1])), -1
    )
    return np.moveaxis(np.take_along_axis(values, source_indices, -1), -1, axis)


def find_true_runs(mask: Array) -> tuple[Array, Array]:
    """Return the start index and the exclusive stop index of each run of True in `mask`."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def subsample_evenly(candidates: Array, max_count: int) -> Array:
    """Return at most `max_count` evenly spaced `candidates`, jittered to avoid aliasing a cycle."""
    if len(candidates) <= max_count:
        return candidates
    jitter = np.random.default_rng(0).random(max_count)
    return candidates[
        np.unique(((np.arange(max_count) + jitter) * len(candidates) / max_count).astype(int))
    ]


def select_at_leads(values: Array, origins: Array, leads: Array) -> Array:
    """Return `values[origin + lead]` as origin × lead × …, with NaN past the last row."""
    row_indices = origins[:, None] + leads
    selected = values.take(row_indices, axis=0, mode="clip")
    selected[row_indices >= len(values)] = np.nan
    return selected


def compute_interpolation_weights(points: Array, knots: Array) -> Array:
    """Return the point × knot matrix that interpolates linearly between values at `knots`."""
    return np.stack(
        [np.interp(points, knots, unit_vector) for unit_vector in np.eye(len(knots))], axis=-1
    )


def clip_to_bounds(values: Array, bounds: Array) -> Array:
    """Clip to `bounds`, (lower, upper). On small arrays it takes a third of `np.clip`'s time."""
    return np.minimum(np.maximum(values, bounds[0]), bounds[1])
