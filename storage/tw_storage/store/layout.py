"""How large chunks and shards are, and which keys they go under."""

from dataclasses import replace
from math import prod

import numpy as np

from .array import TEXT, Array
from .folder import Folder

SHARD_BYTES = 2**25
"""The unit of writing and of work. Large enough to hide a task's overhead and S3's latency."""
SHARD_ROWS = 2**15
CHUNK_BYTES = 2**17
"""The unit of reading. Small enough for a lookup, and to be decoded within the cache."""
CHUNK_ROWS = 256
COLUMN_CHUNK_ROWS = 2048


def shard_rows_for(row_bytes: int) -> int:
    return _rows_within(SHARD_BYTES, row_bytes, SHARD_ROWS)


def new_array(
    folder: Folder,
    name: str,
    dims: tuple[str, ...],
    dtype: np.dtype,
    shard_rows: int,
    row_shape: tuple[int, ...] = (),
) -> Array:
    """An array with no rows yet."""
    if row_shape:
        rows = _rows_within(CHUNK_BYTES, prod(row_shape) * dtype.itemsize, CHUNK_ROWS)
    else:
        # Hashes are always scanned in full, so one chunk per shard is enough.
        rows = shard_rows if dtype == np.uint64 else COLUMN_CHUNK_ROWS
    chunk = (min(rows, shard_rows), *row_shape)
    return Array(folder, name, dims, (0, *row_shape), dtype, chunk, shard_rows, _key_prefix(dtype))


def retyped(array: Array, dtype: np.dtype) -> Array:
    return replace(array, dtype=dtype, key_prefix=_key_prefix(dtype))


def summary_array(
    folder: Folder, name: str, dims: tuple[str, ...], values: np.ndarray, generation: int
) -> Array:
    """A one-shard array that each commit replaces.

    Generations alternate between two keys, so that a commit never overwrites a file that the
    current root refers to. Each generation also has a different index size, so a reader that is two
    commits behind fails the checksum instead of silently reading the newer values.
    """
    array = new_array(folder, name, dims, values.dtype, SHARD_ROWS, values.shape[1:])
    rows = max(1, min(array.chunk[0], len(values)))
    return replace(
        array,
        shape=values.shape,
        chunk=(rows, *values.shape[1:]),
        shard_rows=rows * (-(-len(values) // rows) + generation),
        key_prefix="c." if generation % 2 else "",
    )


def _key_prefix(dtype: np.dtype) -> str:
    """The shard key prefix for a dtype. It differs from that of any dtype it may be widened to."""
    return {np.dtype("float64"): "c.", np.dtype("float32"): "", TEXT: ""}.get(dtype, "c/")


def _rows_within(budget: int, row_bytes: int, most: int) -> int:
    """The rows that fit in `budget` bytes, as a power of two so that chunks divide shards."""
    return min(most, 1 << max(1, budget // row_bytes).bit_length() - 1)
