"""The report's section on the input data and its quality control."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stationcast.data.flags import Flag, is_changed, is_removed, is_suspect
from stationcast.data.formatting import format_variable_title
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import has_any_value, subsample_evenly
from stationcast.qc.cleaning import Cleaned
from stationcast.report.elements import (
    BLUE,
    GREEN,
    ORANGE,
    RED,
    TEXT_COLOUR,
    Collapsible,
    Element,
    Panel,
    build_axis,
    build_line_trace,
    build_table,
    downsample_min_max,
    escape_label,
    format_iso_times,
    to_json_numbers,
)

MAX_MARKER_COUNT = 400
MAX_PLOTTED_VARIABLE_COUNT = 24
MAX_LISTED_ROW_COUNT = 6000  # over all stations' tables, with at most 100 in each
_GAP_COLOURS = {
    "Complete": "#dce9f6",
    "Up to 10% missing": "#f8e3b9",
    "Up to half": "#eeb061",
    "Over half": "#dd7340",
    "All missing": "#a82a20",
}


def _truncate_labels(names: Sequence[str]) -> list[str]:
    """Elide the middle of long names, and number those that then collide."""
    labels = [name if len(name) < 24 else f"{name[:11]}…{name[-12:]}" for name in names]
    return [
        escape_label(label if labels.count(label) == 1 else f"{label} ({index + 1})")
        for index, label in enumerate(labels)
    ]


def build_gap_calendar_panel(observations: Observations, station_index: int) -> Panel:
    """Build a variable × time heatmap of the fraction of missing values."""
    is_missing = np.isnan(observations.values[station_index])
    bin_size = -(-observations.grid.length // 240)
    is_missing &= observations.flags[station_index] != Flag.CALM
    bin_starts = np.arange(0, len(is_missing), bin_size)
    missing_fractions = (
        np.add.reduceat(is_missing, bin_starts, dtype=int)
        / np.diff(bin_starts, append=len(is_missing))[:, None]
    ).T
    colours = list(_GAP_COLOURS.values())
    heatmap = {
        "type": "heatmap",
        "x": format_iso_times(observations.grid, bin_starts),
        "z": np.searchsorted([0, 0.1, 0.5, 1 - 1e-9], missing_fractions).tolist(),
        "customdata": to_json_numbers((100 * missing_fractions).round(1)),
        "zmin": 0,
        "zmax": len(colours) - 1,
        "ygap": 2,
        "colorscale": [
            [index / (len(colours) - 1), colour] for index, colour in enumerate(colours)
        ],
        "showscale": False,
        "hovertemplate": "%{customdata}% missing<extra></extra>",
    }
    labels = _truncate_labels(observations.names)
    y_axis = {
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "autorange": "reversed",
        "showgrid": False,
        "zeroline": False,
    }
    station = observations.station(observations.stations[station_index])
    return Panel(
        f"Calendar of gaps: {station.display_name}",
        f"In all, {is_missing.mean():.1%} of the values are missing.",
        [heatmap],
        {"type": "date", "showgrid": False},
        y_axis,
        is_wide=True,
        height=90 + 20 * len(labels),
        custom_legend=[(name, colour, "area") for name, colour in _GAP_COLOURS.items()],
    )


def build_series_panel(
    observations: Observations, station_index: int, variable_index: int
) -> Panel:
    values = observations.values[station_index, :, variable_index]
    variable = observations.variables[variable_index]
    row_indices = (
        subsample_evenly(np.arange(len(values)), 1500)
        if variable.is_circular
        else downsample_min_max(values)
    )
    trace = build_line_trace(
        format_iso_times(observations.grid, row_indices),
        values[row_indices],
        "As read",
        BLUE,
        "markers" if variable.is_circular else "lines",
        width=1,
    )
    trace["marker"]["size"] = 2
    return Panel(
        format_variable_title(variable),
        "The readings as the file has them.",
        [trace],
        {"type": "date"},
        build_axis(variable.unit),
        is_wide=True,
    )


def build_cleaning_panel(cleaned: Cleaned, station_index: int, variable_index: int) -> Panel:
    """Plot the accepted values, with markers for those that were filled, suspect or removed."""
    observations = cleaned.observed
    index = np.s_[station_index, :, variable_index]
    flags = cleaned.flags[index]
    observed = observations.values[index]
    values = cleaned.values[index]
    panel = build_series_panel(cleaned.checked, station_index, variable_index)
    traces = [panel.traces[0] | {"name": "Kept"}]
    counts = []
    for name, mask, y, colour, symbol in (
        ("Filled", cleaned.fill_codes[index] > 0, values, GREEN, "circle"),
        (
            "Suspect",
            is_suspect(flags) & (flags != Flag.CONSTANT),
            observed,
            ORANGE,
            "circle-open",
        ),
        ("Removed", is_removed(flags), observed, RED, "x"),
    ):
        counts.append(f"{mask.sum():,} {name.lower()}")
        if len(row_indices := subsample_evenly(np.flatnonzero(mask), MAX_MARKER_COUNT)):
            marker = {"color": colour, "symbol": symbol, "size": 4 if name == "Filled" else 7}
            traces.append(
                build_line_trace(
                    format_iso_times(observations.grid, row_indices),
                    y[row_indices],
                    name,
                    TEXT_COLOUR,
                    "markers",
                )
                | {"marker": marker}
            )
    return Panel(
        panel.title,
        f"Before and after cleaning: {', '.join(counts)}.",
        traces,
        panel.x,
        panel.y,
        is_wide=True,
        height=220,
    )


def _build_qc_tables(
    cleaned: Cleaned, station_index: int, max_row_count: int
) -> tuple[str, list[Element]]:
    """Return a summary of one station's changed, suspect and missing values, and their tables."""
    periods = cleaned.list_flagged_periods(station_index)
    name = cleaned.observed.stations[station_index]
    gaps = periods[periods["is_gap"]].sort_values("steps", ascending=False, kind="stable")
    changed = periods[periods["is_changed"]]
    suspect = periods[~periods["is_gap"] & ~periods["is_changed"]]
    caption = "For a run of several steps, the figures are its first."
    tables: list[Element] = [
        build_table(
            f"{title}: {name}",
            rows[["variable", "from", "to", "steps", *columns]],
            note,
            max_row_count,
        )
        for title, rows, columns, note in (
            ("Changed values", changed, ["reason", "observed", "value"], caption),
            ("Suspect values, which were kept", suspect, ["reason", "observed"], caption),
            ("Gaps, longest first", gaps, [], ""),
        )
        if len(rows)
    ]
    counts = (
        f"{rows['steps'].sum():,} {label}"
        for rows, label in ((changed, "changed"), (suspect, "suspect"), (gaps, "missing"))
    )
    return ", ".join(counts), tables or ["It has no gaps, and no reading was doubted or changed."]


