"""Use warps on their own, without the model that made them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from .data import prepare
from .data.batching import map_batches
from .data.series import Series
from .device import CPU
from .loops import observed_lengths
from .warps import identity, invert


def apply_warps(X: Any, warps: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
    """Put other signals of the same recordings on the template's time axis.

    Args:
        X: The signals, in any layout that the model takes and at any sampling rate.
        warps: (series, T), as `ResNetTW.warps` gives them.
        lengths: The samples that each series spans. Default: up to its last observed one.

    Returns:
        X[i]∘warps[i], which is NaN where a warp leaves [0, 1].

    Examples:
        >>> apply_warps([[0.0, 10.0, 20.0]], [[0, 0.25, 1]])
        array([[ 0.,  5., 20.]])
    """
    series, gamma = Series.parse(X), np.asarray(warps)
    if gamma.ndim != 2 or len(gamma) != len(series):
        raise ValueError(
            f"{len(series)} series need warps of shape ({len(series)}, T), not {gamma.shape}."
        )

    def inputs(signal: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        spans = observed_lengths(signal) if lengths is None else np.asarray(lengths)[rows]
        return spans, gamma[rows]

    (warped,) = map_batches(
        lambda *batch: [prepare.sample(*batch, free_ends=True)], series, inputs, gamma.shape[1], CPU
    )
    return warped if series.has_channel_axis else warped[:, 0]


def invert_warps(warps: ArrayLike, length: int | None = None) -> np.ndarray:
    """Find where in the template each moment of each series lies.

    Args:
        warps: Strictly increasing warps (..., T).
        length: The number of evenly spaced moments. Default: T.

    Returns:
        The inverse warps (..., length), as fractions of the template.

    Examples:
        >>> invert_warps([0, 0.25, 1], length=5).round(2)
        array([0.  , 0.5 , 0.67, 0.83, 1.  ])
    """
    gamma = torch.tensor(np.asarray(warps), dtype=torch.float64)
    rows = gamma.flatten(end_dim=-2) if gamma.ndim > 1 else gamma[None]
    if not (rows.diff() > 0).all():
        raise ValueError("Only strictly increasing warps can be inverted.")
    times = identity(length or rows.shape[1], rows).expand(len(rows), -1)
    return invert(rows, times).view(*gamma.shape[:-1], -1).numpy()
