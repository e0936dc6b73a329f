"""stationcast beside its peers, on the same data in one run.

python benchmarks/speed.py SHARED [CASE ...] [--peer-python PYTHON]

SHARED holds data/ and benchmark/. The cases `chronos`, `guided` and `neuralforecast` need a Python
that has chronos-forecasting, lightgbm and neuralforecast.
"""

import argparse
import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import synthetic_records
from statsforecast.models import ARIMA, AutoARIMA
from timing import (
    STATIONCAST_EXECUTABLE,
    measure_process,
    measure_process_seconds,
    measure_seconds,
    print_comparison,
)

import stationcast as sc
from stationcast.diagnostics.decomposition import decompose_series
from stationcast.numerics.arima import ArimaOrders, fit_arima, search_orders
from stationcast.numerics.unit_root import estimate_differencing_order
from stationcast.numerics.var_fit import VarData, compute_information_criteria

BEIJING_VARIABLES = ["TEMP", "DEWP", "PRES", "WSPM"]
IMPORT_PANDAS = sys.executable, "-c", "import pandas"


def iterate_anomalies(observations):
    for values in observations.values:
        decomposition = decompose_series(values, observations.grid)
        yield from (decomposition.trend + decomposition.remainder).T


def interpolate_gaps(series):
    return pd.Series(series).interpolate(limit_direction="both").to_numpy()


def compare_order_search(name, series):
    """Time the order search. The peer gets gaps filled, and AIC is compared on that, at its d."""
    stationcast_seconds = peer_seconds = 0
    aic_differences = []
    search_orders(series[0], ArimaOrders(0, 0, 0))
    for y in series:
        model = AutoARIMA()
        constant = np.ones((1, len(y)))
        interpolated = interpolate_gaps(y)
        stationcast_seconds += measure_seconds(
            lambda y=y, regressors=constant: search_orders(
                y, ArimaOrders(0, estimate_differencing_order(y), 0), regressors
            )
        )
        peer_seconds += measure_seconds(
            lambda model=model, interpolated=interpolated: model.fit(interpolated)
        )
        d = model.model_["arma"][5]
        fits = (
            search_orders(interpolated, ArimaOrders(0, d, 0), constant[:regressor_count], "aic")
            for regressor_count in range(1 + (not d))
        )
        aic_differences.append(min(fit.aic for fit in fits) - model.model_["aic"])
    close_fraction = np.mean(np.array(aic_differences) <= 2)
    note = f"AIC is at most 2 worse on {close_fraction:.0%} of {len(series)} series."
    print_comparison(f"Automatic ARIMA, {name}", stationcast_seconds, peer_seconds, note)


def measure_daily_arima(args):
    stations = ["Sydney", "Perth", "Darwin", "Hobart", "Cobar", "Mildura"]
    names = list(pd.read_csv(args.shared / "data/sydney.csv", nrows=1))[2:]
    observations = sc.read(args.shared / "data/australia.csv.gz").select(
        stations, names, "2013-03-01"
    )
    compare_order_search("daily", list(iterate_anomalies(observations)))


def load_beijing(args):
    return sc.read(args.shared / "data/beijing.csv.gz").select(
        variables=BEIJING_VARIABLES, end="2016-02-29"
    )


def measure_hourly_arima(args):
    compare_order_search("hourly with gaps", list(iterate_anomalies(load_beijing(args))))


def measure_seasonal_arima(args):
    stationcast_seconds = peer_seconds = 0
    for y in (interpolate_gaps(series[-24 * 120 :]) for series in load_beijing(args).values[0].T):
        for orders in (ArimaOrders(1, 0, 1, 1, 1, 1, 24), ArimaOrders(2, 0, 0, 1, 0, 0, 24)):
            model = ARIMA(orders[:3], 24, orders[3:6], include_mean=not orders.D)
            constant = np.ones((int(not orders.D), len(y)))
            centred = y - y.mean()
            stationcast_seconds += measure_seconds(
                lambda y=centred, model_orders=orders, regressors=constant: fit_arima(
                    y, model_orders, regressors
                )
            )
            peer_seconds += measure_seconds(lambda y=y, model=model: model.fit(y))
    print_comparison("Seasonal ARIMA, period 24", stationcast_seconds, peer_seconds)


