"""Detection of a logger clock that resets or jumps, from the order of a file's rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stationcast.data.grid import DAY
from stationcast.data.station import DEFAULT_STATION_NAME
from stationcast.io.blocks import Block
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import AmbiguousInputError, UnreadableFileError
from stationcast.utils.notes import Note, Option

_EPOCHS = np.array(["1900", "1970", "1980", "2000"], "datetime64[s]").astype(np.int64)
_EPOCH_TOLERANCE_SECONDS = 6 * DAY  # covers time zones, and the GPS epoch of 6 January 1980
_MIN_RESET_SECONDS = 330 * DAY
_MIN_JUMP_SECONDS = 2 * 3600  # daylight saving moves a clock by less
_MAX_JUMP_COUNT = 20  # more backward jumps mean that the rows are not in time order
_MIN_CONFLICT_COUNT = 3
_MAX_NOTE_COUNT = 3
_ROUNDING_TOLERANCE = 0.051


class _Series(NamedTuple):
    """One station's rows from one file, oldest first if the clock is correct."""

    row_indices: Array
    seconds: Array
    step: float
    jump_indices: Array  # indices of the timestamps that precede a jump in either direction


def format_time(seconds: float) -> str:
    """Format seconds since 1970 to the minute."""
    return str(np.datetime64(int(seconds), "s"))[:16].replace("T", " ")


def format_approximate_duration(seconds: float) -> str:
    """Format an approximate duration in hours, days or years."""
    if seconds < 2 * DAY:
        return f"{seconds / 3600:.0f} hours"
    days = seconds / DAY
    return f"{days:.0f} days" if days < 730 else f"{days / 365.25:.0f} years"


def format_clock_name(station: str) -> str:
    """Return the subject of a note on a station's clock."""
    return "The clock" if station in ("", DEFAULT_STATION_NAME) else f"The clock of {station}"


def _find_disordered_series(block: Block) -> list[_Series]:
    """Return the sub-daily series that are in time order, in either direction, but for jumps."""
    seconds = block.timestamps.local_seconds - (
        0 if block.timestamps.utc_offsets is None else block.timestamps.utc_offsets
    )
    series_ids = block.series_ids
    order = np.argsort(series_ids, kind="stable")
    disordered_series = []
    for rows in np.split(order, np.flatnonzero(np.diff(series_ids[order])) + 1):
        intervals = np.diff(seconds[rows])
        if (intervals < 0).sum() > (intervals > 0).sum():
            rows = rows[::-1]
            intervals = -intervals[::-1]
        if not (intervals < 0).any() or not (intervals > 0).any():
            continue
        step = float(np.median(intervals[intervals > 0]))
        backward_count = (intervals < 0).sum()
        is_jump = np.abs(intervals - step) >= max(_MIN_JUMP_SECONDS, 2 * step)
        is_ordered = backward_count <= max(len(rows) / 20, 2)
        if step < DAY and is_ordered and (is_jump & (intervals < 0)).sum() <= _MAX_JUMP_COUNT:
            disordered_series.append(_Series(rows, seconds[rows], step, np.flatnonzero(is_jump)))
    return disordered_series


def _is_month_start(block: Block, series: _Series, index: int) -> bool:
    """Return whether row `index` can begin a monthly or yearly export joined out of order."""
    time = np.datetime64(int(block.timestamps.local_seconds[series.row_indices[index]]), "s")
    return bool((time - time.astype("datetime64[M]")).astype(int) <= series.step)


