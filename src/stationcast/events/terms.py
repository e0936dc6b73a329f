"""Compiled subexpressions of an event, each with a description, a unit and an evaluator."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from stationcast.data.grid import Grid
from stationcast.data.header_parser import split_unit
from stationcast.data.station import Station
from stationcast.data.variable import Variable
from stationcast.events.outcomes import Outcomes, combine_outcomes
from stationcast.events.periods import Period
from stationcast.events.timeline import Timeline
from stationcast.numerics.arrays import Array


@dataclass(frozen=True)
class EventContext:
    """The forecast that an event is compiled for.

    `variables` and `extreme_indices` are as in `TimelineBuilder`. `horizon` counts steps.
    """

    variables: Sequence[Variable]
    grid: Grid
    horizon: int
    stations: Sequence[Station]
    extreme_indices: Mapping[tuple[int, str], int] = field(default_factory=dict)

    @property
    def forecast_variables(self) -> Sequence[Variable]:
        """The variables that an event can name: all but the extremes within a step."""
        return self.variables[: len(self.variables) - len(self.extreme_indices)]


@dataclass(frozen=True)
class Term:
    """A compiled subexpression.

    With no `variable_indices`, it is a constant. With no `period`, it has a value at every row.
    """

    description: str
    unit: str
    evaluator: Callable[[Timeline], Outcomes | float]
    variable_indices: frozenset[int] = frozenset()
    period: Period | None = None
    is_boolean: bool = False
    is_circular: bool = False
    ends_step: bool = False  # whether its timestamps mark the end of each step
    is_daily: bool = False  # whether it is derived from one value per whole day

    def evaluate_constant(self) -> float:
        """Return the value of a term that has no variables, and so reads no timeline."""
        return cast(float, self.evaluator(cast(Timeline, None)))

    def compute_outcomes(self, timeline: Timeline) -> Outcomes:
        outcomes = self.evaluator(timeline)
        assert isinstance(outcomes, Outcomes)
        return outcomes


def make_row_outcomes(timeline: Timeline, values: Array) -> Outcomes:
    """Wrap `values` (path × row) as outcomes with one window per row."""
    return Outcomes(values, np.column_stack([timeline.row_indices, timeline.row_indices]))


def make_constant_term(value: float, description: str, unit: str = "") -> Term:
    return Term(description, unit, lambda _: value)


def make_variable_term(context: EventContext, variable_index: int) -> Term:
    mean_indices = {extreme: mean for (mean, _), extreme in context.extreme_indices.items()}
    variable = context.variables[mean_indices.get(variable_index, variable_index)]
    name = variable.quantity_name if variable.is_derived_amount else split_unit(variable.name)[0]
    is_average = variable.derived_from == "mean" and not context.grid.is_subdaily
    return Term(
        f"average {name}" if is_average else name,
        variable.unit,
        lambda timeline: make_row_outcomes(timeline, timeline.values[variable_index]),
        frozenset([variable_index]),
        is_circular=variable.is_circular,
        ends_step=context.variables[variable_index].is_end_stamped,
    )


def combine_terms(
    operation: Callable[[Any, Any], Array], left: Term, right: Term, description: str, unit: str
) -> Term:
    """Apply `operation` to two terms with the same period, or to a term and a constant."""

    def evaluate_term(timeline: Timeline) -> Outcomes | float:
        left_value = left.evaluator(timeline)
        right_value = right.evaluator(timeline)
        if isinstance(left_value, Outcomes) or isinstance(right_value, Outcomes):
            return combine_outcomes(operation, left_value, right_value)
        with np.errstate(all="ignore"):
            return float(operation(np.float64(left_value), right_value))

    return Term(
        description,
        unit,
        evaluate_term,
        left.variable_indices | right.variable_indices,
        left.period or right.period,
        ends_step=left.ends_step or right.ends_step,
        is_daily=left.is_daily or right.is_daily,
    )
