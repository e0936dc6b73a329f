"""Chart geometry for the site pages' SVG. Both axes run from 0 to 100."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array, find_true_runs
from stationcast.sites.snapshot import Outcome, Reading, Series, Step
from stationcast.web.formatting import format_value

_DAY_LABEL_WIDTH = 17  # the width of a day's label on a phone
_VERTICAL_MARGIN = 16  # above and below the values, so that their labels fit


class Label(NamedTuple):
    x: float
    y: float
    text: str
    css_class: str = ""


class Bar(NamedTuple):
    x: float
    width: float
    top: float


@dataclass
class Panel:
    title: str
    css_class: str
    alt_text: str  # for screen readers
    legend: list[tuple[str, str]] = field(default_factory=list)  # CSS class and label
    paths: list[tuple[str, str]] = field(default_factory=list)  # CSS class and SVG path data
    bars: list[Bar] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    gridlines: list[Label] = field(default_factory=list)
    arrows: list[tuple[float, float]] = field(default_factory=list)  # x and wind direction


@dataclass
class Chart:
    panels: list[Panel]
    hour_labels: list[Label]
    day_labels: list[Label]
    now_x: float | None = None


class _Axes:
    """Maps times and values to chart coordinates."""

    def __init__(self, start_time: datetime, end_time: datetime) -> None:
        self.start_time = start_time.timestamp()
        self.duration_seconds = max(end_time.timestamp() - self.start_time, 1)
        self.y_min, self.y_max = 0.0, 1.0
        self.margin = _VERTICAL_MARGIN

    def scale_times(self, times: Sequence[datetime]) -> Array:
        return np.round(
            [100 * (time.timestamp() - self.start_time) / self.duration_seconds for time in times],
            2,
        )

    def scale_values(self, values: Array | Sequence[float] | float) -> Array:
        fraction = (np.asarray(values, float) - self.y_min) / (self.y_max - self.y_min)
        return np.round(100 - self.margin - fraction * (100 - self.margin - _VERTICAL_MARGIN), 2)

    def fit_y_axis(self, values: Array, min_span: float, from_zero: bool = False) -> list[Label]:
        """Set the y range to cover `values` and at least `min_span`, and return its gridlines."""
        low, high = 0 if from_zero else np.nanmin(values), np.nanmax(values)
        padding = max(min_span - (high - low), 0)
        self.y_min, self.y_max = (
            (low, high + padding) if from_zero else (low - padding / 2, high + padding / 2)
        )
        self.margin = 0 if from_zero else _VERTICAL_MARGIN
        min_step = (self.y_max - self.y_min) / 3.5
        magnitude = 10 ** np.floor(np.log10(min_step))
        step = magnitude * next(
            multiple for multiple in (1, 2, 5, 10) if multiple * magnitude >= min_step
        )
        if np.floor(self.y_max / step) <= np.ceil(self.y_min / step):
            step /= 2  # a single gridline would not show the scale
        levels = np.arange(np.ceil(self.y_min / step), np.floor(self.y_max / step) + 1) * step
        return [Label(0, float(self.scale_values(level)), f"{level:zg}") for level in levels]

    def build_line_path(self, x: Array, values: Array) -> str:
        """Return SVG path data for a line, with a break at each NaN."""
        y = self.scale_values(values)
        segments = (
            zip(x[start:stop], y[start:stop]) for start, stop in zip(*find_true_runs(~np.isnan(y)))
        )
        return "".join(
            "M" + "L".join(f"{px:g} {py:g}" for px, py in segment) for segment in segments
        )

    def build_band_path(self, x: Array, low: Array, high: Array) -> str:
        polygons = (
            self.build_line_path(
                np.r_[x[start:stop], x[start:stop][::-1]],
                np.r_[high[start:stop], low[start:stop][::-1]],
            )
            + "Z"
            for start, stop in zip(*find_true_runs(~np.isnan(low + high)))
        )
        return "".join(polygons)


def _extract_statistic(steps: Sequence[Step], variable_name: str, statistic: str = "mean") -> Array:
    return np.array(
        [getattr(step.values.get(variable_name), statistic, None) for step in steps], float
    )


def _find_local_extrema(values: Array, radius: int) -> list[tuple[int, bool]]:
    """Return the index of each extremum within `radius` steps, and whether it is a maximum."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(values, radius, constant_values=np.nan), 2 * radius + 1
    )
    interior_indices = range(2, len(values) - 2)
    return [
        (index, is_maximum)
        for is_maximum, find_extremum in ((True, np.nanargmax), (False, np.nanargmin))
        for index in interior_indices
        if not np.isnan(values[index]) and find_extremum(windows[index]) == radius
    ]


