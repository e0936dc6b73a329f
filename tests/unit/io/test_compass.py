"""Compass points whose letter O is east or west by language."""

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import stationcast as sc


def make_table(points, name="wind direction"):
    tokens = points.split()
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=len(tokens)), name: tokens})


@pytest.mark.parametrize("name", ["wind direction", "Rumbo"])
@pytest.mark.parametrize(
    ("points", "expected_degrees"),
    [
        ("O SO NO ONO NW", [90, 135, 45, 67.5, 315]),
        ("O ZO NO Z ZW", [90, 135, 45, 180, 225]),
        ("O SO NO ONO NE", [270, 225, 315, 292.5, 45]),
        ("O S.O. NO E N S", [270, 225, 315, 90, 0, 180]),
        ("O SSO NO L S", [270, 202.5, 315, 90, 180]),
        ("W SW NW E N", [270, 225, 315, 90, 0]),
    ],
)
def test_infers_meaning_of_o_from_other_points(points, expected_degrees, name):
    assert_array_equal(sc.read(make_table(points, name)).values[0, :, 0], expected_degrees)


@pytest.mark.parametrize("points", ["O SO NO N S", "O SO NO E W"])
def test_asks_if_other_points_are_inconclusive(points):
    with pytest.raises(sc.InputError) as raised:
        sc.read(make_table(points))
    assert raised.value.kind == "ambiguous"
    answers = [dict([option.value]) for option in raised.value.note.options]
    degrees = [sc.read(make_table(points), columns=answer).values[0, 0, 0] for answer in answers]
    assert degrees == [90, 270]


def test_later_file_inherits_convention():
    earlier = sc.read(make_table("O SO E N"))
    assert sc.read(make_table("NO"), like=earlier).values[0, 0, 0] == 315
