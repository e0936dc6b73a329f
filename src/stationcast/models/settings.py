"""Validation and parsing of model settings, derived from their type annotations.

A setting is a dataclass field of a `Model`, such as ``units: Annotated[int, Range(1, 1024)] = 64``.
The supported types are `bool`, `int` and `float` with a `Range`, `Literal` strings, fixed-length
tuples of integers, `VariableNames`, and any of these ``| None``. `serialization.converter` derives
the saved form from the same annotations.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args, get_origin, get_type_hints

import numpy as np

from stationcast.utils.errors import InvalidOptionError

if TYPE_CHECKING:
    from cattrs import Converter

VariableNames = tuple[str, ...]

_BOOLEAN_STRINGS = {
    **dict.fromkeys(("true", "yes", "on", "1"), True),
    **dict.fromkeys(("false", "no", "off", "0"), False),
}
_NONE_STRINGS = ("auto", "none")


@dataclass(frozen=True)
class Range:
    """Inclusive bounds of a number. `symbol` names a tuple's element in error messages."""

    minimum: float
    maximum: float
    symbol: str = ""

    def __str__(self) -> str:
        minimum, maximum = (
            np.format_float_positional(bound, trim="-") for bound in (self.minimum, self.maximum)
        )
        return f"{self.symbol} from {minimum} to {maximum}".lstrip()


@cache
def get_setting_types(model_class: type) -> dict[str, Any]:
    """Return each setting's annotation. A field with ``compare=False`` is not a setting."""
    annotations = get_type_hints(model_class, include_extras=True)
    return {field.name: annotations[field.name] for field in fields(model_class) if field.compare}


def validate_setting(name: str, annotation: Any, value: Any) -> Any:
    """Return a Python `value` as the annotated type, or raise `InvalidOptionError`."""
    try:
        return _get_converter(parses_text=False).structure(value, annotation)
    except ValueError:
        raise _make_setting_error(name, annotation, value) from None


def parse_setting(name: str, annotation: Any, text: str) -> Any:
    """Return the `text` of ``--set`` as the annotated type, or raise `InvalidOptionError`."""
    text = text.strip()
    if NoneType in get_args(annotation) and text.lower() in _NONE_STRINGS:
        return None
    try:
        return _get_converter(parses_text=True).structure(text, annotation)
    except ValueError:
        raise _make_setting_error(name, annotation, text, is_text=True) from None


def _make_setting_error(
    name: str, annotation: Any, value: Any, is_text: bool = False
) -> InvalidOptionError:
    allowed_values = _describe_type(annotation, is_text)
    return InvalidOptionError(f"The setting {name} cannot be {value!r}. Give {allowed_values}.")


def _describe_type(annotation: Any, is_text: bool) -> str:
    """Describe the allowed values as ``--set`` spells them if `is_text`, or else as Python does."""
    arguments = get_args(annotation)
    if NoneType in arguments:
        return f"{_describe_type(arguments[0], is_text)}, or {'auto' if is_text else 'None'}"
    if annotation is bool:
        return "true or false" if is_text else "True or False"
    if get_origin(annotation) is Literal:
        return f"one of {', '.join(arguments)}"
    if get_origin(annotation) is Annotated:
        return f"{'an integer' if arguments[0] is int else 'a number'} {arguments[1]}"
    container = "comma-separated" if is_text else "a sequence of"
    if annotation == VariableNames:
        return f"{container} variable names"
    ranges = ", ".join(str(get_args(element_type)[1]) for element_type in arguments)
    return f"{container} integers: {ranges}"


@cache
def _get_converter(parses_text: bool) -> Converter:
    """Build the converter for Python values or for text. Every hook raises `ValueError`."""
    from cattrs import Converter  # its import is slow, and default settings do not need it

    converter = Converter()

    def structure_bool(value: Any, _: Any) -> bool:
        if parses_text:
            value = _BOOLEAN_STRINGS.get(value.lower())
        if not isinstance(value, bool):
            raise ValueError(value)
        return value

    def structure_number(value: Any, annotation: Any) -> float:
        number_type, bounds = get_args(annotation)
        if parses_text:
            value = number_type(value)
        is_number = isinstance(value, Integral if number_type is int else Real)
        if isinstance(value, bool) or not (is_number and bounds.minimum <= value <= bounds.maximum):
            raise ValueError(value)
        return number_type(value)

    def structure_choice(value: Any, annotation: Any) -> str:
        choices = get_args(annotation)
        return choices[choices.index(value.lower() if parses_text else value)]

    def structure_tuple(value: Any, annotation: Any) -> tuple[Any, ...]:
        if parses_text:
            value = re.split(r"[,\s]+", value.strip("()[] "))
        if not isinstance(value, list | tuple):
            raise ValueError(value)
        typed_elements = zip(value, get_args(annotation), strict=True)
        return tuple(converter.structure(*typed_element) for typed_element in typed_elements)

    def structure_names(value: Any, _: Any) -> VariableNames:
        if parses_text:
            value = [name.strip() for name in value.split(",") if name.strip()]
        if not isinstance(value, str | list | tuple):
            raise ValueError(value)
        return (value,) if isinstance(value, str) else tuple(map(str, value))

    converter.register_structure_hook(bool, structure_bool)
    register_hook = converter.register_structure_hook_func  # a later hook takes precedence
    register_hook(lambda annotation: get_origin(annotation) is Annotated, structure_number)
    register_hook(lambda annotation: get_origin(annotation) is Literal, structure_choice)
    register_hook(lambda annotation: get_origin(annotation) is tuple, structure_tuple)
    register_hook(lambda annotation: annotation == VariableNames, structure_names)
    return converter
