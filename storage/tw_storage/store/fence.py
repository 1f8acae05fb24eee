"""Fenced writes: a token that can be sent to workers, and stops working once the lock is lost."""

import json
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import StoreError
from . import codec
from .array import Array
from .folder import PRIVATE, Folder

JOURNAL = f"{PRIVATE}/journal.json"

_ATTEMPTS = 8
_PAUSE_SECONDS = 0.01


def read_journal(folder: Folder) -> dict[str, Any]:
    try:
        return json.loads(folder.read(JOURNAL) or "{}")
    except ValueError:
        raise StoreError(f"{folder} is damaged: {JOURNAL} is not JSON") from None


@dataclass(frozen=True)
class Fence:
    folder: Folder
    owner: str
    _own_journal: list[str | None] = field(default_factory=list, compare=False, repr=False)
    """The last version of the journal that was seen to name this owner."""

    def put(self, key: str, parts: Sequence[bytes]) -> None:
        """Write a file, provided that the journal still names this owner.

        The order is what makes this safe. The file's version is taken before the check, so
        however late the write arrives, it cannot replace anything that a later owner wrote.
        """
        for attempt in range(_ATTEMPTS):
            version = self.folder.version(key)
            self._check_owner()
            if self.folder.swap(key, parts, version):
                return
            time.sleep(_PAUSE_SECONDS * 2**attempt)
        raise StoreError(f"{self.folder}: the write of {key} was refused {_ATTEMPTS} times")

    def _check_owner(self) -> None:
        # Parse the journal only when its version changes: it can hold every array's metadata.
        if (version := self.folder.version(JOURNAL)) not in self._own_journal:
            if read_journal(self.folder).get("owner") != self.owner:
                raise StoreError(f"{self.folder}: this process no longer holds the store's lock")
            self._own_journal[:] = [version]

    def put_json(self, key: str, value: object) -> None:
        self.put(key, [json.dumps(value).encode()])

    def write_rows(
        self, array: Array, start: int, pieces: Iterable[np.ndarray], tiles: int = 1
    ) -> None:
        """Write `pieces` as the rows of one shard from `start` on, keeping the rows before.

        Pieces may differ in length along time, and are spread over `tiles` files.
        """
        shard, first = divmod(start, array.shard_rows)
        placed, row = [], first
        for piece in pieces:
            placed.append((row, piece))
            row += len(piece)
        for tile in range(tiles):
            chunks = array.chunks(shard, tile, range(-(-first // array.chunk[0]))) if first else []
            current = placed
            if len(array.shape) > 1:
                times = slice(tile * array.chunk[-1], (tile + 1) * array.chunk[-1])
                placed = [(row, piece) for row, piece in placed if piece.shape[-1] > times.start]
                current = [(row, piece[..., times]) for row, piece in placed]
            encoded = list(_encode(array, chunks, first, current))
            self.put(array.key(shard, tile), codec.pack_shard(encoded, array.slots))

    def convert(self, old: Array, new: Array, cast: Callable[[np.ndarray], np.ndarray]) -> None:
        """Copy an array to another of the same layout, under other keys."""
        for shard, tile in old.files():
            chunks = [
                None if chunk is None else codec.encode_chunk(cast(old.decode(chunk)))
                for chunk in old.chunks(shard, tile, range(old.slots))
            ]
            self.put(new.key(shard, tile), codec.pack_shard(chunks, new.slots))

    def write_empty(self, array: Array) -> None:
        """Write the files of an array that is all fill value, so that none counts as missing."""
        for shard, tile in array.files():
            self.put(array.key(shard, tile), codec.pack_shard([], array.slots))


def _encode(
    array: Array, kept: list[np.ndarray | None], first: int, placed: list[tuple[int, np.ndarray]]
) -> Iterator[bytes | None]:
    """Encode a file's chunks: the first `first` rows from `kept`, then each piece at its row."""
    size = array.chunk[0]
    fragments: dict[int, list[tuple[int, np.ndarray]]] = {}
    for row, piece in placed:
        for start in range(row - row % size, row + len(piece), size):
            fragment = piece[max(0, start - row) : start + size - row]
            fragments.setdefault(start // size, []).append((max(0, row - start), fragment))

    whole, partial = divmod(first, size)
    yield from (None if chunk is None else chunk.tobytes() for chunk in kept[:whole])
    tail = kept[whole] if partial else None
    for slot in range(whole, max(fragments, default=whole) + 1):
        parts = fragments.get(slot, [])
        if parts and parts[0][1].shape == array.chunk:
            yield codec.encode_chunk(np.ascontiguousarray(parts[0][1], array.dtype))
        elif parts or tail is not None:
            values = np.full(array.chunk, array.fill, array.dtype)
            if tail is not None:
                # Later rows may be left over from a write that was never committed.
                values[:partial] = array.decode(tail)[:partial]
            for row, part in parts:
                values[row:][tuple(map(slice, part.shape))] = part
            yield codec.encode_chunk(values)
        else:
            yield None
        tail = None
