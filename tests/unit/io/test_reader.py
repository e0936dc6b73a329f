"""Equivalence of the ordinary encodings of a table, and rejection of invalid files."""

import gzip
import socket
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from synthetic_data import make_weather_table

import stationcast as sc
from stationcast.data.header_parser import parse_header
from stationcast.io import containers
from stationcast.utils.errors import LimitExceededError

NAMES = ["temperature (°C)", "pressure", "rain"]
TABLE = make_weather_table(80, "6h", start="2023-12-25")[
    ["time", "temperature", "pressure", "rain"]
]
TABLE = TABLE.set_axis(["time", *NAMES], axis=1)
TABLE.loc[7, "rain"] = np.nan
TEXT = TABLE.to_csv(index=False)
HEADER, *LINES = TEXT.splitlines()


@pytest.fixture
def file_reader(tmp_path):
    def read_content(content, **options):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return sc.read(tmp_path / "file", **options)

    return read_content


def assert_equals_table(observations):
    assert [name.lower() for name in observations.names] == [name.lower() for name in NAMES]
    assert [variable.unit for variable in observations.variables] == ["°C", "hPa", "mm"]
    assert len(observations.stations) == 1
    assert_array_equal(observations.grid.to_timestamps(), TABLE.time)
    assert_allclose(observations.values[0], TABLE[NAMES])


def format_csv(table=TABLE, **options):
    return table.to_csv(index=False, **options)


def format_grouped_numbers(marker, thousands, separator):
    translation = str.maketrans({".": marker, ",": thousands})
    return format_csv(
        TABLE.assign(
            **{
                name: TABLE[name].map(lambda value: f"{value:,.1f}".translate(translation))
                for name in NAMES
            }
        ),
        sep=separator,
    )


def format_split_times(**parts):
    return format_csv(
        TABLE[NAMES].assign(
            **{name: TABLE.time.dt.strftime(variant) for name, variant in parts.items()}
        )
    )


