"""A site's rain from several sources, and the notes that reading them produces."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from stationcast.data.flags import Flag
from stationcast.sites.config import Site
from stationcast.sites.database import _SCHEMA, open_database
from stationcast.sites.sources import console
from stationcast.sites.sources.merge import (
    SOURCE_ERROR_KINDS,
    ingest_sources,
    load_site_observations,
)

TIMES = pd.date_range("2024-05-01 00:10", periods=4 * 144, freq="10min")
RAIN = pd.Series(0.0, TIMES)
RAIN["2024-05-01 10:10":"2024-05-01 11:00"] = 0.254
RAIN["2024-05-02 22:10":"2024-05-03 12:00"] = np.tile([0.254, 0.762, 0.508], 28)
DAILY_COUNTS = RAIN.groupby((TIMES - pd.Timedelta("1s")).date).cumsum()
COLUMNS = {
    "rain (mm)": RAIN,
    "daily rain (mm)": DAILY_COUNTS,
    "yearly rain (mm)": 300 + RAIN.cumsum(),
}


def make_site(**settings):
    return Site(name="Farm", timezone="UTC", latitude=51.5, longitude=0, guidance="", **settings)


def make_table(name):
    temperatures = 12 + 4 * np.sin(np.arange(len(TIMES)) / 23)
    return (
        pd.DataFrame({"temperature (°C)": temperatures, name: COLUMNS[name]})
        .rename_axis("time")
        .round(4)
    )


def refresh_sources(directory, site):
    return list(ingest_sources(directory, directory, site)), load_site_observations(directory, site)


def sum_rain(observations):
    return np.nansum(observations.values[0, :, observations.names.index("rain")])


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("rotation_row", [287, 288, 291])
def test_rotated_log_loses_no_rain_and_no_hour(tmp_path, name, rotation_row):
    table, site = make_table(name), make_site(watch={"path": "log.csv"})
    stops = [rotation_row + count for count in (1, 2, 9, 30)] + [len(table)]
    for first, stop in [(0, 200), (0, rotation_row), *((rotation_row, stop) for stop in stops)]:
        table[first:stop].to_csv(tmp_path / "log.csv")
        notes, observations = refresh_sources(tmp_path, site)
        assert not [note for note in notes if note.kind in SOURCE_ERROR_KINDS]
    hours = observations.to_frame()
    np.testing.assert_allclose(
        hours["rain"][1:], RAIN.to_numpy().reshape(-1, 6).sum(axis=1)[1:], atol=1e-3
    )
    assert hours["temperature"].count() == 96


@pytest.mark.parametrize("export_rows", [slice(0, 336), slice(336, 400), slice(5, 576, 12)])
def test_console_outage_and_export_count_rain_once(tmp_path, export_rows):
    """The console is silent from 02:00 to 12:00 on 3 May."""
    (tmp_path / "uploads").mkdir()
    table = make_table("yearly rain (mm)")[export_rows]
    table.to_csv(tmp_path / "uploads" / "export.csv")
    with open_database(tmp_path):
        pass
    for time, count in DAILY_COUNTS.drop(TIMES[300:359]).items():
        form = {"dateutc": str(time), "tempf": "50", "dailyrainin": f"{count / 25.4:.3f}"}
        with open_database(tmp_path) as connection:
            connection.execute("PRAGMA synchronous = OFF")
            console.add_reading(connection, form, time.timestamp())
    _, observations = refresh_sources(tmp_path, make_site(files=[{"name": "export.csv"}]))
    assert sum_rain(observations) == pytest.approx(RAIN.sum(), abs=0.01)


@pytest.mark.parametrize(
    ("name", "gap_row_count"),
    [
        ("daily rain (mm)", 0),
        ("daily rain (mm)", 20),
        ("yearly rain (mm)", 0),
        ("yearly rain (mm)", 150),
    ],
)
@pytest.mark.parametrize("is_watched", [False, True])
def test_counter_rise_between_sources_is_kept(tmp_path, name, gap_row_count, is_watched):
    (tmp_path / "uploads").mkdir()
    table = make_table(name)
    table[:303].to_csv(tmp_path / "uploads" / "earlier.csv")
    table[303 + gap_row_count :].to_csv(tmp_path / "uploads" / "later.csv")
    site = make_site(files=[{"name": "later.csv"}, {"name": "earlier.csv"}])
    if is_watched:
        site = make_site(files=[{"name": "earlier.csv"}], watch={"path": "uploads/later.csv"})
    assert sum_rain(refresh_sources(tmp_path, site)[1]) == pytest.approx(RAIN.sum(), abs=0.01)
    _, observations = refresh_sources(tmp_path, make_site(files=[{"name": "earlier.csv"}]))
    if not is_watched:
        assert sum_rain(observations) == pytest.approx(RAIN[:300].sum(), abs=0.01)


def test_short_upload_takes_form_from_earlier_upload(tmp_path):
    (tmp_path / "uploads").mkdir()
    table = make_table("daily rain (mm)").rename(columns={"daily rain (mm)": "rain (mm)"})
    parts = {"a.csv": table[:144], "b.csv": table[144:280], "c.csv": table[280:]}
    for name, rows in parts.items():
        rows.to_csv(tmp_path / "uploads" / name)
    _, observations = refresh_sources(tmp_path, make_site(files=[{"name": name} for name in parts]))
    assert sum_rain(observations) == pytest.approx(RAIN.sum(), abs=0.01)


def test_notes_are_yielded_on_every_refresh(tmp_path):
    make_table("daily rain (mm)").to_csv(tmp_path / "log.csv")
    site = make_site(watch={"path": "log.csv"})
    first, second = (refresh_sources(tmp_path, site)[0] for _ in range(2))
    assert first == second
    assert [note.options[0].value for note in second if note.kind == "rain"] == [
        ("daily rain (mm)", "amount")
    ]


def test_ambiguous_file_keeps_kind_and_options(tmp_path):
    (tmp_path / "log.csv").write_text(
        "date,temp (°C)\n01/01/2024,5\n01/02/2024,6\n01/03/2024,7\n", "utf-8"
    )
    for _ in range(2):
        (note,), _ = refresh_sources(tmp_path, make_site(watch={"path": "log.csv"}))
        assert note.kind == "ambiguous" and {option.name for option in note.options} == {"dates"}


def test_format_1_gap_total_becomes_an_interval(tmp_path):
    start = int(TIMES[5].timestamp())
    # Each hour's rain, and the total that format 1 kept at the end of a gap.
    hours = [(1.0, None), (None, None), (None, 6.0), (0.5, None)]
    with closing(sqlite3.connect(tmp_path / "site.sqlite")) as connection, connection:
        connection.executescript(_SCHEMA + "PRAGMA user_version = 1;")
        connection.execute("INSERT INTO sources VALUES ('console', 'UTC 0', 3600)")
        connection.executemany(
            "INSERT INTO steps (source, time, temperature, rain, rain_since_gap) "
            "VALUES ('console', ?, 10, ?, ?)",
            [(start + 3600 * index, *hour) for index, hour in enumerate(hours)],
        )
    _, observations = refresh_sources(tmp_path, make_site())
    np.testing.assert_allclose(observations.to_frame()["rain"], [1, np.nan, np.nan, 0.5])
    assert observations.flags[0, 1:3, 1].tolist() == [Flag.IN_GAP, Flag.MULTISTEP_TOTAL]
    assert sum_rain(observations) == 7.5
