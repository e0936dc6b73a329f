"""Opening of archives, Parquet, workbooks and text, identified by their first bytes."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from os import PathLike
from pathlib import Path
from typing import IO, Any, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from charset_normalizer import from_bytes

from stationcast.io.database import is_database, read_archive_table
from stationcast.io.format_detection import Sheet, make_sheet, parse_sheet
from stationcast.io.layout import parse_table_rows
from stationcast.io.partitions import list_station_directories, read_partition
from stationcast.io.table import Table, from_arrow, from_frame, is_text
from stationcast.utils.errors import (
    AmbiguousInputError,
    InputError,
    InvalidOptionError,
    LimitExceededError,
    NoDataError,
    UnreadableFileError,
)
from stationcast.utils.limits import MAX_FILE_BYTES, require_memory
from stationcast.utils.notes import Option

Source: TypeAlias = str | PathLike[str] | pd.DataFrame | Table
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
# Western text lacks four non-ASCII characters in a row, and the pairs that Shift JIS decodes to.
_MOJIBAKE_PATTERN = re.compile(r"[^\x00-\x7f\xa0–—]{4,}|[ƒ†‡ˆ‹•‰]\w?[ƒ†‡ˆ‹•‰]")
_TEXT_MEMORY_FACTOR = 10
_NON_DATA_PREFIXES = ("__macosx", "metadat", "readme", "licen", ".")


def _check_size(byte_count: int, name: str, memory_factor: int = _TEXT_MEMORY_FACTOR) -> None:
    """Enforce the size limit. Reading needs `memory_factor` times `byte_count` of memory."""
    advice = "Split it into a Parquet folder with a part for each station."
    if byte_count > MAX_FILE_BYTES:
        raise LimitExceededError(
            f"{name} holds more than {MAX_FILE_BYTES / 1e9:g} GB unpacked, which is the limit.",
            advice,
        )
    require_memory(memory_factor * byte_count, f"Reading {name}", advice)


def _read_parquet(data: bytes, name: str) -> Table:
    from pyarrow import parquet

    file = parquet.ParquetFile(pa.BufferReader(data))
    # Run-length and dictionary encoding make the file's size a poor estimate of its memory.
    row_groups = (file.metadata.row_group(index) for index in range(file.metadata.num_row_groups))
    cell_count = file.metadata.num_rows * file.metadata.num_columns
    _check_size(
        max(8 * cell_count, sum(group.total_byte_size for group in row_groups)),
        name,
        memory_factor=6,
    )
    text_columns = [field.name for field in file.schema_arrow if is_text(field)]
    table = parquet.read_table(pa.BufferReader(data), read_dictionary=text_columns)
    max_lengths = (
        pc.max(pc.binary_length(chunk.dictionary)).as_py() or 0
        for key in text_columns
        for chunk in table[key].chunks
    )
    _check_size(max(max_lengths, default=0) * len(table), name, memory_factor=3)
    return from_arrow(table, name)


def _read_stream(stream: IO[bytes] | gzip.GzipFile, name: str) -> bytes:
    chunks = []
    size = 0
    while chunk := stream.read(1 << 24):
        size += len(chunk)
        _check_size(size, name)
        chunks.append(chunk)
    return b"".join(chunks)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, datetime):  # round off the error of a fractional day number
        return (cell + timedelta(seconds=0.5)).replace(microsecond=0).isoformat()
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _read_workbook(data: bytes, name: str) -> Iterator[Sheet | InputError]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        visible_names = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
        ]
        sheets = {
            sheet_name: workbook.get_sheet_by_name(sheet_name).to_python()
            for sheet_name in visible_names
        }
    except CalamineError as error:
        raise UnreadableFileError(
            f"{name} is not a workbook that can be read ({error}). Save it again."
        ) from None
    for sheet_name, rows in sheets.items():
        try:
            source = name if len(sheets) == 1 else f"{name}/{sheet_name}"
            yield make_sheet(
                parse_table_rows([list(map(_format_cell, row)) for row in rows], source)
            )
        except InputError as error:
            yield error


def _read_zip_members(data: bytes, name: str, encoding: str | None) -> Iterator[Sheet | InputError]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_size(sum(member.file_size for member in archive.infolist()), name)
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            yield from _read_workbook(data, name)
            return
        for member in filter(_is_data_member, sorted(archive.namelist())):
            try:
                for sheet in _parse_bytes(
                    archive.read(member), f"{name}/{member}", encoding, is_archive_member=True
                ):
                    yield (
                        sheet
                        if isinstance(sheet, InputError)
                        else _attach_location_file(sheet, archive)
                    )
            except InputError as error:
                yield error


def _is_data_member(member: str) -> bool:
    is_metadata = any(part.lower().startswith(_NON_DATA_PREFIXES) for part in Path(member).parts)
    return not (member.endswith("/") or is_metadata)


def _attach_location_file(sheet: Sheet, archive: zipfile.ZipFile) -> Sheet:
    """Append the archive member named by the profile's `location_file` to the preamble."""
    name_fragment = sheet.profile.location_file
    members = [member for member in archive.namelist() if name_fragment and name_fragment in member]
    if len(members) != 1:
        return sheet
    preamble = f"{sheet.table.preamble}\n{archive.read(members[0]).decode('latin-1')}"
    return sheet._replace(table=replace(sheet.table, preamble=preamble))


