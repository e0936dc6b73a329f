"""Rain columns that are blank in dry weather: the evidence for one, and reading it as stated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stationcast.data.accumulation import BLANK_IS_DRY, HOUR
from stationcast.data.flags import Flag
from stationcast.data.observations import ReadOptions
from stationcast.io.blocks import Block, Column
from stationcast.numerics.arrays import Array
from stationcast.utils.notes import Note

MIN_BLANK_SPELL_COUNT = 4  # fewer can be the outages of a gauge that does write zeros
_MIN_DRY_SPELL_SECONDS = 3 * HOUR


def find_active_rows(block: Block, column: Column) -> Array:
    """Return where the logger was running: another column has a reading, or there is no other."""
    is_active = np.full(len(column.values), len(block.columns) == 1)
    for other_column in block.columns:
        if other_column is not column:
            is_active |= ~np.isnan(other_column.values)
    return is_active


def count_blank_spells(times: Array, is_blank: Array, is_zero: Array) -> int:
    """Count the long blank spells in the longest sequence of rows that has no zero.

    Only distinct lengths count, and a column that is reported at a regular longer interval has
    none. Sequences in which readings outnumber blanks are ignored.

    Parameters
    ----------
    times : ndarray
        Sorted seconds, of one station's rows in which the logger was running.
    is_blank, is_zero : ndarray of bool
        Whether the rain column is blank, and whether it is zero, in each row.
    """
    reading_rows = np.flatnonzero(~is_blank)
    if not len(reading_rows):
        return 0
    spacings = np.diff(reading_rows)
    if len(spacings) > 1 and spacings[0] > 1 and (spacings == spacings[0]).all():
        return 0
    # Spell i lies between bounds[i] and bounds[i + 1].
    bounds = np.r_[-1, reading_rows, len(times)]
    blank_counts = np.diff(bounds) - 1
    is_long = np.diff(times[bounds.clip(0, len(times) - 1)]) >= _MIN_DRY_SPELL_SECONDS
    is_zero_bound = np.r_[False, is_zero[reading_rows], False]
    is_between_rain = ~is_zero_bound[:-1] & ~is_zero_bound[1:]
    sequence_ids = np.cumsum(is_zero_bound[:-1])
    is_mostly_blank = np.bincount(sequence_ids, (blank_counts - 1) * is_between_rain) > 0
    is_counted = is_long & (blank_counts > 0) & is_between_rain & is_mostly_blank[sequence_ids]
    spells = np.unique(np.column_stack([sequence_ids, blank_counts])[is_counted], axis=0)
    return int(np.bincount(spells[:, 0]).max(initial=0))


def _fill_column(block: Block, column: Column) -> Column:
    is_filled = np.isnan(column.values) & find_active_rows(block, column)
    flags = column.flags
    if flags is not None:
        flags = np.where(is_filled, np.uint8(Flag.OK), flags)
    return column._replace(values=np.where(is_filled, 0.0, column.values), flags=flags)


def fill_dry_blanks(
    blocks: Sequence[Block], options: ReadOptions, notes: list[Note]
) -> list[Block]:
    """Read blanks as zeros in each column stated as `BLANK_IS_DRY`, and append a note for it."""
    filled_blocks = []
    for block in blocks:
        columns = list(block.columns)
        for index, column in enumerate(block.columns):
            name = column.variable.name
            if get_stated_keyword(options, name) == BLANK_IS_DRY:
                columns[index] = _fill_column(block, column)
                text = f"{name}: blank cells are read as 0 in rows that have other readings."
                notes.append(Note("rain_form", text))
        filled_blocks.append(replace(block, columns=tuple(columns)))
    return filled_blocks


def get_stated_keyword(options: ReadOptions, column_name: str) -> str:
    """Return the part of a column's override that precedes its unit, in lower case."""
    keyword = options.get_column_override(column_name).partition(":")[0]
    return keyword.strip().lower().replace(" ", "_")
