"""Update all the fitted groups of one model, and fit stations that join later."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce

from stationcast.data.merge import extract_concurrent_changes, merge_update
from stationcast.data.observations import Observations
from stationcast.data.reindex import concat_stations, reindex_stations
from stationcast.data.station import Station, merge_station_metadata
from stationcast.nwp.runs import Guidance
from stationcast.pipeline.config import ForecastConfig, StationGroup, get_min_row_count
from stationcast.pipeline.fitted_group import FittedGroup
from stationcast.pipeline.new_stations import find_first_fit_row, make_new_station_group
from stationcast.utils.errors import InputError, WriteError, format_list
from stationcast.utils.notes import Note


def _get_fit_identity(group: FittedGroup) -> tuple[object, ...]:
    """Return a key that updates preserve, and that an independent fit changes."""
    return (
        group.pipeline.model,
        group.initial_fit_row,
        group.config,
        group.observations.variables,
        group.observations.grid.start,
    )


@dataclass(frozen=True)
class FittedNetwork:
    """The fitted groups, and the observations of stations that have too few rows for a fit."""

    config: ForecastConfig
    groups: tuple[FittedGroup, ...]
    pending_observations: Observations | None

    @property
    def observation_sets(self) -> tuple[Observations, ...]:
        """Each group's observations, then any pending ones. A station may be in several sets."""
        fitted_sets = tuple(group.observations for group in self.groups)
        if self.pending_observations is None:
            return fitted_sets
        return *fitted_sets, self.pending_observations

    @property
    def all_stations(self) -> list[str]:
        names = (name for observations in self.observation_sets for name in observations.stations)
        return list(dict.fromkeys(names))

    @property
    def pending_stations(self) -> tuple[str, ...]:
        return () if self.pending_observations is None else self.pending_observations.stations

    @property
    def guidance(self) -> Guidance | None:
        runs = [group.guidance for group in self.groups if group.guidance]
        return reduce(Guidance.merge_with, runs) if runs else None

    def register_new_stations(self, stations: Sequence[str]) -> FittedNetwork:
        """Return a copy in which the unknown `stations` that may join are pending."""
        known_stations = set(self.all_stations)
        allowed_stations = set(
            stations if self.config.accepts_new_stations else self.config.stations
        )
        new_stations = [
            name for name in stations if name in allowed_stations and name not in known_stations
        ]
        if not new_stations or not self.groups[0].pipeline_config.refits_on_update:
            return self
        pending = reindex_stations(
            self.observation_sets[-1], [*self.pending_stations, *new_stations]
        )
        return replace(self, pending_observations=pending)

    def with_station_metadata(self, stations: Sequence[Station]) -> FittedNetwork:
        """Return a copy with the coordinates and time zones of `stations` merged in."""
        if not stations:
            return self
        pending = self.pending_observations
        if pending is not None:
            members = [station for station in stations if station.name in pending.stations]
            metadata = merge_station_metadata(pending.station_metadata, members)
            pending = replace(pending, station_metadata=metadata)
        groups = tuple(group.with_station_metadata(stations) for group in self.groups)
        return replace(self, groups=groups, pending_observations=pending)

    def apply_updates(
        self, updates: Sequence[Observations], runs: Guidance | None
    ) -> FittedNetwork:
        """Apply `runs` and `updates`, which is empty or has rows for each of `observation_sets`."""
        group_updates: Sequence[Observations | None] = updates or [None] * len(self.groups)
        groups = tuple(
            group.apply_update(update, runs) for group, update in zip(self.groups, group_updates)
        )
        network = replace(self, groups=groups)
        if self.pending_observations is None or not updates:
            return network
        pending = merge_update(self.pending_observations, updates[-1])[0]
        return replace(network, pending_observations=pending)._fit_pending_stations(runs)

    def merge_observations(self, updates: Sequence[Observations]) -> Observations:
        """Return every station's observations with `updates` merged in."""
        merged_sets = [merge_update(*pair)[0] for pair in zip(self.observation_sets, updates)]
        return concat_stations(merged_sets or self.observation_sets)

    def _fit_pending_stations(self, runs: Guidance | None) -> FittedNetwork:
        """Fit a new group for each pending station that has enough observations."""
        pipeline_config = self.groups[0].pipeline_config
        pending = self.observation_sets[-1]
        fit_rows = {
            name: row_index
            for name in pending.stations
            if (row_index := find_first_fit_row(pending, name, self.config)) is not None
        }
        if not fit_rows or not pipeline_config.refits_on_update:
            return self
        model = self.groups[0].pipeline.model
        network_group = StationGroup(concat_stations(self.observation_sets), self.config, runs)
        new_groups = {}
        for name, row_index in fit_rows.items():
            group = make_new_station_group(
                network_group, name, row_index, pipeline_config.uses_station_pooling
            )
            with suppress(InputError):  # the model's settings may need more rows
                new_groups[name] = FittedGroup.fit_until_row(model, group, row_index)
        stations = tuple(dict.fromkeys([*self.config.stations, *new_groups]))
        still_pending = [name for name in pending.stations if name not in new_groups]
        return FittedNetwork(
            replace(self.config, stations=stations),
            (*self.groups, *new_groups.values()),
            pending.select(still_pending) if still_pending else None,
        )

    def merge_concurrent_update(
        self, concurrent: FittedNetwork, base_observations: Sequence[Observations]
    ) -> FittedNetwork:
        """Apply what `concurrent` has added to `base_observations`, from which both started."""
        if _get_fit_identity(concurrent.groups[0]) != _get_fit_identity(self.groups[0]):
            raise WriteError(
                "Another model has been saved in that file since this one was loaded. Run again."
            )
        network = self.register_new_stations(concurrent.all_stations)
        versions = (base_observations, concurrent.observation_sets, network.observation_sets)
        base, remote, local = (
            reindex_stations(concat_stations(version), network.all_stations) for version in versions
        )
        changes = extract_concurrent_changes(base, remote, local)
        return network.apply_updates([changes] * len(network.observation_sets), concurrent.guidance)

    def iterate_update_notes(self, previous: FittedNetwork) -> Iterator[Note]:
        """Yield notes on the refits and the new stations since `previous`."""
        refit_rows = [
            group.last_training_row
            for group, previous_group in zip(self.groups, previous.groups)
            if not group.has_same_fit(previous_group)
        ]
        if refit_rows:
            refit_time = self.groups[0].observations.grid.label(max(refit_rows))
            text = f"The record has grown, so the model was fitted again up to {refit_time}."
            yield Note("refitted", text)
        if joined := [group.stations[0] for group in self.groups[len(previous.groups) :]]:
            yield Note("joined", f"New in the network: {format_list(joined, 6)}.")
        if pending := [name for name in self.pending_stations if name not in self.config.stations]:
            text = (
                f"Not forecast until it has {get_min_row_count(self.config.horizon)} readings: "
                f"{format_list(pending, 6)}."
            )
            yield Note("waiting", text)
