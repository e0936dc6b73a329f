"""The `stationcast` command. A subcommand's implementation is imported only when it runs."""

import atexit
import gc
import io
import os
import sys
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any

import typer

from stationcast.cli.options import READ_OPTIONS, make_typer_annotation
from stationcast.utils.errors import InputError
from stationcast.utils.notes import format_cli_option
from stationcast.utils.version import VERSION

app = typer.Typer(
    help="From a weather station's raw file to forecasts that can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
_INPUT_OPTIONS = f"sources stations variables start end {' '.join(READ_OPTIONS)} units"
_MODEL_OPTIONS = "horizon model settings seed tune budget remove_suspect jobs scheduler device"


@app.callback(invoke_without_command=True)
def _handle_global_options(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(f"stationcast {VERSION}")
        raise typer.Exit


def _register_command(command_name: str, help_text: str, *option_groups: str) -> None:
    """Register ``commands.run_{command_name}_command`` with the space-separated option names."""

    def run_command(**arguments: Any) -> None:
        from stationcast.cli import commands
        from stationcast.cli.request import CommandRequest

        request = CommandRequest.from_arguments(arguments)
        getattr(commands, f"run_{command_name}_command")(request)

    annotations = {name: make_typer_annotation(name) for name in " ".join(option_groups).split()}
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in annotations.items()
    ]
    run_command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = annotations
    app.command(command_name, help=help_text)(run_command)


_register_command(
    "demo",
    "Forecast from a sample record that comes with the package.",
    _MODEL_OPTIONS,
    "units events no_verify details out report",
)
_register_command(
    "forecast",
    "Read, clean, fit and forecast.",
    _INPUT_OPTIONS,
    _MODEL_OPTIONS,
    "daily guidance match events paths test no_verify max_age load save details table out report",
)
_register_command(
    "backtest",
    "Forecast from many past origins, and score the models.",
    _INPUT_OPTIONS,
    _MODEL_OPTIONS,
    "daily train_until test every refit compare by tolerances guidance match events",
    "details table out report",
)
_register_command(
    "fit",
    "Show a fitted model's summary and diagnostics.",
    _INPUT_OPTIONS,
    _MODEL_OPTIONS,
    "daily guidance match test no_verify load save table out report",
)
_register_command(
    "explore",
    "Show gaps, seasonality, stationarity and correlations.",
    _INPUT_OPTIONS,
    "lags adf_lags no_trend plain table out report",
)
_register_command(
    "clean",
    "Show every check's verdict and every filled value.",
    _INPUT_OPTIONS,
    "fill remove_suspect out report",
)
_register_command(
    "health",
    "Show which sensors are failing, since when, and by how much.",
    _INPUT_OPTIONS,
    "guidance match jobs scheduler out report",
)

_DirectoryArgument = Annotated[
    Path, typer.Argument(metavar="[FOLDER]", help="Where the sites are kept.")
]


@app.command("serve")
def serve_sites(
    directory: _DirectoryArgument = Path("stationcast-sites"),
    host: Annotated[
        str, typer.Option(metavar="H", help="0.0.0.0 accepts other devices.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 picks a free port.")] = 8750,
) -> None:
    """Serve a forecast page and a JSON API for the sites in a folder."""
    from stationcast.cli import server_commands

    server_commands.run_serve_command(directory, host, port)


@app.command("refresh")
def refresh_sites(
    directory: _DirectoryArgument = Path("stationcast-sites"),
    site: Annotated[str | None, typer.Option(metavar="A,B", help="Only these sites.")] = None,
) -> None:
    """Update those sites once, and send their alerts."""
    from stationcast.cli import server_commands

    server_commands.run_refresh_command(directory, site)


def main() -> None:
    """Run the command line. An `InputError` or a `MemoryError` exits with status 2."""
    # Nearly all objects are created by imports and live until exit. Repeated garbage collection
    # of them, and a last one at exit, would take a fifth of a short run.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    # BLAS is limited to one thread later, and starting more would take 5% of a short run.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="stationcast")
    except InputError as error:
        from stationcast.cli.console import print_to_stderr

        print_to_stderr(f"Error: {error.note.format_message(format_cli_option)}")
        sys.exit(2)
    except MemoryError:
        print(
            "Error: The run is past the limit of this machine's memory. Use fewer rows, "
            "stations or variables.",
            file=sys.stderr,
        )
        sys.exit(2)
