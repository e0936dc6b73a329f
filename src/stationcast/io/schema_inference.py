"""Inference of each column's role (time, station, variable or none), and parsing into blocks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stationcast.data.flags import Flag
from stationcast.data.header_parser import split_words
from stationcast.data.observations import ReadOptions
from stationcast.data.station import normalize_station_name
from stationcast.io.blocks import RUN_LATENCY_SECONDS, Block, Column
from stationcast.io.columns import find_quality_column, read_column
from stationcast.io.coordinates import (
    parse_preamble_locations,
    read_column_locations,
    read_station_titles,
)
from stationcast.io.format_detection import Sheet
from stationcast.io.numbers import detect_file_decimal_mark, try_cast_to_float
from stationcast.io.profile import FormatProfile, find_matching_pattern
from stationcast.io.reshaping import split_by_variable, stack_calendar_columns
from stationcast.io.roles import (
    LOCATION_ROLES,
    infer_role,
    is_issue_time_name,
    is_run_start_name,
    is_source_name,
    is_time_name,
)
from stationcast.io.table import Table, factorize_column, is_text
from stationcast.io.timestamps import Timestamps, extract_timestamps, read_issue_times
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InputError, NoDataError, UnreadableFileError, format_list
from stationcast.utils.notes import Note, Option, make_exclusion_note
from stationcast.utils.threads import limit_threads, map_in_threads

_SUMMARY_ROW_PATTERN = re.compile(
    r"(?i)\W*(\D*|#.*|(total|sum|mean|average|min|max|source|note|generated|end)\b.*)"
)


def _assign_roles(table: Table, profile: FormatProfile, options: ReadOptions) -> dict[str, str]:
    """Return each column's role from the user's overrides, the profile or the column's name."""
    roles = {}
    for name in table.columns:
        pattern = find_matching_pattern(profile.roles, name)
        roles[name] = infer_role(name) if pattern is None else profile.roles[pattern]
    overrides = {
        name: options.get_column_override(name).lower()
        for name in table.columns
        if options.get_column_override(name)
    }
    for name, override in overrides.items():
        superseded_roles = {"time": ("stamp", "date"), "station": ("station",)}.get(override, ())
        roles |= {
            other: "ignore"
            for other, role in roles.items()
            if role in superseded_roles and other not in overrides
        }
        roles[name] = {"time": "stamp", "station": "station", "ignore": "ignore"}.get(override, "")
    present_roles = set(roles.values())
    for name, role in roles.items():
        # DD, mm and Min are date components only if the other components are present.
        is_isolated = (
            role in ("month", "day")
            and "year" not in present_roles
            and split_words(name) in (["dd"], ["mm"])
        )
        is_isolated |= role in ("minute", "second") and "hour" not in present_roles
        if is_isolated or (
            role in ("variable", "value", "unit") and not {"variable", "value"} <= present_roles
        ):
            roles[name] = ""
    return roles


def _identify_stations(
    table: Table, roles: dict[str, str], local_seconds: Array, profile: FormatProfile
) -> tuple[Array, tuple[str, ...]]:
    """Return each row's station index, and the station names. An unnamed station is "".

    If a column with no station role is used, update `roles`.
    """

    def count_duplicate_times(codes: Array) -> int:
        return int(
            pd.DataFrame({"station": codes, "time": local_seconds}).dropna().duplicated().sum()
        )

    station_columns = [name for name, role in roles.items() if role == "station"]
    zero_indices = np.zeros(len(table), np.int32)
    if (
        not station_columns
        and "variable" not in roles.values()
        and not (np.diff(local_seconds) > 0).all()
        and count_duplicate_times(zero_indices) > len(table) / 5
    ):
        # A column with any name identifies the stations if it makes the times unique.
        for name, column in table.columns.items():
            is_label = roles[name] == "label" or (
                is_text(column) and try_cast_to_float(column) is None
            )
            if is_label and roles[name] in ("", "label"):
                codes, texts = factorize_column(column)
                if len(texts) <= len(table) / 5 and count_duplicate_times(codes) < len(table) / 100:
                    station_columns = [name]
                    roles[name] = "station"
                    break
    if not station_columns:
        match = (
            re.search(profile.station_pattern, table.preamble, re.I)
            if profile.station_pattern
            else None
        )
        return zero_indices, (" ".join(match[1].split()) if match else "",)
    factorizations = [factorize_column(table.columns[name]) for name in station_columns]
    codes, texts = max(factorizations, key=lambda factorization: len(set(factorization[1]) - {""}))
    # Spellings of one name are merged into the most frequent.
    keys = [normalize_station_name(text) for text in texts]
    spellings = {}
    for index in np.argsort(np.bincount(codes, minlength=len(texts)), kind="stable"):
        spellings[keys[index]] = " ".join(texts[index].split())
    merged_codes, names = pd.factorize(np.array([spellings[key] or None for key in keys], object))
    if not len(names):
        return zero_indices, ("",)
    codes = merged_codes[codes]
    if (codes < 0).any():  # a blank cell repeats the name above it
        codes = pd.Series(np.where(codes < 0, np.nan, codes)).ffill().bfill().to_numpy(int)
    return codes, tuple(names)


