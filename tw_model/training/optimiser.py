"""Orthogonalised momentum (Muon) for the hidden layers, and Adam for the rest."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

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
        # Layers of one width are orthogonalised together.
        self.hidden: dict[int, list[int]] = {}
        self.others: list[int] = []
        for index, (name, weight) in enumerate(network.named_parameters()):
            is_hidden = name.endswith("weight") and "project" not in name
            (self.hidden.setdefault(len(weight), []) if is_hidden else self.others).append(index)
        self.register_buffer("momentum", torch.zeros(sum(self.sizes)))
        self.register_buffer("power", torch.zeros(sum(self.sizes[i] for i in self.others)))

    @torch.no_grad()
    def step(self, gradient: Tensor, count: Tensor, rate: Tensor) -> None:
        """Take the `count`-th step, at `rate` times the recipe's learning rates."""
        # Normalise the gradient, so that one outlying series cannot dominate the momentum.
        gradient = gradient.nan_to_num(0, 0, 0)
        self.momentum.lerp_(F.normalize(gradient, dim=0, out=gradient), 0.1)
        self._adam_step(gradient, count, rate * self.recipe.adam_rate)
        self._muon_step(gradient.lerp_(self.momentum, 0.9), rate * self.recipe.muon_rate)

    def _adam_step(self, gradient: Tensor, count: Tensor, rate: Tensor) -> None:
        gradient, momentum = (
            torch.cat([parts[i] for i in self.others])
            for parts in (gradient.split(self.sizes), self.momentum.split(self.sizes))
        )
        self.power.lerp_(gradient.square(), 0.01)
        updates = rate * momentum / ((self.power / (1 - 0.99**count)).sqrt() + 1e-8)
        weights = [self.weights[i] for i in self.others]
        for weight, update in zip(
            weights, updates.split([w.numel() for w in weights]), strict=True
        ):
            weight.sub_(update.view_as(weight))

    def _muon_step(self, direction: Tensor, rate: Tensor) -> None:
        parts = direction.split(self.sizes)
        for width, indices in self.hidden.items():
            matrices = [parts[i].view(width, -1) for i in indices]
            factors = rate * _orthogonalisers(torch.stack([m.mm(m.T) for m in matrices]))
            for index, factor, matrix in zip(indices, factors, matrices, strict=True):
                self.weights[index].addmm_(factor, matrix, alpha=-1)


def _orthogonalisers(grams: Tensor) -> Tensor:
    """For each M·Mᵀ, the factor F that brings all singular values of F·M close to one.

    This is Jordan's quintic Newton–Schulz iteration, kept to these small square matrices.
    """
    power = grams.diagonal(0, 1, 2).sum(1)[:, None, None] + 1e-24
    grams = grams / power
    factors = step = _quintic_step(grams)
    for _ in range(3):
        grams = step.bmm(grams).bmm(step)
        step = _quintic_step(grams)
        factors = step.bmm(factors)
    return factors * power.rsqrt()


def _quintic_step(grams: Tensor) -> Tensor:
    step = torch.baddbmm(grams, grams, grams, beta=-4.775, alpha=2.0315)
    step.diagonal(0, 1, 2).add_(3.4445)
    return step
