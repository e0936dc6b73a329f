"""Notes on stations with under a year of observations."""

from __future__ import annotations

from collections.abc import Sequence

from stationcast.data.formatting import format_age
from stationcast.data.grid import YEAR
from stationcast.pipeline.fitted_group import FittedGroup
from stationcast.preprocessing.seasonal_coverage import FULL_YEAR_FRACTION
from stationcast.utils.errors import format_list
from stationcast.utils.notes import Note, Option


def make_short_record_notes(groups: Sequence[FittedGroup]) -> list[Note]:
    """Return one note for the short records that a donor station extends, and one for the rest."""
    extended_labels = []
    unextended_labels = []
    lacks_coordinates = False
    for group in groups:
        grid = group.observations.grid
        for station, first_row in zip(group.stations, group.first_observation_rows.tolist()):
            duration_seconds = (grid.length - first_row) * grid.step
            if duration_seconds >= FULL_YEAR_FRACTION * YEAR:
                continue
            if donor := group.pipeline.donor_stations.get(station):
                extended_labels.append(f"{station} ({format_age(duration_seconds)}, from {donor})")
            else:
                unextended_labels.append(f"{station} ({format_age(duration_seconds)})")
                lacks_coordinates |= not group.observations.station(station).has_coordinates
    notes = []
    if extended_labels:
        text = (
            "A short record borrows its seasons from an older station: "
            f"{format_list(extended_labels, 4)}."
        )
        notes.append(Note("short_record", text))
    if not unextended_labels:
        return notes
    text = (
        f"The record is short, and has not seen every season: {format_list(unextended_labels, 4)}. "
    )
    if not groups[0].pipeline_config.climatology.is_adaptive:
        return [*notes, Note("short_record", text + "This model will miss a change of season.")]
    text += (
        "The forecast relies on the last weeks and on how weather usually behaves, "
        "so expect up to a tenth more error than two years would give. "
        "Skill over climatology is overstated, since that is only the mean of these days."
    )
    if lacks_coordinates:
        advice = "{} gives the latitude, which sets the expected seasonal trend."
        return [*notes, Note("short_record", text, advice, Option("at"))]
    return [*notes, Note("short_record", text)]
