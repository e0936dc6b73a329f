"""Repairs of a site's merged record, for faults that no single source shows."""

from __future__ import annotations

from dataclasses import replace

from stationcast.data.grid import DAY
from stationcast.data.observations import Observations
from stationcast.qc.repair import repair_observations
from stationcast.units.validation import enforce_units
from stationcast.utils.errors import AmbiguousInputError
from stationcast.utils.notes import Note

_UNIT_CHECK_WINDOW_DAYS = 60  # an older change of unit does not affect the forecast


def repair_merged_observations(observations: Observations) -> Observations:
    """Repair the record, and report an ambiguous unit as a note.

    The units are then final, so that an ambiguity never stops the forecast or its alerts.
    """
    repaired = repair_observations(observations)
    row_count = repaired.grid.length
    recent_observations = repaired.cut(
        max(row_count - _UNIT_CHECK_WINDOW_DAYS * DAY // repaired.grid.step, 0), row_count
    )
    try:
        notes = enforce_units(recent_observations, recent_observations.grid.length).notes
    except AmbiguousInputError as error:
        text = f"{error.note.text} Is each file's unit right? They are listed under Readings."
        notes = (*repaired.notes, Note(error.kind, text))
    units_by_name = {variable.name: variable.unit for variable in repaired.variables}
    return replace(
        observations,
        values=repaired.values,
        flags=repaired.flags,
        notes=tuple(Note(note.kind, note.text) for note in notes),  # sites lack these options
        read_options=replace(observations.read_options, columns=units_by_name),
    )
