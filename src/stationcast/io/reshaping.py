"""Reshaping of tables that lack a row for each time and a column for each variable."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from stationcast.data.header_parser import split_words
from stationcast.io.datetime_formats import MONTH_NUMBERS
from stationcast.io.roles import TIME_ROLES, infer_role
from stationcast.io.table import Table, factorize_column
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import LimitExceededError, UnreadableFileError, format_list
from stationcast.utils.limits import MAX_COLUMN_COUNT


def stack_calendar_columns(table: Table) -> Table:
    """Convert a column for each month, or day of the month, to a row for each."""
    months = {name: MONTH_NUMBERS.get("".join(split_words(name.lower()))) for name in table.columns}
    days = {
        name: int(match[1]) if (match := re.fullmatch(r"(?i)(?:d|day)?\W?(\d\d?)", name)) else None
        for name in table.columns
    }
    for component, numbers, count in (("month", months, 12), ("day", days, 31)):
        number_by_name = {name: number for name, number in numbers.items() if number}
        if sorted(number_by_name.values()) == list(range(1, count + 1)):
            keys = [
                name
                for name in table.columns
                if infer_role(name) in (*TIME_ROLES, "station", "variable", "unit")
            ]
            columns = {key: pa.chunked_array(table.columns[key].chunks * count) for key in keys}
            columns[component] = pa.chunked_array(
                [np.repeat(list(number_by_name.values()), len(table))]
            )
            cells = (table.columns[name].cast(pa.string()).chunks for name in number_by_name)
            columns["value"] = pa.chunked_array([chunk for chunks in cells for chunk in chunks])
            return replace(table, columns=columns)
    return table


def split_by_variable(table: Table, roles: dict[str, str]) -> list[tuple[str, Array, Table]]:
    """Split a long table into a (name, source row indices, table) triple for each variable."""
    name_by_role = {role: name for name, role in reversed(roles.items())}
    codes, texts = factorize_column(table.columns[name_by_role["variable"]])
    merged_codes, names = pd.factorize(np.array([text.casefold() for text in texts], object))
    if len(names) > MAX_COLUMN_COUNT:
        raise LimitExceededError(
            f"{table.source} has {len(names):,} variables, and the limit is {MAX_COLUMN_COUNT:,}. "
            "Split it."
        )
    parts = []
    for index in range(len(names)):
        rows = np.flatnonzero(merged_codes[codes] == index)
        name = texts[int(np.argmax(merged_codes == index))]
        if name and infer_role(name) not in ("label", "future", "variable"):
            columns = {key: column.take(rows) for key, column in table.columns.items()}
            unit_texts = (
                set(factorize_column(columns[name_by_role["unit"]])[1]) - {""}
                if "unit" in name_by_role
                else set()
            )
            if len(unit_texts) > 1:
                raise UnreadableFileError(
                    f"{name} mixes the units {format_list(sorted(unit_texts))}. Convert it to one."
                )
            columns[name] = columns.pop(name_by_role["value"])
            parts.append(
                (name, rows, replace(table, columns=columns, units={name: "".join(unit_texts)}))
            )
    return parts
