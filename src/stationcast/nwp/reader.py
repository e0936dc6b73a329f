"""Reading of NWP forecasts from files and tables."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np

from stationcast.data.accumulation import NO_RESET_PERIOD, Accumulation
from stationcast.data.header_parser import parse_header
from stationcast.data.observations import ReadOptions
from stationcast.data.station import DEFAULT_STATION_NAME
from stationcast.data.variable import Variable
from stationcast.io.blocks import Block
from stationcast.io.containers import Source, read_sheets
from stationcast.io.datetime_formats import parse_date_order
from stationcast.io.schema_inference import parse_blocks
from stationcast.io.timestamps import Timestamps
from stationcast.numerics.arrays import Array, compute_nanmean
from stationcast.nwp.variable_matching import is_qualifier
from stationcast.utils.errors import UnreadableFileError
from stationcast.utils.notes import Option

_MODEL_FAMILIES = (
    "gfs|gefs|ncep|ecmwf|ifs|aifs|icon|dwd|gem|ukmo|ukv|jma|kma|cma|bom|access|meteofrance|arpege|"
    "arome|hrrr|nbm|nam|metno|knmi|dmi|harmonie|wrf|graphcast|best_match"
)
_MODEL_PREFIX_PATTERN = re.compile(rf"(?i)({_MODEL_FAMILIES})\d*(?=[ _:.-])")
_MODEL_SUFFIX_PATTERN = re.compile(rf"(?i)_((?:{_MODEL_FAMILIES})(?:_\w+)?)(?= ?\(|$)")
_MEMBER_PATTERN = re.compile(r"(?i)[ _]member[ _]?\d+")
_PREVIOUS_RUN_PATTERN = re.compile(r"_previous_day\d")


@dataclass(frozen=True, eq=False)
class GuidanceFile:
    """One NWP model's rows before time alignment.

    `station_indices` index `stations`, and `values` is row × variable.
    """

    source: str  # the NWP model's name, or empty if the file states none
    file_stem: str  # the file's name without digits or suffix
    stations: tuple[str, ...]
    variables: tuple[Variable, ...]
    station_indices: Array
    valid_times: Timestamps
    issue_times: Timestamps | None  # None for a live forecast without issue times
    values: Array
    is_trusted: bool = False  # whether its stated units and clock need no validation


GuidanceSources: TypeAlias = Source | GuidanceFile | Sequence[Source | GuidanceFile] | None


def _to_guidance_variable(variable: Variable) -> Variable:
    """Treat rain as an amount per step, and a total since the run's start as kind "other"."""
    is_running_total = variable.accumulation == Accumulation("counter", NO_RESET_PERIOD)
    return replace(variable, kind="other" if is_running_total else variable.kind, accumulation=None)


def _parse_source_name(name: str, shared_suffixes: set[str]) -> str:
    """Return a known NWP model in `name`, or the first word before one of `shared_suffixes`."""
    if match := _MODEL_PREFIX_PATTERN.match(name) or _MODEL_SUFFIX_PATTERN.search(name):
        return match[0].strip("_").lower()
    prefix, _, suffix = name.partition(" ")
    return prefix.lower() if suffix in shared_suffixes else ""


def _group_columns_by_source(variables: Sequence[Variable]) -> dict[str, list[int]]:
    prefixes_by_suffix = defaultdict(list)
    for variable in variables:
        prefix, _, suffix = variable.name.partition(" ")
        suffix_variable = parse_header(suffix) if suffix else None
        is_same_quantity = suffix_variable and (
            suffix_variable.kind,
            suffix_variable.statistic,
        ) == (variable.kind, variable.statistic)
        if is_same_quantity and variable.kind != "other" and not is_qualifier(prefix):
            prefixes_by_suffix[suffix].append(prefix)
    shared_suffixes = {
        suffix for suffix, prefixes in prefixes_by_suffix.items() if len(prefixes) > 1
    }
    indices_by_source = defaultdict(list)
    for index, variable in enumerate(variables):
        indices_by_source[_parse_source_name(variable.name, shared_suffixes)].append(index)
    return indices_by_source


