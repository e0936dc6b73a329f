"""Inference of a column's kind and unit from its header."""

import re
import unicodedata
from functools import lru_cache

from stationcast.data import units
from stationcast.data.accumulation import infer_accumulation_from_name, infer_accumulation_from_unit
from stationcast.data.auxiliary_variables import (
    DURATION_REASON,
    HOUSEKEEPING_REASON,
    find_exclusion_reason,
)
from stationcast.data.kinds import KINDS
from stationcast.data.variable import Variable

# Tried in order against the name's words, joined by spaces. The first match wins.
_KIND_PATTERNS = [
    ("other", r"\b(sd|std|stdev|sigma|range|anom\w*|diff\w*|delta|change|tend\w*|\w*prob(?!e)\w*|"
              r"chance|\w*wahrscheinlichkeit|\w*index|days|specific|absolute hum\w*|moist\w*|net|"
              r"long ?wave|lw|tpot|potential temp\w*|\w*run|vector [uv]|[uv] (wind|comp\w*)|"
              r"wind [uv]|height|\w*base|precip\w* ?(cover|type|form))\b"),
    ("wind_direction", r"\b(dir|direction|direcao|direccion|bearing|wd|wdir|wddir|winddir|drct|dd|"
                       r"\w*richtung|windrichting|wind deg\w*)\b"),
    ("dew_point", r"\b(dew\w*|dwp\w*|tdew|td|dpt|orvalho|rocio|rosee|taupunkt\w*|dauwpunt)\b"),
    ("vapour_pressure", r"\b(vapou?r|vp|vpd|vp(max|act|def)|vappr|dampfdruck)\b"),
    ("wind_gust", r"\b(\w*gusts?|wgst|gst|wpgt|rajada|racha|rafales?|\w*boe|\w*boen|"
                  r"windstoot)\b|^hi(gh)? (wind )?speed"),
    ("surface_temperature", r"\b(soil|ground|grass|surface|skin|road|ice|water|sea|panel|logger|"
                            r"sensor|apparent|feels?)\b.*\btemp|\btemp\w* .*\b(soil|ground|"
                            r"grass|ice|water|logger|sensor|surface)\b|\b(chill|windchill|tlog)\b"),
    ("temperature", r"\b(temp\w*|\w*temp|\w*temperatuu?r|t|ta|tt|tmp[cf]?|tair|airt|air t|tx|tn|tg|"
                    r"t(min|max|avg|mean|obs|med)|(min|max)t|dry ?bulb|wet ?bulb)\b|"
                    r"^(high|low)$"),
    ("humidity", r"\b(\w*humid(?!ex)\w*|hum|rh|rhum|relh|relhum|rh(min|max)|umidade|humedad|"
                 r"\w*feuchte?|\w*feuchtigkeit|\w*vochtigheid)\b"),
    ("pressure", r"\b(pres|press\w*|\w*pressure|presion|baro\w*|slp|msl|mslp|qnh|qfe|qff|"
                 r"bar|bp|altimeter|\w*druck|luchtdruk)\b"),
    ("snow_depth", r"\b(snow (depth|on)|snowdepth|snwd|schneehohe)\b"),
    ("evaporation", r"\b(evap\w*|eto|et 0|pet|verdunstung)\b|^et$"),
    ("precipitation", r"\b((\w*ly|total|event|day|storm)?rain\w*|precip\w*|prcp|prec|ppt|snow|"
                      r"snowfall|showers|chuva|lluvia|pluie|(tages|jahres)?regen\w*|"
                      r"niederschlag\w*|neerslag)\b"),
    ("wind_speed", r"\b(wind\w*|wspd|wspm|wdsp|ws|wv|ff|awnd|vento|viento|vent)\b"),
    ("sunshine", r"\b(sun|sunshine|tsun|sonnenschein\w*|insolacao)\b"),
    ("radiation", r"\b(rad|radia\w*|solar\w*|irradia\w*|ghi|dni|dhi|swdr|srad|par|short ?wave|"
                  r"\w*strahlung)\b"),
    ("cloud", r"\b(clouds?|cloudiness|cloudcover|bewolkung|nebulosidade)\b"),
    ("visibility", r"\b(vis|visib\w*|vsby|sichtweite)\b"),
]  # fmt: skip
_KINDS_BY_DIMENSION = {"temperature": "temperature", "speed": "wind_speed"}
_AMBIGUOUS_UNIT_SUFFIXES = {"min", "h", "m", "s", "of", "gr", "hr", "hour", "hours", "sec", "oc"}


