"""Observations with each quality control flag and each imputed value."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from stationcast.data.aggregation import find_group_starts
from stationcast.data.flags import (
    FLAG_DESCRIPTIONS,
    Flag,
    is_changed,
    is_removed,
    is_suspect,
)
from stationcast.data.name_resolution import resolve_name_indices, resolve_variable_indices
from stationcast.data.observations import Observations, check_observations_type
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.qc.imputation import (
    FILL_LABELS,
    FILL_METHODS,
    compute_neighbour_anomalies,
    constrain_filled_values,
    fill_gaps,
)
from stationcast.qc.quality_control import QualityControl
from stationcast.qc.variable_selection import select_usable_variables
from stationcast.utils.display import DisplayMixin, NameSelection
from stationcast.utils.errors import find_name_index
from stationcast.utils.progress import log_progress
from stationcast.utils.threads import limit_threads, map_in_threads

_FLAG_LABELS = [
    ", ".join(filter(None, (description, fill)))
    for description in FLAG_DESCRIPTIONS.values()
    for fill in FILL_LABELS
]
_LABEL_INDEX_BY_FLAG = np.zeros(max(FLAG_DESCRIPTIONS) + 1, np.int16)
_LABEL_INDEX_BY_FLAG[list(FLAG_DESCRIPTIONS)] = len(FILL_LABELS) * np.arange(len(FLAG_DESCRIPTIONS))


@dataclass(frozen=True, eq=False, repr=False)
class Cleaned(DisplayMixin):
    """The result of `clean`.

    Attributes
    ----------
    observed : Observations
        The readings as they were decoded.
    values, flags, fill_codes : ndarray
        Station × time × variable: the value after checks and imputation, its `Flag`, and its index
        in `FILL_LABELS`.
    """

    observed: Observations
    values: Array
    flags: Array
    fill_codes: Array

    @property
    def checked(self) -> Observations:
        """The observations without removed or imputed values, which is safe to score against."""
        return replace(
            self.observed,
            values=np.where(self.fill_codes > 0, np.nan, self.values),
            flags=self.flags,
        )

    @property
    def coverage_mask(self) -> Array:
        """Station × time × variable: each station's own variables, over its observed period."""
        is_observed = ~np.isnan(self.observed.values)
        is_active = has_any_value(self.observed.values, 2)
        has_started = np.logical_or.accumulate(is_active, axis=1)
        has_later_reading = np.logical_or.accumulate(is_active[:, ::-1], axis=1)[:, ::-1]
        is_in_period = (
            has_started & has_later_reading if len(is_observed) > 1 else np.ones_like(is_active)
        )
        return is_in_period[:, :, None] & is_observed.any(axis=1, keepdims=True)

    def to_frame(self, changes_only: bool = False) -> pd.DataFrame:
        """Return the clean table, with one row for each station, time and variable.

        Parameters
        ----------
        changes_only : bool
            Return only the readings that are suspect, changed or removed.

        Returns
        -------
        pandas.DataFrame
            The columns are station, time, variable, unit, observed, value and flag.

        Examples
        --------
        >>> sc.clean(sc.sample()).to_frame(changes_only=True)
        """
        return self._build_frame(
            is_suspect(self.flags) | is_changed(self.flags) if changes_only else self.coverage_mask
        )

    def _build_frame(self, mask: Array) -> pd.DataFrame:
        observations = self.observed
        cells = np.flatnonzero(mask)
        station_indices, row_indices, variable_indices = np.unravel_index(cells, self.values.shape)
        unit_codes, unit_names = pd.factorize(
            np.array([variable.unit for variable in observations.variables], object)
        )
        label_indices = (
            _LABEL_INDEX_BY_FLAG[self.flags.ravel()[cells]] + self.fill_codes.ravel()[cells]
        )
        return pd.DataFrame(
            {
                "station": pd.Categorical.from_codes(station_indices, observations.stations),
                "time": observations.grid.to_timestamps()[row_indices],
                "variable": pd.Categorical.from_codes(variable_indices, observations.names),
                "unit": pd.Categorical.from_codes(unit_codes[variable_indices], unit_names),
                "observed": observations.values.ravel()[cells],
                "value": self.values.ravel()[cells],
                "flag": pd.Categorical.from_codes(label_indices, _FLAG_LABELS),
            },
            copy=False,
        )

    def list_removed_readings(self) -> pd.DataFrame:
        """Return the rows of `to_frame` whose readings were removed."""
        return self._build_frame(is_removed(self.flags))

    def list_changed_readings(self) -> pd.DataFrame:
        """Return the rows of `to_frame` whose readings were removed or altered."""
        return self._build_frame(is_changed(self.flags))

    def list_flagged_periods(self, station_index: int) -> pd.DataFrame:
        """Return one station's runs of gaps and of suspect or changed readings, by start time."""
        observations = self.observed
        flags = self.flags[station_index]
        is_flagged = is_suspect(flags) | is_changed(flags)
        is_gap = np.isnan(observations.values[station_index]) & (flags != Flag.CALM) & ~is_flagged
        cell_flags = np.where(is_flagged, flags, np.where(is_gap, Flag.MISSING, Flag.OK)).T
        cell_flags = np.where(self.coverage_mask[station_index].T, cell_flags, Flag.OK).ravel()
        row_count = observations.grid.length
        starts = find_group_starts(cell_flags, np.arange(len(cell_flags)) // row_count)
        run_lengths = np.diff(starts, append=len(cell_flags))
        is_listed = cell_flags[starts] != Flag.OK
        variable_indices, first_rows = np.divmod(starts[is_listed], row_count)
        run_lengths = run_lengths[is_listed]
        run_flags = cell_flags[starts[is_listed]]
        table = pd.DataFrame(
            {
                "variable": np.array(observations.names, object)[variable_indices],
                "from": observations.grid.to_timestamps(first_rows),
                "to": observations.grid.to_timestamps(first_rows + run_lengths - 1),
                "steps": run_lengths,
                "reason": pd.Series(run_flags).map(FLAG_DESCRIPTIONS),
                "observed": observations.values[station_index, first_rows, variable_indices],
                "value": self.values[station_index, first_rows, variable_indices],
                "is_gap": run_flags == Flag.MISSING,
                "is_changed": is_changed(run_flags),
            }
        )
        return table.sort_values("from", kind="stable", ignore_index=True)

    def summary(self, by: str = "variable") -> pd.DataFrame:
        """Count the readings, and the missing, suspect, removed and filled values.

        Parameters
        ----------
        by : {"variable", "station"}
            What each row of the table stands for.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> sc.clean(sc.sample()).summary()
        """
        observations = self.observed
        is_covered = self.coverage_mask
        is_gap = np.isnan(observations.values)
        counts = {
            "readings": ~is_gap,
            "missing": is_gap & is_covered & (self.flags != Flag.CALM),
            "suspect": is_suspect(self.flags),
            "removed": is_removed(self.flags),
            "filled": (self.fill_codes > 0) & is_covered,
        }
        # For a table as narrow as this, `einsum` adds up the columns faster than `sum`.
        counts = {
            name: np.einsum("stv->sv", cells.view("u1"), dtype="u4").astype(int)
            for name, cells in counts.items()
        }
        if find_name_index(by, ("variable", "station"), "grouping"):
            totals = {name: cells.sum(axis=1) for name, cells in counts.items()}
            table = pd.DataFrame({"station": observations.stations} | totals)
            return table.sort_values(["removed", "suspect"], ascending=False, ignore_index=True)
        descriptions = {
            "variable": observations.names,
            "taken_as": [variable.format_description() for variable in observations.variables],
        }
        return pd.DataFrame(
            descriptions | {name: cells.sum(axis=0) for name, cells in counts.items()}
        )

    def _build_overview_table(self) -> pd.DataFrame:
        return self.summary()

    def __repr__(self) -> str:
        return f"<Cleaned {self.observed.describe()}>"


def _stack_arrays(arrays: list[Array]) -> Array:
    return arrays[0][None] if len(arrays) == 1 else np.stack(arrays)


def clean(
    observations: Observations,
    *,
    stations: NameSelection = None,
    variables: NameSelection = None,
    fill: str = "auto",
    remove_suspect: bool = False,
) -> Cleaned:
    """Check each reading against the rows before and after it, and impute the gaps.

    Parameters
    ----------
    observations : Observations
    stations, variables : str or sequence of str, optional
        What to return, by default everything. The rest still serves as evidence.
    fill : {"auto", "interpolate", "regress", "linear", "none"}
        The imputation method.
    remove_suspect : bool
        Remove suspect readings too, which are otherwise flagged and kept.

    Returns
    -------
    Cleaned
        Its arrays are station × time × variable.

    Examples
    --------
    >>> sc.clean(sc.read("station.csv"), fill="interpolate").to_frame()
    """
    check_observations_type(observations)
    fill = FILL_METHODS[find_name_index(fill, FILL_METHODS, "filling method")]
    observations = select_usable_variables(observations)
    station_indices = resolve_name_indices(stations, observations.stations, "station")
    variable_indices = resolve_variable_indices(variables, observations.variables)
    log_progress("Checking the readings")
    with limit_threads(None):
        quality_control = QualityControl.fit(observations, remove_suspect)
        results = quality_control.apply_noncausal(observations)
        neighbour_anomalies = {}
        if len(observations.stations) > 1 and fill in ("auto", "regress"):
            channel_variables = quality_control.stations[0].transformer.variable_indices
            anomalies = [
                np.where(np.isnan(result.values[:, channel_variables]), np.nan, result.anomalies)
                for result in results
            ]
            neighbour_anomalies = dict(
                zip(
                    station_indices,
                    compute_neighbour_anomalies(np.stack(anomalies, dtype="f4"), station_indices),
                )
            )

        def fill_station(station_index: int) -> Array:
            log_progress(f"Filling {observations.stations[station_index]}")
            result = results[station_index]
            checks = quality_control.stations[station_index]
            fill_codes = np.zeros(result.values.shape, np.uint8)
            active_rows = np.flatnonzero(has_any_value(observations.values[station_index], 1))
            if fill == "none" or not len(active_rows):
                return fill_codes
            rows = slice(active_rows[0], active_rows[-1] + 1)
            fill_codes[rows] = fill_gaps(
                observations.variables,
                result.values[rows],
                result.anomalies[rows],
                neighbour_anomalies[station_index][rows] if neighbour_anomalies else None,
                checks.transformer,
                observations.grid.slice_rows(rows.start, rows.stop),
                fill,
            )
            constrain_filled_values(
                observations.variables,
                result.values,
                fill_codes,
                observations.values[station_index],
                result.flags,
                checks,
            )
            return fill_codes

        fill_codes = map_in_threads(fill_station, station_indices)
    arrays = [
        _stack_arrays([results[station_index].values for station_index in station_indices]),
        _stack_arrays([results[station_index].flags for station_index in station_indices]),
        _stack_arrays(fill_codes),
    ]
    if variable_indices != list(range(len(observations.variables))):
        arrays = [array.take(variable_indices, axis=2) for array in arrays]
    return Cleaned(observations.select_indices(station_indices, variable_indices), *arrays)
