"""The end of the training period, and the forecast origins after it."""

from __future__ import annotations

from collections.abc import Iterable
from math import gcd

import numpy as np

from stationcast.data.grid import Grid, StepsOrDuration
from stationcast.data.observations import Observations
from stationcast.evaluation.significance import MIN_ORIGIN_COUNT
from stationcast.models.base import Model
from stationcast.numerics.arrays import Array, has_any_value
from stationcast.pipeline.config import ForecastConfig
from stationcast.utils.errors import InsufficientDataError, InvalidOptionError, LimitExceededError
from stationcast.utils.notes import Option

DEFAULT_TRAINING_FRACTION = 0.8
DEFAULT_ORIGIN_COUNT = 400
# A case is one station, origin, lead and variable.
DEFAULT_CASE_COUNT = 1_500_000
MAX_CASE_COUNT = 20_000_000
CASE_LIMIT_OPTIONS = Option("every"), Option("stations"), Option("variables")
CASE_LIMIT_ADVICE = "Raise {}, or name fewer {} or {}."


def find_first_origin(
    observations: Observations,
    train_until: object = None,
    test: StepsOrDuration | None = None,
    training_fraction: float = DEFAULT_TRAINING_FRACTION,
) -> int:
    """Return the last training row, by `train_until`, `test`, or else `training_fraction`."""
    grid = observations.grid
    if test is not None and train_until is not None:
        raise InvalidOptionError(
            "Training cannot end at two times.",
            "Give {} or {}, not both.",
            Option("train_until"),
            Option("test"),
        )
    if test is not None:
        return max(grid.length - 1 - grid.count_steps(test, "test period"), 0)
    if train_until is None:
        observed_rows = np.flatnonzero(has_any_value(observations.values, (0, 2)))
        if not len(observed_rows):
            return 0
        return int(observed_rows[int(training_fraction * (len(observed_rows) - 1))])
    first_origin = grid.locate_row(train_until, is_end=True)
    if not 0 <= first_origin < grid.length:
        raise InvalidOptionError(
            f"{train_until} lies outside the record, "
            f"which runs from {grid.label(0)} to {grid.label(grid.length - 1)}.",
            "Give {} a time within it.",
            Option("train_until"),
        )
    return first_origin


def find_last_tuning_row(grid: Grid, models: Iterable[Model]) -> int:
    """Return the last row that was used to tune any of `models`, or -1 if none is tuned."""
    times = [model.tuned_until for model in models if model.tuned_until is not None]
    return min(int(grid.find_rows(max(times))), grid.length - 1) if times else -1


def choose_origins(
    grid: Grid,
    first_origin: int,
    config: ForecastConfig,
    every: StepsOrDuration | None,
    max_origin_count: int = DEFAULT_ORIGIN_COUNT,
) -> Array:
    """Return evenly spaced rows from `first_origin` on that a whole horizon of rows follows.

    Without `every`, there are at most `max_origin_count`, and about `DEFAULT_CASE_COUNT` cases.
    """
    stop_row = grid.length - config.horizon
    if stop_row <= first_origin:
        raise InsufficientDataError(
            f"Too few rows follow the training period, which ends {grid.label(first_origin)}: "
            f"a horizon of {config.horizon} needs that many.",
            "Use an earlier {} or a shorter {}.",
            Option("train_until"),
            Option("horizon"),
        )
    if every is None:
        affordable_count = max(DEFAULT_CASE_COUNT // config.value_count, MIN_ORIGIN_COUNT)
        stride = -(-(stop_row - first_origin) // min(affordable_count, max_origin_count))
        while gcd(stride, grid.rows_per_day) > 1:  # so that origins fall at every hour of the day
            stride += 1
    else:
        stride = grid.count_steps(every, "spacing of origins")
    origins = np.arange(first_origin, stop_row, stride)
    case_count = len(origins) * config.value_count
    if case_count > MAX_CASE_COUNT:
        raise LimitExceededError(
            f"The backtest has {case_count:,} forecasts for each model, "
            f"and the limit is {MAX_CASE_COUNT:,}.",
            CASE_LIMIT_ADVICE,
            *CASE_LIMIT_OPTIONS,
        )
    return origins
