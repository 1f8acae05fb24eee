"""A snapshot as a lazy xarray Dataset."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from xarray.backends import BackendArray, BackendEntrypoint
from xarray.core import indexing

from .array import Array
from .snapshot import Snapshot

Chunks = dict[str, int] | None
"""As in `xarray.open_zarr`: {} for a Dask chunk per shard, None for lazy indexing without Dask."""


def to_dataset(snapshot: Snapshot, chunks: Chunks, *, with_removed: bool = False) -> xr.Dataset:
    """Open a snapshot as a dataset whose per-series variables are lazy.

    The other variables are read at once, since later commits overwrite them. The coordinate
    `series` is the row in the store, so it skips those that were removed.
    """
    variables = snapshot.variables
    per_series = [array for array in variables.values() if array.dims[0] == "series"]
    dataset = xr.open_dataset(per_series, engine=_Backend, cache=False)
    rows: pd.Index = pd.RangeIndex(len(snapshot))
    if not with_removed and len(removed := snapshot.removed_rows()):
        rows = pd.Index(np.delete(np.arange(len(snapshot)), removed))
        dataset = dataset.isel(series=rows.to_numpy())
    if chunks is not None:
        dataset = dataset.chunk(_dask_chunks(per_series, rows) | chunks, token=_token(snapshot))
    small = {n: (a.dims, a.read()) for n, a in variables.items() if a.dims[0] != "series"}
    coordinates = small.keys() & {"unit"}
    dataset = dataset.assign(small).set_coords(coordinates)
    return dataset.assign_coords(series=rows).assign_attrs(snapshot.attrs)


def _dask_chunks(arrays: list[Array], rows: pd.Index) -> dict[str, Any]:
    widest = max(arrays, key=lambda array: len(array.shape))
    edges = rows.searchsorted(np.arange(0, len(widest) + widest.shard_rows, widest.shard_rows))
    sizes = tuple(filter(None, np.diff(edges).tolist()))
    return {"series": sizes or (0,), "time": widest.chunk[-1]}


def _token(snapshot: Snapshot) -> str:
    return f"{snapshot.folder} {snapshot.attrs['identity']}"


class _Backend(BackendEntrypoint):
    def open_dataset(self, arrays: Any, *, drop_variables: Any = None) -> xr.Dataset:
        return xr.Dataset({array.name: _variable(array) for array in arrays})


def _variable(array: Array) -> xr.Variable:
    encoding = {"chunks": array.chunk, "shards": (array.shard_rows, *array.chunk[1:])}
    return xr.Variable(array.dims, indexing.LazilyIndexedArray(_Lazy(array)), encoding=encoding)


class _Lazy(BackendArray):
    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._select)

    def _select(self, key: tuple[Any, ...]) -> np.ndarray:
        rows, *within = key
        times = None
        if within and isinstance(within[-1], slice) and within[-1].step in (None, 1):
            times, within[-1] = range(self.shape[-1])[within[-1]], slice(None)
        if isinstance(rows, slice) and rows.step in (None, 1):
            values = self.array.read(rows, times)
        else:
            wanted = np.arange(*rows.indices(self.shape[0])) if isinstance(rows, slice) else rows
            values = self.array.take(np.atleast_1d(wanted), times)
        for axis, index in reversed(list(enumerate(within, 1))):
            values = values[(slice(None),) * axis + (index,)]
        return values[0, ...] if np.isscalar(rows) else values
