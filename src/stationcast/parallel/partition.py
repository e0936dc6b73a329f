"""Partitioning of a network into independent groups of stations, and running them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from stationcast.data.observations import Observations
from stationcast.nwp.runs import Guidance
from stationcast.parallel.executor import Workers, convert_error_to_note
from stationcast.parallel.pools import MAX_POOL_SIZE, assign_pools
from stationcast.parallel.sources import StationNetwork
from stationcast.pipeline.config import ForecastConfig, StationGroup, check_min_sample_count
from stationcast.utils.errors import InsufficientDataError, make_error
from stationcast.utils.notes import Note

Result = TypeVar("Result")


class Job(NamedTuple):
    """The inputs that all groups of one request share."""

    network: StationNetwork
    config: ForecastConfig
    guidance: Guidance | None
    training_row_count: int
    workers: Workers


class _Task(NamedTuple):
    loader: Callable[[], Observations]
    config: ForecastConfig
    guidance: Guidance | None


def _run_task(
    function: Callable[[StationGroup], Result], training_row_count: int, task: _Task
) -> tuple[list[Result], dict[str, Note]]:
    """Apply `function` to the stations of `task` that have enough training rows.

    Return a list with its result, empty if no requested station has, and the others' failures.
    """
    observations = task.loader()
    training = observations.cut(0, training_row_count)
    reasons = {
        name: check_min_sample_count(training, index, task.config)
        for index, name in enumerate(observations.stations)
    }
    failures = {name: reason for name in task.config.stations if (reason := reasons[name])}
    stations = tuple(name for name in task.config.stations if name not in failures)
    if not stations:
        return [], failures
    usable = observations.select([name for name in observations.stations if not reasons[name]])
    group = StationGroup(usable, replace(task.config, stations=stations), task.guidance)
    return [function(group)], failures


def run_groups(
    function: Callable[[StationGroup], Result], job: Job, is_pooled: bool, is_batched: bool = False
) -> tuple[list[Result], dict[str, Note]]:
    """Return the result of `function` for each group, and the failures by station.

    A group is a pool if `is_pooled`, a batch of unrelated stations if `is_batched`, and otherwise
    one station. If every group fails, the first failure is raised.
    """
    network = job.network
    requested = set(job.config.stations)
    training_end = network.observations.grid.to_seconds(job.training_row_count - 1)
    available = [
        name for name, start_time in network.start_times.items() if start_time <= training_end
    ]
    no_training_data = Note(
        InsufficientDataError.kind,
        "The station has no readings up to the last training time, "
        f"{network.observations.grid.label(job.training_row_count - 1)}. Give a longer record.",
    )
    failures = {
        name: network.read_failures.get(name, no_training_data)
        for name in sorted(requested.difference(available))
    }
    if is_pooled:
        groups = assign_pools(network, available, job.training_row_count, job.workers)
    else:
        stations = [name for name in available if name in requested]
        group_size = MAX_POOL_SIZE if is_batched else 1
        groups = [
            stations[start : start + group_size] for start in range(0, len(stations), group_size)
        ]
    group_by_station = {name: tuple(names) for names in groups for name in names}
    tasks = []
    for names in dict.fromkeys(group_by_station[name] for name in available if name in requested):
        config = replace(job.config, stations=tuple(name for name in names if name in requested))
        guidance = job.guidance.select_stations(config.stations) if job.guidance else None
        tasks.append(_Task(network.make_loader(names), config, guidance))
    results: list[Result] = []
    outcomes = job.workers.map_tasks(
        partial(_run_task, function, job.training_row_count),
        tasks,
        is_expensive=is_pooled or is_batched,
    )
    for task, outcome in zip(tasks, outcomes):
        if isinstance(outcome, Exception):
            failures |= dict.fromkeys(task.config.stations, convert_error_to_note(outcome))
        else:
            task_results, task_failures = outcome
            results += task_results
            failures |= task_failures
    if not results:
        raise make_error(next(iter(failures.values())))
    return results, failures
