"""Forecasts for very many stations, which the workers write to Parquet without gathering them."""

from __future__ import annotations

import secrets
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from stationcast.api.fitted import Fitted
from stationcast.events.daily import compute_daily_forecast
from stationcast.events.evaluate import evaluate_events
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.forecasts.scenarios import build_scenario_table
from stationcast.models.base import Model
from stationcast.parallel.executor import convert_error_to_note
from stationcast.parallel.partition import Job, run_groups
from stationcast.pipeline.config import PipelineConfig, StationGroup
from stationcast.pipeline.fitted_group import FittedGroup
from stationcast.utils.atomic_write import resolve_path
from stationcast.utils.errors import WriteError, make_error
from stationcast.utils.notes import Note

_PARTITION_FILE_PATTERN = "part-*.parquet"
_MAX_RETAINED_STATION_COUNT = 16  # whose fits are returned, for display and for the verdict


@dataclass(frozen=True)
class TableBuilder:
    """A picklable function from a forecast to its "forecasts", "events" or "paths" table."""

    table_name: str = "forecasts"
    units: str = "native"
    events: Sequence[str] = ()
    daily: bool = False
    details: bool = False
    path_count: int = 0
    seed: int = 0

    def __call__(self, forecast: ForecastArrays) -> pd.DataFrame:
        forecast = forecast.in_units(self.units)
        if self.table_name == "events":
            # Without notes, a partition that lacks an event's variable gives no error.
            forecast = replace(forecast, notes=())
            return evaluate_events(forecast, *self.events) if self.events else pd.DataFrame()
        forecast = compute_daily_forecast(forecast) if self.daily else forecast
        if self.table_name == "paths":
            return build_scenario_table(forecast, self.path_count, self.seed)
        return forecast.to_frame(self.details)


@dataclass(frozen=True)
class PartitionedOutput:
    """The directory that the workers write to, and the table that they build from a forecast."""

    directory: Path
    build_table: Callable[[ForecastArrays], pd.DataFrame] = ForecastArrays.to_frame
    max_age: str | None = None

    def select_for_subrequest(
        self, events: Sequence[str], is_primary: bool
    ) -> PartitionedOutput | None:
        """Return the output of the subrequest that answers `events`, or None if it writes none."""
        if isinstance(self.build_table, TableBuilder) and self.build_table.table_name == "events":
            return replace(self, build_table=replace(self.build_table, events=events))
        return self if is_primary else None


class PartitionResult(NamedTuple):
    retained_groups: list[FittedGroup]
    failures: dict[str, Note]  # by station


def fit_and_write_partitions(model: Model, output: PartitionedOutput, job: Job) -> PartitionResult:
    """Write every station's forecast, and return the fits of the first readable stations."""
    readable_stations = [name for name in job.config.stations if name in job.network.start_times]
    results, failures = run_groups(
        partial(_fit_and_write, model, output, readable_stations[:_MAX_RETAINED_STATION_COUNT]),
        job,
        PipelineConfig.from_model(model).uses_station_pooling,
        is_batched=True,
    )
    for result in results:
        failures |= result.failures
    retained_groups = [group for result in results for group in result.retained_groups]
    if not retained_groups:
        raise make_error(next(iter(failures.values())))
    return PartitionResult(retained_groups, failures)


def _fit_and_write(
    model: Model, output: PartitionedOutput, retained_stations: Collection[str], group: StationGroup
) -> PartitionResult:
    """Fit and forecast `group` on a worker, and write its tables as one Parquet file."""
    tables = []
    retained_groups = []
    failures: dict[str, Note] = {}
    for subgroup in group.split_for_model(model):
        try:
            fitted_group = FittedGroup.fit(model, True, subgroup)
            forecast = Fitted(subgroup.config, (fitted_group,), {}).forecast(output.max_age)
            tables.append(output.build_table(forecast))
        except Exception as error:  # one station's failure must not abort the others
            failures |= dict.fromkeys(subgroup.config.stations, convert_error_to_note(error))
            continue
        failures.update(forecast.failures)
        if set(retained_stations) & set(forecast.stations):
            retained_groups.append(fitted_group)
    if tables := [table for table in tables if len(table)]:
        # The name is deterministic, so a task that a cluster retries overwrites its own file.
        config = group.config
        key = (model.display_name, config.stations, config.horizon, group.observations.grid.step)
        digest = sha256(repr(key).encode()).hexdigest()[:16]
        path = output.directory / _PARTITION_FILE_PATTERN.replace("*", digest)
        pd.concat(tables).to_parquet(path, index=False)
    return PartitionResult(retained_groups, failures)


@contextmanager
def write_directory_atomically(path: str | Path) -> Iterator[Path]:
    """Yield a temporary directory that replaces `path` if the block succeeds."""
    target = resolve_path(path)
    if target.exists() and not (
        target.is_dir() and all(entry.match(_PARTITION_FILE_PATTERN) for entry in target.iterdir())
    ):
        raise WriteError(
            f"{path} exists, and holds more than earlier results. Name a new directory."
        )
    prefix = f".{target.name}.{secrets.token_hex(4)}"
    temporary_directory = target.with_name(f"{prefix}.part")
    backup_directory = target.with_name(f"{prefix}.old")
    try:
        temporary_directory.mkdir()
        yield temporary_directory
        if target.exists():
            target.rename(backup_directory)
        temporary_directory.rename(target)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)
        if target.exists():  # otherwise the backup is the only copy of the earlier results
            shutil.rmtree(backup_directory, ignore_errors=True)
