"""The reference forecasts: climatology and persistence."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import YEAR, Grid
from stationcast.models.base import (
    ForecastSpec,
    HarmonicCount,
    Model,
    ModelInput,
    Prediction,
    ValidationSplit,
)
from stationcast.numerics.arrays import Array, compute_nanmean, fill_nan_with_zero, select_at_leads

CLIMATOLOGY_YEARS = 30


class ClimatologyState(NamedTuple):
    """The anomalies' sums and counts in each of the latest calendar years."""

    first_year: int
    yearly_totals: Array  # (sum, count) × year × target


@dataclass(frozen=True, kw_only=True)
class Climatology(Model[None, ClimatologyState | None]):
    """The climatological distribution for the time of year and of day, over the last 30 years.

    Once the record has 30 whole years, the mean rolls forward with each calendar year. A record of
    under a year gives no yearly cycle.

    Parameters
    ----------
    plain, adapt, yearly, daily, seed, label
        The settings of every model: see `stationcast.models.base.Model`.

    Examples
    --------
    >>> import stationcast as sc
    >>> observations = sc.read("seattle.csv")
    >>> forecast = sc.forecast(observations, sc.Climatology(yearly=2), horizon=30)
    """

    name = "climatology"
    is_baseline = True
    climatology_years = CLIMATOLOGY_YEARS

    def fit(
        self, spec: ForecastSpec, model_input: ModelInput, validation: ValidationSplit
    ) -> tuple[None, Prediction]:
        shape = (
            spec.station_count,
            len(validation.origins),
            spec.horizon,
            len(spec.target_channels),
        )
        return None, Prediction(np.zeros(shape), np.ones(shape))

    def predict(
        self,
        spec: ForecastSpec,
        parameters: None,
        state: ClimatologyState | None,
        model_input: ModelInput,
        origins: Array,
    ) -> tuple[Prediction, ClimatologyState]:
        """Forecast zero anomaly or, after 30 whole years, the mean of the 30 before the origin."""
        years = (
            model_input.grid.to_seconds()
            .astype("datetime64[s]")
            .astype("datetime64[Y]")
            .astype(int)
        )
        values = model_input.values[0][:, spec.target_channels]
        first_year = state.first_year if state else years[0]
        totals = np.zeros((2, years[-1] - first_year + 1, len(spec.target_channels)))
        if state:
            totals[:, : state.yearly_totals.shape[1]] = state.yearly_totals
        year_start_rows = np.flatnonzero(np.diff(years, prepend=years[0] - 1))
        sums_and_counts = np.stack([fill_nan_with_zero(values), ~np.isnan(values)])
        totals[:, years[year_start_rows] - first_year] += np.add.reduceat(
            sums_and_counts, year_start_rows, axis=1
        )

        prior_totals = np.cumsum(totals, axis=1) - totals
        year_indices = years[origins] - first_year
        total, count = (
            prior_totals[:, year_indices]
            - prior_totals[:, np.maximum(year_indices - CLIMATOLOGY_YEARS, 0)]
        )
        is_rolling = (year_indices >= CLIMATOLOGY_YEARS)[:, None] & self.refits_on_update
        mean_anomaly = np.where(is_rolling, total / np.maximum(count, 1), 0)
        location = np.repeat(mean_anomaly[None, :, None], spec.horizon, axis=2)
        return Prediction(location, np.ones_like(location)), ClimatologyState(
            int(first_year), totals
        )


def _get_period_row_count(grid: Grid) -> int:
    return max(YEAR // grid.step, 1) if grid.is_monthly else grid.rows_per_day


class PersistenceParameters(NamedTuple):
    error_variance: Array  # lead × target


class PersistenceState(NamedTuple):
    """The latest observations and their ages in periods, as step of the period × target."""

    values: Array
    ages: Array


@dataclass(frozen=True, kw_only=True)
class Persistence(Model[PersistenceParameters, PersistenceState]):
    """The latest observation at the same time of day or, for monthly data, in the same month.

    The distribution comes from the past errors of that forecast.

    Parameters
    ----------
    yearly, daily : int or None, default 0
        Numbers of harmonics to remove first. With harmonics, the anomaly is what persists.
    plain, adapt, seed, label
        The settings of every model: see `stationcast.models.base.Model`.

    Examples
    --------
    >>> import stationcast as sc
    >>> observations = sc.read("seattle.csv")
    >>> scores = sc.backtest(observations, [sc.Persistence()], horizon=3).scores()
    """

    name = "persistence"
    has_fixed_location = True
    is_baseline = True

    yearly: HarmonicCount | None = 0
    daily: HarmonicCount | None = 0

    def fit(
        self, spec: ForecastSpec, model_input: ModelInput, validation: ValidationSplit
    ) -> tuple[PersistenceParameters, Prediction]:
        origins = validation.origins
        unit_parameters = PersistenceParameters(np.ones((spec.horizon, len(spec.target_channels))))
        location = self.predict(spec, unit_parameters, None, model_input, origins)[0].location[0]
        errors = (
            select_at_leads(model_input.values[0][:, spec.target_channels], origins, spec.leads)
            - location
        )
        parameters = PersistenceParameters(
            np.maximum(compute_nanmean(errors**2, 0, default=2), 1e-9)
        )
        return parameters, self.predict(spec, parameters, None, model_input, origins)[0]

    def predict(
        self,
        spec: ForecastSpec,
        parameters: PersistenceParameters,
        state: PersistenceState | None,
        model_input: ModelInput,
        origins: Array,
    ) -> tuple[Prediction, PersistenceState]:
        period = _get_period_row_count(model_input.grid)
        new_values = model_input.values[0][:, spec.target_channels]
        if state is None:
            state = PersistenceState(*np.full((2, period, new_values.shape[1]), np.nan))
        values, ages = _fill_from_previous_periods(state, new_values)
        source_rows = origins[:, None] + 1 + (spec.leads - 1) % period
        # The variance grows with age up to 2, that of the difference of independent anomalies.
        error_variance = parameters.error_variance
        variance = np.minimum(
            error_variance * (1 + ages[source_rows]), np.maximum(error_variance, 2)
        )
        prediction = Prediction(
            fill_nan_with_zero(values[source_rows])[None], np.sqrt(variance)[None]
        )
        last_period = slice(len(new_values), len(new_values) + period)
        return prediction, PersistenceState(values[last_period], ages[last_period])


def _fill_from_previous_periods(
    initial_state: PersistenceState, new_values: Array
) -> tuple[Array, Array]:
    """Append `new_values` to the period in `initial_state`, and fill gaps from earlier periods.

    Return the values and their ages in periods, both as time × target.
    """
    period, target_count = initial_state.values.shape
    padding = np.full((-len(new_values) % period, target_count), np.nan)
    periods = np.concatenate([initial_state.values, new_values, padding]).reshape(
        -1, period, target_count
    )
    period_indices = np.arange(len(periods))[:, None, None]
    latest_indices = np.maximum.accumulate(np.where(np.isnan(periods), 0, period_indices), axis=0)
    values = np.take_along_axis(periods, latest_indices, axis=0)
    ages = (
        period_indices
        - latest_indices
        + np.where(latest_indices == 0, fill_nan_with_zero(initial_state.ages), 0)
    )
    return values.reshape(-1, target_count), ages.reshape(-1, target_count)
