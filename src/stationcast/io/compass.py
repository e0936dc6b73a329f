"""Parsing of compass points, in which the letter O is east or west by language."""

from __future__ import annotations

import re
from collections.abc import Iterable

import pyarrow as pa

from stationcast.data.formatting import COMPASS_POINTS
from stationcast.io.table import factorize_column, is_text
from stationcast.utils.errors import AmbiguousInputError
from stationcast.utils.notes import Option

# By the column override that states each convention, its letters and their English equivalents.
COMPASS_CONVENTIONS = {
    "o_is_east": str.maketrans("oz", "es"),  # German, Dutch
    "o_is_west": str.maketrans("ol", "we"),  # Spanish, French, Italian, Portuguese
}
_DEGREES_BY_POINT = {point.lower(): 22.5 * index for index, point in enumerate(COMPASS_POINTS)}


def _normalize_point(text: str) -> str:
    return re.sub(r"(?<=[nsew])(orth|outh|ast|est)|[-. ]", "", text.lower())


def parse_compass_point(text: str, convention: str = "") -> float | None:
    """Return degrees from north, or None. An empty `convention` accepts only English letters."""
    letters = COMPASS_CONVENTIONS.get(convention, {})
    return _DEGREES_BY_POINT.get(_normalize_point(text).translate(letters))


def _select_points(texts: Iterable[str]) -> list[str]:
    """Return those of `texts` that are compass points in any convention."""
    return [
        text
        for text in texts
        if any(parse_compass_point(text, name) is not None for name in COMPASS_CONVENTIONS)
    ]


def has_compass_points(column: pa.ChunkedArray) -> bool:
    """Return whether most of the distinct texts in the first rows are abbreviated points."""
    if not is_text(column):
        return False
    texts = [text for text in factorize_column(column[:5000])[1] if text]
    points = _select_points(text for text in texts if len(text) <= 3 and text.isalpha())
    return len(points) >= max(4, len(texts) * 0.7)


def infer_compass_convention(column: pa.ChunkedArray, column_name: str) -> str:
    """Return the key of `COMPASS_CONVENTIONS` that a column uses, or "" if it has no O.

    O is the direction that the column writes with no other letter. Raise `AmbiguousInputError` if
    both east and west, or neither, have another letter.
    """
    if not is_text(column):
        return ""
    points = _select_points(text for text in factorize_column(column)[1] if text[:1].isalpha())
    example = next((point for point in points if "o" in _normalize_point(point)), None)
    if example is None:
        return ""
    letters = set("".join(map(_normalize_point, points)))
    is_west = bool(letters & set("el"))
    is_east = bool(letters & set("wz"))
    if is_west == is_east:
        raise AmbiguousInputError(
            f"'{example}' in {column_name} is ambiguous: O is east in German and Dutch, and west "
            "in Spanish, Portuguese, French and Italian.",
            "Give {} or {}.",
            *(Option("columns", (column_name, name)) for name in COMPASS_CONVENTIONS),
        )
    return "o_is_west" if is_west else "o_is_east"
