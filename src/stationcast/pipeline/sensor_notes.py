"""Notes on the state of each sensor at a live forecast's origin."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from stationcast.data.flags import FLAG_DESCRIPTIONS, Flag, is_removed
from stationcast.data.formatting import format_age, format_quantity
from stationcast.data.grid import format_duration
from stationcast.data.interval_binning import infer_rows_per_total
from stationcast.data.observations import Observations
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import format_list
from stationcast.utils.notes import Note, Option

_STALE_OBSERVATION_SECONDS = 3 * 3600  # a last observation of this age gets a note


def _describe_absent_variables(
    checked: Observations, station: str, names: list[str]
) -> Iterator[Note]:
    """Yield notes that say why the variables `names` have no forecast at `station`."""
    station_flags = checked.flags[checked.stations.index(station)]
    sparse_names = []
    for name in names:
        if row_count := infer_rows_per_total(station_flags[:, checked.names.index(name)]):
            interval = format_duration(row_count * checked.grid.step)
            yield Note(
                "not_forecast",
                f"{station}: {name} is reported every {interval}, so it cannot be forecast at a "
                f"step of {format_duration(checked.grid.step)}.",
                "Give {} to forecast it.",
                Option("step", interval),
            )
        else:
            sparse_names.append(name)
    if sparse_names:
        text = f"{station}: too few readings to forecast {format_list(sparse_names)}."
        yield Note("not_forecast", text)


def iterate_sensor_notes(
    forecast: ForecastArrays, checked: Observations, observation_ages: Array, level_offsets: Array
) -> Iterator[Note]:
    """Yield notes on missing, stale, shifted and flagged observations.

    `checked` ends at the origin of `forecast`. `observation_ages`, in steps, and `level_offsets`
    are station × variable, like `forecast`.
    """
    grid = forecast.grid
    names = np.array(forecast.names)
    for station_index, station in enumerate(forecast.stations):
        ages = observation_ages[station_index]
        offsets = level_offsets[station_index]
        is_absent = np.isnan(forecast.mean[station_index, 0, 0])
        flags = checked.flags[checked.stations.index(station), -1]
        if not (ages.any() or is_absent.any() or offsets.any() or flags.any()):
            continue
        if is_absent.any():
            yield from _describe_absent_variables(checked, station, names[is_absent].tolist())
        is_stale = ~is_absent & (ages * grid.step >= _STALE_OBSERVATION_SECONDS)
        for age in np.unique(ages[is_stale]).tolist():
            yield Note(
                "old_reading",
                f"{station}: the last usable reading is {format_age(age * grid.step)} old "
                f"({grid.label(grid.length - 1 - age)}), so the ranges are wider, for "
                f"{format_list(names[is_stale & (ages == age)], 4)}.",
            )
        for index in np.flatnonzero(offsets):
            magnitude = format_quantity(abs(offsets[index]), forecast.variables[index])
            direction = "higher" if offsets[index] > 0 else "lower"
            yield Note(
                "shifted",
                f"{station}: {names[index]} has shifted about {magnitude} {direction}, which is "
                "too much to be weather. The forecast follows the new level.",
            )
        for index in np.flatnonzero(flags == Flag.SENSOR_FAILURE):
            yield Note(
                "failing_sensor",
                f"{station}: the sensor for {checked.names[index]} looks broken, "
                "so it is not being used.",
            )
        for index in np.flatnonzero(flags == Flag.SPATIAL_OUTLIER):
            yield Note(
                "suspect_sensor",
                f"{station}: {checked.names[index]} has been far from its references for days. "
                "That may be local weather, so it is still used.",
            )
        for index in np.flatnonzero(is_removed(flags) & (flags != Flag.SENSOR_FAILURE)):
            reason = FLAG_DESCRIPTIONS[flags[index]]
            yield Note(
                "removed_reading", f"{station}: the latest {checked.names[index]} was {reason}."
            )
