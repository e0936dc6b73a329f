"""Resampling of observations to a longer step."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stationcast.data.flags import Flag
from stationcast.data.grid import Grid
from stationcast.data.header_parser import parse_header
from stationcast.data.observations import Observations
from stationcast.data.resample import resample_observations
from stationcast.utils.errors import InputError


def make_ten_minute_series(header, values):
    values = np.array(values, float).reshape(1, -1, 1)
    flags = np.where(np.isnan(values), Flag.MISSING, Flag.OK).astype(np.uint8)
    grid = Grid(600, 600, values.shape[1])
    return Observations(("A",), (parse_header(header),), grid, values, flags)


@pytest.mark.parametrize(
    ("header", "values", "expected"),
    [
        ("temp (°C)", [1, 2, 3, 4, 5, 999], 3),
        ("gust (m/s)", [1, 9, 3, 4, 5, 6], 9),
        ("rain (mm)", [0, 1, 0, 2, 0, 0], 3),
        ("wind direction", [350, 30] * 3, 10),
    ],
)
def test_aggregates_plausible_values_by_kind(header, values, expected):
    hourly = resample_observations(make_ten_minute_series(header, values), "1h")
    assert_allclose(hourly.values.ravel(), [expected])


def test_incomplete_last_step_is_kept_in_source_rows():
    hourly = resample_observations(make_ten_minute_series("temp (°C)", range(8)), "1h")
    assert hourly.grid.length == 1
    assert_allclose(hourly.last_source_rows.values.ravel()[-2:], [6, 7])


@pytest.mark.parametrize(("step", "expected_kind"), [("25min", "bad_option"), ("1h", "too_short")])
def test_rejects_step_that_rows_cannot_fill(step, expected_kind):
    with pytest.raises(InputError, match=step) as raised:
        resample_observations(make_ten_minute_series("temp (°C)", [1, 2, 3]), step)
    assert raised.value.kind == expected_kind
