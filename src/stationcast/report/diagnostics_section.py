"""The report's diagnostics section: exploratory statistics and the fitted models' details."""

from __future__ import annotations

import calendar
from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd

from stationcast.data.formatting import format_quantity, format_variable_title
from stationcast.data.grid import format_duration
from stationcast.diagnostics.exploration import Exploration
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.models.lstm.ensemble import LearningCurve
from stationcast.numerics.arrays import has_any_value
from stationcast.report.contents import ModelDiagnostics
from stationcast.report.data_section import MAX_PLOTTED_VARIABLE_COUNT
from stationcast.report.elements import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    Collapsible,
    Element,
    Panel,
    build_axis,
    build_band_traces,
    build_bar_trace,
    build_line_trace,
    build_table,
    escape_label,
    format_iso_times,
    to_json_numbers,
)
from stationcast.report.forecast_tables import list_forecast_variable_indices

_COLOURS = (BLUE, ORANGE, GREEN, RED, "#8b55c4", "#19a3b8", "#8a6a3d", "#d562a6", GREY)
_TREND_CAPTION = "Low and high are the 95% interval, which allows for autocorrelation."


def build_exploration_panels(exploration: Exploration, variable_index: int) -> list[Panel]:
    """Plot the first station's cycles and autocorrelations, for one variable.

    `variable_index` refers to `exploration.noncircular_observations`.
    """
    observations = exploration.noncircular_observations
    panels = []
    variable = observations.variables[variable_index]
    timestamps = observations.grid.to_timestamps()
    for name, group_keys in (("year", timestamps.month), ("day", timestamps.hour)):
        groups = pd.Series(observations.values[0, :, variable_index]).groupby(group_keys.to_numpy())
        if groups.ngroups > 2:
            means = groups.mean()
            x = (
                [calendar.month_abbr[month] for month in means.index]
                if name == "year"
                else means.index.tolist()
            )
            traces = [
                *build_band_traces(
                    x, groups.quantile(0.1), groups.quantile(0.9), "8 readings in 10"
                ),
                build_line_trace(x, means, "Mean", BLUE),
            ]
            caption = (
                f"The mean varies by {means.max() - means.min():.3g} {variable.unit} over the "
                f"{name}."
            )
            panels.append(
                Panel(
                    f"Through the {name}",
                    caption,
                    traces,
                    build_axis("hour") if name == "day" else {},
                    build_axis(variable.unit),
                )
            )
    rows = exploration.autocorrelation[
        exploration.autocorrelation["variable"] == variable.name
    ].head(exploration.lags)
    for column, name, caption in (
        (
            "acf",
            "Autocorrelation",
            "How alike values are that lie this far apart, where the grey band is chance.",
        ),
        (
            "pacf",
            "Partial autocorrelation",
            "What each lag adds to the shorter ones, where the grey band is chance.",
        ),
    ):
        lags = rows["lag"].tolist()
        traces = build_band_traces(
            lags, -rows["bound"], rows["bound"], "Chance", "rgba(135, 147, 161, 0.25)"
        )
        traces += [
            build_bar_trace(lags, rows[f"anomaly_{column}"], "Anomalies", BLUE),
            build_line_trace(lags, rows[column], "Readings", ORANGE, width=1.5),
        ]
        panels.append(
            Panel(
                name,
                caption,
                traces,
                build_axis(f"lag, in steps of {format_duration(observations.grid.step)}"),
                build_axis("correlation"),
            )
        )
    return panels


