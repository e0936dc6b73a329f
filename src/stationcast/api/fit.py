"""The public `fit` and `forecast`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import Any

from stationcast.api.fitted import Fitted
from stationcast.api.forecast import Forecast
from stationcast.api.partitioned_output import PartitionedOutput, fit_and_write_partitions
from stationcast.data.grid import StepsOrDuration
from stationcast.data.observations import Observations
from stationcast.evaluation.holdout import run_holdout_backtest
from stationcast.models.base import Model
from stationcast.models.registry import resolve_model
from stationcast.nwp.reader import GuidanceSources
from stationcast.parallel.executor import Workers
from stationcast.parallel.partition import Job, run_groups
from stationcast.parallel.preparation import prepare_network
from stationcast.parallel.sources import (
    Partitioned,
    StationNetwork,
    prepare_daily_network,
    to_station_network,
)
from stationcast.pipeline.config import PipelineConfig, compute_week_horizon, make_forecast_config
from stationcast.pipeline.fitted_group import FittedGroup
from stationcast.providers.guidance_loader import (
    GuidanceRequest,
    load_guidance,
    parse_guidance_request,
)
from stationcast.utils.display import NameSelection
from stationcast.utils.errors import InsufficientDataError


def fit(
    observations: Observations | Partitioned | StationNetwork,
    model: Model | str | None = None,
    *,
    horizon: StepsOrDuration | None = None,
    daily: bool = False,
    stations: NameSelection = None,
    variables: NameSelection = None,
    guidance: GuidanceSources | GuidanceRequest = None,
    match: Mapping[str, str] | None = None,
    remove_suspect: bool = False,
    verify: bool = True,
    test: StepsOrDuration | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    forecast_only: bool = False,
    partitioned_output: PartitionedOutput | None = None,
) -> Fitted:
    """Fit a model to all the observations, and score it on a holdout period.

    Parameters
    ----------
    observations : Observations or Partitioned
        Station × time × variable values from `read`, or a directory that the workers read.
    model : Model or str, optional
        A model or its name. By default the hybrid.
    horizon : int, str or timedelta, optional
        The greatest lead time, in steps or as a duration. The default depends on the step.
    daily : bool
        Whether to prepare for `Forecast.daily`. Steps under an hour are then resampled to hours,
        a `horizon` without a unit counts days, and the default horizon is a week.
    stations, variables : str or sequence of str, optional
        What to forecast. By default every station, and the outdoor weather variables. The others
        may still serve as predictors.
    guidance : path, DataFrame, "open-meteo" or a sequence of them, optional
        Numerical weather prediction (NWP) runs to post-process. "open-meteo" fetches them.
    match : mapping of str to str, optional
        By variable, the column of `guidance` to use instead of the automatic choice.
    remove_suspect : bool
        Whether to drop the values that quality control flags as suspect, too.
    verify : bool
        Whether to fit a second time without the `test` period, and score that fit on it. This
        gives `Fitted.verdict`, and about doubles the time. Rows used for tuning are never scored.
    test : int, str or timedelta, optional
        The length of the holdout period. By default the last fifth of the rows.
    jobs : int, optional
        The most local cores to use.
    scheduler : str, dask.distributed.Client or concurrent.futures.Executor, optional
        Where to run the fits. A string is a Dask address.
    forecast_only : bool
        Whether to discard the observations to save memory. The result can then forecast, but
        cannot be updated, summarised or saved.
    partitioned_output : PartitionedOutput, optional
        Where the workers write every station's forecast. The result holds only the first stations.

    Returns
    -------
    Fitted
        A station that cannot be fitted is in its `failures`.

    Raises
    ------
    InputError
        If an option is invalid, or no station can be fitted.

    Examples
    --------
    >>> fitted = sc.fit(sc.sample(), "arima", horizon=7, variables=["temp_min", "temp_max"])
    >>> fitted.verdict, fitted.forecast()
    """
    model = resolve_model(model)
    guidance_request = parse_guidance_request(guidance, match)
    workers = Workers(jobs, scheduler)

    # 1. Infer rain's accumulation type, the units and the usable variables.
    network = to_station_network(observations, workers)
    if daily:
        network, horizon = prepare_daily_network(network, horizon, workers)
    network = prepare_network(network, requested_names=variables)
    grid = network.observations.grid

    # 2. Resolve what to forecast, and load its NWP runs.
    if horizon is None and guidance_request.service:
        horizon = compute_week_horizon(grid)
    config = make_forecast_config(
        network.observations, stations, variables, horizon, remove_suspect, network.stations
    )
    runs, notes = load_guidance(
        guidance_request, network.attach_station_metadata(network.observations), config.stations
    )

    # 3. Fit quality control and the pipeline for each group of stations, in parallel.
    job = Job(network, config, runs, grid.length, workers)
    if partitioned_output:
        groups, failures = fit_and_write_partitions(model, partitioned_output, job)
        job = _select_job_stations(job, [name for group in groups for name in group.stations])
    else:
        groups, failures = run_groups(
            partial(FittedGroup.fit, model, not forecast_only),
            job,
            PipelineConfig.from_model(model).uses_station_pooling,
        )
    # A station with too few rows keeps them, and is fitted when updates have added enough.
    pending_stations = [
        name for name, reason in failures.items() if reason.kind == InsufficientDataError.kind
    ]
    pending_observations = None
    if pending_stations and not forecast_only:
        pending_observations = network.make_loader(pending_stations)()
    fitted = Fitted(
        job.config, tuple(groups), failures, pending_observations, update_notes=tuple(notes)
    )

    # 4. Score the same settings on the holdout period.
    if not verify:
        return fitted
    return fitted.attach_holdout_scores(run_holdout_backtest(model, job, test))


def _select_job_stations(job: Job, stations: list[str]) -> Job:
    """Return `job` with `stations` only, as targets and as predictors."""
    config = replace(job.config, stations=job.config.sort_stations(stations))
    start_times = {name: job.network.start_times[name] for name in config.stations}
    return job._replace(network=replace(job.network, start_times=start_times), config=config)


def forecast(
    observations: Observations | Partitioned,
    model: Model | str | None = None,
    *,
    max_age: str | timedelta | None = None,
    **options: Any,
) -> Forecast:
    """Fit a model, and forecast from the last row.

    Parameters
    ----------
    observations : Observations or Partitioned
    model : Model or str, optional
        A model or its name. By default the hybrid.
    max_age : str or timedelta, optional
        As for `Fitted.forecast`.
    **options
        As for `fit`.

    Returns
    -------
    Forecast
        On the axes station × origin × lead × variable, with one origin.

    Examples
    --------
    >>> sc.forecast(sc.sample(), horizon=3).to_frame()
    """
    is_partitioned = isinstance(observations, Partitioned)
    return fit(observations, model, forecast_only=is_partitioned, **options).forecast(max_age)
