"""Align one series to another. With only one pair to learn from, its warp is optimised directly."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from ..data import prepare
from ..data.series import Series
from ..device import full_precision
from ..kernels import normalise
from ..loops import observed_lengths
from ..recipe import Recipe
from ..warps import basis
from .problem import Problem
from .refinement import register

MAX_CELLS = 128


@full_precision()
def align_pair(f: ArrayLike, g: ArrayLike, *, free_ends: bool = False) -> np.ndarray:
    """Find the warp that aligns one series to another, whatever their heights.

    Args:
        f: The series to match: (time,) or (channel, time), with any gaps.
        g: The series to warp, of any length.
        free_ends: Let `g` also shift and stretch as a whole.

    Returns:
        gamma, on the samples of `f`, such that g∘gamma matches f. If either series is constant or
        missing, it is the identity.

    Examples:
        >>> import numpy as np
        >>> time = np.linspace(0, 1, 101)
        >>> f, g = (np.exp(-(((time - peak) / 0.05) ** 2)) for peak in (0.5, 0.6))
        >>> round(float(align_pair(f, 3 * g)[50]), 2)
        0.6
    """
    values = Series.parse([f, g]).padded(slice(2)).astype(float)
    lengths = torch.from_numpy(observed_lengths(values))
    pair, length = torch.from_numpy(values), int(lengths[0])
    times = torch.linspace(0, 1, length)
    if prepare.diagnose(pair).any():
        return times.numpy()
    gappy = prepare.resample(pair, lengths, length)
    balance = prepare.channel_balance(prepare.spread(pair))
    target, moving = normalise(prepare.fill_gaps(gappy), balance).chunk(2)
    observed = (~gappy[1:].isnan()).float()
    cells = int(np.clip(length // 3, 2, MAX_CELLS))
    problem = Problem(moving, observed, torch.tensor([0]), cells, free_ends, reference=target)
    return (register(problem, Recipe()) @ basis(cells, times))[0].numpy()
