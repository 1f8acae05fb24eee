"""NumPy, pandas, Arrow, xarray and Dask objects, handed over from Python."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import xarray as xr

from ...errors import InputError
from ...options import CUTTING, ROLES, ReadOptions
from ..arrays.datasets import read_dataset
from ..arrays.reading import read_arrays
from ..arrays.roles import as_signal
from ..parts import Part
from ..raw_series import (
    PIECE_VALUES,
    RawSeries,
    SeriesMetadata,
    numbered_channels,
    ragged_pieces,
    repeated,
)
from ..tables.cells import Cells
from ..tables.column_types import Block, Table
from ..tables.reading import read_table


def read_object(name: str, data: Any, options: ReadOptions) -> Iterator[Part]:
    if isinstance(data, xr.DataArray):
        data = data.to_dataset(name=data.name or "signal")
    if isinstance(data, xr.Dataset):
        return read_dataset(name, data, options, map)
    if isinstance(data, pd.Series):
        data = data.to_frame(data.name or "value")
    if hasattr(data, "columns"):
        options.refuse(name, "a table", "time_axis")
        return read_table(Table(name, partial(_blocks, name, data)), options, map)
    if isinstance(data, Mapping):
        arrays = {key: v if hasattr(v, "shape") else np.asarray(v) for key, v in data.items()}
        return read_arrays(name, arrays, options, map)
    if hasattr(data, "shape"):
        return read_arrays(name, {"": data}, options, map)
    if isinstance(data, list | tuple):
        options.refuse(name, "a list of series", *ROLES, *CUTTING, "ignore_columns", "time_axis")
        return _read_list(name, data)
    raise InputError(f"cannot read series from a {type(data).__name__}")


def _blocks(name: str, frame: Any) -> Iterator[Block]:
    is_lazy = hasattr(frame, "partitions")
    first = 0
    for part in (part.compute() for part in frame.partitions) if is_lazy else [frame]:
        table = _from_pandas(part) if isinstance(part, pd.DataFrame) else pa.table(part)
        step = PIECE_VALUES // max(table.num_columns, 1) + 1
        for start in range(0, len(table), step):
            yield partial(Cells.of, name, table[start : start + step], first + start)
        first += len(table)


def _from_pandas(frame: pd.DataFrame) -> pa.Table:
    """Convert to Arrow. An index, such as the time, becomes a column unless it numbers rows."""
    is_row_number = frame.index.names == [None] and frame.index.dtype.kind == "i"
    return pa.Table.from_pandas(frame.rename(columns=str), preserve_index=not is_row_number)


def _read_list(name: str, items: list | tuple) -> Iterator[RawSeries]:
    """Series of unequal length, each (channel, time) or (time,)."""
    series = [np.atleast_2d(as_signal(item)) for item in items]
    for row, one in enumerate(series):
        if one.ndim > 2 or len(one) != len(series[0]) or one.dtype.kind not in "fiub":
            raise InputError(
                f"{name}, row {row}: expected numbers of shape ({len(series[0])}, time), "
                f"not {one.dtype} of shape {one.shape}"
            )
    counts = np.array([[one.shape[1]] * len(one) for one in series])
    starts = (np.cumsum(counts) - counts.ravel()).reshape(counts.shape)
    values = np.concatenate([one.ravel() for one in series])
    metadata = SeriesMetadata("list of arrays", repeated(name, len(series)), np.arange(len(series)))
    return ragged_pieces(metadata, values, starts, counts, numbered_channels(len(series[0])))
