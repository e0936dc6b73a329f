"""Messages for the user, as data that the Python API and the CLI format in their own syntax."""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self


class Option(NamedTuple):
    """An option that a message suggests, by its name in Python.

    An option that takes a mapping, such as `columns`, has one (key, value) pair as its value.
    """

    name: str
    value: str | tuple[str, str] | None = None


OptionFormatter = Callable[[Option], str]


def format_python_option(option: Option) -> str:
    if option.value is None:
        return f"`{option.name}`"
    if isinstance(option.value, tuple):
        return f"{option.name}={dict([option.value])!r}"
    return f"{option.name}={option.value!r}"


# The options whose flags are not their Python names.
_CLI_FLAG_NAMES = {
    "columns": "column",
    "settings": "set",
    "tolerances": "tolerance",
    "events": "event",
}


def format_cli_option(option: Option) -> str:
    flag = "--" + _CLI_FLAG_NAMES.get(option.name, option.name).replace("_", "-")
    if option.value is None:
        return flag
    value = "=".join(option.value) if isinstance(option.value, tuple) else option.value
    return f"{flag} {shlex.quote(value)}"


class Note(str):
    """A message for the user. As a string, it spells options in Python syntax.

    Attributes
    ----------
    kind : str
        A stable identifier. Match on it, not on the wording.
    text : str
        What happened. It may quote the user's file.
    advice : str
        What to do, with a {} for each of `options`.
    options : tuple of Option

    Examples
    --------
    >>> [note.text for note in sc.read("station.csv").notes if note.kind == "converted"]
    """

    kind: str
    text: str
    advice: str
    options: tuple[Option, ...]

    def __new__(cls, kind: str, text: str, advice: str = "", *options: Option) -> Self:
        note = super().__new__(cls, _format_message(text, advice, options, format_python_option))
        note.kind = kind
        note.text = text
        note.advice = advice
        note.options = options
        return note

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.kind, self.text, self.advice, *self.options

    def format_message(self, format_option: OptionFormatter) -> str:
        return _format_message(self.text, self.advice, self.options, format_option)


def _format_message(
    text: str, advice: str, options: tuple[Option, ...], format_option: OptionFormatter
) -> str:
    if options:
        advice = advice.format(*map(format_option, options))
    return f"{text} {advice}".strip()


def make_exclusion_note(
    reasons: Mapping[str, str], heading: str = "Left out", kind: str = "left_out"
) -> Note:
    """Create a note that lists every column in `reasons`, grouped by its reason."""
    names_by_reason = defaultdict(list)
    for name, reason in reasons.items():
        names_by_reason[reason].append(name)
    groups = (f"{', '.join(names)} ({reason})" for reason, names in names_by_reason.items())
    return Note(kind, f"{heading}: {'; '.join(groups)}.")


def make_failure_note(station: str, reason: Note) -> Note:
    return Note("failed", f"Failed: {station}: {reason.text}", reason.advice, *reason.options)
