"""Concurrent runs, failed runs and invalid rows cause no loss of data."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import get_forecast_values, make_weather_table

import stationcast as sc

TABLE = make_weather_table(420)
FAST_MODEL_OPTIONS = ["--model", "persistence"]


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    TABLE[:400].to_csv("in.csv", index=False)
    return tmp_path


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_concurrent_updates_both_keep_their_rows(working_directory, order):
    initial = sc.fit(sc.read("in.csv"), "arima", verify=False)
    initial.save("model")
    updated_models = [
        sc.load("model").update(sc.read(rows)) for rows in (TABLE[400:410], TABLE[410:])
    ]
    for index in order:
        updated_models[index].save("model")
    saved = sc.load("model")
    assert_allclose(saved.groups[0].observations.values, sc.read(TABLE).values, atol=1e-4)
    assert_allclose(
        get_forecast_values(saved.forecast()),
        get_forecast_values(initial.update(sc.read(TABLE[400:])).forecast()),
        atol=1e-3,
    )


def test_future_row_is_never_the_origin():
    today = pd.Timestamp.now().normalize()
    table = make_weather_table(100, start=today - pd.Timedelta(days=101))
    with_future_row = pd.concat([table, table[-1:].assign(time=today + pd.Timedelta(days=30))])
    fitted = sc.fit(sc.read(table[:90]), "persistence", verify=False)
    assert fitted.update(sc.read(with_future_row[90:])).origin == table.time.iloc[-1]
    assert (
        sc.fit(sc.read(with_future_row), "persistence", verify=False).origin == table.time.iloc[-1]
    )


def test_update_reuses_date_order(working_directory, run_cli):
    table = make_weather_table(62, start="2021-01-01")  # it ends on 03/03, and 04/03 follows
    table[:-1].to_csv("in.csv", index=False, date_format="%d/%m/%Y")
    make_weather_table(2, start="2021-03-03").to_csv("new.csv", index=False, date_format="%d/%m/%Y")
    assert run_cli("forecast", "in.csv", *FAST_MODEL_OPTIONS, "--save", "model")[0] == 0
    assert run_cli("forecast", "new.csv", "--load", "model", "--save", "model")[0] == 0
    assert sc.load("model").origin == pd.Timestamp("2021-03-04")


@pytest.mark.parametrize("command", ["forecast", "clean", "backtest"])
@pytest.mark.parametrize("output_path", ["~/in.csv", "./inner/../in.csv", "link.csv", "hard.csv"])
def test_output_cannot_overwrite_input(working_directory, run_cli, command, output_path):
    (working_directory / "inner").mkdir()
    (working_directory / "link.csv").symlink_to("in.csv")
    os.link("in.csv", "hard.csv")
    before = read_files(working_directory)
    assert run_cli(command, "in.csv", "--out", output_path)[0] == 2
    assert read_files(working_directory) == before


@pytest.mark.parametrize("model_path", ["absent/model", "inner"])
def test_failed_write_leaves_all_outputs_unchanged(working_directory, run_cli, model_path):
    (working_directory / "inner").mkdir()
    (working_directory / "out.csv").write_text("yesterday's")
    before = read_files(working_directory)
    assert (
        run_cli(
            "forecast", "in.csv", *FAST_MODEL_OPTIONS, "--out", "out.csv", "--save", model_path
        )[0]
        == 2
    )
    assert read_files(working_directory) == before


def build_command(*arguments, preamble=""):
    program = f"{preamble}\nfrom stationcast.cli.app import main\nmain()"
    return [sys.executable, "-c", program, *arguments]


@pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and limits on resources")
@pytest.mark.parametrize("fault", ["full output", "closed output", "full disk"])
def test_unwritable_output_gives_error_without_traceback(working_directory, fault):
    file_size_limit = (
        "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))"
    )
    arguments = build_command(
        "forecast",
        "in.csv",
        *FAST_MODEL_OPTIONS,
        "--out",
        "out.csv",
        preamble=file_size_limit * (fault == "full disk"),
    )
    if fault != "full disk":
        arguments = [
            "sh",
            "-c",
            '"$@" ' + (">&-" if fault == "closed output" else ">/dev/full"),
            "sh",
            *arguments[:-2],
        ]
    before = read_files(working_directory)
    process = subprocess.run(arguments, capture_output=True, text=True)
    assert (
        process.returncode == 2 and "Error" in process.stderr and "Traceback" not in process.stderr
    )
    assert read_files(working_directory) == before


def test_verdict_counts_only_scored_forecasts():
    table = make_weather_table(1000)[["time", "temperature", "pressure"]]
    table.loc[900:990, "pressure"] = np.nan
    counts = sc.fit(sc.read(table), "arima").verdict.set_index("variable").n
    assert counts["pressure"] < 0.7 * counts["temperature"]
