"""Write any query's result to a file, in bounded memory."""

import json
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import PurePath
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from ..destinations import check_destination
from ..drafts import replacing
from ..errors import InputError
from ..store.folder import Location
from .tables import Result, as_dataset, blocks_of, frames

Writer = Callable[[Result, IO[bytes]], None]

_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def export(result: Result, location: Location, *, overwrite: bool = False) -> None:
    """Write a query's result to a file, block by block. The file appears whole or not at all.

    A .csv, .parquet or .json file holds a table with a row for each value. A .npy file holds the
    result's main array or, if it has only columns, the table as a structured array.

    Args:
        result: A Dataset, DataArray or DataFrame, as any query returns.
        location: A local path or S3 URL. Its extension chooses the format.
        overwrite: Replace the file if it exists.

    Raises:
        InputError: If the extension is unknown, the file exists and `overwrite` is false, or the
            location is inside a store or a model.

    Examples:
        >>> import numpy as np
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> tw.export(tw.average(ds), "averages.npy")
        >>> np.load("averages.npy").shape
        (2, 1, 128)
    """
    write = writer_for(location)
    check_destination(location, overwrite)
    with replacing(location) as file:
        write(result, file)


def writer_for(location: Location) -> Writer:
    writers = {".csv": _csv, ".parquet": _parquet, ".json": _json, ".npy": _npy}
    if (suffix := PurePath(location).suffix.lower()) not in writers:
        raise InputError(f"{location}: the file's name must end in one of {', '.join(writers)}")
    return writers[suffix]


def _csv(result: Result, file: IO[bytes]) -> None:
    _stream(map(_without_formulas, _tables(result)), file, pyarrow.csv.CSVWriter)


def _parquet(result: Result, file: IO[bytes]) -> None:
    _stream(_tables(result), file, pyarrow.parquet.ParquetWriter)


def _json(result: Result, file: IO[bytes]) -> None:
    """Write a JSON list with one record per line. Infinities become null, and times are in UTC."""
    file.write(b"[")
    separator = "\n"
    for frame in frames(result):
        for record in _table(frame.replace([np.inf, -np.inf], np.nan)).to_pylist():
            text = json.dumps(record, ensure_ascii=False, default=lambda time: time.isoformat())
            file.write(f"{separator}{text}".encode())
            separator = ",\n"
    file.write(b"\n]\n")


def _npy(result: Result, file: IO[bytes]) -> None:
    ds = as_dataset(result)
    main = max(ds.values(), key=lambda array: array.ndim - ("quantile" in array.dims))
    if main.ndim > 1:
        dtype, shape = main.dtype, main.shape
        parts = (block[main.name].values for block in blocks_of(ds[[main.name]]))
    else:
        # Text has a fixed width in a .npy file, and the header needs it first.
        dtype, shape = np.result_type(*(_records(frame).dtype for frame in frames(ds))), main.shape
        parts = (_records(frame).astype(dtype) for frame in frames(ds))
    header = {"descr": np.lib.format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for part in parts:
        file.write(part.tobytes())


def _records(frame: pd.DataFrame) -> np.ndarray:
    columns = [frame[name].to_numpy() for name in frame]
    columns = [column.astype(str) if column.dtype == object else column for column in columns]
    fields = [(name, column.dtype) for name, column in zip(frame, columns, strict=True)]
    return np.rec.fromarrays(columns, fields).view(np.ndarray)


def _table(frame: pd.DataFrame) -> pa.Table:
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def _tables(result: Result) -> Iterator[pa.Table]:
    return map(_table, frames(result))


def _stream(tables: Iterator[pa.Table], file: IO[bytes], writer_class: Callable) -> None:
    first = next(tables)
    with writer_class(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table)


def _without_formulas(table: pa.Table) -> pa.Table:
    columns = [_as_plain_text(column) for column in table.columns]
    return pa.table(columns, _as_plain_text(pa.array(table.column_names)).to_pylist())


def _as_plain_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Prefix an apostrophe to text that a spreadsheet would run, but not to numbers such as -1."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    runs = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _NUMBER)
    )
    return pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column)
