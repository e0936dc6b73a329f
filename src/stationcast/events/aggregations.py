"""Functions that aggregate a term's value at each row over a period."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from stationcast.data.accumulation import HOUR
from stationcast.data.aggregation import (
    MIN_SUM_COVERAGE,
    AggregationRule,
    get_min_coverage,
    reduce_groups,
)
from stationcast.data.grid import Grid, format_duration
from stationcast.events.outcomes import Outcomes
from stationcast.events.periods import (
    ClockPeriod,
    DailyPeriod,
    LeadPeriod,
    Period,
    SincePeriod,
    Windows,
)
from stationcast.events.terms import Term
from stationcast.events.timeline import Timeline
from stationcast.numerics.arrays import Array


class Aggregation(NamedTuple):
    """A function of the event language, such as `any` or `sum`."""

    rule: AggregationRule
    description_template: str
    takes_condition: bool = False
    returns_hours: bool = False
    is_consecutive: bool = False  # whether it aggregates the lengths of unbroken runs


AGGREGATIONS = {
    "any": Aggregation("max", "{} at least once", takes_condition=True),
    "all": Aggregation("min", "{} throughout", takes_condition=True),
    "hours": Aggregation("sum", "time with {}", takes_condition=True, returns_hours=True),
    "longest": Aggregation(
        "max",
        "longest spell with {}",
        takes_condition=True,
        returns_hours=True,
        is_consecutive=True,
    ),
    "sum": Aggregation("sum", "total {}"),
    "mean": Aggregation("mean", "mean {}"),
    "min": Aggregation("min", "lowest {}"),
    "max": Aggregation("max", "highest {}"),
}


def _count_consecutive_steps(is_true: Array, offsets: Array) -> Array:
    """Return the length of the run of true values that ends at each step, or NaN where unknown.

    `is_true` is … × step. A run restarts at each window's offset in `offsets`.
    """
    step_indices = np.arange(is_true.shape[-1])
    last_false_indices = np.where(is_true == 1, -1, step_indices)
    last_false_indices[..., offsets] = np.maximum(last_false_indices[..., offsets], offsets - 1)
    return step_indices - np.maximum.accumulate(last_false_indices, axis=-1) + 0 * is_true


def _aggregate_windows(
    aggregation: Aggregation, row_values: Array, windows: Windows, timeline: Timeline
) -> Array:
    """Aggregate `row_values` (path × row) to path × window.

    A forecast skips gaps in the readings so far, but not in its leads. An observed timeline
    must have no gaps.
    """
    if not len(windows.starts):
        return row_values[:, :0]
    values, offsets = windows.concat_values(row_values)
    if aggregation.is_consecutive:
        values = _count_consecutive_steps(values, offsets)
    required_counts = windows.stops - windows.starts
    if timeline.is_observed:
        return reduce_groups(aggregation.rule, values, offsets, required_counts)
    lead_windows = windows._replace(starts=windows.starts.clip(timeline.first_lead_index))
    lead_values, lead_offsets = lead_windows.concat_values(row_values[:1])
    lead_counts = np.diff(lead_offsets, append=lead_values.shape[1])
    nan_where_incomplete = 0 * reduce_groups("max", lead_values, lead_offsets, lead_counts)
    return reduce_groups(aggregation.rule, values, offsets) + nan_where_incomplete


def _trim_incomplete_windows(
    windows: Windows, row_values: Array, rule: AggregationRule, timeline: Timeline
) -> Windows:
    """Start a window at the origin if too many of its readings so far are missing."""
    first_lead_index = timeline.first_lead_index
    missing_counts_from_row = np.cumsum(np.isnan(row_values[:first_lead_index])[::-1])[::-1]
    missing_counts = np.append(missing_counts_from_row, 0)[
        windows.starts.clip(max=first_lead_index)
    ]
    is_incomplete = missing_counts > (1 - get_min_coverage(rule)) * (windows.stops - windows.starts)
    reported_bounds = np.column_stack(
        [
            np.where(is_incomplete, timeline.origin, windows.reported_bounds[:, 0]),
            windows.reported_bounds[:, 1],
        ]
    )
    return windows._replace(
        starts=np.where(is_incomplete, first_lead_index, windows.starts),
        reported_bounds=reported_bounds,
    )


def _aggregate_since(
    aggregation: Aggregation, operand: Term, period: SincePeriod, timeline: Timeline
) -> Outcomes:
    """Aggregate over two windows: up to the origin, and up to the end of the horizon."""
    assert timeline.history_loader is not None
    first_row, last_past_row = period.find_past_row_bounds(
        timeline.clock, timeline.origin, operand.ends_step
    )
    history = timeline.history_loader(first_row)
    assert history.is_filled is not None
    past_values = operand.compute_outcomes(history).values[:, : last_past_row + 1 - first_row]
    future_values = operand.compute_outcomes(timeline).values[
        :, last_past_row + 1 - timeline.row_indices[0] :
    ]
    single_group = np.zeros(1, int)
    rule = "sum" if aggregation.rule == "mean" else aggregation.rule
    values = reduce_groups(
        rule, future_values, single_group, MIN_SUM_COVERAGE * future_values.shape[1]
    )
    window_bounds = [[first_row, timeline.row_indices[-1]]]
    row_counts = [past_values.shape[1] + future_values.shape[1]]
    if past_values.size:
        past_result = (
            reduce_groups(rule, past_values, single_group, MIN_SUM_COVERAGE * past_values.size)
            + 0 * values
        )
        values = np.hstack(
            [past_result, reduce_groups(rule, np.hstack([past_result, values]), single_group, 2)]
        )
        window_bounds.insert(0, [first_row, last_past_row])
        row_counts.insert(0, past_values.size)
    if aggregation.rule == "mean":
        values /= row_counts
    return Outcomes(
        values, np.array(window_bounds), filled_fraction=float(history.is_filled.mean())
    )


def make_aggregation_term(
    aggregation: Aggregation, operand: Term, period: Period, grid: Grid
) -> Term:
    """Return the term that applies `aggregation` to `operand` in each window of `period`."""
    description = aggregation.description_template.format(operand.description)
    unit = operand.unit
    factor = 1.0
    if aggregation.returns_hours:
        unit = "h"
        factor = grid.step / HOUR
    elif aggregation.rule == "sum" and operand.is_boolean:
        description = f"steps with {operand.description}"
    elif aggregation.rule == "sum" and unit == "W/m²":
        unit = "Wh/m²"
        factor = grid.step / HOUR
    if operand.is_circular:
        aggregation = aggregation._replace(rule="direction")

    def evaluate_term(timeline: Timeline) -> Outcomes:
        if isinstance(period, SincePeriod):
            outcomes = _aggregate_since(aggregation, operand, period, timeline)
        else:
            row_values = operand.compute_outcomes(timeline).values
            # With both end points, a night of 14 hours would add up 15 hourly readings.
            counts_steps = isinstance(period, ClockPeriod) and (
                aggregation.rule == "sum" or aggregation.returns_hours
            )
            windows = period.find_windows(timeline, operand.ends_step or counts_steps)
            if not timeline.is_observed:
                windows = _trim_incomplete_windows(
                    windows, row_values[0], aggregation.rule, timeline
                )
            values = _aggregate_windows(aggregation, row_values, windows, timeline)
            outcomes = Outcomes(values, windows.reported_bounds, windows.days)
        return outcomes._replace(values=outcomes.values * factor)

    is_boolean = aggregation.takes_condition and not aggregation.returns_hours
    return replace(
        operand,
        description=description,
        unit=unit,
        evaluator=evaluate_term,
        period=period,
        is_boolean=is_boolean,
    )


def make_best_window_term(
    condition: Term, step_count: int, period: LeadPeriod | DailyPeriod | ClockPeriod, grid: Grid
) -> Term:
    """Return the term for `best`.

    In each window of `period`, every run of `step_count` steps is a candidate. The one in which
    `condition` most probably holds throughout is reported.
    """

    def evaluate_term(timeline: Timeline) -> Outcomes:
        windows = period.find_windows(timeline, ends_step=True)
        starts = windows.starts.clip(timeline.first_lead_index)
        candidate_groups = [
            np.arange(start, stop - step_count + 1) for start, stop in zip(starts, windows.stops)
        ]
        candidate_groups = [group for group in candidate_groups if len(group)]
        candidate_starts = np.concatenate([np.empty(0, int), *candidate_groups])
        is_true = condition.compute_outcomes(timeline).values
        values = is_true[:, candidate_starts]
        for step in range(1, step_count):
            values = np.minimum(values, is_true[:, candidate_starts + step])
        reported_bounds = (
            np.column_stack(
                [candidate_starts - grid.is_subdaily, candidate_starts + step_count - 1]
            )
            + timeline.row_indices[0]
        )
        group_starts = np.cumsum([0, *map(len, candidate_groups)])[:-1]
        return Outcomes(values, reported_bounds, candidate_group_starts=group_starts)

    description = f"best {format_duration(step_count * grid.step)} with {condition.description}"
    return replace(condition, description=description, evaluator=evaluate_term, period=period)
