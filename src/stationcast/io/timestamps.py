"""Extraction of each row's time from one column or several."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from stationcast.data.grid import DAY
from stationcast.data.header_parser import split_words
from stationcast.io import datetime_formats
from stationcast.io.table import Table, factorize_column, is_text
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import (
    AmbiguousInputError,
    NoDataError,
    UnreadableFileError,
    format_list,
)
from stationcast.utils.notes import Option

_EXCEL_EPOCH_SECONDS = -25_569 * DAY


class Timestamps(NamedTuple):
    """Seconds on the file's clock, NaN where unreadable, and any stated offsets from UTC."""

    local_seconds: Array
    utc_offsets: Array | None = None
    zone: str | None = None
    date_order: str | None = None  # one of `DATE_ORDERS`, if the result depends on it
    is_standard_time: bool = False  # the clock is known to keep standard time all year

    def select_rows(self, row_indices: Array) -> Timestamps:
        offsets = None if self.utc_offsets is None else self.utc_offsets[row_indices]
        return self._replace(local_seconds=self.local_seconds[row_indices], utc_offsets=offsets)


def _parse_date_component(column: pa.ChunkedArray) -> Array:
    """Parse numbers or month names as floats, with NaN for any other cell."""
    codes, texts = factorize_column(column)
    components = [
        datetime_formats.MONTH_NUMBERS.get("".join(split_words(text.lower())), text)
        for text in texts
    ]
    return pd.to_numeric(pd.Series(components, dtype=object), errors="coerce").to_numpy(float)[
        codes
    ]


def _compose_dates(year: Array, month: Array | int = 1, day: Array | int = 1) -> Array:
    """Return seconds since 1970, or NaN for an invalid date. Two-digit years are expanded."""
    year = np.where(
        year < 100, year + np.where(year <= (pd.Timestamp.now().year + 1) % 100, 2000, 1900), year
    )
    months = (year - 1970) * 12 + month - 1
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & (year < 10_000) & (year % 1 == 0)
    month_start, next_month_start = (
        (np.where(is_valid, months, 0).astype(np.int64) + month_offset)
        .astype("datetime64[M]")
        .astype("datetime64[D]")
        .astype(np.int64)
        for month_offset in (0, 1)
    )
    return np.where(
        is_valid & (month_start + day <= next_month_start), (month_start + day - 1.0) * DAY, np.nan
    )


