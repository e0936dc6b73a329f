"""Reindexing, concatenation and merging of observations."""

from dataclasses import replace

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.header_parser import parse_header
from stationcast.data.merge import extract_concurrent_changes, merge_update, overlay_observations
from stationcast.data.observations import Observations
from stationcast.data.reindex import (
    concat_rows,
    concat_stations,
    merge_variable_lists,
    reindex_rows,
    reindex_stations,
    reindex_variables,
)


def make_series(values, first_day=0, header="temp (°C)", station="A", flag=Flag.OK):
    values = np.array(values, float).reshape(1, -1, 1)
    flags = np.where(np.isnan(values), Flag.MISSING, flag).astype(np.uint8)
    grid = Grid(first_day * DAY, DAY, values.shape[1])
    return Observations((station,), (parse_header(header),), grid, values, flags)


def assert_values_equal(observations, expected):
    assert_allclose(observations.values.ravel(), expected)
    assert_array_equal(observations.flags.ravel() == Flag.MISSING, np.isnan(expected))


@pytest.mark.parametrize(
    ("first_day", "expected"),
    [(0, [nan, nan, nan]), (4, [nan, 1, 2]), (6, [2, 3, nan]), (9, [nan, nan, nan])],
)
def test_reindex_rows_pads_and_truncates(first_day, expected):
    grid = Grid(first_day * DAY, DAY, 3)
    assert_values_equal(reindex_rows(make_series([1, 2, 3], first_day=5), grid), expected)


def test_reindex_rows_keeps_last_of_duplicate_indices():
    result = reindex_rows(make_series([1, 2, 3]), Grid(0, DAY, 3), np.array([0, 2, 2]))
    assert_values_equal(result, [1, nan, 3])


def test_reindex_stations_reorders_and_adds_stations():
    network = concat_stations([make_series([1]), make_series([2], station="B")])
    assert_values_equal(reindex_stations(network, ["B", "C", "A"]), [2, nan, 1])


@pytest.mark.parametrize(("is_unit_assumed", "expected"), [(False, 10), (True, 50)])
def test_reindex_variables_converts_only_stated_units(is_unit_assumed, expected):
    source = make_series([50], header="TEMP (°F)")
    variable = replace(source.variables[0], is_unit_assumed=is_unit_assumed)
    targets = [parse_header("rain (mm)"), parse_header("temp (°C)")]
    result = reindex_variables(replace(source, variables=(variable,)), targets)
    assert_values_equal(result, [nan, expected])


def test_variable_union_prefers_exact_name_and_keeps_columns_of_one_file_distinct():
    celsius, fahrenheit, rain = map(parse_header, ["temp (°C)", "temp (°F)", "rain"])
    union, indices = merge_variable_lists([[celsius, fahrenheit], [rain, fahrenheit]])
    assert union == [celsius, fahrenheit, rain]
    assert indices == [[0, 1], [2, 1]]


def test_concat_rows_fills_gap_with_missing_rows():
    later = make_series([3], first_day=7)
    result = concat_rows(make_series([1], first_day=5), later)
    assert_values_equal(result, [1, nan, 3])
    assert result.grid.start == 5 * DAY
    assert_values_equal(concat_rows(make_series([]), later), [3])


@pytest.mark.parametrize(("copies_gaps", "expected"), [(False, [7, 1, 2]), (True, [7, nan, 2])])
def test_overlay_extends_grid(copies_gaps, expected):
    base = make_series([1, 2], first_day=1)
    result = overlay_observations(base, make_series([7, nan]), copies_gaps=copies_gaps)
    assert_values_equal(result, expected)


@pytest.mark.parametrize(
    ("update", "expected", "expected_revised"),
    [
        (make_series([4], first_day=3), [1, 2, nan, 4], False),
        (make_series([nan, 2, 3]), [1, 2, 3], False),
        (make_series([9, 5], first_day=-1), [5, 2], True),
        (make_series([0.5], flag=Flag.PARTIAL), [1, 2], False),
    ],
    ids=["after gap", "overlapping", "revised", "partial step"],
)
def test_merge_update_reports_revision_and_leaves_input_unchanged(
    update, expected, expected_revised
):
    stored = make_series([1, 2])
    merged, is_revised = merge_update(stored, update)
    assert_values_equal(merged, expected)
    assert is_revised == expected_revised
    assert_values_equal(stored, [1, 2])


def test_appending_does_not_copy_existing_rows():
    first = merge_update(make_series([1]), make_series([2], first_day=1))[0]
    second = merge_update(first, make_series([3], first_day=2))[0]
    assert np.shares_memory(first.values, second.values)
    assert np.shares_memory(first.flags, second.flags)


def test_concurrent_changes_exclude_conflicts():
    changes = extract_concurrent_changes(
        make_series([1, 2, 3]), make_series([1, 5, 6, 4]), make_series([1, 2, 9])
    )
    assert_array_equal(changes.values.ravel(), [nan, 5, nan, 4])
