"""The report's section on forecast skill: the holdout verdict and the backtest's scores."""

from __future__ import annotations

import calendar
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from stationcast.data.formatting import format_number, format_percent, format_variable_title
from stationcast.data.grid import format_duration
from stationcast.evaluation.event_metrics import event_scores, reliability
from stationcast.evaluation.formatting import (
    format_backtest_heading,
    format_score_caption,
    format_score_header,
    format_score_rows,
    format_verdict_caption,
    format_verdict_header,
    format_verdict_headline,
    format_verdict_rows,
)
from stationcast.evaluation.ranking_formatting import (
    BY_VARIABLE_CAPTION,
    RANKING_HEADER,
    format_ranking_by_variable,
    format_ranking_caption,
    format_ranking_headline,
    format_ranking_rows,
    select_overall_ranking,
)
from stationcast.evaluation.results import Backtest
from stationcast.events.evaluate import compile_event
from stationcast.events.periods import SincePeriod
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import has_any_value
from stationcast.report.elements import (
    BLUE,
    GREY,
    TEXT_COLOUR,
    Collapsible,
    Element,
    Panel,
    TableGroup,
    TextTable,
    Trace,
    build_axis,
    build_band_traces,
    build_line_trace,
    build_table,
    format_iso_times,
    get_model_colour,
)


def _build_model_traces(
    backtest: Backtest, rows: pd.DataFrame, x_column: str, y_column: str
) -> list[Trace]:
    """Return a line for each model in `rows`, with `y_column` in per cent."""
    traces = []
    for model, model_rows in rows.groupby("model", sort=False):
        ticks = (
            [calendar.month_abbr[month] for month in model_rows[x_column]]
            if x_column == "month"
            else model_rows[x_column].tolist()
        )
        colour = get_model_colour(model, list(backtest.forecasts))
        mode = "lines+markers" if len(model_rows) <= 12 else "lines"
        traces.append(build_line_trace(ticks, 100 * model_rows[y_column], model, colour, mode))
    return traces


def _build_diagonal_trace() -> Trace:
    return build_line_trace([0, 100], [0, 100], "Ideal", GREY, dash="dot", width=1)


def _build_forecast_vs_observed_panel(
    backtest: Backtest, station_index: int, variable_index: int
) -> Panel:
    forecast = backtest.primary_forecast.select_by_index([station_index], [variable_index])
    variable = backtest.primary_forecast.variables[variable_index]
    observed = backtest.observed[station_index, :, 0, variable_index]
    observed_indices = np.flatnonzero(~np.isnan(observed))
    origin_indices = (
        np.arange(max(observed_indices[-1] - 120, 0), observed_indices[-1] + 1)
        if len(observed_indices)
        else np.arange(1)
    )
    x = format_iso_times(forecast.grid, forecast.target_rows[origin_indices, 0])
    low, high = forecast.quantiles([0.1, 0.9])[0, origin_indices, 0, 0].T
    has_interval = forecast.is_probabilistic and not variable.is_circular
    traces = build_band_traces(x, low, high, "8 times in 10") if has_interval else []
    traces += [
        build_line_trace(
            x,
            forecast.mean[0, origin_indices, 0, 0],
            forecast.model,
            BLUE,
            "markers" if variable.is_circular else "lines",
            width=1.5,
        )
    ]
    traces += [
        build_line_trace(x, observed[origin_indices], "Observed", TEXT_COLOUR, "markers")
        | {"marker": {"color": TEXT_COLOUR, "size": 4}}
    ]
    station_name = forecast.get_station(forecast.stations[0]).display_name
    caption = f"The last forecasts by {forecast.model}, one step ahead: {station_name}."
    caption += " About 8 dots in 10 should lie in the band." * has_interval
    return Panel(
        "Forecasts and what happened",
        caption,
        traces,
        {"type": "date"},
        build_axis(variable.unit),
        is_wide=True,
    )


