"""The network in PyTorch. `stationcast.models.pretrained.network` is its twin on plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from stationcast.models.pretrained.features import count_features
from stationcast.models.pretrained.layout import Layout
from stationcast.models.pretrained.network import NORM_EPSILON
from stationcast.models.pretrained.running_statistics import LEAD_FEATURE_COUNT
from stationcast.models.pretrained.weights import Architecture, Weights, count_channel_outputs


class Outputs(NamedTuple):
    """Window × origin × lead × channel outputs. `offsets` has a last axis of levels."""

    median: Tensor
    logit: Tensor
    offsets: Tensor


class Network(nn.Module):
    """A linear encoder, one LSTM layer, and a gated residual head that runs once for each lead."""

    offset_matrix: Tensor

    def __init__(self, layout: Layout, architecture: Architecture) -> None:
        super().__init__()
        self.layout = layout
        self.architecture = architecture
        row_width, lead_width = count_features(layout)
        encoder, hidden = architecture.encoder_size, architecture.hidden_size
        head, blocks = architecture.head_size, range(architecture.block_count)
        self.encoder = nn.Linear(row_width, encoder)
        self.lstm = nn.LSTM(encoder, hidden, batch_first=True)
        self.context = nn.Linear(hidden + encoder, head)
        self.lead_encoder = nn.Linear(lead_width, head)
        self.expansions = nn.ModuleList(nn.Linear(head, 2 * head) for _ in blocks)
        self.projections = nn.ModuleList(nn.Linear(head, head) for _ in blocks)
        self.output = nn.Linear(head, len(layout.channel_variables) * count_channel_outputs(layout))
        self.register_buffer("offset_matrix", torch.tensor(layout.offset_matrix), persistent=False)
        with torch.no_grad():
            self.output.weight.zero_()
            self.output.bias.zero_()
            # Forget gates start with time constants from 2 to 50 steps.
            self.get_parameter("lstm.bias_hh_l0")[hidden : 2 * hidden] = torch.linspace(
                0, 4, hidden
            )
            self.get_parameter("lstm.bias_hh_l0")[:hidden] = -torch.linspace(0, 3, hidden)

    def forward(
        self,
        rows: Tensor,
        leads: Tensor,
        origins: Tensor,
        state: Tensor | None = None,
        apply_dropout: Callable[[Tensor], Tensor] = lambda tensor: tensor,
    ) -> tuple[Outputs, Tensor]:
        """Return the outputs, and the (hidden, cell) × window × unit state after the last row.

        `rows` is window × time × feature, `leads` is window × origin × lead × feature, and
        `origins` is window × origin.
        """
        encoded = functional.relu(self.encoder(rows))
        hidden, final_state = self.lstm(encoded, None if state is None else (state[:1], state[1:]))
        # Unlike a gather, a product with a one-hot matrix has a deterministic gradient on CUDA.
        selector = (origins[..., None] == torch.arange(rows.shape[1], device=rows.device)).float()
        context = self.context(apply_dropout(torch.cat([selector @ hidden, selector @ encoded], 2)))
        residual = self.lead_encoder(leads) + context[:, :, None]
        for expansion, projection in zip(self.expansions, self.projections):
            gate, value = expansion(_normalize_rms(residual)).chunk(2, dim=-1)
            residual = residual + projection(apply_dropout(functional.relu(gate) * value))
        channel_count = len(self.layout.channel_variables)
        outputs = self.output(_normalize_rms(residual)).unflatten(-1, (channel_count, -1))

        count = LEAD_FEATURE_COUNT
        coefficients, intercept, log_scale, logit, log_gaps = outputs.split(
            [count, 1, 1, 1, len(self.offset_matrix)], dim=-1
        )
        predictors = leads[..., : channel_count * count].unflatten(-1, (channel_count, count))
        median = (coefficients * predictors).sum(-1) + intercept[..., 0]
        limit = self.layout.log_gap_limit
        offsets = (log_gaps + log_scale).clamp(-limit, limit).exp() @ self.offset_matrix
        return Outputs(median, logit[..., 0], offsets), torch.cat(final_state)

    def export_weights(self, provenance: dict[str, Any]) -> Weights:
        """Copy the parameters to plain arrays."""
        arrays = {name: array.cpu().numpy().copy() for name, array in self.state_dict().items()}
        return Weights(self.layout, self.architecture, arrays, provenance)

    @classmethod
    def from_weights(cls, weights: Weights) -> Network:
        """Build a network on the CPU from plain arrays."""
        network = cls(weights.layout, weights.architecture)
        network.load_state_dict({key: torch.tensor(array) for key, array in weights.arrays.items()})
        return network


def _normalize_rms(inputs: Tensor) -> Tensor:
    return functional.rms_norm(inputs, inputs.shape[-1:], eps=NORM_EPSILON)
