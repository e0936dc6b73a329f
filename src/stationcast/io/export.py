"""Writing tables as CSV, Parquet or JSON."""

from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from stationcast.utils.errors import InvalidOptionError

EXPORT_SUFFIXES = (".csv", ".parquet", ".json")
_FORMULA_PATTERN = r"^(\s*[=+\-@]|[\t\r])"


def detect_export_format(path: str | Path) -> str:
    if (suffix := Path(path).suffix.lower()) not in EXPORT_SUFFIXES:
        raise InvalidOptionError(
            f"Cannot determine the format of {path}. End it in {', '.join(EXPORT_SUFFIXES)}."
        )
    return suffix


def _format_iso_times(times: pd.Series, is_date_only: bool) -> pa.Array:
    """Format as ISO 8601, with an offset if `times` has a zone."""
    codes, unique_times = pd.factorize(times)
    local_times = unique_times.tz_localize(None).to_numpy("datetime64[s]")
    text = pa.array(local_times.astype("datetime64[D]") if is_date_only else local_times).cast(
        pa.string()
    )
    text = pc.replace_substring(text, " ", "T")
    if unique_times.tz is not None:
        offset_minutes = (local_times - unique_times.to_numpy("datetime64[s]")).astype(
            np.int64
        ) // 60
        offset_codes, unique_minutes = pd.factorize(offset_minutes)
        offsets = [
            f"{'-' if value < 0 else '+'}{abs(value) // 60:02}:{abs(value) % 60:02}"
            for value in unique_minutes
        ]
        text = pc.binary_join_element_wise(
            text, pa.array(offsets, pa.string()).take(offset_codes), ""
        )
    return text.take(pa.array(codes, mask=codes < 0))


def _round_significant_digits(values: np.ndarray) -> pa.Array:
    """Round to ten significant digits, which removes floating-point noise."""
    magnitudes = np.abs(np.where(np.isfinite(values) & (values != 0), values, 1))
    scale = 10.0 ** np.clip(9 - np.floor(np.log10(magnitudes)), 0, 22)
    return pa.array(np.round(values * scale) / scale + 0.0, from_pandas=True)


def _escape_formulas(texts: pd.Series) -> pa.Array:
    """Prefix an apostrophe to text that a spreadsheet would run as a formula."""
    codes, unique = pd.factorize(texts)
    escaped = pc.replace_substring_regex(
        pa.array([str(text) for text in unique], pa.string()), _FORMULA_PATTERN, r"'\1"
    )
    return escaped.take(pa.array(codes, mask=codes < 0))


def _format_csv_column(values: pd.Series) -> pa.Array | pd.Series:
    if values.dtype.kind == "f":
        return _round_significant_digits(values.to_numpy())
    return values if values.dtype.kind in "iub" else _escape_formulas(values)


def write_table(table: pd.DataFrame, file: BinaryIO, suffix: str) -> None:
    """Write `table` to `file` in the format of `suffix`, one of `EXPORT_SUFFIXES`."""
    if suffix == ".parquet":
        table.to_parquet(file, index=False)
        return
    time_columns = [name for name in table if table[name].dtype.kind == "M"]
    is_date_only = all(
        table[name].dt.tz is None and table[name].dt.normalize().equals(table[name])
        for name in time_columns
    )
    columns = {name: _format_iso_times(table[name], is_date_only) for name in time_columns}
    if suffix == ".json":
        table = table.assign(**{name: text.to_pylist() for name, text in columns.items()})
        file.write(table.to_json(orient="records", force_ascii=False).encode())
        return
    for name in table.columns.difference(time_columns):
        columns[name] = _format_csv_column(table[name])
    header = pd.DataFrame(columns=_escape_formulas(table.columns.to_series()).to_pylist())
    file.write(header.to_csv(index=False, lineterminator="\n").encode())
    body = pa.table({str(name): columns[name] for name in table})
    csv.write_csv(body, file, csv.WriteOptions(include_header=False))
