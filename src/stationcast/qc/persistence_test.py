"""The persistence test: one sensor that is stuck, or a console that repeats its whole last row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stationcast.data.flags import Flag
from stationcast.data.grid import DAY
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_inline, compile_kernel

_UNTESTED_KINDS = ("snow_depth", "cloud", "visibility", "sunshine")
_KINDS_SATURATING_NEAR_ZERO = ("wind_speed", "wind_gust", "radiation", "evaporation")
_REMOVABLE_KINDS = ("temperature", "dew_point", "pressure", "humidity", "wind_speed", "wind_gust")
_SUSPECT_SURPRISAL = 14  # minus the log probability of a run, were its repeats independent
_FROZEN_SURPRISAL, _MIN_FROZEN_SECONDS, _MIN_FROZEN_SENSORS = 45, 3 * 3600, 2
_REPEATED, _STUCK, _FROZEN = Flag.REPEATED, Flag.STUCK, Flag.FROZEN
_SUSPECT_RUN, _STUCK_RUN, _LOW_SATURATION, _HIGH_SATURATION, _SURPRISAL, _IS_OUTDOOR = range(
    6
)  # parameter columns
_LAST_VALUE, _RUN_LENGTH = range(2)  # state rows


@compile_inline
def _flag_run(values: Array, flags: Array, row: int, index: int, count: int, flag: int) -> None:
    """Flag the last `count` readings of one variable up to `row`."""
    while count and row >= 0:
        if not np.isnan(values[row, index]):
            count -= 1
            flags[row, index] = max(flags[row, index], flag)
        row -= 1


@compile_kernel
def _flag_repeats(
    values: Array, flags: Array, parameters: Array, min_frozen_run: float, state: Array,
    frozen_run: Array, look_ahead: bool,
) -> None:  # fmt: skip
    is_repeat = np.zeros(values.shape[1], np.bool_)
    for row in range(len(values)):
        has_changed, surprisal, sensor_count = False, 0.0, 0
        for index in range(values.shape[1]):
            value = values[row, index]
            is_repeat[index] = value == state[_LAST_VALUE, index]
            if np.isnan(value):
                continue
            is_moving = (
                parameters[index, _LOW_SATURATION] < value < parameters[index, _HIGH_SATURATION]
            )
            has_changed |= parameters[index, _IS_OUTDOOR] > 0 and not is_repeat[index]
            if is_moving and is_repeat[index] and parameters[index, _SURPRISAL] > 0:
                surprisal += parameters[index, _SURPRISAL]
                sensor_count += 1
            run = int(state[_RUN_LENGTH, index]) + 1 if is_moving and is_repeat[index] else 1
            state[_LAST_VALUE, index], state[_RUN_LENGTH, index] = value, run
            if run >= parameters[index, _SUSPECT_RUN]:
                is_stuck = run >= parameters[index, _STUCK_RUN]
                is_first = run - 1 < parameters[index, _STUCK_RUN if is_stuck else _SUSPECT_RUN]
                count = run - 1 if look_ahead and is_first else 1
                _flag_run(values, flags, row, index, count, _STUCK if is_stuck else _REPEATED)
        if has_changed:
            frozen_run[0] = 0
        elif sensor_count >= _MIN_FROZEN_SENSORS:
            frozen_run[0] += 1
            run = frozen_run[0]
            if run >= min_frozen_run and run * surprisal >= _FROZEN_SURPRISAL:
                is_first = run - 1 < min_frozen_run or (run - 1) * surprisal < _FROZEN_SURPRISAL
                for index in range(values.shape[1]):
                    if is_repeat[index]:
                        count = run if look_ahead and is_first else 1
                        _flag_run(values, flags, row, index, count, _FROZEN)


def _estimate_parameters(variable: Variable, column: Array, step: int) -> tuple[float, ...]:
    """At or beyond a resting value a reading may stay for ever: a dry spell, a calm, a fog."""
    readings, low, high = column[~np.isnan(column)], -np.inf, np.inf
    if variable.kind in _UNTESTED_KINDS or len(readings) < 2 or not np.ptp(readings):
        return np.inf, np.inf, low, high, 0, False
    if variable.kind in _KINDS_SATURATING_NEAR_ZERO:
        low = readings.min() + 0.03 * np.ptp(np.percentile(readings, [1, 99]))
    elif variable.bounds[0] == 0 or readings.min() == 0:
        low = 0
    if variable.kind == "humidity":
        high = 0.94 * variable.bounds[1]
    moving = readings[(readings > low) & (readings < high)]
    surprisal = -np.log(((np.diff(moving) == 0).sum() + 1) / (len(moving) + 2))
    suspect_run = max(np.ceil(_SUSPECT_SURPRISAL / surprisal), 6)
    is_removable = variable.kind in _REMOVABLE_KINDS
    stuck_run = max(3 * suspect_run, 24, DAY / step) if is_removable else np.inf
    is_sensor = (is_removable or variable.is_circular) and not variable.exclusion_reason
    suspect_run = min(suspect_run, max(20, DAY / step / 2))
    # The barometer is in the console, and goes on changing while the outdoor unit is frozen.
    is_outdoor = is_sensor and variable.kind != "pressure"
    return suspect_run, stuck_run, low, high, surprisal * is_sensor, is_outdoor


@dataclass(frozen=True)
class PersistenceTest:
    """Run lengths allow for how often each sensor repeats itself at its resolution."""

    parameters: Array  # variable × parameter
    min_frozen_run: float  # rows

    @classmethod
    def fit(cls, variables: Sequence[Variable], values: Array, step: int) -> PersistenceTest:
        """Estimate from one station's time × variable training `values`."""
        columns = np.ascontiguousarray(values.T)
        parameters = [_estimate_parameters(*pair, step) for pair in zip(variables, columns)]
        return cls(np.array(parameters, float), max(_MIN_FROZEN_SECONDS / step, 2.0))

    def create_state(self) -> tuple[Array, Array]:
        """Return each variable's last value and run length, and the whole row's run length."""
        return np.repeat([[np.nan], [0]], len(self.parameters), axis=1), np.zeros(1, int)

    def flag_repeats(
        self, values: Array, flags: Array, state: Array, frozen_run_length: Array, look_ahead: bool
    ) -> None:
        """Set `flags` and advance the state, in place.

        With `look_ahead` a run is flagged from its second value on, and not only once it is long.
        """
        _flag_repeats(
            values,
            flags,
            self.parameters,
            self.min_frozen_run,
            state,
            frozen_run_length,
            look_ahead,
        )
