"""Hyperparameter search by rolling-origin cross-validation."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from stationcast.data.grid import StepsOrDuration
from stationcast.data.observations import Observations, check_observations_type
from stationcast.evaluation.backtest import backtest
from stationcast.evaluation.origins import choose_origins, find_first_origin
from stationcast.models.base import Model
from stationcast.models.registry import resolve_model
from stationcast.numerics.arrays import Array, compute_nanmean
from stationcast.parallel.executor import Workers
from stationcast.parallel.preparation import prepare_network
from stationcast.parallel.sources import to_station_network
from stationcast.pipeline.config import make_forecast_config
from stationcast.utils.display import NameSelection
from stationcast.utils.errors import InputError, InvalidOptionError
from stationcast.utils.progress import log_progress

SPLIT_COUNT = 3
FIRST_SPLIT_FRACTION = 0.6
# A candidate must beat the given settings by this fraction, so that noise does not replace them.
MIN_RELATIVE_IMPROVEMENT = 0.002


@dataclass(frozen=True, eq=False)
class Tuning:
    """The result of `tune`.

    Attributes
    ----------
    model : Model
        The best model. It records the last row that tuning used.
    trials : pandas.DataFrame
        One row for each trial: its settings, its `crps` relative to the first trial's, its
        duration in `seconds`, and whether it was `chosen`.

    Examples
    --------
    >>> sc.tune(sc.sample(), "arima", trials=3).trials
    """

    model: Model
    trials: pd.DataFrame


def tune(
    observations: Observations,
    model: Model | str | None = None,
    *,
    horizon: StepsOrDuration | None = None,
    stations: NameSelection = None,
    variables: NameSelection = None,
    train_until: object = None,
    remove_suspect: bool = False,
    jobs: int | None = None,
    scheduler: Any = None,
    budget: float = 60,
    trials: int = 50,
    fixed: Collection[str] = (),
) -> Tuning:
    """Search for the settings with the lowest cross-validated CRPS.

    Parameters
    ----------
    observations : Observations
    model : Model or str, optional
        By default the hybrid. It is the first trial, however long that takes. Settings that
        differ from their defaults are not searched.
    horizon, stations, variables, remove_suspect, jobs, scheduler
        As for `fit`.
    train_until : str or timestamp, optional
        The last time that tuning may use. By default the last fifth of the rows is held out. The
        tuned model's verdict, and by default its backtest, start after that time.
    budget : float
        The time limit, in seconds.
    trials : int
        The most settings to evaluate.
    fixed : collection of str
        Further settings to leave unchanged.

    Returns
    -------
    Tuning

    Examples
    --------
    >>> observations = sc.sample()
    >>> sc.fit(observations, sc.tune(observations, "arima", trials=3).model)
    """
    check_observations_type(observations)
    if not budget > 0:
        raise InvalidOptionError(
            f"The tuning budget must be a positive number of seconds, not {budget}."
        )
    deadline = time.monotonic() + budget
    model = replace(resolve_model(model), tuned_until=None)
    if train_until is None:
        training = observations.cut(0, find_first_origin(observations) + 1).trimmed()
    else:
        training = observations.select(end=train_until).trimmed()
    grid = training.grid
    first_origin = find_first_origin(training, training_fraction=FIRST_SPLIT_FRACTION)
    network = prepare_network(to_station_network(training, Workers()), first_origin + 1, variables)
    config = make_forecast_config(network.observations, stations, variables, horizon)
    refit_interval = -(-len(choose_origins(grid, first_origin, config, None)) // SPLIT_COUNT)

    def compute_mean_crps(candidate: Model) -> Array:
        result = backtest(
            network,
            candidate,
            horizon=config.horizon,
            stations=config.stations,
            variables=config.variables,
            test=grid.length - 1 - first_origin,
            refit=refit_interval,
            jobs=jobs,
            scheduler=scheduler,
            remove_suspect=remove_suspect,
            baselines=False,
        )
        return compute_nanmean(result.losses[result.models[0]]["crps"], (1, 2))

    results = _run_trials(model, fixed, compute_mean_crps, trials, deadline)
    best_model = min(
        results,
        key=lambda candidate: (
            results[candidate]["crps"] - (MIN_RELATIVE_IMPROVEMENT if candidate == model else 0)
        ),
    )
    table = pd.DataFrame(results.values())
    table["chosen"] = [candidate == best_model for candidate in results]
    return Tuning(replace(best_model, tuned_until=int(grid.to_seconds(grid.length - 1))), table)


def _run_trials(
    model: Model,
    fixed_settings: Collection[str],
    compute_mean_crps: Callable[[Model], Array],
    max_trial_count: int,
    deadline: float,
) -> dict[Model, dict[str, Any]]:
    """Run Optuna's TPE sampler from `model`, and return each candidate's row of `Tuning.trials`.

    `compute_mean_crps` gives a station × variable array. A candidate's score is the geometric
    mean of that array over the first trial's. `deadline` is on the `time.monotonic` clock.
    """
    import optuna

    default_model = type(model)()
    search_space = {
        name: list(dict.fromkeys([getattr(model, name), *choices]))
        for name, choices in model.search_space.items()
        if name not in fixed_settings and getattr(model, name) == getattr(default_model, name)
    }
    max_trial_count = min(max_trial_count, prod(map(len, search_space.values())))
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=model.seed, n_startup_trials=6)
    )
    study.enqueue_trial(dict.fromkeys(search_space, 0))
    results: dict[Model, dict[str, Any]] = {}
    reference_crps = None
    # The sampler may repeat a candidate, so its proposals are limited too.
    while len(results) < max_trial_count and len(study.trials) < 5 * max_trial_count:
        durations = [result["seconds"] for result in results.values()]
        if results and time.monotonic() + np.mean(durations) > deadline:
            break
        trial = study.ask()
        start_time = time.monotonic()
        settings = {
            name: choices[trial.suggest_categorical(name, range(len(choices)))]
            for name, choices in search_space.items()
        }
        if (candidate := replace(model, **settings)) not in results:
            log_progress(f"Tuning {model.name}: trial {len(results) + 1}")
            try:
                crps = compute_mean_crps(candidate)
                if reference_crps is None:
                    reference_crps = np.where(crps > 0, crps, np.nan)
                score = float(np.exp(compute_nanmean(np.log(crps / reference_crps), default=0)))
            except InputError:  # these settings need more rows than there are
                if not results:
                    raise
                score = np.inf
            row = {name: "auto" if value is None else value for name, value in settings.items()}
            results[candidate] = row | {"crps": score, "seconds": time.monotonic() - start_time}
        study.tell(trial, results[candidate]["crps"])
    return results
