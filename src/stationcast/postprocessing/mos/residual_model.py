"""The model of NWP residuals at a station.

A residual is the observation minus the multi-model mean of the latest runs. A Kalman filter tracks
its bias by time of day, and the hybrid model forecasts the remainder.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

import numpy as np

from stationcast.data.grid import DAY, Grid
from stationcast.data.variable import Variable
from stationcast.models.base import ForecastSpec, Model, ModelInput
from stationcast.numerics.arrays import Array
from stationcast.numerics.dynamic_linear_model import DynamicLinearModel
from stationcast.postprocessing.location_scale import compute_observation_ages
from stationcast.preprocessing.adaptive_climatology import (
    AdaptiveClimatology,
    AdaptiveClimatologyState,
)
from stationcast.preprocessing.state_space_components import (
    ComponentStd,
    CosineBasis,
    StateComponent,
    compute_decays,
    compute_variances,
    expand_components,
)

_TRANSIENT_COMPONENTS = (
    StateComponent("hours", 0.08),
    StateComponent("day", 0.5),
    StateComponent("days", 3),
    *(StateComponent("diurnal_anomaly", 2.5, 1 / k, 0.62 ** (k - 1)) for k in (1, 2, 3)),
)
_PERSISTENT_COMPONENTS = (
    StateComponent("level", inf),
    StateComponent("months", 30),
    *(StateComponent("daily_cycle", 60, 1 / k, 0.55 ** (k - 1)) for k in (1, 2, 3)),
)
_DEFAULT_COMPONENT_STD = ComponentStd(
    0.2, 0.5, 0.65, 0.45, 0.25, 0, 0, 0.25, 0.3, 0.45, 0, 0, level=1.5
)
# Pressure is smooth, and a barometer's elevation can give it a large constant bias.
_COMPONENT_STD_BY_KIND = {
    "pressure": _DEFAULT_COMPONENT_STD._replace(noise=0.05, hours=0.3, day=0.8, days=0.4, level=30)
}
_VARIANCE_TIMESCALE_DAYS = 24
_VARIANCE_ADAPTATION_WEIGHT = 0.6


def build_bias_filter(variables: Sequence[Variable], step_seconds: int) -> AdaptiveClimatology:
    """Build the Kalman filter of the residuals. `variables` has one entry per channel."""
    components = expand_components(_TRANSIENT_COMPONENTS + _PERSISTENT_COMPONENTS, step_seconds)
    component_stds = (
        _COMPONENT_STD_BY_KIND.get(variable.kind, _DEFAULT_COMPONENT_STD) for variable in variables
    )
    variances, noise_variances = map(
        np.array,
        zip(
            *(
                compute_variances(components, component_std, step_seconds)
                for component_std in component_stds
            )
        ),
    )
    is_persistent = np.array([component.timescale_days >= 30 for component in components])
    dlm = DynamicLinearModel(
        compute_decays(components, step_seconds),
        is_persistent,
        variances,
        noise_variances,
        np.zeros_like(variances),
    )
    variance_weights = (
        np.array([not (variable.is_intermittent or variable.is_circular) for variable in variables])
        * _VARIANCE_ADAPTATION_WEIGHT
    )
    variance_decay = float(np.exp(-1 / max(_VARIANCE_TIMESCALE_DAYS * DAY / step_seconds, 20)))
    return AdaptiveClimatology(
        CosineBasis.from_components(components), dlm, variance_weights, variance_decay
    )


class ResidualForecast(NamedTuple):
    """Forecast residuals, as station × origin × lead × channel, in transformed units."""

    persistent_bias: Array
    transient_bias: Array  # the Kalman filter's forecast, in addition to `persistent_bias`
    model_forecast: Array  # the hybrid's alternative to `transient_bias`
    std: Array  # of the recent residuals
    residual_ages: Array  # station × origin × channel: steps since the last residual

    def select_origins(self, origin_indices: Array) -> ResidualForecast:
        return ResidualForecast(*(array[:, origin_indices] for array in self))


class ResidualModelState(NamedTuple):
    bias_states: tuple[AdaptiveClimatologyState, ...]
    residual_ages: Array
    model_state: object


# The age before any residual is observed. Saved states hold this sentinel, so it must not change.
UNOBSERVED_AGE = 10**9


@dataclass(frozen=True)
class ResidualModel:
    bias_filter: AdaptiveClimatology
    residual_stds: Array  # station × channel
    spec: ForecastSpec
    parameters: Any = None  # of the hybrid that forecasts the residuals, or None before a fit

    def run_bias_filter(
        self, residuals: Array, grid: Grid, initial_state: ResidualModelState | None, origins: Array
    ) -> tuple[ResidualForecast, ModelInput, ResidualModelState]:
        """Return the Kalman filter's forecast, the standardised residuals, and the new state."""
        leads = self.spec.leads
        basis = self.bias_filter.basis
        row_terms = basis.build_design_matrix(grid)
        target_terms = basis.build_design_matrix(grid, origins[:, None] + leads)
        anomalies = np.empty(residuals.shape)
        states = []
        persistent_bias, transient_bias, std = np.empty(
            (3, len(residuals), len(origins), len(leads), residuals.shape[2])
        )
        for station_index, station_residuals in enumerate(residuals):
            filtered = self.bias_filter.run_filter(
                station_residuals / self.residual_stds[station_index],
                self.residual_stds[station_index],
                row_terms,
                initial_state.bias_states[station_index] if initial_state else None,
                origins,
            )
            anomalies[station_index] = filtered.anomalies
            std[station_index] = (self.residual_stds[station_index] * filtered.std_ratios)[:, None]
            persistent_bias[station_index], transient_bias[station_index] = (
                self.bias_filter.predict_components(filtered.coefficients, target_terms, leads)
            )
            states.append(filtered.state)
        ages = compute_observation_ages(
            residuals, initial_state.residual_ages if initial_state else UNOBSERVED_AGE
        )
        return (
            ResidualForecast(
                persistent_bias, transient_bias, transient_bias, std, ages[:, origins]
            ),
            ModelInput(anomalies, grid),
            ResidualModelState(
                tuple(states),
                ages[:, -1:].copy(),
                initial_state.model_state if initial_state else None,
            ),
        )

    def predict(
        self,
        model: Model,
        residuals: Array,
        grid: Grid,
        initial_state: ResidualModelState | None,
        origins: Array,
    ) -> tuple[ResidualForecast, ResidualModelState]:
        """Forecast `residuals` (station × time × channel) from `origins`, with the new state."""
        forecast, model_input, state = self.run_bias_filter(residuals, grid, initial_state, origins)
        if self.parameters is None:
            return forecast, state
        prediction, model_state = model.predict(
            self.spec, self.parameters, state.model_state, model_input, origins
        )
        return forecast._replace(model_forecast=prediction.location * forecast.std), state._replace(
            model_state=model_state
        )
