"""Univariate ARIMA: estimation, order selection, and forecasts from many origins."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stationcast.numerics import arma_filter
from stationcast.numerics.arrays import Array

MAX_ORDER = 5
_ORDER_SEARCH_STEPS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (1, 1), (1, -1), (-1, 1))
_NO_REGRESSORS = np.empty((0, 0))


class ArimaOrders(NamedTuple):
    p: int
    d: int
    q: int
    P: int = 0
    D: int = 0
    Q: int = 0
    m: int = 1

    @property
    def parameter_counts(self) -> tuple[int, int, int, int]:
        return self.p, self.q, self.P, self.Q

    @property
    def order_array(self) -> Array:
        return np.array([*self.parameter_counts, self.m])

    @property
    def differencing_polynomial(self) -> Array:
        polynomial = np.ones(1)
        for lag in [1] * self.d + [self.m] * self.D:
            polynomial = np.convolve(polynomial, np.r_[1, np.zeros(lag - 1), -1])
        return polynomial

    def __str__(self) -> str:
        seasonal = f"({self.P},{self.D},{self.Q})[{self.m}]" if any(self[3:6]) else ""
        return f"ARIMA({self.p},{self.d},{self.q}){seasonal}"


class ArimaFilterState(NamedTuple):
    """The next forecasts and the flattened excess covariance, as defined in `arma_filter`."""

    forecasts: Array
    excess_covariance: Array


class ArimaFilterResult(NamedTuple):
    means: Array  # origin × lead
    variances: Array  # origin × lead
    standardized_innovations: Array  # each row's one-step error, over its standard deviation
    state: ArimaFilterState


@dataclass(frozen=True)
class ArimaFit:
    """A fitted model. `parameters` are partial autocorrelations, then regression coefficients."""

    orders: ArimaOrders
    parameters: Array
    variance: float
    log_likelihood: float
    observation_count: int

    @property
    def regression_coefficients(self) -> Array:
        return self.parameters[sum(self.orders.parameter_counts) :]

    @property
    def aic(self) -> float:
        return 2 * (len(self.parameters) + 1) - 2 * self.log_likelihood

    @property
    def aicc(self) -> float:
        parameter_count = len(self.parameters) + 1
        return self.aic + 2 * parameter_count * (parameter_count + 1) / max(
            self.observation_count - parameter_count - 1, 1e-3
        )

    @property
    def bic(self) -> float:
        return (
            float(np.log(self.observation_count)) * (len(self.parameters) + 1)
            - 2 * self.log_likelihood
        )

    def get_arma_coefficients(self) -> dict[str, float]:
        """Return the AR and MA coefficients, with R's names and signs."""
        coefficients: dict[str, float] = {}
        start_index = 0
        for name, order, sign in zip(
            ("ar", "ma", "sar", "sma"), self.orders.parameter_counts, (-1, 1, -1, 1)
        ):
            polynomial = arma_filter.build_lag_polynomial(self.parameters, start_index, order, 1)
            coefficients |= {f"{name}{lag}": sign * polynomial[lag] for lag in range(1, order + 1)}
            start_index += order
        return coefficients

    @cached_property
    def _state_space(self) -> tuple[Array, Array, Array]:
        return arma_filter.build_state_space(
            self.parameters, self.orders.order_array, self.orders.differencing_polynomial
        )

    @cached_property
    def _forecast_weight_cache(self) -> dict[bytes, tuple[Array, Array]]:
        return {}

    def _get_forecast_weights(self, leads: Array) -> tuple[Array, Array]:
        """Return the flat lead × state forecast weights, and each lead's steady-state variance."""
        if (key := leads.tobytes()) not in self._forecast_weight_cache:
            recursion, psi, _ = self._state_space
            state_size = len(psi)
            horizon = int(leads[-1])
            weights = np.eye(max(horizon, state_size), state_size)
            for lead in range(state_size, horizon):
                weights[lead] = recursion @ weights[lead - state_size : lead]
            variances = np.cumsum((weights @ psi) ** 2)
            self._forecast_weight_cache[key] = weights[leads - 1].ravel(), variances[leads - 1]
        return self._forecast_weight_cache[key]

    def predict(
        self, series: Array, state: ArimaFilterState | None, origins: Array, leads: Array
    ) -> ArimaFilterResult:
        """Forecast from all `origins` in one pass. `series` must have any regression subtracted."""
        recursion, psi, excess_covariance = self._state_space
        initial_state = state or ArimaFilterState(np.zeros(len(psi)), excess_covariance)
        if (
            initial_state.forecasts.shape != psi.shape
            or initial_state.excess_covariance.shape != excess_covariance.shape
        ):
            raise ValueError(
                f"state has {initial_state.forecasts.size} forecasts and "
                f"{initial_state.excess_covariance.size} covariances, but {self.orders} needs "
                f"{psi.size} and {excess_covariance.size}"
            )
        state = ArimaFilterState(
            initial_state.forecasts.copy(), initial_state.excess_covariance.copy()
        )
        forecast_weights, steady_variances = self._get_forecast_weights(leads)
        means = np.empty((len(origins), len(leads)))
        innovations = np.empty(len(series))
        excess_variances = np.empty_like(means)
        arma_filter.run_filter(
            np.array(series, float), recursion, psi, state.forecasts, state.excess_covariance,
            np.array(origins, np.int64), forecast_weights, means.ravel(), excess_variances.ravel(),
            innovations,
        )  # fmt: skip
        variances = self.variance * (steady_variances + np.maximum(excess_variances, 0))
        return ArimaFilterResult(means, variances, innovations / self.variance**0.5, state)