def _build_legend(panel: Panel, **labels: str) -> list[tuple[str, str]]:
    """Return an entry for each non-empty path of `panel`. `labels` are keyed by CSS class."""
    labels["band"] = "8 times in 10"
    return [(css_class, labels[css_class]) for css_class, path_data in panel.paths if path_data]


def _build_temperature_panel(
    axes: _Axes, steps: Sequence[Step], past_readings: Sequence[Reading], unit: str
) -> Panel:
    x = axes.scale_times([step.time for step in steps])
    mean, low, high = (
        _extract_statistic(steps, "temperature", statistic) for statistic in ("mean", "q10", "q90")
    )
    readings = np.array([reading.values.get("temperature") for reading in past_readings], float)
    min_text = format_value(np.nanmin(mean), unit)
    max_text = format_value(np.nanmax(mean), unit)
    panel = Panel(f"Temperature, {unit}", "temperature", f"From {min_text} to {max_text} {unit}")
    panel.gridlines = axes.fit_y_axis(np.r_[mean, low, high, readings], 6 if unit == "°C" else 10)
    if axes.y_min <= (freezing_point := 32 if unit == "°F" else 0) <= axes.y_max:
        panel.gridlines = [line for line in panel.gridlines if line.text != str(freezing_point)]
        panel.gridlines.append(
            Label(0, float(axes.scale_values(freezing_point)), str(freezing_point), "frost")
        )
    panel.paths = [
        ("band", axes.build_band_path(x, low, high)),
        ("line", axes.build_line_path(x, mean)),
        (
            "observed",
            axes.build_line_path(
                axes.scale_times([reading.time for reading in past_readings]), readings
            ),
        ),
    ]
    panel.legend = _build_legend(panel, line="Expected", observed="Measured")
    panel.labels = [
        Label(
            x[index],
            float(axes.scale_values(mean[index])),
            f"{format_value(mean[index], unit)}°",
            "above" if is_maximum else "below",
        )
        for index, is_maximum in _find_local_extrema(mean, 8)
    ]
    return panel


def _build_rain_panel(axes: _Axes, steps: Sequence[Step], unit: str) -> Panel:
    """Plot each hour's probability of rain or, for a point forecast, its amount."""
    x = axes.scale_times([step.time for step in steps])
    amounts = _extract_statistic(steps, "rain")
    percent_chances = 100 * _extract_statistic(steps, "rain", "chance")
    if np.isnan(percent_chances).all():
        values = amounts
        alt_text = f"{format_value(np.nansum(amounts), unit)} {unit} in all"
        panel = Panel(f"Rain, {unit} an hour", "rain", alt_text)
        panel.gridlines = axes.fit_y_axis(values, 2 if unit == "mm" else 0.1, from_zero=True)
    else:
        values = percent_chances
        alt_text = f"At most {np.nanmax(percent_chances):.0f}% in any hour"
        panel = Panel("Chance of rain, %", "rain", alt_text)
        panel.gridlines = axes.fit_y_axis(values, 100, from_zero=True)
    width = float(x[1] - x[0])
    panel.bars = [
        Bar(round(end - 0.9 * width, 2), round(0.8 * width, 2), top)
        for end, top in zip(x.tolist(), axes.scale_values(values).tolist())
        if top < 100 and end >= 0.9 * width
    ]
    return panel


