"""The constants that define the hybrid's features, and so the meaning of its coefficients.

A fitted model stores its own `FeatureConfig`, so changing a default does not affect saved models.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stationcast.data.grid import Grid
from stationcast.models.base import ForecastSpec
from stationcast.models.hybrid.lag_features import LagFilters
from stationcast.models.lead_interpolation import select_anchor_leads
from stationcast.models.regressors import select_calendar_harmonics
from stationcast.numerics.arrays import Array
from stationcast.numerics.cycles import Harmonics

MAX_INTERACTION_CHANNEL_COUNT = 14


@dataclass(frozen=True)
class FeatureConfig:
    anchor_leads: tuple[int, ...]
    calendar_harmonics: Harmonics
    lag_filters: LagFilters

    # Predictors of the linear correction
    moving_average_count: int
    interaction_channel_count: int  # the number of channels whose pairwise products are features
    max_interaction_anomaly: float = 2.5  # standard deviations; limits one storm's leverage
    clipped_mean_square: float = 0.9  # of a standard normal clipped at that limit

    # Factors that give these LSTM inputs about the same magnitude as the others
    change_scale: float = 2.0
    station_indicator_scale: float = 4.0

    # The LSTM's target includes this share of the linear correction, because the mean of two
    # estimates of it is more accurate than either.
    linear_residual_fraction: float = 0.5

    @classmethod
    def from_spec(cls, spec: ForecastSpec, grid: Grid) -> FeatureConfig:
        lag_filters = LagFilters.from_step(grid.step, spec.has_daily_cycle)
        return cls(
            anchor_leads=select_anchor_leads(spec.horizon),
            calendar_harmonics=select_calendar_harmonics(spec),
            lag_filters=lag_filters,
            # Slow averages get spurious coefficients if a yearly cycle was fitted to the same rows.
            moving_average_count=2 if spec.has_yearly_cycle else len(lag_filters.average_decays),
            # Subdaily records have enough rows for the LSTM to fit interactions better.
            interaction_channel_count=0 if spec.has_daily_cycle else MAX_INTERACTION_CHANNEL_COUNT,
        )

    @cached_property
    def anchor_lead_array(self) -> Array:
        return np.array(self.anchor_leads)

    def build_calendar_terms(self, grid: Grid) -> Array:
        return self.calendar_harmonics.build_periodic_terms(grid.compute_phases()).astype("f4")
