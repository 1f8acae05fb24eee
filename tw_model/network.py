"""The residual network: a convolutional embedding, then blocks that each add one velocity field."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .architecture import Architecture
from .embedding import Embedding
from .recipe import TUNE
from .warps import basis, compose, from_slopes, interpolate

# A block's slopes aⁱ lie in (0, MAX_SLOPE), so no weights can make it flat or vertical.
MAX_SLOPE = 40.0
# The share of the identity in every warp. It keeps neighbouring samples apart in float32.
MIN_SLOPE = 0.02


class Flow(NamedTuple):
    """What the blocks made of a batch."""

    warps: list[Tensor]
    """γ₁…γ_L at the knots."""
    slopes: list[Tensor]
    """Each block's a¹…aᴺ, as fractions of MAX_SLOPE."""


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
        return state, self.project(state)


class Network(nn.Module):
    """Maps standardised series (batch, channel, length) to their warps.

    Every block but the first looks at the series as warped so far, more finely than the last. It
    therefore predicts in template time, and its map composes on the inside: γ_l = γ_{l-1}∘φ_l.
    """

    knots: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = Embedding(shape)
        levels = self.embedding(torch.zeros(1, shape.n_channels, shape.length))
        self.blocks = nn.ModuleList(
            Block(shape, *level.shape[1:], *grid, TUNE.depth if index else TUNE.depth0)
            for index, (level, grid) in enumerate(zip(levels, self.embedding.grids, strict=True))
        )
        self.register_buffer("knots", torch.linspace(0, 1, shape.cells + 1), persistent=False)

    def forward(self, series: Tensor) -> Flow:
        flow = Flow([], [])
        state = warp = bend = ends = None
        for block, level in zip(self.blocks, self.embedding(series), strict=True):
            state, output = block(level, warp, state)
            if self.shape.free_ends:
                output, more = output.split(self.shape.cells, 1)[0], output[:, self.shape.cells :]
                ends = more if ends is None else ends.detach() + more
            slopes = output.sigmoid()
            step = from_slopes(slopes + 1 / MAX_SLOPE)
            # Each block learns to improve on the warp that it is given. Gradients through the
            # earlier warps would be mostly noise from narrow peaks, and swamp the coarse blocks'.
            bend = (
                step if bend is None else compose(bend.detach() if TUNE.detach > 1 else bend, step)
            )
            warp = torch.lerp(bend, self.knots, MIN_SLOPE)
            if ends is not None:
                shift, stretch = (0.5 * (2 * ends).tanh()).chunk(2, 1)
                warp = (warp - 0.5) * stretch.exp() + 0.5 + shift
            flow.warps.append(warp)
            flow.slopes.append(slopes)
        return flow
