"""Descriptions of sensor problems, for the CLI, the report and the web app."""

from __future__ import annotations

from typing import Any

import pandas as pd

from stationcast.qc.health.episodes import SILENT, STUCK
from stationcast.qc.health.results import Health

HEALTH_HEADER = ["station", "sensor", "problem", "from", "to"]


def format_problem(row: Any) -> str:
    """Describe a row of `Health.episodes`, as `itertuples` yields it."""
    size = f"{float(f'{abs(row.size):.2g}'):g}"
    if row.unit == "d":
        return f"{row.problem} for {size} day{'s' * (size != '1')}"
    if row.unit == "×":
        return f"{row.problem}: {size} times what is expected"
    if row.problem == STUCK:
        return f"stuck at {row.size:zg} {row.unit}".strip()
    if row.problem == "turned":
        return f"turned {size}° {'clockwise' if row.size > 0 else 'anticlockwise'}"
    if row.problem == "catches no rain":
        return f"{row.problem}: about {f'{size} {row.unit}'.strip()} missed"
    return f"{row.problem} by {size} {row.unit}".strip()


def format_health_rows(episodes: pd.DataFrame) -> list[list[str]]:
    return [
        [
            row.station,
            row.variable,
            format_problem(row),
            f"{row.start:%Y-%m-%d}",
            "still" if row.ongoing else f"{row.end:%Y-%m-%d}",
        ]
        for row in episodes.itertuples()
    ]


def format_health_summary(health: Health) -> str:
    episodes = health.episodes
    sensor_count = len(health.sensors)
    affected = episodes.drop_duplicates(["station", "variable"])
    if affected.empty:
        return f"No fault was found in {sensor_count:,} sensor{'s' * (sensor_count != 1)}."
    faulty = episodes[episodes["problem"] != SILENT].drop_duplicates(["station", "variable"])
    ongoing = episodes[episodes["ongoing"]].drop_duplicates(["station", "variable"])
    last_date = health.grid.label(health.grid.length - 1)[:10]
    return (
        f"Of {sensor_count:,} sensors, {len(faulty):,} gave wrong readings at some time, and "
        f"{len(affected) - len(faulty):,} more were silent. "
        + (
            f"Still failing on {last_date}: {len(ongoing):,}."
            if len(ongoing)
            else f"By {last_date}, all seem well again."
        )
    )
