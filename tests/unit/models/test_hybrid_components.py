"""The hybrid's features, linear corrections and stacking, each tested directly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stationcast.data.grid import DAY
from stationcast.models.hybrid.lag_features import LagFilters
from stationcast.models.hybrid.linear_correction import FeatureMatrix, fit_direct_ridge
from stationcast.models.hybrid.neighbours import RegionalAnomalies
from stationcast.models.hybrid.stacking import fit_stacking_weights
from stationcast.models.lead_interpolation import (
    MAX_ANCHOR_COUNT,
    build_lead_interpolation_matrix,
    select_anchor_leads,
)
from stationcast.models.lstm.recurrent import add_imputation_variance
from stationcast.numerics.folds import make_folds


def test_stacking_gives_zero_weight_to_useless_correction():
    rng = np.random.default_rng(0)
    residuals, noise = rng.normal(size=(2, 1, 2000, 1, 2))
    terms = np.stack(
        [0.3 * noise[..., 0] - 0.1 * residuals[..., 0], residuals[..., 1] + noise[..., 1]], -1
    )
    weights = fit_stacking_weights(terms[..., None], residuals, np.arange(2000) // 500)
    assert_allclose(weights[0, :, 0], [0, 0.5], atol=0.05)


@pytest.mark.parametrize("horizon", [1, 12, 13, 168])
def test_lead_interpolation_reproduces_linear_function(horizon):
    anchor_leads = select_anchor_leads(horizon)
    assert len(anchor_leads) <= MAX_ANCHOR_COUNT
    interpolated = build_lead_interpolation_matrix(anchor_leads) @ np.array(anchor_leads)
    assert_allclose(interpolated, np.arange(1, horizon + 1))


def test_lag_features_are_equal_when_computed_in_two_batches():
    values = np.random.default_rng(0).normal(size=(60, 2))
    filters = LagFilters.from_step(DAY // 24, has_daily_cycle=True)
    expected = filters.compute_features(values, None)
    state = filters.compute_features(values[:25], None).state
    actual = filters.compute_features(values[25:], state)
    for name in ("lagged_values", "moving_averages", "diurnal_components"):
        assert_allclose(getattr(actual, name), getattr(expected, name)[25:], atol=1e-6)


def test_direct_ridge_recovers_signal_and_shrinks_noise():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1000, 3)).astype("f4")
    targets = rng.normal(0, 0.3, (1000, 1, 2)).astype("f4")
    targets[:, 0, 0] += 2 * features[:, 0]
    usable_mask = np.ones(1000, bool)
    coefficients, out_of_fold = fit_direct_ridge(
        FeatureMatrix(features, np.ones(3)), targets, usable_mask, make_folds(usable_mask, 1)
    )
    assert_allclose(coefficients, [[2, 0], [0, 0], [0, 0]], atol=0.04)
    assert (targets - out_of_fold).std() == pytest.approx(0.3, abs=0.02)


def test_innovations_are_zero_for_own_and_missing_cells():
    values = np.array([[1.0, 2.0], [3.0, np.nan]])[..., None]  # station × time × channel
    innovations = RegionalAnomalies(values).compute_innovations(0, values[0], np.array([[0, 0.5]]))
    assert_allclose(innovations, [[0, 2.5], [0, 0]])


def test_imputation_widens_scale_up_to_climatology():
    rmse = np.array([[0.6]])
    scale = add_imputation_variance(np.full((2, 1, 1), 0.6), rmse, np.array([[0.0], [1.0]]))
    assert_allclose(scale.ravel(), [0.6, 1])
