"""The hybrid's first stage for one station: ARIMA, and the linear corrections to it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import Grid
from stationcast.models.arima import fit_auto_arima
from stationcast.models.base import ForecastSpec, ValidationSplit
from stationcast.models.hybrid.feature_config import FeatureConfig
from stationcast.models.hybrid.lag_features import LagFeatures, LagFilterState
from stationcast.models.hybrid.linear_correction import (
    build_linear_features,
    fit_direct_ridge,
    fit_iterated_var,
)
from stationcast.numerics.arima import ArimaFilterState, ArimaFit, refit_without_rows
from stationcast.numerics.arrays import Array, has_any_value, select_at_leads
from stationcast.numerics.folds import FOLD_COUNT
from stationcast.numerics.var_filter import VarProcess, VarState
from stationcast.numerics.var_imputer import fit_var_imputer
from stationcast.utils.threads import map_in_threads

# More observations would select higher orders, which are redundant with the later stages.
_ORDER_SEARCH_OBSERVATION_COUNT = 4000


class FirstStageForecasts(NamedTuple):
    """A station's first-stage outputs at every row. Forecasts are time × anchor × target."""

    arima: Array
    standardized_innovations: Array  # time × target: ARIMA's standardised one-step errors
    base_location: Array  # origin × lead × target: ARIMA's forecast at every lead
    direct_correction: Array  # this and the next are relative to `arima`
    iterated_correction: Array
    lag_features: LagFeatures
    imputed: Array  # time × channel: the station's values, with gaps imputed causally
    imputation_variance: Array  # time × target

    @property
    def corrections(self) -> Array:
        """The corrections toward climatology, direct and iterated, stacked on a last axis."""
        return np.stack([-self.arima, self.direct_correction, self.iterated_correction], axis=-1)

    def combine_corrections(self, weights: Array) -> Array:
        """Return the weighted sum of `corrections`, without allocating the stacked array."""
        climatology_weights, direct_weights, iterated_weights = weights.transpose(2, 0, 1)
        return (
            direct_weights * self.direct_correction
            + iterated_weights * self.iterated_correction
            - climatology_weights * self.arima
        )


class FirstStageState(NamedTuple):
    imputer_state: VarState
    arima_states: tuple[ArimaFilterState, ...]
    lag_state: LagFilterState


@dataclass(frozen=True)
class FirstStage:
    """The fitted first stage. Coefficients are feature × output, or None if they are unused."""

    imputer: VarProcess
    arima_fits: tuple[ArimaFit, ...]
    direct_coefficients: Array | None
    iterated_coefficients: Array | None

    def predict(
        self,
        spec: ForecastSpec,
        feature_config: FeatureConfig,
        grid: Grid,
        values: Array,
        state: FirstStageState | None,
        origins: Array,
    ) -> tuple[FirstStageForecasts, FirstStageState]:
        """Forecast from every row of `values` (time × channel), and return the new state."""
        imputation = self.imputer.run_filter(values, state.imputer_state if state else None)
        row_indices = np.arange(grid.length)
        leads = feature_config.anchor_lead_array
        arima = np.empty((grid.length, len(leads), len(self.arima_fits)), "f4")
        innovations = np.empty((grid.length, len(self.arima_fits)), "f4")
        base_location = np.empty((len(origins), spec.horizon, len(self.arima_fits)))
        arima_states = []
        needs_one_pass = len(leads) == spec.horizon or len(origins) == grid.length
        for target_index, fit in enumerate(self.arima_fits):
            series = imputation.imputed[:, target_index]
            arima_state = state.arima_states[target_index] if state else None
            if needs_one_pass:
                filtered = fit.predict(series, arima_state, row_indices, spec.leads)
                arima[..., target_index] = filtered.means.take(leads - 1, axis=1)
                base_location[..., target_index] = filtered.means.take(origins, axis=0)
            else:
                filtered = fit.predict(series, arima_state, row_indices, leads)
                arima[..., target_index] = filtered.means
                base_location[..., target_index] = fit.predict(
                    series, arima_state, origins, spec.leads
                ).means
            innovations[:, target_index] = filtered.standardized_innovations
            arima_states.append(filtered.state)
        lag_features = feature_config.lag_filters.compute_features(
            imputation.imputed, state.lag_state if state else None
        )
        direct = iterated = np.zeros_like(arima)
        if self.direct_coefficients is not None and self.iterated_coefficients is not None:
            features = build_linear_features(feature_config, lag_features, grid).values
            direct = (features @ self.direct_coefficients).reshape(arima.shape)
            lagged_values = lag_features.lagged_values.reshape(grid.length, -1)
            iterated = (lagged_values @ self.iterated_coefficients).reshape(arima.shape) - arima
        forecasts = FirstStageForecasts(
            arima=arima,
            standardized_innovations=innovations,
            base_location=base_location,
            direct_correction=direct,
            iterated_correction=iterated,
            lag_features=lag_features,
            imputed=imputation.imputed,
            imputation_variance=imputation.imputation_variance[:, spec.target_channels],
        )
        return forecasts, FirstStageState(imputation.state, tuple(arima_states), lag_features.state)


