"""What the search compares: descriptions of a series that differ little between subjects."""

import torch
from torch import Tensor
from torch.nn import functional as F

from ..filters import blur, noise_level, slope
from ..recipe import Search


def describe(
    series: Tensor, observed: Tensor, points: int, recipe: Search
) -> tuple[Tensor, Tensor]:
    """Features (series, feature, point) of normalised series, and how much each value counts.

    Activity says where something happens, whatever its sign. Direction and square-root slope say
    which way it goes, so that small waves count beside tall ones. The signal's envelopes are the
    best evidence where all series share one shape, and keep peaks that are narrower than a point.
    """
    _, n_channels, length = series.shape
    width = recipe.slope_width * length / points
    change = slope(blur(series, width))
    power = change.square().mean(1, keepdim=True)
    typical = power.mean(2, keepdim=True)
    impulse = F.one_hot(torch.tensor(length // 2), length).float()
    noise = noise_level(series).square().mean() * slope(blur(impulse, width)).square().sum()
    floor = recipe.noise_margin * noise + 1e-6 * typical + 1e-20

    activity = _unit_mean((blur(power, width / 2).clamp(min=0) + floor) ** 0.25)
    activity /= blur(activity, 10 * width) + 0.2
    direction = change / (blur(power, 4 * width).clamp(min=0) + floor + 0.01 * typical).sqrt()
    root_slope = _unit_mean(change / (power + floor) ** 0.25)
    fine, reach = blur(series, width / 10), int(recipe.envelope_reach * length / points)
    upper, lower = (sign * F.max_pool1d(sign * fine, 2 * reach + 1, 1, reach) for sign in (1, -1))

    parts = activity, direction, root_slope, upper, lower
    values = torch.cat([part / (part.std() + 1e-20) for part in parts], 1)
    for_activity, for_slopes, for_envelopes = recipe.evidence
    each = observed * n_channels**-recipe.channel_overlap
    shared = for_activity * observed.mean(1, keepdim=True)
    weights = torch.cat([shared, *[for_slopes * each] * 2, *[for_envelopes * each] * 2], 1)
    values, weights = (
        F.interpolate(part, points, mode="linear", align_corners=True) for part in (values, weights)
    )
    return values, weights


def _unit_mean(values: Tensor) -> Tensor:
    return values / (values.abs().mean((1, 2), keepdim=True) + 1e-20)