def _apply_profile_offset(
    timestamps: Timestamps, table: Table, profile: FormatProfile
) -> Timestamps:
    """Fill in the UTC offsets that `profile` defines or that the preamble states."""
    offset = profile.utc_offset
    timestamps = timestamps._replace(
        is_standard_time=timestamps.is_standard_time or profile.uses_standard_time
    )
    if profile.compute_utc_offsets:
        return timestamps._replace(
            utc_offsets=profile.compute_utc_offsets(timestamps.local_seconds)
        )
    if isinstance(offset, str):
        match = re.search(offset, table.preamble)
        offset = int(match[1].replace("UTC", "0")) if match else None
    if timestamps.utc_offsets is not None:
        return timestamps._replace(
            utc_offsets=pd.Series(timestamps.utc_offsets).ffill().bfill().to_numpy()
        )
    return (
        timestamps
        if offset is None
        else timestamps._replace(utc_offsets=np.full(len(table), offset))
    )


def _drop_rows_without_time(
    block: Block, table: Table, time_columns: list[str], notes: list[Note]
) -> Block:
    """Drop the rows with no valid time, and note those that had readings.

    Raise `UnreadableFileError` if such a row is a second header, or if there are many.
    """
    lacks_time = np.isnan(block.timestamps.local_seconds)
    if not lacks_time.any():
        return block
    for row in np.flatnonzero(lacks_time)[:1000]:
        cells = [
            " ".join(str(column[row].as_py() or "").split()).casefold()
            for column in table.columns.values()
        ]
        header = [name.casefold() for name in table.columns]
        new_names = [
            cell
            for cell, name in zip(cells, header)
            if cell and not name.startswith(cell.lstrip("#\ufeff "))
        ]
        if new_names and any(map(is_time_name, cells)) and not lacks_time[row:].all():
            raise UnreadableFileError(
                f"{table.source} holds a second table, under the header '{','.join(cells)[:80]}'. "
                "Save each table as a file of its own."
            )
    dropped_rows = np.flatnonzero(
        lacks_time & np.any([~np.isnan(column.values) for column in block.columns], axis=0)
    )
    texts = [
        " ".join(str(table.columns[name][row].as_py() or "") for name in time_columns)
        for row in dropped_rows[:1000]
    ]
    date_texts = [text for text in texts if not _SUMMARY_ROW_PATTERN.fullmatch(text)]
    if len(dropped_rows) > max(3, len(table) / 20) or lacks_time.all():
        raise UnreadableFileError(
            f"{len(dropped_rows):,} rows of {table.source} have a time that cannot be read, "
            f"such as '{(date_texts or texts or [''])[0]}'.",
            "Write times like 2024-05-20 14:00, or give {}.",
            Option("dates"),
        )
    if len(dropped_rows):
        examples = format_list(map(repr, date_texts or texts), 3)
        notes.append(
            Note(
                "set_aside",
                f"Dropped {len(dropped_rows)} row(s) without a readable time: {examples}.",
            )
        )
    return block.select_rows(np.flatnonzero(~lacks_time))


def _remove_forecast_rows(block: Block, notes: list[Note]) -> Block:
    """Remove the rows after the last measured value, so that none can become an origin."""
    is_measured = np.zeros(len(block.station_indices), bool)
    for column in block.columns:
        is_measured |= ~np.isnan(column.values) & (column.flags != Flag.PRESUMED)
    if not is_measured.any():
        raise NoDataError(f"{block.source} holds only a weather model's values, and no readings.")
    is_kept = block.timestamps.local_seconds <= block.timestamps.local_seconds[is_measured].max()
    if is_kept.all():
        return block
    text = f"Dropped the last {(~is_kept).sum():,} row(s), which hold only model output."
    notes.append(Note("set_aside", text))
    return block.select_rows(np.flatnonzero(is_kept))


def _read_row_keys(
    table: Table, profile: FormatProfile, roles: dict[str, str], date_order: str | None
) -> tuple[Block, list[str]]:
    """Return a block with only each row's station and time, and the time columns' names."""
    timestamps, time_columns = extract_timestamps(table, roles, date_order)
    issue_column = next((name for name, role in roles.items() if role == "issued"), None)
    issue_times = read_issue_times(table, issue_column, date_order) if issue_column else None
    if issue_times and issue_column and is_run_start_name(issue_column):
        issue_times = issue_times._replace(
            local_seconds=issue_times.local_seconds + RUN_LATENCY_SECONDS
        )
    station_indices, stations = _identify_stations(table, roles, timestamps.local_seconds, profile)
    station_metadata = (
        *parse_preamble_locations(table.preamble, stations, profile.location_pattern),
        *read_column_locations(table, roles, station_indices, stations),
        *read_station_titles(table, roles, station_indices, stations),
    )
    timestamps = _apply_profile_offset(timestamps, table, profile)
    block = Block(
        table.source,
        stations,
        station_indices,
        timestamps,
        station_metadata=station_metadata,
        issue_times=issue_times,
    )
    # A reshaped table's rows do not correspond to its files' rows.
    if table.file_indices is not None and len(table.file_indices) == len(table):
        block = replace(block, file_indices=table.file_indices)
    if source_column := next((name for name, role in roles.items() if role == "source"), None):
        source_indices, source_names = factorize_column(table.columns[source_column])
        block = replace(block, nwp_sources=np.array(source_names)[source_indices])
    return block, time_columns


