"""Filters and simple statistics along the last axis of (batch, channel, time)."""

import torch
from torch import Tensor
from torch.nn import functional as F


def slope(values: Tensor) -> Tensor:
    """Central differences: the change per sample."""
    return torch.gradient(values, dim=-1)[0]


def blur(values: Tensor, width: float) -> Tensor:
    """Smooth with a discrete Gaussian whose standard deviation is `width` samples."""
    if width == 0:
        return values
    angles = torch.linspace(0, torch.pi, values.shape[-1] + 1, device=values.device)
    return _filter(values, (width**2 * (angles.cos() - 1)).exp())


def whiten(values: Tensor, noise: Tensor) -> Tensor:
    """Damp each channel's frequencies at which the batch `noise` has more than its mean power."""
    power = torch.view_as_real(_spectrum(noise)).square().mean(0).sum(-1)
    return _filter(values, (1 + power / (power.mean() + 1e-20)).rsqrt())


def noise_level(series: Tensor) -> Tensor:
    """(channel, 1): the standard deviation of the white noise in a batch."""
    # Second differences leave little but white noise, and their median ignores sharp peaks.
    roughness = F.pad(series, (1, 1), "replicate").diff(2).abs().transpose(0, 1).flatten(1)
    return roughness.median(1).values[:, None] / (0.6745 * 6**0.5)


def _filter(values: Tensor, gain: Tensor) -> Tensor:
    return torch.fft.irfft(_spectrum(values) * gain)[..., : values.shape[-1]]


def _spectrum(values: Tensor) -> Tensor:
    # Mirrored, so that the ends do not meet in a jump.
    return torch.fft.rfft(torch.cat([values, values.flip(-1)], -1))