def measure_task_seconds(args, name, model):
    task = json.loads((args.shared / f"benchmark/{name}.json").read_text())
    command = [
        STATIONCAST_EXECUTABLE,
        "backtest",
        args.shared / "benchmark" / task["file"],
        "--model",
        model,
    ]
    command += [
        argument
        for key in ("stations", "variables")
        for argument in (f"--{key}", ",".join(task[key]))
    ]
    command += [
        argument
        for key in ("train_until", "horizon", "every")
        for argument in ("--" + key.replace("_", "-"), task[key])
    ]
    if "guidance" in task:
        command += ["--guidance", args.shared / "benchmark" / task["guidance"]]
    with tempfile.TemporaryDirectory() as scratch:
        return measure_process_seconds(*command, "--out", f"{scratch}/out.csv", repeat_count=3)


def compare_backtest(args, name, model, peer_name):
    command = (
        args.peer_python,
        "-B",
        args.shared / "benchmark/peers.py",
        args.shared / f"benchmark/{name}.json",
    )
    print_comparison(
        f"{model} backtest on {name}, beside {peer_name}",
        measure_task_seconds(args, name, model),
        measure_process_seconds(*command, peer_name),
    )


def measure_arima_backtest(args):
    compare_backtest(args, "beijing", "arima", "statsforecast-arima")


def measure_against_chronos(args):
    for name in ("sydney", "beijing"):
        compare_backtest(args, name, "hybrid", "chronos-2")


def measure_guided_backtest(args):
    for peer_name in ("lightgbm", "chronos-2-guided"):
        compare_backtest(args, "budva", "hybrid", peer_name)


def measure_against_neuralforecast(args):
    compare_backtest(args, "beijing", "hybrid", "neuralforecast-lstm")


def measure_lstm_training(args):
    import lstm_training

    lstm_training.compare_training_time(load_beijing(args), BEIJING_VARIABLES)


def measure_forecast_command(args):
    file = args.shared / "data/sydney.csv"
    script = Path(__file__).with_name("statsforecast_job.py")
    stationcast_seconds = measure_process_seconds(
        STATIONCAST_EXECUTABLE, "forecast", file, "--model", "arima", repeat_count=5
    )
    for extra_arguments in ([], ["--no-harmonics"]):
        print_comparison(
            f"forecast --model arima {' '.join(extra_arguments)}",
            stationcast_seconds,
            measure_process_seconds(sys.executable, script, file, *extra_arguments),
        )


def measure_update_seconds(observations, model):
    """Return a loaded model's mean seconds to update with one row and forecast, over 48 rows."""
    row_count = observations.grid.length - 48
    with tempfile.TemporaryDirectory() as scratch:
        sc.fit(observations.cut(0, row_count), model, verify=False).save(f"{scratch}/m")
        loaded = sc.load(f"{scratch}/m")
    rows = [observations.cut(row, row + 1) for row in range(row_count, observations.grid.length)]

    def update_and_forecast(fitted=loaded):
        for row in rows:
            fitted = fitted.update(row)
            fitted.forecast()

    return measure_seconds(update_and_forecast, 15) / len(rows)


def measure_update(args):
    observations = load_beijing(args)
    row_count = observations.grid.length - 1
    series = [interpolate_gaps(y) for y in iterate_anomalies(observations)]
    peer_models = [AutoARIMA().fit(y[:row_count]) for y in series]
    for model in ("arima", "hybrid"):
        stationcast_seconds = measure_update_seconds(observations, model)
        peer_seconds = measure_seconds(
            lambda: [
                peer_model.forward(y, 24, level=[80]) for peer_model, y in zip(peer_models, series)
            ],
            45,
        )
        print_comparison(f"One new row and a forecast, {model}", stationcast_seconds, peer_seconds)