def _build_coverage_panel(backtest: Backtest, variable_index: int) -> Panel:
    """Plot the observed against the nominal coverage of central intervals, from PIT values."""
    nominal_percents = np.arange(10, 100, 10)
    traces = [_build_diagonal_trace()]
    for model in backtest.models:
        pit = backtest.losses[model]["pit"][..., variable_index]
        if not (backtest.forecasts[model].is_probabilistic and has_any_value(pit, None)):
            continue
        coverage = (np.abs(pit[~np.isnan(pit)] - 0.5)[:, None] <= nominal_percents / 200).mean(
            axis=0
        )
        traces.append(
            build_line_trace(
                nominal_percents.tolist(),
                100 * coverage,
                model,
                get_model_colour(model, list(backtest.forecasts)),
                "lines+markers",
            )
        )
    caption = (
        "On the dotted line a range holds as often as it claims, and below it the range is too "
        "narrow."
    )
    return Panel("Coverage", caption, traces, build_axis("claimed, %"), build_axis("held, %"))


def build_skill_panels(
    backtest: Backtest,
    station_index: int,
    variable_index: int,
    grouped_scores: dict[str, pd.DataFrame],
) -> list[Panel]:
    """Build one variable's panels. `grouped_scores` has the scores by "lead" and by "month"."""
    variable = backtest.primary_forecast.variables[variable_index]
    step = format_duration(backtest.primary_forecast.grid.step)
    panels = [_build_forecast_vs_observed_panel(backtest, station_index, variable_index)]
    tolerance_text = f"{backtest.tolerances[variable_index]:.3g} {variable.unit}".strip()
    for by, x_axis in (
        ("lead", build_axis(f"steps of {step} ahead")),
        ("month", {"type": "category"}),
    ):
        rows = grouped_scores[by][grouped_scores[by]["variable"] == variable.name]
        primary_rows = rows[rows["model"] == backtest.models[0]]
        if len(primary_rows) > 1:
            first_skill, last_skill = primary_rows["skill_climatology"].iloc[[0, -1]]
            caption = (
                f"The skill of {backtest.models[0]} goes from {format_percent(first_skill)} to "
                f"{format_percent(last_skill)}, and at zero the normal is as good."
                if by == "lead"
                else "Above zero a model beat the normal in that month."
            )
            model_rows = rows[rows["model"].isin(backtest.models)]
            panels += [
                Panel(
                    f"Skill by {by}",
                    caption,
                    _build_model_traces(backtest, model_rows, by, "skill_climatology"),
                    x_axis,
                    build_axis("% over climatology", rangemode="tozero"),
                ),
                Panel(
                    f"Accuracy by {by}",
                    f"The share of forecasts that came within {tolerance_text}.",
                    _build_model_traces(backtest, rows, by, "accuracy"),
                    x_axis,
                    build_axis("%", range=[0, 102]),
                ),
            ]
    return [*panels, _build_coverage_panel(backtest, variable_index)]


def _build_event_elements(
    backtest: Backtest, event_backtests: Mapping[str, Backtest]
) -> list[Element]:
    # A total since a date consists mostly of observations, so it is not scored.
    tables = [
        source.events(expression)
        for expression, source in event_backtests.items()
        if not isinstance(
            compile_event(source.primary_forecast, expression).term.period, SincePeriod
        )
    ]
    if not tables:
        return []
    events = pd.concat(tables, ignore_index=True)
    scores = event_scores(events).dropna(axis=1, how="all")
    elements: list[Element] = [build_table("Events", scores, "A lower Brier score is better.")]
    for event, rows in reliability(events[events["model"].isin(backtest.models)]).groupby(
        "event", sort=False
    ):
        traces = _build_model_traces(
            backtest, rows.assign(percent=100 * rows["probability"]), "percent", "happened"
        )
        caption = "On the dotted line the event happened as often as was said."
        elements.append(
            Panel(
                f"Reliability: {event}",
                caption,
                [_build_diagonal_trace(), *traces],
                build_axis("chance given, %"),
                build_axis("happened, %"),
            )
        )
    return elements


