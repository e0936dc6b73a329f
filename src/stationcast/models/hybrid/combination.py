"""The hybrid's parameters, and the combination of its components into a forecast."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import Grid
from stationcast.models.base import Prediction
from stationcast.models.hybrid.feature_config import FeatureConfig
from stationcast.models.hybrid.first_stage import FirstStage, FirstStageForecasts
from stationcast.models.hybrid.neighbours import MAX_ANOMALY, NeighbourCorrection, NeighbourModel
from stationcast.models.lead_interpolation import build_lead_interpolation_matrix
from stationcast.models.lstm.ensemble import LstmEnsemble, LstmOutputs
from stationcast.models.lstm.recurrent import add_imputation_variance
from stationcast.numerics.arrays import Array, fill_nan_with_zero


@dataclass(frozen=True)
class StationFit:
    """The hybrid's parameters for one station. Arrays are anchor × target."""

    first_stage: FirstStage
    neighbour_model: NeighbourModel | None
    neighbour_weights: Array
    rmse: Array  # the root mean square error before the LSTM
    rmse_without_neighbours: Array  # the same without the neighbour correction


@dataclass(frozen=True)
class HybridParameters:
    feature_config: FeatureConfig
    station_fits: tuple[StationFit, ...]  # of the target stations
    linear_weights: Array  # anchor × target × `FirstStageForecasts.corrections`
    pooled_station_count: int  # how many stations trained the LSTM
    ensemble: LstmEnsemble | None
    lstm_weights: Array  # anchor × target
    max_neighbour_anomaly: float = MAX_ANOMALY


class LinearForecasts(NamedTuple):
    """One station's forecasts before the LSTM. Corrections are time × anchor × target."""

    station_fit: StationFit
    first_stage: FirstStageForecasts
    linear_correction: Array
    neighbour_correction: NeighbourCorrection | None

    @property
    def corrected_location(self) -> Array:
        location = self.first_stage.arima + self.linear_correction
        if self.neighbour_correction is None:
            return location
        return location + self.neighbour_correction.correction * self.station_fit.neighbour_weights


def build_lstm_inputs(
    feature_config: FeatureConfig,
    grid: Grid,
    linear_forecasts: Sequence[LinearForecasts],
    pooled_station_count: int,
) -> Array:
    """Return the LSTM's inputs, as station × time × feature."""
    inputs = []
    calendar_terms = feature_config.build_calendar_terms(grid)
    for pool_index, forecasts in enumerate(linear_forecasts):
        first_stage = forecasts.first_stage
        corrected = forecasts.corrected_location
        current_values = first_stage.lag_features.lagged_values[:, 0]
        middle_and_last = [len(feature_config.anchor_leads) // 2, -1]
        blocks = [
            current_values,
            feature_config.change_scale
            * (current_values - first_stage.lag_features.moving_averages[:, 0]),
            np.sqrt(np.maximum(first_stage.imputation_variance, 0)),
            fill_nan_with_zero(first_stage.standardized_innovations),
            first_stage.arima[:, 0],
            corrected[:, middle_and_last],
            calendar_terms,
        ]
        if pooled_station_count > 1:
            station_indicator = feature_config.station_indicator_scale * (
                np.arange(pooled_station_count) == pool_index
            )
            blocks += [corrected[:, 0], np.tile(station_indicator, (grid.length, 1))]
        flat_blocks = [block.reshape(grid.length, block[0].size) for block in blocks]
        inputs.append(np.concatenate(flat_blocks, axis=1, dtype="f4"))
    return np.array(inputs)


def combine_components(
    parameters: HybridParameters,
    linear_forecasts: Sequence[LinearForecasts],
    lstm_outputs: LstmOutputs | None,
    origins: Array,
) -> Prediction:
    """Add the weighted linear, LSTM and neighbour corrections to ARIMA's forecast at `origins`."""
    feature_config = parameters.feature_config
    interpolation_matrix = build_lead_interpolation_matrix(feature_config.anchor_leads)
    locations = []
    scales = []
    base_locations = []
    for station_index, forecasts in enumerate(linear_forecasts):
        rmse = forecasts.station_fit.rmse
        base_location = forecasts.first_stage.base_location
        correction = forecasts.linear_correction[origins]
        variance = np.ones_like(correction) * rmse**2
        if lstm_outputs is not None:
            shift = rmse * lstm_outputs.shift[station_index].reshape(correction.shape)
            correction += parameters.lstm_weights * (
                shift - feature_config.linear_residual_fraction * correction
            )
            variance = variance * np.exp(
                2 * lstm_outputs.log_scale[station_index].reshape(correction.shape)
            )
        if forecasts.neighbour_correction:
            correction += (
                forecasts.station_fit.neighbour_weights
                * forecasts.neighbour_correction.correction[origins]
            )
            missing_fraction = (
                1 - forecasts.neighbour_correction.available_fraction[origins, None, None]
            )
            variance = variance + missing_fraction * np.maximum(
                forecasts.station_fit.rmse_without_neighbours**2 - rmse**2, 0
            )
        scale = interpolation_matrix @ np.sqrt(variance)
        locations.append(base_location + interpolation_matrix @ correction)
        scales.append(
            add_imputation_variance(
                scale,
                interpolation_matrix @ rmse,
                forecasts.first_stage.imputation_variance[origins],
            )
        )
        base_locations.append(base_location)
    return Prediction(np.array(locations), np.array(scales), np.array(base_locations))
