"""Backtest cases and scores, against the `scores` package and direct computation."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scores import continuous
from synthetic_data import VALUE_COLUMNS, make_weather_table, with_gaps

import stationcast as sc


@pytest.fixture(scope="module")
def table():
    return with_gaps(make_weather_table(900))


@pytest.fixture(scope="module")
def result(table):
    return sc.backtest(sc.read(table), "arima", horizon=3, train_until="2022-12-31", every=2)


def test_scores_match_scores_package(result):
    scores = result.scores().set_index(["variable", "model"])
    for name, rows in result.to_frame().dropna(subset="observed").groupby("variable"):
        model_scores = scores.loc[name, "arima"]
        is_angular = name == "wind_direction"
        arrays = {
            column: xr.DataArray(rows[column].to_numpy()) for column in [*VALUE_COLUMNS, "observed"]
        }
        observed = arrays["observed"]
        assert model_scores.n == len(rows)
        assert model_scores.mse == pytest.approx(
            continuous.mse(arrays["mean"], observed, is_angular=is_angular)
        )
        assert model_scores.rmse == pytest.approx(model_scores.mse**0.5)
        assert model_scores.mae == pytest.approx(
            continuous.mae(arrays["q50"], observed, is_angular=is_angular)
        )
        if not is_angular:
            pinball = [
                continuous.quantile_score(arrays[f"q{percent}"], observed, percent / 100)
                for percent in range(10, 100, 10)
            ]
            assert model_scores.crps == pytest.approx(2 * np.mean(pinball))
            assert model_scores.cover80 == pytest.approx(
                rows.observed.between(rows.q10, rows.q90).mean()
            )
        for baseline in ("persistence", "climatology"):
            skill = 1 - model_scores.crps / scores.loc[name, baseline].crps
            assert model_scores[f"skill_{baseline}"] == pytest.approx(skill)


def test_accuracy_tolerance_is_two_degrees_in_any_unit(table, result):
    rows = result.to_frame().query("variable == 'temperature'").dropna()
    fraction = ((rows.q50 - rows.observed).abs() <= 2).mean()
    assert result.scores().iloc[0][["tolerance", "accuracy"]].tolist() == pytest.approx(
        [2, fraction]
    )
    fahrenheit = sc.read(table).in_units("imperial")
    imperial_result = sc.backtest(fahrenheit, "arima", horizon=3, train_until="2022-12-31", every=2)
    assert imperial_result.scores().iloc[0][["tolerance", "accuracy"]].tolist() == pytest.approx(
        [3.6, fraction]
    )


def test_observations_align_with_origins_and_leads(table, result):
    rows = result.to_frame().query("variable == 'temperature'")
    assert str(rows.origin.iloc[0].date()) == "2022-12-31"
    assert set(rows.origin.drop_duplicates().diff().dt.days[1:]) == {2}
    assert ((rows.time - rows.origin).dt.days == rows.lead).all()
    assert_allclose(rows.observed, table.set_index("time").temperature[rows.time])
    assert rows.observed.isna().any()  # gaps are not imputed or scored


def test_refit_equals_new_fit_at_same_origin(table):
    observations = sc.read(table)
    options = {"horizon": 3, "variables": "temperature"}
    rows = sc.backtest(
        observations, "arima", train_until="2022-12-31", every=20, refit=2, **options
    ).to_frame()
    origin = rows.origin.unique()[2]
    expected = sc.forecast(observations.select(end=origin), "arima", **options).to_frame()
    assert_allclose(rows[rows.origin == origin][VALUE_COLUMNS], expected[VALUE_COLUMNS])


def test_grouped_scores_average_to_overall_scores(result):
    overall_crps = result.scores().set_index(["variable", "model"]).crps
    for by in ("lead", "month", ["station", "lead"]):
        groups = result.scores(by).eval("total = crps * n").groupby(["variable", "model"])
        assert_allclose((groups.total.sum() / groups.n.sum())[overall_crps.index], overall_crps)


def test_default_origins_fall_at_every_hour():
    result = sc.backtest(
        sc.read(make_weather_table(4800, "h")), "persistence", variables="temperature"
    )
    assert result.to_frame().origin.dt.hour.nunique() == 24


def test_rejects_backtest_that_exceeds_memory(monkeypatch):
    monkeypatch.setattr("stationcast.utils.limits._get_available_memory", lambda: 500_000_000)
    with pytest.raises(sc.InputError, match="every") as raised:
        sc.backtest(sc.read(make_weather_table(20_000, "h")), "arima", horizon=500, every=1)
    assert raised.value.kind == "past_limit"
