"""Notes that account for every change to the readings, with its reason."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from stationcast.data.flags import FLAG_DESCRIPTIONS, Flag, is_changed
from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array
from stationcast.utils.notes import Note

# The kinds of note that report a change to the readings, or an ambiguity in them.
CHANGE_KINDS = (
    "between_steps",
    "changed_readings",
    "clock",
    "clock_inferred",
    "clock_jump",
    "conflict",
    "converted",
    "not_numbers",
    "rain",
    "rain_form",
    "set_aside",
    "unit_suspect",
    "zeros",
)
_NOTE_KIND_BY_FLAG = {Flag.UNIT_CONVERTED: "converted", Flag.ZERO_SENTINEL: "zeros"}
_CHANGE_FLAGS = np.array([flag for flag in FLAG_DESCRIPTIONS if is_changed(np.array(flag))])


def select_change_notes(notes: Sequence[Note]) -> list[Note]:
    """Return those of a file's `notes` that report a change to its data."""
    return [note for note in notes if note.kind in CHANGE_KINDS]


def iterate_change_notes(
    observations: Observations, flag_counts: Array, stations: Sequence[str]
) -> Iterator[Note]:
    """Yield the file's own change notes, then one for each station whose readings were changed.

    `flag_counts` is station × variable × flag, for all the stations of `observations`.
    """
    yield from select_change_notes(observations.notes)
    reported_kinds = {note.kind for note in observations.notes}
    counts = flag_counts[..., _CHANGE_FLAGS]
    for station_index in np.flatnonzero(counts.any(axis=(1, 2))):
        station, parts = observations.stations[station_index], []
        for flag, variable_counts in zip(_CHANGE_FLAGS, counts[station_index].T):
            if variable_counts.any() and _NOTE_KIND_BY_FLAG.get(flag) not in reported_kinds:
                pairs = zip(observations.names, variable_counts)
                names = ", ".join(f"{count:,} of {name}" for name, count in pairs if count)
                parts.append(f"{FLAG_DESCRIPTIONS[flag]} ({names})")
        if parts and station in stations:
            yield Note("changed_readings", f"{station}: readings were {'; '.join(parts)}.")
