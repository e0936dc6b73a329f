"""Precedence among rows with the same timestamp, within a file and between files."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.data.flags import Flag

ROWS = make_weather_table(400, "h")[["time", "temperature", "rain"]]


def make_warmer_rows(rows):
    return rows.assign(temperature=rows.temperature + 3, rain=rows.rain + 0.2)


def get_note_kinds(observations):
    return [note.kind for note in observations.notes]


@pytest.mark.parametrize("step", ["10min", "h", "D"])
@pytest.mark.parametrize("repeat_count", [2, 3, 12])
@pytest.mark.parametrize("direction", [1, -1])
def test_keeps_first_rows_after_backward_jump(step, repeat_count, direction):
    rows = make_weather_table(400, step)[["time", "temperature", "rain"]]
    later_rows = make_warmer_rows(rows[300 - repeat_count :])
    observations = sc.read(pd.concat([rows[:300], later_rows])[::direction])
    expected = sc.read(pd.concat([rows[:300], later_rows[repeat_count:]]))
    assert_allclose(observations.values, expected.values)
    assert_array_equal(observations.flags, expected.flags)
    assert {"clock_jump", "conflict"} & set(get_note_kinds(observations))


@pytest.mark.parametrize("shift", ["0min", "-7min", "7min"])
def test_rows_after_backward_jump_fill_no_earlier_gap(shift):
    earlier_rows = ROWS[:300].drop([288, 294])
    later_rows = make_warmer_rows(ROWS[288:300]).assign(time=ROWS.time + pd.Timedelta(shift))
    observations = sc.read(pd.concat([earlier_rows, later_rows]))
    assert_allclose(observations.values, sc.read(earlier_rows).values)


def test_overlapping_export_fills_gaps_and_changes_no_value():
    earlier_rows = ROWS[:300].drop([290])
    later_rows = ROWS[250:].copy()
    later_rows.loc[260, "temperature"] += 3
    observations = sc.read(pd.concat([earlier_rows, later_rows]))
    assert_allclose(observations.values, sc.read(ROWS).values)
    assert get_note_kinds(observations) == ["conflict"]


def test_keeps_first_rows_of_each_station():
    rows = pd.concat([ROWS.assign(station="A"), make_warmer_rows(ROWS).assign(station="B")])
    rows = rows.sort_values("time", kind="stable")
    observations = sc.read(pd.concat([rows, make_warmer_rows(rows[-20:-16])]))
    assert_allclose(observations.values, sc.read(rows).values)


def test_adjacent_correction_takes_precedence_and_is_flagged():
    rows = pd.concat([ROWS[:201], make_warmer_rows(ROWS[200:201]), ROWS[201:]])
    observations = sc.read(rows)
    assert observations.values[0, 200, 0] == ROWS.temperature[200] + 3
    assert observations.flags[0, 200, 0] == Flag.CONFLICT


def test_later_file_corrects_earlier_rows(tmp_path):
    corrections = make_warmer_rows(ROWS[288:300])
    directory = tmp_path / "station=A"
    directory.mkdir()
    ROWS.to_parquet(directory / "0.parquet")
    corrections.to_parquet(directory / "1.parquet")
    for observations in sc.read(ROWS, corrections), sc.read(tmp_path):
        assert_allclose(observations.values[0, 288:300], corrections[["temperature", "rain"]])


def test_update_corrects_earlier_rows():
    fitted = sc.fit(sc.read(ROWS[:390]), "persistence", verify=False)
    corrections = make_warmer_rows(ROWS[380:])
    updated = fitted.update(sc.read(corrections, like=fitted))
    assert_allclose(updated.groups[0].observations.values[0, -20:, 0], corrections.temperature)


@pytest.mark.parametrize("timezone", ["Europe/Berlin", None])
def test_repeated_daylight_saving_hour_is_no_duplicate(timezone):
    rows = make_weather_table(600, "10min", start="2024-10-25")[["time", "temperature"]]
    local_times = rows.time.dt.tz_localize("+01:00").dt.tz_convert("Europe/Berlin")
    observations = sc.read(rows.assign(time=local_times.dt.tz_localize(None)), timezone=timezone)
    assert_array_equal(observations.values[0, :, 0], rows.temperature)
    assert not np.any(observations.flags == Flag.CONFLICT)
