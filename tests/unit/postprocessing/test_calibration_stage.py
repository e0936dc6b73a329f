"""The calibration driver, the error ranks and the coverage controller, without a model."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.data.grid import DAY, Grid
from stationcast.models.base import ForecastSpec, ValidationSplit
from stationcast.numerics.folds import make_folds
from stationcast.numerics.quantiles import QUANTILE_LEVELS
from stationcast.postprocessing.adaptive_coverage import CoverageController
from stationcast.postprocessing.calibrator import StationLocationScale
from stationcast.postprocessing.distributions import (
    MIN_SAMPLE_COUNT,
    CircularDistribution,
    HurdleModel,
    NwpHurdleModel,
    QuantileRegression,
)
from stationcast.postprocessing.fit_calibrator import fit_calibrator, fit_distributions
from stationcast.postprocessing.location_scale import compute_observation_ages
from stationcast.postprocessing.schaake_ranks import PATH_COUNT, compute_error_ranks
from stationcast.preprocessing.standardization import fit_anomaly_transformer

ROW_COUNT = 1500
ORIGINS = np.arange(ROW_COUNT - 1)
VALIDATION = ValidationSplit(make_folds(np.ones(ROW_COUNT, bool), horizon=1), ORIGINS)
SPEC = ForecastSpec(
    horizon=1,
    station_count=1,
    channel_names=("temperature", "rain", "wind_direction", "wind_direction"),
    target_channels=np.arange(4),
    intermittent_mask=np.arange(4) == 1,
    has_yearly_cycle=True,
    has_daily_cycle=False,
)
# A climatological forecast whose scale is a third of the true one.
OVERCONFIDENT_FORECAST = StationLocationScale(
    *(np.full((len(ORIGINS), 1, 4), value) for value in (0.0, 1 / 3, 0.0, 1.0)),
    observation_ages=np.zeros((len(ORIGINS), 3), int),
)


@pytest.fixture(scope="module")
def observations():
    return sc.read(make_weather_table(ROW_COUNT)[["time", "temperature", "rain", "wind_direction"]])


def calibrate_station(observations, is_gaussian=False):
    transformer, fold_coefficients = fit_anomaly_transformer(
        observations.variables, observations.values[0], observations.grid, np.arange(ROW_COUNT),
        VALIDATION.folds.fold_ids, (2, 0), plain=False,
    )  # fmt: skip
    return fit_calibrator(
        SPEC, transformer, observations, VALIDATION, OVERCONFIDENT_FORECAST, fold_coefficients,
        np.ones(3), has_fixed_location=False, is_gaussian=is_gaussian,
        uses_precipitation_prior=False,
    )  # fmt: skip


def predict_next_day(calibrator, observations):
    phases = observations.grid.compute_phases(ORIGINS[:, None] + 1)
    return calibrator.predict_marginals(phases, OVERCONFIDENT_FORECAST)


@pytest.fixture(scope="module")
def calibrator(observations):
    return calibrate_station(observations)


@pytest.mark.parametrize(("is_gaussian", "expected"), [(False, 0.8), (True, 0.33)])
def test_calibration_restores_coverage_unless_gaussian(observations, is_gaussian, expected):
    marginals = predict_next_day(calibrate_station(observations, is_gaussian), observations)
    low, high = marginals.quantile_values[:, 0, 0, np.isin(QUANTILE_LEVELS, [0.1, 0.9])].T
    observed = observations.values[0, 1:, 0]
    assert ((low < observed) & (observed < high)).mean() == pytest.approx(expected, abs=0.04)


def test_distribution_class_follows_transform_type(calibrator, observations):
    expected = [QuantileRegression, HurdleModel, CircularDistribution]
    assert list(map(type, calibrator.distributions)) == expected
    wet_probability = predict_next_day(calibrator, observations).nonzero_probability[..., 1]
    wet_fraction = (observations.values[0, :, 1] > 0).mean()
    assert wet_probability.mean() == pytest.approx(wet_fraction, abs=0.02)


@pytest.mark.parametrize(
    ("sample_count", "keeps_prior"), [(MIN_SAMPLE_COUNT - 1, True), (300, False)]
)
def test_prior_is_kept_only_with_too_few_samples(
    calibrator, observations, sample_count, keeps_prior
):
    temperature, _, direction = calibrator.distributions
    priors = (temperature.to_logistic_prior(), NwpHurdleModel.from_prior(1, 1), direction)
    location = OVERCONFIDENT_FORECAST.location.copy()
    location[sample_count:] = np.nan
    fitted = fit_distributions(
        replace(calibrator, distributions=priors), observations, VALIDATION,
        OVERCONFIDENT_FORECAST._replace(location=location), np.ones(3),
    )  # fmt: skip
    for distribution, prior in zip(fitted.distributions, priors, strict=True):
        assert type(distribution) is type(prior)
        assert (distribution is prior) == keeps_prior


def test_error_ranks_are_permutations_of_the_paths(calibrator, observations):
    ranks = compute_error_ranks(calibrator, SPEC, observations, ORIGINS, OVERCONFIDENT_FORECAST)
    assert (np.sort(ranks, axis=0) == np.arange(PATH_COUNT)[:, None, None]).all()


@pytest.mark.parametrize(("error_std", "expected_scale"), [(0.7, 0.7), (1, 1), (2, 2)])
def test_interval_scale_converges_to_error_std(error_std, expected_scale):
    grid = Grid(0, DAY, 2000)
    controller = CoverageController.from_grid(grid, horizon=1, prior_weight=np.ones((1, 1)))
    origins = controller.select_monitored_origins(grid, last_training_row=0)
    intervals = np.tile([-1.2816, 1.2816], (len(origins), 1, 1, 1, 1))
    observed = np.random.default_rng(0).normal(0, error_std, (grid.length, 1, 1))
    scales, state = controller.compute_interval_scales(
        controller.make_initial_state(), origins, intervals, observed, origins
    )
    assert_allclose(scales[200:].mean(), expected_scale, rtol=0.15)
    assert state.origins.tolist() == [-1]


def test_observation_ages_continue_from_initial_ages():
    values = np.array([np.nan, np.nan, 1, np.nan, 2]).reshape(1, -1, 1)
    assert_array_equal(compute_observation_ages(values, 3).ravel(), [4, 5, 0, 1, 0])
