"""Synthetic observations of any size."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

VARIABLE_KINDS = ("temperature", "pressure", "humidity", "wind_speed", "rain", "dew_point")


def make_synthetic_table(row_count, step, variable_count, station_count=1):
    """Return correlated variables and stations, with 1% of the values missing."""
    rng = np.random.default_rng(0)
    times = pd.date_range(end="2020-01-01", periods=row_count, freq=step)
    cycle = np.cos(times.day_of_year.to_numpy() / 58.1) + 0.6 * np.cos(times.hour.to_numpy() / 3.82)

    def simulate_ar1(*shape):
        return lfilter([0.5], [1, -0.85], rng.normal(size=shape))

    regional = simulate_ar1(row_count + 2)
    tables = []
    for station_index in range(station_count):
        anomalies = (
            0.7 * simulate_ar1(variable_count, row_count)
            + 0.6 * regional[station_index % 3 :][:row_count]
        )
        anomalies[rng.random(anomalies.shape) < 0.01] = np.nan
        table = {"station": f"S{station_index:04}", "time": times}
        for variable_index, z in enumerate(anomalies):
            values_by_kind = (
                12 + 6 * cycle + 3 * z,
                1010 + 7 * z,
                np.minimum(70 + 12 * z, 100),
                np.exp(1 + z / 2),
            )
            values_by_kind += (np.maximum(z - 0.6, 0) ** 2 * 5, 2 + 5 * cycle + 2 * z)
            table[f"{VARIABLE_KINDS[variable_index % 6]}_{variable_index}"] = values_by_kind[
                variable_index % 6
            ].round(1)
        tables.append(pd.DataFrame(table))
    return pd.concat(tables)
