"""The network's inputs. Training and inference both call `compute_features`."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stationcast.models.pretrained import running_statistics as statistics
from stationcast.models.pretrained.climatology import BIN_COUNT
from stationcast.models.pretrained.layout import Layout
from stationcast.models.pretrained.time_features import (
    CALENDAR_FEATURE_COUNT,
    LEAD_TIME_FEATURE_COUNT,
    Location,
    compute_calendar_features,
    compute_lead_time_features,
)


@dataclass
class FeatureState:
    """All that features depend on from earlier rows. The first axis of each array is the channel.

    Attributes
    ----------
    next_seconds : int
        The time of the next row, in seconds since 1970-01-01 on the station's clock.
    last_day : ndarray
        The values of the latest day of rows.
    moments, slot_sums, climate_sums, climate_knots : ndarray
        See `running_statistics` and `climatology`.
    """

    location: Location
    next_seconds: int
    last_day: np.ndarray
    moments: np.ndarray
    slot_sums: np.ndarray
    climate_sums: np.ndarray
    climate_knots: np.ndarray


class Features(NamedTuple):
    """Inputs of the network, and the normalization of its outputs.

    Attributes
    ----------
    rows : ndarray
        Time × feature, for the LSTM.
    leads : ndarray
        Origin × lead × feature, for the head. The channels' features come first.
    offset, scale : ndarray
        Origin × lead × channel. The network forecasts ``(value - offset) / scale``. Both are NaN
        for a channel that has no observation up to the origin.
    """

    rows: np.ndarray
    leads: np.ndarray
    offset: np.ndarray
    scale: np.ndarray


def count_features(layout: Layout) -> tuple[int, int]:
    """Return the lengths of the last axes of `Features.rows` and `Features.leads`."""
    channel_count = len(layout.channel_variables)
    return (
        channel_count * statistics.ROW_FEATURE_COUNT + CALENDAR_FEATURE_COUNT,
        channel_count * statistics.LEAD_FEATURE_COUNT
        + CALENDAR_FEATURE_COUNT
        + LEAD_TIME_FEATURE_COUNT,
    )


def create_feature_state(layout: Layout, location: Location, first_seconds: int) -> FeatureState:
    """Return the state before a record's first row, whose time is `first_seconds`."""
    channel_count = len(layout.channel_variables)
    climate_shape = (channel_count, BIN_COUNT, layout.steps_per_day, 3)
    return FeatureState(
        location=location,
        next_seconds=int(first_seconds),
        last_day=np.full((channel_count, layout.steps_per_day), np.nan, np.float32),
        moments=np.zeros((channel_count, statistics.MOMENT_COUNT, 2)),
        slot_sums=np.zeros((channel_count, statistics.SLOT_SUM_COUNT, layout.steps_per_day)),
        climate_sums=np.zeros(climate_shape),
        climate_knots=np.zeros(climate_shape),
    )


@lru_cache(maxsize=8)
def _pack_channel_constants(layout: Layout) -> list[np.ndarray]:
    return [statistics.pack_constants(layout, variable) for variable in layout.channel_variables]


def compute_features(
    layout: Layout,
    state: FeatureState,
    channels: np.ndarray,
    origins: np.ndarray,
    leads: np.ndarray,
    skipped_row_count: int = 0,
) -> tuple[Features, FeatureState]:
    """Compute the features of the rows that follow `state`. Each uses no later row.

    Parameters
    ----------
    channels : ndarray
        Channel × time, from `encode_channels`.
    origins : ndarray of int
        Sorted indices into the time axis, none less than `skipped_row_count`.
    leads : ndarray of int
        Origin × lead times, from 1 to ``layout.max_lead``.
    skipped_row_count : int
        The number of leading rows that only advance the state, and get no features.

    Returns
    -------
    Features, FeatureState
        The features, and the state after the last row. `state` is not modified.
    """
    state = deepcopy(state)
    channel_count, row_count = channels.shape
    padded = np.concatenate([state.last_day, channels], axis=1, dtype=np.float32)
    origins = np.ascontiguousarray(origins, np.int64)
    leads = np.array(leads, np.int64, order="C")
    row_width, lead_width = count_features(layout)
    rows = np.zeros((row_count - skipped_row_count, row_width), np.float32)
    lead_rows = np.zeros((*leads.shape, lead_width), np.float32)
    normalization = np.full((channel_count, *leads.shape, 2), np.nan, np.float32)
    row_block = statistics.ROW_FEATURE_COUNT
    lead_block = statistics.LEAD_FEATURE_COUNT
    for index, constants in enumerate(_pack_channel_constants(layout)):
        # Contiguous outputs of any shape share one compiled signature.
        channel_rows = np.zeros((len(rows), row_block), np.float32)
        channel_leads = np.zeros((*leads.shape, lead_block), np.float32)
        statistics.scan_channel(
            padded[index],
            state.next_seconds,
            constants,
            state.moments[index],
            state.slot_sums[index],
            state.climate_sums[index],
            state.climate_knots[index],
            origins,
            leads,
            channel_rows,
            channel_leads,
            normalization[index],
        )
        rows[:, index * row_block : (index + 1) * row_block] = channel_rows
        lead_rows[..., index * lead_block : (index + 1) * lead_block] = channel_leads

    row_seconds = state.next_seconds + layout.step_seconds * np.arange(skipped_row_count, row_count)
    target_seconds = state.next_seconds + layout.step_seconds * (origins[:, None] + leads)
    rows[:, -CALENDAR_FEATURE_COUNT:] = compute_calendar_features(
        layout, state.location, row_seconds
    )
    lead_rows[..., channel_count * lead_block : -LEAD_TIME_FEATURE_COUNT] = (
        compute_calendar_features(layout, state.location, target_seconds)
    )
    lead_rows[..., -LEAD_TIME_FEATURE_COUNT:] = compute_lead_time_features(layout, leads)
    for array in (rows, lead_rows):
        np.clip(array, -layout.feature_limit, layout.feature_limit, out=array)

    state.last_day = padded[:, row_count:].copy()
    state.next_seconds += layout.step_seconds * row_count
    offset, scale = normalization.transpose(3, 1, 2, 0)
    return Features(rows, lead_rows, offset, scale), state
