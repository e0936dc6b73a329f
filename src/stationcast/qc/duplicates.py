"""Detection of columns that duplicate another, so that each quantity is forecast once."""

from __future__ import annotations

import numpy as np

from stationcast.data.auxiliary_variables import DUPLICATE_REASON
from stationcast.data.header_parser import split_words
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array

_MAX_ROW_COUNT = 5000
_COMPARED_KINDS = (
    "temperature",
    "dew_point",
    "humidity",
    "pressure",
    "wind_speed",
    "wind_gust",
    "precipitation",
)
# Barometers at one location differ by a factor that moves with the temperature.
_MIN_CORRELATION, _MIN_PRESSURE_CORRELATION = 0.9995, 0.97


def _compute_correlation(original: Array, candidate: Array) -> float:
    """Return Pearson's r, or 0 if `original` lacks over a fifth of `candidate`'s readings."""
    is_paired = ~np.isnan(original + candidate)
    if is_paired.sum() < max(10, 0.8 * (~np.isnan(candidate)).sum()) or not (
        np.ptp(original[is_paired]) and np.ptp(candidate[is_paired])
    ):
        return 0.0
    return float(np.corrcoef(original[is_paired], candidate[is_paired])[0, 1])


def _is_duplicate(
    observations: Observations, values: Array, original_index: int, candidate_index: int
) -> bool:
    original = observations.variables[original_index]
    candidate = observations.variables[candidate_index]
    if original.kind != candidate.kind:
        return False
    if observations.grid.is_subdaily and not original.statistic:
        # Over a subdaily step, an extreme nearly equals the instantaneous reading.
        is_gust_direction = candidate.is_circular and {"gust", "hi", "high", "max"} & set(
            split_words(candidate.name)
        )
        if is_gust_direction or (candidate.statistic and candidate.kind != "wind_speed"):
            return True
    if original.statistic != candidate.statistic or original.kind not in _COMPARED_KINDS:
        return False
    min_correlation = (
        _MIN_PRESSURE_CORRELATION
        if original.kind == "pressure" and observations.grid.is_subdaily
        else _MIN_CORRELATION
    )
    return (
        _compute_correlation(values[:, original_index], values[:, candidate_index])
        > min_correlation
    )


def find_duplicate_columns(observations: Observations) -> dict[str, str]:
    """Return the exclusion reason of each duplicate column, by the column's name."""
    variable_count = len(observations.variables)
    values = observations.values[:8, -_MAX_ROW_COUNT:].reshape(-1, variable_count)
    observed_fractions = (~np.isnan(values)).mean(axis=0)
    weather_indices = [
        index
        for index, variable in enumerate(observations.variables)
        if not variable.exclusion_reason and variable.kind != "other"
    ]
    kept_indices: list[int] = []
    reasons = {}
    for index in sorted(
        weather_indices,
        key=lambda index: (
            bool(observations.variables[index].statistic),
            -round(observed_fractions[index], 1),
        ),
    ):
        original_index = next(
            (
                kept_index
                for kept_index in kept_indices
                if observed_fractions[kept_index] >= observed_fractions[index] / 2
                and _is_duplicate(observations, values, kept_index, index)
            ),
            None,
        )
        if original_index is None:
            kept_indices.append(index)
        else:
            reasons[observations.names[index]] = (
                f"{DUPLICATE_REASON} {observations.names[original_index]}"
            )
    return reasons