def _decode_text(data: bytes, name: str, encoding: str | None) -> str:
    _check_size(len(data), name)
    match = from_bytes(
        data, cp_isolation=[encoding] if encoding else _ENCODINGS, threshold=1
    ).best()
    if match is None or "\x00" in (text := str(match).strip("\x00\x1a"))[:4096]:
        raise UnreadableFileError(
            f"{name} is not a table that can be read.",
            "Give CSV or other text, a workbook, Parquet, gzip or zip. For text in an unusual "
            "encoding, give {}.",
            Option("encoding"),
        )
    if (
        not encoding
        and match.encoding == "cp1252"
        and (mojibake := _MOJIBAKE_PATTERN.search(text[:4096]))
    ):
        raise AmbiguousInputError(
            f"{name} is not in Unicode or a Western European encoding: "
            f"it reads '{mojibake[0][:20]}'.",
            "Name its encoding, as in {} for Cyrillic or {} for Chinese.",
            Option("encoding", "cp1251"),
            Option("encoding", "gbk"),
        )
    return text


def _parse_bytes(
    data: bytes, name: str, encoding: str | None, is_archive_member: bool = False
) -> Iterator[Sheet | InputError]:
    if data.startswith(b"\x1f\x8b"):
        data = _read_stream(gzip.GzipFile(fileobj=io.BytesIO(data)), name)
    if data.startswith(b"PK") and zipfile.is_zipfile(io.BytesIO(data)):
        if is_archive_member and not name.lower().endswith((".xlsx", ".ods")):
            raise UnreadableFileError(f"{name} is an archive inside an archive. Unpack it first.")
        yield from _read_zip_members(data, name, encoding)
    elif data.startswith(b"\xd0\xcf\x11\xe0"):
        yield from _read_workbook(data, name)
    elif data.startswith(b"PAR1"):
        yield make_sheet(_read_parquet(data, name))
    else:
        yield parse_sheet(_decode_text(data, name, encoding), name)


def _read_path(path: Path, encoding: str | None) -> list[Sheet | InputError]:
    try:
        if path.is_dir():
            return [
                make_sheet(read_partition(*partition))
                for partition in list_station_directories(path).items()
            ]
        _check_size(path.stat().st_size, path.name, memory_factor=2)
        if path.is_file() and is_database(path):
            return [make_sheet(read_archive_table(path))]
        with path.open("rb") as file:  # a pipe has no size to check beforehand
            data = file.read() if path.is_file() else _read_stream(file, path.name)
        return list(_parse_bytes(data, path.name, encoding))
    except FileNotFoundError:
        raise UnreadableFileError(
            f"There is no file {path}. Check the name and the folder."
        ) from None
    except (
        OSError,
        EOFError,
        zlib.error,
        zipfile.BadZipFile,
        RuntimeError,
        pa.ArrowException,
    ) as error:
        raise UnreadableFileError(
            f"Cannot read {path}: {error}. If it is damaged, fetch it again."
        ) from None


def read_sheets(source: Source, encoding: str | None = None) -> list[Sheet | InputError]:
    """Return every table in `source`, with an error in place of each unreadable sheet or member."""
    if isinstance(source, Table):
        return [make_sheet(source)]
    if isinstance(source, pd.DataFrame):
        return [make_sheet(from_frame(source))]
    if not isinstance(source, str | PathLike):
        raise InvalidOptionError(
            f"Cannot read a {type(source).__name__}. Give a path or a DataFrame."
        )
    try:
        encoding = encoding and codecs.lookup(encoding).name
    except LookupError:
        raise InvalidOptionError(
            f"Unknown encoding '{encoding}'. Give one such as utf-8 or cp1251."
        ) from None
    sheets = _read_path(Path(source).expanduser(), encoding)
    return sheets or [NoDataError(f"{source} is an archive that holds no table.")]
