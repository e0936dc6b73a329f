"""Causal detection of NWP runs that are in another unit or filled with zeros."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.nwp.runs import Runs
from stationcast.units.candidates import UNIT_CANDIDATES
from stationcast.units.inference import assume_unit, infer_unit_from_range
from stationcast.units.nwp import infer_run_scales
from stationcast.utils.notes import Note

_VALIDATED_KINDS = ("temperature", "dew_point", "pressure", "humidity")
_REFERENCE_SECONDS = 3 * DAY
_MIN_ZERO_COUNT = 4  # a temperature may be exactly 0 now and then, but not throughout a run


def _compute_station_means(observations: Observations, column: Variable, times: Array) -> Array:
    """Return the station's mean over the days before each of `times`, in °C, or else NaN.

    Pressure and humidity get none: a model's may validly be far from the station's.
    """
    matches = [
        variable
        for variable in observations.variables
        if variable.kind == column.kind and units.get_dimension(variable.unit) == "temperature"
    ]
    if not matches:
        return np.full(len(times), np.nan)
    variable = min(
        matches,
        key=lambda match: (bool(match.exclusion_reason), match.statistic != column.statistic),
    )
    values = observations.get_accepted_values(observations.names.index(variable.name))[0]
    rows = np.flatnonzero(
        (values >= variable.plausible_range[0]) & (values <= variable.plausible_range[1])
    )
    sums = np.r_[0, units.convert_values(values[rows], variable.unit, "°C").cumsum()]
    starts, stops = rows.searchsorted(
        observations.grid.find_rows(times - np.array([[_REFERENCE_SECONDS], [0]]))
    )
    return (sums[stops] - sums[starts]) / np.where(stops > starts, stops - starts, np.nan)


def _validate_column(
    column: Variable, values: Array, runs: Runs, observations: Observations
) -> tuple[Array, Array, Array]:
    """Return `values` in the metric unit, and which runs were converted and which discarded."""
    available_times, run_indices = np.unique(runs.available_times, return_inverse=True)
    is_known = ~np.isnan(values)
    first_valid = np.full(len(available_times), np.inf)
    np.minimum.at(first_valid, run_indices[is_known], runs.valid_times[is_known])
    is_early = is_known & (runs.valid_times < first_valid[run_indices] + DAY)
    early_counts = np.bincount(run_indices, is_early)
    early_sums = np.bincount(run_indices, np.where(is_early, values, 0))
    run_means = early_sums / np.where(early_counts, early_counts, np.nan)
    is_all_zero = np.bincount(run_indices, np.abs(fill_nan_with_zero(values))) == 0
    is_all_zero &= np.bincount(run_indices, is_known) >= _MIN_ZERO_COUNT
    run_means[is_all_zero] = np.nan

    station_means = _compute_station_means(observations, column, available_times)
    expected, actual = infer_run_scales(column, run_means, station_means)
    is_discarded = is_all_zero | (actual < 0)
    conversions = np.array([scale[1:] for scale in UNIT_CANDIDATES[column.kind].scales])
    factors, shifts = conversions[actual[run_indices]].T
    metric_values = np.where(is_discarded[run_indices], np.nan, values * factors + shifts)
    return metric_values, (actual != expected) & ~is_discarded, is_discarded


def validate_runs(runs: Runs, observations: Observations) -> tuple[Runs, list[Note]]:
    """Convert or discard the impossible runs for the one station in `observations`.

    A run that loses a column also loses its zeros in the others, since those are gaps too.
    """
    values = runs.values.copy()
    columns = list(runs.columns)
    notes = []
    run_indices = np.unique(runs.available_times, return_inverse=True)[1]
    for index, column in enumerate(runs.columns if len(values) else ()):
        if column.kind in _VALIDATED_KINDS and (column.has_convertible_unit or not column.unit):
            values[:, index], is_converted, is_discarded = _validate_column(
                column, values[:, index], runs, observations
            )
            values[is_discarded[run_indices, None] & (runs.values == 0)] = np.nan
            columns[index] = replace(column, unit=column.traits.metric, is_unit_assumed=False)
            for mask, outcome in ((is_converted, "converted"), (is_discarded, "dropped")):
                if mask.any():
                    text = (
                        f"Guidance for {column.name}: {mask.sum():,} run(s) are physically "
                        f"impossible in its unit, and were {outcome}."
                    )
                    notes.append(Note("guidance_repaired", text))
        elif not column.unit and column.kind in ("cloud", "wind_direction", "precipitation"):
            first_values = values[run_indices == 0, index]
            unit = infer_unit_from_range(column.kind, first_values[~np.isnan(first_values)])
            columns[index] = assume_unit(column, unit)
        low, high = columns[index].plausible_range
        values[(values[:, index] < low) | (values[:, index] > high), index] = np.nan
    return replace(runs, columns=tuple(columns), values=values), notes
