"""The dynamic linear model's Kalman filter, against that of statsmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

from stationcast.numerics.dynamic_linear_model import DynamicLinearModel


@pytest.mark.parametrize("seed", range(3))
def test_filter_matches_statsmodels(seed):
    generator = np.random.default_rng(seed)
    design = generator.normal(size=(60, 4))
    series = generator.normal(size=60)
    series[generator.random(60) < 0.2] = np.nan
    decays = np.array([1, 0.9, 0.5, 0.99])
    variances = generator.random(4) + 0.1
    prior_means = np.ones(4)
    model = DynamicLinearModel(
        decays, decays > 0.95, variances[None], np.array([0.3]), prior_means[None]
    )
    result = model.run_filter(series[:, None], design, None, np.arange(60))

    oracle = KalmanFilter(k_endog=1, k_states=4)
    oracle.bind(series[:, None].copy())
    oracle["design"] = design.T[None]
    oracle["obs_cov"] = [[0.3]]
    oracle["transition"] = np.diag(decays)
    oracle["selection"] = np.eye(4)
    oracle["state_cov"] = np.diag(variances * (1 - decays**2))
    oracle.initialize_known(decays * prior_means, np.diag(variances))
    states = oracle.filter().filtered_state.T
    assert_allclose(result.coefficients[:, 0], states, atol=1e-9)
    assert_allclose(
        result.persistent_component[:, 0], (states * design)[:, [0, 3]].sum(axis=1), atol=1e-9
    )
