"""Read the series store."""

import json
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..batch import SeriesBatch
from ..limits import check_classes
from ..spacing import evenly_spaced
from ..store.array import Array, split_rows
from ..store.folder import PRIVATE, Location, open_folder
from ..store.snapshot import Snapshot

if TYPE_CHECKING:
    import xarray as xr

    from ..store.dataset import Chunks

STANDARD_COLUMNS = ("series_id", "label", "length", "start", "end")
ID_HASH = f"{PRIVATE}/id_hash"
SOURCES = f"{PRIVATE}/sources"
"""The ledger of inputs: for each, JSON with its name, its end row and the reader's record."""
COMMITS = f"{PRIVATE}/commits"
"""The identity of each state that the store has had."""
BARRED = f"{PRIVATE}/barred"
"""Hashes of the series that the user removed, which keep them from being ingested again."""

_BATCH_VALUES, _BATCH_SAMPLES = 2**21, 2**19
"""In all, and in a channel. Larger arrays get fresh pages, which costs more than filling them."""


def open_series(path: Location, chunks: Chunks = {}) -> xr.Dataset:  # noqa: B006
    """Open the last committed state of a series store as an xarray Dataset.

    Args:
        path: The store's path or URL.
        chunks: As in `xarray.open_zarr`: `{}` for a Dask chunk per shard, or None for lazy
            indexing without Dask, which is best for a few rows.

    Returns:
        A lazy dataset with `signal`, which is NaN past each series' `length`, and the columns of
        each series. Removed series are left out.

    Raises:
        StoreError: If there is no series store at `path`, or it is unfinished or damaged.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_series("results/series.zarr")
        >>> ds.signal.dims, ds.signal.shape
        (('series', 'channel', 'time'), (120, 1, 128))
    """
    from ..store.dataset import to_dataset

    return to_dataset(Snapshot.open(open_folder(path), "series"), chunks)


def hash_ids(ids: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each id, the same in every process."""
    return pd.util.hash_array(np.asarray(ids, object), categorize=False)


def read_ledger(snapshot: Snapshot) -> Iterator[tuple[str, int, Any]]:
    """Each source's name, the row at which its series end, and its record."""
    if SOURCES in snapshot.arrays:
        for entries in snapshot[SOURCES].blocks():
            yield from map(tuple, map(json.loads, entries))


class SeriesStore:
    """Reads rows of a series store as NumPy arrays, without xarray or Dask.

    It shows the state that was committed when it was opened; later appends do not change it.

    Args:
        path: The store's path or URL.

    Examples:
        >>> import tw_storage as tw
        >>> store = tw.SeriesStore("results/series.zarr")
        >>> store.n_series
        120
        >>> store.read(slice(0, 5)).signal.shape
        (5, 1, 128)
    """

    def __init__(self, path: Location) -> None:
        self.snapshot = Snapshot.open(open_folder(path), "series")
        self.location = self.snapshot.folder.location
        self.identity: str = self.snapshot.attrs["identity"]
        self.channels = tuple(self.snapshot.attrs["channels"])
        self.units: dict[str, str] = self.snapshot.attrs.get("units", {})
        self.dtype = self.snapshot["signal"].dtype
        self.block_rows = self.snapshot["signal"].chunk[0]

    def __len__(self) -> int:
        """The number of rows. Those of removed series are blank, with a length of zero."""
        return len(self.snapshot)

    @cached_property
    def removals(self) -> np.ndarray:
        return self.snapshot.removals()

    def is_removed(self, rows: slice) -> np.ndarray:
        return np.isin(np.arange(*rows.indices(len(self))), self.removals)

    @property
    def n_series(self) -> int:
        return len(self) - len(self.removals)

    @property
    def columns(self) -> dict[str, Array]:
        """Every array with one value per series."""
        return {n: a for n, a in self.snapshot.arrays.items() if a.dims == ("series",)}

    @property
    def sources(self) -> dict[str, Any]:
        return {name: record for name, _, record in read_ledger(self.snapshot)}

    def descends_from(self, identity: str) -> bool:
        """Whether this state has the given identity, or derives from a commit that had it."""
        return identity == self.identity or identity in self.snapshot[COMMITS].read()

    def read_signal(self, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        """The padded signal of these rows, resampled evenly for a model, and its lengths."""
        return evenly_spaced(*self._samples(rows))

    def _samples(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        length, stamps = self.snapshot["length"].read(rows), self.snapshot.arrays.get("timestamps")
        used = range(length.max(initial=1))
        timestamps = None if stamps is None else stamps.read(rows, used)
        return self.snapshot["signal"].read(rows, used), length, timestamps

    def read(self, rows: slice) -> SeriesBatch:
        """The series in these rows as they were stored, with their metadata."""
        signal, length, timestamps = self._samples(rows)
        names = [name for name in self.columns if name not in ("length", ID_HASH)]
        columns = {name: self.snapshot[name].read(rows) for name in names}
        standard = {name: columns.pop(name) for name in STANDARD_COLUMNS if name != "length"}
        return SeriesBatch(
            signal,
            self.channels,
            length,
            timestamps=timestamps,
            columns=columns,
            units=self.units,
            **standard,
        )

    def batches(self, rows: slice) -> Iterator[slice]:
        """Split `rows` into slices of bounded padded size. A very long series gets its own."""
        length = self.snapshot["length"]
        most = min(_BATCH_SAMPLES, _BATCH_VALUES // len(self.channels))
        for part in split_rows(range(len(self))[rows], length.shard_rows):
            yield from _halve(part.start, length.read(slice(part.start, part.stop)), most)

    def standing_batches(self) -> Iterator[slice]:
        """Batches of all the rows that have not been removed."""
        edges = [-1, *np.sort(self.removals).tolist(), len(self)]
        for before, stop in pairwise(edges):
            yield from self.batches(slice(before + 1, stop))

    @cached_property
    def first_rows(self) -> dict[str, int]:
        """Each label, and the row of the first series that has it."""
        found: dict[str, int] = {}
        start = 0
        for labels in self.snapshot["label"].blocks():
            for row in np.flatnonzero(~pd.Index(labels, dtype=object).duplicated()):
                found.setdefault(labels[row], start + int(row))
            found.pop("", None)
            check_classes(self.location, len(found))
            start += len(labels)
        return found

    @cached_property
    def median_length(self) -> int:
        counts = np.zeros(self.snapshot["signal"].shape[-1] + 1, np.int64)
        for lengths in self.snapshot["length"].blocks():
            found = np.bincount(lengths)
            counts[: len(found)] += found
        counts[0] -= len(self.removals)
        middle = [(self.n_series - 1) // 2, self.n_series // 2]
        return int(np.searchsorted(counts.cumsum(), middle, side="right").mean())


def _halve(start: int, sizes: np.ndarray, most: int) -> Iterator[slice]:
    padded = sizes.max() * len(sizes)
    mostly_padding = padded > max(8 * sizes.sum(), most // 2)
    if len(sizes) > 1 and (padded > most or mostly_padding):
        half = len(sizes) // 2
        yield from _halve(start, sizes[:half], most)
        yield from _halve(start + half, sizes[half:], most)
    else:
        yield slice(start, start + len(sizes))
