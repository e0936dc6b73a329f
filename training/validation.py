"""Validation losses during training, by source and scenario."""

from __future__ import annotations

import numpy as np
import torch

from stationcast.models.pretrained.layout import Layout
from training.corpus import Station
from training.recipe import DataConfig
from training.trainer import Trainer
from training.windows import SCENARIOS, Windows, WindowSampler, allocate_windows


def build_validation_sets(
    layout: Layout, config: DataConfig, stations: list[Station], device: torch.device
) -> dict[str, Windows]:
    """Return fixed windows without augmentation, under keys of the form ``source/scenario``."""
    sets = {}
    for source in sorted({station.source for station in stations}):
        members = [station for station in stations if station.source == source]
        for scenario in SCENARIOS:
            windows = allocate_windows(layout, config, config.validation_size, device)
            sampler = WindowSampler(layout, config, members, scenario)
            sampler.fill_windows(np.random.default_rng(config.split_seed), windows)
            sets[f"{source}/{scenario}"] = windows
    return sets


def compute_validation_losses(trainer: Trainer, sets: dict[str, Windows]) -> dict[str, float]:
    """Return each set's loss: the weighted mean over the channels that it has."""
    weights = trainer.objective.channel_weights.cpu().numpy()
    result = {}
    for name, windows in sets.items():
        losses = trainer.compute_channel_losses(windows)
        result[name] = float(np.nansum(losses * weights) / weights[np.isfinite(losses)].sum())
    return result
