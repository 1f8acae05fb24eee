"""Use warps on their own, without the model that made them."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from .data import prepare
from .data.batching import map_batches
from .data.series import Series, observed_lengths
from .device import CPU
from .warps import identity, invert


def apply_warps(X: Any, warps: ArrayLike, lengths: ArrayLike | None = None) -> np.ndarray:
    """X[i]∘warps[i]: put other signals of the same recordings on the template's time axis.

    X takes any layout and sampling rate. Each series spans [0, 1] up to its last observed sample,
    or over `lengths`; times outside that are NaN.
    """
    series, gamma = Series.parse(X), np.asarray(warps)
    if gamma.ndim != 2 or len(gamma) != len(series):
        raise ValueError(
            f"{len(series)} series need warps of shape ({len(series)}, T), not {gamma.shape}."
        )

    def inputs(signal: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        return observed_lengths(signal) if lengths is None else np.asarray(lengths)[rows], gamma[
            rows
        ]

    (warped,) = map_batches(
        lambda *batch: [prepare.sample(*batch, free_ends=True)], series, inputs, gamma.shape[1], CPU
    )
    return warped if series.has_channel_axis else warped[:, 0]


def invert_warps(warps: ArrayLike, length: int | None = None) -> np.ndarray:
    """gamma⁻¹ at `length` even steps through each series: where each lies in the template."""
    gamma = torch.tensor(np.asarray(warps), dtype=torch.float64)
    rows = gamma.flatten(end_dim=-2) if gamma.ndim > 1 else gamma[None]
    if not (rows.diff() > 0).all():
        raise ValueError("Only strictly increasing warps can be inverted.")
    times = identity(length or rows.shape[1], rows).expand(len(rows), -1)
    return invert(rows, times).view(*gamma.shape[:-1], -1).numpy()
