"""The subcommands. Each runs a workflow, writes its files, and then prints its tables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import pandas as pd

from stationcast.api import workflow
from stationcast.api.partitioned_output import (
    PartitionedOutput,
    TableBuilder,
    write_directory_atomically,
)
from stationcast.api.request import WorkflowListener, WorkflowRequest
from stationcast.api.sample import SAMPLE_CREDIT, SAMPLE_PATH
from stationcast.cli import views
from stationcast.cli.console import print_lines, print_paragraph, print_to_stderr, show_progress
from stationcast.cli.outputs import check_output_paths, finalize_command, write_outputs
from stationcast.cli.request import CommandRequest
from stationcast.data.name_resolution import resolve_name_indices
from stationcast.diagnostics import exploration
from stationcast.evaluation.results import GROUPINGS
from stationcast.events.evaluate import evaluate_events
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.qc import cleaning
from stationcast.utils.atomic_write import resolve_path
from stationcast.utils.errors import InvalidOptionError, WriteError, find_name_index
from stationcast.utils.notes import Note, Option

MAX_NOTE_COUNT = 12
_DATA_CHANGE_KINDS = ("converted", "zeros", "unit_suspect", "clock_jump")  # listed first
DEMO_EVENTS = ["any(temp_min<0, 3d)", "sum(precipitation)"]
ResultT = TypeVar("ResultT")


def _run_workflow(
    run_request: Callable[[WorkflowRequest, WorkflowListener], ResultT],
    request: CommandRequest,
    partitioned_output: PartitionedOutput | None = None,
) -> ResultT:
    request = replace(request, partitioned_output=partitioned_output)
    check_output_paths(request)
    with show_progress():
        return run_request(request, views.TerminalListener(request))


def _resolve_table_name(request: CommandRequest, table_names: Sequence[str]) -> str | None:
    if not request.table:
        return None
    return table_names[
        find_name_index(request.table.replace("-", " ").replace("_", " "), table_names, "table")
    ]


def _print_notes(notes: Sequence[Note]) -> None:
    print(end="", flush=True)  # the notes follow the results
    credits = [note for note in notes if note.kind == "credit"]
    notes = [note for note in notes if note not in credits]
    notes.sort(key=lambda note: note.kind not in _DATA_CHANGE_KINDS)
    print_to_stderr(*notes[:MAX_NOTE_COUNT])
    if len(notes) > MAX_NOTE_COUNT:
        print_to_stderr(f"... and {len(notes) - MAX_NOTE_COUNT} more notes.")
    print_to_stderr(*credits)


@contextmanager
def _open_partitioned_output(
    request: CommandRequest, table_builder: Callable[[ForecastArrays], pd.DataFrame]
) -> Iterator[PartitionedOutput | None]:
    """Yield a partitioned output if input and output are both directories, and otherwise None."""
    output_path = request.out
    source = request.sources[0] if len(request.sources) == 1 else None
    if not (
        output_path
        and isinstance(source, Path)
        and source.is_dir()
        and (output_path.is_dir() or not output_path.suffix)
    ):
        yield None
        return
    if request.save or request.load:
        raise InvalidOptionError(
            "A saved model holds every station.", "Give {} a file, and not a folder.", Option("out")
        )
    if resolve_path(source) in (resolve_path(output_path), *resolve_path(output_path).parents):
        raise WriteError(f"{output_path} is inside the input folder. Name a folder outside it.")
    with write_directory_atomically(output_path) as staging_directory:
        yield PartitionedOutput(staging_directory, table_builder, request.max_age)


def run_forecast_command(request: CommandRequest) -> None:
    events = list(request.events)
    if request.paths is not None and not request.out:
        raise InvalidOptionError("Scenario paths go to a file.", "Name one with {}.", Option("out"))
    table_names = (
        ["paths"] * (request.paths is not None) + ["forecasts"] + ["events"] * bool(events)
    )
    table_name = _resolve_table_name(request, table_names) or table_names[0]
    table_builder = TableBuilder(
        table_name,
        request.units,
        events,
        request.daily,
        request.details,
        request.paths or 0,
        request.seed or 0,
    )
    with _open_partitioned_output(request, table_builder) as partitioned_output:
        workflow_result = _run_workflow(workflow.run_forecast, request, partitioned_output)
        answers = [
            views.format_answers(by_event, forecast.stations)
            for by_event, forecast in zip(
                workflow_result.event_forecasts, workflow_result.forecasts
            )
        ]
    displayed_forecasts = workflow_result.daily_forecasts or workflow_result.forecasts

    def build_table() -> pd.DataFrame:
        if table_name != "events":
            return pd.concat(map(table_builder, workflow_result.forecasts))
        return pd.concat(
            evaluate_events(source, expression)
            for by_event in workflow_result.event_forecasts
            for expression, source in by_event.items()
        )

    if not partitioned_output:
        report_inputs = (
            workflow_result.observations,
            *workflow_result.fitted_models,
            *workflow_result.forecasts,
            *workflow_result.daily_forecasts,
        )
        write_outputs(
            request,
            build_table,
            *report_inputs,
            fitted=workflow_result.fitted_models[0],
            workflow_result=workflow_result,
        )
    with finalize_command(request, workflow_result.failures):
        for native_forecast, forecast, event_rows in zip(
            workflow_result.forecasts, displayed_forecasts, answers
        ):
            views.show_forecast(forecast)
            views.show_events(event_rows)
            if request.verify:
                views.show_verdict(native_forecast if forecast.verdict is None else forecast)
            print_lines("")
        if partitioned_output:
            print_paragraph(
                "The tables and the verdict above cover the first "
                f"{len(displayed_forecasts[0].stations)} stations."
            )
        _print_notes(workflow_result.notes)


def run_demo_command(request: CommandRequest) -> None:
    print_to_stderr(SAMPLE_CREDIT)
    if not (request.events or request.horizon or request.units == "imperial"):
        request = replace(request, events=DEMO_EVENTS)
    report_path = request.report or Path("stationcast-demo.html")
    run_forecast_command(
        replace(request, sources=[SAMPLE_PATH], report=report_path, writes_report=True)
    )


def run_fit_command(request: CommandRequest) -> None:
    workflow_result = _run_workflow(workflow.run_fit, request)
    summaries = [fitted.summary() for fitted in workflow_result.fitted_models]
    table_names = list(dict.fromkeys(name for summary in summaries for name in summary))
    table_name = _resolve_table_name(request, table_names)

    def build_table() -> pd.DataFrame:
        name = table_name or ("Coefficients" if "Coefficients" in table_names else table_names[-1])
        fits_and_summaries = zip(workflow_result.fitted_models, summaries)
        return pd.concat(
            [
                tables[name].assign(fitted=fitted.model.display_name)
                for fitted, tables in fits_and_summaries
                if name in tables
            ]
        )

    write_outputs(
        request,
        build_table,
        workflow_result.observations,
        *workflow_result.fitted_models,
        fitted=workflow_result.fitted_models[0],
    )
    with finalize_command(request, workflow_result.failures):
        for fitted, summary in zip(workflow_result.fitted_models, summaries):
            views.show_summary(
                fitted,
                {name: table for name, table in summary.items() if table_name in (None, name)},
            )
            if request.verify and not table_name:
                views.show_verdict(fitted)
        _print_notes(workflow_result.notes)


def run_backtest_command(request: CommandRequest) -> None:
    table_names = ["forecasts", "scores", "significance", "ranking"]
    table_name = _resolve_table_name(
        request, [*table_names, "events"] if request.events else table_names
    )
    by = (
        [GROUPINGS[index] for index in resolve_name_indices(request.by, GROUPINGS, "grouping")]
        if request.by
        else []
    )
    workflow_result = _run_workflow(workflow.run_backtest, request)
    backtest = workflow_result.backtest
    assert backtest is not None
    event_tables = [
        source.events(expression) for expression, source in workflow_result.event_backtests.items()
    ]
    events = pd.concat(event_tables, ignore_index=True) if event_tables else None
    backtest = backtest.daily() if request.daily else backtest
    table_builders: dict[str, Callable[[], pd.DataFrame]] = {
        "forecasts": partial(backtest.to_frame, request.details),
        "scores": partial(backtest.scores, by),
        "ranking": backtest.ranking,
        "significance": backtest.significance,
        "events": lambda: events,
    }
    build_table = table_builders[table_name or ("scores" if by else "forecasts")]
    write_outputs(
        request,
        build_table,
        workflow_result.observations,
        backtest,
        workflow_result=workflow_result,
    )
    with finalize_command(request, workflow_result.failures):
        views.show_scores(backtest)
        if by:
            views.show_grouped_scores(backtest, by)
        if len(backtest.models) > 1:
            views.show_ranking(backtest)
        if events is not None:
            views.show_event_scores(events, backtest.models)
        _print_notes(workflow_result.notes)


def run_explore_command(request: CommandRequest) -> None:
    observations = _run_workflow(workflow.read_request_observations, request)
    result = exploration.explore(
        observations,
        stations=request.stations,
        variables=request.variables,
        lags=request.lags,
        adf_lags=request.adf_lags,
        trend=not request.no_trend,
        plain=request.plain,
    )
    write_outputs(
        request, lambda: result.get_table(request.table or "summary"), observations, result
    )
    with finalize_command(request):
        if request.table:
            views.show_table(request.table, result.get_table(request.table))
        else:
            views.show_exploration(
                result.select_stations(result.observations.stations[: views.MAX_STATION_COUNT])
            )


def run_clean_command(request: CommandRequest) -> None:
    observations = _run_workflow(workflow.read_request_observations, request)
    with show_progress():
        cleaned = cleaning.clean(
            observations,
            stations=request.stations,
            variables=request.variables,
            fill=request.fill,
            remove_suspect=request.remove_suspect,
        )
    write_outputs(request, cleaned.to_frame, observations, cleaned)
    with finalize_command(request):
        views.show_table("What was done", cleaned.summary())
        if len(cleaned.observed.stations) > 1:
            views.show_table(
                "By station, the most changed first",
                cleaned.summary(by="station"),
                max_row_count=25,
            )
        if len(removed := cleaned.list_removed_readings()):
            views.show_table("Removed", removed, max_row_count=15)
        if not request.out:
            print_paragraph("--out FILE.csv writes every value with its verdict.")


def run_health_command(request: CommandRequest) -> None:
    observations, health = _run_workflow(workflow.run_health, request)
    write_outputs(request, health.to_frame, observations, health)
    with finalize_command(request, health.failures):
        views.show_health(health)
        _print_notes(health.notes)
