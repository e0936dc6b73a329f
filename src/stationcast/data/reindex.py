"""Reindexing and concatenation of observations along the station, time and variable axes.

A cell that has no source is NaN, with `Flag.MISSING`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.flags import Flag
from stationcast.data.grid import Grid
from stationcast.data.header_parser import is_same_variable
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array


def create_missing_cells(shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Return values and flags of `shape` in which every cell is missing."""
    return np.full(shape, np.nan), np.full(shape, Flag.MISSING, np.uint8)


def reindex_stations(observations: Observations, stations: Sequence[str]) -> Observations:
    """Return the observations of exactly `stations`, in that order."""
    if tuple(stations) == observations.stations:
        return observations
    values, flags = create_missing_cells((len(stations), *observations.values.shape[1:]))
    source_indices = {name: index for index, name in enumerate(observations.stations)}
    for index, name in enumerate(stations):
        if name in source_indices:
            values[index] = observations.values[source_indices[name]]
            flags[index] = observations.flags[source_indices[name]]
    metadata = observations.station_metadata
    return replace(
        observations,
        stations=tuple(stations),
        values=values,
        flags=flags,
        station_metadata={name: metadata[name] for name in stations if name in metadata},
    )


def reindex_rows(
    observations: Observations, grid: Grid, row_indices: Array | None = None
) -> Observations:
    """Copy the rows onto `grid`, without the rain reports and source rows.

    `row_indices` gives the row of `grid` for each row of `observations`; of duplicates, the last
    is kept. By default both grids have the same step and clock, and rows outside `grid` are
    dropped.
    """
    source_rows = slice(None)
    target_rows: Array | slice
    if row_indices is None:
        offset = int(grid.find_rows(observations.grid.start))
        start = max(offset, 0)
        stop = max(min(offset + observations.grid.length, grid.length), start)
        source_rows = slice(start - offset, stop - offset)
        target_rows = slice(start, stop)
    else:
        target_rows = row_indices
    values, flags = create_missing_cells(
        (len(observations.stations), grid.length, len(observations.variables))
    )
    values[:, target_rows] = observations.values[:, source_rows]
    flags[:, target_rows] = observations.flags[:, source_rows]
    return observations.with_rows(grid, values, flags)


def find_matching_variable(
    variable: Variable, candidates: Sequence[Variable], excluded_indices: Collection[int] = ()
) -> int | None:
    """Return the index of the candidate with the name of `variable`, else of an equivalent one."""
    indices = [index for index in range(len(candidates)) if index not in excluded_indices]
    for index in indices:
        if candidates[index].name == variable.name:
            return index
    return next((index for index in indices if is_same_variable(variable, candidates[index])), None)


def merge_variable_lists(
    variable_lists: Iterable[Iterable[Variable]],
) -> tuple[list[Variable], list[list[int]]]:
    """Return the union of the lists and, for each list, its variables' indices in the union.

    Two variables of one list never share an index.
    """
    union: list[Variable] = []
    index_lists = []
    for variables in variable_lists:
        indices: list[int] = []
        for variable in variables:
            index = find_matching_variable(variable, union, indices)
            if index is None:
                index = len(union)
                union.append(variable)
            indices.append(index)
        index_lists.append(indices)
    return union, index_lists


def get_target_unit(source: Variable, target: Variable) -> str:
    """Return the unit of the values of `source` after `reindex_variables` maps it to `target`."""
    is_converted = source.is_unit_stated and units.is_convertible(source.unit, target.unit)
    return target.unit if is_converted else source.unit


def reindex_variables(observations: Observations, variables: Sequence[Variable]) -> Observations:
    """Return the observations of exactly `variables`, matched by `find_matching_variable`.

    Values are converted to the unit in `variables` if their own unit is stated and convertible.
    """
    values, flags = create_missing_cells((*observations.values.shape[:2], len(variables)))
    for index, variable in enumerate(variables):
        source_index = find_matching_variable(variable, observations.variables)
        if source_index is not None:
            source = observations.variables[source_index]
            values[..., index] = units.convert_values(
                observations.values[..., source_index],
                source.unit,
                get_target_unit(source, variable),
            )
            flags[..., index] = observations.flags[..., source_index]
    return replace(observations, variables=tuple(variables), values=values, flags=flags)


def concat_rows(earlier: Observations, later: Observations) -> Observations:
    """Return a copy of `later` preceded by `earlier`, with missing rows for any gap between them.

    Both have the same stations, variables and step. The metadata is that of `later`.
    """
    offset = int(earlier.grid.find_rows(later.grid.start)) if earlier.grid.length else 0
    result = reindex_rows(later, later.grid.slice_rows(-offset, later.grid.length))
    result.values[:, : earlier.grid.length] = earlier.values
    result.flags[:, : earlier.grid.length] = earlier.flags
    return result


def concat_stations(parts: Sequence[Observations]) -> Observations:
    """Concatenate `parts`, which share a grid and variables, along the station axis.

    A station that is in several parts is taken from the last.
    """
    if len(parts) == 1:
        return parts[0]
    sources = {name: (part, index) for part in parts for index, name in enumerate(part.stations)}
    return replace(
        parts[0],
        stations=tuple(sources),
        values=np.stack([part.values[index] for part, index in sources.values()]),
        flags=np.stack([part.flags[index] for part, index in sources.values()]),
        station_metadata={
            name: station for part in parts for name, station in part.station_metadata.items()
        },
    )
