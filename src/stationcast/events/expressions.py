"""Events, such as `any(MinTemp<0, 3d)` or `gdd(since 1 June)`: parsed, checked and compiled."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np

from stationcast.data.grid import DAY, parse_duration
from stationcast.data.variable import Variable
from stationcast.events.compiler import TermCompiler, is_period_node
from stationcast.events.indices import WEATHER_INDICES
from stationcast.events.outcomes import Outcomes
from stationcast.events.parser import parse_event
from stationcast.events.periods import ClockPeriod, DailyPeriod, SincePeriod
from stationcast.events.syntax import (
    Call,
    ClockWindow,
    Name,
    Node,
    Quantity,
    Quoted,
    locate_errors,
    walk_tree,
)
from stationcast.events.terms import EventContext
from stationcast.events.timeline import Timeline
from stationcast.utils.errors import InvalidOptionError

# From 06:00 to 08:00 on the next day, across a change of daylight saving time.
_TONIGHT_HORIZON_SECONDS = 27 * 3600
_RECURRING_HORIZON_SECONDS = 7 * DAY


class Event:
    """A compiled event. The constructor raises `InputError` if `context` cannot answer `text`."""

    def __init__(self, text: str, context: EventContext) -> None:
        self.text = text
        tree = parse_event(text, context.forecast_variables)
        compiler = TermCompiler(text, context, tree)
        self.term = compiler.compile_tree()
        self.uses_whole_days = compiler.uses_whole_days
        period_nodes = (node for node in _list_arguments(tree) if is_period_node(node))
        self._period_position = next(period_nodes, tree).position

    @property
    def uses_past_readings(self) -> bool:
        """Whether the answer depends on readings before the origin."""
        return (
            self.uses_whole_days or self.term.is_daily or isinstance(self.term.period, ClockPeriod)
        )

    @property
    def uses_local_time(self) -> bool:
        """Whether the answer depends on the station's local dates or hours."""
        return self.uses_past_readings or isinstance(self.term.period, DailyPeriod | SincePeriod)

    def locate_period_errors(self) -> AbstractContextManager[None]:
        """Return a context manager that adds the period's position to any `InputError`."""
        return locate_errors(self.text, self._period_position)

    def compute_outcomes(self, timeline: Timeline) -> Outcomes:
        """Evaluate the event in each window of its period, or at each lead if it has none."""
        with self.locate_period_errors():
            outcomes = self.term.compute_outcomes(timeline)
        if self.term.period is not None:
            return outcomes
        lead_indices = np.arange(timeline.first_lead_index, len(timeline.row_indices))
        return outcomes.select_windows(lead_indices)


def _list_arguments(tree: Node) -> list[Node]:
    """Return the arguments of every function call in `tree`."""
    calls = (node for node, _ in walk_tree(tree) if isinstance(node, Call))
    return [argument for call in calls for argument in call.arguments]


def compute_required_horizon(text: str, variables: Sequence[Variable]) -> int:
    """Return the horizon, in seconds, that the event `text` about `variables` needs.

    An event that recurs daily needs a week. The result is 0 if any horizon is sufficient.
    """
    tree = parse_event(text, variables)
    horizons = [0]
    for node, _ in walk_tree(tree):
        if isinstance(node, Name | Call) and node.name in ("best", *WEATHER_INDICES):
            horizons.append(_RECURRING_HORIZON_SECONDS)
    for argument in _list_arguments(tree):
        match argument:
            case Name(name="tonight"):
                horizons.append(_TONIGHT_HORIZON_SECONDS)
            case Name(name="daily") | ClockWindow():
                horizons.append(_RECURRING_HORIZON_SECONDS)
            case Quantity(text=duration) | Quoted(text=duration):
                with suppress(InvalidOptionError):  # the compiler reports it, with its position
                    horizons.append(parse_duration(duration))
    return max(horizons)
