"""Selection, interpolation and merging of NWP runs."""

import numpy as np
from numpy.testing import assert_allclose

from stationcast.data.variable import Variable
from stationcast.nwp.runs import Runs

HOUR = 3600
COLUMNS = Variable("t2m", "temperature", "°C"), Variable("rain", "precipitation", "mm")


def make_runs(rows, step_hours=1):
    """Build runs from rows of valid hour, availability hour, temperature and rain."""
    table = np.array(rows, float)
    valid_times, available_times = (table[:, :2].T * HOUR).astype(int)
    values = table[:, 2:].astype("f4")
    return Runs("gfs", COLUMNS, step_hours * HOUR, valid_times, available_times, values).sort_rows()


def test_selects_latest_run_available_by_cutoff():
    runs = make_runs([(12, 6, 20, 0), (12, 0, 10, 0)])
    cutoff_times = np.array([-1, 0, 6 * HOUR - 1, 6 * HOUR])
    values, available_times = runs.select_latest(np.full(4, 12 * HOUR), cutoff_times)
    assert_allclose(values[:, 0], [np.nan, 10, 10, 20])
    assert_allclose(available_times / HOUR, [np.nan, 0, 0, 6])


def test_upsampling_interpolates_states_and_divides_amounts():
    runs = make_runs([(3, 0, 10, 0), (6, 0, 16, 3)], step_hours=3).upsample_to_step(HOUR)
    assert_allclose(runs.valid_times / HOUR, [3, 4, 5, 6])
    assert_allclose(runs.values, [[10, 0], [12, 1], [14, 1], [16, 1]])


def test_merge_replaces_values_but_keeps_those_missing_later():
    earlier = make_runs([(1, 0, 10, 1), (2, 0, 11, 2)])
    later = make_runs([(2, 0, 15, np.nan), (3, 1, 16, 3)])
    assert_allclose(earlier.merge_with(later).values, [[10, 1], [15, 2], [16, 3]])
    assert earlier.find_first_change_time(later) == 0
    assert earlier.find_first_change_time(earlier) == np.inf
