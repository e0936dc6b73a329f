"""Stopping where a column's unit cannot be right, and no single conversion is certain."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from stationcast.data.aggregation import reduce_groups
from stationcast.data.change_limits import INTERVAL_BOUNDS, get_max_changes
from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.units.candidates import UNIT_CANDIDATES
from stationcast.units.change_point import MAX_MONTHLY_CHANGE, find_change_points
from stationcast.units.conversion import is_unit_final
from stationcast.units.harmonization import check_station_units, harmonize_station_units
from stationcast.units.inference import sample_readings
from stationcast.utils.errors import AmbiguousInputError
from stationcast.utils.notes import Note, Option

_MAX_IMPOSSIBLE_FRACTION, _MIN_DISTINCT_COUNT = 0.3, 5
_MAX_MEAN_WIND, _MAX_MEAN_DAILY_RAIN = 24, 130  # m/s and mm: no station has averaged more
_MIN_DAYS_FOR_MEAN = 20
_MIN_READINGS_AFTER_CHANGE = 2  # one alone is for the spike test
_WINDOW_DAYS, _MIN_DAYS_BEFORE, _MIN_DAYS_AFTER = 30, 14, 7
_MIN_WIND_RATIO = 2.6


def _iterate_checked_variables(observations: Observations) -> Iterator[tuple[int, Variable]]:
    for index, variable in enumerate(observations.variables):
        if not (variable.exclusion_reason or is_unit_final(observations, variable)):
            yield index, variable


def _create_unit_error(variable: Variable, cause: str) -> AmbiguousInputError:
    return AmbiguousInputError(
        f"{variable.name} {cause}. Its unit or its quantity seems wrong.",
        "State the right one with {}, or drop the column with {}.",
        Option("columns", (variable.name, "UNIT")),
        Option("columns", (variable.name, "ignore")),
    )


def check_possible_values(observations: Observations) -> None:
    """Raise if much of a column is impossible in its unit, or its mean is beyond any record."""
    step_days = observations.grid.step / DAY
    for index, variable in _iterate_checked_variables(observations):
        if not variable.has_convertible_unit:
            continue
        readings, (low, high) = sample_readings(observations, index), variable.plausible_range
        is_impossible = (readings < low) | (readings > high)
        impossible = readings[is_impossible & (readings != 0)]
        if (
            len(impossible) > _MAX_IMPOSSIBLE_FRACTION * np.count_nonzero(readings)
            and len(np.unique(impossible)) >= _MIN_DISTINCT_COUNT
        ):
            cause = (
                f"has values such as {np.median(impossible):g}, outside the possible "
                f"{low:g} to {high:g} {variable.unit}"
            )
            raise _create_unit_error(variable, cause)
        max_means = {
            "wind_speed": _MAX_MEAN_WIND,
            "precipitation": _MAX_MEAN_DAILY_RAIN * step_days,
        }
        max_mean = variable.convert_difference(max_means.get(variable.kind))
        is_checked = variable.is_unit_stated and not variable.statistic
        if max_mean and is_checked and "snow" not in variable.name.lower():
            values = observations.get_accepted_values(index)
            values = values[(values >= low) & (values <= high)]
            if len(values) * step_days >= _MIN_DAYS_FOR_MEAN and values.mean() > max_mean:
                cause = f"averages {values.mean():.3g} {variable.unit}, which no weather does"
                raise _create_unit_error(variable, cause)


def _find_unit_change(
    variable: Variable, values: Array, seconds: Array
) -> tuple[int, str, str] | None:
    """Return the index and the two units of a lasting step that is too large to be sure weather."""
    candidates = UNIT_CANDIDATES[variable.kind]
    max_changes = get_max_changes(variable.kind) * (variable.convert_difference(1) or 1)
    for before, after in permutations(candidates.scales[:2]):
        for point in find_change_points(values, seconds, candidates, before, after):
            index = point.reading_index
            interval_class = INTERVAL_BOUNDS.searchsorted(seconds[index] - seconds[index - 1])
            # After a chinook the readings vary as before, and after a change of unit they do not.
            rescaling = np.log(point.variability_ratio + 1e-9) / np.log(
                before.factor / after.factor
            )
            lasts_a_month = point.window_seconds >= 20 * DAY
            max_step = max_changes[interval_class] * (0.8 if lasts_a_month else 1)
            is_sudden = point.step_size > max_step and not rescaling < 0.25
            # A week is enough in °C, where the same numbers are a far larger change.
            has_lasted = lasts_a_month or (
                variable.unit != "°F" and point.window_seconds >= 7 * DAY
            )
            is_persistent = (
                variable.kind == "temperature"
                and has_lasted
                and point.level_change > MAX_MONTHLY_CHANGE
            )
            if (is_sudden or is_persistent) and len(values) - index >= _MIN_READINGS_AFTER_CHANGE:
                return index, before.name, after.name
    return None


def check_unit_continuity(observations: Observations) -> None:
    """Raise at a step that may be a change between °C and °F, or extreme weather."""
    grid = observations.grid
    for variable_index, variable in _iterate_checked_variables(observations):
        if variable.kind not in ("temperature", "dew_point") or variable.unit == "K":
            continue
        if variable.has_row_units:  # a change of unit would show in the rows
            continue
        for station, column in zip(
            observations.stations, observations.get_accepted_values(variable_index)
        ):
            rows = np.flatnonzero(~np.isnan(column))
            if change := _find_unit_change(variable, column[rows], grid.to_seconds(rows)):
                index, unit_before, unit_after = change
                prefix = f"{station}: " if len(observations.stations) > 1 else ""
                raise AmbiguousInputError(
                    f"{prefix}{variable.name} goes from {column[rows[index - 1]]:.4g} to "
                    f"{column[rows[index]]:.4g} at {grid.label(rows[index])} and stays near that "
                    f"level, as if its unit changed from {unit_before} to {unit_after}.",
                    "If so, save the rows from then on as a second file, with each unit in its "
                    "header. If it was the weather, give {}.",
                    Option("columns", (variable.name, variable.unit or unit_before)),
                )


def _find_wind_ratio_change(daily_means: Array) -> tuple[int, float] | None:
    """Return the day and the ratio at which the mean changes more than the days around it vary."""
    count, sums = len(daily_means), np.r_[0, np.log(daily_means).cumsum()]
    splits = np.arange(_MIN_DAYS_BEFORE, count - _MIN_DAYS_AFTER + 1)
    if not len(splits):
        return None
    starts, stops = np.maximum(splits - _WINDOW_DAYS, 0), np.minimum(splits + _WINDOW_DAYS, count)
    means_before = (sums[splits] - sums[starts]) / (splits - starts)
    means_after = (sums[stops] - sums[splits]) / (stops - splits)
    log_ratios = means_after - means_before
    inverse_counts = 1 / (stops - splits) + 1 / (splits - starts)
    best = int((log_ratios**2 / inverse_counts).argmax())
    split, ratio = int(splits[best]), float(np.exp(log_ratios[best]))
    if max(ratio, 1 / ratio) < _MIN_WIND_RATIO:
        return None
    calmer, windier = daily_means[starts[best] : split], daily_means[split : stops[best]]
    if ratio < 1:
        calmer, windier = windier, calmer
    return (split, ratio) if np.quantile(calmer, 0.85) < np.quantile(windier, 0.15) else None


def iterate_wind_unit_notes(observations: Observations) -> Iterator[Note]:
    """Name a lasting change in the wind's level. Wind in any unit is possible, so it is kept."""
    grid = observations.grid
    starts = np.arange(0, grid.length, grid.rows_per_day)
    for variable_index, variable in _iterate_checked_variables(observations):
        if variable.kind not in ("wind_speed", "wind_gust") or grid.step > DAY:
            continue
        for station, column in zip(
            observations.stations, observations.get_accepted_values(variable_index)
        ):
            daily_means = reduce_groups("mean", column, starts)
            days = np.flatnonzero(daily_means > 0)
            if change := _find_wind_ratio_change(daily_means[days]):
                day, ratio = change
                direction = "from m/s to km/h" if ratio > 1 else "from km/h to m/s"
                text = (
                    f"{station}: from about {grid.label(starts[days[day]])[:10]}, {variable.name} "
                    f"averages {ratio:.2g} times its earlier level, as if its unit changed "
                    f"({direction}) or the anemometer did. The readings were kept."
                )
                advice = "If the unit changed, leave the earlier rows out with {}."
                yield Note("unit_suspect", text, advice, Option("start"))


def enforce_units(observations: Observations, training_row_count: int) -> Observations:
    """Hold every station to its variables' units, on the first `training_row_count` rows' evidence.

    Raises
    ------
    AmbiguousInputError
        If a column's unit cannot be right, and the values do not show which one is.
    """
    observations = harmonize_station_units(observations, training_row_count)
    training = observations.cut(0, training_row_count)
    check_station_units(training)
    check_unit_continuity(training)
    check_possible_values(training)
    return observations.with_notes(*iterate_wind_unit_notes(training))
