"""Time zones, irregular reports, outlying times and resampling."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import compute_diurnal_cycle, make_weather_table

import stationcast as sc
from stationcast.data.station_clock import StationClock
from stationcast.events.expressions import Event
from stationcast.events.terms import EventContext
from stationcast.events.timeline import Timeline
from stationcast.nwp.asof_join import get_cutoff_times, get_resampled_columns, join_as_of
from stationcast.nwp.time_alignment import align_guidance
from stationcast.utils.errors import InvalidOptionError, LimitExceededError, UnknownNameError


@pytest.fixture(scope="module")
def berlin_rows():
    """A table on standard time that spans both transitions, and its civil times."""
    table = make_weather_table(5200, "h", start="2024-03-25")[["time", "temperature"]]
    local_times = table.time.dt.tz_localize("+01:00").dt.tz_convert("Europe/Berlin")
    return table, local_times


@pytest.mark.parametrize("zone_source", ["timezone", "offsets", "frame", "nothing"])
def test_daylight_saving_gives_regular_grid_with_file_times(berlin_rows, zone_source):
    table, local_times = berlin_rows
    times = {"offsets": local_times.map(pd.Timestamp.isoformat), "frame": local_times}.get(
        zone_source, local_times.dt.tz_localize(None)
    )
    observations = sc.read(
        table.assign(time=times), timezone="europe/berlin" if zone_source == "timezone" else None
    )
    assert_array_equal(observations.values[0, :, 0], table.temperature)
    assert_array_equal(
        observations.grid.to_timestamps(), times if zone_source == "nothing" else local_times
    )


def test_forecast_keeps_diurnal_phase_across_transition(berlin_rows, run_cli, tmp_path):
    table, local_times = berlin_rows
    table.assign(time=local_times.dt.tz_localize(None))[:5180].to_csv(
        tmp_path / "a.csv", index=False
    )
    arguments = ["--timezone", "Europe/Berlin", "--model", "arima", "--out", tmp_path / "b.csv"]
    assert run_cli("forecast", tmp_path / "a.csv", *arguments)[0] == 0
    forecast_table = pd.read_csv(tmp_path / "b.csv")
    assert forecast_table.time[5:9].tolist() == [
        "2024-10-27T02:00:00+02:00",
        "2024-10-27T02:00:00+01:00",
        "2024-10-27T03:00:00+01:00",
        "2024-10-27T04:00:00+01:00",
    ]
    standard_times = pd.to_datetime(forecast_table.time, utc=True).dt.tz_convert("+01:00")
    assert np.corrcoef(forecast_table["mean"], compute_diurnal_cycle(standard_times))[0, 1] > 0.97


def test_reads_half_hour_offset_and_year_round_standard_time(berlin_rows):
    observations = sc.read(make_weather_table(30, "h"), timezone="Asia/Kolkata")
    assert observations.grid.label(0) == "2021-01-01 00:00+05:30"
    assert observations.select(end="2021-01-01T00:30Z").grid.length == 7
    standard_observations = sc.read(berlin_rows[0], timezone="Europe/Berlin")
    assert (
        not np.isnan(standard_observations.values).any()
        and "standard time" in standard_observations.notes[0]
    )
    with pytest.raises(UnknownNameError, match="Europe/Berlin"):
        sc.read(berlin_rows[0], timezone="Europe/Berln")


def test_assigns_off_grid_report_to_next_row():
    times = pd.date_range("2024-05-01 00:53", periods=50, freq="h").delete(11)
    table = pd.DataFrame({"time": times, "temp": 10.0})
    special_reports = pd.DataFrame(
        {"time": pd.to_datetime(["2024-05-01 03:05", "2024-05-01 11:02"]), "temp": [15.0, 16.0]}
    )
    observations = sc.read(pd.concat([table, special_reports]))
    assert (observations.grid.label(0), observations.grid.length) == ("2024-05-01 00:53", 50)
    assert_array_equal(observations.values[0, :, 0], np.where(np.arange(50) == 11, 16, 10))


@pytest.mark.parametrize(("step", "jitter"), [("h", 40), ("h", 200), ("10min", 8), ("D", 5000)])
def test_timestamp_jitter_leaves_no_gaps(step, jitter):
    table = make_weather_table(400, step, start="2024-01-01 08:00")
    delays = pd.to_timedelta(np.random.default_rng(0).integers(-jitter, jitter, 400), "s")
    assert_array_equal(
        sc.read(table.assign(time=table.time + delays)).values[0, :, 0], table.temperature
    )


@pytest.mark.parametrize("step", ["ME", "MS", "QS", "YS", "W-SUN", "28D"])
def test_infers_steps_longer_than_day(step):
    observations = sc.read(make_weather_table(40, step))
    assert observations.grid.length == 40 and not np.isnan(observations.values).any()


@pytest.mark.parametrize(("row", "year"), [(3000, 2204), (5759, 2025), (20, 1024), (3000, 2025)])
def test_excludes_and_reports_mistyped_year(row, year):
    table = make_weather_table(5760, "min", start="2024-05-01").astype({"time": str})
    table.loc[row, "time"] = table.time[row].replace("2024", str(year))
    observations = sc.read(table)
    assert observations.grid.length in (5759, 5760) and str(year) in observations.notes[0]


def test_rejects_many_mistyped_years():
    table = make_weather_table(5760, "min", start="2024-05-01").astype({"time": str})
    table.loc[5500:, "time"] = table.time.str.replace("2024", "2204")
    with pytest.raises(LimitExceededError, match="2204"):
        sc.read(table)


def test_resamples_each_kind_by_its_rule():
    table = make_weather_table(24 * 5 + 7, "h").assign(
        tmax=lambda frame: frame.temperature + 1, wind_direction=np.resize([350.0, 20], 127)
    )
    table.loc[30:31, ["rain", "temperature"]] = np.nan
    daily = sc.read(table, step="1d").to_frame().set_index("time")
    days = table.set_index("time").resample("D")
    assert len(daily) == 5  # the sixth day is not over
    assert_allclose(daily.temperature, days.temperature.mean()[:5])
    end_stamped_days = table.set_index("time")[1:].resample("D", closed="right")
    assert_allclose(daily.tmax, end_stamped_days.tmax.max()[:5])
    assert_allclose(daily.rain, end_stamped_days.rain.sum(min_count=24)[:5])
    assert_allclose(daily.wind_direction, 5)


def test_labels_hours_by_end_and_months_by_start():
    table = make_weather_table(100, "10min")
    hourly = sc.read(table, step="1h").to_frame().set_index("time")
    assert hourly.pressure["2021-01-01 02:00"] == pytest.approx(table.pressure[7:13].mean())
    table = make_weather_table(100)
    assert_allclose(
        sc.read(table, step="1mo").to_frame().rain,
        table.set_index("time").rain.resample("MS").sum()[:3],
    )
    with pytest.raises(InvalidOptionError):
        sc.read(table, step="1h")


@pytest.mark.parametrize("seed", range(20))
def test_special_reports_keep_routine_phase(seed):
    minutes = pd.date_range("2024-05-07 00:53", "2024-05-20 23:53", freq="min")
    times = minutes[
        (minutes.minute == 53) | (np.random.default_rng(seed).random(len(minutes)) < 0.002)
    ]
    observations = sc.read(pd.DataFrame({"time": times, "temperature": times.hour / 2}))
    assert (observations.grid.label(0), observations.grid.length) == ("2024-05-07 00:53", 336)


def make_hour_counter_table(row_count=96):
    """Return a table whose values count hours, so that a result shows which were used."""
    hours = np.arange(row_count, dtype=float)
    time = pd.date_range("2024-01-01", periods=row_count, freq="h")
    return pd.DataFrame(
        {"time": time, "temp (°C)": hours / 2, "tmax (°C)": hours / 2, "rain (mm)": hours}
    )


def join_guidance_row(observations, table, row, origin=0):
    """Return each guidance column's value at `row`, as available at `origin`."""
    files = [replace(file, is_trusted=True) for file in sc.read_guidance(table)]
    guidance = align_guidance(files, observations, observations.stations, 0)[0].with_live
    (runs,) = guidance.past[observations.stations[0]]
    grid = observations.grid
    joined = join_as_of(
        runs,
        grid,
        observations.variables,
        np.array([row]),
        get_cutoff_times(grid, np.array(origin)),
    )
    return dict(
        zip((column.name for column in get_resampled_columns(runs, grid)), joined.values[0])
    )


