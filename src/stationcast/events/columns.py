"""Resolve the column names in an event to variables of the forecast."""

from __future__ import annotations

from stationcast.data.grid import DAY
from stationcast.data.header_parser import split_unit
from stationcast.data.name_resolution import build_variable_aliases, find_extreme_index
from stationcast.events.indices import WEATHER_INDICES
from stationcast.events.syntax import Column, Name, Node, ResolvedColumn, locate_errors
from stationcast.events.terms import EventContext
from stationcast.utils.errors import (
    AmbiguousInputError,
    InvalidOptionError,
    find_name_index,
    format_list,
)


class ColumnResolver:
    """Maps the `Column` and `Name` nodes of the event `text` to `context.variables`."""

    def __init__(self, text: str, context: EventContext) -> None:
        self._text = text
        self._context = context
        self._aliases = build_variable_aliases(context.forecast_variables)

    def resolve_variable(self, node: Column | Name) -> int:
        """Return the index of the variable that `node` names."""
        with locate_errors(self._text, node.position):
            if isinstance(node, Name):
                names = [variable.name for variable in self._context.variables]
                return find_name_index(node.name, names, "variable")
            if self._is_daily_temperature(node):
                return self._resolve_temperature("")
            indices = self._aliases[node.alias]
            if len(indices) > 1:
                names = [self._context.variables[index].name for index in indices]
                raise _make_ambiguity_error(node.alias, names)
            return indices[0]

    def resolve_extreme(self, node: Column | Name, statistic: str) -> Node:
        """Return the "min" or "max" column of a mean temperature, or else the same variable."""
        context = self._context
        if isinstance(node, Name) and node.name in WEATHER_INDICES:
            return node
        if self._is_daily_temperature(node) and self._find_temperature_indices(statistic):
            with locate_errors(self._text, node.position):
                return ResolvedColumn(node.position, self._resolve_temperature(statistic))
        index = self.resolve_variable(node)
        if context.grid.is_subdaily:
            return ResolvedColumn(
                node.position, context.extreme_indices.get((index, statistic), index)
            )
        if (extreme_index := find_extreme_index(context.variables, index, statistic)) is not None:
            return ResolvedColumn(node.position, extreme_index)
        variable = context.variables[index]
        is_mean = variable.derived_from == "mean" and not variable.statistic
        if variable.kind == "temperature" and is_mean and not context.grid.is_monthly:
            with locate_errors(self._text, node.position):
                raise InvalidOptionError(
                    f"The question needs the {statistic}imum of {variable.name}, "
                    "but only its mean is forecast."
                )
        return node

    def _is_daily_temperature(self, node: Column | Name) -> bool:
        """Return whether `node` means whichever of a day's temperatures the event needs."""
        return (
            isinstance(node, Column)
            and self._context.grid.step == DAY
            and node.alias in ("temp", "temperature")
            and not any(
                split_unit(variable.name)[0].casefold() == node.alias
                for variable in self._context.forecast_variables
            )
        )

    def _find_temperature_indices(self, statistic: str) -> list[int]:
        return [
            index
            for index, variable in enumerate(self._context.variables)
            if (variable.kind, variable.statistic) == ("temperature", statistic)
        ]

    def _resolve_temperature(self, statistic: str) -> int:
        indices = self._find_temperature_indices(statistic)
        if len(indices) == 1:
            return indices[0]
        variables = self._context.variables
        names = [variable.name for variable in variables if variable.kind == "temperature"]
        raise _make_ambiguity_error("temperature", names)


def _make_ambiguity_error(alias: str, names: list[str]) -> AmbiguousInputError:
    return AmbiguousInputError(f"'{alias}' is ambiguous. Name one of: {format_list(names)}.")