def _build_station_qc_elements(cleaning_results: Sequence[Cleaned]) -> list[Element]:
    stations = [
        (cleaned, station_index)
        for cleaned in cleaning_results
        for station_index in range(len(cleaned.observed.stations))
    ]
    max_row_count = int(np.clip(MAX_LISTED_ROW_COUNT // (3 * len(stations)), 3, 100))
    collapsibles = []
    for position, (cleaned, station_index) in enumerate(stations):
        counts, tables = _build_qc_tables(cleaned, station_index, max_row_count)
        name = cleaned.observed.station(cleaned.observed.stations[station_index]).display_name
        collapsibles.append(
            Collapsible(f"{name}: {counts}", tables, anchor=f"data-station-{position + 1}")
        )
    if len(stations) == 1:
        return [*collapsibles]
    summary = pd.concat([cleaned.summary(by="station") for cleaned in cleaning_results]).drop(
        columns="filled"
    )
    summary = summary.sort_values(["removed", "suspect"], ascending=False)
    anchors = {
        cleaned.observed.stations[station_index]: collapsible.anchor
        for (cleaned, station_index), collapsible in zip(stations, collapsibles)
    }
    overview = build_table(
        "Each station's values, the most changed first", summary, max_row_count=len(summary)
    )
    return [replace(overview, links=summary["station"].map(anchors).tolist()), *collapsibles]


def build_data_section(
    cleaned: Cleaned, cleaning_results: Sequence[Cleaned], input_observations: Observations
) -> list[Element]:
    """Build the section's elements. The figures show the first station of `cleaned`."""
    observations = cleaned.observed
    variable_indices = np.flatnonzero(has_any_value(observations.values[0], 0)).tolist()
    name = observations.station().display_name
    caption = (
        "These verdicts use hindsight. A forecast's own checks see only the rows up to its origin."
    )
    scope = (
        name if len(observations.stations) == 1 else f"all {len(observations.stations):,} stations"
    )
    panels: list[Element] = [
        build_cleaning_panel(cleaned, 0, variable_index)
        for variable_index in variable_indices[:MAX_PLOTTED_VARIABLE_COUNT]
    ]
    if len(variable_indices) > MAX_PLOTTED_VARIABLE_COUNT:
        panels.append(
            f"Only the first {MAX_PLOTTED_VARIABLE_COUNT} of {len(variable_indices):,} "
            "variables are drawn."
        )
    return [
        " ".join([input_observations.describe() + ".", *input_observations.notes]),
        build_table(f"What each column was taken to be: {scope}", cleaned.summary(), caption),
        build_gap_calendar_panel(observations, 0),
        Collapsible(
            f"The series before and after cleaning: {name}",
            panels,
            len(variable_indices) <= 4 and bool(is_changed(cleaned.flags[0]).any()),
        ),
        *_build_station_qc_elements(cleaning_results),
    ]
