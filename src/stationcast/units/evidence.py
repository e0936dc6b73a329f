"""What other columns and the station's location show about a column's unit."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from stationcast.data import units
from stationcast.data.climate_prior import (
    compute_relative_humidity,
    compute_standard_pressure,
    estimate_daily_temperature,
)
from stationcast.data.observations import Observations
from stationcast.data.station import Station
from stationcast.numerics.arrays import Array
from stationcast.units.tracking import HEAD_READING_COUNT

SEA_LEVEL_MMHG = (715, 790)  # the same numbers in hPa are two to three kilometres up
_MAX_PRESSURE_ANOMALY = 100  # hPa, from the standard atmosphere
_MIN_HUMIDITY_ROWS = 10
_HALF_DIURNAL_RANGE = {"min": -6, "": 0, "max": 6}  # °C
_MAX_CLIMATE_ANOMALY = 3.2  # standard deviations of places about their latitude's mean


def find_outdoor_variable(
    observations: Observations, kind: str, variable_indices: Iterable[int]
) -> int | None:
    """Return the first of `variable_indices` of this kind, preferring one that is no extreme."""
    variables = observations.variables
    matches = [
        i
        for i in variable_indices
        if variables[i].kind == kind and not variables[i].exclusion_reason
    ]
    return min(matches, key=lambda index: bool(variables[index].statistic), default=None)


def infer_unit_from_humidity(
    observations: Observations, station_index: int, variable_indices: list[int]
) -> tuple[str, int]:
    """Return °C or °F, whichever makes temperature, dew point and humidity agree.

    The unit is empty if the first informative rows do not decide. The row is the last one used.
    """
    percent_indices = [
        i for i, variable in enumerate(observations.variables) if variable.unit in "%"
    ]
    indices = [
        find_outdoor_variable(observations, "temperature", variable_indices),
        find_outdoor_variable(observations, "dew_point", variable_indices),
        find_outdoor_variable(observations, "humidity", percent_indices),
    ]
    if None in indices or not observations.grid.is_subdaily:
        return "", 0
    max_rows = 60 * observations.grid.rows_per_day
    temperature, dew_point, humidity = observations.values[station_index, :max_rows][
        :, np.array(indices)
    ].T
    # Near saturation both units agree. In a hard frost, humidity may be given over ice.
    is_informative = (humidity > 2) & (humidity < 90) & (temperature > 0) & (temperature < 140)
    rows = np.flatnonzero(is_informative & (np.abs(dew_point) < 140))[:HEAD_READING_COUNT]
    if len(rows) < _MIN_HUMIDITY_ROWS:
        return "", 0
    errors = {}
    for unit in ("°C", "°F"):
        celsius = (
            units.convert_values(series[rows], unit, "°C") for series in (temperature, dew_point)
        )
        errors[unit] = np.median(np.abs(compute_relative_humidity(*celsius) - humidity[rows]))
    best_unit, other_unit = sorted(errors, key=errors.__getitem__)
    is_decisive = errors[best_unit] < 2 and errors[other_unit] > 3 * errors[best_unit] + 1
    return best_unit if is_decisive else "", int(rows[-1])


def infer_unit_from_climate(
    station: Station, statistic: str, year_phases: Array, temperatures: Array
) -> str:
    """Return °C or °F if only that unit gives temperatures that the location can have."""
    if not station.has_coordinates:
        return ""
    coldest, std = estimate_daily_temperature(station, year_phases)
    # A high plateau can be as warm in summer as the coast at its latitude.
    warmest, _ = estimate_daily_temperature(Station(station.name, station.latitude), year_phases)
    possible_units = []
    for unit in ("°C", "°F"):
        daily_means = (
            units.convert_values(temperatures, unit, "°C") - _HALF_DIURNAL_RANGE[statistic]
        )
        anomaly = max(np.median(coldest - daily_means), np.median(daily_means - warmest))
        possible_units += [unit] * bool(anomaly <= _MAX_CLIMATE_ANOMALY * std)
    return possible_units[0] if len(possible_units) == 1 else ""


def infer_unit_from_elevation(station: Station, pressure: float) -> str:
    """Return hPa or mmHg for a pressure that could be either, if the elevation is known."""
    if station.elevation is None or not SEA_LEVEL_MMHG[0] <= pressure <= SEA_LEVEL_MMHG[1]:
        return ""
    is_too_low = pressure < compute_standard_pressure(station.elevation) - _MAX_PRESSURE_ANOMALY
    return "mmHg" if is_too_low else "hPa"


def find_contradicting_unit(
    observations: Observations, station_index: int, variable_index: int
) -> tuple[str, int]:
    """Return the unit that a column's first readings must be in, and the last row that shows it.

    The unit is empty where nothing contradicts the stated one.
    """
    variable, unit, row = observations.variables[variable_index], "", 0
    if variable.unit in ("°C", "°F"):
        indices = [
            i for i, other in enumerate(observations.variables) if other.unit == variable.unit
        ]
        unit, row = infer_unit_from_humidity(observations, station_index, indices)
    elif variable.unit == "hPa":
        column = observations.values[station_index, :, variable_index]
        head = column[~np.isnan(column)][:HEAD_READING_COUNT]
        station = observations.station(observations.stations[station_index])
        unit = infer_unit_from_elevation(station, float(np.median(head)))
    return "" if unit == variable.unit else unit, row
