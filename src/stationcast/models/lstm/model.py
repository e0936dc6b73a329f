"""A multivariate LSTM without ARIMA or linear corrections."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np

from stationcast.models.base import ForecastSpec, ModelInput, Prediction, ValidationSplit
from stationcast.models.lead_interpolation import (
    build_lead_interpolation_matrix,
    select_anchor_leads,
)
from stationcast.models.lstm.ensemble import LstmEnsemble, LstmOutputs
from stationcast.models.lstm.recurrent import RecurrentModel, add_imputation_variance
from stationcast.models.regressors import select_calendar_harmonics
from stationcast.models.settings import (
    Range,
)
from stationcast.numerics.arrays import Array, compute_nanmean, select_at_leads
from stationcast.numerics.cycles import Harmonics
from stationcast.numerics.var_filter import VarFilterResult, VarProcess, VarState
from stationcast.numerics.var_imputer import fit_var_imputer


@dataclass(frozen=True)
class LstmParameters:
    imputer: VarProcess  # imputes missing inputs causally
    calendar_harmonics: Harmonics
    anchor_leads: tuple[int, ...]
    ensemble: LstmEnsemble
    rmse: Array  # lead × target, out of fold


class LstmState(NamedTuple):
    imputer_state: VarState
    hidden_state: Array


def _build_inputs(
    calendar_harmonics: Harmonics, model_input: ModelInput, imputation: VarFilterResult
) -> Array:
    """Return the network's inputs, as 1 × time × feature."""
    columns = [
        imputation.imputed,
        imputation.imputation_variance,
        calendar_harmonics.build_periodic_terms(model_input.grid.compute_phases()),
    ]
    return np.concatenate(columns, axis=1, dtype="f4")[None]


def _compute_location_scale(
    spec: ForecastSpec, anchor_leads: tuple[int, ...], outputs: LstmOutputs
) -> tuple[Array, Array]:
    """Interpolate `outputs` to a location and a scale of origin × lead × target."""
    interpolation_matrix = build_lead_interpolation_matrix(anchor_leads)
    shape = (-1, len(anchor_leads), len(spec.target_channels))
    location = interpolation_matrix @ outputs.shift.reshape(shape)
    return location, np.exp(interpolation_matrix @ outputs.log_scale.reshape(shape))


@dataclass(frozen=True, kw_only=True)
class Lstm(RecurrentModel[LstmParameters, LstmState]):
    """A multivariate LSTM that forecasts every lead from the anomalies and the calendar.

    One network for each of four folds is trained to minimize the CRPS, with early stopping on its
    fold, and their outputs are averaged. Beyond 12 steps, 12 leads are fitted and the rest are
    interpolated.

    Parameters
    ----------
    layers, units : int, default 1 and 64
        The network's depth (up to 8) and width (up to 1024).
    steps : int, default 48
        The length of a training sequence.
    batch : int, default 16
        The number of sequences in one update.
    features : str or sequence of str, optional
        The variables to read besides the targets. By default, all.
    learning_rate : float, default 0.015
        AdamW's learning rate.
    dropout : float, default 0.0
        The fraction of inputs that is dropped in training, up to 0.9.
    weight_decay : float, default 0.1
        AdamW's weight decay.
    updates : int, default 1500
        The maximum number of gradient updates.
    patience : int, default 5
        The number of validation checks without improvement before early stopping. A check at which
        the loss rises counts twice.
    device : {"auto", "cpu", "cuda"}, default "auto"
        Where to train. "auto" uses CUDA for large networks only. Inference runs on the CPU.
    plain, adapt, yearly, daily, seed, label
        The settings of every model: see `stationcast.models.base.Model`.

    Examples
    --------
    >>> import stationcast as sc
    >>> observations = sc.read("seattle.csv")
    >>> forecast = sc.forecast(observations, sc.Lstm(units=16, updates=200), horizon=7)
    """

    name = "lstm"

    # Less regularization than the hybrid's: no ARIMA carries the latest values to the forecast.
    dropout: Annotated[float, Range(0, 0.9)] = 0.0
    weight_decay: Annotated[float, Range(0, 10)] = 0.1

    def fit(
        self, spec: ForecastSpec, model_input: ModelInput, validation: ValidationSplit
    ) -> tuple[LstmParameters, Prediction]:
        from stationcast.models.lstm.training import TrainingData, train_ensemble

        folds, origins = validation
        calendar_harmonics = select_calendar_harmonics(spec)
        anchor_leads = select_anchor_leads(spec.horizon)
        imputer = fit_var_imputer(model_input.values[0])
        imputation = imputer.run_filter(model_input.values[0])
        inputs = _build_inputs(calendar_harmonics, model_input, imputation)
        series = model_input.values[0][:, spec.target_channels].astype("f4")
        targets = select_at_leads(series, np.arange(len(series)), np.array(anchor_leads))
        intermittent_mask = np.tile(spec.intermittent_mask[spec.target_channels], len(anchor_leads))
        data = TrainingData(inputs, targets.reshape(1, len(series), -1), intermittent_mask)
        ensemble = train_ensemble(self, data, folds)

        location, scale = _compute_location_scale(
            spec, anchor_leads, ensemble.predict_out_of_fold(inputs, origins, folds)
        )
        errors = select_at_leads(series, origins, spec.leads) - location
        rmse = np.sqrt(compute_nanmean(errors**2, 0, default=1))
        scale = add_imputation_variance(
            scale, rmse, imputation.imputation_variance[origins][:, spec.target_channels]
        )
        parameters = LstmParameters(imputer, calendar_harmonics, anchor_leads, ensemble, rmse)
        return parameters, Prediction(location[None], scale[None])

    def predict(
        self,
        spec: ForecastSpec,
        parameters: LstmParameters,
        state: LstmState | None,
        model_input: ModelInput,
        origins: Array,
    ) -> tuple[Prediction, LstmState]:
        imputation = parameters.imputer.run_filter(
            model_input.values[0], state.imputer_state if state else None
        )
        inputs = _build_inputs(parameters.calendar_harmonics, model_input, imputation)
        outputs, hidden_state = parameters.ensemble.predict(
            inputs, state.hidden_state if state else None, origins
        )
        location, scale = _compute_location_scale(spec, parameters.anchor_leads, outputs)
        scale = add_imputation_variance(
            scale, parameters.rmse, imputation.imputation_variance[origins][:, spec.target_channels]
        )
        return Prediction(location[None], scale[None]), LstmState(imputation.state, hidden_state)
