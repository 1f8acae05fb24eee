"""Zarr arrays and groups, and our own series stores."""

from collections.abc import Iterator

import numpy as np
import zarr

from ...options import ReadOptions
from ...parallel import Run
from ...series.reader import SeriesStore
from ..arrays.reading import read_arrays
from ..files import File
from ..parts import Part
from ..pieces import Facts, Piece, repeated


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    root = zarr.open(file.url, mode="r")
    if isinstance(root, zarr.Array):
        return read_arrays(file.name, {"": root}, options, run)
    if root.attrs.get("format") == "resnet-tw series":
        return _read_series_store(file, options)
    arrays = dict(sorted(root.arrays()))
    if not all(map(_has_named_axes, arrays.values())):
        return read_arrays(file.name, arrays, options, run)
    import xarray as xr

    from ..arrays.datasets import read_dataset

    dataset = xr.open_zarr(file.url, chunks=None, consolidated=False)
    return read_dataset(file.name, dataset, options, run)


def _read_series_store(file: File, options: ReadOptions) -> Iterator[Piece]:
    """As plain arrays, its series would lose their real times."""
    store = SeriesStore(file.url)
    for rows in store.batches(slice(None)):
        batch = store.read(rows)
        origin = repeated(file.name, len(batch)), np.arange(rows.start, rows.stop) + 1
        facts = Facts("series store", *origin, batch.series_id, batch.label, batch.columns)
        signal = batch.signal.astype(options.dtype or store.dtype, copy=False)
        times = batch.length, batch.start, batch.end, batch.timestamps
        yield Piece(facts, signal, batch.channels, *times, expected=len(store))


def _has_named_axes(array: zarr.Array) -> bool:
    named = getattr(array.metadata, "dimension_names", None)
    return bool(named) or "_ARRAY_DIMENSIONS" in array.attrs or not array.shape
