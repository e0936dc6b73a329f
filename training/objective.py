"""The loss against observations, and against an ensemble of teacher networks."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from stationcast.models.pretrained.layout import Layout
from training.network import Outputs
from training.windows import Windows

# By the start of a variable's name; others have weight 1. Gusts are mostly a proxy.
VARIABLE_WEIGHTS = {"humidity": 0.6, "wind_gust": 0.3, "wind_direction": 0.2, "radiation": 0.7}
HURDLE_WEIGHT = 0.6
LOGISTIC_INTERDECILE_RANGE = 4.394


class Objective(torch.nn.Module):
    """Pinball loss on the quantiles, and log loss on the probability of a non-zero value.

    A direction has a squared error on its mean vector, and a pinball loss on the angle from it.
    Both methods return window × origin × lead × channel losses, which are zero where undefined.
    """

    levels: Tensor
    level_weights: Tensor
    channel_weights: Tensor
    has_zero_mass: Tensor
    is_direction: Tensor
    is_cosine: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.direction_scale = layout.direction_scale
        self.decile_indices = (layout.levels.index(0.1), layout.levels.index(0.9))
        levels = torch.tensor(layout.levels)
        variables = layout.channel_variables
        weights = [
            next((w for name, w in VARIABLE_WEIGHTS.items() if item.name.startswith(name)), 1.0)
            for item in variables
        ]
        buffers = {
            "levels": levels,
            # The pinball loss of a tail level is tiny, and would otherwise hardly be learned.
            "level_weights": 2 * (4 * levels * (1 - levels)) ** -0.3 / len(levels),
            "channel_weights": torch.tensor(weights) / sum(weights),
            "has_zero_mass": torch.tensor([item.has_zero_mass for item in variables]),
            "is_direction": torch.tensor([item.transform == "direction" for item in variables]),
            "is_cosine": torch.tensor(
                [i not in layout.first_channels for i in range(len(weights))]
            ),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)

    def compute_observed_losses(self, outputs: Outputs, batch: Windows) -> Tensor:
        """Score `outputs` against the batch's targets."""
        targets = batch["targets"].nan_to_num()
        offset, scale = batch["offset"].nan_to_num(), batch["scale"].nan_to_num()
        error = targets - outputs.median
        observed_angle, forecast_angle = (
            torch.atan2(vector, vector.roll(-1, -1)).rad2deg()
            for vector in (offset + scale * targets, offset + scale * outputs.median.detach())
        )
        angle_error = ((observed_angle - forecast_angle + 180) % 360 - 180) / self.direction_scale
        errors = torch.where(self.is_direction, angle_error, error)[..., None] - outputs.offsets
        slopes = self.level_weights * torch.where(errors < 0, self.levels - 1, self.levels)
        losses = self._combine_losses(
            outputs, (errors * slopes).sum(-1), error, batch["is_nonzero"]
        )
        return losses * batch["targets"].isfinite()

    def compute_teacher_losses(self, outputs: Outputs, teacher: Outputs, batch: Windows) -> Tensor:
        """Return the expected loss, up to a constant, if the targets followed `teacher`.

        The teacher's distribution is taken to be logistic around each of its quantiles.
        """
        error = teacher.median - outputs.median
        low, high = (teacher.offsets[..., index, None] for index in self.decile_indices)
        scale = (high - low) / LOGISTIC_INTERDECILE_RANGE + 1e-3
        excess = outputs.offsets - teacher.offsets - (error * ~self.is_direction)[..., None]
        logits = self.levels.logit()
        pinball = scale * (
            functional.softplus(logits + excess / scale) - functional.softplus(logits)
        )
        pinball = ((pinball - self.levels * excess) * self.level_weights).sum(-1)
        losses = self._combine_losses(outputs, pinball, error, teacher.logit.sigmoid())
        return losses * batch["scale"].isfinite()

    def _combine_losses(
        self, outputs: Outputs, pinball: Tensor, error: Tensor, nonzero_probability: Tensor
    ) -> Tensor:
        log_loss = functional.softplus(outputs.logit) - nonzero_probability * outputs.logit
        hurdle = nonzero_probability * pinball + HURDLE_WEIGHT * log_loss
        direction = 0.5 * error**2 + pinball * ~self.is_cosine
        return torch.where(
            self.has_zero_mass, hurdle, torch.where(self.is_direction, direction, pinball)
        )
