"""How a text table is written: its delimiter, decimal mark, header, and any title above."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ....errors import InputError
from ....limits import check_size
from ....options import ReadOptions
from ... import names
from ..cells import MISSING, NUMBER, TIME_LIKE

# In a tie commas lose, since they may be decimal marks between semicolons or tabs.
DELIMITERS = "\t;|,"
ONE_CELL = re.compile(r'"[^"]*"|\b\d{1,4}[-/.]\d\d?[-/.]\d{1,4} \d\d?:[\d:.]+( [AP]M)?')
"""Quoted text, or a date with its time of day, is no evidence of a delimiter."""
HEAD_LINES = 50
HEAD_CHARACTERS = 1 << 17


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str
    header: bool
    names: tuple[str, ...]
    skipped: int
    """Lines before the first row of data."""


def find_dialect(file: str, text: str, options: ReadOptions) -> Dialect:
    lines = _head(text)
    delimiter = _delimiter(lines)
    rows = [_fields(line, delimiter) for line in lines]
    if not any(map(any, rows)):
        raise InputError(f"{file}: is empty")
    top = _top_row(rows)
    check_size(file, 1, len(rows[top]) - 1)
    body = [row for row in rows[top + 1 :] if any(row)]
    header = _is_header(file, rows[top], body) if options.header is None else options.header
    if header:
        columns = _column_names(file, rows[top])
    else:
        columns = list(map(str, range(len(rows[top]))))
        _refuse_lost_header(file, rows[:top], len(columns))
    decimal = options.decimal or _decimal(file, delimiter, body if header else rows[top:])
    return Dialect(delimiter, decimal, header, tuple(columns), top + header)


def _head(text: str) -> list[str]:
    """The first lines: a few if they are very long."""
    lines = (match[0] for match in re.finditer(r"(?m)^.*", text))
    head = list(islice(lines, 8))
    if sum(map(len, head)) < HEAD_CHARACTERS:
        head += islice(lines, HEAD_LINES)
    return head


def _fields(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return [field.strip() for field in line.split(delimiter)]
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [field.strip() for field in fields]


def _delimiter(lines: list[str]) -> str:
    """The one that cuts the most lines into equally many cells."""
    bare = [ONE_CELL.sub("_", line).strip(" ") for line in lines if line.strip()]

    def agreeing(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in bare if delimiter in line)
        return max(counts.values(), default=0)

    common = [d for d in DELIMITERS + " " if sum(d in line for line in bare) > len(bare) / 2]
    return (
        " " if common == [" "] else max((d for d in common if d != " "), key=agreeing, default=",")
    )


def _is_value(cell: str) -> bool:
    return bool(NUMBER.search(cell) or TIME_LIKE.search(cell))


def _top_row(rows: list[list[str]]) -> int:
    """The first row of the table, below any title and export details."""
    filled = [row for row in rows if any(row)]
    width = Counter(len(row) for row in reversed(filled)).most_common(1)[0][0]
    used = [any(column) for column in zip(*(r for r in filled if len(r) == width), strict=True)]
    for index, row in enumerate(rows):
        if not any(row) or (row[0].startswith("#") and len(row) != width):
            continue
        is_full = len(row) == width and all(
            cell or not needed for cell, needed in zip(row[1:], used[1:], strict=True)
        )
        if is_full or sum(map(_is_value, row)) > sum(map(bool, row)) / 2:
            return index
    return rows.index(filled[0])


def _is_header(file: str, row: list[str], body: list[list[str]]) -> bool:
    words = [i for i, cell in enumerate(row) if cell.lower() not in MISSING and not _is_value(cell)]
    numbers = _numbers(row)
    if not any(map(_is_value, row)):
        return bool(words)
    if _count_times(row) > 2:
        return not body or _count_times(body[0]) <= 2
    # One word amid numbers is a spoilt cell. Names come first, or beside numbers that count.
    first_value = next(index for index, cell in enumerate(row) if _is_value(cell))
    is_spoilt = len(numbers) > len(words) and not _is_ramp(numbers)
    for index in (index for index in words if index < first_value or not is_spoilt):
        name, below = row[index], [other[index] for other in body if index < len(other)]
        is_known = names.is_entity(name) or names.is_time(name) or names.plain(name) in names.LABEL
        if (is_known and name not in below) or (below and all(map(_is_value, below))):
            return True
    others = [_numbers(other) for other in body[:4]]
    if _is_ramp(numbers) and not any(map(_is_ramp, others[:1])):
        if row[0] in ("", "0"):
            return True
    elif len(numbers) < 8 or not _rises(numbers) or any(map(_rises, others)):
        return False
    raise InputError(
        f"{file}: the first row rises, so it may be times or a series; give --header or --no-header"
    )


def _count_times(row: list[str]) -> int:
    return sum(bool(TIME_LIKE.search(cell)) for cell in row)


def _numbers(row: list[str]) -> np.ndarray:
    plain = (cell for cell in row if re.fullmatch(r"-?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?", cell))
    return np.array([cell.replace(",", ".") for cell in plain], dtype=np.float64)


def _rises(numbers: np.ndarray) -> bool:
    return bool((np.diff(numbers) > 0).all())


def _is_ramp(numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    return len(steps) > 1 and _rises(numbers) and np.ptp(steps) <= 0.02 * steps.mean()


def _refuse_lost_header(file: str, above: list[list[str]], width: int) -> None:
    """A row that fills most of the table's width is no title to pass over."""
    for number, row in enumerate(above, 1):
        filled = sum(map(bool, row))
        if filled > max(width / 2, 1) and not row[0].startswith("#"):
            raise InputError(
                f"{file}, row {number}: has {filled} cells, but the rows below have {width}; "
                "is the header incomplete, or the file truncated?"
            )


def _column_names(file: str, row: list[str]) -> list[str]:
    columns = [name or f"Unnamed: {index}" for index, name in enumerate(row)]
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"{file}: the header names {count} columns {name!r}")
    return columns


def _decimal(file: str, delimiter: str, rows: list[list[str]]) -> str:
    with_comma = (cell for row in rows for cell in row if "," in cell)
    cells = [cell for cell in with_comma if re.fullmatch(r"[-−]?[\d.]*,\d+([eE][-+]?\d+)?", cell)]
    if delimiter == "," or not cells:
        return "."
    if delimiter != ";" and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in cells):
        raise InputError(
            f"{file}: the comma in {cells[0]!r} may mark decimals or thousands; "
            "give --decimal , or remove the thousands marks"
        )
    return ","
