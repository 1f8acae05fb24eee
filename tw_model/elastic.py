"""Dynamic programming over coarse series: the global search that gradients cannot do."""

from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F


def _accumulate(
    series: Tensor, templates: Tensor, radius: int, tolls: Tensor, free_ends: bool
) -> Iterator[Tensor]:
    """For each template sample, the cost (advance, offset, ...) of the best way to each match.

    Both are (time, channel, ...) and broadcast. A match is at most `radius` samples off, and while
    the template advances one sample the series advances `a` of them, at the price `tolls[a]`.
    """
    width, fastest = 2 * radius + 1, len(tolls) - 1
    batch = torch.broadcast_shapes(series.shape[2:], templates.shape[2:])
    column = (-1, *[1] * len(batch))
    outside = F.pad(torch.zeros(len(series)), (radius, radius), value=0 if free_ends else torch.inf)
    series = series[torch.arange(-radius, len(series) + radius).clamp(0, len(series) - 1)]
    # A misfit counts for as long as it lasts in both series, so hurrying past a peak saves nothing.
    durations = (1 + torch.arange(len(tolls)).view(*column, 1)) / 2
    padded = torch.full((fastest + width, *batch), torch.inf)
    total = padded[fastest - 1 : -1]
    total[slice(None) if free_ends else radius] = 0
    for i, sample in enumerate(templates):
        ways = torch.stack([padded[fastest - a :][:width] for a in range(len(tolls))])
        if i == 0:
            ways[0] = ways[2:] = torch.inf
        misfit = (series[i : i + width] - sample).square_().mean(1)
        ways.addcmul_(durations, misfit + outside[i : i + width].view(column))
        ways += tolls.view(*column, 1)
        torch.amin(ways, 0, out=total)
        yield ways


def cheapest_paths(series: Tensor, templates: Tensor, stiffness: float, free_ends: bool) -> Tensor:
    """The sample of each of `series` (batch, channel, time) that matches each template sample."""
    n, _, length = series.shape
    # Two series can be twice as far apart as many are from their mean.
    radius = max(1, round((0.8 if n == 1 else 0.4) * length))
    tolls = stiffness * (torch.arange(6.0) - 1) ** 2
    series, templates = (values.permute(2, 1, 0).contiguous() for values in (series, templates))
    advances = []
    for ways in _accumulate(series, templates, radius, tolls, free_ends):
        total, advance = ways.min(0)
        advances.append(advance.to(torch.int8))
    offset = total.argmin(0) if free_ends else torch.full((n,), radius)
    path = []
    for i in reversed(range(length)):
        path.append(i + offset - radius)
        offset = offset + 1 - advances[i].gather(0, offset[None])[0]
    return torch.stack(path[::-1], 1).float()


def all_distances(series: Tensor) -> Tensor:
    """The elastic distance between every two of (batch, channel, time), within a 10% band."""
    frames = series.permute(2, 1, 0).contiguous()
    radius = max(1, round(0.1 * len(frames)))
    rows = []
    for some in frames.split(8, dim=2):
        steps = _accumulate(some[..., None], frames[:, :, None], radius, torch.zeros(3), False)
        rows.append(deque(steps, maxlen=1)[0][:, radius].amin(0))
    squares = torch.cat(rows)
    return (squares + squares.T).sqrt()
