"""Encode and decode a Zarr v3 shard: compressed chunks with checksums, then their index.

zarr-python can read these shards. They are written here because safe appends depend on the layout:
chunks stay in row order, so that appending moves none of them, and no two writes give equal files.
"""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, blosc

_ABSENT = 2**64 - 1
_LEVEL = 3


class ChecksumError(Exception):
    pass


def _blosc() -> Any:
    # Blosc's global thread pool would serialise our threads. zarr-python turns it off too.
    blosc.use_threads = False
    return blosc


def encode_chunk(values: np.ndarray) -> bytes:
    if values.dtype == object:
        raw = np.frombuffer(VLenUTF8().encode(values), np.uint8)
    else:
        raw = values.reshape(-1).view(f"u{values.itemsize}")
    return _seal(_blosc().compress(raw, b"lz4", _LEVEL, blosc.SHUFFLE))


def decode_chunk(chunk: np.ndarray, out: np.ndarray) -> None:
    """Decompress a verified chunk into `out`, a contiguous array with the shape of a chunk."""
    if out.dtype == object:
        out[...] = VLenUTF8().decode(_blosc().decompress(chunk[:-4]))
    else:
        _blosc().decompress(chunk[:-4], out.reshape(-1).view(np.uint8))


def pack_shard(chunks: Sequence[bytes | None], slots: int) -> list[bytes]:
    """The parts of a shard file whose first slots hold `chunks`."""
    index = np.full((slots, 2), _ABSENT, "<u8")
    offset = 0
    for slot, chunk in enumerate(chunks):
        if chunk is not None:
            index[slot] = offset, len(chunk)
            offset += len(chunk)
    # An S3 ETag is a hash of the content. Random unindexed bytes keep one from ever recurring.
    return [*filter(None, chunks), uuid4().bytes, _seal(index.tobytes())]


def index_size(slots: int) -> int:
    return 16 * slots + 4


def unpack_index(data: bytes) -> dict[int, slice]:
    """Map the slot of each chunk that is present to its byte range in the shard file."""
    index = check(np.frombuffer(data, np.uint8))[:-4].view("<u8").reshape(-1, 2)
    return {
        slot: slice(offset, offset + size)
        for slot, (offset, size) in enumerate(index.tolist())
        if offset != _ABSENT
    }


def shard_metadata(chunk_shape: Sequence[int], dtype: np.dtype) -> dict[str, Any]:
    """The Zarr codec metadata that describes this module's shard format."""
    raw = {"name": "bytes", "configuration": {"endian": "little"}}
    text = {"name": "vlen-utf8", "configuration": {}}
    checksum = {"name": "crc32c"}
    compression = {"cname": "lz4", "clevel": _LEVEL, "shuffle": "shuffle", "blocksize": 0}
    typesize = 1 if dtype.hasobject else dtype.itemsize
    return {
        "name": "sharding_indexed",
        "configuration": {
            "chunk_shape": list(chunk_shape),
            "codecs": [
                text if dtype.hasobject else raw,
                {"name": "blosc", "configuration": {**compression, "typesize": typesize}},
                checksum,
            ],
            "index_codecs": [raw, checksum],
            "index_location": "end",
        },
    }


def _seal(data: bytes) -> bytes:
    return data + google_crc32c.value(data).to_bytes(4, "little")


def check(data: np.ndarray) -> np.ndarray:
    """Return `data` if it ends in its own CRC32C, else raise `ChecksumError`."""
    body = data[:-4]
    if not len(body) or google_crc32c.value(body).to_bytes(4, "little") != data[-4:].tobytes():
        raise ChecksumError
    return data
