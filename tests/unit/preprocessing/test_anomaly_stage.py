"""Transforms, harmonic and adaptive climatologies, and seasonal coverage."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.data.grid import DAY, Grid
from stationcast.models.base import ForecastSpec
from stationcast.numerics.folds import make_folds
from stationcast.preprocessing.anomalies import compute_anomalies
from stationcast.preprocessing.climatology import fit_climatology
from stationcast.preprocessing.config import ClimatologyConfig
from stationcast.preprocessing.seasonal_coverage import compute_seasonal_coverage
from stationcast.preprocessing.standardization import compute_harmonic_counts

CONFIG = ClimatologyConfig(
    yearly_harmonic_count=None,
    daily_harmonic_count=None,
    is_plain=False,
    is_centered=True,
    is_adaptive=True,
    uses_drift=True,
)


def fit_station(observations, config=CONFIG):
    folds = make_folds(np.ones(observations.grid.length, bool), horizon=3)
    return fit_climatology(config, folds.fold_ids, observations)


@pytest.fixture(scope="module")
def observations():
    return sc.read(make_weather_table(1200))


def test_anomalies_have_zero_mean_unit_variance_and_no_season(observations):
    transformer = fit_station(observations).transformer
    anomalies, _ = transformer.standardize_values(observations.values[0], observations.grid)
    assert_allclose(anomalies.mean(axis=0), 0, atol=0.05)
    assert_allclose(anomalies.std(axis=0), 1, atol=0.02)
    season = np.cos(2 * np.pi * observations.grid.compute_phases()[:, 0])
    assert abs(np.corrcoef(anomalies[:, 0], season)[0, 1]) < 0.1


def test_standardization_is_invertible_for_each_transform_type(observations):
    transformer = fit_station(observations).transformer
    assert {"smooth", "skewed", "intermittent", "circular"} <= set(transformer.transform_types)
    values = observations.values[0]
    anomalies, _ = transformer.standardize_values(values, observations.grid)
    for variable_index, channels in enumerate(transformer.channel_indices):
        restored = transformer.invert_standardization(
            variable_index, anomalies[:, channels], observations.grid.compute_phases()
        )
        errors = restored - values[:, variable_index]
        assert_allclose((errors + 180) % 360 - 180, 0, atol=1e-3)


def test_plain_uncentered_config_only_scales(observations):
    config = replace(
        CONFIG, yearly_harmonic_count=0, is_plain=True, is_centered=False, is_adaptive=False
    )
    fitted = fit_station(observations, config)
    values = observations.values[0]
    anomalies, stds = fitted.transformer.standardize_values(values, observations.grid)
    assert fitted.adaptive_climatology is None
    assert_allclose(anomalies * stds, values, rtol=1e-6)


def test_adaptive_mean_follows_level_shift_and_resumes_from_state():
    table = make_weather_table(260)[["time", "pressure"]]
    table.loc[150:, "pressure"] += 8
    observations = sc.read(table)
    fitted = fit_station(observations.cut(0, 150))
    spec = ForecastSpec(1, 1, ("pressure",), np.array([0]), np.array([False]), False, False)

    def filter_rows(start, stop, states=()):
        return compute_anomalies(
            spec, [fitted.transformer], [fitted.adaptive_climatology],
            observations.cut(start, stop), states, np.array([stop - start - 1]),
        )  # fmt: skip

    before = filter_rows(0, 150)
    resumed = filter_rows(150, 260, before.states)
    shift = resumed.adjustment.mean_shift - before.adjustment.mean_shift
    assert shift.item() == pytest.approx(8, abs=3)
    expected = filter_rows(0, 260).model_input.values[:, 150:]
    assert_allclose(resumed.model_input.values, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("step_seconds", "day_count", "expected"),
    [(3600, 1, (0, 0)), (3600, 30, (0, 6)), (DAY, 400, (2, 0)), (DAY, 800, (4, 0))],
)
def test_harmonic_counts_depend_on_step_and_duration(step_seconds, day_count, expected):
    grid = Grid(0, step_seconds, day_count * DAY // step_seconds)
    assert compute_harmonic_counts(grid, np.ones(grid.length, bool)) == expected


def test_prior_weight_is_high_for_short_or_summer_only_records():
    grid = Grid(0, DAY, 1100)
    values = np.zeros((grid.length, 3))
    values[200:, 1] = np.nan
    values[np.abs(grid.compute_phases()[:, 0] - 0.5) > 0.12, 2] = np.nan
    coverage = compute_seasonal_coverage(values, grid)
    assert coverage.has_missing_seasons.tolist() == [False, True, True]
    assert_allclose(coverage.prior_weight, [0, 1, 0.58], atol=0.01)
