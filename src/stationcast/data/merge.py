"""Merging of new, late and corrected rows into existing observations."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.interval_binning import has_unknown_timing
from stationcast.data.observations import Observations
from stationcast.data.rain_merge import join_rain_steps
from stationcast.data.rain_reports import is_rain
from stationcast.data.reindex import reindex_rows, reindex_stations
from stationcast.numerics.arrays import Array
from stationcast.utils.append_buffer import extend_time_axis

_RELATIVE_TOLERANCE = 1e-9  # a smaller difference is rounding, and not a revision


def overlay_observations(
    base: Observations, overlay: Observations, *, copies_gaps: bool
) -> Observations:
    """Write the variables of `overlay` over a copy of `base`, on a grid that spans both.

    With `copies_gaps`, a gap in `overlay` also erases the value in `base`.
    """
    offset = int(base.grid.find_rows(overlay.grid.start))
    start = min(offset, 0)
    stop = max(offset + overlay.grid.length, base.grid.length)
    result = reindex_rows(base, base.grid.slice_rows(start, stop))
    rows = slice(offset - start, offset - start + overlay.grid.length)
    for index, name in enumerate(overlay.names):
        cells = np.s_[:, rows, base.names.index(name)]
        is_written = copies_gaps | ~np.isnan(overlay.values[..., index])
        np.copyto(result.values[cells], overlay.values[..., index], where=is_written)
        np.copyto(result.flags[cells], overlay.flags[..., index], where=is_written)
    return replace(base, grid=result.grid, values=result.values, flags=result.flags)


def _find_revised_cells(observations: Observations, update: Observations, rows: slice) -> Array:
    """Return the mask of the cells of `update` that replace those in `rows` of `observations`."""
    values = observations.values[:, rows]
    flags = observations.flags[:, rows]
    is_close = np.abs(values - update.values) <= _RELATIVE_TOLERANCE * np.abs(update.values)
    is_unchanged = is_close & (flags == update.flags)
    # A partial step, at the edge of a file, does not replace a complete or a larger one.
    is_more_complete = ~np.isnan(values) & ((flags < Flag.PARTIAL) | (values > update.values))
    is_ignored = (update.flags >= Flag.PARTIAL) & is_more_complete
    return np.asarray(~np.isnan(update.values) & ~is_unchanged & ~is_ignored)


def _find_multistep_rain_series(
    observations: Observations, update: Observations, offset: int
) -> list[tuple[int, int]]:
    """Return the (station, variable) indices of the rain that cannot be merged cell by cell."""
    pairs = []
    for index, variable in enumerate(observations.variables):
        if is_rain(variable):
            is_multistep = has_unknown_timing(update.flags[..., index]).any(axis=1)
            is_multistep |= has_unknown_timing(observations.flags[:, offset:, index]).any(axis=1)
            pairs += [(station, index) for station in np.flatnonzero(is_multistep).tolist()]
    return pairs


def _is_rain_revised(
    old_values: Array, old_flags: Array, new_values: Array, new_flags: Array
) -> bool:
    """Return whether the accepted values differ in the rows that the old series has."""
    before = np.where(old_flags < FIRST_REMOVED, old_values, np.nan)
    after = np.where(new_flags < FIRST_REMOVED, new_values, np.nan)[: len(before)]
    return not np.allclose(before, after, rtol=_RELATIVE_TOLERANCE, atol=0, equal_nan=True)


def merge_update(observations: Observations, update: Observations) -> tuple[Observations, bool]:
    """Merge `update` into `observations`. A gap in `update` never erases a reading.

    Appending takes time proportional to the new rows, since the result shares the existing rows
    with `observations`. Revising an existing row copies the arrays.

    Parameters
    ----------
    observations : Observations
    update : Observations
        With the step, clock and variables of `observations`. Other stations, and rows before the
        first of `observations`, are ignored.

    Returns
    -------
    merged : Observations
    is_revised : bool
        Whether any existing row changed.
    """
    update = reindex_stations(update, observations.stations)
    offset = int(observations.grid.find_rows(update.grid.start))
    if offset < 0:
        update = update.cut(min(-offset, update.grid.length), update.grid.length)
        offset = 0
    old_length = observations.grid.length
    new_length = max(old_length, offset + update.grid.length)
    values, flags = observations.values, observations.flags
    is_revised = False
    rain_series = _find_multistep_rain_series(observations, update, offset)

    if overlap_count := min(max(old_length - offset, 0), update.grid.length):
        rows = slice(offset, offset + overlap_count)
        overlap = update.cut(0, overlap_count)
        revised_mask = _find_revised_cells(observations, overlap, rows)
        for station_index, variable_index in rain_series:
            revised_mask[station_index, :, variable_index] = False
        if is_revised := bool(revised_mask.any()):
            values, flags = values.copy(), flags.copy()
            values[:, rows][revised_mask] = overlap.values[revised_mask]
            flags[:, rows][revised_mask] = overlap.flags[revised_mask]

    if new_length > old_length:
        values = extend_time_axis(values, new_length)
        flags = extend_time_axis(flags, new_length)
        start = offset + overlap_count
        appended_values = update.values[:, overlap_count:]
        values[:, old_length:start] = np.nan
        flags[:, old_length:start] = Flag.MISSING
        values[:, start:] = appended_values
        flags[:, start:] = np.where(
            np.isnan(appended_values), np.uint8(Flag.MISSING), update.flags[:, overlap_count:]
        )

    for station_index, variable_index in rain_series:
        series = np.s_[station_index, :, variable_index]
        start, rain_values, rain_flags = join_rain_steps(
            observations.values[series],
            observations.flags[series],
            update.values[series],
            update.flags[series],
            offset,
        )
        cells = np.s_[station_index, start : start + len(rain_values), variable_index]
        is_revised |= _is_rain_revised(
            observations.values[cells], observations.flags[cells], rain_values, rain_flags
        )
        if start < old_length and np.may_share_memory(values, observations.values):
            values, flags = values.copy(), flags.copy()
        values[cells], flags[cells] = rain_values, rain_flags

    grid = observations.grid.slice_rows(0, new_length)
    merged = replace(observations, grid=grid, values=values, flags=flags)
    if offset + update.grid.length >= old_length:
        merged = replace(merged, last_source_rows=update.last_source_rows)
    if update.rain_reports:  # they include the last reports of `observations`
        read_options = replace(observations.read_options, gauges=update.read_options.gauges)
        merged = replace(merged, read_options=read_options, rain_reports=update.rain_reports)
    return replace(merged, rain_reports=merged.select_rain_tail()), is_revised


def extract_concurrent_changes(
    base: Observations, concurrent: Observations, current: Observations
) -> Observations:
    """Return the cells that `concurrent` added to or revised in `base`, and `current` did not.

    This is the update for a three-way merge in which `current` wins conflicts. All three have the
    same stations and variables.
    """
    base_values = reindex_rows(base, concurrent.grid).values
    current_values = reindex_rows(current, concurrent.grid).values
    is_unchanged = (current_values == base_values) | np.isnan(current_values)
    values = np.where(is_unchanged & (concurrent.values != base_values), concurrent.values, np.nan)
    is_longer = concurrent.grid.length > current.grid.length
    return replace(
        concurrent, values=values, rain_reports=concurrent.rain_reports if is_longer else None
    )
