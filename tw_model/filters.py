"""Linear filters along the last axis of (batch, channel, time)."""

import torch
from torch import Tensor
from torch.nn import functional as F


def derivative(values: Tensor) -> Tensor:
    """With time running from 0 to 1."""
    return torch.gradient(values, dim=-1)[0] * (values.shape[-1] - 1)


def blur(values: Tensor, width: float) -> Tensor:
    """Smooth over about `width` samples; a width of one changes nothing."""
    radius = round(width) - 1
    if radius < 1:
        return values
    window = torch.bartlett_window(2 * radius + 3, periodic=False)[1:-1]
    padded = F.pad(values, (radius, radius), "replicate").flatten(0, 1)[:, None]
    return F.conv1d(padded, (window / window.sum())[None, None]).view_as(values)


def whiten(values: Tensor, noise: Tensor) -> Tensor:
    """Damp each channel's frequencies at which the batch `noise` has more than its mean power."""
    power = _spectrum(noise).abs().square().mean(0)
    gain = (1 + power / (power.mean() + 1e-20)).rsqrt()
    return torch.fft.irfft(_spectrum(values) * gain)[..., : values.shape[-1]]


def _spectrum(values: Tensor) -> Tensor:
    # Mirrored, so that the ends do not meet in a jump.
    return torch.fft.rfft(torch.cat([values, values.flip(-1)], -1))
