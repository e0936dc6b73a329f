"""A daily origin uses only the runs issued before its local day ends."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.nwp.asof_join import get_cutoff_times
from stationcast.nwp.time_alignment import align_guidance

APIA = (-13.83, -171.77)
PAGO_PAGO = (-14.28, -170.70)


def find_first_origin(observations, issue_time):
    run = pd.DataFrame({"issued": [issue_time], "time": ["2021-01-15"], "temp": [5.0]})
    guidance = align_guidance(sc.read_guidance(run), observations, observations.stations, 0)[0]
    cutoffs = get_cutoff_times(observations.grid, np.arange(observations.grid.length))
    available_time = guidance.past[observations.stations[0]][0].available_times[0]
    return observations.grid.label(int(cutoffs.searchsorted(available_time)))


@pytest.mark.parametrize(
    ("reading_options", "issue_time", "expected_origin"),
    [
        ({"at": APIA}, "2021-01-10T10:59Z", "2021-01-10"),
        ({"at": APIA}, "2021-01-10T11:00Z", "2021-01-11"),
        ({"at": PAGO_PAGO}, "2021-01-10T10:59Z", "2021-01-09"),
        ({"at": PAGO_PAGO}, "2021-01-10T11:00Z", "2021-01-10"),
        ({"at": APIA, "timezone": "UTC"}, "2021-01-10T11:00Z", "2021-01-11"),
        ({"at": PAGO_PAGO, "timezone": "UTC"}, "2021-01-10T10:59Z", "2021-01-10"),
    ],
)
def test_daily_cutoff_follows_timezone_of_place(reading_options, issue_time, expected_origin):
    observations = sc.read(make_weather_table(30), **reading_options)
    assert find_first_origin(observations, issue_time) == expected_origin


def test_cutoff_of_resampled_utc_file_is_local_midnight():
    rows = make_weather_table(24 * 30, "h")
    rows["time"] += pd.Timedelta("11h")
    observations = sc.read(rows, timezone="UTC", at=PAGO_PAGO, step="1d")
    assert find_first_origin(observations, "2021-01-10T10:59Z") == "2021-01-09"
