"""Lay out any query's result as a table, a bounded piece at a time."""

import math
from collections.abc import Iterator

import pandas as pd
import xarray as xr

from .blocks import block_slices, take

type Result = xr.Dataset | xr.DataArray | pd.DataFrame

_ROWS_AT_ONCE = 2**18
_LEADING = ("series_id", "label", "group", "pair")


def as_dataset(result: Result) -> xr.Dataset:
    """Convert a result to a Dataset. One with a `series` axis keeps only per-series variables."""
    if isinstance(result, pd.DataFrame):
        return xr.Dataset({name: ("series", result[name].to_numpy()) for name in result})
    if isinstance(result, xr.DataArray):
        return result.to_dataset(name=result.name or "value")
    if "series" not in result.dims:
        return result
    return result[[name for name in result if "series" in result[name].dims and name != "id_hash"]]


def blocks_of(ds: xr.Dataset) -> Iterator[xr.Dataset]:
    if "series" not in ds.dims:
        return iter([ds.compute()])
    return (take(ds, rows).compute() for rows in block_slices(ds))


def frames(result: Result) -> Iterator[pd.DataFrame]:
    """Yield the result as one or more DataFrames of bounded size, with a row for each value."""
    for block in blocks_of(as_dataset(result)):
        block = _widened(block)
        dims = max((array.dims for array in block.values()), key=len)
        step = max(_ROWS_AT_ONCE // math.prod(block.sizes[dim] for dim in dims[1:]), 1)
        for start in range(0, max(block.sizes[dims[0]], 1), step):
            frame = block.isel({dims[0]: slice(start, start + step)}).to_dataframe(dims)
            frame = frame.reset_index().drop(columns="series", errors="ignore")
            place = [*_LEADING, *sorted(block.coords.keys() - dims, key=str), *dims]
            if "time" in dims:
                place.insert(place.index("time"), "own_time")
            leading = [name for name in place if name in frame]
            yield frame[list(dict.fromkeys([*leading, *frame]))]


def format_table(result: Result, limit: int) -> str:
    """The first rows, for a terminal."""
    shown: list[pd.DataFrame] = []
    for frame in frames(result):
        shown.append(frame)
        if sum(map(len, shown)) > limit:
            break
    table = pd.concat(shown)
    if table.empty:
        return "No rows."
    safe = table[:limit].map(printable).rename(columns=printable)
    text = safe.to_string(index=False, na_rep="", float_format=_briefly)
    return text if len(table) <= limit else f"{text}\n… more rows: raise --limit, or give --out."


def _briefly(number: float) -> str:
    """Three decimals, which keep a time's milliseconds; or three digits of a smaller number."""
    return f"{number:.3f}" if abs(number) >= 0.1 or not number else f"{number:.3g}"


def _widened(ds: xr.Dataset) -> xr.Dataset:
    """Pivot to wide form: a column for each quantile of a band and each component of a score."""
    for name, array in list(ds.items()):
        if "quantile" in array.dims or array.dims == ("series", "component"):
            dim = "quantile" if "quantile" in array.dims else "component"
            each = {f"{name}_{key}": array.sel({dim: key}, drop=True) for key in ds[dim].values}
            ds = ds.drop_dims(dim).assign(each)
    return ds


def printable(cell: object) -> object:
    """Escape text that has control characters, so that they do not reach the terminal."""
    return repr(cell) if isinstance(cell, str) and not cell.isprintable() else cell
