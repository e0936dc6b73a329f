"""Chart axes, sentence formatting and the track record page."""

from datetime import UTC, datetime, timedelta

import pytest
from fastapi.testclient import TestClient

from stationcast.sites.config import Site
from stationcast.sites.repository import SiteRepository
from stationcast.sites.snapshot import Series, Snapshot, Step, Value, save_state
from stationcast.web.app import create_app
from stationcast.web.charts import build_meteogram_chart
from stationcast.web.formatting import format_sentence


@pytest.mark.parametrize("temperatures", [(-19, 19), (1, 9), (12, 12), (-30, 45), (0.5, 19)])
def test_temperature_axis_has_at_least_two_gridlines(temperatures):
    now = datetime(2025, 1, 1, tzinfo=UTC)
    steps = [
        Step(time=now + timedelta(hours=hour), values={"temperature": Value(mean=temperature)})
        for hour, temperature in enumerate(temperatures)
    ]
    series = Series(basis="station", origin=now, units={"temperature": "°C"}, steps=steps)
    (panel,) = build_meteogram_chart(series, steps, [], now).panels
    assert 2 <= len(panel.gridlines) <= 5


def test_sentence_is_capitalized_unless_it_starts_with_file_name():
    assert format_sentence("readings from K were removed.") == "Readings from K were removed."
    assert format_sentence("old.csv: 3 readings.") == "old.csv: 3 readings."
    assert format_sentence("") == ""


def test_track_page_shows_scores_chart_holdout_and_episodes(tmp_path):
    repository = SiteRepository(tmp_path / "sites")
    repository.initialize_directory()
    site_id = repository.add_site(Site(name="Farm", timezone="UTC"))
    start, end = (datetime(2025, 1, day, tzinfo=UTC) for day in (1, 2))
    variable = {"variable": "temperature", "unit": "°C"}
    score = variable | {"day": 1, "count": 1234, "error": 0.7, "held": 0.8, "raw_error": 1.9}
    outcome = {"median": 2, "q10": 1, "q90": 3, "raw": 4, "observed": 2}
    episode = variable | {"problem": "offset", "size": 3, "ongoing": True, "words": "3 °C high"}
    snapshot = Snapshot(
        made=end,
        step=3600,
        readings=24,
        readings_needed=24,
        track={
            "since": start,
            "forecasts": 4,
            "scores": [score],
            "outcomes": [outcome | {"time": time} for time in (start, end)],
        },
        trial={"heading": "Holdout heading", "header": list("abcdefg"), "lines": [list("1234567")]},
        health=[episode | {"start": start, "end": end}],
    )
    save_state(snapshot, repository.ensure_site_directory(site_id))
    app = create_app(repository, "127.0.0.1", is_loopback=True, on_ready=lambda: None)
    response = TestClient(app, base_url="http://127.0.0.1").get(
        f"/sites/{site_id}/track", headers={"Authorization": f"Bearer {repository.token}"}
    )
    for expected in ("1,234", '<path class="raw"', "Holdout heading", "Temperature: 3 °C high"):
        assert expected in response.text
