"""Station locations from files, from the `at` and `sites` options, and in saved models."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import get_forecast_values, make_weather_table

import stationcast as sc
from stationcast.utils.errors import InvalidOptionError, UnreadableFileError

TABLE = make_weather_table(60)


def get_location(observations, name=None):
    station = observations.station(name)
    return station.latitude, station.longitude, station.elevation, station.zone


@pytest.mark.parametrize(
    ("preamble", "expected"),
    [
        ("LATITUDE:;-8,36\nLONGITUDE:;-36,02\nALTITUDE:;852\n", (-8.36, -36.02, 852)),
        ("Lat 33.9 S Lon 70.5° W, elevation 1000 ft\n", (-33.9, -70.5, 304.8)),
        ("Latitude: 48.1, Longitude: 350.5\n", (48.1, -9.5, None)),
        ("Lat 48° 30' N Lon 11° 15' E\n", (None, None, None)),  # never read as 48 and 11
        ("Latitude: 39.5, Longitude: −116.5, Elevation: 1,993 m\n", (39.5, -116.5, 1993)),
        ("Latitude: 999, Longitude: 10\n", (None, None, None)),
    ],
)
def test_parses_location_in_preamble(tmp_path, preamble, expected):
    (tmp_path / "a.csv").write_text(preamble + TABLE.to_csv(index=False), "utf-8")
    assert get_location(sc.read(tmp_path / "a.csv"))[:3] == pytest.approx(expected)


def test_uses_each_stations_last_coordinates():
    moved_rows = TABLE.assign(
        station="A", lat=np.repeat([50.0, 51.0], 30), lon=7, **{"Elevation (m)": 80}
    )
    observations = sc.read(pd.concat([moved_rows, moved_rows.assign(station="B", lat=np.nan)]))
    assert (
        get_location(observations, "A") == (51, 7, 80, "Europe/Berlin")
        and not observations.station("B").has_coordinates
    )
    assert observations.names == tuple(TABLE.columns[1:])


@pytest.mark.parametrize("at", ["-33.86,151.21,39", "-33.86, 151.21, 39", (-33.86, 151.21, 39)])
def test_given_location_overrides_file_and_is_saved(at, tmp_path):
    observations = sc.read(TABLE.assign(lat=1, lon=2, elev=3), at=at, timezone="Australia/Sydney")
    sc.fit(observations, "climatology").save(tmp_path / "m")
    updated = sc.load(tmp_path / "m").update(sc.read(make_weather_table(70).assign(lat=1, lon=2)))
    assert get_location(updated) == (-33.86, 151.21, 39, "Australia/Sydney")
    assert get_location(updated.update(at="10,20")) == (10, 20, None, "Africa/Ndjamena")


@pytest.mark.parametrize("at", ["91,0", "12", "1,2,3,4", "1,2,99999", "nan,3"])
def test_rejects_invalid_coordinates(at):
    with pytest.raises(InvalidOptionError, match=at):
        sc.read(TABLE, at=at)


def test_reads_sites_table(tmp_path, run_cli):
    rows = pd.concat([TABLE.assign(station=name) for name in ("Farm", "007", "Shed")])
    rows.to_csv(tmp_path / "a.csv", index=False)
    (tmp_path / "sites.csv").write_text(
        "Name;Station;Lat;Lon;Timezone\nx;FARM;42,29;18,84;europe/podgorica\ny;007;-1,5;30;\nz;Far;0;0;\n"
    )
    arguments = [
        "--sites",
        tmp_path / "sites.csv",
        "--model",
        "climatology",
        "--save",
        tmp_path / "m",
    ]
    status, _, messages = run_cli("fit", tmp_path / "a.csv", *arguments)
    assert status == 0 and "lacks Shed" in messages
    fitted = sc.load(tmp_path / "m")
    assert get_location(fitted, "Farm") == (42.29, 18.84, None, "Europe/Podgorica")
    assert get_location(fitted, "007")[:2] == (-1.5, 30)
    status, _, messages = run_cli("clean", tmp_path / "a.csv", "--at", "1,2")
    assert status == 2 and "--sites" in messages


@pytest.mark.parametrize(
    "cells",
    [
        "45.51;−122.62;1,250",
        "45.51;(122.62);1 250 m",
        "45.51;122.62-;1250.0",
        "45,51;-122,62;1.250",
        "4.551E+01;-1.2262e2;1.25e3",
        "４５．５１;－１２２．６２;1250",
        "45.51º N;122.62 West;4101.05 ft",
        "N45.51;W 122.62°;1250",
    ],
)
def test_parses_each_notation_of_site_coordinates(cells, tmp_path):
    text = f"station;latitude;longitude;elevation\nB;1;2;3\nA;{cells}\nC;1;2;3\n"
    (tmp_path / "sites.csv").write_text(text, "utf-8")
    observations = sc.read(TABLE.assign(station="A"), sites=tmp_path / "sites.csv")
    assert get_location(observations)[:3] == pytest.approx((45.51, -122.62, 1250))


@pytest.mark.parametrize("longitude", ["122 37 12 W", "122°37'W", "122.62 O"])
def test_rejects_site_coordinate_that_is_not_decimal_degrees(longitude):
    sites = pd.DataFrame({"station": ["A"], "latitude": ["45.5"], "longitude": [longitude]})
    with pytest.raises(UnreadableFileError):
        sc.read(TABLE.assign(station="A"), sites=sites)


def test_applies_sites_to_partitions(tmp_path):
    rows = pd.concat([TABLE.assign(station="A"), TABLE.assign(station="B")])
    rows.to_parquet(tmp_path, partition_cols=["station"], index=False)
    sites = pd.DataFrame({"station": ["B"], "latitude": [5.0], "longitude": [6.0]})
    fitted = sc.fit(sc.Partitioned(tmp_path, options={"sites": sites}), "climatology")
    assert get_location(fitted, "B")[:2] == (5, 6) and not fitted.station("A").has_coordinates


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("open-meteo/open-meteo-52.55N13.41E38m.csv", (52.548, 13.408, 38)),
        ("xlsx/open-meteo-52.55N13.41E38m.xlsx", (52.548, 13.408, 38)),
        (
            "nasa-power/POWER_Point_Daily_20000101_20241212_033d36N_006d88E_LST.csv",
            (33.361, 6.875, 62.57),
        ),
        ("inmet/dados_caruaru_2020.CSV", (-8.365, -36.028, 852)),
        ("metoffice-historic/oxforddata.txt", (51.761, -1.262, 63)),
        ("gsod/72586699999.csv", (42.483, -114.483, 1265)),
        ("dwd-hourly/stundenwerte_RR_00044_akt.zip", (52.934, 8.237, 44)),
        ("eccc-hourly/en_climate_hourly_ON_6158733_01-2003_P1H.csv", (43.68, -79.63, None)),
    ],
)
def test_reads_provider_location(shared_directory, file, expected):
    assert get_location(sc.read(shared_directory / "formats" / file))[:3] == pytest.approx(
        expected, abs=0.001
    )


def test_daily_update_keeps_timezone_and_dates():
    table = make_weather_table(200)
    fitted = sc.fit(sc.read(table[:190], timezone="Europe/Berlin"), "arima", verify=False)
    assert fitted.station().zone == "Europe/Berlin"
    expected = get_forecast_values(fitted.update(sc.read(table[:191])).forecast())
    offset_rows = table.assign(
        time=table.time.dt.tz_localize("Europe/Berlin").map(pd.Timestamp.isoformat)
    )
    for row in (table[190:191], offset_rows[190:191]):  # in summer, midnight is 23:00 standard time
        assert_allclose(
            get_forecast_values(fitted.update(sc.read(row, like=fitted)).forecast()), expected
        )
