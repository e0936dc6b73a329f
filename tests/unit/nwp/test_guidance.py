"""Forecasts guided by NWP runs from files: skill, causality, matching and saved models."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import (
    SMALL_LSTM_SETTINGS,
    VALUE_COLUMNS,
    get_forecast_values,
    make_weather_table,
    with_gaps,
)

import stationcast as sc
from stationcast.data.header_parser import parse_header
from stationcast.nwp.variable_matching import find_matching_column
from stationcast.utils.errors import AmbiguousInputError, MismatchError, UnknownNameError

MODEL = sc.Hybrid(lstm=False)
OPTIONS = {"horizon": 3, "variables": "temperature"}
OPEN_METEO_HEADER = "latitude,longitude,elevation,utc_offset_seconds,timezone\n1,2,3,{},X\n\n"


def make_biased_runs(table, leads=(1, 2), issued_at="0h"):
    """Return runs with an offset, a scale error and slight noise."""
    generator = np.random.default_rng(1)
    step = table.time.diff().min()
    return pd.concat(
        pd.DataFrame(
            {
                "issued": table.time - lead * step + pd.Timedelta(issued_at),
                "time": table.time,
                "t2m": 3 + 0.8 * table.temperature + generator.normal(0, 0.3, len(table)),
            }
        )
        for lead in leads
    )


def run_backtest(table, guidance, **options):
    return sc.backtest(sc.read(table), MODEL, guidance=guidance, **OPTIONS | {"every": 1} | options)


@pytest.fixture(scope="module")
def table():
    return make_weather_table(900)


def test_corrects_guidance_and_falls_back_without_it(table):
    guidance = make_biased_runs(table, issued_at="18h")
    guided = run_backtest(table, guidance[guidance.issued < "2023-05-01"])
    unguided = run_backtest(table, None)
    rows, unguided_rows = guided.to_frame(), unguided.to_frame()
    is_guided = (rows.lead < 3) & (rows.time < "2023-05-02")
    assert np.sqrt(((rows["mean"] - rows.observed)[is_guided] ** 2).mean()) < 0.42
    assert rows.observed.between(rows.q10, rows.q90)[is_guided].mean() == pytest.approx(
        0.8, abs=0.08
    )
    is_past_guidance = (rows.lead == 3) & (rows.time < "2023-05-02")
    errors = [
        (frame["mean"] - frame.observed)[is_past_guidance].abs().mean()
        for frame in (rows, unguided_rows)
    ]
    assert errors[0] < 0.85 * errors[1]
    lacks_guidance = rows.origin > "2023-05-02"
    assert_allclose(
        rows[lacks_guidance][VALUE_COLUMNS], unguided_rows[lacks_guidance][VALUE_COLUMNS], atol=0.15
    )


@pytest.mark.parametrize(("step", "delay"), [("D", "24h"), ("h", "1min")])
def test_ignores_run_issued_after_origin(step, delay):
    table = make_weather_table(900, step)
    valid_runs = make_biased_runs(table, leads=[2])
    oracle = make_biased_runs(table, leads=[1], issued_at=delay).assign(t2m=table.temperature)
    first, second = (
        run_backtest(table, source, horizon=1).to_frame()
        for source in (
            pd.concat([valid_runs, oracle]),
            pd.concat(
                [
                    valid_runs,
                    oracle.assign(t2m=lambda frame: frame.t2m.where(frame.index < 800, 50)),
                ]
            ),
        )
    )
    is_early = first.origin < table.time[800]
    assert_array_equal(first[is_early][VALUE_COLUMNS], second[is_early][VALUE_COLUMNS])
    assert (first["mean"] - first.observed).std() > 0.25


def test_fits_single_season_observations():
    table = make_weather_table(1700).query("time.dt.month in [6, 7, 8]")
    scores = run_backtest(table, make_biased_runs(table), train_until="2023-12-31").scores("lead")
    assert scores.rmse[0] < 0.45 and scores.skill_climatology[6] > -0.05


def test_updates_with_new_runs_match_backtest(table):
    guidance = make_biased_runs(table)
    observations = sc.read(table)
    expected = run_backtest(table, guidance, train_until=table.time[800]).to_frame()
    fitted = sc.fit(
        observations.cut(0, 801),
        MODEL,
        guidance=guidance[guidance.issued <= table.time[800]],
        verify=False,
        **OPTIONS,
    )
    for row in (801, 802):
        fitted = fitted.update(
            observations.cut(row, row + 1), guidance=guidance[guidance.issued == table.time[row]]
        )
        assert_allclose(
            get_forecast_values(fitted.forecast()),
            expected[expected.origin == table.time[row]][VALUE_COLUMNS],
            atol=1e-3,
        )


def test_uses_live_open_meteo_file_without_past_runs(tmp_path):
    table = make_weather_table(624, "h")
    future_rows = table[600:].assign(temperature=table.temperature + 4)
    live_run = pd.DataFrame(
        {
            "time": future_rows.time + pd.Timedelta("2h"),
            "temperature_2m (°F)": future_rows.temperature * 1.8 + 32,
        }
    )
    (tmp_path / "g.csv").write_text(
        OPEN_METEO_HEADER.format(7200)
        + live_run.to_csv(index=False)
        + "\ntime,rain_sum (mm)\n2021-01-26,3\n"
    )
    observations = sc.read(table[:600], timezone="UTC")
    guided, unguided = (
        sc.forecast(observations, MODEL, variables="temperature", guidance=source)
        for source in (tmp_path / "g.csv", None)
    )
    errors = [
        np.abs(forecast.mean.ravel() - future_rows.temperature)[6:].mean()
        for forecast in (guided, unguided)
    ]
    assert errors[0] < 0.6 * errors[1] and "general weights" in " ".join(guided.notes)
    with pytest.raises(MismatchError, match="issued"):
        sc.backtest(observations, MODEL, guidance=tmp_path / "g.csv")


def test_derives_daily_extremes_from_hourly_runs():
    table = make_weather_table(400)[["time", "temperature"]].rename(columns={"temperature": "tmin"})
    hours = pd.date_range("2022-02-05", periods=72, freq="h")
    live_run = pd.DataFrame(
        {"time": hours, "temperature_2m (°C)": np.where(hours.hour == 5, -3.0, 9)}
    )
    guided, unguided = (
        sc.forecast(sc.read(table), MODEL, horizon=4, guidance=source).mean.ravel()
        for source in (live_run, None)
    )
    assert (guided[:3] < unguided[:3] - 1).all() and guided[2] < guided[3] < unguided[3]


def test_rejects_guidance_for_other_stations(table):
    with pytest.raises(MismatchError, match="Elsewhere"):
        run_backtest(
            table.assign(station="Here"), make_biased_runs(table).assign(station="Elsewhere")
        )


def test_gives_no_weight_to_unskilful_guidance(table):
    noise = np.random.default_rng(2).normal(8, 3, len(table) + 1)
    times = pd.date_range(table.time[0], periods=len(noise))
    noise_runs = pd.DataFrame(
        {"issued": times - pd.Timedelta("1D"), "time": times, "temp (°C)": noise}
    )
    noise_runs.loc[len(table), "temp (°C)"] = 12
    guided, unguided = (
        sc.forecast(sc.read(table), MODEL, guidance=source, verify=False, **OPTIONS)
        for source in (noise_runs, None)
    )
    assert_allclose(guided.mean, unguided.mean, atol=0.4)
    assert "general weights" not in " ".join(guided.notes)


# Several weather models


def make_noisy_runs(table, noise_std, seed, name="temperature (°C)", leads=(1, 2, 3)):
    generator = np.random.default_rng(seed)
    step = table.time.diff().min()
    return pd.concat(
        pd.DataFrame(
            {
                "issued": table.time - lead * step,
                "time": table.time,
                name: table.temperature + generator.normal(0, noise_std, len(table)),
            }
        )
        for lead in leads
    )


def get_rmse(result):
    return result.scores().rmse[0]


def to_files(good, poor):
    return [good, poor]


def to_source_column(good, poor):
    return pd.concat([good.assign(source="A"), poor.assign(source="B")])


def to_named_columns(good, poor):
    names = {"temperature (°C)": "ours temperature (°C)"}
    return good.rename(columns=names).assign(
        **{"theirs temperature (°C)": poor["temperature (°C)"].to_numpy()}
    )


@pytest.mark.parametrize("combine_runs", [to_files, to_source_column, to_named_columns])
def test_weights_models_by_skill(table, combine_runs):
    equal_skill = run_backtest(
        table, combine_runs(make_noisy_runs(table, 0.6, 1), make_noisy_runs(table, 0.6, 2))
    )
    unequal_skill = run_backtest(
        table, combine_runs(make_noisy_runs(table, 0.4, 1), make_noisy_runs(table, 4, 2))
    )
    assert get_rmse(equal_skill) < 0.47 and get_rmse(unequal_skill) < 0.46


def test_summary_reports_model_weight_and_bias(table):
    warm = make_noisy_runs(table, 2, 2).assign(source="warm")
    warm["temperature (°C)"] += 3 * warm.time.dt.month.isin([6, 7, 8])
    guidance = pd.concat([make_noisy_runs(table, 0.5, 1).assign(source="good"), warm])
    tables = sc.fit(sc.read(table), MODEL, guidance=guidance, verify=False, **OPTIONS).summary()
    assert tables["Weather models"].set_index("model").weight["good"] > 0.9
    seasons = tables["Their bias by season"].set_index("model").loc["warm"]
    assert_allclose(seasons[["Dec to Feb", "Jun to Aug"]].astype(float), [0, 3], atol=0.4)


def test_handles_model_that_replaces_another(table):
    old = make_noisy_runs(table, 0.5, 1).query("time < '2023-02-01'").assign(source="old")
    new = make_noisy_runs(table, 0.5, 2).query("time >= '2023-01-20'").assign(source="new")
    assert get_rmse(run_backtest(table, pd.concat([old, new]))) < 0.65


def compute_interval_widths(forecast):
    return np.diff(forecast.quantiles([0.1, 0.9])).ravel()


def run_live_forecast(table, guidance, **options):
    options = {"horizon": 3, "variables": "temperature", "verify": False} | options
    return sc.forecast(sc.read(table), MODEL, guidance=guidance, **options)


def test_intervals_widen_with_run_age_and_spread(table):
    past = table[:-3]
    run = table[-3:][["time"]].assign(**{"temperature (°C)": 19.0})
    fresh, old = (
        run_live_forecast(past, run.assign(issued=past.time.iloc[-age])) for age in (1, 6)
    )
    assert (
        compute_interval_widths(old) > compute_interval_widths(fresh)
    ).all() and compute_interval_widths(old).sum() > 1.2 * compute_interval_widths(fresh).sum()

    def make_two_models(half_spread):
        return pd.concat(
            run.assign(source=sign, **{"temperature (°C)": 19.0 + sign * half_spread})
            for sign in (-1, 1)
        )

    def make_members(half_spread):
        return run.assign(
            **{
                f"temperature_member{sign + 2:02} (°C)": 19.0 + sign * half_spread
                for sign in (-1, 1)
            }
        )

    for make_guidance in (make_two_models, make_members):
        assert (
            compute_interval_widths(run_live_forecast(past, make_guidance(3)))
            > 1.3 * compute_interval_widths(run_live_forecast(past, make_guidance(0.2)))
        ).all()


def test_adds_latency_to_initialization_time():
    table = make_weather_table(500, "h")
    guidance = make_noisy_runs(table, 0.1, 1, leads=[3])
    issued, started = (
        run_backtest(table, guidance.rename(columns={"issued": name}), horizon=1)
        for name in ("issued", "init")
    )
    assert get_rmse(issued) < 0.3 and get_rmse(started) > 1


# With no past runs


@pytest.mark.parametrize(("step", "row_count"), [("D", 400), ("h", 600), ("10min", 3000)])
def test_follows_perfect_run_without_past_runs(step, row_count):
    table = make_weather_table(row_count + 6, step)
    run = table[row_count:][["time", "temperature"]]
    forecast = run_live_forecast(table[:row_count], run, horizon=6)
    assert np.abs(forecast.mean.ravel() - run.temperature).mean() < 0.45


def test_interpolates_hourly_runs_to_minutes():
    hours = make_weather_table(700, "h").set_index("time").temperature
    table = hours.resample("10min").interpolate().round(2).reset_index()
    guidance = pd.concat(
        pd.DataFrame({"issued": day, "time": run.index, "t2m": run + 1.5})
        for day in hours.index[::24]
        if len(run := hours[day : day + pd.Timedelta("30h")])
    )
    scores = run_backtest(table, guidance, horizon=18, every=25).scores().set_index("model")
    assert scores.mae["hybrid"] < 0.15 and scores.mae["guidance"] == pytest.approx(1.5, abs=0.02)


@pytest.mark.parametrize("with_past", [False, True])
def test_preserves_extreme_forecast_rain(table, with_past):
    rain = table.rain * np.random.default_rng(0).lognormal(0, 0.5, len(table))
    guidance = pd.DataFrame(
        {"issued": table.time - pd.Timedelta("1D"), "time": table.time, "rain (mm)": rain}
    )
    guidance.loc[len(table) - 1, "rain (mm)"] = 250
    forecast = run_live_forecast(
        table[:-1], guidance if with_past else guidance[-1:], horizon=1, variables="rain"
    )
    assert forecast.mean.item() > 90


def test_keeps_station_pressure_level():
    table = make_weather_table(400, "h")
    run = table[-12:][["time"]].assign(**{"pressure_msl (hPa)": table.pressure[-12:]})
    elevated_rows = table[:-12].assign(pressure=table.pressure - 120)
    forecast = run_live_forecast(elevated_rows, run, horizon=12, variables="pressure")
    assert np.abs(forecast.mean.ravel() - (table.pressure[-12:] - 120)).max() < 1.5


def test_uses_other_columns_as_predictors(table):
    cloud = np.random.default_rng(3).uniform(0, 100, len(table))
    observations = table.assign(radiation=250 - 2 * cloud + table.temperature)
    guidance = pd.DataFrame(
        {"issued": table.time - pd.Timedelta("1D"), "time": table.time, "cloud (%)": cloud}
    )
    scores = run_backtest(observations, guidance, horizon=1, variables="radiation").scores()
    assert scores.skill_record[0] > 0.7


@pytest.mark.parametrize(
    ("variable", "columns", "expected"),
    [
        ("temp (°C)", "apparent_temperature temperature_80m temperature_2m", "temperature_2m"),
        ("temp (°C)", "soil_temperature_0cm temperature_850hPa", None),
        (
            "solar (W/m²)",
            "direct_radiation diffuse_radiation shortwave_radiation",
            "shortwave_radiation",
        ),
        ("rain (mm)", "snowfall rain showers precipitation", "precipitation"),
        ("wind (m/s)", "wind_speed_80m wind_gusts_10m wind_speed_10m", "wind_speed_10m"),
        ("wind 100 m (m/s)", "wind_speed_10m wind_speed_120m", "wind_speed_120m"),
        ("cloud (%)", "cloud_cover_low cloud_cover", "cloud_cover"),
        ("tmin (°C)", "temperature_2m_max temperature_2m_min", "temperature_2m_min"),
    ],
)
def test_finds_matching_column(variable, columns, expected):
    actual = find_matching_column(
        parse_header(variable), list(map(parse_header, columns.split())), "", {}
    )
    assert (actual and actual.name) == expected


def test_match_option_selects_column(table):
    run = table[-3:][["time"]].assign(temperature_2m=17.0, temperature_80m=22.0)
    assert_allclose(run_live_forecast(table[:-3], run).mean, 17, atol=0.6)
    matched = run_live_forecast(table[:-3], run, match={"Temperature": "temperature_80m"})
    assert_allclose(matched.mean, 22, atol=0.6)
    assert "temperature from temperature_80m" in " ".join(matched.notes)
    with pytest.raises(UnknownNameError, match="t9"):
        run_live_forecast(table[:-3], run, match={"temperature": "t9"})


@pytest.mark.parametrize(("factor", "shift"), [(1.8, 32), (1, 273.15), (0, 0)])
def test_converts_or_discards_impossible_run(factor, shift):
    table = make_weather_table(624, "h", start="2021-07-01")
    run = table[600:][["time"]].assign(t2m=table.temperature[600:])
    actual = run_live_forecast(table[:600], run.assign(t2m=run.t2m * factor + shift), horizon=24)
    assert_allclose(
        actual.mean,
        run_live_forecast(table[:600], run if factor else None, horizon=24).mean,
        atol=0.01,
    )


def test_utc_guidance_requires_station_timezone(table):
    guidance = make_noisy_runs(table, 0.05, 1, leads=[1])
    guidance["issued"] = (guidance.time - pd.Timedelta("4h")).dt.strftime("%Y-%m-%dT%H:%MZ")
    with pytest.raises(AmbiguousInputError):
        run_backtest(table, guidance)
    east, west = (
        sc.backtest(
            sc.read(table, timezone=zone), MODEL, guidance=guidance, **OPTIONS | {"horizon": 1}
        )
        for zone in ("Australia/Sydney", "America/Chicago")
    )
    assert get_rmse(west) < 0.2 and get_rmse(east) > 1


# The contract


@pytest.fixture(scope="module", params=["D", "h"])
def guided_case(request):
    table = with_gaps(make_weather_table(560, request.param))
    truth = make_weather_table(560, request.param)
    run_tables = [
        make_noisy_runs(truth, 0.5 * index, index).assign(source=f"m{index}") for index in (1, 2)
    ]
    guidance = pd.concat(run_tables).assign(
        **{"rain (mm)": lambda rows: truth.rain[rows.index].to_numpy()}
    )
    return table, guidance, {"horizon": 4, "variables": ["temperature", "rain", "humidity"]}


def test_guided_forecast_ignores_data_after_origin(guided_case):
    table, guidance, options = guided_case
    last_origin = table.time[520]
    options = options | {"train_until": table.time[500], "every": 2}
    altered_table = table.copy()
    altered_guidance = guidance.copy()
    altered_table.loc[521:, "temperature"] += 6
    altered_guidance.loc[
        (altered_guidance.issued > last_origin).to_numpy(), "temperature (°C)"
    ] -= 5
    original, altered = (
        sc.backtest(
            sc.read(rows), sc.Hybrid(**SMALL_LSTM_SETTINGS), guidance=run_table, **options
        ).to_frame()
        for rows, run_table in ((table, guidance), (altered_table, altered_guidance))
    )
    is_early = original.origin <= last_origin
    assert_array_equal(original[is_early][VALUE_COLUMNS], altered[is_early][VALUE_COLUMNS])
    assert not np.allclose(
        original[~is_early][VALUE_COLUMNS], altered[~is_early][VALUE_COLUMNS], atol=1
    )


@pytest.mark.parametrize("first_run_row", [0, 470])
def test_saved_guided_model_matches_backtest(guided_case, first_run_row, tmp_path):
    table, guidance, options = guided_case
    guidance = guidance[guidance.issued >= table.time[first_run_row]]
    observations = sc.read(table)
    model = sc.Hybrid(**SMALL_LSTM_SETTINGS)
    backtest_table = sc.backtest(
        observations, model, guidance=guidance, train_until=table.time[500], every=1, **options
    )
    backtest_table = backtest_table.to_frame()
    fitted = sc.fit(
        observations.cut(0, 501),
        model,
        guidance=guidance[guidance.issued <= table.time[500]],
        verify=False,
        **options,
    )
    for previous_row, row in pairwise([500, 501, 502, 509, 550]):
        new_runs = guidance[guidance.issued.between(table.time[previous_row + 1], table.time[row])]
        if row == 502:  # rows and runs may arrive in separate updates
            fitted = fitted.update(observations.cut(row, row + 1)).update(guidance=new_runs)
        else:
            fitted = fitted.update(observations.cut(previous_row + 1, row + 1), guidance=new_runs)
        fitted.save(tmp_path / "m")
        fitted = sc.load(tmp_path / "m")
        expected = backtest_table[backtest_table.origin == table.time[row]][VALUE_COLUMNS]
        assert_allclose(get_forecast_values(fitted.forecast()), expected, rtol=1e-4, atol=5e-3)


def test_unguided_model_learns_from_archive_in_update(table):
    fitted = sc.fit(sc.read(table[:-3]), MODEL, **OPTIONS).update(
        guidance=make_biased_runs(table, leads=(1, 2, 3))
    )
    assert np.abs(fitted.forecast().mean.ravel() - table.temperature[-3:]).max() < 1
    assert fitted.verdict.skill_record[0] > 0.6