@pytest.mark.parametrize(("day_ends", "first_hour"), [(None, 24), ("00:00", 24), ("09:00", 9)])
def test_observations_guidance_and_events_share_day_boundaries(day_ends, first_hour):
    """`first_hour` is the hour at which 2 January begins."""
    table = make_hour_counter_table()
    day = pd.Timestamp("2024-01-02")
    instants = np.arange(first_hour, first_hour + 24)
    periods = np.arange(first_hour + 1, first_hour + 25)
    expected = [instants.mean() / 2, periods.max() / 2, periods.sum()]

    daily = sc.read(table, step="1d", day_ends=day_ends).select(variables=list(table.columns[1:]))
    assert_allclose(daily.to_frame().set_index("time").loc[day].iloc[1:].astype(float), expected)

    guidance_values = join_guidance_row(daily, table, daily.grid.locate_row(day, is_end=True))
    assert_allclose([guidance_values[name] for name in daily.names], expected)

    hourly = sc.read(table, day_ends=day_ends)
    paths = dict(enumerate(hourly.values.transpose(2, 0, 1)))
    timeline = Timeline(hourly.station(), StationClock(hourly.grid), np.arange(96), -1, paths)
    context = EventContext(hourly.variables, hourly.grid, 96, [hourly.station()])
    for text, value in zip(("mean(temp, daily)", "max(tmax, daily)", "sum(rain, daily)"), expected):
        outcomes = Event(text, context).compute_outcomes(timeline)
        assert outcomes.values[0, outcomes.days == day.timestamp()] == pytest.approx([value])
    conjunction = f"sum(rain, daily) == {expected[2]} and mean(temp, daily) == {expected[0]}"
    outcomes = Event(conjunction, context).compute_outcomes(timeline)
    assert outcomes.days[outcomes.values[0] == 1].tolist() == [day.timestamp()]


