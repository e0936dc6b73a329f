"""The choice between the CPU and CUDA for training."""

import pytest
import torch
from numpy.testing import assert_array_equal
from synthetic_data import SMALL_LSTM_SETTINGS, get_forecast_values, make_weather_table

import stationcast as sc
from stationcast.models.lstm.training import choose_device

LARGE_MODEL = sc.Lstm(units=256, batch=128)


def test_available_cuda_is_chosen_for_large_model_or_on_request(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    models = (sc.Lstm(), LARGE_MODEL, sc.Lstm(device="cuda"))
    assert [choose_device(model, 20).type for model in models] == ["cpu", "cuda", "cuda"]


def test_missing_cuda_is_an_error_only_on_request(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device(LARGE_MODEL, 20).type == "cpu"
    with pytest.raises(sc.InputError, match="CUDA") as raised:
        choose_device(sc.Lstm(device="cuda"), 20)
    assert raised.value.kind == "unavailable"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_model_trained_on_cuda_is_saved_as_plain_arrays(tmp_path):
    model = sc.Hybrid(**SMALL_LSTM_SETTINGS, device="cuda")
    fitted = sc.fit(sc.read(make_weather_table(300)), model, verify=False)
    fitted.save(tmp_path / "model")
    assert_array_equal(
        get_forecast_values(sc.load(tmp_path / "model").forecast()),
        get_forecast_values(fitted.forecast()),
    )
