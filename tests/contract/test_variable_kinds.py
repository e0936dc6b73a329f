"""Every model's forecasts respect the constraints of each kind of variable."""

import numpy as np
import pytest
from synthetic_data import MODELS, QUANTILE_COLUMNS, VALUE_COLUMNS, make_weather_table, simulate_ar1

import stationcast as sc

pytestmark = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)


def test_rain_has_correct_probability_and_mean(model):
    generator = np.random.default_rng(0)
    table = make_weather_table(1500)
    table["rain"] = (
        (generator.random(1500) < 0.15) * (0.2 + generator.exponential(6, 1500))
    ).round(1)
    rows = sc.backtest(sc.read(table), model, variables="rain").to_frame(details=True)
    assert rows.chance.mean() == pytest.approx(0.15, abs=0.03)
    assert rows["mean"].mean() == pytest.approx(table.rain.mean(), rel=0.25)
    assert (rows.q50 == 0).all() and (rows.q95 > 2).mean() > 0.9


def test_direction_wraps_around_north(model):
    result = sc.backtest(sc.read(make_weather_table(600)), model, variables="wind_direction")
    rows = result.to_frame()
    scores = result.scores().iloc[0]
    assert rows[VALUE_COLUMNS].stack().between(0, 360).all()
    assert np.abs((rows["mean"] + 180) % 360 - 180).mean() < 30
    assert scores.mae < 40 and scores.cover80 == pytest.approx(0.8, abs=0.1)


def test_minimum_never_exceeds_maximum(model):
    table = make_weather_table(400)[["time", "temperature"]].rename(columns={"temperature": "tmin"})
    table["tmax"] = table.tmin + np.random.default_rng(0).exponential(0.05, 400)
    rows = sc.backtest(sc.read(table), model).to_frame().set_index("variable")[VALUE_COLUMNS]
    assert (rows.loc["tmin"].to_numpy() <= rows.loc["tmax"].to_numpy()).all()


def test_radiation_is_zero_at_night(model):
    table = make_weather_table(24 * 40, "h")
    clear_sky_fraction = np.maximum(np.cos((table.time.dt.hour - 12) * np.pi / 12) - 0.1, 0)
    table["radiation"] = (
        800
        * clear_sky_fraction
        / (1 + np.exp(simulate_ar1(np.random.default_rng(0), 960, 0.8, 0.5)))
    )
    rows = sc.forecast(sc.read(table), model, variables="radiation", verify=False).to_frame()
    hour = rows.time.dt.hour
    assert (rows[~hour.between(7, 17)][VALUE_COLUMNS] == 0).all(axis=None)
    assert rows[hour == 12]["q50"].between(100, 720).all()
    assert (rows[QUANTILE_COLUMNS] >= 0).all(axis=None)


def test_stale_variable_has_wide_intervals_and_note(model):
    table = make_weather_table(2500, "h")[["time", "pressure"]]
    table["temperature"] = 20 + simulate_ar1(np.random.default_rng(1), 2500, 0.97, 0.5)
    truncated = table.assign(temperature=table.temperature[:-400])
    forecast = sc.forecast(sc.read(truncated), model, variables="temperature", verify=False)
    first_lead = forecast.to_frame().iloc[0]
    assert first_lead.q90 - first_lead.q10 > 0.75 * 2.56 * table.temperature.std()
    assert forecast.notes[0].kind == "old_reading" and "16 days" in forecast.notes[0]
