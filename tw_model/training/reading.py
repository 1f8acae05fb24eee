"""Read a collection in shuffled blocks, so that no step needs all of it or cares for its order."""

import math
from collections.abc import Iterable, Iterator
from itertools import batched, groupby
from typing import NamedTuple

import numpy as np

from ..data.collection import Collection

# Enough blocks for a fair mix of classes from a collection that is sorted by class.
MIN_BLOCKS = 64
BATCH_VALUES = 2**19


class RowBlock(NamedTuple):
    signal: np.ndarray
    lengths: np.ndarray
    classes: np.ndarray
    """Indices into the sorted labels; -1 is unlabelled."""
    rows: np.ndarray

    def take(self, rows: np.ndarray) -> RowBlock:
        signal, lengths, *others = (part[rows] for part in self)
        return RowBlock(signal[:, :, : lengths.max()], lengths, *others)


class BlockReader:
    """Reads a collection's blocks in one shuffled order that all workers agree on."""

    def __init__(self, collection: Collection, seed: int, *, labelled: bool = True) -> None:
        self.collection = collection
        self.first_rows = collection.first_rows if labelled else {}
        self.labels = sorted(self.first_rows)
        n_blocks = -(-len(collection) // collection.block_rows)
        self.order = np.random.default_rng(seed).permutation(n_blocks)

    def covering(self, n_series: int, min_blocks: int = MIN_BLOCKS) -> np.ndarray:
        """Blocks that hold about `n_series`, and at least one series of every class."""
        size = self.collection.block_rows
        firsts = np.array([row // size for row in self.first_rows.values()], dtype=int)
        return np.union1d(self.order[: max(min_blocks, -(-n_series // size))], firsts)

    def read(self, blocks: Iterable[int]) -> Iterator[RowBlock]:
        size = self.collection.block_rows
        index = {label: k for k, label in enumerate(self.labels)}
        for block in blocks:
            start = int(block) * size
            stop = min(start + size, len(self.collection))
            signal, lengths, labels = self.collection.read(slice(start, stop))
            classes = np.array([index.get(label, -1) for label in labels.tolist()])
            yield RowBlock(signal, lengths, classes, np.arange(start, stop))

    def read_joined(self, blocks: Iterable[int]) -> Iterator[RowBlock]:
        """The same rows, with blocks of one width joined: the network is slow on small batches."""
        for shape, alike in groupby(self.read(blocks), lambda block: block.signal.shape[1:]):
            n_joined = max(1, BATCH_VALUES // (self.collection.block_rows * math.prod(shape)))
            for some in batched(alike, n_joined, strict=False):
                yield RowBlock(*map(np.concatenate, zip(*some, strict=True)))
