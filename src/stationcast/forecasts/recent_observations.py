"""The observations that precede a forecast's origins."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stationcast.data import units
from stationcast.data.grid import Grid
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.preprocessing.standardization import AnomalyTransformer
from stationcast.qc.cleaning import Cleaned, clean


def _reindex_rows(values: Array, source_grid: Grid, grid: Grid, row_indices: Array) -> Array:
    """Take `values`, on `source_grid`, at `row_indices` of `grid`. Rows outside it are NaN.

    The two grids have the same step.
    """
    row_indices = row_indices + source_grid.find_rows(grid.start)
    return np.where(
        (row_indices >= 0) & (row_indices < source_grid.length),
        values.take(row_indices, mode="clip"),
        np.nan,
    )


@dataclass(frozen=True)
class RecentObservations:
    """Quality-controlled observations of some stations: the latest rows, or all in a backtest."""

    observations: Observations  # with level shifts removed, so at each sensor's initial level
    offsets: Array  # station × row × variable: added to restore the level shifts
    # By station. Each holds the climatology, if a whole year was observed.
    transformers: tuple[AnomalyTransformer | None, ...] = ()
    full_history: Observations | None = None  # every row up to the origin, before quality control

    def get_readings(
        self, station: str, variable: Variable, grid: Grid, row_indices: Array
    ) -> Array:
        """Return the readings at `row_indices` of `grid`, in the unit of `variable`."""
        observations = self.observations
        station_index = observations.stations.index(station)
        variable_index = observations.names.index(variable.name)
        values, offsets = (
            _reindex_rows(
                array[station_index, :, variable_index], observations.grid, grid, row_indices
            )
            for array in (observations.values, self.offsets)
        )
        return units.convert_values(
            values + offsets, observations.variables[variable_index].unit, variable.unit
        )

    @cached_property
    def _cleaned(self) -> Cleaned:
        assert self.full_history is not None
        return clean(self.full_history)

    def get_filled_readings(
        self, station: str, variable: Variable, grid: Grid, row_indices: Array
    ) -> tuple[Array, Array]:
        """Return readings from the full history with gaps imputed, and a mask of the imputed."""
        observations = self._cleaned.observed
        if variable.name not in observations.names:  # the station has no such sensor
            return np.full(len(row_indices), np.nan), np.zeros(len(row_indices), bool)
        station_index = observations.stations.index(station)
        variable_index = observations.names.index(variable.name)
        values, fill_codes = (
            _reindex_rows(
                array[station_index, :, variable_index], observations.grid, grid, row_indices
            )
            for array in (self._cleaned.values, self._cleaned.fill_codes)
        )
        return units.convert_values(
            values, observations.variables[variable_index].unit, variable.unit
        ), fill_codes > 0

    def compute_climatology(self, station: str, variable: Variable, phases: Array) -> Array | None:
        """Return the climatological mean at `phases`, or None, as for rain and directions."""
        station_index = self.observations.stations.index(station)
        variable_index = self.observations.names.index(variable.name)
        transformer = self.transformers[station_index] if self.transformers else None
        if transformer is None or transformer.transform_types[variable_index] not in (
            "smooth",
            "solar",
        ):
            return None
        climatology = (
            transformer.invert_standardization(variable_index, np.zeros((len(phases), 1)), phases)
            + self.offsets[station_index, -1, variable_index]
        )
        return units.convert_values(
            climatology, self.observations.variables[variable_index].unit, variable.unit
        ).clip(*variable.bounds)
