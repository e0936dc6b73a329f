"""The units in which stations write each kind of variable, and the values that are possible."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from stationcast.data import units
from stationcast.data.variable import Variable
from stationcast.numerics.arrays import Array

_MIN_POSSIBLE_FRACTION = 0.98  # leaves room for a few faulty readings


class Scale(NamedTuple):
    """One candidate unit. `value * factor + shift` is in the kind's metric unit."""

    name: str
    factor: float
    shift: float = 0.0

    def to_metric(self, values: Any) -> Any:
        return values * self.factor + self.shift

    def from_metric(self, values: Any) -> Any:
        return (values - self.shift) / self.factor

    def convert_values(self, values: Any, target: Scale) -> Any:
        return values if self == target else target.from_metric(self.to_metric(values))


@dataclass(frozen=True)
class UnitCandidates:
    """The candidate units of one kind. All figures are in its metric unit.

    Attributes
    ----------
    unit_names
        The most common first, which is the metric unit.
    possible_range
        No outdoor reading lies outside. Without one, values cannot rule a unit out.
    record_changes, ordinary_changes
        For each of `INTERVAL_BOUNDS`: a change that no weather has made, and one that is common.
    """

    unit_names: tuple[str, ...]
    possible_range: tuple[float, float] | None = None
    record_changes: tuple[float, ...] = ()
    ordinary_changes: tuple[float, ...] = ()
    includes_tenths: bool = False

    @cached_property
    def scales(self) -> tuple[Scale, ...]:
        metric_unit = self.unit_names[0]
        scales = [Scale(name, *units.get_conversion(name, metric_unit)) for name in self.unit_names]
        return (*scales, *[Scale(f"tenths of {metric_unit}", 0.1)] * self.includes_tenths)

    def get_scale(self, unit: str) -> Scale | None:
        return next((scale for scale in self.scales if scale.name == unit), None)

    def is_possible(self, values: Array, scale: Scale) -> Array:
        low, high = scale.from_metric(np.array(self.possible_range or (-np.inf, np.inf)))
        return np.asarray((values >= low) & (values <= high))

    def find_possible_scale(self, values: Array) -> Scale | None:
        """Return the first scale on which nearly all `values` are possible. They have no NaN."""
        for scale in self.scales if len(values) else ():
            if self.is_possible(values, scale).mean() >= _MIN_POSSIBLE_FRACTION:
                return scale
        return None


_TEMPERATURE_UNITS = ("°C", "°F", "K")
_WIND_CANDIDATES = UnitCandidates(("m/s", "km/h", "mph", "kn"))
UNIT_CANDIDATES = {
    "temperature": UnitCandidates(
        _TEMPERATURE_UNITS, (-90, 57), (25, 25, 30, 36), (3, 5, 8, 10), True
    ),
    "dew_point": UnitCandidates(
        _TEMPERATURE_UNITS, (-100, 36), (30, 30, 38, 45), (4, 6, 9, 12), True
    ),
    "surface_temperature": UnitCandidates(_TEMPERATURE_UNITS, (-100, 80)),
    "pressure": UnitCandidates(
        ("hPa", "inHg", "kPa", "Pa", "mmHg"), (480, 1090), (120,) * 4, (8, 10, 20, 40), True
    ),
    "humidity": UnitCandidates(("%", "fraction"), (1.06, 105), (np.inf,) * 4, (20, 30, 45, 60)),
    "wind_speed": _WIND_CANDIDATES,
    "wind_gust": _WIND_CANDIDATES,
    "precipitation": UnitCandidates(("mm", "in")),
}


def convert_limit(variable: Variable, metric_limit: Any) -> Any:
    """Express a limit on a difference in the variable's unit.

    An unknown unit gets the candidate that makes the limit largest, so no valid value exceeds it.
    """
    if factor := variable.convert_difference(1):
        return metric_limit * factor
    if candidates := UNIT_CANDIDATES.get(variable.kind):
        names = [name for name in variable.candidate_units if candidates.get_scale(name)]
        scales = [scale for scale in candidates.scales if not names or scale.name in names]
        return metric_limit / min(scale.factor for scale in scales)
    return metric_limit * np.inf
