"""Find repeated hashes in a collection of any size, in linear time and bounded memory."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

HASHES_IN_MEMORY = 2**20


def repeated(blocks: Iterable[np.ndarray], total: int) -> Iterator[int]:
    """Each uint64 that occurs more than once in `blocks`, which hold `total` of them."""
    for hashes in _buckets(blocks, total):
        hashes.sort()
        yield from np.unique(hashes[1:][hashes[1:] == hashes[:-1]])


def _buckets(blocks: Iterable[np.ndarray], total: int) -> Iterator[np.ndarray]:
    """Partition the hashes into buckets that fit in memory. Equal hashes share a bucket."""
    count = -(-total // HASHES_IN_MEMORY)
    if count <= 1:
        yield from _gather(blocks)
        return
    edges = np.arange(1, count, dtype=np.uint64) * np.uint64(2**64 // count)
    with TemporaryDirectory() as scratch:
        paths = [Path(scratch, str(bucket)) for bucket in range(count)]
        for hashes in _gather(blocks):
            hashes.sort()
            for path, part in zip(paths, np.split(hashes, hashes.searchsorted(edges)), strict=True):
                with path.open("ab") as file:
                    file.write(part.tobytes())
        yield from (np.fromfile(path, np.uint64) for path in paths)


def _gather(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    held, size = [], 0
    for block in blocks:
        held.append(block)
        size += len(block)
        if size >= HASHES_IN_MEMORY:
            yield np.concatenate(held)
            held, size = [], 0
    if size:
        yield np.concatenate(held)
