"""How a text table is written: its delimiter, decimal mark, header, and any title above."""

import csv
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice, zip_longest

import numpy as np

from ....errors import InputError
from ....limits import check_size
from ... import names
from ..cells import NUMBER, TIME_LIKE
from .heading import BODY_ROWS, Heading, find_heading, is_value, is_word

# In a tie commas lose, since they may be decimal marks between semicolons or tabs.
DELIMITERS = "\t;|,"
ONE_CELL = re.compile(r'"[^"]*"|\b\d{1,4}[-/.]\d\d?[-/.]\d{1,4} \d\d?:[\d:.]+( [AP]M)?')
"""Quoted text, or a date with its time of day, is no evidence of a delimiter."""
HEAD_LINES = 500
"""An instrument may list hundreds of settings above its table."""
HEAD_CHARACTERS = 1 << 17
BODY_LINES = 50
MOST_NUMERIC_SETTINGS = 3


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    decimal: str
    header: bool
    names: tuple[str, ...]
    skipped: int
    """Lines before the first row of data."""
    units: Mapping[str, str] = field(default_factory=dict)
    rate: float | None = None

    def __str__(self) -> str:
        """Only what differs from a plain CSV file."""
        notes = {
            "no header": not self.header,
            "decimal commas": self.decimal == ",",
            f"data from line {self.skipped + 1}": self.skipped > self.header,
        }
        return "; ".join(note for note, holds in notes.items() if holds)


def find_dialect(
    file: str, text: str, header: bool | None, decimal: str | None, delimiter: str | None = None
) -> Dialect:
    """Infer a table's dialect, except for the parts that are given."""
    lines = _head(text)
    delimiter = delimiter or _delimiter(lines)
    rows = [cells_of(line, delimiter) for line in lines]
    if not any(map(any, rows)):
        raise InputError(f"{file}: is empty")
    check_size(file, 1, max(map(len, rows)) - 1)
    heading = None if header is False else find_heading(rows)
    if heading is None:
        top = _top_row(rows)
        body = [row for row in rows[top + 1 :] if any(row)][:BODY_LINES]
        if _is_header(file, rows[top], body) if header is None else header:
            heading = Heading(rows[top], top + 1)
        else:
            _refuse_lost_header(file, rows[:top], len(rows[top]))
            columns = tuple(map(str, range(len(rows[top]))))
            return Dialect(
                delimiter, decimal or _decimal(file, delimiter, rows[top:]), False, columns, top
            )
    _refuse_table_above(file, rows[: heading.rows - 1])
    decimal = decimal or _decimal(file, delimiter, rows[heading.rows :])
    columns = column_names(file, heading.names)
    return Dialect(delimiter, decimal, True, columns, heading.rows, heading.units, heading.rate)


def _head(text: str) -> list[str]:
    """The first lines of the text: fewer if they are very long, and more until numbers begin."""
    head: list[str] = []
    for match in islice(re.finditer(r"(?m)^.*", text), HEAD_LINES):
        if len(head) >= 8 and match.start() > HEAD_CHARACTERS:
            break
        if len(head) == BODY_LINES and all(map(_is_mostly_digits, head[-BODY_ROWS:])):
            break
        head.append(match[0])
    return head


def _is_mostly_digits(line: str) -> bool:
    return sum(map(str.isdigit, line[:200])) > 2 * sum(map(str.isalpha, line[:200]))


def cells_of(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = " ".join(line.split())
    if '"' not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in fields]


