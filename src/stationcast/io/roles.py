"""Inference of a column's role from its name: time, station, location, label or variable."""

from __future__ import annotations

import re
from functools import lru_cache

from stationcast.data.header_parser import split_words

_ZONE_SUFFIX_PATTERN = (
    r"( (utc|gmt|z|lst|lt|local|standard|iso|\d+|[a-z]{1,3}[sd]t|cet|mez|end|ending|start))*"
)
_ROLE_PATTERNS = {
    "stamp": r"((obs|observation|observed|local|utc|valid|report|record|unix) )?"
    r"(date ?time|time ?stamp|"
    r"date (and )?time|time hour|valid|valid time|observed at|ds|dt|ts|epoch|unixtime|"
    r"zeitstempel|zeitpunkt|mess datum|fecha hora|data hora|datum zeit|date heure)"
    + _ZONE_SUFFIX_PATTERN,
    "date": r"((obs|observation|local|report|record) )?(date|datum|fecha|data|dato|yyyymmdd|period|"
    r"week|year month|yyyymm)( (yyyy|mm|dd))*" + _ZONE_SUFFIX_PATTERN,
    "time": r"((obs|observation|local|utc) )?(time|zeit|uhrzeit|hora|heure|tijd|tid|ora|hhmm|"
    r"time of day)( (hh|mm|ss))*" + _ZONE_SUFFIX_PATTERN,
    "year": r"year|yr|yyyy|yy|jahr|ano|annee|anno|jaar",
    "month": r"month|mon|mo|mm|mnth|monat|mes|mois|maand",
    "day": r"day|dy|dd|day of month|tag|dia|jour|dag|giorno",
    "day_of_year": r"doy|jday|yday|julian( day)?|day of year",
    "hour": r"(hour|hr|hh|stunde|uur)" + _ZONE_SUFFIX_PATTERN,
    "minute": r"minute|minutes|min|mi|mn",
    "second": r"second|sec|ss",
    "station": r"(weather )?(stations?|stn|sta|site|location|loc|city|place|estacao|estacion|ort|"
    r"stationsname)( ?(id|name|code|no|number|nr))?|origin|name|icao|usaf|wmo( id)?|"
    r"unique id|climate id",
    "variable": r"variable|var|element|parameter|param|"
    r"data ?type|measure|measurement|quantity|metric",
    "value": r"value|val|data value|reading|wert|valor|observed|observation|result",
    "unit": r"units?",
    "latitude": r"(station |site )?(lat|latitude)( (y|n|north|deg\w*))*",
    "longitude": r"(station |site )?(lon|lng|long|longitude)( (x|e|east|deg\w*))*",
    "elevation": r"(station |site )?(elev|elevation|alt|altitude)( (m|ft|feet|metres|meters))?",
    "future": r".*\b(tomorrow|next|future|forecast|risk mm)\b.*",
    "label": r".*\b(id|ids|uuid|flags?|qc|qa|qn|qflag|quality|attributes|status|code|codes|serial|"
    r"counter|count|battery|batt\w*|unnamed|satellites|interval|weekday)\b.*|"
    r"(record|rec|row|line|sample|seq|sequence|obs)( ?(no|nr|num|number))?|index|no|nr|n|"
    r"day of week|minutes in year|is day|time of .*",
}
_ISSUE_TIME_PATTERN = (
    r"(issued?|available|(?P<start>init|initiali[sz]ation|run|(forecast )?reference|base))"
    r"( ?(at|time|date))?( utc)?"
)
LOCATION_ROLES = ("latitude", "longitude", "elevation")
TIME_ROLES = ("stamp", "date", "time", "year", "month", "day", "day_of_year", "hour")


@lru_cache(maxsize=4096)
def infer_role(name: str) -> str:
    """Return a key of `_ROLE_PATTERNS`, or "" for a possible measurement."""
    spellings = {" ".join(split_words(name)), " ".join(split_words(name.lower()))}
    for role, pattern in _ROLE_PATTERNS.items():
        if any(re.fullmatch(pattern, spelling) for spelling in spellings):
            return role
    return ""


def is_time_name(name: str) -> bool:
    return len(name) < 40 and not name[:1].isdigit() and infer_role(name.strip()) in TIME_ROLES


def is_issue_time_name(name: str) -> bool:
    return bool(re.fullmatch(_ISSUE_TIME_PATTERN, " ".join(split_words(name))))


def is_run_start_name(name: str) -> bool:
    """Return whether `name` denotes a run's initialization, which precedes its publication."""
    match = re.fullmatch(_ISSUE_TIME_PATTERN, " ".join(split_words(name)))
    return bool(match and match["start"])


def is_source_name(name: str) -> bool:
    return " ".join(split_words(name)) in ("source", "model", "weather model")
