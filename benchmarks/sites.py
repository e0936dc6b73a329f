"""The forecast page under load, and a refresh of many guided sites.

python benchmarks/sites.py SHARED [page] [refresh]

SHARED holds services/, whose stub of Open-Meteo has real runs for Budva. Every site has
Budva's last 400 days of readings, moved to the present.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
from timing import STATIONCAST_EXECUTABLE, measure_process

from stationcast.sites.config import Site
from stationcast.sites.repository import SiteRepository

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(sys.argv[1], "services")))

import open_meteo  # noqa: E402

HOUR_COUNT = 400 * 24
SITE = Site(
    name="Site",
    timezone="Europe/Podgorica",
    latitude=42.29,
    longitude=18.84,
    guidance="open-meteo",
    questions=["gdd(since 1 April)", "best(rain == 0 and wind < 10, 4h)"],
    watch={"path": "feed.csv"},
)


def create_fitted_repository(path, readings):
    """Create a repository with one site, fitted on all but the last hour of `readings`."""
    repository = SiteRepository(path)
    repository.initialize_directory()
    repository.add_site(SITE)
    readings[:-1].to_csv(repository.path / "feed.csv", index=False)
    seconds, megabytes = measure_process(STATIONCAST_EXECUTABLE, "refresh", repository.path)
    print(f"A site's first refresh, with its download: {seconds:.1f} s, {megabytes:.0f} MB")
    readings.to_csv(repository.path / "feed.csv", index=False)
    return repository


def measure_refresh(template):
    for site_count in (1, 10, 100):
        repository = SiteRepository(
            shutil.copytree(template.path, template.path.with_name(f"of-{site_count}"))
        )
        for _ in range(site_count - 1):
            shutil.copytree(
                template.ensure_site_directory("site"),
                repository.ensure_site_directory(repository.add_site(SITE)),
                dirs_exist_ok=True,
            )
        seconds, megabytes = measure_process(STATIONCAST_EXECUTABLE, "refresh", repository.path)
        print(
            f"A new hour at {site_count} site(s): {seconds:.1f} s, {megabytes:.0f} MB", flush=True
        )


def measure_page_latency(template):
    """Time requests while the server refits a site whose model was deleted."""
    repository = SiteRepository(shutil.copytree(template.path, template.path.with_name("served")))
    (repository.ensure_site_directory("site") / "model.stationcast").unlink()
    command = STATIONCAST_EXECUTABLE, "serve", repository.path, "--port", "0"
    server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    address, _, token = server.stdout.readline().strip().partition("/?token=")
    headers = {"Authorization": f"Bearer {token}", "Accept-Encoding": "identity"}
    latencies_by_path = {"/sites/site": [], "/api/sites/site/forecast": []}
    sizes = {}
    try:
        with httpx.Client(base_url=address, headers=headers, trust_env=False) as client:
            while not (repository.ensure_site_directory("site") / "model.stationcast").exists():
                for path, latencies in latencies_by_path.items():
                    start = time.perf_counter()
                    sizes[path] = len(client.get(path).raise_for_status().content)
                    latencies.append(1000 * (time.perf_counter() - start))
                time.sleep(0.05)
    finally:
        server.terminate()
        server.communicate()
    for path, latencies in latencies_by_path.items():
        print(
            f"{path}, {len(latencies)} requests during a refit: "
            f"median {np.median(latencies):.1f} ms, "
            f"95% within {np.quantile(latencies, 0.95):.1f} ms, "
            f"{sizes[path] / 1000:.0f} kB"
        )


if __name__ == "__main__":
    service = open_meteo.Service.live()
    with tempfile.TemporaryDirectory() as scratch, open_meteo.serving(service) as address:
        os.environ.update(
            STATIONCAST_OPEN_METEO_URL=address, XDG_CACHE_HOME=scratch, NO_PROXY="127.0.0.1"
        )
        fitted_repository = create_fitted_repository(
            Path(scratch, "one"), service.record(open_meteo.present())[-HOUR_COUNT:]
        )
        for name, run_case in {"page": measure_page_latency, "refresh": measure_refresh}.items():
            if name in sys.argv[2:] or not sys.argv[2:]:
                run_case(fitted_repository)
