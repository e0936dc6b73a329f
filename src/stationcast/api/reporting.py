"""The public `write_report`, and every computation whose result a report shows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from stationcast.api.fitted import Fitted
from stationcast.data.observations import Observations
from stationcast.data.reindex import concat_stations
from stationcast.diagnostics.exploration import Exploration, explore
from stationcast.evaluation.results import Backtest, merge_backtests
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.models.registry import get_ensemble
from stationcast.numerics.arrays import has_any_value
from stationcast.parallel.executor import Workers
from stationcast.parallel.pools import assign_pools
from stationcast.parallel.sources import to_station_network
from stationcast.qc.cleaning import Cleaned, clean
from stationcast.qc.health.results import Health
from stationcast.report.contents import ModelDiagnostics, ReportContents
from stationcast.report.page import render_page
from stationcast.utils.atomic_write import AtomicWriter
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.limits import MIN_ROW_COUNT
from stationcast.utils.progress import log_progress

Reportable = Health | Observations | Cleaned | Exploration | Fitted | ForecastArrays | Backtest
ResultT = TypeVar("ResultT")
_MAX_STATION_COUNT = 2000  # whose quality control a report summarises


def write_report(path: str | Path, *results: Reportable, **options: Any) -> None:
    """Write one self-contained HTML page.

    Parameters
    ----------
    path : str or Path
    *results : Fitted, Observations, Forecast, Backtest, Health, Cleaned or Exploration
        What to report on. A `Forecast`, `Backtest` or `Health` needs its `Observations` too.
    events : sequence of str, optional
        Expressions to answer and to score, as for `Forecast.events`.
    units : {"native", "metric", "imperial"}, optional
    command, credit : str, optional
        A command line and a data attribution, to print at the end.
    remove_suspect : bool, optional
        Whether a backtest removed suspect values. A fitted model records that itself.

    Examples
    --------
    >>> sc.write_report("seattle.html", sc.fit(sc.sample()), events=["any(temp_min<0, 3d)"])
    """
    page = render_report_html(*results, **options)
    with AtomicWriter() as writer, writer.open_file(path) as file:
        file.write(page.encode())


def render_report_html(*results: Reportable, **options: Any) -> str:
    """Return the page that `write_report` writes."""
    log_progress("Drawing the report")
    return render_page(_build_report_contents(results, **options))


def _filter_by_type(result_type: type[ResultT], results: Sequence[Reportable]) -> list[ResultT]:
    return [result for result in results if isinstance(result, result_type)]


def _build_report_contents(
    results: Sequence[Reportable],
    events: Sequence[str] = (),
    units: str = "native",
    command: str = "",
    credit: str = "",
    remove_suspect: bool = False,
    event_forecasts: Sequence[Mapping[str, ForecastArrays]] = (),
    event_backtests: Mapping[str, Backtest] | None = None,
) -> ReportContents:
    """Sort `results` by type, and compute each section that they do not supply."""
    fitted_models = _filter_by_type(Fitted, results)
    cleaning_results = _filter_by_type(Cleaned, results)
    explorations = _filter_by_type(Exploration, results)
    health = next(iter(_filter_by_type(Health, results)), None)
    given_observations = _filter_by_type(Observations, results)
    given_forecasts = _filter_by_type(ForecastArrays, results)
    daily_forecasts = [forecast for forecast in given_forecasts if forecast.issue_times is not None]
    forecasts = [forecast for forecast in given_forecasts if forecast.issue_times is None]
    forecasts = forecasts or [fitted.forecast().in_units(units) for fitted in fitted_models]
    backtests = _filter_by_type(Backtest, results)
    backtests = backtests or [fitted.holdout for fitted in fitted_models if fitted.holdout]

    analysed_observations = [
        *(cleaned.observed for cleaned in cleaning_results),
        *(exploration.observations for exploration in explorations),
    ]
    observation_sets = [
        *given_observations,
        *(fitted.groups[0].observations for fitted in fitted_models),
        *analysed_observations,
    ]
    if not observation_sets:
        raise InvalidOptionError(
            "A report needs the record too: give it the Observations or a Fitted."
        )
    observations = observation_sets[0]
    if len(observation_sets) > 1 and fitted_models and not given_observations:
        observations = concat_stations([group.observations for group in fitted_models[0].groups])
    # The first of these decides which stations and variables the report shows.
    subjects: list[ForecastArrays | Observations] = [
        *forecasts,
        *(backtest.primary_forecast for backtest in backtests),
        *analysed_observations,
        *observation_sets,
    ]
    stations = list(health.sensors["station"].unique() if health else subjects[0].stations)

    if cleaning_results:
        cleaned = cleaning_results[0]
    else:
        remove_suspect |= any(fitted.config.remove_suspect for fitted in fitted_models)
        cleaned, cleaning_results = _clean_stations(
            observations.in_units(units), stations[:_MAX_STATION_COUNT], remove_suspect
        )
    checked = cleaned.checked.select(stations[:1])
    observed_row_count = has_any_value(checked.values, (0, 2)).sum()
    if not (explorations or health) and observed_row_count >= MIN_ROW_COUNT:
        names = [name for name in subjects[0].names if name in checked.names]
        explorations = [explore(checked, variables=names, plain=True)]
    backtest = merge_backtests(backtests) if backtests else None
    if event_backtests is None:
        event_backtests = {}
        # A backtest that was aggregated to days lacks the steps that events refer to.
        if backtest and backtest.primary_forecast.issue_times is None:
            event_backtests = dict.fromkeys(events, backtest)
    event_forecasts = event_forecasts or [dict.fromkeys(events, forecast) for forecast in forecasts]
    return ReportContents(
        observations=observations,
        cleaned=cleaned,
        cleaning_results=cleaning_results,
        health=health,
        exploration=explorations[0].select_stations(stations[:1]) if explorations else None,
        model_diagnostics=[_build_model_diagnostics(fitted) for fitted in fitted_models],
        forecasts=forecasts,
        daily_forecasts=daily_forecasts,
        backtest=backtest,
        event_forecasts=event_forecasts,
        event_backtests=event_backtests,
        command=command,
        credit=credit,
    )


def _clean_stations(
    observations: Observations, stations: Sequence[str], remove_suspect: bool
) -> tuple[Cleaned, list[Cleaned]]:
    """Return the first station with its gaps imputed, and each pool's results without that."""
    workers = Workers(1, None)
    network = to_station_network(observations, workers)
    imputed_results = []
    pool_results = []
    for pool in assign_pools(network, observations.stations, observations.grid.length, workers):
        members = [name for name in stations if name in pool]
        if not members:
            continue
        clean_pool = partial(clean, observations.select(pool), remove_suspect=remove_suspect)
        if stations[0] in pool:
            imputed_results.append(clean_pool(stations=stations[:1]))
        if len(stations) > 1:
            pool_results.append(clean_pool(stations=members, fill="none"))
    return imputed_results[0], pool_results or imputed_results


def _build_model_diagnostics(fitted: Fitted) -> ModelDiagnostics:
    """Return the diagnostics of the first station's model."""
    pipeline = fitted.groups[0].pipeline
    ensemble = get_ensemble(pipeline.parameters)
    return ModelDiagnostics(
        model=fitted.model,
        station=pipeline.stations[0],
        variables=pipeline.variables,
        tables=fitted.summary(pipeline.stations[0]),
        learning_curves=ensemble.learning_curves if ensemble else (),
    )
