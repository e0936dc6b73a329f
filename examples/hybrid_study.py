"""ARIMA, LSTM and their hybrid, each tuned, on temperature, humidity, wind and precipitation.

python examples/hybrid_study.py FILE [--station NAME] [--budget 60] [--seeds 3] [--figure FILE.png]
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import stationcast as sc

KINDS = ["temperature", "humidity", "wind_speed", "precipitation"]
PUBLISHED_MSE = pd.Series({"arima": 0.023, "lstm": 0.019, "hybrid": 0.015})  # Ji (2024)
FOLD_COUNT = 3


def select_variable_names(observations):
    """Return the first column of each of `KINDS`, preferring one that is not an extreme."""
    ordered = sorted(observations.variables, key=lambda variable: bool(variable.statistic))
    names = (
        next((variable.name for variable in ordered if variable.kind == kind), None)
        for kind in KINDS
    )
    return [name for name in names if name]


def compute_scaled_scores(rows, ranges):
    """Return the errors, scaled by the training `ranges`, in each third of the test period."""
    rows = rows.dropna(subset="observed")
    scale = rows.variable.map(ranges)
    fold = pd.qcut(rows.origin, FOLD_COUNT, labels=False).rename("fold")
    errors = pd.DataFrame(
        {
            "mse": ((rows["mean"] - rows.observed) / scale) ** 2,
            "mae": (rows.q50 - rows.observed).abs() / scale,
        }
    )
    scores = errors.groupby([rows.model, fold]).mean().reset_index()
    return scores.assign(rmse=np.sqrt(scores.mse))


def plot_accuracy(by_lead, path):
    import matplotlib.pyplot as plt

    groups = by_lead.groupby("variable", sort=False)
    figure, axes = plt.subplots(
        1, len(groups), figsize=(11, 3.2), sharey=True, layout="constrained"
    )
    for axis, (name, rows) in zip(figure.axes, groups):
        (100 * rows.pivot_table("accuracy", "lead", "model")).plot(ax=axis, legend=False)
        axis.axhline(90, color="grey", linestyle=":")
        tolerance_text = f"within {rows.tolerance.iloc[0]:.2g} {rows.unit.iloc[0]}"
        axis.set(
            title=f"{name[:24]}\n{tolerance_text}",
            xlabel="steps ahead",
            ylabel="accuracy, %",
            ylim=(0, 100),
        )
    np.ravel(axes)[0].legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--station", help="default: the first")
    parser.add_argument("--budget", type=float, default=60, help="seconds of tuning for each model")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--figure", help="draw the accuracy by lead to this file")
    args = parser.parse_args()
    observations = sc.read(args.file)
    observations = observations.select(
        [args.station or observations.stations[0]], select_variable_names(observations)
    ).trimmed()
    train_until = observations.grid.label(int(0.8 * observations.grid.length))
    training = observations.select(end=train_until).to_frame()[list(observations.names)]
    print(f"{observations.describe()}; training ends {train_until}")

    models = [
        sc.tune(observations, name, train_until=train_until, budget=args.budget).model
        for name in PUBLISHED_MSE.index
    ]
    print("Tuned:", *models, sep="\n  ")
    scores = []
    by_lead = []
    for seed in range(args.seeds):
        result = sc.backtest(
            observations, [replace(model, seed=seed) for model in models], train_until=train_until
        )
        scores.append(
            compute_scaled_scores(result.to_frame(), training.max() - training.min()).assign(
                seed=seed
            )
        )
        by_lead.append(result.scores("lead").query("model != 'persistence'"))
    scores = pd.concat(scores)
    by_lead = pd.concat(by_lead)
    metrics = ["mse", "rmse", "mae"]
    table = scores.groupby("model")[metrics].mean().loc[PUBLISHED_MSE.index]
    table["mse_over_arima"] = table.mse / table.mse["arima"]
    table["published"] = PUBLISHED_MSE / PUBLISHED_MSE["arima"]
    print(f"\nErrors on the training range's scale\n{table.round(4).to_string()}")
    for grouping in ("seed", "fold"):
        score_std = scores.groupby(["model", grouping])[metrics].mean().groupby("model").std()
        print(f"\nStandard deviation over {grouping}s")
        print(score_std.loc[table.index].to_string(float_format="%.5f"))
    first_and_last_leads = by_lead[by_lead.lead.isin([1, by_lead.lead.max()])]
    accuracy = first_and_last_leads.pivot_table(
        "accuracy", ["variable", "tolerance"], ["lead", "model"]
    )
    print(f"\nAccuracy at the first and the last lead\n{accuracy.round(2).to_string()}")
    if args.figure:
        plot_accuracy(by_lead, args.figure)


if __name__ == "__main__":
    main()
