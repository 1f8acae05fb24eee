"""Convert a table's cells to numbers, times and text, and name any cell that fails."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ..samples import Column, boundaries

Kind = Literal["number", "time", "text", "list", "empty"]

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "<na>", "nat")
# These patterns run in both Python and Arrow, so they use only syntax that both support.
NUMBER = re.compile(r"(?i)^[-+−]?(\d+[.,]?\d*|[.,]\d+|inf|infinity)(e[-+]?\d+)?$")
TIME_LIKE = re.compile(
    r"(?i)^(\d{1,4}[-/]\d\d?[-/]\d{2,4}|\d\d?\.\d\d?\.\d{2,4}|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9} \d\d?,? \d{4})($|[t ,]+\d)|^\d\d?:\d\d|^\d{4}-[01]\d$"
)
# A column of '12 kg' or '(1,234.5)' is meant as numbers, and must not be set aside as text.
MEANT_AS_NUMBER = (
    NUMBER.pattern + r"|^[-+−($€£]*\s?\d[\d.,'\s\x{a0}\x{202f}]*(e[-+]?\d+)?([-)%]| \D{1,6})?$"
)
TOTALS = r"(?i)^\s*(grand )?totals?:?\s*$"


@dataclass(frozen=True)
class Cells:
    """Some rows of a table."""

    file: str
    table: pa.Table
    rows: np.ndarray
    """The number of each row in the file."""
    decimal: str = "."
    missing: tuple[str, ...] = ()
    """The user's own words for a missing number."""

    @classmethod
    def of(cls, file: str, table: pa.Table, first_row: int) -> Cells:
        """Wrap a typed table, simplifying its types. Struct fields become columns such as acc.x."""
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        table = pa.table(list(map(_plain, table.columns)), table.column_names)
        return cls(file, table, np.arange(first_row, first_row + len(table)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice) -> Cells:
        return replace(self, table=self.table[rows], rows=self.rows[rows])

    def column(self, name: str) -> Column:
        """A column, with null in place of the user's words for a missing number."""
        return self._blanked(self.table[name])

    def is_filled(self, name: str) -> bool:
        return (
            kind_of(self.table[name]) in ("number", "time") and not is_blank(self.table[name]).all()
        )

    def _blanked(self, cells: Column) -> Column:
        if not self.missing or not is_text(cells):
            return cells
        is_code = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(self.missing))
        return pc.if_else(is_code, None, cells)

    def numbers(self, names: Sequence[str]) -> np.ndarray:
        """The columns as (column, row), converted in one call: a table may have thousands."""
        columns = self.table.select(names).columns
        if len({column.type for column in columns}) > 1:
            return np.concatenate([self.numbers([name]) for name in names])
        chunks = [chunk for column in columns for chunk in column.chunks]
        numbers = self.converted(
            pa.chunked_array(chunks, columns[0].type),
            lambda cells: to_numbers(self._blanked(cells), self.decimal),
            names,
            f"a number with {self.decimal!r} as its --decimal mark"
            if self.decimal == ","
            else "a number; if it stands for a missing one, give it to --missing",
        )
        return numbers.reshape(len(names), len(self))

    def text(self, name: str) -> Column:
        return to_text(self.table[name])

    def is_clock(self, name: str) -> bool:
        return share_matching(self.table[name].cast(pa.string()), r"^\s*\d+:\d\d") > 0.5

    def ids(self, names: Sequence[str]) -> Column | None:
        """Each row's id, joined from these columns as in 'anna/3'. None if there are none."""
        parts = [to_text(self.table[name]) for name in names]
        for name, part in zip(names, parts, strict=True):
            if (row := pc.index(part, "").as_py()) >= 0:
                raise self.error(row, f"has no id in column {name}")
        return pc.binary_join_element_wise(*parts, "/") if parts else None

    def converted(
        self,
        cells: Column,
        convert: Callable[[Column], np.ndarray],
        names: Sequence[str],
        expected: str,
    ) -> np.ndarray:
        """Convert `cells`, which are the columns `names` end to end."""
        try:
            return convert(cells)
        except ValueError, pa.ArrowNotImplementedError:
            index = first_failure(cells, convert)
        column, row = divmod(index, len(self))
        raise self.error(row, f"{shown(cells[index])} in column {names[column]} is not {expected}")

    def error(self, index: int, problem: str) -> InputError:
        return InputError(f"{self.file}, row {self.rows[index]}: {problem}")


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _plain(column.cast(kind.value_type))
    if pa.types.is_map(kind):
        spelled = [json.dumps(dict(one), default=str) if one else "" for one in column.to_pylist()]
        return pa.chunked_array([spelled], pa.string())
    if kind == pa.uuid():
        return pa.chunked_array([[one and str(one) for one in column.to_pylist()]], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return _plain(pa.chunked_array([part.storage for part in column.chunks], kind.storage_type))
    if (
        pa.types.is_binary(kind)
        or pa.types.is_large_binary(kind)
        or pa.types.is_fixed_size_binary(kind)
    ):
        # Every block must spell its ids alike, so keys of a fixed size are never taken for text.
        if not pa.types.is_fixed_size_binary(kind):
            with suppress(pa.ArrowInvalid):
                return column.cast(pa.string())
        return pa.chunked_array([[(one or b"").hex() for one in column.to_pylist()]], pa.string())
    wider = {pa.string_view(): pa.string(), pa.float16(): pa.float32()}
    return column.cast(wider[kind]) if kind in wider else column


def is_text(column: Column) -> bool:
    return column.type in (pa.string(), pa.large_string())


def kind_of(column: Column) -> Kind:
    """What most cells of a column hold."""
    if pa.types.is_nested(column.type):
        return "list"
    if pa.types.is_temporal(column.type):
        return "time"
    if pa.types.is_boolean(column.type):
        return "text"
    if not is_text(column):
        return "empty" if pa.types.is_null(column.type) else "number"
    with suppress(pa.ArrowInvalid):
        column.cast(pa.float64())
        return "number"
    cells = present(column).drop_null()
    if not len(cells):
        return "empty"
    if share_matching(cells, TIME_LIKE.pattern) > 0.5:
        return "time"
    return "number" if share_matching(cells, MEANT_AS_NUMBER) >= 0.5 else "text"


def share_matching(cells: Column, pattern: str) -> float:
    return pc.mean(pc.match_substring_regex(cells, pattern)).as_py() or 0.0


def present(cells: Column) -> Column:
    """Text cells without their outer spaces, and null where they spell a missing value."""
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(MISSING)), None, cells)


