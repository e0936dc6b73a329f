"""Models that released versions saved must open, whole, in every later one."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import VALUE_COLUMNS, get_forecast_values

import stationcast as sc

SAVED_DIRECTORY = Path(__file__).parents[1] / "saved"
FORMAT_1_PATHS = sorted(SAVED_DIRECTORY.glob("format-1/*.stationcast"))
WIDE_CASE_PATHS = sorted(SAVED_DIRECTORY.glob("format-*-wide/*.stationcast"))
# Release 0.2.0 dropped this network's thermometer for differing from its neighbours.
WITH_DROPPED_SENSOR = SAVED_DIRECTORY / "format-2-wide" / "growing-network.stationcast"


def uses_removed_algorithm(path, fitted):
    """Release 0.1.0's hybrid had a drift term and a correction of guidance that are gone."""
    return path.parent.name.startswith("format-1") and fitted.model.name == "hybrid"


def assert_means_are_close(actual, expected):
    """The means may move by a small fraction of their 80% intervals."""
    widths = (actual.q90 - actual.q10).clip(lower=1).to_numpy()
    shifts = abs(actual["mean"].to_numpy() - expected["mean"].to_numpy()) / widths
    shifts = shifts[~actual.variable.str.contains("direction").to_numpy()]
    assert shifts.mean() < 0.15 and shifts.max() < 1


def get_case_name(path):
    return f"{path.parent.name}-{path.stem}"


@pytest.mark.parametrize("path", FORMAT_1_PATHS, ids=get_case_name)
def test_format_1_model_reproduces_forecasts(path):
    expected = pd.read_csv(path.with_name("forecasts.csv")).query("model == @path.stem")
    fitted = sc.load(path)
    updated = fitted.update(sc.read(path.with_name("new-rows.csv")))
    for model, (_, rows) in zip((fitted, updated), expected.groupby("origin"), strict=True):
        if uses_removed_algorithm(path, fitted):
            assert_means_are_close(model.forecast().to_frame(), rows)
        else:
            assert_allclose(
                get_forecast_values(model.forecast()), rows[VALUE_COLUMNS], rtol=1e-4, atol=1e-2
            )
    assert [note.kind for note in fitted.update_notes] == ["migrated"]
    assert len(fitted.verdict) and fitted.summary() and len(updated.forecast().events("sum(rain)"))


def apply_new_rows(fitted, path):
    runs = path.with_suffix(".runs.csv")
    new = sc.read(path.with_suffix(".new.csv"), like=fitted)
    return fitted.update(new, guidance=runs if runs.exists() else None)


@pytest.mark.parametrize("path", WIDE_CASE_PATHS, ids=get_case_name)
def test_wide_case_reproduces_forecasts(path):
    expected = pd.read_csv(path.with_suffix(".forecasts.csv"))
    fitted = sc.load(path)
    models = (fitted, apply_new_rows(fitted, path))
    actual = pd.concat(model.forecast().to_frame(details=True) for model in models)
    assert actual.variable.tolist() == expected.variable.tolist()
    assert actual.time.map(pd.Timestamp).tolist() == expected.time.map(pd.Timestamp).tolist()
    numeric_columns = ["mean", "q5", "q30", "q50", "q90", "chance"]
    if uses_removed_algorithm(path, fitted):
        assert_means_are_close(actual, expected)
    elif path == WITH_DROPPED_SENSOR:
        errors = actual["mean"].to_numpy() - expected["mean"].to_numpy()
        is_restored = (expected.station == "Broken").to_numpy()
        assert errors[is_restored].min() > 1 and abs(errors[~is_restored]).max() < 1
    else:
        assert_allclose(actual[numeric_columns], expected[numeric_columns], rtol=1e-6, atol=1e-3)


@pytest.mark.parametrize("path", WIDE_CASE_PATHS, ids=get_case_name)
def test_wide_case_keeps_verdict_and_summary(path):
    fitted, expected = sc.load(path), pd.read_csv(path.with_suffix(".verdict.csv"))
    numeric_columns = expected.select_dtypes("number").columns.drop("unit", errors="ignore")
    assert_allclose(fitted.verdict[numeric_columns], expected[numeric_columns], rtol=1e-6)
    assert "Variables" in fitted.summary()
