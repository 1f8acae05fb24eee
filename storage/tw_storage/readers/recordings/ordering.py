"""Put the rows of long tables in order of series and time, however many there are.

Rows that outgrow memory are sorted in runs, which go to a temporary file in small pages. Pages are
then read back in order of their first row: all that sorts before the next unread page is final.
"""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from .. import names
from ..samples import Recordings, Samples, numbered
from ..tables.joining import joined

RUN_BYTES = 64 << 20
PAGES_PER_RUN = 512
CHUNK_ROWS = 1 << 19


@dataclass(frozen=True, order=True)
class Page:
    record: int
    time: Any
    offset: int
    size: int


@dataclass
class Sorter:
    """Series keep the order in which their ids first appear."""

    cleanup: ExitStack
    like: Samples | None = None
    records: dict[str | tuple[str, str], int] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    held: list[pa.Table] = field(default_factory=list)
    held_bytes: int = 0
    pages: list[Page] = field(default_factory=list)
    spill: IO[bytes] | None = None

    def add(self, samples: Samples) -> None:
        self.like = self.like or samples
        table = _conformed(samples, self.like)
        file = self.files.setdefault(samples.file, len(self.files))
        self.held.append(numbered(table, self._records(samples), file))
        self.held_bytes += self.held[-1].nbytes
        if self.held_bytes > RUN_BYTES:
            self._spill_run()

    def recordings(self) -> Recordings:
        assert self.like is not None
        ids = [key if isinstance(key, str) else key[1] for key in self.records]
        self.records.clear()
        return Recordings(self.like, ids, list(self.files), self._merged())

    def _records(self, samples: Samples) -> np.ndarray | int:
        if samples.ids is None:
            return self.records.setdefault(samples.file, len(self.records))
        ids = pc.unique(samples.ids)
        # Without times nothing says how rows of two files interleave, so their ids stay apart.
        keys = ids.to_pylist() if samples.timed else [(samples.file, i) for i in ids.to_pylist()]
        numbers = np.array([self.records.setdefault(key, len(self.records)) for key in keys], "i4")
        return np.repeat(numbers[np.asarray(pc.index_in(samples.ids, ids))], samples.id_rows)

    def _take_run(self) -> pa.Table:
        run, self.held, self.held_bytes = joined(self.held), [], 0
        return _sorted(run)

    def _spill_run(self) -> None:
        self.spill = self.spill or self.cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        run = self._take_run()
        for page in run.to_batches(len(run) // PAGES_PER_RUN + 1):
            offset = self.spill.tell()
            with pa.ipc.new_stream(self.spill, page.schema) as writer:
                writer.write(page)
            record, time = (page[name][:1].to_numpy()[0] for name in ("record", "time"))
            self.pages.append(Page(record, time, offset, self.spill.tell() - offset))

    def _merged(self) -> Iterator[pa.Table]:
        if self.spill is None:
            yield from _chunks(self._take_run())
            return
        if self.held:
            self._spill_run()
        pages, step = sorted(self.pages), PAGES_PER_RUN // 4
        for start in range(0, len(pages), step):
            for page in pages[start : start + step]:
                self.spill.seek(page.offset)
                self.held.append(pa.ipc.open_stream(self.spill.read(page.size)).read_all())
            run = self._take_run()
            final = len(run)
            if start + step < len(pages):
                unread = pages[start + step]
                record, time = run["record"].to_numpy(), run["time"].to_numpy()
                same = record == unread.record
                final = int(((record < unread.record) | (same & (time < unread.time))).sum())
            self.held = [run[final:]]
            yield from _chunks(run[:final])


def _sorted(table: pa.Table) -> pa.Table:
    record, time = table["record"], table["time"]
    goes_on = pc.and_(pc.equal(record[1:], record[:-1]), pc.greater(time[1:], time[:-1]))
    if pc.all(pc.or_(goes_on, pc.greater(record[1:], record[:-1])), min_count=0).as_py():
        return table
    # As np.lexsort, but several times faster: one integer holds the record and the time's rank.
    by_time = np.argsort(time.to_numpy())
    keys = (record.to_numpy()[by_time].astype(np.int64) << 32) | np.arange(len(table))
    return table.take(by_time[np.sort(keys) & 0xFFFFFFFF])


def _chunks(table: pa.Table) -> Iterator[pa.Table]:
    return (table[start : start + CHUNK_ROWS] for start in range(0, len(table), CHUNK_ROWS))


def _conformed(samples: Samples, like: Samples) -> pa.Table:
    """The table under the first file's names for the channels."""
    if sorted(map(names.plain, samples.channels)) != sorted(map(names.plain, like.channels)):
        raise InputError(
            f"{samples.file}, row 1: has the channels {names.listed(samples.channels)}, "
            f"but {like.file} has {names.listed(like.channels)}"
        )
    if (samples.timed, samples.table["time"].type) != (like.timed, like.table["time"].type):
        raise InputError(f"{samples.file}: its times are not of the same kind as in {like.file}")
    own = names.resolve(like.channels, samples.channels, samples.file, "--signal")
    pairs = zip(own, like.channels, strict=True)
    return samples.table.rename_columns({f"channel:{a}": f"channel:{b}" for a, b in pairs})
