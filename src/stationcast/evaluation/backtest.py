"""Rolling-origin backtests: forecasts from many past origins, each from its own past only."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from stationcast.data.grid import Grid, StepsOrDuration
from stationcast.data.name_resolution import resolve_name_indices, resolve_variable_indices
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.evaluation.external_forecasts import (
    ComparisonSources,
    ExternalForecasts,
    align_external_forecasts,
    run_forecaster,
)
from stationcast.evaluation.model_labels import ModelsLike, assign_model_labels, assign_table_labels
from stationcast.evaluation.origins import (
    CASE_LIMIT_ADVICE,
    CASE_LIMIT_OPTIONS,
    DEFAULT_ORIGIN_COUNT,
    MAX_CASE_COUNT,
    choose_origins,
    find_first_origin,
    find_last_tuning_row,
)
from stationcast.evaluation.results import (
    DEFAULT_BASELINES,
    RAW_GUIDANCE_BASELINE,
    UNGUIDED_BASELINE,
    Backtest,
)
from stationcast.evaluation.walk_forward import (
    WalkForwardResult,
    run_new_station_walk_forward,
    run_walk_forward,
)
from stationcast.forecasts.arrays import ForecastArrays, concat_forecast_stations
from stationcast.models.base import Model
from stationcast.models.registry import resolve_model
from stationcast.numerics.arrays import Array, subsample_evenly
from stationcast.nwp.reader import GuidanceSources
from stationcast.nwp.runs import Guidance
from stationcast.parallel.executor import Workers
from stationcast.parallel.partition import Job, run_groups
from stationcast.parallel.preparation import prepare_network
from stationcast.parallel.sources import (
    Partitioned,
    StationNetwork,
    prepare_daily_network,
    to_station_network,
)
from stationcast.pipeline.config import (
    ForecastConfig,
    PipelineConfig,
    StationGroup,
    make_forecast_config,
)
from stationcast.providers.guidance_loader import (
    GuidanceRequest,
    load_guidance,
    make_attribution_notes,
    parse_guidance_request,
)
from stationcast.utils.display import NameSelection
from stationcast.utils.errors import InsufficientDataError, InvalidOptionError
from stationcast.utils.limits import require_memory
from stationcast.utils.notes import Note, Option

_BYTES_PER_CASE = 480  # for each model: its quantiles, its losses and their temporary arrays


def backtest(
    observations: Observations | Partitioned | StationNetwork,
    models: ModelsLike = None,
    *,
    horizon: StepsOrDuration | None = None,
    daily: bool = False,
    stations: NameSelection = None,
    variables: NameSelection = None,
    train_until: object = None,
    test: StepsOrDuration | None = None,
    every: StepsOrDuration | None = None,
    refit: int | None = None,
    tolerances: Mapping[str, float] | None = None,
    remove_suspect: bool = False,
    guidance: GuidanceSources | GuidanceRequest | Guidance = None,
    match: Mapping[str, str] | None = None,
    compare: ComparisonSources = None,
    jobs: int | None = None,
    scheduler: Any = None,
    baselines: bool = True,
    max_origin_count: int = DEFAULT_ORIGIN_COUNT,
) -> Backtest:
    """Fit on a training period, and forecast from many origins after it.

    Models are refitted on the schedule that `Fitted.update` follows. No row after an origin
    affects its forecast.

    Parameters
    ----------
    observations : Observations or Partitioned
    models : str, Model, Forecaster, or a sequence or mapping of them, optional
        A mapping's keys are the labels in the result. By default the hybrid.
    horizon, daily, stations, variables, remove_suspect, guidance, match, jobs, scheduler
        As for `fit`. With `daily`, call `Backtest.daily` on the result.
    train_until : str or timestamp, optional
        The last training time, which is the first origin. By default the first 80% of the rows
        train, or more if a tuned model's settings were chosen on more.
    test : int, str or timedelta, optional
        The length of the test period, in steps or as a duration, instead of `train_until`.
    every : int, str or timedelta, optional
        The spacing of origins. By default up to `max_origin_count` span the test period.
    refit : int, optional
        Also refit every so many origins.
    tolerances : mapping of str to float, optional
        By variable, the largest absolute error that the `accuracy` score accepts, in its unit.
    compare : path, DataFrame or a sequence of them, optional
        Tables of external forecasts to score too. Their stations, variables, origins and horizon
        become the defaults.
    baselines : bool
        Whether to add persistence and climatology and, with `guidance`, the raw NWP mean and the
        unguided model.
    max_origin_count : int
        The most origins, if `every` is not given.

    Returns
    -------
    Backtest
        Forecasts and observations on the axes station × origin × lead × variable.

    Examples
    --------
    >>> result = sc.backtest(sc.sample(), ["arima", sc.Var(lags=2)], horizon=7, test="365d")
    >>> result.scores(by="lead")
    """
    if refit is not None and refit < 1:
        raise InvalidOptionError(
            f"Refits cannot be {refit} origins apart.",
            "Give at least 1, or leave {} out.",
            Option("refit"),
        )
    requested_models = assign_model_labels(models)
    builtin_models = {
        label: model for label, model in requested_models.items() if isinstance(model, Model)
    }
    if baselines or not builtin_models:
        for name in DEFAULT_BASELINES:
            builtin_models.setdefault(name, resolve_model(name))
    workers = Workers(jobs, scheduler)
    network = to_station_network(observations, workers)
    if daily:
        network, horizon = prepare_daily_network(network, horizon, workers)

    # Find the end of training. Whatever is inferred from values uses no later row.
    grid = network.observations.grid
    external = ExternalForecasts.read_tables(compare, network.observations)
    notes = external.describe_unknown_names(network.stations, network.observations.names)
    first_origin = find_last_training_row(network.observations, train_until, test, external)
    last_tuning_row = find_last_tuning_row(grid, builtin_models.values())
    if train_until is None and test is None:
        first_origin = max(first_origin, last_tuning_row)
    elif first_origin < last_tuning_row:
        text = (
            f"Rows up to {grid.label(last_tuning_row)} were used to tune these settings, "
            "so scores before then are optimistic."
        )
        notes.append(Note("tuned_on_test", text))
    training_row_count = first_origin + 1
    network = prepare_network(network, training_row_count, variables)
    training = network.observations.cut(0, training_row_count)

    # Resolve the cases: stations, origins, leads and variables.
    config = make_forecast_config(
        training,
        external.filter_names(network.stations, "stations") if stations is None else stations,
        external.filter_names(training.names, "variables") if variables is None else variables,
        external.horizon if horizon is None else horizon,
        remove_suspect,
        network.stations,
    )
    origins = _select_origins(grid, first_origin, config, every, max_origin_count, external)
    model_count = len(builtin_models | requested_models) + len(external.tables)
    byte_count = len(origins) * config.value_count * model_count * _BYTES_PER_CASE
    require_memory(byte_count, "This backtest", CASE_LIMIT_ADVICE, *CASE_LIMIT_OPTIONS)
    tolerance_values = _resolve_tolerances(
        training.select(variables=config.variables), tolerances or {}
    )
    if not isinstance(guidance, Guidance):
        guidance, guidance_notes = load_guidance(
            parse_guidance_request(guidance, match),
            network.attach_station_metadata(network.observations),
            config.stations,
            training_row_count,
        )
        notes += [*guidance_notes, *make_attribution_notes(guidance)]

    # Forecast with the built-in models, and put every other forecast on the same cases.
    job = Job(network, config, guidance, training_row_count, workers)
    forecasts, observed, failures = _run_all_groups(builtin_models, job, origins, refit)
    notes += dict.fromkeys(note for forecast in forecasts.values() for note in forecast.notes)
    template = next(iter(forecasts.values()))
    if baselines:
        forecasts |= _build_guidance_baselines(forecasts.values())
    tables = assign_table_labels(external.tables, builtin_models | requested_models)
    for label, table in tables.items():
        forecasts[label] = align_external_forecasts(template, table)
    for label, model in requested_models.items():
        if not isinstance(model, Model):  # a Model has `predict` too, so it matches `Forecaster`
            forecasts[label] = run_forecaster(template, label, model)
    requested_labels = (*requested_models, *tables)
    forecasts = {
        label: replace(forecasts[label], unguided=None) for label in (*requested_labels, *forecasts)
    }
    return Backtest(requested_labels, forecasts, observed, tolerance_values, failures, tuple(notes))


def find_last_training_row(
    observations: Observations,
    train_until: object,
    test: StepsOrDuration | None,
    external_forecasts: ExternalForecasts,
) -> int:
    """Return the first origin, which by default is that of any `external_forecasts`."""
    if external_forecasts and train_until is None and test is None:
        return external_forecasts.find_first_origin(observations)
    return find_first_origin(observations, train_until, test)


def _select_origins(
    grid: Grid,
    first_origin: int,
    config: ForecastConfig,
    every: StepsOrDuration | None,
    max_origin_count: int,
    external_forecasts: ExternalForecasts,
) -> Array:
    """Return evenly spaced origins or, without `every`, those of any `external_forecasts`."""
    origins = choose_origins(grid, first_origin, config, every, max_origin_count)
    if not external_forecasts or every is not None:
        return origins
    external_origins = external_forecasts.origins
    is_testable = (first_origin <= external_origins) & (external_origins < grid.length - 1)
    if not is_testable.any():
        return origins
    max_count = max(MAX_CASE_COUNT // config.value_count, 1)
    return subsample_evenly(external_origins[is_testable], max_count)


def _compute_default_tolerance(variable: Variable, training_values: Array) -> float:
    """Return the kind's tolerance or, without a kind or unit, half a standard deviation."""
    observed = training_values[~np.isnan(training_values)]
    rounded_half_std = float(f"{observed.std() / 2:.1g}") if len(observed) else 0.0
    return variable.convert_difference(variable.traits.tolerance) or rounded_half_std


