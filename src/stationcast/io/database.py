"""Reading of a WeeWX SQLite `archive` table, which the station may be writing concurrently."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd

from stationcast.io.table import Table, from_frame
from stationcast.utils.errors import NoDataError, UnreadableFileError

# A reader blocks the writer, so each query is kept short.
_ROWS_PER_QUERY = 20_000
_BUSY_TIMEOUT_SECONDS = 20


def is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def _iter_chunks(connection: sqlite3.Connection) -> Iterator[pd.DataFrame]:
    query = "SELECT * FROM archive WHERE dateTime > ? ORDER BY dateTime LIMIT ?"
    last_time = -1
    while len(chunk := pd.read_sql(query, connection, params=(last_time, _ROWS_PER_QUERY))):
        last_time = int(chunk["dateTime"].iloc[-1])
        # Most of the schema's columns belong to sensors that the station does not have.
        yield chunk.apply(pd.to_numeric, errors="coerce").dropna(axis=1, how="all")


def read_archive_table(path: Path) -> Table:
    try:
        uri = f"{path.resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=_BUSY_TIMEOUT_SECONDS)) as connection:
            chunks = list(_iter_chunks(connection))
    except (sqlite3.Error, pd.errors.DatabaseError) as error:
        cause = error.__cause__ or error
        raise UnreadableFileError(f"Cannot read {path} as a WeeWX database: {cause}.") from None
    if not chunks:
        raise NoDataError(f"{path.name} has no data rows.")
    return replace(from_frame(pd.concat(chunks, ignore_index=True)), source=path.name)
