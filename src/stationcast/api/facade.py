"""The base of the public objects, which add methods to the plain data of lower layers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar

from stationcast.utils.display import NameSelection

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Parameters = ParamSpec("Parameters")
PublicT = TypeVar("PublicT", bound="PublicObject")


class PublicObject:
    """Base of each public subclass of a dataclass. `dataclasses.replace` keeps the subclass."""

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Return the public object with the same fields as `data`. No array is copied."""
        return cls(**{field.name: getattr(data, field.name) for field in fields(data)})

    def plot(self, station: str | None = None, variables: NameSelection = None) -> Figure:
        """Draw the report's figures for one station.

        Parameters
        ----------
        station : str, optional
            By default the first.
        variables : str or sequence of str, optional
            By default all, or the first for a backtest or an exploration.

        Returns
        -------
        plotly.graph_objects.Figure

        Examples
        --------
        >>> sc.forecast(sc.sample()).plot(variables="temp_min")
        """
        from stationcast.report.plots import build_figure  # Plotly is slow to import

        return build_figure(self, station, variables)


def wrap_result(
    cls: type[PublicT], function: Callable[Parameters, Any]
) -> Callable[Parameters, PublicT]:
    """Return `function` with its signature and docstring, giving its result as a `cls`."""

    @wraps(function)
    def call_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> PublicT:
        return cls.from_data(function(*args, **kwargs))

    return call_function
