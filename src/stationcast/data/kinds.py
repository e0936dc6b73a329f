"""Units, limits and distribution type of each kind of weather variable."""

from dataclasses import dataclass, replace
from math import inf


@dataclass(frozen=True)
class KindTraits:
    """The properties of a kind. Numbers are in its `metric` unit.

    `distribution_type` is smooth, intermittent (often exactly zero), solar (zero at night) or
    circular.
    """

    metric: str = ""
    imperial: str = ""
    distribution_type: str = "smooth"
    bounds: tuple[float, float] = (-inf, inf)  # the limits of a forecast
    plausible_range: tuple[float, float] = (-inf, inf)  # valid readings; beyond world records
    tolerance: float | None = None  # a forecast this close counts as accurate
    is_additive: bool = False  # an amount per step, and not an instantaneous value


_TEMPERATURE = KindTraits("°C", "°F", plausible_range=(-95, 62), tolerance=2)
_WIND = KindTraits("m/s", "mph", "smooth", (0, inf), (0, 115), tolerance=2)
_RAIN = KindTraits("mm", "in", "intermittent", (0, inf), (0, 10_000), tolerance=1, is_additive=True)

KINDS = {
    "temperature": _TEMPERATURE,
    "dew_point": replace(_TEMPERATURE, plausible_range=(-100, 40)),
    "surface_temperature": replace(_TEMPERATURE, plausible_range=(-100, 95)),
    "humidity": KindTraits("%", "%", bounds=(0, 100), plausible_range=(0, 105), tolerance=10),
    "pressure": KindTraits("hPa", "inHg", plausible_range=(300, 1100), tolerance=2),
    "vapour_pressure": KindTraits("hPa", "inHg", "smooth", (0, inf), (0, 220), tolerance=2),
    "wind_speed": _WIND,
    "wind_gust": _WIND,
    "wind_direction": KindTraits("°", "°", "circular", (0, 360), (0, 360), tolerance=30),
    "precipitation": _RAIN,
    "snow_depth": replace(_RAIN, plausible_range=(0, 15_000), tolerance=20, is_additive=False),
    "evaporation": KindTraits(
        "mm", "in", "smooth", (0, inf), (-5, 1000), tolerance=1, is_additive=True
    ),
    "radiation": KindTraits("W/m²", "W/m²", "solar", (0, inf), (-50, 2000), tolerance=50),
    "sunshine": KindTraits("h", "h", "solar", (0, inf), (0, 744), tolerance=2, is_additive=True),
    "cloud": KindTraits("%", "%", bounds=(0, 100), plausible_range=(0, 113), tolerance=25),
    "visibility": KindTraits("km", "mi", bounds=(0, inf), plausible_range=(0, 500), tolerance=5),
    "other": KindTraits(),
}
