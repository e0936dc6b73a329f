"""Declarative descriptions of provider formats, which the generic table reader applies."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from stationcast.data.accumulation import Accumulation
from stationcast.io.table import Table
from stationcast.numerics.arrays import Array


@dataclass(frozen=True)
class Field:
    """The meaning of a column. `missing_values` and `trace_value` are raw, before `scale`."""

    kind: str
    unit: str
    scale: float = 1
    statistic: str = ""
    missing_values: tuple[float, ...] = ()
    trace_value: float | None = None
    # These four are as in `Variable`.
    accumulation: Accumulation | None = None
    exclusion_reason: str = ""
    candidate_units: tuple[str, ...] = ()
    has_row_units: bool = False
    # Rain covers `period_seconds`, multiplied by the number in `period_column` if that is named.
    period_seconds: int = 0
    period_column: str = ""
    parent_column: str = ""  # as in `Column`


Fields = Mapping[str, Field | None]


def _skip_preprocessing(text: str) -> str:
    return text


@dataclass(frozen=True)
class FormatProfile:
    """How to read one format. Patterns are regular expressions, and letter case never matters."""

    name: str
    signature: str  # matches the first lines of a file in this format
    # Patterns of column names, with their meaning, or None for a column to leave out.
    fields: Fields | Callable[[Table], Fields] = field(default_factory=dict)
    excludes_unlisted: bool = True  # whether other columns are left out too
    roles: Mapping[str, str] = field(default_factory=dict)
    # The name of each column's quality column, where {} is the column's name without any unit.
    quality_columns: str | Mapping[str, str] = ""
    quality_codes: Mapping[str, int] = field(default_factory=dict)  # the `Flag` for each code
    # In daily files, the hours after the start of its date at which a column's day ends.
    day_end_hours: Mapping[str, float] = field(default_factory=dict)
    ends_with_forecast: bool = False  # whether its last rows may be a weather model's
    uses_standard_time: bool = False  # whether its times never follow daylight saving
    # Computes UTC offsets from local seconds, for a format whose offset depends on the date.
    compute_utc_offsets: Callable[[Array], Array] | None = None
    # These three search the preamble. `location_pattern` has the groups latitude and longitude,
    # and may have elevation, station and title.
    station_pattern: str = ""
    utc_offset: int | str | None = None
    location_pattern: str = ""
    location_file: str = ""  # a member of the same archive that is appended to the preamble
    # Converts the raw text to a table with a header.
    preprocess_text: Callable[[str], str] = _skip_preprocessing
    preprocess_table: Callable[[Table], Table] | None = None  # for rules that span columns


def find_matching_pattern(patterns: Mapping[str, object], name: str) -> str | None:
    """Return the first key of `patterns` that matches the whole of `name`, in any case."""
    return next(
        (pattern for pattern in patterns if re.fullmatch(pattern, name, re.IGNORECASE)), None
    )
