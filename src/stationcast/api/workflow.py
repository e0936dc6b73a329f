"""What each command computes, from a `WorkflowRequest` to its result.

The path from a file to a forecast:

1. `read_station_network` parses the files into `Observations` on one grid (io).
2. `prepare_network` infers the form of rain, the units and the usable variables (io, units, qc).
3. `fit` calls `FittedGroup.fit` for each group of stations. That applies quality control (qc),
   then `fit_pipeline` and `Pipeline.predict` (preprocessing, models, postprocessing).
4. `Fitted.forecast` calls `assemble_forecast`, which returns distributions (forecasts).
5. Daily summaries and events are computed from those distributions (events).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from stationcast.api.fit import fit
from stationcast.api.fitted import Fitted
from stationcast.api.health import health
from stationcast.api.request import WorkflowListener, WorkflowRequest, WorkflowResult
from stationcast.api.request_input import (
    check_events,
    parse_guidance_option,
    read_sources,
    read_station_network,
)
from stationcast.api.request_splitting import Subrequest, split_request
from stationcast.api.resume import forecast_from_saved_model, update_saved_model
from stationcast.data.clock_inference import describe_inferred_clocks
from stationcast.data.observations import Observations
from stationcast.evaluation.backtest import backtest, find_last_training_row
from stationcast.evaluation.external_forecasts import ExternalForecasts
from stationcast.evaluation.holdout import summarize_holdout
from stationcast.evaluation.origins import find_first_origin
from stationcast.evaluation.results import merge_backtests
from stationcast.evaluation.significance import MIN_ORIGIN_COUNT
from stationcast.evaluation.tuning import tune
from stationcast.events.daily import compute_daily_forecast
from stationcast.events.evaluate import compile_event
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.io.training_rows import infer_from_training_rows
from stationcast.models.base import Model
from stationcast.parallel.preparation import PreparedNetwork, prepare_network
from stationcast.qc.health.results import Health
from stationcast.utils.errors import InvalidOptionError, format_list
from stationcast.utils.notes import Note, Option
from stationcast.utils.progress import log_progress

_DAILY_VERDICT_KINDS = ("temperature", "precipitation", "wind_gust")
_DAILY_VERDICT_ORIGIN_COUNT = 60  # over all stations


def run_forecast(request: WorkflowRequest, listener: WorkflowListener) -> WorkflowResult:
    """Fit each model, or update a saved one, and forecast from the last row."""
    # `fitted_models` and `forecasts` are indexed by subrequest, then by model.
    if request.load:
        observations = None
        fitted = update_saved_model(request, request.load, listener)
        fitted_models = [[fitted]]
        forecasts = [[forecast_from_saved_model(request, fitted).in_units(request.units)]]
        subrequest_indices = dict.fromkeys(request.events, 0)
    else:
        forecast_only = not (request.saves_model or request.writes_report)
        subrequests, fitted_models = _read_and_fit(request, listener, forecast_only)
        observations = subrequests[0].network.observations
        forecasts = [
            [fitted.forecast(request.max_age).in_units(request.units) for fitted in fits]
            for fits in fitted_models
        ]
        subrequest_indices = _index_events(request, subrequests)

    event_forecasts = [
        {text: model_forecasts[index] for text, index in subrequest_indices.items()}
        for model_forecasts in zip(*forecasts)
    ]
    event_backtests = {
        text: merge_backtests(holdouts)
        for text, index in subrequest_indices.items()
        if (holdouts := [fitted.holdout for fitted in fitted_models[index] if fitted.holdout])
    }
    clock_notes = _describe_clocks(request, forecasts[0][0], event_forecasts[0])
    daily_forecasts = [
        _build_daily_forecast(fitted, forecast, request.units)
        for fitted, forecast in zip(fitted_models[0], forecasts[0])
        if request.daily
    ]
    return WorkflowResult(
        observations,
        fitted_models[0],
        [replace(forecast, notes=(*clock_notes, *forecast.notes)) for forecast in forecasts[0]],
        daily_forecasts=daily_forecasts,
        event_forecasts=event_forecasts,
        event_backtests=event_backtests,
    )


def run_fit(request: WorkflowRequest, listener: WorkflowListener) -> WorkflowResult:
    """Fit each model, or update a saved one."""
    if request.load:
        return WorkflowResult(None, [update_saved_model(request, request.load, listener)])
    subrequests, fitted_models = _read_and_fit(request, listener, forecast_only=False)
    return WorkflowResult(subrequests[0].network.observations, fitted_models[0])


def _read_and_fit(
    request: WorkflowRequest, listener: WorkflowListener, forecast_only: bool
) -> tuple[list[Subrequest], list[list[Fitted]]]:
    """Return the subrequests and, for each of them, a fit of each model."""
    models = request.build_models()
    if request.saves_model and len(models) > 1:
        raise InvalidOptionError(
            "Only one model can be saved.", "Name just one with {}.", Option("model")
        )
    network = read_station_network(request, listener)
    guidance = parse_guidance_option(request, models)
    subrequests = split_request(request, network, bool(guidance.service))
    # All are validated before the first fit. The listener is told only of the primary one.
    networks = [
        _prepare_subrequest(subrequest, WorkflowListener() if index else listener)
        for index, subrequest in enumerate(subrequests)
    ]
    subrequests = [
        subrequest._replace(network=prepared) for subrequest, prepared in zip(subrequests, networks)
    ]
    if request.saves_model and len(subrequests) > 1:
        text = (
            "The saved model has the forecast table's step and horizon, and not those of "
            f"{format_list(map(repr, subrequests[1].request.events), 3)}."
        )
        advice = "To evaluate them with the saved model, give {} or {} when you save it."
        listener.on_note(Note("event_not_saved", text, advice, Option("daily"), Option("horizon")))
    last_tuning_row = networks[0].observations.grid.length - 1
    if request.verify:
        last_tuning_row = find_first_origin(networks[0].observations, test=request.test)
    models = _tune_models(subrequests[0].request, models, networks[0], last_tuning_row, listener)

    fitted_models: list[list[Fitted]] = []
    for subrequest in subrequests:
        is_primary = subrequest is subrequests[0]
        options: dict[str, Any] = subrequest.request.common_options | {
            "guidance": guidance,
            # Only a report shows the holdout scores of events.
            "verify": request.verify and (is_primary or request.writes_report),
            "test": request.test,
            "forecast_only": forecast_only and network.source is not None,
        }
        if output := request.partitioned_output:
            events = subrequest.request.events
            options["partitioned_output"] = output.select_for_subrequest(events, is_primary)
            if not options["partitioned_output"]:  # only the displayed stations need answers
                options["stations"] = fitted_models[0][0].stations
        fitted_models.append([fit(subrequest.network, model, **options) for model in models])
    return subrequests, fitted_models


def run_backtest(request: WorkflowRequest, listener: WorkflowListener) -> WorkflowResult:
    """Backtest the models, once for each step and horizon that the table and the events need."""
    models = request.build_models()
    network = read_station_network(request, listener)
    if network.source and request.units != "native":
        raise InvalidOptionError(
            "A directory of partitions is backtested in its own units.",
            "Leave {} out.",
            Option("units"),
        )
    guidance = parse_guidance_option(request, models)
    subrequests = split_request(request, network)
    first_origins = [_find_first_backtest_origin(subrequest) for subrequest in subrequests]
    networks = [
        _prepare_subrequest(subrequest, WorkflowListener() if index else listener, first_origin + 1)
        for index, (subrequest, first_origin) in enumerate(zip(subrequests, first_origins))
    ]
    models = _tune_models(subrequests[0].request, models, networks[0], first_origins[0], listener)
    results = [
        backtest(
            prepared,
            models,
            train_until=request.train_until,
            test=request.test,
            every=request.every,
            refit=request.refit,
            tolerances=request.tolerances,
            compare=list(request.compare),
            guidance=guidance,
            **subrequest.request.common_options,
        )
        for subrequest, prepared in zip(subrequests, networks)
    ]
    event_backtests = {
        text: results[index] for text, index in _index_events(request, subrequests).items()
    }
    clock_notes = _describe_clocks(
        request,
        results[0].primary_forecast,
        {text: result.primary_forecast for text, result in event_backtests.items()},
    )
    return WorkflowResult(
        networks[0].observations,
        backtest=replace(results[0], notes=(*clock_notes, *results[0].notes)),
        event_backtests=event_backtests,
    )


def run_health(request: WorkflowRequest, listener: WorkflowListener) -> tuple[Observations, Health]:
    """Return the observations and the health of their sensors."""
    network = prepare_network(
        read_station_network(request, listener), requested_names=request.variables
    )
    listener.on_observations_read(network.observations)
    if not network.source:
        network = network.in_units(request.units)
    result = health(
        network,
        stations=request.stations,
        variables=request.variables,
        guidance=parse_guidance_option(request),
        jobs=request.jobs,
        scheduler=request.scheduler,
    )
    return network.observations, result


def read_request_observations(request: WorkflowRequest, listener: WorkflowListener) -> Observations:
    """Return the usable variables in the request's units, for a command that fits no model."""
    observations = infer_from_training_rows(read_sources(request), None, request.variables)
    listener.on_observations_read(observations)
    return observations.in_units(request.units)


