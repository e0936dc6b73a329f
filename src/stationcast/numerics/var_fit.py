"""Least squares for a vector autoregression, with every lag order from one factorisation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.numerics.var_imputer import build_lag_matrix

INFORMATION_CRITERIA = ("aic", "hq", "sc", "fpe")
# A column is collinear if earlier columns leave less than this fraction of its variance.
_COLLINEARITY_TOLERANCE = 1e-10


class VarData(NamedTuple):
    """Time × column arrays without NaN. The regression explains only the `row_indices`."""

    endogenous: Array
    exogenous: Array
    row_indices: Array

    def build_regression_matrix(self, row_indices: Array, lag_count: int) -> Array:
        """Return the exogenous columns, the lagged endogenous ones, then their current values."""
        return np.hstack(
            [
                self.exogenous[row_indices],
                build_lag_matrix(self.endogenous, row_indices, lag_count),
                self.endogenous[row_indices],
            ]
        )

    def compute_gram(self, row_indices: Array, lag_count: int) -> Array:
        chunks = (
            self.build_regression_matrix(chunk_indices, lag_count)
            for chunk_indices in np.array_split(row_indices, len(row_indices) // 2000 + 1)
        )
        return np.sum([chunk.T @ chunk for chunk in chunks], axis=0)


def factorize_gram(gram: Array) -> tuple[Array, Array]:
    """Return the lower Cholesky factor, and a mask of the linearly independent columns.

    The factor is zero in each column that earlier columns explain.
    """
    factor = np.zeros_like(gram)
    is_independent = np.zeros(len(gram), bool)
    for j in range(len(gram)):
        remainder = gram[j:, j] - factor[j:, :j] @ factor[j, :j]
        if remainder[0] > _COLLINEARITY_TOLERANCE * gram[j, j] + 1e-300:
            factor[j:, j] = remainder / np.sqrt(remainder[0])
            is_independent[j] = True
    return factor, is_independent


def compute_information_criteria(data: VarData, max_lag_count: int) -> Array:
    """Return lag × `INFORMATION_CRITERIA` for lags 1 to `max_lag_count`, as R's `VARselect` does.

    All lag orders use the same rows. FPE is returned as its logarithm.
    """
    row_indices = data.row_indices[data.row_indices >= max_lag_count]
    series_count = data.endogenous.shape[1]
    exogenous_count = data.exogenous.shape[1]
    factor, is_independent = factorize_gram(data.compute_gram(row_indices, max_lag_count))
    is_retained = (
        is_independent[-series_count:]
        if is_independent[-series_count:].any()
        else np.ones(series_count, bool)
    )
    row_count = len(row_indices)
    retained_count = int(is_retained.sum())
    criteria = []
    for lag_count in range(1, max_lag_count + 1):
        # The later columns of the factor hold the residuals of the earlier regressors.
        residual_factor = factor[-series_count:, exogenous_count + lag_count * series_count :][
            is_retained
        ]
        log_det = np.linalg.slogdet(
            residual_factor @ residual_factor.T / row_count + 1e-300 * np.eye(retained_count)
        )[1]
        regressor_count = int(is_independent[: exogenous_count + lag_count * series_count].sum())
        penalties = (
            np.array([2, 2 * np.log(np.log(row_count)), np.log(row_count)])
            * retained_count
            * regressor_count
            / row_count
        )
        criteria.append(
            [
                *log_det + penalties,
                log_det
                + retained_count
                * np.log((row_count + regressor_count) / (row_count - regressor_count)),
            ]
        )
    return np.array(criteria)


class LeastSquaresFit(NamedTuple):
    coefficients: Array  # regressor × equation, with zeros for redundant regressors
    noise_covariance: Array
    independent_mask: Array  # for each column of `VarData.build_regression_matrix`


def solve_least_squares(gram: Array, series_count: int, row_count: int) -> LeastSquaresFit:
    """Regress the last `series_count` columns of `gram` on the others, omitting collinear ones."""
    factor, is_independent = factorize_gram(gram)
    regressor_indices = np.flatnonzero(is_independent[:-series_count])
    coefficients = np.zeros((len(gram) - series_count, series_count))
    coefficients[regressor_indices] = np.linalg.solve(
        factor[np.ix_(regressor_indices, regressor_indices)].T,
        factor[-series_count:, regressor_indices].T,
    )
    residual_factor = factor[-series_count:, -series_count:]
    return LeastSquaresFit(
        coefficients,
        residual_factor @ residual_factor.T / max(row_count - len(regressor_indices), 1),
        is_independent,
    )
