"""Weather indices, such as growing degree days, computed from a station's variables.

Most have one value per day. That value is divided evenly among the day's rows, so that it can be
summed over any period, like rain.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from stationcast.data import units
from stationcast.data.accumulation import HOUR
from stationcast.data.aggregation import (
    MIN_DEFAULT_COVERAGE,
    AggregationRule,
    find_group_starts,
    reduce_groups,
)
from stationcast.data.grid import DAY
from stationcast.events.outcomes import Outcomes
from stationcast.events.terms import EventContext, Term, make_row_outcomes
from stationcast.events.timeline import Timeline
from stationcast.numerics import degree_days, evapotranspiration as fao
from stationcast.numerics.arrays import Array
from stationcast.units.height import DEFAULT_HEIGHT, get_sensor_height
from stationcast.utils.errors import InvalidOptionError, format_list
from stationcast.utils.notes import Option


class _DailyAggregator:
    """Converts between a timeline's rows and its local days."""

    def __init__(self, context: EventContext, timeline: Timeline) -> None:
        self.context = context
        self.timeline = timeline
        local_days = timeline.clock.to_local_days(timeline.row_indices, False)
        self.start_rows = find_group_starts(local_days)
        self.row_counts = np.diff(self.start_rows, append=len(local_days))
        self.dates = local_days[self.start_rows].astype("datetime64[s]").astype("datetime64[D]")

    def aggregate_variable(self, variable_index: int, rule: AggregationRule, unit: str) -> Array:
        """Aggregate a variable by `rule` to path × day, converted to `unit`."""
        min_count = MIN_DEFAULT_COVERAGE * self.context.grid.rows_per_day
        values = reduce_groups(
            rule, self.timeline.values[variable_index], self.start_rows, min_count
        )
        return units.convert_values(values, self.context.variables[variable_index].unit, unit)

    def to_row_values(self, values: Array) -> Array:
        """Divide `values` (path × day) evenly among each day's rows, giving path × row.

        In a forecast, an incomplete first or last day takes the value of the adjacent day.
        """
        if not self.timeline.is_observed and values.shape[1] > 1:
            today_index = (
                np.searchsorted(self.start_rows, self.timeline.first_lead_index, "right") - 1
            )
            for day_index, neighbour_offset in (
                (min(today_index, values.shape[1] - 2), 1),
                (values.shape[1] - 1, -1),
            ):
                values[:, day_index] = np.where(
                    np.isnan(values[:, day_index]),
                    values[:, day_index + neighbour_offset],
                    values[:, day_index],
                )
        return np.repeat(values / self.context.grid.rows_per_day, self.row_counts, axis=1)


def _find_variable_indices(context: EventContext, kind: str, statistic: str = "") -> list[int]:
    """Return the indices of the matching variables with a known unit, outdoor ones first."""
    indices = [
        index
        for index, variable in enumerate(context.variables)
        if (variable.kind, variable.statistic) == (kind, statistic)
        and (variable.has_convertible_unit or units.get_dimension(variable.unit) == "energy")
    ]
    return sorted(indices, key=lambda index: bool(context.variables[index].exclusion_reason))


