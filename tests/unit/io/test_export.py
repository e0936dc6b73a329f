"""Formatting of times, numbers and text in exported tables."""

import io
import json

import pandas as pd
import pytest

from stationcast.io.export import detect_export_format, write_table
from stationcast.utils.errors import InvalidOptionError


def export_text(table, suffix):
    file = io.BytesIO()
    write_table(table, file, suffix)
    return file.getvalue().decode()


def test_csv_escapes_formulas_and_rounds_floating_point_noise():
    table = pd.DataFrame({"station": ["=1+1"], "mean": [-(0.1 + 0.2)]})
    assert export_text(table, ".csv") == 'station,mean\n"\'=1+1",-0.3\n'


@pytest.mark.parametrize(
    ("timezone", "expected"), [(None, "2024-01-02"), ("-03:30", "2024-01-02T00:00:00-03:30")]
)
def test_json_has_iso_times(timezone, expected):
    table = pd.DataFrame({"time": [pd.Timestamp("2024-01-02", tz=timezone)]})
    assert json.loads(export_text(table, ".json")) == [{"time": expected}]


def test_rejects_unknown_suffix():
    assert detect_export_format("a.CSV") == ".csv"
    with pytest.raises(InvalidOptionError, match=r"a\.txt"):
        detect_export_format("a.txt")
