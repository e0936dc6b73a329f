"""Hyperparameter search: its choice, its budget and its training rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from synthetic_data import MODELS, make_weather_table

import stationcast as sc


def test_finds_lag_that_default_settings_miss():
    series = lfilter([1], np.r_[1, np.zeros(11), -0.85], np.random.default_rng(0).normal(size=1500))
    table = pd.DataFrame({"time": pd.date_range("2020", periods=1500), "level": series})
    tuning = sc.tune(sc.read(table), sc.Var(), horizon=2, trials=10, fixed=["yearly", "trend"])
    assert tuning.model.lags >= 12
    assert tuning.trials.crps[0] == 1 and tuning.trials.crps[tuning.trials.chosen].item() < 0.8
    assert "trend" not in tuning.trials


def test_tuned_model_keeps_its_label(run_cli, tmp_path):
    make_weather_table(300)[["time", "temperature"]].to_csv(tmp_path / "a.csv", index=False)
    arguments = "--model", "short=var", "--set", "short.lags=1", "--tune", "--budget", 0.1
    status, _, messages = run_cli(
        "forecast", tmp_path / "a.csv", *arguments, "--out", tmp_path / "out.csv"
    )
    assert status == 0, messages
    assert set(pd.read_csv(tmp_path / "out.csv").model) == {"short"}


def test_ignores_rows_after_train_until():
    table = make_weather_table(500)
    changed = table.assign(
        temperature=np.where(table.index > 400, -table.temperature, table.temperature)
    )
    options = {"train_until": table.time[400], "trials": 3, "variables": "temperature"}
    first, second = (sc.tune(sc.read(rows), "arima", **options).trials for rows in (table, changed))
    pd.testing.assert_frame_equal(first.drop(columns="seconds"), second.drop(columns="seconds"))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_keeps_explicit_settings_of_every_model(model):
    model = replace(model, seed=3)
    tuning = sc.tune(
        sc.read(make_weather_table(200)), model, horizon=2, variables="temperature", trials=2
    )
    assert tuning.trials.chosen.sum() == 1
    assert tuning.model.seed == 3 and getattr(tuning.model, "units", 8) == 8


def test_stops_after_first_trial_when_budget_is_exceeded(run_cli, tmp_path):
    make_weather_table(200).to_csv(tmp_path / "a.csv", index=False)
    status, output, _ = run_cli(
        "backtest", tmp_path / "a.csv", "--model", "var", "--tune", "--budget", "1e-6"
    )
    assert status == 0 and "Tuning var" in output and output.count("auto") == 2
