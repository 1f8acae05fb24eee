"""Training data that need not fit in memory."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
from sklearn.utils import murmurhash3_32

from ..loops import observed_lengths
from .series import Series

BLOCK_SAMPLES = 2**20
HOLD_OUT_FROM = 1_000
HOLD_OUT_EVERY = 10


class Collection(Protocol):
    """Series that can be read by row range, in any order of classes."""

    @property
    def block_rows(self) -> int:
        """Reads that start on multiples of this are cheapest."""

    @property
    def first_rows(self) -> Mapping[Any, int]:
        """The row of each label's first series; empty when nothing is labelled."""

    @property
    def median_length(self) -> int: ...

    def __len__(self) -> int: ...

    def read(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The signal (series, channel, time), lengths and labels."""


def is_held_out(rows: np.ndarray, n_series: int, *, scattered: bool = True) -> np.ndarray:
    """Rows that training does not see: one in each run of ten, unless the collection is small.

    Its place in the run is `scattered`, so that no regular order of classes can alias with it.
    """
    run, place = np.divmod(rows, HOLD_OUT_EVERY)
    chosen = _scramble(run) % HOLD_OUT_EVERY if scattered else HOLD_OUT_EVERY - 1
    return (place == chosen) & (n_series >= HOLD_OUT_FROM) | (rows >= n_series)


def _scramble(numbers: np.ndarray) -> np.ndarray:
    # Saved models rely on this giving the same values for ever.
    return murmurhash3_32(np.ravel(numbers).astype(np.int32), positive=True).reshape(numbers.shape)


class ArrayCollection:
    """The estimator's X, with each label given as its index, or -1."""

    def __init__(self, series: Series, classes: np.ndarray, fixed_window: bool) -> None:
        self.series, self.classes = series, classes
        self.lengths = series.widths()
        self.block_rows = int(
            np.clip(BLOCK_SAMPLES // series.n_channels // max(1, self.lengths.max()), 1, 512)
        )
        if not fixed_window:
            for rows in series.batches(BLOCK_SAMPLES, 1):
                self.lengths[rows] = observed_lengths(series.padded(rows))
        self.median_length = (
            int(np.median(self.lengths[self.lengths > 0])) if self.lengths.any() else 0
        )
        found, first_rows = np.unique(classes, return_index=True)
        self.first_rows = {
            k: row for k, row in zip(found.tolist(), first_rows, strict=True) if k >= 0
        }

    def __len__(self) -> int:
        return len(self.series)

    def read(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.series.padded(rows), self.lengths[rows], self.classes[rows]
