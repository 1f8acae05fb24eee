"""One variable of a store, cut into shards along its rows."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ..errors import StoreError
from . import codec
from .folder import Folder

TEXT = np.dtype(object)
TIME = np.dtype("datetime64[ns]")

_ZARR_TYPES: dict[np.dtype, tuple[Any, Any]] = {
    TEXT: ("string", ""),
    TIME: (
        {"name": "numpy.datetime64", "configuration": {"unit": "ns", "scale_factor": 1}},
        -(2**63),
    ),
    np.dtype("bool"): ("bool", False),
    np.dtype("int64"): ("int64", 0),
    np.dtype("uint64"): ("uint64", 0),
    np.dtype("float32"): ("float32", "NaN"),
    np.dtype("float64"): ("float64", "NaN"),
}
"""Each type's name and fill value in Zarr's metadata."""

KEY_STYLES = {"c/": ("default", "/"), "c.": ("default", "."), "": ("v2", ".")}
"""Zarr's chunk key encodings, by key prefix. They let versions of an array share one folder."""

_READ_ATTEMPTS = 4


class ShardError(StoreError):
    """A shard that the store's metadata names is missing or fails its checksum."""

    def __init__(self, store: str, fault: str) -> None:
        super().__init__(store, fault)
        self.store, self.fault = store, fault

    def __str__(self) -> str:
        return f"{self.store} is damaged: {self.fault}"