class _OutOfFoldArima(NamedTuple):
    """One target's ARIMA fit, and its out-of-fold columns of `FirstStageForecasts`."""

    arima_fit: ArimaFit
    forecasts: Array
    standardized_innovations: Array
    base_location: Array


def _fit_out_of_fold_arima(
    spec: ForecastSpec, leads: Array, series: Array, imputed: Array, validation: ValidationSplit
) -> _OutOfFoldArima:
    folds, origins = validation
    fit = fit_auto_arima(series, _ORDER_SEARCH_OBSERVATION_COUNT)
    forecasts = np.empty((len(series), len(leads)), "f4")
    innovations = np.empty(len(series), "f4")
    base_location = np.empty((len(origins), spec.horizon))
    for fold in range(FOLD_COUNT):
        fold_fit = refit_without_rows(fit, series, folds.get_excluded_mask(fold))
        fold_rows = np.flatnonzero(folds.fold_ids == fold)
        is_in_fold = folds.fold_ids[origins] == fold
        filtered = fold_fit.predict(imputed, None, fold_rows, leads)
        forecasts[fold_rows] = filtered.means
        innovations[fold_rows] = filtered.standardized_innovations[fold_rows]
        base_location[is_in_fold] = fold_fit.predict(
            imputed, None, origins[is_in_fold], spec.leads
        ).means
    return _OutOfFoldArima(fit, forecasts, innovations, base_location)


def _mask_usable_origins(targets: Array, leads: Array) -> Array:
    """Mask the rows that are observed, and whose first and last leads are observed too."""
    is_observed = has_any_value(targets, 1)
    padded = np.append(is_observed, np.zeros(leads[-1], bool))
    return is_observed & padded[leads[0] :][: len(is_observed)] & padded[leads[-1] :]


def fit_first_stage(
    spec: ForecastSpec,
    feature_config: FeatureConfig,
    grid: Grid,
    values: Array,
    validation: ValidationSplit,
    uses_linear_correction: bool,
) -> tuple[FirstStage, FirstStageForecasts]:
    """Fit one station's `values` (time × channel). Return the fit and its out-of-fold forecasts."""
    imputer = fit_var_imputer(values)
    leads = feature_config.anchor_lead_array
    imputation = imputer.run_filter(values)
    imputed = imputation.imputed
    results = map_in_threads(
        lambda channel: _fit_out_of_fold_arima(
            spec, leads, values[:, channel], imputed[:, channel], validation
        ),
        spec.target_channels,
    )
    fits = tuple(result.arima_fit for result in results)
    arima = np.stack([result.forecasts for result in results], axis=-1)
    forecasts = FirstStageForecasts(
        arima=arima,
        standardized_innovations=np.stack(
            [result.standardized_innovations for result in results], axis=-1
        ),
        base_location=np.stack([result.base_location for result in results], axis=-1),
        direct_correction=np.zeros_like(arima),
        iterated_correction=np.zeros_like(arima),
        lag_features=feature_config.lag_filters.compute_features(imputed, None),
        imputed=imputed,
        imputation_variance=imputation.imputation_variance[:, spec.target_channels],
    )
    usable_mask = _mask_usable_origins(values[:, spec.target_channels], leads)
    if not uses_linear_correction or usable_mask.sum() < 2 * FOLD_COUNT:
        return FirstStage(imputer, fits, None, None), forecasts
    residuals = (
        select_at_leads(
            imputed[:, spec.target_channels].astype("f4"), np.arange(grid.length), leads
        )
        - arima
    )
    features = build_linear_features(feature_config, forecasts.lag_features, grid)
    direct_coefficients, direct = fit_direct_ridge(
        features, residuals, usable_mask, validation.folds
    )
    iterated_coefficients, iterated = fit_iterated_var(
        spec, leads, forecasts.lag_features, values, validation.folds
    )
    stage = FirstStage(imputer, fits, direct_coefficients, iterated_coefficients)
    return stage, forecasts._replace(direct_correction=direct, iterated_correction=iterated - arima)
