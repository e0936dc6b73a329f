"""The command line: outputs, exit statuses, error messages and imports."""

import subprocess
import sys

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import VALUE_COLUMNS, make_weather_table

import stationcast as sc
from stationcast.cli.app import app

COLUMNS = ["station", "variable", "unit", "model", "origin", "time", "lead", *VALUE_COLUMNS]


@pytest.fixture
def input_path(tmp_path):
    make_weather_table(300).to_csv(tmp_path / "farm.csv", index=False)
    return tmp_path / "farm.csv"


def test_demo_forecasts_and_credits_sample(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, stdout, stderr = run_cli("demo")
    assert status == 0
    assert "Seattle: hybrid forecast from 2015-12-31" in stdout and "Thu 07 Jan" in stdout
    assert "NOAA" in stderr


@pytest.mark.parametrize(
    ("suffix", "reader"),
    [("csv", pd.read_csv), ("parquet", pd.read_parquet), ("json", pd.read_json)],
)
def test_output_file_equals_api_forecast(run_cli, input_path, suffix, reader):
    output_path = input_path.with_name(f"out.{suffix}")
    assert (
        run_cli(
            "forecast", input_path, "--model", "arima", "--horizon", "3d", "--out", output_path
        )[0]
        == 0
    )
    written = reader(output_path)
    expected = sc.forecast(sc.read(input_path), "arima", horizon=3).to_frame()
    assert list(written) == COLUMNS
    assert_allclose(written[VALUE_COLUMNS], expected[VALUE_COLUMNS], rtol=1e-8, atol=1e-9)
    assert (pd.to_datetime(written.time) == expected.time).all()


def test_backtest_prints_every_metric(run_cli, input_path):
    status, stdout, _ = run_cli(
        "backtest", input_path, "--model", "arima", "--tolerance", "temperature=1.5"
    )
    assert status == 0
    for expected_text in (
        "MSE",
        "RMSE",
        "MAE",
        "CRPS",
        "cover",
        "accuracy",
        "persistence",
        "within 1.5 °C",
    ):
        assert expected_text in stdout


@pytest.mark.parametrize(
    ("arguments", "kind", "expected_text"),
    [
        (["--variables", "temprature"], "unknown_name", "'temperature'"),
        (["--model", "prophet"], "unknown_name", "prophet"),
        (["--stations", "Mars"], "unknown_name", "Mars"),
        (["--horizon", "0"], "bad_option", "horizon"),
        (["--horizon", "36h"], "bad_option", "36h"),
        (["--horizon", "soon"], "bad_option", "soon"),
        (["--horizon", "999999"], "past_limit", "horizon"),
        (["--end", "2021-01-05"], "too_short", "rows"),
        (["--start", "2030-01-01"], "no_readings", "rows"),
        (["--start", "01/02/2021"], "bad_option", "01/02/2021"),
        (["--set", "units"], "bad_option", "NAME=VALUE"),
        (["--set", "units=0"], "bad_option", "1024"),
        (["--units", "cubits"], "unknown_name", "cubits"),
    ],
)
def test_invalid_option_exits_2_without_output(run_cli, input_path, arguments, kind, expected_text):
    output_path = input_path.with_name("out.csv")
    arguments = ["forecast", str(input_path), *arguments, "--out", str(output_path)]
    status, stdout, stderr = run_cli(*arguments)
    assert (status, stdout) == (2, "")
    assert expected_text in stderr and not output_path.exists()
    with pytest.raises(sc.InputError) as raised:
        app(arguments)
    assert raised.value.kind == kind


def test_file_without_time_column_exits_2(run_cli, input_path):
    make_weather_table(50).drop(columns="time").to_csv(input_path, index=False)
    status, _, stderr = run_cli("forecast", input_path)
    assert status == 2 and "time column" in stderr


def test_input_is_never_overwritten(run_cli, input_path):
    before = input_path.read_bytes()
    assert run_cli("forecast", input_path, "--out", input_path)[0] == 2
    assert input_path.read_bytes() == before


def test_failed_station_exits_1_and_others_are_written(run_cli, input_path):
    pd.concat(
        [make_weather_table(100).assign(station="A"), make_weather_table(4).assign(station="B")]
    ).to_csv(input_path, index=False)
    status, _, stderr = run_cli(
        "forecast", input_path, "--model", "arima", "--out", input_path.with_name("out.csv")
    )
    assert status == 1 and "Failed: B:" in stderr
    assert set(pd.read_csv(input_path.with_name("out.csv")).station) == {"A"}


@pytest.mark.parametrize(
    ("arguments", "heavy_module"), [("--help", "numpy"), ("forecast {} --model arima", "torch")]
)
def test_heavy_libraries_load_only_when_needed(input_path, arguments, heavy_module):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "stationcast",
        *arguments.format(input_path).split(),
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported_modules and heavy_module not in imported_modules


def test_fit_prints_diagnostics(run_cli, tmp_path):
    make_weather_table(300).to_csv(tmp_path / "a.csv", index=False)
    status, stdout, _ = run_cli(
        "fit", tmp_path / "a.csv", "--model", "var,arima,lstm", "--set", "updates=9"
    )
    assert status == 0
    for expected_text in (
        "FPE",
        "Portmanteau, adjusted",
        "ARCH-LM",
        "Kurtosis",
        "stable",
        "Granger",
        "impulse",
        "Variance decomposition",
        "Ljung-Box",
        "Learning curves",
    ):
        assert expected_text in stdout
