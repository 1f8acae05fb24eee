"""Count the series that fit the model, and those that are out of its range."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import bdtr

from tw_storage.toolkit.analysis import OUT_OF_RANGE, has_fits, has_warp, reduce_blocks

_ORDINARY_FIT = 0.9
_LEAST_FIT = 0.7
_FALSE_ALARM_RATE = 0.01


@dataclass(frozen=True)
class FitCounts:
    n_warped: int = 0
    n_out_of_range: int = 0
    n_fit: int | None = None
    """None for a store that does not say which series fit."""

    @property
    def is_out_of_range(self) -> bool:
        return 2 * self.n_out_of_range > self.n_warped

    @property
    def is_misfit(self) -> bool:
        """Whether so few series fit that the alignment is untrustworthy, and not by chance."""
        if self.n_fit is None or self.n_fit >= _LEAST_FIT * self.n_warped:
            return False
        return bool(bdtr(self.n_fit, self.n_warped, _ORDINARY_FIT) < _FALSE_ALARM_RATE)


def count_fits(ds: xr.Dataset) -> FitCounts:
    def count(block: xr.Dataset) -> np.ndarray:
        masks = [has_warp(block), block.status.values == OUT_OF_RANGE]
        return np.sum([*masks, block.fits.values] if has_fits(ds) else masks, axis=1)

    names = ["status", *["fits"] * has_fits(ds)]
    return FitCounts(*reduce_blocks(ds, names, count, lambda parts: np.sum(parts, axis=0)).tolist())
