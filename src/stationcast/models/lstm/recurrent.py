"""The settings and helpers that `Lstm` and `Hybrid` share. This does not import PyTorch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

import numpy as np

from stationcast.models.base import Model, Parameters, State
from stationcast.models.settings import (
    Range,
    VariableNames,
)
from stationcast.numerics.arrays import Array

MAX_TRAINING_VALUE_COUNT = 5_000_000  # station × row × channel values in one fit


@dataclass(frozen=True, kw_only=True)
class RecurrentModel(Model[Parameters, State]):
    """The base of models that train an LSTM. `Lstm` documents the settings."""

    is_multivariate = True
    search_space: ClassVar[dict[str, Any]] = {
        "units": [16, 32, 48, 64, 96],
        "layers": [1, 2],
        "steps": [24, 48, 96],
        "batch": [8, 16, 32],
        "learning_rate": [0.003, 0.008, 0.015],
        "dropout": [0.0, 0.15, 0.3],
        "weight_decay": [0.03, 0.1, 0.4],
    }

    layers: Annotated[int, Range(1, 8)] = 1
    units: Annotated[int, Range(1, 1024)] = 64
    steps: Annotated[int, Range(2, 2000)] = 48
    batch: Annotated[int, Range(1, 4096)] = 16
    features: VariableNames | None = None
    learning_rate: Annotated[float, Range(1e-6, 1)] = 0.015
    dropout: Annotated[float, Range(0, 0.9)] = 0.15
    weight_decay: Annotated[float, Range(0, 10)] = 0.4
    updates: Annotated[int, Range(1, 1_000_000)] = 1500
    patience: Annotated[int, Range(1, 1000)] = 5
    device: Literal["auto", "cpu", "cuda"] = "auto"

    def select_input_variables(
        self, variable_names: Sequence[str], target_names: Sequence[str]
    ) -> Sequence[str]:
        return variable_names if self.features is None else self.features

    def get_max_training_row_count(
        self, station_count: int, channel_count: int, horizon: int
    ) -> int:
        max_row_count = min(
            60_000,
            700_000 // channel_count,
            MAX_TRAINING_VALUE_COUNT // (station_count * channel_count),
        )
        return max(max_row_count, 20 * horizon, 2000)


def add_imputation_variance(scale: Array, rmse: Array, imputation_variance: Array) -> Array:
    """Return `scale`, widened for inputs that were imputed.

    The latest value explains 1 - `rmse`² of an anomaly's unit variance. That part is lost in
    proportion to the value's `imputation_variance`. `scale` is origin × lead × target, `rmse` is
    lead × target, and `imputation_variance` is origin × target.
    """
    return np.sqrt(scale**2 + imputation_variance[:, None] * np.maximum(1 - rmse**2, 0))
