"""Bringing the stations of a network to one unit, in columns that state none."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.flags import Flag
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.units.candidates import UNIT_CANDIDATES
from stationcast.units.evidence import infer_unit_from_climate
from stationcast.units.inference import infer_unit_from_range
from stationcast.units.tracking import MAX_COLD_SEASON_SECONDS
from stationcast.utils.errors import AmbiguousInputError
from stationcast.utils.notes import Note, Option

_MIN_DISTINCT_COUNT = 5
_MAX_POLAR_FAHRENHEIT = 45
_MIN_OUTLYING_DIFFERENCE, _MAX_MATCHING_DIFFERENCE = 30, 18  # °F, between stations' medians


def _infer_station_unit(variable: Variable, readings: Array, step: int) -> str:
    """Return the unit that one station's `readings` must be in, which may be the column's."""
    unit = infer_unit_from_range(variable.kind, readings[:: 1 + len(readings) // 5000 | 1])
    if not unit or len(np.unique(readings[:5000])) < _MIN_DISTINCT_COUNT:
        return variable.unit
    if (unit, variable.unit) == ("hPa", "mmHg"):
        return variable.unit
    if (unit, variable.unit) == ("°C", "°F"):  # a winter in °F passes for °C, but a year does not
        is_year = len(readings) * step >= MAX_COLD_SEASON_SECONDS
        is_celsius = is_year and variable.kind == "temperature" and variable.statistic != "min"
        return unit if is_celsius and readings.max() < _MAX_POLAR_FAHRENHEIT else variable.unit
    return unit


def harmonize_station_units(observations: Observations, training_row_count: int) -> Observations:
    """Convert each station whose first `training_row_count` rows cannot be in the assumed unit."""
    values, flags, notes = observations.values, observations.flags, []
    for variable_index, variable in enumerate(observations.variables):
        candidates = UNIT_CANDIDATES.get(variable.kind)
        if not (variable.is_unit_assumed and candidates and candidates.possible_range):
            continue
        training = observations.get_accepted_values(variable_index, np.s_[:training_row_count])
        for station_index, column in enumerate(training):
            readings = column[~np.isnan(column)]
            unit = _infer_station_unit(variable, readings, observations.grid.step)
            if unit == variable.unit:
                continue
            if values is observations.values:
                values, flags = values.copy(), flags.copy()
            cells = np.s_[station_index, :, variable_index]
            values[cells] = units.convert_values(values[cells], unit, variable.unit)
            flags[cells] = np.where(flags[cells] == Flag.OK, Flag.UNIT_CONVERTED, flags[cells])
            text = (
                f"{observations.stations[station_index]}: {variable.name} was converted from "
                f"{unit}, since its values are physically impossible in the network's "
                f"{variable.unit}."
            )
            notes.append(Note("converted", text))
    return replace(observations, values=values, flags=flags).with_notes(*notes)


def check_station_units(observations: Observations) -> None:
    """Raise where a station in an assumed °F resembles the network only if it is in °C.

    Values up to 57 are possible in both units, so other stations may have decided the unit alone.
    """
    for variable_index, variable in enumerate(observations.variables):
        if not (variable.is_unit_assumed and variable.unit == "°F"):
            continue
        columns = observations.get_accepted_values(variable_index)
        medians: dict[str, dict[int, float]] = {"°C": {}, "°F": {}}
        for station_index, column in enumerate(columns):
            readings = column[~np.isnan(column)]
            if (unit := infer_unit_from_range(variable.kind, readings)) in medians:
                medians[unit][station_index] = float(np.median(readings))
        fahrenheit_medians = np.array(list(medians["°F"].values()))
        if not len(fahrenheit_medians):
            continue
        for station_index, median in medians["°C"].items():
            differences = fahrenheit_medians - units.convert_values(np.array(median), "°C", "°F")
            if (
                fahrenheit_medians.min() - median < _MIN_OUTLYING_DIFFERENCE
                or np.abs(differences).min() > _MAX_MATCHING_DIFFERENCE
            ):
                continue
            station = observations.station(observations.stations[station_index])
            row_indices = np.flatnonzero(~np.isnan(columns[station_index]))
            year_phases = observations.grid.compute_phases(row_indices)[:, 0]
            readings = columns[station_index, row_indices]
            if infer_unit_from_climate(station, variable.statistic, year_phases, readings) != "°F":
                raise AmbiguousInputError(
                    f"{variable.name} states no unit. Its median is {median:.3g} at {station.name} "
                    f"and {fahrenheit_medians.min():.3g} or more at the stations that must be in "
                    f"°F, so {station.name} may be in °C.",
                    "If so, save each unit's stations as a separate file, with the unit in its "
                    "header. Otherwise give {}.",
                    Option("columns", (variable.name, "°F")),
                )
