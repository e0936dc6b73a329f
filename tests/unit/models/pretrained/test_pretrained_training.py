"""The training code: agreement with the inference kernel, resuming, the split and the data."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pretrained_records import simulate_record, write_corpus

from stationcast.models.pretrained.channels import encode_channels
from stationcast.models.pretrained.features import compute_features, create_feature_state
from stationcast.models.pretrained.network import run_head, run_lstm
from stationcast.models.pretrained.time_features import Location
from stationcast.models.pretrained.weights import load_weights

torch = pytest.importorskip("torch")
ROOT = Path(__file__).resolve().parents[4]
sys.path.insert(0, str(ROOT))  # training/ is not part of the installed package

from training.corpus import read_corpus  # noqa: E402
from training.daily_series import DayConvention, aggregate_days  # noqa: E402
from training.layouts import DAILY, HOURLY  # noqa: E402
from training.network import Network  # noqa: E402
from training.recipe import DataConfig, NetworkConfig, Recipe, read_recipe  # noqa: E402
from training.split import compute_sampling_weights, split_stations  # noqa: E402
from training.train import train_networks  # noqa: E402

DATA = DataConfig(
    validation_fraction=0.2,
    window_length=48,
    burn_in_length=8,
    origin_count=8,
    shard_size=8,
    buffer_shard_count=3,
    round_count=6,
    validation_size=8,
    validation_count=2,
)
NETWORK = NetworkConfig(
    encoder_size=16, hidden_size=16, head_size=16, batch_size=8, steps_per_round=3, input_noise=0.1
)
RECIPE = Recipe(DATA, {"tiny": NETWORK})


@pytest.fixture(scope="module")
def stations(tmp_path_factory):
    return read_corpus(write_corpus(tmp_path_factory.mktemp("corpus")))


def read_log(directory):
    return [json.loads(line) for line in (directory / "log.jsonl").read_text().splitlines()]


def assert_equal_weights(first_path, second_path):
    expected = load_weights(first_path).arrays
    for name, array in load_weights(second_path).arrays.items():
        assert_array_equal(array, expected[name], err_msg=name)


@pytest.mark.parametrize("step", ["hourly", "daily"])
def test_kernel_agrees_with_pytorch(step):
    weights = load_weights(step)
    layout = weights.layout
    record = simulate_record(step, 500)
    values = np.stack([record.get(name, np.full(500, np.nan)) for name in layout.variable_names])
    origins = np.array([3, 47, 300, 499])
    leads = np.tile([1, 7, layout.max_lead], (4, 1))
    state = create_feature_state(layout, Location(46, 1, 100, 0), 0)
    features, _ = compute_features(
        layout, state, encode_channels(layout, values, 1), origins, leads
    )

    lstm_state = np.zeros((2, weights.architecture.hidden_size), np.float32)
    hidden, encoded = run_lstm(weights, features.rows, lstm_state)
    outputs = run_head(weights, hidden[origins], encoded[origins], features.leads)
    with torch.no_grad():
        inputs = (torch.tensor(array[None]) for array in (features.rows, features.leads, origins))
        expected_outputs, expected_state = Network.from_weights(weights)(*inputs)
    assert_allclose(lstm_state, expected_state[:, 0], rtol=1e-3, atol=1e-4)
    for output, expected in zip(outputs, expected_outputs):
        assert_allclose(output, expected[0], rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("step", ["hourly", "daily"])
def test_resumed_training_equals_uninterrupted(stations, tmp_path, step):
    recipe = replace(RECIPE, data=replace(DATA, step=step))
    assert train_networks(stations, recipe, tmp_path / "whole")
    call_count = 1
    while not train_networks(stations, recipe, tmp_path / "resumed", timeout_seconds=0):
        call_count += 1
    assert call_count == DATA.round_count
    assert_equal_weights(tmp_path / "whole/tiny.npz", tmp_path / "resumed/tiny.npz")
    first, last = read_log(tmp_path / "whole")
    assert last["validation_loss"] < first["validation_loss"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_worker_count_does_not_change_weights(stations, tmp_path):
    train_networks(stations, RECIPE, tmp_path / "serial")
    train_networks(stations, RECIPE, tmp_path / "parallel", worker_count=2)
    assert_equal_weights(tmp_path / "serial/tiny.npz", tmp_path / "parallel/tiny.npz")


def test_fine_tuning_and_distillation_use_the_given_weights(stations, tmp_path):
    train_networks(stations, RECIPE, tmp_path / "teacher")
    teacher = load_weights(tmp_path / "teacher/tiny.npz")
    train_networks(stations, RECIPE, tmp_path / "tuned", initial_weights=teacher)
    student = Recipe(DATA, {"tiny": replace(NETWORK, distillation_weight=1)})
    train_networks(stations, student, tmp_path / "student", teachers=[teacher])
    teacher_log, tuned_log, student_log = (
        read_log(tmp_path / name) for name in ("teacher", "tuned", "student")
    )
    assert tuned_log[0]["validation_loss"] < teacher_log[0]["validation_loss"]
    # The loss against a teacher lacks the observations' irreducible part.
    assert student_log[1]["training_loss"] < 0.5 * teacher_log[1]["training_loss"]


def test_checkpoint_of_another_recipe_is_rejected(stations, tmp_path):
    train_networks(stations, RECIPE, tmp_path, timeout_seconds=0)
    with pytest.raises(ValueError, match="another recipe"):
        train_networks(stations, replace(RECIPE, data=replace(DATA, seed=1)), tmp_path)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_cuda_agrees_with_cpu_and_resumes(stations, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    # The two devices draw different random numbers, so dropout and noise are off.
    network = replace(NETWORK, dropout=0, input_noise=0)
    recipe = Recipe(DATA, {"tiny": network, "concurrent": replace(network, seed=1)})
    for device in ("cpu", "cuda"):
        train_networks(stations, recipe, tmp_path / device, device=device)
    for cpu, cuda in zip(read_log(tmp_path / "cpu"), read_log(tmp_path / "cuda"), strict=True):
        assert cuda["training_loss"] == pytest.approx(cpu["training_loss"], rel=1e-3)
        assert cuda["validation_loss"] == pytest.approx(cpu["validation_loss"], rel=1e-3)
    train_networks(stations, recipe, tmp_path / "resumed", device="cuda", timeout_seconds=0)
    train_networks(stations, recipe, tmp_path / "resumed", device="cuda")
    assert_equal_weights(tmp_path / "cuda/tiny.npz", tmp_path / "resumed/tiny.npz")


def test_split_holds_out_whole_blocks(stations):
    clustered = [
        replace(station, name=f"{station.name}-{index}", latitude=46 + index / 10)
        for station in stations
        for index in range(3)
    ]
    training, validation = split_stations(clustered, DATA)
    assert len(validation) == 3
    assert {item.longitude for item in training}.isdisjoint(item.longitude for item in validation)


def test_station_in_a_cluster_weighs_less(stations):
    weights = compute_sampling_weights([stations[0], *[stations[-1]] * 4])
    assert weights[0] == pytest.approx(2 * weights[1])


def test_days_follow_the_convention():
    hours = np.arange(24 * 6, dtype=np.float32)
    values = np.tile(hours, (len(HOURLY.variables), 1))
    convention = DayConvention(maximum_end=33, minimum_end=9, precipitation_end=9)
    days, first_seconds = aggregate_days(values, 0, convention)
    first_day = dict(zip(DAILY.variable_names, days[:, 0]))
    assert first_seconds == 86_400
    assert first_day["temperature_min"] == 10
    assert first_day["temperature_max"] == 24 + 33
    assert first_day["humidity_afternoon"] == 24 + 15
    assert first_day["pressure_mean"] == hours[25:49].mean()
    assert first_day["precipitation_sum"] == hours[10:34].sum()


def test_recipes_are_valid():
    paths = list((ROOT / "training" / "recipes").glob("*.toml"))
    assert paths
    assert all(read_recipe(path).networks for path in paths)
