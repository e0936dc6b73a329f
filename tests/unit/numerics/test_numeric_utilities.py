"""Cross-validation folds, quantile interpolation and decayed sums."""

import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import logistic

from stationcast.numerics.folds import FOLD_COUNT, make_folds
from stationcast.numerics.quantiles import QUANTILE_LEVELS, compute_pit, interpolate_quantiles
from stationcast.numerics.smoothers import compute_decayed_sums


def test_folds_are_balanced_and_share_no_targets_with_training_origins():
    folds = make_folds(np.ones(1000, bool), horizon=5)
    assert np.bincount(folds.fold_ids).tolist() == [1000 // FOLD_COUNT] * FOLD_COUNT
    training_origins = np.flatnonzero(folds.get_training_origin_mask(1))
    validation_origins = np.flatnonzero(folds.fold_ids == 1)
    assert np.abs(training_origins[:, None] - validation_origins).min() == 6


def test_pit_inverts_quantiles_of_logistic_with_point_mass():
    levels = np.array([0.1, 0.35, 0.62, 0.97])
    quantile_values = np.tile(logistic.ppf(QUANTILE_LEVELS, loc=10), (len(levels), 1))
    nonzero_probability = np.full(len(levels), 0.7)
    quantiles = interpolate_quantiles(quantile_values, nonzero_probability, levels)[0]
    assert_allclose(quantiles, [0, *logistic.ppf((levels[1:] - 0.3) / 0.7, loc=10)])
    pit = compute_pit(quantile_values, nonzero_probability, quantiles, np.full(len(levels), 1 / 3))
    assert_allclose(pit, levels)


def test_decayed_sums_skip_nan_and_resume_from_state():
    values = np.array([[4], [np.nan], [2.0]])
    sums, _ = compute_decayed_sums(values, 0.5, np.zeros((2, 1)))
    assert_allclose(sums[..., 0], [[4, 2, 3], [1, 0.5, 1.25]])
    _, state = compute_decayed_sums(values[:2], 0.5, np.zeros((2, 1)))
    assert_allclose(compute_decayed_sums(values[2:], 0.5, state)[0], sums[:, 2:])
