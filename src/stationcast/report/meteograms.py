"""Meteograms: the figures of one station's forecast of one variable."""

from __future__ import annotations

import numpy as np

from stationcast.data.formatting import (
    choose_decimal_count,
    format_compass_point,
    format_time_labels,
)
from stationcast.data.header_parser import split_unit
from stationcast.data.variable import Variable
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array
from stationcast.report.elements import (
    BLUE,
    GREY,
    TEXT_COLOUR,
    Panel,
    build_axis,
    build_band_traces,
    build_bar_trace,
    build_line_trace,
    format_iso_times,
    to_json_numbers,
)


def _format_variable_title(variable: Variable) -> str:
    """Return the quantity and then the column name, which may be as obscure as TN."""
    stem = split_unit(variable.name)[0]
    if variable.kind == "other" or stem.casefold() == variable.quantity_name:
        return stem[:1].upper() + stem[1:]
    return f"{variable.quantity_name.capitalize()} ({stem})"


def _get_recent_history(
    forecast: ForecastArrays, station_index: int, variable_index: int
) -> tuple[Array, Array, Array | None]:
    """Return the recent rows, their observations, and the climatology up to the horizon."""
    name = forecast.stations[station_index]
    variable = forecast.variables[variable_index]
    recent = forecast.get_recent_observations(name)
    origin = int(forecast.origins[-1])
    if recent is None:
        return np.empty(0, int), np.empty(0), None
    row_count = min(max(round(1.5 * forecast.horizon), 6), recent.observations.grid.length)
    row_indices = np.arange(origin - row_count + 1, origin + forecast.horizon + 1)
    climatology = recent.compute_climatology(
        name, variable, forecast.grid.compute_phases(row_indices)
    )
    return (
        row_indices[:row_count],
        recent.get_readings(name, variable, forecast.grid, row_indices[:row_count]),
        climatology,
    )


