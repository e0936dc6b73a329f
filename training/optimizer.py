"""AdamW, and Muon for hidden matrices. All state is in tensors, as CUDA graphs require."""

from __future__ import annotations

import torch
from torch import Tensor

MOMENTUM = 0.9
VARIANCE_DECAY = 0.99
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Move the singular values close to 1, by five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix


class Optimizer:
    """Updates a network's parameters. `method` is ``adamw`` or ``muon``."""

    def __init__(self, network: torch.nn.Module, method: str, weight_decay: float) -> None:
        if method not in ("adamw", "muon"):
            raise ValueError(f"optimizer must be 'adamw' or 'muon', but is {method!r}.")
        self.parameters = list(network.parameters())
        self.uses_muon = [
            method == "muon" and parameter.ndim == 2 and name != "output.weight"
            for name, parameter in network.named_parameters()
        ]
        self.weight_decay = weight_decay
        self.means = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.variances = [torch.zeros_like(parameter) for parameter in self.parameters]

    @torch.no_grad()
    def apply_gradients(self, gradients: list[Tensor], learning_rate: Tensor, step: Tensor) -> None:
        """Clip `gradients` to unit norm, and take update number `step`, counted from 1."""
        factor = 1 / torch.nn.utils.get_total_norm(gradients).clamp(min=1)
        correction = (1 - VARIANCE_DECAY**step).sqrt() / (1 - MOMENTUM**step)
        retention = 1 - learning_rate * self.weight_decay
        for parameter, gradient, mean, variance, uses_muon in zip(
            self.parameters, gradients, self.means, self.variances, self.uses_muon
        ):
            gradient = gradient * factor
            mean.lerp_(gradient, 1 - MOMENTUM)
            if uses_muon:  # scaled to the typical size of an AdamW update
                update = orthogonalize_matrix(gradient.lerp(mean, MOMENTUM))
                update = update * (0.2 * max(parameter.shape) ** 0.5)
            else:
                variance.lerp_(gradient.square(), 1 - VARIANCE_DECAY)
                update = mean * correction / (variance.sqrt() + 1e-9)
            if parameter.ndim == 2:
                parameter.mul_(retention)
            parameter.addcmul_(update, learning_rate, value=-1)
