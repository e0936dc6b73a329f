"""Exponential averages that can be continued from a saved state."""

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_kernel


@compile_kernel
def smooth_exponentially(
    values: Array, decays: Array, gains: Array, state: Array, out: Array
) -> None:
    """Write out[t, k] = decays[k] × out[t − 1, k] + gains[k] × values[t], updating `state`.

    A complex decay also rotates the average, which tracks a cycle of that frequency.
    """
    for t in range(len(values)):
        for k in range(len(decays)):
            for c in range(values.shape[1]):
                state[k, c] = decays[k] * state[k, c] + gains[k] * values[t, c]
                out[t, k, c] = state[k, c]


def compute_decayed_sums(values: Array, decay: float, initial_sums: Array) -> tuple[Array, Array]:
    """Return exponentially decayed sums and counts of `values` (time × …), skipping NaN.

    `initial_sums` is (sum, count) × …, for the preceding row. The first result is (sum, count) ×
    time × …, and the second is `initial_sums` for the next call.
    """
    is_observed = ~np.isnan(values)
    increments = np.empty((len(values), *initial_sums.shape))
    increments[:, 0], increments[:, 1] = np.where(is_observed, values, 0), is_observed
    state = np.array(initial_sums, float).reshape(1, -1)
    sums = np.empty((len(values), 1, initial_sums.size))
    smooth_exponentially(
        increments.reshape(len(values), -1), np.array([decay]), np.ones(1), state, sums
    )
    return sums.reshape(increments.shape).swapaxes(0, 1), state.reshape(initial_sums.shape)
