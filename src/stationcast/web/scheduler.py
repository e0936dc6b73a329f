"""Hourly refresh of the sites, in a subprocess so that no request waits for a fit."""

from __future__ import annotations

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from stationcast.sites.config import Site
from stationcast.sites.delivery import deliver_messages
from stationcast.sites.repository import SiteRepository
from stationcast.sites.snapshot import Status, load_state, save_state
from stationcast.utils.errors import InputError

# By this time past the hour, a console that reports every five minutes has completed the hour.
REFRESH_OFFSET_SECONDS = 6 * 60
_POLL_INTERVAL_SECONDS = 5
_DELIVERY_INTERVAL_SECONDS = 30
_STALL_TIMEOUT_SECONDS = 1800  # a refresh that reports no progress for this long is killed
_NICENESS = 10


def _get_refresh_hour(seconds: float) -> int:
    return int((seconds - REFRESH_OFFSET_SECONDS) // 3600)


class RefreshScheduler:
    """Refreshes each site hourly, when its settings change, and on request."""

    def __init__(self, repository: SiteRepository) -> None:
        self.repository = repository
        self.lock = threading.Lock()
        self.wake_event = threading.Event()
        self.stop_event = threading.Event()
        self.queued_site_ids: dict[str, None] = {}
        self.running_site_ids: list[str] = []
        self.batch_start_time = 0.0
        # By site ID: the settings and the hour of its last refresh.
        self.last_scheduled: dict[str, tuple[Site, int]] = {}
        self.process: subprocess.Popen[bytes] | None = None

    def start_threads(self) -> None:
        for run_loop in (self._run_refresh_loop, self._run_delivery_loop):
            threading.Thread(target=run_loop, daemon=True).start()

    def stop_threads(self) -> None:
        self.stop_event.set()
        self.wake_event.set()
        if self.process:
            self.process.terminate()

    def request_refresh(self, site_ids: Iterable[str]) -> None:
        with self.lock:
            self.queued_site_ids |= dict.fromkeys(site_ids)
        self.wake_event.set()

    def is_refreshing(self, site_id: str) -> bool:
        if site_id in self.queued_site_ids:
            return True
        return site_id in self.running_site_ids and not self._has_finished(site_id)

    def _has_finished(self, site_id: str) -> bool:
        status = load_state(Status, self.repository.path / "sites" / site_id)
        return bool(status and status.state != "working" and status.time >= self.batch_start_time)

    def _pop_due_sites(self) -> list[str]:
        sites = self.repository.load_settings().sites
        hour = _get_refresh_hour(time.time())
        with self.lock:
            due_site_ids = [
                site_id
                for site_id, site in sites.items()
                if self.last_scheduled.get(site_id) != (site, hour)
            ]
            self.batch_start_time = time.time()
            self.running_site_ids = [
                site_id
                for site_id in dict.fromkeys([*self.queued_site_ids, *due_site_ids])
                if site_id in sites
            ]
            self.queued_site_ids = {}
        self.last_scheduled |= {
            site_id: (sites[site_id], hour) for site_id in self.running_site_ids
        }
        return self.running_site_ids

    def _run_refresh_process(self, site_ids: list[str]) -> None:
        """Run `stationcast refresh`. If it dies or hangs, fail one site and requeue the rest."""
        command = [
            sys.executable,
            "-P",
            "-m",
            "stationcast",
            "refresh",
            str(self.repository.path),
            "--site",
            ",".join(site_ids),
        ]
        self.process = process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL
        )
        with suppress(OSError, AttributeError):  # Windows has no such call
            os.setpriority(os.PRIO_PROCESS, process.pid, _NICENESS)
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_INTERVAL_SECONDS)
            statuses = (
                load_state(Status, self.repository.path / "sites" / site_id) for site_id in site_ids
            )
            status_times = [status.time for status in statuses if status]
            if time.time() - max([self.batch_start_time, *status_times]) > _STALL_TIMEOUT_SECONDS:
                process.kill()
        unfinished_site_ids = [
            site_id
            for site_id in site_ids
            if site_id in self.repository.load_settings().sites and not self._has_finished(site_id)
        ]
        if unfinished_site_ids and not self.stop_event.is_set():
            message = f"The refresh process ended early, with exit status {process.returncode}."
            save_state(
                Status(state="failed", message=message, time=time.time()),
                self.repository.ensure_site_directory(unfinished_site_ids[0]),
            )
            self.request_refresh(unfinished_site_ids[1:])

    def _run_refresh_loop(self) -> None:
        while not self.stop_event.is_set():
            self.wake_event.clear()
            with suppress(InputError, OSError):  # the pages report an invalid settings file
                if site_ids := self._pop_due_sites():
                    self._run_refresh_process(site_ids)
            self.running_site_ids = []
            self.wake_event.wait(_POLL_INTERVAL_SECONDS)

    def _run_delivery_loop(self) -> None:
        while not self.stop_event.wait(_DELIVERY_INTERVAL_SECONDS):
            with suppress(InputError):
                for site_id, site in self.repository.load_settings().sites.items():
                    with suppress(InputError, OSError):
                        if site.notify:
                            deliver_messages(
                                self.repository.ensure_site_directory(site_id), site, time.time()
                            )
