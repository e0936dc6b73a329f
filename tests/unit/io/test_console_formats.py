"""Synthetic files in the layouts of consoles and archives, and the variables forecast from them."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from synthetic_data import make_weather_table

import stationcast as sc

ISD = (
    '"STATION","DATE","NAME","WND","TMP","DEW","AA1"\n'
    '"72503014732","2020-01-01T00:51:00","FIELD, NY US","270,1,N,0046,1","-0016,1","+9999,9","01,0005,9,5"\n'
    '"72503014732","2020-01-01T01:51:00","FIELD, NY US","999,9,C,0000,1","+0250,3","-0050,1","06,0030,9,5"\n'
)
OPEN_METEO = {
    "latitude": 52.5,
    "longitude": 13.4,
    "utc_offset_seconds": 7200,
    "elevation": 38.0,
    "hourly_units": {"time": "iso8601", "temperature_2m": "°F", "precipitation": "inch"},
    "hourly": {
        "time": ["2024-07-01T00:00", "2024-07-01T01:00"],
        "temperature_2m": [50, None],
        "precipitation": [0, 0.1],
    },
}

# The file, its second time, and for some variables their first two values in metric units.
FILES = {
    "Davis desktop": (
        "\t\tTemp\tOut\tWind\t\t\tIn \nDate\tTime\tOut\tHum\tDir\tBar  \tRain\tTemp\n"
        "5/19/25\t7:00 p\t68.0\t50\tSW\t29.921\t0.00\t75\n5/19/25\t8:00 "
        "p\t59.0\t60\t---\t29.921\t0.10\t75\n",
        "2025-05-19 20:00",
        {
            "Temp Out": (20, 15),
            "Bar": (1013.24, 1013.24),
            "Rain": (0, 2.54),
            "Wind Dir": (225, None),
        },
    ),
    "Davis cloud": (
        '"Orchard"\n"1/11/19 00:00 : 1 Month"\n"","Vantage Pro2","Vantage Pro2"\n'
        '"Date & Time","Temp - °C","Rain - mm"\n"21/11/2019 00:00","4,5","0,2"\n"21/11/2019 00:30","--","0,0"\n',
        "2019-11-21 00:30",
        {"Temp - °C": (4.5, None), "Rain - mm": (0.2, 0)},
    ),
    "WeeWX CSV": (
        "dateTime,usUnits,interval,outTemp,rain,windSpeed\n1700000100,1,5,50,0.1,0\n1700000400,16,5,11,0.1,36\n",
        "2023-11-14 22:20+00:00",
        {"outTemp": (10, 11), "rain": (2.54, 1), "windSpeed": (0, 10)},
    ),
    "HOBO": (
        '"Plot Title: Vines"\n"#","Date Time, GMT-06:00","Temp, °F (LGR S/N: 1, SEN S/N: 1)","Details"\n'
        "1,03/26/19 05:00:00 PM,50.0,Series: Temp, °F\n2,03/26/19 05:30:00 PM,41.0,Devices\n",
        "2019-03-26 17:30-06:00",
        {"Temp, °F (LGR S/N: 1, SEN S/N: 1)": (10, 5)},
    ),
    "Weather Underground": (
        "\nEDT,Max TemperatureF, Mean Sea Level PressureIn,PrecipitationIn, WindDirDegrees<br />\n"
        "2015-6-1,68,29.921,T,40<br />\n2015-6-2,59,29.921,0.10,50<br />\n",
        "2015-06-02",
        {"Max TemperatureF": (20, 15), "PrecipitationIn": (0, 2.54), "WindDirDegrees": (40, 50)},
    ),
    "Visual Crossing": (
        "name,datetime,tempmax,precip,precipprob,stations\n"
        'Oslo,2023-06-01,21.5,0,0,"A,B"\nOslo,2023-06-02,18.0,4.2,100,"A,C"\n',
        "2023-06-02",
        {"tempmax": (21.5, 18), "precip": (0, 4.2)},
    ),
    "NDBC": (
        "#YY  MM DD hh mm WDIR WSPD  PRES  ATMP\n#yr  mo dy hr mn degT m/s    hPa  degC\n"
        "2019 08 01 00 00  999  5.0 9999.0  15.1\n2019 08 01 00 10  230   MM 1017.2 999.0\n",
        "2019-08-01 00:10+00:00",
        {"WDIR": (None, 230), "WSPD": (5, None), "PRES": (None, 1017.2), "ATMP": (15.1, None)},
    ),
    "NOAA LCD": (
        "STATION,DATE,REPORT_TYPE,HourlyDryBulbTemperature,HourlyPrecipitation,HourlyStationPressure\n"
        "722190,2020-01-01T22:52:00,FM-15,50,T,29.9\n722190,2020-01-01T23:30:00,FM-16,41,0.04,29.9\n"
        "722190,2020-01-01T23:52:00,FM-15,41,0.10,29.9\n722190,2020-01-01T23:59:00,SOD  ,,,\n"
        "722190,2020-01-02T00:52:00,FM-15,41s,0,29.9\n722190,2020-01-02T01:52:00,FM-15,41,0,29.9\n",
        "2020-01-01 23:52",
        {"HourlyDryBulbTemperature": (10, 5), "HourlyPrecipitation": (0, 2.54)},
    ),
    "ECA&D": (
        "EUROPEAN CLIMATE ASSESSMENT & DATASET (ECA&D)\n\nFILE FORMAT (MISSING VALUE CODE IS "
        "-9999):\n\n"
        "17-21 TX   : maximum temperature in 0.1 &#176;C\n23-27 Q_TX : "
        "Quality code for TX (0='valid')\n\n"
        " SOUID,    DATE,   TX, Q_TX\n   741,19010101,   68,    0\n   741,19010102,-9999,    9\n",
        "1901-01-02",
        {"TX": (6.8, None)},
    ),
    "Home Assistant": (
        "entity_id,state,last_changed\n"
        "sensor.outdoor_temperature,12.5,2024-03-01T09:58:01.120Z\n"
        "sensor.outdoor_temperature,unavailable,2024-03-01T10:04:00.000Z\n"
        "sensor.outdoor_humidity,70,2024-03-01T09:57:00.000Z\n"
        "sensor.outdoor_humidity,71,2024-03-01T10:25:00.000Z\n",
        "2024-03-01 10:10+00:00",
        {"outdoor_temperature": (12.5, None), "outdoor_humidity": (70, 70)},
    ),
    "GHCNh": (
        "Station_ID|Station_name|Year|Month|Day|Hour|Minute|temperature|temperature_Measurement_Code|temperature_Quality_Code|wind_speed|wind_speed_Quality_Code\n"
        "USW1|FIELD|2023|01|01|00|00|-1.6||1|4.6|1\nUSW1|FIELD|2023|01|01|01|00|25.0||3|5.1|1\n",
        "2023-01-01 01:00+00:00",
        {"temperature": (-1.6, None), "wind_speed": (4.6, 5.1)},
    ),
    "ISD": (
        ISD,
        "2020-01-01 01:51+00:00",
        {"TMP": (-1.6, None), "DEW": (None, -5), "WND speed": (4.6, 0), "AA1": (0.5, None)},
    ),
    "Meteostat": (
        "time,temp,prcp,wspd,wpgt,coco\n2023-01-01 00:00:00,3.5,0.2,36,,7\n2023-01-01 "
        "01:00:00,3.0,0,18,54,3\n",
        "2023-01-01 01:00",
        {"temp": (3.5, 3), "wspd": (10, 5), "wpgt": (None, 15)},
    ),
    "Meteostat bulk": (
        "2023-01-01,00,3.5,1.0,84,0.2,,270,36.0,,1010.0,,7\n2023-01-01,01,3.0,1.0,87,0.0,,260,18.0,54.0,1010.2,,3\n",
        "2023-01-01 01:00+00:00",
        {"temp": (3.5, 3), "wspd": (10, 5)},
    ),
    "Open-Meteo JSON": (
        json.dumps(OPEN_METEO),
        "2024-07-01 01:00+02:00",
        {"temperature_2m (°F)": (10, None), "precipitation (inch)": (0, 2.54)},
    ),
    "Ambient": (
        "Date,Dew Point (°F),Daily Rain "
        "(in)\n2022-09-26T23:48:00-0500,50,0.11\n2022-09-26T23:33:00-0500,41,0.01\n",
        "2022-09-26 23:48-05:00",
        {"Dew Point (°F)": (5, 10), "Daily Rain (in)": (None, 2.54)},
    ),
    "glued units": (
        "time,BP_inHg_Avg,AirTF,windspeedmph\n2024-07-01 00:00,29.921,50,0\n2024-07-01 "
        "01:00,29.921,59,22.3694\n",
        "2024-07-01 01:00",
        {"BP_inHg_Avg": (1013.24, 1013.24), "AirTF": (10, 15), "windspeedmph": (0, 10)},
    ),
    "GHCN with a header": (
        "ID,DATE,ELEMENT,DATA_VALUE,M_FLAG,Q_FLAG,S_FLAG,OBS_TIME\n"
        "USW00000001,20240501,TMAX,253,,,W,\nUSW00000001,20240501,PRCP,25,,,W,\n"
        "USW00000001,20240502,TMAX,68,,,W,\nUSW00000001,20240502,PRCP,900,,X,W,\n",
        "2024-05-02",
        {"TMAX": (25.3, 6.8), "PRCP": (2.5, None)},
    ),
    "GHCN abroad": (
        "STATION,DATE,PRCP,TMAX\nMXN00000001,2024-05-01,2.5,26\nMXN00000001,2024-05-02,0.0,27\n",
        "2024-05-02",
        {"TMAX": (26, 27), "PRCP": (2.5, 0)},
    ),
    "a daily logger table": (
        '"TOA5","Orchard","CR1000","1","Std","CPU:a.CR1","1","Daily"\n"TIMESTAMP","RECORD","Rain_mm_Tot"\n'
        '"TS","RN","mm"\n"","","Tot"\n"2024-05-20 00:00:00",1,0\n"2024-05-21 00:00:00",2,12\n',
        "2024-05-20",
        {"Rain_mm_Tot": (0, 12)},
    ),
    "DWD before 2000": (
        "STATIONS_ID;MESS_DATUM;QN;TT_10;eor\n3;199907011200;1;10.0;eor\n3;199907011210;1;11.0;eor\n",
        "1999-07-01 12:10+01:00",
        {"TT_10": (10, 11)},
    ),
}


@pytest.fixture
def text_reader(tmp_path):
    def read_text(text, file_encoding="utf-8", **options):
        (tmp_path / "download").write_text(text, file_encoding)
        return sc.read(tmp_path / "download", **options)

    return read_text


def get_metric_values(observations, name):
    return observations.select(variables=[name]).in_units("metric").accepted_values.ravel()


@pytest.mark.parametrize("layout", FILES)
def test_console_layout_is_read(text_reader, layout):
    text, second_time, expected = FILES[layout]
    observations = text_reader(text)
    assert observations.grid.label(1) == second_time
    for name, values in expected.items():
        assert_allclose(
            get_metric_values(observations, name)[:2], np.array(values, float), atol=0.01
        )


@pytest.mark.parametrize(
    "name",
    [
        "ghcn_tenths_cold",
        "gsod_partial",
        "power_monthly",
        "iem_5min",
        "iem_awos",
        "iem_non_us",
        "om_two_places",
        "om_previous",
        "eccc_july",
    ],
)
def test_documented_provider_conventions_are_applied(shared_directory, name):
    path = shared_directory / "formats" / "made-up" / f"{name}.csv"
    checks = {
        "ghcn_tenths_cold": lambda: (
            get_metric_values(sc.read(path), "TMAX")[0] == pytest.approx(6.8)
        ),
        "gsod_partial": lambda: np.isnan(get_metric_values(sc.read(path), "PRCP")[1]),
        "power_monthly": lambda: (
            get_metric_values(sc.read(path), "PRECTOTCORR")[0] == pytest.approx(63.55)
        ),
        "iem_5min": lambda: (
            not np.isnan(get_metric_values(sc.read(path, step="1h"), "tmpf")[1:]).any()
        ),
        "iem_awos": lambda: (
            get_metric_values(sc.read(path, step="1d"), "p01i")[1] == pytest.approx(7.62)
        ),
        "iem_non_us": lambda: "p01i" not in sc.read(path).names,
        "om_two_places": lambda: (
            (len(sc.read(path).stations), sc.read(path).grid.label(0)[-6:]) == (2, "+09:00")
        ),
        "om_previous": lambda: sc.read(path).variables[1].kind == "precipitation",
        "eccc_july": lambda: (
            sc.read(path, timezone="America/Toronto").grid.to_timestamps()[0]
            == pd.Timestamp("2024-07-01 00:00-05:00")
        ),
    }
    assert checks[name]()


def test_weewx_database_is_read_only_during_write(tmp_path):
    path = tmp_path / "weewx.sdb"
    with closing(sqlite3.connect(path)) as writer:
        writer.execute("create table archive (dateTime integer, usUnits, interval, outTemp real)")
        writer.executemany(
            "insert into archive values (?, 17, 5, ?)", [(1700000100, 4), (1700000400, 5)]
        )
        writer.commit()
        writer.execute("insert into archive values (1700000700, 17, 5, 6)")
        before = path.read_bytes()
        assert_allclose(get_metric_values(sc.read(path), "outTemp"), [4, 5])
        assert path.read_bytes() == before
        writer.commit()


def test_weewx_unit_is_not_questioned_after_temperature_step():
    """WeeWX's simulator starts near 32 °F, before the real driver is configured."""
    rows = np.arange(600)
    temperatures = np.where(rows < 8, 24.0, 70.0) + np.sin(rows / 40)
    table = pd.DataFrame(
        {"dateTime": 1700000100 + 300 * rows, "usUnits": 1, "interval": 5, "outTemp": temperatures}
    )
    assert_allclose(sc.clean(sc.read(table)).values[0, 10:, 0], temperatures[10:])