def measure_update_scaling(args):
    for years in (2, 10, 50):
        stationcast_seconds = measure_update_seconds(
            sc.read(synthetic_records.make_synthetic_table(8766 * years, "h", 4)), "hybrid"
        )
        print(
            f"One new row and a forecast after {years} years of hours: "
            f"{1000 * stationcast_seconds:.2f} ms."
        )


def measure_load(args):
    for name, new_row_count in (("sydney.csv", 3), ("beijing.csv.gz", 24)):
        table = pd.read_csv(args.shared / "data" / name, dtype=str)
        with tempfile.TemporaryDirectory() as scratch:
            table[:-new_row_count].to_csv(old_path := f"{scratch}/old.csv", index=False)
            table[-new_row_count:].to_csv(new_path := f"{scratch}/new.csv", index=False)
            measure_process(
                STATIONCAST_EXECUTABLE, "forecast", old_path, "--save", model := f"{scratch}/m"
            )
            commands = (
                [STATIONCAST_EXECUTABLE, "forecast", new_path, "--load", model],
                IMPORT_PANDAS,
            )
            # Alternate the commands, so that a change in the machine's speed affects both.
            pairs = [[measure_process(*command)[0] for command in commands] for _ in range(15)]
        print_comparison(
            f"forecast --load on {name}, beside importing pandas", *np.median(pairs, axis=0)
        )


def measure_startup(args):
    stationcast_seconds = measure_process_seconds(STATIONCAST_EXECUTABLE, "--help", repeat_count=15)
    print_comparison(
        "--help, beside importing pandas",
        stationcast_seconds,
        measure_process_seconds(*IMPORT_PANDAS, repeat_count=15),
    )
    command = STATIONCAST_EXECUTABLE, "forecast", args.shared / "data/sydney.csv"
    with tempfile.TemporaryDirectory() as cache:
        cold_seconds, warm_seconds = (
            measure_process(*command, env={"NUMBA_CACHE_DIR": cache})[0] for _ in range(2)
        )
    print(f"First forecast after an install: {cold_seconds:.1f} s, and then {warm_seconds:.1f} s.")


def measure_var_selection(args):
    from statsmodels.tsa.api import VAR

    y = pd.read_csv(args.shared / "data/beijing.csv.gz").select_dtypes("number").interpolate()
    y = ((y - y.mean()) / y.std()).to_numpy()
    stationcast_seconds = measure_seconds(
        lambda: compute_information_criteria(
            VarData(y, np.ones((len(y), 1)), np.arange(len(y))), 50
        ),
        3,
    )
    print_comparison(
        "VAR order selection up to 50 lags",
        stationcast_seconds,
        measure_seconds(lambda: VAR(y).select_order(50)),
    )


def measure_cleaning(args):
    for rows, step, variables in ((1_000_000, "10min", 10), (2_629_440, "1min", 20)):
        with tempfile.TemporaryDirectory() as scratch:
            synthetic_records.make_synthetic_table(rows, step, variables).to_csv(
                file := f"{scratch}/a.csv", index=False
            )
            stationcast_seconds = measure_seconds(lambda file=file: sc.clean(sc.read(file)), 5)
            peer_seconds = measure_seconds(
                lambda file=file: pd.read_csv(file, parse_dates=["time"]), 5
            )
        print_comparison(
            f"Reading and cleaning {rows:,} rows of {variables} variables",
            stationcast_seconds,
            peer_seconds,
        )


CASES = {
    "daily": measure_daily_arima,
    "hourly": measure_hourly_arima,
    "seasonal": measure_seasonal_arima,
    "backtest": measure_arima_backtest,
    "lstm": measure_lstm_training,
    "forecast": measure_forecast_command,
    "update": measure_update,
    "growth": measure_update_scaling,
    "load": measure_load,
    "start": measure_startup,
    "var": measure_var_selection,
    "clean": measure_cleaning,
    "chronos": measure_against_chronos,
    "guided": measure_guided_backtest,
    "neuralforecast": measure_against_neuralforecast,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shared", type=Path)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--peer-python", default=sys.executable)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for case_name in arguments.cases:
        CASES[case_name](arguments)
