"""Parsed columns and timestamps, before they are put on a regular grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.data.station import Station
from stationcast.data.variable import Variable
from stationcast.io.timestamps import Timestamps
from stationcast.numerics.arrays import Array

# From an NWP run's initialization to its publication. Global models take 4 to 6 hours.
RUN_LATENCY_SECONDS = 8 * 3600


class Column(NamedTuple):
    """One variable's values and `Flag` codes, by row."""

    variable: Variable
    values: Array
    flags: Array | None
    periods: Array | None = None  # the seconds that each rain amount covers, or 0 if unstated
    parent_column: str = ""  # the rain column to whose reports these totals are added
    compass_convention: str = ""  # the inferred key of `COMPASS_CONVENTIONS`, if any

    def select_rows(self, row_indices: Array) -> Column:
        return self._replace(
            values=self.values[row_indices],
            flags=None if self.flags is None else self.flags[row_indices],
            periods=None if self.periods is None else self.periods[row_indices],
        )


@dataclass(frozen=True)
class Block:
    """Columns that share their rows. `station_indices` index `stations`, in which "" is unnamed."""

    source: str
    stations: tuple[str, ...]
    station_indices: Array
    timestamps: Timestamps
    columns: tuple[Column, ...] = ()
    station_metadata: tuple[Station, ...] = ()  # the locations and titles that the file states
    issue_times: Timestamps | None = None  # in guidance, when each row was issued
    nwp_sources: Array | None = None  # in guidance, each row's NWP model
    file_indices: Array | None = None  # as in `Table`

    @property
    def series_ids(self) -> Array:
        """For each row, an integer that identifies its station and its file."""
        if self.file_indices is None:
            return self.station_indices
        return self.file_indices * len(self.stations) + self.station_indices

    def select_rows(self, row_indices: Array) -> Block:
        used_indices, station_indices = np.unique(
            self.station_indices[row_indices], return_inverse=True
        )
        return replace(
            self,
            stations=tuple(self.stations[index] for index in used_indices),
            station_indices=station_indices,
            timestamps=self.timestamps.select_rows(row_indices),
            columns=tuple(column.select_rows(row_indices) for column in self.columns),
            issue_times=None
            if self.issue_times is None
            else self.issue_times.select_rows(row_indices),
            nwp_sources=None if self.nwp_sources is None else self.nwp_sources[row_indices],
            file_indices=None if self.file_indices is None else self.file_indices[row_indices],
        )

    def with_station_name(self, station: str) -> Block:
        """Return a copy of a single-station block with the station renamed."""
        station_metadata = tuple(
            replace(metadata, name=station) for metadata in self.station_metadata
        )
        return replace(self, stations=(station,), station_metadata=station_metadata)