@pytest.mark.parametrize("override", ["km/h", "wind_speed:km/h"])
def test_speed_unit_is_not_parsed_as_rain_rate(override):
    table = make_weather_table(50, "10min")
    assert_allclose(
        get_metric_values(sc.read(table, columns={"wind_speed": override}), "wind_speed"),
        table.wind_speed / 3.6,
    )


def test_packed_field_is_not_parsed_as_decimal(text_reader):
    with pytest.raises(sc.InputError) as error:
        text_reader(
            'time,air\n2020-01-01 00:00,"-0016,1"\n2020-01-01 01:00,"+0021,1"\n2020-01-01 02:00,"+0030,1"\n'
        )
    assert error.value.kind == "unreadable" and "-0016,1" in str(error.value)


def test_grid_aligns_with_majority_of_rows(text_reader):
    times = ["2024-01-01 00:07", *pd.date_range("2024-01-01 00:30", periods=30, freq="30min")]
    observations = text_reader(
        "time,temp\n" + "".join(f"{str(time)[:16]},{index}\n" for index, time in enumerate(times))
    )
    assert set(observations.grid.to_timestamps().minute) == {0, 30}


def test_wrong_encoding_suggests_option(text_reader):
    text = "Дата;Температура\n01.06.2024;5\n02.06.2024;6\n13.06.2024;7\n"
    with pytest.raises(sc.InputError) as error:
        text_reader(text.replace("Дата", "日付").replace("Температура", "気温"), "shift_jis")
    assert "encoding" in {option.name for option in error.value.note.options}
    assert text_reader(text, "cp1251", encoding="cp1251").names == ("Температура",)


