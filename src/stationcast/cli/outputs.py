"""A command's output files. All are rendered before any is written, so a failure leaves none."""

from __future__ import annotations

import io
import os
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import typer

from stationcast.api.fitted import Fitted
from stationcast.api.request import WorkflowResult
from stationcast.api.sample import SAMPLE_CREDIT, SAMPLE_PATH
from stationcast.cli.console import print_to_stderr, show_progress
from stationcast.cli.request import CommandRequest
from stationcast.io.export import detect_export_format, write_table
from stationcast.serialization.archive import is_model_file
from stationcast.utils.atomic_write import AtomicWriter, is_same_file, resolve_path
from stationcast.utils.errors import InvalidOptionError, WriteError
from stationcast.utils.notes import Note, make_failure_note


def check_output_paths(request: CommandRequest) -> None:
    """Raise, before any work, if an output is not writable or would overwrite an input."""
    table_path = None if request.partitioned_output else request.out
    if table_path:
        detect_export_format(table_path)
    if request.report and request.report.suffix.lower() not in (".html", ".htm"):
        raise InvalidOptionError(f"The report is a web page. End {request.report} in .html.")
    inputs = [
        *request.sources,
        *request.guidance,
        *request.compare,
        request.read_options.get("sites"),
    ]
    reserved_paths = [path for path in inputs if isinstance(path, Path)]
    if request.load and not (request.save and is_same_file(request.save, request.load)):
        reserved_paths.append(request.load)
    for path in filter(None, (table_path, request.report, request.save)):
        target = resolve_path(path)
        if not os.access(target.parent, os.W_OK) or target.is_dir():
            raise WriteError(
                f"Cannot write {path}: give a file name in a folder that exists and is writable."
            )
        if any(
            is_same_file(path, reserved_path) or resolve_path(reserved_path) in target.parents
            for reserved_path in reserved_paths
        ):
            raise WriteError(
                f"Writing {path} would overwrite or add to another file of this run. Rename it."
            )
        reserved_paths.append(path)
    model_path = resolve_path(request.save) if request.save else None
    is_occupied = model_path and model_path.is_file() and model_path.stat().st_size
    if model_path and is_occupied and not is_model_file(model_path):
        raise WriteError(
            f"{request.save} exists and is not a stationcast model. Choose another name for --save."
        )


def write_outputs(
    request: CommandRequest,
    build_table: Callable[[], pd.DataFrame],
    *report_inputs: Any,
    fitted: Fitted | None = None,
    workflow_result: WorkflowResult | None = None,
) -> None:
    """Write the table, the report and the model that `request` asks for, atomically.

    `report_inputs` are the report's subjects, and `workflow_result` supplies its events.
    """
    table = build_table() if request.out else None
    report_html = ""
    if request.report:
        from stationcast.api.reporting import render_report_html

        with show_progress():
            report_html = render_report_html(
                *filter(None, report_inputs),
                event_forecasts=workflow_result.event_forecasts if workflow_result else (),
                event_backtests=workflow_result.event_backtests if workflow_result else None,
                units=request.units,
                remove_suspect=request.remove_suspect,
                command=shlex.join(["stationcast", *sys.argv[1:]]),
                credit=SAMPLE_CREDIT if request.sources == [SAMPLE_PATH] else "",
            )
    with AtomicWriter() as writer:
        if request.out and table is not None:
            with writer.open_file(request.out) as file:
                write_table(table, file, detect_export_format(request.out))
        if request.report:
            with writer.open_file(request.report) as file:
                file.write(report_html.encode())
        if request.save and fitted:
            fitted.write_to(writer, request.save)


@contextmanager
def finalize_command(
    request: CommandRequest, failures: Mapping[str, Note] | None = None
) -> Iterator[None]:
    """Wrap the printing of results, then list the written files and `failures`, and exit.

    The exit status is 1 if a station failed. If standard output fails, it is 1 when files were
    written and 2 otherwise.
    """
    written_paths = [path for path in (request.out, request.report, request.save) if path]
    exit_status = 1 if failures else 0
    try:
        yield
        if sys.stdout is None:
            raise OSError("it is closed")
        sys.stdout.flush()
    except OSError as error:
        # Otherwise Python flushes the broken stream again at exit, and prints an error.
        sys.stdout = io.StringIO()
        print_to_stderr(
            f"Error: Cannot write the results to standard output: {error.strerror or error}."
        )
        exit_status = 1 if written_paths else 2  # status 2 promises that no file has changed
    print_to_stderr(*(f"Wrote {path}" for path in written_paths))
    print_to_stderr(
        *(make_failure_note(station, reason) for station, reason in (failures or {}).items())
    )
    if exit_status:
        raise typer.Exit(exit_status)