class _TemperatureColumns(NamedTuple):
    """Indices of the daily minimum, maximum and mean temperature. At least one is set."""

    min_index: int | None
    max_index: int | None
    mean_index: int | None
    unit: str

    @classmethod
    def from_context(
        cls, context: EventContext, index_name: str, needs_extremes: bool
    ) -> _TemperatureColumns:
        min_index, max_index, mean_index = (
            next(iter(_find_variable_indices(context, "temperature", statistic)), None)
            for statistic in ("min", "max", "")
        )
        if context.grid.is_subdaily:
            min_index, max_index = (
                mean_index if index is None else index for index in (min_index, max_index)
            )
        if min_index is None or max_index is None:
            if mean_index is None or needs_extremes:
                raise _make_missing_variable_error(
                    context, index_name, "each day's lowest and highest temperature"
                )
            min_index = max_index = None
        # A daily reading at a fixed hour, such as 09:00, is not a mean.
        if not context.grid.is_subdaily and min_index is not None and mean_index is not None:
            mean_index = (
                mean_index if context.variables[mean_index].derived_from == "mean" else None
            )
        first_index = next(index for index in (min_index, mean_index) if index is not None)
        return cls(min_index, max_index, mean_index, context.variables[first_index].unit)

    @property
    def variable_indices(self) -> list[int]:
        return [
            index
            for index in (self.min_index, self.max_index, self.mean_index)
            if index is not None
        ]

    def compute_daily_extremes(self, days: _DailyAggregator, unit: str) -> tuple[Array, Array]:
        """Return the minima and maxima (path × day). Without those columns, both are the mean."""
        if self.min_index is None or self.max_index is None:
            return self.compute_daily_mean(days), self.compute_daily_mean(days)
        minima = days.aggregate_variable(self.min_index, "min", unit)
        maxima = days.aggregate_variable(self.max_index, "max", unit)
        return minima, maxima

    def compute_daily_mean(self, days: _DailyAggregator) -> Array:
        if self.mean_index is None:
            return np.mean(self.compute_daily_extremes(days, self.unit), axis=0)
        return days.aggregate_variable(self.mean_index, "mean", self.unit)

    def select_default(self, celsius: float, fahrenheit: float) -> float:
        """Return a setting's default value in the unit of the temperature."""
        return {"°C": celsius, "°F": fahrenheit, "K": celsius + 273.15}[self.unit]


def _make_missing_variable_error(
    context: EventContext, index_name: str, requirement: str
) -> InvalidOptionError:
    unitless_names = [
        variable.name
        for variable in context.variables
        if variable.kind == "temperature" and not variable.unit
    ]
    if unitless_names:
        return InvalidOptionError(
            f"{index_name} needs the unit of {unitless_names[0]}, which is not known.",
            "State it with {}.",
            Option("columns", (unitless_names[0], "UNIT")),
        )
    return InvalidOptionError(
        f"{index_name} needs {requirement}, and the forecast is of: "
        f"{format_list(variable.name for variable in context.variables)}.",
        "Add it to {}, or identify its column with {}.",
        Option("variables"),
        Option("columns"),
    )


def _make_daily_term(
    context: EventContext,
    description: str,
    unit: str,
    variable_indices: Sequence[int],
    compute_daily_values: Callable[[_DailyAggregator], Array],
) -> Term:
    """Return a term from `compute_daily_values`, which returns path × day."""

    def evaluate_term(timeline: Timeline) -> Outcomes:
        days = _DailyAggregator(context, timeline)
        return make_row_outcomes(timeline, days.to_row_values(compute_daily_values(days)))

    return Term(description, unit, evaluate_term, frozenset(variable_indices), is_daily=True)


def _make_gdd_term(
    context: EventContext, base: float | None = None, cap: float | None = None
) -> Term:
    temperature = _TemperatureColumns.from_context(context, "gdd", needs_extremes=cap is not None)
    if base is None:
        base = temperature.select_default(10, 50)
    if cap is not None and cap <= base:
        raise InvalidOptionError(
            f"The cap of gdd, {cap:g}, must be above its base, {base:g} {temperature.unit}."
        )
    settings_text = f"base {base:g}" + ("" if cap is None else f", cap {cap:g}")
    return _make_daily_term(
        context,
        f"growing degree days ({settings_text} {temperature.unit})",
        f"{temperature.unit} d",
        temperature.variable_indices,
        lambda days: degree_days.compute_growing_degree_days(
            *temperature.compute_daily_extremes(days, temperature.unit), base=base, cap=cap
        ),
    )


def _make_hdd_or_cdd_term(
    index_name: str, context: EventContext, base: float | None = None
) -> Term:
    temperature = _TemperatureColumns.from_context(context, index_name, needs_extremes=False)
    if base is None:
        base = temperature.select_default(18, 65)
    label, compute_degree_days = {
        "hdd": ("heating", degree_days.compute_heating_degree_days),
        "cdd": ("cooling", degree_days.compute_cooling_degree_days),
    }[index_name]
    return _make_daily_term(
        context,
        f"{label} degree days (base {base:g} {temperature.unit})",
        f"{temperature.unit} d",
        temperature.variable_indices,
        lambda days: compute_degree_days(temperature.compute_daily_mean(days), base=base),
    )