def _prepare_subrequest(
    subrequest: Subrequest, listener: WorkflowListener, training_row_count: int | None = None
) -> PreparedNetwork:
    """Infer the variables from the training rows, by default all, and validate the events."""
    request = subrequest.request
    network = prepare_network(subrequest.network, training_row_count, request.variables)
    listener.on_observations_read(network.observations)
    converted = network.in_units(request.units)
    training = converted.observations.cut(0, training_row_count or network.observations.grid.length)
    check_events(request, training, is_partitioned=bool(network.source))
    # A saved model keeps its files' units, and so do partitions. Only their forecasts convert.
    return network if request.saves_model or network.source else converted


def _find_first_backtest_origin(subrequest: Subrequest) -> int:
    request = subrequest.request
    observations = subrequest.network.observations
    external = ExternalForecasts.read_tables(list(request.compare), observations)
    return find_last_training_row(observations, request.train_until, request.test, external)


def _tune_models(
    request: WorkflowRequest,
    models: list[Model],
    network: PreparedNetwork,
    last_row: int,
    listener: WorkflowListener,
) -> list[Model]:
    """Return `models`, tuned on the rows up to `last_row` if the request asks for that."""
    if not request.tune:
        return models
    observations = network.raw_observations  # inference from later rows must not reach tuning
    options: dict[str, Any] = request.common_options | {
        "train_until": observations.grid.label(last_row),
        "budget": request.budget,
        "fixed": [key.rpartition(".")[2].lower() for key in request.settings],
    }
    tunings = [tune(observations, model, **options) for model in models]
    for tuning in tunings:
        listener.on_tuning_complete(tuning)
    return [tuning.model for tuning in tunings]