def _delimiter(lines: list[str]) -> str:
    """The delimiter that splits the most lines into the same number of cells."""
    filled = [line for line in lines if line.strip()]
    ends = filled[:BODY_LINES] + filled[BODY_LINES:][-BODY_LINES:]
    bare = [ONE_CELL.sub("_", line).strip(" ") for line in ends]
    # Judge by the last lines, since a preamble may use another delimiter.
    last = bare[-max(len(bare) // 3, 8) :]

    def agreeing(delimiter: str) -> int:
        counts = Counter(line.count(delimiter) for line in bare if delimiter in line)
        return max(counts.values(), default=0)

    common = [d for d in DELIMITERS + " " if sum(d in line for line in last) > len(last) / 2]
    return (
        " " if common == [" "] else max((d for d in common if d != " "), key=agreeing, default=",")
    )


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
        if is_full or sum(map(is_value, row)) > sum(map(bool, row)) / 2:
            return index
    return rows.index(filled[0])


def _is_header(file: str, row: list[str], body: list[list[str]]) -> bool:
    words = [i for i, cell in enumerate(row) if is_word(cell)]
    numbers = _numbers(row)
    if not any(map(is_value, row)):
        return bool(words)
    if _count_times(row) > 2:
        return not body or _count_times(body[0]) <= 2
    # A word amid numbers is a corrupt cell, unless it comes first or the numbers rise evenly.
    first_value = next(index for index, cell in enumerate(row) if is_value(cell))
    is_spoilt = len(numbers) > len(words) and not _is_ramp(numbers)
    for index in (index for index in words if index < first_value or not is_spoilt):
        name, below = row[index], [other[index] for other in body if index < len(other)]
        is_known = names.is_entity(name) or names.is_time(name) or names.plain(name) in names.LABEL
        if (is_known and name not in below) or (below and all(map(is_value, below))):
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
    """Refuse a skipped row that fills most of the table's width, since it is not a title."""
    for number, row in enumerate(above, 1):
        filled = sum(map(bool, row))
        if filled > max(width / 2, 1) and not row[0].startswith("#"):
            raise InputError(
                f"{file}, row {number}: has {filled} cells, but the rows below have {width}; "
                "is the header incomplete, or the file truncated?"
            )


def _refuse_table_above(file: str, above: list[list[str]]) -> None:
    """Refuse many numeric rows above the header, since they are another table and not settings."""
    numeric = [
        number
        for number, row in enumerate(above, 1)
        if sum(map(is_value, row)) > 1 and not is_word(row[0])
    ]
    if len(numeric) > MOST_NUMERIC_SETTINGS:
        raise InputError(
            f"{file}, row {numeric[-1]}: one table ends here and another follows; "
            "give each a file of its own"
        )


def column_names(file: str, row: list[str]) -> tuple[str, ...]:
    columns = tuple(name or f"Unnamed: {index}" for index, name in enumerate(row))
    name, count = Counter(columns).most_common(1)[0]
    if count > 1:
        raise InputError(f"{file}: the header names {count} columns {name!r}")
    return columns


def _decimal(file: str, delimiter: str, rows: list[list[str]]) -> str:
    with_comma = (cell for row in rows for cell in row if "," in cell)
    cells = [cell for cell in with_comma if re.fullmatch(r"[-−]?[\d.]*,\d+([eE][-+]?\d+)?", cell)]
    if delimiter == ";" and not cells:
        _refuse_thousands_points(file, rows)
    if delimiter == "," or not cells:
        return "."
    if delimiter != ";" and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in cells):
        raise InputError(
            f"{file}: the comma in {cells[0]!r} may mark decimals or thousands; "
            "give --decimal , or remove the thousands marks"
        )
    return ","


def _refuse_thousands_points(file: str, rows: list[list[str]]) -> None:
    """Refuse points that may separate thousands, such as 1.003 in a column with 967."""
    dotted = {cell for row in rows for cell in row if "." in cell and NUMBER.search(cell)}
    if not dotted or not all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell) for cell in dotted):
        return
    for column in zip_longest(*rows, fillvalue=""):
        marked = {*column} & dotted
        if marked and any(re.fullmatch(r"-?\d{1,3}", cell) for cell in column):
            raise InputError(
                f"{file}: the point in {min(marked)!r} may mark decimals or thousands; "
                "give --decimal . or remove the thousands marks"
            )
