"""Slow sensor faults are detected offline by `health`, and causally in forecasts."""

from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import SMALL_LSTM_SETTINGS, get_forecast_values, make_weather_table

import stationcast as sc
from stationcast.data.flags import Flag
from stationcast.qc.health.online_monitor import SensorMonitor

FAULT_START, FAULT_END = pd.Timestamp("2021-04-10"), pd.Timestamp("2021-05-07")
# By problem: the variable, the corruption, and the size that `health` should report.
FAULTS = {
    "reads too high": ("temperature", lambda x: x + 3.5, 3.5),
    "drifts down": ("pressure", lambda x: x - np.linspace(0, 9, len(x)), -7.5),
    "catches no rain": ("rain", lambda x: 0 * x, None),
    "stuck": ("humidity", lambda x: 0 * x + 100, 100),
    "reads too low": ("wind_speed", lambda x: x / 2, 0.5),
    "turned": ("wind_direction", lambda x: (x + 90) % 360, 90),
    "silent": ("temperature", lambda x: x * np.nan, 28),
}


def make_network_table(step="h", day_count=150, station_count=6):
    row_count = day_count * (24 if step == "h" else 1)
    regional_table = make_weather_table(row_count, step)
    rng = np.random.default_rng(2)
    tables = []
    for index in range(station_count):
        table = regional_table.assign(station=f"S{index}")
        for name, noise_std in (("temperature", 0.4), ("pressure", 0.3), ("wind_direction", 4)):
            table[name] += index + rng.normal(0, noise_std, row_count)
        table["humidity"] -= rng.uniform(0, 4, row_count)
        table[["wind_speed", "rain"]] *= rng.lognormal(0, 0.12, (row_count, 2))
        tables.append(table.assign(wind_direction=table.wind_direction % 360).round(1))
    return pd.concat(tables, ignore_index=True)


def inject_fault(table, problem, station="S2", start=FAULT_START, end=FAULT_END):
    variable, corrupt_values, _ = FAULTS[problem]
    table = table.copy()
    rows = (table.station == station) & table.time.dt.floor("D").between(start, end)
    table.loc[rows, variable] = corrupt_values(table.loc[rows, variable])
    return table


@pytest.mark.parametrize("step", ["h", "D"])
@pytest.mark.parametrize("problem", FAULTS)
def test_reports_fault_with_dates_and_size(step, problem):
    table = make_network_table(step)
    table["rain"] += 3 * (table.time.dt.day % 2)  # so that four weeks have enough wet days
    (episode,) = sc.health(sc.read(inject_fault(table, problem))).to_frame().itertuples()
    variable, _, expected_size = FAULTS[problem]
    assert (episode.station, episode.variable, episode.problem) == ("S2", variable, problem)
    assert abs(episode.start - FAULT_START) <= pd.Timedelta("10D" if "drifts" in problem else "2D")
    assert abs(episode.end - FAULT_END) <= pd.Timedelta("2D")
    assert expected_size is None or episode.size == pytest.approx(expected_size, rel=0.15)


def test_regional_storm_is_not_reported_or_flagged():
    table = make_network_table()
    hours = (table.time - FAULT_START) / pd.Timedelta("1h")
    table["pressure"] -= 45 * np.exp(-((hours / 4) ** 2))
    observations = sc.read(table)
    assert sc.health(observations).to_frame().empty
    flags = sc.clean(observations).to_frame().query("variable == 'pressure'")
    assert (flags.flag[(flags.time - FAULT_START).abs() < pd.Timedelta("12h")] == "ok").all()


def test_sorts_ongoing_faults_first_and_outages_last(run_cli, tmp_path):
    table = inject_fault(inject_fault(make_network_table(), "silent", "S0"), "stuck", "S1")
    inject_fault(
        table, "reads too low", "S3", pd.Timestamp("2021-05-15"), pd.Timestamp("2022")
    ).to_csv(tmp_path / "a.csv", index=False)
    status, stdout, _ = run_cli(
        "health", tmp_path / "a.csv", "--out", tmp_path / "b.csv", "--report", tmp_path / "c.html"
    )
    episodes = pd.read_csv(tmp_path / "b.csv")
    assert status == 0 and "still" in stdout and episodes.station.tolist() == ["S3", "S1", "S0"]
    assert list(episodes) == ["station", "variable", "problem", "start", "end", "size", "unit"]
    assert (tmp_path / "c.html").read_text(encoding="utf-8").count('<td class="bad">') == 1
    assert (
        "S1" in run_cli("clean", tmp_path / "a.csv")[1].partition("By station")[2].splitlines()[3]
    )


