"""Results do not depend on the executor, and one failed station does not stop the others."""

import re
import socket
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest
from distributed import Client
from numpy.testing import assert_array_equal
from synthetic_data import (
    SMALL_LSTM_SETTINGS,
    VALUE_COLUMNS,
    get_forecast_values,
    make_weather_table,
)

import stationcast as sc

OPTIONS = {"variables": "temperature,rain", "verify": False}


@pytest.fixture(scope="module")
def network_table():
    """The stations begin and end on different days."""
    return pd.concat(
        make_weather_table(300, seed=index)[index : 300 - index % 3].assign(station=f"S{index:02}")
        for index in range(30)
    )


@pytest.fixture(scope="module")
def partition_directory(network_table, tmp_path_factory):
    partition_directory = tmp_path_factory.mktemp("network")
    network_table.to_parquet(partition_directory, partition_cols=["station"], index=False)
    return partition_directory


@pytest.fixture(scope="module")
def serial_forecast(network_table):
    return sc.forecast(sc.read(network_table), "arima", jobs=1, **OPTIONS)


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two workers, on loopback."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        port = listener.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    dask_command = [sys.executable, "-m", "dask"]
    loopback_options = [
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    commands = [[*dask_command, "scheduler", "--port", str(port), *loopback_options]]
    commands += [
        [*dask_command, "worker", address, "--nthreads", "1", "--no-nanny", *loopback_options]
    ] * 2
    processes = [
        subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) for command in commands
    ]
    try:
        with Client(address, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            yield address, client, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_parallel_and_partitioned_results_equal_serial(
    network_table, partition_directory, serial_forecast
):
    for source in (
        sc.read(network_table),
        sc.read(partition_directory),
        sc.Partitioned(partition_directory),
    ):
        assert_array_equal(
            get_forecast_values(sc.forecast(source, "arima", jobs=2, **OPTIONS)),
            get_forecast_values(serial_forecast),
        )


@pytest.mark.parametrize("pool_size", [2, 64])
def test_pooled_results_are_independent_of_worker_count(network_table, monkeypatch, pool_size):
    monkeypatch.setattr("stationcast.parallel.pools.MAX_POOL_SIZE", pool_size)
    observations = sc.read(network_table.query("station < 'S04'"))
    serial, parallel = (
        sc.forecast(observations, sc.Hybrid(**SMALL_LSTM_SETTINGS), jobs=jobs, **OPTIONS)
        for jobs in (1, 2)
    )
    assert_array_equal(get_forecast_values(serial), get_forecast_values(parallel))


def test_cluster_results_equal_serial_after_worker_is_killed(
    cluster, partition_directory, serial_forecast, run_cli, tmp_path
):
    address, client, worker_process = cluster
    running_task_counts = []

    def kill_worker_during_run():
        # The first 30 tasks only read the stations' extents.
        for _ in range(6000):
            if len(client.get_task_stream()) >= 36:
                running_task_counts.append(sum(map(len, client.processing().values())))
                return worker_process.kill()
            time.sleep(0.01)

    client.get_task_stream()
    kill_thread = threading.Thread(target=kill_worker_during_run)
    kill_thread.start()
    arguments = ["--model", "arima", "--variables", OPTIONS["variables"], "--no-verify"]
    status, _, _ = run_cli(
        "forecast",
        partition_directory,
        *arguments,
        "--scheduler",
        address,
        "--out",
        tmp_path / "f.parquet",
    )
    kill_thread.join()
    assert status == 0 and running_task_counts[0] > 0
    assert_array_equal(
        pd.read_parquet(tmp_path / "f.parquet")[VALUE_COLUMNS], get_forecast_values(serial_forecast)
    )
    pd.testing.assert_frame_equal(
        *(
            sc.health(sc.Partitioned(partition_directory), scheduler=scheduler).sensors
            for scheduler in (client, None)
        )
    )
    valid_times = serial_forecast.grid.to_timestamps(serial_forecast.target_rows)
    runs = pd.DataFrame({"station": "S03", "time": valid_times, "temperature (°C)": 30.0})
    options = {"stations": "S03", "variables": "temperature", "guidance": runs, "verify": False}
    remote, local = (
        sc.forecast(
            sc.Partitioned(partition_directory),
            sc.Hybrid(lstm=False),
            scheduler=scheduler,
            **options,
        )
        for scheduler in (client, None)
    )
    assert_array_equal(get_forecast_values(remote), get_forecast_values(local))
    assert remote.mean[0, 0, 0, 0] == pytest.approx(30, abs=1)
    remote_backtest = sc.backtest(
        sc.Partitioned(partition_directory), "var", stations="S03,S20", scheduler=client
    )
    assert_array_equal(
        get_forecast_values(remote_backtest),
        get_forecast_values(
            sc.backtest(sc.Partitioned(partition_directory), "var", stations="S03,S20", jobs=1)
        ),
    )


def test_unreadable_partition_fails_only_its_station(network_table, run_cli, tmp_path):
    network_table.query("station < 'S03'").to_parquet(
        tmp_path / "in", partition_cols=["station"], index=False
    )
    next((tmp_path / "in/station=S01").iterdir()).write_bytes(b"PAR1 cut off")
    status, _, stderr = run_cli(
        "forecast", tmp_path / "in", "--model", "var", "--out", tmp_path / "f.csv"
    )
    assert status == 1 and "Failed: S01: " in stderr
    assert set(pd.read_csv(tmp_path / "f.csv").station) == {"S00", "S02"}


def test_exception_in_one_task_fails_only_its_station(network_table, monkeypatch):
    original_fit = sc.Arima.fit

    def fit_or_raise(self, spec, model_input, validation):
        if model_input.grid.length == 299:  # the second station's
            raise np.linalg.LinAlgError("singular")
        return original_fit(self, spec, model_input, validation)

    monkeypatch.setattr(sc.Arima, "fit", fit_or_raise)
    fitted = sc.fit(sc.read(network_table.query("station < 'S03'")), "arima", **OPTIONS)
    assert fitted.failures == {"S01": "LinAlgError: singular"}
    assert fitted.forecast().stations == ("S00", "S02")


@pytest.mark.parametrize("model", ["arima", "hybrid"])
def test_partitioned_output_equals_single_file_output(run_cli, tmp_path, model):
    tables = [
        make_weather_table(120, seed=index)[["time", "temperature"]].assign(station=f"S{index:02}")
        for index in range(70)
    ]
    tables[40] = tables[40][:4]
    pd.concat(tables).to_parquet(tmp_path / "network", partition_cols=["station"])
    settings = ["--set", "lstm=false"] if model == "hybrid" else []
    options = ["--model", model, "--units", "imperial", *settings]
    arguments = ["forecast", tmp_path / "network", *options, "--out"]
    assert run_cli(*arguments, tmp_path / "all.parquet", "--no-verify")[0] == 1
    assert run_cli(*arguments, tmp_path / "results", "--no-verify")[0] == 1
    status, stdout, stderr = run_cli(*arguments, tmp_path / "results")  # replaces the directory
    assert status == 1
    assert "Failed: S40" in stderr
    assert re.search(r"first \d+ stations", stdout)
    assert "How it did" in stdout
    streamed = pd.read_parquet(tmp_path / "results").sort_values(
        ["station", "lead"], ignore_index=True
    )
    pd.testing.assert_frame_equal(streamed, pd.read_parquet(tmp_path / "all.parquet"))
    (tmp_path / "results/notes.txt").touch()
    assert run_cli(*arguments, tmp_path / "results")[0] == 2
    assert run_cli(*arguments, tmp_path / "network/out")[0] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["all.parquet", "network", "results"]
