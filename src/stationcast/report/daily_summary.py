"""A daily forecast as a summary of each day's low, high, rain and wind.

A site's snapshot stores these classes' fields as JSON keys.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stationcast.data.formatting import choose_decimal_count
from stationcast.data.grid import DAY
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import has_any_value


class FormattedValue(NamedTuple):
    """A formatted mean or probability, and the interval or amount that is shown below it."""

    value: str
    detail: str


class DaySummary(NamedTuple):
    name: str
    date: str
    low: FormattedValue | None
    high: FormattedValue | None
    rain: FormattedValue | None
    wind: FormattedValue | None
    # The low's 10% quantile, the mean low and high, and the high's 90% quantile, from 0 to 100.
    bar: tuple[float, float, float, float] | None
    freezing: bool  # whether the low's interval reaches the freezing point
    wetness: float  # the probability of rain


@dataclass(frozen=True)
class WeekSummary:
    title: str
    days: list[DaySummary]
    degrees: str  # the unit of temperature
    rain_heading: str
    wind_heading: str
    note: str


def _find_variable_index(
    forecast: ForecastArrays, station_index: int, kind: str, statistic: str | None = None
) -> int | None:
    has_forecast = has_any_value(forecast.mean[station_index, -1], 0)
    for variable_index, variable in enumerate(forecast.variables):
        if (
            has_forecast[variable_index]
            and variable.kind == kind
            and statistic in (None, variable.statistic)
        ):
            return variable_index
    return None


def summarize_week(
    forecast: ForecastArrays, station_index: int, title: str = ""
) -> WeekSummary | None:
    """Summarize up to 14 days. Return None unless the step is a day, with lows and highs."""
    low_index, high_index = (
        _find_variable_index(forecast, station_index, "temperature", extreme)
        for extreme in ("min", "max")
    )
    if forecast.grid.step != DAY or low_index is None or high_index is None:
        return None
    rain_index = _find_variable_index(forecast, station_index, "precipitation", "")
    gust_index = _find_variable_index(forecast, station_index, "wind_gust")
    wind_index = (
        _find_variable_index(forecast, station_index, "wind_speed")
        if gust_index is None
        else gust_index
    )
    selected = forecast.select_by_index([station_index], horizon=14)
    variables = forecast.variables
    mean = selected.mean[0, -1]
    intervals = selected.quantiles([0.1, 0.9])[0, -1]
    probabilities = selected.chance_of_any[0, -1]
    coldest = np.nanmin(intervals[:, low_index])
    warmest = np.nanmax(intervals[:, high_index])
    freezing_point = {"°F": 32, "K": 273.15}.get(variables[low_index].unit, 0)

    def format_value(
        day_index: int, variable_index: int | None, suffix: str = ""
    ) -> FormattedValue | None:
        if variable_index is None or np.isnan(value := mean[day_index, variable_index]):
            return None
        variable = variables[variable_index]
        series = mean[:, variable_index]
        decimal_count = choose_decimal_count(series[~np.isnan(series)], variable)
        if not forecast.is_probabilistic:
            decimal_count *= variable.is_intermittent
            return FormattedValue(f"{value:z.{decimal_count}f}{suffix}", "")
        if variable.is_intermittent:
            probability = probabilities[day_index, variable_index]
            nonzero_mean = selected.nonzero_mean[0, -1, day_index, variable_index]
            decimal_count *= nonzero_mean < 10
            amount = f"{nonzero_mean:.{decimal_count}f} {variable.unit}"
            detail = amount if probability > 0.995 else f"if so, {amount}"
            return FormattedValue(f"{probability:.0%}", "" if probability < 0.005 else detail)
        shows_decimals = np.nanmax(np.abs(series)) < 10 or suffix
        decimal_count = max(decimal_count - 1, 0) if shows_decimals else 0
        lower, upper = (
            f"{bound:z.{decimal_count}f}" for bound in intervals[day_index, variable_index]
        )
        detail = f"{lower} to {upper}" if lower != upper else ""
        return FormattedValue(f"{value:z.{decimal_count}f}{suffix}", detail)

    days = []
    for day_index, date in enumerate(selected.grid.to_timestamps(selected.target_rows[-1])):
        if not has_any_value(mean[day_index], None):
            continue
        bar_values = np.array(
            [
                intervals[day_index, low_index, 0],
                mean[day_index, low_index],
                mean[day_index, high_index],
                intervals[day_index, high_index, 1],
            ]
        )
        bar_percents = (100 * (bar_values - coldest) / max(warmest - coldest, 1e-9)).round(1)
        days.append(
            DaySummary(
                name=f"{date:%a}",
                date=f"{date.day} {date:%b}",
                low=format_value(day_index, low_index, "°"),
                high=format_value(day_index, high_index, "°"),
                rain=format_value(day_index, rain_index),
                wind=format_value(day_index, wind_index),
                bar=None if np.isnan(bar_percents).any() else tuple(bar_percents.tolist()),
                freezing=bool(intervals[day_index, low_index, 0] <= freezing_point),
                wetness=0
                if rain_index is None
                else float(np.nan_to_num(probabilities[day_index, rain_index])),
            )
        )
    note = "The range under each figure should hold 8 times in 10."
    if rain_index is not None:
        note += " Rain is the chance of any, and the amount to expect if it comes."
    if forecast.issue_times is not None:
        note += " The first day includes its readings so far."
    rain_heading = wind_heading = ""
    if rain_index is not None:
        rain_heading = "Rain" if forecast.is_probabilistic else f"Rain {variables[rain_index].unit}"
    if wind_index is not None:
        wind_heading = (
            f"{'Wind' if gust_index is None else 'Gust'} {variables[wind_index].unit}".strip()
        )
    return WeekSummary(
        title=title,
        days=days,
        degrees=variables[low_index].unit,
        rain_heading=rain_heading,
        wind_heading=wind_heading,
        note=note * forecast.is_probabilistic,
    )
