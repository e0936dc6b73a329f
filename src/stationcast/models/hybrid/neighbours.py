"""The hybrid's correction from neighbouring stations.

The predictors are innovations: a neighbour's anomaly minus its regression on the station's own
anomalies. A missing value has zero innovation, so the forecast falls back to the station's own. A
cell is one channel of one station.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.models.hybrid.linear_correction import FeatureMatrix, fit_direct_ridge
from stationcast.numerics.arrays import Array, fill_nan_with_zero, has_any_value, subsample_evenly
from stationcast.numerics.folds import Folds
from stationcast.numerics.ridge import solve_ridge

PRINCIPAL_COMPONENT_COUNT = 24
MAX_SELECTED_CELL_COUNT = 120
MAX_ROW_COUNT = 6000
MAX_ANOMALY = 5.0  # standard deviations


class RegionalAnomalies:
    """The clipped anomalies of all stations, as time × cell, with zeros for missing values."""

    def __init__(self, values: Array, max_anomaly: float = MAX_ANOMALY) -> None:
        cells = values.astype("f4").swapaxes(0, 1).reshape(values.shape[1], -1)
        self.observed_mask = (~np.isnan(cells)).astype("f4")
        self.values = fill_nan_with_zero(cells).clip(-max_anomaly, max_anomaly)
        self.channel_count = values.shape[2]

    def compute_principal_components(self) -> Array:
        """Return the leading principal components, as cell × component, by randomized SVD."""
        sample = self.values[subsample_evenly(np.arange(len(self.values)), MAX_ROW_COUNT)]
        basis = (
            np.random.default_rng(0)
            .normal(size=(sample.shape[1], PRINCIPAL_COMPONENT_COUNT + 10))
            .astype("f4")
        )
        for _ in range(3):
            basis = np.linalg.qr(sample.T @ (sample @ basis))[0]
        rotation = np.linalg.svd(sample @ basis, full_matrices=False)[2]
        return np.ascontiguousarray((basis @ rotation.T)[:, :PRINCIPAL_COMPONENT_COUNT])

    def compute_innovations(
        self, station_index: int, station_values: Array, regression_coefficients: Array
    ) -> Array:
        """Return time × cell innovations, which are zero for the station's own cells.

        `station_values` is time × channel without gaps, and `regression_coefficients` is channel ×
        cell.
        """
        innovations = station_values.astype("f4") @ -regression_coefficients
        innovations += self.values
        innovations *= self.observed_mask
        innovations[
            :, station_index * self.channel_count : (station_index + 1) * self.channel_count
        ] = 0
        return innovations


class NeighbourCorrection(NamedTuple):
    correction: Array  # time × anchor × target
    available_fraction: Array  # time: the observed share of `cell_weights`, from 0 to 1
    state: Array  # the last row's features


@dataclass(frozen=True)
class NeighbourModel:
    """One station's regression on the innovations of the other stations."""

    regression_coefficients: Array  # channel × cell: predicts each cell from the station's values
    principal_components: Array  # cell × component
    selected_cell_indices: Array  # the cells that are also individual features
    cell_weights: Array  # each cell's share of the predictive information
    correction_coefficients: Array  # feature × anchor × target

    def build_features(
        self, innovations: Array, previous_features: Array | None
    ) -> tuple[Array, Array]:
        """Return the features and their first differences side by side, and the last features.

        `previous_features` are those of the row before `innovations`, or None at the first row.
        """
        features = np.hstack(
            [innovations @ self.principal_components, innovations[:, self.selected_cell_indices]]
        )
        differences = np.diff(
            features,
            axis=0,
            prepend=0 * features[:1] if previous_features is None else previous_features,
        )
        return np.hstack([features, differences]), features[-1:].copy()

    def predict(
        self,
        regional_anomalies: RegionalAnomalies,
        station_index: int,
        station_values: Array,
        state: Array | None,
    ) -> NeighbourCorrection:
        features, state = self.build_features(
            regional_anomalies.compute_innovations(
                station_index, station_values, self.regression_coefficients
            ),
            state,
        )
        return NeighbourCorrection(
            np.tensordot(features, self.correction_coefficients, 1),
            np.minimum(regional_anomalies.observed_mask @ self.cell_weights, 1),
            state,
        )


def fit_neighbour_model(
    regional_anomalies: RegionalAnomalies,
    station_index: int,
    station_values: Array,
    principal_components: Array,
    residuals: Array,
    folds: Folds,
) -> tuple[NeighbourModel, NeighbourCorrection]:
    """Fit time × anchor × target `residuals`. Return the model and its out-of-fold correction."""
    usable_mask = has_any_value(residuals, (1, 2))
    row_indices = subsample_evenly(np.flatnonzero(usable_mask), MAX_ROW_COUNT)
    x = station_values[row_indices].astype("f4")
    observed_fraction = regional_anomalies.observed_mask[row_indices].mean(axis=0)
    regression_coefficients = solve_ridge(
        x.T @ x, x.T @ regional_anomalies.values[row_indices], penalty=10
    )
    # Undo the attenuation that zero-filling causes in a cell that is often missing.
    regression_coefficients = (
        regression_coefficients / np.maximum(observed_fraction, 0.05)
    ).astype("f4")
    innovations = regional_anomalies.compute_innovations(
        station_index, station_values, regression_coefficients
    )

    # Relevance is the squared correlation with the first leads' residuals, less its chance level.
    sample = innovations[row_indices]
    early_residuals = fill_nan_with_zero(residuals[row_indices, :3]).reshape(len(row_indices), -1)
    early_residuals /= np.linalg.norm(early_residuals, axis=0) + 1e-9
    squared_correlations = (sample.T @ early_residuals) ** 2 / ((sample**2).sum(axis=0) + 1)[
        :, None
    ]
    relevance = np.sqrt(
        (np.maximum(squared_correlations - 1 / len(row_indices), 0) ** 2).mean(axis=1)
    )
    selected_cells = np.argsort(-relevance, kind="stable")[
        : min(MAX_SELECTED_CELL_COUNT, int((relevance > 0).sum()))
    ]
    cell_weights = (relevance**2 / (relevance**2 @ observed_fraction + 1e-30)).astype("f4")
    model = NeighbourModel(
        regression_coefficients, principal_components, selected_cells, cell_weights, np.empty(0)
    )

    features, state = model.build_features(innovations, None)
    component_stds = (
        np.sqrt((features[row_indices, : principal_components.shape[1]] ** 2).mean(axis=0)) + 1e-3
    )
    prior_scales = np.r_[
        0.3 / np.sqrt(component_stds),
        (relevance[selected_cells] / (relevance.max() + 1e-30)) ** 0.25,
    ]
    coefficients, out_of_fold = fit_direct_ridge(
        FeatureMatrix(features, np.r_[prior_scales, 0.5 * prior_scales]),
        residuals,
        usable_mask,
        folds,
    )
    correction = NeighbourCorrection(
        out_of_fold, np.minimum(regional_anomalies.observed_mask @ cell_weights, 1), state
    )
    coefficients = coefficients.reshape(-1, *residuals.shape[1:])
    return replace(model, correction_coefficients=coefficients), correction
