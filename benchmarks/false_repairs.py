"""How often quality control alters valid weather, and how often it repairs injected faults.

python benchmarks/false_repairs.py CORPUS_DIRECTORY [SEED] [WINDOWS_PER_STATION]

Windows are cut from agency records, half of them just after a station's largest changes. Each is
written hourly or daily, in metric or US units, with those units stated or not.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

import stationcast as sc
from stationcast.data.flags import FLAG_DESCRIPTIONS, Flag, is_changed
from stationcast.qc.quality_control import QualityControl
from stationcast.qc.variable_selection import select_usable_variables

DAY_COUNTS = (30, 120, 800)
FAHRENHEIT = ("°C", "°F", lambda values: (values * 1.8 + 32).round())
UNITS = {  # the metric unit, the US unit, and the conversion as a US source rounds it
    "temperature": FAHRENHEIT,
    "tmin": FAHRENHEIT,
    "tmax": FAHRENHEIT,
    "dew_point": FAHRENHEIT,
    "humidity": ("%", "%", lambda values: values.round()),
    "pressure": ("hPa", "inHg", lambda values: (values / 33.8639).round(2)),
    "wind_speed": ("m/s", "mph", lambda values: (values / 0.44704).round()),
    "wind_direction": ("°", "°", lambda values: values),
    "precipitation": ("mm", "in", lambda values: (values / 25.4).round(2)),
    "radiation": ("W/m²", "W/m²", lambda values: values),
}


def aggregate_days(rows):
    days = rows.resample("D")
    table = days[rows.columns.intersection(["dew_point", "humidity", "pressure", "wind_speed"])]
    table = table.mean().assign(tmin=days["temperature"].min(), tmax=days["temperature"].max())
    return table[days["temperature"].count() >= 20].round(1)


def iterate_windows(directory, rng, windows_per_station):
    """Yield each window's description, its metric rows and its station's location."""
    stations = pd.read_csv(directory / "stations.csv", dtype={"station": str})
    stations = stations.drop_duplicates("station").set_index("station")
    for path in sorted(directory.glob("*/*.parquet")):
        for name, rows in pd.read_parquet(path).groupby("station", observed=True):
            rows = rows.drop(columns="station").set_index("time").astype(float).round(2)
            rows = rows.dropna(axis=1, how="all")
            daily_means = rows.iloc[:, 0].resample("D").mean()
            changes = (daily_means.rolling(3).mean().diff(3).abs()).iloc[30:].dropna()
            location = tuple(stations.loc[name, ["latitude", "longitude", "elevation"]].dropna())
            for index in range(windows_per_station if len(changes) else 0):
                candidates = changes.nlargest(10) if index % 2 else changes
                end = candidates.index[rng.integers(len(candidates))]
                end += pd.Timedelta(days=int(rng.integers(0, 8)))
                day_count = rng.choice(DAY_COUNTS)
                window = rows[end - pd.Timedelta(days=day_count) : end]
                if "temperature" in window and rng.random() < 0.4:
                    window = aggregate_days(window)
                window = window.loc[:, window.count() >= 20]
                if window.size:
                    yield f"{name}, {day_count} days to {end:%Y-%m-%d}", window, location


def format_table(window, is_us, is_stated):
    """Return the window as a file would have it, and each column's true unit."""
    table = pd.DataFrame(index=window.index)
    true_units = {}
    for name, values in window.items():
        metric_unit, us_unit, convert = UNITS[name]
        unit = us_unit if is_us else metric_unit
        header = f"{name} ({unit})" if is_stated else name
        table[header] = convert(values) if is_us else values
        true_units[header] = unit
    return table.reset_index(), true_units


def count_false_repairs(table, true_units, location):
    """Return what happened to valid readings, as counts by outcome."""
    try:
        observations = select_usable_variables(sc.read(table, at=location, timezone="UTC"))
    except sc.InputError as error:
        return Counter({"question": 1}), str(error)
    result = QualityControl.fit(observations, remove_suspect=False).apply_causal(observations)
    flags = result.observations.flags
    details = []
    outcomes = Counter(
        FLAG_DESCRIPTIONS[flag]
        for flag in flags[is_changed(flags) | (flags == Flag.BAROMETER_RESET)]
    )
    for variable in observations.variables:
        if variable.is_unit_assumed and variable.unit != true_units[variable.name]:
            outcomes["wrong unit assumed"] += 1
            details.append(f"{variable.name} as {variable.unit}")
    outcomes.update(note.kind for note in observations.notes if note.kind == "unit_suspect")
    details += np.array(observations.names)[is_changed(flags).any(axis=(0, 1))].tolist()
    return outcomes, ", ".join(details)


def inject_unit_change(values, rng):
    """Switch to °F for the last 2 to 30 days."""
    start = values.index[-1] - pd.Timedelta(days=int(rng.integers(2, 30)))
    return values.where(values.index < max(start, values.index[5]), (values * 1.8 + 32).round(1))


def inject_wrong_header(values, rng):
    return (values * 1.8 + 32).round(1)


def inject_zeros(values, rng):
    """Write zeros for the last 2 to 12 steps."""
    return values.where(np.arange(len(values)) < len(values) - rng.integers(2, 13), 0)


def classify_repair(window, inject_fault, rng):
    """Inject one fault into the temperatures, and return the outcome for the last reading."""
    names = window.columns.intersection(["temperature", "tmin", "tmax"])
    window = window.dropna(subset=names)
    if names.empty or len(window) < 20:
        return None
    seed = rng.integers(2**32)
    faulty = window.copy()
    for name in window.columns.intersection([*names, "dew_point"]):
        faulty[name] = inject_fault(window[name], np.random.default_rng(seed))
    try:
        cleaned = sc.clean(sc.read(format_table(faulty, False, True)[0]), fill="none")
    except sc.InputError:
        return "question"
    value = cleaned.values[0, -1, cleaned.observed.names.index(f"{names[-1]} (°C)")]
    return "missed" if abs(value - window[names[-1]].iloc[-1]) > 5 else "repaired"


def main(directory, seed=0, windows_per_station=4):
    rng = np.random.default_rng(seed)
    window_counts = Counter()
    reading_counts = Counter()
    repairs = []
    for description, window, location in iterate_windows(directory, rng, windows_per_station):
        is_us, is_stated, is_located = rng.random(3) < (0.4, 0.7, 0.5)
        table, true_units = format_table(window, is_us, is_stated)
        outcomes, details = count_false_repairs(table, true_units, location if is_located else None)
        window_counts.update(["all", *outcomes])
        reading_counts.update(outcomes + Counter(all=int(window.count().sum())))
        step = "daily" if "tmax" in window else "hourly"
        if outcomes:
            print(f"{description}, {step}: {dict(outcomes)} {details}", file=sys.stderr)
        inject_fault = rng.choice([inject_unit_change, inject_wrong_header, inject_zeros])
        repairs.append((inject_fault.__name__, step, classify_repair(window, inject_fault, rng)))
    print("Valid windows", pd.DataFrame({"windows": window_counts, "readings": reading_counts}))
    repairs = pd.DataFrame(repairs, columns=["fault", "step", "outcome"])
    fractions = pd.crosstab([repairs.fault, repairs.step], repairs.outcome, normalize="index")
    print("\nInjected faults, %", (100 * fractions).round(1), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
