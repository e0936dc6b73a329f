"""Seconds and peak memory of every command, on small and large synthetic records.

python benchmarks/scale.py [shapes] [rows] [stations] [together]
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from timing import STATIONCAST_EXECUTABLE, measure_process

SHAPES = {
    "monthly, 100 years, 1 variable": (1200, "MS", 1),
    "daily, 10 years, 50 variables": (3650, "D", 50),
    "hourly, 2 years, 6 variables": (17_520, "h", 6),
    "10-minute, 60 days, 6 variables": (8640, "10min", 6),
}


def write_synthetic_file(directory, *shape, is_parquet=False):
    """Write a table in a subprocess, since a child's peak memory starts at its parent's."""
    path = Path(directory, "-".join(map(str, shape)) + ".csv" * (not is_parquet))
    save_call = (
        "to_parquet(sys.argv[1], partition_cols=['station'], index=False)"
        if is_parquet
        else "to_csv(sys.argv[1], index=False)"
    )
    script = "import sys, synthetic_records; "
    script += f"synthetic_records.make_synthetic_table(*{shape!r}).{save_call}"
    measure_process(
        sys.executable, "-c", script, path, env={"PYTHONPATH": str(Path(__file__).parent)}
    )
    return path


def measure_commands(name, file, commands):
    results = {
        command: measure_process(STATIONCAST_EXECUTABLE, *command.split(), file)
        for command in commands
    }
    for command, (seconds, megabytes) in results.items():
        label = command.replace(str(file.parent), ".")
        print(f"{name}: {label}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


def measure_shapes(directory):
    commands = [
        f"clean --out {directory}/c.csv",
        "explore",
        "fit --model var",
        "forecast --model arima",
        "backtest",
        "health",
    ]
    commands += [
        f"forecast --save {directory}/m",
        f"forecast --load {directory}/m",
        f"forecast --load {directory}/m --report {directory}/r.html",
    ]
    for name, shape in SHAPES.items():
        measure_commands(name, write_synthetic_file(directory, *shape), commands)


def measure_row_scaling(directory):
    for count in (100_000, 1_000_000):
        commands = [
            f"clean --out {directory}/c.parquet",
            "explore",
            "forecast --model arima",
            "forecast",
        ]
        measure_commands(
            f"{count:,} rows of 10 variables",
            write_synthetic_file(directory, count, "10min", 10),
            commands,
        )


def measure_station_scaling(directory):
    for count in (100, 1000):
        commands = [
            f"forecast --no-verify --model arima --out {directory}/gathered.parquet",
            f"forecast --no-verify --model arima --out {directory}/streamed",
            f"forecast --no-verify --out {directory}/streamed",
        ]
        measure_commands(
            f"{count:,} stations",
            write_synthetic_file(directory, 1461, "D", 4, count, is_parquet=True),
            commands,
        )


def measure_concurrent_runs(directory):
    command = STATIONCAST_EXECUTABLE, "forecast", write_synthetic_file(directory, 8760, "h", 6)
    single_seconds = measure_process(*command)[0]
    with ThreadPoolExecutor(2) as pool:
        concurrent_seconds = max(
            seconds for seconds, _ in pool.map(lambda _: measure_process(*command), range(2))
        )
    print(f"One run takes {single_seconds:.1f} s, and two at once take {concurrent_seconds:.1f} s.")


CASES = {
    "shapes": measure_shapes,
    "rows": measure_row_scaling,
    "stations": measure_station_scaling,
    "together": measure_concurrent_runs,
}

if __name__ == "__main__":
    for name, run_case in CASES.items():
        if name in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                run_case(scratch)
