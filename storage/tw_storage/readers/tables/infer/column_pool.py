"""A table's columns while they are given their roles, and what the first rows show of each."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from ....errors import InputError
from ... import names
from ..cells import Cells, Kind, is_blank, kind_of, share_matching

KIND_ROWS = 500


class ColumnPool:
    """A table's columns, from which each role takes its own. `left` holds the unassigned ones."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.file: str = cells.file
        self.names: list[str] = cells.table.column_names
        self.saw_values = False
        """Whether inference has looked at cell values, beyond the kind of each column."""
        self._head = cells[:KIND_ROWS]
        self.left = dict.fromkeys(self.names)
        self._kinds: dict[str, Kind] = {}

    @property
    def cells(self) -> Cells:
        self.saw_values = True
        return self._cells

    def take(self, *columns: str | None) -> list[str]:
        taken = [name for name in columns if name is not None]
        for name in taken:
            self.left.pop(name, None)
        return taken

    def take_asked(self, asked: Iterable[str | None], flag: str) -> list[str]:
        return self.take(*names.resolve(filter(None, asked), self.names, self.file, flag))

    def kind(self, name: str) -> Kind:
        if name not in self._kinds:
            self._kinds[name] = kind_of(self._head.column(name))
        return self._kinds[name]

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [name for name in self.left if self.kind(name) in kinds]

    def values(self, name: str) -> np.ndarray:
        return self.cells.numbers([name])[0]

    def is_whole(self, name: str) -> bool:
        """Whether the column holds whole numbers, apart from missing ones."""
        if self.kind(name) != "number":
            return False
        values = self.values(name)
        return not (values > np.floor(values)).any()

    def has_fractions(self, name: str) -> bool:
        return share_matching(self.cells.table[name].cast(pa.string()), r"[.,]\d*[1-9]") > 0.5

    def distinct(self, columns: list[str]) -> int:
        return len(self.cells.table.group_by(columns, use_threads=False).aggregate([]))

    def determines(self, name: str, others: list[str]) -> bool:
        """Whether this column's value determines that of each other column, ignoring blanks."""
        for other in set(others) - {name}:
            pairs = self.cells.table.select([name, other])
            pairs = pairs.filter(~is_blank(pairs[other])).group_by([name, other]).aggregate([])
            if len(pairs) > len(pairs[name].unique()):
                return False
        return True

    def repeats(self, columns: list[str]) -> bool:
        return self.distinct(columns) < len(self.cells)

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.file}: {problem}")

    def unclear_layout(self) -> InputError:
        return self.error(
            "a row may be a series, or one sample of several channels or series; "
            "give --layout wide, --layout long or --layout columns"
        )
