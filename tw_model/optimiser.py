"""Orthogonalised momentum (Muon) for weight matrices, and Adam for the rest."""

import torch
from torch import Tensor, nn

from .recipe import TUNE


class Optimiser(nn.Module):
    """All state is in buffers and nothing reads the device, so a step can be a CUDA graph."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.t = TUNE.__class__(**vars(TUNE))
        self.weights = list(network.parameters())
        self.matrix = [
            w.ndim == 2 and "project" not in name and "kernel" not in name
            for name, w in network.named_parameters()
        ]
        self.sizes = [weight.numel() for weight in self.weights]
        self.register_buffer("momentum", torch.zeros(sum(self.sizes)))
        self.register_buffer("power", torch.zeros(sum(self.sizes)))
        self.register_buffer("count", torch.zeros(()))

    @torch.no_grad()
    def step(self, gradient: Tensor, rate: Tensor) -> None:
        t = self.t
        gradient = gradient.nan_to_num(0, 0, 0)
        gradient = gradient / gradient.norm().clamp(min=1e-12)
        self.count += 1
        self.momentum.lerp_(gradient, 0.1)
        self.power.lerp_(gradient.square(), 0.01)
        adam = self.momentum / ((self.power / (1 - 0.99**self.count)).sqrt() + 1e-8)
        updates = [
            u.view_as(w)
            for u, w in zip((adam * (rate * t.lr)).split(self.sizes), self.weights, strict=True)
        ]
        if t.muon:
            directions = torch.lerp(gradient, self.momentum, 0.9).split(self.sizes)
            groups: dict = {}
            for i, weight in enumerate(self.weights):
                if self.matrix[i]:
                    groups.setdefault(weight.shape, []).append(i)
            for shape, members in groups.items():
                stack = _orthogonalise(
                    torch.stack([directions[i].view(shape) for i in members])
                ) * (rate * t.muon)
                for i, update in zip(members, stack, strict=True):
                    updates[i] = update
        torch._foreach_mul_(self.weights, 1 - rate * t.lr * t.decay)
        torch._foreach_sub_(self.weights, updates)


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push all singular values towards one by a Newton–Schulz iteration."""
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(4):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=3.4445)
    return matrices
