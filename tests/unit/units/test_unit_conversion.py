"""Readings are converted on physical evidence only, and an uncertain unit is a question."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import make_weather_table, simulate_ar1

import stationcast as sc
from stationcast.qc.variable_selection import select_usable_variables

HIGH = "tmax (°C)"


def to_fahrenheit(celsius):
    return celsius * 1.8 + 32


def create_highs(day_count=700, start="2020-01-01", seed=0):
    """Daily highs of a continental climate: about -2 °C in January and 28 °C in July."""
    times = pd.date_range(start, periods=day_count)
    season = 13 - 15 * np.cos(2 * np.pi * (times.day_of_year.to_numpy() - 15) / 365)
    anomalies = simulate_ar1(np.random.default_rng(seed), day_count, 0.6, 3)
    return pd.DataFrame({"time": times, HIGH: (season + anomalies).round(1)})


def read_values(table, name=HIGH, training_row_count=None, **options):
    observations = select_usable_variables(sc.read(table, **options), training_row_count)
    return observations.values[0, :, observations.names.index(name)]


@pytest.mark.parametrize("row_count", [62, 70, 90])
def test_keeps_warm_front_that_matches_fahrenheit(row_count):
    table = create_highs(row_count)
    table[HIGH] = np.where(table.index < 60, -8, 18) + table[HIGH].diff().fillna(0) / 4
    assert_array_equal(read_values(table), table[HIGH])


def test_keeps_hot_summer_at_high_elevation():
    table = create_highs(30, "2020-07-15").assign(**{HIGH: lambda rows: rows[HIGH] + 6})
    assert_array_equal(read_values(table, at=(39.5, -116, 2000)), table[HIGH])


def test_converts_winter_rows_once_spring_is_impossible():
    table = create_highs()
    mislabelled = table.assign(**{HIGH: to_fahrenheit(table[HIGH])})
    assert_allclose(read_values(mislabelled), table[HIGH])
    assert "converted" in [note.kind for note in sc.read(mislabelled).notes]


@pytest.mark.parametrize("unit_system", ["native", "imperial"])
def test_reverts_conversion_that_rests_on_test_rows(unit_system):
    table = create_highs()
    table[HIGH] = to_fahrenheit(table[HIGH])
    short, long = (
        select_usable_variables(sc.read(rows).in_units(unit_system), 30).values[0, :50, 0]
        for rows in (table[:50], table)
    )
    assert_allclose(short, long)


def test_labels_unstated_fahrenheit_without_converting():
    table = create_highs().rename(columns={HIGH: "tmax"})
    table["tmax"] = to_fahrenheit(table["tmax"])
    assert sc.read(table).variables[0].unit == "°F"
    assert_array_equal(read_values(table, "tmax"), table["tmax"])


def test_column_option_is_final():
    table = create_highs(400)
    table.loc[200:, HIGH] = to_fahrenheit(table[HIGH])
    assert not np.allclose(read_values(table), table[HIGH])
    assert_array_equal(read_values(table, columns={HIGH: "°C"}), table[HIGH])


def test_asks_about_step_that_may_be_weather():
    table = make_weather_table(700, "h")[["time", "temperature"]].rename(
        columns={"temperature": "air (°F)"}
    )
    table.loc[:399, "air (°F)"] = to_fahrenheit(table["air (°F)"])
    with pytest.raises(sc.InputError, match=r"2021-01-17 16:00.*from °F to °C") as raised:
        sc.forecast(sc.read(table), "arima")
    assert raised.value.kind == "ambiguous"
    assert_array_equal(
        read_values(table, "air (°F)", columns={"air (°F)": "°F"}), table["air (°F)"]
    )


@pytest.mark.parametrize("error_code", [85.0, 99.9])
def test_does_not_convert_error_code(error_code):
    table = make_weather_table(500, "h", start="2021-07-01").rename(columns={"temperature": HIGH})
    table.loc[300:, HIGH] = error_code
    assert np.isnan(sc.clean(sc.read(table), fill="none").values[0, 300:, 0]).all()


def test_does_not_convert_hot_indoor_sensor():
    table = make_weather_table(24 * 20, "h", start="2021-07-01")[["time", "temperature"]]
    table["attic temperature (°C)"] = table.temperature * 2.2
    assert_array_equal(read_values(table, "attic temperature (°C)"), table.iloc[:, 2])


@pytest.mark.parametrize(
    ("header", "source"), [("wind (m/s)", "wind_direction"), ("humidity (%)", "pressure")]
)
def test_refuses_values_of_another_quantity(header, source):
    table = make_weather_table(300, "h")
    with pytest.raises(sc.InputError, match="outside the possible") as raised:
        sc.clean(sc.read(table[["time"]].assign(**{header: table[source]})))
    assert raised.value.kind == "ambiguous"


def test_keeps_and_reports_wind_that_may_have_changed_unit():
    table = make_weather_table(24 * 60, "h")[["time", "wind_speed"]]
    assert not select_usable_variables(sc.read(table)).notes
    table.loc[24 * 50 :, "wind_speed"] *= 3.6
    observations = select_usable_variables(sc.read(table))
    assert_array_equal(observations.values[0, :, 0], table.wind_speed)
    assert [note.kind for note in observations.notes] == ["unit_suspect"]
    assert "2021-02-20" in observations.notes[0]


@pytest.mark.parametrize(
    ("start", "candidate_units"), [("2021-01-01", ("°C", "°F")), ("2021-07-01", ())]
)
def test_doubts_unstated_27_degrees_only_in_northern_winter(start, candidate_units):
    table = make_weather_table(720, "h", start=start)[["time", "temperature"]]
    table["temperature"] = 27 + (table.temperature - table.temperature.mean()) / 2
    assert sc.read(table).variables[0].candidate_units == candidate_units


def test_converts_station_whose_pressure_is_in_another_unit():
    tables = [make_weather_table(200, seed=seed).assign(station=f"S{seed}") for seed in range(3)]
    expected = tables[2].pressure.copy()
    tables[2]["pressure"] /= 33.86389
    observations = select_usable_variables(sc.read(pd.concat(tables)))
    assert_allclose(observations.values[2, :, observations.names.index("pressure")], expected)


@pytest.mark.parametrize("celsius_count", [1, 9])
def test_asks_about_celsius_station_beside_fahrenheit_one(celsius_count):
    table = create_highs(50, "2020-06-01").rename(columns={HIGH: "temp"})
    parts = [table.assign(station=f"c{index}") for index in range(celsius_count)]
    table = pd.concat([*parts, table.assign(station="f", temp=to_fahrenheit(table.temp))])
    with pytest.raises(sc.InputError, match="c0") as error:
        read_values(table, "temp")
    assert error.value.kind == "ambiguous"
    assert_array_equal(read_values(table, "temp", columns={"temp": "°F"}), parts[0].temp)


def test_keeps_fahrenheit_network_that_spans_climates():
    table = create_highs(50, "2020-01-01").rename(columns={HIGH: "temp"})
    parts = [
        table.assign(station=f"s{shift:02}", temp=to_fahrenheit(table.temp + shift))
        for shift in (0, 12, 24)
    ]
    assert_array_equal(read_values(pd.concat(parts), "temp"), parts[0].temp)


def test_keeps_station_pressure_that_matches_mmhg():
    table = make_weather_table(600, "h")[["time", "pressure"]]
    table.loc[400:, "pressure"] *= 0.75
    table = table.rename(columns={"pressure": "pressure (hPa)"})
    values = read_values(table, "pressure (hPa)", at=(39.2, -106.8, 2400))
    assert_array_equal(values, table["pressure (hPa)"])
    assert read_values(table, "pressure (hPa)", at=(39.2, -106.8, 10)).min() > 950
