"""Synthetic files in each provider's format, and the real ones in ../shared."""

import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stationcast as sc

DLY = "".join(
    f"XX000000001200102{element}"
    + "".join(f"{value:5}{flags}" for value, flags in slots)
    + "-9999   " * (31 - len(slots))
    + "\n"
    for element, slots in {
        "TMAX": [(-15, "  6"), (250, " I6")],
        "PRCP": [(0, "T 6"), (123, "  6")],
    }.items()
)
INMET = (
    "REGIAO:;S\nUF:;RS\nESTACAO:;VILA NOVA\nCODIGO (WMO):;A999\n"
    "DATA (YYYY-MM-DD);HORA (UTC);RADIACAO GLOBAL (KJ/m²);TEMPERATURA DO AR - BULBO SECO, HORARIA "
    "(°C);\n"
    "2010-01-01;03:00;1,5;,4;\n2010-01-01;04:00;-9999;-9999;\n"
).encode("latin-1")
BOM = (
    '"Daily Weather Observations for Wattle Creek, Victoria for August 2022"\n"Prepared at 13:00 UTC"\n\n'
    ',"Date","Minimum temperature (°C)","Direction of maximum wind gust ","Time of maximum wind gust","9am wind speed (km/h)"\n'
    ",2022-08-1,6.0,NNW,11:35,Calm\n,2022-08-2,-0.5, ,,36\n"
).encode("latin-1")

