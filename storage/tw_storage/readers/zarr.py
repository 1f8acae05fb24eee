"""Zarr arrays and groups that other programs wrote."""

from collections.abc import Iterator

import zarr

from ..options import ReadOptions
from .arrays import read_arrays
from .files import File
from .pieces import Piece
from .source import Run


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Piece]:
    root = zarr.open(file.url, mode="r")
    if isinstance(root, zarr.Array):
        return read_arrays(file.name, {"": root}, options, run)
    arrays = dict(sorted(root.arrays()))
    if not all(map(_has_named_axes, arrays.values())):
        return read_arrays(file.name, arrays, options, run)
    import xarray as xr

    from .datasets import read_dataset

    dataset = xr.open_zarr(file.url, chunks=None, consolidated=False)
    return read_dataset(file.name, dataset, options, run)


def _has_named_axes(array: zarr.Array) -> bool:
    named = getattr(array.metadata, "dimension_names", None)
    return bool(named) or "_ARRAY_DIMENSIONS" in array.attrs or not array.shape
