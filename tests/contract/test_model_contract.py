"""The properties that every model must have."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import (
    MODELS,
    QUANTILE_COLUMNS,
    VALUE_COLUMNS,
    get_forecast_values,
    make_weather_table,
    with_gaps,
)

import stationcast as sc

pytestmark = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)


@pytest.mark.parametrize("refit", [None, 4])
def test_ignores_rows_after_origin(model, refit, tmp_path):
    table = with_gaps(make_weather_table(460))
    origin = 420
    table.loc[origin - 1 : origin + 2, "temperature"] = np.nan  # a gap that spans the origin
    table.loc[origin, "pressure"] += 25  # a jump that only later rows could confirm
    changed = table.copy()
    changed.iloc[origin + 1 :, 1:] = changed.iloc[origin + 1 :, 1:].to_numpy()[::-1] * 1.8 + 32
    tables = []
    for name, rows in (("a.csv", table), ("b.csv", changed)):
        rows.to_csv(tmp_path / name, index=False)
        options = {"horizon": 3, "train_until": table.time[400], "every": 5, "refit": refit}
        tables.append(sc.backtest(sc.read(tmp_path / name), model, **options).to_frame())
    is_early = tables[0].origin <= table.time[origin]
    assert is_early.any() and not is_early.all()
    assert_array_equal(*(frame[VALUE_COLUMNS][is_early] for frame in tables))
    assert (tables[0].unit == tables[1].unit).all()
    if model.name != "climatology":
        assert not np.allclose(*(frame[VALUE_COLUMNS][~is_early] for frame in tables))


@pytest.mark.parametrize("step", ["D", "h"])
def test_backtest_equals_row_by_row_updates(model, step):
    table = with_gaps(make_weather_table(430, step))
    table.loc[404:408, ["temperature", "rain"]] = np.nan
    table.loc[412:413, table.columns[1:]] = np.nan
    observations = sc.read(table)
    backtest_rows = sc.backtest(
        observations, model, horizon=14, train_until=table.time[400], every=1
    ).to_frame()
    fitted = sc.fit(observations.cut(0, 401), model, horizon=14, verify=False)
    for row in range(400, 416):
        fitted = fitted.update(observations.cut(row, row + 1))
        expected = backtest_rows[backtest_rows.origin == table.time[row]][VALUE_COLUMNS]
        assert_allclose(get_forecast_values(fitted.forecast()), expected, rtol=1e-5, atol=2e-3)


def test_save_and_load_preserve_forecasts(model, tmp_path):
    observations = sc.read(with_gaps(make_weather_table(320)))
    fitted = sc.fit(observations.cut(0, 300), model)
    fitted.save(tmp_path / "model")
    loaded = sc.load(tmp_path / "model")
    assert loaded.model == model and loaded.verdict.equals(fitted.verdict)
    assert_array_equal(loaded.forecast().samples(), fitted.forecast().samples())
    assert_array_equal(
        *(get_forecast_values(copy.update(observations).forecast()) for copy in (loaded, fitted))
    )


def test_same_seed_gives_same_forecast(model):
    observations = sc.read(make_weather_table(300))
    first, second = (
        get_forecast_values(sc.forecast(observations, model, verify=False)) for _ in range(2)
    )
    assert_array_equal(first, second)
    if model.name == "lstm":
        assert not np.array_equal(
            first,
            get_forecast_values(sc.forecast(observations, replace(model, seed=1), verify=False)),
        )


def test_forecast_is_equivariant_to_units(model):
    table = with_gaps(make_weather_table(400))
    conversions = {"temperature": (1.8, 32), "wind_speed": (3.6, 0), "rain": (1 / 25.4, 0)}
    converted_table = table.assign(
        **{name: table[name] * factor + shift for name, (factor, shift) in conversions.items()}
    )
    original, converted = (
        sc.forecast(sc.read(rows), model, verify=False).to_frame()
        for rows in (table, converted_table)
    )
    for name, rows in original.groupby("variable"):
        factor, shift = conversions.get(name, (1, 0))
        assert_allclose(
            (converted.loc[rows.index, VALUE_COLUMNS] - shift) / factor,
            rows[VALUE_COLUMNS],
            atol=0.02,
        )


def test_constant_column_is_forecast_as_constant(model):
    table = make_weather_table(200).assign(pressure=1013.2, rain=0.0)
    forecast = sc.forecast(sc.read(table), model).to_frame().set_index("variable")
    assert_allclose(forecast.loc["pressure", VALUE_COLUMNS], 1013.2)
    assert_allclose(forecast.loc["rain", VALUE_COLUMNS], 0)
    assert (forecast.loc["temperature", "q95"] - forecast.loc["temperature", "q5"] > 2).all()


def test_forecasts_when_every_column_is_constant(model):
    table = make_weather_table(60)[["time"]].assign(temperature=4.5)
    assert_allclose(get_forecast_values(sc.forecast(sc.read(table), model)), 4.5)


def test_rejects_short_and_empty_observations(model):
    with pytest.raises(sc.InputError, match=r"\b8\b") as raised:
        sc.forecast(sc.read(make_weather_table(8)), model)
    assert raised.value.kind == "too_short"
    with pytest.raises(sc.InputError) as raised:
        sc.forecast(sc.read(make_weather_table(50)[["time"]].assign(temperature=np.nan)), model)
    assert raised.value.kind == "no_readings"


@pytest.mark.parametrize(
    ("step", "row_count"),
    [("min", 600), ("10min", 500), ("h", 21), ("3h", 200), ("D", 20), ("7D", 150), ("MS", 90)],
)
def test_forecast_is_valid_at_every_step(model, step, row_count):
    table = make_weather_table(row_count + 1, step, start="2011-01-01")
    training = with_gaps(table[:row_count]) if row_count > 30 else table[:row_count]
    forecast = sc.forecast(sc.read(training), model).to_frame()
    assert set(forecast.variable) == set(table.columns[1:])
    assert forecast.time.iloc[0] == table.time.iloc[-1]
    assert np.isfinite(forecast[VALUE_COLUMNS]).all(axis=None)
    non_circular = forecast[forecast.variable != "wind_direction"]
    assert (np.diff(non_circular[QUANTILE_COLUMNS], axis=1) >= 0).all()
    by_name = forecast.set_index("variable")[VALUE_COLUMNS]
    assert (by_name.loc[["rain", "wind_speed", "humidity"]] >= 0).all(axis=None)
    assert (by_name.loc["humidity"] <= 100).all(axis=None)
    assert abs(by_name.loc["temperature", "mean"].iloc[0] - table.temperature.iloc[-1]) < 12
