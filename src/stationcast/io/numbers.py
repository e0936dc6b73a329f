"""Parsing of numbers in local notations, and of the keywords and sentinels that replace them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stationcast.data import units
from stationcast.data.flags import Flag
from stationcast.data.variable import Variable
from stationcast.io.compass import parse_compass_point
from stationcast.io.table import factorize_column, is_text
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import AmbiguousInputError, UnreadableFileError
from stationcast.utils.notes import Option

_MISSING_PATTERN = re.compile(
    r"|n[./]?a\.?|nan|nat|n\.?d\.?|null|none|nil|m|x+|missing|no ?data|[-+]?inf\w*|[-–—_.?/*\\ ]+|"
    r"#\w.*|<na>|vrb|var\w*|err(or)?|unavailable|unknown"
)
_NUMBER_PATTERN = re.compile(
    r"'?([<>]?)\s*([-+]?)\s*((?:\d[\d.,' ]*|[.,]\d+)(?<! ))(e[-+]?\d+)?\s*(.*)"
)
# In 1,013 and 1.013 the separator may mark decimals or thousands.
_AMBIGUOUS_SEPARATOR_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_PACKED_VALUE_PATTERN = re.compile(r"[-+]?0\d{3,},\w")  # such as -0016,1
_UNIVERSAL_SENTINELS = (
    -99_999, -32_768, -9999.99, -9999.9, -9999, -7999, -6999, -999.99, -999.9, -999,
)  # fmt: skip
_KIND_DEPENDENT_SENTINELS = (
    -99.99, -99.9, -99, 99.99, 999, 999.9, 999.99, 6999, 7999, 9999, 9999.9, 32_767, 99_999,
)  # fmt: skip


class ParsedNumbers(NamedTuple):
    """Values and flags by row, the cells that were not numbers, and any unit in the cells."""

    values: Array
    flags: Array | None = None
    invalid_examples: tuple[str, ...] = ()
    invalid_count: int = 0
    unit: str = ""


def try_cast_to_float(column: pa.ChunkedArray) -> Array | None:
    """Return the column as floats if a plain cast succeeds, and otherwise None."""
    if pa.types.is_temporal(column.type) or pa.types.is_boolean(column.type):
        return None
    try:
        if pa.types.is_float32(column.type):  # a direct cast turns 12.3 into 12.300000191
            column = column.cast(pa.string())
        column[:100].cast(pa.float64(), safe=False)  # failing is slow, so fail early
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def normalize_number_text(text: str) -> str:
    """Return `text` in lower case with ASCII signs, and with (1.5) or 1.5- written as -1.5."""
    text = re.sub("[−–]", "-", unicodedata.normalize("NFKC", text).lower()).replace("’", "'")
    return re.sub(r"^\(([\d.,]*\d)\)$|^([\d.,]*\d)-$", r"-\1\2", text)


def detect_decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the most frequent unambiguous decimal mark in `texts`, or None."""
    votes = {".": 0, ",": 0}
    for text in texts:
        if (
            match := _NUMBER_PATTERN.fullmatch(normalize_number_text(text))
        ) and not _AMBIGUOUS_SEPARATOR_PATTERN.fullmatch(digits := match[3]):
            marks = re.findall(r"[.,]", digits)
            if marks and marks.count(marks[-1]) == 1:
                votes[marks[-1]] += 1
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def detect_file_decimal_mark(columns: Iterable[pa.ChunkedArray]) -> str | None:
    """Return `detect_decimal_mark` of a sample of the text columns' first cells."""
    samples = (pc.drop_null(column[:20_000])[:300] for column in columns if is_text(column))
    return detect_decimal_mark(
        text for sample in samples for text in factorize_column(sample)[1][:40]
    )


def _parse_keyword(text: str, variable: Variable, convention: str) -> tuple[float, int] | None:
    """Return the value and flag of a trace, calm, compass point or missing mark, or else None."""
    if text in ("t", "tr", "trace", "traza") and variable.is_intermittent:
        return 0.0, Flag.TRACE
    if text in ("calm", "calme", "calma", "c", "cv") and variable.kind.startswith("wind"):
        return np.nan if variable.is_circular else 0.0, Flag.CALM
    if variable.is_circular and (degrees := parse_compass_point(text, convention)) is not None:
        return degrees, Flag.OK
    return (np.nan, Flag.MISSING) if _MISSING_PATTERN.fullmatch(text) else None


def _check_not_packed(texts: Sequence[str], column_name: str) -> None:
    """Raise `UnreadableFileError` if over a third of `texts` join a value and a code."""
    packed_texts = list(filter(_PACKED_VALUE_PATTERN.fullmatch, texts))
    if len(packed_texts) > len(texts) / 3:
        raise UnreadableFileError(
            f"{column_name} packs a code beside each value, as in '{packed_texts[0]}'.",
            "Give the file with its provider's own header, or drop the column with {}.",
            Option("columns", (column_name, "ignore")),
        )


