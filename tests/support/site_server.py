"""A real server process on loopback, its test inputs, and a receiver for its alerts."""

import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import numpy as np
import pandas as pd
from open_meteo_stub import make_hourly_readings

TIMEZONE = "Europe/Zagreb"


def wait_until(condition, timeout_seconds=300):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


class SiteServer:
    """`stationcast serve` in a subprocess. Without `open_meteo_url`, guidance is unreachable."""

    def __init__(self, directory, open_meteo_url=None):
        self.directory = directory
        # A port that is bound but not listening refuses connections, and no other process has it.
        self._closed_socket = socket.socket()
        self._closed_socket.bind(("127.0.0.1", 0))
        open_meteo_url = (
            open_meteo_url or f"http://127.0.0.1:{self._closed_socket.getsockname()[1]}"
        )
        self.environment = os.environ | {
            "STATIONCAST_OPEN_METEO_URL": open_meteo_url,
            "XDG_CACHE_HOME": str(directory.parent / "cache"),
            "NO_PROXY": "127.0.0.1",
        }

    def start_process(self):
        with (self.directory.parent / "log").open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "stationcast", "serve", self.directory, "--port", "0"],
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self.login_url = self.process.stdout.readline().strip()
        self.base_url, _, self.token = self.login_url.partition("/?token=")
        self.anonymous_client = httpx.Client(base_url=self.base_url, trust_env=False, timeout=60)
        headers = {"Authorization": f"Bearer {self.token}"}
        self.owner_client = httpx.Client(
            base_url=self.base_url, headers=headers, trust_env=False, timeout=60
        )
        return self

    def stop_process(self):
        """Kill the server and any refresh that it started, with no chance to clean up."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()
        self.owner_client.close()
        self.anonymous_client.close()

    __enter__ = start_process

    def __exit__(self, *_):
        self.stop_process()
        self._closed_socket.close()

    def add_site(self, name, file=None, **fields):
        form = {"name": name, "timezone": TIMEZONE, "place": "45.5, 15"} | fields
        response = self.owner_client.post(
            "/new", data=form, files=file and {"file": ("export.csv", file)}
        )
        assert response.status_code == 303, response.text
        if file:
            assert (
                self.owner_client.post(response.headers["Location"], data={"use": ""}).status_code
                == 303
            )
        return response.headers["Location"].split("/")[2]

    def wait_for_refresh(self, site_id):
        wait_until(lambda: not self.owner_client.get(f"/sites/{site_id}/progress").json()["busy"])


def make_ecowitt_export(day_count=16, hours_ago=1):
    """Return an Ecowitt SD card export: naive local times, and rain as a daily counter."""
    end_time = time.time() - 3600 * hours_ago
    hourly_temperature = make_hourly_readings(end_time - day_count * 86_400, end_time).set_index(
        "time"
    )["temperature (°C)"]
    temperature = hourly_temperature.resample("5min").interpolate().round(1)
    rng = np.random.default_rng(0)
    times = temperature.index.tz_convert(TIMEZONE)
    rain = (
        0.3
        * (np.sin(np.arange(len(temperature)) / 170) > 0.93)
        * rng.integers(0, 3, len(temperature))
    )
    table = pd.DataFrame(
        {
            "Time": times.strftime("%Y/%m/%d %H:%M"),
            "Indoor Temperature(℃)": (21 + rng.normal(0, 0.2, len(temperature))).round(1),
            "Outdoor Temperature(℃)": temperature.to_numpy(),
            "Outdoor Humidity(%)": (
                95 - 2 * temperature.to_numpy() + rng.normal(0, 2, len(temperature))
            )
            .clip(5, 99)
            .round(),
            "Wind(km/h)": rng.gamma(3, 2, len(temperature)).round(1),
            "Daily Rain(mm)": pd.Series(rain).groupby(times.date).cumsum().round(1),
        }
    )
    return table.to_csv(index=False).encode()


def make_console_form(timestamp, fahrenheit=50.0, **extra_fields):
    time_text = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(timestamp))
    return {
        "dateutc": time_text,
        "tempf": fahrenheit,
        "humidity": 70,
        "windspeedmph": 4.5,
        "dailyrainin": 0,
    } | extra_fields


@contextmanager
def run_alert_receiver(failure_count=0):
    """Yield an Apprise URL and the messages it accepts after `failure_count` failures."""
    messages = []
    request_indices = itertools.count()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            is_accepted = next(request_indices) >= failure_count
            if is_accepted:
                messages.append(message)
            self.send_response(200 if is_accepted else 500)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"json://127.0.0.1:{server.server_port}/secret-path", messages
        finally:
            server.shutdown()
