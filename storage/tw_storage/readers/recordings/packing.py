"""Skip sorting for long tables that list one series after another, as most do."""

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from ..packs import Pack
from ..samples import boundaries, numbered
from ..tables.cells import changes
from ..tables.joining import joined

PACK_ROWS = 1 << 19
HELD_BYTES = 64 << 20


class Rows(NamedTuple):
    """A table as in `Samples`, and the record, the file and the length of each run of its rows."""

    table: pa.Table
    record: np.ndarray
    file: np.ndarray
    lengths: np.ndarray

    def numbered(self) -> pa.Table:
        return numbered(self.table, *(np.repeat(own, self.lengths) for own in self[1:3]))

    def split(self, runs: int) -> tuple[Rows, Rows]:
        rows = self.lengths[:runs].sum()
        head, rest = ([own[part] for own in self[1:]] for part in (slice(runs), slice(runs, None)))
        return Rows(self.table[:rows], *head), Rows(self.table[rows:], *rest)


@dataclass
class Packer:
    """Holds packs until the inputs end, since even the last row may belong to the first record."""

    cleanup: ExitStack
    loose: list[Rows] = field(default_factory=list)
    loose_rows: int = 0
    last_record: int = 0
    held: list[Pack] = field(default_factory=list)
    held_bytes: int = 0
    spill: IO[bytes] | None = None
    spilled: int = 0

    def add(self, rows: Rows) -> bool:
        """Add rows. Returns False if they need sorting; `tables` then yields all rows so far."""
        record = rows.record
        is_in_order = bool(record[0] >= self.last_record and (record[1:] >= record[:-1]).all())
        is_large = len(rows.table) >= PACK_ROWS and record[-1] > self.last_record
        if is_in_order and is_large and self.held_bytes:
            # Joining a large table to the rows that were left over would copy it.
            head, rows = rows.split(int(record.searchsorted(self.last_record, "right")))
            self.loose.append(head)
            is_in_order = self.pack(final=True)
        self.loose.append(rows)
        self.loose_rows += len(rows.table)
        self.last_record = record[-1]
        return is_in_order and (self.loose_rows < PACK_ROWS or self.pack(final=False))

    def pack(self, final: bool) -> bool:
        """Pack the loose rows, or return False. Unless `final`, the last record stays loose."""
        tables, *runs = zip(*self.loose, strict=True)
        loose = Rows(joined(tables), *map(np.concatenate, runs))
        whole, rest = loose.split(boundaries(loose.record)[-1 if final else -2])
        if not len(whole.table) or (pack := _packed(whole)) is None:
            return False
        self.loose, self.loose_rows = [] if final else [rest], len(rest.table)
        self._keep(pack)
        return True

    def packs(self) -> Iterator[Pack]:
        yield from self.held
        if self.spill:
            self.spill.seek(0)
            yield from (pickle.load(self.spill) for _ in range(self.spilled))

    def tables(self) -> Iterator[pa.Table]:
        yield from (pack.rows() for pack in self.packs())
        yield from (rows.numbered() for rows in self.loose)

    def _keep(self, pack: Pack) -> None:
        self.held_bytes += pack.nbytes
        if self.held_bytes <= HELD_BYTES:
            self.held.append(pack)
            return
        self.spill = self.spill or self.cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        pickle.dump(pack, self.spill, pickle.HIGHEST_PROTOCOL)
        self.spilled += 1


def _packed(rows: Rows) -> Pack | None:
    """The rows as a Pack, or None if they are unsorted or packing would lose something."""
    table, edges = rows.table, boundaries(rows.record)
    first = edges[:-1]
    if (rows.file[first] != rows.file[edges[1:] - 1]).any():
        return None
    lengths = np.add.reduceat(rows.lengths, first)
    starts = lengths.cumsum() - lengths
    heads = numbered(table.take(starts), rows.record[first], rows.file[first])
    last_rows = table["row"].take(starts + lengths - 1).to_numpy()
    if (last_rows - heads["row"].to_numpy() != lengths - 1).any():
        return None
    for name in table.column_names:
        if name.startswith("meta:") and not np.isin(changes(table[name]), starts).all():
            return None
    time = table["time"].to_numpy()
    if not np.ptp(lengths) and (time.reshape(len(lengths), -1) == time[: lengths[0]]).all():
        time = time[: lengths[0]].copy()
    if not np.isin(np.flatnonzero(time[1:] <= time[:-1]) + 1, starts).all():
        return None
    names = (name for name in table.column_names if name.startswith("channel:"))
    return Pack(heads, lengths, {name: table[name].to_numpy() for name in names}, time)
