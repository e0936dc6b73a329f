"""Daily minima, maxima, means and totals, from sample paths and today's readings so far."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from stationcast.data.aggregation import (
    MIN_DEFAULT_COVERAGE,
    get_aggregation_rule,
    get_min_coverage,
    reduce_groups,
)
from stationcast.data.grid import DAY
from stationcast.data.name_resolution import order_for_display
from stationcast.data.resample import derive_coarse_variables
from stationcast.data.station_clock import check_daily_aggregation
from stationcast.events.outcomes import compute_mean_and_quantiles
from stationcast.events.periods import DailyPeriod
from stationcast.events.timeline import Timeline, TimelineBuilder
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array
from stationcast.numerics.quantiles import QUANTILE_LEVELS


class DailyResampler:
    """Resamples a subdaily forecast to days, starting at the earliest station's current date."""

    def __init__(self, forecast: ForecastArrays) -> None:
        check_daily_aggregation(forecast.grid, forecast.horizon)
        self.forecast = forecast
        self.timeline_builder = TimelineBuilder(forecast, uses_local_time=True)
        daily_variables = derive_coarse_variables(
            forecast.variables, forecast.grid, add_extremes=True
        )
        daily_variables = [
            daily_variables[index]
            for index in order_for_display([variable for _, variable in daily_variables])
        ]
        self.variables = tuple(variable for _, variable in daily_variables)
        # Each daily variable's index in the subdaily forecast.
        self.parent_indices = [parent_index for parent_index, _ in daily_variables]
        # The same, except that a minimum or maximum uses the extreme within each step.
        self.source_indices = [
            self.timeline_builder.extreme_indices.get(
                (parent_index, variable.statistic), parent_index
            )
            for parent_index, variable in daily_variables
        ]
        current_days = [
            clock.to_local_days(forecast.origins + 1, False)
            for clock in self.timeline_builder.clocks
        ]
        self.first_days = np.min(current_days, axis=0) // DAY
        self.day_count = forecast.horizon // forecast.grid.rows_per_day

    def _aggregate_by_day(self, timeline: Timeline, origin_index: int) -> Array:
        """Return the daily values of `timeline`, as path × day × variable."""
        path_count = max(map(len, timeline.values.values()))
        values = np.full((path_count, self.day_count, len(self.variables)), np.nan)
        for variable_index, (source_index, variable) in enumerate(
            zip(self.source_indices, self.variables)
        ):
            ends_step = self.timeline_builder.variables[source_index].is_end_stamped
            windows = DailyPeriod(uses_whole_days=True).find_windows(timeline, ends_step)
            assert windows.days is not None
            day_indices = windows.days // DAY - self.first_days[origin_index]
            rule = get_aggregation_rule(variable)
            min_coverage = get_min_coverage(rule) if timeline.is_observed else MIN_DEFAULT_COVERAGE
            row_values, offsets = windows.concat_values(timeline.values[source_index])
            daily_values = reduce_groups(
                rule, row_values, offsets, min_coverage * self.forecast.grid.rows_per_day
            )
            is_in_horizon = day_indices < self.day_count
            values[:, day_indices[is_in_horizon], variable_index] = daily_values[:, is_in_horizon]
        return values

    def resample_observed(self, observed: Array) -> Array:
        """Resample a backtest's `observed` values to station × origin × day × variable."""
        shape = observed.shape[:2]
        daily_values = []
        for station_index, origin_index in np.ndindex(shape):
            timeline = self.timeline_builder.build_observed(
                station_index,
                origin_index,
                set(self.source_indices),
                include_past=True,
                observed=observed,
            )
            daily_values.append(self._aggregate_by_day(timeline, origin_index)[0])
        return np.reshape(daily_values, (*shape, self.day_count, -1))

    def resample_forecast(self) -> ForecastArrays:
        """Return the forecast at a daily step, with distributions taken from its sample paths."""
        subdaily = self.forecast
        shape = (*subdaily.mean.shape[:2], self.day_count, len(self.variables))
        mean = np.empty(shape)
        nonzero_probability = np.ones(shape)
        quantile_values = np.empty((*shape, len(QUANTILE_LEVELS)))
        ranks = np.empty((shape[0], subdaily.ranks.shape[1], *shape[2:]), subdaily.ranks.dtype)
        for station_index, origin_index in np.ndindex(shape[:2]):
            timeline = self.timeline_builder.build_sampled(
                station_index, origin_index, set(self.source_indices), include_past=True
            )
            values = self._aggregate_by_day(timeline, origin_index)
            if origin_index == 0:
                ranks[station_index] = values.argsort(0, kind="stable").argsort(0)
            for variable_index, variable in enumerate(self.variables):
                selection = np.s_[station_index, origin_index, :, variable_index]
                paths = values[..., variable_index]
                mean[selection], quantiles = compute_mean_and_quantiles(
                    paths, QUANTILE_LEVELS, variable.is_circular
                )
                quantile_values[selection] = quantiles.T
                if variable.is_intermittent:
                    nonzero_probability[selection], quantile_values[selection] = (
                        _compute_nonzero_distribution(paths)
                    )
        return replace(
            subdaily,
            variables=self.variables,
            grid=replace(subdaily.grid, start=0, step=DAY, length=int(self.first_days[-1])),
            origins=self.first_days - 1,
            issue_times=subdaily.origin_times,
            mean=mean,
            nonzero_probability=nonzero_probability,
            quantile_values=quantile_values,
            ranks=ranks,
            ordered_pairs=(np.empty((0, 2), int),) * shape[0],
            base_mean=None,
            raw_guidance=None,
            verdict=None,
            recent=(),
            unguided=None,
        )


def _compute_nonzero_distribution(amounts: Array) -> tuple[Array, Array]:
    """Return P(amount > 0) and the quantiles given amount > 0, for `amounts` (path × day).

    A day that is zero on every path has probability 1 and quantiles of 0.
    """
    nonzero_probability = (amounts > 0).mean(axis=0)
    quantile_values = [
        np.quantile(day_amounts[day_amounts > 0], QUANTILE_LEVELS)
        if probability
        else 0 * day_amounts[0] * QUANTILE_LEVELS
        for day_amounts, probability in zip(amounts.T, nonzero_probability)
    ]
    return np.where(nonzero_probability > 0, nonzero_probability, 1), np.array(quantile_values)


def compute_daily_forecast(forecast: ForecastArrays) -> ForecastArrays:
    """Resample `forecast` to days. A forecast at a daily step is returned unchanged."""
    return forecast if forecast.grid.step == DAY else DailyResampler(forecast).resample_forecast()
