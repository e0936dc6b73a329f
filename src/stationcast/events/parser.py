"""Parse an event's text into a syntax tree, with the grammar in `grammar.lark`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from stationcast.data.name_resolution import build_variable_aliases
from stationcast.data.variable import Variable
from stationcast.events import syntax
from stationcast.events.syntax import Node, make_event_error, walk_tree

if TYPE_CHECKING:
    from lark import Lark, UnexpectedInput

MAX_EVENT_LENGTH = 1000
MAX_NESTING_DEPTH = 150  # the compiler and the evaluator recurse once for each level
MAX_NODE_COUNT = 500

_ASCII_SYMBOLS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "–": "-", "×": "*"})
_QUOTES = "'\"`"
# One representative terminal for each thing that a syntax error can say was expected.
_TERMINAL_DESCRIPTIONS = {
    "NUMBER": "a variable, a number or a function",
    "DATE": "a date",
    "AND": "an operator",
    "COMMA": "','",
    "RPAR": "')'",
    "$END": "the end of the event",
}
# Advice for common mistakes, by a pattern for the text at the position of the error.
_SYNTAX_HINTS = {
    r"=[<>]": "Write <= or >=.",
    r"=": "To test for equality, write ==.",
    r"!=": "Write 'not a == b'.",
    r"[&|!]": "Join conditions with 'and', 'or' and 'not'.",
    r":\d": "Write a clock window like 18:00-08:00.",
}
_DEFAULT_HINT = "Write an event like 'temp<0', 'any(temp<0, 3d)' or 'gdd(base=10, since 1 June)'."


class _TreeBuilder:
    """Lark's callbacks. Each receives the tokens and nodes that its grammar rule matched."""

    def make_logical(self, children: list[Any]) -> Node:
        operator = children[1]
        return syntax.Logical(operator.start_pos, str(operator), tuple(children[::2]))

    def make_unary(self, children: list[Any]) -> Node:
        operator, operand = children
        return syntax.Unary(operator.start_pos, _normalize_token(operator), operand)

    def make_comparison(self, children: list[Any]) -> Node:
        """Expand a chain such as `a < b < c` to `a < b and b < c`."""
        comparisons = tuple(
            syntax.Comparison(operator.start_pos, _normalize_token(operator), left, right)
            for left, operator, right in zip(children[::2], children[1::2], children[2::2])
        )
        if len(comparisons) == 1:
            return comparisons[0]
        return syntax.Logical(comparisons[0].position, "and", comparisons)

    def make_arithmetic(self, children: list[Any]) -> Node:
        left, operator, right = children
        return syntax.Arithmetic(operator.start_pos, _normalize_token(operator), left, right)

    def make_column(self, children: list[Any]) -> Node:
        (token,) = children
        return syntax.Column(token.start_pos, str(token))

    def make_name(self, children: list[Any]) -> Node:
        (token,) = children
        return syntax.Name(token.start_pos, _normalize_token(token))

    def make_number(self, children: list[Any]) -> Node:
        (token,) = children
        text = _normalize_token(token)
        if re.match("0[box]", text):
            return syntax.Number(token.start_pos, int(text, 0))
        return syntax.Number(token.start_pos, float(text) if re.search("[.e]", text) else int(text))

    def make_quantity(self, children: list[Any]) -> Node:
        (token,) = children
        return syntax.Quantity(token.start_pos, _normalize_token(token))

    def make_quoted(self, children: list[Any]) -> Node:
        (token,) = children
        node_type = syntax.ClockWindow if re.search(r"\d:\d", token) else syntax.Quoted
        return node_type(token.start_pos, _normalize_token(token))

    def make_call(self, children: list[Any]) -> Node:
        name, *arguments = children
        return syntax.Call(name.start_pos, _normalize_token(name), tuple(arguments))

    def make_setting(self, children: list[Any]) -> Node:
        name, value = children
        return syntax.Setting(name.start_pos, _normalize_token(name), value)

    def make_clock_window(self, children: list[Any]) -> Node:
        (token,) = children
        return syntax.ClockWindow(token.start_pos, _normalize_token(token))

    def make_since(self, children: list[Any]) -> Node:
        keyword, date = children
        return syntax.Since(keyword.start_pos, _normalize_token(date))


