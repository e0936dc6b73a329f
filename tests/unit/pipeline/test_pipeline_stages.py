"""Each step from checked observations to a forecast, called directly."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.forecasts.recent_observations import RecentObservations
from stationcast.pipeline.assemble import ForecastContext, assemble_forecast
from stationcast.pipeline.config import (
    ForecastConfig,
    PipelineConfig,
    StationGroup,
    make_forecast_config,
)
from stationcast.pipeline.fit import fit_pipeline
from stationcast.pipeline.raw_guidance import build_raw_guidance_forecast, make_qc_reference
from stationcast.pipeline.refit_policy import find_refit_rows, is_refit_possible
from stationcast.providers.guidance_loader import load_guidance, parse_guidance_request

TABLE = make_weather_table(200)[["time", "pressure", "temperature"]].rename(
    columns={"pressure": "pressure (hPa)", "temperature": "temperature (°C)"}
)
ORIGINS = np.array([160, 180, 190])
NO_OFFSETS = np.zeros((1, len(ORIGINS), 1))


@pytest.fixture(scope="module")
def observations():
    return sc.read(TABLE)


@pytest.fixture(scope="module")
def config(observations):
    return make_forecast_config(observations, None, "temperature", 3)


@pytest.fixture(scope="module")
def guidance(observations):
    """Runs for the next two days, with a bias of 1 °C."""
    runs = pd.concat(
        TABLE[["time"]].assign(
            issued=TABLE.time - pd.Timedelta(days=lead),
            **{"t2m (°C)": TABLE["temperature (°C)"] + 1},
        )
        for lead in (1, 2)
    )
    return load_guidance(parse_guidance_request(runs), observations, observations.stations, 150)[0]


@pytest.fixture(scope="module")
def pipeline(observations, config, guidance):
    return fit_pipeline(sc.Hybrid(lstm=False), observations.cut(0, 150), config, guidance)


def build_forecast(pipeline, observations, guidance, level_offsets=NO_OFFSETS, **options):
    output, _ = pipeline.predict(observations, None, ORIGINS, guidance)
    recent = RecentObservations(observations, np.zeros_like(observations.values))
    context = ForecastContext(observations, ORIGINS, recent, guidance)
    return assemble_forecast(pipeline, output, level_offsets, context, **options)


def test_plain_model_disables_optional_stages():
    stages = PipelineConfig.from_model(sc.Arima(plain=True, yearly=3))
    assert stages.is_gaussian and stages.climatology.yearly_harmonic_count == 0
    assert not (stages.uses_quality_control or stages.refits_on_update)
    assert not (stages.climatology.is_adaptive or stages.extends_short_records)


def test_baseline_is_refitted_but_not_adaptive():
    stages = PipelineConfig.from_model(sc.Climatology())
    assert stages.refits_on_update and stages.max_training_years == 30
    assert not (stages.climatology.is_adaptive or stages.uses_guidance)


def test_only_pooling_model_keeps_stations_together():
    observations = sc.read(pd.concat(TABLE.assign(station=name) for name in "AB"))
    group = StationGroup(observations, ForecastConfig(("A", "B"), observations.names, 3))
    assert len(group.split_for_model(sc.Hybrid())) == 1
    subgroups = group.split_for_model(sc.Arima())
    assert [subgroup.observations.stations for subgroup in subgroups] == [("A",), ("B",)]


def test_fit_orders_targets_before_predictors(pipeline):
    assert [variable.kind for variable in pipeline.variables] == ["temperature", "pressure"]
    assert pipeline.targets == pipeline.variables[:1] and pipeline.training_grid.length == 150


def test_fit_ignores_guidance_for_unsupported_model(observations, config, guidance):
    assert fit_pipeline(sc.Persistence(), observations, config, guidance).mos_model is None


def test_predict_from_state_equals_one_pass(pipeline, observations, guidance):
    expected, _ = pipeline.predict(observations, None, ORIGINS[1:], guidance)
    _, state = pipeline.predict(observations.cut(0, 170), None, ORIGINS[:1], guidance)
    output, _ = pipeline.predict(observations.cut(170, 200), state, ORIGINS[1:] - 170, guidance)
    assert_allclose(output.unguided.location, expected.unguided.location, atol=1e-4)
    assert_allclose(
        output.guided.location_scale.location, expected.guided.location_scale.location, atol=1e-4
    )


def test_assemble_corrects_guidance_and_keeps_unguided_on_request(pipeline, observations, guidance):
    forecast = build_forecast(pipeline, observations, guidance, keeps_unguided=True)
    observed = observations.values[0, ORIGINS + 1, 1]
    assert_allclose(forecast.raw_guidance[0, :, 0, 0], observed + 1, atol=1e-4)
    assert_allclose(forecast.mean[0, :, 0, 0], observed, atol=0.5)
    assert_array_equal(forecast.unguided.mean, build_forecast(pipeline, observations, None).mean)
    assert build_forecast(pipeline, observations, guidance).unguided is None


def test_offsets_and_units_apply_to_unguided_forecast(pipeline, observations, guidance):
    expected = build_forecast(pipeline, observations, None).mean + 5
    forecast = build_forecast(pipeline, observations, guidance, NO_OFFSETS + 5, keeps_unguided=True)
    assert_allclose(forecast.unguided.mean, expected)
    assert_allclose(forecast.in_units("imperial").unguided.mean, expected * 1.8 + 32)


def test_qc_reference_covers_only_matched_variables(observations, guidance):
    reference_values = make_qc_reference(guidance)(observations)
    assert np.isnan(reference_values[..., 0]).all() and make_qc_reference(None) is None
    assert_allclose(reference_values[0, 5:, 1], observations.values[0, 5:, 1] + 1, atol=1e-4)


def test_raw_guidance_forecast_is_uncorrected_point_forecast(observations, guidance):
    past_rows = observations.cut(100, 150)
    template = replace(past_rows, values=np.full_like(past_rows.values, np.nan))
    forecast = build_raw_guidance_forecast(guidance, template, None, horizon=2)
    assert forecast.variables == observations.variables[1:] and not forecast.is_probabilistic
    assert_allclose(forecast.mean.ravel(), observations.values[0, 150:152, 1] + 1, atol=1e-4)


def test_refits_are_due_at_geometric_growth(observations, config):
    group = StationGroup(observations, config)
    stages = PipelineConfig.from_model(sc.Arima())
    refit_rows = find_refit_rows(stages, group, 99)
    assert refit_rows == [119, 143]  # growth by 1.2 up to 120 days, and then by 1.5
    assert all(is_refit_possible(observations.grid, 99, row) for row in refit_rows)
    assert find_refit_rows(replace(stages, refits_on_update=False), group, 99) == []
