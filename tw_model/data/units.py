"""The size of each channel's values in training, and what lies far outside it."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# Ordinary series are those within this quantile, so a tenth may be outliers without moving a limit.
ORDINARY = 0.9
# How many times the ordinary range a value may lie beyond it, or a series be flatter than usual.
TOO_FAR, TOO_FLAT = 30, 100


class Limits(NamedTuple):
    """Bounds for each channel. A series beyond them holds a code like −9999, or other units."""

    lowest: Tensor
    highest: Tensor
    least_spread: Tensor

    @classmethod
    def none(cls, n_channels: int) -> Limits:
        unbounded = torch.full((n_channels,), torch.inf, dtype=torch.float64)
        return cls(-unbounded, unbounded, torch.zeros_like(unbounded))

    @classmethod
    def around(cls, low: Tensor, high: Tensor) -> Limits:
        """The limits around the lowest and highest values of some training series."""
        low, high = (values.double().where(low <= high, torch.nan) for values in (low, high))
        bottom = low.nanquantile(1 - ORDINARY, 0, interpolation="higher")
        top = high.nanquantile(ORDINARY, 0, interpolation="lower")
        # A channel that is usually constant does not show what its units are.
        margin = (TOO_FAR * (top - bottom)).where(top > bottom, torch.inf)
        spread = (high - low).nanquantile(1 - ORDINARY, 0, interpolation="higher").nan_to_num(0)
        return cls(bottom.nan_to_num(0) - margin, top.nan_to_num(0) + margin, spread / TOO_FLAT)

    def exceeded(self, low: Tensor, high: Tensor) -> Tensor:
        """Which series break the limits, given their lowest and highest values."""
        beyond = ((low < self.lowest) | (high > self.highest)).any(1)
        return beyond | (high - low <= self.least_spread).all(1)


def channel_units(signals: list[np.ndarray]) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation (channel, 1); 1 for one that never varies."""
    units = []
    for channel in range(signals[0].shape[1]):
        values = np.concatenate([signal[:, channel].ravel() for signal in signals], dtype=float)
        values = values[~np.isnan(values)]
        varies = values.size and values.min() < values.max()
        units.append((values.mean(), values.std()) if varies else (values[:1].sum(), 1.0))
    offset, scale = torch.tensor(units, dtype=torch.float64).T[:, :, None]
    return offset.clone(), scale.clone()
