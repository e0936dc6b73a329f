"""The command-line options. This module imports nothing heavy, so that `--help` is fast.

An option is keyed by its name in Python: a keyword of `read`, or a field of `CommandRequest`. The
flag is derived from that name, and the default is that of the keyword or field.
"""

from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import typer

from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.notes import Option, format_cli_option


class CliOption(NamedTuple):
    """One option's syntax.

    A `value_type` of `bool` is a flag. `list` and `dict` are repeatable, and each argument of a
    `dict` is NAME=VALUE.
    """

    value_type: Any
    metavar: str | None
    help: str


READ_OPTIONS = {
    "step": CliOption(str, "1h|1d|1mo", "Resample to this longer step."),
    "day_ends": CliOption(str, "09:00", "When a day ends, on the station's standard time."),
    "timezone": CliOption(str, "ZONE", "The zone of times that state none."),
    "at": CliOption(str, "LAT,LON[,METRES]", "A single station's coordinates, or a place name."),
    "sites": CliOption(
        Path, "FILE", "A table of station, latitude, longitude[, elevation, timezone]."
    ),
    "columns": CliOption(
        dict[str, str], "NAME=WHAT", "Correct a column: time, station, ignore, or KIND[:UNIT]."
    ),
    "dates": CliOption(str, "dmy|mdy|ymd", "The order of ambiguous dates."),
    "decimal": CliOption(str, ".|,", "The decimal mark, where that is ambiguous."),
    "encoding": CliOption(str, "NAME", "For text that is neither Unicode nor Western European."),
}
OPTIONS = READ_OPTIONS | {
    "stations": CliOption(str, "A,B", "Stations to use. Default: all."),
    "variables": CliOption(str, "X,Y", "Variables to use. Default: all."),
    "start": CliOption(str, "TIME", "Ignore rows before this time."),
    "end": CliOption(str, "TIME", "Ignore rows after this time."),
    "remove_suspect": CliOption(bool, None, "Remove suspect values too."),
    "fill": CliOption(str, "METHOD", "auto (default), interpolate, regress, linear or none."),
    "units": CliOption(str, "SYSTEM", "native (default), metric or imperial."),
    "horizon": CliOption(str, "7|48h|7d", "How far ahead. The default depends on the step."),
    "daily": CliOption(bool, None, "Each day's low, high, mean and total, for a week."),
    "model": CliOption(
        str,
        "NAME[,NAME]",
        "hybrid (default), arima, var, lstm, persistence or climatology. LABEL=NAME labels one.",
    ),
    "settings": CliOption(dict[str, str], "KEY=VALUE", "A model setting."),
    "seed": CliOption(int, "N", "The random seed. Default: 0."),
    "tune": CliOption(bool, None, "Choose settings by cross-validation on training rows."),
    "budget": CliOption(float, "SECONDS", "Time for --tune, for each model. Default: 60."),
    "train_until": CliOption(str, "TIME", "The last training time. Default: 80% of the record."),
    "test": CliOption(str, "180d", "The length of the test period. Default: the last fifth."),
    "every": CliOption(str, "N", "Steps between origins. Default: up to 400 origins."),
    "refit": CliOption(
        int, "N", "Also refit every N origins. Default: only as a saved model would."
    ),
    "compare": CliOption(list[Path], "FILE", "Score these external forecasts too."),
    "by": CliOption(
        str, "season,year", "Split the scores by station, lead, year, season, month or hour."
    ),
    "tolerances": CliOption(dict[str, float], "X=ERROR", "The largest accurate error for X."),
    "guidance": CliOption(
        list[Path],
        "FILE|open-meteo",
        "Weather models' forecasts, or open-meteo[:MODEL,...] to fetch them.",
    ),
    "match": CliOption(dict[str, str], "X=COLUMN", "The guidance's column for X."),
    "events": CliOption(
        list[str],
        "EXPR",
        "Such as 'any(temp<0, tonight)', 'sum(rain, 3d)', 'gdd(since 1 June)' or "
        "'best(rain==0 and wind<3, 4h)'.",
    ),
    "paths": CliOption(int, "N", "Write N scenario paths with --out."),
    "no_verify": CliOption(bool, None, "Skip the backtest on the latest rows."),
    "details": CliOption(
        bool, None, "Add the chance of rain and the hybrid's two parts to the table."
    ),
    "lags": CliOption(int, "N", "The longest lag of the correlations."),
    "adf_lags": CliOption(int, "N", "Lags in the ADF test. Default: the cube root of the rows."),
    "no_trend": CliOption(bool, None, "Test stationarity around a constant only."),
    "plain": CliOption(bool, None, "Explore the values as given, without quality control."),
    "table": CliOption(str, "NAME", "The one table to show, and to write with --out."),
    "jobs": CliOption(int, "N", "Local cores to use. Default: all."),
    "scheduler": CliOption(str, "ADDRESS", "Run the stations on this Dask cluster."),
    "device": CliOption(str, "auto|cpu|cuda", "Where the networks train. Default: auto."),
    "max_age": CliOption(str, "36h", "Fail if the last reading is older than this."),
    "load": CliOption(Path, "MODEL", "Continue from a saved model."),
    "save": CliOption(Path, "MODEL", "Write the fitted or updated model."),
    "report": CliOption(Path, "FILE.html", "Write a self-contained report."),
    "out": CliOption(
        Path, "FILE", "Write the table as .csv, .parquet or .json, or from a folder to a folder."
    ),
}


def make_typer_annotation(name: str) -> Any:
    """Return the parameter annotation from which Typer builds the option, or FILE..., `name`."""
    if name == "sources":
        argument = typer.Argument(metavar="FILE...", help="The station's records.")
        return Annotated[list[Path], argument]
    value_type, metavar, help_text = OPTIONS[name]
    if get_origin(value_type) is dict:
        value_type = list[str]
    if get_origin(value_type) is list:
        help_text += " Repeatable."
    flag = format_cli_option(Option(name))
    return Annotated[
        value_type, typer.Option(flag, metavar=metavar, help=help_text, show_default=False)
    ]


def parse_option_value(name: str, value: Any) -> Any:
    """Convert the NAME=VALUE arguments of a `dict` option. Return any other `value` unchanged."""
    if name not in OPTIONS or get_origin(OPTIONS[name].value_type) is not dict:
        return value
    flag = format_cli_option(Option(name))
    _, item_type = get_args(OPTIONS[name].value_type)
    items = {}
    for argument in value:
        key, _, text = argument.rpartition("=")
        if not key.strip():
            raise InvalidOptionError(f"{flag} takes NAME=VALUE, not '{argument}'.")
        try:
            items[key.strip()] = item_type(text.strip())
        except ValueError:
            raise InvalidOptionError(
                f"{flag} takes a variable and a number, such as MinTemp=1.5, not '{argument}'."
            ) from None
    return items
