"""The raw table of a file, before any cell is parsed as a time or a number."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stationcast.numerics.arrays import Array
from stationcast.utils.errors import LimitExceededError
from stationcast.utils.limits import MAX_COLUMN_COUNT


@dataclass(frozen=True)
class Table:
    """Named columns of unparsed cells.

    `units` holds the row under the header, if any, and `preamble` the text above the header.
    `file_indices` gives each row's file if several were concatenated.
    """

    source: str
    columns: dict[str, pa.ChunkedArray]
    units: dict[str, str] = field(default_factory=dict)
    preamble: str = ""
    separator: str = ""
    file_indices: Array | None = None

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))


def deduplicate_names(header: Iterable[object], source: str) -> list[str]:
    """Return unique, stripped column names. Number a repeat, and name a blank by its position."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        if position > MAX_COLUMN_COUNT:
            raise LimitExceededError(
                f"{source} has more than {MAX_COLUMN_COUNT:,} columns, which is the limit. "
                "Split it, or give stations rows of their own."
            )
        stem = name = " ".join(str(cell).strip("\ufeff").split()) or f"unnamed {position}"
        count = 1
        while name in names:
            count += 1
            name = f"{stem} {count}"
        names[name] = None
    return list(names)


def make_text_column(cells: Sequence[str]) -> pa.ChunkedArray:
    return pa.chunked_array([cells], pa.string())


def is_text(column: pa.ChunkedArray) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def factorize_column(column: pa.ChunkedArray) -> tuple[Array, list[str]]:
    """Return each cell's index into the column's distinct texts, and those texts stripped."""
    encoded = pc.dictionary_encode(column, null_encoding="encode").combine_chunks()
    texts = pc.fill_null(encoded.dictionary.cast(pa.string()), "").to_pylist()
    return encoded.indices.to_numpy(), [text.strip() for text in texts]


def from_arrow(table: pa.Table, source: str) -> Table:
    """Convert an Arrow table, decoding dictionary columns and dropping nested ones."""
    columns = (
        column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
        for column in table.columns
    )
    named_columns = zip(deduplicate_names(table.column_names, source), columns)
    return Table(
        source,
        {name: column for name, column in named_columns if not pa.types.is_nested(column.type)},
    )


def from_frame(frame: pd.DataFrame) -> Table:
    """Convert a DataFrame. An index level that is named or not numeric becomes a column."""
    series = [frame.iloc[:, index] for index in range(frame.shape[1])]
    names = [
        " ".join(map(str, label)) if isinstance(label, tuple) else label for label in frame.columns
    ]
    if not isinstance(frame.index, pd.RangeIndex):
        for level, name in enumerate(frame.index.names):
            values = frame.index.get_level_values(level)
            if name not in names and (name is not None or values.dtype.kind not in "iuf"):
                is_temporal = isinstance(values, pd.DatetimeIndex | pd.PeriodIndex)
                series.append(values.to_series())
                names.append(name or ("time" if is_temporal else "index"))
    arrays = []
    for values in series:
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        elif values.dtype == object and pd.api.types.infer_dtype(values) != "string":
            values = values.astype(str).where(values.notna(), None)
        arrays.append(pa.array(values, from_pandas=True))
    return from_arrow(pa.table(arrays, names=list(map(str, names))), "The table")
