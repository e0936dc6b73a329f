"""Temperature forecast skill when a model is fitted on a short history and then updated.

python benchmarks/short_records.py DATA_DIRECTORY [STEP ...]
"""

import sys
from pathlib import Path

import pandas as pd

import stationcast as sc

# For each step: the file, the station, the temperature, and the year in which the tests start.
DATASETS = {
    "daily": ("australia.csv.gz", "Canberra", "MaxTemp", 2015),
    "hourly": ("beijing.csv.gz", None, "TEMP", 2016),
    "10-minute": ("jena-2020.csv.gz", None, "T (degC)", 2020),
}
HISTORY_DAY_COUNTS = [10, 21, 45, 90, 180, 335, 395, 550, 1000]
TEST_START_DATES = [
    "01-30",
    "04-15",
    "07-15",
    "09-01",
]  # the last still ends within Jena's one year
TEST_DURATION = pd.Timedelta(days=120)


def run_backtest(observations, start, day_count):
    """Return the hybrid's coverage and CRPS, and persistence's CRPS, if the history exists."""
    history_start = start - pd.Timedelta(days=day_count)
    if history_start < observations.grid.to_timestamps()[0]:
        return None
    selected = observations.select(start=history_start, end=start + TEST_DURATION)
    scores = sc.backtest(
        selected, train_until=start, horizon=selected.grid.get_default_horizon()
    ).scores()
    crps, coverage = (scores.set_index("model")[name] for name in ("crps", "pit80"))
    return {
        "coverage": coverage["hybrid"],
        "crps": crps["hybrid"],
        "persistence": crps["persistence"],
    }


def main(directory, *steps):
    for step in steps or DATASETS:
        file, station, name, year = DATASETS[step]
        observations = sc.read(Path(directory) / file).select(station, [name])
        for day_count in HISTORY_DAY_COUNTS:
            starts = (pd.Timestamp(f"{year}-{start}") for start in TEST_START_DATES)
            results = pd.DataFrame(
                result
                for start in starts
                if (result := run_backtest(observations, start, day_count))
            )
            if len(results):
                ratio = results.crps / results.persistence
                print(
                    f"{step:>9} {day_count:4} days, {len(results)} starts: "
                    f"coverage {results.coverage.min():.0%} to {results.coverage.max():.0%}, "
                    f"CRPS over persistence's {ratio.min():.2f} to {ratio.max():.2f}, "
                    f"mean CRPS {results.crps.mean():.3f}",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