def _build_wind_panel(axes: _Axes, steps: Sequence[Step], unit: str) -> Panel:
    x = axes.scale_times([step.time for step in steps])
    gusts = _extract_statistic(steps, "gust")
    mean, low, high = (
        _extract_statistic(steps, "wind", statistic) for statistic in ("mean", "q10", "q90")
    )
    panel = Panel(
        f"Wind, {unit}", "wind", f"Up to {format_value(np.nanmax(np.r_[mean, gusts]), unit)} {unit}"
    )
    panel.gridlines = axes.fit_y_axis(
        1.15 * np.r_[mean, high, gusts], {"km/h": 20, "m/s": 6}.get(unit, 12), from_zero=True
    )
    panel.paths = [
        ("band", axes.build_band_path(x, low, high)),
        ("line", axes.build_line_path(x, mean)),
        ("gust", axes.build_line_path(x, gusts)),
    ]
    panel.legend = _build_legend(panel, line="Mean", gust="Gusts")
    directions = _extract_statistic(steps, "direction")
    stride = -(-len(steps) // 12)
    panel.arrows = [
        (x[index], round(directions[index]))
        for index in range(1, len(x) - 1, stride)
        if not np.isnan(directions[index])
    ]
    return panel


def _build_chart(
    axes: _Axes, panels: list[Panel], times: Sequence[datetime], tick_hours: int
) -> Chart:
    """Add the time axis: a tick every `tick_hours` hours, and a label at each midnight."""
    x = axes.scale_times(times).tolist()
    hour_labels = [
        Label(tick_x, 0, f"{time:%H}")
        for tick_x, time in zip(x, times)
        if not time.hour % tick_hours and 2 < tick_x < 98
    ]
    day_start_indices = [
        index
        for index in range(len(times))
        if not index or times[index].date() != times[index - 1].date()
    ]
    # Omit labels that would overlap, starting with that of a short first day.
    day_labels = []
    min_label_x = (
        0.0
        if len(day_start_indices) == 1 or x[day_start_indices[1]] > _DAY_LABEL_WIDTH
        else x[day_start_indices[1]]
    )
    for index in day_start_indices:
        has_label = min_label_x <= x[index] < 100 - _DAY_LABEL_WIDTH
        day_labels.append(
            Label(x[index], 0, f"{times[index]:%a} {times[index].day}" if has_label else "")
        )
        min_label_x = x[index] + _DAY_LABEL_WIDTH if has_label else min_label_x
    return Chart(panels, hour_labels if tick_hours < 24 else [], day_labels)


def build_meteogram_chart(
    hourly_series: Series, steps: Sequence[Step], past_readings: Sequence[Reading], now: datetime
) -> Chart | None:
    """Chart `steps`, a subset of `hourly_series`, after the readings just before them."""
    if len(steps) < 2:
        return None
    past_readings = [
        reading
        for reading in past_readings
        if 0 < (steps[0].time - reading.time).total_seconds() <= 7 * 3600
    ]
    times = [reading.time for reading in past_readings] + [step.time for step in steps]
    axes = _Axes(times[0], times[-1])
    variable_names = {name for step in steps for name in step.values}
    panels = []
    if "temperature" in variable_names:
        panels.append(
            _build_temperature_panel(axes, steps, past_readings, hourly_series.units["temperature"])
        )
    if "rain" in variable_names:
        panels.append(_build_rain_panel(axes, steps, hourly_series.units["rain"]))
    if variable_names & {"wind", "gust"}:
        panels.append(
            _build_wind_panel(
                axes, steps, hourly_series.units.get("wind") or hourly_series.units["gust"]
            )
        )
    chart = _build_chart(axes, panels, times, 6)
    chart.now_x = float(axes.scale_times([now])[0]) if times[0] <= now <= times[-1] else None
    return chart if panels else None


def build_verification_chart(outcomes: Sequence[Outcome], unit: str) -> Chart | None:
    """Chart past temperature forecasts against the readings."""
    if len(outcomes) < 2:
        return None
    # Steps without an outcome stay empty, so that no line is drawn across them.
    step = median_low(
        next_outcome.time - outcome.time for outcome, next_outcome in pairwise(outcomes)
    )
    start_time = outcomes[0].time
    outcomes_by_row = {round((outcome.time - start_time) / step): outcome for outcome in outcomes}
    rows = range(max(outcomes_by_row) + 1)
    times = [
        outcomes_by_row[row].time if row in outcomes_by_row else start_time + row * step
        for row in rows
    ]
    median, low, high, raw, observed = (
        np.array([getattr(outcomes_by_row.get(row), name, None) for row in rows], float)
        for name in ("median", "q10", "q90", "raw", "observed")
    )
    axes = _Axes(times[0], times[-1])
    panel = Panel(f"Temperature, {unit}", "temperature", "The forecasts beside the readings")
    x = axes.scale_times(times)
    panel.gridlines = axes.fit_y_axis(np.r_[low, high, raw, observed], 6)
    lines = {"raw": raw, "line": median, "observed": observed}
    panel.paths = [
        ("band", axes.build_band_path(x, low, high)),
        *((css_class, axes.build_line_path(x, y)) for css_class, y in lines.items()),
    ]
    panel.legend = _build_legend(panel, line="Forecast", raw="Weather models", observed="Measured")
    return _build_chart(axes, [panel], times, 6 if len(times) < 60 else 24)
