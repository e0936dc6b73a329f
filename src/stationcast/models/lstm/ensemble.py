"""Inference with one trained LSTM for each fold, on NumPy arrays and without PyTorch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.numerics.folds import Folds
from stationcast.numerics.lstm import LstmWeights
from stationcast.utils.threads import map_in_threads

MAX_LOG_SCALE = 3.0
MAX_INPUT = 6.0  # standard deviations


class LearningCurve(NamedTuple):
    """The losses at each validation check. The arrays are empty if the fold had no usable data."""

    update_counts: Array
    training_losses: Array
    validation_losses: Array


class LstmOutputs(NamedTuple):
    """Arrays of station × origin × output."""

    shift: Array
    log_scale: Array


@dataclass(frozen=True)
class LstmEnsemble:
    """One network for each fold. Each outputs every shift, followed by every log scale."""

    networks: tuple[LstmWeights, ...]
    learning_curves: tuple[LearningCurve, ...]
    max_input: float = MAX_INPUT
    max_log_scale: float = MAX_LOG_SCALE

    def predict(
        self, inputs: Array, hidden_state: Array | None, origins: Array
    ) -> tuple[LstmOutputs, Array]:
        """Return the networks' mean outputs at `origins`, and the hidden state after `inputs`.

        `inputs` is station × time × feature. The state's leading axes are network × station, and
        the rest are those of `LstmWeights.make_initial_state`.
        """
        member_outputs, hidden_state = self._run_networks(inputs, hidden_state, origins)
        return self._split_outputs(member_outputs.mean(axis=0)), hidden_state

    def predict_out_of_fold(self, inputs: Array, origins: Array, folds: Folds) -> LstmOutputs:
        """Return at each origin the outputs of the network that did not train on its fold."""
        member_outputs, _ = self._run_networks(inputs, None, origins)
        return self._split_outputs(
            member_outputs[folds.fold_ids[origins], :, np.arange(len(origins))].swapaxes(0, 1)
        )

    def _run_networks(
        self, inputs: Array, hidden_state: Array | None, origins: Array
    ) -> tuple[Array, Array]:
        inputs = inputs.clip(-self.max_input, self.max_input)
        initial_state = self.networks[0].make_initial_state()
        shape = (len(self.networks), len(inputs), *initial_state.shape)
        new_state = np.broadcast_to(
            initial_state if hidden_state is None else hidden_state, shape
        ).astype("f4", order="C")

        def run_network(network_index: int) -> list[Array]:
            return [
                self.networks[network_index].predict(*inputs_and_state, origins)
                for inputs_and_state in zip(inputs, new_state[network_index])
            ]

        return np.array(map_in_threads(run_network, range(len(self.networks)))), new_state

    def _split_outputs(self, outputs: Array) -> LstmOutputs:
        output_count = outputs.shape[-1] // 2
        log_scale = outputs[..., output_count:].clip(-self.max_log_scale, self.max_log_scale)
        return LstmOutputs(outputs[..., :output_count], log_scale)
