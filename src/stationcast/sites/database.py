"""A site's SQLite database: its readings, issued forecasts and alerts."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from stationcast.utils.errors import UnreadableFileError, WriteError

SCHEMA_VERSION = 2
_BUSY_TIMEOUT_SECONDS = 30
# The columns are literal, so that a change to `SITE_VARIABLES` cannot alter the schema unnoticed.
_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS console (  -- raw readings. Times are seconds since 1970, in UTC.
    id INTEGER PRIMARY KEY AUTOINCREMENT, time INTEGER UNIQUE NOT NULL,
    temperature REAL, rain_today REAL, gust REAL, wind REAL, direction REAL, humidity REAL,
    dew_point REAL, pressure REAL, radiation REAL
);
CREATE TABLE IF NOT EXISTS sources (name TEXT PRIMARY KEY, version TEXT, step INTEGER);
CREATE TABLE IF NOT EXISTS steps (  -- each source's hours, or its days by their dates
    source TEXT, time INTEGER,
    temperature REAL, min_temperature REAL, max_temperature REAL, rain REAL, gust REAL, wind REAL,
    direction REAL, humidity REAL, dew_point REAL, pressure REAL, radiation REAL,
    rain_since_gap REAL,
    PRIMARY KEY (source, time)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS issued (  -- `figures` is lead × (median, q10, q90, raw guidance), as <f4
    made INTEGER, variable TEXT, first INTEGER, step INTEGER, figures BLOB,
    PRIMARY KEY (made, variable)
);
CREATE TABLE IF NOT EXISTS episodes (
    id INTEGER PRIMARY KEY, alert TEXT, start INTEGER, end INTEGER
);
CREATE TABLE IF NOT EXISTS messages (
    id INTEGER PRIMARY KEY, made INTEGER, receiver TEXT, title TEXT, body TEXT,
    expires INTEGER, tries INTEGER DEFAULT 0, next_try INTEGER, delivered INTEGER
);
COMMIT;
"""
# Format 1 is the schema above. Format 2 moves rain from `steps` to intervals.
_FORMAT_2_STATEMENTS = (
    "ALTER TABLE sources ADD COLUMN notes TEXT",
    "ALTER TABLE sources ADD COLUMN tail BLOB",
    """CREATE TABLE rain (  -- mm over (start, end], in UTC or, for a daily source, between dates
        source TEXT, start INTEGER, end INTEGER, amount REAL, is_untimed INTEGER,
        PRIMARY KEY (source, start, end)
    ) WITHOUT ROWID""",
    """CREATE TABLE counter_spans (  -- each source's first and last rain counts, in mm
        source TEXT PRIMARY KEY, counter_name TEXT, period INTEGER, reset_time INTEGER,
        first_time INTEGER, first_count REAL, last_time INTEGER, last_count REAL
    )""",
    """INSERT INTO rain
    SELECT source, time - step * (step < 86400), time + step * (step >= 86400), rain, 0
    FROM steps JOIN sources ON name = source WHERE rain IS NOT NULL""",
    """REPLACE INTO rain
    SELECT source, step * (step >= 86400) + coalesce((
        SELECT max(time) FROM steps AS earlier WHERE earlier.source = steps.source
        AND earlier.time < steps.time AND coalesce(rain, rain_since_gap) IS NOT NULL
    ), time - step), time + step * (step >= 86400), rain_since_gap, 0
    FROM steps JOIN sources ON name = source WHERE rain IS NULL AND rain_since_gap IS NOT NULL""",
    "UPDATE steps SET rain = NULL, rain_since_gap = NULL",
    # Files are read again at the next refresh, which stores their notes.
    "UPDATE sources SET version = version || ' format 1' WHERE name != 'console'",
    "PRAGMA user_version = 2",
)


def to_column_name(variable_name: str) -> str:
    return variable_name.replace(" ", "_")


def _migrate_schema(connection: sqlite3.Connection) -> None:
    """Upgrade to `SCHEMA_VERSION` in one transaction, unless another process has just done so."""
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        if connection.execute("PRAGMA user_version").fetchone()[0] < SCHEMA_VERSION:
            for statement in _FORMAT_2_STATEMENTS:
                connection.execute(statement)


@contextmanager
def open_database(site_directory: Path) -> Iterator[sqlite3.Connection]:
    """Open and migrate the site's database. The block is one transaction, durable once it ends."""
    try:
        with closing(
            sqlite3.connect(site_directory / "site.sqlite", _BUSY_TIMEOUT_SECONDS)
        ) as connection:
            connection.execute("PRAGMA synchronous = FULL")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                raise UnreadableFileError(
                    "This site's database was written by a newer release. Upgrade stationcast."
                )
            if not version:
                connection.execute("PRAGMA journal_mode = WAL")
                connection.executescript(_SCHEMA)
            if version < SCHEMA_VERSION:
                _migrate_schema(connection)
            with connection:
                yield connection
    except sqlite3.Error as error:
        raise WriteError(f"The site's database cannot be used: {error}.") from None
