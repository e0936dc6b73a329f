"""Training of one LSTM for each fold of time, with early stopping on that fold."""

from __future__ import annotations

import gc
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adamw import adamw

from stationcast.models.lstm.ensemble import MAX_INPUT, MAX_LOG_SCALE, LearningCurve, LstmEnsemble
from stationcast.models.lstm.recurrent import RecurrentModel
from stationcast.models.lstm.torch_network import TorchLstm, limit_to_one_thread
from stationcast.numerics.arrays import Array, fill_nan_with_zero, subsample_evenly
from stationcast.numerics.folds import FOLD_COUNT, Folds
from stationcast.numerics.lstm import LstmWeights
from stationcast.utils.errors import UnavailableError
from stationcast.utils.notes import Option
from stationcast.utils.progress import log_progress
from stationcast.utils.threads import map_in_threads

# Importing PyTorch leaves garbage that holds the importers' frames, and so their large arrays.
gc.collect(0)

MAX_VALIDATION_ROW_COUNT = 10_000
_LOGISTIC_SCALE = 0.585  # of the logistic distribution that is nearest to a standard normal
_MIN_RELATIVE_IMPROVEMENT = 3e-4  # of the validation loss, to reset the early-stopping count
_MIN_GPU_MULTIPLICATION_COUNT = 2e9  # multiplications in one update


class TrainingData(NamedTuple):
    inputs: Array  # station × time × feature
    targets: Array  # station × time × output, with a std near 1 and NaN where unobserved
    intermittent_mask: Array  # outputs whose median is uninformative, so their mean is fitted
    loss_weights: Array | float = 1.0


def choose_device(model: RecurrentModel, feature_count: int) -> torch.device:
    """Resolve `model.device`. "auto" chooses CUDA only if one update is large enough."""
    if model.device == "cuda" and not torch.cuda.is_available():
        raise UnavailableError(
            "PyTorch finds no CUDA device on this machine.",
            "Use {} or {}.",
            Option("device", "cpu"),
            Option("device", "auto"),
        )
    multiplication_count = (
        12 * model.batch * model.steps * model.units * (feature_count + model.units * model.layers)
    )
    is_gpu_faster = (
        model.device == "auto"
        and multiplication_count >= _MIN_GPU_MULTIPLICATION_COUNT
        and torch.cuda.is_available()
    )
    return torch.device("cuda" if is_gpu_faster or model.device == "cuda" else "cpu")


def compute_logistic_crps(
    outputs: Tensor, targets: Tensor, squared_error_mask: Tensor | None, max_log_scale: float
) -> Tensor:
    """Return the closed-form CRPS of logistic distributions, for each target.

    Where `squared_error_mask` is 1, return a scaled squared error instead.
    """
    shift, log_scale = outputs.chunk(2, dim=-1)
    scale = _LOGISTIC_SCALE * log_scale.clamp(-max_log_scale, max_log_scale).exp()
    error = targets - shift
    crps = error + scale * (2 * functional.softplus(-error / scale) - 1)
    return (
        crps
        if squared_error_mask is None
        else torch.lerp(crps, 0.25 * error**2, squared_error_mask)
    )


