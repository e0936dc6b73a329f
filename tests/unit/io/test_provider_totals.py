"""Providers' multi-step totals, units and model output."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stationcast as sc

HOURS = pd.date_range("2025-06-01 01:00", periods=96, freq="h")
DATES = pd.date_range("2024-01-01", periods=30)
HOURLY_RAIN = np.zeros(len(HOURS))
HOURLY_RAIN[[7, 8, 9, 30, 55, 56]] = 1.2, 4.0, 0.6, 2.5, 0.3, 7.1


@pytest.fixture
def text_reader(tmp_path):
    def read_download(text, **options):
        (tmp_path / "download").write_text(text, "utf-8")
        return sc.read(tmp_path / "download", **options)

    return read_download


def get_cleaned_rows(observations, name):
    table = sc.clean(observations.in_units("metric")).to_frame()
    return table[table["variable"] == name]


def get_readings(observations, name):
    return observations.select(variables=[name]).in_units("metric").accepted_values.ravel()


def format_isd_total(index, hours):
    return (
        f"{hours:02},{round(10 * HOURLY_RAIN[max(index + 1 - hours, 0) : index + 1].sum()):04},9,1"
    )


def make_isd_csv(get_fields):
    rows = [
        ["00000099999", time.isoformat(), f"+{100 + index:04},1", *get_fields(index)]
        for index, time in enumerate(HOURS)
    ]
    return pd.DataFrame(rows, columns=["STATION", "DATE", "TMP", "AA1", "AA2"]).to_csv(index=False)


ISD_LAYOUTS = {
    "hourly when wet, and six-hour totals": lambda index: (
        format_isd_total(index, 1) if HOURLY_RAIN[index] else "",
        format_isd_total(index, 6) if index % 6 == 5 else "",
    ),
    "six-hour and daily totals only": lambda index: (
        format_isd_total(index, 6) if index % 6 == 5 else "",
        format_isd_total(index, 24) if index % 24 == 23 else "",
    ),
    "the hourly amount second": lambda index: (
        format_isd_total(index, 3),
        format_isd_total(index, 1),
    ),
}


@pytest.mark.parametrize("layout", ISD_LAYOUTS)
def test_isd_counts_overlapping_totals_once(text_reader, layout):
    text = make_isd_csv(ISD_LAYOUTS[layout])
    observations = text_reader(text)
    assert observations.names == ("TMP", "AA1")
    assert get_cleaned_rows(observations, "AA1")["value"].sum() == pytest.approx(HOURLY_RAIN.sum())
    readings = get_readings(observations, "AA1")
    assert_allclose(readings[~np.isnan(readings)], HOURLY_RAIN[~np.isnan(readings)])
    assert_allclose(
        get_readings(text_reader(text, step="1d"), "AA1"), HOURLY_RAIN.reshape(4, 24).sum(1)
    )


def test_isd_synoptic_totals_leave_airport_hours_unchanged(text_reader):
    rows = []
    for index, time in enumerate(HOURS):
        rows.append([time - pd.Timedelta("9min"), format_isd_total(index, 1)])
        if index % 6 == 5:
            rows.append([time, format_isd_total(index, 6)])
    table = pd.DataFrame(rows, columns=["DATE", "AA1"]).assign(TMP="+0100,1")
    assert_allclose(get_readings(text_reader(table.to_csv(index=False)), "AA1")[:96], HOURLY_RAIN)


def test_isd_lite_completes_hours_from_six_hour_totals(text_reader):
    lines = [
        f"{time:%Y %m %d %H}   {100 + index}    50 10130   200    30 -9999 -9999 "
        f"{int(format_isd_total(index, 6)[3:7]) if index % 6 == 5 else -9999:5}"
        for index, time in enumerate(HOURS)
    ]
    cleaned = get_cleaned_rows(text_reader("\n".join(lines) + "\n"), "precip_1h")
    assert cleaned["value"].sum() == pytest.approx(HOURLY_RAIN.sum())


def make_daily_tables():
    """The gauge is not read on two days, so the third holds 9 mm."""
    amounts = [str(day % 4 * 0.5) for day in range(len(DATES))]
    amounts[10:13] = "", "", "9.0"
    temperatures = 20.5 + np.arange(len(DATES)) % 5
    periods = ["3" if amount == "9.0" else "1" if amount else "" for amount in amounts]
    climate_data = pd.DataFrame(
        {
            "Product code": "IDCJAC0009",
            "Bureau of Meteorology station number": "000001",
            "Year": DATES.year,
            "Month": DATES.month,
            "Day": DATES.day,
            "Rainfall amount (millimetres)": amounts,
            "Period over which rainfall was measured (days)": periods,
            "Quality": "Y",
        }
    )
    daily_observations = pd.DataFrame(
        {"Date": DATES, "Maximum temperature (°C)": temperatures, "Rainfall (mm)": amounts}
    )
    ghcn = pd.DataFrame(
        {
            "STATION": "ASN00000001",
            "DATE": DATES,
            "DAPR": "",
            "MDPR": "",
            "PRCP": amounts,
            "TMAX": temperatures,
        }
    )
    ghcn.loc[12, ["DAPR", "MDPR", "PRCP"]] = "3", "9.0", ""
    canada = pd.DataFrame(
        {"Climate ID": 1, "Date/Time": DATES, "Total Rain (mm)": amounts, "Total Rain Flag": ""}
    )
    canada.loc[10:12, ["Total Rain (mm)", "Total Rain Flag"]] = [
        ["0.0", "C"],
        ["0.0", "L"],
        ["9.0", "A"],
    ]
    title = '"Daily Weather Observations for Here, NSW"\n\n'
    texts = {
        "Rainfall amount (millimetres)": climate_data.to_csv(index=False),
        "Rainfall (mm)": title + daily_observations.to_csv(index=False),
        "PRCP": ghcn.to_csv(index=False),
        "Total Rain (mm)": canada.to_csv(index=False),
    }
    return texts, sum(float(amount) for amount in amounts if amount)


@pytest.mark.parametrize("name", make_daily_tables()[0])
def test_multiday_total_is_counted_but_not_scored(text_reader, name):
    texts, total = make_daily_tables()
    observations = text_reader(texts[name])
    assert np.flatnonzero(np.isnan(get_readings(observations, name))).tolist() == [10, 11, 12]
    cleaned = get_cleaned_rows(observations, name)
    assert cleaned["value"].sum() == pytest.approx(total)
    assert_allclose(cleaned["value"][10:13], 3)
    assert "rain" in {note.kind for note in observations.notes}


@pytest.mark.parametrize(
    ("file_name", "name"),
    [
        ("isd_dry_hours_as_6h_zero.csv", "AA1"),
        ("ha_daily_rain_rate.csv", "gw2000a_daily_rain_rate"),
        ("meteostat_site_imperial.csv", "prcp"),
    ],
)
def test_shared_file_has_expected_total(shared_directory, file_name, name):
    observations = sc.read(shared_directory / "formats" / "made-up" / file_name)
    assert get_cleaned_rows(observations, name)["value"].sum() == pytest.approx(12.5, abs=0.05)


def test_ghcnh_accumulation_is_no_hourly_reading(shared_directory):
    observations = sc.read(shared_directory / "formats" / "made-up" / "ghcnh_codes.psv")
    assert np.nanmax(get_readings(observations, "precipitation")) == 2.8
    assert get_cleaned_rows(observations, "precipitation")["value"].sum() == pytest.approx(42.5)


@pytest.mark.parametrize("celsius", [-8, 3, 25])
@pytest.mark.parametrize("is_imperial", [False, True])
def test_meteostat_export_has_one_unit_system(text_reader, celsius, is_imperial):
    table = pd.DataFrame(
        {
            "time": HOURS,
            "temp": celsius,
            "dwpt": celsius - 5.0,
            "rhum": 70,
            "prcp": 0,
            "wspd": 36.0,
            "wpgt": None,
        }
    )
    if is_imperial:
        table[["temp", "dwpt"]] = table[["temp", "dwpt"]] * 1.8 + 32
    observations = text_reader(table.to_csv(index=False))
    units = [
        observations.variables[observations.names.index(name)].unit
        for name in ("temp", "prcp", "wspd")
    ]
    assert units == (["°F", "in", "mph"] if is_imperial else ["°C", "mm", "km/h"])


def test_meteostat_model_output_is_no_reading(text_reader):
    sources = ["metar"] * 80 + ["metno_forecast"] * 16
    sources[40] = "dwd_mosmix"
    parts = {part: getattr(HOURS, part) for part in ("year", "month", "day", "hour")}
    table = pd.DataFrame(parts | {"temp": 10 + HOURS.hour / 2, "temp_source": sources})
    observations = text_reader(table.to_csv(index=False))
    assert observations.grid.length == 80
    assert np.flatnonzero(np.isnan(get_readings(observations, "temp"))).tolist() == [40]
    assert "set_aside" in {note.kind for note in observations.notes}


def test_home_assistant_keeps_changes_between_samples(text_reader):
    changes = {
        "outdoor_temperature": [(minute, 10 + minute / 100) for minute in range(0, 65, 5)],
        "wind_gust": [(0, 10), (13, 80), (14, 12)],
        "rain_rate": [(0, 0), (22, 30), (24, 0)],
    }
    lines = [
        f"sensor.{entity},{state},{HOURS[0] + pd.Timedelta(minutes=minute):%Y-%m-%dT%H:%M:%S}Z"
        for entity, states in changes.items()
        for minute, state in states
    ]
    table = text_reader("\n".join(["entity_id,state,last_changed", *lines])).to_frame()
    assert table["wind_gust"].tolist() == [10, 10, 80, 12, 12, 12, 12]
    assert table["rain_rate"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "elevation", [{}, {"elevation": None}, {"elevation": float("nan")}, {"elevation": 7}]
)
def test_open_meteo_keys_come_in_any_order(text_reader, elevation):
    times = pd.date_range("2025-01-01", periods=5000, freq="h").strftime("%Y-%m-%dT%H:%M").tolist()
    response = {
        "latitude": 48.8,
        "longitude": 2.3,
        "utc_offset_seconds": 3600,
        "hourly_units": {"temperature_2m": "°C"},
        "hourly": {"time": times, "temperature_2m": [5.5] * len(times)},
    }
    observations = text_reader(json.dumps(response | elevation, sort_keys=True))
    assert observations.grid.label(0) == "2025-01-01 00:00+01:00"
    assert observations.station().latitude == 48.8
    assert observations.station().elevation == (7 if elevation == {"elevation": 7} else None)


@pytest.mark.parametrize("offset", [7200, -18_000, 46_800])
@pytest.mark.parametrize(("section", "seconds"), [("daily", 86_400), ("hourly", 3600)])
def test_open_meteo_unix_times_are_local(text_reader, section, seconds, offset):
    times = int(DATES[0].timestamp()) - offset + seconds * np.arange(5)
    response = {
        "latitude": 48.8,
        "longitude": 2.3,
        "elevation": 7,
        "utc_offset_seconds": offset,
        section: {"time": times.tolist(), "temperature_2m": [1, 2, 3, 4, 5]},
    }
    grid = text_reader(json.dumps(response)).grid
    assert grid.label(0)[:16] == ("2024-01-01" if section == "daily" else "2024-01-01 00:00")
    assert grid.step == seconds
