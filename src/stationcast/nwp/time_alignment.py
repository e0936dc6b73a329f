"""Alignment of NWP rows with the observations' clock and station names."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.data.reindex import reindex_stations
from stationcast.data.station import canonicalize_station_names
from stationcast.data.variable import Variable
from stationcast.io.timestamps import Timestamps
from stationcast.numerics.arrays import Array, fill_nan_with_zero, has_any_value
from stationcast.nwp.asof_join import get_cutoff_times
from stationcast.nwp.reader import GuidanceFile
from stationcast.nwp.runs import Guidance, Runs, RunsByStation, merge_runs_by_source
from stationcast.nwp.timezone_inference import (
    check_time_alignment,
    find_daily_offset,
    has_stated_timezone,
    infer_timezone,
)
from stationcast.nwp.validation import validate_runs
from stationcast.nwp.variable_matching import find_matching_column
from stationcast.utils.errors import MismatchError, format_list
from stationcast.utils.notes import Note, Option
from stationcast.utils.timezones import to_local_seconds

UNNAMED_SOURCE = "guidance"
_AIR_TEMPERATURE = Variable("temperature", "temperature")


def _has_overlapping_times(file: GuidanceFile, other_file: GuidanceFile) -> bool:
    """Return whether two files share most valid times, as two models do and two months do not."""
    times = np.unique(file.valid_times.local_seconds)
    other_times = np.unique(other_file.valid_times.local_seconds)
    return len(np.intersect1d(times, other_times)) > max(len(times), len(other_times)) / 2


def _assign_source_names(files: Sequence[GuidanceFile], known_sources: Sequence[str]) -> list[str]:
    """Name each file's NWP model. Unnamed files share one name unless their times overlap."""
    unnamed_files = [file for file in files if not file.source]
    has_overlap = any(
        _has_overlapping_times(first, second) and set(first.stations) & set(second.stations)
        for first, second in combinations(unnamed_files[:20], 2)
    )
    names: list[str] = []
    for file in files:
        name = (
            file.source
            or (file.file_stem if has_overlap or file.file_stem in known_sources else "")
            or UNNAMED_SOURCE
        )
        same_name_stations = (
            earlier_file
            for earlier_file, earlier_name in zip(files, names)
            if earlier_name == name and _has_overlapping_times(earlier_file, file)
        )
        names.append(
            f"{name} {len(names) + 1}"
            if has_overlap and not file.source and any(same_name_stations)
            else name
        )
    return names


def _match_station_names(file: GuidanceFile, stations: Sequence[str]) -> tuple[str, ...]:
    names = canonicalize_station_names(file.stations, stations)
    if not set(names) & set(stations):
        raise MismatchError(
            f"The guidance is for {format_list(file.stations, 5)}, "
            f"and the forecast for {format_list(stations, 5)}.",
            "Give it a station column with the record's names, or choose one station with {}.",
            Option("stations"),
        )
    return names


def _infer_run_step(valid_times: Array, issue_times: Timestamps | None, grid: Grid) -> int:
    """Return the first decile of the intervals between the valid times within a run."""
    run_keys = np.zeros(len(valid_times)) if issue_times is None else issue_times.local_seconds
    order = np.lexsort((valid_times, run_keys))
    intervals = np.diff(valid_times[order])[np.diff(run_keys[order]) == 0]
    if not (intervals > 0).any():
        intervals = np.minimum(np.diff(np.unique(valid_times)), grid.step)
    return (
        int(np.quantile(intervals[intervals > 0], 0.1, method="lower"))
        if (intervals > 0).any()
        else grid.step
    )


