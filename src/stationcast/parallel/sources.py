"""Station networks, held in memory or in partitions that each worker reads itself."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from stationcast.data.grid import Grid, StepsOrDuration, format_duration
from stationcast.data.observations import Observations, check_observations_type
from stationcast.data.reindex import (
    concat_stations,
    find_matching_variable,
    get_target_unit,
    merge_variable_lists,
    reindex_rows,
    reindex_variables,
)
from stationcast.data.resample import resample_hourly
from stationcast.data.station import Station, merge_station_metadata
from stationcast.data.variable import Variable
from stationcast.io.partitions import list_station_directories, read_partition
from stationcast.io.precipitation.decoding import decode_from_training_rows
from stationcast.io.reader import read_observations
from stationcast.io.station_locations import resolve_station_metadata
from stationcast.numerics.arrays import has_any_value
from stationcast.parallel.executor import Workers, convert_error_to_note
from stationcast.pipeline.config import prepare_daily_forecast
from stationcast.providers.geocoding import resolve_place_name
from stationcast.qc.notes import select_change_notes
from stationcast.units.conversion import undo_backfills
from stationcast.units.validation import enforce_units
from stationcast.utils.errors import MismatchError, make_error
from stationcast.utils.notes import Note, Option

SAMPLE_STATION_COUNT = 16


@dataclass(frozen=True)
class Partitioned:
    """A Parquet directory with a subdirectory, `station=NAME`, for each station.

    `fit`, `forecast`, `backtest` and `health` accept it in place of observations, and never read
    it as a whole.

    Parameters
    ----------
    folder : str or Path
        Every worker must see the directory at this path.
    start, end : str or timestamp, optional
        The first and last times to read.
    options : dict
        Keyword arguments for `read`.
    resamples_hourly : bool
        Whether steps shorter than an hour are resampled to hours.

    Examples
    --------
    >>> forecast = sc.forecast(sc.Partitioned("network"), jobs=4)  # doctest: +SKIP
    """

    folder: str | Path
    start: object = None
    end: object = None
    options: dict[str, Any] = field(default_factory=dict)
    resamples_hourly: bool = False

    def read_station(self, station: str, path: Path) -> Observations:
        observations = read_observations(read_partition(station, path), **self.options)
        observations = observations.select(start=self.start, end=self.end).rename_stations(
            [station]
        )
        return resample_hourly(observations) if self.resamples_hourly else observations


def _read_extent(source: Partitioned, partition: tuple[str, Path]) -> tuple[Grid, int]:
    """Return the grid of a (station, directory) `partition`, and the time of its first reading."""
    observations = source.read_station(*partition)
    first_row = int(has_any_value(observations.values, (0, 2)).argmax())
    return observations.grid, int(observations.grid.to_seconds(first_row))


def _collect_backfills(variable: Variable, parts: Sequence[Observations]) -> Variable:
    """Return `variable` with the backfills of its match in each part, in the reindexed unit."""
    sources = [
        part.variables[index]
        for part in parts
        if (index := find_matching_variable(variable, part.variables)) is not None
    ]
    converted = (source.with_unit(get_target_unit(source, variable)) for source in sources)
    backfills = tuple(backfill for source in converted for backfill in source.backfills)
    return replace(variable, backfills=backfills)


def _collect_notes(parts: Sequence[Observations]) -> tuple[Note, ...]:
    """Return the first part's general notes, then every part's change notes with its station."""
    first_change_notes = select_change_notes(parts[0].notes)
    return (
        *(note for note in parts[0].notes if note not in first_change_notes),
        *(
            Note(note.kind, f"{part.stations[0]}: {note.text}", note.advice, *note.options)
            for part in parts
            for note in select_change_notes(part.notes)
        ),
    )


def _join_partitions(
    source: Partitioned,
    directories: dict[str, Path],
    station_metadata: Sequence[Station],
    grid: Grid,
    variables: Sequence[Variable] | None = None,
    training_row_count: int | None = None,
) -> Observations:
    """Read the stations in `directories`, and reindex them to `grid` and `variables`.

    `variables` defaults to all the stations' variables. With `training_row_count`, the form
    of rain is inferred from that many rows of `grid` only.
    """
    parts = [source.read_station(station, path) for station, path in directories.items()]
    if training_row_count:
        training_end = grid.to_seconds(training_row_count - 1)
        names = [variable.name for variable in variables or ()]
        parts = [
            decode_from_training_rows(
                part, max(int(part.grid.find_rows(training_end)) + 1, 1), names
            )
            for part in parts
        ]
    if variables is None:
        variables = merge_variable_lists(part.variables for part in parts)[0]
    else:
        for part in parts:
            part.require_rain_form()
    variables = tuple(_collect_backfills(variable, parts) for variable in variables)
    first_part = replace(parts[0], notes=_collect_notes(parts))
    parts = [reindex_rows(reindex_variables(part, variables), grid) for part in parts]
    joined = concat_stations(parts)
    return replace(
        first_part,
        stations=joined.stations,
        station_metadata=merge_station_metadata(joined.station_metadata, station_metadata),
        variables=variables,
        grid=grid,
        values=joined.values,
        flags=joined.flags,
    )


def _load_partitions(
    join_partitions: Callable[[], Observations], training_row_count: int
) -> Observations:
    return enforce_units(undo_backfills(join_partitions(), training_row_count), training_row_count)


def _get_loaded_observations(observations: Observations) -> Observations:
    return observations


@dataclass(frozen=True)
class StationNetwork:
    """All the stations of a request, on a common grid.

    With a partitioned `source`, `observations` holds only the first `SAMPLE_STATION_COUNT`.
    """

    observations: Observations
    start_times: dict[str, int]  # each station's first reading, in seconds on the grid's clock
    read_failures: dict[str, Note] = field(default_factory=dict)
    source: Partitioned | None = None
    directories: dict[str, Path] = field(default_factory=dict)
    station_metadata: dict[str, Station] = field(default_factory=dict)  # given by the user
    training_row_count: int | None = None  # the rows from which units may be inferred; default: all

    @property
    def stations(self) -> tuple[str, ...]:
        return (*self.start_times, *self.read_failures)

    def attach_station_metadata(self, observations: Observations) -> Observations:
        """Return `observations` with the metadata of all stations, loaded or not."""
        return replace(
            observations,
            station_metadata=merge_station_metadata(
                observations.station_metadata, self.station_metadata.values()
            ),
        )

    def make_loader(self, stations: Sequence[str]) -> Callable[[], Observations]:
        """Return a picklable function that a worker calls for the observations of `stations`."""
        if self.source is None:
            return partial(_get_loaded_observations, self.observations.select(stations))
        training_row_count = self.training_row_count or self.observations.grid.length
        join_partitions = partial(
            _join_partitions,
            self.source,
            {name: self.directories[name] for name in stations},
            [self.station_metadata[name] for name in stations if name in self.station_metadata],
            self.observations.grid,
            self.observations.variables,
            training_row_count,
        )
        return partial(_load_partitions, join_partitions, training_row_count)


def _scan_partitions(source: Partitioned, workers: Workers) -> StationNetwork:
    """Read every station once, to find the grid that spans them all."""
    directories = list_station_directories(Path(source.folder).expanduser().resolve())
    # Locations are resolved here, and not by every worker. Their zones do not set the clock.
    options = dict(source.options)
    location = resolve_place_name(options.pop("at", None))[0]
    metadata = merge_station_metadata(
        {}, resolve_station_metadata(list(directories), location, options.pop("sites", None))
    )
    source = replace(source, options=options)
    grids = {}
    start_times = {}
    failures = {}
    extents = workers.map_tasks(partial(_read_extent, source), list(directories.items()))
    for name, extent in zip(directories, extents):
        if isinstance(extent, Exception):
            failures[name] = convert_error_to_note(extent)
        else:
            grids[name], start_times[name] = extent
    if not grids:
        raise make_error(next(iter(failures.values())))
    grid = max(grids.values(), key=lambda station_grid: station_grid.length)
    for name, station_grid in list(grids.items()):
        has_other_clock = grid.is_subdaily and station_grid.utc_offset != grid.utc_offset
        if (station_grid.step != grid.step or has_other_clock) and station_grid.length > 2:
            cause = (
                "Its step or time zone differs from that of the other stations, whose step is "
                f"{format_duration(grid.step)}."
            )
            failures[name] = Note(
                MismatchError.kind, cause, "Give {} or {}.", Option("step"), Option("timezone")
            )
            del grids[name], start_times[name]
    end_times = [
        station_grid.to_seconds(np.array([0, station_grid.length - 1]))
        for station_grid in grids.values()
    ]
    end_rows = grid.find_rows(np.array(end_times))
    grid = grid.slice_rows(end_rows.min(), end_rows.max() + 1)
    sample = {name: directories[name] for name in list(grids)[:SAMPLE_STATION_COUNT]}
    sample_metadata = [metadata[name] for name in sample if name in metadata]
    observations = _join_partitions(source, sample, sample_metadata, grid)
    return StationNetwork(observations, start_times, failures, source, directories, metadata)


def to_station_network(
    observations: Observations | Partitioned | StationNetwork, workers: Workers
) -> StationNetwork:
    if isinstance(observations, StationNetwork):
        return observations
    if isinstance(observations, Partitioned):
        return _scan_partitions(observations, workers)
    check_observations_type(observations)
    grid = observations.grid
    is_observed = has_any_value(observations.values, 2)
    first_rows = np.where(is_observed.any(axis=1), is_observed.argmax(axis=1), grid.length)
    start_times = grid.to_seconds(first_rows).tolist()
    return StationNetwork(observations, dict(zip(observations.stations, start_times)))


def prepare_daily_network(
    network: StationNetwork, horizon: StepsOrDuration | None, workers: Workers
) -> tuple[StationNetwork, StepsOrDuration | None]:
    """Apply `prepare_daily_forecast` to `network`, rescanning partitions if the step changes."""
    observations, horizon = prepare_daily_forecast(network.observations, horizon)
    if observations.grid.step == network.observations.grid.step:
        return network, horizon
    if network.source:
        options = network.source.options | {"sites": list(network.station_metadata.values())}
        source = replace(network.source, resamples_hourly=True, options=options)
        return _scan_partitions(source, workers), horizon
    return to_station_network(observations, workers), horizon
