"""The units that weather files use, their spellings, and conversion between them."""

import re
from typing import NamedTuple

from stationcast.numerics.arrays import Array


class Unit(NamedTuple):
    """A value in this unit is `value * scale + shift` in the base unit of its dimension."""

    dimension: str
    scale: float
    aliases: str = ""
    shift: float = 0.0


UNITS = {
    "°C": Unit(
        "temperature",
        1,
        "c degc celsius degreesc degreescelsius degreec degreecelsius centigrade oc gradc",
    ),
    "°F": Unit(
        "temperature", 5 / 9, "f degf fahrenheit degreesf degreesfahrenheit degreef of", -160 / 9
    ),
    "K": Unit("temperature", 1, "kelvin degk", -273.15),
    "mm": Unit("length", 1, "millimetres millimeters mm/day mm/d mm/h mm/hr mm/hour l/m2 kg/m2"),
    "cm": Unit("length", 10, "cm/h cm/hr"),
    "m": Unit("length", 1000, "metres meters"),
    "km": Unit("length", 1e6),
    "in": Unit("length", 25.4, 'inch inches " in/hr in/h in/day'),
    "ft": Unit("length", 304.8, "feet"),
    "mi": Unit("length", 1_609_344, "miles"),
    "nmi": Unit("length", 1_852_000),
    "hPa": Unit("pressure", 1, "mb mbar millibar millibars hectopascal"),
    "kPa": Unit("pressure", 10),
    "Pa": Unit("pressure", 0.01, "pascal"),
    "inHg": Unit("pressure", 33.86389, "incheshg"),
    "mmHg": Unit("pressure", 1.333224, "torr"),
    "m/s": Unit("speed", 1, "ms mps ms-1 m/sec meters/second metres/second"),
    "km/h": Unit("speed", 1 / 3.6, "kmh kph kmph km/hr kmh-1"),
    "mph": Unit("speed", 0.44704, "mp/h mi/h miles/hour"),
    "kn": Unit("speed", 1852 / 3600, "kt kts knot knots"),
    "%": Unit("share", 1, "pct percent %rh"),
    "fraction": Unit("share", 100),
    "okta": Unit("share", 12.5, "oktas octas octants eighths"),
    "°": Unit("angle", 1, "deg degt degree degrees gr grad"),
    "h": Unit("duration", 1, "hr hrs hour hours"),
    "min": Unit("duration", 1 / 60, "minutes"),
    "s": Unit("duration", 1 / 3600, "sec seconds"),
    "W/m²": Unit("flux", 1, "w/m2 wm2 wm-2 w/m"),
    "MJ/m²": Unit("energy", 1, "mj/m2 mj/m2/day mjm-2 mj"),
    "kJ/m²": Unit("energy", 1e-3, "kj/m2"),
    "J/cm²": Unit("energy", 0.01, "j/cm2"),
    "kWh/m²": Unit("energy", 3.6, "kwh/m2 kw-hr/m2/day kwh/m2/day"),
    "Wh/m²": Unit("energy", 0.0036, "wh/m2"),
}


def _normalize_unit_text(text: str) -> str:
    text = text.lower().replace("²", "2").replace("℃", "c").replace("℉", "f")
    return re.sub(r"[\s°º˚^*_.\ufffd]", "", text) or text.strip()


_UNITS_BY_ALIAS = {
    _normalize_unit_text(alias): name
    for name, unit in UNITS.items()
    for alias in (name, *unit.aliases.split())
} | {"º": "°"}


def parse_unit(text: str) -> str | None:
    """Return the key of `UNITS` that `text` spells, or None."""
    return _UNITS_BY_ALIAS.get(_normalize_unit_text(text))


def parse_scaled_unit(text: str) -> tuple[float, str] | None:
    """Return the factor and the unit of a text such as `0.1 mm` or `tenths of a degree C`."""
    match = re.fullmatch(
        r"(?i)(0[.,]0*1|1/10+|tenths?|hundredths?)(?: of(?: an?)?)?\s*(.+)", text.strip()
    )
    if not match or not (unit := parse_unit(match[2])):
        return None
    factor_text = match[1].lower()
    decimal_count = {"t": 1, "h": 2}.get(factor_text[0]) or factor_text.count("0")
    return 10.0**-decimal_count, unit


def get_dimension(unit: str) -> str | None:
    return UNITS[unit].dimension if unit in UNITS else None


def is_convertible(source: str, target: str) -> bool:
    return source == target or get_dimension(source) == get_dimension(target) is not None


def get_conversion(source: str, target: str) -> tuple[float, float]:
    """Return the factor and the shift that convert values from `source` to `target`."""
    if source == target:
        return 1.0, 0.0
    source_unit, target_unit = UNITS[source], UNITS[target]
    factor = source_unit.scale / target_unit.scale
    return factor, (source_unit.shift - target_unit.shift) / target_unit.scale


def convert_values(values: Array, source: str, target: str) -> Array:
    factor, shift = get_conversion(source, target)
    return values if source == target else values * factor + shift
