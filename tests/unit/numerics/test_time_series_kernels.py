"""The ARIMA, unit-root and VAR numerics, against statsmodels and known processes."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from statsmodels.tsa.api import VARMAX
from statsmodels.tsa.statespace.sarimax import SARIMAX
from statsmodels.tsa.stattools import adfuller
from synthetic_data import (
    simulate_ar1,
)

from stationcast.numerics.arima import ArimaOrders, optimize_parameters, search_orders
from stationcast.numerics.folds import FOLD_COUNT, make_folds
from stationcast.numerics.unit_root import compute_adf_statistic, estimate_differencing_order
from stationcast.numerics.var_filter import VarProcess


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.tuples(*(st.integers(0, max_order) for max_order in (3, 1, 2, 1, 1, 1))),
    st.integers(0, 1000),
)
def test_arima_forecasts_agree_with_statsmodels_for_any_parameters(orders, seed):
    rng = np.random.default_rng(seed)
    orders = ArimaOrders(*orders, 4)
    series = simulate_ar1(rng, 120, 0.5)
    series[20:][rng.random(100) < 0.15] = np.nan
    fit = optimize_parameters(
        series, orders, rng.uniform(-0.8, 0.8, sum(orders.parameter_counts)), max_iterations=0
    )
    oracle = SARIMAX(series, order=orders[:3], seasonal_order=orders[3:], use_exact_diffuse=True)
    filtered = oracle.filter([*fit.get_arma_coefficients().values(), fit.variance])
    actual = fit.predict(series, None, np.array([119]), np.arange(1, 10))
    expected = filtered.get_forecast(9)
    assert_allclose(actual.means[0], expected.predicted_mean, atol=1e-3)
    assert_allclose(actual.variances[0], expected.var_pred_mean, rtol=1e-3)
    assert fit.log_likelihood == pytest.approx(
        filtered.llf_obs[filtered.nobs_diffuse :].sum(), abs=1e-2
    )


def test_order_search_recovers_known_process():
    series = lfilter([1, 0.5], [1, -1.1, 0.4], np.random.default_rng(1).normal(size=4000))
    fit = search_orders(series, ArimaOrders(0, 0, 0), criterion="bic")
    assert fit.get_arma_coefficients() == pytest.approx(
        {"ar1": 1.1, "ar2": -0.4, "ma1": 0.5}, abs=0.05
    )


@pytest.mark.parametrize("seed", range(4))
def test_arima_fits_are_stationary_and_invertible_near_unit_root(seed):
    noise = np.random.default_rng(seed).normal(size=400)
    for series in (np.cumsum(noise), np.diff(noise)):
        terms = search_orders(series, ArimaOrders(0, 0, 0)).get_arma_coefficients()
        for name, sign in (("ar", -1), ("ma", 1)):
            lags = [sign * value for term, value in terms.items() if term.startswith(name)]
            assert np.abs(np.roots([1, *lags])).max(initial=0) <= 1 + 1e-6


def test_adf_agrees_with_statsmodels_and_selects_differencing_order():
    series = simulate_ar1(np.random.default_rng(0), 500, 0.8)
    for trend, regression in ((False, "c"), (True, "ct")):
        oracle = adfuller(series, 4, regression, autolag=None)[0]
        assert compute_adf_statistic(series, 4, trend) == pytest.approx(oracle)
    integrated = (series, series.cumsum(), series.cumsum().cumsum())
    assert list(map(estimate_differencing_order, integrated)) == [0, 1, 2]


def test_var_filter_agrees_with_statsmodels_across_gaps():
    coefficients = np.array([[0.5, 0.2, -0.1, 0.1], [-0.3, 0.6, 0.2, 0]])
    noise_covariance = np.array([[1, 0.6], [0.6, 2]])
    rng = np.random.default_rng(0)
    series = rng.normal(size=(80, 2))
    series[2:][rng.random((78, 2)) < 0.35] = np.nan
    parameters = np.r_[
        coefficients.ravel(), np.linalg.cholesky(noise_covariance)[np.tril_indices(2)]
    ]
    oracle = VARMAX(series, order=(2, 0), trend="n").filter(parameters)
    actual = VarProcess(coefficients, noise_covariance).run_filter(series)
    assert_allclose(actual.imputed, oracle.filtered_state[:2].T, atol=1e-8)
    assert_allclose(
        actual.imputation_variance, np.diagonal(oracle.filtered_state_cov)[:, :2], atol=1e-8
    )


@pytest.mark.parametrize("horizon", [1, 7, 48])
def test_training_origins_are_over_one_horizon_from_validation_fold(horizon):
    folds = make_folds(np.ones(3000, bool), horizon)
    for fold in range(FOLD_COUNT):
        validation_rows = np.flatnonzero(folds.fold_ids == fold)
        training_rows = np.flatnonzero(folds.get_training_origin_mask(fold))
        assert np.abs(validation_rows[:, None] - training_rows).min() > horizon
        assert len(validation_rows) == pytest.approx(750, abs=5) and len(training_rows) > 1500
