"""The fault hypotheses that are tested for each kind of sensor."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple


class Fault(IntEnum):
    """The index of a fault on the last axis of evidence. Saved models depend on this order."""

    LOW = 0
    HIGH = 1
    FAR_LOW = 2
    FAR_HIGH = 3
    NO_RAIN = 4
    STUCK = 5


class FaultProfile(NamedTuple):
    """How one kind of sensor fails.

    `error_type` is "difference", "turn" (a difference of angles), "ratio" or "rain" (a ratio on
    wet days). `fault_sizes` are those of the first four `Fault`s: differences in the kind's metric
    unit, or factors.
    """

    error_type: str
    fault_sizes: tuple[float, float, float, float]
    detects_stuck_values: bool = True


_TEMPERATURE_PROFILE = FaultProfile("difference", (-2.2, 2.2, -4, 4))
_WIND_PROFILE = FaultProfile("ratio", (0.58, 1.7, 0.25, 4))
FAULT_PROFILES = {
    "temperature": _TEMPERATURE_PROFILE,
    "dew_point": FaultProfile("difference", (-3, 3, -6, 6)),
    "humidity": FaultProfile("difference", (-14, 14, -35, 35)),
    "pressure": FaultProfile("difference", (-3, 3, -6, 6)),
    "wind_speed": _WIND_PROFILE,
    "wind_gust": _WIND_PROFILE,
    "wind_direction": FaultProfile("turn", (-50, 50, -110, 110)),
    "precipitation": FaultProfile("rain", (0.45, 2.0, 0.15, 6), detects_stuck_values=False),
    "radiation": FaultProfile("ratio", (0.62, 1.6, 0.2, 4), detects_stuck_values=False),
}