def _make_chill_term(
    context: EventContext, low: float | None = None, high: float | None = None
) -> Term:
    temperature = _TemperatureColumns.from_context(context, "chill", needs_extremes=True)
    lower_bound = temperature.select_default(0, 32) if low is None else low
    upper_bound = temperature.select_default(7.2, 45) if high is None else high
    if upper_bound <= lower_bound:
        raise InvalidOptionError(
            f"The high of chill, {upper_bound:g}, must be "
            f"above its low, {lower_bound:g} {temperature.unit}."
        )
    description = f"chill hours ({lower_bound:g} to {upper_bound:g} {temperature.unit})"
    if (mean_index := temperature.mean_index) is None or not context.grid.is_subdaily:
        return _make_daily_term(
            context,
            description,
            "h",
            temperature.variable_indices,
            lambda days: degree_days.compute_hours_in_range(
                *temperature.compute_daily_extremes(days, temperature.unit),
                lower_bound=lower_bound,
                upper_bound=upper_bound,
            ),
        )

    def evaluate_term(timeline: Timeline) -> Outcomes:
        readings = units.convert_values(
            timeline.values[mean_index], context.variables[mean_index].unit, temperature.unit
        )
        is_in_range = (lower_bound <= readings) & (readings <= upper_bound)
        return make_row_outcomes(timeline, is_in_range * context.grid.step / HOUR + 0 * readings)

    return Term(description, "h", evaluate_term, frozenset([mean_index]))


@dataclass(frozen=True)
class _PenmanMonteithColumns:
    """Indices of the variables that Penman-Monteith needs besides the temperature."""

    humidity_indices: list[int]
    wind_indices: list[int]
    radiation_indices: list[int]

    @classmethod
    def from_context(cls, context: EventContext) -> _PenmanMonteithColumns:
        humidity_extreme_indices = (
            _find_variable_indices(context, "humidity", "min")[:1]
            + _find_variable_indices(context, "humidity", "max")[:1]
        )
        # A daily record may have several readings to average, such as at 09:00 and 15:00.
        selection = slice(1 if context.grid.is_subdaily else None)
        return cls(
            _find_variable_indices(context, "dew_point")[:1]
            or _find_variable_indices(context, "vapour_pressure")[:1]
            or (
                humidity_extreme_indices
                if len(humidity_extreme_indices) == 2
                else _find_variable_indices(context, "humidity")[selection]
            ),
            _find_variable_indices(context, "wind_speed")[selection],
            (
                _find_variable_indices(context, "radiation")
                or _find_variable_indices(context, "sunshine")
            )[:1],
        )

    @property
    def missing_inputs(self) -> list[str]:
        indices_by_input = {
            "humidity": self.humidity_indices,
            "wind speed": self.wind_indices,
            "radiation": self.radiation_indices,
        }
        return [name for name, indices in indices_by_input.items() if not indices]

    def compute_vapour_pressure(
        self, days: _DailyAggregator, min_temperature: Array, max_temperature: Array
    ) -> Array:
        """Return the actual vapour pressure in kPa, by FAO-56 equations 14, 17 and 19.

        The temperatures are in °C. They and the result are path × day.
        """
        first_index, last_index = self.humidity_indices[0], self.humidity_indices[-1]
        variable = days.context.variables[first_index]
        saturation_at_min = fao.compute_saturation_pressure(min_temperature)
        saturation_at_max = fao.compute_saturation_pressure(max_temperature)
        if variable.kind == "dew_point":
            return fao.compute_saturation_pressure(
                days.aggregate_variable(first_index, "mean", "°C")
            )
        if variable.kind == "vapour_pressure":
            return days.aggregate_variable(first_index, "mean", "kPa")
        if variable.statistic or days.context.grid.is_subdaily:
            return (
                saturation_at_min * days.aggregate_variable(last_index, "max", "%")
                + saturation_at_max * days.aggregate_variable(first_index, "min", "%")
            ) / 200
        return (
            (saturation_at_min + saturation_at_max)
            / 200
            * np.mean(
                [days.aggregate_variable(index, "mean", "%") for index in self.humidity_indices],
                axis=0,
            )
        )

    def compute_solar_radiation(self, days: _DailyAggregator, daylight: fao.Daylight) -> Array:
        """Return the daily solar radiation in MJ/m², as path × day."""
        (index,) = self.radiation_indices
        rows_per_day = days.context.grid.rows_per_day
        variable = days.context.variables[index]
        if variable.kind == "sunshine":
            return daylight.compute_surface_radiation(
                rows_per_day * days.aggregate_variable(index, "mean", "h")
            )
        if units.get_dimension(variable.unit) == "energy":
            return rows_per_day * days.aggregate_variable(index, "mean", "MJ/m²")
        return days.aggregate_variable(index, "mean", "W/m²") * DAY / 1e6