# The file, its station, its second time, and for some variables their first two values and unit.
FILES = {
    "BoM": (
        BOM,
        "Wattle Creek",
        "2022-08-02",
        {
            "9am wind speed (km/h)": (0, 10, "m/s"),
            "Direction of maximum wind gust": (337.5, None, "°"),
        },
    ),
    "GHCN dly": (
        DLY,
        "XX000000001",
        "2001-02-02",
        {"TMAX": (-1.5, None, "°C"), "PRCP": (0, 12.3, "mm")},
    ),
    "GHCN by station": (
        "XX000000001,20010201,TMIN,-31,,,7,0700\nXX000000001,20010202,TMIN,8,,,7,\n",
        "XX000000001",
        "2001-02-02",
        {"TMIN": (-3.1, 0.8, "°C")},
    ),
    "GHCN standard": (
        '"STATION","NAME","DATE","PRCP","TMAX"\n"USC00000001","A, B","2018-01-01","0.00","32"\n"USC00000001","A, B","2018-01-02","0.10","50"\n',
        "USC00000001",
        "2018-01-02",
        {"TMAX": (0, 10, "°C"), "PRCP": (0, 2.54, "mm")},
    ),
    "GHCN metric": (
        "STATION,DATE,PRCP,TMAX\nUSC00000001,2018-01-01,0.0,3.3\nUSC00000001,2018-01-02,2.5,5.0\n",
        "USC00000001",
        "2018-01-02",
        {"TMAX": (3.3, 5, "°C"), "PRCP": (0, 2.5, "mm")},
    ),
    "GHCN tenths": (
        "STATION,DATE,PRCP,TMAX\nUSC00000001,20180101,25,33\nUSC00000001,20180102,-9999,50\n",
        "USC00000001",
        "2018-01-02",
        {"TMAX": (3.3, 5, "°C"), "PRCP": (2.5, None, "mm")},
    ),
    "GSOD": (
        'STATION,DATE,NAME,TEMP,TEMP_ATTRIBUTES,STP,STP_ATTRIBUTES,PRCP,PRCP_ATTRIBUTES,FRSHTT\n01001,1995-01-01,X,"  50.0",5,012.1,5," 0.00",I,0\n01001,1995-01-02,X,9999.9,0,999.9,4," 1.00",G,0\n',
        "01001",
        "1995-01-02",
        {"TEMP": (10, None, "°C"), "STP": (1012.1, 999.9, "hPa"), "PRCP": (None, 25.4, "mm")},
    ),
    "ISD-Lite": (
        "2018 01 01 00    -1   -20 10370   310    51     2    -1 -9999\n2018 01 01 01    99   -21 "
        "-9999     0     0     2    15 -9999\n",
        "station",
        "2018-01-01 01:00+00:00",
        {
            "air_temperature": (-0.1, 9.9, "°C"),
            "precip_1h": (0, 1.5, "mm"),
            "wind_direction": (310, None, "°"),
        },
    ),
    "DWD": (
        "STATIONS_ID;MESS_DATUM;QN_3;   F;   D;eor\n  7;2021080823;  3; 2.5; 990;eor\n  "
        "7;2021080900;  3;-999; 200;eor\n",
        "7",
        "2021-08-09 00:00+00:00",
        {"F": (2.5, None, "m/s"), "D": (None, 200, "°")},
    ),
    "KNMI": (
        "# SOURCE: KNMI\n# T : in 0.1 degrees\n# STN,YYYYMMDD,   HH,    T,   RH,   DD\n\n "
        "999,20000101,   23,   -1,   -1,  990\n 999,20000101,   24,   57,    4,  180\n",
        "999",
        "2000-01-02 00:00+00:00",
        {"T": (-0.1, 5.7, "°C"), "RH": (0, 0.4, "mm"), "DD": (None, 180, "°")},
    ),
    "Environment Canada": (
        "\ufeffStation Name,Climate ID,Date/Time (LST),Year,Month,Day,Time (LST),Wind Dir (10s "
        "deg),Stn Press (kPa),Precip. Amount (mm),Precip. Amount Flag\nELK LAKE,1,2003-01-01 "
        "00:00,2003,01,01,00:00,31,99.5,0.0,T\nELK LAKE,1,2003-01-01 "
        "01:00,2003,01,01,01:00,0,99.6,9.0,A\n",
        "ELK LAKE",
        "2003-01-01 01:00",
        {
            "Wind Dir (10s deg)": (310, None, "°"),
            "Stn Press (kPa)": (995, 996, "hPa"),
            "Precip. Amount (mm)": (0, None, "mm"),
        },
    ),
    "Met Office": (
        "Little Snoring\nLocation: 1E 2N, Lat 52.8 Lon 0.9\n   yyyy  mm   tmax    tmin      af    "
        "rain     sun\n              degC    degC    days      mm   hours\n   2020   1    8.4*    "
        "2.7       4    62.8     ---\n   2020   2    3.2    -1.8      19    29.3    71.3#  "
        "Provisional\nSite closed\n",
        "Little Snoring",
        "2020-02-01",
        {"tmax": (8.4, 3.2, "°C"), "sun": (None, 71.3, "h")},
    ),
    "Open-Meteo": (
        "latitude,longitude,elevation,utc_offset_seconds,timezone,timezone_abbreviation\n28.6,77.2,214.0,19800,Asia/Kolkata,IST\n\ntime,temperature_2m (°F),weather_code (wmo code)\n2020-01-01T00:00,50,3\n2020-01-01T01:00,NaN,3\n2020-01-01T02:00,41,3\n",
        "station",
        "2020-01-01 01:00+05:30",
        {"temperature_2m (°F)": (10, None, "°C")},
    ),
    "NASA POWER": (
        "-BEGIN HEADER-\nParameter(s): \nT2M_MAX     MERRA-2 Maximum (C) \nPS     MERRA-2 Surface "
        "Pressure (kPa) \n-END "
        "HEADER-\nYEAR,MO,DY,T2M_MAX,PS\n2000,2,28,20.5,100.1\n2000,2,29,-999,99.9\n",
        "station",
        "2000-02-29",
        {"T2M_MAX": (20.5, None, "°C"), "PS": (1001, 999, "hPa")},
    ),
    "Iowa ASOS": (
        "#DEBUG: Format Typ -> comma\nstation,valid,tmpf,p01i,metar\nXYZ,2019-11-01 "
        "00:51,50.00,T,a\nXYZ,2019-11-01 01:20,51.00,0.05,b\nXYZ,2019-11-01 01:51,59.00,0.10,c\n"
        + "".join(f"XYZ,2019-11-01 0{hour}:51,M,0.00,d\n" for hour in range(2, 7)),
        "XYZ",
        "2019-11-01 01:51",
        {"tmpf": (10, 15, "°C"), "p01i": (0, 2.54, "mm")},
    ),
    "Campbell TOA5": (
        '"TOA5","Orchard","CR1000","1","Std","CPU:a.CR1","1","Hourly"\n"TIMESTAMP","RECORD","BattV_Min","PTemp_C","AirTC_Avg","WS_ms"\n"TS","RN","Volts","Deg C","Deg C","meters/second"\n"","","Min","Smp","Avg","WVc"\n"2016-08-01 00:00:00",1,12.5,30,4.25,7999\n"2016-08-01 00:10:00",2,12.5,30,"NAN",2\n',
        "Orchard",
        "2016-08-01 00:10",
        {"AirTC_Avg": (4.25, None, "°C"), "WS_ms": (None, 2, "m/s")},
    ),
    "INMET": (
        INMET,
        "VILA NOVA",
        "2010-01-01 04:00+00:00",
        {
            "RADIACAO GLOBAL (KJ/m²)": (1.5, 0, "kJ/m²"),
            "TEMPERATURA DO AR - BULBO SECO, HORARIA (°C)": (0.4, None, "°C"),
        },
    ),
}


