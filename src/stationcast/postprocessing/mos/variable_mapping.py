"""The mapping of NWP columns to target variables, with unmatched columns as covariates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.data import units
from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, compute_nanmean
from stationcast.nwp.asof_join import get_resampled_columns, join_as_of
from stationcast.nwp.runs import Guidance, Runs
from stationcast.nwp.variable_matching import (
    find_matching_column,
    find_spread_column,
    is_flux_for_energy,
    split_column_name,
)

MAX_COVARIATE_COUNT = 24
_SPEED_UNITS = ("m/s", "km/h", "mph", "kn")


class ColumnMatch(NamedTuple):
    """An NWP column, and the linear conversion to its variable's unit."""

    source: str
    variable: str
    column: str
    factor: float
    offset: float


class NwpValues(NamedTuple):
    """NWP values at one station. The leading axes are source, then those of the row indices."""

    values: Array  # … × variable, in the variables' own units
    ensemble_stds: Array  # … × variable, over an ensemble's members
    covariates: Array  # … × covariate, averaged over the sources and without that axis
    availability_times: Array


def _list_covariate_names(column: Variable, source: str) -> list[str]:
    name = " ".join(split_column_name(column, source))
    return [f"{name} east", f"{name} north"] if column.is_circular else [name]


def _compute_covariate_values(column: Variable, values: Array) -> list[Array]:
    if column.is_circular:
        return [np.sin(np.radians(values)), np.cos(np.radians(values))]
    if column.has_convertible_unit:
        values = units.convert_values(values, column.unit, column.traits.metric)
    return [np.cbrt(values) if column.is_intermittent else values]


def _infer_unit_conversion(
    variable: Variable, column: Variable, runs: Runs, observations: Observations
) -> tuple[float, float]:
    """Return the factor and offset that convert `column` to the unit of `variable`."""
    if is_flux_for_energy(variable, column):
        return observations.grid.step / 3600 * units.get_conversion("Wh/m²", variable.unit)[0], 0.0
    if variable.unit and column.unit and units.is_convertible(column.unit, variable.unit):
        return units.get_conversion(column.unit, variable.unit)
    if units.get_dimension(variable.traits.metric) != "speed" or column not in runs.columns:
        return 1.0, 0.0
    # One of the two units is unknown, so choose the factor that best matches the means.
    observed_mean = compute_nanmean(
        observations.values[..., observations.names.index(variable.name)]
    )
    nwp_mean = compute_nanmean(runs.values[:, runs.columns.index(column)])
    factors = [
        units.get_conversion(column.unit or unit, variable.unit or unit)[0] for unit in _SPEED_UNITS
    ]
    return min(
        factors, key=lambda factor: abs(np.log((factor * nwp_mean + 1e-9) / (observed_mean + 1e-9)))
    ), 0.0


