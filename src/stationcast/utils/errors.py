"""Errors that tell the user the cause and the fix."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from typing import ClassVar

from stationcast.utils.notes import Note, Option


class InputError(ValueError):
    """The input or a setting cannot be used.

    Parameters
    ----------
    cause : str
        What is wrong.
    advice : str
        How to fix it, with a {} for each of `options`.
    *options : Option

    Attributes
    ----------
    kind : str
        A stable identifier of the subclass, such as "ambiguous". Match on it, not on the message.
    note : Note
        The message, as data.

    Examples
    --------
    >>> try:
    ...     sc.read("station.csv")
    ... except sc.InputError as error:
    ...     needs_answer = error.kind == "ambiguous"
    """

    kind: ClassVar[str] = "bad_input"

    def __init__(self, cause: str, advice: str = "", *options: Option) -> None:
        super().__init__(cause, advice, *options)
        self.note = Note(self.kind, cause, advice, *options)

    def __str__(self) -> str:
        return str(self.note)


class InvalidOptionError(InputError):
    """An option or a setting has a value that cannot be used."""

    kind = "bad_option"


class UnknownNameError(InputError):
    """There is no station, variable, model or table of that name."""

    kind = "unknown_name"


class UnreadableFileError(InputError):
    """A file is missing, damaged or inconsistent."""

    kind = "unreadable"


class NoDataError(InputError):
    """A file, sheet or period holds no table of readings."""

    kind = "no_readings"


class AmbiguousInputError(InputError):
    """The input has several interpretations. The options are those to choose from."""

    kind = "ambiguous"


class InsufficientDataError(InputError):
    """There are too few readings for the request."""

    kind = "too_short"


class LimitExceededError(InputError):
    """The input exceeds a size limit or the available memory."""

    kind = "past_limit"


class MismatchError(InputError):
    """New rows or guidance do not match the observations that they were given for."""

    kind = "mismatch"


class StaleDataError(InputError):
    """The latest reading is older than the allowed age."""

    kind = "stale"


class InvalidModelFileError(InputError):
    """A saved model is missing, damaged or in an unsupported format."""

    kind = "bad_model_file"


class WriteError(InputError):
    """An output file cannot be written."""

    kind = "cannot_write"


class UnavailableError(InputError):
    """A device, a cluster or a package that the request needs is unavailable."""

    kind = "unavailable"


def make_error(note: Note) -> InputError:
    """Recreate the error for a failure that was recorded as `note`."""
    error_types = {error_type.kind: error_type for error_type in InputError.__subclasses__()}
    return error_types.get(note.kind, InputError)(note.text, note.advice, *note.options)


def format_list(items: Iterable[object], max_count: int = 12) -> str:
    """Join up to `max_count` items with commas, and count the rest."""
    texts = [str(item) for item in items]
    joined = ", ".join(texts[:max_count])
    return f"{joined} and {len(texts) - max_count} more" if len(texts) > max_count else joined


def find_name_index(
    name: str, known_names: Sequence[str], category: str, max_listed_count: int = 30
) -> int:
    """Return the index of `name` in `known_names`, ignoring case where that is unambiguous.

    Otherwise raise `UnknownNameError` for that `category`, listing up to `max_listed_count` names.
    """
    if name in known_names:
        return known_names.index(name)
    folded_names = [known_name.casefold() for known_name in known_names]
    folded_name = name.strip().casefold()
    if folded_names.count(folded_name) == 1:
        return folded_names.index(folded_name)
    matches = get_close_matches(folded_name, folded_names, 1)
    hint = f" Did you mean '{known_names[folded_names.index(matches[0])]}'?" if matches else ""
    choices = (
        f" Choose from: {format_list(known_names, max_listed_count)}." if max_listed_count else ""
    )
    raise UnknownNameError(f"Unknown {category} '{name}'.{hint}{choices}")