def _build_correlation_panel(exploration: Exploration) -> Panel:
    rows = exploration.cross_correlation.query("lag == 0")
    names = rows["variable"].unique()[:MAX_PLOTTED_VARIABLE_COUNT]
    matrix = rows.pivot_table("correlation", "variable", "other").reindex(
        index=names, columns=names
    )
    heatmap = {
        "type": "heatmap",
        "z": to_json_numbers(matrix.round(2)),
        "zmin": -1,
        "zmax": 1,
        "xgap": 1,
        "ygap": 1,
        "hovertemplate": "%{z}<extra></extra>",
    }
    heatmap |= {
        "colorscale": [[0, BLUE], [0.5, "#f4f6f8"], [1, RED]],
        "colorbar": {"thickness": 10},
    }
    axis = {
        "tickvals": list(range(len(names))),
        "ticktext": [escape_label(name[:16]) for name in names],
        "showgrid": False,
        "zeroline": False,
    }
    caption = "Red pairs depart from their normals together, and blue pairs in opposite ways."
    return Panel(
        "Correlations of anomalies",
        caption,
        [heatmap],
        axis,
        axis | {"autorange": "reversed"},
        height=170 + 18 * len(names),
    )


def build_exploration_section(exploration: Exploration) -> list[Element]:
    observations = exploration.noncircular_observations
    variable_indices = np.flatnonzero(has_any_value(observations.values[0], 0))[
        :MAX_PLOTTED_VARIABLE_COUNT
    ].tolist()
    if not variable_indices:
        return [build_table("Summary", exploration.summary)]
    stationarity_caption = (
        "ADF supposes a unit root, and KPSS supposes none. Anomalies are the readings less their "
        "cycles."
    )
    tables: list[Element] = [
        build_table("Summary", exploration.summary),
        build_table("Seasonality", exploration.seasonality, "Strength runs from 0 to 1."),
        *[build_table("Trend per decade", exploration.trends, _TREND_CAPTION)]
        * (len(exploration.trends) > 0),
        build_table("Stationarity", exploration.stationarity, stationarity_caption),
    ]
    collapsibles = [
        Collapsible(
            f"{format_variable_title(observations.variables[variable_index])}: "
            f"{observations.station().display_name}",
            build_exploration_panels(exploration, variable_index),
            variable_index == variable_indices[0],
        )
        for variable_index in variable_indices
    ]
    return [
        *collapsibles,
        Collapsible(
            "Statistics, seasonality, trend and stationarity",
            tables
            + [_build_correlation_panel(exploration)] * (len(exploration.cross_correlation) > 0),
        ),
    ]


def _build_lag_criteria_panel(orders: pd.DataFrame) -> Panel:
    names = ("AIC", "HQ", "SC")
    traces = [
        build_line_trace(orders["lags"].tolist(), orders[name], name, colour, "lines+markers")
        for name, colour in zip(names, _COLOURS)
    ]
    selection_text = ", ".join(
        f"{name} chooses {orders['lags'].iloc[orders[name].argmin()]}" for name in names
    )
    return Panel(
        "Lag criteria",
        f"Lower is better: {selection_text}.",
        traces,
        build_axis("lags"),
        build_axis("criterion"),
    )


def _build_impulse_response_panels(
    responses: pd.DataFrame, units_by_name: dict[str, str]
) -> list[Panel]:
    panels = []
    for name, rows in list(responses.groupby("variable", sort=False))[:12]:
        impulses = list(rows.groupby("impulse", sort=False))
        strongest_indices = sorted(
            range(len(impulses)), key=lambda index: -impulses[index][1]["response"].abs().max()
        )[:4]
        traces = [
            build_line_trace(
                impulses[index][1]["step"].tolist(),
                impulses[index][1]["response"],
                impulses[index][0][:20],
                _COLOURS[index % len(_COLOURS)],
            )
            for index in strongest_indices
        ]
        caption = (
            "How it moves after a typical shock to each of the variables that matter most to it."
        )
        panels.append(
            Panel(
                f"Response of {name}",
                caption,
                traces,
                build_axis("steps after the shock"),
                build_axis(units_by_name.get(name, "standard deviations")),
            )
        )
    return panels


