"""Accuracy tables: each task's scores beside the peers' recorded scores, and ablations.

python benchmarks/accuracy.py SHARED [models] [short] [guided] [parts]

SHARED contains data/ and benchmark/, which has the scorer.
"""

import os
import sys
from pathlib import Path

import pandas as pd

SHARED = Path(sys.argv[1]).resolve()
sys.dont_write_bytecode = True
sys.path.insert(0, str(SHARED / "benchmark"))
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

import run  # noqa: E402
import score  # noqa: E402

LONG_TASKS = ("sydney", "australia", "beijing")
ABLATIONS = (["lstm"], ["linear"], ["neighbours"], ["lstm", "linear", "neighbours"])


def compute_losses(name, models="hybrid", is_single_station=False, options=()):
    task = score.Task.load(str(SHARED / f"benchmark/{name}.json"))
    return score.all_losses(task, run.backtest(task, models, is_single_station, options)[0])


def print_table(title, table):
    print(f"{title}\n{table.round(3).to_string()}\n", flush=True)


def print_task_scores(name, models="hybrid", is_single_station=False):
    table = compute_losses(name, models, is_single_station)
    print_table(f"{name}, alone" if is_single_station else name, score.summary(table))
    print_table("CRPS in each variable's unit", score.by_variable(table))


def compare_models():
    for name in LONG_TASKS:
        print_task_scores(name, "hybrid,arima,lstm,var")
    print_task_scores("australia", is_single_station=True)


def score_short_records():
    for name in ("australia-new", "beijing-new"):
        print_task_scores(name)


def score_guided_tasks():
    for name in ("budva", "budva-new", "us-cities"):
        print_task_scores(name)


def run_ablations():
    relative_crps = {}
    for name in LONG_TASKS:
        for disabled_parts in ABLATIONS:
            if (
                disabled_parts == ["neighbours"] and name != "australia"
            ):  # the others have one station
                continue
            options = [
                argument for part in disabled_parts for argument in ("--set", f"{part}=false")
            ]
            summary = score.summary(compute_losses(name, options=options))
            relative_crps[", ".join(disabled_parts), name] = summary.crps["ours:hybrid"]
    print_table("CRPS over climatology's, without", pd.Series(relative_crps).unstack())


CASES = {
    "models": compare_models,
    "short": score_short_records,
    "guided": score_guided_tasks,
    "parts": run_ablations,
}

if __name__ == "__main__":
    for name, run_case in CASES.items():
        if name in sys.argv[2:] or not sys.argv[2:]:
            run_case()
