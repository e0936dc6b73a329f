"""Parsing of single dates, times of day and UTC offsets in common notations."""

from __future__ import annotations

import re
from datetime import date

from stationcast.data.header_parser import split_words
from stationcast.utils.errors import find_name_index

DATE_ORDERS = ("ymd", "dmy", "mdy")
_MONTH_ALIASES = [
    "jan januar january janvier janv enero ene janeiro gennaio gen januari",
    "feb february februar fevrier fevr fev febrero fevereiro febbraio februari",
    "mar march marz mrz maerz mars marzo marco maart mrt",
    "apr april avril avr abril abr aprile",
    "may mai mayo maio maggio mag mei",
    "jun june juni juin junio junho giugno giu",
    "jul july juli juillet juil julio julho luglio lug",
    "aug august aout agosto ago augustus",
    "sep sept september septembre septiembre setembro set settembre",
    "oct october oktober okt octobre octubre outubro out ottobre ott",
    "nov november novembre noviembre novembro",
    "dec december dezember dez decembre diciembre dic dezembro dicembre",
]
MONTH_NUMBERS = {name: n for n, names in enumerate(_MONTH_ALIASES, 1) for name in names.split()}
_IGNORED_TOKEN_PATTERN = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)\w*|st|nd|rd|th|of|de|at|t")
_ZONE_OFFSET_HOURS = {
    "z": 0, "utc": 0, "gmt": 0, "ut": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "mez": 1,
    "cest": 2, "mesz": 2, "eet": 2, "eest": 3, "est": -5, "edt": -4, "cst": -6, "cdt": -5,
    "mst": -7, "mdt": -6, "pst": -8, "pdt": -7, "aest": 10, "aedt": 11, "acst": 9.5, "acdt": 10.5,
    "awst": 8, "jst": 9, "nzst": 12, "nzdt": 13,
}  # fmt: skip
_TIME_OF_DAY_PATTERN = re.compile(
    r"(?:(\d\d?)(?:[:.h](\d\d)?(?:[:.](\d\d(?:[.,]\d+)?))?)?|"
    r"(\d\d?)(\d\d)(\d\d)?)\s*(?:([ap])(?:\.?m\.?|\b))?"
    r"\s*(?:uhr)?\s*([a-z]{1,4})?\s*(?:([-+])(\d\d?):?(\d\d)?)?(?:\s*\(?[a-z]{3,4}\)?)?"
)
# For Arrow's regular expressions. The time of day is whatever follows the date.
TIMESTAMP_PATTERN = (
    r"(?i)^\s*(?P<date>.*?)[\s,]*(?:(?:[\sT_]|\sat\s)\s*(?P<clock>\d\d?(?:[:h]\d\d.*|"
    r"\s?[ap]\.?m.*)|"
    r"\d{4}(?:\d\d)?\s*(?:Z|UTC|[-+]\d{4}))|T(?P<digits>\d{2,6})|"
    r"\s(?P<dotted>\d\d\.\d\d(?:\.\d\d)?))?\s*$"
)
_DATE_PATTERN = re.compile(
    r"\d{1,4}([-/.]) ?\d\d?\1 ?\d{1,4}(?!\d)|\d{4}[-/]\d\d?$|\d\d?/\d{4}$|\d{4}年\d"
)


def is_date_like(text: str) -> bool:
    if _DATE_PATTERN.match(text := text.lstrip("'")):
        return True
    date_text = re.sub(r"[ T,]+\d\d?:\d\d.*", "", text) if len(text) < 48 else ""
    has_month_name = re.search(r"[A-Za-z]{3}", date_text) and re.search(r"\d\d", date_text)
    return bool(has_month_name) and any(day is not None for day in parse_date_candidates(date_text))


def _to_epoch_days(year: str, month: int | str, day: int | str) -> int | None:
    """Return days since 1970, or None for an invalid date."""
    if len(year) not in (2, 4):
        return None
    full_year = int(year)
    if len(year) == 2:  # the latest such year up to next year
        full_year += 2000 if 2000 + full_year <= date.today().year + 1 else 1900
    try:
        return date(full_year, int(month), int(day)).toordinal() - 719_163
    except (ValueError, OverflowError):
        return None


def parse_date_candidates(text: str) -> tuple[int | None, ...]:
    """Return days since 1970, or None, under each of `DATE_ORDERS`."""
    parts = [
        word
        for word in split_words(text.lower().replace("年", "-").replace("月", "-"))
        if not _IGNORED_TOKEN_PATTERN.fullmatch(word)
    ]
    digits = [part for part in parts if part.isdigit()]
    months = [MONTH_NUMBERS.get(part) for part in parts if not part.isdigit()]
    epoch_days = None
    if months and (len(months) > 1 or months[0] is None):
        pass
    elif months and len(digits) == 1:
        epoch_days = _to_epoch_days(digits[0], months[0] or 0, 1)
    elif months and len(digits) == 2:
        day, year = digits[::-1] if len(digits[0]) == 4 else digits
        epoch_days = _to_epoch_days(year, months[0] or 0, day)
    elif len(digits) == 1 and len(compact_date := digits[0]) in (4, 6, 8):
        epoch_days = _to_epoch_days(compact_date[:4], compact_date[4:6] or 1, compact_date[6:] or 1)
    elif len(digits) == 2 and 4 in map(len, digits):
        epoch_days = _to_epoch_days(*sorted(digits, key=len, reverse=True), 1)  # type: ignore[call-arg]
    elif len(digits) == 3 and len(digits[0]) == 4:
        epoch_days = _to_epoch_days(*digits)
    elif len(digits) == 3:
        first, second, third = digits
        return (
            _to_epoch_days(first, second, third),
            _to_epoch_days(third, second, first),
            _to_epoch_days(third, first, second),
        )
    return (epoch_days,) * len(DATE_ORDERS)


def parse_time_of_day(text: str) -> tuple[float, float]:
    """Return seconds after midnight and the UTC offset in seconds, each NaN if absent."""
    nan = float("nan")
    if not (match := _TIME_OF_DAY_PATTERN.fullmatch(text.lower().replace("−", "-"))):
        return nan, nan
    hour = int(match[1] or match[4])
    minute = int(match[2] or match[5] or 0)
    second = float((match[3] or match[6] or "0").replace(",", "."))
    if match[7]:
        hour = hour % 12 + 12 * (match[7] == "p") if hour <= 12 else hour
    offset = 3600 * _ZONE_OFFSET_HOURS.get(match[8], nan)
    if match[9]:
        offset = (-1 if match[9] == "-" else 1) * (3600 * int(match[10]) + 60 * int(match[11] or 0))
    seconds = 3600 * hour + 60 * minute + round(second)
    return (seconds, offset) if minute < 60 and seconds <= 86_400 else (nan, nan)


def parse_date_order(text: str | None) -> str | None:
    """Return the member of `DATE_ORDERS` that `text` names, in any letter case."""
    return DATE_ORDERS[find_name_index(text, DATE_ORDERS, "date order")] if text else None
