"""Saving a model, and opening one of any format that was ever released."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from stationcast.data.grid import YEAR
from stationcast.numerics.quantiles import QUANTILE_LEVELS
from stationcast.serialization.archive import Document, Tree, read_archive, write_archive
from stationcast.serialization.converter import from_tree, to_tree
from stationcast.serialization.migrations.format_1 import migrate_format_1
from stationcast.serialization.migrations.format_2 import migrate_format_2
from stationcast.serialization.migrations.refit import refit_model
from stationcast.serialization.saved_model import SavedModel
from stationcast.utils.errors import InvalidModelFileError, LimitExceededError
from stationcast.utils.notes import Note
from stationcast.utils.version import VERSION

FORMAT_VERSION = 3
# For each older format, the step that takes its tree to the next format's.
_MIGRATIONS: dict[int, Callable[[Tree], Tree]] = {1: migrate_format_1, 2: migrate_format_2}
_CORRUPT_FILE_ERRORS = (
    OSError,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    RecursionError,
    NotImplementedError,
    MemoryError,
)


def write_model(model: SavedModel, file: BinaryIO) -> None:
    write_archive(Document(VERSION, FORMAT_VERSION, to_tree(model, SavedModel)), file)


def _decode_document(document: Document) -> SavedModel:
    tree = document.model
    for format_number in range(document.format_version, FORMAT_VERSION):
        tree = _MIGRATIONS[format_number](tree)
    model = from_tree(tree, SavedModel)
    if model.seconds_per_year != YEAR or not np.array_equal(model.quantile_levels, QUANTILE_LEVELS):
        raise ValueError("its quantile levels or its year are not this format's")
    return model


def read_model(path: str | Path) -> tuple[SavedModel, tuple[Note, ...]]:
    """Return the model in today's format, and a note if anything had to be estimated again."""
    try:
        document = read_archive(Path(path).expanduser(), FORMAT_VERSION)
        model = _decode_document(document) if document.format_version <= FORMAT_VERSION else None
    except LimitExceededError:
        raise
    except FileNotFoundError:
        raise InvalidModelFileError(
            f"There is no model file {path}. Fit a model and save it first."
        ) from None
    except _CORRUPT_FILE_ERRORS as error:
        raise InvalidModelFileError(
            f"{path} is not a stationcast model, or is cut short or damaged ({error}). Restore it, "
            "or fit the model again."
        ) from None
    if model is None:
        raise InvalidModelFileError(
            f"{path} was saved by stationcast {document.release}, in a newer format than {VERSION} "
            "reads. Upgrade stationcast, or fit the model again."
        )
    return (
        (model, ())
        if document.format_version == FORMAT_VERSION
        else refit_model(model, document.release)
    )
