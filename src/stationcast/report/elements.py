"""The elements of a page. A `Panel` is plain Plotly data, for both `.plot()` and the report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape, unescape
from typing import Any

import numpy as np
import pandas as pd

from stationcast.data.formatting import format_table_cells
from stationcast.data.grid import Grid
from stationcast.data.units import UNITS
from stationcast.numerics.arrays import Array
from stationcast.report.daily_summary import WeekSummary

TEXT_COLOUR = "#1d2733"
BLUE = "#1565b8"
GREY = "#8793a1"
RED = "#c73a2d"
ORANGE = "#dd8a12"
GREEN = "#2a8a5c"
BAND_COLOUR = "rgba(21, 101, 184, 0.16)"
MODEL_COLOURS = {
    "hybrid": BLUE,
    "arima": ORANGE,
    "var": GREEN,
    "lstm": "#8b55c4",
    "persistence": RED,
    "climatology": GREY,
    "guidance": "#b08900",
    "record": "#56a9b8",
}
_FALLBACK_COLOURS = ("#d562a6", "#8a6a3d", "#0d3a68", "#7aa82a", "#5c2e91")
MAX_POINT_COUNT = 1200
Trace = dict[str, Any]


def _get_legend_style(trace: Trace) -> str:
    """Return the CSS class of the trace's legend symbol."""
    if "fill" in trace or trace["type"] == "bar":
        return "area"
    if trace["mode"] == "markers":
        return "solid" if trace["marker"].get("symbol") == "line-ew" else "point"
    return str(trace["line"].get("dash", "solid"))


@dataclass(frozen=True)
class Panel:
    """A figure. `caption` says how to read it, and `x` and `y` are Plotly axis settings."""

    title: str
    caption: str
    traces: Sequence[Trace]
    x: dict[str, Any] = field(default_factory=dict)
    y: dict[str, Any] = field(default_factory=dict)
    divider_time: str | None = None  # a time to mark with a vertical line
    is_wide: bool = False
    height: int = 230
    custom_legend: Sequence[tuple[str, str, str]] = ()  # entries that precede those of the traces

    @property
    def legend(self) -> list[tuple[str, str, str]]:
        """Each trace's name, colour and symbol class. The legend is HTML, so that it can wrap."""
        entries = list(self.custom_legend)
        for trace in self.traces:
            if trace.get("showlegend", True) and trace["type"] != "heatmap":
                colour = trace.get("fillcolor", trace["marker"]["color"])
                entries.append((unescape(trace["name"]), colour, _get_legend_style(trace)))
        return entries if len(entries) > 1 else []

    @property
    def x_axis(self) -> dict[str, Any]:
        """`x`, with the full date and time as the hover format of a date axis."""
        if self.x.get("type") != "date":
            return self.x
        has_time_of_day = any("T" in str(time) for trace in self.traces for time in trace["x"][:1])
        return self.x | {"hoverformat": "%a %-d %b %Y" + ", %H:%M" * has_time_of_day}

    @property
    def data(self) -> list[Trace]:
        """The traces, with hover text that has the unit and a precision to suit the range."""
        values = np.array(
            [y for trace in self.traces for y in trace.get("y", ()) if y is not None], float
        )
        span = (np.ptp(values) or np.abs(values).max() or 1) if len(values) else 1
        decimal_count = int(np.clip(2 - np.floor(np.log10(span * 2)), 0, 6))
        title = self.y.get("title", {}).get("text", "")
        unit = "%" if "%" in title else title * (title in UNITS)
        template = f"%{{y:.{decimal_count}f}} {unit}<extra>%{{fullData.name}}"
        return [
            {"hovertemplate": f"{template}{trace.get('meta', '')}</extra>"} | trace
            for trace in self.traces
        ]

    @property
    def figure(self) -> dict[str, Any]:
        divider = {
            "type": "line",
            "x0": self.divider_time,
            "x1": self.divider_time,
            "yref": "paper",
            "y0": 0,
            "y1": 1,
        }
        layout = {
            "xaxis": DEFAULT_AXIS | self.x_axis,
            "yaxis": DEFAULT_AXIS | self.y,
            "shapes": [divider | {"line": {"color": GREY, "width": 1}}] * bool(self.divider_time),
            "showlegend": False,
        }
        return {"data": self.data, "layout": DEFAULT_LAYOUT | layout}


