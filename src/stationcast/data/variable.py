"""Variables: each column's name, physical kind and unit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from stationcast.data import units
from stationcast.data.accumulation import Accumulation
from stationcast.data.grid import MONTH
from stationcast.data.kinds import KINDS, KindTraits
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import AmbiguousInputError, find_name_index
from stationcast.utils.notes import Option

UNIT_SYSTEMS = ("native", "metric", "imperial")
UnitSystem = str | Mapping[str, str]  # one of `UNIT_SYSTEMS`, or a unit for each kind


class TemporalType(StrEnum):
    """How a reading relates to time."""

    INSTANTANEOUS = "state"  # the value at an instant
    EXTREME = "extreme"  # the minimum or maximum over the step
    AMOUNT = "amount"  # the total over the step
    RATE = "rate"  # an amount per unit of time
    COUNTER = "counter"  # the total since a reset, or over a rolling window


class Backfill(NamedTuple):
    """A unit conversion of one station's readings that only a later reading justified.

    Times are seconds on the grid's clock. `value * factor + shift` reverts the conversion.
    """

    station: str
    start_time: int
    evidence_time: int
    factor: float
    shift: float


@dataclass(frozen=True)
class Variable:
    """What one column measures. `kind` is a key of `KINDS`, and `unit` is empty if unknown."""

    name: str
    kind: str = "other"
    unit: str = ""
    statistic: str = ""  # "min" or "max" for an extreme
    is_unit_assumed: bool = False  # the file states no unit, so it was inferred from the values
    candidate_units: tuple[str, ...] = ()  # the possible units, if the values are ambiguous
    accumulation: Accumulation | None = None  # how the file reports an amount, until it is decoded
    derived_from: str = ""  # how the values were derived: "counter", "mean", "extreme" and so on
    exclusion_reason: str = ""  # why it is forecast only on request
    day_ends: int | None = None  # as in `Grid`, if the provider sets it for this variable
    has_row_units: bool = False  # each row of the file states its unit, as in WeeWX's `usUnits`
    # A backtest reverts those whose evidence follows its training rows. They are never saved.
    backfills: tuple[Backfill, ...] = field(default=(), compare=False)

    @property
    def is_unit_stated(self) -> bool:
        """Whether the file or the user gave the unit."""
        return bool(self.unit) and not self.is_unit_assumed

    @property
    def traits(self) -> KindTraits:
        return KINDS[self.kind]

    @property
    def is_circular(self) -> bool:
        return self.traits.distribution_type == "circular"

    @property
    def is_intermittent(self) -> bool:
        return self.traits.distribution_type == "intermittent"

    @property
    def temporal_type(self) -> TemporalType:
        if self.statistic:
            return TemporalType.EXTREME
        if self.accumulation and self.accumulation.form != "amount":
            return TemporalType.RATE if self.accumulation.form == "rate" else TemporalType.COUNTER
        if self.traits.is_additive or units.get_dimension(self.unit) == "energy":
            return TemporalType.AMOUNT
        return TemporalType.INSTANTANEOUS

    @property
    def is_end_stamped(self) -> bool:
        """Whether a reading's timestamp is the end of a period, and not an instant."""
        return self.temporal_type is not TemporalType.INSTANTANEOUS

    @property
    def has_convertible_unit(self) -> bool:
        """Whether the constants in `traits` can be converted to `unit`."""
        return bool(self.unit) and units.is_convertible(self.traits.metric, self.unit)

    def convert_difference(self, metric_difference: float | None) -> float | None:
        """Convert a difference from the kind's metric unit to `unit`, or return None."""
        if metric_difference is None or not self.has_convertible_unit:
            return None
        return metric_difference * units.get_conversion(self.traits.metric, self.unit)[0]

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """The minimum and maximum that a forecast may take."""
        bounds = np.array(self.traits.bounds, float)
        if self.has_convertible_unit:
            bounds = units.convert_values(bounds, self.traits.metric, self.unit)
        return float(bounds[0]), float(bounds[1])

    def get_step_bounds(self, step: int) -> tuple[float, float]:
        """Return `bounds`, with sunshine duration limited to the `step`, in seconds."""
        # Some months are longer than the mean month.
        max_step_seconds = step * 1.02 if step >= MONTH else step
        max_duration = self.convert_difference(max_step_seconds / 3600)
        return (0.0, max_duration) if self.kind == "sunshine" and max_duration else self.bounds

    @cached_property
    def plausible_range(self) -> tuple[float, float]:
        """The range outside which a reading is invalid. An assumed °C also allows for °F."""
        traits = self.traits
        if not self.has_convertible_unit:
            return (
                traits.plausible_range
                if self.is_circular
                else (0 if traits.plausible_range[0] == 0 else -inf, inf)
            )
        low, high = units.convert_values(
            np.array(traits.plausible_range, float), traits.metric, self.unit
        )
        if self.is_unit_assumed and self.unit == "°C":  # a cold station's °F look the same
            low, high = units.convert_values(np.array([low, high]), "°C", "°F")
        return float(low), float(high)

    def to_units(self, system: UnitSystem) -> Variable:
        """Return the variable in the unit that `system` gives its kind, if it is convertible."""
        if isinstance(system, str):
            unit = self.traits.metric if system == "metric" else self.traits.imperial
        else:
            unit = system.get(self.kind, self.unit)
        return self if system == "native" or not self.has_convertible_unit else self.with_unit(unit)

    def with_unit(self, unit: str) -> Variable:
        """Return the variable, and its `backfills`, converted to `unit`."""
        if unit == self.unit:
            return self
        factor, shift = units.get_conversion(self.unit, unit)
        backfills = tuple(
            backfill._replace(shift=backfill.shift * factor + shift * (1 - backfill.factor))
            for backfill in self.backfills
        )
        return replace(self, unit=unit, is_unit_assumed=False, backfills=backfills)

    @property
    def quantity_name(self) -> str:
        extreme = {"min": "minimum", "max": "maximum"}.get(self.statistic, "")
        if self.kind == "other":
            return f"a {extreme or 'number'}"
        return f"{extreme} {self.kind.replace('_', ' ')}".strip()

    def format_description(self) -> str:
        unit = self.unit or " or ".join(self.candidate_units) or "no unit"
        description = (
            f"{self.quantity_name}, {unit} assumed"
            if self.is_unit_assumed
            else f"{self.quantity_name}, {unit}"
        )
        return (
            f"{description}, from a {self.derived_from}" if self.is_derived_amount else description
        )

    @property
    def is_derived_amount(self) -> bool:
        return bool(self.derived_from) and self.temporal_type is TemporalType.AMOUNT

    def require_unit(self) -> None:
        """Raise `AmbiguousInputError` if the unit is one of several candidates."""
        if self.candidate_units:
            raise AmbiguousInputError(
                f"{self.name} states no unit, and its values could be "
                f"{' or '.join(self.candidate_units)}.",
                f"Give {' or '.join(['{}'] * len(self.candidate_units))}.",
                *(Option("columns", (self.name, unit)) for unit in self.candidate_units),
            )


class UnitConversion(NamedTuple):
    """Converted variables, with the arrays for `values * factor + shift`, by variable."""

    variables: tuple[Variable, ...]
    factor: Array
    shift: Array


def compute_unit_conversion(system: UnitSystem, variables: Sequence[Variable]) -> UnitConversion:
    """Compute the conversion of `variables` to `system`. Unknown units are left unchanged."""
    if isinstance(system, str):
        system = UNIT_SYSTEMS[find_name_index(system, UNIT_SYSTEMS, "unit system")]
    for variable in variables:
        if system != "native" and not variable.exclusion_reason:
            variable.require_unit()
    converted = tuple(variable.to_units(system) for variable in variables)
    conversions = [
        units.get_conversion(old.unit, new.unit) for old, new in zip(variables, converted)
    ]
    factor, shift = np.reshape(conversions, (-1, 2)).T
    return UnitConversion(converted, factor, shift)