def compute_log_likelihood(sum_of_squares: float, observation_count: int) -> float:
    """Return the exact Gaussian log-likelihood, from the scaled innovations' sum of squares."""
    return float(
        -observation_count
        / 2
        * (np.log(2 * np.pi * max(sum_of_squares, 1e-300) / max(observation_count, 1)) + 1)
    )


def _adapt_initial_parameters(neighbour: ArimaFit, orders: ArimaOrders) -> Array:
    """Return the parameters of `neighbour`, truncated or zero-padded to match `orders`."""
    parameters = np.zeros(sum(orders.parameter_counts) + len(neighbour.regression_coefficients))
    source_index = 0
    target_index = 0
    for old_count, new_count in zip(neighbour.orders.parameter_counts, orders.parameter_counts):
        shared_count = min(old_count, new_count)
        parameters[target_index : target_index + shared_count] = neighbour.parameters[
            source_index : source_index + shared_count
        ]
        source_index = source_index + old_count
        target_index = target_index + new_count
    parameters[target_index:] = neighbour.regression_coefficients
    return parameters


def _fit_regression_coefficients(series: Array, regressors: Array, orders: ArimaOrders) -> Array:
    """Regress the differenced series on the differenced regressors by least squares."""
    if not regressors.size:
        return np.empty(0)
    columns = np.array(
        [
            np.convolve(column, orders.differencing_polynomial, "valid")
            for column in (series, *regressors)
        ]
    )
    columns = columns[:, ~np.isnan(columns[0])]
    return np.linalg.lstsq(columns[1:].T, columns[0])[0]


def optimize_parameters(
    series: Array,
    orders: ArimaOrders,
    initial_parameters: Array,
    regressors: Array = _NO_REGRESSORS,
    tolerance: float = 1e-2,
    max_iterations: int = 30,
) -> ArimaFit:
    """Find the nearest local maximum of the exact likelihood. `regressors` is regressor × time."""
    ar_limit = arma_filter.MAX_AR_PARTIAL_AUTOCORRELATION
    ma_limit = 1.0
    limits = np.repeat(
        [ar_limit, ma_limit, ar_limit, ma_limit, np.inf],
        [*orders.parameter_counts, len(regressors)],
    )
    parameters = np.array(initial_parameters, float)
    sum_of_squares, variance, observation_count = arma_filter.maximize_likelihood(
        parameters, limits, series, regressors.ravel(), orders.order_array,
        orders.differencing_polynomial, tolerance, max_iterations,
    )  # fmt: skip
    log_likelihood = (
        compute_log_likelihood(sum_of_squares, observation_count)
        if np.isfinite(sum_of_squares) and sum_of_squares > 0
        else -np.inf
    )
    return ArimaFit(orders, parameters, max(variance, 1e-12), log_likelihood, observation_count)


def refit_without_rows(
    arima_fit: ArimaFit, series: Array, excluded_mask: Array, regressors: Array = _NO_REGRESSORS
) -> ArimaFit:
    """Remove the influence of the rows in `excluded_mask`, by one Gauss-Newton step."""
    masked_series = np.where(excluded_mask, np.nan, series)
    refitted = optimize_parameters(
        masked_series, arima_fit.orders, arima_fit.parameters, regressors, max_iterations=1
    )
    return refitted if refitted.observation_count > 10 else arima_fit


