"""Parsing of the units and scale factors that the text above a table states."""

import re
from html import unescape
from typing import NamedTuple

from stationcast.data import units
from stationcast.data.header_parser import parse_header
from stationcast.data.variable import Variable

_UNIT_PHRASE_PATTERN = re.compile(r"(?i)\bin\s+(?:units of\s+)?(?:1\s+)?([^;:()\n]+)")


class Legend(NamedTuple):
    scale: float
    unit: str
    description: str


def _parse_unit_phrase(text: str) -> Legend | None:
    """Parse the first phrase such as `in 0.1 mm`, `in tenths of a degree C` or `in hPa`."""
    for match in _UNIT_PHRASE_PATTERN.finditer(text):
        tokens = re.split(r",\s|\.\s|\.$", match[1])[0].split()
        for token_count in range(min(len(tokens), 5), 0, -1):
            unit_text = " ".join(tokens[:token_count])
            scale, unit = units.parse_scaled_unit(unit_text) or (1.0, units.parse_unit(unit_text))
            if unit:
                return Legend(scale, unit, text[: match.start()])
    return None


def find_legend(variable: Variable, preamble: str) -> Legend | None:
    """Return the legend from the line that defines `variable`, or from one that scales its kind."""
    lines = unescape(preamble).splitlines()
    definition_pattern = re.compile(rf"(?i)[\W\d]*{re.escape(variable.name)}\s*[:=]\s*(.*)")
    for line in lines:
        if match := definition_pattern.fullmatch(line):
            return _parse_unit_phrase(match[1])
    for line in lines if variable.kind != "other" else ():
        for clause in re.split(r"[;,]\s|\band\b", line):
            legend = _parse_unit_phrase(clause)
            if (
                legend
                and legend.scale != 1
                and parse_header(legend.description).kind == variable.kind
            ):
                return legend
    return None
