"""An LSTM's forward pass on plain arrays, with the gates in PyTorch's order."""

from dataclasses import dataclass

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_kernel, compile_subroutine

_FLOAT32 = np.float32
_CHUNK_ROW_COUNT = 1024  # so that a chunk's gates fit in the CPU cache
# The rational approximation of tanh that Eigen uses for single precision. Unlike the C library's
# tanh it can be vectorised, and it is as accurate as single precision is.
_TANH_SATURATION = _FLOAT32(7.9053111)
_TANH_NUMERATOR_COEFFICIENTS = tuple(map(_FLOAT32, (
    -2.76076847742355e-16, 2.00018790482477e-13, -8.60467152213735e-11, 5.12229709037114e-08,
    1.48572235717979e-05, 6.37261928875436e-04, 4.89352455891786e-03,
)))  # fmt: skip
_TANH_DENOMINATOR_COEFFICIENTS = tuple(map(_FLOAT32, (
    1.19825839466702e-06, 1.18534705686654e-04, 2.26843463243900e-03, 4.89352518554385e-03,
)))  # fmt: skip


@compile_subroutine
def compute_tanh(x: np.float32) -> np.float32:
    x = min(max(x, -_TANH_SATURATION), _TANH_SATURATION)
    square = x * x
    numerator = _FLOAT32(0)
    denominator = _FLOAT32(0)
    for coefficient in _TANH_NUMERATOR_COEFFICIENTS:
        numerator = numerator * square + coefficient
    for coefficient in _TANH_DENOMINATOR_COEFFICIENTS:
        denominator = denominator * square + coefficient
    return x * numerator / denominator


@compile_subroutine
def compute_sigmoid(x: np.float32) -> np.float32:
    return _FLOAT32(0.5) + _FLOAT32(0.5) * compute_tanh(_FLOAT32(0.5) * x)


@compile_kernel
def _run_layer(
    gates: Array, recurrent_weights: Array, hidden: Array, cell: Array, out: Array
) -> None:
    """Run one layer, updating `hidden` and `cell` in place and writing `out` (time × unit).

    `gates` is time × gate, and holds the input projection and the bias.
    """
    unit_count, gate_count = recurrent_weights.shape
    for t in range(len(gates)):
        gate = gates[t]
        for j in range(unit_count):
            weights = recurrent_weights[j]
            value = hidden[j]
            for k in range(gate_count):
                gate[k] += value * weights[k]
        input_gate = gate[:unit_count]
        forget_gate = gate[unit_count : 2 * unit_count]
        candidate = gate[2 * unit_count : 3 * unit_count]
        output_gate = gate[3 * unit_count :]
        for j in range(unit_count):
            cell[j] = compute_sigmoid(forget_gate[j]) * cell[j] + compute_sigmoid(
                input_gate[j]
            ) * compute_tanh(candidate[j])
        for j in range(unit_count):
            hidden[j] = compute_sigmoid(output_gate[j]) * compute_tanh(cell[j])
        for j in range(unit_count):
            out[t, j] = hidden[j]


@dataclass(frozen=True)
class LstmLayer:
    """One layer's weights. The gates are input, forget, cell and output, each `unit` wide."""

    input_weights: Array  # input × gate
    recurrent_weights: Array  # unit × gate
    bias: Array

    def __post_init__(self) -> None:
        unit_count, gate_count = self.recurrent_weights.shape
        if not gate_count == 4 * unit_count == self.input_weights.shape[1] == len(self.bias):
            raise ValueError(
                f"an LSTM layer of {unit_count} units needs {4 * unit_count} gates, but has "
                f"input_weights {self.input_weights.shape}, recurrent_weights "
                f"{self.recurrent_weights.shape} and bias {self.bias.shape}"
            )


@dataclass(frozen=True)
class LstmWeights:
    """Stacked layers, and a linear read-out of the last."""

    layers: tuple[LstmLayer, ...]
    readout_weights: Array  # unit × output
    readout_bias: Array

    def make_initial_state(self) -> Array:
        """Return the zero state, as (hidden, cell) × layer × unit."""
        return np.zeros((2, len(self.layers), len(self.readout_weights)), "f4")

    def predict(self, inputs: Array, state: Array, output_indices: Array) -> Array:
        """Return the outputs at `output_indices` of `inputs` (time × input), updating `state`."""
        hidden_sequence = np.empty((len(inputs), len(self.readout_weights)), "f4")
        for start in range(0, len(inputs), _CHUNK_ROW_COUNT):
            rows = slice(start, start + _CHUNK_ROW_COUNT)
            layer_input = inputs[rows]
            for layer, hidden, cell in zip(self.layers, *state):
                gates = layer_input @ layer.input_weights + layer.bias
                layer_input = hidden_sequence[rows]
                _run_layer(gates, layer.recurrent_weights, hidden, cell, layer_input)
        return hidden_sequence[output_indices] @ self.readout_weights + self.readout_bias
