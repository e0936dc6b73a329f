"""Infer rain's accumulation type, the units and the usable variables, once per training period."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, fields, replace

from stationcast.data.observations import Observations
from stationcast.data.variable import UnitSystem
from stationcast.io.training_rows import infer_from_training_rows
from stationcast.parallel.sources import StationNetwork


@dataclass(frozen=True, kw_only=True)
class PreparedNetwork(StationNetwork):
    """A network whose `observations` were inferred from its first `training_row_count` rows."""

    raw_observations: Observations  # the same rows before that inference
    unit_system: UnitSystem = "native"

    def in_units(self, system: UnitSystem) -> PreparedNetwork:
        """Convert `observations`, and those of any later `prepare_network`, to `system`."""
        return replace(self, observations=self.observations.in_units(system), unit_system=system)


def prepare_network(
    network: StationNetwork,
    training_row_count: int | None = None,
    requested_names: Collection[str] | None = None,
) -> PreparedNetwork:
    """Run `infer_from_training_rows`, unless `network` is already prepared for those rows.

    For another training period, inference restarts from the raw observations. That prevents
    leakage into the holdout backtest of a network that was prepared on all its rows.

    Parameters
    ----------
    network : StationNetwork
    training_row_count : int, optional
        The number of leading rows used for inference. By default all are, and rows dated in the
        future are dropped.
    requested_names : str or collection of str, optional
        The variables that the caller named. A rain column among them is kept.
    """
    raw_observations = network.observations
    unit_system: UnitSystem = "native"
    if isinstance(network, PreparedNetwork):
        if network.training_row_count == training_row_count:
            return network
        raw_observations = network.raw_observations
        unit_system = network.unit_system
    if training_row_count is None:
        raw_observations = raw_observations.drop_future_rows()
    attributes = {field.name: getattr(network, field.name) for field in fields(StationNetwork)}
    attributes |= {
        "observations": infer_from_training_rows(
            raw_observations, training_row_count, requested_names
        ),
        "training_row_count": training_row_count,
    }
    return PreparedNetwork(**attributes, raw_observations=raw_observations).in_units(unit_system)
