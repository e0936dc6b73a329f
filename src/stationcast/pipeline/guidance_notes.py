"""Notes on which NWP sources and columns a forecast uses."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from stationcast.data.header_parser import split_unit
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array
from stationcast.nwp.time_alignment import UNNAMED_SOURCE
from stationcast.postprocessing.mos.model import MosModel
from stationcast.utils.errors import format_list
from stationcast.utils.notes import Note, Option

_MIN_VERIFIED_TRAINING_DAYS = 14


def iterate_guidance_notes(
    mos_model: MosModel, targets: Sequence[Variable], is_guided: Array
) -> Iterator[Note]:
    """Yield the notes for a forecast that is guided where `is_guided`, … × variable, is true."""
    guided_indices = np.flatnonzero(is_guided.reshape(-1, len(targets)).any(axis=0))
    guided_names = [targets[index].name for index in guided_indices.tolist()]
    if not guided_names:
        yield Note(
            "guidance_unused",
            "The guidance is not used: it does not cover these times, or has no column of a "
            "matching kind and unit.",
            "{} names a variable's column.",
            Option("match", ("VARIABLE", "COLUMN")),
        )
        return
    mapping = mos_model.variable_mapping
    column_by_variable: dict[str, str] = {}
    for match in mapping.matches:
        source_pattern = rf"(?i)[ _]?{re.escape(match.source)}[ _]?"
        bare_column = re.sub(source_pattern, "", split_unit(match.column)[0])
        column_by_variable.setdefault(match.variable, bare_column)
    pairs = (
        f"{name} from {column_by_variable.get(name, 'the other columns')}" for name in guided_names
    )
    sources = [match.source for match in mapping.matches] or mapping.sources
    named_sources = [source for source in dict.fromkeys(sources) if source != UNNAMED_SOURCE]
    attribution = f" by {format_list(named_sources)}" if named_sources else ""
    yield Note("guidance_used", f"Guidance{attribution}: {'; '.join(pairs)}.")
    if mos_model.training_days < _MIN_VERIFIED_TRAINING_DAYS:
        yield Note(
            "guidance_unproven",
            f"The guidance has under {_MIN_VERIFIED_TRAINING_DAYS} days of past runs at this "
            "station, so it has general weights, and its ranges have not been checked here. "
            "Any verdict is that of the record alone.",
        )
