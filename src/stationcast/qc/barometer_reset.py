"""Following a barometer that was reset. Models see the old level, and forecasts get the offset.

Temperature has no such test: a cold wave or a monsoon's onset looks the same as a moved sensor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stationcast.data.grid import DAY
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_inline, compile_kernel

# Pressures are in hPa.
# Fronts in the lee of the Rockies and the Andes make steps of 16 within two hours. A cyclone makes
# larger ones, but not between steady readings.
_MIN_STEP = 22
_MAX_STEADY_CHANGE = 1.5
_MAX_STEP_SECONDS, _MAX_GAP_DAYS = 3 * 3600, 3
# Between days, weather can make any step. But it cannot hold one this large for a week.
_MIN_SUSTAINED_DEVIATIONS, _MIN_SUSTAINED_DAYS = 4.5, 7
_BASELINE_DAYS, _MIN_BASELINE_DAYS, _REFINEMENT_DAYS = 60, 20, 30
_STATE_DTYPE = np.dtype([(name, float) for name in (
    "offset", "last", "age",  # `age` counts the steps since the `last` reading
    "step_start", "large_count", "steady_count",  # a suspected step within hours
    "held_sum", "shift_count",  # the readings since a suspected step between days
    "mean", "deviation", "count",  # the running mean and mean absolute deviation, less the offset
)])  # fmt: skip


@compile_inline
def _detect_sudden_step(state: Any, pressure: float, is_close: bool) -> None:
    if not is_close:
        state.large_count = 3  # too many to adopt, until the readings are steady again
    elif abs(pressure - state.last) > _MAX_STEADY_CHANGE:
        if state.large_count == 0:
            state.step_start = state.last
        state.large_count, state.steady_count = state.large_count + 1, 0
    elif state.large_count > 0:
        state.steady_count += 1
        if state.steady_count >= 2:
            if state.large_count <= 2 and abs(pressure - state.step_start) > _MIN_STEP:
                state.offset += pressure - state.step_start
                state.shift_count = 0
            state.large_count = 0


@compile_inline
def _detect_sustained_step(state: Any, pressure: float, step_days: float) -> None:
    is_step = abs(pressure - state.last) > _MIN_STEP and state.age * step_days <= _MAX_GAP_DAYS
    if is_step and state.count * step_days >= _MIN_BASELINE_DAYS:
        state.held_sum, state.shift_count = pressure, 1
    elif state.shift_count > 0:
        state.held_sum, state.shift_count = state.held_sum + pressure, state.shift_count + 1
        shift_days = state.shift_count * step_days
        offset = state.held_sum / state.shift_count - state.mean
        min_step = max(_MIN_STEP, _MIN_SUSTAINED_DEVIATIONS * state.deviation)
        if shift_days >= _MIN_SUSTAINED_DAYS:
            is_adopted = shift_days - step_days >= _MIN_SUSTAINED_DAYS
            if is_adopted or abs(offset - state.offset) > min_step:
                state.offset = offset
            if state.offset != offset or shift_days >= _REFINEMENT_DAYS:
                state.shift_count = 0
    else:
        state.count += 1
        weight = max(1 / state.count, step_days / _BASELINE_DAYS)
        state.mean += weight * (pressure - state.offset - state.mean)
        state.deviation += weight * (abs(pressure - state.offset - state.mean) - state.deviation)


@compile_kernel
def _estimate_offsets(pressures: Array, step: int, states: Array, offsets: Array) -> None:
    state = states[0]
    for row in range(len(pressures)):
        state.age += 1
        if not np.isnan(pressures[row]):
            is_close = step <= 3600 and state.age * step <= _MAX_STEP_SECONDS
            _detect_sudden_step(state, pressures[row], is_close)
            _detect_sustained_step(state, pressures[row], step / DAY)
            state.last, state.age = pressures[row], 0
        if abs(state.offset) < _MIN_STEP * 2 / 3:  # the barometer is back at its first level
            state.offset = 0.0
        offsets[row] = state.offset


@dataclass(frozen=True)
class BarometerResetTest:
    variable_indices: Array
    units_per_hpa: Array  # for each of those variables
    step: int  # seconds

    @classmethod
    def from_variables(cls, variables: Sequence[Variable], step: int) -> BarometerResetTest:
        # Where hPa and mmHg are both possible, hPa gives the larger limits.
        factors = {
            index: variable.convert_difference(1) or 1.0
            for index, variable in enumerate(variables)
            if variable.kind == "pressure"
            and (variable.has_convertible_unit or "hPa" in variable.candidate_units)
        }
        return cls(np.array(list(factors), int), np.array(list(factors.values()), float), step)

    def create_state(self) -> Array:
        """Return the variable × field array that `compute_offsets` advances."""
        state = np.zeros(len(self.variable_indices), _STATE_DTYPE)
        state["last"] = np.nan
        return state.view(float).reshape(-1, _STATE_DTYPE.itemsize // 8)

    def compute_offsets(self, values: Array, state: Array) -> Array:
        """Return the time × barometer offsets of one station's time × variable `values`."""
        offsets = np.empty((len(self.variable_indices), len(values)))
        for position, (index, factor) in enumerate(zip(self.variable_indices, self.units_per_hpa)):
            states = state[position].view(_STATE_DTYPE)
            _estimate_offsets(values[:, index] / factor, self.step, states, offsets[position])
        return offsets.T * self.units_per_hpa
