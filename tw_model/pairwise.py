"""Align one series to another. With only one pair to learn from, its warp is optimised directly."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from . import prepare
from .registration import Registration
from .series import Series, observed_lengths
from .warps import basis

MAX_CELLS = 128


def align_pair(f: ArrayLike, g: ArrayLike, *, free_ends: bool = False) -> np.ndarray:
    """gamma, on the samples of `f`, such that g∘gamma matches f.

    Each is (time,) or (channel, time), of any length and with any gaps. Where either has no shape
    to match, gamma is the identity.
    """
    values = Series.parse([f, g]).padded(slice(2)).astype(float)
    lengths = torch.from_numpy(observed_lengths(values))
    pair, length = torch.from_numpy(values), int(lengths[0])
    times = torch.linspace(0, 1, length)
    if prepare.diagnose(pair).any():
        return times.numpy()
    offset, scale = prepare.channel_units([values])
    pair = prepare.resample((pair - offset) / scale, lengths, length)
    target, moving = prepare.fill_gaps(pair.float()).chunk(2)
    cells = int(np.clip(length // 3, 2, MAX_CELLS))
    knots = Registration(moving, torch.tensor([0]), cells, free_ends).onto(target)
    return (knots @ basis(cells, times))[0].numpy()