def build_verdict_elements(forecast: ForecastArrays) -> list[Element]:
    if forecast.verdict is None:
        return [forecast.untried or "The model was not tried on past rows."]
    header = format_verdict_header(forecast.verdict)
    stations = forecast.stations
    scope = (
        forecast.get_station(stations[0]).display_name
        if len(stations) == 1
        else f"{len(stations):,} stations"
    )
    subject = "The days" if forecast.issue_times is not None else "The forecast"
    scores = TextTable(
        f"{subject} by {forecast.model}, at {scope}",
        header,
        format_verdict_rows(forecast.verdict),
        [False, *[True] * (len(header) - 1)],
        format_verdict_caption(forecast.verdict, forecast.grid),
    )
    return [*filter(None, [format_verdict_headline(forecast.verdict)]), scores]


def _build_numeric_table(
    title: str, header: Sequence[str], table_rows: Sequence[Sequence[str]], note: str
) -> TextTable:
    return TextTable(title, header, table_rows, [False, *[True] * len(header)], note)


def build_ranking_elements(backtest: Backtest) -> list[Element]:
    ranking = backtest.ranking()
    overall = select_overall_ranking(ranking)
    elements: list[Element] = [
        format_ranking_headline(backtest, overall),
        _build_numeric_table(
            "Ranking", RANKING_HEADER, format_ranking_rows(overall), format_ranking_caption(ranking)
        ),
    ]
    if len(backtest.primary_forecast.names) > 1 and len(backtest.models) > 1:
        elements.append(
            _build_numeric_table(
                "For each variable",
                *format_ranking_by_variable(backtest, ranking),
                BY_VARIABLE_CAPTION,
            )
        )
    return elements


def _build_grouped_score_table(backtest: Backtest, rows: pd.DataFrame, by: str) -> list[Element]:
    """Tabulate one variable's scores in `rows` by season or year, if there are several."""
    rows = rows[rows["model"].isin(backtest.models)]
    if (keys := rows[by].unique()).size < 2:
        return []
    cells = {
        (row.model, getattr(row, by)): (
            f"{format_percent(row.skill_climatology, '+')}\nMAE {format_number(row.mae)}"
        )
        for row in rows.itertuples()
    }
    table_rows = [
        [str(key), *(cells.get((model, key), "") for model in backtest.models)] for key in keys
    ]
    title = f"Skill over climatology by {by}: {rows['variable'].iloc[0]}"
    return [TableGroup(title, [_build_numeric_table("", ["", *backtest.models], table_rows, "")])]


def build_skill_elements(
    backtest: Backtest, event_backtests: Mapping[str, Backtest]
) -> list[Element]:
    grouped_scores = {by: backtest.scores(by) for by in ("lead", "month", "season", "year")}
    collapsibles: list[Element] = []
    for name, (note, table_rows) in format_score_rows(backtest).items():
        variable_index = backtest.primary_forecast.names.index(name)
        elements: list[Element] = [
            _build_numeric_table(
                f"Each model's scores: {name}",
                format_score_header(backtest),
                table_rows,
                f"{note}. {format_score_caption(backtest)}",
            ),
            *build_skill_panels(backtest, 0, variable_index, grouped_scores),
        ]
        for by in ("season", "year"):
            elements += _build_grouped_score_table(
                backtest, grouped_scores[by][grouped_scores[by]["variable"] == name], by
            )
        collapsibles.append(
            Collapsible(
                format_variable_title(backtest.primary_forecast.variables[variable_index]),
                elements,
                not collapsibles,
            )
        )
    return [
        format_backtest_heading(backtest) + ".",
        *collapsibles,
        *_build_event_elements(backtest, event_backtests),
    ]
