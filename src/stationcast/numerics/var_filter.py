"""The Kalman filter of a vector autoregression whose values are either exact or missing.

The state is the last p rows, newest first. Only its missing entries are uncertain, so the
covariance covers those alone, and complete rows cost almost nothing.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_kernel


@compile_kernel
def _run_kalman_filter(
    values: Array,
    offsets: Array,
    coefficients: Array,
    noise_covariance: Array,
    mean: Array,
    missing_indices: Array,
    covariance: Array,
    missing_count: int,
    origins: Array,
    forecast_weights: Array,
    variances: Array,
    origin_states: Array,
    excess_variances: Array,
    joint_covariance: Array,
    joint_mean: Array,
    index_map: Array,
) -> int:
    """Impute `values` in place, and return the new `missing_count`.

    `missing_indices[:missing_count]` lists the state's uncertain entries. The last three arguments
    are workspaces: the joint distribution of the new row and those entries, and the joint index and
    state index of each entry that stays uncertain.
    """
    series_count = values.shape[1]
    state_size = len(mean)
    origin_index = 0
    for t in range(len(values)):
        row = values[t]
        is_complete = missing_count == 0
        for c in range(series_count):
            is_complete &= not np.isnan(row[c])
        if not is_complete:
            joint_size = series_count + missing_count
            for c in range(series_count):
                total = offsets[t, c] if len(offsets) else 0.0
                for j in range(state_size):
                    total += coefficients[c, j] * mean[j]
                joint_mean[c] = total
                joint_row = joint_covariance[c]
                for j in range(missing_count):
                    joint_row[series_count + j] = 0.0
                for i in range(missing_count):
                    coefficient = coefficients[c, missing_indices[i]]
                    for j in range(missing_count):
                        joint_row[series_count + j] += coefficient * covariance[i, j]
                for d in range(series_count):
                    total = noise_covariance[c, d]
                    for j in range(missing_count):
                        total += joint_row[series_count + j] * coefficients[d, missing_indices[j]]
                    joint_row[d] = total
            for i in range(missing_count):
                joint_mean[series_count + i] = mean[missing_indices[i]]
                for c in range(series_count):
                    joint_covariance[series_count + i, c] = joint_covariance[c, series_count + i]
                for j in range(missing_count):
                    joint_covariance[series_count + i, series_count + j] = covariance[i, j]
            for c in range(series_count):
                if not np.isnan(row[c]) and joint_covariance[c, c] > 1e-8 * noise_covariance[c, c]:
                    innovation = row[c] - joint_mean[c]
                    pivot_row = joint_covariance[c]
                    for i in range(joint_size):
                        if i > c or np.isnan(row[i]):
                            joint_row = joint_covariance[i]
                            gain = pivot_row[i] / pivot_row[c]
                            joint_mean[i] += gain * innovation
                            for j in range(joint_size):
                                joint_row[j] -= gain * pivot_row[j]
            for i in range(missing_count):
                mean[missing_indices[i]] = joint_mean[series_count + i]
            missing_count = 0
            for i in range(joint_size):
                if (
                    np.isnan(row[i])
                    if i < series_count
                    else missing_indices[i - series_count] + series_count < state_size
                ):
                    index_map[0, missing_count] = i
                    index_map[1, missing_count] = (
                        i if i < series_count else missing_indices[i - series_count] + series_count
                    )
                    missing_count += 1
                    if i < series_count:
                        row[i] = joint_mean[i]
                        variances[t, i] = joint_covariance[i, i]
            for i in range(missing_count):
                missing_indices[i] = index_map[1, i]
                for j in range(i + 1):
                    covariance[i, j] = covariance[j, i] = joint_covariance[
                        index_map[0, i], index_map[0, j]
                    ]
        for j in range(state_size - 1, series_count - 1, -1):
            mean[j] = mean[j - series_count]
        for c in range(series_count):
            mean[c] = row[c]
        if origin_index < len(origins) and origins[origin_index] == t:
            for j in range(state_size):
                origin_states[origin_index, j] = mean[j]
            for output in range(len(forecast_weights) if missing_count else 0):
                for i in range(missing_count):
                    joint_mean[i] = forecast_weights[output, missing_indices[i]]
                for i in range(missing_count):
                    total = 0.0
                    for j in range(missing_count):
                        total += covariance[i, j] * joint_mean[j]
                    excess_variances[origin_index, output] += joint_mean[i] * total
            origin_index += 1
    return missing_count


@dataclass(frozen=True)
class VarState:
    mean: Array
    missing_indices: Array
    covariance: Array


class VarFilterResult(NamedTuple):
    imputed: Array  # time × series, each missing value estimated from the rows up to its own
    imputation_variance: Array  # time × series: the variance of that estimate, 0 where observed
    origin_states: Array  # origin × state
    excess_variances: Array  # origin × row of `forecast_weights`: due to missing values
    state: VarState


@dataclass(frozen=True)
class VarProcess:
    """y(t) = coefficients · (y(t−1), …, y(t−p)) + offset + an error with `noise_covariance`."""

    coefficients: Array
    noise_covariance: Array

    @cached_property
    def companion_matrix(self) -> Array:
        series_count, state_size = self.coefficients.shape
        return np.vstack([self.coefficients, np.eye(state_size - series_count, state_size)])

    def compute_forecast_weights(self, horizon: int) -> Array:
        """Return the weights (lead × series × state) that map the state to each lead's forecast."""
        series_count = len(self.coefficients)
        weights = np.empty((horizon, *self.coefficients.shape))
        weights[0] = self.coefficients
        for lead in range(1, horizon):
            weights[lead] = weights[lead - 1, :, :series_count] @ self.coefficients
            weights[lead, :, :-series_count] += weights[lead - 1, :, series_count:]
        return weights

    def run_filter(
        self,
        values: Array,
        state: VarState | None = None,
        *,
        offsets: Array | None = None,
        origins: Array | None = None,
        forecast_weights: Array | None = None,
    ) -> VarFilterResult:
        """Filter `values` (time × series, with NaN), continuing from `state` or from zero.

        `offsets` is time × series. `origins` are the sorted rows at which to return the state, and
        the variance that missing values add to the forecasts of `forecast_weights`.
        """
        series_count, state_size = self.coefficients.shape
        state = state or VarState(np.zeros(state_size), np.empty(0, np.int64), np.empty((0, 0)))
        origins = np.array([] if origins is None else origins, np.int64)
        forecast_weights = (
            np.empty((0, state_size))
            if forecast_weights is None
            else np.array(forecast_weights.reshape(-1, state_size))
        )
        missing_count = len(state.missing_indices)
        mean = state.mean.copy()
        missing_indices = np.zeros(state_size, np.int64)
        covariance = np.empty((state_size, state_size))
        missing_indices[:missing_count] = state.missing_indices
        covariance[:missing_count, :missing_count] = state.covariance
        imputed = np.array(values, float, order="C")
        imputation_variance = np.zeros(values.shape)
        origin_states = np.empty((len(origins), state_size))
        excess_variances = np.zeros((len(origins), len(forecast_weights)))
        joint_size = series_count + state_size
        offsets = np.empty((0, series_count)) if offsets is None else np.array(offsets, order="C")
        missing_count = _run_kalman_filter(
            imputed, offsets,
            np.array(self.coefficients, order="C"), np.array(self.noise_covariance, order="C"),
            mean, missing_indices, covariance, missing_count, origins, forecast_weights,
            imputation_variance, origin_states, excess_variances,
            np.empty((joint_size, joint_size)), np.empty(joint_size),
            np.empty((2, state_size), np.int64),
        )  # fmt: skip
        final_state = VarState(
            mean,
            missing_indices[:missing_count].copy(),
            covariance[:missing_count, :missing_count].copy(),
        )
        return VarFilterResult(
            imputed, imputation_variance, origin_states, excess_variances, final_state
        )
