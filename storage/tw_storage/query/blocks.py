"""Run a query one block of series at a time, on local threads or the current Dask cluster."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import reduce
from operator import add
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from xarray.core.indexing import ImplicitToExplicitIndexingAdapter

from ..store import layout

BLOCK_VALUES = 2**22
_FAN_IN = 8


def reduce_blocks[Part](
    ds: xr.Dataset,
    names: Iterable[Hashable],
    chunk: Callable[[xr.Dataset], Part],
    combine: Callable[[list[Part]], Part],
) -> Part:
    """Apply `chunk` to each block of the named variables, and `combine` the results in order.

    A block's `series` coordinate holds its positions in `ds`.
    """
    parts = _tasks(ds, names, chunk)
    # Reduce as a tree, so that only a few partial results are in memory at once.
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [dask.delayed(combine)(parts[i : i + _FAN_IN]) for i in starts]
    return parts[0].compute()


def add_each(parts: list[list[Any]]) -> list[Any]:
    """A `combine` for blocks that each return a list of statistics: sum them by position."""
    return [reduce(add, each) for each in zip(*parts, strict=True)]


def map_blocks(
    ds: xr.Dataset, names: list[Hashable], chunk: Callable[[xr.Dataset], dict[str, np.ndarray]]
) -> dict[str, da.Array]:
    """Apply `chunk` to each block lazily, and concatenate its per-series arrays as Dask arrays."""
    parts = list(zip(_tasks(ds, names, chunk), block_slices(ds), strict=True))
    return {
        name: da.concatenate(
            [
                da.from_delayed(part[name], (rows.stop - rows.start, *like.shape[1:]), like.dtype)
                for part, rows in parts
            ]
        )
        for name, like in _apply(chunk, take(ds[names], slice(0))).items()
    }


def take(ds: xr.Dataset, rows: np.ndarray | slice) -> xr.Dataset:
    """Select rows lazily, without the stored averages. Several blocks of rows stay in Dask."""
    taken = direct(ds.drop_dims("group", errors="ignore")).isel(series=rows)
    if len(blocks := block_slices(taken)) > 1 and any(a.chunks for a in ds.variables.values()):
        return taken.chunk(series=blocks[0].stop)
    return taken


def direct(ds: xr.Dataset) -> xr.Dataset:
    """`ds` with xarray's own lazy indexing in place of each Dask array that only wraps it.

    Dask reads a whole shard for any row of it, where the wrapped array reads just that row's chunk.
    """
    ds = ds.copy()
    for variable in ds.variables.values():
        if variable.chunks:
            source = variable.data.dask.layers.get(key := f"original-{variable.data.name}", {})
            if isinstance(source.get(key), ImplicitToExplicitIndexingAdapter):
                variable.data = source[key].array
    return ds


def block_slices(ds: xr.Dataset) -> list[slice]:
    """The row slice of each block. An empty dataset has one empty block."""
    arrays = (array for array in ds.variables.values() if "series" in array.dims)
    step = min(layout.SHARD_ROWS, *(rows_within(array, BLOCK_VALUES) for array in arrays))
    total = ds.sizes["series"]
    return [slice(row, min(row + step, total)) for row in range(0, max(total, 1), step)]


def rows_within(array: xr.DataArray | xr.Variable, values: int) -> int:
    """The number of series of `array` that fit in a budget of `values` values; at least one."""
    return max(values // math.prod(array.shape[1:]), 1)


def _tasks(ds: xr.Dataset, names: Iterable[Hashable], chunk: Callable) -> list[Any]:
    needed = direct(ds[list(dict.fromkeys(names))])
    needed = needed.assign_coords(series=pd.RangeIndex(ds.sizes["series"]))
    return [dask.delayed(_apply)(chunk, needed.isel(series=rows)) for rows in block_slices(ds)]


def _apply[Part](chunk: Callable[[xr.Dataset], Part], block: xr.Dataset) -> Part:
    return chunk(block.compute())
