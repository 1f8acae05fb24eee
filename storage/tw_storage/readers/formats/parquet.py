"""Parquet files, also in Hive's key=value folders."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ...options import ReadOptions
from ...parallel import Run
from ..files import File
from ..parts import Part
from ..raw_series import PIECE_VALUES
from ..tables.cells import Cells
from ..tables.column_types import Block, Table
from ..tables.reading import read_table

WHOLE_GROUP_VALUES = 4 * PIECE_VALUES
"""A row group up to this size is read in one piece by any worker. Larger ones are streamed."""
BUFFER_BYTES = 64 << 20


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    return read_table(open_table(file, options), options, run)


def open_table(file: File, options: ReadOptions) -> Table:
    with _open(file) as stream:
        return Table(file.name, partial(_blocks, file), pq.read_metadata(stream).num_rows)


def _blocks(file: File) -> Iterator[Block]:
    with _open(file) as stream:
        parquet = pq.ParquetFile(stream)
        metadata, first = parquet.metadata, 1
        buffer = max(BUFFER_BYTES // max(metadata.num_columns, 1), 1 << 12)
        parquet = pq.ParquetFile(stream, metadata=metadata, buffer_size=buffer, pre_buffer=False)
        # Each task reads the footer again, which must not cost more than its rows.
        small_footer = metadata.num_row_groups * metadata.num_columns <= 5000
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            values = sum(group.column(i).num_values for i in range(group.num_columns))
            if small_footer and values <= WHOLE_GROUP_VALUES:
                yield partial(_read_group, file, index, first)
                first += group.num_rows
                continue
            rows = max(group.num_rows * PIECE_VALUES // max(values, 1), 1)
            for batch in parquet.iter_batches(rows, [index]):
                yield partial(_cells, file, pa.table(batch), first)
                first += len(batch)


def _open(file: File) -> pa.NativeFile:
    return pa.OSFile(file.path) if file.is_local else pa.PythonFile(file.open(), "r")


def _read_group(file: File, index: int, first: int) -> Cells:
    with _open(file) as stream:
        return _cells(file, pq.ParquetFile(stream).read_row_group(index), first)


def _cells(file: File, table: pa.Table, first: int) -> Cells:
    cells = Cells.of(file.name, table, first)
    table = cells.table
    for key, value in re.findall(r"(?<=/)([^/=]+)=([^/]*)(?=/)", file.path):
        if key not in table.column_names:
            text = "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            table = table.append_column(key, pa.repeat(text, len(table)))
    return replace(cells, table=table)
