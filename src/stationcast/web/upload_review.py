"""Summarize how an uploaded file was parsed, and offer choices for any ambiguity."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import format_duration
from stationcast.data.observations import Observations
from stationcast.sites.config import FileOptions
from stationcast.sites.sources.files import read_file, select_site_columns, to_site_rows
from stationcast.utils.errors import InputError
from stationcast.utils.notes import Option

_SPEED_UNITS = ("km/h", "m/s", "mph", "kn")
_UNITS_BY_COLUMN_KIND = {
    ("temperature", "Temperature"): ("°C", "°F"),
    ("min_temperature", "Lowest temperature"): ("°C", "°F"),
    ("max_temperature", "Highest temperature"): ("°C", "°F"),
    ("dew_point", "Dew point"): ("°C", "°F"),
    ("humidity", "Humidity"): ("%",),
    ("pressure", "Pressure"): ("hPa", "inHg", "mmHg", "kPa"),
    ("wind_speed", "Wind speed"): _SPEED_UNITS,
    ("wind_gust", "Gust"): _SPEED_UNITS,
    ("wind_direction", "Wind direction"): ("°",),
    ("amount", "Rain in each row"): ("mm", "in"),
    ("blank_is_dry", "Rain, left blank when dry"): ("mm", "in"),
    ("daily_counter", "Rain so far today"): ("mm", "in"),
    ("counter", "Rain as a running total"): ("mm", "in"),
    ("rate", "Rain an hour"): ("mm", "in"),
    ("radiation", "Solar radiation"): ("W/m²",),
}
# Values for the `columns` option of `read`, with their labels on the page.
COLUMN_TYPE_LABELS = {
    "ignore": "Leave it out",
    "time": "The time",
    "station": "The station's name",
} | {
    f"{kind}:{unit}": f"{label}, {unit}"
    for (kind, label), units in _UNITS_BY_COLUMN_KIND.items()
    for unit in units
}
_DATE_ORDERS = {"dmy": "Day, month, year", "mdy": "Month, day, year", "ymd": "Year, month, day"}
_PLACEHOLDERS = ("NAME", "UNIT")


class ColumnSummary(NamedTuple):
    name: str
    inferred_type: str
    value_range: str  # the minimum and the maximum, as text
    is_used: bool


@dataclass
class UploadReview:
    summary: str = ""
    columns: list[ColumnSummary] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    error_message: str = ""
    choices: dict[str, str] = field(default_factory=dict)  # labels by form value


def _to_form_choice(option: Option) -> tuple[str, str] | None:
    """Return the form value and label for an error's `option`, or None if no form can set it."""
    if isinstance(option.value, tuple):
        is_concrete = not set(option.value) & set(_PLACEHOLDERS)
        return (f"columns={'='.join(option.value)}", option.value[1]) if is_concrete else None
    if option.value is None or option.name not in FileOptions.model_fields:
        return None
    return f"{option.name}={option.value}", _DATE_ORDERS.get(option.value, option.value)


def _summarize_columns(observations: Observations) -> list[ColumnSummary]:
    used_indices = set(select_site_columns(observations).values())
    columns = []
    for index, variable in enumerate(observations.variables):
        values = observations.get_accepted_values(index)[0]
        value_range = f"{np.fmin.reduce(values):z.5g} to {np.fmax.reduce(values):z.5g}"
        inferred_type = variable.format_description()
        if variable.exclusion_reason and index not in used_indices:
            inferred_type += f": {variable.exclusion_reason}"
        columns.append(
            ColumnSummary(variable.name, inferred_type, value_range, index in used_indices)
        )
    return sorted(columns, key=lambda column: not column.is_used)


def inspect_upload(path: Path, file_options: FileOptions, timezone: str) -> UploadReview:
    """Read `path` with `file_options`. An `InputError` is reported in the result, not raised."""
    review = UploadReview()
    mentioned_names = list(file_options.columns)
    try:
        observations = read_file(path, file_options, timezone)
        grid = observations.grid
        review.summary = (
            f"{grid.length:,} rows, {format_duration(grid.step)} apart, "
            f"from {grid.label(0)[:16]} to "
            f"{grid.label(grid.length - 1)[:16]}."
        )
        review.columns = _summarize_columns(observations)
        review.notes = [note.text for note in observations.notes]
        to_site_rows(observations)
    except InputError as error:
        review.error_message = error.note.text.replace(f"{path.parent}/", "")
        review.choices = dict(filter(None, map(_to_form_choice, error.note.options)))
        mentioned_names += [
            option.value[0] for option in error.note.options if isinstance(option.value, tuple)
        ]
    listed_names = {column.name for column in review.columns} | set(_PLACEHOLDERS)
    review.columns += [
        ColumnSummary(name, "", "", False)
        for name in dict.fromkeys(mentioned_names)
        if name not in listed_names
    ]
    return review
