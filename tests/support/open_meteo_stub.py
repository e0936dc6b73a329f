"""A stub of Open-Meteo's hosts, served on loopback with synthetic weather.

The first segment of a path names the host, so that each API's own rules can be enforced.
"""

import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd

DAY = 86_400
HOUR = 3600
RUN_INTERVAL_SECONDS = 6 * HOUR
PUBLICATION_DELAY_SECONDS = 6 * HOUR
PATHS_BY_HOST = {
    "api": "/v1/forecast",
    "previous-runs-api": "/v1/forecast",
    "geocoding-api": "/v1/search",
}
GEOCODING_RESULT = {
    "name": "Testville",
    "latitude": 45.5,
    "longitude": 15.0,
    "timezone": "Europe/Zagreb",
}


def compute_true_temperature(seconds):
    """Return weather with little long-range predictability, and a daily peak at 13:00 UTC."""
    rng = np.random.default_rng(0)
    periods = np.geomspace(1.7, 19, 40) * DAY
    phases = rng.random(40)
    weather = np.cos(2 * np.pi * (seconds[:, None] / periods + phases)).sum(axis=1)
    return 12 + 0.7 * weather + 5 * np.cos(2 * np.pi * (seconds / DAY - 13 / 24))


def make_hourly_readings(start_time, end_time):
    """Return readings of a station that is 2 °C warmer than the NWP grid cell."""
    seconds = np.arange(start_time // HOUR * HOUR, end_time, HOUR).astype(int)
    noise = np.sin(seconds * 12.9898) * 0.4
    values = (compute_true_temperature(seconds) + 2 + noise).round(1)
    return pd.DataFrame(
        {"time": pd.to_datetime(seconds, unit="s", utc=True), "temperature (°C)": values}
    )


class StubHttpError(Exception):
    pass


class OpenMeteoStub:
    """Builds the responses, and records each request in `requests`.

    `queued_faults` are returned first, one per request. Runs issued at or after `bias_start_time`
    are 15 °C too warm. Values before `archive_start_time` are null.
    """

    def __init__(self):
        self.requests = []
        self.queued_faults = []
        self.bias_start_time = np.inf
        self.api_key = None
        self.archive_start_time = 0

    def build_series(self, model, name, seconds):
        variable, _, age_days = name.partition("_previous_day")
        if variable != "temperature_2m" or model == "empty":
            return [None] * len(seconds)
        latest_run_time = (
            (time.time() - PUBLICATION_DELAY_SECONDS) // RUN_INTERVAL_SECONDS * RUN_INTERVAL_SECONDS
        )
        run_times = np.minimum(
            (seconds - int(age_days or 0) * DAY) // RUN_INTERVAL_SECONDS * RUN_INTERVAL_SECONDS,
            latest_run_time,
        )
        error = np.sin(run_times / 1000 + len(model)) * 0.2 * (1 + (seconds - run_times) / DAY)
        values = (
            compute_true_temperature(seconds) + error + 15 * (run_times >= self.bias_start_time)
        ).round(2)
        return [
            value if valid_time >= self.archive_start_time else None
            for value, valid_time in zip(values.tolist(), seconds)
        ]

    def build_forecast_response(self, host, query):
        if (model := query["models"]) == "unknown":
            raise StubHttpError(
                400, f"Cannot initialize MultiDomains from invalid String value {model}"
            )
        start_time, end_time = (
            int(pd.Timestamp(query[key]).timestamp()) for key in ("start_date", "end_date")
        )
        earliest_time = (
            time.time() - 93 * DAY if host == "api" else pd.Timestamp("2016").timestamp()
        )
        if not earliest_time <= start_time <= end_time < time.time() + 15 * DAY:
            raise StubHttpError(400, "Parameter 'start_date' is out of allowed range")
        names = query["hourly"].split(",")
        seconds = np.arange(start_time, end_time + DAY, HOUR)
        if any(("_previous_day" in name) != (host == "previous-runs-api") for name in names):
            raise StubHttpError(400, "Cannot initialize ForecastVariable from invalid String value")
        times = pd.to_datetime(seconds, unit="s").strftime("%Y-%m-%dT%H:%M").tolist()
        return {
            "hourly": {"time": times}
            | {name: self.build_series(model, name, seconds) for name in names}
        }

    def handle_request(self, target, api_key):
        url = urlsplit(target)
        if url.path.startswith("/v1/"):  # a self-hosted server has every API on one host
            host = (
                "geocoding-api"
                if "search" in url.path
                else "previous-runs-api"
                if "_previous" in target
                else "api"
            )
            url = url._replace(path=f"/{host}.open-meteo.com{url.path}")
        customer_prefix, host, path = re.fullmatch(
            r"/(customer-)?([\w-]+)\.open-meteo\.com(.*)", url.path
        ).groups()
        query = dict(parse_qsl(url.query))
        self.requests.append((host, query))
        if self.queued_faults and (fault := self.queued_faults.pop(0)):
            return fault
        try:
            if PATHS_BY_HOST.get(host) != path:
                raise StubHttpError(404, "Not Found")
            if bool(customer_prefix) != bool(api_key) or (api_key and api_key != self.api_key):
                raise StubHttpError(400, f"The supplied API key {api_key} is invalid.")
            if host == "geocoding-api":
                return 200, json.dumps(
                    {"results": [GEOCODING_RESULT]} if query["name"] == "Testville" else {}
                )
            return 200, json.dumps(self.build_forecast_response(host, query))
        except StubHttpError as error:
            return error.args[0], json.dumps({"error": True, "reason": error.args[1]})


@contextmanager
def serve_stub(stub):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text = stub.handle_request(self.path, self.headers.get("X-Api-Key"))
            if status is None:
                time.sleep(1)
                return
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
