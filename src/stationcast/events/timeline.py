"""The input of event evaluation: a station's recent readings, followed by its sample paths."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from stationcast.data.grid import DAY
from stationcast.data.name_resolution import find_step_extreme
from stationcast.data.station import Station
from stationcast.data.station_clock import StationClock
from stationcast.data.variable import Variable
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array, compute_nanmean
from stationcast.utils.errors import InvalidOptionError

_LOOKBACK_DAYS = 2  # covers the start of any day or night in progress
_EXTREME_WINDOW_DAYS = 10


@dataclass(frozen=True)
class Timeline:
    """The values of some variables at one station, around one origin."""

    station: Station
    clock: StationClock
    row_indices: Array  # consecutive grid rows
    origin: int  # a grid row
    values: Mapping[int, Array]  # by variable index: path × row, NaN where unknown
    is_observed: bool = False  # whether the leads hold observations, whose gaps must stay missing
    is_filled: Array | None = None  # whether each row was imputed
    # Loads the timeline from a given grid row to the origin, with gaps imputed.
    history_loader: Callable[[int], Timeline] | None = None

    @property
    def first_lead_index(self) -> int:
        """The index in `row_indices` of the first row after the origin."""
        return self.origin + 1 - int(self.row_indices[0])


class TimelineBuilder:
    """Builds a forecast's timeline for each station and origin.

    `variables` are the forecast's, followed by any observed extremes within a step.
    `extreme_indices` maps a variable's index and "min" or "max" to the index of that extreme.
    Without `uses_local_time`, no clock is inferred, so an ambiguous one is not an error.
    """

    def __init__(self, forecast: ForecastArrays, uses_local_time: bool = False) -> None:
        self.clocks = [
            forecast.infer_clock(station_name) if uses_local_time else StationClock(forecast.grid)
            for station_name in forecast.stations
        ]
        self.forecast = forecast
        self.variables = list(forecast.variables)
        self.extreme_indices: dict[tuple[int, str], int] = {}
        observed_variables = forecast.recent[0].observations.variables if forecast.recent else ()
        for variable_index, variable in enumerate(
            forecast.variables if forecast.grid.is_subdaily else ()
        ):
            for statistic in ("min", "max"):
                if extreme := find_step_extreme(observed_variables, variable.name, statistic):
                    self.extreme_indices[variable_index, statistic] = len(self.variables)
                    self.variables.append(replace(extreme, unit=variable.unit))
        self._mean_indices = {extreme: mean for (mean, _), extreme in self.extreme_indices.items()}

    def _get_readings(self, station_index: int, variable: Variable, row_indices: Array) -> Array:
        station_name = self.forecast.stations[station_index]
        if recent := self.forecast.get_recent_observations(station_name):
            return recent.get_readings(station_name, variable, self.forecast.grid, row_indices)
        return np.full(len(row_indices), np.nan)

    def _estimate_extreme_offsets(
        self, station_index: int, origin: int, extreme_index: int
    ) -> Array:
        """Return, for each lead, the recent average of extreme minus mean at that time of day."""
        rows_per_day = self.forecast.grid.rows_per_day
        row_indices = np.arange(origin + 1 - _EXTREME_WINDOW_DAYS * rows_per_day, origin + 1)
        extremes, means = (
            self._get_readings(station_index, self.variables[variable_index], row_indices)
            for variable_index in (extreme_index, self._mean_indices[extreme_index])
        )
        offsets_by_time_of_day = compute_nanmean(
            (extremes - means).reshape(-1, rows_per_day), 0, default=0
        )
        return np.resize(offsets_by_time_of_day, self.forecast.horizon)

    def _build_timeline(
        self, station_index: int, origin: int, lead_values: Mapping[int, Array], include_past: bool
    ) -> Timeline:
        forecast = self.forecast
        station = forecast.get_station(forecast.stations[station_index])
        past_row_count = (
            _LOOKBACK_DAYS * DAY // forecast.grid.step
            if include_past and forecast.grid.is_subdaily
            else 0
        )
        row_indices = np.arange(origin + 1 - past_row_count, origin + 1 + forecast.horizon)
        values = dict(lead_values)
        for variable_index, paths in lead_values.items() if past_row_count else ():
            past_values = self._get_readings(
                station_index, self.variables[variable_index], row_indices[:past_row_count]
            )
            values[variable_index] = np.hstack(
                [np.broadcast_to(past_values, (len(paths), past_row_count)), paths]
            )
        return Timeline(station, self.clocks[station_index], row_indices, origin, values)

    def build_sampled(
        self,
        station_index: int,
        origin_index: int,
        variable_indices: Collection[int],
        include_past: bool,
    ) -> Timeline:
        """Build a timeline of sample paths, after the recent readings if `include_past`."""
        origin = int(self.forecast.origins[origin_index])
        sampled_indices = sorted(
            {
                self._mean_indices.get(variable_index, variable_index)
                for variable_index in variable_indices
            }
        )
        paths = dict(
            zip(
                sampled_indices,
                self.forecast.sample_origin_paths(station_index, origin_index, sampled_indices),
            )
        )
        for variable_index in self._mean_indices.keys() & variable_indices:
            paths[variable_index] = paths[
                self._mean_indices[variable_index]
            ] + self._estimate_extreme_offsets(station_index, origin, variable_index)
        timeline = self._build_timeline(station_index, origin, paths, include_past)
        return replace(timeline, history_loader=partial(self._build_history, timeline))

    def build_observed(
        self,
        station_index: int,
        origin_index: int,
        variable_indices: Collection[int],
        include_past: bool,
        observed: Array,
    ) -> Timeline:
        """Build a timeline with one path, from a backtest's `observed` values.

        `observed` is station × origin × lead × variable.
        """
        origin = int(self.forecast.origins[origin_index])
        row_indices = self.forecast.target_rows[origin_index]
        lead_values = {
            variable_index: self._get_readings(
                station_index, self.variables[variable_index], row_indices
            )
            if variable_index in self._mean_indices
            else observed[station_index, origin_index, :, variable_index]
            for variable_index in variable_indices
        }
        paths = {index: values[None] for index, values in lead_values.items()}
        timeline = self._build_timeline(station_index, origin, paths, include_past)
        return replace(timeline, is_observed=True)

    def _build_history(self, timeline: Timeline, first_row: int) -> Timeline:
        """Build the timeline from `first_row` to the origin, with gaps imputed."""
        station_name = timeline.station.name
        grid = self.forecast.grid
        recent = self.forecast.get_recent_observations(station_name)
        if recent is None or recent.full_history is None or not recent.full_history.variables:
            raise InvalidOptionError(
                "A total since a date needs the whole record, which a backtest and a forecast "
                "from partitions do not keep. Use a future period, such as 3d."
            )
        row_indices = np.arange(first_row, timeline.origin + 1)
        readings = {
            index: recent.get_filled_readings(
                station_name, self.variables[index], grid, row_indices
            )
            for index in timeline.values
        }
        return replace(
            timeline,
            row_indices=row_indices,
            values={index: values[None] for index, (values, _) in readings.items()},
            is_filled=np.any([is_filled for _, is_filled in readings.values()], axis=0),
        )