@pytest.mark.parametrize("provider", FILES)
def test_provider_format_is_read(provider, tmp_path):
    content, station, second_time, expected = FILES[provider]
    (tmp_path / "download").write_bytes(content if isinstance(content, bytes) else content.encode())
    observations = sc.clean(sc.read(tmp_path / "download").in_units("metric"), fill="none").checked
    assert observations.notes[0].startswith(f"Format: {provider.split()[0]}")
    assert (observations.stations, observations.grid.label(1)) == ((station,), second_time)
    for name, (*values, unit) in expected.items():
        column = observations.select(variables=[name])
        np.testing.assert_allclose(column.values[0, :2, 0], np.array(values, float), atol=1e-9)
        assert column.variables[0].unit == unit
    assert not {"RECORD", "BattV_Min", "PTemp_C", "QN_3", "Time of maximum wind gust"} & set(
        observations.names
    )


def test_real_downloads_match_expected_values(shared_directory):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-B", shared_directory / "formats/check.py"]
    process = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert process.returncode == 0, process.stdout


@pytest.mark.parametrize("station", ["Farm", "Sacramento1", "Station0001", "72503"])
def test_user_table_with_ghcn_column_names_is_not_rescaled(station, tmp_path):
    rows = f"{station},2020-01-01,23,61,4\n{station},2020-01-02,21,75,0\n"
    (tmp_path / "user.csv").write_text("STATION,DATE,TMAX,humidity,PRCP\n" + rows)
    assert sc.read(tmp_path / "user.csv").values.tolist() == [[[23, 61, 4], [21, 75, 0]]]


@pytest.mark.parametrize("provider", ["GHCN tenths", "GSOD", "Environment Canada"])
def test_column_order_is_irrelevant(provider, tmp_path):
    content, _, _, expected = FILES[provider]
    table = pd.read_csv(io.StringIO(content), dtype=str)
    table.to_csv(tmp_path / "a.csv", index=False)
    table.iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    first, second = (
        sc.read(tmp_path / file_name).select(None, list(expected))
        for file_name in ("a.csv", "b.csv")
    )
    assert first.variables == second.variables
    np.testing.assert_array_equal(first.values, second.values)


def test_station_name_ignores_apostrophe_style():
    table = pd.DataFrame(
        {"station": ["St. John's", "St. John’s"], "date": ["2020-01-01", "2020-01-02"], "t": [1, 3]}
    )
    assert sc.read(table).values.tolist() == [[[1], [3]]]