def test_single_station_is_compared_with_guidance():
    table = make_network_table(station_count=2)
    runs = table.query("station == 'S0'").drop(columns="station")
    runs = runs.assign(issued=runs.time.dt.floor("D") - pd.Timedelta("6h"))
    observations = sc.read(inject_fault(table, "reads too high", "S1").query("station == 'S1'"))
    assert (
        sc.health(observations).to_frame().empty
        and sc.health(observations).notes[0].kind == "no_reference"
    )
    assert sc.health(observations, guidance=runs).to_frame().problem.tolist() == ["reads too high"]


def test_guided_forecast_reports_blocked_gauge_of_single_station():
    table = make_network_table(station_count=1)
    runs = table.drop(columns="station").assign(
        issued=table.time.dt.floor("D") - pd.Timedelta("6h")
    )
    observations = sc.read(inject_fault(table, "catches no rain", "S0")).select(end=FAULT_END)
    fitted = sc.fit(
        observations.select(end=FAULT_START),
        sc.Hybrid(**SMALL_LSTM_SETTINGS),
        variables="rain",
        guidance=runs,
        verify=False,
    )
    assert "failing_sensor" in [note.kind for note in fitted.update(observations).forecast().notes]


@pytest.mark.parametrize("problem", ["reads too high", "catches no rain", "stuck"])
def test_monitor_is_causal_and_independent_of_chunking(problem):
    observations = sc.read(inject_fault(make_network_table(), problem))
    monitor = SensorMonitor.fit(observations.select(end="2021-04-01"), None)
    flags = monitor.flag_failures(observations, None, None)[0].flags
    station_indices, rows, variable_indices = np.nonzero(
        flags == (Flag.SPATIAL_OUTLIER if problem == "reads too high" else Flag.SENSOR_FAILURE)
    )
    assert set(station_indices) == {2} and set(variable_indices) == {
        observations.names.index(FAULTS[problem][0])
    }
    delay_days = (
        observations.grid.to_timestamps(rows[[0, -1]]) - pd.DatetimeIndex([FAULT_START, FAULT_END])
    ).days
    assert 4 <= delay_days[0] <= 12 and 0 <= delay_days[1] <= 3
    edges = [0, *sorted(np.random.default_rng(0).choice(3500, 40, replace=False) + 1), 3600]
    state = None
    chunk_flags = []
    for start, stop in pairwise(edges):
        chunk, state = monitor.flag_failures(observations.cut(start, stop), state, None)
        chunk_flags.append(chunk.flags)
    assert_array_equal(np.concatenate(chunk_flags, axis=1), flags)


def test_keeps_and_reports_sensor_far_from_neighbours_in_update_and_backtest(tmp_path):
    observations = sc.read(
        inject_fault(
            make_network_table("D", 500),
            "reads too high",
            "S2",
            *pd.to_datetime(["2022-04-01", "2022-05-15"]),
        )
    )
    model = sc.Hybrid(**SMALL_LSTM_SETTINGS)
    options = {"variables": "temperature", "horizon": 2}
    sc.fit(observations.select(end="2022-04-05"), model, verify=False, **options).save(
        tmp_path / "m"
    )
    forecast = sc.load(tmp_path / "m").update(observations.select(end="2022-04-25")).forecast()
    result = sc.backtest(observations, model, train_until="2022-04-05", every=20, **options)
    assert_allclose(
        get_forecast_values(forecast),
        get_forecast_values(result.primary_forecast.select_origins(np.array([1]))),
        atol=1e-4,
    )
    assert {note.kind for note in forecast.notes} & {"suspect_sensor", "old_reading"} == {
        "suspect_sensor"
    }


def test_health_accepts_partitioned_input(tmp_path):
    inject_fault(make_network_table("D"), "reads too high").to_parquet(
        tmp_path / "n", partition_cols=["station"]
    )
    assert sc.health(sc.Partitioned(tmp_path / "n")).to_frame().station.tolist() == ["S2"]


def test_stuck_daily_sensor_of_single_station_is_flagged_as_repeated():
    table = make_weather_table(60)[["time", "temperature"]]
    table.loc[50:, "temperature"] = table.temperature[49]
    flags = sc.clean(sc.read(table), fill="none").to_frame().flag
    assert set(flags[50:]) == {"suspect: repeated value"}
