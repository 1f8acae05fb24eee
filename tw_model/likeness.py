"""How much an aligned series looks like those that the model was trained on."""

import torch
from torch import Tensor, nn

from .filters import blur, slope
from .kernels import linear
from .registration.problem import class_means

POINTS = 80
# Variances shrink to the pooled one with the weight of this many series, and have a floor.
PRIOR_SERIES, LEAST_VARIANCE = 5, 0.01


class Likeness(nn.Module):
    """A Gaussian model, for each shape, of the size and sign of the slope over time."""

    slopes: Tensor
    nearby: Tensor
    means: Tensor
    variances: Tensor

    def __init__(self, n_channels: int, length: int, n_shapes: int) -> None:
        super().__init__()
        self.points = min(POINTS, length)
        eye = torch.eye(self.points)
        slopes = _pooling(length, self.points) @ slope(blur(eye, 0.5))
        self.register_buffer("slopes", slopes.T.contiguous(), persistent=False)
        self.register_buffer("nearby", blur(eye, 3).clamp(min=1e-6), persistent=False)
        self.register_buffer("means", torch.zeros(n_shapes, n_channels + 1, self.points))
        self.register_buffer("variances", torch.ones_like(self.means))

    def learn(self, aligned: Tensor, shapes: Tensor) -> None:
        """Fit the means and variances to aligned series that are normalised and have no gaps."""
        features, shapes = self._describe(aligned), shapes.unique(return_inverse=True)[1]
        self.means = class_means(features, shapes)
        squares, sizes = (features - self.means[shapes]).square(), shapes.bincount()[:, None, None]
        share = PRIOR_SERIES / (sizes + PRIOR_SERIES)
        self.variances = class_means(squares, shapes).lerp(squares.mean(), share) + LEAST_VARIANCE

    def forward(self, aligned: Tensor) -> Tensor:
        """Each series' mean squared z-score under the shape that suits it best."""
        features = self._describe(aligned).flatten(1)
        # Activity counts as much as all the channels' directions.
        weights = 1 / self.variances / self.means.shape[2] / 2
        weights[:, 1:] /= self.means.shape[1] - 1
        weights, means = weights.flatten(1), self.means.flatten(1)
        cross = features @ (-2 * weights * means).T + features.square_() @ weights.T
        return (cross + (weights * means.square()).sum(1)).amin(1)

    def _describe(self, aligned: Tensor) -> Tensor:
        change = linear(aligned, self.slopes)
        power = change.square().mean(1, keepdim=True)
        typical = power.mean(2, keepdim=True) + 1e-20
        activity = (power / typical).add_(1e-3).sqrt_().sqrt_()
        direction = change.mul_(linear(power, self.nearby.T).add_(0.01 * typical).rsqrt_())
        return torch.cat([activity, direction], 1)


def _pooling(length: int, points: int) -> Tensor:
    """(sample, point): each point is the mean of the samples that overlap its share of the time."""
    samples, starts = torch.arange(length)[:, None] * points, torch.arange(points) * length
    overlaps = ((samples + points > starts) & (samples < starts + length)).float()
    return overlaps / overlaps.sum(0)