def _find_excursions(block: Block, series: _Series) -> list[slice]:
    """Find runs of rows with a wrong clock, whose true times are a gap between their neighbours."""
    seconds = series.seconds
    step = series.step
    jumps = series.jump_indices
    is_backward = seconds[jumps + 1] < seconds[jumps]
    excursions: list[slice] = []
    # Each excursion has one backward jump, at either end. An outage may lie within it.
    pairs = {
        (min(backward_index, other), max(backward_index, other))
        for backward_index in np.flatnonzero(is_backward).tolist()
        for other in range(max(backward_index - 4, 0), min(backward_index + 5, len(jumps)))
        if other != backward_index
    }
    for first, last in sorted(pairs, key=lambda pair: jumps[pair[1]] - jumps[pair[0]]):
        run = slice(jumps[first] + 1, jumps[last] + 1)
        gap_start, gap_end = seconds[run.start - 1], seconds[run.stop]
        duration = seconds[run.stop - 1] - seconds[run.start]
        distance = abs(seconds[run.start] - gap_start)
        excess_seconds = gap_end - gap_start - duration - 2 * step
        # A reset follows a power cut, whose length adds to the gap.
        max_excess_seconds = distance / 4 if distance > _MIN_RESET_SECONDS else 2 * step
        if (
            duration >= 0
            and -step <= excess_seconds <= max_excess_seconds
            and not ((seconds > gap_start) & (seconds < gap_end))[: run.start].any()
            and not ((seconds > gap_start) & (seconds < gap_end))[run.stop :].any()
            and not (duration > 27 * DAY and _is_month_start(block, series, run.start))
            and not any(run.start < other.stop and other.start < run.stop for other in excursions)
        ):
            excursions.append(run)
    return excursions


def _find_repeats(block: Block, series: _Series, jump: int) -> tuple[Array, int]:
    """Return the indices after `jump` that repeat earlier times, and how many of them conflict."""
    earlier = np.argsort(series.seconds[: jump + 1], kind="stable")
    later = np.flatnonzero(series.seconds <= series.seconds[jump] + series.step / 2)
    later = later[later > jump]
    positions = series.seconds[earlier].searchsorted(series.seconds[later] - series.step / 2)
    nearest = earlier[positions.clip(max=jump)]
    is_repeat = np.abs(series.seconds[nearest] - series.seconds[later]) <= series.step / 2
    rows = series.row_indices[later[is_repeat]]
    first_rows = series.row_indices[nearest[is_repeat]]
    differs = np.zeros(len(rows), bool)
    for column in block.columns:
        differs |= np.abs(column.values[rows] - column.values[first_rows]) > _ROUNDING_TOLERANCE
    return later[is_repeat], int(differs.sum())


def _describe_jump(block: Block, series: _Series, jump: int) -> str:
    before, after = block.timestamps.local_seconds[series.row_indices[jump : jump + 2]]
    station = block.stations[block.station_indices[series.row_indices[0]]]
    return (
        f"{format_clock_name(station)} jumps {'back' if after < before else 'forward'} "
        f"by {format_approximate_duration(abs(after - before - series.step))}, "
        f"from {format_time(before)} to {format_time(after)}"
    )


def _check_persistent_jumps(block: Block, series: _Series, is_kept: Array) -> list[str]:
    """Describe backward jumps that overlapping or unordered exports do not explain.

    Clear `is_kept` for the rows from such a jump to the last time that it repeats, since they were
    observed after their timestamps.
    """
    texts = []
    seconds = series.seconds
    backward_jumps = series.jump_indices[
        seconds[series.jump_indices + 1] < seconds[series.jump_indices]
    ].tolist()
    for jump in backward_jumps:
        repeat_indices, conflict_count = _find_repeats(block, series, jump)
        repeat_count = len(repeat_indices)
        # Rows that start again from the beginning are more likely another station's.
        is_midway = seconds[jump + 1] > seconds[0] + _MIN_JUMP_SECONDS
        if conflict_count > max(10, (len(seconds) - repeat_count) / 4):
            if not is_midway:
                continue  # `assemble_observations` raises the error for repeated times
            raise AmbiguousInputError(
                f"{_describe_jump(block, series, jump)}, and {conflict_count:,} times are then "
                "repeated with conflicting values.",
                "Correct those times. If the rows are several stations', give {}.",
                Option("columns", ("NAME", "station")),
            )
        if conflict_count >= max(_MIN_CONFLICT_COUNT, repeat_count / 2):
            stop = min([repeat_indices[-1], *(index for index in backward_jumps if index > jump)])
            is_kept[series.row_indices[jump + 1 : stop + 1]] = False
            texts.append(
                f"{_describe_jump(block, series, jump)}. The next {stop - jump:,} row(s) have "
                "repeated times with conflicting values, and are dropped. If they are "
                "corrections, give them in a later file."
            )
        elif (
            backward_jumps == [jump]
            and seconds[-1] < seconds[0] - DAY
            and not _is_month_start(block, series, jump + 1)
        ):
            texts.append(
                f"{_describe_jump(block, series, jump)}, unless two exports were joined. "
                f"The last {len(seconds) - jump - 1:,} row(s) are used at their stated times."
            )
    return texts


