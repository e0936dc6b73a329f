"""Inference of each rain column's form and reset time, and of the column to prefer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stationcast.data.accumulation import (
    AMOUNT,
    BLANK_IS_DRY,
    NO_RESET_PERIOD,
    Accumulation,
    Gauge,
    parse_accumulation,
)
from stationcast.data.flags import FIRST_REMOVED, Flag
from stationcast.data.grid import DAY, format_duration
from stationcast.data.observations import ReadOptions
from stationcast.data.rain_reports import RainColumn, RainReports, Reports
from stationcast.io.precipitation.accumulation_detection import (
    MIN_WET_COUNT,
    Series,
    detect_accumulation,
    find_form_change,
    is_possible_counter,
)
from stationcast.io.precipitation.blanks import MIN_BLANK_SPELL_COUNT, get_stated_keyword
from stationcast.io.precipitation.collection import has_documented_periods
from stationcast.io.precipitation.counters import infer_reset_time
from stationcast.io.precipitation.form_change import find_change_to_amounts, find_change_to_counter
from stationcast.utils.errors import AmbiguousInputError
from stationcast.utils.notes import Note, Option

_MAX_SAMPLED_STATION_COUNT = 8
_DAILY_COUNTER = Accumulation("counter", DAY)
_RUNNING_COUNTER = Accumulation("counter", NO_RESET_PERIOD)
_FORM_RANKS = {"rolling": 0, "rate": 1, "counter": 2, "amount": 3}


def _sample_stations(column: RainColumn) -> list[Reports]:
    """Return the accepted reports of the first stations that have had rain, or else of any one."""
    sample = []
    for reports in column.reports_by_station.values():
        if reports.values.any():
            is_accepted = reports.flags < FIRST_REMOVED
            sample.append(reports if is_accepted.all() else reports[is_accepted])
        if len(sample) == _MAX_SAMPLED_STATION_COUNT:
            break
    return sample or list(column.reports_by_station.values())[:1]


def _describe_ambiguity(name: str, cause: str, advice: str = "") -> Note:
    return Note(
        AmbiguousInputError.kind,
        cause,
        advice + "To state one form for all rows, give {} or {}.",
        Option("columns", (name, "amount")),
        Option("columns", (name, "counter")),
    )


def _detect_form_change(column: RainColumn, series: Series, reports: RainReports) -> Gauge | None:
    """Return a gauge whose form changes between two files. A change within a file is ambiguous."""
    if not (bounds := find_form_change(series)):
        return None
    file_starts = [time for time in reports.file_starts if bounds[0] < time <= bounds[1]]
    name = column.variable.name
    header_accumulation = column.variable.accumulation
    for time in file_starts if len(file_starts) == 1 else ():
        index = int(np.searchsorted(series.times, time))
        earlier, later = (
            detect_accumulation(header_accumulation, series[:index]),
            detect_accumulation(header_accumulation, series[index:]),
        )
        if earlier.form != later.form:
            return Gauge(later, earlier_accumulation=earlier, change_time=time)
    first_date, last_date = (np.datetime64(time, "s").astype("datetime64[D]") for time in bounds)
    ambiguity = _describe_ambiguity(
        name,
        f"{name} changes between amounts for each row and a running counter, "
        f"between {first_date} and {last_date}.",
        "Split the file at the change and give both parts. ",
    )
    return Gauge(AMOUNT, is_confirmed=False, ambiguity=ambiguity)


def _sample_series(column: RainColumn, start_time: int | None = None) -> list[Series]:
    """Return the readings of `_sample_stations`, from `start_time` on if that is given."""
    sample = [Series(reports.times, reports.values) for reports in _sample_stations(column)]
    if start_time is not None:
        sample = [series.select_from(start_time) for series in sample]
    return [series for series in sample if len(series.times)]


def _make_changed_gauge(known_gauge: Gauge, accumulation: Accumulation, change_time: int) -> Gauge:
    return replace(
        known_gauge,
        accumulation=accumulation,
        earlier_accumulation=known_gauge.accumulation,
        change_time=change_time,
        is_confirmed=True,
        ambiguity=None,
    )


def _detect_update_change(
    column: RainColumn, reports: RainReports, known_gauge: Gauge, stated: Accumulation | None = None
) -> Gauge | None:
    """Return the gauge of a column whose form has changed with one of the latest files.

    The retained reports of earlier updates count as evidence, so the change may precede the new
    file. If the user has `stated` a counter, only the time of the change is inferred.
    """
    variable = column.variable
    last_change_time = known_gauge.change_time
    file_starts = [
        time for time in reports.file_starts if last_change_time is None or time > last_change_time
    ]
    if not file_starts:
        return None
    sample = _sample_series(column, last_change_time)
    millimetre = variable.convert_difference(1) or 1
    if known_gauge.accumulation.form == "counter":
        change = find_change_to_amounts(sample, file_starts, millimetre)
        return change and _make_changed_gauge(known_gauge, AMOUNT, change.time or file_starts[-1])
    if known_gauge.accumulation != AMOUNT:
        return None
    change = find_change_to_counter(sample, file_starts, millimetre)
    if stated:
        return _make_changed_gauge(known_gauge, stated, (change and change.time) or file_starts[-1])
    if change is None:
        return None
    if change.time is None or not change.is_certain:
        cause = (
            f"{variable.name} has held amounts for each row, but its new readings stay level or "
            "rise for hours, as a running counter does."
        )
        return replace(known_gauge, ambiguity=_describe_ambiguity(variable.name, cause))
    accumulation = detect_accumulation(
        variable.accumulation, _sample_series(column, change.time)[0]
    )
    is_counter = accumulation.form == "counter"
    return _make_changed_gauge(
        known_gauge, accumulation if is_counter else _RUNNING_COUNTER, change.time
    )


def _update_reset_period(column: RainColumn, known_gauge: Gauge) -> Gauge:
    """Make a running counter a daily one, once enough resets have shown that."""
    if known_gauge.accumulation == _RUNNING_COUNTER:
        sample = _sample_series(column, known_gauge.change_time)
        if sample and detect_accumulation(None, sample[0]) == _DAILY_COUNTER:
            return replace(known_gauge, accumulation=_DAILY_COUNTER)
    return known_gauge


def _infer_form(column: RainColumn, reports: RainReports, known_gauge: Gauge | None) -> Gauge:
    variable = column.variable
    if has_documented_periods(variable):
        return Gauge(AMOUNT)
    if known_gauge and known_gauge.is_confirmed:
        changed_gauge = _detect_update_change(column, reports, known_gauge)
        return changed_gauge or _update_reset_period(column, known_gauge)
    sample = _sample_series(column)
    if not sample:
        return known_gauge or Gauge(variable.accumulation or AMOUNT, is_confirmed=False)
    votes = Counter(detect_accumulation(variable.accumulation, series) for series in sample)
    accumulation = votes.most_common(1)[0][0]
    if known_gauge and (changed_gauge := _detect_update_change(column, reports, known_gauge)):
        has_earlier_rain = any(
            series.values[series.times < (changed_gauge.change_time or 0)].any()
            for series in sample
        )
        if has_earlier_rain or accumulation == known_gauge.accumulation:
            return changed_gauge
    may_change = accumulation.form in ("amount", "counter")
    if may_change and (changed_gauge := _detect_form_change(column, sample[0], reports)):
        return changed_gauge
    if accumulation == AMOUNT and all(map(is_possible_counter, sample)):
        ambiguity = _describe_ambiguity(
            variable.name,
            f"{variable.name} never decreases, so it may hold amounts for each row (total "
            f"{sample[0].values.sum():.4g}) or a running counter "
            f"(total {np.ptp(sample[0].values):.4g}).",
        )
        return Gauge(AMOUNT, is_confirmed=False, ambiguity=ambiguity)
    wet_count = sum(series.wet_count for series in sample)
    is_confirmed = accumulation != AMOUNT or wet_count >= 3 * MIN_WET_COUNT
    return Gauge(accumulation, is_confirmed=is_confirmed)


def _check_blank_spells(
    column: RainColumn, reports: RainReports, gauge: Gauge, *, is_new: bool
) -> Gauge:
    """Add an ambiguity to `gauge` if its blank cells may mean either no rain or no reading."""
    name = column.variable.name
    spell_count = reports.blank_spell_counts.get(name, 0)
    form, period = gauge.accumulation
    if not spell_count or column.variable.exclusion_reason:
        return gauge
    # A counter that seldom resets bridges its gaps, so they need no answer.
    is_running_counter = form == "counter" and period > DAY
    if is_running_counter and all(
        len(series.decrease_indices) < spell_count / 2 for series in _sample_series(column)
    ):
        return gauge
    has_zero = any(
        ((station_reports.values == 0) & (station_reports.flags != Flag.TRACE)).any()
        for station_reports in column.reports_by_station.values()
    )
    if spell_count < MIN_BLANK_SPELL_COUNT and (has_zero or not is_new):
        return gauge
    gap_keyword: str = form
    if form == "rolling":
        gap_keyword = f"rolling_{format_duration(period)}"
    elif period == DAY:
        gap_keyword = f"daily_{form}"
    ambiguity = Note(
        AmbiguousInputError.kind,
        f"{name} is blank between spells of rain, where a working gauge would show 0.",
        "If a blank means no rain, give {}. If it means no reading, give {}.",
        Option("columns", (name, BLANK_IS_DRY)),
        Option("columns", (name, gap_keyword)),
    )
    return replace(gauge, ambiguity=ambiguity)


def _infer_gauge(column: RainColumn, reports: RainReports, options: ReadOptions) -> Gauge:
    known_gauge = options.gauges.get(column.variable.name)
    known_gauge = known_gauge and replace(known_gauge, ambiguity=None)
    keyword = get_stated_keyword(options, column.variable.name)
    stated_accumulation = None if keyword == BLANK_IS_DRY else parse_accumulation(keyword)
    if not stated_accumulation:
        gauge = _infer_form(column, reports, known_gauge)
        if keyword != BLANK_IS_DRY:
            gauge = _check_blank_spells(column, reports, gauge, is_new=known_gauge is None)
    elif known_gauge and known_gauge.accumulation == stated_accumulation:
        gauge = known_gauge
    elif (
        known_gauge and known_gauge.accumulation == AMOUNT and stated_accumulation.form == "counter"
    ):
        gauge = _detect_update_change(column, reports, known_gauge, stated_accumulation) or Gauge(
            stated_accumulation
        )
    else:
        gauge = Gauge(stated_accumulation)
    if gauge.reset_time is not None or _DAILY_COUNTER not in (
        gauge.accumulation,
        gauge.earlier_accumulation,
    ):
        return gauge
    sample = _sample_stations(column)
    if gauge.change_time is not None:
        is_later = gauge.accumulation == _DAILY_COUNTER
        sample = [
            station_reports[(station_reports.times >= gauge.change_time) == is_later]
            for station_reports in sample
        ]
    return replace(gauge, reset_time=infer_reset_time(sample, reports.grid))


def _has_recorded_rain(column: RainColumn, gauge: Gauge) -> bool:
    if gauge.accumulation.form == "counter":
        return any(
            (np.diff(reports.values) > 0).any() for reports in column.reports_by_station.values()
        )
    return any((reports.values > 0).any() for reports in column.reports_by_station.values())


def _select_primary_column(
    columns: Mapping[str, RainColumn], gauges: Mapping[str, Gauge], options: ReadOptions
) -> str:
    """Prefer an exact form, then the counter that resets least often and so bridges most gaps."""

    def compute_rank(name: str) -> tuple[int, ...]:
        variable = columns[name].variable
        form, period = gauges[name].accumulation
        known_gauge = options.gauges.get(name)
        return (
            bool(known_gauge and not known_gauge.primary_column and not known_gauge.is_inactive),
            bool(options.get_column_override(name)),
            not variable.exclusion_reason,
            not gauges[name].is_inactive,
            any(map(len, columns[name].reports_by_station.values())),
            _FORM_RANKS[form] - bool(variable.statistic),
            -period if form == "rolling" else period,
        )

    return max(columns, key=compute_rank)


def infer_gauges(reports: RainReports, options: ReadOptions) -> dict[str, Gauge]:
    """Infer how to decode each rain column.

    Parameters
    ----------
    reports : RainReports
        The reports that the inference may use.
    options : ReadOptions
        A form stated in `columns` is final. `gauges` holds what earlier files have shown.

    Returns
    -------
    dict of Gauge
        By column name. A column that changes its form within a file, may be either amounts or a
        counter, or may be blank in dry weather, has an `ambiguity`.
    """
    columns = {column.variable.name: column for column in reports.columns}
    gauges = {name: _infer_gauge(column, reports, options) for name, column in columns.items()}
    for name, gauge in gauges.items():
        if gauge.primary_column not in columns:
            gauges[name] = replace(gauge, primary_column="")
    if len(columns) == 1:
        return gauges
    is_active = {name: _has_recorded_rain(columns[name], gauges[name]) for name in columns}
    for name, gauge in gauges.items():
        if name not in options.gauges and not options.get_column_override(name):
            gauges[name] = replace(
                gauge, is_inactive=any(is_active.values()) and not is_active[name]
            )
    primary_name = _select_primary_column(columns, gauges, options)
    for name, gauge in gauges.items():
        # Amounts may be a second gauge's. A rate over the grid's step is an amount too.
        is_amount = gauge.accumulation in (AMOUNT, Accumulation("rate", reports.grid.step))
        is_amount &= "rate" not in name.lower()
        is_separate = name == primary_name or is_amount or options.get_column_override(name)
        if name not in options.gauges:
            gauges[name] = replace(gauge, primary_column="" if is_separate else primary_name)
    return gauges
