"""Dynamic programming over coarse series: the global search that gradients cannot do."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

# How far a series may advance while the template advances one sample.
ADVANCES = (1, 0, 2, 3)


def _accumulate(
    series: Tensor, templates: Tensor, radius: int, stiffness: float, free_ends: bool
) -> Iterator[Tensor]:
    """For each template sample, the cost (advance, offset, ...) of arriving by each advance.

    Both are (time, channel, ...) and broadcast; a match may be up to `radius` samples off.
    """
    width, batch = 2 * radius + 1, torch.broadcast_shapes(series.shape[2:], templates.shape[2:])
    inside = torch.arange(-radius, len(series) + radius).clamp(0, len(series) - 1)
    series = series[inside]
    barred = F.pad(
        series.new_zeros(len(templates)), (radius, radius), value=0 if free_ends else torch.inf
    )
    barred = barred.view(-1, *[1] * len(batch))
    total = series.new_full((width + 3, *batch), torch.inf)
    total[slice(2, -1) if free_ends else 2 + radius] = 0
    for i, sample in enumerate(templates):
        ways = torch.stack(
            [
                total[3 - a : 3 - a + width] + stiffness * (a - 1) ** 2
                for a in ADVANCES[: 4 if i else 1]
            ]
        )
        ways += (series[i : i + width] - sample).square_().mean(1) + barred[i : i + width]
        total[2:-1] = ways.amin(0)
        yield ways


def cheapest_paths(series: Tensor, templates: Tensor, stiffness: float, free_ends: bool) -> Tensor:
    """For each pair of (batch, channel, time), the sample of `series` that each template sample matches."""
    n, _, length = series.shape
    radius = max(1, round(0.4 * length))
    choices = []
    for ways in _accumulate(
        series.permute(2, 1, 0), templates.permute(2, 1, 0), radius, stiffness, free_ends
    ):
        total, choice = ways.min(0)
        choices.append(choice.byte())
    offset = total.argmin(0) if free_ends else torch.full((n,), radius)
    advances, everyone, path = torch.tensor(ADVANCES), torch.arange(n), []
    for i in reversed(range(length)):
        path.append(i + offset - radius)
        offset = offset + 1 - advances[choices[i][offset, everyone].long()]
    return torch.stack(path[::-1], 1).float()


def all_distances(series: Tensor, band: float = 0.1) -> Tensor:
    """The elastic distance between every two of (batch, channel, time)."""
    frames = series.permute(2, 1, 0).contiguous()
    radius = max(1, round(band * len(frames)))
    rows = []
    for some in frames.split(8, dim=2):
        for ways in _accumulate(some[..., None], frames[:, :, None], radius, 0, False):
            last = ways
        rows.append(last[:, radius].amin(0))
    squares = torch.cat(rows)
    return (squares + squares.T).sqrt()