def _find_reset_periods(blocks: Sequence[Block]) -> list[tuple[float, float]]:
    """Find periods that begin at a clock's epoch and lie far before all other timestamps."""
    extents = np.array(
        [
            (block.timestamps.local_seconds.min(), block.timestamps.local_seconds.max())
            for block in blocks
        ]
    )
    if not (np.abs(extents.min() - _EPOCHS) <= _EPOCH_TOLERANCE_SECONDS).any():
        return []
    seconds = np.unique(np.concatenate([block.timestamps.local_seconds for block in blocks]))
    intervals = np.diff(seconds)
    if not len(intervals) or np.median(intervals) >= DAY:
        return []
    periods = []
    first = 0
    for last in np.flatnonzero(intervals > _MIN_RESET_SECONDS).tolist():
        duration = seconds[last] - seconds[first]
        is_epoch = (np.abs(seconds[first] - _EPOCHS) <= _EPOCH_TOLERANCE_SECONDS).any()
        # An archive that starts in 2000 and then has a long outage is valid.
        if not is_epoch or duration > min(intervals[last] / 20, _MIN_RESET_SECONDS):
            break
        periods.append((seconds[first], seconds[last]))
        first = last + 1
    return periods


def _select_kept_rows(block: Block, is_kept: Array) -> Block:
    return block if is_kept.all() else block.select_rows(np.flatnonzero(is_kept))


def _remove_resets(blocks: Sequence[Block], notes: list[Note]) -> list[Block]:
    """Remove the rows dated after a reset to an epoch, and append a note to `notes`."""
    periods = _find_reset_periods(blocks)
    if not periods:
        return list(blocks)
    masks = [block.timestamps.local_seconds > periods[-1][1] for block in blocks]
    kept_count = sum(int(mask.sum()) for mask in masks)
    removed_count = sum(map(len, masks)) - kept_count
    cause = (
        f"The clock was reset: {removed_count:,} row(s) are dated from "
        f"{format_time(periods[0][0])} to {format_time(periods[-1][1])}, long before the others."
    )
    if removed_count > kept_count:
        raise UnreadableFileError(
            cause, "Most rows have such times. Correct them, or delete those rows."
        )
    notes.append(Note("clock_jump", f"{cause} They are dropped."))
    return [_select_kept_rows(block, mask) for block, mask in zip(blocks, masks) if mask.any()]


def remove_clock_faults(blocks: Sequence[Block], notes: list[Note]) -> list[Block]:
    """Remove the rows whose timestamps are known to be wrong, and report other backward jumps.

    Parameters
    ----------
    blocks : sequence of Block
        Rows in the order of their files.
    notes : list of Note
        Receives a note of kind ``clock_jump`` for each finding.

    Returns
    -------
    list of Block
        Without rows dated after a reset to an epoch, between a jump and its correction, or from a
        backward jump to the last time that it repeats.

    Raises
    ------
    UnreadableFileError
        If most rows are dated after a reset.
    AmbiguousInputError
        If a backward jump gives over a quarter of the times two different readings.
    """
    cleaned_blocks = []
    texts = []
    for block in _remove_resets(blocks, notes):
        is_kept = np.ones(len(block.station_indices), bool)
        for series in _find_disordered_series(block):
            for run in _find_excursions(block, series):
                is_kept[series.row_indices[run]] = False
                return_time = block.timestamps.local_seconds[series.row_indices[run.stop]]
                texts.append(
                    f"{_describe_jump(block, series, run.start - 1)}, and returns at "
                    f"{format_time(return_time)}. "
                    f"The {run.stop - run.start:,} row(s) between are dropped."
                )
        block = _select_kept_rows(block, is_kept)
        is_kept = np.ones(len(block.station_indices), bool)
        for series in _find_disordered_series(block):
            texts += _check_persistent_jumps(block, series, is_kept)
        cleaned_blocks.append(_select_kept_rows(block, is_kept))
    if len(texts) > _MAX_NOTE_COUNT:
        texts[_MAX_NOTE_COUNT:] = [f"There are {len(texts) - _MAX_NOTE_COUNT:,} more clock jumps."]
    notes += [Note("clock_jump", text) for text in texts]
    return cleaned_blocks
