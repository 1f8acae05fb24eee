"""Elastic distances between every two of a few short series, for clustering them."""

import torch
from torch import Tensor
from torch.nn import functional as F


def all_distances(series: Tensor) -> Tensor:
    """The elastic distance of each pair in (batch, channel, time), within a 10% band."""
    frames = series.permute(2, 1, 0).contiguous()
    squares = torch.cat(
        [_cheapest(some[..., None], frames[:, :, None]) for some in frames.split(8, 2)]
    )
    return (squares + squares.T).sqrt()


def _cheapest(series: Tensor, templates: Tensor) -> Tensor:
    """The cost of the best match. Both are (time, channel, ...) and broadcast.

    While the template advances one sample, the series advances none, one or two.
    """
    length, radius = len(series), max(1, round(0.1 * len(series)))
    width = 2 * radius + 1
    outside = F.pad(torch.zeros(length), (radius, radius), value=torch.inf)[:, None, None]
    series = series[torch.arange(-radius, length + radius).clamp(0, length - 1)]
    padded = torch.full((width + 2, series.shape[2], templates.shape[3]), torch.inf)
    total = padded[1:-1]
    total[radius] = (series[radius] - templates[0]).square().mean(0)
    for i in range(1, length):
        misfit = (series[i : i + width] - templates[i]).square_().mean(1) + outside[i : i + width]
        # A misfit counts for as long as it lasts in both series, so skipping gains nothing.
        ways = [padded[2 - a :][:width].add(misfit, alpha=(1 + a) / 2) for a in range(3)]
        torch.minimum(ways[0].minimum(ways[1]), ways[2], out=total)
    return total[radius]
