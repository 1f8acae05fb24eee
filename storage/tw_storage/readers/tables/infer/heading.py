"""The rows of names and units above a table's data, however many there are."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ... import names
from ..cells import MISSING, NUMBER, TIME_LIKE

Row = list[str]

BODY_ROWS = 10
UNIT = re.compile(
    r"[\[(].*[\])]|(1(?=/)|[nuµμmckMG]?(s|m|g|V|A|W|Wh|N|Nm|Nmm|Pa|Hz|J|l|L|bar|mol|S|T|Ohm)|sec|min|h"
    r"|rad|(?i:deg(rees?)?|°) ?[CF]?|C|K|%|-|rpm|bpm|ppm|mmHg|psi|a\.?u\.?|TS|RN"
    r"|(?i:seconds?|volts?|watts?|meters?|metres?|percent))(\^?-?[23²³])?([/*·. ]\S{1,8})*"
)


@dataclass(frozen=True)
class Heading:
    names: Row
    """The column names, blank where a column has none."""
    rows: int
    """The number of rows before the data."""
    units: Mapping[str, str] = field(default_factory=dict)
    rate: float | None = None
    """The number that stands alone above the names, as Vicon's frequency does."""


def is_value(cell: str) -> bool:
    return bool(NUMBER.search(cell) or TIME_LIKE.search(cell))


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not is_value(cell)


@dataclass(frozen=True)
class Body:
    """What the columns hold, judged by the last rows of the file's head, which are surely data."""

    width: int
    numeric: list[int]
    text: list[int]
    used: list[int]
    """The columns that need a name. The first does not, since it may count the rows."""
    most_values: int
    has_row_names: bool

    @classmethod
    def of(cls, rows: list[Row]) -> Body:
        last = [row for row in rows if any(row)][-BODY_ROWS:]
        width = Counter(map(len, reversed(last))).most_common(1)[0][0]
        last = [row for row in last if len(row) == width and any(map(is_value, row))]
        columns = list(zip(*last, strict=True))
        values = np.array([[*map(is_value, row)] for row in last]).reshape(-1, width)
        counts = values.sum(axis=0).tolist()
        words = [sum(map(is_word, own)) for own in columns]
        numeric = [at for at, count in enumerate(words) if count < counts[at]]
        return cls(
            width,
            numeric,
            [at for at, count in enumerate(words) if count and count >= counts[at]],
            [at for at, own in enumerate(columns) if at and any(own)],
            int(values[:, numeric].sum(axis=1).max(initial=0)),
            len({row[0] for row in last}) == len(last),
        )

    def numeric_cells(self, row: Row) -> Row:
        return [row[at] for at in self.numeric if at < len(row)]

    def is_like(self, row: Row) -> bool:
        """Whether the row is data, and not a setting such as 'Samples,70,70'."""
        is_setting = self.numeric[0] == 0 and is_word(row[0])
        return sum(map(is_value, self.numeric_cells(row))) > self.most_values / 2 and not is_setting

    def has_text(self, row: Row) -> bool:
        """Whether the row says anything in a column of text, as an id would."""
        cells = (row[at].lower() for at in self.text if at < len(row))
        return any(cell.strip("-") not in ("", "unit", "units") for cell in cells)

    def has_units(self, row: Row) -> bool:
        cells = list(filter(None, self.numeric_cells(row)))
        if not cells or any(map(is_value, cells)):
            return False
        # Beside text, an id such as 'A' and some dashes are a series without samples.
        if self.has_text(row) and not any(map(is_word, self.numeric_cells(["", *row[1:]]))):
            return False
        known = [cell for cell in cells if UNIT.fullmatch(cell) or not cell.strip("-")]
        return len(known) > len(cells) / 2

    def is_named_by(self, row: Row) -> bool:
        named = list(filter(None, row))
        return all(row[at].strip("-") for at in self.used) and len({*named}) == len(named)

    def fitted(self, row: Row, is_lowest: bool) -> Row | None:
        """The row padded or trimmed to the table's width, or None if it is not part of it."""
        last = self.width - 1
        may_be_r = is_lowest and self.has_row_names
        if may_be_r and len(row) == last and last in self.used and all(row):
            return ["", *row]  # R writes no cell above its row names.
        # A row may be short, since its last marker name stands for three columns.
        if any(row[self.width :]) or len(row) <= max([0, *self.used[-3:-2]]):
            return None
        return [*row, *[""] * self.width][: self.width]


def find_heading(rows: list[Row]) -> Heading | None:
    """The heading, or None unless rows without numbers clearly name the numeric columns below."""
    body = Body.of(rows)
    found: list[int] = []
    ended = False
    for number, row in enumerate(rows if body.numeric else ()):
        cells = body.numeric_cells(row)
        count, has_words = sum(map(is_value, cells)), any(map(is_word, cells))
        is_named = bool(found) and len(rows[found[0]]) == body.width and _has_roles(rows[found[0]])
        if (has_words and not count) or body.has_units(row):
            found, ended = [*([] if ended else found), number], False
        elif len(row) == body.width and count and (is_named or body.is_like(row)):
            break
        else:
            ended = ended or any(row)
    else:
        return None
    fitted = {at: own for at in found if (own := body.fitted(rows[at], at == found[-1]))}
    if not found or found[-1] not in fitted:
        return None
    above = (" ".join(row).strip() for row in reversed(rows[: found[0]]))
    rate = next((float(text) for text in above if re.fullmatch(r"\d+(\.\d+)?", text)), None)
    return _heading(fitted, body, rate)


def _heading(rows: dict[int, Row], body: Body, rate: float | None) -> Heading | None:
    numbers, stack = list(rows), list(rows.values())
    end, units = numbers[-1] + 1, [""] * body.width
    if at := next((at for at, row in enumerate(stack) if at and body.has_units(row)), 0):
        # Drop any rows below the units, where a logger may state how it averages.
        stack, units = stack[:at], stack[at]
    elif len(stack) > 1 and body.is_named_by(stack[-2]):
        is_unlike_names = _has_roles(stack[-2]) > _has_roles(stack[-1])
        if is_unlike_names or not body.is_named_by(stack[-1]):
            units = stack.pop()
            if body.has_text(units) or any(cell.startswith("#") for cell in units):
                # This is not a row of units, but one of data whose numbers are all corrupt.
                end, units = numbers[-2] + 1, [""] * body.width

    columns = stack.pop()
    while stack and any(stack[-1][1:]):
        if body.is_named_by(columns) and _is_apart(stack[-1], columns):
            break
        columns = _joined(stack.pop(), columns)
    if not body.is_named_by(columns):
        return None
    stated = zip(columns, (unit.strip("[]()") for unit in units), strict=True)
    return Heading(columns, end, {name: unit for name, unit in stated if unit.strip("-")}, rate)


def _is_apart(upper: Row, lower: Row) -> bool:
    """Whether the upper row is a title or a setting, and not part of the names."""
    return bool(upper[0]) and (bool(lower[0]) or not _has_roles(upper[:1]))


def _joined(upper: Row, lower: Row) -> Row:
    """Join two rows of names. An upper name, such as a marker's, spans columns up to the next."""
    group, joined = "", []
    for above, below in zip(upper, lower, strict=True):
        group = above or group
        joined.append("_".join(filter(None, [group, below])) if below else above)
    return joined


def _has_roles(row: Row) -> bool:
    return any(names.is_time(name) or names.plain(name) in names.ID for name in row)