def _reduce_ensemble_members(
    variables: Sequence[Variable], values: Array
) -> tuple[list[Variable], Array]:
    """Replace each variable's member columns with their mean and standard deviation."""
    indices_by_name = defaultdict(list)
    for index, variable in enumerate(variables):
        indices_by_name[_MEMBER_PATTERN.sub("", variable.name)].append(index)
    reduced_variables = []
    columns = []
    for name, indices in indices_by_name.items():
        variable = replace(variables[indices[0]], name=name)
        reduced_variables.append(variable)
        if len(indices) == 1 or variable.is_circular:
            columns.append(values[:, indices[0]])
            continue
        mean = compute_nanmean(values[:, indices], 1)
        reduced_variables.append(Variable(f"spread {name}", unit=variable.unit))
        columns += [mean, compute_nanmean((values[:, indices] - mean[:, None]) ** 2, 1) ** 0.5]
    return reduced_variables, np.column_stack(columns)


def _split_by_source(block: Block, stated_source: str, file_stem: str) -> list[GuidanceFile]:
    variables = [_to_guidance_variable(column.variable) for column in block.columns]
    if any(_PREVIOUS_RUN_PATTERN.search(variable.name) for variable in variables):
        raise UnreadableFileError(
            "These are Open-Meteo's previous runs, which do not say when each became available.",
            "Let {} fetch them.",
            Option("guidance", "open-meteo"),
        )
    files = []
    indices_by_source = (
        {stated_source: range(len(variables))}
        if stated_source
        else _group_columns_by_source(variables)
    )
    for source, indices in indices_by_source.items():
        values = np.column_stack([block.columns[index].values for index in indices])
        columns, values = _reduce_ensemble_members([variables[index] for index in indices], values)
        stations = tuple(name or DEFAULT_STATION_NAME for name in block.stations)
        files.append(
            GuidanceFile(
                source,
                file_stem,
                stations,
                tuple(columns),
                block.station_indices,
                block.timestamps,
                block.issue_times,
                values,
            )
        )
    return files


def read_guidance(source: Source, *, dates: str | None = None) -> list[GuidanceFile]:
    """Read NWP forecasts from a file or table.

    Parameters
    ----------
    source : path or DataFrame
        A table with `time`, value columns and usually `station` and `issued`, or an Open-Meteo
        forecast.
    dates : {"ymd", "dmy", "mdy"}, optional
        The order of the date's components, if it is ambiguous.

    Returns
    -------
    list of GuidanceFile
        One for each NWP model in `source`, with values as row × variable.

    Examples
    --------
    >>> runs = sc.read_guidance("runs.csv", dates="dmy")
    >>> sc.forecast(sc.read("station.csv"), guidance=runs)
    """
    options = ReadOptions(date_order=parse_date_order(dates))
    block, *other_blocks = parse_blocks(read_sheets(source), options, [], with_issue_times=True)
    if other_blocks:
        raise UnreadableFileError("Guidance must be one table, with a column for each variable.")
    if block.issue_times is not None:
        block = block.select_rows(np.flatnonzero(~np.isnan(block.issue_times.local_seconds)))
    name = Path(source).name if isinstance(source, str | PathLike) else ""
    file_stem = " ".join(re.findall(r"[^\W\d_]+", name.partition(".")[0])).lower()
    if block.nwp_sources is None:
        return _split_by_source(block, "", file_stem)
    return [
        guidance_file
        for source_name in dict.fromkeys(block.nwp_sources.tolist())
        for guidance_file in _split_by_source(
            block.select_rows(np.flatnonzero(block.nwp_sources == source_name)),
            source_name.lower(),
            file_stem,
        )
    ]


def read_guidance_files(sources: GuidanceSources, dates: str | None = None) -> list[GuidanceFile]:
    if isinstance(sources, list | tuple):
        return [file for source in sources for file in read_guidance_files(source, dates)]
    if isinstance(sources, GuidanceFile):
        return [sources]
    return [] if sources is None else read_guidance(cast(Source, sources), dates=dates)
