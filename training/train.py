"""Train the networks of a recipe: ``python -m training.train CORPUS RECIPE OUTPUT_DIRECTORY``.

Running the same command again resumes from the checkpoint in the output directory.
"""

from __future__ import annotations

import argparse
import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from stationcast.models.pretrained.weights import Weights, load_weights, save_weights
from training.corpus import Station, read_corpus
from training.layouts import LAYOUTS
from training.recipe import Recipe, read_recipe
from training.shards import generate_shards
from training.split import split_stations
from training.trainer import Trainer
from training.validation import build_validation_sets, compute_validation_losses
from training.windows import Windows, WindowSampler, allocate_windows


def train_networks(
    stations: list[Station],
    recipe: Recipe,
    output_directory: Path,
    *,
    device: str = "cpu",
    worker_count: int = 0,
    initial_weights: Weights | None = None,
    teachers: Sequence[Weights] = (),
    timeout_seconds: float = np.inf,
) -> bool:
    """Train, or resume, and return whether the last round was reached.

    After each validation, and at the timeout, `output_directory` gets ``checkpoint.pt``. It also
    gets ``log.jsonl``, and ``NAME.npz`` with each network's weights of least validation loss.
    """
    start_time = time.monotonic()
    data = recipe.data
    layout = LAYOUTS[data.step]
    if initial_weights:
        if initial_weights.layout.variable_names != layout.variable_names:
            raise ValueError(f"initial_weights do not have the variables of step={data.step!r}.")
        layout = initial_weights.layout
    if any(teacher.layout != layout for teacher in teachers):
        raise ValueError("teachers must have the layout of the networks to train.")
    if not teachers and any(config.distillation_weight for config in recipe.networks.values()):
        raise ValueError("distillation_weight is above 0, but no teachers are given.")
    training_stations, validation_stations = split_stations(stations, data)
    print(f"{len(training_stations)} training and {len(validation_stations)} validation stations")
    output_directory.mkdir(parents=True, exist_ok=True)
    checkpoint_path = output_directory / "checkpoint.pt"
    checkpoint = _read_checkpoint(checkpoint_path, recipe)
    first_round = checkpoint["round_count"]
    if first_round == data.round_count:
        return True

    validation_sets = build_validation_sets(layout, data, validation_stations, torch.device(device))
    sampler = WindowSampler(layout, data, training_stations)
    # Compile the kernels before the workers start, even without validation stations.
    sampler.fill_windows(np.random.default_rng(0), allocate_windows(layout, data, 1))
    buffer = allocate_windows(layout, data, data.buffer_shard_count * data.shard_size, device)
    trainers = {
        name: Trainer(layout, config, buffer, data.round_count, initial_weights, list(teachers))
        for name, config in recipe.networks.items()
    }
    for name, state in checkpoint["states"].items():
        trainers[name].set_state(state)

    # Round r trains on shards r to r + buffer_shard_count - 1.
    shard_indices = range(first_round, data.round_count + data.buffer_shard_count - 1)
    validation_rounds = np.linspace(0, data.round_count, data.validation_count + 1).round()[1:]
    for shard_index, shard in zip(
        shard_indices, generate_shards(sampler, shard_indices, worker_count)
    ):
        _store_shard(buffer, shard, shard_index % data.buffer_shard_count)
        round_index = shard_index - data.buffer_shard_count + 1
        if round_index < first_round:
            continue
        for trainer in trainers.values():
            trainer.train_round(round_index)
        checkpoint["round_count"] = round_index + 1
        elapsed_seconds = time.monotonic() - start_time
        is_validation_round = round_index + 1 in validation_rounds
        if is_validation_round or elapsed_seconds > timeout_seconds:
            _wait_for_device(buffer)
            for name, trainer in trainers.items() if is_validation_round else ():
                losses = compute_validation_losses(trainer, validation_sets)
                _record_validation(
                    output_directory, checkpoint, name, trainer, losses, elapsed_seconds
                )
            checkpoint["states"] = {name: item.get_state() for name, item in trainers.items()}
            torch.save(checkpoint, checkpoint_path.with_suffix(".tmp"))
            checkpoint_path.with_suffix(".tmp").replace(checkpoint_path)
        if elapsed_seconds > timeout_seconds:
            break
    return checkpoint["round_count"] == data.round_count


def _read_checkpoint(path: Path, recipe: Recipe) -> dict:
    if not path.exists():
        return {"recipe": asdict(recipe), "round_count": 0, "states": {}, "best_losses": {}}
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    if checkpoint["recipe"] != asdict(recipe):
        raise ValueError(f"{path} is from another recipe. Use a new output directory.")
    return checkpoint


def _wait_for_device(buffer: Windows) -> None:
    if buffer["rows"].is_cuda:
        torch.cuda.synchronize()


def _store_shard(buffer: Windows, shard: Windows, slot: int) -> None:
    # The transfer overlaps the previous round, which must end before the buffer changes.
    staged = {name: array.to(buffer[name].device) for name, array in shard.items()}
    _wait_for_device(buffer)
    for name, array in staged.items():
        buffer[name][slot * len(array) : (slot + 1) * len(array)] = array
    _wait_for_device(buffer)


def _record_validation(
    output_directory: Path,
    checkpoint: dict,
    name: str,
    trainer: Trainer,
    losses: dict[str, float],
    elapsed_seconds: float,
) -> None:
    """Log the losses, and export the weights if they are the best, or if there is no validation."""
    loss = float(np.mean(list(losses.values()))) if losses else None
    summary = {
        "network": name,
        "step": int(trainer.step),
        "training_loss": round(float(trainer.mean_loss), 5),
        "validation_loss": loss and round(loss, 5),
    }
    print(f"{elapsed_seconds:.0f} s", json.dumps(summary), flush=True)
    with (output_directory / "log.jsonl").open("a", encoding="utf-8") as log:
        print(json.dumps(summary | {"seconds": round(elapsed_seconds), "sets": losses}), file=log)
    if loss is None or loss < checkpoint["best_losses"].get(name, np.inf):
        checkpoint["best_losses"][name] = loss
        settings = {"data": checkpoint["recipe"]["data"], "settings": asdict(trainer.config)}
        weights = trainer.average.export_weights(summary | settings)
        save_weights(weights, output_directory / f"{name}.npz")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a directory of station records")
    parser.add_argument("recipe", type=Path, help="a TOML file of settings")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--workers", type=int, default=0, help="processes that compute features")
    parser.add_argument("--initial-weights", help="weights to fine-tune: a path, hourly or daily")
    parser.add_argument("--teachers", nargs="+", default=[], help="weights to distil")
    parser.add_argument("--timeout", type=float, default=np.inf, help="seconds until it pauses")
    arguments = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        is_complete = train_networks(
            read_corpus(arguments.corpus),
            read_recipe(arguments.recipe),
            arguments.output_directory,
            device=arguments.device,
            worker_count=arguments.workers,
            initial_weights=arguments.initial_weights and load_weights(arguments.initial_weights),
            teachers=[load_weights(path) for path in arguments.teachers],
            timeout_seconds=arguments.timeout,
        )
    except (FileNotFoundError, ValueError) as error:
        parser.error(str(error))
    print("Training is complete." if is_complete else "Paused. Run the command again to resume.")


if __name__ == "__main__":
    main()
