"""Adjustments to the harmonic mean and standard deviation, from recent observations.

On a long record the adjustment is a slow drift. On a short record it also includes the seasonal
cycle, and the daily cycle's change with the season. The filter's transient components give a prior
forecast, which needs no training.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array
from stationcast.numerics.dynamic_linear_model import DynamicLinearModel, KalmanState
from stationcast.numerics.smoothers import compute_decayed_sums
from stationcast.preprocessing import state_space_components
from stationcast.preprocessing.config import ClimatologyConfig
from stationcast.preprocessing.season_prior import estimate_season_prior
from stationcast.preprocessing.standardization import AnomalyTransformer
from stationcast.preprocessing.state_space_components import CosineBasis, StateComponent

_VARIANCE_TIMESCALE_DAYS = 24
_MIN_VARIANCE_TIMESCALE_STEPS = 20  # of the variance's moving average
_VARIANCE_ADAPTATION_WEIGHT = 0.9  # the fraction of a recent change in variance that persists


class AdaptiveClimatologyState(NamedTuple):
    kalman_state: KalmanState
    squared_anomaly_sums: Array  # (sum, count) × channel, from `compute_decayed_sums`


class AdaptiveAnomalies(NamedTuple):
    """One station's observations relative to its adaptive climatology."""

    anomalies: Array  # time × channel, standardised
    std_ratios: Array  # origin × channel: the adaptive std over the harmonic std
    coefficients: Array  # origin × channel × term
    state: AdaptiveClimatologyState


@dataclass(frozen=True)
class AdaptiveClimatology:
    """Kalman-filtered adjustment to one station's harmonic mean and standard deviation."""

    basis: CosineBasis
    dlm: DynamicLinearModel
    variance_weights: Array  # channel: the weight of the recent variance, from 0 to 1
    variance_decay: float
    max_anomaly: float = 4.0  # limits one observation's effect on the variance

    def run_filter(
        self,
        anomalies: Array,
        stds: Array,
        design_matrix: Array,
        initial_state: AdaptiveClimatologyState | None,
        origins: Array,
    ) -> AdaptiveAnomalies:
        """Filter the results of `AnomalyTransformer.standardize_values`.

        `design_matrix` is `basis` evaluated at the same rows.
        """
        filtered = self.dlm.run_filter(
            anomalies * stds,
            design_matrix,
            initial_state.kalman_state if initial_state else None,
            origins,
        )
        anomalies = anomalies - filtered.persistent_component / stds
        squared_sums = (
            initial_state.squared_anomaly_sums
            if initial_state
            else np.zeros((2, anomalies.shape[1]))
        )
        origin_std_ratios = np.ones((len(origins), anomalies.shape[1]))
        if self.variance_weights.any():
            excess_variance = np.minimum(anomalies**2, self.max_anomaly**2) - 1
            (excess_sums, _), squared_sums = compute_decayed_sums(
                excess_variance, self.variance_decay, squared_sums
            )
            std_ratios = np.sqrt(
                1 + self.variance_weights * (1 - self.variance_decay) * excess_sums
            )
            anomalies = anomalies / std_ratios
            origin_std_ratios = std_ratios[origins]
        return AdaptiveAnomalies(
            anomalies,
            origin_std_ratios,
            filtered.coefficients,
            AdaptiveClimatologyState(filtered.state, squared_sums),
        )

    def predict_components(
        self, coefficients: Array, design_matrix: Array, leads: Array
    ) -> tuple[Array, Array]:
        """Return the persistent and the transient forecast, each as origin × lead × channel."""
        is_persistent = self.dlm.persistent_mask
        return (
            self.dlm.predict(coefficients * is_persistent, design_matrix, leads),
            self.dlm.predict(coefficients * ~is_persistent, design_matrix, leads),
        )

    def compute_forecast_std(self, step_seconds: int, leads: Array) -> Array:
        """Approximate the transient forecast's standardised error, as lead × channel."""
        return np.sqrt(1 - self.compute_autocorrelation(step_seconds, leads) ** 2)

    def compute_autocorrelation(self, step_seconds: int, leads: Array) -> Array:
        """Return the autocorrelation of the transient components, as lead × channel."""
        dlm = self.dlm
        variances = dlm.variances * ~dlm.persistent_mask
        radians_per_step = 2 * np.pi * self.basis.frequencies * step_seconds / DAY
        # A cycle has a cosine and a sine term, which share its variance.
        variances = variances * np.where(self.basis.frequencies > 0, 0.5, 1)
        total_variance = variances.sum(axis=1) + dlm.noise_variances
        term_correlations = dlm.decays ** leads[:, None] * np.cos(radians_per_step * leads[:, None])
        return np.maximum(term_correlations @ variances.T / total_variance, 0)


def _select_components(
    config: ClimatologyConfig, grid: Grid, is_short_record: bool
) -> list[StateComponent]:
    components = [
        *state_space_components.WEATHER_COMPONENTS,
        *(state_space_components.DRIFT_COMPONENTS if config.uses_drift else ()),
    ]
    if is_short_record:
        components += state_space_components.LEVEL_COMPONENTS
        components += (
            state_space_components.SEASONAL_COMPONENTS if config.yearly_harmonic_count != 0 else ()
        )
        components += (
            state_space_components.DIURNAL_COMPONENTS if config.daily_harmonic_count != 0 else ()
        )
    return state_space_components.expand_components(components, grid.step)


def build_adaptive_climatology(
    config: ClimatologyConfig,
    transformer: AnomalyTransformer,
    training: Observations,
    prior_weight: Array,
) -> AdaptiveClimatology:
    """Build the filter for the one station in `training`. `prior_weight` is per channel."""
    components = _select_components(config, training.grid, bool(prior_weight.any()))
    step_seconds = training.grid.step
    std_fields = np.array([component.std_field for component in components])
    kinds = [
        training.variables[variable_index].kind for variable_index in transformer.variable_indices
    ]
    variances, noise_variances = map(
        np.array,
        zip(
            *(
                state_space_components.compute_variances(
                    components, state_space_components.get_component_std(kind), step_seconds
                )
                for kind in kinds
            )
        ),
    )
    is_weather = np.isin(
        std_fields, [component.std_field for component in state_space_components.WEATHER_COMPONENTS]
    )
    is_drift = np.isin(
        std_fields, [component.std_field for component in state_space_components.DRIFT_COMPONENTS]
    )
    variances[:, ~is_weather & ~is_drift] *= prior_weight[:, None] ** 2
    initial_means = np.zeros_like(variances)
    if "season" in std_fields:
        amplitudes, relative_stds = estimate_season_prior(training)
        initial_means[:, std_fields == "season"] = (
            amplitudes[transformer.variable_indices] * prior_weight
        )[:, None]
        variances[:, std_fields == "season"] *= (
            relative_stds[transformer.variable_indices, None] ** 2
        )
    dlm = DynamicLinearModel(
        state_space_components.compute_decays(components, step_seconds),
        ~is_weather,
        variances,
        noise_variances,
        initial_means,
    )
    has_adaptive_std = np.isin(
        np.array(transformer.transform_types)[transformer.variable_indices],
        ("smooth", "solar", "skewed"),
    )
    return AdaptiveClimatology(
        CosineBasis.from_components(components),
        dlm,
        variance_weights=_VARIANCE_ADAPTATION_WEIGHT * prior_weight * has_adaptive_std,
        variance_decay=float(
            np.exp(
                -1
                / max(_VARIANCE_TIMESCALE_DAYS * DAY / step_seconds, _MIN_VARIANCE_TIMESCALE_STEPS)
            )
        ),
    )
