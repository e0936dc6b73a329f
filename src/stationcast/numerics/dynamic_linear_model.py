"""A regression with time-varying coefficients, estimated by a Kalman filter.

Each coefficient is an AR(1) process. On an intercept it is a mean-reverting level, and on a cosine
and a sine it is a cycle with a varying amplitude and phase.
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
    series: Array,
    design_matrix: Array,
    decay_matrix: Array,
    process_variances: Array,
    noise_variance: float,
    persistent_weights: Array,
    mean: Array,
    covariance: Array,
    origins: Array,
    origin_means: Array,
    fitted: Array,
) -> None:
    """Filter one series, updating `mean` and `covariance` in place.

    `decay_matrix` has each covariance's decay per step, and the means' in its last row. `fitted`
    receives the persistent component, and has `len(mean)` further elements as a workspace.
    """
    term_count = len(mean)
    origin_index = 0
    cross_covariance = fitted[len(series) :]
    for t in range(len(series)):
        row = design_matrix[t]
        for i in range(term_count):
            mean[i] *= decay_matrix[term_count, i]
            for j in range(term_count):
                covariance[i, j] *= decay_matrix[i, j]
            covariance[i, i] += process_variances[i]
        if not np.isnan(series[t]):
            innovation = series[t]
            variance = noise_variance
            for i in range(term_count):
                total = 0.0
                for j in range(term_count):
                    total += covariance[i, j] * row[j]
                cross_covariance[i] = total
                innovation -= mean[i] * row[i]
                variance += total * row[i]
            precision = 1 / variance
            for i in range(term_count):
                gain = cross_covariance[i] * precision
                mean[i] += gain * innovation
                for j in range(term_count):
                    covariance[i, j] -= gain * cross_covariance[j]
        total = 0.0
        for i in range(term_count):
            total += mean[i] * row[i] * persistent_weights[i]
        fitted[t] = total
        if origin_index < len(origins) and origins[origin_index] == t:
            for i in range(term_count):
                origin_means[origin_index, i] = mean[i]
            origin_index += 1


class KalmanState(NamedTuple):
    """The posterior distribution of each series' coefficients."""

    means: Array  # series × term
    covariances: Array  # series × term × term


class DlmFilterResult(NamedTuple):
    # time × series: the sum of the persistent terms, given the rows up to that time
    persistent_component: Array
    coefficients: Array  # origin × series × term
    state: KalmanState


@dataclass(frozen=True)
class DynamicLinearModel:
    """Independent filters on shared terms. Only ratios of variances matter, so any unit works."""

    decays: Array  # term: the AR(1) coefficient
    persistent_mask: Array  # term: whether it counts in `DlmFilterResult.persistent_component`
    variances: Array  # series × term, of each coefficient
    noise_variances: Array  # series: the variance that no term explains
    initial_means: Array  # series × term

    @cached_property
    def _transition(self) -> tuple[Array, Array, Array]:
        """The kernel's `decay_matrix`, `process_variances` and `persistent_weights`."""
        decay_matrix = np.vstack([np.outer(self.decays, self.decays), self.decays])
        return (
            decay_matrix,
            self.variances * (1 - self.decays**2),
            self.persistent_mask.astype(float),
        )

    def run_filter(
        self, values: Array, design_matrix: Array, initial_state: KalmanState | None, origins: Array
    ) -> DlmFilterResult:
        """Filter `values` (time × series, with NaN). `origins` are sorted, distinct row indices."""
        row_count, term_count = design_matrix.shape
        if initial_state is None:
            initial_state = KalmanState(
                self.initial_means, self.variances[:, :, None] * np.eye(term_count)
            )
        means = initial_state.means.copy()
        covariances = initial_state.covariances.copy()
        decay_matrix, process_variances, persistent_weights = self._transition
        series = np.array(values.T, float, order="C")
        origins = np.array(origins, np.int64)
        fitted = np.empty((len(series), row_count + term_count))  # with the kernel's workspace
        coefficients = np.empty((len(series), len(origins), term_count))
        for k in range(len(series)):
            _run_kalman_filter(
                series[k], design_matrix, decay_matrix, process_variances[k],
                self.noise_variances[k], persistent_weights, means[k], covariances[k], origins,
                coefficients[k], fitted[k],
            )  # fmt: skip
        return DlmFilterResult(
            fitted[:, :row_count].T, coefficients.swapaxes(0, 1), KalmanState(means, covariances)
        )

    def predict(self, coefficients: Array, design_matrix: Array, leads: Array) -> Array:
        """Return origin × lead × series forecasts, from an origin × lead × term `design_matrix`."""
        return (design_matrix * self.decays ** leads[:, None]) @ coefficients.swapaxes(1, 2)
