"""The multi-model mean, and the blend after the NWP horizon."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stationcast.numerics.cycles import Harmonics
from stationcast.postprocessing.location_scale import LocationScaleForecast
from stationcast.postprocessing.mos.horizon_blend import blend_after_nwp_horizon
from stationcast.postprocessing.mos.multimodel_mean import (
    MultiModelCombiner,
    fit_multimodel_combiner,
    fit_source_weights,
)


def test_combiner_removes_diurnal_bias_of_additive_channels_only():
    phases = np.column_stack([np.zeros(2400), np.arange(2400) % 24 / 24])
    bias = 3 + np.cos(2 * np.pi * phases[:, 1])
    errors = np.tile(bias[:, None], (1, 1, 2))
    combiner = fit_multimodel_combiner(
        Harmonics(0, 1), [errors], phases, np.array([True, False]), rows_per_day=24
    )
    corrected = combiner.correct_bias(0, np.zeros_like(errors), phases)[0]
    assert_allclose(corrected, np.column_stack([bias, 0 * bias]), atol=0.05)


def test_weights_favor_accurate_recent_and_available_sources():
    prior = MultiModelCombiner.from_prior(station_count=1, channel_count=1)
    errors = np.random.default_rng(0).normal(size=(2, 500, 1)) * [[[1]], [[1.5]]]
    fitted = fit_source_weights(prior, errors, np.zeros((2, 500)), training_days=100)

    def get_first_weight(combiner, run_age_days=(0, 0), is_available=(True, True)):
        weights = combiner.compute_weights(
            np.reshape(run_age_days, (2, 1)).astype(float), np.reshape(is_available, (2, 1, 1))
        )
        return weights[0].item()

    assert get_first_weight(prior) == 0.5
    assert get_first_weight(prior, run_age_days=(0, 1)) == pytest.approx(1 / 1.65)
    assert get_first_weight(fitted) > 0.75
    assert get_first_weight(fitted, is_available=(False, True)) == 0


def make_forecast(locations, scale):
    location = np.reshape(locations, (1, 1, -1, 1)).astype(float)
    ones = np.ones_like(location)
    return LocationScaleForecast(location, scale * ones, None, 0 * ones, ones, ones, ones[:, :, 0])


def test_last_guided_increment_decays_by_autocorrelation():
    unguided = make_forecast([1, 1, 1, 1], scale=1)
    autocorrelation = 0.5 ** np.arange(1, 5).reshape(1, -1, 1)
    guided = make_forecast([9, 5, np.nan, np.nan], scale=0.6)
    blended = blend_after_nwp_horizon(unguided, guided, autocorrelation)
    assert_allclose(blended.location.ravel(), [1, 1, 3, 2])
    assert_allclose(blended.scale.ravel() ** 2, [1, 1, 0.84, 0.96])
    assert blend_after_nwp_horizon(unguided, unguided, autocorrelation) is None
