"""Syntax tree nodes of the event language, and errors that give a position in the text."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate

from stationcast.utils.errors import InputError, InvalidOptionError

_MAX_QUOTED_LENGTH = 200


@dataclass(frozen=True)
class Node:
    """A syntax tree node. `position` is the offset of its token in the case-folded text."""

    position: int


@dataclass(frozen=True)
class Number(Node):
    value: int | float


@dataclass(frozen=True)
class Quantity(Node):
    """A number with a unit, such as `3d`."""

    text: str


@dataclass(frozen=True)
class Quoted(Node):
    """Quoted text that is not a column name. As a period, it is a duration or a step count."""

    text: str


@dataclass(frozen=True)
class Column(Node):
    """A column name or alias: a key of `build_variable_aliases`."""

    alias: str


@dataclass(frozen=True)
class ResolvedColumn(Node):
    """A column that has been resolved to an index into `EventContext.variables`."""

    variable_index: int


@dataclass(frozen=True)
class Name(Node):
    """An identifier that is not a column, such as `gdd` or `tonight`."""

    name: str


@dataclass(frozen=True)
class ClockWindow(Node):
    """Two times of day, such as `18:00-08:00`."""

    text: str


@dataclass(frozen=True)
class Since(Node):
    date_text: str


@dataclass(frozen=True)
class Unary(Node):
    operator: str
    operand: Node


@dataclass(frozen=True)
class Arithmetic(Node):
    operator: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Comparison(Node):
    operator: str
    left: Node
    right: Node


@dataclass(frozen=True)
class Logical(Node):
    """Two or more conditions joined by the same `operator`, "and" or "or"."""

    operator: str
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Call(Node):
    name: str
    arguments: tuple[Node, ...]


@dataclass(frozen=True)
class Setting(Node):
    """A keyword argument, such as `base=10`."""

    name: str
    value: Node


def walk_tree(root: Node) -> Iterator[tuple[Node, int]]:
    """Yield each node and its depth (1 for `root`) in pre-order, without recursion."""
    stack = [(root, 1)]
    while stack:
        node, depth = stack.pop()
        yield node, depth
        for field in reversed(vars(node).values()):
            children = field if isinstance(field, tuple) else (field,)
            stack += [(child, depth + 1) for child in children[::-1] if isinstance(child, Node)]


def _format_location(text: str, position: int) -> str:
    # Case folding can lengthen the text ("ß" becomes "ss"), so map the offset back.
    end_offsets = accumulate(len(character.casefold()) for character in text[: position + 1])
    character_number = 1 + sum(end_offset <= position for end_offset in end_offsets)
    excerpt = text if len(text) <= _MAX_QUOTED_LENGTH else f"{text[:_MAX_QUOTED_LENGTH]}…"
    return f"Event '{excerpt}', character {character_number}:"


def make_event_error(text: str, position: int, cause: str) -> InvalidOptionError:
    """Return an error that gives the event `text`, the `position` in it and the `cause`."""
    return InvalidOptionError(f"{_format_location(text, position)} {cause}")


@contextmanager
def locate_errors(text: str, position: int) -> Iterator[None]:
    """Prefix any `InputError` with the event `text` and `position`. Do not nest these blocks."""
    try:
        yield
    except InputError as error:
        note = error.note
        cause = f"{_format_location(text, position)} {note.text}"
        raise type(error)(cause, note.advice, *note.options) from None
