"""The network's weights in coordinates that train well. Inference pays nothing for them."""

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional as F

from .architecture import Architecture
from .flow import Flow
from .network import Network
from .recipe import TUNE
from .warps import cosines

# Where the sigmoid rests: slopes can then grow about as far as they can shrink.
RESTING_LOGIT = -1.5


class Conditioned(nn.Module):
    """Trains `network` as if each block read standardised inputs and wrote smooth waves."""

    def __init__(self, network: Network, examples: Tensor, generator: torch.Generator) -> None:
        super().__init__()
        self.network, shape = network, network.shape
        self.requires_grad_(False)
        network.embedding.kernel.copy_(_initial_filters(shape, generator))
        for name, weight in network.blocks.named_parameters():
            # Projections start at zero, and so the warp starts as the identity.
            gain = (
                TUNE.init * (weight.ndim == 2 and "project" not in name) / weight.shape[-1] ** 0.5
            )
            weight.normal_(0, 1, generator=generator).mul_(gain)
        for index, level in enumerate(network.embedding(examples)):
            centre = level.mean(0)
            power = (level - centre).square().mean((0, 2))
            if index < len(shape.pooling):
                power = power + TUNE.embnorm * power.mean()
            gain = (TUNE.gain / power.sqrt().clamp(min=TUNE.min_spread))[:, None].expand_as(centre)
            if index == 0:
                centre, gain = centre.T, gain.T
            self.register_buffer(f"centre{index}", centre.flatten(), persistent=False)
            self.register_buffer(f"gain{index}", gain.flatten(), persistent=False)
            reach = min(TUNE.reach0, TUNE.reach / level.shape[2])
            self.register_buffer(f"waves{index}", _waves(shape, reach), persistent=False)
        rest = F.pad(torch.full((shape.cells,), RESTING_LOGIT), (0, 2 * shape.free_ends))
        self.register_buffer("rest", rest, persistent=False)
        self.requires_grad_(True)

    def plain_weights(self) -> dict[str, Tensor]:
        weights = {}
        for index, block in enumerate(self.network.blocks):
            centre, gain, waves = (
                self.get_buffer(f"{name}{index}") for name in ("centre", "gain", "waves")
            )
            read = block.read.weight * gain
            weights |= {
                f"blocks.{index}.read.weight": read,
                f"blocks.{index}.read.bias": torch.addmv(block.read.bias, read, centre, alpha=-1),
                f"blocks.{index}.project.weight": waves @ block.project.weight,
                f"blocks.{index}.project.bias": torch.addmv(self.rest, waves, block.project.bias),
            }
        return weights

    def forward(self, series: Tensor) -> Flow:
        return functional_call(self.network, self.plain_weights(), series, tie_weights=False)

    @torch.no_grad()
    def bake(self) -> None:
        """End training: `network` alone now computes what `forward` did."""
        self.network.requires_grad_(False).load_state_dict(self.plain_weights(), strict=False)


def _waves(shape: Architecture, reach: float) -> Tensor:
    """Cosines in the slopes that move knots by about `reach`; then the free ends' shift and stretch."""
    frequency = torch.arange(1.0, shape.cells)[:, None]
    waves = cosines(shape.cells - 1, shape.cells) * frequency**TUNE.alpha
    waves *= reach * torch.pi / (frequency ** (TUNE.alpha - 1)).norm()
    return torch.block_diag(F.pad(waves.T, (1, 0)), reach * torch.eye(2 * shape.free_ends))


def _initial_filters(shape: Architecture, generator: torch.Generator) -> Tensor:
    """Smooth detectors of level, slope and curvature in both signs, over random mixes of channels.

    Random filters would respond more to where a narrow peak falls in the window than to the peak.
    """
    width, n_pairs = 2 * shape.stride, shape.filters // 2
    window = torch.hann_window(width + 2, periodic=False)[1:-1]
    waves = cosines(3, width) * window
    waves -= window * waves.sum(1, keepdim=True) / window.sum()
    waves = F.normalize(torch.cat([window[None], waves])) / width**0.5 * TUNE.gabor
    mixes = F.normalize(torch.randn(n_pairs, shape.n_channels, generator=generator))
    filters = torch.einsum("ft,fc->tcf", waves.repeat(n_pairs, 1)[:n_pairs], mixes)
    return torch.cat(torch.cat([filters, -filters], 2).flatten(0, 1).chunk(2), 1)
