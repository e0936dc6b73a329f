"""Reading of an uploaded or watched file, and selection of its columns for a site's variables."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stationcast.data import units
from stationcast.data.accumulation import HOUR, parse_accumulation
from stationcast.data.auxiliary_variables import DUPLICATE_REASON, STEP_EXTREME_REASON
from stationcast.data.grid import DAY, format_duration
from stationcast.data.intervals import Intervals, concatenate_intervals
from stationcast.data.observations import Observations
from stationcast.data.resample import resample_hourly
from stationcast.data.variable import Variable
from stationcast.io.precipitation.blanks import get_stated_keyword
from stationcast.io.reader import read_observations
from stationcast.io.training_rows import infer_from_training_rows
from stationcast.numerics.arrays import compute_nanmean, has_any_value
from stationcast.sites.config import FileOptions
from stationcast.sites.sources.counter_gaps import CounterSpan, extract_counter_span
from stationcast.sites.sources.rain_intervals import extract_site_rain
from stationcast.sites.variables import SITE_VARIABLES, STEP_VARIABLE_NAMES
from stationcast.utils.errors import (
    AmbiguousInputError,
    InvalidOptionError,
    NoDataError,
    format_list,
)
from stationcast.utils.notes import Option

_SEA_LEVEL_PRESSURE_HPA = 1013
_MAX_STATION_CHOICE_COUNT = 200
_COMMON_UNITS = {
    "speed": ("km/h", "m/s", "mph", "kn"),
    "length": ("mm", "in"),
    "temperature": ("°C", "°F"),
    "pressure": ("hPa", "inHg"),
}


def read_file(
    path: Path, file_options: FileOptions, timezone: str, like: Observations | None = None
) -> Observations:
    """Read one station's rows up to now. `like` is the end of a rotated log's previous file."""
    options = file_options.model_dump(include={"dates", "decimal", "encoding", "columns"})
    observations = read_observations(
        path, timezone=file_options.timezone or timezone, like=like, **options
    )
    if len(observations.stations) > 1 and not file_options.station:
        choices = observations.stations[:_MAX_STATION_CHOICE_COUNT]
        raise AmbiguousInputError(
            f"The file has {len(observations.stations):,} stations. Which is this site's?",
            f"Give {' or '.join(['{}'] * len(choices))}.",
            *(Option("station", name) for name in choices),
        )
    observations = infer_from_training_rows(
        observations.select(file_options.station and [file_options.station])
        .trimmed()
        .drop_future_rows()
    )
    if DAY % observations.grid.step or (
        observations.grid.step < HOUR and HOUR % observations.grid.step
    ):
        raise InvalidOptionError(
            f"The rows are {format_duration(observations.grid.step)} apart. "
            "A site needs rows that divide an hour or a day."
        )
    return observations


def _find_candidate_columns(observations: Observations, site_variable: Variable) -> list[int]:
    """Return the indices of the columns that could be `site_variable`, best first.

    A column with a user's override comes first, and then the pressure nearest to sea level.
    """
    indices = [
        index
        for index, variable in enumerate(observations.variables)
        if variable.kind == site_variable.kind
        and (variable.statistic == site_variable.statistic or variable.kind == "wind_gust")
        and (
            variable.exclusion_reason in ("", STEP_EXTREME_REASON)
            or variable.exclusion_reason.startswith(DUPLICATE_REASON)
        )
    ]

    def compute_rank(index: int) -> tuple[bool, float, bool]:
        variable = observations.variables[index]
        pressure_offset = 0.0
        # Consoles send pressure reduced to sea level.
        if variable.kind == "pressure" and variable.has_convertible_unit:
            mean = units.convert_values(
                compute_nanmean(observations.get_accepted_values(index)), variable.unit, "hPa"
            )
            pressure_offset = abs(float(mean) - _SEA_LEVEL_PRESSURE_HPA)
        return (
            not observations.read_options.get_column_override(variable.name),
            pressure_offset,
            bool(variable.exclusion_reason),
        )

    return sorted(indices, key=compute_rank)


def select_site_columns(observations: Observations) -> dict[str, int]:
    """Return the index in `observations` of each site variable that it has, by name."""
    candidates = {
        name: _find_candidate_columns(observations, variable)
        for name, variable in SITE_VARIABLES.items()
    }
    return {name: indices[0] for name, indices in candidates.items() if indices}


def _convert_to_site_unit(
    observations: Observations, variable_index: int, site_variable: Variable
) -> np.ndarray:
    variable = observations.variables[variable_index]
    values = observations.get_accepted_values(variable_index)[0]
    variable.require_unit()
    if units.get_dimension(variable.unit) == "energy":
        return units.convert_values(values, variable.unit, "Wh/m²") * HOUR / observations.grid.step
    if not variable.has_convertible_unit:
        choices = _COMMON_UNITS.get(
            units.get_dimension(site_variable.unit) or "", (site_variable.unit,)
        )
        # The answer replaces the column's override, so it must repeat a stated form of rain.
        keyword = get_stated_keyword(observations.read_options, variable.name)
        prefix = f"{keyword}:" if parse_accumulation(keyword) else ""
        raise AmbiguousInputError(
            f"The file does not say which unit {variable.name} is in.",
            f"Give {' or '.join(['{}'] * len(choices))}.",
            *(Option("columns", (variable.name, prefix + unit)) for unit in choices),
        )
    return units.convert_values(values, variable.unit, site_variable.unit)


class SiteRows(NamedTuple):
    """One source's readings in the site's variables and units."""

    table: pd.DataFrame  # by hour in UTC, or by date. It has no rain.
    step: int
    rain: Intervals
    counter_span: CounterSpan | None

    def select_from(self, start_time: int) -> SiteRows:
        """Return the rows and intervals that end at or after `start_time`."""
        return SiteRows(
            self.table[self.table.index >= start_time],
            self.step,
            self.rain[self.rain.ends >= start_time],
            self.counter_span,
        )


def to_site_rows(observations: Observations) -> SiteRows:
    """Convert a lone station's record to the site's variables, by the hour or a longer step."""
    if not select_site_columns(observations):
        raise NoDataError(
            f"None of the columns is the outdoor weather: {format_list(observations.names)}.",
            "Say what they are with {}.",
            Option("columns"),
        )
    source_observations = observations
    observations = resample_hourly(observations)
    grid = observations.grid
    column_indices = select_site_columns(observations)
    times = (
        grid.to_seconds() - (grid.utc_offset or 0)
        if grid.is_subdaily
        else grid.to_seconds() // DAY * DAY
    )
    columns = {
        name: _convert_to_site_unit(observations, index, SITE_VARIABLES[name])
        for name, index in column_indices.items()
    }
    table = pd.DataFrame(columns, times).reindex(columns=STEP_VARIABLE_NAMES).round(4)
    has_reading = has_any_value(table.to_numpy(), 1)
    rain = concatenate_intervals([])
    counter_span = None
    if "rain" in column_indices:
        counter_span = extract_counter_span(source_observations, column_indices["rain"])
        rain = extract_site_rain(source_observations, column_indices["rain"])
        has_reading |= ~np.isnan(observations.values[0, :, column_indices["rain"]])
    return SiteRows(table[has_reading], grid.step, rain, counter_span)
