"""Partitions pass through the same repairs as one file."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import get_forecast_values, make_weather_table

import stationcast as sc


@pytest.mark.parametrize(
    ("header", "other_header", "factor", "shift"),
    [
        ("temp (°C)", "temp (°F)", 1.8, 32),
        ("wind (m/s)", "wind (km/h)", 3.6, 0),
        ("level (m)", "level (cm)", 100, 0),
        ("temp", "temp", 1, 273.15),
    ],
)
def test_converts_partition_in_another_unit(tmp_path, header, other_header, factor, shift):
    source = "wind_speed" if "wind" in header else "temperature"
    tables = {
        name: make_weather_table(200, seed=seed, start="2021-05-01").rename(
            columns={source: header}
        )[["time", header]]
        for seed, name in enumerate("ABC")
    }
    expected = sc.forecast(
        sc.read(pd.concat(tables, names=["station"])), "arima", verify=False, jobs=1
    )
    tables["C"] = tables["C"][["time"]].assign(
        **{other_header: tables["C"][header] * factor + shift}
    )
    for name, table in tables.items():
        (tmp_path / f"station={name}").mkdir()
        table.to_parquet(tmp_path / f"station={name}" / "part.parquet")
    actual = sc.forecast(sc.Partitioned(tmp_path), "arima", verify=False, jobs=1)
    assert_allclose(get_forecast_values(actual), get_forecast_values(expected), atol=0.01)


def test_infers_rain_form_of_partition_from_training_rows(tmp_path):
    table = make_weather_table(700, "h")[["time", "temperature", "rain"]]
    table["rain"] = table.rain.where(table.index >= 420, 0).cumsum().round(1)
    (tmp_path / "station=A").mkdir()
    results = []
    for row_count in (430, 700):
        table[:row_count].to_parquet(tmp_path / "station=A" / "part.parquet")
        options = {"train_until": table.time[400], "horizon": 2, "every": 1, "jobs": 1}
        result = sc.backtest(sc.Partitioned(tmp_path), sc.Arima(adapt=False), **options)
        results.append(result.primary_forecast.mean[:, :25])
    assert_allclose(*results, atol=1e-3)
