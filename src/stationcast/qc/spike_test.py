"""The spike test: a change that weather cannot make, and that nothing corroborates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stationcast.data.change_limits import INTERVAL_BOUNDS, get_max_changes
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_inline, compile_kernel
from stationcast.units.candidates import convert_limit

# Variables in one group come from one sensor, so they cannot corroborate each other.
_THERMOMETER, _BAROMETER, _ANEMOMETER = range(3)
_SENSOR_GROUPS = {"pressure": _BAROMETER, "wind_speed": _ANEMOMETER, "wind_gust": _ANEMOMETER}
# What a front does to another sensor: a fraction of its limit, and a multiple of its mean change.
_FRONT_FRACTION, _FRONT_MULTIPLE, _MEAN_CHANGE_RATE = 0.15, 4, 0.05
_MAX_STORM_CHANGE_RATIO = (
    4  # in a cyclone, pressure and wind change by up to this times their last change
)
_LAST_VALUE, _LAST_CHANGE, _AGE, _REJECTED_VALUE, _MEAN_CHANGE = range(5)  # the rows of the state


@compile_inline
def _is_front(index: int, fractions: Array, groups: Array, state: Array) -> bool:
    """Whether another sensor makes a large but possible change in this row."""
    for other in range(len(fractions)):
        min_fraction = max(_FRONT_FRACTION, _FRONT_MULTIPLE * state[_MEAN_CHANGE, other])
        if groups[other] != groups[index] and min_fraction < fractions[other] <= 1:
            return True
    return False


@compile_kernel
def _find_spikes(
    values: Array, is_shared: Array, is_backward: bool, limits: Array, groups: Array,
    age_bounds: Array, state: Array, is_spike: Array,
) -> None:  # fmt: skip
    row_count, variable_count = values.shape
    fractions = np.empty(variable_count)  # each change over its limit
    for position in range(row_count):
        row = row_count - 1 - position if is_backward else position
        for index in range(variable_count):
            state[_AGE, index] += 1
            interval_class = 0
            while (
                interval_class < len(age_bounds) and state[_AGE, index] > age_bounds[interval_class]
            ):
                interval_class += 1
            change = abs(values[row, index] - state[_LAST_VALUE, index])
            fractions[index] = change / limits[index, interval_class]
        for index in range(variable_count):
            value = values[row, index]
            if np.isnan(value):
                continue
            change = abs(value - state[_LAST_VALUE, index])
            if fractions[index] > 1:
                # A broken sensor repeats one value, where real weather goes on varying.
                is_confirmed = 0 < abs(value - state[_REJECTED_VALUE, index]) < change / 2
                is_storm = (
                    groups[index] != _THERMOMETER
                    and change < _MAX_STORM_CHANGE_RATIO * state[_LAST_CHANGE, index]
                )
                is_corroborated = (len(is_shared) > 0 and is_shared[row, index]) or (
                    fractions[index] < 2 and _is_front(index, fractions, groups, state)
                )
                if not (is_confirmed or is_storm or is_corroborated):
                    is_spike[row, index], state[_REJECTED_VALUE, index] = True, value
                    continue
            state[_LAST_CHANGE, index] = change if state[_AGE, index] == 1 else 0.0
            if fractions[index] <= 1:
                error = fractions[index] - state[_MEAN_CHANGE, index]
                state[_MEAN_CHANGE, index] += _MEAN_CHANGE_RATE * error
            state[_LAST_VALUE, index], state[_AGE, index] = value, 0.0
            state[_REJECTED_VALUE, index] = np.nan


@dataclass(frozen=True)
class SpikeTest:
    """Physical limits only: nothing here is estimated from the station's readings."""

    limits: Array  # variable × interval class, in each variable's unit
    sensor_groups: Array  # variable
    age_bounds: Array  # `INTERVAL_BOUNDS` in steps

    @classmethod
    def from_variables(cls, variables: Sequence[Variable], step: int) -> SpikeTest:
        return cls(
            np.array(
                [convert_limit(variable, get_max_changes(variable.kind)) for variable in variables]
            ),
            np.array([_SENSOR_GROUPS.get(variable.kind, _THERMOMETER) for variable in variables]),
            INTERVAL_BOUNDS / step,
        )

    def create_state(self) -> Array:
        return np.repeat([[np.nan], [0], [0], [np.nan], [0]], len(self.limits), axis=1)

    def find_spikes(
        self, values: Array, is_shared: Array, state: Array, is_backward: bool = False
    ) -> Array:
        """Return the time × variable mask of spikes. `state` advances in place.

        `is_shared` marks the extremes that a neighbouring station has too. It may be empty.
        """
        is_spike = np.zeros(values.shape, bool)
        _find_spikes(
            values, is_shared, is_backward, self.limits, self.sensor_groups, self.age_bounds,
            state, is_spike,
        )  # fmt: skip
        return is_spike
