"""Forecasts, scores and diagnostics as text for the terminal."""

from __future__ import annotations

import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from shutil import get_terminal_size

import numpy as np
import pandas as pd

from stationcast.api.fitted import Fitted
from stationcast.api.request import WorkflowListener, WorkflowRequest
from stationcast.cli.console import print_columns, print_lines, print_paragraph, print_to_stderr
from stationcast.data.formatting import (
    choose_decimal_count,
    format_compass_point,
    format_table_cells,
    format_time_labels,
    format_variable_title,
)
from stationcast.data.name_resolution import resolve_target_indices
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.diagnostics.exploration import Exploration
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
from stationcast.evaluation.tuning import Tuning
from stationcast.events.formatting import format_event_rows
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import has_any_value
from stationcast.qc.health.formatting import (
    HEALTH_HEADER,
    format_health_rows,
    format_health_summary,
)
from stationcast.qc.health.results import Health
from stationcast.qc.variable_selection import make_exclusion_notes
from stationcast.utils.errors import format_list
from stationcast.utils.notes import Note, Option

MAX_STATION_COUNT = 5
MAX_LINE_COUNT = 48
MAX_EPISODE_COUNT = 30


def _format_variable_heading(variable: Variable) -> str:
    return textwrap.fill(format_variable_title(variable), 24)


def _format_cells(
    forecast: ForecastArrays, station_index: int, variable_index: int, leads: np.ndarray
) -> list[str]:
    """Format the mean and the 80% interval at each lead, or rain's probability and mean."""
    if (is_missing := np.isnan(forecast.mean[station_index, -1, leads, variable_index])).any():
        available_cells = iter(
            _format_cells(forecast, station_index, variable_index, leads[~is_missing])
            if not is_missing.all()
            else ()
        )
        return ["" if is_blank else next(available_cells) for is_blank in is_missing]
    variable = forecast.variables[variable_index]
    index = np.s_[station_index, -1, leads, variable_index]
    mean = forecast.mean[index]
    (low, high) = forecast.quantiles([0.1, 0.9])[index].T
    if variable.is_circular:
        return [
            f"{format_compass_point(mean_value)} "
            f"({format_compass_point(lower)} to {format_compass_point(upper)})"
            for mean_value, lower, upper in zip(mean, low, high)
        ]
    decimal_count = choose_decimal_count(np.r_[mean, low, high], variable)
    if variable.is_intermittent:
        probabilities = forecast.chance_of_any[index]
        amounts = [f"{mean_value:.{decimal_count}f}" for mean_value in mean]
        return [
            f"{probability:.0%}, {amount:>{max(map(len, amounts))}}"
            for probability, amount in zip(probabilities, amounts)
        ]
    texts = [[f"{value:z.{decimal_count}f}" for value in values] for values in (mean, low, high)]
    padded = [[text.rjust(max(map(len, column))) for text in column] for column in texts]
    return [f"{mean_value} ({lower} to {upper})" for mean_value, lower, upper in zip(*padded)]


