"""A forecast's quantile levels, selection and unit conversion."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import make_weather_table

import stationcast as sc


@pytest.fixture(scope="module")
def forecast():
    return sc.forecast(sc.read(make_weather_table(400, "h")), "arima", daily=True, verify=False)


@pytest.mark.parametrize(
    "levels", [[1, 50, 99], [0.5, 1], [0], [-0.1], [np.nan], [np.inf], 50, [], [[0.5]], ["median"]]
)
def test_rejects_invalid_quantile_levels(forecast, levels):
    for result in forecast, forecast.daily():
        with pytest.raises(sc.InputError) as raised:
            result.quantiles(levels)
        assert raised.value.kind == "bad_option"


def test_accepts_scalar_quantile_level(forecast):
    assert forecast.quantiles(0.5) == pytest.approx(forecast.quantiles([0.01, 0.5])[..., 1:])


def test_selection_keeps_quantiles(forecast):
    selected = forecast.select(variables="rain", horizon=3)
    expected = forecast.quantiles([0.9])[:, :, :3, [forecast.names.index("rain")]]
    assert_array_equal(selected.quantiles([0.9]), expected)


def test_unit_conversion_applies_to_sample_paths(forecast):
    temperature = forecast.select(variables="temperature")
    assert_allclose(temperature.in_units("imperial").samples(), temperature.samples() * 1.8 + 32)
