import os
import shutil
import sys
from pathlib import Path

import pytest
from open_meteo_stub import OpenMeteoStub, serve_stub
from playwright.sync_api import sync_playwright

from stationcast.cli.app import main
from stationcast.providers.open_meteo import OpenMeteo

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_directory():
    if not SHARED_DIRECTORY.is_dir():
        # A skip in CI would pass for a test that had run.
        abort = pytest.fail if os.environ.get("CI") else pytest.skip
        abort("the directory of real records, ../shared, is absent")
    return SHARED_DIRECTORY


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """Run the command in this process, and return its exit status, output and messages."""

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["stationcast", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code, *capsys.readouterr()

    return run_command


@pytest.fixture
def service(monkeypatch, tmp_path):
    """The stub of Open-Meteo, with an empty cache. Each public host is sent to it."""
    stub = OpenMeteoStub()
    public_url = OpenMeteo.build_url
    for name in ("STATIONCAST_OPEN_METEO_URL", "STATIONCAST_OPEN_METEO_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache" / name)
    monkeypatch.setattr("stationcast.providers.http_client._RETRY_DELAYS_SECONDS", (0, 0))
    with serve_stub(stub) as address:
        monkeypatch.setattr(
            OpenMeteo,
            "build_url",
            lambda *arguments: public_url(*arguments).replace("https:/", address),
        )
        yield stub


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        assert not os.environ.get("CI"), "CI must have Chromium"
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_ARGUMENTS)
