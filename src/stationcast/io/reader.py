"""The entry point that turns any number of files or tables into one `Observations`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Protocol

from stationcast.data.grid import DAY, parse_day_end, parse_duration
from stationcast.data.observations import Observations, ReadOptions
from stationcast.data.resample import MAX_ROWS_WITHOUT_STEP, resample_observations
from stationcast.io.blocks import Block
from stationcast.io.clock_jumps import remove_clock_faults
from stationcast.io.containers import Source, read_sheets
from stationcast.io.datetime_formats import parse_date_order
from stationcast.io.format_detection import Sheet
from stationcast.io.gridding import assemble_observations
from stationcast.io.local_time import (
    LocationReference,
    copy_reference_locations,
    locate_stations,
    select_file_timezone,
)
from stationcast.io.precipitation.blanks import fill_dry_blanks
from stationcast.io.precipitation.decoding import decode_precipitation
from stationcast.io.schema_inference import parse_blocks
from stationcast.io.station_ids import resolve_station_names
from stationcast.io.station_locations import (
    LocationInput,
    SitesInput,
    describe_missing_locations,
    resolve_station_metadata,
)
from stationcast.qc.repair import repair_observations
from stationcast.utils.errors import InvalidOptionError, find_name_index
from stationcast.utils.notes import Note
from stationcast.utils.threads import limit_threads

_MIN_PARALLEL_ROW_COUNT = 100_000


class ReadReference(LocationReference, Protocol):
    """Observations or a fitted model whose read options apply to later files."""

    @property
    def read_options(self) -> ReadOptions: ...


def _resolve_options(given: ReadOptions, like: ReadReference | None) -> ReadOptions:
    """Fill the unset fields of `given` from the options of `like`."""
    if given.decimal not in (None, ".", ","):
        raise InvalidOptionError(f"The decimal mark is . or , and not '{given.decimal}'.")
    previous = like.read_options if like else ReadOptions()
    return ReadOptions(
        timezone=given.timezone or previous.timezone,
        date_order=parse_date_order(given.date_order or previous.date_order),
        decimal=given.decimal or previous.decimal,
        encoding=given.encoding or previous.encoding,
        columns={**previous.columns, **given.columns},
        gauges=previous.gauges,
    )


def _add_inferred_syntax(options: ReadOptions, blocks: Sequence[Block]) -> ReadOptions:
    """Store the date order and compass conventions, which an update may be too short to show."""
    date_orders = (block.timestamps.date_order for block in blocks)
    conventions = {
        column.variable.name: column.compass_convention
        for block in blocks
        for column in block.columns
        if column.compass_convention and not options.get_column_override(column.variable.name)
    }
    return replace(
        options,
        date_order=options.date_order or next(filter(None, date_orders), None),
        columns={**options.columns, **conventions},
    )


def read_observations(
    *sources: Source | Sequence[Source],
    timezone: str | None = None,
    step: str | timedelta | None = None,
    day_ends: str | None = None,
    at: LocationInput | None = None,
    sites: SitesInput | None = None,
    columns: Mapping[str, str] | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    like: ReadReference | None = None,
) -> Observations:
    """Implement `stationcast.read`, which documents the parameters. No network is used."""
    flat_sources = [
        source
        for group in sources
        for source in (group if isinstance(group, list | tuple) else [group])
    ]
    if not flat_sources:
        raise InvalidOptionError("No file was given.")
    options = _resolve_options(ReadOptions(timezone, dates, decimal, encoding, columns or {}), like)
    default_day_end = like.grid.day_ends if like else DAY
    end_of_day = parse_day_end(day_ends) if day_ends else default_day_end
    notes: list[Note] = []
    blocks = []
    column_names = []
    for source in flat_sources:
        sheets = read_sheets(source, options.encoding)
        blocks += parse_blocks(sheets, options, notes)
        column_names += [
            name for sheet in sheets if isinstance(sheet, Sheet) for name in sheet.table.columns
        ]
    column_names += [column.variable.name for block in blocks for column in block.columns]
    for name in columns or ():
        find_name_index(name, list(dict.fromkeys(column_names)), "column")

    blocks = fill_dry_blanks(remove_clock_faults(blocks, notes), options, notes)
    row_count = sum(len(block.station_indices) for block in blocks)
    thread_count = None if row_count > _MIN_PARALLEL_ROW_COUNT else 1
    blocks, stations = resolve_station_names(blocks)
    station_metadata = resolve_station_metadata(stations, at, sites)
    file_timezone = select_file_timezone(
        options.timezone, like.grid if like else None, station_metadata, at
    )
    with limit_threads(thread_count):
        observations = assemble_observations(blocks, stations, file_timezone, notes)
    options = _add_inferred_syntax(options, blocks)
    del blocks, sheets  # they take twice the memory of the observations
    observations = locate_stations(
        copy_reference_locations(observations, like), station_metadata, file_timezone
    )
    if sites is not None:
        observations = observations.with_notes(
            *describe_missing_locations(stations, observations.station_metadata)
        )
    observations = replace(
        observations, grid=replace(observations.grid, day_ends=end_of_day), read_options=options
    )
    with limit_threads(thread_count):
        observations = decode_precipitation(observations)
        observations = replace(
            repair_observations(observations), rain_reports=observations.rain_reports
        )
    if not step:
        return observations
    is_update = like is not None and parse_duration(step) == like.grid.step
    if is_update and observations.grid.length <= MAX_ROWS_WITHOUT_STEP:
        return observations  # too few rows to infer a step from, so the update resamples them
    return resample_observations(observations, step, allow_empty=is_update)
