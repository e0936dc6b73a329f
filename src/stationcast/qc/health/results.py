"""The `Health` result: which sensors are failing, since when, and by how much."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from stationcast.data.grid import DAY, Grid
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import has_any_value
from stationcast.qc.health.comparison import NO_REFERENCE
from stationcast.qc.health.episodes import SILENT, SensorProblem, iterate_faults, iterate_outages
from stationcast.qc.health.online_monitor import NwpReference, SensorMonitor
from stationcast.utils.display import DisplayMixin
from stationcast.utils.notes import Note

HEALTH_COLUMNS = ["station", "variable", "problem", "start", "end", "size", "unit"]
AGAINST_NEIGHBOURS = "neighbours"
AGAINST_GUIDANCE = "guidance"
AGAINST_ITSELF = "itself"
_MAX_TRAINING_DAYS = 4000
_ONGOING_MARGIN_DAYS = 2  # an episode that ends this close to the last row is ongoing


@dataclass(frozen=True, eq=False, repr=False)
class Health(DisplayMixin):
    """The faults and outages of sensors, as `health` returns them.

    Attributes
    ----------
    grid : Grid
    episodes : DataFrame
        The columns of `to_frame`, with `ongoing`, and `harm` (days times severity).
    sensors : DataFrame
        One row for each sensor with readings. `against` is its reference: "neighbours",
        "guidance" or "itself".
    notes : tuple of Note
    failures : mapping of str to Note
        The stations that could not be evaluated, with the reason.

    Examples
    --------
    >>> sc.health(sc.read("network.csv")).to_frame()
    """

    grid: Grid
    episodes: pd.DataFrame
    sensors: pd.DataFrame
    notes: tuple[Note, ...] = ()
    failures: Mapping[str, Note] = field(default_factory=dict)

    @property
    def episodes_by_severity(self) -> pd.DataFrame:
        """`episodes` in order: faults before outages, ongoing before ended, then by `harm`."""
        episodes = self.episodes.assign(silent=self.episodes["problem"] == SILENT)
        ordered = episodes.sort_values(
            ["silent", "ongoing", "harm"], ascending=[True, False, False], kind="stable"
        )
        return ordered.reset_index(drop=True)

    def to_frame(self) -> pd.DataFrame:
        """Return the episodes, worst first.

        Returns
        -------
        DataFrame
            One row for each episode, with `station`, `variable`, `problem`, `start`, `end`, `size`
            and `unit`.

        Examples
        --------
        >>> sc.health(observations).to_frame().query("problem == 'stuck'")
        """
        return self.episodes_by_severity[HEALTH_COLUMNS]

    def _build_overview_table(self) -> pd.DataFrame:
        return self.to_frame()

    def __repr__(self) -> str:
        faults = self.episodes[self.episodes["problem"] != SILENT]
        faulty_count = len(faults.drop_duplicates(["station", "variable"]))
        sensor_count = len(self.sensors)
        return f"<Health of {sensor_count:,} sensors, of which {faulty_count:,} have had faults>"


def _get_reference_type(
    observations: Observations, monitor: SensorMonitor, station_index: int, variable_index: int
) -> str:
    comparison = monitor.comparisons[variable_index]
    reference = comparison.reference_indices[station_index, 0] if comparison else NO_REFERENCE
    if reference == NO_REFERENCE:
        return AGAINST_ITSELF
    return AGAINST_NEIGHBOURS if reference < len(observations.stations) else AGAINST_GUIDANCE


def _build_episode_table(
    observations: Observations, problems: Sequence[SensorProblem]
) -> pd.DataFrame:
    grid = observations.grid
    stations = [observations.stations[problem.station_index] for problem in problems]
    variables = [observations.names[problem.variable_index] for problem in problems]
    descriptions = np.array([problem.problem for problem in problems], object)
    start_rows = np.array([problem.start_row for problem in problems], int)
    stop_rows = np.array([problem.stop_row for problem in problems], int)
    severities = np.array([problem.severity for problem in problems])
    margin_seconds = np.where(descriptions == SILENT, 1, _ONGOING_MARGIN_DAYS * DAY)
    return pd.DataFrame(
        {
            "station": np.array(stations, object),
            "variable": np.array(variables, object),
            "problem": descriptions,
            "start": grid.to_timestamps(start_rows),
            "end": grid.to_timestamps(stop_rows - 1),
            "size": np.array([float(f"{problem.size:.4g}") for problem in problems]),
            "unit": np.array([problem.unit for problem in problems], object),
            "ongoing": (grid.length - stop_rows) * grid.step < margin_seconds,
            "harm": (stop_rows - start_rows) * grid.step / DAY * severities,
        }
    )


def evaluate_health(observations: Observations, reference: NwpReference | None = None) -> Health:
    """Fit a `SensorMonitor` on `observations`, and find their faults and outages with it."""
    monitor = SensorMonitor.fit(observations, reference, _MAX_TRAINING_DAYS)
    problems = [*iterate_faults(observations, monitor, reference), *iterate_outages(observations)]
    sensors = [
        (
            observations.stations[station_index],
            observations.names[variable_index],
            _get_reference_type(observations, monitor, station_index, variable_index),
        )
        for station_index, variable_index in np.argwhere(has_any_value(observations.values, 1))
        if not observations.variables[variable_index].exclusion_reason
    ]
    return Health(
        observations.grid,
        _build_episode_table(observations, problems),
        pd.DataFrame(sensors, columns=["station", "variable", "against"]),
    )


def concat_health(
    parts: Sequence[Health], stations: Sequence[str], variables: Sequence[str]
) -> Health:
    """Concatenate `parts`, keeping only the rows of `stations` and `variables`."""

    def concat_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
        nonempty_tables = [table for table in tables if len(table)]
        table = pd.concat(nonempty_tables or tables[:1], ignore_index=True)
        return table[table["station"].isin(stations) & table["variable"].isin(variables)]

    return Health(
        parts[0].grid,
        concat_tables([part.episodes for part in parts]),
        concat_tables([part.sensors for part in parts]),
    )
