"""A station's climatology from earlier years only, by half-month and time of day.

A knot lies at the start of each half-month bin, and averages the two bins on either side. It is
computed on entering the earliest of those four bins, before any of them holds this year's data.
"""

from __future__ import annotations

import numpy as np

from stationcast.models.pretrained.layout import SECONDS_PER_YEAR
from stationcast.numerics.jit import compile_inline, compile_subroutine

BIN_COUNT = 24
BIN_SECONDS = SECONDS_PER_YEAR // BIN_COUNT
BIN_DAYS = BIN_SECONDS / 86_400
MIN_YEARS = 0.1


@compile_subroutine
def start_bin(
    sums: np.ndarray,
    knots: np.ndarray,
    bin_index: int,
    bin_taps: np.ndarray,
    slot_taps: np.ndarray,
    retention: float,
) -> None:
    """Compute the knot two bins ahead, and discount the earlier years of `bin_index`.

    `sums` is bin × slot × (count, sum, sum of squares). `knots` is bin × slot × (mean, standard
    deviation, years). A slot is a time of day.
    """
    slot_count = sums.shape[1]
    knot_index = (bin_index + 2) % BIN_COUNT
    for slot in range(slot_count):
        mean = variance = 0.0
        min_count = np.inf
        # The two sides count equally, or a gap on one side would bias the mean by the season.
        for side in range(2):
            count = total = squares = 0.0
            for distance in range(2):
                source = (knot_index + (distance if side else -1 - distance)) % BIN_COUNT
                for tap in range(5):
                    weight = bin_taps[distance] * slot_taps[tap]
                    neighbor = (slot + tap - 2) % slot_count
                    count += weight * sums[source, neighbor, 0]
                    total += weight * sums[source, neighbor, 1]
                    squares += weight * sums[source, neighbor, 2]
            min_count = min(min_count, count)
            if count > 0:
                mean += total / count / 2
                variance += max(squares / count - (total / count) ** 2, 0.0) / 2
        knots[knot_index, slot, 0] = mean
        knots[knot_index, slot, 1] = np.sqrt(variance)
        knots[knot_index, slot, 2] = min_count / (BIN_DAYS * (bin_taps[0] + bin_taps[1]))
    for slot in range(slot_count):
        for moment in range(3):
            sums[bin_index, slot, moment] *= retention


@compile_inline
def interpolate_knots(knots: np.ndarray, seconds: int, slot: int) -> tuple[float, float, float]:
    """Return the mean, the standard deviation and the years behind them; zeros if unavailable."""
    left = seconds // BIN_SECONDS % BIN_COUNT
    right = (left + 1) % BIN_COUNT
    years = min(knots[left, slot, 2], knots[right, slot, 2])
    if years < MIN_YEARS:
        return 0.0, 0.0, 0.0
    fraction = seconds % BIN_SECONDS / BIN_SECONDS
    mean = knots[left, slot, 0] + fraction * (knots[right, slot, 0] - knots[left, slot, 0])
    std = knots[left, slot, 1] + fraction * (knots[right, slot, 1] - knots[left, slot, 1])
    return mean, std, years
