"""Daily updates of a saved model."""

import json
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import (
    SMALL_LSTM_SETTINGS,
    VALUE_COLUMNS,
    get_forecast_values,
    make_weather_table,
)

import stationcast as sc

TABLE = make_weather_table(420).rename(columns={"wind_speed": "wind (m/s)"})


@pytest.fixture(
    scope="module",
    params=[sc.Arima(), sc.Hybrid(**SMALL_LSTM_SETTINGS)],
    ids=lambda model: model.name,
)
def fitted(request):
    return sc.fit(sc.read(TABLE[:400]), request.param, verify=False)


def forecast_after_updates(fitted, *tables):
    for table in tables:
        fitted = fitted.update(sc.read(table))
    return get_forecast_values(fitted.forecast())


@pytest.fixture
def model_directory(tmp_path, run_cli, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE[:400].to_csv("past.csv", index=False)
    TABLE[398:403].to_csv("new.csv", index=False)
    assert run_cli("fit", "past.csv", "--model", "arima", "--save", "m")[0] == 0
    return tmp_path


def test_overlapping_late_and_corrected_updates_equal_one_update(fitted):
    expected = forecast_after_updates(fitted, TABLE[400:410])
    erroneous = TABLE[400:410].assign(pressure=1001.0)
    for updates in (
        [TABLE[:410]],
        [TABLE[395:405], TABLE[402:410], TABLE[402:410]],
        [TABLE[405:410], TABLE[400:405]],
        [erroneous, TABLE[400:410]],
        [TABLE[400:410].assign(rain=np.nan), TABLE[400:410], TABLE[400:410].assign(rain=np.nan)],
        [TABLE.loc[[row]] for row in range(400, 410)],
        [TABLE.loc[[400, 409]], TABLE[400:410].rename(columns=str.upper).iloc[::-1, ::-1]],
    ):
        assert_allclose(forecast_after_updates(fitted, *updates), expected, atol=1e-3)


def test_update_after_gap_equals_backtest(fitted):
    with_gap = TABLE.drop(range(400, 406))
    result = sc.backtest(
        sc.read(with_gap), fitted.model, train_until=TABLE.time[399], every=8
    ).to_frame()
    assert_allclose(
        forecast_after_updates(fitted, with_gap[400:402]),
        result[result.origin == TABLE.time[407]][VALUE_COLUMNS],
        atol=1e-3,
    )


def test_old_rows_do_not_move_origin_back(fitted):
    assert (
        fitted.update(sc.read(TABLE[400:410])).update(sc.read(TABLE[:390])).origin
        == TABLE.time[409]
    )


def test_stated_unit_change_is_converted(fitted):
    new_rows = TABLE[400:403]
    converted = new_rows.assign(
        temperature=new_rows.temperature * 1.8 + 32, **{"wind (m/s)": new_rows["wind (m/s)"] * 3.6}
    )
    converted = converted.rename(
        columns={"temperature": "temperature (°F)", "wind (m/s)": "wind (km/h)"}
    )
    assert_allclose(
        forecast_after_updates(fitted, converted),
        forecast_after_updates(fitted, new_rows),
        atol=1e-3,
    )


@pytest.mark.parametrize(
    ("name", "factor", "shift"),
    [("temperature", 1, 273.15), ("pressure", 0.1, 0), ("humidity", 0.01, 0)],
)
def test_unstated_unit_change_is_converted(fitted, name, factor, shift):
    new_rows = TABLE[400:406]
    converted = new_rows.assign(**{name: new_rows[name] * factor + shift})
    assert_allclose(
        forecast_after_updates(fitted, converted),
        forecast_after_updates(fitted, new_rows),
        atol=1e-3,
    )


def test_unstated_change_to_fahrenheit_in_winter_is_ambiguous(fitted):
    new_rows = TABLE[400:406]
    with pytest.raises(sc.InputError, match=r"°C.*°F") as raised:
        fitted.update(sc.read(new_rows.assign(temperature=new_rows.temperature * 1.8 + 32)))
    assert raised.value.kind == "ambiguous"


@pytest.mark.parametrize(
    ("corrupt_table", "expected_kind", "expected_value"),
    [
        (lambda table: table.assign(humidity=table.humidity * 10), "ambiguous", "humidity"),
        (lambda table: table.drop(columns="rain"), "mismatch", "'rain'"),
        (lambda table: table.assign(time=table.time + pd.DateOffset(years=2)), "mismatch", "2024"),
        (
            lambda table: table.assign(time=pd.date_range("2022-03-01", periods=6, freq="7D")),
            "mismatch",
            "7d",
        ),
    ],
)
def test_incompatible_update_is_rejected(fitted, corrupt_table, expected_kind, expected_value):
    with pytest.raises(sc.InputError, match=expected_value) as raised:
        fitted.update(sc.read(corrupt_table(TABLE[400:406])))
    assert raised.value.kind == expected_kind


def test_read_like_reuses_read_options():
    table = make_weather_table(24 * 60, "h").rename(columns={"temperature": "x"})
    options = {"step": "1d", "columns": {"x": "temperature:K"}}
    table["x"] += 273.15
    fitted = sc.fit(sc.read(table[:1200], **options), "arima", verify=False)
    expected = get_forecast_values(fitted.update(sc.read(table, **options)).forecast())
    assert_allclose(
        get_forecast_values(fitted.update(sc.read(table[1190:], like=fitted)).forecast()), expected
    )


def test_update_command_is_idempotent(model_directory, run_cli):
    file_contents = []
    for _ in range(2):
        assert (
            run_cli("forecast", "new.csv", "--load", "m", "--save", "m", "--out", "f.csv")[0] == 0
        )
        file_contents.append([(model_directory / name).read_bytes() for name in ("m", "f.csv")])
    assert file_contents[0] == file_contents[1]
    assert set(pd.read_csv("f.csv").origin) == {str(TABLE.time[402].date())}


def test_loaded_model_forecasts_subset_in_other_units(model_directory, run_cli):
    arguments = ["--variables", "temperature", "--horizon", "2", "--units", "imperial"]
    assert run_cli("forecast", "--load", "m", *arguments, "--out", "f.csv")[0] == 0
    assert_allclose(
        pd.read_csv("f.csv")["mean"], sc.load("m").forecast().mean[0, 0, :2, 0] * 1.8 + 32
    )
    for arguments in (
        ["--horizon", "9"],
        ["--model", "var"],
        ["--end", "2021-06-01"],
        ["--save", "past.csv"],
    ):
        assert run_cli("forecast", "new.csv", "--load", "m", *arguments)[0] == 2


def test_stale_data_is_an_error_with_max_age(model_directory, run_cli):
    before = (model_directory / "m").read_bytes()
    status, _, stderr = run_cli(
        "forecast", "new.csv", "--load", "m", "--save", "m", "--max-age", "2d", "--out", "f.csv"
    )
    assert status == 2 and "stale" in stderr
    assert (model_directory / "m").read_bytes() == before and not (
        model_directory / "f.csv"
    ).exists()
    today = pd.Timestamp.now().normalize()
    make_weather_table(100, start=today - pd.Timedelta("100D")).to_csv("fresh.csv", index=False)
    assert run_cli("forecast", "fresh.csv", "--model", "arima", "--max-age", "25h")[0] == 0


def test_origin_includes_past_empty_rows_but_not_future_ones():
    today = pd.Timestamp.now().normalize()
    table = make_weather_table(200, start=today - pd.Timedelta("150D"))
    table.iloc[130:, 1:] = np.nan
    fitted = sc.fit(sc.read(table), "arima", verify=False)
    assert fitted.origin == today - pd.Timedelta("1D")
    assert "20 days old" in fitted.forecast().notes[0]


def test_load_rejects_corrupt_foreign_and_newer_files(model_directory):
    content = (model_directory / "m").read_bytes()
    with zipfile.ZipFile("newer", "w") as archive:
        archive.writestr("model.json", json.dumps({"stationcast": "9.0", "format": 99}))
    with zipfile.ZipFile("other", "w") as archive:
        archive.writestr(
            "model.json", json.dumps({"format": 1, "model": {"type": "Popen", "fields": {}}})
        )
    (model_directory / "truncated").write_bytes(content[: len(content) // 2])
    (model_directory / "corrupt").write_bytes(content[:-9000] + bytes(50) + content[-8950:])
    for name in ("truncated", "corrupt", "past.csv", "other", "newer", "absent"):
        with pytest.raises(sc.InputError, match=name) as raised:
            sc.load(name)
        assert raised.value.kind == "bad_model_file"
        assert ("stationcast 9.0" in str(raised.value)) == (name == "newer")


def test_kill_during_save_leaves_old_file_intact(model_directory):
    script = (
        "import os, signal, numpy as np, stationcast as sc\n"
        "fitted = sc.load('m').update(sc.read('new.csv'))\n"
        "write = np.lib.format.write_array\n"
        "def write_and_kill(*args, **kwargs):\n"
        "    write(*args, **kwargs)\n"
        "    os.kill(os.getpid(), signal.SIGKILL)\n"
        "np.lib.format.write_array = write_and_kill\n"
        "fitted.save('m')\n"
    )
    before = get_forecast_values(sc.load("m").forecast())
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert_array_equal(get_forecast_values(sc.load("m").forecast()), before)


def test_csv_output_escapes_spreadsheet_formulas(model_directory, run_cli):
    TABLE.assign(station="=HYPERLINK(1)", **{"@SUM(1)": TABLE.pressure**2}).to_csv(
        "formulas.csv", index=False
    )
    for arguments in (["forecast", "--model", "climatology"], ["clean"], ["explore"]):
        assert run_cli(*arguments, "formulas.csv", "--out", "f.csv")[0] == 0
        table = pd.read_csv("f.csv")
        assert set(table.station) == {"'=HYPERLINK(1)"} and "'@SUM(1)" in set(table.variable)


def test_unit_change_is_tracked_across_updates():
    table = make_weather_table(420, "h", start="2021-07-01")[["time", "temperature"]]
    switched = table.assign(temperature=table.temperature * 1.8 + 32)
    initial = fitted = sc.fit(sc.read(table[:400]), "arima", verify=False)
    for row in range(400, 420, 2):
        fitted = fitted.update(sc.read(switched[row : row + 2], like=fitted))
    assert_allclose(
        get_forecast_values(fitted.forecast()),
        forecast_after_updates(initial, table[400:]),
        atol=0.3,
    )


def test_branched_updates_share_only_old_rows():
    table = make_weather_table(200)
    base = sc.fit(sc.read(table[:190]), "arima", verify=False).update(sc.read(table[190:195]))
    warm, cold = (
        base.update(sc.read(table[195:197].assign(temperature=value))) for value in (9.0, 3.0)
    )
    later = warm.update(sc.read(table[197:]))
    last_values = [
        fitted.groups[0].observations.values[0, 196, 0] for fitted in (warm, cold, later)
    ]
    assert last_values == [9, 3, 9] and base.groups[0].observations.grid.length == 195
    assert np.shares_memory(*(fitted.groups[0].observations.values for fitted in (base, later)))
