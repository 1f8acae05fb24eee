"""Run a query a block of series at a time: on this machine's threads, or on the current cluster."""

import math
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise
from typing import TypeVar

import dask
import dask.array as da
import numpy as np
import pandas as pd
import xarray as xr
from dask.delayed import Delayed

from ..store import layout

Part = TypeVar("Part")

BLOCK_VALUES = 2**22
_FAN_IN = 8


def reduce_blocks(
    ds: xr.Dataset,
    names: Iterable[str],
    chunk: Callable[[xr.Dataset], Part],
    combine: Callable[[list[Part]], Part],
) -> Part:
    """Apply `chunk` to each block of the named variables, and `combine` the results in order.

    A block's `series` coordinate holds its positions in `ds`.
    """
    parts = _tasks(ds, names, chunk)
    # A tree, so that only a few partial results wait in memory.
    while len(parts) > 1:
        starts = range(0, len(parts), _FAN_IN)
        parts = [dask.delayed(combine)(parts[i : i + _FAN_IN]) for i in starts]
    return parts[0].compute()


def map_blocks(
    ds: xr.Dataset, names: list[str], chunk: Callable[[xr.Dataset], dict[str, np.ndarray]]
) -> dict[str, da.Array]:
    """The arrays that `chunk` gives for each block, with a row per series, joined lazily."""
    parts = list(zip(_tasks(ds, names, chunk), block_slices(ds), strict=True))
    return {
        name: da.concatenate(
            [
                da.from_delayed(part[name], (rows.stop - rows.start, *like.shape[1:]), like.dtype)
                for part, rows in parts
            ]
        )
        for name, like in _apply(chunk, ds[names].isel(series=slice(0))).items()
    }


def block_slices(ds: xr.Dataset) -> list[slice]:
    """The rows of each block: the Dask chunks where there are some. An empty dataset has one."""
    arrays = [array for array in ds.data_vars.values() if "series" in array.dims]
    widest = max(arrays, key=lambda array: (array.size, bool(array.chunks)))
    if widest.chunks:
        edges = [0, *accumulate(widest.chunksizes["series"])]
    else:
        step, total = min(rows_within(widest, BLOCK_VALUES), layout.SHARD_ROWS), ds.sizes["series"]
        edges = [0, *range(step, total, step), total]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def rows_within(array: xr.DataArray, values: int) -> int:
    """How many series of `array` make up that many values; at least one."""
    return max(values // math.prod(array.shape[1:]), 1)


def _tasks(ds: xr.Dataset, names: Iterable[str], chunk: Callable) -> list[Delayed]:
    needed = ds[list(dict.fromkeys(names))].assign_coords(series=pd.RangeIndex(ds.sizes["series"]))
    return [dask.delayed(_apply)(chunk, needed.isel(series=rows)) for rows in block_slices(ds)]


def _apply(chunk: Callable[[xr.Dataset], Part], block: xr.Dataset) -> Part:
    return chunk(block.compute())
