"""The weights file: a NumPy archive of float16 arrays and one JSON header, without pickle."""

from __future__ import annotations

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stationcast.models.pretrained.features import count_features
from stationcast.models.pretrained.layout import Layout
from stationcast.models.pretrained.running_statistics import LEAD_FEATURE_COUNT

# Increment on any change to the formula of a feature or to the network's structure.
FORMAT_VERSION = 1
PACKAGED_NAMES = ("hourly", "daily")
_HEADER_KEY = "header"


@dataclass(frozen=True)
class Architecture:
    """The widths of the encoder, the LSTM and the head, and the head's residual block count."""

    encoder_size: int
    hidden_size: int
    head_size: int
    block_count: int


@dataclass(frozen=True, eq=False)
class Weights:
    """A trained network.

    Attributes
    ----------
    arrays : dict of str to ndarray
        The float32 parameters, under the names and in the shapes of PyTorch's state dict.
    provenance : dict
        The training settings. Inference does not read them.
    """

    layout: Layout
    architecture: Architecture
    arrays: dict[str, np.ndarray]
    provenance: dict[str, Any]

    def __post_init__(self) -> None:
        expected_shapes = get_array_shapes(self.layout, self.architecture)
        for name in sorted(expected_shapes.keys() | self.arrays.keys()):
            shape = self.arrays[name].shape if name in self.arrays else None
            if shape != expected_shapes.get(name):
                raise ValueError(
                    f"Array {name!r} has shape {shape}, expected {expected_shapes.get(name)}."
                )
            if not np.isfinite(self.arrays[name]).all():
                raise ValueError(f"Array {name!r} has non-finite values.")


def count_channel_outputs(layout: Layout) -> int:
    """Count a channel's outputs: feature coefficients, intercept, log scale, logit and gaps."""
    return LEAD_FEATURE_COUNT + 3 + len(layout.levels) - 1


def get_array_shapes(layout: Layout, architecture: Architecture) -> dict[str, tuple[int, ...]]:
    """Return the shape of each parameter array, by name."""
    row_width, lead_width = count_features(layout)
    encoder, hidden = architecture.encoder_size, architecture.hidden_size
    head = architecture.head_size
    layers = {
        "encoder": (encoder, row_width),
        "context": (head, hidden + encoder),
        "lead_encoder": (head, lead_width),
        "output": (len(layout.channel_variables) * count_channel_outputs(layout), head),
    }
    for index in range(architecture.block_count):
        layers[f"expansions.{index}"] = (2 * head, head)
        layers[f"projections.{index}"] = (head, head)
    return {
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
        "lstm.weight_ih_l0": (4 * hidden, encoder),
        "lstm.weight_hh_l0": (4 * hidden, hidden),
        "lstm.bias_ih_l0": (4 * hidden,),
        "lstm.bias_hh_l0": (4 * hidden,),
    }


def save_weights(weights: Weights, path: Path) -> None:
    """Write `weights` to `path`, rounded to float16."""
    header = {
        "format_version": FORMAT_VERSION,
        "layout": weights.layout.to_dict(),
        "architecture": vars(weights.architecture),
        "provenance": weights.provenance,
    }
    arrays: dict[str, Any] = {
        name: array.astype(np.float16) for name, array in weights.arrays.items()
    }
    arrays[_HEADER_KEY] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_weights(source: str | Path) -> Weights:
    """Read a weights file.

    Parameters
    ----------
    source : str or Path
        ``"hourly"`` or ``"daily"`` for the packaged weights, or the path of a file.

    Raises
    ------
    FileNotFoundError
        If the file does not exist.
    ValueError
        If it is not a weights file of `FORMAT_VERSION`.
    """
    path = Path(__file__).with_name(f"{source}.npz") if source in PACKAGED_NAMES else Path(source)
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = dict(archive)
        header = json.loads(arrays.pop(_HEADER_KEY).tobytes())
        if header["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"format_version is {header['format_version']}, expected {FORMAT_VERSION}."
            )
        return Weights(
            Layout.from_dict(header["layout"]),
            Architecture(**header["architecture"]),
            {name: array.astype(np.float32) for name, array in arrays.items()},
            header["provenance"],
        )
    except (KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a valid weights file: {error}") from error
