"""The network's weights in coordinates that train well. Inference pays nothing for them."""

from itertools import chain

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from ..network.architecture import Architecture
from ..network.blocks import Network
from ..network.velocity import Flow
from ..warps import cosines

# The initial logit, from which slopes can grow about as far as they can shrink.
RESTING_LOGIT = -1.5
# At 0 the outputs act as slopes, whose errors accumulate; at 1 as displacements, which are rough.
ROUGHNESS = 0.25
# Inputs that vary less than this, in standard deviations of the series, are not amplified further.
MIN_SPREAD = 0.02


class Conditioned(nn.Module):
    """Trains `network` as if each block read standardised inputs and wrote smooth waves."""

    @torch.no_grad()
    def __init__(
        self,
        network: Network,
        examples: Tensor,
        templates: Tensor,
        reach: float,
        generator: torch.Generator,
    ) -> None:
        """Initialise so that an output of 1 moves knots by one input point, at most by `reach`."""
        super().__init__()
        self.network, shape = network, network.shape
        if network.embedding.mixing is not None:
            network.embedding.mixing.copy_(_initial_mixing(shape, templates))
        network.embedding.kernel.copy_(_initial_filters(shape, generator))
        layers = network.blocks, network.embedding.convolutions
        for name, weight in chain(*(layer.named_parameters() for layer in layers)):
            # Projections start at zero, and so the warp starts as the identity.
            drawn = weight.ndim == 2 and "project" not in name
            weight.normal_(generator=generator).mul_(drawn / weight.shape[-1] ** 0.5)
        self.coordinates = nn.ModuleList(
            _Coordinates(shape, level, index, min(reach, 1 / level.shape[2]))
            for index, level in enumerate(network.embedding(examples))
        )

    def _plain_weights(self) -> dict[str, Tensor]:
        return {
            f"blocks.{index}.{name}": weight
            for index, block in enumerate(self.network.blocks)
            for name, weight in self.coordinates[index](block.read, block.project).items()
        }

    def forward(self, series: Tensor) -> Flow:
        return functional_call(self.network, self._plain_weights(), series, tie_weights=False)

    @torch.no_grad()
    def bake(self) -> None:
        """End training: `network` alone now computes what `forward` did."""
        self.network.requires_grad_(False).load_state_dict(self._plain_weights(), strict=False)


class _Coordinates(nn.Module):
    """Folds one block's input scaling and output waves into its weights."""

    centre: Tensor
    gain: Tensor
    waves: Tensor
    rest: Tensor

    def __init__(self, shape: Architecture, level: Tensor, index: int, reach: float) -> None:
        super().__init__()
        centre = level.mean(0)
        power = (level - centre).square().mean((0, 2))
        if index < len(shape.pooling):
            # Limit the gain of a filter that starts out quiet, since training may change that.
            power += power.mean()
        gain = power.sqrt().clamp(min=MIN_SPREAD).reciprocal()[:, None].expand_as(centre)
        if index < len(shape.pooling):
            centre, gain = centre.T, gain.T
        self.register_buffer("centre", centre.flatten())
        self.register_buffer("gain", gain.flatten().clone())

        n_ends = 2 * shape.free_ends
        frequency = torch.arange(1.0, shape.cells)[:, None]
        waves = cosines(shape.cells - 1, shape.cells) * frequency**ROUGHNESS
        waves *= torch.pi / (frequency ** (ROUGHNESS - 1)).norm()
        self.register_buffer(
            "waves",
            reach * torch.block_diag(F.pad(waves.T, (1, 0)), torch.eye(n_ends)).contiguous(),
        )
        self.register_buffer("rest", F.pad(torch.full((shape.cells,), RESTING_LOGIT), (0, n_ends)))

    def forward(self, read: nn.Linear, project: nn.Linear) -> dict[str, Tensor]:
        scaled = read.weight * self.gain
        return {
            "read.weight": scaled,
            "read.bias": read.bias - scaled @ self.centre,
            "project.weight": self.waves @ project.weight,
            "project.bias": self.waves @ project.bias + self.rest,
        }


def _initial_mixing(shape: Architecture, templates: Tensor) -> Tensor:
    """The combinations of channels in which the templates change most over time."""
    curves = (templates - templates.mean(2, keepdim=True)).transpose(0, 1).flatten(1)
    return torch.linalg.eigh(curves @ curves.T).eigenvectors[:, -shape.mixes :].T


def _initial_filters(shape: Architecture, generator: torch.Generator) -> Tensor:
    """Smooth detectors of level, slope and curvature in both signs, over random mixes of channels.

    Random filters would respond more to where a narrow peak falls in the window than to the peak.
    """
    width, n_pairs = 2 * shape.stride, shape.filters // 2
    window = torch.hann_window(width + 2, periodic=False)[1:-1]
    waves = cosines(3, width) * window
    waves -= window * waves.sum(1, keepdim=True) / window.sum()
    waves = F.normalize(torch.cat([window[None], waves])) / width**0.5
    mixes = F.normalize(torch.randn(n_pairs, shape.mixes, generator=generator))
    filters = torch.einsum("ft,fc->tcf", waves.repeat(n_pairs, 1)[:n_pairs], mixes)
    return torch.cat(torch.cat([filters, -filters], 2).flatten(0, 1).chunk(2), 1)
