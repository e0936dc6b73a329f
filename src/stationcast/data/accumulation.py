"""The forms in which a rain gauge is logged: amounts, rates, counters and rolling totals."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

from stationcast.data.grid import DAY, MONTH, YEAR, parse_duration
from stationcast.utils.notes import Note

HOUR = 3600
WEEK = 7 * DAY
NO_RESET_PERIOD = 100 * YEAR
EVENT_RESET_PERIOD = 6 * HOUR  # stands for a counter that resets after each spell of rain


class Accumulation(NamedTuple):
    """A rain column's form.

    `period`, in seconds, is a rate's time unit, a rolling total's window, or the time between a
    counter's resets.
    """

    form: Literal["amount", "rate", "counter", "rolling"]
    period: int = 0


AMOUNT = Accumulation("amount")
SINCE_ROUTINE_REPORT = Accumulation("counter", HOUR)  # an airport's total since its hourly report
BLANK_IS_DRY = "blank_is_dry"  # the keyword for a column whose blank cells mean no rain
_WINDOW_PATTERN = r"(\d+) ?(min\w*|h|hrs?|hours?|stunden?|d|days?)\b"
# Tried in order against the words of a column's name.
_ACCUMULATION_PATTERNS = [
    # Home Assistant's Ecowitt integration called each counter a rate, as in "daily rain rate".
    (
        r"^(?!.*(dai|week|month|year)ly rain rate|.*event rain rate).*(rate|intensi|\bstarke\b)",
        Accumulation("rate", HOUR),
    ),
    (r"hourly|\bhour\b|stunde|heure|\bhora\b|\buur\b", Accumulation("rolling", HOUR)),
    (r"event|storm|ereignis", Accumulation("counter", EVENT_RESET_PERIOD)),
    (r"year|annual|\bytd\b|season|jahr|\bannee|\bano\b|jaar", Accumulation("counter", YEAR)),
    (r"month|\bmtd\b|monat|\bmois\b|\bmes\b|maand", Accumulation("counter", MONTH)),
    (r"week|woche|semaine|semana", Accumulation("counter", WEEK)),
    (
        r"daily|today|\bday\b|dayrain|midnight|\btag|\bjour\b|\bdia\b|\bdag\b",
        Accumulation("counter", DAY),
    ),
    (r"accum|cumul|counter|lifetime|since|zahler", Accumulation("counter", NO_RESET_PERIOD)),
]
_ACCUMULATIONS_BY_KEYWORD = {
    "amount": AMOUNT,
    BLANK_IS_DRY: AMOUNT,
    "rate": Accumulation("rate", HOUR),
    "daily_rate": Accumulation("rate", DAY),
    "counter": Accumulation("counter", NO_RESET_PERIOD),
    "daily_counter": Accumulation("counter", DAY),
}


def infer_accumulation_from_unit(unit_text: str) -> Accumulation | None:
    """Return a rate for a depth or an energy per hour or per day, such as mm/h or MJ/m²/day."""
    pattern = r"(?i)(?:mm|cm|in|inch|inches|m[²2]|m\^2)\s*(?:/|\bper )\s*(h|hr|hour|d|day)$"
    if match := re.search(pattern, unit_text.strip()):
        return Accumulation("rate", HOUR if match[1][0] in "hH" else DAY)
    return None


def infer_accumulation_from_name(normalized_name: str) -> Accumulation | None:
    """Return the form that a column's name suggests. Its readings may override that."""
    if match := re.search(_WINDOW_PATTERN, normalized_name):
        unit_seconds = {"m": 60, "d": DAY}.get(match[2][0], HOUR)
        return Accumulation("rolling", int(match[1]) * unit_seconds)
    return next(
        (
            accumulation
            for pattern, accumulation in _ACCUMULATION_PATTERNS
            if re.search(pattern, normalized_name)
        ),
        None,
    )


def parse_accumulation(keyword: str) -> Accumulation | None:
    """Parse a form such as `counter`, `rain_rate` or `rolling_24h`, or return None."""
    keyword = re.sub(r"^(precipitation|rain)_", "", keyword.lower())
    if keyword.startswith("rolling_"):
        return Accumulation("rolling", parse_duration(keyword.removeprefix("rolling_")))
    return _ACCUMULATIONS_BY_KEYWORD.get(keyword)


@dataclass(frozen=True)
class Gauge:
    """How one rain column is decoded. Later files, which may be too short to show it, reuse it.

    Attributes
    ----------
    accumulation : Accumulation
        The column's form.
    reset_time : int or None
        The time of day, in seconds, from which a daily counter's readings belong to a new day.
    is_confirmed : bool
        False while the column has had too little rain to show its form.
    primary_column : str
        The column that holds the same rain and is read in place of this one, if any.
    is_inactive : bool
        Whether it recorded no rain while another column did.
    earlier_accumulation, change_time
        The form before `change_time`, where that changed between two files.
    ambiguity : Note or None
        Why the form cannot be decided. It is raised when the rain is used, since a backtest's
        training rows, or a model that is updated, may yet decide it.
    """

    accumulation: Accumulation
    reset_time: int | None = None
    is_confirmed: bool = True
    primary_column: str = ""
    is_inactive: bool = False
    earlier_accumulation: Accumulation | None = None
    change_time: int | None = None
    ambiguity: Note | None = None
