"""One network's training state and update step, on the CPU or as a CUDA graph."""

from __future__ import annotations

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor

from stationcast.models.pretrained.layout import Layout
from stationcast.models.pretrained.weights import Architecture, Weights
from training.network import Network, Outputs
from training.objective import Objective
from training.optimizer import Optimizer
from training.recipe import NetworkConfig
from training.windows import Windows

WARMUP_FRACTION = 0.03
DECAY_FRACTION = 0.6


def select_batch(windows: Windows, indices: Tensor | slice) -> Windows:
    """Return some windows as float32."""
    return {name: array[indices].float() for name, array in windows.items()}


class Trainer:
    """Trains a network on batches from `buffer`, whose contents the caller replaces over time.

    On CUDA each trainer replays a graph on its own stream, so that several share the device.
    """

    def __init__(
        self,
        layout: Layout,
        config: NetworkConfig,
        buffer: Windows,
        round_count: int,
        initial_weights: Weights | None,
        teachers: list[Weights],
    ) -> None:
        self.config = config
        self.buffer = buffer
        self.step_count = round_count * config.steps_per_round
        self.device = device = buffer["rows"].device
        torch.manual_seed(config.seed)
        if initial_weights:
            network = Network.from_weights(initial_weights)
        else:
            sizes = (config.encoder_size, config.hidden_size, config.head_size, config.block_count)
            network = Network(layout, Architecture(*sizes))
        self.average = deepcopy(network).requires_grad_(False).to(device)
        self.network = network.to(device)
        self.teachers = [
            Network.from_weights(weights).requires_grad_(False).to(device)
            for weights in (teachers if config.distillation_weight else [])
        ]
        self.objective = Objective(layout).to(device)
        self.optimizer = Optimizer(self.network, config.optimizer, config.weight_decay)

        architecture = network.architecture
        state_shape = (2, config.batch_size, architecture.hidden_size)
        self.lstm_state = torch.zeros(state_shape, device=device)
        self.step = torch.zeros((), device=device)
        self.mean_loss = torch.zeros((), device=device)
        # Random numbers are drawn outside the graph, since concurrent graphs share one generator.
        self.generator = torch.Generator(device)
        self.indices = torch.zeros(config.batch_size, dtype=torch.long, device=device)
        self.input_uniforms = torch.zeros(
            (2, config.batch_size, 1, buffer["rows"].shape[2]), device=device
        )
        width = architecture.hidden_size + architecture.encoder_size
        width += architecture.block_count * architecture.head_size
        self.dropout_uniforms = torch.zeros(
            (config.batch_size, buffer["origins"].shape[1], width), device=device
        )
        self.stream = torch.cuda.Stream() if device.type == "cuda" else None
        self.graph = self._capture_graph() if self.stream else None

    def get_state(self) -> list[Tensor]:
        """Return every tensor that a resumed run needs."""
        return [
            *(parameter.detach() for parameter in self.network.parameters()),
            *self.average.parameters(),
            *self.optimizer.means,
            *self.optimizer.variances,
            self.lstm_state,
            self.step,
            self.mean_loss,
        ]

    def set_state(self, tensors: list[Tensor]) -> None:
        """Copy `tensors`, from `get_state`, into this trainer."""
        for target, source in zip(self.get_state(), tensors, strict=True):
            target.copy_(source)

    def train_round(self, round_index: int) -> None:
        """Take one round's steps. On CUDA this returns before they finish."""
        random = np.random.default_rng([self.config.seed, round_index])
        self.generator.manual_seed(int(random.integers(2**62)))
        shape = (self.config.steps_per_round, self.config.batch_size)
        batches = torch.from_numpy(random.integers(len(self.buffer["rows"]), size=shape))
        with torch.cuda.stream(self.stream):
            for indices in batches.to(self.device):
                self.indices.copy_(indices)
                self.input_uniforms.uniform_(generator=self.generator)
                self.dropout_uniforms.uniform_(generator=self.generator)
                if self.graph:
                    self.graph.replay()
                else:
                    self._take_step()

    @torch.no_grad()
    def compute_channel_losses(self, windows: Windows) -> np.ndarray:
        """Return the averaged network's mean loss on each channel; NaN if it has no target."""
        batch = select_batch(windows, slice(None))
        outputs, _ = self.average(batch["rows"], batch["leads"], batch["origins"])
        total = self.objective.compute_observed_losses(outputs, batch).sum((0, 1, 2))
        return (total / batch["targets"].isfinite().sum((0, 1, 2))).cpu().numpy()

    def _capture_graph(self) -> torch.cuda.CUDAGraph:
        initial_state = [tensor.clone() for tensor in self.get_state()]
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            for _ in range(2):  # libraries allocate their workspaces on first use
                self._take_step()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            self._take_step()
        self.set_state(initial_state)
        return graph

    def _take_step(self) -> None:
        loss = self._compute_loss(select_batch(self.buffer, self.indices))
        gradients = list(torch.autograd.grad(loss, self.optimizer.parameters))
        with torch.no_grad():
            self.step += 1
            progress = self.step / self.step_count
            schedule = torch.minimum(progress / WARMUP_FRACTION, (1.01 - progress) / DECAY_FRACTION)
            learning_rate = self.config.learning_rate * schedule.clamp(max=1)
            self.optimizer.apply_gradients(gradients, learning_rate, self.step)
            rate = 1 / (1 + self.config.averaging_fraction * (self.step - 1))
            for average, parameter in zip(self.average.parameters(), self.network.parameters()):
                average.lerp_(parameter, rate)
            self.mean_loss.lerp_(loss, rate)

    def _compute_loss(self, batch: Windows) -> Tensor:
        config = self.config
        rows = batch["rows"]
        # Both perturbations are constant over a window, or the LSTM would average them away.
        if config.input_noise:
            rows = rows + config.input_noise * 12**0.5 * (self.input_uniforms[0] - 0.5)
        if config.input_dropout:
            is_kept = self.input_uniforms[1] >= config.input_dropout
            rows = rows * (is_kept / (1 - config.input_dropout))
        masks = (self.dropout_uniforms >= config.dropout) / (1 - config.dropout)

        def apply_dropout(tensor: Tensor) -> Tensor:
            nonlocal masks
            mask, masks = masks[..., : tensor.shape[-1]], masks[..., tensor.shape[-1] :]
            return tensor * (mask if tensor.ndim == 3 else mask[:, :, None])

        # A window starts from the previous batch's final state. The LSTM so learns to forget, and
        # its state stays within the trained range over years of rows.
        state = self.lstm_state * (1 - batch["starts_record"][:, None])
        outputs, state = self.network(rows, batch["leads"], batch["origins"], state, apply_dropout)
        self.lstm_state.copy_(state.detach())
        losses = self.objective.compute_observed_losses(outputs, batch)
        if self.teachers:
            members = [
                teacher(batch["rows"], batch["leads"], batch["origins"])[0]
                for teacher in self.teachers
            ]
            ensemble = Outputs(*(torch.stack(parts).mean(0) for parts in zip(*members)))
            teacher_losses = self.objective.compute_teacher_losses(outputs, ensemble, batch)
            losses = losses.lerp(teacher_losses, config.distillation_weight)
        return (losses.mean((0, 1, 2)) * self.objective.channel_weights).sum()
