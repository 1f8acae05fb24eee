"""The class templates during training, and how series are warped and compared with them."""

import torch
from torch import Tensor, nn

from ..kernels import interpolate
from ..network.architecture import Architecture
from ..warps import basis
from .parallel import sum_over_workers


def class_totals(values: Tensor, weights: Tensor, classes: Tensor, n_classes: int) -> Tensor:
    """Weighted sums and total weights per class: (2, class, channel, time)."""
    members = (classes == torch.arange(n_classes, device=classes.device)[:, None]).to(values.dtype)
    totals = members @ torch.stack([values * weights, weights]).detach().flatten(2)
    return totals.unflatten(2, values.shape[1:])


class Templates(nn.Module):
    """One standardised template per class. Frozen ones are a reference that the user gave."""

    values: Tensor
    expansion: Tensor

    def __init__(self, shape: Architecture, values: Tensor, *, frozen: bool) -> None:
        super().__init__()
        self.free_ends, self.frozen = shape.free_ends, frozen
        self.register_buffer("values", values.clone(memory_format=torch.contiguous_format))
        expansion = basis(shape.cells, torch.linspace(0, 1, shape.length))
        self.register_buffer("expansion", expansion, persistent=False)

    def warp(self, series: Tensor, observed: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
        """The aligned series, and how far each of its samples is a real one."""
        warp = knots @ self.expansion
        weight = interpolate(observed, warp.detach())
        if self.free_ends:
            weight *= ((warp >= 0) & (warp <= 1))[:, None]
        return interpolate(series, warp), weight

    def distances(self, aligned: Tensor, weight: Tensor) -> Tensor:
        """Mean squared differences (series, class)."""
        # Centred first, or the expanded square cancels when templates are nearly alike.
        centre = self.values.mean(0)
        series, templates = (aligned - centre).flatten(1), (self.values - centre).flatten(1)
        weight = weight.flatten(1)
        weighted = weight * series
        total = (weighted * series).sum(1, keepdim=True) - 2 * weighted @ templates.T
        total = total + weight @ templates.square().T
        return total.clamp(min=0) / weight.sum(1, keepdim=True).clamp(min=1)

    @torch.no_grad()
    def assign(self, aligned: Tensor, weight: Tensor, classes: Tensor) -> Tensor:
        """`classes`, with each unlabelled series put in that of its nearest template."""
        if len(self.values) == 1:
            return torch.zeros_like(classes)
        return classes.where(classes >= 0, self.distances(aligned, weight).argmin(1))

    def batch_totals(self, aligned: Tensor, weight: Tensor, classes: Tensor) -> Tensor:
        """`class_totals` of the global batch. Each worker's own would optimise another loss."""
        return sum_over_workers(class_totals(aligned, weight, classes, len(self.values)))
