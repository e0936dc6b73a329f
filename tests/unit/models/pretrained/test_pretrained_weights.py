"""The weights file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pretrained_records import FIRST_TIME, simulate_hourly

from stationcast.models.pretrained import weights as weights_module
from stationcast.models.pretrained.inference import create_state, predict
from stationcast.models.pretrained.weights import load_weights, save_weights


def compute_forecast(weights):
    state = create_state(weights, FIRST_TIME)
    return predict(weights, state, simulate_hourly(200), [199], [1, 24])[0].quantiles


def test_packaged_weights_fit_in_ten_megabytes():
    paths = list(Path(weights_module.__file__).parent.glob("*.npz"))
    assert {path.stem for path in paths} == {"hourly", "daily"}
    assert sum(path.stat().st_size for path in paths) <= 10_000_000


def test_forecast_depends_only_on_the_file(tmp_path):
    weights = load_weights("hourly")
    save_weights(weights, tmp_path / "copy.npz")
    layout = replace(weights.layout, mean_days=(1, 2, 3, 4, 5))
    save_weights(replace(weights, layout=layout), tmp_path / "changed.npz")
    expected = compute_forecast(weights)
    assert np.array_equal(compute_forecast(load_weights(tmp_path / "copy.npz")), expected)
    assert not np.allclose(compute_forecast(load_weights(tmp_path / "changed.npz")), expected)


def test_other_format_version_is_rejected(tmp_path, monkeypatch):
    weights = load_weights("daily")
    with monkeypatch.context() as patch:
        patch.setattr(weights_module, "FORMAT_VERSION", 99)
        save_weights(weights, tmp_path / "future.npz")
    with pytest.raises(ValueError, match="format_version is 99"):
        load_weights(tmp_path / "future.npz")


def test_damaged_files_are_rejected(tmp_path):
    path = tmp_path / "weights.npz"
    save_weights(load_weights("daily"), path)
    with np.load(path) as archive:
        arrays = dict(archive)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(ValueError, match="not a valid weights file"):
        load_weights(path)
    np.savez(path, **arrays | {"output.bias": np.zeros(3)})
    with pytest.raises(ValueError, match=r"'output\.bias' has shape"):
        load_weights(path)
    np.savez(path, **arrays | {"output.bias": np.array([{}])})
    with pytest.raises(ValueError, match="allow_pickle"):
        load_weights(path)
