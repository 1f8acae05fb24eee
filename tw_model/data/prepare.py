"""From raw samples to what the network reads: one length, no units and no holes."""

import math

import torch
from torch import Tensor

from ..kernels import extremes, gather, interpolate
from ..warps import identity
from .units import Limits

STATUSES = ("ok", "constant", "one_sample", "all_missing", "infinite", "out_of_range")
OK, CONSTANT, ONE_SAMPLE, ALL_MISSING, INFINITE, OUT_OF_RANGE = range(len(STATUSES))

# Standard deviations at which the network's input is clipped, so that it cannot overflow.
CLIP = 100.0


def diagnose(signal: Tensor, limits: Limits | None = None) -> Tensor:
    """Each series' index into STATUSES."""
    low, high = extremes(signal)
    spread = (high - low).amax(1)
    status = torch.zeros_like(spread, dtype=torch.long)
    if limits:
        status.masked_fill_(limits.exceeded(low, high), OUT_OF_RANGE)
    least, most = spread.aminmax()
    if float(least) > 0 and math.isfinite(most):
        return status
    status[(high <= low).all(1)] = CONSTANT
    doubtful = (status == CONSTANT).nonzero()[:, 0]
    n_observed = (~signal[doubtful].isnan()).any(1).sum(1)
    status[doubtful[n_observed == 1]] = ONE_SAMPLE
    status[doubtful[n_observed == 0]] = ALL_MISSING
    status[((high == torch.inf) | (low == -torch.inf)).any(1)] = INFINITE
    return status


def spread(signal: Tensor) -> Tensor:
    """(series, channel): the mean distance from the mean. NaN where a channel never varies."""
    low, high = extremes(signal)
    deviation = (signal - signal.nanmean(2, keepdim=True)).abs_().nanmean(2)
    return deviation.where(high > low, torch.nan)


def channel_balance(spreads: Tensor) -> Tensor:
    """(channel, 1): each channel's median `spread`, relative to its series' largest."""
    shares = spreads / spreads.nan_to_num(0).amax(1, keepdim=True)
    return shares.nanmedian(0).values.nan_to_num(1)[:, None]


def sample(signal: Tensor, lengths: Tensor, warp: Tensor, *, free_ends: bool = False) -> Tensor:
    """signal∘warp, where each series spans [0, 1] over its own length."""
    warp = warp.type_as(signal)
    values = interpolate(signal, warp, lengths)
    if free_ends:
        values.masked_fill_(((warp < 0) | (warp > 1))[:, None], torch.nan)
    return values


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
    left = gather(signal, before.clamp(min=0))
    right = gather(signal, after.clamp(max=length - 1))
    left, right = left.where(before >= 0, right), right.where(after < length, left)
    return torch.lerp(left, right, weight).nan_to_num_(0)
