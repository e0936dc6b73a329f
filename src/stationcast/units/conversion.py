"""Converting readings that physical evidence shows to be in another unit than their column's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.observations import Observations
from stationcast.data.station import Station
from stationcast.data.variable import Backfill, Variable
from stationcast.numerics.arrays import Array
from stationcast.units.candidates import UNIT_CANDIDATES, Scale
from stationcast.units.evidence import find_contradicting_unit, infer_unit_from_elevation
from stationcast.units.tracking import HEAD_READING_COUNT, ScaleTracker
from stationcast.utils.notes import Note
from stationcast.utils.threads import map_in_threads


def is_unit_final(observations: Observations, variable: Variable) -> bool:
    """Whether the user has described the column, which no evidence overrides."""
    return variable.is_unit_stated and bool(
        observations.read_options.get_column_override(variable.name)
    )


def _create_tracker(
    observations: Observations, variable: Variable, values: Array, seconds: Array, is_update: bool
) -> ScaleTracker | None:
    candidates = UNIT_CANDIDATES[variable.kind]
    is_known = variable.is_unit_stated or (is_update and bool(variable.unit))
    if is_known:
        default = candidates.get_scale(variable.unit)
    else:
        default = candidates.find_possible_scale(np.median(values[:3], keepdims=True))
    if default is None:
        return None
    step = observations.grid.step
    return ScaleTracker(
        values, seconds, candidates, default, variable.is_unit_stated, not is_known, step
    )


def _resume_conversion(tracker: ScaleTracker, first_new: int) -> None:
    """Earlier rows were converted, so the new ones are presumed to need it too."""
    last = tracker.default_scale.to_metric(tracker.values[first_new - 1])
    scale = min(
        (scale for scale in tracker.candidates.scales if scale != tracker.default_scale),
        key=lambda scale: abs(scale.to_metric(tracker.values[first_new]) - last),
    )
    # The tracker then starts one reading early, and sees whether the stated unit is back.
    tracker.values[first_new - 1] = scale.from_metric(last)
    tracker.add_segment(first_new - 1, first_new - 1, scale)
    tracker.find_segments(first_new - 1)


def _exclude_mmhg_at_altitude(tracker: ScaleTracker, station: Station) -> None:
    """Near 2,400 m, station pressure in hPa has the same numbers as sea-level pressure in mmHg."""
    for index, segment in enumerate(tracker.segments):
        pressure = float(tracker.values[segment.evidence_index])
        if segment.scale.name == "mmHg" and infer_unit_from_elevation(station, pressure) == "hPa":
            tracker.segments[index] = segment._replace(scale=tracker.default_scale)


def _find_series_segments(
    observations: Observations, station_index: int, variable_index: int, history_count: int
) -> tuple[ScaleTracker, Array] | None:
    """Return the tracker of one series and its readings' rows, if any may need converting."""
    variable = observations.variables[variable_index]
    column = observations.values[station_index, :, variable_index]
    flags = observations.flags[station_index, :, variable_index]
    rows = np.flatnonzero(~np.isnan(column) & (flags < FIRST_REMOVED))
    first_new = int(rows.searchsorted(history_count))
    if first_new == len(rows):
        return None
    seconds = observations.grid.to_seconds(rows)
    tracker = _create_tracker(observations, variable, column[rows], seconds, history_count > 0)
    if tracker is None:
        return None
    is_converted = flags[rows[max(first_new - 1, 0) : first_new + 1]] == Flag.UNIT_CONVERTED
    if first_new > 1 and is_converted.tolist() == [True, False]:
        _resume_conversion(tracker, first_new)
        return tracker, rows
    if variable.is_unit_stated and not history_count:
        unit, evidence_row = find_contradicting_unit(observations, station_index, variable_index)
        if scale := tracker.candidates.get_scale(unit):
            evidence_index = max(int(rows.searchsorted(evidence_row)), HEAD_READING_COUNT - 1)
            tracker.add_segment(0, min(evidence_index, len(rows) - 1), scale)
    if tracker.segments or not tracker.is_consistent():
        tracker.find_segments()
    if tracker.segments and tracker.default_scale.name == "hPa":
        _exclude_mmhg_at_altitude(
            tracker, observations.station(observations.stations[station_index])
        )
    return tracker, rows