DEFAULT_AXIS = {"gridcolor": "#e9edf2", "zerolinecolor": "#c3cbd5", "automargin": True}
DEFAULT_LAYOUT = {
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": TEXT_COLOUR},
    "margin": {"l": 8, "r": 8, "t": 26, "b": 8},
    "plot_bgcolor": "white",
    "paper_bgcolor": "white",
    "hovermode": "x unified",
    "hoverlabel": {"namelength": -1},
    "modebar": {"bgcolor": "white", "color": GREY, "activecolor": BLUE},
}


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells. The columns in `numeric_mask` are right-aligned."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric_mask: Sequence[bool]
    note: str = ""
    links: Sequence[str] = ()  # for each row, the anchor that its first cell links to
    cell_classes: Sequence[Sequence[str]] = ()  # CSS classes: "", "good", "caution" or "bad"


@dataclass(frozen=True)
class TableGroup:
    """Narrow tables that are laid out side by side, or stacked on a narrow screen."""

    title: str
    tables: Sequence[TextTable]
    note: str = ""


@dataclass(frozen=True)
class Collapsible:
    """Elements under a heading that expands and collapses."""

    title: str
    elements: Sequence[Element]
    is_expanded: bool = False
    anchor: str = ""


Element = Panel | TextTable | TableGroup | WeekSummary | Collapsible | str


def get_model_colour(model: str, models: Sequence[str]) -> str:
    """Return the colour in `MODEL_COLOURS`, or a fallback by the model's index in `models`."""
    other_models = [name for name in models if name not in MODEL_COLOURS]
    return (
        MODEL_COLOURS.get(model)
        or _FALLBACK_COLOURS[other_models.index(model) % len(_FALLBACK_COLOURS)]
    )


def build_table(
    title: str, frame: pd.DataFrame, note: str = "", max_row_count: int = 60
) -> TextTable:
    title, header, rows, numeric_mask = format_table_cells(title, frame, max_row_count)
    truncation_note = f" Only the first {max_row_count} of {len(frame):,} rows are shown." * (
        len(frame) > max_row_count
    )
    return TextTable(title, header, rows, numeric_mask, (note + truncation_note).strip())


def escape_label(text: str) -> str:
    """Escape user-supplied `text`, because Plotly interprets HTML tags in labels."""
    return escape(text, quote=False)


def build_axis(title: str, **properties: Any) -> dict[str, Any]:
    return {"title": {"text": escape_label(title), "standoff": 6}, **properties}


def to_json_numbers(values: Any) -> list[Any]:
    """Convert `values` to nested lists, with six significant digits and None for NaN."""
    array = np.asarray(values, float)
    if array.ndim > 1:
        return [to_json_numbers(row) for row in array]
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in array.tolist()]


def format_iso_times(grid: Grid, row_indices: Array) -> list[str]:
    local_times = grid.to_timestamps(row_indices).tz_localize(None).to_numpy("datetime64[s]")
    return np.datetime_as_string(
        local_times, "s" if grid.step % 60 else "m" if grid.is_subdaily else "D"
    ).tolist()


def build_line_trace(
    x: Any, y: Any, name: str, colour: str, mode: str = "lines", **style: Any
) -> Trace:
    styles = {"line": {"color": colour, "width": 2} | style, "marker": {"color": colour, "size": 6}}
    return {
        "type": "scatter",
        "mode": mode,
        "x": list(x),
        "y": to_json_numbers(y),
        "name": escape_label(name),
        **styles,
    }


def build_bar_trace(x: Any, y: Any, name: str, colour: str, **properties: Any) -> Trace:
    return {
        "type": "bar",
        "x": list(x),
        "y": to_json_numbers(y),
        "name": escape_label(name),
        "marker": {"color": colour},
        **properties,
    }


def build_band_traces(
    x: Sequence[Any],
    low: Array,
    high: Array,
    name: str,
    colour: str = BAND_COLOUR,
    hover_suffixes: tuple[str, str] = (", low", ", high"),
) -> list[Trace]:
    """Return two traces that shade the area between `low` and `high`."""
    edge = build_line_trace(x, low, name, colour, width=0)
    return [
        edge | {"showlegend": False, "meta": hover_suffixes[0]},
        edge
        | {
            "y": to_json_numbers(high),
            "fill": "tonexty",
            "fillcolor": colour,
            "meta": hover_suffixes[1],
        },
    ]


def downsample_min_max(values: Array) -> Array:
    """Return the row indices of each block's minimum and maximum, so that no peak is lost."""
    if len(values) <= 2 * MAX_POINT_COUNT:
        return np.arange(len(values))
    block_size = -(-len(values) // MAX_POINT_COUNT)
    blocks = np.pad(values, (0, -len(values) % block_size), constant_values=np.nan).reshape(
        -1, block_size
    )
    extreme_offsets = (
        np.nan_to_num(blocks, nan=np.inf).argmin(axis=1),
        np.nan_to_num(blocks, nan=-np.inf).argmax(axis=1),
    )
    return np.unique(np.array(extreme_offsets) + block_size * np.arange(len(blocks)))
