"""From raw samples to what the network reads: one length, no units and no holes."""

import math

import numpy as np
import torch
from torch import Tensor

from .warps import identity, interpolate

STATUSES = ("ok", "constant", "one_sample", "all_missing", "infinite")
OK, CONSTANT, ONE_SAMPLE, ALL_MISSING, INFINITE = range(len(STATUSES))

# Standard deviations at which the network's input is clipped, so that it cannot overflow.
CLIP = 100.0


def diagnose(signal: Tensor) -> Tensor:
    """Each series' index into STATUSES."""
    spread = (signal.amax(2) - signal.amin(2)).amax(1)
    status = torch.zeros_like(spread, dtype=torch.long)
    least, most = spread.aminmax()
    if float(least) > 0 and math.isfinite(most):
        return status
    high = signal.nan_to_num(-torch.inf, torch.inf, -torch.inf).amax(2)
    low = signal.nan_to_num(torch.inf, torch.inf, -torch.inf).amin(2)
    status[(high <= low).all(1)] = CONSTANT
    doubtful = status.nonzero()[:, 0]
    n_observed = (~signal[doubtful].isnan()).any(1).sum(1)
    status[doubtful[n_observed == 1]] = ONE_SAMPLE
    status[doubtful[n_observed == 0]] = ALL_MISSING
    status[((high == torch.inf) | (low == -torch.inf)).any(1)] = INFINITE
    return status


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


def sample(signal: Tensor, lengths: Tensor, warp: Tensor, *, free_ends: bool = False) -> Tensor:
    """signal∘warp, where each series spans [0, 1] over its own length."""
    warp = warp.type_as(signal)
    inside = warp.clamp(0, 1) if free_ends else warp
    if int(lengths.min()) == signal.shape[2] and math.isfinite(signal.sum()):
        values = interpolate(signal, inside.expand(len(signal), -1))
    else:
        # A whole position must read one sample alone, or NaN would spread from its neighbour.
        position = (inside * (lengths[:, None] - 1).clamp(min=0))[:, None]
        below, above = _gather(signal, position), _gather(signal, position.ceil())
        values = below.lerp_(above, position.frac_())
    return values.masked_fill_((warp != inside)[:, None], torch.nan) if free_ends else values


def _gather(signal: Tensor, position: Tensor) -> Tensor:
    # Two casts, because CPUs vectorise these and not the direct one.
    return signal.gather(2, position.int().long().expand(-1, signal.shape[1], -1))


def resample(signal: Tensor, lengths: Tensor, length: int) -> Tensor:
    """Stretch each series evenly to `length` samples."""
    if int(lengths.min()) == signal.shape[2] == length:
        return signal
    return sample(signal, lengths, identity(length, signal))


def fill_gaps(signal: Tensor) -> Tensor:
    """Bridge inner gaps with straight lines, hold the ends level, and zero empty channels."""
    if math.isfinite(signal.sum()):
        return signal
    length = signal.shape[2]
    time = torch.arange(length, dtype=signal.dtype, device=signal.device)
    # Zero where there is a sample and NaN elsewhere: arithmetic is far faster than masks.
    hole = signal * 0
    before = (time + hole).nan_to_num_(-1).cummax(2).values
    after = (time + hole).nan_to_num_(2 * length).flip(2).cummin(2).values.flip(2)
    weight = (time - before) / (after - before).clamp_(min=1)
    left = _gather(signal, before.clamp(min=0))
    right = _gather(signal, after.clamp(max=length - 1))
    left, right = left.where(before >= 0, right), right.where(after < length, left)
    return torch.lerp(left, right, weight).nan_to_num_(0)
