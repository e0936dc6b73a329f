"""Conversion of an update to the grid, variables and units of stored observations."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.data.merge import merge_update
from stationcast.pipeline.update_alignment import align_update, normalize_update_stations

TABLE = make_weather_table(120, "h")[["time", "temperature", "rain"]].rename(
    columns={"temperature": "temp (°C)", "rain": "rain (mm)"}
)


def test_converts_clock_and_unit():
    table = TABLE.assign(time=TABLE.time.dt.tz_localize("UTC"))
    stored = sc.read(table[:100])
    update = pd.DataFrame(
        {"time": table.time.dt.tz_convert("Asia/Tokyo"), "temp (K)": table["temp (°C)"] + 273.15}
    )
    aligned = align_update(stored, sc.read(update[100:]), ())
    assert aligned.grid == stored.grid.slice_rows(100, 120)
    assert_allclose(aligned.values[0, :, 0], table["temp (°C)"][100:], atol=1e-9)


def test_completes_resampled_step_from_both_files():
    stored = sc.read(TABLE[:80], step="6h")
    merged = merge_update(stored, align_update(stored, sc.read(TABLE[80:]), stored.names))[0]
    assert_allclose(merged.values, sc.read(TABLE, step="6h").values)


def test_rejects_update_without_required_variable():
    stored = sc.read(TABLE[:100])
    with pytest.raises(sc.InputError, match="temp") as raised:
        align_update(stored, sc.read(TABLE[100:].drop(columns="temp (°C)")), stored.names)
    assert raised.value.kind == "mismatch"


def test_station_names_are_normalized_or_rejected():
    update = sc.read(TABLE.assign(station="north  field"))
    assert normalize_update_stations(update, ["North Field"], False).stations == ("North Field",)
    assert normalize_update_stations(update, ["South Field"], True) is update
    with pytest.raises(sc.InputError, match="South Field") as raised:
        normalize_update_stations(update, ["South Field"], False)
    assert raised.value.kind == "mismatch"
