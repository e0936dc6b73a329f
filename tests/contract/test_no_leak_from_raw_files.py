"""Appending rows to a raw file never changes an earlier forecast, whatever faults it has."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import MODELS, VALUE_COLUMNS, make_weather_table

import stationcast as sc

TRAINING_COUNT = 400
FAULT_ROW = 420
ROW_COUNT = 720
TEMPERATURE_COLUMN = "air temperature (°C)"


def convert_to_fahrenheit(table):
    table.loc[FAULT_ROW:, TEMPERATURE_COLUMN] = (table[TEMPERATURE_COLUMN] * 1.8 + 32).round(1)


def convert_pressure_temporarily(table):
    table.loc[FAULT_ROW : FAULT_ROW + 5, "pressure"] = (table.pressure / 33.8639).round(2)


def write_zeros(table):
    table.loc[FAULT_ROW : FAULT_ROW + 5, TEMPERATURE_COLUMN] = 0
    table.loc[FAULT_ROW + 3 : FAULT_ROW + 5, "humidity"] = 0


def repeat_rows(table):
    table.iloc[FAULT_ROW : FAULT_ROW + 30, 1:] = table.iloc[FAULT_ROW, 1:].to_numpy(float)


def reset_barometer(table):
    table.loc[FAULT_ROW:, "pressure"] -= 40


def add_spikes(table):
    table.loc[[FAULT_ROW, FAULT_ROW + 2], TEMPERATURE_COLUMN] += 35


def start_rain_counter(table):
    table.loc[FAULT_ROW:, "rain"] = table.rain[FAULT_ROW:].cumsum().round(1)


def write_dry_training_counter(table):
    table["rain"] = table.rain.where(table.index >= FAULT_ROW, 0).cumsum().round(1)


FAULTS = [
    convert_to_fahrenheit,
    convert_pressure_temporarily,
    write_zeros,
    repeat_rows,
    reset_barometer,
    add_spikes,
    start_rain_counter,
    write_dry_training_counter,
]


def assert_prefixes_agree(table, model, directory, row_counts, **read_options):
    results = []
    for row_count in (*row_counts, len(table)):
        table[:row_count].to_csv(directory / "in.csv", index=False)
        observations = sc.read(directory / "in.csv", **read_options)
        options = {"horizon": 2, "every": 1, "baselines": False, "jobs": 1}
        result = sc.backtest(observations, model, train_until=table.time[TRAINING_COUNT], **options)
        results.append(result.to_frame().set_index(["variable", "origin", "lead"]))
    for prefix in results[:-1]:
        full_result = results[-1].loc[prefix.index]
        assert np.isfinite(prefix["mean"]).all() and (prefix.unit == full_result.unit).all()
        assert_allclose(prefix[VALUE_COLUMNS], full_result[VALUE_COLUMNS], atol=1e-3)


@pytest.mark.parametrize("step", ["h", "D"])
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_ignores_rows_after_origin(fault, step, tmp_path):
    table = make_weather_table(ROW_COUNT, step).rename(columns={"temperature": TEMPERATURE_COLUMN})
    fault(table)
    row_counts = (FAULT_ROW + 3, FAULT_ROW + 6, FAULT_ROW + 14)
    assert_prefixes_agree(table, sc.Arima(adapt=False), tmp_path, row_counts)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_ignores_rows_after_origin_with_every_model(model, tmp_path):
    table = make_weather_table(FAULT_ROW + 60, "h").rename(
        columns={"temperature": TEMPERATURE_COLUMN}
    )
    for fault in (convert_to_fahrenheit, reset_barometer, write_dry_training_counter):
        fault(table)
    assert_prefixes_agree(table, model, tmp_path, [FAULT_ROW + 3])


@pytest.mark.parametrize("header", [TEMPERATURE_COLUMN, "temperature"])
@pytest.mark.parametrize("step", [None, "3h"])
def test_ignores_spring_that_reveals_fahrenheit(header, step, tmp_path):
    times = pd.date_range("2021-01-01", periods=1500, freq="h")
    celsius = (
        make_weather_table(len(times), "h").temperature
        - 12
        + np.clip(np.arange(1500) - 600, 0, None) / 30
    )
    table = pd.DataFrame({"time": times, header: (celsius * 1.8 + 32).round(1)})
    assert_prefixes_agree(table, sc.Arima(adapt=False), tmp_path, [600], step=step)


@pytest.mark.parametrize("step", ["h", "D"])
def test_ignores_appended_rows_whose_clock_went_back(step, tmp_path):
    table = make_weather_table(FAULT_ROW + 60, step).rename(
        columns={"temperature": TEMPERATURE_COLUMN}
    )
    table.loc[FAULT_ROW:, "time"] -= 12 * (table.time[1] - table.time[0])
    assert_prefixes_agree(table, sc.Arima(adapt=False), tmp_path, [FAULT_ROW, FAULT_ROW + 2])
