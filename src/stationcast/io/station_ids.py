"""Assignment of station names to blocks, across files that may state none."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import PurePath

import numpy as np

from stationcast.data.station import DEFAULT_STATION_NAME, normalize_station_name
from stationcast.io.blocks import Block


def _has_conflicting_values(block: Block, other_block: Block) -> bool:
    """Return whether two blocks mostly differ for the same variable and times."""
    _, rows, other_rows = np.intersect1d(
        block.timestamps.local_seconds, other_block.timestamps.local_seconds, return_indices=True
    )
    if len(rows) <= max(10, min(len(block.station_indices), len(other_block.station_indices)) / 2):
        return False
    for column, other_column in product(block.columns, other_block.columns):
        if (column.variable.name, column.variable.unit) == (
            other_column.variable.name,
            other_column.variable.unit,
        ):
            difference = np.abs(column.values[rows] - other_column.values[other_rows])
            if (difference > 1e-6).sum() > (difference <= 1e-6).sum():
                return True
    return False


def _assign_missing_names(blocks: Sequence[Block]) -> list[Block]:
    """Give unnamed blocks one shared name, or their file names if they conflict."""
    unnamed_blocks = [block for block in blocks if block.stations == ("",)]
    known_names = {station for block in blocks for station in block.stations} - {""}
    other_file_blocks = [
        block for block in unnamed_blocks[1:] if block.source != unnamed_blocks[0].source
    ]
    is_separate = len(known_names) > 1 or any(
        _has_conflicting_values(unnamed_blocks[0], block) for block in other_file_blocks
    )

    def choose_name(block: Block) -> str:
        return (
            PurePath(block.source).name.partition(".")[0]
            if is_separate
            else next(iter(known_names), DEFAULT_STATION_NAME)
        )

    return [
        block.with_station_name(choose_name(block)) if block.stations == ("",) else block
        for block in blocks
    ]


def resolve_station_names(blocks: Sequence[Block]) -> tuple[list[Block], list[str]]:
    """Return the blocks with each station in its first spelling, and the sorted names."""
    blocks = _assign_missing_names(blocks)
    spellings = {
        normalize_station_name(name): name for block in blocks[::-1] for name in block.stations
    }

    def get_spelling(name: str) -> str:
        return spellings.get(normalize_station_name(name), name)

    renamed_blocks = [
        replace(
            block,
            stations=tuple(map(get_spelling, block.stations)),
            station_metadata=tuple(
                replace(station, name=get_spelling(station.name))
                for station in block.station_metadata
            ),
        )
        for block in blocks
    ]
    return renamed_blocks, sorted(spellings.values())
