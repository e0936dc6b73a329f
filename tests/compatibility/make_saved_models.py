"""Write a set of saved models on synthetic data, with the forecasts that each must reproduce.

    PYTHONPATH=tests/support python tests/compatibility/make_saved_models.py OUTPUT_DIRECTORY

Run it once for each format, with the release that writes that format. The cases are wide on
purpose: between them they pass through every constant that a saved forecast depends on.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from synthetic_data import make_weather_table, simulate_ar1, with_gaps

import stationcast as sc

NEW_ROW_COUNT = 12
TINY_LSTM_SETTINGS = {"units": 8, "updates": 60, "steps": 24, "batch": 8}


class SavedModelCase(NamedTuple):
    table: pd.DataFrame
    model: sc.Model
    fit_options: dict
    timezone: str | None = None
    guidance: pd.DataFrame | None = None
    sites: pd.DataFrame | None = None


def make_past_runs(table, column, leads):
    """A weather model that is biased, scaled and a little noisy."""
    generator = np.random.default_rng(1)
    step = table.time.drop_duplicates().diff().median()
    runs = []
    for lead in leads:
        run = table[["station", "time"]].assign(issued=table.time - lead * step)
        noise = generator.normal(0, 0.3 * lead**0.5, len(table))
        run["t2m (°C)"] = (3 + 0.8 * table[column] + noise).round(1)
        run["precipitation (mm)"] = (table.rain * generator.lognormal(0, 0.5, len(table))).round(1)
        runs.append(run)
    return pd.concat(runs).dropna()


def make_daily_network():
    """The weather reaches each station a day after the one before it."""
    region = make_weather_table(830)
    stations = []
    for delay, name in enumerate(("Coast", "Farm", "Hill")):
        station_table = region.drop(columns="time").shift(delay).bfill()
        noise = np.random.default_rng(delay).normal(0, 0.5, (3, len(station_table)))
        columns = {
            "station": name,
            "time": region.time,
            "tmin": station_table.temperature - 4 + noise[0],
            "tmax": station_table.temperature + 5 + noise[1],
            "pressure": station_table.pressure + noise[2],
            "rain": station_table.rain,
            "wind_direction": station_table.wind_direction,
        }
        stations.append(with_gaps(pd.DataFrame(columns).round(1), seed=delay))
    table = pd.concat(stations, ignore_index=True)
    silent = (table.station == "Coast") & (table.time > region.time.iloc[-3])
    options = {"horizon": 14, "stations": "Farm,Hill", "variables": "tmin,tmax,rain,wind_direction"}
    guidance = make_past_runs(
        table.query("station != 'Coast' and time > '2022-06'"), "tmax", (1, 2)
    )
    return SavedModelCase(
        table[~silent], sc.Hybrid(**TINY_LSTM_SETTINGS), options, "Australia/Sydney", guidance
    )


def with_radiation(table):
    hour = table.time.dt.hour
    clear_sky = 800 * np.maximum(np.sin((hour - 6) * np.pi / 12), 0)
    return table.assign(radiation=(clear_sky * (1.3 - table.humidity / 100)).round())


def make_hourly_zoned():
    """The clocks change in the last days, and the new rows hold a spike and end in a gap."""
    table = with_gaps(with_radiation(make_weather_table(900, "h", start="2024-02-25"))).assign(
        station="Farm"
    )
    table.loc[len(table) - 6, "pressure"] += 60
    table.loc[len(table) - 3 :, ["temperature", "rain"]] = np.nan
    table["time"] = table.time.dt.tz_localize("+01:00").dt.tz_convert("Europe/Berlin")
    guidance = make_past_runs(table, "temperature", (2, 5))
    return SavedModelCase(
        table, sc.Hybrid(**TINY_LSTM_SETTINGS, layers=2), {"horizon": 30}, "Europe/Berlin", guidance
    )


def make_both_cycles():
    """The temperature follows the pressure both along a line and by its distance from normal."""
    table = with_radiation(make_weather_table(4300, "4h"))[
        ["time", "temperature", "pressure", "rain", "radiation"]
    ]
    table["temperature"] += (table.pressure.shift(1) - 1013).abs()
    table = with_gaps(table)
    return SavedModelCase(
        table, sc.Hybrid(**TINY_LSTM_SETTINGS), {"horizon": 13, "variables": "temperature,rain"}
    )


def make_lone_lstm():
    table = with_gaps(make_weather_table(500)[["time", "temperature", "pressure"]])
    table.loc[len(table) - 2 :, "temperature"] = np.nan
    return SavedModelCase(
        table, sc.Lstm(**TINY_LSTM_SETTINGS), {"horizon": 20, "variables": "temperature"}
    )


def make_many_columns():
    generator = np.random.default_rng(0)
    table = make_weather_table(260)[["time", "temperature"]]
    for name in "abcdefghijklmnop":
        table[f"probe_{name}"] = simulate_ar1(generator, len(table), 0.6).round(2)
    table["temperature"] += (2 * table.probe_a.shift(1) * table.probe_b.shift(1)).round(1)
    return SavedModelCase(table, sc.Hybrid(lstm=False), {"horizon": 2, "variables": "temperature"})


def make_monthly_arima():
    table = make_weather_table(200, "MS", start="2000-01-01")[["time", "temperature", "pressure"]]
    model = sc.Arima(order=(1, 0, 0), seasonal=(1, 0, 0, 12), regressors=["pressure"])
    return SavedModelCase(table, model, {"horizon": 13, "variables": "temperature"})


def make_plain_var():
    """One station is too short to be fitted."""
    table = make_weather_table(200)[["time", "temperature", "pressure", "wind_speed"]].assign(
        station="Farm"
    )
    table = pd.concat([table, table[:10].assign(station="Shed")], ignore_index=True)
    model = sc.Var(plain=True, lags=2, difference=["pressure"], season=7, trend=True, yearly=1)
    return SavedModelCase(table, model, {"horizon": 3})


def make_several_sources():
    """Two weather models, one with an ensemble's spread, and a third that has only just begun."""
    table = with_gaps(
        make_weather_table(700, "h", start="2024-05-01")[["time", "temperature", "rain"]]
    )
    table["station"] = "Farm"
    runs = []
    for bias, source in enumerate(("one", "two", "new")):
        source_runs = make_past_runs(
            table[-20:] if source == "new" else table, "temperature", (3, 8 + bias)
        )
        source_runs["t2m (°C)"] += bias + np.sin(bias * np.arange(len(source_runs))).round(1)
        if source == "one":
            source_runs["t2m spread (°C)"] = (1.5 + np.sin(np.arange(len(source_runs)) / 30)).round(
                1
            )
        runs.append(source_runs.assign(source=source))
    sites = pd.DataFrame({"station": ["Farm"], "latitude": 45.5, "longitude": 15.0})
    return SavedModelCase(
        table, sc.Hybrid(**TINY_LSTM_SETTINGS), {"horizon": 12}, "UTC", pd.concat(runs), sites
    )


