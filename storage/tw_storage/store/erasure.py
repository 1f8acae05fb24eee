"""Erase the values of removed rows from storage. Every step is safe to repeat after a kill."""

import re
from concurrent.futures import Executor
from functools import partial

import numpy as np

from . import codec
from .array import Array
from .fence import Fence
from .folder import PRIVATE, LocalFolder
from .snapshot import Snapshot

RECEIPTS = f"{PRIVATE}/receipts"
REMOVED_STATUS = "removed"

_SHARD_KEY = re.compile(r"(?P<array>.+?)/(c[/.])?\d+([/.]\d+)*")


def erase(fence: Fence, state: Snapshot, rows: np.ndarray, pool: Executor) -> None:
    """Blank these rows in every array, and erase any data left by uncommitted writes."""
    arrays = [array for array in state.arrays.values() if array.dims[0] == "series"]
    touched = np.append(rows, len(state) - 1)
    blanking = [
        pool.submit(_blank, fence, array, shard, tile, rows)
        for array in arrays
        for shard in np.unique(touched // array.shard_rows).tolist()
        for tile in range(array.tiles_of(shard))
    ]
    for task in blanking:
        task.result()
    named = {array.key(*file) for array in state.arrays.values() for file in array.files()}
    list(pool.map(partial(_discard, fence, state), state.folder.keys() - named))


def _blank(fence: Fence, array: Array, shard: int, tile: int, rows: np.ndarray) -> None:
    first, size = shard * array.shard_rows, array.chunk[0]
    is_gone = np.arange(first, first + array.shard_rows) >= len(array)
    is_removed = np.zeros_like(is_gone)
    is_removed[rows[rows // array.shard_rows == shard] - first] = True
    is_gone, is_removed = (mask.reshape(-1, size) for mask in (is_gone | is_removed, is_removed))
    touched = np.flatnonzero(is_gone.any(axis=1))
    if not len(touched):
        return

    blanked: dict[int, bytes] = {}
    slots = range(touched[0], touched[-1] + 1)
    for slot, chunk in zip(slots, array.chunks(shard, tile, slots), strict=True):
        if chunk is not None and is_gone[slot].any():
            values = array.decode(chunk)
            values[is_gone[slot]] = array.fill
            if array.name == "status":
                values[is_removed[slot]] = REMOVED_STATUS
            if (encoded := codec.encode_chunk(values)) != chunk.tobytes():
                blanked[slot] = encoded
    if blanked:
        chunks = [
            None if chunk is None else blanked.get(slot) or chunk.tobytes()
            for slot, chunk in enumerate(array.chunks(shard, tile, range(array.slots)))
        ]
        fence.put(array.key(shard, tile), codec.pack_shard(chunks, array.slots))


def _discard(fence: Fence, state: Snapshot, key: str) -> None:
    """Erase an unreferenced file if it is a receipt or a shard.

    Such shards lie past the end of an array, or hold old averages or a column before widening.
    """
    shard = _SHARD_KEY.fullmatch(key)
    if key.startswith(f"{RECEIPTS}/") or (shard and isinstance(state.folder, LocalFolder)):
        state.folder.remove(key)
    elif shard:
        # Write an empty shard: an S3 deletion cannot be fenced, and a later writer may use the key.
        array = state.arrays.get(shard["array"])
        fence.put(key, codec.pack_shard([], 1 if array is None else array.slots))
