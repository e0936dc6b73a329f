"""Loggers with odd intervals, and clocks that reset or jump."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc
from stationcast.utils.errors import AmbiguousInputError, UnreadableFileError

ROWS = make_weather_table(24 * 60, "h", start="2021-02-01")[["time", "temperature", "pressure"]]


def shift_times(rows, selection, shift):
    shifted = rows.copy()
    shifted.loc[rows.index[selection], "time"] += pd.Timedelta(shift)
    return shifted


def reset_times(selection, epoch):
    return shift_times(ROWS, selection, pd.Timestamp(epoch) - ROWS.time[selection].iloc[0])


def get_clock_notes(observations):
    return [note for note in observations.notes if note.kind == "clock_jump"]


def assert_rows_removed(observations, selection):
    expected = ROWS.drop(ROWS.index[selection])
    actual = observations.to_frame().dropna()
    assert_array_equal(actual.time, expected.time)
    assert_array_equal(actual.temperature, expected.temperature)
    assert len(get_clock_notes(observations)) == 1


@pytest.mark.parametrize(
    ("intervals", "expected_step"),
    [
        ([304], 600),
        ([301], 600),
        ([295], 300),
        ([300, 301, 302, 307], 600),
        ([16], 16),
        ([17], 20),
        ([48], 48),
        ([64], 120),
        ([420], 600),
        ([360], 360),
        ([960], 1200),
        ([2700], 2700),
        ([3604], 3600),
        ([5 * 3600], 6 * 3600),
    ],
)
def test_rounds_logging_interval_and_conserves_rain(intervals, expected_step):
    generator = np.random.default_rng(0)
    seconds = generator.choice(intervals, 800).cumsum()
    rows = pd.DataFrame({
        "time": pd.Timestamp("2021-05-01") + pd.to_timedelta(seconds, "s"),
        "temperature": 15 + simulate_ar1(generator, 800, 0.9).round(1),
        "rain (mm)": generator.choice([0, 0.2, 0.6], 800, p=[0.8, 0.1, 0.1]),
    })  # fmt: skip
    observations = sc.read(rows)
    assert observations.grid.step == expected_step
    assert np.isnan(observations.values[0, :, 0]).sum() <= 1
    assert np.nansum(observations.values[0, :, 1]) == pytest.approx(rows["rain (mm)"].sum())


@pytest.mark.parametrize("epoch", ["1970-01-01", "2000-01-01 00:00:07", "1969-12-31 19:00"])
@pytest.mark.parametrize("selection", [np.s_[:30], np.s_[500:600], np.s_[-200:]])
def test_removes_rows_after_reset_to_epoch(epoch, selection):
    assert_rows_removed(sc.read(reset_times(selection, epoch)), selection)


def test_rejects_file_that_is_mostly_after_reset():
    with pytest.raises(UnreadableFileError, match="2000-01-01"):
        sc.read(reset_times(np.s_[300:], "2000-01-01"))


@pytest.mark.parametrize("shift", ["5h", "-5h", "3D", "-3D", "100D", "-2000D"])
@pytest.mark.parametrize("direction", [1, -1])
def test_removes_rows_between_jump_and_correction(shift, direction):
    selection = np.s_[700:800]
    assert_rows_removed(sc.read(shift_times(ROWS, selection, shift)[::direction]), selection)


@pytest.mark.parametrize(
    ("shift", "expected_text"),
    [
        ("-6h", "back by 6 hours"),
        ("-3D", "back by 3 days"),
        ("-90D", "back by 90 days"),
        ("-1500D", "back by 4 years"),
        ("7h", "7 hours later"),
    ],
)
def test_names_lasting_jump(shift, expected_text):
    notes = get_clock_notes(sc.read(shift_times(ROWS, np.s_[-300:], shift)))
    assert expected_text in notes[0]


def test_rejects_backward_jump_that_overwrites_much_of_record():
    with pytest.raises(AmbiguousInputError, match="20 days"):
        sc.read(shift_times(ROWS, np.s_[-600:], "-20D"))


def test_names_gap_across_which_readings_are_continuous():
    generator = np.random.default_rng(0)
    rows = pd.DataFrame({"time": pd.date_range("2021-05-01", periods=9000, freq="5min")})
    for name, mean in ("temperature", 20), ("dew_point", 5), ("pressure", 1010):
        rows[name] = mean + simulate_ar1(generator, 9000, 0.998, 0.1)
    assert "by 4 days" in get_clock_notes(sc.read(shift_times(rows, np.s_[8000:], "4D")))[0]
    assert get_clock_notes(sc.read(rows.drop(rows.index[7000:8152]))) == []


def convert_to_civil_time(rows, zone):
    times = rows.time.dt.tz_localize(pd.Timestamp("2021-02-01", tz=zone).strftime("%z"))
    return rows.assign(time=times.dt.tz_convert(zone).dt.tz_localize(None))


YEAR_ROWS = make_weather_table(24 * 365, "h")[["time", "temperature"]]
MONTHS = [rows for _, rows in YEAR_ROWS.groupby(YEAR_ROWS.time.dt.month)]
VALID_FILES = {
    "outage": ROWS.drop(ROWS.index[700:950]),
    "newest first": ROWS[::-1],
    "shuffled": ROWS.sample(frac=1, random_state=0),
    "overlapping exports": pd.concat([ROWS[:900], ROWS[600:]]),
    "unordered months": pd.concat(
        [MONTHS[index] for index in (3, 7, 11, 1, 0, 6, 5, 2, 4, 10, 9, 8)]
    ),
    "month in a gap": pd.concat([MONTHS[index] for index in (1, 6, 3)]),
    "European summer time": convert_to_civil_time(YEAR_ROWS, "Europe/Berlin"),
    "Chilean summer time": convert_to_civil_time(YEAR_ROWS, "America/Santiago"),
    "joined stations": pd.concat([ROWS.assign(station="A"), ROWS[::-1].assign(station="B")]),
    "archive from 2000": make_weather_table(24 * 400, "h", start="2000-01-01").drop(
        range(500, 9000)
    ),
}


@pytest.mark.parametrize("name", VALID_FILES)
def test_accepts_valid_file_without_clock_note(name):
    rows = VALID_FILES[name]
    observations = sc.read(rows)
    assert get_clock_notes(observations) == []
    assert (~np.isnan(observations.values[..., 0])).sum() >= len(rows.drop_duplicates()) - 1
