"""Parsing of space-aligned tables under a ruled header, whose names may contain spaces."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from stationcast.numerics.arrays import Array

_HEADER_RULE_PATTERN = re.compile(r"\s*[-=]{20,}\s*")
_AM_PM_SPACE_PATTERN = re.compile(r"(?i)(?<=\d:\d\d) (?=[ap]m?\b)")
_SPACE_PLACEHOLDER = "\x1f"  # stands for a space that does not end a cell


def _split_line(line: str, ends: Array) -> list[str]:
    """Assign each token to the first column whose end offset, in `ends`, is after its start."""
    cells: list[list[str]] = [[] for _ in ends]
    for token in re.finditer(r"[^ ]+", line):
        column = int(np.searchsorted(ends, token.start(), "right"))
        cells[min(column, len(ends) - 1)].append(token[0].replace(_SPACE_PLACEHOLDER, " "))
    return [" ".join(cell) for cell in cells]


def convert_fixed_width_to_tsv(text: str, first_lines: Sequence[str]) -> str | None:
    """Return the table tab-separated with a one-row header, or None if it has no header rule."""
    rule_index = next(
        (
            index
            for index, line in enumerate(first_lines[:40])
            if _HEADER_RULE_PATTERN.fullmatch(line)
        ),
        0,
    )
    if not rule_index or "\t" in text[:100_000]:
        return None
    body = [
        _AM_PM_SPACE_PATTERN.sub(_SPACE_PLACEHOLDER, line)
        for line in text.split("\n")[rule_index + 1 :]
        if line.strip()
    ]
    end_counts = Counter(
        tuple(token.end() for token in re.finditer(r"[^ ]+", line)) for line in body[:200]
    )
    ends = np.array(
        max(end_counts, key=lambda offsets: (len(offsets), end_counts[offsets]), default=())
    )
    if len(ends) < 2:
        return None
    header_index = (
        rule_index - 2
        if rule_index > 1 and first_lines[rule_index - 2].startswith("  ")
        else rule_index - 1
    )
    name_parts = zip(*(_split_line(line, ends) for line in first_lines[header_index:rule_index]))
    header = [" ".join(filter(None, parts)) for parts in name_parts]
    rows = (
        [cell.replace(_SPACE_PLACEHOLDER, " ") for cell in cells]
        if len(cells := re.findall(r"[^ ]+", line)) == len(ends)
        else _split_line(line, ends)
        for line in body
    )
    return "\n".join([*first_lines[:header_index], *map("\t".join, [header, *rows])]) + "\n"
