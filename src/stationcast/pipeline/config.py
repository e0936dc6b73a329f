"""What to forecast and which stages to run, resolved and validated before any fit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stationcast.data.clock_inference import check_days_are_local
from stationcast.data.flags import FIRST_REMOVED
from stationcast.data.grid import DAY, Grid, StepsOrDuration
from stationcast.data.name_resolution import resolve_name_indices, resolve_target_indices
from stationcast.data.observations import Observations
from stationcast.data.resample import resample_hourly
from stationcast.data.station_clock import check_daily_aggregation
from stationcast.models.base import Model
from stationcast.numerics.arrays import Array
from stationcast.nwp.runs import Guidance
from stationcast.preprocessing.config import ClimatologyConfig
from stationcast.utils.display import NameSelection
from stationcast.utils.errors import InsufficientDataError, LimitExceededError
from stationcast.utils.limits import MAX_HORIZON, MIN_ROW_COUNT
from stationcast.utils.notes import Note, Option


@dataclass(frozen=True, kw_only=True)
class PipelineConfig:
    """Which stages run around a model, and with which options, in the order of the stages.

    `from_model` is the one place where the pipeline reads a model's flags.
    """

    uses_station_pooling: bool  # whether one fit spans several stations
    is_multivariate: bool  # whether `MAX_JOINT_VARIABLE_COUNT` applies
    uses_quality_control: bool
    extends_short_records: bool  # whether a donor station's past may extend the training rows
    max_training_years: int | None  # for every stage
    limits_training_rows: bool  # whether `Model.get_max_training_row_count` applies
    climatology: ClimatologyConfig
    has_fixed_location: bool  # whether calibration must leave the point forecast unchanged
    is_gaussian: bool  # whether the model's own normal distribution replaces calibration
    uses_precipitation_prior: bool  # for a gauge that has recorded no rain yet
    uses_guidance: bool
    mos_mlp_seed: int | None  # None: the NWP correction trains no MLP
    refits_on_update: bool

    @classmethod
    def from_model(cls, model: Model) -> PipelineConfig:
        """Resolve the flags and settings of `model` into one option for each decision."""
        is_adaptive = model.uses_adaptive_climatology
        return cls(
            uses_station_pooling=model.uses_station_pooling,
            is_multivariate=model.is_multivariate,
            uses_quality_control=not model.plain,
            extends_short_records=is_adaptive,
            max_training_years=model.climatology_years if model.refits_on_update else None,
            limits_training_rows=not model.plain,
            climatology=ClimatologyConfig(
                yearly_harmonic_count=0 if model.plain else model.yearly,
                daily_harmonic_count=0 if model.plain else model.daily,
                is_plain=model.plain,
                is_centered=model.is_centered or not model.plain,
                is_adaptive=is_adaptive,
                uses_drift=model.uses_drift,
            ),
            has_fixed_location=model.has_fixed_location,
            is_gaussian=model.plain,
            uses_precipitation_prior=is_adaptive,
            uses_guidance=model.supports_guidance,
            mos_mlp_seed=model.seed if model.uses_neural_networks else None,
            refits_on_update=model.refits_on_update,
        )

    def select_guidance(
        self, guidance: Guidance | None, stations: Sequence[str]
    ) -> Guidance | None:
        """Return the NWP runs for `stations`, or None if the pipeline uses no guidance."""
        return guidance.select_stations(stations) if guidance and self.uses_guidance else None


@dataclass(frozen=True)
class ForecastConfig:
    """The stations and variables to forecast, and the horizon in steps."""

    stations: tuple[str, ...]
    variables: tuple[str, ...]
    horizon: int
    remove_suspect: bool = False
    accepts_new_stations: bool = False  # true if `stations` is a whole network, not a selection

    def sort_stations(self, stations: Iterable[str]) -> tuple[str, ...]:
        """Return `stations` in the order of `self.stations`, which pooling does not preserve."""
        selected = set(stations)
        return tuple(name for name in self.stations if name in selected)

    @property
    def value_count(self) -> int:
        """The number of values that are forecast from one origin."""
        return len(self.stations) * len(self.variables) * self.horizon


class StationGroup(NamedTuple):
    """The input of one fit. Stations that `config` does not name serve only as predictors."""

    observations: Observations
    config: ForecastConfig
    guidance: Guidance | None = None

    def select_station(self, station: str) -> StationGroup:
        guidance = self.guidance.select_stations([station]) if self.guidance else None
        return StationGroup(
            self.observations.select([station]), replace(self.config, stations=(station,)), guidance
        )

    def split_for_model(self, model: Model) -> list[StationGroup]:
        """Return the groups that `model` fits separately: this one, or one for each station."""
        if PipelineConfig.from_model(model).uses_station_pooling:
            return [self]
        return [self.select_station(station) for station in self.config.stations]


def make_forecast_config(
    observations: Observations,
    stations: NameSelection,
    variables: NameSelection,
    horizon: StepsOrDuration | None,
    remove_suspect: bool = False,
    all_stations: Sequence[str] | None = None,
) -> ForecastConfig:
    """Resolve the selections, which default to every station and the outdoor weather variables.

    `all_stations` names the whole network if `observations` holds only a sample of it.
    """
    check_days_are_local(observations)
    grid = observations.grid
    all_stations = all_stations or observations.stations
    if horizon is None:
        step_count = grid.get_default_horizon()
        if grid.step != DAY:  # ten days can forecast a week, but ten hours lack a daily cycle
            step_count = min(step_count, max(grid.length // 4, 1))
    else:
        step_count = grid.count_steps(horizon, "horizon")
    if step_count > MAX_HORIZON:
        raise LimitExceededError(
            f"The horizon is {step_count:,} steps, and the limit is {MAX_HORIZON:,}.",
            "Shorten {}, or use a longer {}.",
            Option("horizon"),
            Option("step"),
        )
    station_indices = sorted(resolve_name_indices(stations, all_stations, "station"))
    variable_indices = resolve_target_indices(variables, observations.variables)
    return ForecastConfig(
        stations=tuple(all_stations[index] for index in station_indices),
        variables=tuple(observations.names[index] for index in variable_indices),
        horizon=step_count,
        remove_suspect=remove_suspect,
        accepts_new_stations=stations is None and len(all_stations) > 1,
    )


def compute_week_horizon(grid: Grid) -> int | None:
    """Return a week in steps, at most half of `grid`, or None unless 1 hour <= step < 1 day.

    This is the default horizon of daily summaries and of forecasts with fetched guidance.
    """
    if not 3600 <= grid.step < DAY:
        return None
    return max(min(7 * DAY // grid.step, grid.length // 2), 1)


def parse_daily_horizon(horizon: StepsOrDuration | None) -> StepsOrDuration | None:
    """Interpret a `horizon` without a unit as a number of days."""
    return f"{horizon}d" if str(horizon).strip().isdigit() else horizon


def prepare_daily_forecast(
    observations: Observations, horizon: StepsOrDuration | None
) -> tuple[Observations, StepsOrDuration | None]:
    """Return the observations and horizon for daily summaries: hourly, and by default a week."""
    if observations.grid.step >= DAY:
        check_daily_aggregation(observations.grid, 1)
        return observations, horizon
    observations = resample_hourly(observations)
    horizon = (
        parse_daily_horizon(horizon)
        or compute_week_horizon(observations.grid)
        or min(7 * DAY // observations.grid.step, MAX_HORIZON)
    )
    check_daily_aggregation(observations.grid, observations.grid.count_steps(horizon, "horizon"))
    return observations, horizon


def get_min_row_count(horizon: int) -> int:
    """Return the number of observed rows that a fit for `horizon` steps requires."""
    return max(MIN_ROW_COUNT, horizon + horizon // 2)


def count_usable_observations(
    observations: Observations, station_index: int, config: ForecastConfig
) -> Array:
    """Return, for each row, the largest cumulative count of accepted values of any target."""
    variable_indices = resolve_name_indices(config.variables, observations.names, "variable")
    values = observations.values[station_index][:, variable_indices]
    flags = observations.flags[station_index][:, variable_indices]
    return np.asarray((~np.isnan(values) & (flags < FIRST_REMOVED)).cumsum(axis=0).max(axis=1))


def check_min_sample_count(
    training: Observations, station_index: int, config: ForecastConfig
) -> Note | None:
    """Return a `too_short` note if the station has too few training rows, and otherwise None."""
    row_count = int(count_usable_observations(training, station_index, config)[-1])
    min_row_count = get_min_row_count(config.horizon)
    if row_count >= min_row_count:
        return None
    cause = (
        f"Too few rows to learn from: {row_count} with readings, where a horizon of "
        f"{config.horizon} needs at least {min_row_count}."
    )
    if row_count < MIN_ROW_COUNT:
        return Note(InsufficientDataError.kind, cause, "Give a longer record.")
    return Note(
        InsufficientDataError.kind,
        cause,
        "Give a longer record, or a shorter {}.",
        Option("horizon"),
    )
