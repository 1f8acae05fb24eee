"""Batched linear interpolation and inversion of sampled curves."""

import numpy as np


def interpolate(curves: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Evaluate curves (..., samples) at fractional positions (..., k); NaN outside the curve."""
    inside = (position >= 0) & (position <= curves.shape[-1] - 1)
    position = np.where(inside, position, 0)
    left, right = (
        np.take_along_axis(curves, neighbour(position).astype(np.intp), axis=-1)
        for neighbour in (np.floor, np.ceil)
    )
    return np.where(inside, left + (right - left) * (position % 1), np.nan)


def invert(curves: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The fractional samples at which increasing curves (n, samples) reach their values (n, k)."""
    samples = np.arange(curves.shape[-1])
    found = np.empty(values.shape)
    for row, curve in enumerate(curves):
        found[row] = np.interp(values[row], curve, samples, left=np.nan, right=np.nan)
    return found