def _make_et0_term(context: EventContext, height: float | None = None) -> Term:
    """Return the reference evapotranspiration: Penman-Monteith where possible, else Hargreaves."""
    temperature = _TemperatureColumns.from_context(context, "et0", needs_extremes=True)
    inputs = _PenmanMonteithColumns.from_context(context)
    if unlocated_names := [
        station.name for station in context.stations if station.latitude is None
    ]:
        raise InvalidOptionError(
            f"et0 needs the latitude, which is not known for {format_list(unlocated_names, 4)}.",
            "Give {}, or for several stations {}.",
            Option("at", "LAT,LON,METRES"),
            Option("sites"),
        )
    heights = [get_sensor_height(context.variables[index]) for index in inputs.wind_indices]
    height_metres = max(heights, default=DEFAULT_HEIGHT) if height is None else height
    if not 0.5 <= height_metres <= 200:
        raise InvalidOptionError(
            f"The anemometer height of et0 must be from 0.5 to 200 metres, not {height_metres:g}."
        )
    rain_units = [
        context.variables[index].unit for index in _find_variable_indices(context, "precipitation")
    ]
    unit = next(iter(rain_units), "in" if temperature.unit == "°F" else "mm")

    def compute_daily_et0(days: _DailyAggregator) -> Array:
        station = days.timeline.station
        min_temperature, max_temperature = temperature.compute_daily_extremes(days, "°C")
        day_of_year = (days.dates - days.dates.astype("datetime64[Y]")).astype(int) + 1
        daylight = fao.Daylight.from_day_of_year(day_of_year, station.latitude or 0)
        et0_mm = fao.compute_hargreaves(min_temperature, max_temperature, daylight)
        if not inputs.missing_inputs:
            wind_speed = np.mean(
                [days.aggregate_variable(index, "mean", "m/s") for index in inputs.wind_indices],
                axis=0,
            )
            penman_monteith_mm = fao.compute_penman_monteith(
                min_temperature,
                max_temperature,
                daylight,
                vapour_pressure=inputs.compute_vapour_pressure(
                    days, min_temperature, max_temperature
                ),
                wind_speed=fao.convert_wind_to_2_metres(wind_speed, height_metres),
                solar_radiation=inputs.compute_solar_radiation(days, daylight),
                elevation=station.elevation or 0,
            )
            et0_mm = np.where(np.isnan(penman_monteith_mm), et0_mm, penman_monteith_mm)
        return units.convert_values(et0_mm, "mm", unit)

    method = f"Hargreaves, without {' and '.join(inputs.missing_inputs)}"
    variable_indices = temperature.variable_indices
    if not inputs.missing_inputs:
        method = f"FAO-56, wind at {height_metres:g} m"
        variable_indices = [
            *variable_indices,
            *inputs.humidity_indices,
            *inputs.wind_indices,
            *inputs.radiation_indices,
        ]
    return _make_daily_term(
        context, f"evapotranspiration ({method})", unit, variable_indices, compute_daily_et0
    )


class WeatherIndex(NamedTuple):
    """A named quantity of the event language. `term_factory` takes the context and settings."""

    term_factory: Callable[..., Term]
    setting_names: tuple[str, ...]


WEATHER_INDICES = {
    "gdd": WeatherIndex(_make_gdd_term, ("base", "cap")),
    "hdd": WeatherIndex(partial(_make_hdd_or_cdd_term, "hdd"), ("base",)),
    "cdd": WeatherIndex(partial(_make_hdd_or_cdd_term, "cdd"), ("base",)),
    "chill": WeatherIndex(_make_chill_term, ("low", "high")),
    "et0": WeatherIndex(_make_et0_term, ("height",)),
}
