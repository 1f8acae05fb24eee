"""Guess which axis of a block of numbers is time, from how smooth it is along each."""

import numpy as np

SMOOTH, ROUGH = 0.8, 0.5
"""Lag-one autocorrelations above which values are a curve, and below which they are unordered."""
FEW_COLUMNS = 8
"""Fewer columns than this are more likely channels than samples."""


def smoothness(curves: np.ndarray) -> float:
    """The median lag-one autocorrelation of the rows: at most 1, and 0 for white noise."""
    values = np.ma.masked_invalid(curves.astype(np.float64))
    if values.shape[1] < 3:
        return 0.0
    with np.errstate(all="ignore"):
        roughness = (np.ma.diff(values) ** 2).mean(axis=1) / (2 * values.var(axis=1))
    return 1 - float(np.ma.median(roughness)) if roughness.count() else 0.0


def runs_down_the_columns(block: np.ndarray) -> bool:
    """Whether the columns look like curves, and the rows do not."""
    rows, columns = block.shape
    if rows < 2 * FEW_COLUMNS or smoothness(block.T) < SMOOTH:
        return False
    return columns < FEW_COLUMNS or smoothness(block) < ROUGH