def _normalize_token(token: str) -> str:
    """Remove quotes, and replace typographic characters, as in `et₀` or `≤`, with ASCII."""
    return unicodedata.normalize("NFKC", token).translate(_ASCII_SYMBOLS).strip(_QUOTES).strip()


def _build_column_pattern(aliases: Iterable[str]) -> str:
    """Return a regex for the longest of `aliases`, optionally quoted, with the alias as group 1.

    An alias does not match inside a word, or where it is used as a function or a setting.
    """
    longest_first = sorted(filter(None, aliases), key=len, reverse=True)
    alternatives = "|".join(map(re.escape, longest_first)) or "(?!)."
    return rf"(?<![\w.])[{_QUOTES}]?({alternatives})[{_QUOTES}]?(?![\w(]|\s*=[^=])"


@lru_cache(maxsize=32)
def _build_parser(column_pattern: str) -> Lark:
    from lark import Lark
    from lark.lexer import PatternRE, TerminalDef

    def set_column_pattern(terminal: TerminalDef) -> None:
        if terminal.name == "COLUMN":
            terminal.pattern = PatternRE(column_pattern)

    def strip_column_quotes(token: Any) -> Any:
        match = re.fullmatch(column_pattern, token)
        assert match is not None
        return token.update(value=match[1])

    return Lark(
        files("stationcast.events").joinpath("grammar.lark").read_text(encoding="utf-8"),
        parser="lalr",
        transformer=_TreeBuilder(),
        edit_terminals=set_column_pattern,
        lexer_callbacks={"COLUMN": strip_column_quotes},
    )


def _describe_syntax_error(source: str, position: int, error: UnexpectedInput) -> str:
    accepted = error.interactive_parser.accepts()
    expected = [text for name, text in _TERMINAL_DESCRIPTIONS.items() if name in accepted]
    remainder = source[position:]
    token = re.match(r"\w+|\S", remainder)
    actual = repr(token[0]) if token else _TERMINAL_DESCRIPTIONS["$END"]
    hints = (hint for pattern, hint in _SYNTAX_HINTS.items() if re.match(pattern, remainder))
    return f"Expected {' or '.join(expected)}, but found {actual}. {next(hints, _DEFAULT_HINT)}"


def _check_tree_size(text: str, tree: Node) -> None:
    # The middle operand of `a < b < c` is visited twice, as it is evaluated twice. Nested chains
    # therefore grow exponentially, and the length limit alone would not bound them.
    for node_count, (node, depth) in enumerate(walk_tree(tree), 1):
        if depth > MAX_NESTING_DEPTH:
            cause = f"Operators and functions can be nested at most {MAX_NESTING_DEPTH} deep."
            raise make_event_error(text, node.position, cause)
        if node_count > MAX_NODE_COUNT:
            cause = f"An event can have at most {MAX_NODE_COUNT} values, operators and functions."
            raise make_event_error(text, node.position, cause)


def parse_event(text: str, variables: Sequence[Variable]) -> Node:
    """Parse the event `text`, in which any name or alias of `variables` is a `Column`.

    Raise `InvalidOptionError`, with the position and the cause, for a syntax error or for input
    that exceeds `MAX_EVENT_LENGTH`, `MAX_NESTING_DEPTH` or `MAX_NODE_COUNT`.
    """
    from lark import UnexpectedInput, UnexpectedToken

    if len(text) > MAX_EVENT_LENGTH:
        cause = f"An event can have at most {MAX_EVENT_LENGTH:,} characters, not {len(text):,}."
        raise make_event_error(text, len(text[:MAX_EVENT_LENGTH].casefold()), cause)
    source = text.casefold()
    parser = _build_parser(_build_column_pattern(build_variable_aliases(variables)))
    try:
        tree: Any = parser.parse(source)
    except UnexpectedInput as error:
        is_at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        position = len(source) if is_at_end else error.pos_in_stream or 0
        cause = _describe_syntax_error(source, position, error)
        raise make_event_error(text, position, cause) from None
    _check_tree_size(text, tree)
    return tree


def contains_variable_name(text: str, variables: Sequence[Variable]) -> bool:
    """Return whether the event `text` contains a name or alias of any of `variables`."""
    pattern = _build_column_pattern(build_variable_aliases(variables))
    return bool(re.search(pattern, text[:MAX_EVENT_LENGTH].casefold()))
