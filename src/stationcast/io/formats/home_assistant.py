"""Home Assistant's history export: a row for each change of each entity, in UTC.

Specification: https://www.home-assistant.io/integrations/history/
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from stationcast.data.accumulation import HOUR
from stationcast.data.header_parser import parse_header
from stationcast.data.variable import TemporalType
from stationcast.io.formats.common import make_header_pattern
from stationcast.io.numbers import read_numbers
from stationcast.io.profile import FormatProfile
from stationcast.io.table import Table, factorize_column
from stationcast.io.timestamps import parse_timestamps
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.utils.errors import LimitExceededError, NoDataError
from stationcast.utils.limits import MAX_COLUMN_COUNT, MAX_STEP_COUNT

# If no thermometer, hygrometer or barometer changes for this long, the station is offline.
_MAX_GAP_SECONDS = 6 * HOUR
_HEARTBEAT_KINDS = ("temperature", "humidity", "pressure")


def _infer_step(times: Array) -> int:
    """Return 10 minutes, or an hour if much of the export has only hourly statistics."""
    intervals = np.diff(np.unique(times))
    intervals = intervals[intervals < _MAX_GAP_SECONDS]
    return HOUR if intervals[intervals >= HOUR / 2].sum() > intervals.sum() / 4 else 600


def _find_asof_indices(times: Array, query_times: Array) -> Array:
    """Return the index of the last of the sorted `times` up to each query time, or -1."""
    return np.searchsorted(times, query_times, "right") - 1


def _select_extremes(values: Array, times: Array, step_ends: Array, latest_indices: Array) -> Array:
    """Replace each step's entry in `latest_indices` with the index of its maximum, if any.

    That keeps a gust between two samples, and a counter's total just before its reset.
    """
    indices = np.flatnonzero(~np.isnan(values))
    step_indices = np.searchsorted(step_ends, times[indices])
    order = np.lexsort((values[indices], step_indices))
    is_greatest = np.diff(step_indices[order], append=len(step_ends)) > 0
    selected_indices = latest_indices.copy()
    selected_indices[step_indices[order][is_greatest]] = indices[order][is_greatest]
    return selected_indices


def _average_over_steps(values: Array, times: Array, step_ends: Array, step: int) -> Array:
    """Return the time-weighted mean in each step of a state that holds until its next change."""
    change_times = np.append(times, max(step_ends[-1], times[-1]) + 1)

    def integrate_by_step(weights: Array) -> Array:
        integral = np.append(0, np.cumsum(weights * np.diff(change_times)))
        return np.diff(np.interp(np.append(step_ends[0] - step, step_ends), change_times, integral))

    known_seconds = integrate_by_step(~np.isnan(values))
    means = integrate_by_step(fill_nan_with_zero(values)) / np.maximum(known_seconds, 1)
    return np.where(known_seconds >= step / 2, means.round(6), np.nan)


def _pivot_entities(table: Table) -> Table:
    """Pivot to a column for each entity on a regular step, holding each state until the next."""
    columns_by_name = {name.lower(): column for name, column in table.columns.items()}
    timestamps = parse_timestamps(columns_by_name["last_changed"], None)
    times = (
        timestamps.local_seconds
        if timestamps.utc_offsets is None
        else timestamps.local_seconds - timestamps.utc_offsets
    )
    entity_indices, entities = factorize_column(columns_by_name["entity_id"])
    if len(entities) > MAX_COLUMN_COUNT:
        raise LimitExceededError(
            f"{table.source} has more than {MAX_COLUMN_COUNT:,} entities, which is the limit."
        )
    rows = np.flatnonzero(~np.isnan(times))
    rows = rows[np.argsort(times[rows], kind="stable")]
    if not len(rows):
        raise NoDataError(f"{table.source} has no data rows.")
    names = [entity.partition(".")[2] or entity for entity in entities]
    heartbeat_rows = rows[
        np.array([parse_header(name).kind in _HEARTBEAT_KINDS for name in names])[
            entity_indices[rows]
        ]
    ]
    step = _infer_step(times[heartbeat_rows if len(heartbeat_rows) else rows])
    first_time, last_time = -(-times[rows[[0, -1]]] // step) * step
    if (last_time - first_time) / step > MAX_STEP_COUNT:
        raise LimitExceededError(
            f"The times of {table.source} span more than the limit. Check their dates."
        )
    step_ends = np.arange(first_time, last_time + 1, step)
    is_online = np.ones(len(step_ends), bool)
    if len(heartbeat_rows):
        is_online = (
            step_ends
            - times[heartbeat_rows][
                np.maximum(_find_asof_indices(times[heartbeat_rows], step_ends), 0)
            ]
            <= _MAX_GAP_SECONDS
        )
    columns = {
        "time": pa.chunked_array([pa.array(step_ends.astype(np.int64), pa.timestamp("s", "UTC"))])
    }
    for entity_index, name in enumerate(names):
        if name and len(entity_rows := rows[entity_indices[rows] == entity_index]):
            latest_indices = _find_asof_indices(times[entity_rows], step_ends)
            states = columns_by_name["state"].take(pa.array(entity_rows))
            variable = parse_header(name)
            if variable.temporal_type is TemporalType.RATE:
                rates = _average_over_steps(
                    read_numbers(states, variable, ".").values, times[entity_rows], step_ends, step
                )
                columns[name] = pa.chunked_array([np.where(is_online, rates, np.nan)])
                continue
            if variable.temporal_type is TemporalType.EXTREME or (
                variable.accumulation and variable.accumulation.form == "counter"
            ):
                values = read_numbers(states, variable, ".").values
                latest_indices = _select_extremes(
                    -values if variable.statistic == "min" else values,
                    times[entity_rows],
                    step_ends,
                    latest_indices,
                )
            columns[name] = states.take(
                pa.array(latest_indices, mask=(latest_indices < 0) | ~is_online)
            )
    return replace(table, columns=columns, units={})


PROFILE = FormatProfile(
    "Home Assistant",
    make_header_pattern("entity_id", "state", "last_changed"),
    excludes_unlisted=False,
    preprocess_table=_pivot_entities,
)