def make_growing_network():
    """Young borrows its past, Newest waits to join, and a thermometer at Broken has failed."""
    region = make_weather_table(760)[["time", "temperature"]]
    stations = []
    for index, name in enumerate(("North", "South", "Broken", "Young", "Newest")):
        noise = np.random.default_rng(index).normal(index, 0.4, len(region))
        station_table = region.assign(
            station=name, temperature=(region.temperature + noise).round(1)
        )
        station_table.loc[len(station_table) - 35 :, "temperature"] += 9 * (name == "Broken")
        stations.append(
            {"Young": station_table[-100:], "Newest": station_table[-16:-9]}.get(
                name, station_table
            )
        )
    sites = pd.DataFrame(
        {
            "station": [station_table.station.iloc[0] for station_table in stations],
            "longitude": 15.0,
        }
    ).assign(latitude=[45.5, 45.1, 45.3, 45.4, 45.2])
    table = pd.concat(stations, ignore_index=True)
    return SavedModelCase(table, sc.Hybrid(lstm=False), {"horizon": 5}, sites=sites)


def write_case(name, case, output_directory):
    last_old = case.table.time.drop_duplicates().nlargest(NEW_ROW_COUNT + 1).min()
    is_old = case.table.time <= last_old
    case.table[~is_old].to_csv(output_directory / f"{name}.new.csv", index=False)
    known_runs = runs_file = None
    if case.guidance is not None:
        is_issued = case.guidance.issued <= last_old
        known_runs, new_runs = case.guidance[is_issued], case.guidance[~is_issued]
        # The last runs look past the record's end, as live ones do.
        ahead = new_runs.time - new_runs.issued
        last_run = new_runs[new_runs.time == new_runs.time.max()].copy()
        last_run["issued"] = last_run.time
        last_run["time"] += ahead[new_runs.time == new_runs.time.max()].to_numpy()
        runs_file = output_directory / f"{name}.runs.csv"
        pd.concat([new_runs, last_run]).to_csv(runs_file, index=False)
    observations = sc.read(case.table[is_old], timezone=case.timezone, sites=case.sites)
    fitted = sc.fit(observations, case.model, guidance=known_runs, **case.fit_options)
    fitted.save(output_directory / f"{name}.stationcast")
    later = fitted.update(
        sc.read(output_directory / f"{name}.new.csv", like=fitted), guidance=runs_file
    )
    forecasts = pd.concat(model.forecast().to_frame(details=True) for model in (fitted, later))
    columns = ["station", "variable", "time", "mean", "q5", "q30", "q50", "q90", "chance"]
    forecasts[columns].to_csv(
        output_directory / f"{name}.forecasts.csv", index=False, float_format="%.7g"
    )
    fitted.verdict.to_csv(
        output_directory / f"{name}.verdict.csv", index=False, float_format="%.7g"
    )


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True)
    makers = (
        make_daily_network,
        make_hourly_zoned,
        make_both_cycles,
        make_lone_lstm,
        make_many_columns,
        make_monthly_arima,
    )
    for make in (*makers, make_plain_var, make_several_sources, make_growing_network):
        write_case(make.__name__.removeprefix("make_").replace("_", "-"), make(), output_directory)
