"""The rise of a rain counter between the last reading of one source and the first of the next."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data import units
from stationcast.data.accumulation import Accumulation, Gauge
from stationcast.data.flags import FIRST_REMOVED
from stationcast.data.grid import DAY, Grid
from stationcast.data.header_parser import split_unit
from stationcast.data.intervals import Intervals, concatenate_intervals
from stationcast.data.observations import Observations
from stationcast.data.rain_reports import RainColumn, Reports
from stationcast.io.precipitation.counters import decode_counter
from stationcast.sites.variables import SITE_VARIABLES


class CounterSpan(NamedTuple):
    """A source's first and last counter readings, in mm, with times as in the `rain` table.

    Sources with the same `counter_name` share one counter. `period` and `reset_time` are those of
    its `Gauge`.
    """

    counter_name: str
    period: int
    reset_time: int | None
    first_time: int
    first_count: float
    last_time: int
    last_count: float


_SPAN_COLUMNS = ", ".join(CounterSpan._fields)


def _find_counter_column(observations: Observations, rain_name: str) -> RainColumn | None:
    """Return the column `rain_name` if it is a counter, or else a counter that backs it up."""
    gauges = observations.read_options.gauges
    columns = [
        column
        for column in (observations.rain_reports.columns if observations.rain_reports else ())
        if (gauge := gauges[column.variable.name]).accumulation.form == "counter"
        and rain_name in (column.variable.name, gauge.primary_column)
        and observations.stations[0] in column.reports_by_station
        and not gauge.is_inactive
    ]
    return max(columns, key=lambda column: column.variable.name == rain_name, default=None)


def extract_counter_span(observations: Observations, variable_index: int) -> CounterSpan | None:
    """Return the span of the counter behind a lone station's rain variable, if there is one."""
    rain_variable = observations.variables[variable_index]
    if (column := _find_counter_column(observations, rain_variable.name)) is None:
        return None
    gauge = observations.read_options.gauges[column.variable.name]
    reports = column.reports_by_station[observations.stations[0]]
    reports = reports[(reports.flags < FIRST_REMOVED) & (reports.values >= 0)]
    if gauge.change_time is not None:
        reports = reports[reports.times >= gauge.change_time]
    if not len(reports):
        return None
    grid = observations.grid
    times = reports.times[[0, -1]]
    if grid.is_subdaily:
        # The source's last interval reaches the end of its step.
        times[1] = grid.to_seconds(grid.find_report_rows(times[1:]))[0]
        times -= grid.utc_offset or 0
    else:
        times = grid.to_seconds(grid.find_date_rows(times) + 1) // DAY * DAY
    unit = column.variable.unit or rain_variable.unit
    counts = units.convert_values(reports.values[[0, -1]], unit, "mm").round(4)
    period = gauge.accumulation.period
    # Every daily counter holds the same total. Other counters each have their own origin.
    counter_name = "" if period == DAY else split_unit(column.variable.name)[0].casefold()
    return CounterSpan(
        counter_name,
        period,
        gauge.reset_time,
        first_time=int(times[0]),
        first_count=float(counts[0]),
        last_time=int(times[1]),
        last_count=float(counts[1]),
    )


def _load_span(connection: sqlite3.Connection, source: str) -> CounterSpan | None:
    query = f"SELECT {_SPAN_COLUMNS} FROM counter_spans WHERE source = ?"
    row = connection.execute(query, (source,)).fetchone()
    return CounterSpan(*row) if row else None


def store_counter_span(connection: sqlite3.Connection, source: str, span: CounterSpan) -> None:
    """Store `span`, extended back to the first reading of the source's stored span."""
    stored_span = _load_span(connection, source)
    if (
        stored_span
        and stored_span.counter_name == span.counter_name
        and stored_span.first_time < span.first_time
    ):
        span = span._replace(first_time=stored_span.first_time, first_count=stored_span.first_count)
    connection.execute(
        f"REPLACE INTO counter_spans (source, {_SPAN_COLUMNS}) VALUES (?{', ?' * len(span)})",
        (source, *span),
    )


def _decode_gap(earlier: CounterSpan, later: CounterSpan, grid: Grid) -> Intervals:
    """Decode the two readings around the gap as if they were in one file."""
    offset = (grid.utc_offset or 0) * grid.is_subdaily
    times = np.array([earlier.last_time, later.first_time]) + offset
    counts = np.array([earlier.last_count, later.first_count])
    reports = Reports(times, counts, np.zeros(2, np.uint8), np.zeros(2, np.int64))
    reset_time = later.reset_time if earlier.reset_time is None else earlier.reset_time
    gauge = Gauge(Accumulation("counter", later.period), reset_time)
    intervals, _ = decode_counter(reports, gauge, grid, SITE_VARIABLES["rain"])
    intervals = intervals[intervals.ends == times[1]]
    return replace(intervals, starts=intervals.starts - offset, ends=intervals.ends - offset)


def load_counter_gaps(
    connection: sqlite3.Connection, sources: Sequence[str], grid: Grid
) -> Intervals:
    """Return the rain in each period that lies between two of the `sources` of one counter."""
    spans_by_counter = defaultdict(list)
    for source in sources:
        if span := _load_span(connection, source):
            spans_by_counter[span.counter_name].append(span)
    gaps = []
    for spans in spans_by_counter.values():
        latest_span, *later_spans = sorted(spans, key=lambda span: span.first_time)
        for span in later_spans:
            if span.first_time > latest_span.last_time:
                gaps.append(_decode_gap(latest_span, span, grid))
            if span.last_time > latest_span.last_time:
                latest_span = span
    return concatenate_intervals(gaps)
