"""The ridge solvers, against least squares on augmented rows and against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

from stationcast.numerics.folds import FOLD_COUNT
from stationcast.numerics.ridge import (
    RidgePath,
    expit,
    fit_gamma_regression_cv,
    fit_logistic_cv,
    fit_ridge_cv,
    solve_ridge,
)


@pytest.fixture
def regression():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(60), rng.normal(size=(60, 3))])
    return x, x @ rng.normal(size=(4, 2)) + rng.normal(size=(60, 2))


def solve_augmented_least_squares(x, y, penalty, prior_mean):
    prior_rows = np.diag(np.sqrt(penalty))
    return np.linalg.lstsq(np.vstack([x, prior_rows]), np.vstack([y, prior_rows @ prior_mean]))[0]


def test_batched_ridge_with_prior_mean_matches_augmented_least_squares(regression):
    x, y = regression
    penalties = np.array([[0, 1, 10, 100.0], [5, 5, 0, 1e4]])
    prior_mean = np.arange(8.0).reshape(4, 2)
    expected = [solve_augmented_least_squares(x, y, penalty, prior_mean) for penalty in penalties]
    assert_allclose(solve_ridge(x.T @ x, x.T @ y, penalties, prior_mean), expected)


def test_ridge_path_matches_separate_solves(regression):
    x, y = regression
    gram, cross = x[:40].T @ x[:40], x[:40].T @ y[:40]
    penalties = np.array([0.1, 30])
    expected = np.array([solve_ridge(gram, cross, penalty) for penalty in penalties])
    path = RidgePath.from_moments(gram, cross, penalties)
    assert_allclose(path.average_coefficients(np.full((2, 2), 0.5)), expected.mean(axis=0))
    errors = path.compute_errors(x[40:].T @ x[40:], x[40:].T @ y[40:]) + (y[40:] ** 2).sum(axis=0)
    assert_allclose(errors, ((y[40:] - x[40:] @ expected) ** 2).sum(axis=1))


@pytest.mark.parametrize("missing_count", [0, 15])
def test_fold_coefficients_omit_the_fold_and_missing_values(regression, missing_count):
    x, y = regression
    y[:missing_count, 1] = np.nan
    fold_ids = np.arange(len(x)) % FOLD_COUNT
    penalty = np.array([0, 1, 2, 3.0])
    fit = fit_ridge_cv(x, y, fold_ids, penalty, strengths=np.array([0.1]))
    is_observed = ~np.isnan(y[:, 1])
    is_used = is_observed & (fold_ids != 2)
    expected = solve_augmented_least_squares(
        x[is_used], y[is_used, 1:], 0.1 * is_observed.sum() * penalty, np.zeros((4, 1))
    )
    assert_allclose(fit.fold_coefficients[2, :, 1:], expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("base_rate", [0.3, 0.03, 0.01])
def test_logistic_regression_matches_statsmodels_with_a_rare_strong_predictor(seed, base_rate):
    rng = np.random.default_rng(seed)
    is_raining = rng.random(20_000) < base_rate
    x = np.column_stack([np.ones(len(is_raining)), is_raining, rng.normal(size=len(is_raining))])
    is_wet = rng.random(len(x)) < np.where(is_raining, 0.8, base_rate)
    fold_ids = np.arange(len(x)) % FOLD_COUNT
    coefficients = fit_logistic_cv(x, is_wet, fold_ids, np.array([0, 0.01, 0.01]))
    expected = sm.Logit(is_wet, x).fit(disp=False, method="bfgs", maxiter=500).predict()
    assert expit(x @ coefficients) == pytest.approx(expected, abs=0.02)


def test_gamma_regression_recovers_its_coefficients():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(5000), rng.normal(size=5000)])
    y = rng.exponential(np.exp(x @ [1.5, 0.4]))
    fold_ids = np.arange(len(x)) % FOLD_COUNT
    coefficients = fit_gamma_regression_cv(x, y, fold_ids, np.array([0, 1.0]))
    assert_allclose(coefficients, [1.5, 0.4], atol=0.05)