def _make_initial_parameters(series: Array, regressors: Array, orders: ArimaOrders) -> list[Array]:
    """Return starting points: short memory, and long memory that an MA term nearly cancels."""
    coefficients = _fit_regression_coefficients(series, regressors, orders)
    short_memory, long_memory = np.zeros((2, sum(orders.parameter_counts)))
    short_memory[: min(orders.p, 1)] = 0.5
    if orders.Q and orders.D:
        short_memory[-orders.Q] = long_memory[-orders.Q] = 0.8
    if not (orders.p and orders.q):
        return [np.r_[short_memory, coefficients]]
    long_memory[0], long_memory[orders.p] = 0.95, 0.7
    return [np.r_[short_memory, coefficients], np.r_[long_memory, coefficients]]


def fit_arima(series: Array, orders: ArimaOrders, regressors: Array = _NO_REGRESSORS) -> ArimaFit:
    """Estimate a model of the given `orders` by exact maximum likelihood."""
    series = np.array(series, float)
    starting_points = _make_initial_parameters(series, regressors, orders)
    coarse_fit = min(
        (optimize_parameters(series, orders, start, regressors, 0.1) for start in starting_points),
        key=lambda fit: fit.aic,
    )
    return optimize_parameters(
        series, orders, coarse_fit.parameters, regressors, tolerance=1e-5, max_iterations=200
    )


def _compute_offset_penalty(arima_fit: ArimaFit, offset: float) -> float:
    """Return the deviance that a constant `offset` in the series would add."""
    if not offset or arima_fit.orders.d + arima_fit.orders.D:
        return 0.0
    # A lag polynomial's sum is the product of one minus each partial autocorrelation.
    powers = np.repeat([1, -1, 1, -1], arima_fit.orders.parameter_counts)
    gain = np.prod(np.maximum(1 - arima_fit.parameters[: len(powers)], 1e-9) ** powers)
    return float(arima_fit.observation_count * np.log1p((offset * gain) ** 2 / arima_fit.variance))


def search_orders(
    series: Array,
    base_orders: ArimaOrders,
    regressors: Array = _NO_REGRESSORS,
    criterion: str = "aicc",
    mean_offset: float = 0.0,
    max_observation_count: int | None = None,
) -> ArimaFit:
    """Choose p and q stepwise, starting each candidate from its neighbour's parameters.

    The other orders come from `base_orders`. The latest `max_observation_count` observations choose
    the orders, and all observations estimate the coefficients.

    Training anomalies sum to zero, which later anomalies will not. A model can exploit that with a
    root on the boundary, and then forecast badly. So `criterion` is increased by the deviance that
    an offset of `mean_offset` would add.
    """
    series = np.array(series, float)
    observed_indices = np.flatnonzero(~np.isnan(series))
    if max_observation_count and len(observed_indices) > max_observation_count:
        latest_rows = np.s_[..., observed_indices[-max_observation_count] :]
        fit = search_orders(
            series[latest_rows], base_orders, regressors[latest_rows], criterion, mean_offset
        )
        return optimize_parameters(series, fit.orders, fit.parameters, regressors, tolerance=1e-3)
    max_order = min(MAX_ORDER, len(observed_indices) // 15)
    fits: dict[ArimaOrders, tuple[float, ArimaFit]] = {}

    def register_fit(fit: ArimaFit) -> float:
        score = getattr(fit, criterion) + _compute_offset_penalty(fit, mean_offset)
        if fit.orders not in fits or score < fits[fit.orders][0]:
            fits[fit.orders] = score, fit
        return float(score)

    def get_best_fit() -> tuple[float, ArimaFit]:
        return min(fits.values(), key=lambda scored_fit: scored_fit[0])

    for p, q in ((0, 0), (1, 0), (2, 1), (2, 2)):
        orders = base_orders._replace(p=p, q=q)
        for start in (
            _make_initial_parameters(series, regressors, orders) if max(p, q) <= max_order else ()
        ):
            register_fit(optimize_parameters(series, orders, start, regressors, 0.1))
    current_fit = None
    while current_fit is not get_best_fit()[1]:
        score, current_fit = get_best_fit()
        for p_step, q_step in _ORDER_SEARCH_STEPS:
            orders = base_orders._replace(
                p=current_fit.orders.p + p_step, q=current_fit.orders.q + q_step
            )
            if orders not in fits and 0 <= orders.p <= max_order and 0 <= orders.q <= max_order:
                start = _adapt_initial_parameters(current_fit, orders)
                if (
                    register_fit(
                        optimize_parameters(
                            series, orders, start, regressors, 0.1, max_iterations=12
                        )
                    )
                    < score - 2
                ):
                    break
    register_fit(
        optimize_parameters(
            series,
            get_best_fit()[1].orders,
            get_best_fit()[1].parameters,
            regressors,
            tolerance=1e-3,
        )
    )
    return get_best_fit()[1]
