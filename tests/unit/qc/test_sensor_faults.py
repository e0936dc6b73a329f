"""Faults of sensors and consoles are repaired, and real extremes are kept."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import compute_diurnal_cycle, make_weather_table, simulate_ar1

import stationcast as sc


@pytest.fixture
def july_table():
    return make_weather_table(24 * 30, "h", start="2021-07-01")


def get_checked_values(table, name, **options):
    rows = sc.clean(sc.read(table, **options), fill="none").to_frame()
    return rows.query("variable == @name").value.to_numpy()


def forecast_means(table, name, **options):
    return sc.forecast(sc.read(table, **options), "arima", variables=name).mean.ravel()


@pytest.mark.parametrize(
    "rows", [slice(300, 300), slice(300, 400), slice(719, None), slice(708, None)], ids=str
)
@pytest.mark.parametrize("columns", [["temperature"], ["pressure"], ["humidity"], None], ids=str)
def test_treats_gap_zeros_as_missing(july_table, rows, columns):
    columns = columns or list(july_table.columns[1:])
    zeros, gaps = july_table.copy(), july_table.copy()
    zeros.loc[rows, columns], gaps.loc[rows, columns] = 0, np.nan
    for name in columns:
        actual = pd.Series(get_checked_values(zeros, name)).reindex(july_table.index)
        assert_allclose(actual, gaps[name])


@pytest.mark.parametrize("step", ["10min", "h", "D"])
def test_keeps_real_zero(step):
    table = make_weather_table(1000, step)[["time", "temperature"]]
    table["temperature"] = (table.temperature - table.temperature.median()).round()
    table = table.rename(columns={"temperature": "air (°C)"})
    assert_allclose(get_checked_values(table, "air (°C)"), table["air (°C)"])


CHANGES = {
    "°F": ("temperature", lambda values: values * 1.8 + 32),
    "K": ("temperature", lambda values: values + 273.15),
    "tenths": ("temperature", lambda values: values * 10),
    "inHg": ("pressure", lambda values: values / 33.8639),
    "mmHg": ("pressure", lambda values: values / 1.33322),
    "kPa": ("pressure", lambda values: values / 10),
    "fraction": ("humidity", lambda values: values / 100),
}


@pytest.mark.parametrize("rows", [slice(400, None), slice(716, None), slice(200, 300)], ids=str)
@pytest.mark.parametrize("change", CHANGES)
def test_converts_unit_change(july_table, change, rows):
    name, convert = CHANGES[change]
    changed = july_table.copy()
    changed.loc[rows, name] = convert(changed.loc[rows, name])
    assert_allclose(get_checked_values(changed, name), july_table[name], atol=0.02)


def test_converts_change_from_fahrenheit_to_celsius():
    table = make_weather_table(700, "h", start="2021-07-01")[["time", "temperature"]]
    stated = table.rename(columns={"temperature": "air (°F)"})
    stated.loc[:399, "air (°F)"] = table.temperature * 1.8 + 32
    assert_allclose(get_checked_values(stated, "air (°F)"), table.temperature * 1.8 + 32, atol=0.02)


@pytest.mark.parametrize(
    ("header", "change"),
    [
        ("temp (°C)", "°F"),
        ("temp (°C)", "K"),
        ("pressure (hPa)", "inHg"),
        ("humidity (%)", "fraction"),
    ],
)
def test_converts_values_that_contradict_stated_unit(july_table, header, change):
    name, convert = CHANGES[change]
    table = july_table.assign(**{name: convert(july_table[name])}).rename(columns={name: header})
    assert_allclose(get_checked_values(table, header), july_table[name], atol=0.02)


def test_keeps_chinook():
    table = make_weather_table(900, "h")[["time"]]
    table["air (°C)"] = simulate_ar1(np.random.default_rng(0), 900, 0.9, 0.5).round(1) - 19
    table.loc[400:, "air (°C)"] += 22
    assert_allclose(get_checked_values(table, "air (°C)")[402:], table["air (°C)"][402:])


def make_harsh_winter():
    times = pd.date_range("2022-01-01", periods=24 * 30, freq="h")
    air = (
        -6
        + compute_diurnal_cycle(times)
        + simulate_ar1(np.random.default_rng(0), len(times), 0.99, 0.7)
    )
    return pd.DataFrame({"time": times, "temperature": air.round(1)})


def test_asks_for_ambiguous_unit_only_when_needed():
    table = make_harsh_winter()
    table["temperature"] = table.temperature * 1.8 + 32
    result = sc.forecast(sc.read(table), "arima")
    for call in (lambda: result.events("any(temperature<0)"), lambda: result.in_units("metric")):
        with pytest.raises(sc.InputError, match=r"°C.*°F") as error:
            call()
        assert error.value.kind == "ambiguous"


@pytest.mark.parametrize("evidence", ["dew point", "location", "other column"])
@pytest.mark.parametrize("unit", ["°C", "°F"])
def test_infers_unit_from_other_columns_and_location(evidence, unit):
    table, options = make_harsh_winter(), {}
    air = table.temperature.copy()
    if evidence == "dew point":
        dew = air - 8
        table = table.assign(
            dew_point=dew, humidity=100 * np.exp(17.6 * (dew / (243 + dew) - air / (243 + air)))
        )
    elif evidence == "location":
        options = {"at": (60, -110)}
    else:
        table[f"soil temperature ({unit})"] = air / 3
    if unit == "°F":
        columns = table.filter(regex="temperature|dew").columns
        table[columns] = table[columns] * 1.8 + 32
    assert sc.read(table, **options).variables[0].unit == unit


def test_infers_unit_of_pressure_near_750_from_elevation(july_table):
    july_table["pressure"] -= 258
    assert sc.read(july_table).variables[1].candidate_units == ("mmHg", "hPa")
    assert sc.read(july_table, at=(55.7, 37.6, 150)).variables[1].unit == "mmHg"
    assert sc.read(july_table, at=(4.6, -74.1, 2550)).variables[1].unit == "hPa"


@pytest.mark.parametrize(
    ("step", "count", "name", "shift", "rows"),
    [
        ("h", 2000, "pressure", -40, 6),
        ("h", 2000, "pressure", 25, 300),
        ("D", 1200, "pressure", -40, 10),
    ],
)
@pytest.mark.parametrize("is_update", [False, True])
def test_follows_barometer_reset(step, count, name, shift, rows, is_update):
    table = make_weather_table(count, step, start="2020-03-01")
    if step == "h":
        table[name] = 1013 + simulate_ar1(np.random.default_rng(0), count, 0.97, 0.4).round(1)
    shifted = table.assign(**{name: table[name] + shift * (table.index >= count - rows)})
    if is_update:
        fitted = sc.fit(sc.read(table[: count - rows]), "arima", variables=name, verify=False)
        actual = fitted.update(sc.read(shifted[count - rows :])).forecast().mean.ravel()
    else:
        actual = forecast_means(shifted, name)
    assert_allclose(actual, forecast_means(table, name) + shift, atol=abs(shift) / 4)


def test_keeps_record_heat_between_mild_days():
    table = make_weather_table(2000, "D", start="2015-01-01")[["time", "temperature"]]
    table["temperature"] += 5 + np.random.default_rng(0).normal(0, 2.5, 2000)
    table.loc[1290, "temperature"] = 45.8
    assert (
        get_checked_values(table.rename(columns={"temperature": "tmax (°C)"}), "tmax (°C)")[1290]
        == 45.8
    )


@pytest.mark.parametrize("row_count", [500, 504, 508, 720])
def test_keeps_cyclone_at_every_stage(july_table, row_count):
    july_table["pressure"] = 1010 + simulate_ar1(np.random.default_rng(1), 720, 0.97, 0.3).round(1)
    july_table.loc[496:510, "pressure"] -= [2, 5, 9, 16, 28, 52, 78, 55, 30, 18, 11, 6, 4, 2, 1]
    assert_allclose(
        get_checked_values(july_table[:row_count], "pressure"), july_table.pressure[:row_count]
    )


def test_keeps_jump_shared_with_other_stations():
    base = make_weather_table(1500, "h")[["time", "temperature"]]
    noise = np.random.default_rng(0).normal(0, 0.3, (3, 1500)).round(1)
    tables = [
        base.assign(station=name, temperature=base.temperature + station_noise)
        for name, station_noise in zip("ABC", noise)
    ]
    tables[0].loc[[500, 900], "temperature"] += 18
    tables[1].loc[900, "temperature"] += 16
    actual = get_checked_values(pd.concat(tables), "temperature")
    assert np.isnan(actual[500]) and actual[900] == tables[0].temperature[900]


def test_imputed_values_respect_limits(july_table):
    july_table["humidity"] = np.minimum(july_table.humidity + 18, 100)
    july_table["dew_point"] = july_table.temperature - (100 - july_table.humidity) / 5
    july_table.loc[::7, ["humidity", "dew_point", "wind_speed"]] = 150, np.nan, -5
    filled = (
        sc.clean(sc.read(july_table))
        .to_frame()
        .pivot(index="time", columns="variable", values="value")
    )
    assert filled.humidity.max() <= 100 and filled.wind_speed.min() >= 0
    assert (filled.dew_point - filled.temperature).max() < 1e-6


def test_clears_direction_in_calms(july_table):
    july_table["wind_direction"] = (july_table.wind_direction + 180) % 360
    calm = july_table.time.dt.hour < 12
    july_table.loc[calm, ["wind_speed", "wind_direction"]] = 0
    cleaned = sc.clean(sc.read(july_table)).to_frame().query("variable == 'wind_direction'")
    assert (cleaned.value.isna().to_numpy() == calm).all()
    assert_allclose(forecast_means(july_table, "wind_direction"), 180, atol=45)


@pytest.mark.parametrize("fill", ["auto", "interpolate", "regress", "linear"])
@pytest.mark.parametrize("rows", [[0], [9], [3, 4], [0, 30]], ids=str)
def test_cleans_column_with_one_or_two_readings(rows, fill):
    table = make_weather_table(31)
    sparse = ["pressure", "rain", "wind_direction"]
    table[sparse] = table[sparse].loc[rows]
    cleaned = sc.clean(sc.read(table), fill=fill).to_frame().query("variable == 'pressure'")
    assert_allclose(cleaned.value.iloc[rows], table.pressure[rows])


def test_follows_barometer_reset_within_resampled_step():
    table = make_weather_table(6000, "10min")[["time"]]
    table["pressure"] = 990 + simulate_ar1(np.random.default_rng(0), 6000, 0.998, 0.1)
    shifted = table.assign(pressure=table.pressure + 30 * (table.index >= 5403))
    actual, expected = (
        forecast_means(source, "pressure", step="1h") for source in (shifted, table)
    )
    assert_allclose(actual, expected + 30, atol=1.5)


def test_recovery_from_spike_is_not_unit_change():
    table = make_weather_table(900, start="2019-01-01")[["time"]]
    table["tmin (°C)"] = 16 + simulate_ar1(np.random.default_rng(0), 900, 0.5, 0.5).round(1)
    table.loc[850:851, "tmin (°C)"] = -3, 18
    assert_allclose(get_checked_values(table, "tmin (°C)")[851:], table["tmin (°C)"][851:])


@pytest.mark.parametrize("file", ["us-cities", "weatherAUS", "beijing", "ireland-2017", "budva"])
def test_converts_no_real_reading(shared_directory, file):
    notes = sc.read(shared_directory / "data" / f"{file}.csv.gz").notes
    assert not [note for note in notes if note.kind == "converted"]


@pytest.mark.parametrize("seed", range(10))
def test_finds_fahrenheit_change_in_continental_daily_data(seed):
    table = make_weather_table(700, start="2020-01-01")[["time"]]
    season = 10 - 12 * np.cos(2 * np.pi * table.time.dt.day_of_year / 365)
    air = (season + simulate_ar1(np.random.default_rng(seed), 700, 0.6, 3.5)).round(1)
    table["air (°C)"] = air.where(table.index < 440 + 25 * seed, air * 1.8 + 32)
    try:
        assert_allclose(get_checked_values(table, "air (°C)"), air, atol=0.01)
    except sc.InputError as error:  # in winter, the step alone is within the reach of weather
        assert error.kind == "ambiguous" and f"{table.time[440 + 25 * seed]:%Y-%m-%d}" in str(error)


def test_removes_days_whose_low_and_high_are_zero():
    table = make_weather_table(200)[["time"]]
    high = 11 + simulate_ar1(np.random.default_rng(0), 200, 0.3, 2.5).round(1)
    table = table.assign(**{"tmax (°C)": high, "tmin (°C)": high - 7})
    table.loc[196, "tmax (°C)"] = 12
    table.loc[197:, ["tmax (°C)", "tmin (°C)"]] = 0
    assert np.isnan(get_checked_values(table, "tmax (°C)")[197:]).all()
    assert np.isnan(get_checked_values(table, "tmin (°C)")[197:]).all()


def test_recovery_from_deep_low_is_not_barometer_reset(july_table):
    july_table["pressure"] = 1010 + simulate_ar1(np.random.default_rng(1), 720, 0.97, 0.3).round(1)
    july_table.loc[490:509, "pressure"] -= [*range(4, 48, 4), 46, 37, 29, 23, 19, 15, 11, 7, 3]
    assert not sc.clean(sc.read(july_table)).to_frame().flag.str.contains("reset").any()
