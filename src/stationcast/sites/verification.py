"""Verification of a site's issued forecasts against its later observations."""

from __future__ import annotations

import sqlite3
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from stationcast.data import units
from stationcast.data.accumulation import HOUR
from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.evaluation.metrics import compute_coverage
from stationcast.forecasts.arrays import ForecastArrays
from stationcast.numerics.arrays import Array
from stationcast.sites.config import Site
from stationcast.sites.serializers import to_json_number
from stationcast.sites.snapshot import Outcome, Score, TrackRecord
from stationcast.sites.variables import SITE_VARIABLES

ARCHIVE_INTERVAL_SECONDS = 6 * HOUR
SCORING_WINDOW_DAYS = 90
_CHART_WINDOW_DAYS = 7
_VERIFIED_VARIABLE_NAMES = (
    "temperature",
    "min temperature",
    "max temperature",
    "wind",
    "gust",
    "humidity",
    "rain",
)
_ARCHIVED_STATISTICS = ["median", "q10", "q90", "raw"]


def _compute_step_end_times(grid: Grid, rows: Array) -> Array:
    """Return the Unix time at which each of `rows` is complete."""
    return grid.to_seconds(rows) + DAY * (not grid.is_subdaily) - (grid.utc_offset or 0)


def store_issued_forecast(
    connection: sqlite3.Connection, forecast: ForecastArrays, now: float
) -> None:
    """Archive `forecast`, in metric units, at most once in about six hours."""
    (last_issue_time,) = connection.execute("SELECT coalesce(max(made), 0) FROM issued").fetchone()
    end_times = _compute_step_end_times(forecast.grid, forecast.target_rows[0])
    if now - last_issue_time < ARCHIVE_INTERVAL_SECONDS - HOUR / 2 or end_times[-1] < now:
        return
    raw_guidance = forecast.to_raw_guidance_forecast().mean[0, 0]
    statistics = np.dstack([forecast.quantiles([0.5, 0.1, 0.9])[0, 0], raw_guidance]).astype("<f4")
    connection.executemany(
        "INSERT INTO issued VALUES (?, ?, ?, ?, ?)",
        (
            (int(now), name, int(end_times[0]), forecast.grid.step, statistics[:, index].tobytes())
            for index, name in enumerate(forecast.names)
            if name in _VERIFIED_VARIABLE_NAMES
        ),
    )


def _load_verification_cases(
    connection: sqlite3.Connection, name: str, observations: Observations, now: float
) -> pd.DataFrame:
    """Return a row for each archived forecast step that began after its issue and has ended."""
    grid = observations.grid
    query = (
        "SELECT made, first, figures FROM issued "
        "WHERE variable = ? AND step = ? AND made > ? ORDER BY made"
    )
    rows = connection.execute(query, (name, grid.step, now - SCORING_WINDOW_DAYS * DAY)).fetchall()
    forecasts = [
        np.frombuffer(blob, "<f4").reshape(-1, len(_ARCHIVED_STATISTICS)) for _, _, blob in rows
    ]
    cases = pd.DataFrame(
        np.vstack([np.empty((0, len(_ARCHIVED_STATISTICS))), *forecasts]),
        columns=_ARCHIVED_STATISTICS,
    )
    lead_counts = [len(statistics) for statistics in forecasts]
    cases["made"] = np.repeat([row[0] for row in rows], lead_counts).astype(np.int64)
    cases["end"] = np.concatenate(
        [
            np.empty(0, int),
            *(
                row[1] + grid.step * np.arange(lead_count)
                for row, lead_count in zip(rows, lead_counts)
            ),
        ]
    )
    readings = pd.Series(
        observations.values[0, :, observations.names.index(name)],
        _compute_step_end_times(grid, np.arange(grid.length)),
    )
    cases["observed"] = readings.reindex(cases["end"]).to_numpy()
    cases["day"] = (cases["end"] - grid.step - cases["made"]) // DAY + 1
    return cases[(cases["day"] >= 1) & (cases["end"] <= now) & cases["median"].notna()]


def _compute_score(name: str, unit: str, day: int, cases: pd.DataFrame) -> Score:
    """Score the cases that have raw guidance, or all cases if none has."""
    cases = cases.dropna(subset="raw") if cases["raw"].notna().any() else cases
    low, high, observed = (cases[column].to_numpy() for column in ("q10", "q90", "observed"))
    return Score(
        variable=name,
        unit=unit,
        day=day,
        count=len(cases),
        error=round((cases["median"] - observed).abs().mean(), 3),
        held=round(compute_coverage(low - 1e-4, high + 1e-4, observed).mean(), 3),
        raw_error=to_json_number((cases["raw"] - observed).abs().mean()),
    )


def compute_track_record(
    connection: sqlite3.Connection, observations: Observations, site: Site, now: float
) -> TrackRecord:
    """Score the last 90 days' forecasts. `observations` must hold only accepted readings."""
    query = "SELECT min(made), count(DISTINCT made) FROM issued WHERE made > ?"
    first_issue_time, forecast_count = connection.execute(
        query, (now - SCORING_WINDOW_DAYS * DAY,)
    ).fetchone()
    timezone = ZoneInfo(site.timezone)
    scores = []
    outcomes: list[Outcome] = []
    for name in (
        name for name in _VERIFIED_VARIABLE_NAMES if name in observations.names and forecast_count
    ):
        cases = _load_verification_cases(connection, name, observations, now).copy()
        unit = site.unit_system[SITE_VARIABLES[name].kind]
        columns = [*_ARCHIVED_STATISTICS, "observed"]
        cases[columns] = units.convert_values(
            cases[columns].to_numpy(float), SITE_VARIABLES[name].unit, unit
        )
        scores += [
            _compute_score(name, unit, day, day_cases)
            for day, day_cases in cases.dropna(subset="observed").groupby("day")
        ]
        if name == "temperature" and observations.grid.is_subdaily:
            first_day_cases = cases[
                (cases["end"] > now - _CHART_WINDOW_DAYS * DAY) & (cases["day"] == 1)
            ]
            outcomes = [
                Outcome.model_validate(
                    {key: to_json_number(getattr(row, key)) for key in columns}
                    | {"time": datetime.fromtimestamp(row.end, timezone)}
                )
                for row in first_day_cases.drop_duplicates("end").sort_values("end").itertuples()
            ]
    return TrackRecord(
        since=first_issue_time and datetime.fromtimestamp(first_issue_time, timezone),
        forecasts=forecast_count,
        scores=scores,
        outcomes=outcomes,
    )
