"""Parsing of one table column into a variable with values and flags."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stationcast.data import units
from stationcast.data.accumulation import (
    AMOUNT,
    HOUR,
    infer_accumulation_from_unit,
    parse_accumulation,
)
from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.grid import YEAR
from stationcast.data.header_parser import parse_header, split_unit
from stationcast.data.kinds import KINDS
from stationcast.data.variable import Variable
from stationcast.io.blocks import Column
from stationcast.io.compass import COMPASS_CONVENTIONS, has_compass_points, infer_compass_convention
from stationcast.io.formats.common import read_numeric_column
from stationcast.io.legend import find_legend
from stationcast.io.numbers import ParsedNumbers, mask_sentinels, read_numbers
from stationcast.io.profile import Field, FormatProfile, find_matching_pattern
from stationcast.io.table import Table, factorize_column
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InvalidOptionError, find_name_index, format_list
from stationcast.utils.notes import Note

UNLISTED_REASON = "not one of the format's weather columns"


def _apply_kind_override(variable: Variable, keyword: str) -> Variable:
    """Apply a kind (with any `min_` or `max_`), an accumulation form or a compass convention."""
    keyword = keyword.strip().lower().replace(" ", "_")
    if keyword in COMPASS_CONVENTIONS:
        return replace(variable, kind="wind_direction", unit="°", exclusion_reason="")
    if parse_accumulation(keyword):
        return replace(variable, kind="precipitation", statistic="", exclusion_reason="")
    statistic, _, suffix = keyword.partition("_")
    if statistic in ("min", "max"):
        keyword = suffix
        variable = replace(variable, statistic=statistic)
    kind = list(KINDS)[find_name_index(keyword, list(KINDS), "kind")]
    return replace(variable, kind=kind, exclusion_reason="")


def apply_column_override(
    variable: Variable, scale: float, override: str
) -> tuple[Variable, float]:
    """Return `variable` and its scale factor after an `override` of KIND, KIND:UNIT or UNIT."""
    kind, colon, unit_text = override.partition(":")
    if not colon and (units.parse_unit(kind) or units.parse_scaled_unit(kind)):
        unit_text = kind
        kind = ""
    if kind.strip():
        variable = _apply_kind_override(variable, kind)
    unit = variable.unit
    if unit_text:
        scale, unit = units.parse_scaled_unit(unit_text) or (
            scale,
            units.parse_unit(unit_text) or unit_text.strip(),
        )
        variable = replace(
            variable,
            candidate_units=(),
            accumulation=infer_accumulation_from_unit(unit_text) or variable.accumulation,
        )
    is_compatible = variable.kind in ("other", "radiation") or units.is_convertible(
        variable.traits.metric, unit
    )
    if unit_text and not is_compatible:
        valid_units = (
            name for name in units.UNITS if units.is_convertible(variable.traits.metric, name)
        )
        raise InvalidOptionError(
            f"'{unit_text}' is not a unit of {variable.kind}. "
            f"Choose from: {format_list(valid_units)}."
        )
    return replace(variable, unit=unit if is_compatible else ""), scale


def find_quality_column(table: Table, name: str, profile: FormatProfile) -> str | None:
    """Return the name of the column with the provider's quality codes for column `name`."""
    quality_columns = profile.quality_columns
    expected_name = (
        quality_columns.get(name.upper(), "")
        if isinstance(quality_columns, Mapping)
        else quality_columns.format(split_unit(name)[0])
    )
    return next((key for key in table.columns if key.casefold() == expected_name.casefold()), None)


def _read_quality_flags(table: Table, name: str, profile: FormatProfile) -> Array | None:
    quality_column = find_quality_column(table, name, profile)
    if quality_column is None:
        return None
    codes, texts = factorize_column(table.columns[quality_column])
    patterns = (find_matching_pattern(profile.quality_codes, text) for text in texts)
    return np.array(
        [profile.quality_codes[pattern] if pattern else Flag.OK for pattern in patterns], np.uint8
    )[codes]


def _is_row_number(values: Array) -> bool:
    first_values = values[:200]
    steps = np.diff(first_values[~np.isnan(first_values)])
    return len(steps) > 5 and abs(steps[0]) == 1 and bool((steps == steps[0]).mean() > 0.95)


def _infer_variable(table: Table, name: str) -> tuple[Variable, float]:
    """Infer the variable and its scale factor from the header, the units row or the legend."""
    unit_text = table.units.get(name, "") or split_unit(name)[1]
    if scaled_unit := units.parse_scaled_unit(unit_text):
        return replace(parse_header(split_unit(name)[0], scaled_unit[1]), name=name), scaled_unit[0]
    variable = parse_header(name, table.units.get(name, ""))
    if not variable.unit and (legend := find_legend(variable, table.preamble)):
        legend_variable = parse_header(legend.description, legend.unit)
        identified = (
            legend_variable if legend_variable.kind != "other" else parse_header(name, legend.unit)
        )
        return replace(identified, name=name), legend.scale
    if not variable.is_circular and has_compass_points(table.columns[name]):
        return Variable(name, "wind_direction", "°"), 1
    return variable, 1