def _decode_numeric_times(numbers: Array) -> Array:
    """Decode digits such as 2021080813, spreadsheet day numbers or Unix time to seconds."""
    valid_numbers = numbers[~np.isnan(numbers)]
    median = np.median(valid_numbers) if len(valid_numbers) else 0
    digit_count = len(str(int(abs(median))))
    if digit_count in (4, 6, 8, 10, 12, 14) and 16 <= median // 10 ** (digit_count - 2) <= 22:
        parts = [numbers // 10 ** (digit_count - 4)]
        parts += [numbers // 10**power % 100 for power in range(digit_count - 6, -1, -2)]
        local_seconds = _compose_dates(*parts[:3])
        for part, unit_seconds, maximum in zip(parts[3:], (3600, 60, 1), (24, 59, 59)):
            local_seconds = local_seconds + np.where(part <= maximum, part * unit_seconds, np.nan)
        if (~np.isnan(local_seconds)).sum() > 0.9 * len(valid_numbers) and (
            valid_numbers % 1 == 0
        ).all():
            return local_seconds
    if 10_000 < median < 80_000:
        seconds = numbers * DAY + _EXCEL_EPOCH_SECONDS
        minutes = (seconds / 60).round() * 60
        return minutes if np.nanmax(np.abs(minutes - seconds)) < 5 else seconds.round()
    for ticks_per_second in (1, 1e3, 1e6, 1e9):
        if 1e8 < median / ticks_per_second < 5e9:
            return (numbers / ticks_per_second).round()
    return np.full(len(numbers), np.nan)


def _compute_gap_fraction(days: Array, is_subdaily: bool) -> float:
    """Return the fraction of steps without a row, given one interpretation of the dates."""
    unique_days = np.unique(days[~np.isnan(days)]).astype(np.int64)
    if len(unique_days) < 2:
        return 0.0
    intervals = np.diff(unique_days)
    dates = pd.DatetimeIndex(unique_days.astype("datetime64[D]"))
    step = np.median(intervals)
    if is_subdaily or (step > 27 and not (dates.is_month_start | dates.is_month_end).all()):
        step = 1  # sub-daily rows cover every day, and monthly ones are not dated mid-month
    return float(1 - len(intervals) / max(np.round(intervals / step).sum(), 1))


def _choose_date_order(
    candidate_days: Array, texts: list[str], date_order: str | None, is_subdaily: bool
) -> str:
    """Choose the order that parses the most dates and leaves the fewest gaps.

    `candidate_days` is distinct date × `DATE_ORDERS`. Raise `AmbiguousInputError` if two orders fit
    about equally and give different dates.
    """
    if date_order:
        return date_order
    valid_counts = (~np.isnan(candidate_days)).sum(axis=0)
    order_indices = [
        index for index in range(len(valid_counts)) if valid_counts[index] == valid_counts.max()
    ]
    gap_fractions = {
        index: _compute_gap_fraction(candidate_days[:, index], is_subdaily)
        for index in order_indices
    }
    order_indices.sort(key=gap_fractions.__getitem__)
    best_days = candidate_days[:, order_indices[0]]
    for index in order_indices[1:]:
        differing = np.flatnonzero(
            np.nan_to_num(candidate_days[:, index]) != np.nan_to_num(best_days)
        )
        if len(differing) and gap_fractions[index] < gap_fractions[order_indices[0]] + 0.25:
            best_date, other_date = (
                np.datetime64(int(np.nan_to_num(days[differing[0]])), "D")
                for days in (best_days, candidate_days[:, index])
            )
            raise AmbiguousInputError(
                f"The dates are ambiguous: '{texts[differing[0]]}' "
                f"may be {best_date} or {other_date}.",
                "Give {} for the first, or {}.",
                Option("dates", datetime_formats.DATE_ORDERS[order_indices[0]]),
                Option("dates", datetime_formats.DATE_ORDERS[index]),
            )
    return datetime_formats.DATE_ORDERS[order_indices[0]]


def _parse_times_of_day(
    column: pa.ChunkedArray, default_seconds: float
) -> tuple[Array, Array | None]:
    """Return seconds after midnight, and any UTC offsets. A blank gets `default_seconds`."""
    codes, texts = factorize_column(column)
    # A spreadsheet may store a time of day as a fraction of a day, or on its epoch's date.
    texts = [re.sub(r"^(1899|1900|1970)-\d\d-\d\d[T ]", "", text) for text in texts]
    if all(re.fullmatch(r"|0|0[.,]\d+", text) for text in texts):
        fractions = [float(text.replace(",", ".")) if text else np.nan for text in texts]
        seconds = (np.array(fractions) * 1440).round() * 60
        return np.where(np.isnan(seconds), default_seconds, seconds)[codes], None
    if any(re.fullmatch(r"\d{3,4}", text) for text in texts):
        # 0, 30, 100 stand for 0000, 0030, 0100
        texts = [text.zfill(4) if text.isdigit() else text for text in texts]
    parsed = np.reshape(
        [
            datetime_formats.parse_time_of_day(text) if text else (default_seconds, np.nan)
            for text in texts
        ],
        (-1, 2),
    )
    return parsed[codes, 0], None if np.isnan(parsed[:, 1]).all() else parsed[codes, 1]


def _convert_temporal_column(column: pa.ChunkedArray) -> Timestamps:
    times = pd.DatetimeIndex(column.to_pandas(date_as_object=False))

    def round_to_seconds(index: pd.DatetimeIndex) -> Array:
        milliseconds = index.to_numpy("datetime64[ms]").astype(np.int64)
        return np.where(index.isna(), np.nan, (milliseconds + 500) // 1000)

    if times.tz is None:
        return Timestamps(round_to_seconds(times))
    local_seconds = round_to_seconds(times.tz_localize(None))
    zone = column.type.tz
    return Timestamps(
        local_seconds, local_seconds - round_to_seconds(times), zone if "/" in zone else None
    )


def parse_timestamps(
    column: pa.ChunkedArray, date_order: str | None, is_subdaily: bool = False
) -> Timestamps:
    """Parse a column of dates or times in any supported notation, inferring a missing order."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _convert_temporal_column(column)
    if is_text(column):
        try:
            return Timestamps(
                column.cast(pa.timestamp("s")).cast(pa.int64()).to_numpy().astype(float)
            )
        except pa.ArrowInvalid:
            pass
    sample = [text for text in factorize_column(column[:50])[1] if text]
    if (
        sum(bool(re.fullmatch(r"\d{4,}([.,]\d+)?(e\+?\d+)?", text)) for text in sample)
        > len(sample) / 2
    ):
        text = pc.replace_substring(column.cast(pa.string()), ",", ".")
        local_seconds = _decode_numeric_times(
            pd.to_numeric(text.to_pandas(), errors="coerce").to_numpy(float)
        )
        is_unix_time = np.array_equal(
            local_seconds[:50], _parse_date_component(column[:50]), equal_nan=True
        )
        return Timestamps(local_seconds, np.zeros(len(local_seconds)) if is_unix_time else None)
    parts = pc.extract_regex(
        pc.fill_null(column.cast(pa.string()), ""), datetime_formats.TIMESTAMP_PATTERN
    )
    codes, texts = factorize_column(pc.struct_field(parts, "date"))
    candidate_days = np.array(
        [datetime_formats.parse_date_candidates(text) for text in texts], float
    ).reshape(-1, 3)
    time_texts = pc.binary_join_element_wise(
        *(pc.struct_field(parts, group).cast(pa.string()) for group in (1, 2, 3)), ""
    )
    seconds, offsets = _parse_times_of_day(time_texts, default_seconds=0)
    date_order = _choose_date_order(
        candidate_days, texts, date_order, is_subdaily or len(np.unique(seconds[:1000])) > 3
    )
    days = candidate_days[:, datetime_formats.DATE_ORDERS.index(date_order)]
    depends_on_order = not np.array_equal(
        candidate_days, days[:, None].repeat(3, axis=1), equal_nan=True
    )
    return Timestamps(
        days[codes] * DAY + seconds, offsets, date_order=date_order if depends_on_order else None
    )


def _contains_dates(column: pa.ChunkedArray) -> bool:
    if not is_text(column):
        return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))
    sample = [text for text in factorize_column(column[:200])[1][:20] if text]
    return sum(map(datetime_formats.is_date_like, sample)) > len(sample) / 2


def _contains_times_of_day(column: pa.ChunkedArray) -> bool:
    sample = [text for text in factorize_column(column[:200])[1][:20] if text]
    return sum(bool(re.match(r"\d\d?:\d\d", text)) for text in sample) > len(sample) / 2


def extract_timestamps(
    table: Table, roles: dict[str, str], date_order: str | None
) -> tuple[Timestamps, list[str]]:
    """Return each row's time, and the names of the columns that it was read from.

    `roles` maps each column's name to its role. Raise `NoDataError` if no column holds dates.
    """
    name_by_role = {role: name for name, role in reversed(roles.items())}
    columns = table.columns
    time_names = [
        name for role in ("stamp", "date", "time") for name in columns if roles[name] == role
    ]
    date_names = [
        name
        for name in dict.fromkeys([*time_names, *columns])
        if roles[name] not in ("ignore", "issued") and _contains_dates(columns[name])
    ]
    complete_names = [name for name in time_names if name in date_names or roles[name] != "time"]
    has_components = "year" in name_by_role and (
        {"month", "day_of_year"} & name_by_role.keys()
        or not (complete_names or date_names or time_names)
    )
    timestamps = None
    used_names = []
    for name in (
        complete_names
        if has_components
        else dict.fromkeys([*complete_names, *date_names, *time_names])
    ):
        candidate = parse_timestamps(
            columns[name],
            date_order,
            "hour" in name_by_role or name_by_role.get("time", name) != name,
        )
        if (~np.isnan(candidate.local_seconds)).sum() > (len(table) - columns[name].null_count) / 3:
            timestamps = candidate
            used_names = [name]
            break
    if timestamps is None and has_components:
        used_names = [
            name_by_role[part] for part in ("year", "month", "day") if part in name_by_role
        ]
        if len(used_names) < 3 and "day_of_year" in name_by_role:
            used_names = [name_by_role["year"], name_by_role["day_of_year"]]
            year, day = (_parse_date_component(columns[name]) for name in used_names)
            timestamps = Timestamps(
                _compose_dates(year) + np.where((day >= 1) & (day < 367), day - 1, np.nan) * DAY
            )
        else:
            timestamps = Timestamps(
                _compose_dates(*(_parse_date_component(columns[name]) for name in used_names))
            )
    if timestamps is None:
        example = (
            f" '{time_names[0]}' holds '{columns[time_names[0]][0]}', which is no date."
            if time_names
            else ""
        )
        raise NoDataError(
            f"{table.source} has no time column among: {format_list(columns)}.{example}",
            "Give dates such as 2024-05-20, and name the column 'time' or give {}.",
            Option("columns", ("NAME", "time")),
        )
    if not (np.nan_to_num(timestamps.local_seconds[:100_000]) % DAY).any():
        timestamps, added_names = _add_time_of_day(timestamps, table, roles, used_names)
        used_names += added_names
    if timestamps.utc_offsets is None and {"utc", "gmt"} & {
        word for name in used_names for word in split_words(name)
    }:
        offset_match = re.search(r"(?i)(?:gmt|utc)\s*([-+]\d\d?(?::?\d\d)?)", " ".join(used_names))
        offset = (
            datetime_formats.parse_time_of_day(f"0:00{offset_match[1]}")[1] if offset_match else 0.0
        )
        timestamps = timestamps._replace(utc_offsets=np.full(len(table), offset))
    standard_time_words = {"lst", "standard"} & {
        word for name in used_names for word in split_words(name)
    }
    return timestamps._replace(is_standard_time=bool(standard_time_words)), used_names


def _add_time_of_day(
    timestamps: Timestamps, table: Table, roles: dict[str, str], used_names: list[str]
) -> tuple[Timestamps, list[str]]:
    """Add a time-of-day column, or hour, minute and second columns, and return their names."""
    name_by_role = {role: name for name, role in reversed(roles.items()) if name not in used_names}
    columns = table.columns
    names = list(columns)
    next_names = names[names.index(used_names[-1]) + 1 :][:1]
    unlabelled_names = [
        name for name in next_names if not roles[name] and _contains_times_of_day(columns[name])
    ]
    if not (
        name := name_by_role.get("time")
        or name_by_role.get("hour")
        or next(iter(unlabelled_names), None)
    ):
        return timestamps, []
    if _contains_dates(columns[name]) and not re.match("1899|1900|1970", str(columns[name][0])):
        return parse_timestamps(columns[name], None), [name]
    seconds, offsets = _parse_times_of_day(columns[name], default_seconds=np.nan)
    added_names = [name]
    if np.isnan(seconds).all():
        return timestamps, []
    for part, unit_seconds in (("minute", 60), ("second", 1)):
        if part in name_by_role and not (np.nan_to_num(seconds) % (60 * unit_seconds)).any():
            values = _parse_date_component(columns[name_by_role[part]])
            if np.isin(values[~np.isnan(values)], np.arange(60)).all():
                seconds = seconds + unit_seconds * values
                added_names.append(name_by_role[part])
    return timestamps._replace(
        local_seconds=timestamps.local_seconds + seconds,
        utc_offsets=timestamps.utc_offsets if offsets is None else offsets,
    ), added_names


def read_issue_times(table: Table, name: str, date_order: str | None) -> Timestamps:
    """Parse NWP issue times. A date alone becomes its last second, so that no run leaks."""
    column = table.columns[name]
    timestamps = parse_timestamps(column, date_order)
    if np.isnan(timestamps.local_seconds).sum() > len(timestamps.local_seconds) / 20:
        raise UnreadableFileError(
            f"The column '{name}' of {table.source} has times that cannot be read. Write them "
            "like 2024-05-20 06:00."
        )
    has_short_texts = is_text(column) and max(map(len, factorize_column(column)[1])) <= len(
        "2024-05-20"
    )
    if pa.types.is_date(column.type) or (
        has_short_texts and not (timestamps.local_seconds % DAY > 0).any()
    ):
        timestamps = timestamps._replace(local_seconds=timestamps.local_seconds + DAY - 1)
    if timestamps.utc_offsets is None and "utc" in split_words(name):
        timestamps = timestamps._replace(utc_offsets=np.zeros(len(table)))
    return timestamps