class _TimeAligner:
    """Converts one station's runs to its clock, and caches the time zone that it infers."""

    def __init__(self, observations: Observations, timezone: str | None) -> None:
        self.observations = observations
        self.grid = observations.grid
        self.timezone = timezone
        if (offset := find_daily_offset(observations)) is not None:
            self.grid = replace(observations.grid, utc_offset=offset, zone=None, is_naive=False)

    def to_station_seconds(self, timestamps: Timestamps, file: GuidanceFile) -> Array:
        """Convert `timestamps` to the observations' clock. Naive ones are assumed to be on it."""
        local_seconds = timestamps.local_seconds.astype(np.int64)
        offsets = (
            np.full(len(local_seconds), np.nan)
            if timestamps.utc_offsets is None
            else timestamps.utc_offsets
        )
        has_offset = ~np.isnan(offsets)
        if has_offset.any() and not has_stated_timezone(self.grid):
            if self.timezone is None:
                utc_seconds = (
                    file.valid_times.local_seconds
                    - fill_nan_with_zero(np.asarray(file.valid_times.utc_offsets, float))
                ).astype(np.int64)
                temperatures = (
                    None if file.valid_times.utc_offsets is None else _get_temperatures(file)
                )
                self.timezone = infer_timezone(self.observations, utc_seconds, temperatures)
            utc_seconds = local_seconds - fill_nan_with_zero(offsets).astype(np.int64)
            local_seconds = np.where(
                has_offset, to_local_seconds(utc_seconds, self.timezone), local_seconds
            )
            offsets = offsets * np.nan
        return self.grid.convert_local_times(local_seconds, offsets)

    def align_runs(self, file: GuidanceFile, source: str, live_origin: int | None) -> Runs:
        """Convert `file` to `Runs`. Without issue times, it is available at row `live_origin`."""
        grid = self.grid
        step = _infer_run_step(file.valid_times.local_seconds, file.issue_times, grid)
        if (
            grid.is_subdaily
            and step >= DAY
            and step >= 2 * grid.step
            and not (file.valid_times.local_seconds % DAY).any()
        ):
            raise MismatchError(
                "The guidance is daily, and the record's step is shorter.",
                "Give {}.",
                Option("step", "1d"),
            )
        if not grid.is_subdaily and step >= 0.9 * grid.step:  # dates are not shifted by a zone
            step = grid.step
            rows = grid.find_date_rows(file.valid_times.local_seconds.astype(np.int64))
            valid_times = grid.to_seconds(rows)
        else:
            valid_times = self.to_station_seconds(file.valid_times, file)
        if file.issue_times is not None:
            available_times = self.to_station_seconds(file.issue_times, file)
        elif live_origin is not None:
            available_times = np.full(
                len(valid_times), get_cutoff_times(grid, np.array(live_origin))
            )
        else:
            raise MismatchError(
                "This guidance does not say when it was issued, so a backtest cannot know what "
                "was available at each origin. Give past runs an 'issued' column."
            )
        if (temperatures := _get_temperatures(file)) is not None and step < DAY:
            check_time_alignment(self.observations, valid_times, temperatures)
        return (
            Runs(
                source, file.variables, step, valid_times, available_times, file.values.astype("f4")
            )
            .sort_rows()
            .upsample_to_step(step)
        )

    def to_past_runs(self, live: Runs) -> Runs:
        """Return the future rows of `live`, as a past run that is available from now."""
        now = int(time.time())
        if has_stated_timezone(self.grid):
            now += self.grid.utc_offset or 0
        else:
            now = (
                int(to_local_seconds(np.array([now]), self.timezone)[0])
                if self.timezone
                else self.grid.get_current_time()
            )
        future_rows = live.select_rows(np.flatnonzero(live.valid_times + live.step > now))
        return replace(future_rows, available_times=np.maximum(future_rows.available_times, now))


def _get_temperatures(file: GuidanceFile) -> Array | None:
    column = find_matching_column(_AIR_TEMPERATURE, file.variables, file.source, {})
    return None if column is None else file.values[:, file.variables.index(column)]


def _split_by_station(file: GuidanceFile, stations: Sequence[str]) -> dict[str, GuidanceFile]:
    order = np.argsort(file.station_indices, kind="stable")
    order = order[has_any_value(file.values, 1)[order]]
    boundaries = file.station_indices[order].searchsorted(np.arange(len(file.stations) + 1))
    requested_names = set(stations)
    return {
        name: replace(
            file,
            valid_times=file.valid_times.select_rows(rows),
            issue_times=None if file.issue_times is None else file.issue_times.select_rows(rows),
            values=file.values[rows],
        )
        for index, name in enumerate(_match_station_names(file, stations))
        if name in requested_names and len(rows := order[boundaries[index] : boundaries[index + 1]])
    }


def align_guidance(
    files: Sequence[GuidanceFile],
    observations: Observations,
    stations: Sequence[str],
    live_origin: int | None,
    previous_guidance: Guidance | None = None,
    training_row_count: int | None = None,
) -> tuple[Guidance, list[Note]]:
    """Convert `files` to runs for `stations`, and return them with any notes.

    A run without an issue time is available at row `live_origin`. Time zones are inferred from the
    first `training_row_count` rows, unless `previous_guidance` has them. Each run's unit is
    validated against the rows before it.
    """
    previous_guidance = previous_guidance or Guidance()
    past: RunsByStation = {}
    live: RunsByStation = {}
    aligners: dict[str, _TimeAligner] = {}
    notes: list[Note] = []
    for file, source in zip(files, _assign_source_names(files, previous_guidance.sources)):
        new_past = {}
        new_live = {}
        for station, station_file in _split_by_station(file, stations).items():
            if station not in aligners:
                training = reindex_stations(
                    observations.cut(0, training_row_count or observations.grid.length), [station]
                )
                aligners[station] = _TimeAligner(
                    training, previous_guidance.inferred_timezones.get(station)
                )
            aligner = aligners[station]
            runs = aligner.align_runs(station_file, source, live_origin)
            if not file.is_trusted:
                runs, validation_notes = validate_runs(
                    runs, reindex_stations(observations, [station])
                )
                notes += validation_notes
            if file.issue_times is None:
                new_live[station] = (runs,)
                runs = (
                    runs.select_rows(np.empty(0, int))
                    if file.is_trusted
                    else aligner.to_past_runs(runs)
                )
            if len(runs.valid_times):
                new_past[station] = (runs,)
        past = merge_runs_by_source(past, new_past)
        live = merge_runs_by_source(live, new_live)
    timezones = {name: aligner.timezone for name, aligner in aligners.items() if aligner.timezone}
    if new_timezones := dict.fromkeys(
        timezones[name] for name in timezones if name not in previous_guidance.inferred_timezones
    ):
        zone_list = format_list(new_timezones, 3)
        text = f"The record states no time zone, and is taken to be on {zone_list}."
        notes.append(Note("clock_judged", text, "If it is not, give {}.", Option("timezone")))
    return Guidance(past, live, inferred_timezones=timezones), list(dict.fromkeys(notes))
