"""Orthogonalised momentum (Muon) for the hidden layers, and Adam for the rest."""

import torch
from torch import Tensor, nn

from ..recipe import Optimisation


class Optimiser(nn.Module):
    """Unlike torch's Muon it works in float32, which CPUs are fast at, and on one flat gradient.

    All state is in buffers and nothing waits for the device, so a step can be a CUDA graph.
    """

    momentum: Tensor
    power: Tensor

    def __init__(self, network: nn.Module, recipe: Optimisation) -> None:
        super().__init__()
        self.recipe = recipe
        self.weights = list(network.parameters())
        self.sizes = [weight.numel() for weight in self.weights]
        self.hidden: dict[torch.Size, list[int]] = {}
        for index, (name, weight) in enumerate(network.named_parameters()):
            if name.endswith("weight") and "project" not in name:
                self.hidden.setdefault(weight.shape, []).append(index)
        self.register_buffer("momentum", torch.zeros(sum(self.sizes)))
        self.register_buffer("power", torch.zeros(sum(self.sizes)))

    @torch.no_grad()
    def step(self, gradient: Tensor, count: Tensor, rate: Tensor) -> None:
        """Take the `count`-th step, at `rate` times the recipe's learning rates."""
        # Normalise the gradient, so that one outlying series cannot dominate the momentum.
        gradient = nn.functional.normalize(gradient.nan_to_num(0, 0, 0), dim=0)
        self.momentum.lerp_(gradient, 0.1)
        self.power.lerp_(gradient.square(), 0.01)
        adam = self.momentum / ((self.power / (1 - 0.99**count)).sqrt() + 1e-8)
        updates = list((adam * (rate * self.recipe.adam_rate)).split(self.sizes))
        directions = gradient.lerp(self.momentum, 0.9).split(self.sizes)
        for shape, indices in self.hidden.items():
            matrices = _orthogonalise(torch.stack([directions[i].view(shape) for i in indices]))
            for index, update in zip(
                indices, matrices * (rate * self.recipe.muon_rate), strict=True
            ):
                updates[index] = update
        for weight, update in zip(self.weights, updates, strict=True):
            weight.sub_(update.view_as(weight))


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push all singular values towards one, with Jordan's quintic Newton–Schulz iteration."""
    matrices = nn.functional.normalize(matrices.flatten(1)).view_as(matrices)
    for _ in range(4):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices
