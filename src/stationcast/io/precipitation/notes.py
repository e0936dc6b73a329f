"""Notes that describe how rain was decoded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stationcast.data.accumulation import AMOUNT, Accumulation, Gauge
from stationcast.data.flags import Flag
from stationcast.data.grid import DAY, Grid, format_duration
from stationcast.io.precipitation.spikes import GaugeEvent
from stationcast.numerics.arrays import Array
from stationcast.utils.notes import Note, Option, make_exclusion_note

RAIN_NOTE_KIND = "rain"
EVENT_DESCRIPTIONS = {
    "glitch": "dip(s) or spike(s), which add no rain because the counter returned to its level",
    "jump": "jump(s) to a level that no rain or reset explains, whose steps count as gaps",
    "wraparound": "wraparound(s) at the counter's maximum",
    "spike": "amount(s) too large to follow dry weather, which were removed",
    "outlier": "very large amount(s) directly after dry weather, which are suspect but were kept",
}


def describe_accumulation(accumulation: Accumulation) -> str:
    """Return the form as a noun phrase."""
    if accumulation.form == "counter":
        return "a daily counter" if accumulation.period == DAY else "a running counter"
    if accumulation.form == "rolling":
        return f"a rolling total over {format_duration(accumulation.period)}"
    return "a rate" if accumulation.form == "rate" else "amounts for each row"


def format_time(seconds: int, grid: Grid) -> str:
    """Return the label of the step that holds a report."""
    return grid.label(int(grid.find_report_rows(np.array(seconds))))


def describe_gauges(gauges: Mapping[str, Gauge], grid: Grid) -> Iterator[Note]:
    """Yield a note for each column that is converted to amounts or left out."""
    reasons = {}
    for name, gauge in gauges.items():
        form = describe_accumulation(gauge.accumulation)
        if gauge.primary_column:
            relation = "it never changes, unlike" if gauge.is_inactive else "the same rain as"
            reasons[name] = f"{relation} {gauge.primary_column}"
        elif gauge.ambiguity:
            ambiguity = gauge.ambiguity
            yield Note(RAIN_NOTE_KIND, ambiguity.text, ambiguity.advice, *ambiguity.options)
        elif gauge.earlier_accumulation and gauge.change_time is not None:
            text = (
                f"{name} holds {describe_accumulation(gauge.earlier_accumulation)} before "
                f"{format_time(gauge.change_time, grid)}, and {form} from then on."
            )
            yield Note(RAIN_NOTE_KIND, text)
        elif gauge.accumulation not in (AMOUNT, Accumulation("rate", grid.step)):
            if gauge.reset_time is not None:
                form += " that resets at {:02}:{:02}".format(*divmod(gauge.reset_time // 60, 60))
            text = f"{name} is read as {form}, and converted to the amount in each step."
            yield Note(
                RAIN_NOTE_KIND,
                text,
                "If it holds amounts, give {}.",
                Option("columns", (name, "amount")),
            )
    if reasons:
        yield make_exclusion_note(reasons, kind=RAIN_NOTE_KIND)


def describe_events(name: str, events: Sequence[GaugeEvent], grid: Grid) -> Iterator[Note]:
    """Yield a note for each kind of irregular reading in the column `name`."""
    for kind, description in EVENT_DESCRIPTIONS.items():
        if times := [event.time for event in events if event.kind == kind]:
            first_label = format_time(min(times), grid)
            text = f"{name} has {len(times):,} {description} (first at {first_label})."
            yield Note(RAIN_NOTE_KIND, text)


def describe_stall(name: str, backup_name: str, seconds: int, grid: Grid) -> Note:
    """Return the note for a column that stopped recording."""
    text = (
        f"{name} recorded nothing while {backup_name} recorded rain, first by "
        f"{format_time(seconds, grid)}. {backup_name} is used for those periods."
    )
    return Note(RAIN_NOTE_KIND, text)


def describe_gap_filling(name: str, backup_name: str) -> Note:
    """Return the note for a column whose gaps another has filled."""
    return Note(RAIN_NOTE_KIND, f"Where {name} has no readings, its rain comes from {backup_name}.")


def describe_multistep_totals(name: str, unit: str, values: Array, flags: Array) -> Iterator[Note]:
    """Yield a note on the rain in `values` that is not a single step's reading."""
    is_untimed = (flags == Flag.MULTISTEP_TOTAL) | (flags == Flag.ACCUMULATED)
    if total := float(np.nansum(values[is_untimed]).round(6)):
        depth = f"{total:,.5g} {unit}".strip()
        text = (
            f"{name}: {depth} was reported over periods longer than a step. It counts toward "
            "totals, but is not used as any one step's reading."
        )
        yield Note(RAIN_NOTE_KIND, text)