def _build_learning_curve_panel(curves: Sequence[LearningCurve]) -> Panel:
    """Plot the training and validation losses of each network that was trained."""
    traces = []
    trained_curves = [curve for curve in curves if len(curve.update_counts)]
    for number, (curve, colour) in enumerate(zip(trained_curves, cycle(_COLOURS)), 1):
        updates = curve.update_counts.tolist()
        training = build_line_trace(
            updates, curve.training_losses, "Training", colour, dash="dot", width=1
        )
        traces += [
            build_line_trace(updates, curve.validation_losses, f"Network {number}", colour),
            training | {"showlegend": False},
        ]
    caption = (
        "Each network is kept where its solid validation line is lowest, while the dotted "
        "training line falls on."
    )
    return Panel(
        "Learning curves", caption, traces, build_axis("updates"), build_axis("loss, standardised")
    )


def _build_correction_panel(forecast: ForecastArrays, variable_index: int) -> Panel:
    """Plot the first station's forecast before and after the hybrid's correction."""
    assert forecast.base_mean is not None
    variable = forecast.variables[variable_index]
    x = format_iso_times(forecast.grid, forecast.target_rows[-1])
    base_mean = forecast.base_mean[0, -1, :, variable_index]
    mean = forecast.mean[0, -1, :, variable_index]
    raw_guidance = (
        None if forecast.raw_guidance is None else forecast.raw_guidance[0, -1, :, variable_index]
    )
    is_guided = raw_guidance is not None and has_any_value(raw_guidance, None)
    base_name = "First guess" if is_guided else "ARIMA"
    traces = [
        *(
            trace | {"hoverinfo": "skip", "hovertemplate": None}
            for trace in build_band_traces(x, base_mean, mean, "Correction")
        ),
        build_line_trace(x, base_mean, base_name, ORANGE),
        build_line_trace(x, mean, "Hybrid", BLUE),
    ]
    max_correction = format_quantity(np.abs(mean - base_mean).max(), variable)
    caption = f"The correction moves ARIMA's forecast by at most {max_correction}."
    if is_guided and raw_guidance is not None:
        traces.append(build_line_trace(x, raw_guidance, "Weather models", GREY, dash="dot"))
        caption = (
            "The first guess is the weather models less their recent error here. The correction "
            f"moves it by at most {max_correction}."
        )
    return Panel(
        f"{base_name} and the correction: {variable.name}",
        caption,
        traces,
        {"type": "date"},
        build_axis(variable.unit),
    )


def build_model_section(
    model_diagnostics: ModelDiagnostics, forecast: ForecastArrays, is_expanded: bool
) -> Collapsible:
    summary = dict(model_diagnostics.tables)
    elements: list[Element] = [f"{model_diagnostics.model.format_constructor_call()}."]
    if forecast.base_mean is not None:
        elements += [
            _build_correction_panel(forecast, variable_index)
            for variable_index in list_forecast_variable_indices(forecast, 0)
            if not forecast.variables[variable_index].is_circular
        ][:6]
    if model_diagnostics.learning_curves:
        elements.append(_build_learning_curve_panel(model_diagnostics.learning_curves))
    if "Order selection" in summary:
        elements.append(_build_lag_criteria_panel(summary["Order selection"]))
    if (responses := summary.pop("Orthogonal impulse responses", None)) is not None:
        units_by_name = (
            {variable.name: variable.unit for variable in model_diagnostics.variables}
            if model_diagnostics.model.plain
            else {}
        )
        elements.append(
            Collapsible(
                "Impulse responses", _build_impulse_response_panels(responses, units_by_name)
            )
        )
    if not model_diagnostics.model.plain:
        elements.append("Where a table below gives no unit, it refers to standardised anomalies.")
    for name, frame in summary.items():
        if "step" in frame:
            frame = frame[frame["step"] == frame["step"].max()]
        elements.append(
            Collapsible(name, [build_table("", frame, max_row_count=200)])
            if len(frame) > 20
            else build_table(name, frame)
        )
    return Collapsible(
        f"The {model_diagnostics.model.display_name} model: {model_diagnostics.station}",
        elements,
        is_expanded,
    )
