"""Models that are fitted on a few weeks, and refitted as updates arrive."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import (
    MODELS,
    SMALL_LSTM_SETTINGS,
    VALUE_COLUMNS,
    get_forecast_values,
    make_weather_table,
    simulate_ar1,
    with_gaps,
)

import stationcast as sc
from stationcast.data.flags import Flag
from stationcast.preprocessing.season_prior import estimate_season_prior

LINEAR_HYBRID = sc.Hybrid(lstm=False)


def make_seasonal_table(start, days, amplitude=14, seed=0, step="D"):
    """Return a continental temperature whose anomalies have a standard deviation near 2.8."""
    times = pd.date_range(start, pd.Timestamp(start) + pd.Timedelta(days=days), freq=step)[:-1]
    annual_cycle = np.cos(2 * np.pi * (times.day_of_year.to_numpy() - 200) / 365.25)
    anomaly = simulate_ar1(np.random.default_rng(seed), len(times), 0.7, 2)
    return pd.DataFrame(
        {"time": times, "temperature (°C)": (12 + amplitude * annual_cycle + anomaly).round(1)}
    )


def get_note_kinds(result):
    return [note.kind for note in result.notes]


def get_model_scores(result, model="hybrid"):
    return result.scores().set_index("model").loc[model]


@pytest.mark.parametrize(
    "model", [LINEAR_HYBRID, sc.Arima(), sc.Var()], ids=lambda model: model.name
)
def test_update_adapts_summer_fit_to_autumn(model):
    observations = sc.read(make_seasonal_table("2021-07-01", 140))
    july = sc.fit(observations.cut(0, 31), model)
    november = july.update(observations)
    forecast = november.forecast()
    week = forecast.to_frame()
    assert abs(week["mean"].iloc[-1] - (12 + 14 * np.cos(2 * np.pi * 128 / 365))) < 4
    assert (week.q90 - week.q10).max() < 14
    assert {"refitted", "short_record"} <= set(
        get_note_kinds(forecast)
    ) and "shifted" not in get_note_kinds(forecast)
    assert november.verdict.end.iloc[0] > "2021-11"


def test_update_does_not_refit_without_adapt():
    observations = sc.read(make_seasonal_table("2021-07-01", 140))
    july = sc.fit(observations.cut(0, 60), replace(LINEAR_HYBRID, adapt=False))
    november = july.update(observations)
    assert november.verdict.equals(july.verdict) and "refitted" not in get_note_kinds(
        november.forecast()
    )
    assert november.groups[0].last_training_row == 59


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
@pytest.mark.parametrize(("step", "first_origin", "row_count"), [("D", 20, 75), ("h", 240, 500)])
def test_update_and_backtest_agree_across_refits(model, step, first_origin, row_count, tmp_path):
    table = with_gaps(make_weather_table(row_count, step))[
        ["time", "temperature", "wind_speed", "rain"]
    ]
    observations = sc.read(table)
    result = sc.backtest(
        observations, model, horizon=5, train_until=table.time[first_origin], every=1
    )
    rows = result.to_frame()
    start = first_origin + 1
    fitted = sc.fit(observations.cut(0, start), model, horizon=5, verify=False)
    training_end_rows = set()
    for stop in first_origin + (row_count - first_origin) * np.array([2, 3, 4, 10, 11, 17]) // 20:
        fitted.update(observations.cut(start, stop)).save(tmp_path / "model")
        fitted = sc.load(tmp_path / "model")
        start = stop
        expected = rows[rows.origin == table.time[stop - 1]][VALUE_COLUMNS]
        assert_allclose(get_forecast_values(fitted.forecast()), expected, rtol=1e-5, atol=2e-3)
        training_end_rows.add(fitted.groups[0].last_training_row)
    assert len(training_end_rows) >= 3


def test_refit_ignores_rows_after_origin():
    table = make_weather_table(120)
    changed = table.copy()
    changed.iloc[71:, 1:] = changed.iloc[71:, 1:].to_numpy()[::-1]
    original, altered = (
        sc.backtest(
            sc.read(rows), LINEAR_HYBRID, horizon=3, train_until=table.time[20], every=1
        ).to_frame()
        for rows in (table, changed)
    )
    is_early = original.origin <= table.time[70]
    assert_allclose(original[VALUE_COLUMNS][is_early], altered[VALUE_COLUMNS][is_early], atol=1e-9)
    assert not np.allclose(original[VALUE_COLUMNS][~is_early], altered[VALUE_COLUMNS][~is_early])


@pytest.mark.parametrize("days", [10, 45, 335, 395])
def test_is_calibrated_and_beats_persistence_at_any_record_length(days):
    scores_by_start = []
    for seed, start in enumerate(["2022-01-15", "2022-04-15", "2022-07-15", "2022-10-15"]):
        table = make_seasonal_table(
            pd.Timestamp(start) - pd.Timedelta(days=days), days + 120, seed=seed
        )
        scores_by_start.append(
            get_model_scores(
                sc.backtest(sc.read(table), LINEAR_HYBRID, train_until=table.time[days - 1])
            )
        )
    assert all(scores.skill_persistence > 0 for scores in scores_by_start)
    assert 0.75 < np.mean([scores.pit80 for scores in scores_by_start]) < 0.85


def test_latitude_sets_direction_of_seasonal_trend():
    table = make_seasonal_table("2021-10-05", 14, amplitude=0)
    north, south = (
        sc.forecast(sc.read(table, at=(latitude, 10)), LINEAR_HYBRID, verify=False).to_frame()[
            "mean"
        ]
        for latitude in (48, -48)
    )
    assert north.iloc[-1] < south.iloc[-1] - 1


@pytest.mark.parametrize(("start", "sign"), [("2021-01-05", 1), ("2021-07-05", -1)])
def test_season_prior_infers_hemisphere_from_cold_month(start, sign):
    table = make_seasonal_table(start, 30, amplitude=sign * 14)
    assert sign * estimate_season_prior(sc.read(table)).amplitudes[0] > 7


def test_coverage_recovers_after_sensor_relocation():
    table = make_seasonal_table("2015-01-01", 2000)
    is_moved = table.index >= 1600
    noise = np.random.default_rng(1).normal(2.5, 3, is_moved.sum())
    table.loc[is_moved, "temperature (°C)"] += noise
    models = [LINEAR_HYBRID, replace(LINEAR_HYBRID, adapt=False)]
    rows = sc.backtest(sc.read(table), models, train_until=table.time[1599]).to_frame()
    rows = rows[rows.origin > table.time[1700]]
    coverage = rows.observed.between(rows.q10, rows.q90).groupby(rows.model).mean()
    assert coverage["hybrid-2"] < 0.62 and 0.72 < coverage["hybrid"] < 0.88


def test_quality_control_adapts_to_unseen_season():
    table = make_seasonal_table("2021-06-01", 200)
    table.loc[190, "temperature (°C)"] += 22  # a plausible value in July
    observations = sc.read(table)
    quality_control = (
        sc.fit(observations.cut(0, 60), LINEAR_HYBRID, verify=False).groups[0].quality_control
    )
    flags = quality_control.apply_causal(observations).observations.flags[0, :, 0]
    assert flags[190] == Flag.JUMP and (flags[60:] == Flag.OK).mean() > 0.95


def test_rain_probability_is_positive_after_three_dry_weeks():
    forecast = sc.forecast(
        sc.read(make_weather_table(21).assign(rain=0.0)), LINEAR_HYBRID, verify=False
    )
    assert 0.01 < forecast.events("rain>0").probability.mean() < 0.1


def make_warming_table(years=130):
    times = pd.date_range("1890-01-01", periods=12 * years, freq="MS")
    trend = 0.04 * np.maximum(times.year.to_numpy() - 1970, 0)
    season = -6 * np.cos(2 * np.pi * (times.month.to_numpy() - 1) / 12)
    noise = np.random.default_rng(0).normal(0, 1, len(times))
    return pd.DataFrame({"time": times, "temperature": 10 + trend + season + noise})


def test_climatology_uses_last_thirty_years():
    table = make_warming_table()
    rows = sc.backtest(sc.read(table), "climatology", train_until="1984-12", every=12).to_frame()
    yearly = table.groupby(table.time.dt.year).temperature.mean()
    expected = yearly.rolling(30).mean().shift()[rows.origin.dt.year.unique()]
    assert_allclose(rows.groupby("origin")["mean"].mean(), expected, atol=0.12)


def test_adaptive_climatology_follows_trend():
    rows = sc.backtest(
        sc.read(make_warming_table()), LINEAR_HYBRID, train_until="1984-12"
    ).to_frame()
    long_leads = rows[rows.lead > 6]
    assert abs((long_leads.observed - long_leads["mean"]).mean()) < 0.25


# Networks


def make_network_table(young_days, days=1200):
    """Return three stations: Young is 2 °C warmer than Near, and Far has opposite seasons."""
    near = make_seasonal_table("2018-01-01", days)
    far = make_seasonal_table("2018-01-01", days, amplitude=-10, seed=1)
    young = near.copy()
    young["temperature (°C)"] += np.random.default_rng(2).normal(2, 0.4, days)
    stations = {"Far": far, "Near": near, "Young": young[days - young_days :]}
    return pd.concat([rows.assign(station=name) for name, rows in stations.items()])


def get_last_lead_means(forecast):
    return forecast.to_frame().groupby("station")["mean"].last()


def test_short_record_is_extended_from_most_similar_station():
    forecast = sc.forecast(
        sc.read(make_network_table(20)), sc.Hybrid(**SMALL_LSTM_SETTINGS), horizon=12, verify=False
    )
    means = get_last_lead_means(forecast)
    assert abs(means["Young"] - means["Near"] - 2) < 0.7
    assert any("Young (20 days, from Near)" in note for note in forecast.notes)


def test_coordinates_select_donor_station():
    sites = pd.DataFrame(
        {"station": ["Far", "Near", "Young"], "latitude": [50, 40, 50.1], "longitude": 8}
    )
    fitted = sc.fit(sc.read(make_network_table(20), sites=sites), LINEAR_HYBRID, verify=False)
    assert fitted.groups[0].pipeline.donor_stations == {"Young": "Far"}


def test_dissimilar_station_is_not_a_donor():
    table = make_network_table(20).query("station != 'Near'")
    assert not sc.fit(sc.read(table), LINEAR_HYBRID, verify=False).groups[0].pipeline.donor_stations


@pytest.mark.parametrize("model", [LINEAR_HYBRID, sc.Arima()], ids=lambda model: model.name)
def test_update_and_backtest_agree_on_new_station(model, tmp_path):
    table = make_network_table(40)
    path = tmp_path / "model"
    days = table.time.unique()
    sc.fit(sc.read(table[table.time <= days[1150]]), model, verify=False).save(path)
    for first_day, last_day in ((1151, 1164), (1165, 1180), (1181, 1190)):
        fitted = sc.load(path).update(
            sc.read(table[table.time.between(days[first_day], days[last_day])])
        )
        fitted.save(path)
        if last_day == 1164:
            assert fitted.stations == ("Far", "Near") and "waiting" in get_note_kinds(
                fitted.forecast()
            )
    result = sc.backtest(sc.read(table), model, train_until=days[1150], every=1)
    rows = result.to_frame()
    assert not result.failures and rows[rows.station == "Young"].origin.min() == days[1169]
    expected = rows[rows.origin == days[1190]][VALUE_COLUMNS]
    assert_allclose(get_forecast_values(sc.load(path).forecast()), expected, atol=2e-3)


def test_pending_station_is_fitted_after_update():
    table = make_network_table(40)
    cutoff_time = table.time.unique()[1164]
    fitted = sc.fit(sc.read(table[table.time <= cutoff_time]), LINEAR_HYBRID, verify=False)
    updated = fitted.update(sc.read(table[table.time > cutoff_time]))
    assert list(fitted.failures) == ["Young"] and not updated.failures
    assert updated.groups[-1].first_observation_rows.tolist() == [1160]


def test_explicit_station_selection_rejects_new_stations():
    table = make_network_table(40)
    fitted = sc.fit(sc.read(table[:2350]), LINEAR_HYBRID, stations=["Far", "Near"], verify=False)
    assert fitted.update(sc.read(table)).stations == ("Far", "Near")


def test_concurrent_saves_merge_across_refit(tmp_path):
    observations = sc.read(make_seasonal_table("2021-07-01", 80))
    path = tmp_path / "model"
    sc.fit(observations.cut(0, 30), LINEAR_HYBRID, verify=False).save(path)
    expected = sc.load(path).update(observations)
    local = sc.load(path)
    sc.load(path).update(observations.cut(0, 78)).save(path)
    local.update(observations.cut(78, 80)).save(path)
    assert_array_equal(
        get_forecast_values(sc.load(path).forecast()), get_forecast_values(expected.forecast())
    )
