"""Rewrite a syntax tree so that temperature thresholds use each step's minimum or maximum.

`temp<0` holds at some time in a step if the step's minimum is below zero, and throughout the step
if its maximum is.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from stationcast.events.syntax import (
    Arithmetic,
    Call,
    Column,
    Comparison,
    Logical,
    Name,
    Node,
    Number,
    Quantity,
    Unary,
)

# Maps a variable's node and a statistic, "min" or "max", to the node of that extreme.
ExtremeResolver = Callable[[Column | Name, str], Node]


def _translate_comparison(
    node: Comparison, resolve_extreme: ExtremeResolver, is_universal: bool
) -> Node:
    left, right = node.left, node.right
    if node.operator != "==":
        is_left_lower = node.operator in ("<", "<=")
        left_statistic, right_statistic = (
            ("min", "max") if is_left_lower != is_universal else ("max", "min")
        )
        if isinstance(left, Column | Name) and isinstance(right, Number | Quantity | Unary):
            left = resolve_extreme(left, left_statistic)
        elif isinstance(right, Column | Name) and isinstance(left, Number | Quantity | Unary):
            right = resolve_extreme(right, right_statistic)
    return replace(
        node,
        left=translate_to_extremes(left, resolve_extreme),
        right=translate_to_extremes(right, resolve_extreme),
    )


def _translate_first_argument(name: str, argument: Node, resolve_extreme: ExtremeResolver) -> Node:
    if name in ("hours", "longest"):
        # Use the mean, or every step that touches the threshold would count in full.
        return argument
    if name in ("min", "max") and isinstance(argument, Column | Name):
        return resolve_extreme(argument, name)
    return translate_to_extremes(argument, resolve_extreme, is_universal=name in ("all", "best"))


def translate_to_extremes(
    node: Node, resolve_extreme: ExtremeResolver, is_universal: bool = False
) -> Node:
    """Replace variables in thresholds, `min` and `max` with the nodes from `resolve_extreme`.

    `is_universal` is true where a condition must hold throughout a step, and false where it must
    hold at some time in it.
    """
    match node:
        case Comparison():
            return _translate_comparison(node, resolve_extreme, is_universal)
        case Logical(operands=operands):
            translated = [
                translate_to_extremes(operand, resolve_extreme, is_universal)
                for operand in operands
            ]
            return replace(node, operands=tuple(translated))
        case Arithmetic(left=left, right=right):
            return replace(
                node,
                left=translate_to_extremes(left, resolve_extreme),
                right=translate_to_extremes(right, resolve_extreme),
            )
        case Unary(operator="not", operand=operand):
            return replace(
                node, operand=translate_to_extremes(operand, resolve_extreme, not is_universal)
            )
        case Call(name=name, arguments=[first_argument, *other_arguments]):
            first_argument = _translate_first_argument(name, first_argument, resolve_extreme)
            return replace(node, arguments=(first_argument, *other_arguments))
    return node
