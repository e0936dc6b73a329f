"""Render `ReportContents` as one self-contained HTML page."""

from __future__ import annotations

import hashlib
import platform
from datetime import datetime
from importlib import metadata, resources

import numpy as np
from markupsafe import Markup

from stationcast.data.formatting import format_age
from stationcast.data.grid import Grid, format_duration
from stationcast.data.observations import Observations
from stationcast.data.station import Station
from stationcast.evaluation.results import Backtest
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import has_any_value
from stationcast.qc.health.results import Health
from stationcast.report import data_section, diagnostics_section, forecast_section, skill_section
from stationcast.report.contents import ReportContents
from stationcast.report.elements import Element, TextTable
from stationcast.report.health_section import build_health_section
from stationcast.report.templating import create_template_environment
from stationcast.utils.notes import Note, format_cli_option, format_python_option
from stationcast.utils.version import VERSION

_PROVENANCE_NOTE_KINDS = ("guidance_used", "aside")  # notes that are not warnings
_LIBRARIES = ("numpy", "pandas", "numba", "statsmodels", "plotly")


def hash_observations(observations: Observations) -> str:
    """Return a SHA-256 digest of the values and their axes, independent of the file format."""
    grid = observations.grid
    digest = hashlib.sha256(
        repr((observations.stations, observations.names, grid.start, grid.step)).encode()
    )
    for values in observations.values:
        digest.update(values.astype("<f4").tobytes())
    return digest.hexdigest()


def _describe_timezone(grid: Grid) -> str:
    if grid.zone and not grid.is_naive:
        return grid.zone
    if grid.display_timezone is None or grid.is_naive:
        return "The file's own clock" if grid.is_subdaily else "The file's own dates"
    return str(grid.display_timezone)


def _find_last_observed_row(contents: ReportContents, grid: Grid) -> int:
    """Return the last row of `grid` with an observation at any of the report's stations."""
    observations = contents.observations
    selected = observations.select(
        [name for name in contents.subject[1] if name in observations.stations] or None
    )
    observed_rows = np.flatnonzero(has_any_value(selected.values, (0, 2)))
    return (
        min(int(grid.find_rows(observations.grid.to_seconds(observed_rows[-1]))), grid.length - 1)
        if len(observed_rows)
        else grid.length - 1
    )


def _build_header_fields(contents: ReportContents) -> dict[str, str]:
    grid = contents.forecasts[0].grid if contents.forecasts else contents.observations.grid
    last_row = _find_last_observed_row(contents, grid)
    age_seconds = grid.compute_age_seconds(last_row)
    fields = {
        "Latest data": grid.label(last_row),
        "Its age": format_age(age_seconds) if age_seconds > 60 else "Up to date",
        "Time zone": _describe_timezone(grid),
        "Step": format_duration(grid.step),
    }
    stations = contents.subject[1]
    if (
        len(stations) == 1
        and contents.observations.station_metadata.get(stations[0], Station("")).has_coordinates
    ):
        fields["Place"] = contents.observations.station(stations[0]).format_coordinates()
    if contents.forecasts and last_row < grid.length - 1:
        fields["Forecast from"] = grid.label(grid.length - 1)
    models = ", ".join(forecast.model for forecast in contents.forecasts)
    return fields | ({"Model": models} if models else {})


def _collect_warnings(contents: ReportContents) -> list[str]:
    backtest = None if contents.forecasts else contents.backtest
    results: list[ForecastArrays | Backtest | Health | None] = [
        *contents.forecasts,
        backtest,
        contents.health,
    ]
    notes = [note for result in results if result for note in result.notes]
    format_option = format_cli_option if contents.command else format_python_option
    warnings = [
        note.format_message(format_option)
        for note in notes
        if note.kind not in ("credit", *_PROVENANCE_NOTE_KINDS)
    ]
    if any(
        forecast.grid.compute_age_seconds(int(forecast.target_rows[-1, -1])) > 0
        for forecast in contents.forecasts
    ):
        warnings.insert(
            0, "The record ends long ago, so the forecast is for times that have already passed."
        )
    return list(dict.fromkeys(warnings))


def _build_provenance_section(contents: ReportContents) -> list[Element]:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _LIBRARIES)
    rows = [
        ["Command", contents.command or "Made from Python"],
        *(
            ["Model", diagnostics.model.format_constructor_call()]
            for diagnostics in contents.model_diagnostics
        ),
        ["Data", contents.observations.describe()],
        ["Fingerprint (SHA-256)", hash_observations(contents.observations)],
        [
            "Versions",
            f"stationcast {VERSION}, Python {platform.python_version()}, {versions}",
        ],
        ["Made", datetime.now().astimezone().isoformat(" ", "minutes")],
    ]
    provenance_notes = (
        note for note in _collect_notes(contents) if note.kind in _PROVENANCE_NOTE_KINDS
    )
    return [
        TextTable("", [], rows, [False, False]),
        *provenance_notes,
        *filter(None, [contents.credit]),
    ]


def _collect_notes(contents: ReportContents) -> list[Note]:
    """Return one note of each kind from the forecasts, the backtest and the health result."""
    results: list[ForecastArrays | Backtest | Health] = [
        *contents.forecasts,
        *filter(None, [contents.backtest]),
        *filter(None, [contents.health]),
    ]
    return list({note.kind: note for result in results[::-1] for note in result.notes}.values())


def _build_evaluation_section(contents: ReportContents) -> list[Element]:
    scored_forecasts = [
        forecast for forecast in contents.daily_forecasts[:1] if forecast.verdict is not None
    ] + list(contents.forecasts[:1])
    elements = [
        element
        for forecast in scored_forecasts
        for element in skill_section.build_verdict_elements(forecast)
    ]
    if backtest := contents.backtest:
        if len(backtest.models) > 1 or not contents.forecasts:
            elements += skill_section.build_ranking_elements(backtest)
        elements += skill_section.build_skill_elements(backtest, contents.event_backtests)
    return elements


def render_page(contents: ReportContents) -> str:
    sections: dict[str, list[Element]] = {}
    if contents.forecasts:
        sections["Forecast"] = forecast_section.build_forecast_section(
            contents.forecasts, contents.daily_forecasts, contents.event_forecasts
        )
    sections["How good it has been"] = _build_evaluation_section(contents)
    sections["Sensors"] = build_health_section(contents.health) if contents.health else []
    sections["The data"] = data_section.build_data_section(
        contents.cleaned, contents.cleaning_results, contents.observations
    )
    model_sections = [
        diagnostics_section.build_model_section(
            *diagnostics_and_forecast, len(contents.model_diagnostics) == 1
        )
        for diagnostics_and_forecast in zip(contents.model_diagnostics, contents.forecasts)
    ]
    sections["Diagnostics"] = [
        *(
            diagnostics_section.build_exploration_section(contents.exploration)
            if contents.exploration
            else []
        ),
        *model_sections,
    ]
    sections["To reproduce it"] = _build_provenance_section(contents)
    subject, stations = contents.subject
    name = (
        contents.observations.station(stations[0]).display_name
        if len(stations) == 1
        else f"{len(stations):,} stations"
    )
    plotly_source = (
        resources.files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    )
    return (
        create_template_environment("stationcast.report")
        .get_template("page.html")
        .render(
            name=name,
            subject=subject,
            header_fields=_build_header_fields(contents),
            warnings=_collect_warnings(contents),
            credits_open_meteo=any(note.kind == "credit" for note in _collect_notes(contents)),
            sections={heading: elements for heading, elements in sections.items() if elements},
            plotly_source=Markup(plotly_source),
        )
    )
