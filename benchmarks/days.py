"""Interval coverage of daily values and of regional totals.

python benchmarks/days.py DATA_DIRECTORY
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import stationcast as sc

DATASETS = {
    "Beijing": ("beijing.csv.gz", {"variables": "temperature,rain"}),
    "Petrolina": ("petrolina.csv.gz", {"variables": "temperature,rain,gust"}),
    "Jena, 10-minute": ("jena-2020.csv.gz", {"variables": "temperature,rain,max. wv (m/s)"}),
    "Budva": ("budva.csv.gz", {"variables": "temperature,rain,gust"}),
    "Budva, guided": ("budva.csv.gz", {"variables": "temperature,rain,gust", "horizon": 3}),
}


def compute_daily_coverage(directory: Path) -> pd.DataFrame:
    rows = {}
    for title, (file, options) in DATASETS.items():
        guidance = directory / "budva-guidance.csv.gz" if "guided" in title else None
        observations = sc.read(directory / file)
        result = sc.backtest(
            observations, daily=True, guidance=guidance, max_origin_count=200, **options
        ).daily()
        quantity_names = {
            variable.name: variable.quantity_name for variable in result.primary_forecast.variables
        }
        scores = result.scores().query("model == 'hybrid'")
        rows[title] = scores.groupby(scores.variable.map(quantity_names)).pit80.first()
    return pd.DataFrame(rows).T.round(2)


def compute_regional_coverage(path: Path, variable: str, **options) -> tuple[float, float]:
    """Return the 80% interval's coverage of the stations' total, with joint and shuffled paths."""
    result = sc.backtest(
        sc.read(path), variables=variable, max_origin_count=100, baselines=False, **options
    )
    paths = result.primary_forecast.samples()[..., 0]
    observed = result.observed[..., 0]
    is_observed = ~np.isnan(observed + paths[:, :, 0])
    rng = np.random.default_rng(0)
    total = np.where(is_observed, observed, 0).sum(axis=0)
    shuffled_paths = np.stack([rng.permutation(station_paths, axis=1) for station_paths in paths])
    coverages = []
    for sample_paths in (paths, shuffled_paths):
        low, high = np.quantile(
            np.where(is_observed[:, :, None], sample_paths, 0).sum(axis=0), [0.1, 0.9], axis=1
        )
        coverages.append(round(float(((low <= total) & (total <= high)).mean()), 2))
    return coverages[0], coverages[1]


if __name__ == "__main__":
    data_directory = Path(sys.argv[1])
    print(compute_daily_coverage(data_directory).to_string())
    print("The network's total, with joint and with independent paths")
    print(
        "Ireland, temperature",
        compute_regional_coverage(data_directory / "ireland-2017.csv.gz", "temp"),
    )
    print(
        "Australia, maximum",
        compute_regional_coverage(data_directory / "australia.csv.gz", "MaxTemp"),
    )
    print(
        "The same by ARIMA",
        compute_regional_coverage(data_directory / "australia.csv.gz", "MaxTemp", models="arima"),
    )
