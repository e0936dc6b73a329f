"""The packaged weights through `predict`: causality, carried state and degenerate input."""

import subprocess
import sys
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pretrained_records import FIRST_TIME, simulate_hourly, simulate_record

from stationcast.models.pretrained.hurdle import compute_quantiles
from stationcast.models.pretrained.inference import create_state, predict
from stationcast.models.pretrained.time_features import Location
from stationcast.models.pretrained.weights import load_weights

LOCATION = Location(latitude=46, longitude=1, elevation=100, utc_offset_hours=0)
LEADS = np.array([1, 2, 7, 15])
get_weights = cache(load_weights)
for_each_step = pytest.mark.parametrize("step", ["hourly", "daily"])


def run_forecast(step, record, origins, leads=LEADS, location=LOCATION):
    weights = get_weights(step)
    return predict(weights, create_state(weights, FIRST_TIME, location), record, origins, leads)[0]


def slice_record(record, start, stop):
    return {name: series[start:stop] for name, series in record.items()}


def compute_width(prediction):
    """Return the width of the 80% interval."""
    return prediction.quantiles[..., 12] - prediction.quantiles[..., 4]


def assert_valid_distribution(prediction):
    assert np.isfinite(prediction.quantiles).all()
    assert (np.diff(prediction.quantiles) >= 0).all()
    assert ((prediction.nonzero_probability >= 0) & (prediction.nonzero_probability <= 1)).all()


@pytest.mark.parametrize(("step", "origin"), [("hourly", 100), ("hourly", 9900), ("daily", 500)])
def test_later_rows_do_not_change_a_forecast(step, origin):
    record = simulate_record(step, origin + 400)
    other = simulate_record(step, origin + 400, seed=1)
    changed = {
        name: np.concatenate([series[: origin + 1], other[name][origin + 1 :] + 20])
        for name, series in record.items()
    }
    expected, actual = (
        run_forecast(step, item, [origin, origin + 1]) for item in (record, changed)
    )
    assert_array_equal(actual.quantiles[0], expected.quantiles[0])
    assert_array_equal(actual.nonzero_probability[0], expected.nonzero_probability[0])
    assert_array_equal(actual.hidden[0], expected.hidden[0])
    assert not np.allclose(actual.quantiles[1], expected.quantiles[1])


@pytest.mark.parametrize(
    ("step", "first_origin"), [("hourly", 0), ("hourly", 9900), ("daily", 430)]
)
def test_scan_equals_row_by_row_updates(step, first_origin):
    weights = get_weights(step)
    row_count = first_origin + 90
    record = simulate_record(step, row_count)
    for index, series in enumerate(record.values()):
        series[first_origin + 30 + index : first_origin + 65] = np.nan
    expected = run_forecast(step, record, np.arange(first_origin, row_count))

    state = create_state(weights, FIRST_TIME, LOCATION)
    _, state = predict(weights, state, slice_record(record, 0, first_origin), [], LEADS)
    for index, row in enumerate(range(first_origin, row_count)):
        actual, state = predict(weights, state, slice_record(record, row, row + 1), [0], LEADS)
        # BLAS rounds differently for each number of rows.
        assert_allclose(actual.hidden[0], expected.hidden[index], atol=1e-4)
        assert_allclose(actual.quantiles[0], expected.quantiles[index], rtol=1e-4, atol=0.02)
        assert_allclose(
            actual.nonzero_probability[0], expected.nonzero_probability[index], atol=1e-4
        )


def test_predict_does_not_modify_its_state():
    weights = get_weights("hourly")
    state = create_state(weights, FIRST_TIME)
    first, second = (predict(weights, state, simulate_hourly(60), [59], LEADS)[0] for _ in range(2))
    assert_array_equal(first.quantiles, second.quantiles)


@for_each_step
@pytest.mark.parametrize(
    "location", [None, Location(latitude=-90), Location(elevation=5000), LOCATION]
)
def test_two_days_of_any_one_variable_give_a_forecast(step, location):
    layout = get_weights(step).layout
    row_count = 2 * layout.steps_per_day
    for name, series in simulate_record(step, row_count).items():
        leads = np.arange(1, layout.max_lead + 1)
        prediction = run_forecast(step, {name: series}, [row_count - 1], leads, location)
        assert_valid_distribution(prediction)
        assert (prediction.quantiles[..., -1] > prediction.quantiles[..., 0]).all()


