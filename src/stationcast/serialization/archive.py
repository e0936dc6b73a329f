"""The model file: a zip of `model.json` and NumPy arrays. Nothing in it is ever run.

In memory its contents are a tree: JSON, with arrays and non-finite numbers as leaves.
"""

from __future__ import annotations

import json
import math
import zipfile
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.utils.limits import MAX_CELL_COUNT, require_memory

Tree: TypeAlias = Any
_DOCUMENT_NAME = "model.json"
MAX_UNCOMPRESSED_BYTES = 30 * MAX_CELL_COUNT


class Document(NamedTuple):
    release: str
    format_version: int
    model: Tree


class _ArrayStore:
    """Concatenates the arrays of each dtype, since a model has thousands."""

    def __init__(self) -> None:
        self.arrays_by_dtype: dict[str, list[Array]] = defaultdict(list)
        self.sizes_by_dtype: dict[str, int] = defaultdict(int)
        self.references: dict[int, dict[str, Any]] = {}  # so that a shared array is stored once

    def add_array(self, array: Array) -> dict[str, Any]:
        if id(array) not in self.references:
            dtype_name = array.dtype.name
            self.references[id(array)] = {
                "array": dtype_name,
                "start": self.sizes_by_dtype[dtype_name],
                "shape": array.shape,
            }
            self.arrays_by_dtype[dtype_name].append(array)
            self.sizes_by_dtype[dtype_name] += array.size
        return self.references[id(array)]


def _encode_tree(tree: Tree, arrays: _ArrayStore) -> Any:
    match tree:
        case dict():
            return {key: _encode_tree(item, arrays) for key, item in tree.items()}
        case list():
            return [_encode_tree(item, arrays) for item in tree]
        case np.ndarray():
            return arrays.add_array(tree)
        case float() if not math.isfinite(tree):
            return {"float": str(tree)}
    return tree


def _decode_tree(node: Any, arrays: Mapping[str, Array]) -> Tree:
    match node:
        case list():
            return [_decode_tree(item, arrays) for item in node]
        case {"array": dtype_name, "start": start, "shape": shape}:
            return arrays[dtype_name][start : start + math.prod(shape)].reshape(shape)
        case {"float": text}:
            return float(text)
        case {"map": items}:  # format 1's keys may be users' names, such as "float"
            return {"map": {key: _decode_tree(item, arrays) for key, item in items.items()}}
        case dict():
            return {key: _decode_tree(item, arrays) for key, item in node.items()}
    return node


def write_archive(document: Document, file: BinaryIO) -> None:
    """Write `document` to `file`. The same document always gives the same bytes."""
    arrays = _ArrayStore()
    model = _encode_tree(document.model, arrays)
    text = json.dumps(
        {"stationcast": document.release, "format": document.format_version, "model": model},
        allow_nan=False,
    )
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        with archive.open(_DOCUMENT_NAME, "w") as member:
            member.write(text.encode())
        for dtype_name, chunks in sorted(arrays.arrays_by_dtype.items()):
            with archive.open(f"{dtype_name}.npy", "w", force_zip64=True) as member:
                joined = np.concatenate([chunk.ravel() for chunk in chunks])
                np.lib.format.write_array(member, joined, allow_pickle=False)


def read_archive(path: Path | BinaryIO, max_format_version: int) -> Document:
    """Read a model file. If its format is above `max_format_version`, `model` is None."""
    with zipfile.ZipFile(path) as archive:
        uncompressed_bytes = sum(member.file_size for member in archive.infolist())
        if uncompressed_bytes > MAX_UNCOMPRESSED_BYTES:
            raise ValueError("its uncompressed size exceeds that of any model")
        # An update copies the observations, and parsed JSON is about 20 times its text.
        required_bytes = 2 * uncompressed_bytes + 20 * archive.getinfo(_DOCUMENT_NAME).file_size
        name = path.name if isinstance(path, Path) else "memory"
        require_memory(required_bytes, f"The model in {name}", "Save fewer stations in each file.")
        document = json.loads(archive.read(_DOCUMENT_NAME))
        release = str(document.get("stationcast"))
        format_version = document["format"]
        if format_version > max_format_version:
            return Document(release, format_version, None)
        arrays = {
            name.removesuffix(".npy"): np.lib.format.read_array(
                archive.open(name), allow_pickle=False
            )
            for name in archive.namelist()
            if name.endswith(".npy")
        }
    return Document(release, format_version, _decode_tree(document["model"], arrays))


def is_model_file(path: Path) -> bool:
    """Return whether the file has the zip header of a model, even if it is truncated."""
    name_in_header = slice(30, 30 + len(_DOCUMENT_NAME))
    with path.open("rb") as file:
        return file.read(name_in_header.stop)[name_in_header] == _DOCUMENT_NAME.encode()
