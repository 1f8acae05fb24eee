"""Turn buffered series into the shards of a draft, growing and widening its arrays to fit."""

from collections import deque
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from ..store import layout
from ..store.array import Array
from ..store.transaction import Transaction
from .user_columns import cast, common_type, is_exact_as_float

Rows = dict[str, np.ndarray]
"""A batch of series, as a mapping from array name to values."""

_TILE_WIDTHS = (32, 4096)
_LONGEST_FOR_SHARD_SIZE = 2**16
_SHARDS_IN_FLIGHT = 4


class ShardWriter:
    """Writes shards in background threads, so that compression overlaps with I/O."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._writing: deque[list[Future[None]]] = deque()
        self._last_written = -1

    @property
    def _arrays(self) -> dict[str, Array]:
        return self._transaction.draft.arrays

    def wait(self, in_flight: int = 0) -> None:
        while len(self._writing) > in_flight:
            for write in self._writing.popleft():
                write.result()

    def lay_out(self, buffer: list[Rows]) -> None:
        """Size the shards of a new store for its typical series, not for its longest."""
        lengths = np.concatenate([rows["length"] for rows in buffer])
        typical = max(1, int(np.quantile(lengths, 0.9, method="lower")))
        dtype = np.result_type(*{rows["signal"].dtype for rows in buffer})
        channels = buffer[0]["signal"].shape[1]
        row_bytes = channels * min(typical, _LONGEST_FOR_SHARD_SIZE) * dtype.itemsize
        signal = layout.new_array(
            self._transaction.folder,
            "signal",
            ("series", "channel", "time"),
            dtype,
            layout.shard_rows_for(row_bytes),
            (channels, int(np.clip(typical, *_TILE_WIDTHS))),
        )
        self._arrays["signal"] = replace(signal, shape=(0, channels, 1))

    def write(self, buffer: list[Rows]) -> None:
        """Append series that all fall into one shard."""
        transaction, signal = self._transaction, self._arrays["signal"]
        start, counts = len(signal), [len(rows["length"]) for rows in buffer]
        # Appending to a partly filled shard reads it back, so earlier writes must finish first.
        self.wait(0 if start % signal.shard_rows else _SHARDS_IN_FLIGHT - 1)
        longest = max(rows["signal"].shape[-1] for rows in buffer)
        shard = self._last_written = start // signal.shard_rows
        tiles = self._claim_tiles(shard, -(-longest // signal.chunk[-1]))

        names = [name for name, array in self._arrays.items() if array.dims[0] == "series"]
        writes = []
        for name in dict.fromkeys(names + [name for rows in buffer for name in rows]):
            given = [rows[name] for rows in buffer if name in rows]
            array = self._fit(name, given, start, gaps=len(given) < len(buffer))
            pieces = [
                cast(rows[name], array.dtype) if name in rows else _missing(array, count)
                for rows, count in zip(buffer, counts, strict=True)
            ]
            grown = replace(array, shape=(start + sum(counts), *array.shape[1:]))
            if len(array.shape) > 1:
                shape = (*grown.shape[:-1], max(longest, array.shape[-1]))
                wide = {str(shard): tiles} if tiles > array.tiles_of(shard) else {}
                grown = replace(grown, shape=shape, tiles={**array.tiles, **wide})
            else:
                pieces = [np.concatenate(pieces)]
            write = partial(transaction.fence.write_rows, array, start, pieces)
            writes.append(transaction.pool.submit(write, tiles if array.shape[1:] else 1))
            self._arrays[name] = grown
        self._writing.append(writes)

    def open_claims(self) -> dict[str, int]:
        """The tile claims to keep after a commit: killed writers' on shards not yet reached."""
        signal = self._arrays["signal"]
        first_open = max(len(signal) // signal.shard_rows, self._last_written + 1)
        claims = self._transaction.journal.get("claims", {})
        return {shard: tiles for shard, tiles in claims.items() if int(shard) >= first_open}

    def _claim_tiles(self, shard: int, needed: int) -> int:
        """Claim and return the number of tiles to write: no fewer than a killed writer began.

        Otherwise stale values in its extra tiles would show up as the padding of the new series.
        """
        claims = self._transaction.journal.get("claims", {})
        if needed > (claimed := claims.get(str(shard), 1)):
            self._transaction.note(claims=claims | {str(shard): needed})
        return max(needed, claimed)

    def _fit(self, name: str, given: list[np.ndarray], start: int, gaps: bool) -> Array:
        """Return the named array with `start` rows, created or widened so that it can hold `given`.

        Widening reads the array back, so it waits for pending writes.
        """
        old, fence = self._arrays.get(name), self._transaction.fence
        dtypes = {values.dtype for values in given} | (set() if old is None else {old.dtype})
        gaps = gaps or (old is None and start > 0)
        dtype = common_type(dtypes, gaps, exact_as_float=True)
        if old is not None and old.dtype.kind == "i" and dtype != old.dtype:
            self.wait()
        if any(other.kind == "i" and other != dtype for other in dtypes):
            values = chain(given, old.blocks() if old is not None and old.dtype.kind == "i" else ())
            dtype = common_type(dtypes, gaps, all(map(is_exact_as_float, values)))
        if old is None:
            array = self._create(name, dtype, start)
            fence.write_empty(array)
            return array
        array = layout.retyped(old, dtype)
        if dtype != old.dtype:
            self.wait()
            fence.convert(old, array, partial(cast, dtype=dtype))
        return array

    def _create(self, name: str, dtype: np.dtype, rows: int) -> Array:
        signal = self._arrays["signal"]
        create = partial(layout.new_array, signal.folder, name)
        if name != "timestamps":
            return replace(create(("series",), dtype, signal.shard_rows), shape=(rows,))
        array = create(("series", "time"), dtype, signal.shard_rows, signal.chunk[-1:])
        return replace(array, shape=(rows, signal.shape[-1]), tiles=signal.tiles)


def _missing(array: Array, rows: int) -> np.ndarray:
    if len(array.shape) > 1:
        return np.empty((rows, 0), array.dtype)
    return np.full(rows, array.fill, array.dtype)
