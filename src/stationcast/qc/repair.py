"""The repairs that precede resampling and fitting: zeros for gaps, changed units, and calms.

First reads, partitions and updates all pass through `repair_observations`.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache

import numpy as np

from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.header_parser import split_unit, split_words
from stationcast.data.observations import Observations
from stationcast.data.reindex import concat_rows
from stationcast.data.variable import Variable
from stationcast.qc.zeros import find_gap_zeros
from stationcast.units.conversion import convert_changed_units
from stationcast.units.inference import infer_units
from stationcast.utils.errors import format_list
from stationcast.utils.notes import Note


def _flag_gap_zeros(observations: Observations, history_count: int) -> Observations:
    seconds, notes = observations.grid.to_seconds(), []
    for station, values, flags in zip(
        observations.stations, observations.values, observations.flags
    ):
        if (mask := find_gap_zeros(observations.variables, values, seconds)) is None:
            continue
        mask[:history_count] = False
        mask &= flags < FIRST_REMOVED
        if mask.any():
            flags[mask] = Flag.ZERO_SENTINEL
            prefix = f"{station}: " if len(observations.stations) > 1 else ""
            names = format_list(np.array(observations.names)[mask.any(axis=0)])
            text = (
                f"{prefix}{mask.sum():,} zero(s) are physically impossible or come from an offline "
                f"sensor, and count as gaps: {names}."
            )
            notes.append(Note("zeros", text))
    return observations.with_notes(*notes)


def _get_wind_key(variable: Variable) -> tuple[bool, set[str]]:
    """Whether a wind is a gust, and the numbers in its name: a height, or an hour of the day."""
    name_words = split_words(split_unit(variable.name)[0])
    is_gust = variable.kind == "wind_gust" or variable.statistic == "max" or "gust" in name_words
    return is_gust, {word for word in name_words if word.isdigit()}


@cache
def _match_directions_to_speeds(variables: tuple[Variable, ...]) -> list[tuple[int, int]]:
    speed_indices = [
        index
        for index, variable in enumerate(variables)
        if variable.kind in ("wind_speed", "wind_gust") and variable.statistic != "min"
    ]
    pairs = []
    for direction_index, direction in enumerate(variables):
        if direction.is_circular:
            key = _get_wind_key(direction)
            matches = [index for index in speed_indices if _get_wind_key(variables[index]) == key]
            pairs += [(direction_index, index) for index in matches[:1]]
    return pairs


def _clear_calm_directions(observations: Observations) -> None:
    values, flags = observations.values, observations.flags
    for direction_index, speed_index in _match_directions_to_speeds(observations.variables):
        is_calm = (values[..., speed_index] == 0) & (flags[..., speed_index] < FIRST_REMOVED)
        values[is_calm, direction_index] = np.nan
        flags[is_calm, direction_index] = Flag.CALM


def repair_observations(
    observations: Observations, history: Observations | None = None
) -> Observations:
    """Repair what physical evidence shows to be wrong.

    Parameters
    ----------
    history
        For an update: the repaired rows before `observations`, with the same stations and
        variables. They serve as context, and their units stand. Without it, units that are not
        stated are inferred.
    """
    if history is None:
        joined = observations.with_rows(
            observations.grid, observations.values.copy(), observations.flags.copy()
        )
    else:
        joined = concat_rows(history, observations)
    history_count = joined.grid.length - observations.grid.length
    joined = convert_changed_units(_flag_gap_zeros(joined, history_count), history_count)
    _clear_calm_directions(joined)
    if history is None:
        return replace(joined, variables=infer_units(joined))
    return joined.cut(history_count, joined.grid.length)
