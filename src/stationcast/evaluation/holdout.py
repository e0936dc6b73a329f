"""The holdout backtest behind a verdict, on the latest rows that tuning did not use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from stationcast.data.grid import DAY, YEAR, Grid, StepsOrDuration
from stationcast.evaluation.backtest import backtest
from stationcast.evaluation.origins import (
    DEFAULT_ORIGIN_COUNT,
    find_first_origin,
    find_last_tuning_row,
)
from stationcast.evaluation.results import Backtest
from stationcast.evaluation.significance import MIN_ORIGIN_COUNT
from stationcast.models.base import Model
from stationcast.numerics.arrays import has_any_value
from stationcast.parallel.partition import Job
from stationcast.pipeline.config import check_min_sample_count, get_min_row_count
from stationcast.utils.errors import InputError, InsufficientDataError, NoDataError
from stationcast.utils.notes import Note

MAX_HOLDOUT_CASE_COUNT = 2_000_000
_MIN_VERDICT_TTL_SECONDS = 7 * DAY


def run_holdout_backtest(
    model: Model, job: Job, test: StepsOrDuration | None = None
) -> Backtest | Note:
    """Backtest `model` on the last `test` period, or return a note on why that is impossible.

    By default the period is the last fifth of the rows. With `test`, an `InputError` propagates.
    """
    observations = job.network.observations
    config = job.config
    last_row = observations.grid.length - 1
    first_origin = find_first_origin(observations, test=test)
    latest_first_origin = last_row - 2 * config.horizon  # leaves a horizon's worth of origins
    min_first_origin = max(get_min_row_count(config.horizon), observations.grid.length // 2)
    if test is None and latest_first_origin >= min_first_origin:
        first_origin = min(first_origin, latest_first_origin)
    last_tuning_row = find_last_tuning_row(observations.grid, [model])
    if last_tuning_row >= 0 and last_tuning_row + config.horizon >= last_row:
        text = "The latest rows were used to tune these settings, so none is left for a verdict."
        return Note("tuned_on_test", text)
    first_origin = max(first_origin, last_tuning_row)
    max_origin_count = MAX_HOLDOUT_CASE_COUNT // config.value_count
    try:
        holdout = backtest(
            job.network,
            model,
            horizon=config.horizon,
            stations=_select_fittable_stations(job, first_origin),
            variables=config.variables,
            test=max(last_row - first_origin, 1),
            jobs=job.workers.jobs,
            scheduler=job.workers.scheduler,
            remove_suspect=config.remove_suspect,
            guidance=replace(job.guidance, live={}) if job.guidance and job.guidance.past else None,
            max_origin_count=int(np.clip(max_origin_count, MIN_ORIGIN_COUNT, DEFAULT_ORIGIN_COUNT)),
        )
    except InputError as error:
        if test is not None:
            raise
        if isinstance(error, InsufficientDataError):
            text = "The record is too short to test the model against the baselines."
        else:
            text = f"The model could not be tested on the latest rows: {error.note.text}"
        return Note(error.kind, text)
    if not holdout.has_scored_cases:
        return Note(NoDataError.kind, "The latest rows have no readings to test the model on.")
    return holdout


def _select_fittable_stations(job: Job, last_training_row: int) -> Sequence[str]:
    """Return the stations with enough training rows. A later one would need its own refits."""
    if job.network.source:
        return job.config.stations
    training = job.network.observations.cut(0, last_training_row + 1).select(job.config.stations)
    fittable_stations = [
        name
        for index, name in enumerate(training.stations)
        if not check_min_sample_count(training, index, job.config)
    ]
    return fittable_stations or job.config.stations


def summarize_holdout(holdout: Backtest) -> pd.DataFrame:
    """Return the verdict: the first model's scores by variable, over all stations and leads."""
    model = holdout.models[0]
    forecast = holdout.primary_forecast
    scores = holdout.scores()
    verdict = scores[scores["model"] == model].set_index("variable")
    comparisons = holdout.significance().set_index(["model", "baseline", "variable"]).sort_index()
    for baseline in holdout.baselines:
        is_compared = (model, baseline) in comparisons.index.droplevel(2)
        for bound in ("low", "high"):
            verdict[f"skill_{baseline}_{bound}"] = (
                comparisons.loc[model, baseline][f"skill_{bound}"] if is_compared else np.nan
            )
    is_scored = has_any_value(holdout.losses[model]["crps"], (0, 2))  # origin × variable
    origins_by_variable = [
        forecast.origins[is_scored[:, forecast.names.index(name)]] for name in verdict.index
    ]
    return verdict.reset_index().assign(
        start=[forecast.grid.label(origins[0]) for origins in origins_by_variable],
        end=[forecast.grid.label(origins[-1]) for origins in origins_by_variable],
        origins=[len(origins) for origins in origins_by_variable],
        horizon=forecast.horizon,
    )


def is_verdict_stale(grid: Grid, holdout_row: int) -> bool:
    """Return whether the rows after `holdout_row` outlast its test period (7 days to a year)."""
    elapsed_seconds = (grid.length - 1 - holdout_row) * grid.step
    ttl_seconds = np.clip(holdout_row * grid.step / 4, _MIN_VERDICT_TTL_SECONDS, YEAR)
    return bool(elapsed_seconds >= ttl_seconds)
