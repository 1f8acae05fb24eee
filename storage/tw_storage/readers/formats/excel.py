"""Workbooks. A sheet is read as the text that it would be saved as, at full precision."""

import csv
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from io import StringIO
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ...errors import InputError, listed
from ...options import ReadOptions
from ...parallel import Run
from .. import names
from ..files import File
from ..parts import Part
from ..tables.cells import NUMBER
from ..tables.column_types import Table
from ..tables.infer.dialect import find_dialect
from ..tables.reading import read_table
from ..text import Lines
from .delimited import text_table


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    return read_table(open_table(file, options), options, map)


def open_table(file: File, options: ReadOptions) -> Table:
    try:
        rows = _rows(file, options.sheet)
    except CalamineError as error:
        raise ValueError(error) from error
    lines = Lines("".join(map(_line, rows)), 1)
    dialect = find_dialect(file.name, lines.text, options.header, options.decimal, "|")
    return text_table(file.name, dialect, lambda: iter([lines]), len(rows))


def _rows(file: File, asked: str | None) -> list[list[Any]]:
    with (
        file.open() as stream,
        CalamineWorkbook.from_filelike(stream) as book,
    ):
        chosen = names.resolve(filter(None, [asked]), book.sheet_names, file.name, "--sheet") or [
            sheet.name
            for sheet in book.sheets_metadata
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
        ]
        sheets = {name: _cells(book, name) for name in chosen}
    tables = [name for name, rows in sheets.items() if _has_numbers(rows)]
    if len(tables) > 1:
        raise InputError(f"{file.name}: has the sheets {listed(tables)}; name one with --sheet")
    return sheets[tables[0]] if tables else max(sheets.values(), key=len, default=[])


def _cells(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    # Empty rows above the table stay, so that messages count rows as the sheet does.
    return [[]] * (sheet.start or (0, 0))[0] + sheet.to_python()


def _has_numbers(rows: list[list[Any]]) -> bool:
    """Whether any cell holds a number, which tells a table from a sheet of notes."""
    return any(NUMBER.search(str(cell)) for row in rows for cell in row)


def _line(row: list[Any]) -> str:
    if {*map(type, row)} == {float}:
        # Numbers need no quoting, so skip the slower csv writer.
        return ("|".join(map(repr, row)) + "|").replace(".0|", "|")[:-1] + "\n"
    csv.writer(line := StringIO(), lineterminator="\n", delimiter="|").writerow(map(_spelled, row))
    return line.getvalue()


def _spelled(cell: Any) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        return _spelled(cell.total_seconds())
    if isinstance(cell, date) and not isinstance(cell, datetime):
        cell = datetime.combine(cell, time())
    return " ".join(str(cell).splitlines())
