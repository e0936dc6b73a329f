"""Scenario paths: any number, labelled, and joint across stations."""

import numpy as np
import pandas as pd
import pytest
from synthetic_data import SMALL_LSTM_SETTINGS, make_weather_table

import stationcast as sc


def make_region_table(step="D", row_count=900):
    """Return three stations with nearly identical weather and independent gaps."""
    regional_table = make_weather_table(row_count, step)[["time", "temperature"]]
    rng = np.random.default_rng(1)
    tables = []
    for name in "ABC":
        station_table = regional_table.assign(
            station=name, temperature=regional_table.temperature + rng.normal(0, 0.2, row_count)
        )
        tables.append(
            station_table[(rng.random(row_count) > 0.03) | (station_table.index > row_count - 3)]
        )
    return pd.concat(tables)


@pytest.mark.parametrize(
    ("model", "step", "row_count"),
    [(sc.Hybrid(**SMALL_LSTM_SETTINGS), "D", 900), ("arima", "D", 900), ("arima", "h", 5000)],
)
def test_paths_preserve_correlation_between_stations(model, step, row_count):
    paths = sc.forecast(sc.read(make_region_table(step, row_count)), model, verify=False).paths(
        800
    )["temperature"]
    assert paths.dims == ("station", "path", "time")
    assert paths.units == "°C"
    # Independent stations would give 0.58.
    assert (paths.sum("station").std("path") / paths.std("path").sum("station")).min() > 0.9


def test_resampled_paths_preserve_quantiles_and_autocorrelation():
    forecast = sc.forecast(sc.read(make_weather_table(900)), "arima", verify=False)
    resampled_paths, original_paths = (
        forecast.paths(path_count)["temperature"].values[0] for path_count in (5000, 500)
    )
    assert len(np.unique(resampled_paths, axis=0)) == 5000
    assert (
        pytest.approx(forecast.quantiles([0.1, 0.9])[0, 0, :, 0], abs=0.2)
        == np.quantile(resampled_paths, [0.1, 0.9], axis=0).T
    )
    assert np.corrcoef(resampled_paths.T) == pytest.approx(np.corrcoef(original_paths.T), abs=0.06)
    assert forecast.paths(3).equals(forecast.paths(3))
    assert not forecast.paths(3).equals(forecast.paths(3, seed=1))


def test_cli_writes_paths_and_validates_path_count(run_cli, tmp_path):
    make_region_table().to_csv(tmp_path / "a.csv", index=False)
    arguments = "forecast", tmp_path / "a.csv", "--model", "arima", "--no-verify", "--paths"
    assert run_cli(*arguments, 20, "--out", tmp_path / "paths.parquet")[0] == 0
    table = pd.read_parquet(tmp_path / "paths.parquet")
    assert list(table) == [
        "station",
        "variable",
        "unit",
        "model",
        "origin",
        "time",
        "lead",
        "path",
        "value",
    ]
    assert len(table) == 3 * 7 * 20
    assert run_cli(*arguments, 20)[0] == run_cli(*arguments, 0, "--out", tmp_path / "b.csv")[0] == 2
    assert "limit" in run_cli(*arguments, 10**12, "--out", tmp_path / "b.csv")[2]
