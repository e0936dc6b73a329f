"""Reading of external forecasts from a table like the one that `backtest` writes."""

from __future__ import annotations

import re
from functools import cache
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stationcast.data import units
from stationcast.data.grid import Grid, format_duration
from stationcast.data.name_resolution import build_variable_aliases
from stationcast.data.observations import Observations
from stationcast.data.station import DEFAULT_STATION_NAME, canonicalize_station_names
from stationcast.data.variable import Variable
from stationcast.io.containers import Source, read_sheets
from stationcast.io.numbers import detect_file_decimal_mark, mask_sentinels, read_numbers
from stationcast.io.table import Table, factorize_column
from stationcast.io.timestamps import parse_timestamps
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.utils.errors import (
    AmbiguousInputError,
    InputError,
    MismatchError,
    UnreadableFileError,
    format_list,
)

_QUANTILE_PATTERN = re.compile(r"[qp] ?(\d\d?(?:\.\d+)?)")
_COLUMN_ALIASES = {
    "median": "q50",
    "value": "mean",
    "forecast": "mean",
    "issued": "origin",
    "units": "unit",
}


class AlignedForecasts(NamedTuple):
    """One model's forecasts, one per array row, with the observations' names and row indices."""

    label: str
    stations: Array
    variables: Array
    units: Array  # the observed variable's unit, if the table states none
    origins: Array
    leads: Array
    mean: Array
    levels: Array
    quantiles: Array  # forecast × level


class _ColumnReader:
    """Case-insensitive, typed access to a table's columns."""

    def __init__(self, table: Table, date_order: str | None) -> None:
        self.table = table
        self.date_order = date_order
        columns = {name.casefold().strip(): column for name, column in table.columns.items()}
        self.columns_by_name = {
            _COLUMN_ALIASES[name]: column
            for name, column in columns.items()
            if name in _COLUMN_ALIASES
        } | columns
        self.decimal_mark = detect_file_decimal_mark(self.columns_by_name.values())

    def __contains__(self, name: str) -> bool:
        return name in self.columns_by_name

    def read_texts(self, name: str, default: str) -> Array:
        if name not in self:
            return np.full(len(self.table), default, object)
        codes, texts = factorize_column(self.columns_by_name[name])
        return np.array([text.removeprefix("'") or default for text in texts], object)[codes]

    def read_values(self, name: str) -> Array:
        if name not in self:
            return np.full(len(self.table), np.nan)
        return mask_sentinels(
            read_numbers(self.columns_by_name[name], Variable(name), self.decimal_mark).values,
            Variable(name),
        )

    def read_row_indices(self, name: str, grid: Grid) -> Array:
        """Return the `grid` row of each cell of column `name`, or NaN if it has no valid time."""
        timestamps = parse_timestamps(self.columns_by_name[name], self.date_order)
        is_valid = ~np.isnan(timestamps.local_seconds)
        local_seconds = np.where(is_valid, timestamps.local_seconds, grid.start)
        if not grid.is_subdaily:
            return np.where(is_valid, grid.find_date_rows(local_seconds.astype(np.int64)), np.nan)
        seconds = grid.convert_local_times(
            local_seconds,
            np.full(len(local_seconds), np.nan)
            if timestamps.utc_offsets is None
            else timestamps.utc_offsets,
        )
        if (is_valid & ((seconds - grid.start) % grid.step > 0)).any():
            raise MismatchError(
                f"The {name} column of {self.table.source} has times between the record's, "
                f"which are {format_duration(grid.step)} apart from {grid.label(0)}."
            )
        return np.where(is_valid, grid.find_rows(seconds), np.nan)


def _read_leads(columns: _ColumnReader, origins: Array, grid: Grid) -> Array:
    """Return lead times in steps, from the `lead` and `time` columns, which must agree."""
    leads = columns.read_values("lead")
    if "time" in columns:
        leads_from_times = columns.read_row_indices("time", grid) - origins
        if (np.abs(leads_from_times - leads) > 0).any():
            raise MismatchError(
                f"In {columns.table.source}, "
                f"time is not lead steps of {format_duration(grid.step)} after "
                "origin. The origin is the last time that a forecast used, and leads count from 1."
            )
        leads = np.fmax(leads_from_times, leads)
    if (leads < 1).any() or (leads % 1 > 0).any():
        raise MismatchError(
            f"{columns.table.source} has forecasts that are not whole steps after their origin. "
            "Leads count from 1."
        )
    return leads


