"""The pretrained networks alone on the tasks in ../shared/benchmark, and their inference time.

The raw values go straight to the kernel: no quality control, ARIMA, stacking or calibration.
These tasks are for reporting. Choose training settings on the corpus's validation stations.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from stationcast.models.pretrained.hurdle import compute_quantiles
from stationcast.models.pretrained.inference import create_state, predict
from stationcast.models.pretrained.time_features import Location
from stationcast.models.pretrained.weights import load_weights

SHARED = Path(__file__).resolve().parents[2] / "shared"
sys.path.insert(0, str(SHARED / "benchmark"))
import score  # noqa: E402

TASKS = ("world-new", "beijing-new", "australia-new", "beijing", "sydney")
# Each column's variable, and the factor that converts it to that variable's unit.
COLUMNS = {
    "temperature (°C)": ("temperature", 1),
    "dew_point (°C)": ("dew_point", 1),
    "pressure (hPa)": ("pressure", 1),
    "wind_speed (m/s)": ("wind_speed", 1),
    "TEMP": ("temperature", 1),
    "DEWP": ("dew_point", 1),
    "PRES": ("pressure", 1),
    "WSPM": ("wind_speed", 1),
    "MinTemp": ("temperature_min", 1),
    "MaxTemp": ("temperature_max", 1),
    "Rainfall": ("precipitation_sum", 1),
    "WindSpeed9am": ("wind_speed_morning", 1 / 3.6),
    "WindSpeed3pm": ("wind_speed_afternoon", 1 / 3.6),
    "Humidity9am": ("humidity_morning", 1),
    "Humidity3pm": ("humidity_afternoon", 1),
    "Pressure9am": ("pressure_morning", 1),
    "Pressure3pm": ("pressure_afternoon", 1),
}
LOCATIONS = {
    "Dongsi": Location(39.93, 116.42, 45, 8),
    "Sydney": Location(-33.86, 151.21, 39),
    "MelbourneAirport": Location(-37.67, 144.83, 113),
    "Brisbane": Location(-27.48, 153.04, 8),
    "Perth": Location(-31.92, 115.87, 25),
    "AliceSprings": Location(-23.80, 133.89, 546),
}
MEAN_LEVELS = (np.arange(100) + 0.5) / 100


def read_locations():
    table = pd.read_csv(SHARED / "data/world-stations.csv")
    return LOCATIONS | {
        row.station: Location(row.latitude, row.longitude, row.elevation, 0)
        for row in table.itertuples()
    }


def forecast_trial(weights, trial, readings, location):
    """Return one station's forecasts in the scorer's table format."""
    origin_times = readings.index[trial.origins(readings.index)]
    readings = readings.loc[trial.period]
    names, factors = zip(*(COLUMNS[column] for column in trial.variables))
    observations = dict(zip(names, (readings[trial.variables] * factors).to_numpy().T))
    leads = np.arange(1, trial.horizon + 1)
    state = create_state(weights, readings.index[0], location)
    origins = readings.index.get_indexer(origin_times)
    prediction, _ = predict(weights, state, observations, origins, leads)
    deciles, dense_quantiles = (
        compute_quantiles(weights.layout, prediction, levels) / np.array(factors)[:, None]
        for levels in (score.LEVELS, MEAN_LEVELS)
    )
    index = pd.MultiIndex.from_product(
        [origin_times, leads, trial.variables], names=["origin", "lead", "variable"]
    )
    table = pd.DataFrame(deciles.reshape(len(index), -1), index, score.QUANTILES)
    return table.assign(mean=dense_quantiles.mean(axis=-1).ravel()).reset_index()


def score_task(name, weights_by_step):
    task = score.Task.load(SHARED / f"benchmark/{name}.json")
    records = task.records()
    weights = weights_by_step[task.step]
    forecasts = pd.concat(
        forecast_trial(weights, trial, records[station], locations.get(station)).assign(
            station=station, model=model
        )
        for model, locations in (("network", {}), ("located", read_locations()))
        for trial in task.trials()
        for station in task.stations
    )
    losses = score.all_losses(task, forecasts)
    losses = losses[losses["model"].str.match("ours:|chronos-2|climatology")]
    by_variable = {
        variable: score.summary(rows)["crps"] for variable, rows in losses.groupby("variable")
    }
    print(f"\n{name}\n{score.summary(losses).round(3).to_string()}")
    print(pd.DataFrame(by_variable).drop("climatology").round(3).to_string())


def measure_inference(weights):
    """Print the minimum of five CPU times for four years of rows, with 1 and 3,000 origins."""
    readings = score.Task.load(SHARED / "benchmark/beijing.json").records()["Dongsi"]
    observations = {COLUMNS[name][0]: readings[name] for name in ("TEMP", "DEWP", "PRES", "WSPM")}
    state = create_state(weights, readings.index[0], LOCATIONS["Dongsi"])
    for origin_count in (1, 3000):
        origins = np.linspace(0, len(readings) - 1, origin_count).astype(int)
        seconds = []
        for _ in range(5):
            start = time.process_time()
            predict(weights, state, observations, origins, np.arange(6, 73, 6))
            seconds.append(time.process_time() - start)
        print(f"{len(readings)} rows, {origin_count} origins × 12 leads: {min(seconds):.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--hourly", type=load_weights, default="hourly", help="a weights file")
    parser.add_argument("--daily", type=load_weights, default="daily", help="a weights file")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        measure_inference(arguments.hourly)
        for name in arguments.tasks:
            score_task(name, {"1h": arguments.hourly, "1D": arguments.daily})


if __name__ == "__main__":
    main()
