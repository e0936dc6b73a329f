"""The saved format's tags, keys and types, free of class and attribute names.

Run this file to rewrite the snapshot, which is right only while the format is unreleased.
"""

import json
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

from stationcast.numerics.arrays import Array
from stationcast.serialization.converter import get_stored_fields
from stationcast.serialization.keys import TAGS
from stationcast.serialization.model_file import FORMAT_VERSION

SNAPSHOT_PATH = Path(__file__).with_name(f"format-{FORMAT_VERSION}-schema.json")


def describe_type(annotation):
    if annotation == Array:
        return "array"
    if annotation in (Any, object):
        return "any object"
    if origin := get_origin(annotation):
        parts = [
            describe_type(argument) for argument in get_args(annotation) if argument is not ...
        ]
        if origin.__name__ in ("Union", "UnionType", "Literal"):
            return " | ".join(parts)
        return f"{'list' if origin is tuple else 'mapping'}[{', '.join(parts)}]"
    if not isinstance(annotation, type):
        return repr(annotation)
    tags = [tag for cls, tag in TAGS.items() if annotation in cls.__mro__]
    return " | ".join(tags) or ("null" if annotation is NoneType else annotation.__name__.lower())


def describe_schema():
    return {
        tag: {field.key: describe_type(field.annotation) for field in get_stored_fields(cls)}
        for cls, tag in TAGS.items()
    }


if __name__ == "__main__":
    SNAPSHOT_PATH.write_text(json.dumps(describe_schema(), indent=1, sort_keys=True) + "\n")
