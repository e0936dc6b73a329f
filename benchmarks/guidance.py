"""The guided hybrid's scores, beside raw NWP and the hybrid without guidance.

python benchmarks/guidance.py DATA_DIRECTORY
"""

import sys
from pathlib import Path

import stationcast as sc

# The dataset, the end of training, the horizon and the temperature columns.
CASES = [
    ("budva", "2025-02-11 09:00", 72, ["temperature (°C)"]),
    ("us-cities", "2016-08-31", 6, ["tmax (°C)", "tmin (°C)"]),
    ("seoul", "2015-08-31", 1, ["Tmax", "Tmin"]),
]
MAX_STATION_COUNT = 25


def main(directory):
    for name, train_until, horizon, variables in CASES:
        observations = sc.read(next(Path(directory).glob(f"{name}.csv*")))
        result = sc.backtest(
            observations,
            horizon=horizon,
            stations=observations.stations[:MAX_STATION_COUNT],
            variables=variables,
            train_until=train_until,
            every=None if observations.grid.is_subdaily else 1,
            guidance=Path(directory) / f"{name}-guidance.csv.gz",
        )
        scores = result.scores("lead").query("model in ['hybrid', 'guidance', 'record']")
        scores["when"] = (scores.lead <= observations.grid.rows_per_day).map(
            {True: "day 1", False: "later"}
        )
        table = scores.groupby(["variable", "when", "model"])[
            ["mse", "mae", "crps", "accuracy"]
        ].mean()
        table.insert(0, "rmse", table.pop("mse") ** 0.5)
        print(f"{name}; accuracy is the fraction within 2 °C\n{table.round(3).to_string()}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
