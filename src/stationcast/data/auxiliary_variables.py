"""Recognition of columns that are not outdoor weather, and are forecast only on request."""

from __future__ import annotations

import re
from collections.abc import Sequence

HOUSEKEEPING_REASON = "housekeeping"
DURATION_REASON = "how long it rained"
DUPLICATE_REASON = "much the same as"
STEP_EXTREME_REASON = "the extremes within each hour"
# Tried in order against the words of a column's name.
_PATTERNS_BY_REASON = {
    "indoors": r"\b(indoors?|inside|interior|interieure?|intern[ao]|innen\w*|binnen\w*|\w*room|"
    r"kitchen|office|basement|attic|garage|greenhouse)\b|^in ?(temp|hum|dew|heat|emc|air)|"
    r"^(temp|temperature|hum|humidity|dew ?point) ?in\b",
    HOUSEKEEPING_REASON: r"\b(logger|panel|ptemp|p temp|tlog|volt\w*|signal|rssi|recept\w*|"
    r"uptime|gps|\w*batt|tilt|cpu|rx check|wind (samp\w*|tx)|arc int|heating temp)\b",
    "worked out from other columns": r"\b(feels?\w*|apparent|app temp|gefuhlt\w*|ressenti\w*|"
    r"sensacion|gevoels\w*|\w*chill|heat ?index|hitzeindex|humidex|hmdx|thw|thsw|emc|density|"
    r"rho|d d|deg(ree)? days|wind ?run|wet ?bulb|solar ?energy|tpot|potential temp\w*|"
    r"vp(max|act|def|d)|pressure deficit|(specific|absolute) hum\w*|sh|h 2 ?oc|"
    r"cloud ?base|pressure (change|tend\w*))\b",
    DURATION_REASON: r"\b(rain\w*|precip\w*) (duration|hours|minutes)\b|\braining\b",
    "an index or a probability": r"\b(uvi?|uvindex|\w*prob(?!e)\w*|chance|pop|"
    r"\w*wahrscheinlichkeit|precip ?cover|moon ?phase|severe ?risk)\b",
    "an extra sensor": r"\b(ch [1-8]|pool|lightning|noise)\b",
    "air quality": r"\b(pm (1|2 5|25|10)|co 2|aqi)\b",
}


def find_exclusion_reason(name_variants: Sequence[str]) -> str:
    """Return the first reason that matches any of `name_variants`, or an empty string."""
    for reason, pattern in _PATTERNS_BY_REASON.items():
        if any(re.search(pattern, variant) for variant in name_variants):
            return reason
    return ""
