"""The convolutional embedding, at each of the resolutions that the blocks read."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..kernels import convolve
from .architecture import Architecture

# Compressed responses grow linearly up to about this, and then as their root.
KNEE = 0.01


class LevelGrid(NamedTuple):
    """Where a level's points lie, in samples of the series."""

    first: float
    step: int
    by_point: bool
    """Whether the level lies in memory point by point, and so is read in that order."""


class Embedding(nn.Module):
    """One level (batch, channel, point) per block: first features, then the signal itself.

    Features keep a narrow peak visible at coarse resolution, and the raw signal locates it exactly.
    """

    skip: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        stride = shape.stride
        mixing = nn.Parameter(torch.zeros(shape.mixes, shape.n_channels))
        self.mixing = mixing if shape.mixes < shape.n_channels else None
        self.kernel = nn.Parameter(torch.zeros(stride * shape.mixes, 2 * shape.filters))
        self.bias = nn.Parameter(torch.zeros(shape.filters))
        self.convolutions = nn.ModuleList(
            nn.Linear(3 * shape.filters, shape.filters) for _ in shape.dilations
        )
        # As one more tap, the skip connection costs nothing.
        skip = F.pad(torch.eye(shape.filters)[:, None], (0, 0, 1, 1))[:, None]
        self.register_buffer("skip", skip, persistent=False)
        self.factors = set(shape.pooling) - {1}
        for factor in self.factors:
            self.register_buffer(
                f"pool{factor}", _triangle(factor, shape.filters), persistent=False
            )
        self.grids = [
            LevelGrid((k + (k > 1) / 2) * stride - 0.5, k * stride, True) for k in shape.pooling
        ]
        self.grids += [LevelGrid((2**h - 1) / 2, 2**h, False) for h in shape.halvings]

    def forward(self, series: Tensor) -> list[Tensor]:
        shape = self.shape
        if self.mixing is not None:
            series = self.mixing.expand(len(series), -1, -1).bmm(series)
        responses = _strided(series, self.kernel, self.bias)
        if shape.compressed:
            responses = (responses + KNEE).sqrt_()
        for layer, dilation in zip(self.convolutions, shape.dilations, strict=True):
            weight, bias = layer.parameters()
            taps = weight.view_as(self.skip) + self.skip
            responses = convolve(responses[:, None], taps, bias, dilation, dilation)
        features = {1: responses}
        for factor in self.factors:
            features[factor] = _strided(
                responses.flatten(1)[:, None], getattr(self, f"pool{factor}")
            )
        halved = [series]
        for _ in range(max(shape.halvings, default=0)):
            finer = halved[-1]
            halved.append(finer[:, :, :-1:2].lerp(finer[:, :, 1::2], 0.5))
        return [features[k].mT for k in shape.pooling] + [halved[h] for h in shape.halvings]


def _strided(values: Tensor, kernel: Tensor, bias: Tensor | None = None) -> Tensor:
    """Convolve the rows of (batch, row, sample) with windows two strides wide, then apply a ReLU.

    The kernel is (stride·row, 2·filter): the early halves of the windows, then the late ones.
    """
    batch, rows, length = values.shape
    stride = len(kernel) // rows
    if short := -length % stride:
        values = F.pad(values, (0, short))
    taps = kernel.view(stride, rows, 2, -1).permute(3, 1, 2, 0)
    return convolve(values.reshape(batch, rows, -1, stride), taps, bias)


def _triangle(stride: int, channels: int) -> Tensor:
    """A pooling kernel that records where between two outputs a narrow peak lay."""
    rising = (torch.arange(stride) + 0.5) / stride**2
    return torch.kron(torch.stack([rising, rising.flip(0)], 1), torch.eye(channels))
