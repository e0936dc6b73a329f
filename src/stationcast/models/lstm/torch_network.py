"""The PyTorch LSTM that is used for training."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from stationcast.numerics.arrays import Array
from stationcast.numerics.lstm import LstmLayer, LstmWeights


class TorchLstm(nn.Module):
    """An LSTM with a linear head that gives each output a shift and a log scale, initially zero."""

    def __init__(
        self, input_count: int, output_count: int, unit_count: int, layer_count: int
    ) -> None:
        super().__init__()
        self.lstm = nn.LSTM(input_count, unit_count, layer_count)
        self.head = nn.Linear(unit_count, 2 * output_count)

    def initialize_weights(self, generator: torch.Generator) -> None:
        bound = self.lstm.hidden_size**-0.5
        for weight in self.lstm.parameters():
            nn.init.uniform_(weight, -bound, bound, generator=generator)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    def export_weights(self) -> LstmWeights:
        """Return a copy of the weights as NumPy arrays."""

        def to_array(weight: Tensor) -> Array:
            return np.array(weight.detach().cpu().numpy().T, order="C")

        layers = tuple(
            LstmLayer(
                to_array(input_weights),
                to_array(hidden_weights),
                to_array(input_bias + hidden_bias),
            )
            for input_weights, hidden_weights, input_bias, hidden_bias in self.lstm.all_weights
        )
        return LstmWeights(layers, to_array(self.head.weight), to_array(self.head.bias))


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Run PyTorch on one thread: results are reproducible, and small networks are no slower."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)
