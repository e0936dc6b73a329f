"""Matching of a station's variables to an NWP model's columns."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from stationcast.data import units
from stationcast.data.header_parser import split_unit, split_words
from stationcast.data.variable import Variable
from stationcast.units.height import get_sensor_height

# Keywords that mark a variant of a quantity. A column and its variable must have the same ones.
_VARIANT_PATTERN = re.compile(
    r"apparent|feels|wet|bulb|virtual|direct|diffuse|dni|dhi|tilted|terrestrial|par|clear|instant|"
    r"snow|snowfall|showers|convective|mid|deficit|def|soil"
)
_CLOUD_LAYERS = ("low", "high")
_SPREAD_KEYWORDS = {"spread", "std", "stdev", "sd", "sigma"}
_PREFERRED_KEYWORDS = {"precipitation", "shortwave", "global", "ghi", "msl"}


def split_column_name(column: Variable, source: str = "") -> list[str]:
    """Return the words of the column's name, without its unit and the model name `source`."""
    tokens = split_words(split_unit(column.name)[0])
    source_tokens = split_words(source)
    for start in range(len(tokens) - len(source_tokens) + 1 if source_tokens else 0):
        if tokens[start : start + len(source_tokens)] == source_tokens:
            return tokens[:start] + tokens[start + len(source_tokens) :] or tokens
    return tokens


def _get_variant_keywords(variable: Variable) -> set[str]:
    tokens = split_column_name(variable)
    layers = {word for word in tokens if word in _CLOUD_LAYERS and variable.kind == "cloud"}
    return {word[:4] for word in tokens if _VARIANT_PATTERN.fullmatch(word)} | layers


def _is_candidate(variable: Variable, column: Variable, source: str) -> bool:
    lacks_unit = not (variable.unit and column.unit)
    if not (
        lacks_unit
        or units.is_convertible(column.unit, variable.unit)
        or is_flux_for_energy(variable, column)
    ):
        return False
    if split_column_name(column, source) == split_column_name(variable):
        return True
    is_same_quantity = (
        variable.kind == column.kind != "other" and variable.statistic == column.statistic
    )
    return (
        is_same_quantity
        and _get_variant_keywords(variable) == _get_variant_keywords(column)
        and get_sensor_height(column) < 1000
    )


def is_flux_for_energy(variable: Variable, column: Variable) -> bool:
    """Return whether `variable` is energy per step and `column` is mean power."""
    return (units.get_dimension(variable.unit), units.get_dimension(column.unit)) == (
        "energy",
        "flux",
    )


def find_matching_column(
    variable: Variable, columns: Sequence[Variable], source: str, user_matches: Mapping[str, str]
) -> Variable | None:
    """Return the column that best matches `variable`. `user_matches`, by its name, overrides."""
    if requested_name := user_matches.get(variable.name):
        return next(
            (column for column in columns if matches_name(column, requested_name, source)), None
        )

    def compute_distance(column: Variable) -> tuple[int, bool, bool]:
        tokens = split_column_name(column, source)
        height_difference = abs(get_sensor_height(column) - get_sensor_height(variable))
        # In forecasts `rain` may leave out showers, so a gauge is matched to `precipitation`.
        return (
            height_difference,
            not _PREFERRED_KEYWORDS & set(tokens),
            tokens != split_column_name(variable),
        )

    candidates = (column for column in columns if _is_candidate(variable, column, source))
    return min(candidates, key=compute_distance, default=None)


def matches_name(column: Variable, text: str, source: str) -> bool:
    return split_words(split_unit(text)[0]) in (
        split_column_name(column),
        split_column_name(column, source),
    )


def find_spread_column(mean_column: Variable, columns: Sequence[Variable]) -> Variable | None:
    """Return the column of the ensemble's standard deviation about `mean_column`, if any."""
    expected_tokens = set(split_column_name(mean_column)) - {"mean"}
    return next(
        (
            column
            for column in columns
            if (tokens := set(split_column_name(column))) & _SPREAD_KEYWORDS
            and tokens - _SPREAD_KEYWORDS == expected_tokens
        ),
        None,
    )


def is_qualifier(word: str) -> bool:
    """Return whether `word` describes the quantity, and so cannot be an NWP model's name."""
    word = word.lower()
    generic_match = re.fullmatch(
        r"\d.*|air|mean|avg|average|total|relative|surface|sea|station|solar", word
    )
    return bool(generic_match or _VARIANT_PATTERN.fullmatch(word)) or word in {
        *_CLOUD_LAYERS,
        *_SPREAD_KEYWORDS,
        *_PREFERRED_KEYWORDS,
    }
