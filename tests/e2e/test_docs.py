"""The manual's examples run, its links resolve, and the studies reproduce their figures."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from synthetic_data import make_weather_table

from stationcast.api.sample import SAMPLE_PATH

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page):
    return re.findall(r"```(sh|python)\n(.*?)```", page.read_text(encoding="utf-8"), re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES[1:] if extract_code_blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page, run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SAMPLE_PATH, tmp_path)
    for language, code in extract_code_blocks(page):
        if language == "python":
            exec(code, {})
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            status, _, stderr = run_cli(*arguments)
            assert (program, status) == ("stationcast", 0), stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text(encoding="utf-8")) if anchor else []
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


def run_study(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_sydney_study_prints_r_reference_values(shared_directory, tmp_path):
    stdout = run_study(
        "sydney_study.py",
        shared_directory / "data/weatherAUS.csv.gz",
        "--figure",
        tmp_path / "a.png",
    )
    for expected_text in ("-2.71", "1439.40", "12441.60", "1667.39", "96.96", "peak_megabytes"):
        assert expected_text in stdout
    assert (tmp_path / "a.png").stat().st_size > 10_000


def test_hybrid_study_runs(tmp_path):
    make_weather_table(400).to_csv(tmp_path / "a.csv", index=False)
    stdout = run_study(
        "hybrid_study.py",
        tmp_path / "a.csv",
        "--budget",
        0.01,
        "--seeds",
        2,
        "--figure",
        tmp_path / "a.png",
    )
    rows = re.findall(r"(?m)^(arima|hybrid)((?: +\d+\.\d+){5})$", stdout)
    (arima_mse, *_), (mse, rmse, mae, ratio, _) = (
        list(map(float, dict(rows)[name].split())) for name in ("arima", "hybrid")
    )
    # The synthetic variables predict one another, which only the hybrid can use.
    assert ratio == pytest.approx(mse / arima_mse, abs=0.02) and ratio < 1
    assert mae < rmse < 0.5 and "over seeds" in stdout
