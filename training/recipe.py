"""Training settings, read from a TOML file."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class DataConfig:
    """The ``[data]`` table: settings that all networks of a run share.

    A shard is `shard_size` windows of `window_length` rows. Each round replaces the oldest of the
    `buffer_shard_count` shards on the device, and then trains on random batches from all of them.
    """

    step: str = "hourly"
    seed: int = 0
    split_seed: int = 0
    validation_fraction: float = 0.12
    block_degrees: float = 5
    holdout_sources: tuple[str, ...] = ()
    window_length: int = 240
    burn_in_length: int = 36
    min_history_length: int = 24
    origin_count: int = 32
    lead_count: int = 4
    shard_size: int = 256
    buffer_shard_count: int = 128
    round_count: int = 1000
    validation_size: int = 256
    validation_count: int = 10


@dataclass(frozen=True)
class NetworkConfig:
    """A ``[networks.NAME]`` table, over the optional ``[defaults]`` table."""

    seed: int = 0
    encoder_size: int = 192
    hidden_size: int = 192
    head_size: int = 256
    block_count: int = 2
    batch_size: int = 256
    steps_per_round: int = 6
    optimizer: str = "muon"
    learning_rate: float = 0.003
    weight_decay: float = 0.1
    input_dropout: float = 0.0
    input_noise: float = 0.0
    dropout: float = 0.1
    averaging_fraction: float = 0.1
    distillation_weight: float = 0.0


@dataclass(frozen=True)
class Recipe:
    """Networks that train side by side on one stream of data."""

    data: DataConfig
    networks: dict[str, NetworkConfig]


def read_recipe(path: Path) -> Recipe:
    """Read a recipe. An unknown key raises a `ValueError`."""
    tables = tomllib.loads(path.read_text(encoding="utf-8"))
    data = tables.get("data", {})
    data["holdout_sources"] = tuple(data.get("holdout_sources", ()))
    try:
        networks = {
            name: NetworkConfig(**tables.get("defaults", {}) | settings)
            for name, settings in tables["networks"].items()
        }
        return Recipe(DataConfig(**data), networks)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{path} is not a valid recipe: {error}") from error
