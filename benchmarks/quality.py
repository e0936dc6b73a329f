"""Fault detection, false flags and gap filling error, on real records.

python benchmarks/quality.py DATA_DIRECTORY
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import stationcast as sc
from stationcast.data.flags import FIRST_REMOVED, FIRST_SUSPECT
from stationcast.diagnostics.decomposition import decompose_series

STATIONS_BY_FILE = {
    "weatherAUS.csv.gz": ["Sydney", "MelbourneAirport", "Darwin", "AliceSprings", "MountGinini"],
    "ireland-2017.csv.gz": ["DUBLIN AIRPORT", "MALIN HEAD", "MULLINGAR"],
    "beijing.csv.gz": None,
    "petrolina.csv.gz": None,
    "jena-2020.csv.gz": None,
}
KINDS = ("temperature", "dew_point", "pressure", "humidity", "wind_speed")
UNIT_ERRORS = {
    "temperature": lambda x: x * 1.8 + 32,  # °F among °C
    "dew_point": lambda x: x * 1.8 + 32,
    "pressure": lambda x: x / 10,  # kPa among hPa
    "humidity": lambda x: x / 100,  # a fraction among percentages
    "wind_speed": lambda x: x * 3.6,  # km/h among m/s
}


def sample_segments(rng, is_usable, length, fraction):
    """Return segment × row indices of separated, fully usable segments that cover `fraction`."""
    start_rows = np.arange(2, len(is_usable) - length - 2, length + max(length, 5))
    rows = start_rows[:, None] + np.arange(-1, length + 1)
    rows = rng.permutation(rows[is_usable[rows].all(axis=1)])
    return rows[: max(int(fraction * is_usable.sum() / length), 1), 1:-1]


def iterate_test_series(observations):
    for variable_index, variable in enumerate(observations.variables):
        for station_index in range(len(observations.stations)):
            if (
                variable.kind in KINDS
                and (~np.isnan(observations.values[station_index, :, variable_index])).sum() > 1000
            ):
                yield station_index, variable_index, variable.kind


def measure_fault_detection(observations, fault, rng):
    values = observations.values.copy()
    injected = []
    decompositions = [
        decompose_series(station, observations.grid) for station in observations.values
    ]
    for station_index, variable_index, kind in iterate_test_series(observations):
        column = values[station_index, :, variable_index]
        is_usable = ~np.isnan(column)
        if fault == "stuck":  # not in a calm or a fog, where valid readings repeat too
            is_usable &= column > np.nanquantile(column, 0.1) if kind == "wind_speed" else True
            is_usable &= column < 94 if kind == "humidity" else True
        rows = sample_segments(
            rng, is_usable, 24 if fault == "stuck" else 1, 0.02 if fault == "stuck" else 0.004
        )
        if fault == "spike":
            anomaly_std = np.nanstd(
                (decompositions[station_index].trend + decompositions[station_index].remainder)[
                    :, variable_index
                ]
            )
            column[rows] += (
                rng.choice([-1, 1], rows.shape) * rng.uniform(5, 10, rows.shape) * anomaly_std
            )
        else:
            column[rows] = (
                column[rows[:, :1] - 1] if fault == "stuck" else UNIT_ERRORS[kind](column[rows])
            )
        injected.append((station_index, rows.ravel(), variable_index, kind))
    flags = sc.clean(replace(observations, values=values), fill="none").flags
    for station_index, rows, variable_index, kind in injected:
        yield {
            "fault": fault,
            "kind": kind,
            "cases": len(rows),
            "flagged": (flags[station_index, rows, variable_index] >= FIRST_SUSPECT).sum(),
        }


def measure_fill_error(network, stations, length, rng):
    """Mask segments of each variable, and yield the fill RMSE relative to linear interpolation."""
    observations = network.select(stations)
    values = network.values.copy()
    masked = []
    for station_index, variable_index, kind in iterate_test_series(observations):
        rows = sample_segments(
            rng, ~np.isnan(observations.values[station_index, :, variable_index]), length, 0.05
        ).ravel()
        values[
            network.stations.index(observations.stations[station_index]), rows, variable_index
        ] = np.nan
        masked.append((station_index, rows, variable_index, kind))
    masked_network = replace(network, values=values)
    methods = ("auto", "interpolate")
    filled = {
        method: sc.clean(masked_network, stations=stations, fill=method).values
        for method in methods
    }
    filled["linear"] = np.array(
        [
            pd.DataFrame(station_values).interpolate(limit_area="inside")
            for station_values in masked_network.select(stations).accepted_values
        ]
    )
    for station_index, rows, variable_index, kind in masked:
        errors = {
            method: np.sqrt(
                np.nanmean(
                    (filled[method] - observations.values)[station_index, rows, variable_index] ** 2
                )
            )
            for method in filled
        }
        yield {
            "gap": length,
            "kind": kind,
            **{method: errors[method] / errors["linear"] for method in methods},
        }


def main(directory):
    rng = np.random.default_rng(0)
    detections = []
    baseline_counts = []
    fill_errors = []
    for name, stations in STATIONS_BY_FILE.items():
        network = sc.read(directory / name)
        observations = network.select(stations)
        flags = sc.clean(network, fill="none").flags
        counts = {
            "flagged": (flags >= FIRST_SUSPECT).sum(),
            "removed": (flags >= FIRST_REMOVED).sum(),
        }
        baseline_counts.append(
            {"file": name, "readings": (~np.isnan(network.values)).sum(), **counts}
        )
        detections += [
            row
            for fault in ("spike", "slip", "stuck")
            for row in measure_fault_detection(observations, fault, rng)
        ]
        fill_errors += [
            row | {"file": name}
            for gap_length in (1, 6, 48)
            for row in measure_fill_error(network, stations, gap_length, rng)
        ]
    detections, baseline_counts, fill_errors = map(
        pd.DataFrame, (detections, baseline_counts, fill_errors)
    )
    totals = [
        detections.pivot_table(column, "kind", "fault", "sum", margins=True)
        for column in ("flagged", "cases")
    ]
    print("Injected faults flagged, %", (100 * totals[0] / totals[1]).round(1), sep="\n")
    baseline_counts = baseline_counts.set_index("file")
    baseline_counts.loc["All"] = baseline_counts.sum()
    percentages = 100 * baseline_counts[["flagged", "removed"]].div(
        baseline_counts.readings, axis=0
    )
    print("\nUntouched readings, %", percentages.round(3), sep="\n")
    for method in ("auto", "interpolate"):
        table = fill_errors.pivot_table(method, "file", "gap", margins=True).round(2)
        print(f"\nRMSE of --fill {method} over linear interpolation's", table, sep="\n")
    worse = fill_errors[fill_errors["auto"] > 1]
    print(
        f"\nauto is behind linear in {len(worse)} of {len(fill_errors)} series and gap lengths",
        worse.round(2),
        sep="\n",
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
