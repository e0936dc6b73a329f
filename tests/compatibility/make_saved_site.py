"""Write a site directory on synthetic data, with the observations that it must retain.

    PYTHONPATH=tests/support python tests/compatibility/make_saved_site.py OUTPUT_DIRECTORY

Run it once for each format of site directories, with the release that writes that format.
"""

import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from open_meteo_stub import HOUR, make_hourly_readings
from site_server import TIMEZONE, make_console_form, run_alert_receiver

from stationcast.sites.config import Site
from stationcast.sites.database import open_database
from stationcast.sites.refresh import refresh_sites
from stationcast.sites.repository import SiteRepository
from stationcast.sites.sources import console
from stationcast.sites.sources.merge import load_site_observations

FIRST_REFRESH_TIME = pd.Timestamp("2026-03-20 12:10", tz="UTC").timestamp()
LAST_REFRESH_TIME = FIRST_REFRESH_TIME + 24 * HOUR


def refresh_at(repository, timestamp):
    with patch("time.time", lambda: timestamp):
        return dict(refresh_sites(repository))


def write_saved_site(output_directory, alerts_address):
    """Readings come in all three ways. Two forecasts are issued, and each raises an alert."""
    repository = SiteRepository(output_directory / "sites")
    repository.initialize_directory()
    site = Site(
        name="Farm",
        timezone=TIMEZONE,
        latitude=45.5,
        longitude=15,
        questions=["gdd(since 10 March)"],
        alerts=[{"event": "any(temperature > -20, tonight)"}],
        notify=[alerts_address],
        files=[{"name": "old.csv"}],
        watch={"path": "feed.csv"},
    )
    site_directory = repository.ensure_site_directory(repository.add_site(site))
    split_time = FIRST_REFRESH_TIME - 100 * HOUR
    make_hourly_readings(FIRST_REFRESH_TIME - 330 * HOUR, split_time).to_csv(
        site_directory / "uploads/old.csv", index=False
    )
    make_hourly_readings(split_time, FIRST_REFRESH_TIME).to_csv(
        repository.path / "feed.csv", index=False
    )
    assert refresh_at(repository, FIRST_REFRESH_TIME) == {"farm": []}
    hourly = (
        make_hourly_readings(FIRST_REFRESH_TIME, LAST_REFRESH_TIME + HOUR)
        .set_index("time")
        .iloc[:, 0]
    )
    for time, celsius in hourly.resample("10min").interpolate().items():
        if time.timestamp() <= LAST_REFRESH_TIME:
            form = make_console_form(time.timestamp(), round(32 + 1.8 * celsius, 1))
            with open_database(site_directory) as connection:
                console.add_reading(
                    connection, {key: str(value) for key, value in form.items()}, LAST_REFRESH_TIME
                )
    assert refresh_at(repository, LAST_REFRESH_TIME) == {"farm": []}
    observations = load_site_observations(
        site_directory, repository.load_settings().get_site("farm")
    )
    observations.to_frame().to_csv(
        output_directory / "record.csv", index=False, float_format="%.7g"
    )
    for path in (*repository.path.rglob("*.lock"), *repository.path.glob(".token")):
        path.unlink()


if __name__ == "__main__":
    with run_alert_receiver() as (address, _):
        write_saved_site(Path(sys.argv[1]), address)
