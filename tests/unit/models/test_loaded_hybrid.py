"""A loaded hybrid runs without PyTorch, and is thread-safe."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal
from synthetic_data import SMALL_LSTM_SETTINGS, get_forecast_values, make_weather_table

import stationcast as sc


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("hybrid")
    make_weather_table(400).to_csv(directory / "rows.csv", index=False)
    observations = sc.read(directory / "rows.csv")
    sc.fit(observations.cut(0, 380), sc.Hybrid(**SMALL_LSTM_SETTINGS)).save(directory / "m")
    return directory


def test_loaded_hybrid_forecasts_and_reports_without_pytorch(model_directory):
    script = (
        "import atexit, sys, importlib.metadata as metadata\n"
        "get_version = metadata.version\n"
        "metadata.version = lambda name: get_version(name.replace('torch', 'absent'))\n"
        "atexit.register(lambda: print('torch' in sys.modules))\n"
        "from stationcast.cli.app import main\n"
        "main()\n"
    )
    arguments = ["forecast", "rows.csv", "--load", "m", "--save", "later", "--report", "page.html"]
    process = subprocess.run(
        [sys.executable, "-c", script, *arguments],
        cwd=model_directory,
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stdout.split()[-1]) == (0, "False"), process.stderr
    assert "Learning curves" in (model_directory / "page.html").read_text()


def test_threads_can_share_one_loaded_hybrid(model_directory):
    observations = sc.read(model_directory / "rows.csv")
    expected = get_forecast_values(sc.load(model_directory / "m").update(observations).forecast())
    for _ in range(5):
        fitted = sc.load(model_directory / "m")
        with ThreadPoolExecutor(4) as pool:
            updates = list(pool.map(fitted.update, [observations] * 4))
        for updated in [*updates, fitted.update(observations)]:
            assert_array_equal(get_forecast_values(updated.forecast()), expected)