@dataclass(frozen=True)
class VariableMapping:
    """`sources` and `covariate_names` give the order of the corresponding array axes."""

    sources: tuple[str, ...]
    matches: tuple[ColumnMatch, ...]
    covariate_names: tuple[str, ...]

    @classmethod
    def from_guidance(
        cls, guidance: Guidance, observations: Observations, targets: Sequence[Variable]
    ) -> VariableMapping:
        mapping = cls((), (), ()).extend_from_guidance(guidance, observations, targets)
        covariate_names: dict[str, None] = {}
        for runs in (runs for station_runs in guidance.past.values() for runs in station_runs):
            matched_names = {
                match.column for match in mapping.matches if match.source == runs.source
            }
            for column in get_resampled_columns(runs, observations.grid):
                if column.name not in matched_names:
                    covariate_names |= dict.fromkeys(_list_covariate_names(column, runs.source))
        return cls(mapping.sources, mapping.matches, tuple(covariate_names)[:MAX_COVARIATE_COUNT])

    def extend_from_guidance(
        self, guidance: Guidance, observations: Observations, targets: Sequence[Variable]
    ) -> VariableMapping:
        """Add the new sources and columns of `guidance`, and apply the user's explicit matches."""
        matches = {(match.source, match.variable): match for match in self.matches}
        runs_by_source = {
            runs.source: runs
            for runs_by_station in (guidance.live, guidance.past)
            for station_runs in runs_by_station.values()
            for runs in station_runs
        }
        for source, runs in runs_by_source.items():
            columns = get_resampled_columns(runs, observations.grid)
            for variable in targets:
                existing_match = matches.get((source, variable.name))
                is_user_choice = variable.name in guidance.matches
                if existing_match and not is_user_choice:
                    continue
                column = find_matching_column(variable, columns, source, guidance.matches)
                if column and not (existing_match and existing_match.column == column.name):
                    conversion = _infer_unit_conversion(variable, column, runs, observations)
                    matches[source, variable.name] = ColumnMatch(
                        source, variable.name, column.name, *conversion
                    )
        sources = tuple(dict.fromkeys([*self.sources, *guidance.sources]))
        return VariableMapping(sources, tuple(matches.values()), self.covariate_names)

    def select_values(
        self,
        runs: Sequence[Runs],
        grid: Grid,
        targets: Sequence[Variable],
        row_indices: Array,
        cutoff_times: Array,
    ) -> NwpValues:
        """Return one station's values at `row_indices`, from `runs` available by `cutoff_times`."""
        target_names = [variable.name for variable in targets]
        values, ensemble_stds = np.full(
            (2, len(self.sources), *row_indices.shape, len(targets)), np.nan, "f4"
        )
        covariates = np.full(
            (len(self.sources), *row_indices.shape, len(self.covariate_names)), np.nan, "f4"
        )
        availability_times = np.full(values.shape[:-1], np.nan)
        for source_runs in runs:
            source_index = self.sources.index(source_runs.source)
            columns = get_resampled_columns(source_runs, grid)
            joined, availability_times[source_index] = join_as_of(
                source_runs, grid, targets, row_indices, cutoff_times
            )
            column_indices = {
                column.name: column_index for column_index, column in enumerate(columns)
            }
            for match in self.matches:
                if match.source == source_runs.source and match.column in column_indices:
                    variable_index = target_names.index(match.variable)
                    column_index = column_indices[match.column]
                    values[source_index, ..., variable_index] = (
                        joined[..., column_index] * match.factor + match.offset
                    )
                    if spread_column := find_spread_column(columns[column_index], columns):
                        ensemble_stds[source_index, ..., variable_index] = (
                            joined[..., column_indices[spread_column.name]] * match.factor
                        )
            for column_index, column in enumerate(columns):
                covariate_names = [
                    name
                    for name in _list_covariate_names(column, source_runs.source)
                    if name in self.covariate_names
                ]
                for name, covariate_values in zip(
                    covariate_names,
                    _compute_covariate_values(column, joined[..., column_index])
                    if covariate_names
                    else (),
                ):
                    covariates[source_index, ..., self.covariate_names.index(name)] = (
                        covariate_values
                    )
        return NwpValues(
            values, ensemble_stds, compute_nanmean(covariates, 0).astype("f4"), availability_times
        )


def compute_run_age_days(nwp_values: NwpValues, grid: Grid, row_indices: Array) -> Array:
    """Return the days from each run's availability to the target time, as source × … arrays."""
    return (
        np.maximum(
            grid.to_seconds(row_indices)
            + (0 if grid.is_subdaily else DAY / 2)
            - nwp_values.availability_times,
            0,
        )
        / DAY
    )


def average_sources(targets: Sequence[Variable], values: Array) -> Array:
    """Average `values` over axis 0, with a circular mean for directions."""
    mean = compute_nanmean(values, 0)
    for variable_index in np.flatnonzero([variable.is_circular for variable in targets]):
        east, north = (
            compute_nanmean(component(np.radians(values[..., variable_index])), 0)
            for component in (np.sin, np.cos)
        )
        mean[..., variable_index] = np.degrees(np.arctan2(east, north)) % 360
    return mean
