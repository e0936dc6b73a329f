"""Alignment, repair and validation of an update for each group of a fitted network."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from stationcast.data.observations import Observations
from stationcast.data.reindex import concat_rows
from stationcast.data.station import Station
from stationcast.pipeline.fitted_network import FittedNetwork
from stationcast.pipeline.update_alignment import align_update, normalize_update_stations
from stationcast.qc.notes import select_change_notes
from stationcast.qc.repair import repair_observations
from stationcast.units.validation import check_possible_values, check_unit_continuity
from stationcast.utils.notes import Note

_HISTORY_ROW_COUNT = 200  # stored rows that serve as context for the checks of new rows


class UpdateBatch(NamedTuple):
    """New rows that are ready for `FittedNetwork.apply_updates`."""

    network: FittedNetwork  # with any new stations registered
    updates: list[Observations]  # one for each of `network.observation_sets`
    station_metadata: list[Station]  # of the stations for which the model has no coordinates
    notes: list[Note]


def _repair_update(observations: Observations, update: Observations) -> Observations:
    """Repair and validate `update` as if it had been in the same file as `observations`."""
    offset = int(observations.grid.find_rows(update.grid.start))
    stop = min(max(offset, 0), observations.grid.length)
    history = observations.cut(max(stop - _HISTORY_ROW_COUNT, 0), stop)
    repaired = repair_observations(update, history)
    check_possible_values(repaired)
    check_unit_continuity(concat_rows(history, repaired))
    return replace(
        repaired, rain_reports=update.rain_reports, last_source_rows=update.last_source_rows
    )


def prepare_update_batch(network: FittedNetwork, observations: Observations) -> UpdateBatch:
    """Align, repair and validate the new `observations` for each observation set of `network`."""
    observations = normalize_update_stations(
        observations, network.all_stations, accepts_new_stations=network.config.accepts_new_stations
    ).drop_future_rows()
    network = network.register_new_stations(observations.stations)
    updates = [
        _repair_update(stored, align_update(stored, observations, network.config.variables))
        for stored in network.observation_sets
    ]
    notes = [note for part in (observations, *updates) for note in part.notes]
    # Stored coordinates may be the user's, so a later file's header does not replace them.
    located_stations = {
        name
        for stored in network.observation_sets
        for name, station in stored.station_metadata.items()
        if station.has_coordinates
    }
    new_metadata = [
        station
        for station in observations.station_metadata.values()
        if station.name not in located_stations
    ]
    return UpdateBatch(network, updates, new_metadata, select_change_notes(notes))