def read_numbers(
    column: pa.ChunkedArray,
    variable: Variable,
    file_decimal_mark: str | None,
    compass_convention: str = "",
) -> ParsedNumbers:
    """Parse a column's cells as values of `variable`. A missing or invalid cell becomes NaN.

    `file_decimal_mark` applies where the column does not show its own. Raise `AmbiguousInputError`
    if neither settles a number such as 1,013, and `UnreadableFileError` if the cells state
    different units.
    """
    if (file_decimal_mark != "," or not is_text(column)) and (
        values := try_cast_to_float(column)
    ) is not None:
        return ParsedNumbers(values)
    codes, texts = factorize_column(column)
    if file_decimal_mark != ",":
        distinct_cells = pa.chunked_array([[text or None for text in texts]], pa.string())
        if (values := try_cast_to_float(distinct_cells)) is not None:
            return ParsedNumbers(values[codes])
    _check_not_packed(texts[:200], variable.name)
    column_mark = detect_decimal_mark(texts[:2000]) or file_decimal_mark
    values = np.full(len(texts), np.nan)
    flags = np.zeros(len(texts), np.uint8)
    invalid_indices = []
    cell_units = set()
    for index, text in enumerate(map(normalize_number_text, texts)):
        match = _NUMBER_PATTERN.fullmatch(text)
        # NOAA writes an s after a suspect value, and a V after a variable one.
        is_suspect = bool(match and match[5] == "s" and variable.kind not in ("other", "sunshine"))
        unit = units.parse_unit(match[5]) if match and match[5] and not is_suspect else None
        if not match or not (unit or is_suspect or match[5] in ("", "*", "#", "*#", "e", "v")):
            if (keyword := _parse_keyword(text, variable, compass_convention)) is None:
                invalid_indices.append(index)
            values[index], flags[index] = keyword or (np.nan, Flag.MISSING)
            continue
        digits = re.sub(r"[' ](?=\d{3})", "", match[3])
        if _AMBIGUOUS_SEPARATOR_PATTERN.fullmatch(digits) and "," in digits and not column_mark:
            raise AmbiguousInputError(
                f"'{texts[index]}' in {variable.name} is ambiguous: the comma may mark decimals or "
                "thousands.",
                "Give {} or {}",
                Option("decimal", ","),
                Option("decimal", "."),
            )
        cell_mark = detect_decimal_mark([digits]) or column_mark or "."
        if not re.fullmatch(
            rf"(\d*|\d{{1,3}}([^\d{cell_mark}]\d{{3}})+)(\{cell_mark}\d*)?", digits
        ):
            invalid_indices.append(index)
            continue
        values[index] = float(
            match[2]
            + re.sub(rf"[^\d{cell_mark}]", "", digits).replace(cell_mark, ".")
            + (match[4] or "")
        )
        if match[1] == "<" and variable.is_intermittent:
            values[index], flags[index] = 0, Flag.TRACE
        elif match[1] or match[5] in ("*", "*#", "e"):
            flags[index] = Flag.ESTIMATED
        elif is_suspect:
            flags[index] = Flag.PROVIDER_SUSPECT
        cell_units |= {unit} if unit else set()
    if len(cell_units) > 1:
        raise UnreadableFileError(
            f"{variable.name} mixes the units {', '.join(sorted(cell_units))}. Convert it to one."
        )
    invalid_count = int(np.isin(codes, invalid_indices).sum()) if invalid_indices else 0
    return ParsedNumbers(
        values[codes],
        flags[codes],
        tuple(texts[index] for index in invalid_indices[:3]),
        invalid_count,
        "".join(cell_units),
    )


def mask_sentinels(values: Array, variable: Variable) -> Array:
    """Replace infinities with NaN, and the missing-value codes that `variable` cannot reach."""
    if variable.kind in ("pressure", "radiation", "snow_depth"):
        codes = [
            code
            for code in _KIND_DEPENDENT_SENTINELS
            if code in (9999, 9999.9) or code < 0 or code > 30_000
        ]
    elif variable.kind in ("other", "visibility"):
        codes = [-99.99, -99.9, 9999.9, 99_999]
    else:
        can_reach_100 = variable.is_circular or variable.kind == "humidity" or variable.unit == "°F"
        codes = [code for code in _KIND_DEPENDENT_SENTINELS if code != 99.99 or not can_reach_100]
    min_positive_code = min(code for code in [*codes, 1e15] if code > 0)
    rows = np.flatnonzero((values >= min_positive_code) | (values <= -99))
    candidates = values[rows]
    rows = rows[np.isin(candidates, [*_UNIVERSAL_SENTINELS, *codes]) | (np.abs(candidates) > 1e15)]
    if len(rows):
        values = values.copy()
        values[rows] = np.nan
    return values
