"""The report's section on sensor health."""

from __future__ import annotations

from stationcast.qc.health.formatting import (
    HEALTH_HEADER,
    format_health_rows,
    format_health_summary,
)
from stationcast.qc.health.results import AGAINST_ITSELF, Health
from stationcast.report.elements import Element, TextTable

MAX_EPISODE_COUNT = 500
MAX_STATION_COUNT = 2000


def _build_sensor_table(health: Health) -> TextTable:
    """Build a station × variable table of sensor status, with the worst stations first."""
    episodes = health.episodes_by_severity
    sensors = health.sensors
    variables = list(dict.fromkeys(sensors["variable"]))
    cells = {
        (row.station, row.variable): ("not compared", "")
        if row.against == AGAINST_ITSELF
        else ("ok", "good")
        for row in sensors.itertuples()
    }
    for row in episodes[::-1].itertuples():
        if row.ongoing or not row.silent or cells[row.station, row.variable][1] in ("", "good"):
            status_text = "still" if row.ongoing else f"until {row.end.day} {row.end:%b %Y}"
            cells[row.station, row.variable] = (
                f"{row.problem}\n{status_text}",
                "bad" if row.ongoing else "caution",
            )
    stations = list(dict.fromkeys([*episodes["station"], *sensors["station"]]))
    cell_rows = [
        [cells.get((name, variable), ("", "")) for variable in variables]
        for name in stations[:MAX_STATION_COUNT]
    ]
    note = (
        "A red problem continues at the end of the record, and an amber one has ended. A sensor "
        "that was not compared has no similar sensor nearby, and has neither stuck nor been silent."
    )
    return TextTable(
        "Each station's sensors",
        ["Station", *variables],
        [[name, *(text for text, _ in row)] for name, row in zip(stations, cell_rows)],
        [False] * (1 + len(variables)),
        note
        + f" Only the first {MAX_STATION_COUNT:,} stations are shown."
        * (len(stations) > MAX_STATION_COUNT),
        cell_classes=[["", *(css_class for _, css_class in row)] for row in cell_rows],
    )


def build_episode_table(health: Health) -> TextTable:
    episodes = health.episodes_by_severity
    truncation_note = f"Only the first {MAX_EPISODE_COUNT} of {len(episodes):,} are shown." * (
        len(episodes) > MAX_EPISODE_COUNT
    )
    header = [name.capitalize() for name in HEALTH_HEADER]
    return TextTable(
        "Every episode, worst first",
        header,
        format_health_rows(episodes[:MAX_EPISODE_COUNT]),
        [False] * 5,
        truncation_note,
    )


def build_health_section(health: Health) -> list[Element]:
    elements: list[Element] = [format_health_summary(health), _build_sensor_table(health)]
    return [*elements, build_episode_table(health)] if len(health.episodes) else elements
