"""The ARIMA-LSTM hybrid: Y = F_LSTM(F_ARIMA(Y), h).

ARIMA forecasts each variable. Linear corrections, a regression on neighbouring stations and an LSTM
then each fit the residuals of the stages before. Stacking on out-of-fold forecasts weights each
correction.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import DAY, Grid
from stationcast.data.station_similarity import combine_similarities, rank_neighbours
from stationcast.models.base import ForecastSpec, ModelInput, Prediction, ValidationSplit
from stationcast.models.hybrid.combination import (
    HybridParameters,
    LinearForecasts,
    StationFit,
    build_lstm_inputs,
    combine_components,
)
from stationcast.models.hybrid.feature_config import FeatureConfig
from stationcast.models.hybrid.first_stage import (
    FirstStage,
    FirstStageForecasts,
    FirstStageState,
    fit_first_stage,
)
from stationcast.models.hybrid.neighbours import RegionalAnomalies, fit_neighbour_model
from stationcast.models.hybrid.stacking import fit_correction_weight, fit_stacking_weights
from stationcast.models.lstm.ensemble import LstmEnsemble, LstmOutputs
from stationcast.models.lstm.recurrent import RecurrentModel
from stationcast.numerics.arrays import (
    Array,
    compute_nanmean,
    fill_nan_with_zero,
    has_any_value,
    select_at_leads,
)
from stationcast.utils.progress import log_progress
from stationcast.utils.threads import map_in_threads

MAX_LSTM_WEIGHT = 0.85
MIN_LOSS_WEIGHT = 0.03
# Totals over all stations. With less data the LSTM adds no skill, and dominates the run time.
MIN_LSTM_DAYS = 90
MIN_LSTM_ROW_COUNT = 150
MAX_POOLED_VALUE_COUNT = 1_100_000  # other stations join the LSTM's training until it has this many


class StationState(NamedTuple):
    first_stage_state: FirstStageState
    neighbour_state: Array | None


class HybridState(NamedTuple):
    station_states: tuple[StationState, ...]
    hidden_state: Array | None


class _LinearFit(NamedTuple):
    """The out-of-fold results of every stage before the LSTM, for each pooled station."""

    station_forecasts: list[LinearForecasts]
    weights: Array
    residuals: Array  # station × time × anchor × target, after these stages


def _compute_rmse(residuals: Array) -> Array:
    return np.maximum(np.sqrt(compute_nanmean(residuals**2, 0, default=1)), 1e-4).astype("f4")


def _select_pooled_stations(spec: ForecastSpec, model_input: ModelInput) -> list[int]:
    """Return the indices of the target stations, then of the most similar others.

    Other stations are added until the LSTM's training data has `MAX_POOLED_VALUE_COUNT` values.
    """
    target_values = model_input.values[: spec.station_count, :, spec.target_channels]
    other_values = model_input.values[spec.station_count :, :, spec.target_channels]
    max_extra_count = max(
        MAX_POOLED_VALUE_COUNT // (model_input.grid.length * max(len(spec.target_channels), 8))
        - spec.station_count,
        0,
    )
    if not max_extra_count or not len(other_values):
        return list(range(spec.station_count))
    flattened = [
        fill_nan_with_zero(anomalies).reshape(len(anomalies), -1)
        for anomalies in (target_values, other_values)
    ]
    similarity = (
        flattened[0] @ flattened[1].T / ((flattened[0] ** 2).sum(axis=1, keepdims=True) + 1e-9)
    )
    if model_input.spatial_similarity is not None:
        similarity = combine_similarities(
            model_input.spatial_similarity[: spec.station_count, spec.station_count :], similarity
        )
    similarity = similarity.max(axis=0)
    has_enough_data = has_any_value(other_values, 2).mean(axis=1) > 0.25
    extra_indices = [
        station_index
        for station_index in rank_neighbours(similarity).tolist()
        if has_enough_data[station_index]
    ][:max_extra_count]
    return [
        *range(spec.station_count),
        *(spec.station_count + station_index for station_index in extra_indices),
    ]


def _compute_arima_residuals(
    spec: ForecastSpec, feature_config: FeatureConfig, values: Array, forecasts: FirstStageForecasts
) -> Array:
    """Return time × anchor × target residuals, with NaN at origins that have no observation."""
    observed = select_at_leads(
        values[:, spec.target_channels].astype("f4"),
        np.arange(len(values)),
        feature_config.anchor_lead_array,
    )
    observed[~has_any_value(values, 1)] = np.nan
    return observed - forecasts.arima


@dataclass(frozen=True, kw_only=True)
class Hybrid(RecurrentModel[HybridParameters, HybridState]):
    """ARIMA, corrected by linear regressions, by neighbouring stations and by an LSTM.

    This is the default model, and the only one that uses NWP guidance or other stations. The weight
    of each correction is fitted to out-of-fold forecasts, and is zero where they show no gain.

    Parameters
    ----------
    linear : bool, default True
        Apply the linear corrections: shrinkage toward climatology, a ridge regression for each
        lead, and an iterated VAR.
    neighbours : bool, default True
        Use the other stations' observations.
    lstm : bool, default True
        Train the LSTM. An adaptive model skips it if all stations together have under 90 days or
        150 rows.
    drift : bool, default True
        Let the climatology of a long record follow the level of recent months.
    dropout, weight_decay : float, default 0.15 and 0.4
        The LSTM's input dropout, and AdamW's weight decay.
    layers, units, steps, batch, features, learning_rate, updates, patience, device
        The other LSTM settings: see `Lstm`.
    plain, adapt, yearly, daily, seed, label
        The settings of every model: see `stationcast.models.base.Model`.

    Examples
    --------
    >>> import stationcast as sc
    >>> observations = sc.read("seattle.csv")
    >>> fitted = sc.fit(observations, sc.Hybrid(units=8), horizon=7)
    >>> table = fitted.forecast().to_frame(details=True)  # adds `arima` and `correction`
    """

    name = "hybrid"
    supports_guidance = True

    linear: bool = True
    neighbours: bool = True
    lstm: bool = True
    drift: bool = True

    @property
    def uses_station_pooling(self) -> bool:
        return self.neighbours

    @property
    def uses_drift(self) -> bool:
        return self.drift

    @property
    def uses_neural_networks(self) -> bool:
        return self.lstm

    def _should_train_lstm(self, model_input: ModelInput) -> bool:
        min_row_count = max(MIN_LSTM_ROW_COUNT, MIN_LSTM_DAYS * DAY // model_input.grid.step)
        has_enough_rows = bool(has_any_value(model_input.values, 2).sum() >= min_row_count)
        return self.lstm and (has_enough_rows or not self.uses_adaptive_climatology)

    def fit(
        self, spec: ForecastSpec, model_input: ModelInput, validation: ValidationSplit
    ) -> tuple[HybridParameters, Prediction]:
        feature_config = FeatureConfig.from_spec(spec, model_input.grid)
        if self.uses_adaptive_climatology:  # which already removes what slow averages would track
            feature_config = replace(feature_config, moving_average_count=2)
        linear_fit = self._fit_linear(spec, feature_config, model_input, validation)
        ensemble = None
        lstm_weights = np.zeros(linear_fit.weights.shape[:2])
        lstm_outputs = None
        if self._should_train_lstm(model_input):
            ensemble, lstm_weights, lstm_outputs = self._fit_lstm(
                spec, feature_config, model_input.grid, linear_fit, validation
            )
        target_forecasts = linear_fit.station_forecasts[: spec.station_count]
        parameters = HybridParameters(
            feature_config=feature_config,
            station_fits=tuple(forecasts.station_fit for forecasts in target_forecasts),
            linear_weights=linear_fit.weights,
            pooled_station_count=len(linear_fit.station_forecasts),
            ensemble=ensemble,
            lstm_weights=lstm_weights,
        )
        out_of_fold = combine_components(
            parameters, target_forecasts, lstm_outputs, validation.origins
        )
        return parameters, out_of_fold

    def _fit_linear(
        self,
        spec: ForecastSpec,
        feature_config: FeatureConfig,
        model_input: ModelInput,
        validation: ValidationSplit,
    ) -> _LinearFit:
        """Fit ARIMA, the linear corrections and the neighbour model of each pooled station."""
        folds = validation.folds
        pooled_indices = (
            _select_pooled_stations(spec, model_input)
            if self._should_train_lstm(model_input)
            else list(range(spec.station_count))
        )

        def fit_station(station_index: int) -> tuple[FirstStage, FirstStageForecasts]:
            position = f"{pooled_indices.index(station_index) + 1} of {len(pooled_indices)}"
            log_progress(f"Fitting ARIMA and the linear corrections: station {position}")
            return fit_first_stage(
                spec,
                feature_config,
                model_input.grid,
                model_input.values[station_index],
                validation,
                self.linear,
            )

        first_stages, stage_forecasts = zip(*map_in_threads(fit_station, pooled_indices))
        residuals = np.empty((len(pooled_indices), *stage_forecasts[0].arima.shape), "f4")
        for pool_index, station_index in enumerate(pooled_indices):
            residuals[pool_index] = _compute_arima_residuals(
                spec, feature_config, model_input.values[station_index], stage_forecasts[pool_index]
            )
        corrections = (forecasts.corrections for forecasts in stage_forecasts)
        weights = fit_stacking_weights(corrections, residuals, folds.fold_ids).astype("f4")
        regional_anomalies = (
            RegionalAnomalies(model_input.values) if len(model_input.values) > 1 else None
        )
        principal_components = (
            regional_anomalies.compute_principal_components() if regional_anomalies else np.empty(0)
        )

        def apply_corrections(pool_index: int) -> LinearForecasts:
            """Subtract each correction from the station's `residuals`, in place."""
            forecasts = stage_forecasts[pool_index]
            station_residuals = residuals[pool_index]
            linear_correction = forecasts.combine_corrections(weights)
            station_residuals -= linear_correction
            rmse_without_neighbours = _compute_rmse(station_residuals)
            neighbour_model = None
            neighbour_correction = None
            neighbour_weights = np.zeros_like(rmse_without_neighbours)
            if regional_anomalies and has_any_value(station_residuals, None):
                neighbour_model, neighbour_correction = fit_neighbour_model(
                    regional_anomalies,
                    pooled_indices[pool_index],
                    forecasts.imputed,
                    principal_components,
                    station_residuals,
                    folds,
                )
                neighbour_weights = fit_correction_weight(
                    neighbour_correction.correction[None], station_residuals[None], folds.fold_ids
                )
                neighbour_weights = np.minimum(neighbour_weights, 1).astype("f4")
                station_residuals -= neighbour_weights * neighbour_correction.correction
            station_fit = StationFit(
                first_stages[pool_index],
                neighbour_model,
                neighbour_weights,
                _compute_rmse(station_residuals),
                rmse_without_neighbours,
            )
            return LinearForecasts(station_fit, forecasts, linear_correction, neighbour_correction)

        return _LinearFit(
            map_in_threads(apply_corrections, range(len(pooled_indices))), weights, residuals
        )

    def _fit_lstm(
        self,
        spec: ForecastSpec,
        feature_config: FeatureConfig,
        grid: Grid,
        linear_fit: _LinearFit,
        validation: ValidationSplit,
    ) -> tuple[LstmEnsemble, Array, LstmOutputs]:
        """Return the ensemble, its anchor × target weights, and its out-of-fold outputs."""
        from stationcast.models.lstm.training import TrainingData, train_ensemble

        folds, origins = validation
        pooled = linear_fit.station_forecasts
        inputs = build_lstm_inputs(feature_config, grid, pooled, len(pooled))
        rmse = np.stack([forecasts.station_fit.rmse for forecasts in pooled])[:, None]
        residuals = linear_fit.residuals
        residuals /= rmse  # in place, to save memory
        linear_part = (
            feature_config.linear_residual_fraction
            * np.stack([forecasts.linear_correction for forecasts in pooled])
            / rmse
        )
        # Weight the loss toward the leads and targets that are predictable.
        explained_variance = np.maximum(1 - rmse.mean(axis=(0, 1)) ** 2, 0)
        data = TrainingData(
            inputs=inputs,
            targets=(residuals + linear_part).reshape(*inputs.shape[:2], -1),
            intermittent_mask=np.tile(
                spec.intermittent_mask[spec.target_channels], len(feature_config.anchor_leads)
            ),
            loss_weights=(explained_variance + MIN_LOSS_WEIGHT).ravel(),
        )
        ensemble = train_ensemble(self, data, folds)

        outputs = ensemble.predict_out_of_fold(inputs, origins, folds)
        shifts = outputs.shift.reshape(residuals[:, origins].shape) - linear_part[:, origins]
        member_weights = fit_correction_weight(
            shifts, residuals[:, origins], folds.fold_ids[origins]
        )
        # The weights were fitted to single networks. Their mean is less noisy, so it gets more.
        return ensemble, np.minimum(2 * member_weights, MAX_LSTM_WEIGHT), outputs

    def predict(
        self,
        spec: ForecastSpec,
        parameters: HybridParameters,
        state: HybridState | None,
        model_input: ModelInput,
        origins: Array,
    ) -> tuple[Prediction, HybridState]:
        feature_config = parameters.feature_config
        regional_anomalies = None
        if len(model_input.values) > 1:
            regional_anomalies = RegionalAnomalies(
                model_input.values, parameters.max_neighbour_anomaly
            )

        def predict_station(station_index: int) -> tuple[LinearForecasts, StationState]:
            station_fit = parameters.station_fits[station_index]
            stage_state, neighbour_state = (
                state.station_states[station_index] if state else (None, None)
            )
            forecasts, stage_state = station_fit.first_stage.predict(
                spec,
                feature_config,
                model_input.grid,
                model_input.values[station_index],
                stage_state,
                origins,
            )
            neighbour_correction = None
            if regional_anomalies and station_fit.neighbour_model:
                neighbour_correction = station_fit.neighbour_model.predict(
                    regional_anomalies, station_index, forecasts.imputed, neighbour_state
                )
                neighbour_state = neighbour_correction.state
            linear_correction = forecasts.combine_corrections(parameters.linear_weights)
            return LinearForecasts(
                station_fit, forecasts, linear_correction, neighbour_correction
            ), StationState(stage_state, neighbour_state)

        linear_forecasts, station_states = zip(
            *map_in_threads(predict_station, range(spec.station_count))
        )
        lstm_outputs = None
        hidden_state = state.hidden_state if state else None
        if parameters.ensemble:
            inputs = build_lstm_inputs(
                feature_config, model_input.grid, linear_forecasts, parameters.pooled_station_count
            )
            lstm_outputs, hidden_state = parameters.ensemble.predict(inputs, hidden_state, origins)
        prediction = combine_components(parameters, linear_forecasts, lstm_outputs, origins)
        return prediction, HybridState(station_states, hidden_state)
