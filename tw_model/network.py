"""The residual network: a convolutional embedding, then blocks that each add one velocity field."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .recipe import TUNE
from .warps import basis, compose, cosines, from_slopes, identity, interpolate

# A block's slopes aⁱ lie in (0, MAX_SLOPE), so no weights can make it flat or vertical.
MAX_SLOPE = 40.0
# The share of the identity in every warp. It keeps neighbouring samples apart in float32.
MIN_SLOPE = 0.02


@dataclass(frozen=True)
class Architecture:
    """The network's shape. It is saved with a model, so that later defaults cannot change it."""

    n_channels: int
    length: int
    free_ends: bool
    cells: int
    width: int
    filters: int
    stride: int
    """Samples between the embedding's outputs."""
    pooling: tuple[int, ...]
    """For each block that reads the embedding, how many of its outputs make one input."""
    signal_blocks: int
    """The blocks after those, which read the warped signal itself."""
    signal_pooling: int

    @classmethod
    def for_series(cls, n_channels: int, length: int, free_ends: bool) -> "Architecture":
        stride = TUNE.stride if length > 64 else 4 if length > 32 else 2
        coarsest = max(1, round(length / stride / (16 if length <= 256 else TUNE.positions)))
        pooling = [coarsest]
        while pooling[-1] > TUNE.finest:
            pooling.append(math.ceil(pooling[-1] / TUNE.ratio))
        return cls(
            n_channels,
            length,
            free_ends,
            cells=max(2, min(length // 3, TUNE.cells if length <= 1024 else 2 * TUNE.cells)),
            width=TUNE.width if length * n_channels < 256 else TUNE.wide,
            filters=TUNE.filters if n_channels == 1 else 2 * TUNE.filters,
            stride=stride,
            pooling=tuple(pooling),
            signal_blocks=TUNE.signal_blocks,
            signal_pooling=1 if length < 224 else 2,
        )


class Flow(NamedTuple):
    """What the blocks made of a batch."""

    warps: list[Tensor]
    """γ₁…γ_L at the knots."""
    slopes: list[Tensor]
    """Each block's a¹…aᴺ."""


class Block(nn.Module):
    """Reads its input, updates the hidden state, and projects that to one velocity field."""

    spectrum: Tensor

    def __init__(self, n_inputs: int, shape: Architecture, reach: float, depth: int) -> None:
        super().__init__()
        self.read = nn.Linear(n_inputs, shape.width)
        self.layers = nn.ModuleList(nn.Linear(shape.width, shape.width) for _ in range(depth))
        n_waves = shape.cells - 1
        self.project = nn.Linear(shape.width, n_waves + 2 * shape.free_ends)
        # The projection speaks in smooth waves scaled to the block's reach, which conditions
        # training far better than one output per cell.
        frequency = torch.arange(1, n_waves + 1)[:, None]
        waves = cosines(n_waves, shape.cells) * frequency**TUNE.alpha
        waves *= reach / (frequency ** (2 * TUNE.alpha - 2)).sum().sqrt() * torch.pi
        ends = reach * torch.eye(2 * shape.free_ends)
        self.register_buffer("spectrum", torch.block_diag(waves, ends), persistent=False)

    def forward(self, view: Tensor, state: Tensor | None) -> tuple[Tensor, Tensor]:
        seen = self.read(view.flatten(1))
        state = (
            seen.relu_()
            if state is None
            else state + seen.relu_()
            if TUNE.readrelu
            else state + seen
        )
        for layer in self.layers:
            state = state + layer(state).relu_()
        weight = self.spectrum.T @ self.project.weight
        return state, F.linear(state, weight, self.project.bias @ self.spectrum)


class Network(nn.Module):
    """Maps standardised series (batch, channel, length) to their warps.

    Every block but the first looks at the series as warped so far, more finely than the last. It
    therefore predicts in template time, and its map composes on the inside: γ_l = γ_{l-1}∘φ_l.
    """

    centre: Tensor
    gain: Tensor
    knots: Tensor

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        stride = shape.stride
        self.embed = nn.Conv1d(shape.n_channels, shape.filters, 2 * stride, stride, stride // 2)
        n_embedded = (shape.length - stride) // stride + 1
        self.n_signal = shape.length // shape.signal_pooling
        views = [(shape.filters, n_embedded // k) for k in shape.pooling]
        views += [(shape.n_channels, self.n_signal)] * shape.signal_blocks
        self.blocks = nn.ModuleList()
        for index, (channels, points) in enumerate(views):
            first = index == 0
            n_inputs = channels * points + first * TUNE.raw * shape.n_channels * self.n_signal
            reach = TUNE.reach0 if first else min(TUNE.reach0, TUNE.reach / points)
            self.blocks.append(Block(n_inputs, shape, reach, TUNE.depth0 if first else TUNE.depth))
            times = (torch.arange(points) + 0.5) / points
            self.register_buffer(
                f"view{index}", basis(shape.cells, times) * points, persistent=False
            )
        self.register_buffer("knots", torch.linspace(0, 1, shape.cells + 1), persistent=False)
        self.register_buffer("centre", torch.zeros(shape.n_channels, self.n_signal))
        self.register_buffer("gain", torch.ones(shape.n_channels, 1))

    def initialise(self, examples: Tensor, generator: torch.Generator) -> None:
        """Start at the identity warp, with inputs scaled to how much `examples` differ."""
        for name, parameter in self.named_parameters():
            if parameter.ndim == 1 or "project" in name:
                nn.init.zeros_(parameter)
            else:
                nn.init.normal_(
                    parameter, std=TUNE.init * parameter[0].numel() ** -0.5, generator=generator
                )
        pooled = _pool(examples, self.shape.signal_pooling)
        self.centre.copy_(pooled.mean(0))
        spread = (pooled - self.centre).square().mean((0, 2)).sqrt()
        self.gain.copy_(1 / spread.clamp(min=TUNE.min_spread)[:, None])

    def forward(self, series: Tensor) -> Flow:
        shape = self.shape
        embedded = self.embed(series).relu_()
        signal = _pool(series, shape.signal_pooling)
        levels = [_pool(embedded, k) for k in shape.pooling] + [signal] * shape.signal_blocks
        flow = Flow([], [])
        state = bend = ends = None
        for index, (block, level) in enumerate(zip(self.blocks, levels, strict=True)):
            view = level
            if index:
                position = flow.warps[-1] @ getattr(self, f"view{index}") - 0.5
                view = interpolate(level, position.clamp(0, level.shape[2] - 1))
            if level is signal:
                view = (view - self.centre) * self.gain
            if not index and TUNE.raw:
                view = torch.cat(
                    [view.flatten(1), ((signal - self.centre) * self.gain).flatten(1)], 1
                )
            state, output = block(view, state)
            slopes = MAX_SLOPE * (output[:, : shape.cells] - 1.5).sigmoid()
            step = from_slopes(1 + slopes)
            bend = step if bend is None else compose(bend, step)
            warp = torch.lerp(bend, self.knots, MIN_SLOPE)
            if shape.free_ends:
                ends = output[:, -2:] if ends is None else ends + output[:, -2:]
                shift, stretch = (0.5 * (2 * ends).tanh()).chunk(2, 1)
                warp = (warp - 0.5) * stretch.exp() + 0.5 + shift
            flow.warps.append(warp)
            flow.slopes.append(slopes)
        return flow


def _pool(values: Tensor, factor: int) -> Tensor:
    """Keep one sample in `factor`. Triangular windows record where a narrow peak lay between two."""
    if factor == 1:
        return values
    if factor == 2:
        even = values.shape[2] // 2 * 2
        return torch.lerp(values[:, :, 0:even:2], values[:, :, 1:even:2], 0.5)
    window = torch.bartlett_window(
        factor + factor // 2 * 2 + 2, False, dtype=values.dtype, device=values.device
    )[1:-1]
    kernel = (window / window.sum() * factor**TUNE.poolgain).expand(values.shape[1], 1, -1)
    return F.conv1d(values, kernel, stride=factor, padding=factor // 2, groups=values.shape[1])
