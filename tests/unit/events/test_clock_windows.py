"""Which readings a clock window includes at its end points."""

import numpy as np
import pandas as pd
import pytest

import stationcast as sc
from stationcast.data.station_clock import StationClock
from stationcast.events.expressions import Event
from stationcast.events.terms import EventContext
from stationcast.events.timeline import Timeline


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        ("max(temp, tonight)", 32),
        ("min(temp, tonight)", 18),
        ("any(temp==32, 18:00-08:00)", 1),
        ("hours(temp>0, tonight)", 14),
        ("longest(temp>0, tonight)", 14),
        ("hours(temp==32, tonight)", 1),
        ("sum(rain, tonight)", sum(range(19, 33))),
        ("max(temp, 09:00-09:00) - min(temp, 09:00-09:00)", 24),
    ],
)
def test_clock_window_includes_reading_at_its_end(event, expected):
    """Each value is the number of hours since the first midnight."""
    hours = np.arange(40.0)
    times = pd.date_range("2024-01-01", periods=40, freq="h")
    observations = sc.read(
        pd.DataFrame({"time": times, "temp (°C)": hours, "rain (mm)": hours % 2})
    )
    station = observations.station()
    grid = observations.grid
    timeline = Timeline(
        station, StationClock(grid), np.arange(40), 9, {0: hours[None], 1: hours[None]}
    )
    outcomes = Event(
        event, EventContext(observations.variables, grid, 30, [station])
    ).compute_outcomes(timeline)
    assert outcomes.values[0, 0] == expected
