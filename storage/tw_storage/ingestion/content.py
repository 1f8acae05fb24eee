"""Identify an input by its content, and recognise an earlier one with rows appended."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from ..options import ReadOptions
from ..readers.collection import Input, read_inputs
from ..readers.files import File
from ..readers.raw_series import RawSeries
from ..readers.registry import WITH_MEMBERS

BLOCK_BYTES = 1 << 20
LINE_BREAKS = list(b"\r\n")


class Content(NamedTuple):
    digest: str
    beginnings: list[str]
    """Digests of a text file's prefixes that end at a line break and have another input's size."""
    fewer_members: Sequence[str] = ()
    """The running digest after each member, to match ledger entries that have no member count."""


def identify_each(
    options: ReadOptions, sizes: np.ndarray, inputs: Sequence[Input]
) -> list[Content]:
    return [identify(options, sizes, one) for one in inputs]


def identify(options: ReadOptions, sizes: np.ndarray, one: Input) -> Content:
    """Hash an input's content. `sizes` are the other inputs' sizes in bytes, sorted."""
    digest, beginnings = xxhash.xxh3_128(), []
    if not isinstance(one, File):
        for piece in read_inputs([one], options, map):
            if isinstance(piece, RawSeries):
                batch = piece.batch
                digest.update(np.ascontiguousarray(batch.signal).data)
                for column in (batch.series_id, batch.label, batch.start, *batch.columns.values()):
                    digest.update(repr(column.tolist()).encode())
        return Content(digest.hexdigest(), [])

    fewer_members = []
    for member in one.members:
        with one.fs.open(member) as stream:
            while block := stream.read(BLOCK_BYTES):
                done = 0
                if one.format in ("delimited", "ts"):
                    for end in _line_ends(block, stream.tell() - len(block), sizes):
                        digest.update(block[done:end])
                        beginnings.append(digest.hexdigest())
                        done = end
                digest.update(block[done:])
        if one.format in WITH_MEMBERS:
            fewer_members.append(digest.hexdigest())
    whole = digest.hexdigest()
    return Content(
        whole, [beginning for beginning in beginnings if beginning != whole], fewer_members
    )


def _line_ends(block: bytes, offset: int, sizes: np.ndarray) -> list[int]:
    """The offsets in the block at which a prefix of one of these sizes ends at a line break."""
    places = sizes[slice(*sizes.searchsorted([offset, offset + len(block)], "right"))] - offset
    around = np.frombuffer(block, np.uint8).take([places - 1, places], mode="clip")
    return places[np.isin(around, LINE_BREAKS).any(axis=0)].tolist()
