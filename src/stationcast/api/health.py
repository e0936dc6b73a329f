"""The public `health`: fault detection for the sensors of a station or a network."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from stationcast.data.name_resolution import resolve_name_indices, resolve_variable_indices
from stationcast.data.observations import Observations
from stationcast.nwp.reader import GuidanceSources
from stationcast.nwp.runs import Guidance
from stationcast.parallel.executor import Workers, convert_error_to_note
from stationcast.parallel.pools import assign_pools
from stationcast.parallel.preparation import prepare_network
from stationcast.parallel.sources import Partitioned, StationNetwork, to_station_network
from stationcast.pipeline.raw_guidance import make_qc_reference
from stationcast.providers.guidance_loader import (
    GuidanceRequest,
    load_guidance,
    make_attribution_notes,
    parse_guidance_request,
)
from stationcast.qc.health.faults import FAULT_PROFILES
from stationcast.qc.health.results import AGAINST_ITSELF, Health, concat_health, evaluate_health
from stationcast.utils.display import NameSelection
from stationcast.utils.errors import make_error
from stationcast.utils.notes import Note, Option
from stationcast.utils.progress import log_progress


def health(
    observations: Observations | Partitioned | StationNetwork,
    *,
    stations: NameSelection = None,
    variables: NameSelection = None,
    guidance: GuidanceSources | GuidanceRequest = None,
    match: Mapping[str, str] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
) -> Health:
    """Find which sensors are failing, since when, and by how much.

    Each sensor is compared with the same variable at similar stations, or else with `guidance`.

    Parameters
    ----------
    observations : Observations or Partitioned
    stations, variables : str or sequence of str, optional
        The sensors to report on. By default all. The other stations still serve as references.
    guidance, match, jobs, scheduler
        As for `fit`.

    Returns
    -------
    Health
        `to_frame()` has one row for each fault, and `sensors` one for each station and variable.

    Examples
    --------
    >>> sc.health(sc.read("network.csv"), variables="temperature").to_frame()
    """
    workers = Workers(jobs, scheduler)
    network = prepare_network(to_station_network(observations, workers), requested_names=variables)
    observations = network.observations
    row_count = observations.grid.length
    all_stations = network.stations
    station_names = [
        all_stations[index] for index in resolve_name_indices(stations, all_stations, "station")
    ]
    variable_names = [
        observations.names[index]
        for index in resolve_variable_indices(variables, observations.variables)
    ]
    runs, notes = load_guidance(
        parse_guidance_request(guidance, match),
        network.attach_station_metadata(observations),
        station_names,
        row_count,
    )
    log_progress("Comparing the sensors")
    requested_stations = set(station_names)
    pools = [
        pool
        for pool in assign_pools(network, list(network.start_times), row_count, workers)
        if requested_stations.intersection(pool)
    ]
    tasks = [
        (network.make_loader(pool), runs.select_stations(pool) if runs else None) for pool in pools
    ]
    failures = {
        name: reason for name, reason in network.read_failures.items() if name in requested_stations
    }
    pool_results = []
    for pool, outcome in zip(pools, workers.map_tasks(_check_pool_health, tasks)):
        if isinstance(outcome, Exception):
            failures |= dict.fromkeys(pool, convert_error_to_note(outcome))
        else:
            pool_results.append(outcome)
    if not pool_results:
        raise make_error(next(iter(failures.values())))
    result = concat_health(pool_results, station_names, variable_names)
    notes += _describe_unreferenced_sensors(result, observations, has_guidance=runs is not None)
    notes += make_attribution_notes(runs)
    return replace(result, notes=tuple(notes), failures=failures)


def _check_pool_health(task: tuple[Callable[[], Observations], Guidance | None]) -> Health:
    load_observations, guidance = task
    return evaluate_health(load_observations(), make_qc_reference(guidance))


def _describe_unreferenced_sensors(
    result: Health, observations: Observations, has_guidance: bool
) -> list[Note]:
    """Return a note on the sensors that have neither a neighbour nor NWP runs as a reference."""
    comparable_names = [
        variable.name for variable in observations.variables if variable.kind in FAULT_PROFILES
    ]
    sensors = result.sensors[result.sensors["variable"].isin(comparable_names)]
    unreferenced_count = int((sensors["against"] == AGAINST_ITSELF).sum())
    if not unreferenced_count:
        return []
    text = (
        f"For {unreferenced_count:,} sensor(s) there is no reference to compare with, so only "
        "missing, stuck and impossible values can be detected."
    )
    if has_guidance:
        return [Note("no_reference", text)]
    advice = "{} compares them with the weather models."
    return [Note("no_reference", text, advice, Option("guidance", "open-meteo"))]
