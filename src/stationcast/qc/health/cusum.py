"""CUSUM of the daily evidence for each fault, and the episodes that it detects."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from stationcast.numerics.arrays import Array, find_true_runs
from stationcast.numerics.jit import compile_kernel

# Log likelihood ratios.
DETECTION_THRESHOLD = 12.0
CONFIRMATION_THRESHOLD = 18.0


@compile_kernel
def _accumulate_in_place(evidence: Array, initial_totals: Array, max_total: float) -> None:
    for day in range(len(evidence)):
        for i in range(len(initial_totals)):
            total = (evidence[day - 1, i] if day else initial_totals[i]) + evidence[day, i]
            evidence[day, i] = min(max(total, 0.0), max_total)


def compute_cusum(
    evidence: Array, initial_totals: Array, max_total: float = CONFIRMATION_THRESHOLD + 4
) -> Array:
    """Accumulate day × … `evidence` from `initial_totals`, clipped to [0, `max_total`].

    The upper limit lets the total fall below the thresholds within days of a repair.
    """
    totals = evidence.reshape(len(evidence), -1).copy()
    _accumulate_in_place(totals, initial_totals.ravel().astype(float), max_total)
    return totals.reshape(evidence.shape)


class Episode(NamedTuple):
    """One fault of one sensor, on the days in `range(start_day, stop_day)`."""

    station_index: int
    fault: int
    start_day: int
    stop_day: int
    evidence: float


def find_episodes(evidence: Array) -> list[Episode]:
    """Find the episodes in day × station × fault `evidence`.

    Each runs from the last zero of its CUSUM to the last peak, or to the end if still detected.
    """
    all_totals = compute_cusum(evidence, np.zeros(evidence.shape[1:]))
    is_detected = all_totals.max(axis=0, initial=0) >= DETECTION_THRESHOLD
    episodes = []
    for station_index, fault in np.argwhere(is_detected).tolist():
        totals = all_totals[:, station_index, fault]
        increments = evidence[:, station_index, fault]
        for start, stop in zip(*find_true_runs(totals > 0)):
            peak = totals[start:stop].max()
            if peak < DETECTION_THRESHOLD:
                continue
            if stop == len(totals) and totals[-1] >= DETECTION_THRESHOLD:
                stop_day = stop
            else:
                is_peak = (totals[start:stop] == peak) & (increments[start:stop] > 0)
                stop_day = start + np.flatnonzero(is_peak)[-1] + 1
            total = max(float(increments[start:stop_day].sum()), peak)
            episodes.append(Episode(station_index, fault, int(start), int(stop_day), total))
    return episodes
