"""The residual network: a convolutional embedding, then blocks that each add one velocity field."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .architecture import Architecture
from .embedding import Embedding
from .recipe import TUNE
from .flow import Field, Flow, advance
from .warps import basis, interpolate


class Block(nn.Module):
    """Looks at one level of the embedding, updates the hidden state, and projects it to a field."""

    locate: Tensor

    def __init__(
        self, shape: Architecture, channels: int, points: int, first: float, step: int, depth: int
    ) -> None:
        """The level has `points` values per channel, at samples `first`, `first + step`, ..."""
        super().__init__()
        self.read = nn.Linear(channels * points, shape.width)
        self.layers = nn.ModuleList(nn.Linear(shape.width, shape.width) for _ in range(depth))
        self.project = nn.Linear(shape.width, shape.cells + 2 * shape.free_ends)
        last = shape.length - 1
        times = ((first + step * torch.arange(points)) / last).clamp(max=1)
        span = step * (points - 1)
        self.register_buffer("locate", basis(shape.cells, times) * last / span, persistent=False)
        self.cells = shape.cells
        self.origin = first / span

    def forward(
        self, level: Tensor, warp: Tensor | None, state: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if warp is None:
            state = self.read(level.mT.flatten(1)).relu_()
        else:
            times = (warp.detach() @ self.locate).sub_(self.origin)
            seen = self.read(interpolate(level, times).flatten(1))
            state = state + (seen.relu_() if TUNE.readrelu else seen)
        for layer in self.layers:
            state = state + layer(state).relu_()
        return state, Field.from_output(self.project(state), self.cells)


class Network(nn.Module):
    """Maps standardised series (batch, channel, length) to their warps.

    Every block but the first looks at the series as warped so far, more finely than the last. It
    therefore predicts in template time, and its map composes on the inside: γ_l = γ_{l-1}∘φ_l.
    """

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = Embedding(shape)
        levels = self.embedding(torch.zeros(1, shape.n_channels, shape.length))
        self.blocks = nn.ModuleList(
            Block(shape, *level.shape[1:], *grid, TUNE.depth if index else TUNE.depth0)
            for index, (level, grid) in enumerate(zip(levels, self.embedding.grids, strict=True))
        )

    def forward(self, series: Tensor) -> Flow:
        flow = Flow([], [])
        state = warp = so_far = None
        for block, level in zip(self.blocks, self.embedding(series), strict=True):
            state, field = block(level, warp, state)
            so_far = advance(so_far, field)
            warp = so_far.warp()
            flow.fields.append(field)
            flow.warps.append(warp)
        return flow
