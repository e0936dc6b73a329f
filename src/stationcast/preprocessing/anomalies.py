"""Standardised anomalies for several stations, and the adaptive climatology at the target times."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stationcast.data.observations import Observations
from stationcast.models.base import ForecastSpec, ModelInput
from stationcast.numerics.arrays import Array
from stationcast.preprocessing.adaptive_climatology import (
    AdaptiveClimatology,
    AdaptiveClimatologyState,
)
from stationcast.preprocessing.standardization import AnomalyTransformer


class ClimatologyAdjustment(NamedTuple):
    """The adjustment to the harmonic climatology, as station × origin × lead × target."""

    mean_shift: Array  # added to the mean, in transformed units
    std_ratio: Array  # multiplies the standard deviation
    prior_forecast: Array  # the Kalman filter's anomaly forecast, in transformed units


class AnomalyResult(NamedTuple):
    model_input: ModelInput
    adjustment: ClimatologyAdjustment
    states: tuple[AdaptiveClimatologyState, ...]


def compute_anomalies(
    spec: ForecastSpec,
    transformers: Sequence[AnomalyTransformer],
    adaptive_climatologies: Sequence[AdaptiveClimatology],
    observations: Observations,
    states: Sequence[AdaptiveClimatologyState],
    origins: Array,
) -> AnomalyResult:
    """Standardise `observations` for the model, continuing each station's filter from `states`.

    With no `adaptive_climatologies`, the anomalies are relative to the harmonic climatology.
    """
    grid = observations.grid
    targets = spec.target_channels
    values = np.empty((len(transformers), grid.length, len(spec.channel_names)))
    shape = (spec.station_count, len(origins), spec.horizon, len(targets))
    adjustment = ClimatologyAdjustment(np.zeros(shape), np.ones(shape), np.zeros(shape))
    final_states = []
    # Keyed by the number of terms: stations with equal numbers have the same basis.
    design_matrices: dict[int, tuple[Array, Array]] = {}
    for station_index, transformer in enumerate(transformers):
        values[station_index], stds = transformer.standardize_values(
            observations.values[station_index], grid
        )
        if not adaptive_climatologies:
            continue
        climatology = adaptive_climatologies[station_index]
        basis = adaptive_climatologies[station_index].basis
        if len(basis.phases) not in design_matrices:
            design_matrices[len(basis.phases)] = (
                basis.build_design_matrix(grid),
                basis.build_design_matrix(grid, origins[:, None] + spec.leads),
            )
        row_terms, target_terms = design_matrices[len(basis.phases)]
        filtered = climatology.run_filter(
            values[station_index],
            stds,
            row_terms,
            states[station_index] if states else None,
            origins,
        )
        values[station_index] = filtered.anomalies
        final_states.append(filtered.state)
        if station_index < spec.station_count:
            adjustment.std_ratio[station_index] = filtered.std_ratios[:, None, targets]
            adjustment.mean_shift[station_index], adjustment.prior_forecast[station_index] = (
                climatology.predict_components(
                    filtered.coefficients[:, targets], target_terms, spec.leads
                )
            )
    return AnomalyResult(ModelInput(values, grid), adjustment, tuple(final_states))
