"""The convolutional embedding, at each of the resolutions that the blocks read."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .architecture import Architecture

# Compressed responses grow linearly up to about this, and then as their root.
KNEE = 0.01


class Grid(NamedTuple):
    """Where a level's points lie, in samples of the series."""

    first: float
    step: int


class Embedding(nn.Module):
    """One level (batch, channel, point) per block: first features, then the signal itself.

    Features survive coarse sampling however narrow a peak is; the signal places it exactly.
    """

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
        self.factors = set(shape.pooling) - {1}
        for factor in self.factors:
            self.register_buffer(
                f"pool{factor}", _triangle(factor, shape.filters), persistent=False
            )
        self.grids = [Grid((k + (k > 1) / 2) * stride - 0.5, k * stride) for k in shape.pooling]
        self.grids += [Grid((2**h - 1) / 2, 2**h) for h in shape.halvings]

    def forward(self, series: Tensor) -> list[Tensor]:
        shape = self.shape
        if self.mixing is not None:
            series = self.mixing.expand(len(series), -1, -1).bmm(series)
        convolved = _convolve(series.mT, self.kernel)
        # Adding along flat rows is several times faster than broadcasting over so few filters.
        bias = self.bias.repeat(convolved.shape[1])
        responses = convolved.flatten(1).add_(bias).relu_().view_as(convolved)
        if shape.compressed:
            responses = (responses + KNEE).sqrt() - KNEE**0.5
        for convolution, dilation in zip(self.convolutions, shape.dilations, strict=True):
            responses = responses + convolution(_neighbours(responses, dilation)).relu_()
        features = {1: responses}
        for factor in self.factors:
            features[factor] = _convolve(features[1], getattr(self, f"pool{factor}"))
        halved = [series]
        for _ in range(max(shape.halvings, default=0)):
            finer = halved[-1]
            halved.append(finer[:, :, :-1:2].lerp(finer[:, :, 1::2], 0.5))
        return [features[k].mT for k in shape.pooling] + [halved[h] for h in shape.halvings]


def _convolve(values: Tensor, kernel: Tensor) -> Tensor:
    """Convolve (batch, time, channel) with windows two strides wide.

    The kernel is (stride·channel, 2·filter): the early halves of the windows, then the late ones.
    One matrix product takes a quarter of conv1d's time for so few channels.
    """
    batch, length, channels = values.shape
    flat = values.reshape(batch, -1)
    if short := -length * channels % len(kernel):
        flat = F.pad(flat, (0, short))
    early, late = (flat.view(batch, -1, len(kernel)) @ kernel).chunk(2, 2)
    return early[:, :-1] + late[:, 1:]


def _neighbours(values: Tensor, distance: int) -> Tensor:
    """Each point of (batch, time, channel) with those `distance` before and after it."""
    padded = F.pad(values, (0, 0, distance, distance))
    return torch.cat([padded[:, : -2 * distance], values, padded[:, 2 * distance :]], 2)


def _triangle(stride: int, channels: int) -> Tensor:
    """A pooling kernel that records where between two outputs a narrow peak lay."""
    rising = (torch.arange(stride) + 0.5) / stride**2
    return torch.kron(torch.stack([rising, rising.flip(0)], 1), torch.eye(channels))