def to_numbers(cells: Column, decimal: str = ".") -> np.ndarray:
    if is_text(cells):
        if decimal == ",":
            # A point would be a thousands separator or a typo, so make the cast fail.
            cells = pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")
        try:
            cells = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            cells = pc.replace_substring(present(cells), "−", "-").cast(pa.float64())
    elif not pa.types.is_floating(cells.type):
        narrow = pa.types.is_integer(cells.type) and cells.type.bit_width <= 16
        cells = cells.cast(pa.float32() if narrow else pa.float64(), safe=False)
    return cells.to_numpy(zero_copy_only=False)


def to_text(cells: Column) -> Column:
    """Ids and labels as the user wrote them, and "" where there is none."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        if pc.all(pc.equal(pc.floor(cells), cells)).as_py():
            cells = cells.cast(pa.int64())
    cells = pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")
    # Normalise to NFC, since macOS writes accents as separate combining characters.
    return cells if pc.all(pc.string_is_ascii(cells)).as_py() else pc.utf8_normalize(cells, "NFC")


def is_blank(column: Column) -> np.ndarray:
    missing = pc.is_null(column, nan_is_null=True)
    return np.asarray(pc.or_kleene(missing, pc.equal(column, "")) if is_text(column) else missing)


def changes(column: Column) -> np.ndarray:
    """The indices of rows that differ from the one before. Missing values count as equal."""
    if pa.types.is_integer(column.type) and not column.null_count:
        return boundaries(np.asarray(column))[1:-1]
    missing = np.asarray(pc.is_null(column, nan_is_null=True))
    differs = np.asarray(pc.not_equal(column[1:], column[:-1]).fill_null(True))
    return np.flatnonzero(differs & ~(missing[1:] & missing[:-1])) + 1


def first_failure(cells: Column, convert: Callable[[Column], object]) -> int:
    """Bisect for the first cell that cannot be converted."""
    low, high = 0, len(cells)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            convert(cells[low:middle])
            low = middle
        except ValueError, pa.ArrowNotImplementedError:
            high = middle
    return low


def shown(cell: pa.Scalar) -> str:
    return repr(str(cell.as_py())[:40])
