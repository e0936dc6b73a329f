"""Loading of the `guidance` option's files and services as runs on the observations' clock."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from typing import NamedTuple

from stationcast.data.grid import DAY, YEAR
from stationcast.data.name_resolution import resolve_variable_indices
from stationcast.data.observations import Observations
from stationcast.data.station import Station
from stationcast.numerics.arrays import has_any_value
from stationcast.nwp.asof_join import get_resampled_columns
from stationcast.nwp.reader import GuidanceFile, GuidanceSources, read_guidance_files
from stationcast.nwp.runs import Guidance
from stationcast.nwp.time_alignment import align_guidance
from stationcast.nwp.variable_matching import matches_name
from stationcast.providers.attribution import OPEN_METEO_ATTRIBUTION
from stationcast.utils.errors import (
    InvalidOptionError,
    UnavailableError,
    UnknownNameError,
    format_list,
)
from stationcast.utils.notes import Note, Option

_SERVICE_PATTERN = re.compile(r"(?i)open[-_ ]?meteo(:.*)?")
_HISTORY_YEARS = 2  # before the last row of training
_REFETCH_DAYS = 3  # a late run may have changed the latest days


@dataclass(frozen=True)
class GuidanceRequest:
    """The parsed files, any named service, and the user's column for each variable."""

    files: Sequence[GuidanceFile] = ()
    service: str | None = None
    match: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.files or self.service or self.match)


def is_service_name(source: object) -> bool:
    return isinstance(source, str | PathLike) and bool(
        _SERVICE_PATTERN.fullmatch(str(source).strip())
    )


def parse_guidance_request(
    sources: GuidanceSources | GuidanceRequest,
    match: Mapping[str, str] | None = None,
    dates: str | None = None,
) -> GuidanceRequest:
    """Read the files among `sources`, and keep the last service name. Nothing is fetched."""
    if isinstance(sources, GuidanceRequest):
        return sources
    source_list = (
        [] if sources is None else sources if isinstance(sources, list | tuple) else [sources]
    )
    services = [str(source).strip() for source in source_list if is_service_name(source)]
    files = read_guidance_files(
        [source for source in source_list if not is_service_name(source)], dates
    )
    return GuidanceRequest(files, services[-1] if services else None, match or {})


class LoadedGuidance(NamedTuple):
    guidance: Guidance | None
    notes: list[Note]


def _get_fetch_start_time(
    observations: Observations, station: str, training_row_count: int, previous_guidance: Guidance
) -> int:
    """Return the first valid time, in seconds, for which the station's runs are fetched."""
    if (
        previous_guidance.is_complete
        and previous_guidance.service
        and (stored_runs := previous_guidance.past.get(station))
    ):
        return max(int(runs.available_days[-1]) for runs in stored_runs) - _REFETCH_DAYS * DAY
    first_row = 0
    if station in observations.stations:
        first_row = int(
            has_any_value(observations.values[observations.stations.index(station)], 1).argmax()
        )
    earliest_time = (
        int(observations.grid.to_seconds(training_row_count - 1)) - _HISTORY_YEARS * YEAR
    )
    return max(int(observations.grid.to_seconds(first_row)), earliest_time)


def _fetch_guidance(
    service: str,
    observations: Observations,
    stations: Sequence[str],
    training_row_count: int | None,
    previous_guidance: Guidance,
) -> tuple[list[GuidanceFile], list[Note]]:
    """Fetch runs for the located `stations`. In a backtest, a failure raises an error."""
    from stationcast.providers.guidance import GuidanceFetcher, parse_model_names

    metadata = [observations.station_metadata.get(name, Station(name)) for name in stations]
    unlocated_names = [station.name for station in metadata if not station.has_coordinates]
    if len(unlocated_names) == len(metadata):
        raise InvalidOptionError(
            "Runs are fetched for a place, and the record has none.",
            "Give it with {}, or for several stations with {}.",
            Option("at", "42.29,18.84"),
            Option("sites"),
        )
    fetcher = GuidanceFetcher(parse_model_names(service), time.time())
    start_times = {
        station: _get_fetch_start_time(
            observations,
            station.name,
            training_row_count or observations.grid.length,
            previous_guidance,
        )
        for station in metadata
        if station.has_coordinates
    }
    fetcher.fetch_runs(
        start_times,
        observations.grid.get_end_time(observations.grid.length - 1),
        is_live=training_row_count is None,
    )
    if training_row_count is not None and (fetcher.error_message or not fetcher.files):
        reason = fetcher.error_message or "it has no runs for this place and period"
        raise UnavailableError(
            f"The runs could not be fetched from {service}: {reason}. "
            "What was fetched is cached, so the next backtest resumes from there."
        )
    notes = fetcher.make_notes()
    if unlocated_names:
        text = f"Without a place, and so without guidance: {format_list(unlocated_names, 5)}."
        notes.append(Note("no_place", text))
    return fetcher.files, notes


def _validate_matches(
    match: Mapping[str, str], guidance: Guidance, observations: Observations
) -> dict[str, str]:
    """Check that each matched column exists, and key `match` by the variables' full names."""
    all_runs = [
        runs
        for runs_by_station in (guidance.past, guidance.live)
        for station_runs in runs_by_station.values()
        for runs in station_runs
    ]
    columns = {
        (column, runs.source)
        for runs in all_runs
        for column in get_resampled_columns(runs, observations.grid)
    }
    for text in match.values():
        if columns and not any(matches_name(column, text, source) for column, source in columns):
            names = sorted({column.name for column, _ in columns})
            raise UnknownNameError(
                f"The guidance has no column '{text}'. It has: {format_list(names, 30)}."
            )
    return {
        observations.names[resolve_variable_indices([name], observations.variables)[0]]: text
        for name, text in match.items()
    }


def load_guidance(
    request: GuidanceRequest,
    observations: Observations,
    stations: Sequence[str],
    training_row_count: int | None = None,
    previous_guidance: Guidance | None = None,
) -> LoadedGuidance:
    """Load runs for a forecast from the last row or, with `training_row_count`, a backtest.

    `previous_guidance` is a saved model's. Its service is queried again for new runs.
    """
    previous_guidance = previous_guidance or Guidance()
    notes: list[Note] = []
    files = list(request.files)
    service = request.service or previous_guidance.service
    if not (files or service):
        if request.match and not previous_guidance.sources:
            raise InvalidOptionError(
                "There is no guidance to match.", "Give {} too.", Option("guidance")
            )
        if not request.match:
            return LoadedGuidance(None, [])
    if service:
        stored_guidance = (
            previous_guidance
            if service == previous_guidance.service
            else replace(previous_guidance, is_complete=False)
        )
        fetched_files, notes = _fetch_guidance(
            service, observations, stations, training_row_count, stored_guidance
        )
        files += fetched_files
    origin = observations.grid.length - 1 if training_row_count is None else None
    guidance, alignment_notes = align_guidance(
        files, observations, stations, origin, previous_guidance, training_row_count
    )
    guidance = replace(
        guidance,
        matches=_validate_matches(
            request.match, previous_guidance.merge_with(guidance), observations
        )
        if request.match
        else {},
        service=service,
        is_complete=not any(note.kind == "service_failed" for note in notes),
    )
    return LoadedGuidance(guidance, [*notes, *alignment_notes])


def make_attribution_notes(guidance: Guidance | None) -> list[Note]:
    return (
        [Note("credit", OPEN_METEO_ATTRIBUTION)]
        if guidance and guidance.service and guidance.sources
        else []
    )