def test_default_forecast_excludes_and_names_auxiliary_columns(run_cli, tmp_path):
    table = make_weather_table(300, "h", start="2021-07-01")
    auxiliary_columns = {
        "Indoor Temperature": 21 + table.temperature / 20,
        "inHumidity": table.humidity / 2,
        "Feels Like": table.temperature - 1,
        "Battery (V)": 3 + table.wind_speed / 100,
        "Relative Pressure": table.pressure + 12,
        "UV": table.wind_speed.round(),
    }
    pd.concat([pd.DataFrame(auxiliary_columns), table], axis=1).to_csv(
        tmp_path / "in.csv", index=False
    )
    status, _, messages = run_cli(
        "forecast", tmp_path / "in.csv", "--model", "arima", "--out", tmp_path / "out.csv"
    )
    forecast = set(pd.read_csv(tmp_path / "out.csv").variable)
    assert status == 0 and forecast - {"pressure", "Relative Pressure"} == set(table.columns) - {
        "time",
        "pressure",
    }
    assert len(forecast) == 6 and all(name in messages for name in auxiliary_columns)
    indoor_forecast = sc.forecast(
        sc.read(tmp_path / "in.csv"), "arima", variables="Indoor Temperature"
    )
    assert indoor_forecast.mean.mean() == pytest.approx(22, abs=0.5)


@pytest.mark.parametrize(
    "name",
    ["tempinf", "dewPointin", "wh65batt", "Temp CH1(℃)", "Rain Duration", "precipitation_hours"],
)
def test_auxiliary_column_is_not_forecast_by_default(name):
    table = make_weather_table(100)[["time", "pressure"]].assign(
        **{name: make_weather_table(100, seed=1).humidity / 4}
    )
    assert sc.forecast(sc.read(table), "persistence").names == ("pressure",)


def test_high_and_low_headers_are_temperature_extremes(text_reader):
    observations = text_reader("Date,High,Low\n2024-05-01,71,52\n2024-05-02,68,55\n")
    assert [variable.quantity_name for variable in observations.variables] == [
        "maximum temperature",
        "minimum temperature",
    ]
