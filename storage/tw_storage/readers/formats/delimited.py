"""CSV and TSV, including the UCR archive's."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from ...options import ReadOptions
from ...parallel import Run
from .. import names
from ..files import File
from ..parts import Part
from ..tables.alike import read_together
from ..tables.cells import TOTALS, Cells
from ..tables.column_types import Block, Table
from ..tables.infer.dialect import Dialect, find_dialect
from ..tables.reading import read_table
from ..text import Lines, line_blocks, whole_text


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    return read_table(open_table(file, options), options, run)


def read_alike(files: Sequence[File], options: ReadOptions) -> Sequence[Part] | None:
    """A part for each of these small files, or None if they have to be read one by one.

    Errors raised here do not name the right file and row.
    """
    name, texts = files[0].name, [whole_text(file, options.encoding) for file in files]
    dialect = find_dialect(name, texts[0], options.header, options.decimal)
    heading = texts[0].removesuffix(texts[0].split("\n", dialect.skipped)[-1])
    # A row without a digit may be more of the heading.
    begins = re.compile(rf"{re.escape(heading)}.*\d")
    if not (dialect.header and all(map(begins.match, texts))):
        return None
    bodies = [text[len(heading) :].removesuffix("\n") + "\n" for text in texts]
    starts = np.cumsum([0, *(body.count("\n") for body in bodies)])
    # Append a sentinel row: its number shows whether each line was parsed as one row.
    text = "".join([*bodies, bodies[0].partition("\n")[0]])
    cells = _parse(name, dialect, Lines(text, 0))
    edges = cells.rows.searchsorted(starts)
    if cells.rows[-1] != starts[-1] or not np.diff(edges).all():
        return None
    rows = cells.rows[:-1] - np.repeat(starts[:-1], np.diff(edges)) + dialect.skipped + 1
    table = text_table(name, dialect, lambda: iter([Lines(texts[0], 1)]), None)
    own = [file.name for file in files]
    return read_together(table, own, replace(cells[:-1], rows=rows), edges, options)


def open_table(file: File, options: ReadOptions) -> Table:
    lines = partial(line_blocks, file, options.encoding)
    first = next(lines(), Lines("", 1)).text
    dialect = find_dialect(file.name, first, options.header, options.decimal)
    return text_table(file.name, dialect, lines, first.count("\n") * file.size // len(first))


def text_table(
    file: str, dialect: Dialect, lines: Callable[[], Iterator[Lines]], rows: int | None
) -> Table:
    return Table(
        file,
        partial(_blocks, file, dialect, lines),
        rows,
        dialect.header,
        ucr=dialect.delimiter in "\t ",
        is_recording=any(map(names.is_time, dialect.units)),
        units={name: unit for name, unit in dialect.units.items() if unit},
        rate=dialect.rate,
        spelling=str(dialect),
    )


def _blocks(file: str, dialect: Dialect, lines: Callable[[], Iterator[Lines]]) -> Iterator[Block]:
    blocks, skipped = lines(), dialect.skipped
    first = Lines("".join(next(blocks).text.split("\n", skipped)[skipped:]), 1 + skipped)
    for block in chain([first], blocks):
        yield partial(_parse, file, dialect, block)


def _parse(file: str, dialect: Dialect, block: Lines) -> Cells:
    """Parse every cell as text: casting afterwards is as fast, and can name a bad cell."""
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
            if not re.search(r"\d", row.text):
                advice = "; if another table begins here, give it a file of its own"
            raise InputError(
                f"{file}, row {block.first + row.number - 1}: has {row.actual_columns} "
                f"columns where the table has {row.expected_columns}{advice}"
            )
    rows = np.arange(len(table) + len(misfits)) + block.first
    rows = np.delete(rows, [row.number - 1 for row in misfits])
    if (blank := _blank_rows(table)).any():
        table, rows = table.filter(~blank), rows[~blank]
    cells = Cells(file, table, rows, dialect.decimal)
    if len(cells) and re.match(TOTALS, table[0][-1].as_py()):
        raise cells.error(-1, "is a row of totals, not data; remove it")
    return cells


def _blank_rows(table: pa.Table) -> np.ndarray:
    blank = np.ones(len(table), dtype=bool)
    for column in table.itercolumns():
        if not blank.any():
            break
        blank &= pc.equal(pc.ascii_trim_whitespace(column), "").to_numpy()
    return blank
