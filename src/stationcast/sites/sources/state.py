"""Serialization of a source's notes, and of a file's last rows."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable
from contextlib import suppress

from stationcast.data.accumulation import HOUR
from stationcast.data.observations import Observations
from stationcast.serialization.archive import Document, read_archive, write_archive
from stationcast.serialization.converter import from_tree, to_tree
from stationcast.serialization.model_file import FORMAT_VERSION
from stationcast.utils.notes import Note
from stationcast.utils.version import VERSION

TAIL_SECONDS = 2 * HOUR


def encode_notes(notes: Iterable[Note]) -> str:
    """Return `notes` as JSON."""
    return json.dumps(to_tree(tuple(notes), tuple[Note, ...]))


def decode_notes(text: str | None) -> tuple[Note, ...]:
    """Invert `encode_notes`."""
    return from_tree(json.loads(text or "[]"), tuple[Note, ...])


def encode_tail(observations: Observations) -> bytes:
    """Serialize the last rows and rain reports, which the next file of a rotated log continues."""
    row_count = max(TAIL_SECONDS // observations.grid.step, 1)
    tail = observations.cut(max(observations.grid.length - row_count, 0), observations.grid.length)
    file = io.BytesIO()
    write_archive(Document(VERSION, FORMAT_VERSION, to_tree(tail, Observations)), file)
    return file.getvalue()


def decode_tail(data: bytes | None) -> Observations | None:
    """Invert `encode_tail`. Return None for data of another format version."""
    with suppress(ValueError):
        if (
            data
            and (document := read_archive(io.BytesIO(data), FORMAT_VERSION)).format_version
            == FORMAT_VERSION
        ):
            return from_tree(document.model, Observations)
    return None