def show_forecast(forecast: ForecastArrays) -> None:
    """Print each station's forecast, splitting the columns to fit the terminal."""
    grid = forecast.grid
    origin = int(forecast.origins[-1])
    stride = -(-forecast.horizon // MAX_LINE_COUNT)
    leads = np.unique(np.r_[0, np.arange(stride - 1, forecast.horizon, stride)])
    times = format_time_labels(grid, origin + 1 + leads)
    for station_index, station in enumerate(forecast.stations[:MAX_STATION_COUNT]):
        metadata = forecast.get_station(station)
        name = metadata.display_name if metadata.title else station
        print_lines(f"{name}: {forecast.model} forecast from {forecast.origin_label}", "")
        variable_indices = np.flatnonzero(
            has_any_value(forecast.mean[station_index, -1], 0)
        ).tolist()
        blocks: list[list[tuple[str, list[str]]]] = [[]]
        table_width = remaining_width = get_terminal_size((100, 24)).columns - len(times[0])
        for variable_index in variable_indices:
            heading = _format_variable_heading(forecast.variables[variable_index])
            cells = _format_cells(forecast, station_index, variable_index, leads)
            width = 2 + max(map(len, [*heading.split("\n"), *cells]))
            if width > remaining_width and blocks[-1]:
                blocks.append([])
                remaining_width = table_width
            blocks[-1].append((heading, cells))
            remaining_width -= width
        for block in blocks:
            print_columns(
                ["", *(column_heading for column_heading, _ in block)],
                zip(times, *(cells for _, cells in block)),
            )
            print_lines("")
    caption = "Each cell is the expected value, then the range that should hold 8 times in 10."
    if any(variable.is_intermittent for variable in forecast.variables):
        caption += " Rain is the chance of any, then the expected amount."
    if forecast.issue_times is not None:
        caption += " The first day includes its readings so far."
    if stride > 1 or len(forecast.stations) > MAX_STATION_COUNT:
        caption += " Not every time or station is shown: --out FILE.csv writes them all."
    print_paragraph(caption)


def format_answers(
    event_forecasts: Mapping[str, ForecastArrays], stations: Sequence[str]
) -> dict[str, list[list[str]]]:
    """Return the event table's rows for each station that is shown."""
    shown_stations = stations[:MAX_STATION_COUNT] if event_forecasts else ()
    return {name: format_event_rows(event_forecasts, name) for name in shown_stations}


def show_events(answers: Mapping[str, list[list[str]]]) -> None:
    for station, rows in answers.items():
        width = max(len(period) for _, period, _ in rows)
        for question, period, answer in rows:
            if question:
                print_lines("")
                heading = f"{station}: {question}" if len(answers) > 1 else question
                print_paragraph(heading[:1].upper() + heading[1:])
            print_lines(f"  {period:{width}}  {answer}")


def _wrap_header(header: Sequence[str], width: int) -> list[str]:
    return [textwrap.fill(name, width, break_long_words=False) for name in header]


def show_verdict(result: Fitted | ForecastArrays) -> None:
    if result.verdict is not None:
        print_lines("")
        print_paragraph(format_verdict_caption(result.verdict, result.grid))
        print_columns(
            _wrap_header(format_verdict_header(result.verdict), 11),
            format_verdict_rows(result.verdict),
        )
        if headline := format_verdict_headline(result.verdict):
            print_lines("")
            print_paragraph(headline)
    elif result.untried:
        print_lines("")
        print_paragraph(result.untried)


def show_scores(result: Backtest) -> None:
    print_paragraph(format_backtest_heading(result))
    for name, (note, rows) in format_score_rows(result).items():
        print_lines("", f"{name}: {note}")
        print_columns(
            [
                name.replace("80% ", "80%\n")
                for name in _wrap_header(format_score_header(result), 11)
            ],
            rows,
        )
    print_lines("")
    print_paragraph(format_score_caption(result))


def show_grouped_scores(result: Backtest, by: Sequence[str]) -> None:
    table = result.scores(by)
    keys = [name for name in table if name in ("variable", *by)]
    selected = table.loc[
        table["model"].isin(result.models), [*keys, "model", "n", "mae", "crps", "pit80"]
    ]
    print_lines("")
    show_table(f"Scores by {' and '.join(by)}", selected.join(table.filter(like="skill_")))


def show_ranking(result: Backtest) -> None:
    ranking = result.ranking()
    overall = select_overall_ranking(ranking)
    print_lines("", "Ranking")
    print_columns(_wrap_header(RANKING_HEADER, 15), format_ranking_rows(overall))
    print_lines("")
    print_paragraph(f"{format_ranking_headline(result, overall)} {format_ranking_caption(ranking)}")
    if len(result.primary_forecast.names) > 1:
        print_lines("")
        print_columns(*format_ranking_by_variable(result, ranking))
        print_lines("")
        print_paragraph(BY_VARIABLE_CAPTION)


def show_event_scores(events: pd.DataFrame, models: Sequence[str]) -> None:
    print_lines("")
    show_table("Events", event_scores(events).dropna(axis=1, how="all"))
    if len(table := reliability(events[events["model"].isin(models)])):
        show_table("Reliability", table)


def show_table(heading: str, table: pd.DataFrame, max_row_count: int = 200) -> None:
    heading, header, rows, numeric_mask = format_table_cells(heading, table, max_row_count)
    print_lines(heading)
    print_columns(_wrap_header(header, 12), rows, right_aligned=numeric_mask)
    print_lines(
        *[f"... and {len(table) - max_row_count:,} more rows"] * (len(table) > max_row_count), ""
    )


def _pivot_by_step(table: pd.DataFrame) -> pd.DataFrame:
    """Pivot a long table to one column for each of steps up to 3, and one for the last step."""
    *keys, step_column, value_column = table.columns
    selected = table[(table[step_column] <= 3) | (table[step_column] == table[step_column].max())]
    wide = selected.set_index([*keys, step_column])[value_column].unstack(sort=False)
    return wide.add_prefix("step ").reset_index()


def show_summary(fitted: Fitted, summary: dict[str, pd.DataFrame]) -> None:
    print_lines(
        f"{fitted.model.display_name}, fitted up to {fitted.grid.label(fitted.grid.length - 1)}"
    )
    if not fitted.model.plain:
        print_lines(
            "Figures refer to standardised anomalies. --set plain=true fits the values as given."
        )
    print_lines("")
    for name, table in summary.items():
        show_table(name, _pivot_by_step(table) if "step" in table else table)
    print_paragraph("--table NAME --out FILE writes any table in full.")


def show_exploration(exploration: Exploration) -> None:
    show_table("Summary", exploration.summary)
    show_table("The longest gaps", exploration.gaps, max_row_count=10)
    if exploration.noncircular_observations.variables:
        show_table("Seasonality (strength runs from 0 to 1)", exploration.seasonality)
        autocorrelation = exploration.autocorrelation
        show_table(
            "Autocorrelation",
            autocorrelation[
                autocorrelation["lag"].isin([1, 2, 3, exploration.observations.grid.rows_per_day])
            ],
        )
        pairs = exploration.cross_correlation.query("lag > 0 or variable < other")
        strongest = pairs.sort_values("correlation", key=abs, ascending=False)
        show_table("The strongest cross-correlations of anomalies", strongest, max_row_count=12)
        if len(exploration.trends):
            show_table("Trend per decade, with its 95% interval", exploration.trends)
        else:
            print_paragraph("A trend per decade needs readings from 36 months or more.")
            print_lines("")
        show_table(
            "Stationarity (ADF's null is a unit root; KPSS's is stationarity)",
            exploration.stationarity,
        )
    print_paragraph("--table NAME --out FILE writes any table in full, for every station.")


def show_health(health: Health) -> None:
    print_paragraph(format_health_summary(health))
    episodes = health.episodes_by_severity
    for heading, row_mask in (
        ("Wrong readings", ~episodes["silent"]),
        ("Silences", episodes["silent"]),
    ):
        if row_mask.any():
            print_lines("", f"{heading}, worst first")
            print_columns(
                HEALTH_HEADER,
                format_health_rows(episodes[row_mask][:MAX_EPISODE_COUNT]),
                right_aligned=[False] * 5,
            )
        if row_mask.sum() > MAX_EPISODE_COUNT:
            print_lines(
                f"... and {row_mask.sum() - MAX_EPISODE_COUNT:,} more. "
                "--out FILE.csv writes them all."
            )


class TerminalListener(WorkflowListener):
    """Print the workflow's intermediate results: the inferred columns, notes and tuning trials."""

    def __init__(self, request: WorkflowRequest) -> None:
        self.request = request

    def on_observations_read(self, observations: Observations) -> None:
        print_to_stderr(observations.describe(), *observations.notes)
        targets = [
            observations.variables[variable_index]
            for variable_index in resolve_target_indices(
                self.request.variables, observations.variables
            )
        ]
        if self.request.variables is None:
            print_to_stderr(
                *make_exclusion_notes(
                    observations.variables, [variable.name for variable in targets]
                )
            )
        names_by_description = defaultdict(list)
        for variable in targets:
            names_by_description[variable.format_description()].append(variable.name)
        print_to_stderr(
            *(
                f"  {description}: {format_list(names)}"
                for description, names in names_by_description.items()
            )
        )
        if unitless_names := [
            variable.name for variable in targets if not variable.unit and variable.kind != "other"
        ]:
            text = f"No unit is known for {format_list(unitless_names, 4)}."
            if self.request.units != "native":
                text += " They keep their values."
            print_to_stderr(
                Note(
                    "no_unit",
                    text,
                    "To state one: {}.",
                    Option("columns", (unitless_names[0], "UNIT")),
                )
            )
        print_to_stderr("")

    def on_note(self, note: Note) -> None:
        print_to_stderr(note)
        if note.kind == "continued":
            print_to_stderr("")

    def on_tuning_complete(self, tuning: Tuning) -> None:
        show_table(f"Tuning {tuning.model.name}: CRPS relative to the first try", tuning.trials)
