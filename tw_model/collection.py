"""Training data that need not fit in memory, and the bounded samples that are drawn from it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from .series import Series, observed_lengths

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


class InMemory:
    """The estimator's X, with each label given as its index, or -1."""

    def __init__(self, series: Series, classes: np.ndarray, fixed_window: bool) -> None:
        self.series, self.classes = series, classes
        self.lengths = series.widths()
        if not fixed_window:
            for rows in series.batches(2**22, 1):
                self.lengths[rows] = observed_lengths(series.padded(rows))
        self.median_length = (
            int(np.median(self.lengths[self.lengths > 0])) if self.lengths.any() else 0
        )
        self.block_rows = int(
            np.clip(2**22 // (series.n_channels * max(1, series.widths().max())), 1, 512)
        )
        found, rows = np.unique(classes, return_index=True)
        self.first_rows = {k: row for k, row in zip(found.tolist(), rows, strict=True) if k >= 0}

    def __len__(self) -> int:
        return len(self.series)

    def read(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.series.padded(rows), self.lengths[rows], self.classes[rows]


class Block(NamedTuple):
    signal: np.ndarray
    lengths: np.ndarray
    classes: np.ndarray
    """Indices into the sorted labels; -1 is unlabelled."""
    rows: np.ndarray


def is_held_out(rows: np.ndarray, n_series: int) -> np.ndarray:
    """Rows that no gradient step sees. Small collections cannot spare any."""
    spared = (rows % HOLD_OUT_EVERY == HOLD_OUT_EVERY - 1) & (n_series >= HOLD_OUT_FROM)
    return spared | (rows >= n_series)


class BlockReader:
    """Reads a collection's blocks in one shuffled order that all workers agree on."""

    def __init__(self, collection: Collection, seed: int) -> None:
        self.collection = collection
        self.labels = sorted(collection.first_rows)
        n_blocks = -(-len(collection) // collection.block_rows)
        self.order = np.random.default_rng(seed).permutation(n_blocks)

    def covering(self, n_series: int, min_blocks: int = 64) -> np.ndarray:
        """Blocks that hold about `n_series`, and at least one series of every class."""
        size = self.collection.block_rows
        firsts = np.array([row // size for row in self.collection.first_rows.values()], dtype=int)
        return np.union1d(self.order[: max(min_blocks, -(-n_series // size))], firsts)

    def read(self, blocks: Iterable[int]) -> Iterator[Block]:
        size = self.collection.block_rows
        index = {label: k for k, label in enumerate(self.labels)}
        for block in blocks:
            start = int(block) * size
            stop = min(start + size, len(self.collection))
            signal, lengths, labels = self.collection.read(slice(start, stop))
            classes = np.array([index.get(label, -1) for label in labels.tolist()])
            yield Block(signal, lengths, classes, np.arange(start, stop))
