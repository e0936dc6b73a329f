"""Split a request by step and horizon, so that no event changes another result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from stationcast.api.request import WorkflowRequest
from stationcast.data.grid import DAY, StepsOrDuration
from stationcast.events.expressions import compute_required_horizon
from stationcast.events.parser import contains_variable_name
from stationcast.parallel.executor import Workers
from stationcast.parallel.sources import StationNetwork, prepare_daily_network
from stationcast.pipeline.config import (
    compute_week_horizon,
    parse_daily_horizon,
    prepare_daily_forecast,
)
from stationcast.utils.limits import MAX_HORIZON

_HOUR_SECONDS = 3600
_WEEK_SECONDS = 7 * DAY
_MAX_WIND_STEP_COUNT = 600


class Subrequest(NamedTuple):
    """One step and horizon to fit. `request.events` has only the events that this fit answers."""

    request: WorkflowRequest
    network: StationNetwork


def split_request(
    request: WorkflowRequest, network: StationNetwork, fetches_guidance: bool = False
) -> list[Subrequest]:
    """Choose the step and horizon of the forecast table, and of each event independently.

    Parameters
    ----------
    request : WorkflowRequest
        With any number of events.
    network : StationNetwork
        The observations at their own step.
    fetches_guidance : bool
        Whether a live forecast fetches guidance, which makes the default horizon a week of hours.

    Returns
    -------
    list of Subrequest
        The first, the primary one, is for the forecast table. Results with equal step and horizon
        share a subrequest.
    """
    grid = network.observations.grid
    wind_variables = [
        variable for variable in network.observations.variables if variable.kind == "wind_speed"
    ]

    @cache
    def get_hourly_network() -> tuple[StationNetwork, StepsOrDuration | None]:
        return prepare_daily_network(network, None, Workers(request.jobs, request.scheduler))

    def select_event_scope(text: str) -> tuple[StationNetwork, StepsOrDuration | None]:
        horizon = request.horizon
        if request.daily and grid.is_subdaily:
            horizon = parse_daily_horizon(horizon)
        if horizon is not None:
            # Only with `daily` can the horizon be too long for the observations' own step.
            is_too_long = request.daily and grid.count_steps(horizon, "horizon") > MAX_HORIZON
            return (get_hourly_network()[0] if is_too_long else network), horizon
        # With `daily`, an event may name the extremes that hourly resampling adds.
        table_network = get_hourly_network()[0] if request.daily else network
        required_seconds = compute_required_horizon(text, table_network.observations.variables)
        if required_seconds <= grid.get_default_horizon() * grid.step:
            return network, None
        step_count = -(-required_seconds // grid.step)
        # Hourly means hide calms and peaks of wind. Temperature's extremes are kept beside them.
        is_about_wind = grid.step < _HOUR_SECONDS and contains_variable_name(text, wind_variables)
        if is_about_wind and step_count <= _MAX_WIND_STEP_COUNT:
            return network, step_count
        event_network = network
        if grid.is_subdaily and DAY % grid.step == 0:
            event_network, horizon = get_hourly_network()
        if required_seconds > _WEEK_SECONDS:
            horizon = -(-required_seconds // event_network.observations.grid.step)
        return event_network, horizon

    subrequests: dict[tuple[int, int | None], Subrequest] = {}

    def add_subrequest(
        selected_network: StationNetwork, horizon: StepsOrDuration | None, events: Sequence[str]
    ) -> None:
        selected_grid = selected_network.observations.grid
        if horizon is None and fetches_guidance:
            horizon = compute_week_horizon(selected_grid)
        step_count = None if horizon is None else selected_grid.count_steps(horizon, "horizon")
        key = selected_grid.step, step_count
        earlier_events = subrequests[key].request.events if key in subrequests else ()
        subrequests[key] = Subrequest(
            replace(request, horizon=step_count, events=(*earlier_events, *events)),
            selected_network,
        )

    if request.daily:
        hourly_network = get_hourly_network()[0]
        _, daily_horizon = prepare_daily_forecast(hourly_network.observations, request.horizon)
        add_subrequest(hourly_network, daily_horizon, events=())
    else:
        add_subrequest(network, request.horizon, events=())
    for text in dict.fromkeys(request.events):
        add_subrequest(*select_event_scope(text), events=(text,))
    return list(subrequests.values())
