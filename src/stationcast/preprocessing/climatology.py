"""Fit a station's harmonic climatology, and the adaptive climatology that adjusts it."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import Grid
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.numerics.cycles import fit_harmonic_std
from stationcast.preprocessing.adaptive_climatology import (
    AdaptiveClimatology,
    build_adaptive_climatology,
)
from stationcast.preprocessing.config import ClimatologyConfig
from stationcast.preprocessing.seasonal_coverage import compute_seasonal_coverage
from stationcast.preprocessing.standardization import (
    MAX_ROW_COUNT,
    AnomalyTransformer,
    compute_harmonic_counts,
    fit_anomaly_transformer,
)


class FittedClimatology(NamedTuple):
    transformer: AnomalyTransformer
    fold_mean_coefficients: Array  # fold × term × channel: the mean fitted without each fold
    adaptive_climatology: AdaptiveClimatology | None
    # channel: the fraction of the seasonal cycle that `adaptive_climatology` estimates
    prior_weight: Array


def _choose_harmonic_counts(
    config: ClimatologyConfig, grid: Grid, active_mask: Array
) -> tuple[int, int]:
    """Return the yearly and daily counts. `config` overrides those that would not be zero."""
    yearly_count, daily_count = compute_harmonic_counts(grid, active_mask)
    return (
        yearly_count
        if config.yearly_harmonic_count is None or not yearly_count
        else config.yearly_harmonic_count,
        daily_count
        if config.daily_harmonic_count is None or not daily_count
        else config.daily_harmonic_count,
    )


def _fit_static_climatology(
    config: ClimatologyConfig, training: Observations, fold_ids: Array
) -> FittedClimatology:
    grid = training.grid
    values = training.values[0]
    harmonic_counts = _choose_harmonic_counts(config, grid, has_any_value(values, 1))
    transformer, fold_coefficients = fit_anomaly_transformer(
        training.variables,
        values,
        grid,
        np.arange(grid.length),
        fold_ids,
        harmonic_counts,
        config.is_plain,
        uses_wind_square_root=config.is_adaptive,
    )
    if not config.is_centered:
        transformer = replace(
            transformer,
            climatology=replace(
                transformer.climatology,
                mean_coefficients=0 * transformer.climatology.mean_coefficients,
            ),
        )
    prior_weight = np.zeros(len(transformer.variable_indices))
    has_requested_season = config.yearly_harmonic_count and harmonic_counts[0]
    if config.is_adaptive and not has_requested_season:
        is_varying = ~np.isin(transformer.transform_types, ("absent", "constant"))
        prior_weight = (compute_seasonal_coverage(values, grid).prior_weight * is_varying)[
            transformer.variable_indices
        ]
    return FittedClimatology(transformer, fold_coefficients, None, prior_weight)


def _subsample_rows(training: Observations, fold_ids: Array) -> tuple[Observations, Array]:
    stride = -(-training.grid.length // MAX_ROW_COUNT)
    values = training.values[:, ::stride]
    flags = training.flags[:, ::stride]
    grid = replace(training.grid, step=training.grid.step * stride, length=values.shape[1])
    return replace(training, grid=grid, values=values, flags=flags), fold_ids[::stride]


def _shrink_seasonal_cycle(
    config: ClimatologyConfig, static: FittedClimatology, training: Observations, fold_ids: Array
) -> FittedClimatology:
    """Scale the harmonic seasonal cycle by 1 − `prior_weight`, for the adaptive filter to fill in.

    A cycle fitted to one year contains that year's weather, so in-sample errors would be too small.
    The standard deviation is refitted about the adaptive mean.
    """
    climatology = static.transformer.climatology
    retained_fraction = 1 - static.prior_weight
    mean_coefficients = np.where(
        climatology.harmonics.seasonal_mask[:, None],
        climatology.mean_coefficients * retained_fraction,
        climatology.mean_coefficients,
    )
    transformer = replace(
        static.transformer, climatology=replace(climatology, mean_coefficients=mean_coefficients)
    )

    training, fold_ids = _subsample_rows(training, fold_ids)
    grid = training.grid
    adaptive = build_adaptive_climatology(config, transformer, training, static.prior_weight)
    anomalies, stds = transformer.standardize_values(training.values[0], grid)
    residuals = anomalies * stds
    residuals -= adaptive.dlm.run_filter(
        residuals, adaptive.basis.build_design_matrix(grid), None, np.empty(0)
    ).persistent_component
    design_matrix = climatology.harmonics.build_design_matrix(grid.compute_phases())
    return static._replace(
        transformer=replace(
            transformer,
            climatology=fit_harmonic_std(
                climatology.harmonics, mean_coefficients, residuals, design_matrix, fold_ids
            ),
        ),
        fold_mean_coefficients=mean_coefficients
        + (static.fold_mean_coefficients - climatology.mean_coefficients) * retained_fraction,
    )


def fit_climatology(
    config: ClimatologyConfig, fold_ids: Array, training: Observations
) -> FittedClimatology:
    """Fit the climatology of the one station in `training`. `fold_ids` has each row's fold."""
    fitted = _fit_static_climatology(config, training, fold_ids)
    if not config.is_adaptive:
        return fitted
    if fitted.prior_weight.any():
        fitted = _shrink_seasonal_cycle(config, fitted, training, fold_ids)
    return fitted._replace(
        adaptive_climatology=build_adaptive_climatology(
            config, fitted.transformer, training, fitted.prior_weight
        )
    )
