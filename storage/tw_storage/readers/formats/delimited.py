"""CSV and TSV, including the UCR archive's."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from ..files import File
from ..pieces import Piece
from ..samples import Samples
from ..tables.cells import Cells
from ..tables.columns import Block, Table
from ..tables.infer.dialect import Dialect, find_dialect
from ..tables.reading import read_table
from ..text import Lines, line_blocks


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Piece | Samples]:
    return read_table(open_table(file, options), options, run)


def open_table(file: File, options: ReadOptions) -> Table:
    first = next(line_blocks(file, options), Lines("", 1))
    dialect = find_dialect(file.name, first.text, options)
    blocks = partial(_blocks, file, dialect, options)
    rows = first.text.count("\n") * file.size // len(first.text)
    return Table(file.name, blocks, rows, dialect.header, ucr=dialect.delimiter in "\t ")


def _blocks(file: File, dialect: Dialect, options: ReadOptions) -> Iterator[Block]:
    blocks, skipped = line_blocks(file, options), dialect.skipped
    first = Lines("".join(next(blocks).text.split("\n", skipped)[skipped:]), 1 + skipped)
    for block in chain([first], blocks):
        yield partial(_parse, file.name, dialect, block)


def _parse(file: str, dialect: Dialect, block: Lines) -> Cells:
    """Every cell as text: casting afterwards is as fast, and can name the cell that fails."""
    text, delimiter = block.text or "\n", dialect.delimiter
    if delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n")) or "\n"
    elif '"' in text:
        text = re.sub(f'(?<={re.escape(delimiter)}) +(?=")', "", text)
    misfits: list[pyarrow.csv.InvalidRow] = []

    def note_misfit(row: pyarrow.csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    data = text.encode()
    table = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(
            column_names=dialect.names, use_threads=False, block_size=len(data) + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=note_misfit,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(dialect.names, pa.string()), check_utf8=False
        ),
    )
    for row in misfits:
        if row.text.strip(f" \t{delimiter}") and not row.text.startswith("#"):
            advice = "; is the file truncated?" if row.actual_columns < row.expected_columns else ""
            raise InputError(
                f"{file}, row {block.first + row.number - 1}: has {row.actual_columns} "
                f"columns where the table has {row.expected_columns}{advice}"
            )
    rows = np.arange(len(table) + len(misfits)) + block.first
    rows = np.delete(rows, [row.number - 1 for row in misfits])
    if (blank := _blank_rows(table)).any():
        table, rows = table.filter(~blank), rows[~blank]
    cells = Cells(file, table, rows, dialect.decimal)
    if len(cells) and re.fullmatch(r"(?i)\s*(grand )?totals?:?\s*", table[0][-1].as_py()):
        raise cells.error(-1, "is a row of totals, not data; remove it")
    return cells


def _blank_rows(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), dtype=bool)
    for column in table.itercolumns():
        if not blank.any():
            break
        blank &= pc.equal(pc.ascii_trim_whitespace(column), "").to_numpy()
    return blank
