"""Site directories that released versions wrote must open, whole, in every later one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from make_saved_site import HOUR, LAST_REFRESH_TIME, refresh_at
from numpy.testing import assert_allclose

from stationcast.sites.database import open_database
from stationcast.sites.repository import SiteRepository
from stationcast.sites.snapshot import Snapshot, load_state
from stationcast.sites.sources.merge import load_site_observations

SITE_PATHS = sorted((Path(__file__).parents[1] / "saved").glob("site-format-*"))


@pytest.mark.parametrize("path", SITE_PATHS, ids=lambda path: path.name)
def test_site_keeps_observations_scores_and_alerts(path, tmp_path, monkeypatch):
    # Nothing listens at the fixture's alert address.
    monkeypatch.setattr("stationcast.sites.refresh.deliver_messages", lambda *_: 0)
    repository = SiteRepository(shutil.copytree(path / "sites", tmp_path / "sites"))
    site_directory = repository.ensure_site_directory("farm")
    expected = pd.read_csv(path / "record.csv")
    before = load_state(Snapshot, site_directory)
    assert refresh_at(repository, LAST_REFRESH_TIME + HOUR / 2) == {"farm": []}

    actual = load_site_observations(
        site_directory, repository.load_settings().get_site("farm")
    ).to_frame()
    after = load_state(Snapshot, site_directory)
    assert actual.time.astype(str).tolist() == expected.time.tolist()
    numeric_columns = expected.select_dtypes("number").columns
    assert_allclose(actual[numeric_columns], expected[numeric_columns], rtol=1e-6)
    assert after.made > before.made and len(after.days.steps) == 7 and len(after.questions) == 1
    assert before.track.scores and after.track.scores == before.track.scores
    with open_database(site_directory) as connection:  # tonight's alert is not raised again
        assert connection.execute("SELECT count(*) FROM messages").fetchone() == (2,)
