"""The rows of names and units above a table's data, however many there are."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from ... import names
from ..cells import MISSING, NUMBER, TIME_LIKE

Row = list[str]

BODY_ROWS = 10
UNIT = re.compile(
    r"[\[(].*[\])]|(1|[nuµμmckMG]?(s|m|g|V|A|W|Wh|N|Nm|Nmm|Pa|Hz|J|l|L|bar|mol|S|T|Ohm)|sec|min|h"
    r"|rad|(?i:deg(rees?)?|°) ?[CF]?|C|K|%|-|rpm|bpm|ppm|mmHg|psi|a\.?u\.?|TS|RN"
    r"|(?i:seconds?|volts?|watts?|meters?|metres?|percent))(\^?-?[23²³])?([/*·. ]\S{1,8})*"
)


@dataclass(frozen=True)
class Heading:
    names: Row
    """Blank where a column has none."""
    rows: int
    """How many come before the data."""
    units: Mapping[str, str] = field(default_factory=dict)
    rate: float | None = None
    """The number that stands alone above the names, as Vicon's frequency does."""


def is_value(cell: str) -> bool:
    return bool(NUMBER.search(cell) or TIME_LIKE.search(cell))


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_value(cell)


def find_heading(rows: list[Row]) -> Heading | None:
    """None unless rows without numbers plainly name the columns of numbers below them."""
    body = [row for row in rows if any(row)][-BODY_ROWS:]
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    body = [row for row in body if len(row) == width]
    values = [[at for at, cell in enumerate(row) if is_value(cell)] for row in body[-3:]]
    numeric = sorted({at for row in values for at in row})
    used = [at for at in range(1, width) if any(row[at] for row in body if is_value_row(row))]

    found: list[int] = []
    ended = False
    for number, row in enumerate(rows):
        cells = [row[at] for at in numeric if at < len(row)]
        count = sum(map(is_value, cells))
        if _is_units(row) or (not count and any(map(is_word, cells))):
            found, ended = [*([] if ended else found), number], False
        elif len(row) == width and count > max(map(len, values)) / 2:
            break
        else:
            ended = ended or any(row)
    else:
        return None
    fitted = {number: own for number in found if (own := _fitted(rows[number], width, used, body))}
    if not found or found[-1] not in fitted:
        return None
    lone = ([cell for cell in row if cell] for row in reversed(rows[: found[0]]))
    above = next(filter(None, lone), [])
    rate = float(above[0]) if len(above) == 1 and re.fullmatch(r"\d+(\.\d+)?", above[0]) else None
    return _heading(fitted, numeric, used, rate)


def is_value_row(row: Row) -> bool:
    return any(map(is_value, row))


def _heading(
    rows: dict[int, Row], numeric: list[int], used: list[int], rate: float | None
) -> Heading | None:
    def is_complete(row: Row) -> bool:
        named = list(filter(None, row))
        return all(row[at] for at in used) and len({*named}) == len(named)

    numbers, stack = list(rows), list(rows.values())
    end, units = numbers[-1] + 1, [""] * len(stack[0])
    if at := next((at for at, row in enumerate(stack) if at and _is_units(row)), 0):
        # A logger may say below the units how it averages.
        stack, units = stack[:at], stack[at]
    elif (
        len(stack) > 1 and is_complete(stack[-2]) and _has_roles(stack[-2]) > _has_roles(stack[-1])
    ):
        last = stack.pop()
        if any(cell[:1] == "#" or (cell and at not in numeric) for at, cell in enumerate(last)):
            end = numbers[-2] + 1  # It is a row of data, all of whose numbers are spoilt.
        else:
            units = last
    elif len(stack) > 1 and is_complete(stack[-2]) and not is_complete(stack[-1]):
        units = stack.pop()

    columns = stack.pop()
    while (
        stack
        and any(stack[-1][1:])
        and not (is_complete(columns) and _is_apart(stack[-1], columns))
    ):
        columns = _joined(stack.pop(), columns)
    if not is_complete(columns):
        return None
    stated = zip(columns, (unit.strip("[]()") for unit in units), strict=True)
    return Heading(columns, end, {name: unit for name, unit in stated if unit.strip("-")}, rate)


def _fitted(row: Row, width: int, used: list[int], body: list[Row]) -> Row | None:
    """The row with a cell for each column, if it belongs to the table at all."""
    firsts = [other[0] for other in body]
    if len(row) == width - 1 and width - 1 in used and all(row) and len({*firsts}) == len(firsts):
        return ["", *row]  # R writes no cell above its row names.
    if any(row[width:]) or len(row) < max([0, *used[-3:-2]]) + 1:
        return None
    return [*row, *[""] * width][:width]


def _is_apart(upper: Row, lower: Row) -> bool:
    """Whether the upper row is a title or a setting, and no part of the names."""
    return bool(upper[0]) and (bool(lower[0]) or not _has_roles(upper[:1]))


def _joined(upper: Row, lower: Row) -> Row:
    """An upper name, such as a marker's, stands for the columns up to the next."""
    group, joined = "", []
    for above, below in zip(upper, lower, strict=True):
        group = above or group
        joined.append("_".join(filter(None, [group, below])) if below else above)
    return joined


def _is_units(row: Row) -> bool:
    cells = list(filter(None, row))
    known = [cell for cell in cells if UNIT.fullmatch(cell)]
    if not any(map(is_word, known)) or any(is_value(cell) and cell != "1" for cell in cells):
        return False
    return len(known) > len(cells) / 2 and row[0] != "1"


def _has_roles(row: Row) -> bool:
    return any(names.is_time(name) or names.plain(name) in names.ID for name in row)
