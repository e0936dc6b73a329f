"""Seeded synthetic records for the pretrained networks' tests."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

FIRST_TIME = "2021-03-01T00:00"


def simulate_hourly(row_count, seed=0):
    """Return series with daily and yearly cycles, and AR(1) anomalies of unit variance."""
    random = np.random.default_rng(seed)
    noise = lfilter([0.2], [1, -0.98], random.standard_normal((5, row_count)))
    hours = np.arange(row_count)
    day = -np.cos(2 * np.pi * (hours - 1) / 24)
    year = np.sin(2 * np.pi * (hours / 24 - 45) / 365.25)
    temperature = 12 + 4 * day + 9 * year + 3 * noise[0]
    wind_speed = np.maximum(3 + day + 1.5 * noise[1], 0)
    return {
        "temperature": temperature,
        "dew_point": temperature - np.abs(5 + 3 * day + 2 * noise[2]),
        "pressure": 1014 + 7 * noise[3],
        "wind_speed": wind_speed,
        "wind_gust": 1.6 * wind_speed,
        "wind_direction": (240 + 60 * noise[4]) % 360,
        "precipitation": np.maximum(-2 * noise[3] - 2.5, 0),
        "radiation": np.maximum(day, 0) * (550 + 200 * year) * (0.8 + 0.2 * np.tanh(noise[3])),
    }


def simulate_record(step, row_count, seed=0):
    """Return observations for the ``hourly`` or the ``daily`` weights."""
    if step == "hourly":
        return simulate_hourly(row_count, seed)
    days = {
        name: series.reshape(-1, 24)
        for name, series in simulate_hourly(24 * row_count, seed).items()
    }
    return {
        "temperature_min": days["temperature"].min(axis=1),
        "temperature_max": days["temperature"].max(axis=1),
        "pressure_morning": days["pressure"][:, 9].copy(),
        "wind_speed_mean": days["wind_speed"].mean(axis=1),
        "wind_direction_afternoon": days["wind_direction"][:, 15].copy(),
        "precipitation_sum": days["precipitation"].sum(axis=1),
    }


def write_corpus(directory, station_count=6, day_count=120):
    """Write hourly stations, 10 degrees of longitude apart, in the corpus layout."""
    names = [f"S{index}" for index in range(station_count)]
    times = pd.date_range(FIRST_TIME, periods=24 * day_count, freq="h", tz="UTC")
    tables = [
        pd.DataFrame(simulate_hourly(len(times), seed)).assign(station=name, time=times)
        for seed, name in enumerate(names)
    ]
    (directory / "hourly").mkdir(parents=True)
    pd.concat(tables).to_parquet(directory / "hourly" / "synthetic.parquet")
    longitudes = 10 * np.arange(station_count) + 1
    metadata = pd.DataFrame({"station": names, "latitude": 46, "longitude": longitudes})
    metadata.to_csv(directory / "stations.csv", index=False)
    return directory
