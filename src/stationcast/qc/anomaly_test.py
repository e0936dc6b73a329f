"""The step and outlier tests, on standardised anomalies. They flag, and never remove.

A reading is surprising only if neither its own past nor the other variables account for it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from stationcast.data.flags import Flag
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.numerics.jit import compile_inline, compile_kernel
from stationcast.numerics.ridge import solve_ridge

# Thresholds are multiples of the 97th percentile, which sees heavy tails but not a few faults.
_PERCENTILE = 0.97
_JUMP_THRESHOLD, _OUTLIER_THRESHOLD = 2.4, 1.75
_VARIANCE_WEIGHT = 5  # puts the variance of an anomaly on the scale of the percentile's square
_OK, _JUMP, _OUTLIER = Flag.OK, Flag.JUMP, Flag.OUTLIER
_AUTOCORRELATION, _INNOVATION_SCALE, _RESIDUAL_SCALE, _OUTLIER_LIMIT = range(4)  # parameter rows
_PREDICTION, _VARIANCE = range(2)  # state rows


@compile_inline
def _compute_residual(channel: int, coefficients: Array, innovations: Array, state: Array) -> float:
    """Return the part of an innovation that the other channels do not explain."""
    count, residual = len(innovations), innovations[channel]
    for other in range(count):
        residual -= coefficients[channel, other] * innovations[other]
        residual -= coefficients[channel, count + other] * state[_PREDICTION, other]
    return residual


@compile_kernel
def _flag_anomalies(
    anomalies: Array, parameters: Array, coefficients: Array, state: Array, flags: Array
) -> None:
    row_count, channel_count = anomalies.shape
    innovations = np.empty(channel_count)
    for row in range(row_count):
        for channel in range(channel_count):
            innovation = anomalies[row, channel] - state[_PREDICTION, channel]
            innovations[channel] = 0.0 if np.isnan(innovation) else innovation
        for channel in range(channel_count):
            outlier_limit = parameters[_OUTLIER_LIMIT, channel]
            flag = _OUTLIER if abs(anomalies[row, channel]) > outlier_limit else _OK
            gap_variance = _VARIANCE_WEIGHT * state[_VARIANCE, channel]
            variance = parameters[_INNOVATION_SCALE, channel] ** 2 + gap_variance
            if innovations[channel] ** 2 > _JUMP_THRESHOLD**2 / 2 * variance:
                residual = _compute_residual(channel, coefficients, innovations, state)
                variance = parameters[_RESIDUAL_SCALE, channel] ** 2 + gap_variance
                if outlier_limit < np.inf and residual**2 > _JUMP_THRESHOLD**2 * variance:
                    flag = _JUMP
            flags[row, channel] = flag
        for channel in range(channel_count):
            anomaly, decay = anomalies[row, channel], parameters[_AUTOCORRELATION, channel]
            if np.isnan(anomaly):
                state[_VARIANCE, channel] = decay**2 * (state[_VARIANCE, channel] + 1 - decay**2)
                state[_PREDICTION, channel] *= decay
            else:
                state[_PREDICTION, channel], state[_VARIANCE, channel] = decay * anomaly, 0.0


def _compute_percentile(values: Array) -> Array:
    """Return each column's percentile of absolute values, or a normal one's if it has too few."""
    magnitudes = np.sort(np.abs(values.T), axis=1)  # NaN sorts last
    counts = (~np.isnan(magnitudes)).sum(axis=1)
    if not len(values):
        return np.full(len(magnitudes), 2.2)
    indices = (_PERCENTILE * np.maximum(counts - 1, 0)).astype(int)
    percentiles = magnitudes[np.arange(len(magnitudes)), indices]
    return np.where(counts >= 10, np.maximum(percentiles, 0.01), 2.2)


@dataclass(frozen=True)
class AnomalyTest:
    """An AR(1) model of each channel, and a regression of its innovations on the others'."""

    parameters: Array  # parameter × channel
    coefficients: Array  # channel × (every channel's innovation, then its prediction)

    @classmethod
    def fit(cls, current: Array, previous: Array, is_tested: Array) -> AnomalyTest:
        """Estimate from pairs of successive rows of anomalies."""
        scale = _compute_percentile(current)
        current, previous = (np.clip(rows, -2 * scale, 2 * scale) for rows in (current, previous))
        # From the typical change, so that a few spikes do not lower it.
        change = _compute_percentile(current - previous)
        autocorrelation = np.clip(1 - 0.5 * (change / scale) ** 2, 0, 0.9999)
        innovations = current - autocorrelation * previous
        innovation_scale = _compute_percentile(innovations)
        clipped = np.clip(innovations, -1.5 * innovation_scale, 1.5 * innovation_scale)
        regressors = fill_nan_with_zero(np.hstack([clipped, autocorrelation * previous]))
        count = len(scale)
        gram = regressors.T @ regressors
        penalty = np.diag(gram) * (0.002 + 4 * count / max(len(current), 1)) + 1e-9
        # Row i of the precision matrix gives the regression of innovation i on all other columns.
        identity_rows = np.eye(count, 2 * count)
        precision = solve_ridge(gram, identity_rows.T, penalty).T
        coefficients = identity_rows - precision / np.diag(precision)[:, None]
        residual_scale = np.maximum(
            _compute_percentile(innovations - regressors @ coefficients.T), 0.25 * innovation_scale
        )
        outlier_limit = np.where(is_tested, _OUTLIER_THRESHOLD * scale, np.inf)
        parameters = np.array([autocorrelation, innovation_scale, residual_scale, outlier_limit])
        return cls(parameters, coefficients)

    def create_state(self) -> Array:
        return np.repeat([[0.0], [1.0]], self.parameters.shape[1], axis=1)

    def flag_anomalies(self, anomalies: Array, state: Array) -> Array:
        """Return time × channel flags, each from the rows up to its own. `state` advances."""
        flags = np.empty(anomalies.shape, np.uint8)
        coefficients = np.ascontiguousarray(self.coefficients)
        _flag_anomalies(anomalies, self.parameters, coefficients, state, flags)
        return flags