def _iterate_backfills(tracker: ScaleTracker, station: str) -> Iterator[Backfill]:
    previous_scale = tracker.default_scale
    for start, evidence_index, scale in tracker.segments:
        if evidence_index > start:
            raw_values = tracker.default_scale.convert_values(np.array([0.0, 1.0]), scale)
            zero, one = previous_scale.convert_values(raw_values, tracker.default_scale).tolist()
            start_time, evidence_time = tracker.seconds[[start, evidence_index]].tolist()
            yield Backfill(station, start_time, evidence_time, one - zero, zero)
        previous_scale = scale


def _convert_series(
    tracker: ScaleTracker, rows: Array, column: Array, flags: Array, history_count: int
) -> Iterator[tuple[Scale, Array]]:
    """Convert `column` and set its `flags` in place. Yield each source unit with its rows."""
    scales = tracker.candidates.scales
    scale_indices = np.full(len(rows), scales.index(tracker.default_scale))
    for segment in tracker.segments:
        scale_indices[segment.start_index :] = scales.index(segment.scale)
    for scale_index, scale in enumerate(scales):
        converted_rows = rows[(scale_indices == scale_index) & (rows >= history_count)]
        if scale != tracker.default_scale and len(converted_rows):
            column[converted_rows] = scale.convert_values(
                column[converted_rows], tracker.default_scale
            )
            flags[converted_rows] = Flag.UNIT_CONVERTED
            yield scale, converted_rows


def convert_changed_units(observations: Observations, history_count: int = 0) -> Observations:
    """Bring every reading to its column's unit or, where none is stated, to its first readings'.

    `observations.values` and `observations.flags` change in place. The first `history_count` rows
    were repaired earlier, and only serve as context.
    """
    variables, notes = list(observations.variables), []
    series = [
        (station_index, variable_index)
        for variable_index, variable in enumerate(variables)
        if variable.kind in UNIT_CANDIDATES
        and UNIT_CANDIDATES[variable.kind].record_changes
        and not (variable.exclusion_reason or is_unit_final(observations, variable))
        for station_index in range(len(observations.stations))
    ]
    results = map_in_threads(
        lambda pair: _find_series_segments(observations, *pair, history_count), series
    )
    for (station_index, variable_index), result in zip(series, results):
        if result is None or not result[0].segments:
            continue
        tracker, rows = result
        station, variable = observations.stations[station_index], variables[variable_index]
        if not history_count:
            backfills = (*variable.backfills, *_iterate_backfills(tracker, station))
            variables[variable_index] = replace(variable, backfills=backfills)
        cells = np.s_[station_index, :, variable_index]
        for scale, converted_rows in _convert_series(
            tracker, rows, observations.values[cells], observations.flags[cells], history_count
        ):
            first_label, last_label = map(observations.grid.label, converted_rows[[0, -1]])
            prefix = f"{station}: " if len(observations.stations) > 1 else ""
            text = (
                f"{prefix}{len(converted_rows):,} reading(s) of {variable.name} from {first_label} "
                f"to {last_label} were converted from {scale.name}, since the series is physically "
                f"impossible in {tracker.default_scale.name}."
            )
            notes.append(Note("converted", text))
    return replace(observations, variables=tuple(variables)).with_notes(*notes)


def undo_backfills(observations: Observations, training_row_count: int) -> Observations:
    """Revert the conversions whose evidence is not among the first `training_row_count` rows.

    Readings from the evidence on stay converted, as they would have been when they arrived.
    """
    if not any(variable.backfills for variable in observations.variables):
        return observations
    grid, values, flags = observations.grid, observations.values.copy(), observations.flags.copy()
    for variable_index, variable in enumerate(observations.variables):
        for station, start_time, evidence_time, factor, shift in reversed(variable.backfills):
            start, stop = grid.find_report_rows(np.array([start_time, evidence_time]))
            if stop >= training_row_count and station in observations.stations:
                station_index = observations.stations.index(station)
                cells = np.s_[station_index, max(start, 0) : stop, variable_index]
                values[cells] = values[cells] * factor + shift
                flags[cells] = np.where(flags[cells] == Flag.UNIT_CONVERTED, Flag.OK, flags[cells])
    variables = tuple(replace(variable, backfills=()) for variable in observations.variables)
    return replace(observations, variables=variables, values=values, flags=flags)