def _read_columns(
    table: Table, names: list[str], profile: FormatProfile, options: ReadOptions, notes: list[Note]
) -> dict[str, Column | str]:
    """Return each named column's parsed values, or the reason why it is excluded."""
    notes_by_column: dict[str, list[Note]] = {name: [] for name in names}

    def read_named_column(name: str) -> Column | str:
        return read_column(
            table,
            name,
            profile,
            options.get_column_override(name),
            options.decimal,
            notes_by_column[name],
        )

    with limit_threads(None if len(table) > 100_000 else 1):
        results = dict(zip(names, map_in_threads(read_named_column, names)))
    notes.extend(note for name in names for note in notes_by_column[name])
    return results


def _get_role_exclusions(roles: dict[str, str], row_keys: Block) -> dict[str, str]:
    """Return the exclusion reason of each named column whose role excludes it."""
    reasons = {
        "future": "it holds future values",
        "label": "an identifier, flag or counter",
        "ignore": "on request",
    }
    if not row_keys.station_metadata:
        reasons |= dict.fromkeys(LOCATION_ROLES, "incomplete coordinates")
    return {
        name: reasons[role]
        for name, role in roles.items()
        if role in reasons and not name.startswith("unnamed")
    }


def _parse_sheet_blocks(
    sheet: Sheet, options: ReadOptions, notes: list[Note], with_issue_times: bool
) -> list[Block]:
    """Parse a wide table into one block, or a long table into one block for each variable."""
    table, profile = sheet
    if profile.name:
        notes.append(Note("format", f"Format: {profile.name}."))
    table = stack_calendar_columns(
        profile.preprocess_table(table) if profile.preprocess_table else table
    )
    if not len(table):
        raise NoDataError(f"{table.source} has no data rows.")
    if callable(profile.fields):
        profile = replace(profile, fields=profile.fields(table))
    roles = _assign_roles(table, profile, options)
    if with_issue_times:
        roles |= {name: "issued" for name in roles if is_issue_time_name(name)}
        roles |= {name: "source" for name in roles if is_source_name(name)}
    row_keys, time_columns = _read_row_keys(table, profile, roles, options.date_order)
    value_names = [
        name for name, role in roles.items() if role in ("", "value") and name not in time_columns
    ]
    if not options.decimal:
        options = replace(
            options, decimal=detect_file_decimal_mark(table.columns[name] for name in value_names)
        )
    parts = [(table, row_keys, value_names)]
    if "variable" in roles.values():
        parts = [
            (part, row_keys.select_rows(row_indices), [name])
            for name, row_indices, part in split_by_variable(table, roles)
        ]

    blocks = []
    exclusions = _get_role_exclusions(roles, row_keys)
    for part, block, names in parts:
        results = _read_columns(part, names, profile, options, notes)
        exclusions |= {name: reason for name, reason in results.items() if isinstance(reason, str)}
        if columns := tuple(column for column in results.values() if isinstance(column, Column)):
            block = _drop_rows_without_time(
                replace(block, columns=columns), part, time_columns, notes
            )
            blocks.append(
                _remove_forecast_rows(block, notes) if profile.ends_with_forecast else block
            )
    parsed_names = {column.variable.name for block in blocks for column in block.columns}
    auxiliary_names = {find_quality_column(table, name, profile) for name in parsed_names} | set(
        time_columns
    )
    assert not callable(profile.fields)
    auxiliary_names |= {field.period_column for field in profile.fields.values() if field}
    if exclusions := {
        name: reason for name, reason in exclusions.items() if name not in auxiliary_names
    }:
        notes.append(make_exclusion_note(exclusions))
    if not blocks:
        raise NoDataError(
            f"{table.source} has no numeric readings beside its times.",
            f"Its columns are: {format_list(table.columns)}.",
        )
    return blocks


def parse_blocks(
    sheets: Sequence[Sheet | InputError],
    options: ReadOptions,
    notes: list[Note],
    with_issue_times: bool = False,
) -> list[Block]:
    """Parse the sheets of one file, skipping those without data unless all are so.

    Append the detected format and the exclusions to `notes`. `with_issue_times` recognises the
    issue time and model columns of NWP guidance.
    """
    blocks: list[Block] = []
    errors = [sheet for sheet in sheets if isinstance(sheet, InputError)]
    for sheet in sheets:
        if isinstance(sheet, Sheet):
            try:
                blocks += _parse_sheet_blocks(sheet, options, notes, with_issue_times)
            except NoDataError as error:
                errors.insert(0, error)
    if not blocks:
        raise errors[0]
    notes += [Note("passed_over", f"Skipped: {error.note.text}") for error in errors]
    return blocks
