"""Joining and binning intervals conserves the total, and is causal."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.interval_binning import bin_intervals, extract_intervals
from stationcast.data.intervals import Intervals, concatenate_intervals

MINUTE_COUNT = 360
SETTINGS = settings(max_examples=150, derandomize=True, deadline=None, database=None)
MINUTES = st.integers(1, MINUTE_COUNT - 1)
STEPS = st.sampled_from([5, 10, 30, 60, 120])
SERIES = st.dictionaries(MINUTES, st.integers(1, 40), max_size=30)
BOUNDARIES = st.sets(MINUTES, max_size=80).map(lambda cuts: [0, *sorted(cuts), MINUTE_COUNT])


def make_intervals(amount_by_minute, boundaries):
    amounts = np.zeros(MINUTE_COUNT + 1)
    amounts[list(amount_by_minute)] = list(amount_by_minute.values())
    seconds = 60 * np.array(boundaries)
    totals = np.diff(amounts.cumsum()[boundaries])
    return Intervals(seconds[:-1], seconds[1:], totals, np.zeros(len(totals), np.uint8))


def make_edges(step_minutes):
    return 60 * np.arange(0, MINUTE_COUNT + 1, step_minutes)


def select_readings(values, flags):
    return np.where(flags < FIRST_REMOVED, values, np.nan)


@SETTINGS
@given(SERIES, BOUNDARIES, STEPS)
def test_binning_and_rebinning_conserve_total(series, boundaries, step):
    values, flags = bin_intervals(make_intervals(series, boundaries), make_edges(step))
    assert np.nansum(values) == pytest.approx(sum(series.values()))
    rebinned, _ = bin_intervals(extract_intervals(values, flags, make_edges(step)), make_edges(120))
    assert np.nansum(rebinned) == pytest.approx(sum(series.values()))


@SETTINGS
@given(SERIES, BOUNDARIES, BOUNDARIES, st.integers(0, 80), STEPS)
def test_overlapping_source_adds_nothing(series, boundaries, other_boundaries, first, step):
    other = make_intervals(series, other_boundaries)[first : first + 20]
    joined = concatenate_intervals([other, make_intervals(series, boundaries)])
    assert np.nansum(bin_intervals(joined, make_edges(step))[0]) == pytest.approx(
        sum(series.values())
    )


@SETTINGS
@given(SERIES, BOUNDARIES, BOUNDARIES, STEPS, MINUTES)
def test_readings_ignore_later_intervals(series, boundaries, other_boundaries, step, minute):
    intervals = concatenate_intervals(
        [make_intervals(series, cuts) for cuts in (boundaries, other_boundaries)]
    )
    edges = make_edges(step)
    row_count = minute // step
    earlier = intervals[intervals.ends <= edges[row_count]]
    assert_allclose(
        select_readings(*bin_intervals(earlier, edges))[:row_count],
        select_readings(*bin_intervals(intervals, edges))[:row_count],
    )


@pytest.mark.parametrize("amount", [0, 6])
def test_multistep_total_is_no_reading(amount):
    values, flags = bin_intervals(make_intervals({100: amount}, [0, 60, 240, 300]), make_edges(60))
    assert flags.tolist() == [
        Flag.OK,
        Flag.IN_GAP,
        Flag.IN_GAP,
        Flag.MULTISTEP_TOTAL,
        Flag.OK,
        Flag.MISSING,
    ]
    assert values[3] == amount
