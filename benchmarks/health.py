"""Inject slow faults into real records, and measure how many `health` detects.

python benchmarks/health.py DATA_DIRECTORY
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import stationcast as sc

FAULT_DAY_COUNT = 28
TRIAL_COUNT = 4
# Each fault's variable kind, and its effect on readings `x`. `unit` is one metric unit, expressed
# in the file's unit.
FAULTS = {
    "3 °C too warm": ("temperature", lambda x, unit: x + 3 * unit),
    "drifting to -4 °C": ("temperature", lambda x, unit: x - np.linspace(0, 4 * unit, len(x))),
    "4 hPa too high": ("pressure", lambda x, unit: x + 4 * unit),
    "blocked gauge": ("precipitation", lambda x, unit: 0 * x),
    "gauge at 2.5 times": ("precipitation", lambda x, unit: 2.5 * x),
    "seized cups": ("wind_speed", lambda x, unit: 0 * x),
    "wind halved": ("wind_speed", lambda x, unit: x / 2),
    "vane turned 90°": ("wind_direction", lambda x, unit: (x + 90) % 360),
    "humidity at 100%": ("humidity", lambda x, unit: 0 * x + 100),
}


def find_variable_index(observations, kind):
    kinds = [variable.kind for variable in observations.variables]
    return kinds.index(kind) if kind in kinds else None


def run_network_trial(observations, rng, station_count):
    """Inject each fault at a separate station, and return whether each one was detected."""
    values = observations.values.copy()
    injected_faults = []
    row_count = FAULT_DAY_COUNT * observations.grid.rows_per_day
    for station_index, name in zip(rng.permutation(station_count), [*FAULTS, *FAULTS]):
        kind, apply_fault = FAULTS[name]
        variable_index = find_variable_index(observations, kind)
        first_row = rng.integers(
            observations.grid.length // 3, observations.grid.length - row_count
        )
        selection = np.s_[station_index, first_row : first_row + row_count, variable_index]
        if variable_index is not None and np.isnan(values[selection]).mean() < 0.2:
            values[selection] = apply_fault(
                values[selection], observations.variables[variable_index].convert_difference(1)
            )
            injected_faults.append(
                (
                    name,
                    observations.stations[station_index],
                    observations.names[variable_index],
                    *observations.grid.to_timestamps(np.array([first_row, first_row + row_count])),
                )
            )
    episodes = (
        sc.health(replace(observations, values=values)).to_frame().query("problem != 'silent'")
    )
    return [
        (
            name,
            (
                (episodes.station == station)
                & (episodes.variable == variable)
                & (episodes.start <= end)
                & (episodes.end >= start)
            ).any(),
        )
        for name, station, variable, start, end in injected_faults
    ]


def run_single_station_trials(observations, guidance, rng):
    for name, (kind, apply_fault) in [*FAULTS.items()] * TRIAL_COUNT:
        variable_index = find_variable_index(observations, kind)
        if variable_index is not None:
            values = observations.values.copy()
            first_row = rng.integers(observations.grid.length - FAULT_DAY_COUNT * 24)
            selection = np.s_[0, first_row : first_row + FAULT_DAY_COUNT * 24, variable_index]
            values[selection] = apply_fault(values[selection], 1)
            start, end = observations.grid.to_timestamps(
                np.array([first_row, first_row + FAULT_DAY_COUNT * 24])
            )
            episodes = sc.health(replace(observations, values=values), guidance=guidance).to_frame()
            episodes = episodes[
                (episodes.problem != "silent")
                & (episodes.variable == observations.names[variable_index])
            ]
            yield name, ((episodes.start <= end) & (episodes.end >= start)).any()


def main(directory: Path) -> None:
    datasets = {
        "Ireland, hourly": sc.read(directory / "ireland-2017.csv.gz"),
        "Ireland, daily": sc.read(directory / "ireland-2017.csv.gz", step="1d"),
        "Australia, daily": sc.read(directory / "australia.csv.gz").select(start="2014-01-01"),
        "Budva, with guidance": sc.read(directory / "budva.csv.gz").select(start="2024-02-01"),
    }
    columns = {}
    for title, observations in datasets.items():
        rng = np.random.default_rng(0)
        guidance = None
        if len(observations.stations) == 1:
            guidance = sc.read_guidance(directory / "budva-guidance.csv.gz")
            results = list(run_single_station_trials(observations, guidance, rng))
        else:
            results = [
                result
                for _ in range(2 * TRIAL_COUNT)
                for result in run_network_trial(observations, rng, len(observations.stations))
            ]
        detection_rates = (
            pd.DataFrame(results, columns=["fault", "detected"]).groupby("fault")["detected"].mean()
        )
        baseline_health = sc.health(observations, guidance=guidance)
        sensor_years = (
            len(baseline_health.sensors)
            * observations.grid.length
            * observations.grid.step
            / 31_556_952
        )
        episode_count = (baseline_health.to_frame().problem != "silent").sum()
        columns[title] = detection_rates.map("{:.0%}".format).reindex(FAULTS, fill_value="")
        columns[title]["Findings in 100 untouched sensor-years"] = (
            f"{100 * episode_count / sensor_years:.1f}"
        )
    print(pd.DataFrame(columns).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
