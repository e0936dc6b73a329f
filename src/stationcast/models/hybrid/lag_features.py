"""A fixed number of features that summarize a station's history at every row."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import DAY, YEAR
from stationcast.numerics.arrays import Array
from stationcast.numerics.smoothers import smooth_exponentially

LAG_COUNT = 3
# Each diurnal filter's cycles per day, and its decay time in days.
_DIURNAL_FILTERS = ((1, 1.0), (2, 1.0), (1, 8.0), (2, 8.0), (3, 8.0))


class LagFilterState(NamedTuple):
    last_rows: Array  # row × channel, oldest first
    smoothed: Array  # (each average, then each diurnal filter) × channel


class LagFeatures(NamedTuple):
    """Arrays of time × term × channel."""

    lagged_values: Array  # this row and the ones just before it
    moving_averages: Array  # in order of increasing span
    diurnal_components: Array  # the recent daily harmonics, in phase and in quadrature
    state: LagFilterState


@dataclass(frozen=True)
class LagFilters:
    """The number of lags, and the per-step decay factors of the exponential smoothers.

    `diurnal_decays` are complex: their phase rotates with the daily harmonic that they track.
    """

    lag_count: int
    average_decays: Array
    diurnal_decays: Array

    @classmethod
    def from_step(cls, step_seconds: int, has_daily_cycle: bool) -> LagFilters:
        if step_seconds >= DAY:
            spans = np.geomspace(4, max(YEAR / step_seconds, 100), 4)
        else:
            spans = np.geomspace(4, max(40 * DAY / step_seconds, 100), 5)
        rows_per_day = DAY / step_seconds
        diurnal_exponents = [
            (2j * np.pi * cycles_per_day - 1 / decay_days) / rows_per_day
            for cycles_per_day, decay_days in _DIURNAL_FILTERS
            if has_daily_cycle and 2 * cycles_per_day <= rows_per_day
        ]
        return cls(LAG_COUNT, np.exp(-1 / spans), np.exp(np.array(diurnal_exponents, complex)))

    def compute_features(self, imputed: Array, state: LagFilterState | None) -> LagFeatures:
        """Compute the features of `imputed`, which is time × channel without gaps."""
        row_count, channel_count = imputed.shape
        decays = np.concatenate([self.average_decays, self.diurnal_decays])
        smoothed = np.zeros((len(decays), channel_count), complex)
        last_rows = np.zeros((self.lag_count - 1, channel_count))
        if state:
            last_rows[:], smoothed[:] = state
        history = np.concatenate([last_rows, imputed])
        lagged = [history[self.lag_count - 1 - lag :][:row_count] for lag in range(self.lag_count)]
        smoothed_series = np.empty((row_count, *smoothed.shape), np.complex64)
        smooth_exponentially(
            np.array(imputed, float, order="C"),
            decays,
            1 - np.abs(decays),
            smoothed,
            smoothed_series,
        )
        averages = smoothed_series[:, : len(self.average_decays)]
        diurnal = smoothed_series[:, len(self.average_decays) :]
        return LagFeatures(
            lagged_values=np.stack(lagged, axis=1, dtype="f4"),
            moving_averages=averages.real,
            diurnal_components=np.concatenate([diurnal.real, diurnal.imag], axis=1),
            state=LagFilterState(history[row_count:].copy(), smoothed),
        )