def _index_events(request: WorkflowRequest, subrequests: Sequence[Subrequest]) -> dict[str, int]:
    """Map each event, in the request's order, to the index of its subrequest."""
    indices = {
        text: index
        for index, subrequest in enumerate(subrequests)
        for text in subrequest.request.events
    }
    return {text: indices[text] for text in request.events}


def _describe_clocks(
    request: WorkflowRequest,
    forecast: ForecastArrays,
    event_forecasts: Mapping[str, ForecastArrays],
) -> tuple[Note, ...]:
    """Return notes on the inferred clocks that the daily summary or the events depend on."""
    sources = [forecast] if request.daily else []
    sources += [
        source
        for text, source in event_forecasts.items()
        if compile_event(source, text).uses_local_time
    ]
    clocks = [source.infer_clock(name) for source in sources[:1] for name in source.stations]
    return tuple(describe_inferred_clocks(clocks))


def _build_daily_forecast(fitted: Fitted, forecast: ForecastArrays, units: str) -> ForecastArrays:
    """Aggregate `forecast` to days, with a daily verdict if `fitted` has its holdout backtest."""
    daily_forecast = compute_daily_forecast(forecast)
    scored_names = [
        variable.name for variable in forecast.variables if variable.kind in _DAILY_VERDICT_KINDS
    ]
    if daily_forecast is forecast or fitted.holdout is None or not scored_names:
        return daily_forecast
    log_progress("Scoring the daily summaries")
    origin_count = max(_DAILY_VERDICT_ORIGIN_COUNT // len(forecast.stations), MIN_ORIGIN_COUNT)
    holdout = fitted.holdout.daily(scored_names, origin_count)
    if not holdout.has_scored_cases:
        return daily_forecast
    scored_forecast = replace(holdout.primary_forecast, verdict=summarize_holdout(holdout))
    return replace(daily_forecast, verdict=scored_forecast.in_units(units).verdict)
