"""Score weights on the stations that their training held out, through the inference kernel.

    python -m training.evaluate CORPUS WEIGHTS

The CRPS, over the deciles, is divided by that of the station's climatology by month and hour.
That reference is computed in hindsight from the whole record, so it is hard to beat.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from stationcast.models.pretrained.hurdle import compute_quantiles
from stationcast.models.pretrained.inference import create_state, predict
from stationcast.models.pretrained.time_features import Location
from stationcast.models.pretrained.weights import Weights, load_weights
from training.corpus import Station, read_corpus
from training.daily_series import DayConvention, aggregate_days
from training.recipe import DataConfig
from training.split import split_stations

DECILES = np.arange(1, 10) / 10
LEADS = {24: np.array([1, 3, 6, *range(11, 73, 7)]), 1: np.arange(1, 8)}
ORIGIN_INTERVALS = {24: 37, 1: 2}
# The days of history at a trial's first and last origins, and whether the location is given.
SCENARIOS = {
    "2 days": (2, 2, False),
    "7 days": (7, 7, False),
    "1-3 months": (30, 90, False),
    "1-3 months, located": (30, 90, True),
    "over 13 months, located": (400, 100_000, True),
}
MIN_TRIAL_INTERVAL_DAYS = 15
MIN_CASE_COUNT = 100


def read_record(station: Station, weights: Weights) -> pd.DataFrame:
    """Return the station's variables at the weights' step: in UTC, or by local calendar day."""
    values, seconds = station.values, station.first_seconds
    layout = weights.layout
    if layout.steps_per_day == 1 and station.step == "hourly":
        local_seconds = seconds + 3600 * round(station.longitude / 15)
        values, seconds = aggregate_days(values, local_seconds, DayConvention())
    times = pd.to_datetime(seconds + layout.step_seconds * np.arange(values.shape[1]), unit="s")
    return pd.DataFrame(values.T, times, layout.variable_names).dropna(axis=1, how="all")


def compute_reference(record: pd.DataFrame) -> np.ndarray:
    """Return time × variable × decile quantiles of the record, by month and hour."""
    groups = (24 * record.index.month + record.index.hour).to_numpy()
    reference = np.empty((*record.shape, len(DECILES)))
    for group in np.unique(groups):
        reference[groups == group] = record[groups == group].quantile(DECILES).to_numpy().T
    return reference


def compute_crps(observed: np.ndarray, deciles: np.ndarray) -> np.ndarray:
    """Return twice the mean pinball loss over the last axis of `deciles`."""
    errors = observed[..., None] - deciles
    return 2 * np.maximum(DECILES * errors, (DECILES - 1) * errors).mean(axis=-1)


def score_station(station: Station, weights: Weights) -> Iterator[dict]:
    """Yield the scores of each scenario and variable."""
    record = read_record(station, weights)
    reference = compute_reference(record)
    day = weights.layout.steps_per_day
    leads = LEADS[day]
    row_count = len(record) - leads[-1]
    elevation = station.elevation if np.isfinite(station.elevation) else None
    location = Location(station.latitude, station.longitude, elevation, 0)
    for scenario, (first_day, last_day, is_located) in SCENARIOS.items():
        forecasts, targets = [], []
        trial_interval = max(last_day - first_day, MIN_TRIAL_INTERVAL_DAYS) * day + day // 5
        for start in range(0, row_count - first_day * day, trial_interval):
            rows = record.iloc[start : min(start + last_day * day, row_count)]
            origins = np.arange(first_day * day - 1, len(rows), ORIGIN_INTERVALS[day])
            state = create_state(weights, rows.index[0], location if is_located else None)
            prediction, _ = predict(weights, state, dict(rows.items()), origins, leads)
            forecasts.append(compute_quantiles(weights.layout, prediction, [0.01, *DECILES, 0.99]))
            targets.append(start + origins[:, None] + leads)
        if not forecasts:
            continue
        target_rows = np.concatenate(targets).ravel()
        quantiles = np.concatenate(forecasts).reshape(len(target_rows), record.shape[1], -1)
        for index, variable in enumerate(record.columns):
            observed = record[variable].to_numpy()[target_rows]
            is_scored = np.isfinite(observed + quantiles[:, index, 0])
            if is_scored.sum() < MIN_CASE_COUNT:
                continue
            observed, forecast = observed[is_scored], quantiles[is_scored, index]
            reference_crps = compute_crps(observed, reference[target_rows[is_scored], index]).mean()
            if variable.startswith("wind_direction"):  # it has no linear reference
                observed = forecast[:, 5] + (observed - forecast[:, 5] + 180) % 360 - 180
                reference_crps = np.nan
            crps = compute_crps(observed, forecast[:, 1:-1]).mean()
            yield {
                "source": station.source,
                "scenario": scenario,
                "variable": variable,
                "log_ratio": np.log(crps / reference_crps) if reference_crps > 0 else np.nan,
                "cover80": np.mean((forecast[:, 1] <= observed) & (observed <= forecast[:, -2])),
                "cover98": np.mean((forecast[:, 0] <= observed) & (observed <= forecast[:, -1])),
            }


def summarize_scores(scores: pd.DataFrame, key: str) -> str:
    """Tabulate the geometric mean CRPS ratio, and the mean coverage, by `key`."""
    table = scores.groupby(key, sort=False)[["log_ratio", "cover80", "cover98"]].mean()
    table.insert(0, "crps", np.exp(table.pop("log_ratio")))
    return table.round(3).to_string()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("weights", type=load_weights, help="a path, hourly or daily")
    arguments = parser.parse_args()
    weights = arguments.weights
    _, stations = split_stations(
        read_corpus(arguments.corpus), DataConfig(**weights.provenance["data"])
    )
    if not stations:
        parser.error("The split that these weights were trained with holds out no station.")
    scores = pd.DataFrame(row for station in stations for row in score_station(station, weights))
    print(f"{len(stations)} stations\n\n{summarize_scores(scores, 'scenario')}")
    for key in ("variable", "source"):
        subset = scores[scores["scenario"] == "1-3 months, located"]
        print(f"\n1-3 months, located\n{summarize_scores(subset, key)}")


if __name__ == "__main__":
    main()