def test_unobserved_variable_is_nan_and_equals_an_omitted_one():
    temperature = simulate_hourly(100)["temperature"]
    expected = run_forecast("hourly", {"temperature": temperature}, [99])
    record = {"temperature": temperature, "precipitation": np.full(100, np.nan)}
    actual = run_forecast("hourly", record, [99])
    assert_array_equal(actual.quantiles[:, :, :1], expected.quantiles)
    assert np.isnan(actual.quantiles[:, :, 1]).all()
    assert np.isnan(actual.nonzero_probability[:, :, 1]).all()


@for_each_step
def test_constant_input_is_forecast_to_persist(step):
    record = {
        name: np.full(2000, 0.0 if name.startswith(("precip", "radiation")) else series.mean())
        for name, series in simulate_record(step, 50).items()
    }
    prediction = run_forecast(step, record, [1999])
    assert_valid_distribution(prediction)
    assert_allclose(prediction.quantiles[0, :, 0, 8], next(iter(record.values()))[0], atol=1)


@for_each_step
def test_long_gap_widens_the_interval(step):
    record = simulate_record(step, 3000)
    for series in record.values():
        series[1000:2900] = np.nan
    prediction = run_forecast(step, record, [999, 1100, 2899, 2999], [1])
    assert_valid_distribution(prediction)
    before, early, late, after = compute_width(prediction)[:, 0, 0]
    assert min(early, late) > 1.2 * max(before, after)


def test_infinite_reading_counts_as_missing():
    forecasts = []
    for value in (np.inf, np.nan):
        record = simulate_hourly(100)
        record["temperature"][90] = value
        forecasts.append(run_forecast("hourly", record, [99]).quantiles)
    assert_array_equal(*forecasts)


@pytest.mark.parametrize(("step", "year_count", "lead"), [("hourly", 6, 6), ("daily", 40, 1)])
def test_stateful_run_over_years_stays_accurate(step, year_count, lead):
    weights = get_weights(step)
    year = 365 * weights.layout.steps_per_day
    record = simulate_record(step, year_count * year + lead)
    origins = np.linspace(year, year_count * year - 1, 3000).astype(int)
    state = create_state(weights, FIRST_TIME, LOCATION)
    prediction, state = predict(weights, state, record, origins, [lead])
    assert_valid_distribution(prediction)
    observed = next(iter(record.values()))[origins + lead]
    errors = np.abs(observed - prediction.quantiles[:, 0, 0, 8])
    assert errors[-1000:].mean() < 1.1 * errors[:1000].mean()
    assert errors.mean() < 0.3 * observed.std()
    # A cell that integrates without forgetting would grow with the number of rows.
    assert np.abs(state.lstm[1]).max() < 200


def test_point_masses_follow_the_record():
    record = simulate_hourly(24 * 40)
    prediction = run_forecast("hourly", record, [24 * 40 - 1], [2, 14])
    radiation = prediction.variables.index("radiation")
    night, day = compute_quantiles(get_weights("hourly").layout, prediction, [0.1, 0.9])[
        0, :, radiation
    ]
    assert_array_equal(night, 0)
    assert 0 < day[0] < day[1]

    record["wind_speed"] = np.maximum(record["wind_speed"] - 3.5, 0)
    del record["wind_gust"]
    sheltered = run_forecast("hourly", record, [24 * 40 - 1], [74])
    assert sheltered.nonzero_probability[0, 0, sheltered.variables.index("wind_speed")] < 0.5


@pytest.mark.parametrize("latitude", [46, -46])
def test_direction_interval_passes_through_north(latitude):
    directions = np.random.default_rng(0).normal(0, 15, 1000) % 360
    location = Location(latitude=latitude)
    prediction = run_forecast("hourly", {"wind_direction": directions}, [999], [1], location)
    median = prediction.quantiles[0, 0, 0, 8]
    assert min(median, 360 - median) < 20
    assert compute_width(prediction).item() < 90


@pytest.mark.parametrize(
    ("record", "origins", "leads", "message"),
    [
        ({"snow": [1.0]}, [0], [1], "unknown variables"),
        ({"temperature": [1.0], "pressure": [1.0, 2.0]}, [0], [1], "one length"),
        ({}, [], [1], "one length"),
        ({"temperature": [1.0]}, [1], [1], "origins must be from 0 to 0"),
        ({"temperature": [1.0, 2.0]}, [1, 0], [1], "non-decreasing"),
        ({"temperature": [1.0]}, [0], [169], "leads must be from 1 to 168"),
        ({"temperature": [1.0]}, [0], [1.5], "integers"),
    ],
)
def test_invalid_arguments_are_rejected(record, origins, leads, message):
    with pytest.raises(ValueError, match=message):
        run_forecast("hourly", record, origins, leads)


def test_inference_does_not_import_pytorch():
    code = "import sys, stationcast.models.pretrained.hurdle; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
