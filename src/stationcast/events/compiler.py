"""Compile an event's syntax tree to a `Term`, checking its types, units and periods."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import numpy as np

from stationcast.data.accumulation import HOUR
from stationcast.data.grid import DAY, format_duration, parse_duration
from stationcast.events import syntax
from stationcast.events.aggregations import (
    AGGREGATIONS,
    make_aggregation_term,
    make_best_window_term,
)
from stationcast.events.columns import ColumnResolver
from stationcast.events.daily_extremes import translate_to_extremes
from stationcast.events.indices import WEATHER_INDICES
from stationcast.events.periods import (
    TONIGHT,
    ClockPeriod,
    DailyPeriod,
    LeadPeriod,
    Period,
    SincePeriod,
)
from stationcast.events.syntax import Call, Name, Node, locate_errors, make_event_error, walk_tree
from stationcast.events.terms import (
    EventContext,
    Term,
    combine_terms,
    make_constant_term,
    make_variable_term,
)
from stationcast.numerics.arrays import Array
from stationcast.utils.errors import InvalidOptionError, find_name_index, format_list
from stationcast.utils.notes import Option


class _Operator(NamedTuple):
    operation: Callable[[Any, Any], Array]
    description: str


_OPERATORS = {
    "<": _Operator(operator.lt, "below"),
    "<=": _Operator(operator.le, "at most"),
    ">": _Operator(operator.gt, "above"),
    ">=": _Operator(operator.ge, "at least"),
    "==": _Operator(operator.eq, "exactly"),
    "and": _Operator(np.minimum, "and"),
    "or": _Operator(np.maximum, "or"),
    "+": _Operator(operator.add, "plus"),
    "-": _Operator(operator.sub, "less"),
    "*": _Operator(operator.mul, "times"),
    "/": _Operator(operator.truediv, "over"),
}
_MAX_NUMBER = 1e300
_WHOLE_DAY_INDICES = WEATHER_INDICES.keys() - {"chill"}
_DURATION_VALUE_PATTERN = re.compile(r"[\d.]+\s*(min\w*|h|hrs?|hours?|d|days?)")

_BinaryNode = syntax.Arithmetic | syntax.Comparison | syntax.Logical


def is_period_node(node: Node) -> bool:
    """Return whether a function's argument is a period. A bare number may be a setting."""
    if isinstance(node, Name):
        return node.name in ("daily", "tonight")
    return isinstance(node, syntax.Quantity | syntax.Quoted | syntax.ClockWindow | syntax.Since)


