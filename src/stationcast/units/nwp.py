"""The unit of each run of a weather model, from that run and from what came before it."""

from __future__ import annotations

import numpy as np

from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array, fill_nan_with_zero
from stationcast.units.candidates import UNIT_CANDIDATES

_UNUSUAL_UNIT_PENALTY = 12  # °C: how much closer to the station an unstated °F must be than °C


def infer_run_scales(
    column: Variable, run_means: Array, station_means: Array
) -> tuple[Array, Array]:
    """Infer each run's unit. Later runs have no influence on earlier ones.

    Parameters
    ----------
    run_means
        For each run in order of issue: the mean of its first values, as written.
    station_means
        For each run: the station's latest level before it, in the metric unit, or NaN.

    Returns
    -------
    expected, actual
        Indices into the kind's scales: the column's unit as far as it was known, and the run's
        own. The run's is -1 where its values are impossible in every unit.
    """
    candidates = UNIT_CANDIDATES[column.kind]
    scales = candidates.scales[: len(candidates.unit_names)]
    distances = np.abs([scale.to_metric(run_means) - station_means for scale in scales])
    is_impossible = np.array([~candidates.is_possible(run_means, scale) for scale in scales])
    is_impossible &= ~np.isnan(run_means)
    if column.is_unit_stated:
        expected = np.full(len(run_means), candidates.unit_names.index(column.unit))
    else:
        counts = np.maximum((~np.isnan(distances)).cumsum(axis=1), 1)
        costs = fill_nan_with_zero(distances).cumsum(axis=1) / counts
        costs += 1000 * is_impossible.cumsum(axis=1) / np.arange(1, len(run_means) + 1)
        costs[1:] += _UNUSUAL_UNIT_PENALTY
        expected = costs.argmin(axis=0)
    is_impossible |= distances > candidates.record_changes[2]
    best = np.where(is_impossible, np.inf, fill_nan_with_zero(distances)).argmin(axis=0)
    actual = np.where(is_impossible[expected, np.arange(len(expected))], best, expected)
    return expected, np.where(is_impossible.all(axis=0), -1, actual)
