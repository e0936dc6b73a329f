"""Between objects and trees of JSON and arrays, by their type annotations.

Reading is strict: a key that is absent, extra or of another type raises `ValueError`, so no stored
field ever takes today's default.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from cattrs import Converter

from stationcast.data.observations import Observations
from stationcast.numerics.arrays import Array
from stationcast.serialization.archive import Tree
from stationcast.serialization.keys import RENAMED_FIELDS, TAGS, UNSAVED_FIELDS
from stationcast.utils.errors import InvalidOptionError, format_list
from stationcast.utils.notes import Note, Option

Value = TypeVar("Value")
_CLASSES_BY_TAG = {tag: cls for cls, tag in TAGS.items()}


class StoredField(NamedTuple):
    attribute: str
    key: str
    annotation: Any


@cache
def get_stored_fields(cls: Any) -> list[StoredField]:
    """Return the fields of a dataclass or named tuple that a saved model holds."""
    names = [field.name for field in fields(cls)] if is_dataclass(cls) else cls._fields
    annotations, keys = get_type_hints(cls), RENAMED_FIELDS.get(cls, {})
    return [
        StoredField(name, keys.get(name, name), annotations[name])
        for name in names
        if name not in UNSAVED_FIELDS.get(cls, ())
    ]


def _is_tagged(annotation: Any) -> bool:
    """Whether values of this type are objects, which carry a tag in place of their class's name."""
    if isinstance(annotation, UnionType):
        return all(member is NoneType or _is_tagged(member) for member in get_args(annotation))
    is_class = isinstance(annotation, type) and annotation.__module__.startswith("stationcast")
    return annotation in (Any, object) or (is_class and annotation is not Note)


def _unstructure_object(value: Any) -> Tree:
    if value is None:
        return None
    cls: Any = Observations if isinstance(value, Observations) else type(value)
    if cls not in TAGS:
        raise InvalidOptionError(
            f"A {cls.__name__} is not part of stationcast, and cannot be saved."
        )
    if cls is Observations:  # an update needs only the latest reports
        value = replace(value, rain_reports=value.select_rain_tail())
    return {"tag": TAGS[cls]} | {
        key: to_tree(getattr(value, attribute), annotation)
        for attribute, key, annotation in get_stored_fields(cls)
    }


def _structure_object(tree: Tree, annotation: Any) -> Any:
    value = None
    if tree is not None:
        cls = _CLASSES_BY_TAG[tree["tag"]]
        stored_fields = get_stored_fields(cls)
        if mismatched := tree.keys() ^ {"tag", *(field.key for field in stored_fields)}:
            raise ValueError(f"a {tree['tag']} lacks or adds {format_list(sorted(mismatched))}")
        value = cls(
            **{
                field.attribute: from_tree(tree[field.key], field.annotation)
                for field in stored_fields
            }
        )
    return value if annotation is Any else _check_type(annotation, value)


def _check_type(expected_type: Any, tree: Tree, _: object = None) -> Any:
    if not isinstance(tree, expected_type) or (isinstance(tree, bool) and expected_type is int):
        name = getattr(expected_type, "__name__", "another object")
        raise ValueError(f"a {type(tree).__name__} stands where a {name} is expected")
    return tree


def _structure_literal(tree: Tree, annotation: Any) -> Any:
    """cattrs' own hook raises an error that is not a `ValueError`."""
    if tree not in get_args(annotation):
        raise ValueError(f"{tree!r} is not one of {format_list(get_args(annotation))}")
    return tree


def _is_mapping(annotation: Any) -> bool:
    return get_origin(annotation) in (dict, Mapping)


def _create_mapping_unstructurer(annotation: Any) -> Callable[[Mapping[str, Any]], Tree]:
    """Keys are users' names. They are stored in pairs, so that none can pass for a field."""
    value_type = get_args(annotation)[1]
    return lambda mapping: [[name, to_tree(value, value_type)] for name, value in mapping.items()]


def _structure_mapping(tree: Tree, annotation: Any) -> dict[str, Any]:
    value_type = get_args(annotation)[1]
    return {_check_type(str, name): from_tree(value, value_type) for name, value in tree}


def _unstructure_note(note: Note) -> Tree:
    options = [
        [name, list(value) if isinstance(value, tuple) else value] for name, value in note.options
    ]
    return {"kind": note.kind, "text": note.text, "advice": note.advice, "options": options}


def _structure_note(tree: Tree, _: object) -> Note:
    options = [
        Option(name, tuple(value) if isinstance(value, list) else value)
        for name, value in tree["options"]
    ]
    if options and re.search(r"{[^}]", tree["advice"]):
        raise ValueError("a note's advice has a format field")
    kind, text, advice = (_check_type(str, tree[key]) for key in ("kind", "text", "advice"))
    return Note(kind, text, advice, *options)


def _create_converter() -> Converter:
    converter = Converter(detailed_validation=False, unstruct_collection_overrides={tuple: list})
    for scalar_type in (str, int, float, bool):
        converter.register_unstructure_hook(scalar_type, scalar_type)  # NumPy's scalars too
        converter.register_structure_hook(scalar_type, partial(_check_type, scalar_type))
    converter.register_unstructure_hook(Note, _unstructure_note)
    converter.register_structure_hook(Note, _structure_note)
    converter.register_unstructure_hook(
        pd.DataFrame, lambda frame: [[name, column.tolist()] for name, column in frame.items()]
    )
    converter.register_structure_hook(pd.DataFrame, lambda tree, _: pd.DataFrame(dict(tree)))
    converter.register_unstructure_hook_func(lambda annotation: annotation == Array, np.asarray)
    converter.register_structure_hook_func(
        lambda annotation: annotation == Array, partial(_check_type, np.ndarray)
    )
    converter.register_structure_hook_func(
        lambda annotation: get_origin(annotation) is Literal, _structure_literal
    )
    converter.register_unstructure_hook_factory(_is_mapping, _create_mapping_unstructurer)
    converter.register_structure_hook_func(_is_mapping, _structure_mapping)
    converter.register_unstructure_hook_func(_is_tagged, _unstructure_object)
    converter.register_structure_hook_func(_is_tagged, _structure_object)
    return converter


_CONVERTER = _create_converter()


def to_tree(value: Any, annotation: Any) -> Tree:
    """Convert `value`, whose type is `annotation`, to lists, dictionaries, scalars and arrays."""
    return _CONVERTER.unstructure(value, annotation)


def from_tree(tree: Tree, annotation: type[Value]) -> Value:
    """Invert `to_tree`."""
    return cast(Value, _CONVERTER.structure(tree, annotation))
