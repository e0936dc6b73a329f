"""A multivariate study of one Australian station: ADF, VAR with diagnostics, and VAR against LSTM.

python examples/sydney_study.py weatherAUS.csv [--station Sydney] [--figure FILE.png]
"""

import argparse
import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import pandas as pd

import stationcast as sc

VARIABLES = ["MinTemp", "MaxTemp", "Rainfall"] + [
    name + hour for name in ("WindSpeed", "Humidity", "Pressure") for hour in ("9am", "3pm")
]
DIAGNOSTICS = ["VAR fit", "Order selection", "Residual tests", "Granger causality"]


def print_table(title, table):
    table = table.drop(columns="station", errors="ignore")
    text = table.to_string(
        index=False, float_format=lambda x: f"{x:.2f}" if x < 1e7 else f"{x:.2e}"
    )
    print(f"\n{title}\n{text}")


def print_classical_tables(observations):
    """Print ADF and VAR tables as R does: plain models, linear interpolation, nothing removed."""
    table = observations.to_frame()
    table[VARIABLES] = table[VARIABLES].interpolate(limit_direction="both")
    filled = sc.read(table)
    tests = sc.explore(filled, adf_lags=11, plain=True).stationarity.query("series == 'readings'")
    print_table("ADF with a constant, a trend and 11 lags", tests[["variable", "adf", "adf_p"]])
    variants = {
        "in levels": {},
        "with MinTemp differenced and seasonal dummies": {"difference": ["MinTemp"], "season": 12},
    }
    for name, settings in variants.items():
        summary = sc.fit(filled, sc.Var(plain=True, lags=2, max_lags=10, **settings)).summary()
        for title in DIAGNOSTICS:
            print_table(f"VAR(2) {name}: {title}", summary[title])


def evaluate_model(observations, model):
    """Return a model's scores, scores by lead and cost. Peak memory needs a new process."""
    sc.backtest(
        observations.cut(0, 60), model, horizon=1
    )  # loads the libraries before the clock starts
    start = time.perf_counter()
    sc.fit(observations.select(end="2016-06-25"), model, horizon=7, verify=False)
    seconds = time.perf_counter() - start
    result = sc.backtest(observations, model, horizon=7, train_until="2016-06-25")
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    cost = {"model": model, "training_seconds": seconds, "peak_megabytes": peak_bytes / 1e6}
    model_query = f"model == '{model}'"
    return result.scores().query(model_query), result.scores("lead").query(model_query), cost


def plot_rmse(by_lead, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(3, 3, figsize=(9, 7), sharex=True, layout="constrained")
    for axis, (name, rows) in zip(axes.flat, by_lead.groupby("variable", sort=False)):
        rows.pivot(index="lead", columns="model", values="rmse").plot(
            ax=axis, marker="o", legend=False
        )
        axis.set(title=name, xlabel="days ahead", ylabel=f"RMSE {rows.unit.iloc[0]}")
    axes[0, 0].legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--station", default="Sydney")
    parser.add_argument("--figure", help="draw the error by lead to this file")
    args = parser.parse_args()
    observations = sc.read(args.file).select([args.station], VARIABLES, "2013-03-01", "2017-06-25")
    print(observations.describe())
    print_classical_tables(observations)

    process_context = multiprocessing.get_context("forkserver")
    with ProcessPoolExecutor(1, process_context, max_tasks_per_child=1) as pool:
        scores, by_lead, costs = zip(*pool.map(evaluate_model, [observations] * 2, ["var", "lstm"]))
    errors = pd.concat(scores).pivot(
        index="variable", columns="model", values=["rmse", "mae", "crps"]
    )
    errors.columns = errors.columns.map(" ".join)
    print_table(
        "The last year, 1 to 7 days ahead, on real observations",
        errors.loc[VARIABLES].reset_index(),
    )
    print_table("Cost", pd.DataFrame(costs))
    if args.figure:
        plot_rmse(pd.concat(by_lead), args.figure)


if __name__ == "__main__":
    main()