def _make_variable(name: str, field: Field) -> Variable:
    accumulation = field.accumulation or infer_accumulation_from_unit(field.unit)
    # The provider documents the form of its rain, so it is not inferred from the values.
    if field.kind == "precipitation" and not (accumulation or field.statistic):
        accumulation = AMOUNT
    unit = units.parse_unit(field.unit) or field.unit
    exclusion_reason = field.exclusion_reason or parse_header(name).exclusion_reason
    return Variable(
        name,
        field.kind,
        unit,
        field.statistic,
        candidate_units=field.candidate_units,
        has_row_units=field.has_row_units,
        accumulation=accumulation,
        exclusion_reason=exclusion_reason,
    )


def _decode_column(
    cells: ParsedNumbers,
    variable: Variable,
    field: Field | None,
    scale: float,
    quality_flags: Array | None,
) -> Column:
    """Mask sentinels, merge the provider's `quality_flags`, decode traces and apply `scale`."""
    values = cells.values
    flags = cells.flags
    values = (
        mask_sentinels(values, variable) if scale == 1 else np.where(values <= -999, np.nan, values)
    )
    if field and field.missing_values:
        values = np.where(np.isin(values, field.missing_values), np.nan, values)
    if quality_flags is not None:
        flags = (
            quality_flags
            if flags is None
            else np.maximum(flags * (flags != Flag.MISSING), quality_flags)
        )
    if field and field.trace_value is not None:
        is_trace = values == field.trace_value
        values = np.where(is_trace, 0, values)
        flags = np.where(is_trace, Flag.TRACE, Flag.OK if flags is None else flags).astype(np.uint8)
    if scale != 1:  # dividing by 10 gives 0.3, where multiplying by 0.1 does not
        values = values / round(1 / scale) if scale < 1 else values * scale
    return Column(variable, values, flags)


def _read_periods(table: Table, field: Field) -> Array:
    """Return the seconds that each row's amount covers, or 0 where the file does not say."""
    if not field.period_column:
        return np.full(len(table), field.period_seconds)
    counts = read_numeric_column(table, field.period_column)
    if not len(counts):
        return np.zeros(len(table), np.int64)
    is_valid = (counts > 0) & (counts * field.period_seconds <= YEAR)
    return (np.where(is_valid, counts, 0) * field.period_seconds).astype(np.int64)


def read_column(
    table: Table,
    name: str,
    profile: FormatProfile,
    override: str,
    decimal_mark: str | None,
    notes: list[Note],
) -> Column | str:
    """Parse column `name`, or return the reason why it is excluded. Append to `notes`."""
    assert not callable(profile.fields)
    pattern = find_matching_pattern(profile.fields, name)
    field = profile.fields[pattern] if pattern else None
    if not (field or override) and (pattern or profile.excludes_unlisted):
        return UNLISTED_REASON
    variable, scale = (
        (_make_variable(name, field), field.scale) if field else _infer_variable(table, name)
    )
    if override:
        variable, scale = apply_column_override(variable, scale, override)
    convention = override.partition(":")[0].strip().lower().replace(" ", "_")
    inferred_convention = ""
    if variable.is_circular and convention not in COMPASS_CONVENTIONS:
        convention = inferred_convention = infer_compass_convention(table.columns[name], name)
    cells = read_numbers(table.columns[name], variable, decimal_mark, convention)
    if cells.invalid_count > (~np.isnan(cells.values)).sum():
        return "not numbers"
    if cells.invalid_count and not set(cells.invalid_examples) <= {name, table.units.get(name)}:
        text = f"{name}: {cells.invalid_count:,} cell(s) are not numbers, and count as gaps"
        notes.append(
            Note("not_numbers", f"{text}: {format_list(map(repr, cells.invalid_examples))}.")
        )
    if cells.unit and not variable.unit:
        variable = parse_header(name, cells.unit)
        variable = apply_column_override(variable, scale, override)[0] if override else variable
    if variable.kind == "other" and not override and _is_row_number(cells.values):
        return "a row number"
    if day_pattern := find_matching_pattern(profile.day_end_hours, name):
        variable = replace(variable, day_ends=round(HOUR * profile.day_end_hours[day_pattern]))
    column = _decode_column(
        cells, variable, field, scale, _read_quality_flags(table, name, profile)
    )._replace(compass_convention=inferred_convention)
    if field and field.period_seconds:
        periods = _read_periods(table, field)
        if field.parent_column and not periods.all():
            flags = np.zeros(len(periods), np.uint8) if column.flags is None else column.flags
            is_open_ended = (periods == 0) & (flags < FIRST_REMOVED)
            column = column._replace(
                flags=np.where(is_open_ended, np.uint8(Flag.ACCUMULATED), flags)
            )
        column = column._replace(periods=periods, parent_column=field.parent_column)
    return column
