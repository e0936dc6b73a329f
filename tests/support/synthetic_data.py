"""Synthetic observations with a known structure."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import stationcast as sc
from stationcast.api.sample import SAMPLE_PATH

QUANTILE_COLUMNS = [f"q{percent}" for percent in (5, *range(10, 100, 10), 95)]
VALUE_COLUMNS = ["mean", *QUANTILE_COLUMNS]
SMALL_LSTM_SETTINGS = {"units": 8, "updates": 24, "steps": 24, "batch": 8}
MODELS = [
    sc.Hybrid(**SMALL_LSTM_SETTINGS),
    sc.Arima(),
    sc.Var(),
    sc.Lstm(**SMALL_LSTM_SETTINGS),
    sc.Persistence(),
    sc.Climatology(),
]


def simulate_ar1(rng, row_count, coefficient, scale=1.0):
    return lfilter([1], [1, -coefficient], rng.normal(0, scale, row_count + 200))[200:]


def compute_diurnal_cycle(times):
    times = pd.DatetimeIndex(times)
    return np.asarray(6 * np.cos((times.hour + times.minute / 60 - 15) * np.pi / 12))


def make_weather_table(row_count=500, step="D", seed=0, start="2021-01-01"):
    """Return six variables. Pressure leads temperature by one step, so they are correlated."""
    rng = np.random.default_rng(seed)
    times = pd.date_range(start, periods=row_count, freq=step)
    pressure = simulate_ar1(rng, row_count + 1, 0.7, 2)
    anomaly = simulate_ar1(rng, row_count, 0.7) + 0.4 * pressure[:-1]
    season = -7 * np.cos(2 * np.pi * times.day_of_year.to_numpy() / 365.25)
    wetness = simulate_ar1(rng, row_count, 0.5) - 0.2 * pressure[:-1]
    table = pd.DataFrame(
        {
            "temperature": 14 + season + compute_diurnal_cycle(times) + anomaly,
            "pressure": 1013 + pressure[1:],
            "humidity": np.minimum(80 - 3 * anomaly + simulate_ar1(rng, row_count, 0.5, 6), 100),
            "wind_speed": np.exp(1 + simulate_ar1(rng, row_count, 0.6, 0.3)),
            "rain": np.maximum(wetness - 0.6, 0) ** 1.5 * 6,
            "wind_direction": simulate_ar1(rng, row_count, 0.6, 25).round() % 360,
        }
    )
    return table.round(1).assign(time=times)[["time", *table]]


def with_gaps(table, seed=0):
    """Return a copy of `table` with 3% of its values missing at random."""
    rng = np.random.default_rng(seed)
    table = table.copy()
    for name in table.columns.difference(["time", "station"]):
        table.loc[rng.random(len(table)) < 0.03, name] = np.nan
    return table


def get_forecast_values(result):
    return result.to_frame()[VALUE_COLUMNS].to_numpy()


def load_seattle_table():
    """Load the packaged sample, with the column names that reference/seattle.R uses."""
    return pd.read_csv(SAMPLE_PATH).rename(columns=lambda name: name.partition(" (")[0])


def load_r_reference():
    return json.loads((Path(__file__).parents[1] / "reference/seattle.json").read_text())