@dataclass(frozen=True)
class Array:
    folder: Folder
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    chunk: tuple[int, ...]
    """The chunk shape. Only the first axis is split and, in the series store, the time axis."""
    shard_rows: int
    key_prefix: str
    tiles: Mapping[str, int] = field(default_factory=dict)
    """The number of tiles (files side by side in time) of each shard that has more than one."""

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, rows: slice = slice(None), times: range | None = None) -> np.ndarray:
        """Read consecutive rows, restricted to `times` along the last axis."""
        start, stop, _ = rows.indices(len(self))
        if len(self.shape) > 1 and times is None:
            times = range(self.shape[-1])
        row_shape = () if times is None else (*self.shape[1:-1], len(times))
        out = np.empty((max(0, stop - start), *row_shape), self.dtype)
        for part in split_rows(range(start, stop), self.shard_rows):
            target = out[part.start - start : part.stop - start]
            if times is None:
                self._read_tile(part, 0, target, ...)
                continue
            width = self.chunk[-1]
            for span in split_rows(times, width):
                tile, skip = divmod(span.start, width)
                box = target[..., span.start - times.start : span.stop - times.start]
                self._read_tile(part, tile, box, (..., slice(skip, skip + len(span))))
        return out

    def take(self, rows: np.ndarray, times: range | None = None) -> np.ndarray:
        """Read these rows, given in ascending order. Only the chunks that hold them are read."""
        if not len(rows):
            return self.read(slice(0), times)
        gap = np.diff(rows // self.chunk[0]) > 1
        runs = np.split(rows, np.flatnonzero(gap | (np.diff(rows // self.shard_rows) > 0)) + 1)
        return np.concatenate(
            [self.read(slice(int(run[0]), int(run[-1]) + 1), times)[run - run[0]] for run in runs]
        )

    def blocks(self) -> Iterator[np.ndarray]:
        """The whole array, a shard at a time."""
        for rows in split_rows(range(len(self)), self.shard_rows):
            yield self.read(slice(rows.start, rows.stop))

    def _read_tile(self, rows: range, tile: int, out: np.ndarray, within: Any) -> None:
        shard, first = divmod(rows.start, self.shard_rows)
        size = self.chunk[0]
        parts = list(split_rows(range(first, first + len(rows)), size))
        chunks = self.chunks(shard, tile, range(first // size, parts[-1].start // size + 1))
        for part, chunk in zip(parts, chunks, strict=True):
            target = out[part.start - first : part.stop - first]
            if chunk is None:
                target[...] = self.fill
            elif target.shape == self.chunk and target.flags.c_contiguous:
                codec.decode_chunk(chunk, target)
            else:
                skip = part.start % size
                target[...] = self.decode(chunk)[skip : skip + len(part)][within]

    def chunks(self, shard: int, tile: int, slots: range) -> list[np.ndarray | None]:
        """The compressed chunks in `slots`, checksums verified. None means all fill value."""
        if tile >= self.tiles_of(shard):
            return [None] * len(slots)
        key = self.key(shard, tile)
        # An append may replace the file between the read of its index and that of its chunks.
        for _ in range(_READ_ATTEMPTS):
            try:
                return self._fetch(key, slots)
            except FileNotFoundError:
                raise ShardError(str(self.folder), f"{key} is missing") from None
            except codec.ChecksumError:
                continue
        raise ShardError(str(self.folder), f"{key} fails its checksum")

    def _fetch(self, key: str, slots: range) -> list[np.ndarray | None]:
        index = self.folder.read(key, -codec.index_size(self.slots))
        if index is None:
            raise FileNotFoundError
        spans = list(map(codec.unpack_index(index).get, slots))
        present = [span for span in spans if span]
        if not present:
            return [None] * len(slots)
        base = present[0].start
        data = np.frombuffer(self.folder.read(key, base, present[-1].stop) or b"", np.uint8)
        return [
            codec.check(data[span.start - base : span.stop - base]) if span else None
            for span in spans
        ]

    def decode(self, chunk: np.ndarray) -> np.ndarray:
        out = np.empty(self.chunk, self.dtype)
        codec.decode_chunk(chunk, out)
        return out

    def key(self, shard: int, tile: int = 0) -> str:
        position = [shard, *[0] * (len(self.shape) - 2), tile][: len(self.shape)]
        separator = KEY_STYLES[self.key_prefix][1]
        return f"{self.name}/{self.key_prefix}{separator.join(map(str, position))}"

    def tiles_of(self, shard: int) -> int:
        return self.tiles.get(str(shard), 1) if len(self.shape) > 1 else 1

    def files(self) -> Iterator[tuple[int, int]]:
        """The shard and tile number of each file that holds the array."""
        for shard in range(-(-len(self) // self.shard_rows)):
            yield from ((shard, tile) for tile in range(self.tiles_of(shard)))

    @property
    def slots(self) -> int:
        return self.shard_rows // self.chunk[0]

    @property
    def fill(self) -> Any:
        return np.array(_ZARR_TYPES[self.dtype][1]).astype(self.dtype)[()]

    def metadata(self) -> dict[str, Any]:
        data_type, fill_value = _ZARR_TYPES[self.dtype]
        encoding, separator = KEY_STYLES[self.key_prefix]
        shard_shape = [self.shard_rows, *self.chunk[1:]]
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": data_type,
            "fill_value": fill_value,
            "dimension_names": list(self.dims),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard_shape}},
            "chunk_key_encoding": {"name": encoding, "configuration": {"separator": separator}},
            "codecs": [codec.shard_metadata(self.chunk, self.dtype)],
            "attributes": {},
        }

    @classmethod
    def from_metadata(
        cls, folder: Folder, name: str, metadata: Mapping[str, Any], tiles: Mapping[str, int]
    ) -> Self:
        keys = metadata["chunk_key_encoding"]
        style = (keys["name"], keys["configuration"]["separator"])
        (dtype,) = (d for d, (zarr, _) in _ZARR_TYPES.items() if zarr == metadata["data_type"])
        (key_prefix,) = (prefix for prefix, known in KEY_STYLES.items() if known == style)
        return cls(
            folder,
            name,
            dims=tuple(metadata["dimension_names"]),
            shape=tuple(metadata["shape"]),
            dtype=dtype,
            chunk=tuple(metadata["codecs"][0]["configuration"]["chunk_shape"]),
            shard_rows=metadata["chunk_grid"]["configuration"]["chunk_shape"][0],
            key_prefix=key_prefix,
            tiles=tiles,
        )


def split_rows(rows: range, size: int) -> Iterator[range]:
    """Cut `rows` at the multiples of `size`."""
    if rows:
        for start in range(rows.start - rows.start % size, rows.stop, size):
            yield range(max(start, rows.start), min(start + size, rows.stop))
