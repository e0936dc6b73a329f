"""A small multilayer perceptron for nonlinear effects of cloud, wind and the time of day."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.postprocessing.mos.predictors import Predictors
from stationcast.postprocessing.mos.regression import TimeFeatures
from stationcast.utils.threads import map_in_threads


class DenseLayer(NamedTuple):
    """One layer of every ensemble member, with the member as the first axis."""

    weights: Array
    bias: Array


@dataclass(frozen=True)
class MlpConfig:
    """The constants that the weights depend on. They are saved with the weights."""

    max_input: float = 5.0
    max_log_scale: float = 2.0
    # Multipliers and reference values that bring each input to about unit size.
    seasonal_level_scale: float = 0.5
    increment_scale: float = 2.0
    time_scale: float = 2.0
    station_indicator_scale: float = 3.0
    reference_ensemble_spread: float = 0.7
    reference_run_age_days: float = 2.0

    def build_inputs(
        self,
        predictors: Predictors,
        nwp_features: Array,
        time_features: TimeFeatures,
        seasonal_level: Array,
        source_count: int,
    ) -> Array:
        """Return the network's inputs, as station × origin × lead × input."""
        station_count = len(nwp_features)
        shape = nwp_features.shape[:-1]
        time_terms = (time_features.calendar_terms, time_features.lead_terms[..., 1:])
        blocks = [
            nwp_features,
            self.seasonal_level_scale * seasonal_level,
            predictors.prior_location,
            predictors.unguided_location - predictors.prior_location,
            self.increment_scale * predictors.smoothing_increment,
            predictors.persistent_bias,
            self.increment_scale * predictors.transient_bias,
            fill_nan_with_zero(predictors.ensemble_spread - self.reference_ensemble_spread),
            predictors.deviations[..., :source_count].reshape(*shape, -1),
            predictors.run_age_days.mean(axis=-1, keepdims=True) / self.reference_run_age_days - 1,
            *(
                np.broadcast_to(self.time_scale * terms, (*shape, terms.shape[-1]))
                for terms in time_terms
            ),
        ]
        if station_count > 1:
            indicators = self.station_indicator_scale * np.eye(station_count)[:, None, None]
            blocks.append(np.broadcast_to(indicators, (*shape, station_count)))
            blocks.append(np.broadcast_to(nwp_features.mean(axis=0), nwp_features.shape))
        return np.concatenate(blocks, axis=-1, dtype="f4").clip(-self.max_input, self.max_input)


@dataclass(frozen=True)
class MlpEnsemble:
    """One member per fold. The outputs are each channel's shift, then each one's log scale."""

    layers: tuple[DenseLayer, ...]
    blend_weights: Array  # channel: the weight of the MLP against the linear correction
    source_count: int
    config: MlpConfig

    def predict_members(self, inputs: Array) -> Array:
        """Return the outputs, as member × sample × output."""
        samples = inputs.reshape(-1, inputs.shape[-1])

        def predict_member(member_index: int) -> Array:
            activations = samples
            for layer in self.layers:
                activations = activations @ layer.weights[member_index]
                activations += layer.bias[member_index]
                if layer is not self.layers[-1]:
                    np.maximum(activations, 0, out=activations)
            return activations

        return np.stack(map_in_threads(predict_member, range(len(self.layers[0].weights))))

    def apply_correction(
        self, prior_location: Array, location: Array, scale: Array, outputs: Array
    ) -> tuple[Array, Array]:
        """Blend the linear `location` and `scale` with the MLP's `outputs` (sample × output).

        The MLP's shift is relative to `prior_location`, so it is an alternative to the linear one.
        """
        shift, log_scale = (part.reshape(location.shape) for part in np.split(outputs, 2, axis=-1))
        log_scale = np.clip(log_scale, -self.config.max_log_scale, self.config.max_log_scale)
        scale_factor = np.exp(log_scale * (self.blend_weights > 0))
        return location + self.blend_weights * (
            prior_location + scale * shift - location
        ), scale * scale_factor
