"""Read a request's sources, and validate its options against them before any fit."""

from collections.abc import Sequence
from pathlib import Path

from stationcast.api.fitted import Fitted
from stationcast.api.observations import read
from stationcast.api.request import WorkflowListener, WorkflowRequest
from stationcast.data.clock_inference import infer_station_clock
from stationcast.data.observations import Observations
from stationcast.events.expressions import Event
from stationcast.events.terms import EventContext
from stationcast.models.base import Model
from stationcast.parallel.executor import Workers
from stationcast.parallel.sources import Partitioned, StationNetwork, to_station_network
from stationcast.pipeline.config import PipelineConfig, make_forecast_config
from stationcast.providers.guidance_loader import GuidanceRequest, parse_guidance_request
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.notes import Note, Option


def read_sources(request: WorkflowRequest, like: Fitted | None = None) -> Observations:
    """Read the request's files into memory, from its `start` to its `end`."""
    observations = read(request.sources, like=like, **request.read_options)
    return observations.select(start=request.start, end=request.end)


def read_station_network(request: WorkflowRequest, listener: WorkflowListener) -> StationNetwork:
    """Read the request's files, or scan its one directory of partitions for workers to read."""
    workers = Workers(request.jobs, request.scheduler)
    source = request.sources[0] if len(request.sources) == 1 else None
    if not (isinstance(source, str | Path) and Path(source).expanduser().is_dir()):
        return to_station_network(read_sources(request), workers)
    if request.tune or request.writes_report:
        raise InvalidOptionError(
            f"Tuning and reports need the observations in memory, and {source} is a directory "
            "of partitions. Name a few stations' files instead."
        )
    partitioned = Partitioned(source, request.start, request.end, dict(request.read_options))
    network = to_station_network(partitioned, workers)
    text = f"{len(network.stations):,} stations, whose columns are inferred from the first ones:"
    listener.on_note(Note("partitions", text))
    return network


def parse_guidance_option(
    request: WorkflowRequest, models: Sequence[Model] = ()
) -> GuidanceRequest:
    """Parse the request's guidance, which at least one of any `models` must support."""
    is_supported = any(PipelineConfig.from_model(model).uses_guidance for model in models)
    if request.guidance and models and not is_supported:
        raise InvalidOptionError(
            "Only the hybrid model supports guidance.",
            "Add it to {}, or leave {} out.",
            Option("model"),
            Option("guidance"),
        )
    return parse_guidance_request(
        list(request.guidance), request.match, request.read_options.get("dates")
    )


def check_events(request: WorkflowRequest, training: Observations, is_partitioned: bool) -> None:
    """Raise for an invalid event, or for an ambiguous clock that an event or `daily` needs."""
    requested_stations = None if is_partitioned else request.stations
    config = make_forecast_config(training, requested_stations, request.variables, request.horizon)
    # `training` holds only a sample of the partitions, so workers check their own stations.
    stations = () if is_partitioned else config.stations
    context = EventContext(
        [training.variables[training.names.index(name)] for name in config.variables],
        training.grid,
        config.horizon,
        [training.station(name) for name in stations],
    )
    events = [Event(text, context) for text in request.events]
    if request.daily or any(event.uses_local_time for event in events):
        for name in stations:
            infer_station_clock(training, name)
