"""Training of the MLP ensemble. Its members, one per fold, train as one batched network."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw

from stationcast.models.lstm.torch_network import limit_to_one_thread
from stationcast.models.lstm.training import compute_logistic_crps
from stationcast.numerics.arrays import Array, fill_nan_with_zero, subsample_evenly
from stationcast.numerics.folds import FOLD_COUNT
from stationcast.postprocessing.mos.mlp import DenseLayer
from stationcast.utils.progress import log_progress

HIDDEN_LAYER_SIZES = (96, 48)
MIN_BATCH_SIZE = 64
MAX_BATCH_SIZE = 192
BATCHES_PER_EPOCH = 200
MAX_UPDATE_COUNT = 1500
VALIDATION_INTERVAL = 40
EARLY_STOPPING_ROUNDS = 4
LEARNING_RATE = 0.004
WEIGHT_DECAY = 0.3
DROPOUT = 0.15
MAX_VALIDATION_SAMPLE_COUNT = 3000  # per fold


def _initialize_weights(layer_sizes: list[int], seed: int) -> list[Tensor]:
    """Return alternating weights and biases. The last layer is zero, so the initial output is 0."""
    generator = torch.Generator().manual_seed(seed)
    weights = []
    for input_size, output_size in pairwise(layer_sizes):
        weights += [
            torch.randn(FOLD_COUNT, input_size, output_size, generator=generator) / input_size**0.5
        ]
        weights += [torch.zeros(FOLD_COUNT, 1, output_size)]
    weights[-2].zero_()
    return [weight.requires_grad_() for weight in weights]


def _compute_outputs(weights: list[Tensor], inputs: Tensor) -> Tensor:
    for k in range(0, len(weights), 2):
        inputs = torch.baddbmm(weights[k + 1], inputs.relu() if k else inputs, weights[k])
    return inputs


def train_mlp(
    inputs: Array,
    targets: Array,
    loss_weights: Array,
    squared_error_mask: Array,
    fold_ids: Array,
    max_log_scale: float,
    seed: int,
) -> tuple[DenseLayer, ...]:
    """Train one member per fold with AdamW, weight averaging and early stopping on that fold.

    Rows are samples. `targets` have a standard deviation near 1, with NaN for missing values.
    Channels in `squared_error_mask` use the squared error, and the others the CRPS.
    """
    x, y, sample_weights, is_squared_error = (
        torch.from_numpy(np.asarray(array, "f4"))
        for array in (
            inputs,
            fill_nan_with_zero(targets),
            loss_weights * ~np.isnan(targets),
            squared_error_mask,
        )
    )
    rng = np.random.default_rng(seed)
    batch_size = int(np.clip(len(inputs) // BATCHES_PER_EPOCH, MIN_BATCH_SIZE, MAX_BATCH_SIZE))
    training_indices = [np.flatnonzero(fold_ids != fold_id) for fold_id in range(FOLD_COUNT)]
    validation_indices = [np.flatnonzero(fold_ids == fold_id) for fold_id in range(FOLD_COUNT)]
    validation_rows = torch.from_numpy(
        np.stack(
            [
                np.resize(
                    subsample_evenly(indices, MAX_VALIDATION_SAMPLE_COUNT),
                    MAX_VALIDATION_SAMPLE_COUNT,
                )
                for indices in validation_indices
            ]
        )
    )

    def compute_losses(
        weights: list[Tensor], rows: Tensor, dropout_mask: Tensor | float = 1.0
    ) -> Tensor:
        outputs = _compute_outputs(weights, functional.embedding(rows, x) * dropout_mask)
        weight = functional.embedding(rows, sample_weights)
        crps = compute_logistic_crps(
            outputs, functional.embedding(rows, y), is_squared_error, max_log_scale
        )
        return (crps * weight).sum(dim=(1, 2)) / (weight.sum(dim=(1, 2)) + 1e-9)

    with limit_to_one_thread():
        weights = _initialize_weights([x.shape[1], *HIDDEN_LAYER_SIZES, 2 * y.shape[1]], seed)
        averages, best_weights = ([weight.detach().clone() for weight in weights] for _ in range(2))
        first_moments, second_moments = (
            [torch.zeros_like(weight) for weight in weights] for _ in range(2)
        )
        step_counts = [torch.zeros(()) for _ in weights]
        best_losses = compute_losses(averages, validation_rows)
        stale_round_count = 0
        dropout_masks = torch.from_numpy(
            (rng.random((4 * batch_size, x.shape[1])) >= DROPOUT).astype("f4")
        ) / (1 - DROPOUT)
        for update in range(1, MAX_UPDATE_COUNT + 1):
            rows = torch.from_numpy(
                np.stack([rng.choice(indices, batch_size) for indices in training_indices])
            )
            mask_offset = int(rng.integers(3 * batch_size))
            gradients = list(
                torch.autograd.grad(
                    compute_losses(
                        weights, rows, dropout_masks[mask_offset : mask_offset + batch_size]
                    ).sum(),
                    weights,
                )
            )
            with torch.no_grad():
                adamw(
                    weights, gradients, first_moments, second_moments, [], step_counts,
                    fused=True, amsgrad=False, beta1=0.9, beta2=0.99, lr=LEARNING_RATE,
                    weight_decay=WEIGHT_DECAY, eps=1e-8, maximize=False,
                )  # fmt: skip
                for average, weight in zip(averages, weights):
                    average.lerp_(weight, max(1 / (2 * VALIDATION_INTERVAL), 2 / (update + 1)))
            if update % VALIDATION_INTERVAL:
                continue
            log_progress(f"Training the weather models' correction: update {update}")
            validation_losses = compute_losses(averages, validation_rows)
            stale_round_count = (
                0 if validation_losses.sum() < best_losses.sum() * 0.9995 else stale_round_count + 1
            )
            for best_weight, average in zip(best_weights, averages):
                best_weight[validation_losses < best_losses] = average[
                    validation_losses < best_losses
                ]
            best_losses = torch.minimum(best_losses, validation_losses)
            if stale_round_count >= EARLY_STOPPING_ROUNDS:
                break
    return tuple(
        DenseLayer(best_weights[k].numpy(), best_weights[k + 1].numpy())
        for k in range(0, len(best_weights), 2)
    )
