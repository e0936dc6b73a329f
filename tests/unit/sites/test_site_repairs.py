"""A site's page names every change to its readings, and reports ambiguities without stopping."""

import time

import pytest
from open_meteo_stub import make_hourly_readings

from stationcast.sites.config import Site
from stationcast.sites.repository import SiteRepository
from stationcast.sites.snapshot import Snapshot, load_state
from stationcast.web.formatting import build_notices

DAY = 86_400
TEMPERATURE_NAME = "temperature (°C)"


@pytest.fixture
def refresh_site(tmp_path, run_cli):
    """Return a function that refreshes a site from an upload and a watched file."""

    def refresh_from_rows(uploaded_rows, watched_rows):
        repository = SiteRepository(tmp_path / "sites")
        repository.initialize_directory()
        sources = {"files": [{"name": "old.csv"}], "watch": {"path": "feed.csv"}}
        site_id = repository.add_site(Site(name="Farm", timezone="Europe/Zagreb", **sources))
        (repository.ensure_site_directory(site_id) / "uploads").mkdir(parents=True, exist_ok=True)
        uploaded_rows.to_csv(
            repository.ensure_site_directory(site_id) / "uploads" / "old.csv", index=False
        )
        watched_rows.to_csv(repository.path / "feed.csv", index=False)
        status = run_cli("refresh", repository.path)[0]
        return status, load_state(Snapshot, repository.ensure_site_directory(site_id))

    return refresh_from_rows


@pytest.fixture
def table():
    return make_hourly_readings(time.time() - 14 * DAY, time.time())[["time", TEMPERATURE_NAME]]


def get_notices(snapshot, is_owner):
    return build_notices(snapshot, None, snapshot.latest, time.time(), is_owner)


def test_lists_conversion_and_removed_spike(refresh_site, table):
    table.loc[300, TEMPERATURE_NAME] += 22
    status, snapshot = refresh_site(
        table[:200].assign(**{TEMPERATURE_NAME: table[TEMPERATURE_NAME] + 273.15}), table[200:]
    )
    changes = " ".join(snapshot.changes)
    assert status == 0 and "converted from K" in changes and "spike (1 of temperature)" in changes
    assert any("converted from K" in notice.text for notice in get_notices(snapshot, True))
    assert not any("old.csv" in notice.text for notice in get_notices(snapshot, False))


def test_asks_about_step_between_sources_and_still_forecasts(refresh_site, table):
    table[TEMPERATURE_NAME] += -14 - table[TEMPERATURE_NAME][279]
    table.loc[280:, TEMPERATURE_NAME] = table[TEMPERATURE_NAME] * 1.8 + 32
    status, snapshot = refresh_site(table[:280], table[280:])
    [question] = [
        notice for notice in get_notices(snapshot, True) if notice.heading == "A question"
    ]
    assert status == 0 and snapshot.hours and "from °C to °F" in question.text
