"""A fitted ARIMA's coefficients, information criteria and residual tests, in native units."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from stationcast.diagnostics.correlation import compute_autocorrelations
from stationcast.diagnostics.hypothesis_tests import make_test_row
from stationcast.numerics.arima import ArimaFit, optimize_parameters
from stationcast.numerics.arrays import Array


def compute_coefficient_covariance(fit: ArimaFit, series: Array, design: Array) -> Array:
    """Return the coefficients' covariance, from the log-likelihood's numerical Hessian.

    It is NaN unless the observed information matrix is positive definite.
    """
    parameter_count = len(fit.parameters)
    step = 1e-4
    unit_steps = np.eye(parameter_count) * step

    def compute_log_likelihood(offset: Array) -> float:
        return optimize_parameters(
            series, fit.orders, fit.parameters + offset, design, max_iterations=0
        ).log_likelihood

    def compute_coefficients(offset: Array) -> Array:
        perturbed_fit = replace(fit, parameters=fit.parameters + offset)
        return np.r_[
            list(perturbed_fit.get_arma_coefficients().values()),
            perturbed_fit.regression_coefficients,
        ]

    information = np.zeros((parameter_count, parameter_count))
    for i, j in zip(*np.tril_indices(parameter_count)):
        diagonal_step = unit_steps[i] + unit_steps[j]
        antidiagonal_step = unit_steps[i] - unit_steps[j]
        second_difference = (
            compute_log_likelihood(antidiagonal_step)
            + compute_log_likelihood(-antidiagonal_step)
            - compute_log_likelihood(diagonal_step)
            - compute_log_likelihood(-diagonal_step)
        )
        information[i, j] = information[j, i] = second_difference / (4 * step**2)
    if (
        not parameter_count
        or not np.isfinite(information).all()
        or np.linalg.eigvalsh(information)[0] <= 0
    ):
        return np.full((parameter_count, parameter_count), np.nan)
    jacobian = np.array(
        [
            (compute_coefficients(offset) - compute_coefficients(-offset)) / (2 * step)
            for offset in unit_steps
        ]
    )
    return jacobian.T @ np.linalg.inv(information) @ jacobian


def build_coefficient_table(
    term_names: list[str], estimates: Array, standard_errors: Array
) -> pd.DataFrame:
    p_values = 2 * stats.norm.sf(np.abs(estimates) / standard_errors)
    return pd.DataFrame(
        {
            "term": term_names,
            "estimate": estimates,
            "standard_error": standard_errors,
            "p_value": p_values,
        }
    )


def summarize_fit_criteria(fit: ArimaFit, std: float) -> dict[str, Any]:
    """Return the criteria in native units, for a series that was divided by `std` to be fitted."""
    rescaled_fit = replace(
        fit, log_likelihood=fit.log_likelihood - fit.observation_count * np.log(std)
    )
    return {
        "model": str(fit.orders),
        "n": fit.observation_count,
        "sigma2": fit.variance * std**2,
        "log_likelihood": rescaled_fit.log_likelihood,
        "aic": rescaled_fit.aic,
        "aicc": rescaled_fit.aicc,
        "bic": rescaled_fit.bic,
    }


def run_ljung_box_test(
    residuals: Array, lag_count: int, parameter_count: int = 0
) -> tuple[float, int, float]:
    """Return the Ljung-Box statistic, its degrees of freedom and its p-value."""
    observation_count = int((~np.isnan(residuals)).sum())
    terms = compute_autocorrelations(residuals, lag_count)[1:] ** 2 / (
        observation_count - np.arange(1, lag_count + 1)
    )
    statistic = float(observation_count * (observation_count + 2) * terms.sum())
    return (
        statistic,
        lag_count - parameter_count,
        float(stats.chi2.sf(statistic, lag_count - parameter_count)),
    )


def run_residual_tests(fit: ArimaFit, residuals: Array, period: int) -> pd.DataFrame:
    """Test `residuals` for autocorrelation, volatility clustering and normality."""
    observed = residuals[~np.isnan(residuals)]
    parameter_count = sum(fit.orders.parameter_counts)
    lag_count = int(min(max(10, 2 * min(period, 24), parameter_count + 3), len(observed) // 2))
    jarque_bera = stats.jarque_bera(observed)
    return pd.DataFrame(
        [
            make_test_row(
                f"Ljung-Box, {lag_count} lags",
                *run_ljung_box_test(residuals, lag_count, parameter_count),
                "some autocorrelation is left",
                "no autocorrelation found",
            ),
            make_test_row(
                f"Ljung-Box on squares, {lag_count} lags",
                *run_ljung_box_test(residuals**2, lag_count),
                "large errors come in spells",
                "steady variance",
            ),
            make_test_row(
                "Jarque-Bera",
                jarque_bera.statistic,
                2,
                jarque_bera.pvalue,
                "errors are not normal",
                "errors look normal",
            ),
        ]
    )
