"""The residual network: a convolutional embedding, then blocks that each add one velocity field."""

import torch
from torch import Tensor, nn

from ..kernels import interpolate, linear
from ..warps import basis
from .architecture import Architecture
from .embedding import Embedding, LevelGrid
from .velocity import Field, Flow, advance


class ResidualBlock(nn.Module):
    """Looks at one level of the embedding, updates the hidden state, and projects it to a field."""

    locate: Tensor
    origin: Tensor

    def __init__(self, shape: Architecture, channels: int, points: int, grid: LevelGrid) -> None:
        super().__init__()
        self.cells, self.by_point = shape.cells, grid.by_point
        self.read = nn.Linear(channels * points, shape.width)
        self.mix = nn.Linear(shape.width, shape.width)
        self.project = nn.Linear(shape.width, shape.cells + 2 * shape.free_ends)
        # Maps a warp's knots to the positions at which this level is resampled.
        last, span = shape.length - 1, grid.step * max(1, points - 1)
        times = ((grid.first + grid.step * torch.arange(points)) / last).clamp(max=1)
        locate = basis(shape.cells, times).T.contiguous() * last / span
        self.register_buffer("locate", locate, persistent=False)
        self.register_buffer("origin", torch.full((points,), -grid.first / span), persistent=False)

    def forward(self, level: Tensor, so_far: tuple[Tensor, Tensor] | None) -> tuple[Tensor, Field]:
        """`so_far` is the warp and the hidden state after the block before."""
        if so_far is not None:
            # Detach the sampling positions: near narrow peaks their gradient is noise.
            level = interpolate(level, linear(so_far[0].detach(), self.locate, self.origin))
        inputs = (level.mT if self.by_point else level).flatten(1)
        state = linear(inputs, self.read.weight, self.read.bias, relu=True)
        if so_far is not None:
            state = state + so_far[1]
        state = state + linear(state, self.mix.weight, self.mix.bias, relu=True)
        output = linear(state, self.project.weight, self.project.bias)
        return state, Field.from_output(output, self.cells)


class Network(nn.Module):
    """Maps standardised series (batch, channel, length) to their warps.

    Every block but the first looks at the series as warped so far, more finely than the last. It
    therefore predicts in template time, and its step φ composes on the inside: γ_l = γ_{l-1}∘φ_l.
    """

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        # These first weights are always replaced, so drawing them must not move the user's seed.
        with torch.random.fork_rng(devices=[]):
            self.embedding = Embedding(shape)
            levels = self.embedding(torch.zeros(1, shape.n_channels, shape.length))
            self.blocks = nn.ModuleList(
                ResidualBlock(shape, level.shape[1], level.shape[2], grid)
                for level, grid in zip(levels, self.embedding.grids, strict=True)
            )

    def forward(self, series: Tensor) -> Flow:
        flow = Flow([], [])
        so_far = partial = None
        for block, level in zip(self.blocks, self.embedding(series), strict=True):
            state, field = block(level, so_far)
            partial = advance(partial, field)
            flow.fields.append(field)
            flow.warps.append(partial.warp())
            so_far = flow.warps[-1], state
        return flow
