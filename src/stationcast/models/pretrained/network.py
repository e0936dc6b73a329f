"""The network's forward pass on plain arrays. ``training/network.py`` is its PyTorch twin."""

from __future__ import annotations

import numpy as np

from stationcast.models.pretrained.running_statistics import LEAD_FEATURE_COUNT
from stationcast.models.pretrained.weights import Weights, count_channel_outputs
from stationcast.numerics.jit import compile_kernel
from stationcast.numerics.lstm import compute_sigmoid, compute_tanh

NORM_EPSILON = 1e-5
_FLOAT32 = np.float32


@compile_kernel
def _run_recurrence(
    gates: np.ndarray,
    recurrent_weights: np.ndarray,
    hidden: np.ndarray,
    cell: np.ndarray,
    outputs: np.ndarray,
) -> None:
    """`gates` is time × gate, and holds the input terms. `hidden` and `cell` advance in place."""
    size = len(hidden)
    for row in range(len(gates)):
        gate = gates[row]
        # Four dot products at a time share each load of `hidden`.
        for unit in range(size):
            input_sum = forget_sum = cell_sum = output_sum = _FLOAT32(0)
            for source in range(size):
                input_sum += recurrent_weights[unit, source] * hidden[source]
                forget_sum += recurrent_weights[size + unit, source] * hidden[source]
                cell_sum += recurrent_weights[2 * size + unit, source] * hidden[source]
                output_sum += recurrent_weights[3 * size + unit, source] * hidden[source]
            gate[unit] += input_sum
            gate[size + unit] += forget_sum
            gate[2 * size + unit] += cell_sum
            gate[3 * size + unit] += output_sum
        input_gate, forget_gate = gate[:size], gate[size : 2 * size]
        cell_gate, output_gate = gate[2 * size : 3 * size], gate[3 * size :]
        for unit in range(size):
            increment = compute_sigmoid(input_gate[unit]) * compute_tanh(cell_gate[unit])
            cell[unit] = compute_sigmoid(forget_gate[unit]) * cell[unit] + increment
        for unit in range(size):
            hidden[unit] = compute_sigmoid(output_gate[unit]) * compute_tanh(cell[unit])
        for unit in range(size):
            outputs[row, unit] = hidden[unit]


def _apply_linear(weights: Weights, name: str, inputs: np.ndarray) -> np.ndarray:
    outputs = inputs @ weights.arrays[f"{name}.weight"].T
    outputs += weights.arrays[f"{name}.bias"]
    return outputs


def _normalize_rms(inputs: np.ndarray) -> np.ndarray:
    mean_square = np.einsum("ij,ij->i", inputs, inputs) / inputs.shape[1]
    return inputs * (1 / np.sqrt(mean_square + NORM_EPSILON))[:, None]


def run_lstm(
    weights: Weights, row_features: np.ndarray, lstm_state: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Run the encoder and the LSTM.

    Parameters
    ----------
    row_features : ndarray
        Time × feature.
    lstm_state : ndarray
        (hidden, cell) × unit. It is advanced in place.

    Returns
    -------
    hidden, encoded : ndarray
        Time × unit outputs of the LSTM and of the encoder.
    """
    arrays = weights.arrays
    encoded = np.maximum(_apply_linear(weights, "encoder", row_features), 0)
    gates = encoded @ arrays["lstm.weight_ih_l0"].T
    gates += arrays["lstm.bias_ih_l0"] + arrays["lstm.bias_hh_l0"]
    hidden = np.empty((len(gates), weights.architecture.hidden_size), np.float32)
    _run_recurrence(gates, arrays["lstm.weight_hh_l0"], lstm_state[0], lstm_state[1], hidden)
    return hidden, encoded


def run_head(
    weights: Weights, hidden: np.ndarray, encoded: np.ndarray, lead_features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Forecast the normalized channels.

    Parameters
    ----------
    hidden, encoded : ndarray
        Origin × unit, from `run_lstm`.
    lead_features : ndarray
        Origin × lead × feature.

    Returns
    -------
    median, logit : ndarray
        Origin × lead × channel: the median, and the log odds of a non-zero value.
    offsets : ndarray
        Origin × lead × channel × level: the quantiles less the median.
    """
    layout = weights.layout
    origin_count, lead_count, feature_count = lead_features.shape
    shape = (origin_count, lead_count, len(layout.channel_variables))
    head_size = weights.architecture.head_size
    context = _apply_linear(weights, "context", np.concatenate([hidden, encoded], axis=1))
    residual = _apply_linear(weights, "lead_encoder", lead_features.reshape(-1, feature_count))
    residual.reshape(origin_count, lead_count, head_size)[...] += context[:, None]
    for index in range(weights.architecture.block_count):
        expanded = _apply_linear(weights, f"expansions.{index}", _normalize_rms(residual))
        gated = np.maximum(expanded[:, :head_size], 0)
        gated *= expanded[:, head_size:]
        residual += _apply_linear(weights, f"projections.{index}", gated)
    outputs = _apply_linear(weights, "output", _normalize_rms(residual))
    outputs = outputs.reshape(*shape, count_channel_outputs(layout))

    count = LEAD_FEATURE_COUNT
    predictors = lead_features[..., : shape[2] * count].reshape(*shape, count)
    median = np.einsum("...k,...k->...", outputs[..., :count], predictors) + outputs[..., count]
    gaps = outputs[..., count + 3 :] + outputs[..., count + 1, None]
    np.exp(np.clip(gaps, -layout.log_gap_limit, layout.log_gap_limit, out=gaps), out=gaps)
    offsets = gaps.reshape(-1, gaps.shape[-1]) @ layout.offset_matrix
    return median, outputs[..., count + 2], offsets.reshape(*shape, len(layout.levels))