def test_resamples_days_on_each_stations_standard_time():
    table = make_hour_counter_table().assign(time=lambda frame: frame.time.dt.tz_localize("UTC"))
    zones = {"East": "Asia/Tokyo", "West": "America/New_York"}
    sites = pd.DataFrame({"station": list(zones), "lat": 1, "lon": 2, "timezone": zones.values()})
    daily = sc.read([table.assign(station=name) for name in zones], step="1d", sites=sites)
    rain = daily.to_frame().set_index(["time", "station"]).loc["2024-01-02", "rain (mm)"]
    assert rain.tolist() == [sum(range(25 - 9, 49 - 9)), sum(range(25 + 5, 49 + 5))]


def test_guidance_uses_provider_day_boundaries(tmp_path):
    """The Bureau's rain runs to 09:00 on its date, and its maximum from then."""
    rows = "".join(f",2023-12-{day},{20 + day % 3},{day % 2}\n" for day in range(1, 32))
    header = ',"Date","Maximum temperature (°C)","Rainfall (mm)"\n'
    (tmp_path / "a.csv").write_text(
        f'"Daily Weather Observations for Here, NSW"\n\n{header}{rows}', "latin-1"
    )
    observations = sc.read(tmp_path / "a.csv")
    guidance_values = join_guidance_row(observations, make_hour_counter_table(), 32)  # 2 January
    assert (
        guidance_values["rain (mm)"] == sum(range(10, 34))
        and guidance_values["tmax (°C)"] == 57 / 2
    )


def test_run_availability_follows_local_day():
    """20:00 UTC is already the next day in Sydney."""
    observations = sc.read(make_weather_table(30), timezone="Australia/Sydney")
    run = pd.DataFrame({"issued": ["2021-01-10T20:00Z"], "time": ["2021-01-12"], "temp": [5.0]})
    joined = [join_guidance_row(observations, run, 11, origin)["temp"] for origin in (9, 10)]
    assert np.isnan(joined[0]) and joined[1] == 5 and observations.grid.label(10) == "2021-01-11"