class TermCompiler:
    """Compiles `tree`, the syntax tree of `text`. Each error gives its position in `text`."""

    def __init__(self, text: str, context: EventContext, tree: Node) -> None:
        self._text = text
        self._context = context
        self._grid = context.grid
        self._tree = tree
        self._columns = ColumnResolver(text, context)
        self.uses_whole_days = any(
            isinstance(node, Name | Call) and node.name in _WHOLE_DAY_INDICES
            for node, _ in walk_tree(tree)
        )

    def compile_tree(self) -> Term:
        tree = translate_to_extremes(self._tree, self._columns.resolve_extreme)
        match tree:
            case Call(name="best"):
                term = self._compile_best_window(tree)
            case Name(name=name) if name in WEATHER_INDICES:
                term = self._compile_index_total(Call(tree.position, name, ()))
            case _:
                term = self._compile_term(tree)
        if not term.variable_indices:
            raise make_event_error(self._text, 0, "An event must name a variable, as in 'temp<0'.")
        return term

    def _make_error(self, node: Node, cause: str) -> InvalidOptionError:
        return make_event_error(self._text, node.position, cause)

    # Values and operators

    def _compile_term(self, node: Node) -> Term:
        match node:
            case syntax.Number(value=value):
                if value >= _MAX_NUMBER:
                    raise self._make_error(node, f"A number must be below {_MAX_NUMBER:g}.")
                return make_constant_term(float(value), str(value))
            case syntax.Quantity():
                return self._compile_quantity(node)
            case Name(name=name) if name in WEATHER_INDICES:
                return self._compile_index(Call(node.position, name, ()))
            case syntax.ResolvedColumn(variable_index=variable_index):
                return self._compile_variable(node, variable_index)
            case syntax.Column() | Name():
                return self._compile_variable(node, self._columns.resolve_variable(node))
            case syntax.Quoted(text=name):
                variable_index = self._columns.resolve_variable(Name(node.position, name))
                return self._compile_variable(node, variable_index)
            case syntax.Unary():
                return self._compile_unary(node)
            case syntax.Arithmetic():
                return self._compile_arithmetic(node)
            case syntax.Comparison():
                return self._compile_comparison(node)
            case syntax.Logical():
                return self._compile_logical(node)
            case Call():
                return self._compile_call(node)
            case syntax.Setting(name=name):
                raise self._make_error(
                    node, f"'{name}=' is not a setting here. To test for equality, write ==."
                )
        raise self._make_error(
            node, "A period must be a function's last argument, as in 'min(temp, 18:00-08:00)'."
        )

    def _compile_condition(self, node: Node) -> Term:
        term = self._compile_term(node)
        if not term.is_boolean:
            raise self._make_error(
                node, f"Expected a condition, such as 'temp<0', but found {term.description}."
            )
        return term

    def _compile_variable(self, node: Node, variable_index: int) -> Term:
        with locate_errors(self._text, node.position):
            self._context.variables[variable_index].require_unit()
        return make_variable_term(self._context, variable_index)

    def _compile_quantity(self, node: syntax.Quantity) -> Term:
        """Compile a duration to hours, for comparison with `hours` or `longest`."""
        if not _DURATION_VALUE_PATTERN.fullmatch(node.text):
            raise self._make_error(
                node, f"Numbers take no unit here, so remove it from '{node.text}'."
            )
        with locate_errors(self._text, node.position):
            hours = parse_duration(node.text) / HOUR
        return make_constant_term(hours, f"{hours:g} h", "h")

    def _compile_unary(self, node: syntax.Unary) -> Term:
        if node.operator == "not":
            operand = self._compile_condition(node.operand)
            description = f"not ({operand.description})"
            term = combine_terms(operator.sub, make_constant_term(1, ""), operand, description, "")
            return replace(term, is_boolean=True)
        operand = self._compile_term(node.operand)
        description = f"-{operand.description}"
        minus_one = make_constant_term(-1, "")
        return combine_terms(operator.mul, minus_one, operand, description, operand.unit)

    def _compile_arithmetic(self, node: syntax.Arithmetic) -> Term:
        left = _add_parentheses(self._compile_term(node.left), node.left, node)
        right = _add_parentheses(self._compile_term(node.right), node.right, node)
        if left.is_circular or right.is_circular:
            raise self._make_error(node, f"'{node.operator}' cannot be applied to a direction.")
        # A factor may convert the unit as well as scale the value, so a product has no unit.
        unit = self._resolve_common_unit(node, left, right) if node.operator in ("+", "-") else ""
        return self._combine_operands(node, left, right, unit)

    def _compile_comparison(self, node: syntax.Comparison) -> Term:
        left = self._compile_term(node.left)
        right = self._compile_term(node.right)
        unit = self._resolve_common_unit(node, left, right)
        term = self._combine_operands(node, left, right)
        suffix = f" {unit}" if unit and not right.unit else ""
        return replace(term, description=term.description + suffix, is_boolean=True)

    def _compile_logical(self, node: syntax.Logical) -> Term:
        term, *other_terms = [
            _add_parentheses(self._compile_condition(operand), operand, node)
            for operand in node.operands
        ]
        for other_term in other_terms:
            term = self._combine_operands(node, term, other_term)
        return replace(term, is_boolean=True)

    def _combine_operands(self, node: _BinaryNode, left: Term, right: Term, unit: str = "") -> Term:
        if left.variable_indices and right.variable_indices and left.period != right.period:
            raise self._make_error(
                node, f"The two sides of '{node.operator}' have different periods."
            )
        operation, operator_description = _OPERATORS[node.operator]
        description = f"{left.description} {operator_description} {right.description}"
        return combine_terms(operation, left, right, description, unit)

    def _resolve_common_unit(self, node: _BinaryNode, left: Term, right: Term) -> str:
        if not left.unit or not right.unit or left.unit == right.unit:
            return left.unit or right.unit
        cause = (
            f"The two sides of '{node.operator}' have different units: "
            f"{left.unit} and {right.unit}."
        )
        if not (left.variable_indices and right.variable_indices):
            raise self._make_error(node, f"{cause} Write numbers without units.")
        with locate_errors(self._text, node.position):
            raise InvalidOptionError(
                cause,
                "If they measure the same quantity, {} converts them to one unit.",
                Option("units", "metric"),
            )

    # Functions

    def _compile_call(self, call: Call) -> Term:
        if call.name in WEATHER_INDICES:
            return self._compile_index_total(call)
        if call.name == "best":
            raise self._make_error(call, "best(...) must be the whole event, not part of one.")
        if call.name not in AGGREGATIONS:
            names = [*AGGREGATIONS, "best", *WEATHER_INDICES]
            matches = get_close_matches(call.name, names, 1)
            hint = f" Did you mean '{matches[0]}'?" if matches else ""
            raise self._make_error(
                call,
                f"Unknown function '{call.name}'.{hint} "
                f"Choose from: {format_list(names, len(names))}.",
            )
        takes_condition = AGGREGATIONS[call.name].takes_condition
        if not call.arguments:
            expected = "a condition" if takes_condition else "a variable"
            raise self._make_error(call, f"{call.name} needs {expected} as its first argument.")
        operand_node, *period_nodes = call.arguments
        operand = self._compile_row_term(operand_node, takes_condition)
        return self._compile_aggregation(call, operand, period_nodes)

    def _compile_row_term(self, node: Node, is_condition: bool) -> Term:
        """Compile a function's operand, which must have a value at every row.

        Here a weather index is each step's share of it, not its total.
        """
        if isinstance(node, Call) and node.name in WEATHER_INDICES and not is_condition:
            return self._compile_index(node)
        term = self._compile_condition(node) if is_condition else self._compile_term(node)
        if term.period:
            raise self._make_error(node, "A function over a period cannot be inside another.")
        if not term.variable_indices:
            raise self._make_error(node, "A function's first argument must name a variable.")
        return term

    def _compile_index_settings(self, call: Call) -> dict[str, float]:
        names = WEATHER_INDICES[call.name].setting_names
        settings = {}
        for argument_index, node in enumerate(call.arguments):
            if isinstance(node, syntax.Setting):
                with locate_errors(self._text, node.position):
                    name = names[find_name_index(node.name, names, f"setting of {call.name}")]
                node = node.value
            elif argument_index < len(names):
                name = names[argument_index]
            else:
                raise self._make_error(
                    node, f"{call.name} takes only {' and '.join(names)}, and a period."
                )
            term = self._compile_term(node)
            if term.variable_indices or term.unit:
                raise self._make_error(node, f"{name} must be a number without a unit.")
            settings[name] = term.evaluate_constant()
        return settings

    def _compile_index(self, call: Call) -> Term:
        """Compile a weather index to its value at each row. All arguments are settings."""
        grid = self._grid
        if grid.step > DAY or DAY % grid.step:
            raise self._make_error(
                call,
                f"{call.name} needs a step that divides a day, not {format_duration(grid.step)}.",
            )
        settings = self._compile_index_settings(call)
        with locate_errors(self._text, call.position):
            term = WEATHER_INDICES[call.name].term_factory(self._context, **settings)
            if term.is_daily and grid.is_subdaily and self._context.horizon * grid.step < 2 * DAY:
                raise InvalidOptionError(
                    f"{call.name} needs a forecast of two days or more.",
                    "Raise {}.",
                    Option("horizon"),
                )
            for variable_index in term.variable_indices:
                self._context.variables[variable_index].require_unit()
        return term

    def _compile_index_total(self, call: Call) -> Term:
        period_nodes = [node for node in call.arguments if is_period_node(node)]
        setting_nodes = tuple(node for node in call.arguments if not is_period_node(node))
        operand = self._compile_index(replace(call, arguments=setting_nodes))
        total = self._compile_aggregation(replace(call, name="sum"), operand, period_nodes)
        return replace(total, description=total.description.removeprefix("total "))

    def _compile_aggregation(self, call: Call, operand: Term, period_nodes: Sequence[Node]) -> Term:
        aggregation = AGGREGATIONS[call.name]
        period = self._compile_period(period_nodes)
        if operand.is_circular and call.name != "mean":
            raise self._make_error(call, "A direction has a mean, but no total, lowest or highest.")
        if isinstance(period, SincePeriod) and (operand.is_circular or aggregation.is_consecutive):
            subject = "The mean of a direction" if operand.is_circular else call.name
            raise self._make_error(period_nodes[0], f"{subject} cannot be computed since a date.")
        if operand.is_daily and isinstance(period, ClockPeriod) and period.duration_seconds < DAY:
            raise self._make_error(
                period_nodes[0],
                "This quantity has one value for a whole day, so its period cannot be part of one.",
            )
        return make_aggregation_term(aggregation, operand, period, self._grid)

    def _compile_best_window(self, call: Call) -> Term:
        if len(call.arguments) < 2:
            raise self._make_error(
                call, "best needs a condition and a duration, as in 'best(rain==0, 4h)'."
            )
        condition_node, length_node, *period_nodes = call.arguments
        period = self._compile_period(period_nodes)
        if isinstance(period, SincePeriod):
            raise self._make_error(period_nodes[0], "best cannot be computed since a date.")
        window = self._compile_period([length_node])
        if not isinstance(window, LeadPeriod):
            raise self._make_error(length_node, "best needs a duration here, such as 4h.")
        if isinstance(period, LeadPeriod):
            period_seconds = period.step_count * self._grid.step
        else:
            period_seconds = period.duration_seconds if isinstance(period, ClockPeriod) else DAY
        if window.step_count * self._grid.step > period_seconds:
            raise self._make_error(
                length_node,
                f"The window is longer than its period of {format_duration(period_seconds)}.",
            )
        condition = self._compile_row_term(condition_node, is_condition=True)
        return make_best_window_term(condition, window.step_count, period, self._grid)

    # Periods

    def _compile_period(self, nodes: Sequence[Node]) -> Period:
        """Compile a function's period arguments. With none, the period is the whole horizon."""
        if not nodes:
            return LeadPeriod(self._context.horizon)
        if len(nodes) > 1:
            raise self._make_error(nodes[1], "Too many arguments: a function takes one period.")
        with locate_errors(self._text, nodes[0].position):
            match nodes[0]:
                case Name(name="daily"):
                    return DailyPeriod(self.uses_whole_days)
                case Name(name="tonight"):
                    return TONIGHT.validate_step(self._grid)
                case syntax.ClockWindow(text=text):
                    return ClockPeriod.from_text(text).validate_step(self._grid)
                case syntax.Since(date_text=date_text):
                    period = SincePeriod.from_text(date_text)
                    period.check_within(self._grid)
                    return replace(period, uses_whole_days=self.uses_whole_days)
                case syntax.Number(value=int(step_count)):
                    return LeadPeriod.from_length(step_count, self._grid, self._context.horizon)
                case syntax.Quantity(text=text) | syntax.Quoted(text=text):
                    return LeadPeriod.from_length(text, self._grid, self._context.horizon)
            raise InvalidOptionError(
                "Expected a period, such as 3d, daily, tonight, 18:00-08:00 or since 1 June."
            )


def _add_parentheses(term: Term, node: Node, parent: Node) -> Term:
    """Parenthesize the description of `term` if its `node` has the same type as `parent`."""
    if type(node) is type(parent):
        return replace(term, description=f"({term.description})")
    return term