class SequenceDataset:
    """Training tensors that are sliced into sequences. Every step after the warm-up is scored."""

    def __init__(self, model: RecurrentModel, data: TrainingData) -> None:
        self.device = choose_device(model, data.inputs.shape[2])
        self.row_count = data.inputs.shape[1]
        self.sequence_length = min(model.steps, self.row_count)
        self.warmup_length = self.sequence_length // 6
        is_observed = ~np.isnan(data.targets)
        self.has_target = is_observed.any(axis=2)
        inputs = data.inputs.clip(-MAX_INPUT, MAX_INPUT)
        self.inputs, self.targets, self.weights = (
            self.to_tensor(array.reshape(-1, array.shape[2]))
            for array in (inputs, fill_nan_with_zero(data.targets), is_observed * data.loss_weights)
        )
        self.squared_error_mask = (
            self.to_tensor(data.intermittent_mask) if data.intermittent_mask.any() else None
        )

    def to_tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(np.asarray(array, "f4")).to(self.device)

    def find_start_indices(self, allowed_mask: Array, stride: int) -> Array:
        """Return the flat start indices of sequences that score a target within `allowed_mask`."""
        target_counts = np.pad(np.cumsum(self.has_target & allowed_mask, axis=1), ((0, 0), (1, 0)))
        start_rows = np.arange(0, self.row_count - self.sequence_length + 1, stride)
        station_indices, start_positions = np.nonzero(
            target_counts[:, start_rows + self.sequence_length]
            > target_counts[:, start_rows + self.warmup_length]
        )
        return station_indices * self.row_count + start_rows[start_positions]

    def make_batch(
        self, start_indices: Array, allowed_mask: Array
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the inputs, targets and normalized loss weights, with time × sequence first."""
        rows = start_indices + np.arange(self.sequence_length)[:, None]
        row_tensor = torch.from_numpy(rows).to(self.device)
        scored_rows = row_tensor[self.warmup_length :]
        is_allowed = self.to_tensor(allowed_mask[rows[self.warmup_length :] % self.row_count, None])
        weights = functional.embedding(scored_rows, self.weights).mul_(is_allowed)
        weights /= weights.sum() + 1e-9
        inputs = functional.embedding(row_tensor, self.inputs)
        return inputs, functional.embedding(scored_rows, self.targets), weights

    def make_validation_batch(self, validation_mask: Array) -> tuple[Tensor, Tensor, Tensor]:
        start_indices = self.find_start_indices(
            validation_mask, self.sequence_length - self.warmup_length
        )
        return self.make_batch(
            subsample_evenly(start_indices, MAX_VALIDATION_ROW_COUNT // self.sequence_length),
            validation_mask,
        )

    def compute_loss(
        self, network: TorchLstm, inputs: Tensor, targets: Tensor, weights: Tensor
    ) -> Tensor:
        outputs = network.head(network.lstm(inputs)[0][self.warmup_length :])
        return (
            compute_logistic_crps(outputs, targets, self.squared_error_mask, MAX_LOG_SCALE)
            * weights
        ).sum()


def train_member(
    model: RecurrentModel, dataset: SequenceDataset, network: TorchLstm, folds: Folds, fold_id: int
) -> tuple[LstmWeights, LearningCurve]:
    """Train `network` outside fold `fold_id`, with early stopping on that fold.

    Return the moving average of the weights that had the lowest validation loss, and the curve.
    """
    rng = np.random.default_rng([model.seed, fold_id])
    training_mask = folds.get_training_origin_mask(fold_id)
    validation_mask = folds.fold_ids == fold_id
    start_indices = dataset.find_start_indices(training_mask, 1)
    if not len(start_indices) or not len(
        dataset.find_start_indices(validation_mask, dataset.sequence_length - dataset.warmup_length)
    ):
        return network.export_weights(), LearningCurve(*np.empty((3, 0)))
    validation_batch = dataset.make_validation_batch(validation_mask)
    check_interval = int(
        np.clip(len(start_indices) // (model.batch * dataset.sequence_length) * 2, 8, 50)
    )
    averaged_network = deepcopy(network).requires_grad_(False)
    weights: list[Tensor] = list(network.parameters())
    averages = list(averaged_network.parameters())
    first_moments, second_moments = (
        [torch.zeros_like(weight) for weight in weights] for _ in range(2)
    )
    step_counts = [torch.zeros((), device=dataset.device) for _ in weights]

    best_loss = float(dataset.compute_loss(averaged_network, *validation_batch))
    best_weights = averaged_network.export_weights()
    curve = [(0, np.nan, best_loss)]
    stalled_check_count = 0
    recent_losses = []
    for update in range(1, model.updates + 1):
        inputs, *targets_and_weights = dataset.make_batch(
            rng.choice(start_indices, model.batch), training_mask
        )
        # An input is dropped for a whole sequence, so the network cannot recover it next step.
        keep_mask = rng.random(inputs.shape[1:]) >= model.dropout
        inputs *= dataset.to_tensor(keep_mask) / (1 - model.dropout)
        loss = dataset.compute_loss(network, inputs, *targets_and_weights)
        gradients = list(torch.autograd.grad(loss, weights))
        recent_losses.append(loss.detach())
        with torch.no_grad():
            # The optimiser classes import PyTorch's compiler, which takes longer than a small fit.
            adamw(
                weights, gradients, first_moments, second_moments, [], step_counts,
                fused=True, amsgrad=False, beta1=0.9, beta2=0.99, lr=model.learning_rate,
                weight_decay=model.weight_decay, eps=1e-8, maximize=False,
            )  # fmt: skip
            for average, weight in zip(averages, weights):
                average.lerp_(weight, max(1 / (4 * check_interval), 2 / (update + 1)))
        if update % check_interval and update < model.updates:
            continue
        validation_loss = float(dataset.compute_loss(averaged_network, *validation_batch))
        if validation_loss < best_loss * (1 - _MIN_RELATIVE_IMPROVEMENT):
            stalled_check_count = 0
        else:  # the averaged weights move smoothly, so a rise indicates overfitting
            stalled_check_count += 2 if validation_loss > curve[-1][2] else 1
        curve.append((update, float(torch.stack(recent_losses).mean()), validation_loss))
        recent_losses = []
        if validation_loss < best_loss:
            best_loss = validation_loss
            best_weights = averaged_network.export_weights()
        log_progress(
            f"Training network {fold_id + 1} of {FOLD_COUNT}: update {update}, "
            f"loss {validation_loss:.4f}"
        )
        if stalled_check_count >= model.patience:
            break
    return best_weights, LearningCurve(*np.array(curve).T)


def train_ensemble(model: RecurrentModel, data: TrainingData, folds: Folds) -> LstmEnsemble:
    """Train one network for each fold, in parallel threads."""
    dataset = SequenceDataset(model, data)
    networks = []
    generator = torch.Generator().manual_seed(model.seed)
    for _ in range(FOLD_COUNT):
        network = TorchLstm(
            data.inputs.shape[2], len(data.intermittent_mask), model.units, model.layers
        )
        network.initialize_weights(generator)
        networks.append(network.to(dataset.device))

    def train_fold(fold_id: int) -> tuple[LstmWeights, LearningCurve]:
        torch.set_num_threads(1)  # each thread has its own setting
        return train_member(model, dataset, networks[fold_id], folds, fold_id)

    with limit_to_one_thread():
        members, curves = zip(*map_in_threads(train_fold, range(FOLD_COUNT)))
    return LstmEnsemble(members, curves)