def _match_variables(stated_names: Array, observations: Observations) -> Array:
    """Replace each name that identifies one observed variable with that variable's name."""
    aliases = build_variable_aliases(observations.variables)
    aliases = {" ".join(alias.split()): indices for alias, indices in aliases.items()}
    matches = {
        text: aliases.get(" ".join(text.casefold().split()), []) for text in set(stated_names)
    }
    names = {
        text: observations.names[indices[0]] if len(indices) == 1 else text
        for text, indices in matches.items()
    }
    if not set(names.values()) & set(observations.names):
        listed_names = format_list(sorted(filter(None, names))) or "no named variable"
        raise MismatchError(
            f"The forecasts are of {listed_names}, and the record has: "
            f"{format_list(observations.names)}. Give them a variable column with its names."
        )
    return pd.Series(stated_names).map(names).to_numpy(object)


def _match_stations(stated_names: Array, observations: Observations) -> Array:
    unique_names = list(dict.fromkeys(stated_names))
    names = dict(zip(unique_names, canonicalize_station_names(unique_names, observations.stations)))
    if not set(names.values()) & set(observations.stations):
        raise MismatchError(
            f"The forecasts are for {format_list(unique_names, 5)}, and the record has: "
            f"{format_list(observations.stations, 5)}. "
            "Give them a station column with its names."
        )
    return pd.Series(stated_names).map(names).to_numpy(object)


def _select_model_forecasts(
    label: str, all_forecasts: AlignedForecasts, rows: Array
) -> AlignedForecasts:
    """Select `rows`, and the levels that they have. With under two, keep a point forecast."""
    has_level = has_any_value(all_forecasts.quantiles[rows], 0)
    levels = all_forecasts.levels[has_level]
    quantiles = all_forecasts.quantiles[rows][:, has_level]
    if len(levels) < 2:
        point_forecast = quantiles[:, 0] if levels.tolist() == [0.5] else all_forecasts.mean[rows]
        levels = np.array([0.5])
        quantiles = point_forecast[:, None]
    selected = AlignedForecasts(
        label, *(array[rows] for array in all_forecasts[1:-2]), levels, quantiles
    )  # type: ignore[call-arg]
    if pd.MultiIndex.from_arrays(
        [selected.stations, selected.variables, selected.origins, selected.leads]
    ).has_duplicates:
        raise AmbiguousInputError(
            f"{label} has several forecasts for one station, variable, origin and lead. "
            "Tell them apart with a model column."
        )
    return selected


def read_forecasts(source: Source, observations: Observations) -> list[AlignedForecasts]:
    """Read each model's forecasts. Without a `model` column, the file's name is the label."""
    sheet = read_sheets(source)[0]
    if isinstance(sheet, InputError):
        raise sheet
    columns = _ColumnReader(sheet.table, observations.read_options.date_order)
    grid = observations.grid
    levels = {
        float(match[1]): name
        for name in columns.columns_by_name
        if (match := _QUANTILE_PATTERN.fullmatch(name))
    }
    levels = dict(
        sorted(
            (level / (100 if level >= 1 else 1), name) for level, name in levels.items() if level
        )
    )
    has_times = "origin" in columns and ("lead" in columns or "time" in columns)
    if not (has_times and ("mean" in columns or levels)):
        raise UnreadableFileError(
            f"{sheet.table.source} is not a forecast table. It needs origin, lead or time, and "
            f"mean or quantiles such as q10. It has: {format_list(sheet.table.columns)}."
        )
    origins = columns.read_row_indices("origin", grid)
    leads = _read_leads(columns, origins, grid)
    if not (is_valid := ~np.isnan(origins + leads)).any():
        raise UnreadableFileError(
            f"{sheet.table.source} has no forecast with an origin and a lead."
        )
    default_variable = observations.names[0] if len(observations.names) == 1 else ""
    variables = _match_variables(
        columns.read_texts("variable", default_variable)[is_valid], observations
    )
    default_units = {variable.name: variable.unit for variable in observations.variables}
    unit_texts = columns.read_texts("unit", "")[is_valid]
    all_forecasts = AlignedForecasts(
        label="",
        stations=_match_stations(
            columns.read_texts("station", DEFAULT_STATION_NAME)[is_valid], observations
        ),
        variables=variables,
        units=np.array(
            [
                _normalize_unit(text) or default_units.get(name, "")
                for text, name in zip(unit_texts, variables)
            ],
            object,
        ),
        origins=origins[is_valid].astype(int),
        leads=leads[is_valid].astype(int),
        mean=columns.read_values("mean")[is_valid],
        levels=np.array(list(levels)),
        quantiles=np.reshape(
            [columns.read_values(name) for name in levels.values()], (len(levels), len(leads))
        ).T[is_valid],
    )
    file_stem = Path(source).name.partition(".")[0] if isinstance(source, str | PathLike) else ""
    labels = columns.read_texts("model", file_stem or "outside")[is_valid]
    return [
        _select_model_forecasts(label, all_forecasts, labels == label)
        for label in dict.fromkeys(labels)
    ]


@cache
def _normalize_unit(text: str) -> str:
    return units.parse_unit(text) or text if text else ""