def _resolve_tolerances(training: Observations, overrides: Mapping[str, float]) -> Array:
    tolerances = [
        _compute_default_tolerance(variable, training.values[..., index])
        for index, variable in enumerate(training.variables)
    ]
    for name, tolerance in overrides.items():
        for index in resolve_variable_indices([name], training.variables):
            tolerances[index] = tolerance
    return np.array(tolerances)


def _run_all_groups(
    models_by_label: Mapping[str, Model], job: Job, origins: Array, refit_interval: int | None
) -> tuple[dict[str, ForecastArrays], Array, dict[str, Note]]:
    """Backtest every group, and then each station that started too late for the first fit.

    Return the forecasts by label, the station × origin × lead × variable observations, and the
    failures by station.
    """
    models = list(models_by_label.values())
    stage_configs = [PipelineConfig.from_model(model) for model in models]
    results, failures = run_groups(
        partial(run_walk_forward, models, origins, refit_interval, job.training_row_count - 1),
        job,
        any(pipeline_config.uses_station_pooling for pipeline_config in stage_configs),
    )
    if job.network.source is None and all(
        pipeline_config.refits_on_update for pipeline_config in stage_configs
    ):
        late_stations = [
            name for name, reason in failures.items() if reason.kind == InsufficientDataError.kind
        ]
        network_group = StationGroup(job.network.observations, job.config, job.guidance)
        late_results = Workers(job.workers.jobs).map_tasks(
            partial(run_new_station_walk_forward, models, origins, refit_interval, network_group),
            late_stations,
            is_expensive=False,
        )
        for name, result in zip(late_stations, late_results):
            if isinstance(result, WalkForwardResult):
                results.append(result)
                del failures[name]
    forecasts = {
        label: replace(concat_forecast_stations(group_forecasts), model=label)
        for label, group_forecasts in zip(
            models_by_label, zip(*(result.forecasts for result in results))
        )
    }
    observed = np.concatenate([result.observed for result in results])
    stations = next(iter(forecasts.values())).stations
    if (sorted_stations := job.config.sort_stations(stations)) != stations:
        observed = observed[resolve_name_indices(sorted_stations, stations, "station")]
        forecasts = {
            label: forecast.select(sorted_stations) for label, forecast in forecasts.items()
        }
    return forecasts, observed, failures


def _build_guidance_baselines(forecasts: Iterable[ForecastArrays]) -> dict[str, ForecastArrays]:
    """Return the unguided forecast and the raw NWP mean of the first guided model, if any."""
    for forecast in forecasts:
        if forecast.unguided:
            baselines = {
                UNGUIDED_BASELINE: forecast.unguided,
                RAW_GUIDANCE_BASELINE: forecast.to_raw_guidance_forecast(),
            }
            return {label: replace(baseline, model=label) for label, baseline in baselines.items()}
    return {}
