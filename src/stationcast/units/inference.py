"""Labelling the columns that state no unit. No value changes here."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.aggregation import reduce_groups
from stationcast.data.grid import DAY, Grid
from stationcast.data.header_parser import split_words
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, compute_nanmean
from stationcast.units.candidates import UNIT_CANDIDATES
from stationcast.units.evidence import (
    SEA_LEVEL_MMHG,
    find_outdoor_variable,
    infer_unit_from_climate,
    infer_unit_from_elevation,
    infer_unit_from_humidity,
)

_MAX_SAMPLE_SIZE = 20_000
_AMBIGUOUS_TEMPERATURE_UNITS = ("°C", "°F")
# An hour's wind run in km or miles, divided by the speed.
_WIND_RUN_RATIOS = {3.6: "m/s", 1.852: "kn", 1.151: "kn"}


def sample_readings(observations: Observations, variable_index: int) -> Array:
    """Return some accepted readings. The stride is odd, so it never keeps step with the day."""
    stride = 1 + len(observations.stations) * observations.grid.length // _MAX_SAMPLE_SIZE | 1
    readings = observations.get_accepted_values(variable_index, np.s_[::stride])
    return readings[~np.isnan(readings)]


def is_unit_inferable(variable: Variable) -> bool:
    """Whether the unit is unstated. An ambiguous scale factor is left to the user."""
    return not variable.is_unit_stated and all(
        unit in units.UNITS for unit in variable.candidate_units
    )


def infer_unit_from_range(kind: str, readings: Array) -> str:
    """Return the most common unit in which `readings` are possible, or an empty string."""
    if not len(readings):
        return ""
    if (candidates := UNIT_CANDIDATES.get(kind)) and candidates.possible_range:
        # Zeros are often written for gaps, and the tails may hold other faults.
        nonzero = readings[readings != 0] if readings.any() else readings
        quantiles = np.quantile(nonzero, [0.5] if kind == "pressure" else [0.02, 0.5, 0.98])
        scale = candidates.find_possible_scale(quantiles[-1:] if kind == "humidity" else quantiles)
        return scale.name if scale and scale.name in candidates.unit_names else ""
    high = np.quantile(readings, 0.98, method="nearest")
    if kind == "cloud":
        if high <= 1 and not np.allclose(readings, readings.round()):
            return "fraction"
        return "okta" if high <= 9 else "%"
    if kind == "precipitation":
        is_in_tenths = np.allclose(readings * 10, (readings * 10).round())
        return "mm" if is_in_tenths or high > 4 else ""  # hundredths may be inches
    return "°" if kind == "wind_direction" else ""


def assume_unit(variable: Variable, *possible_units: str) -> Variable:
    """Return `variable` with its one possible unit, or with several candidates."""
    if len(possible_units) > 1:
        return replace(variable, unit="", is_unit_assumed=False, candidate_units=possible_units)
    return replace(
        variable,
        unit=possible_units[0],
        is_unit_assumed=bool(possible_units[0]),
        candidate_units=(),
    )


def _count_fahrenheit_indicators(temperatures: Array, grid: Grid) -> int:
    """Count the features that are usual for a winter in °F. `temperatures` are the last rows."""
    is_known = ~np.isnan(temperatures)
    dates = grid.to_seconds()[-len(temperatures) :][is_known].astype("datetime64[s]")
    months = dates.astype("datetime64[M]").astype(int) % 12 + 1
    low, median, high = np.quantile(temperatures[is_known], [0.02, 0.5, 0.98])
    if np.isin(months, [5, 6, 7, 8, 9]).mean() > 0.1:
        return int(median > 37)  # a southern winter, or else a desert's summer
    starts = np.arange(0, len(temperatures), grid.rows_per_day)
    lows, means, highs = (
        reduce_groups(rule, temperatures, starts, 0.75 * grid.rows_per_day)
        for rule in ("min", "mean", "max")
    )
    daily_change = compute_nanmean(np.abs(np.diff(means)), default=0) if grid.step <= DAY else 0
    signs = (
        median > 18 and np.isin(months, [12, 1, 2]).any(),
        high > 42 or (high > 33 and high - low > 24),
        compute_nanmean(highs - lows, default=0) > 18,
        daily_change > (2.5 if median > 18 else 4.5),
    )
    return int(sum(signs))


def _infer_temperature_units(observations: Observations, indices: list[int]) -> tuple[str, ...]:
    """For the columns whose range allows both °C and °F. They share one unit."""
    if unit := infer_unit_from_humidity(observations, 0, indices)[0]:
        return (unit,)
    others = [variable for i, variable in enumerate(observations.variables) if i not in indices]
    if (
        len(
            sibling_units := {variable.unit for variable in others}
            & {*_AMBIGUOUS_TEMPERATURE_UNITS}
        )
        == 1
    ):
        return tuple(sibling_units)
    indicator_count, grid = 0, observations.grid
    if (index := find_outdoor_variable(observations, "temperature", indices)) is not None:
        temperatures = observations.get_accepted_values(index, np.s_[-_MAX_SAMPLE_SIZE:])[0]
        if (is_known := ~np.isnan(temperatures)).any():
            year_phases = grid.compute_phases(
                grid.length - len(is_known) + np.flatnonzero(is_known)
            )[:, 0]
            statistic = observations.variables[index].statistic
            if unit := infer_unit_from_climate(
                observations.station(), statistic, year_phases, temperatures[is_known]
            ):
                return (unit,)
            indicator_count = _count_fahrenheit_indicators(temperatures, grid)
    stated_units = {variable.unit for variable in others if variable.is_unit_stated}
    if "in" in stated_units or "inHg" in {variable.unit for variable in others}:
        return ("°F",) if indicator_count else _AMBIGUOUS_TEMPERATURE_UNITS
    has_metric_column = bool(stated_units & {"mm", "km/h", "m/s"})
    return _AMBIGUOUS_TEMPERATURE_UNITS if indicator_count > has_metric_column else ("°C",)


def _infer_pressure_units(observations: Observations, readings: Array) -> tuple[str, ...]:
    median = float(np.median(readings))
    if not SEA_LEVEL_MMHG[0] <= median <= SEA_LEVEL_MMHG[1]:
        return (infer_unit_from_range("pressure", readings),)
    unit = infer_unit_from_elevation(observations.station(), median)
    return (unit,) if unit else ("mmHg", "hPa")


def _infer_wind_unit(observations: Observations, is_imperial: bool) -> str:
    """Speeds in km/h, knots and m/s overlap, so only a wind run column can tell."""
    kinds = [variable.kind for variable in observations.variables]
    names = ["".join(split_words(name)) for name in observations.names]
    if "windrun" in names and "wind_speed" in kinds:
        indices = names.index("windrun"), kinds.index("wind_speed")
        pairs = np.column_stack(
            [observations.get_accepted_values(index).ravel() for index in indices]
        )
        distance, speed = pairs[~np.isnan(pairs).any(axis=1)].sum(axis=0)
        ratio = distance / (speed * observations.grid.step / 3600) if speed else 0
        for expected, unit in {1: "mph" if is_imperial else "km/h", **_WIND_RUN_RATIOS}.items():
            if abs(ratio / expected - 1) < 0.06:
                return unit
    return ""


def infer_units(observations: Observations) -> tuple[Variable, ...]:
    """Return the variables, with the unit that fits `observations` wherever none is stated."""
    variables = list(observations.variables)
    samples = {
        index: sample_readings(observations, index)
        for index, variable in enumerate(variables)
        if is_unit_inferable(variable)
    }
    for index, readings in samples.items():
        possible_units: tuple[str, ...] = (infer_unit_from_range(variables[index].kind, readings),)
        is_network_temperature = (
            len(observations.stations) > 1 and variables[index].traits.metric == "°C"
        )
        if possible_units == ("",) and is_network_temperature and len(readings):
            # Some stations may be in another unit. They are converted to that of the majority.
            median = np.median(readings, keepdims=True)
            possible_units = (infer_unit_from_range(variables[index].kind, median),)
        if variables[index].kind == "pressure" and len(readings):
            possible_units = _infer_pressure_units(observations, readings)
        variables[index] = assume_unit(variables[index], *possible_units)

    if celsius_indices := [index for index in samples if variables[index].unit == "°C"]:
        labelled = replace(observations, variables=tuple(variables))
        possible_units = _infer_temperature_units(labelled, celsius_indices)
        for index in celsius_indices:
            variables[index] = assume_unit(variables[index], *possible_units)

    is_imperial = "°F" in {variable.unit for variable in variables}
    for index, readings in samples.items():
        variable, maximum = variables[index], readings.max(initial=0)
        if variable.kind in ("wind_speed", "wind_gust"):
            variables[index] = assume_unit(variable, _infer_wind_unit(observations, is_imperial))
        elif variable.kind == "precipitation" and is_imperial and len(readings) and maximum < 15:
            variables[index] = assume_unit(variable, "in")  # unless that would be a flood
        elif (
            variable.kind == "radiation" and observations.grid.is_subdaily and 100 < maximum < 1600
        ):
            variables[index] = assume_unit(variable, "W/m²")
    rain_units = {variable.unit for variable in variables if variable.kind == "precipitation"}
    for index in samples:
        if variables[index].kind == "evaporation" and len(rain_units) == 1:
            variables[index] = assume_unit(variables[index], *rain_units)
    return tuple(variables)