class _MeteogramBuilder:
    """Builds the panels of one variable's forecast, preceded by the recent observations."""

    def __init__(self, forecast: ForecastArrays, station_index: int, variable_index: int) -> None:
        selected = forecast.select_by_index([station_index], [variable_index])
        grid = forecast.grid
        target_rows = forecast.target_rows[-1]
        self.variable = selected.variables[0]
        self.title = _format_variable_title(selected.variables[0])
        past_rows, self.observed_values, self.climatology = _get_recent_history(
            forecast, station_index, variable_index
        )
        self.past_times = format_iso_times(grid, past_rows)
        self.forecast_times = format_iso_times(grid, target_rows)
        self.lead_labels = format_time_labels(grid, target_rows)
        self.mean = selected.mean[0, -1, :, 0]
        self.nonzero_percent = 100 * selected.chance_of_any[0, -1, :, 0]
        self.q10, self.q30, self.q70, self.q90 = selected.quantiles([0.1, 0.3, 0.7, 0.9])[
            0, -1, :, 0
        ].T
        self.divider_time = str(np.datetime64(self.forecast_times[0], "s") - grid.step // 2)
        tick_format = "%H:%M<br>%a %-d" if grid.is_subdaily else "%a<br>%-d %b"
        self.x_axis = {"type": "date", "tickformat": "%b<br>%Y" if grid.is_monthly else tick_format}

    def build_direction_panel(self) -> Panel:
        stride = -(-len(self.forecast_times) // 12)
        angles = to_json_numbers(self.mean[::stride] % 360 - 180)
        arrows = build_line_trace(
            self.forecast_times[::stride], self.mean[::stride], "Forecast", BLUE, "markers"
        )
        arrows["hovertemplate"] = "from %{y:.0f}°<extra>Forecast</extra>"
        arrows["marker"] = {"symbol": "arrow", "size": 14, "color": BLUE, "angle": angles}
        traces = [
            build_line_trace(
                self.past_times, self.observed_values, "Observed", TEXT_COLOUR, "markers"
            ),
            arrows,
        ]
        y_axis = build_axis(
            "wind from", range=[-25, 385], tickvals=[0, 90, 180, 270, 360], ticktext=list("NESWN")
        )
        first_direction = format_compass_point(self.mean[0])
        caption = (
            f"The wind is first expected from the {first_direction}, and the arrows fly with it."
        )
        return Panel(self.title, caption, traces, self.x_axis, y_axis, self.divider_time)

    def build_probability_panel(self) -> Panel:
        bars = build_bar_trace(self.forecast_times, self.nonzero_percent, "Chance", BLUE)
        if len(self.nonzero_percent) <= 14:
            bars |= {
                "text": [f"{percent:.0f}%" for percent in self.nonzero_percent],
                "textposition": "outside",
                "cliponaxis": False,
            }
        peak_label = self.lead_labels[self.nonzero_percent.argmax()]
        caption = (
            f"It is likeliest on {peak_label}, with a chance of {self.nonzero_percent.max():.0f}%."
        )
        x_axis = (
            self.x_axis | {"tickvals": self.forecast_times}
            if len(self.forecast_times) <= 10
            else self.x_axis
        )
        if self.nonzero_percent.max() < 0.5:
            caption = "The chance is under 1% throughout."
        return Panel(
            f"{self.title}: the chance of any",
            caption,
            [bars],
            x_axis,
            build_axis("%", range=[0, 100]),
        )

    def build_amount_panel(self) -> Panel:
        q90_markers = build_line_trace(
            self.forecast_times, self.q90, "1 in 10 gets more", BLUE, "markers"
        )
        q90_markers["marker"] = {
            "symbol": "line-ew",
            "color": BLUE,
            "size": 10,
            "line": {"color": BLUE, "width": 2},
        }
        traces = [
            build_bar_trace(
                self.past_times, self.observed_values, "Observed", GREY, offsetgroup="a"
            ),
            build_bar_trace(self.forecast_times, self.mean, "Expected", BLUE, offsetgroup="a"),
            q90_markers,
        ]
        y_max = np.nanmax(
            [
                *self.observed_values,
                *self.mean,
                *self.q90,
                self.variable.convert_difference(1) or 1e-9,
            ]
        )
        if len(self.forecast_times) > 48:
            q90_markers["marker"]["size"] = 3
        caption = "Expected amounts average wet and dry outcomes, so if it is wet, expect more."
        return Panel(
            self.title,
            caption,
            traces,
            self.x_axis,
            build_axis(self.variable.unit, range=[0, 1.08 * y_max]),
            self.divider_time,
        )

    def build_continuous_panel(self) -> Panel:
        mode = "lines+markers" if len(self.forecast_times) <= 14 else "lines"
        traces = build_band_traces(self.forecast_times, self.q10, self.q90, "8 times in 10")
        traces += build_band_traces(
            self.forecast_times, self.q30, self.q70, "4 in 10", "rgba(21, 101, 184, 0.26)"
        )
        if self.climatology is not None:
            traces.append(
                build_line_trace(
                    self.past_times + self.forecast_times,
                    self.climatology,
                    "Normal",
                    GREY,
                    dash="dot",
                )
            )
        traces.append(
            build_line_trace(self.past_times, self.observed_values, "Observed", TEXT_COLOUR, mode)
        )
        traces.append(
            build_line_trace(self.forecast_times, self.mean, "Forecast", BLUE, mode, width=3)
        )
        decimal_count = choose_decimal_count(np.r_[self.q10, self.q90], self.variable)
        unit = self.variable.unit
        lowest, highest = (
            f"on {self.lead_labels[lead]}, at {self.mean[lead]:z.{decimal_count}f} {unit}".rstrip()
            for lead in (self.mean.argmin(), self.mean.argmax())
        )
        caption = f"Expected to be lowest {lowest}, and highest {highest}."
        return Panel(
            self.title,
            caption,
            traces,
            self.x_axis,
            build_axis(self.variable.unit),
            self.divider_time,
        )


def build_meteogram(
    forecast: ForecastArrays, station_index: int, variable_index: int
) -> list[Panel]:
    """Return one variable's panel, or two for rain: its probability and its amount."""
    builder = _MeteogramBuilder(forecast, station_index, variable_index)
    if builder.variable.is_circular:
        return [builder.build_direction_panel()]
    if builder.variable.is_intermittent:
        return [builder.build_probability_panel(), builder.build_amount_panel()]
    return [builder.build_continuous_panel()]