def split_words(name: str) -> list[str]:
    """Split `name` into lower-case ASCII words: `WindSpeed9am` gives wind, speed, 9, am."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", ascii_name)]


# Quantities, and the units that headers append to them without a separator.
_UNSEPARATED_UNIT_PATTERNS = [
    (r"temp(?:erature)?(?:in|out)?\d?|dew ?(?:point|pt)|dwp|tmp|chill|index|airt", "c|f"),
    (
        r"rain|rate|precip(?:itation)?|snow(?:fall)?|barom(?:rel|abs)?|pressure",
        "in|mm|cm|hpa|mb|inhg",
    ),
    (r"speed|gust|wind", "mph|kmh|kph|kmph|kts?|knots"),
    (r"visibility", "miles|km"),
    (r"dir(?:ection)?", "degrees|deg"),
    (r"(?-i:[a-z])", "(?-i:C|F|MM|KPH|MPH|Kmph|HPa)"),
]
# The statistic that loggers and providers append after the unit.
_STATISTIC_SUFFIX_PATTERN = re.compile(r"(?i)(.+?)(_(?:avg|max|min|tot|smp|s?_?wvt|wvc))")
_MINUTES_PATTERN = re.compile(r"\b(5|10|15|20|30|60) min\b")  # a duration, and not a minimum
_FORECAST_SUFFIX_PATTERN = re.compile(r"_previous_day\d")


def _split_unit_suffix(name: str) -> tuple[str, str] | None:
    separated_patterns = (
        r"(.+?) - (.+)",
        r"(.+?)[\s_,]+(\S+?/\S+)",
        r"(.+?)[\s_,]*([°º%].?)",
        r"(.+)[\s_.,]+(\S+)",
    )
    unseparated_patterns = (
        rf"(?i)(.*(?:{quantity}))({unit})" for quantity, unit in _UNSEPARATED_UNIT_PATTERNS
    )
    for pattern in (*separated_patterns, *unseparated_patterns):
        match = re.fullmatch(pattern, name)
        if (
            match
            and match[2].lower() not in _AMBIGUOUS_UNIT_SUFFIXES
            and units.parse_unit(match[2])
        ):
            return match[1], match[2]
    return None


@lru_cache(maxsize=4096)
def split_unit(name: str) -> tuple[str, str]:
    """Split a header into its name and its unit as written, which may be empty."""
    name = name.replace("（", "(").replace("）", ")").strip()
    match = re.fullmatch(r"([^(]+), *([^\s(,]+) \(.*\)", name)  # Temp, °C (the sensor's number)
    if match and units.parse_unit(match[2]):
        return match[1], match[2]
    if match := re.fullmatch(r"(.*?\S)\s*[(\[]([^()\[\]]*)(?:\([^()]*\))?[)\]]", name):
        return match[1], match[2].strip()
    if (match := _STATISTIC_SUFFIX_PATTERN.fullmatch(name)) and (
        parts := _split_unit_suffix(match[1])
    ):
        return parts[0] + match[2], parts[1]
    return _split_unit_suffix(name) or (name, "")


def _list_name_variants(stem: str) -> list[str]:
    """Return `stem` split into words by letter case, and by known affixes.

    Case marks the word boundaries in `MinTemp`, but not in `MINTEMP` or `RainFall`.
    """
    stem = _FORECAST_SUFFIX_PATTERN.sub("", stem)
    lower_case = " ".join(split_words(stem.lower()))
    split_at_affixes = re.sub(
        r"^(min|max)(?=[a-z]{3})(?!im|ut)|(gust|dir(?=\b|ection))|(?<=[a-z]{3})(min|max)$",
        r" \1\2\3 ",
        lower_case,
    )
    return [" ".join(split_words(stem)), " ".join(split_at_affixes.split())]


def _infer_kind(name_variants: list[str], unit: str | None) -> str:
    for kind, pattern in _KIND_PATTERNS:
        if any(re.search(pattern, variant) for variant in name_variants):
            return kind
    dimension = units.get_dimension(unit or "")
    if dimension == "pressure" and name_variants[0] == "p":
        return "pressure"
    return _KINDS_BY_DIMENSION.get(dimension or "", "other")


def _infer_statistic(kind: str, name_variants: list[str]) -> str:
    if kind in ("wind_direction", "cloud", "vapour_pressure"):
        return ""
    for statistic, pattern in (
        ("min", r"(t|rh)?min(t|im\w*)?|tn|lo|low"),
        ("max", r"(t|rh)?max(t|im\w*)?|tx|hi|high"),
    ):
        if any(
            re.search(rf"\b({pattern})\b", _MINUTES_PATTERN.sub("", variant))
            for variant in name_variants
        ):
            return statistic
    return "max" if kind == "wind_gust" else ""


def parse_header(name: str, unit_text: str = "") -> Variable:
    """Infer a variable from its header `name`, and from any `unit_text` in a separate row."""
    stem, header_unit = split_unit(name)
    unit_text = unit_text.strip(" -–")
    written_unit = unit_text or header_unit
    unit = units.parse_unit(written_unit) if written_unit else None
    name_variants = _list_name_variants(stem if unit else name)
    # A trailing letter, as in probe_k, may be an identifier and not a unit.
    kind = _infer_kind(
        name_variants, None if re.search(r"[ _][a-z]$", name) and not unit_text else unit
    )
    if unit == "°" and kind == "wind_speed":
        kind = "wind_direction"
    elif (unit == "°" and KINDS[kind].metric == "°C") or (
        unit == "in" and KINDS[kind].metric in ("°C", "%")
    ):
        unit = None
        written_unit = ""
        name_variants = _list_name_variants(name)
    elif unit in ("in", "mm") and kind == "pressure":
        unit += "Hg"
    elif unit and kind != "radiation" and not units.is_convertible(KINDS[kind].metric, unit):
        kind = "other"
    exclusion_reason = find_exclusion_reason(name_variants)
    if exclusion_reason in (HOUSEKEEPING_REASON, DURATION_REASON):
        kind = "other"
    accumulation = None
    if KINDS[kind].is_additive or units.get_dimension(unit or "") == "energy":
        accumulation = infer_accumulation_from_unit(written_unit)
    if kind == "precipitation" and not accumulation:
        accumulation = infer_accumulation_from_name(" | ".join(name_variants))
    unit = unit or (written_unit if unit_text or "/" in written_unit else "")
    return Variable(
        name,
        kind,
        unit,
        _infer_statistic(kind, name_variants),
        accumulation=accumulation,
        exclusion_reason=exclusion_reason,
    )


def is_same_variable(variable: Variable, other: Variable) -> bool:
    """Return whether two files' columns differ only in letter case, punctuation or unit."""
    if variable.name.casefold() == other.name.casefold():
        return True
    stem, other_stem = (
        "".join(split_words(split_unit(name)[0])) or name for name in (variable.name, other.name)
    )
    is_comparable = variable.kind == other.kind and units.is_convertible(variable.unit, other.unit)
    return stem == other_stem and is_comparable


def parse_sensor_height(name: str) -> int | None:
    """Return the height in metres that `name` states, or 10,000 for a pressure level."""
    match = re.search(r"\b(\d+) (m|h pa)\b", " ".join(split_words(split_unit(name)[0])))
    if not match:
        return None
    return int(match[1]) if match[2] == "m" else 10_000
