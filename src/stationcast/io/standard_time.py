"""Conversion of timestamps from the file's clock to one without daylight saving."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from stationcast.data.grid import DAY
from stationcast.io.blocks import Block
from stationcast.numerics.arrays import Array
from stationcast.utils.notes import Note, Option
from stationcast.utils.timezones import TimezoneInfo, get_standard_offset, parse_timezone

# One zone for each common set of daylight-saving rules.
_DST_REFERENCE_ZONES = (
    "Europe/Berlin",
    "Europe/London",
    "Europe/Helsinki",
    "America/New_York",
    "Australia/Sydney",
    "Pacific/Auckland",
)


def _compute_zone_offsets(block: Block, zone: str) -> tuple[Array, Array, Array]:
    """Return each row's UTC offset in `zone`, and masks of ambiguous and nonexistent times.

    The first occurrence of an ambiguous time gets the daylight-saving offset.
    """
    local_seconds = block.timestamps.local_seconds.astype(np.int64)
    times = pd.DatetimeIndex(local_seconds.astype("datetime64[s]"))
    dst_utc_times, standard_utc_times = (
        times.tz_localize(zone, np.full(len(local_seconds), is_dst), "NaT").to_numpy(
            "datetime64[s]"
        )
        for is_dst in (True, False)
    )
    is_nonexistent = np.isnat(dst_utc_times)
    is_ambiguous = dst_utc_times < standard_utc_times
    rows = np.flatnonzero(is_ambiguous)
    ambiguous_rows = pd.DataFrame(
        {"station": block.station_indices[rows], "time": local_seconds[rows]}
    )
    second_occurrences = rows[
        ambiguous_rows.duplicated(
            keep="first" if local_seconds[-1] >= local_seconds[0] else "last"
        ).to_numpy()
    ]
    dst_utc_times = dst_utc_times.copy()
    dst_utc_times[second_occurrences] = standard_utc_times[second_occurrences]
    return local_seconds - dst_utc_times.astype(np.int64), is_ambiguous, is_nonexistent


def _detect_dst_zone(blocks: Sequence[Block]) -> str | None:
    """Return a reference zone whose transitions explain the repeated and skipped hours."""
    block = max(blocks, key=lambda candidate: len(candidate.station_indices))
    rows = np.flatnonzero(block.station_indices == block.station_indices[0])
    local_seconds = np.sort(block.timestamps.local_seconds[rows])
    if (
        len(local_seconds) < 48
        or np.median(intervals := np.diff(local_seconds[:2000])) > 3600
        or not intervals.any()
    ):
        return None
    # Transitions occur on Sundays between 00:00 and 05:00.
    rows = rows[(block.timestamps.local_seconds[rows] - 3 * DAY) % (7 * DAY) < 5 * 3600]
    sunday_block = block.select_rows(rows)
    is_repeated = pd.Series(sunday_block.timestamps.local_seconds).duplicated(keep=False).to_numpy()
    for zone in _DST_REFERENCE_ZONES if is_repeated.any() else ():
        _, is_ambiguous, is_nonexistent = _compute_zone_offsets(sunday_block, zone)
        if (
            not is_nonexistent.any()
            and np.array_equal(is_ambiguous, is_repeated)
            and (np.diff(local_seconds) == 0).sum() <= is_ambiguous.sum()
        ):
            return zone
    return None


class StandardTimes(NamedTuple):
    timezone_info: TimezoneInfo
    times: list[Array]  # for each block, whole seconds on the standard clock
    is_date_only: bool  # dates are not shifted by a time zone


def _is_date_only(blocks: Sequence[Block]) -> bool:
    samples = [block.timestamps.local_seconds[:5000] for block in blocks]
    if any(len(np.unique(sample % DAY)) > 1 for sample in samples):
        return False
    if any(np.ptp(block.timestamps.local_seconds) for block in blocks):
        return True
    return all(
        block.timestamps.utc_offsets is None and block.timestamps.local_seconds[0] % DAY == 0
        for block in blocks
    )


def _infer_timezone(
    blocks: Sequence[Block], timezone: str | None, notes: list[Note]
) -> TimezoneInfo:
    """Take the clock from `timezone`, from stated offsets, or from daylight-saving transitions."""
    latest = max(blocks, key=lambda block: block.timestamps.local_seconds.max()).timestamps
    if zone := timezone or latest.zone:
        timezone_info = parse_timezone(zone, latest.local_seconds.max())
        return timezone_info._replace(zone=None) if latest.is_standard_time else timezone_info
    if latest.utc_offsets is not None:
        return TimezoneInfo(int(latest.utc_offsets[latest.local_seconds.argmax()]))
    if stated_offsets := [
        block.timestamps.utc_offsets for block in blocks if block.timestamps.utc_offsets is not None
    ]:
        return TimezoneInfo(int(stated_offsets[-1][-1]))
    if not latest.is_standard_time and (zone := _detect_dst_zone(blocks)):
        advice = "Give {} to have offsets in the output."
        notes.append(
            Note("clock", "The clock follows daylight saving.", advice, Option("timezone"))
        )
        return TimezoneInfo(
            get_standard_offset(zone, latest.local_seconds.max()), zone, is_naive=True
        )
    return TimezoneInfo()


def convert_to_standard_time(
    blocks: Sequence[Block], timezone: str | None, notes: list[Note]
) -> StandardTimes:
    """Convert every block's timestamps to one standard time, and append any notes to `notes`."""
    timezone_info = _infer_timezone(blocks, timezone, notes)
    is_date_only = _is_date_only(blocks)
    local_times = [block.timestamps.local_seconds.astype(np.int64) for block in blocks]
    if timezone_info.utc_offset is None or is_date_only:
        return StandardTimes(timezone_info, local_times, is_date_only)
    standard_offset = timezone_info.utc_offset
    offsets = [block.timestamps.utc_offsets for block in blocks]
    for index, block in enumerate(blocks):
        if offsets[index] is None and timezone_info.zone:
            offsets[index], _, is_nonexistent = _compute_zone_offsets(block, timezone_info.zone)
            if is_nonexistent.any():
                example = np.datetime64(int(local_times[index][is_nonexistent.argmax()]), "s")
                text = (
                    f"{example} does not exist in {timezone_info.zone}, "
                    "so the times are taken as standard time all year."
                )
                notes.append(Note("clock", text))
                timezone_info = timezone_info._replace(zone=None)
                offsets = [other_block.timestamps.utc_offsets for other_block in blocks]
    times = [
        local_seconds
        if offset is None
        else local_seconds - offset.astype(np.int64) + standard_offset
        for local_seconds, offset in zip(local_times, offsets)
    ]
    return StandardTimes(timezone_info, times, is_date_only)
