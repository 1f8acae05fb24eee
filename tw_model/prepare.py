"""From raw samples to what the network reads: one length, no units and no holes."""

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
    status = torch.where(spread == 0, CONSTANT if signal.shape[2] > 1 else ONE_SAMPLE, OK)
    if spread.isfinite().all():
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


def sample(signal: Tensor, lengths: Tensor, warp: Tensor, *, free_ends: bool = False) -> Tensor:
    """signal∘warp, where each series spans [0, 1] over its own length."""
    last = (lengths[:, None] - 1).clamp(min=0).to(signal.dtype)
    if not free_ends:
        return interpolate(signal, warp * last)
    inside = warp.clamp(0, 1)
    return interpolate(signal, inside * last).masked_fill((warp != inside)[:, None], torch.nan)


def resample(signal: Tensor, lengths: Tensor, length: int) -> Tensor:
    """Stretch each series evenly to `length` samples."""
    if signal.shape[2] >= length and (lengths == length).all():
        return signal[:, :, :length]
    return sample(signal, lengths, identity(length, signal))


def fill_gaps(signal: Tensor) -> Tensor:
    """Bridge inner gaps with straight lines, hold the ends level, and zero empty channels."""
    if signal.sum().isfinite():
        return signal
    length = signal.shape[2]
    time = torch.arange(length, dtype=signal.dtype, device=signal.device)
    # Zero where there is a sample and NaN elsewhere: arithmetic is far faster than masks.
    hole = signal * 0
    before = (time + hole).nan_to_num_(-1).cummax(2).values
    after = (time + hole).nan_to_num_(2 * length).flip(2).cummin(2).values.flip(2)
    weight = (time - before) / (after - before).clamp_(min=1)
    left = signal.gather(2, before.clamp(min=0).int())
    right = signal.gather(2, after.clamp(max=length - 1).int())
    left, right = left.where(before >= 0, right), right.where(after < length, left)
    return torch.lerp(left, right, weight).nan_to_num_(0)
