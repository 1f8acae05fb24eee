"""Merge the RawSeries of small files, since each write has a fixed cost."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from .raw_series import RawSeries, SeriesMetadata


def shape_of(piece: RawSeries) -> Hashable:
    """A key that is equal for RawSeries that can be merged, and that a store treats alike."""
    metadata = piece.metadata
    types = tuple((name, column.dtype) for name, column in metadata.columns.items())
    arrays = piece.signal.dtype, piece.signal.shape[1:], piece.times.dtype
    names = metadata.layout, piece.channels, tuple(piece.units.items())
    return (
        names,
        arrays,
        types,
        metadata.ids is None,
        metadata.labels is None,
        piece.is_whole,
        piece.uneven > 0,
    )


def merged(pieces: Sequence[RawSeries]) -> RawSeries:
    """Concatenate RawSeries that have the same `shape_of`."""
    first, all_metadata = pieces[0], [piece.metadata for piece in pieces]
    if len(pieces) == 1:
        return first

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(metadata, name) for metadata in all_metadata])

    metadata = SeriesMetadata(
        first.metadata.layout,
        joined("file"),
        joined("row"),
        None if first.metadata.ids is None else joined("ids"),
        None if first.metadata.labels is None else joined("labels"),
        {n: np.concatenate([f.columns[n] for f in all_metadata]) for n in first.metadata.columns},
    )
    counts = [len(piece.length) // len(piece.times) for piece in pieces]
    times = np.concatenate([piece.times for piece in pieces])
    return replace(
        first,
        metadata=metadata,
        signal=np.concatenate([piece.signal for piece in pieces]),
        times=times.repeat(np.repeat(counts, [len(piece.times) for piece in pieces]), axis=0),
        is_even=all(piece.is_even for piece in pieces),
        length=np.concatenate([piece.length for piece in pieces]),
        counts=sum((Counter(piece.counts) for piece in pieces if piece.counts), Counter()),
    )
