"""The report's building blocks, tested without a browser."""

import numpy as np

from stationcast.models.lstm.ensemble import LearningCurve
from stationcast.report.diagnostics_section import _build_learning_curve_panel
from stationcast.report.elements import MAX_POINT_COUNT, downsample_min_max, to_json_numbers


def test_learning_curves_reuse_colours_beyond_palette():
    curve = LearningCurve(np.arange(3), np.ones(3), np.ones(3))
    untrained_curve = LearningCurve(*np.empty((3, 0)))
    legend = _build_learning_curve_panel([untrained_curve, *[curve] * 12]).legend
    assert [name for name, _, _ in legend] == [f"Network {number}" for number in range(1, 13)]


def test_downsampling_keeps_extremes():
    values = np.random.default_rng(0).normal(size=10_001)
    values[100:200] = np.nan
    row_indices = downsample_min_max(values)
    assert len(row_indices) <= 2 * MAX_POINT_COUNT
    assert {np.nanargmin(values), np.nanargmax(values)} <= set(row_indices)


def test_json_numbers_are_rounded_and_null_where_not_finite():
    assert to_json_numbers([[1 / 3, np.nan], [np.inf, 2]]) == [[0.333333, None], [None, 2]]
