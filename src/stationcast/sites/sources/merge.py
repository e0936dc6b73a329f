"""Ingestion of a site's uploads, watched file and console, and their merge into one record."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from pathlib import Path

import numpy as np

from stationcast.data.accumulation import HOUR, Gauge
from stationcast.data.auxiliary_variables import STEP_EXTREME_REASON
from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid
from stationcast.data.merge import merge_update
from stationcast.data.observations import Observations, ReadOptions
from stationcast.data.resample import MAX_ROWS_WITHOUT_STEP
from stationcast.data.station import DEFAULT_STATION_NAME
from stationcast.numerics.arrays import has_any_value
from stationcast.pipeline.config import get_min_row_count
from stationcast.pipeline.update_alignment import align_update
from stationcast.sites.config import FileOptions, Site
from stationcast.sites.database import open_database, to_column_name
from stationcast.sites.sources import console
from stationcast.sites.sources.counter_gaps import store_counter_span
from stationcast.sites.sources.files import SiteRows, read_file, to_site_rows
from stationcast.sites.sources.rain_intervals import load_rain, store_rain
from stationcast.sites.sources.state import (
    TAIL_SECONDS,
    decode_notes,
    decode_tail,
    encode_notes,
    encode_tail,
)
from stationcast.sites.variables import (
    SITE_VARIABLES,
    STEP_VARIABLE_NAMES,
    TEMPERATURE_EXTREME_NAMES,
)
from stationcast.utils.errors import (
    AmbiguousInputError,
    InputError,
    InsufficientDataError,
    NoDataError,
    UnreadableFileError,
)
from stationcast.utils.notes import Note
from stationcast.utils.timezones import get_standard_offset

CONSOLE_SOURCE = "console"
WATCHED_SOURCE = "watched"
_UPLOAD_SOURCE_PREFIX = "upload:"
SOURCE_ERROR_KINDS = ("unread", AmbiguousInputError.kind)  # of notes that report an unread file
_STEP_COLUMNS = [to_column_name(name) for name in STEP_VARIABLE_NAMES]


def _store_rows(connection: sqlite3.Connection, source: str, rows: SiteRows) -> None:
    """Upsert `rows` for `source`. A missing value never replaces a stored one."""
    updates = ", ".join(f"{name} = coalesce(excluded.{name}, {name})" for name in _STEP_COLUMNS)
    connection.executemany(
        f"INSERT INTO steps (source, time, {', '.join(_STEP_COLUMNS)}) VALUES (?, "
        f"?{', ?' * len(_STEP_COLUMNS)}) "
        f"ON CONFLICT DO UPDATE SET {updates}",
        ((source, *row) for row in rows.table.itertuples()),
    )
    store_rain(connection, source, rows.rain)
    if rows.counter_span:
        store_counter_span(connection, source, rows.counter_span)


def _store_source(
    connection: sqlite3.Connection, source: str, version: str, step: int, observations: Observations
) -> None:
    tail = None if source == CONSOLE_SOURCE else encode_tail(observations)
    connection.execute(
        "REPLACE INTO sources VALUES (?, ?, ?, ?, ?)",
        (source, version, step, encode_notes(observations.notes), tail),
    )


def _delete_rows(
    connection: sqlite3.Connection, source: str, first_time: float = -inf, last_time: float = inf
) -> None:
    bounds = (source, first_time, last_time)
    connection.execute("DELETE FROM steps WHERE source = ? AND time BETWEEN ? AND ?", bounds)
    connection.execute("DELETE FROM rain WHERE source = ? AND end BETWEEN ? AND ?", bounds)
    connection.execute(
        "DELETE FROM counter_spans WHERE source = ? AND first_time BETWEEN ? AND ?", bounds
    )


def _join_rotated_log(
    previous_tail: Observations | None, observations: Observations
) -> Observations | None:
    """Join a rotated log to the end of its predecessor. Return None if it does not follow that."""
    if previous_tail is None or observations.grid.start <= previous_tail.grid.start:
        return None
    try:
        joined = merge_update(
            previous_tail,
            align_update(previous_tail, observations.rename_stations(previous_tail.stations), ()),
        )[0]
    except InputError:  # another step or unit, or a long gap
        return None
    # The form of rain is known here, even if the file alone does not show it.
    return replace(joined, notes=observations.notes)


def _load_counter_reference(site_directory: Path, source: str) -> Observations | None:
    """Return the tail of the latest other file with a rain counter, with only that gauge.

    A short file may not show by itself that its column of the same name is a counter.
    """
    query = (
        "SELECT tail FROM sources JOIN counter_spans ON name = source "
        "WHERE name != ? AND tail IS NOT NULL ORDER BY last_time DESC LIMIT 1"
    )
    with open_database(site_directory) as connection:
        row = connection.execute(query, (source,)).fetchone()
    if not row or (tail := decode_tail(row[0])) is None:
        return None
    gauges = {
        name: Gauge(gauge.accumulation, gauge.reset_time)
        for name, gauge in tail.read_options.gauges.items()
        if gauge.accumulation.form == "counter" and not gauge.primary_column
    }
    return replace(tail, read_options=ReadOptions(gauges=gauges))


def _ingest_file(
    site_directory: Path,
    source: str,
    path: Path,
    file_options: FileOptions,
    timezone: str,
    stored_version: str | None,
) -> None:
    """Store the file at `path`, unless its options, size and time match `stored_version`.

    A watched file may be a rotated log, so the rows of its predecessors are kept.
    """
    if not path.is_file():
        raise UnreadableFileError(f"There is no file {path}.")
    file_stats = [file.stat() for file in (path, Path(f"{path}-wal")) if file.exists()]
    options = f"{timezone} {file_options.model_dump_json(exclude={'path'})}"
    version = f"{options} {[(stat.st_size, stat.st_mtime_ns) for stat in file_stats]}"
    if version == stored_version:
        return
    has_new_options = stored_version is not None and not stored_version.startswith(options)
    previous_tail = None
    if source == WATCHED_SOURCE and stored_version and not has_new_options:
        with open_database(site_directory) as connection:
            query = "SELECT tail FROM sources WHERE name = ?"
            previous_tail = decode_tail(connection.execute(query, (source,)).fetchone()[0])
    observations = read_file(
        path,
        file_options,
        timezone,
        previous_tail or _load_counter_reference(site_directory, source),
    )
    joined = _join_rotated_log(previous_tail, observations)
    is_short = observations.grid.length <= max(
        TAIL_SECONDS // observations.grid.step, MAX_ROWS_WITHOUT_STEP
    )
    parts = [] if joined and is_short else [to_site_rows(observations)]
    if joined and previous_tail:
        # The first hour of `previous_tail` is incomplete, and is stored already.
        previous_end = int(previous_tail.grid.to_seconds(previous_tail.grid.length - 1))
        parts.append(
            to_site_rows(joined).select_from(previous_end - (previous_tail.grid.utc_offset or 0))
        )
    with open_database(site_directory) as connection:
        if source != WATCHED_SOURCE:
            _delete_rows(connection, source)
        elif has_new_options and len(times := parts[0].table.index):  # these rows were misread
            margin = DAY + 2 * HOUR
            _delete_rows(connection, source, int(times[0]) - margin, int(times[-1]) + margin)
        for rows in parts:
            _store_rows(connection, source, rows)
        _store_source(
            connection,
            source,
            version,
            parts[0].step,
            joined if joined and is_short else observations,
        )


def _ingest_console(site_directory: Path, timezone: str, stored_version: str | None) -> None:
    """Recompute the hours with new or late console readings.

    Two days of earlier readings are loaded too, since rain needs the preceding count.
    """
    stored_timezone, _, stored_id = (stored_version or "").partition(" ")
    with open_database(site_directory) as connection:
        after_id = int(stored_id) if stored_timezone == timezone else 0
        query = "SELECT min(time), max(id) FROM console WHERE id > ?"
        earliest_time, last_id = connection.execute(query, (after_id,)).fetchone()
        if last_id is None:
            return
        query = "SELECT coalesce(max(time), 0) FROM console WHERE time <= ?"
        (start_time,) = connection.execute(query, (earliest_time - 2 * DAY,)).fetchone()
        readings = console.load_readings_since(connection, start_time)
    try:
        observations = console.to_observations(readings, timezone)
        rows = to_site_rows(observations)
    except (InsufficientDataError, NoDataError):  # no hour is complete yet
        return
    with open_database(site_directory) as connection:
        if not after_id:
            _delete_rows(connection, CONSOLE_SOURCE)
        rows = rows.select_from(earliest_time - 2 * HOUR)
        # Late readings replace a total over the gap that they fill.
        query = "DELETE FROM rain WHERE source = ? AND end >= ?"
        connection.execute(query, (CONSOLE_SOURCE, earliest_time - 2 * HOUR))
        _store_rows(connection, CONSOLE_SOURCE, rows)
        _store_source(connection, CONSOLE_SOURCE, f"{timezone} {last_id}", rows.step, observations)


def ingest_sources(root_directory: Path, site_directory: Path, site: Site) -> Iterator[Note]:
    """Store the readings that are new or have changed.

    Parameters
    ----------
    root_directory : Path
        The directory of sites.
    site_directory : Path
        This site's directory.
    site : Site

    Yields
    ------
    Note
        For each file that cannot be read, a note whose kind is in `SOURCE_ERROR_KINDS`. Then the
        notes of each source's latest read, also if it has not changed since.
    """
    files: dict[str, tuple[Path, FileOptions]] = {
        _UPLOAD_SOURCE_PREFIX + upload.name: (site_directory / "uploads" / upload.name, upload)
        for upload in site.files
    }
    if site.watch:
        files[WATCHED_SOURCE] = root_directory / Path(site.watch.path).expanduser(), site.watch
    with open_database(site_directory) as connection:
        stored_versions = dict(connection.execute("SELECT name, version FROM sources"))
        for source in stored_versions:
            if source.startswith(_UPLOAD_SOURCE_PREFIX) and source not in files:
                _delete_rows(connection, source)
                connection.execute("DELETE FROM sources WHERE name = ?", (source,))
    for source, (path, file_options) in files.items():
        try:
            _ingest_file(
                site_directory,
                source,
                path,
                file_options,
                site.timezone,
                stored_versions.get(source),
            )
        except InputError as error:
            cause = error.note
            kind = cause.kind if isinstance(error, AmbiguousInputError) else "unread"
            yield Note(
                kind, f"{path.name} was not read. {cause.text}", cause.advice, *cause.options
            )
    _ingest_console(site_directory, site.timezone, stored_versions.get(CONSOLE_SOURCE))
    labels = {source: path.name for source, (path, _) in files.items()} | {
        CONSOLE_SOURCE: "The console"
    }
    with open_database(site_directory) as connection:
        stored_notes = dict(connection.execute("SELECT name, notes FROM sources"))
    for source, label in labels.items():
        for note in decode_notes(stored_notes.get(source)):
            yield Note(note.kind, f"{label}: {note.text}", note.advice, *note.options)


def _build_site_grid(site: Site, step: int, first_time: int, last_time: int) -> Grid:
    """Return a grid on the site's standard time. Sub-daily bounds are rounded up to the hour."""
    offset = get_standard_offset(site.timezone, 2e9)
    if step < DAY:
        first_time, last_time = (
            -(-(time + offset) // HOUR) * HOUR for time in (first_time, last_time)
        )
    return Grid(first_time, step, -(-(last_time - first_time) // step) + 1, offset, site.timezone)


def build_site_observations(
    site: Site, grid: Grid, values: np.ndarray, variable_names: list[str]
) -> Observations:
    """Build a site's record from time × variable `values`."""
    variables = [SITE_VARIABLES[name] for name in variable_names]
    if "temperature" in variable_names and set(TEMPERATURE_EXTREME_NAMES) <= set(variable_names):
        variables[variable_names.index("temperature")] = replace(
            SITE_VARIABLES["temperature"], derived_from="mean"
        )
    if grid.is_subdaily and "temperature" in variable_names:
        variables = [
            replace(variable, exclusion_reason=STEP_EXTREME_REASON)
            if variable.name in TEMPERATURE_EXTREME_NAMES
            else variable
            for variable in variables
        ]
    flags = np.where(np.isnan(values), Flag.MISSING, Flag.OK).astype(np.uint8)
    return Observations(
        (DEFAULT_STATION_NAME,),
        tuple(variables),
        grid,
        values[None],
        flags[None],
        station_metadata={DEFAULT_STATION_NAME: site.station},
    )


def build_empty_observations(site: Site, now: float) -> Observations:
    """Build a record of the last two days' hours, with no readings."""
    grid = _build_site_grid(site, HOUR, int(now) - 2 * DAY, int(now) - HOUR)
    names = [name for name in SITE_VARIABLES if name not in TEMPERATURE_EXTREME_NAMES]
    return build_site_observations(site, grid, np.full((grid.length, len(names)), np.nan), names)


def _select_sources(connection: sqlite3.Connection, steps_by_source: dict[str, int]) -> list[str]:
    """Return the sub-daily sources, or the daily ones while the former have too few rows."""
    subdaily_sources = [name for name, step in steps_by_source.items() if step < DAY]
    daily_sources = [name for name, step in steps_by_source.items() if step >= DAY]
    placeholders = ", ".join("?" * len(subdaily_sources))
    query = f"SELECT count(DISTINCT time) FROM steps WHERE source IN ({placeholders})"
    if (
        subdaily_sources
        and daily_sources
        and connection.execute(query, subdaily_sources).fetchone()[0] < get_min_row_count(7 * 24)
    ):
        return daily_sources
    return subdaily_sources or daily_sources


def load_site_observations(site_directory: Path, site: Site) -> Observations | None:
    """Merge the stored sources into one record, or return None if they have no rows.

    Where sources overlap, the console has priority, then the watched file, then the last upload.
    Daily files are used only until there are enough sub-daily rows.
    """
    sources_by_priority = [
        *(_UPLOAD_SOURCE_PREFIX + upload.name for upload in site.files),
        WATCHED_SOURCE,
        CONSOLE_SOURCE,
    ]
    query = f"SELECT time, {', '.join(_STEP_COLUMNS)} FROM steps WHERE source = ? ORDER BY time"
    with open_database(site_directory) as connection:
        steps = dict(connection.execute("SELECT name, step FROM sources"))
        selected_sources = _select_sources(
            connection, {name: steps[name] for name in sources_by_priority if name in steps}
        )
        step = min((steps[name] for name in selected_sources), default=HOUR)
        tables = {
            name: np.array(connection.execute(query, (name,)).fetchall(), float)
            for name in selected_sources
        }
        tables = {name: table for name, table in tables.items() if len(table)}
        if not tables:
            return None
        bound_times = [int(table[row, 0]) for table in tables.values() for row in (0, -1)]
        grid = _build_site_grid(site, step, min(bound_times), max(bound_times))
        rain, rain_flags = load_rain(connection, selected_sources, grid)
    values = np.full((grid.length, len(_STEP_COLUMNS)), np.nan)
    for table in tables.values():
        rows = grid.find_rows_at_or_after(
            table[:, 0].astype(np.int64) + (grid.utc_offset or 0) * grid.is_subdaily
        )
        values[rows] = np.where(np.isnan(table[:, 1:]), values[rows], table[:, 1:])
    values = np.insert(values, list(SITE_VARIABLES).index("rain"), rain, axis=1)
    present_indices = np.flatnonzero(has_any_value(values, 0))
    names = [list(SITE_VARIABLES)[index] for index in present_indices]
    observations = build_site_observations(site, grid, values[:, present_indices], names)
    if "rain" in names:
        observations.flags[0, :, names.index("rain")] = rain_flags
    return observations
