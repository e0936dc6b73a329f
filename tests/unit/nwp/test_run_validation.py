"""Causal inference of each NWP run's unit."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from stationcast.data.variable import Variable
from stationcast.units.nwp import infer_run_scales

CELSIUS, FAHRENHEIT, KELVIN = range(3)


@pytest.mark.parametrize(
    ("unit", "run_means", "station_means", "expected"),
    [
        ("°C", [18.0], [-6.0], [CELSIUS]),  # a warm front, which also matches °F
        ("°C", [20, 68, 293, 21], [20.0] * 4, [CELSIUS, FAHRENHEIT, KELVIN, CELSIUS]),
        ("°C", [9999.0], [20.0], [-1]),
        ("", [25, 28, 10, 30], [-4.0] * 4, [FAHRENHEIT] * 4),
        ("", [285.0], [np.nan], [KELVIN]),
    ],
)
def test_infers_run_unit(unit, run_means, station_means, expected):
    column = Variable("t2m", "temperature", unit)
    actual = infer_run_scales(column, np.array(run_means, float), np.array(station_means))[1]
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("unit", ["°C", ""])
def test_ignores_later_runs_and_readings(unit):
    run_means, station_means = np.random.default_rng(0).normal((25, 0), (25, 10), (200, 2)).T
    column = Variable("t2m", "temperature", unit)
    full_scales = infer_run_scales(column, run_means, station_means)[1]
    for run_count in range(1, 200, 7):
        prefix_scales = infer_run_scales(column, run_means[:run_count], station_means[:run_count])[
            1
        ]
        assert_array_equal(prefix_scales, full_scales[:run_count])
