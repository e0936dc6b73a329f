"""The conditional mean of missing values under a VAR, given all earlier and later observations.

The values that minimise the VAR's weighted squared errors solve one banded linear system.
"""

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_kernel
from stationcast.numerics.var_filter import VarProcess


@compile_kernel
def _build_banded_system(
    values: Array,
    time_indices: Array,
    series_indices: Array,
    weights: Array,
    band: Array,
    right_hand_side: Array,
) -> None:
    """Write the normal equations into `band` and `right_hand_side`.

    `weights[a, b]` couples the rows a and b steps before an error. Missing `values` must be 0.
    """
    row_count, series_count = values.shape
    lag_count = len(weights) - 1
    for i in range(len(time_indices)):
        t = time_indices[i]
        c = series_indices[i]
        band[i, 0] = 1.0 if t < lag_count else 1e-9  # no VAR equation constrains the first rows
        for u in range(max(t, lag_count), min(t + lag_count + 1, row_count)):
            for b in range(lag_count + 1):
                for d in range(series_count):
                    right_hand_side[i] -= weights[u - t, b, c, d] * values[u - b, d]
            for j in range(i, len(time_indices)):
                if time_indices[j] > u:
                    break
                band[i, j - i] += weights[u - t, u - time_indices[j], c, series_indices[j]]


def smooth_missing_values(process: VarProcess, values: Array) -> tuple[Array, Array, Array]:
    """Return the time index, series index and estimate of each NaN in `values` (time × series)."""
    from scipy.linalg import solveh_banded

    is_missing = np.isnan(values)
    series_count = values.shape[1]
    time_indices, series_indices = np.divmod(np.flatnonzero(is_missing), series_count)
    if not len(time_indices):
        return time_indices, series_indices, np.empty(0)
    lag_operator = (
        np.hstack([np.eye(series_count), -process.coefficients])
        .reshape(series_count, -1, series_count)
        .swapaxes(0, 1)
    )
    weights = (
        lag_operator.swapaxes(1, 2)[:, None]
        @ np.linalg.inv(process.noise_covariance)
        @ lag_operator
    )
    bandwidths = np.searchsorted(time_indices, time_indices + len(weights)) - np.arange(
        len(time_indices)
    )
    band = np.zeros((len(time_indices), bandwidths.max()))
    right_hand_side = np.zeros(len(time_indices))
    zero_filled = np.ascontiguousarray(np.where(is_missing, 0, values), float)
    _build_banded_system(
        zero_filled,
        time_indices,
        series_indices,
        np.ascontiguousarray(weights),
        band,
        right_hand_side,
    )
    if len(time_indices) == 1:
        return time_indices, series_indices, right_hand_side / band[0, 0]
    estimates = solveh_banded(
        band.T, right_hand_side, overwrite_ab=True, overwrite_b=True, lower=True, check_finite=False
    )
    return time_indices, series_indices, estimates
