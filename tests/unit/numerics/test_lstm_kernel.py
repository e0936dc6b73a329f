"""The compiled LSTM forward pass, against PyTorch."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from stationcast.models.lstm.torch_network import TorchLstm


@pytest.mark.parametrize(
    ("unit_count", "layer_count", "input_scale"), [(1, 1, 1), (13, 3, 1), (64, 1, 1), (8, 2, 30)]
)
def test_kernel_matches_pytorch(unit_count, layer_count, input_scale):
    torch.manual_seed(unit_count)
    network = TorchLstm(5, 3, unit_count, layer_count)
    # The inputs span several chunks, and a large `input_scale` saturates the gates.
    inputs = input_scale * torch.randn(2500, 5)
    with torch.no_grad():
        hidden_sequence, (hidden, cell) = network.lstm(inputs)
        expected = network.head(hidden_sequence).numpy()
    weights = network.export_weights()
    state = weights.make_initial_state()
    outputs = [
        weights.predict(chunk, state, np.arange(len(chunk)))
        for chunk in np.split(inputs.numpy(), [1, 1300])
    ]
    assert_allclose(np.concatenate(outputs), expected, atol=2e-5)
    assert_allclose(state, np.stack([hidden, cell]), atol=1e-4)