ENCODINGS = {
    "semicolons and decimal commas": format_csv(sep=";", decimal=","),
    "quoted decimal commas": format_csv(decimal=","),
    "tabs": format_csv(sep="\t"),
    "pipes": format_csv(sep="|"),
    "spaces after commas": TEXT.replace(",", ", "),
    "thousands commas": format_grouped_numbers(".", ",", ","),
    "thousands points": format_grouped_numbers(",", ".", ";"),
    "thousands spaces": format_grouped_numbers(",", "\u202f", ";"),
    "windows": TEXT.replace("\n", "\r\n").encode("cp1252"),
    "old mac lines": TEXT.replace("\n", "\r"),
    "utf-16": TEXT.encode("utf-16"),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "gzip": gzip.compress(TEXT.encode()),
    "upper case": TEXT.upper(),
    "title": "Farm weather; exported 2024-02-01\nLatitude,52.1\n\n" + TEXT,
    "padded title": "Farm weather,,,\n,,,\n" + TEXT,
    "excel's separator line": "sep=;\n" + format_csv(sep=";"),
    "comments": "# logger 7\n# " + TEXT + "# end\n",
    "empty rows": "\n".join([HEADER, "", *LINES[:9], ",,,", "", *LINES[9:], ",,,"]),
    "repeated header": "\n".join([HEADER, *LINES[:40], HEADER, *LINES[40:]]),
    "total row": TEXT + "Total,,,55\n",
    "trailing separators": "\n".join([HEADER, *(line + "," for line in LINES)]),
    "dropped trailing blanks": "\n".join(line.rstrip(",") for line in [HEADER, *LINES]),
    "reversed": format_csv(TABLE[::-1]),
    "shuffled": format_csv(TABLE.sample(frac=1, random_state=0)),
    "exact duplicates": format_csv(pd.concat([TABLE, TABLE[10:50]])),
    "index and bookkeeping": TABLE.assign(
        id=7, lat=52.1, scan=range(80), qc_flag=1, sky="dull"
    ).to_csv(),
    "long": format_csv(TABLE.melt("time").sort_values("time", kind="stable")),
    "unicode minus": TEXT.replace(",-", ",−"),
    "date and time apart": format_split_times(Date="%d.%m.%Y", Time="%H:%M"),
    "date and hour": format_split_times(date="%Y%m%d", hour="%H"),
    "date and hhmm": format_split_times(date="%Y/%m/%d", time="%H%M"),
    "parts": format_split_times(Year="%Y", Month="%b", Day="%d", Hour="%H", Minute="%M"),
    "day of year": format_split_times(YEAR="%Y", DOY="%j", HR="%H"),
    "serial numbers": format_csv(
        TABLE.assign(time=(TABLE.time - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"))
    ),
    **{
        f"missing as {marker}": format_csv(na_rep=marker)
        for marker in ("NA", "-", "M", "#N/A", "-9999", "999.9", "-99.9")
    },
    **{
        variant: format_csv(date_format=variant)
        for variant in (
            "%d/%m/%Y %H:%M",
            "%m/%d/%Y %I:%M %p",
            "%d.%m.%y %H:%M:%S",
            "%d-%b-%Y %H:%M",
            "%B %d, %Y %I %p",
            "%a %d %b %Y %Hh%M",
            "%Y/%m/%d %H:%M",
            "%Y%m%d%H",
            "%Y%m%d%H%M",
            "%Y%m%dT%H%M%S",
            "%Y-%m-%dT%H:%M:%S.000",
        )
    },
}


@pytest.mark.parametrize("variant", ENCODINGS)
def test_reads_each_encoding_identically(file_reader, variant):
    assert_equals_table(file_reader(ENCODINGS[variant]))


def test_reads_workbook_parquet_archive_and_frame(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        pd.DataFrame({"About": ["Farm weather"]}).to_excel(
            workbook, sheet_name="Notes", index=False
        )
        TABLE.to_excel(workbook, sheet_name="Data", startrow=2, startcol=1, index=False)
    TABLE.astype({"pressure": "float32"}).to_parquet(tmp_path / "a.parquet")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("first.csv", format_csv(TABLE[:50]))
        archive.writestr("second.csv", format_csv(TABLE[45:], sep=";"))
        archive.writestr("about.txt", "Recorded at the farm.")
    for source in (*tmp_path.iterdir(), TABLE, TABLE.set_index("time"), TABLE.astype(str)):
        assert_equals_table(sc.read(source))


def test_joins_files_by_time_variable_and_station(tmp_path):
    assert_equals_table(sc.read(TABLE[40:], TABLE[:45]))
    assert_equals_table(sc.read([TABLE[["time", name]] for name in NAMES]))
    later_rows = TABLE[40:].rename(columns={NAMES[0]: "Temperature (°F)"})
    assert_equals_table(
        sc.read(
            TABLE[:40], later_rows.assign(**{"Temperature (°F)": later_rows.iloc[:, 1] * 1.8 + 32})
        )
    )
    assert sc.read(
        TABLE.assign(site="B"), TABLE.assign(site="A"), TABLE.assign(site="a ")
    ).stations == ("A", "B")
    (tmp_path / "hill.csv").write_text(TEXT)
    (tmp_path / "dale.csv").write_text(format_csv(TABLE.assign(pressure=TABLE.pressure + 9)))
    assert sc.read(tmp_path / "hill.csv", tmp_path / "dale.csv").stations == ("dale", "hill")


def test_detects_station_column_with_any_name(file_reader):
    observations = file_reader(
        format_csv(pd.concat([TABLE.assign(paddock=name) for name in ("007", "north")]))
    )
    assert observations.stations == ("007", "north")


def test_stacks_month_columns(file_reader):
    months = "Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec"
    rows = [
        f"{2020 + index}," + ",".join(str(12.5 * index + month % 5) for month in range(12)) + ",99"
        for index in range(3)
    ]
    observations = file_reader("\n".join([f"Year,{months},Annual", *rows]))
    assert (
        observations.grid.label(13),
        observations.values[0, 13, 0],
        observations.grid.length,
    ) == (
        "2021-02-01",
        13.5,
        36,
    )


def test_parses_keywords_as_values(file_reader):
    observations = file_reader(
        "date,Rain,Wind speed,Wind,temp\n"
        "2024-01-01,T,Calm,N,12.5 °F\n2024-01-02,<0.1,3,ssw,(1.5)\n"
        "2024-01-03,2,4,E,oops\n2024-01-04,0,1,NW,3\n2024-01-05,0,1,W,4\n"
    )
    assert_allclose(
        observations.values[0, :3], [[0, 0, np.nan, 12.5], [0, 3, 202.5, -1.5], [2, 4, 90, np.nan]]
    )
    assert (observations.variables[2].kind, observations.variables[3].unit) == (
        "wind_direction",
        "°F",
    )
    assert "'oops'" in " ".join(observations.notes)


def test_masks_sentinel_by_variable_kind(file_reader):
    observations = file_reader("date,pressure,temp\n2024-01-01,999.9,999.9\n2024-01-02,999,5\n")
    assert_allclose(observations.values[0], [[999.9, np.nan], [999, 5]])


@pytest.mark.parametrize(
    ("name", "expected_description"),
    [
        ("MinTemp", "minimum temperature, no unit"),
        ("MAXTEMP", "maximum temperature, no unit"),
        ("temp_f", "temperature, °F"),
        ("TempC", "temperature, °C"),
        ("Dew Point Temp [°C]", "dew point, °C"),
        ("soil_temperature", "surface temperature, no unit"),
        ("Luftfeuchte %", "humidity, %"),
        ("wind_speed_10m (mp/h)", "wind speed, mph"),
        ("windgustdir", "wind direction, no unit"),
        ("WindGustSpeed", "maximum wind gust, no unit"),
        ("precip_in", "precipitation, in"),
        ("pressure (in)", "pressure, inHg"),
        ("Solar radiation W/m2", "radiation, W/m²"),
        ("precipitation_probability", "a number, no unit"),
        ("drainage", "a number, no unit"),
        ("temperature_anomaly", "a number, no unit"),
    ],
)
def test_parses_header(name, expected_description):
    assert parse_header(name).format_description() == expected_description


def test_infers_units_and_applies_overrides():
    table = make_weather_table(400)[["time"]].assign(
        temp=np.linspace(30, 85, 400), baro=29.9, x=np.arange(400) % 7
    )
    assert [variable.unit for variable in sc.read(table).variables] == ["°F", "inHg", ""]
    observations = sc.read(table, columns={"X": "wind_speed:kn", "baro": "ignore", "temp": "K"})
    assert [variable.format_description() for variable in observations.variables] == [
        "temperature, K",
        "wind speed, kn",
    ]
    assert_allclose(observations.in_units("metric").values[0, 1, 1], 1852 / 3600)


@pytest.mark.parametrize("variant", ["%d/%m/%Y", "%m/%d/%Y"])
@pytest.mark.parametrize(
    ("step", "row_count", "start"),
    [("h", 288, "2024-01-01"), ("D", 12, "2024-03-01"), ("MS", 30, "2020-01-01")],
)
def test_chooses_date_order_without_gaps(file_reader, variant, step, row_count, start):
    table = make_weather_table(row_count, step, start=start)
    assert_array_equal(
        file_reader(format_csv(table, date_format=variant + " %H:%M")).grid.to_timestamps(),
        table.time,
    )


@pytest.mark.parametrize(
    ("text", "expected_kind", "options", "expected"),
    [
        (
            "date,t\n01/01/2024,1\n02/01/2024,2\n03/01/2024,4\n",
            "ambiguous",
            {"dates": "mdy"},
            ("2024-03-01", 4),
        ),
        (
            'date,p\n2024-01-01,"1,013"\n2024-01-02,"1,015"\n',
            "ambiguous",
            {"decimal": "."},
            ("2024-01-02", 1015),
        ),
        (
            "date,Тепло\n2024-01-01,1\n2024-01-02,2\n".encode("cp932") + b"\x81\x90",
            "unreadable",
            {"encoding": "cp932"},
            ("2024-01-02", 2),
        ),
    ],
)
def test_names_option_that_resolves_ambiguous_file(
    file_reader, text, expected_kind, options, expected
):
    with pytest.raises(sc.InputError) as raised:
        file_reader(text)
    assert raised.value.kind == expected_kind
    assert {option.name for option in raised.value.note.options} == set(options)
    observations = file_reader(text, **options)
    assert (
        observations.grid.label(observations.grid.length - 1),
        observations.values[0, -1, 0],
    ) == expected


@pytest.mark.parametrize(
    ("content", "expected_kind", "expected_text"),
    [
        ("", "no_readings", ""),
        (HEADER, "no_readings", ""),
        ("\n".join(LINES), "no_readings", "header"),
        (format_csv(TABLE[NAMES]), "no_readings", "pressure"),
        (format_csv(TABLE[["time"]].assign(sky="dull")), "no_readings", "sky"),
        (TEXT + "2024-02-01 00:00:00,1,5,1013,2,0\n", "unreadable", "82"),
        (format_csv(pd.concat([TABLE, TABLE.assign(pressure=900)])), "ambiguous", "2023-12-25"),
        (gzip.compress(TEXT.encode())[:200], "unreadable", ""),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "unreadable", "encoding"),
        (
            ",".join(["time", *(f"c{index}" for index in range(1500))])
            + "\n2024-01-01"
            + ",1" * 1500,
            "past_limit",
            "1,000",
        ),
    ],
    ids=lambda value: str(value)[:16],
)
def test_rejects_invalid_file(file_reader, content, expected_kind, expected_text):
    with pytest.raises(sc.InputError) as raised:
        file_reader(content)
    assert raised.value.kind == expected_kind
    assert expected_text in str(raised.value)


def test_reads_without_network_access(monkeypatch, tmp_path):
    calls = []

    def reject_call(*arguments, **options):
        calls.append(arguments)
        raise OSError("network access")

    for name in "connect", "connect_ex", "sendto":
        monkeypatch.setattr(socket.socket, name, reject_call)
    monkeypatch.setattr(socket, "getaddrinfo", reject_call)
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    TABLE.assign(lat=52.1, lon=5.2).to_parquet(tmp_path / "a.parquet")
    TABLE.to_excel(tmp_path / "a.xlsx", index=False)
    for path in tmp_path.iterdir():
        for at in None, "52.1,5.2":
            assert sc.read(path, at=at, step="1d").grid.length
    assert calls == []


def test_rejects_gzip_past_size_limit(file_reader, monkeypatch):
    monkeypatch.setattr(containers, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(LimitExceededError):
        file_reader(gzip.compress(b"0" * 200_000))


def test_ignores_truncated_last_number(file_reader):
    assert np.isnan(file_reader(TEXT + "2024-01-14 00:00:00,3.5,10").values[0, -1, 1])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.integers(0, 700), st.integers(0, 12), st.text(',;"\n 09-:/.eT', max_size=4)),
        max_size=4,
    )
)
def test_reads_or_rejects_damaged_file(tmp_path_factory, edits):
    text, path = TEXT[:700], tmp_path_factory.getbasetemp() / "damaged.csv"
    for position, deleted_count, insertion in edits:
        text = text[:position] + insertion + text[position + deleted_count :]
    path.write_text(text, encoding="utf-8")
    try:
        observations = sc.read(path)
    except sc.InputError as error:
        assert str(error).endswith((".", "rain"))
    else:
        assert observations.values.shape == (
            len(observations.stations),
            observations.grid.length,
            len(observations.names),
        )


def test_rejects_compressed_table_past_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("stationcast.io.containers.MAX_FILE_BYTES", 1_000_000)
    table = pd.DataFrame({"time": "2020-01-01", "temp": ["x" * 2000] * 1000})
    table.to_csv(tmp_path / "a.csv.gz")
    table.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        with pytest.raises(LimitExceededError):
            sc.read(path)


def test_rejects_too_many_variables():
    names = [f"probe {index}" for index in range(3000)]
    long_table = pd.DataFrame(
        {"time": np.repeat(TABLE.time[:3], 3000), "variable": names * 3, "value": 1}
    )
    with pytest.raises(LimitExceededError, match="3,000"):
        sc.read(long_table)
    wide_table = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 300)), columns=names[:300])
    with pytest.raises(LimitExceededError, match="100"):
        sc.forecast(sc.read(wide_table.assign(time=TABLE.time)))
