"""Zeros that a console writes while it receives nothing from a sensor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from stationcast.data.change_limits import INTERVAL_BOUNDS, get_max_changes
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, fill_forward, find_true_runs

_TEMPERATURE_KINDS = ("temperature", "dew_point", "surface_temperature")
_NONZERO_KINDS = ("humidity", "pressure")
_MAX_DESERT_HUMIDITY = 15  # %, from which the next reading can round to zero
# Fractions of the change limits. Within 70 minutes, weather rarely exceeds them and ends on zero.
_LIMIT_FRACTIONS = np.array([2 / 3, 2 / 3, 1, 1, 1])


def _is_zero(variable: Variable, column: Array) -> Array:
    """Return the mask of zeros, including a thermometer's zero converted from the other unit."""
    is_thermometer = variable.kind in _TEMPERATURE_KINDS
    unit = variable.unit if is_thermometer and variable.is_unit_stated else ""
    if converted_zero := {"°C": -160 / 9, "°F": 32.0}.get(unit):
        return np.asarray((column == 0) | (np.abs(column - converted_zero) < 0.03))
    return np.asarray(column == 0)


def _find_jumps_to_zero(column: Array, is_zero: Array, seconds: Array, limits: Array) -> Array:
    """Return the mask of the runs of zeros that begin with a change beyond `limits`."""
    rows = np.flatnonzero(~np.isnan(column))
    starts, stops = find_true_runs(is_zero[rows])
    previous_rows, first_rows = rows[np.maximum(starts - 1, 0)], rows[starts]
    interval_classes = INTERVAL_BOUNDS.searchsorted(seconds[first_rows] - seconds[previous_rows])
    is_jump = np.abs(column[first_rows] - column[previous_rows]) > limits[interval_classes]
    mask = np.zeros(len(column), bool)
    for start, stop in zip(starts[is_jump], stops[is_jump]):
        mask[rows[start:stop]] = True
    return mask


def _compute_change_limits(variable: Variable) -> Array:
    """Return the largest valid change to zero for each interval class, in the variable's unit.

    An inferred unit may depend on later rows, so over hours the limit then allows for °F.
    """
    factors = (variable.is_unit_stated and variable.convert_difference(1)) or np.array(
        [1, 1, 1.8, 1.8, 1.8]
    )
    return np.asarray(get_max_changes(variable.kind) * _LIMIT_FRACTIONS * factors)


def _find_days_without_range(
    variables: Sequence[Variable], values: Array, zero_masks: dict[int, Array], seconds: Array
) -> Array:
    """Return the rows whose low and high are both zero, right after a high that was far from it."""
    extremes = {
        variables[index].statistic: index
        for index in zero_masks
        if variables[index].kind == "temperature"
    }
    if not {"min", "max"} <= extremes.keys():
        return np.zeros(len(values), bool)
    index = extremes["max"]
    is_zero = zero_masks[index] & (values[:, extremes["min"]] == values[:, index])
    limits = _compute_change_limits(variables[index]) * np.array([1, 1, 1, 0.25, 1])
    return _find_jumps_to_zero(values[:, index], is_zero, seconds, limits)


def _find_outages(is_impossible: Array, is_thermometer_zero: Array) -> Array:
    """Return the rows in which two sensors have been zero since the same row, one impossibly."""
    mask = np.zeros(len(is_impossible), bool)
    for start, stop in zip(*find_true_runs(is_impossible)):
        mask[start:stop] = np.logical_and.accumulate(is_thermometer_zero[start:stop])
    return mask


def find_gap_zeros(variables: Sequence[Variable], values: Array, seconds: Array) -> Array | None:
    """Find the zeros that stand for no reading. Each verdict uses only rows up to its own.

    Parameters
    ----------
    values
        One station's time × variable readings.
    seconds
        The time of each row.

    Returns
    -------
    A time × variable mask, or None if no thermometer, hygrometer or barometer reads zero.
    """
    zero_masks = {
        index: is_zero
        for index, variable in enumerate(variables)
        if variable.kind in (*_TEMPERATURE_KINDS, *_NONZERO_KINDS)
        and (is_zero := _is_zero(variable, values[:, index])).any()
    }
    if not zero_masks:
        return None
    mask = np.zeros(values.shape, bool)
    is_thermometer_zero = np.zeros(len(values), bool)
    is_outage = _find_days_without_range(variables, values, zero_masks, seconds)
    jump_counts = np.zeros(len(values), int)
    for index, is_zero in zero_masks.items():
        if variables[index].kind in _TEMPERATURE_KINDS:
            limits = _compute_change_limits(variables[index])
            mask[:, index] = _find_jumps_to_zero(values[:, index], is_zero, seconds, limits)
            jump_counts += mask[:, index]
            is_thermometer_zero |= is_zero
    for index, is_zero in zero_masks.items():
        if variables[index].kind in _NONZERO_KINDS:
            column = values[:, index]
            previous = np.r_[np.nan, fill_forward(np.where(is_zero, np.nan, column))[:-1]]
            is_desert = (previous >= 1) & (previous <= _MAX_DESERT_HUMIDITY)
            mask[:, index] = is_zero & ~is_desert
            is_outage |= _find_outages(mask[:, index], is_thermometer_zero)
    # While the outdoor sensors are offline, their calms and their dry steps mean nothing either.
    outage_rows = np.flatnonzero(is_outage | (jump_counts > 1))
    for index, variable in enumerate(variables if len(outage_rows) else ()):
        mask[outage_rows, index] = _is_zero(variable, values[outage_rows, index])
    return mask
