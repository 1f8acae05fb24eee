"""Sort the rows of long tables by series and time, with an external merge sort.

Rows that outgrow memory are sorted in runs, which go to a temporary file in small pages. Pages are
read back in order of their first row, so rows that sort before the next unread page are final.
"""

import operator
import tempfile
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError, listed
from ...limits import check_size
from ...units import converted
from .. import names
from ..samples import Recordings, Samples, with_column
from ..tables.joining import joined
from .linking import Links
from .packing import Packer, Rows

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
    """Sorts rows by record, then time. Records keep the order in which their ids first appear."""

    cleanup: ExitStack
    packer: Packer | None
    """The fast path, used while rows arrive in order. None if records are to be cut."""
    links: Links = field(default_factory=Links)
    like: Samples | None = None
    records: dict[str | tuple[str, str], int] = field(default_factory=dict)
    files: dict[str, int] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """For each file, the file whose record its rows belong to if they have no id."""
    tags: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, Counter[str]] = field(default_factory=dict)
    """How often each spelling of each tag occurs, since "Temp" and "temp" are one tag."""
    units: dict[str, str] = field(default_factory=dict)
    held: list[pa.Table] = field(default_factory=list)
    held_bytes: int = 0
    pages: list[Page] = field(default_factory=list)
    spill: IO[bytes] | None = None

    def add(self, samples: Samples) -> None:
        self.like = self.like or samples
        if samples.file not in self.owners:
            # Without ids each file is a record, unless each tag has a file of its own.
            is_new_tag = samples.is_tagged and not {*map(_tag_key, samples.channels)} & {*self.tags}
            self.owners[samples.file] = self.like.file if is_new_tag else samples.file
        table = self._conformed(samples, self.like)
        file = self.files.setdefault(samples.file, len(self.files))
        record = self._records(samples)
        self.links.add(samples, record)
        lengths = np.full(len(record), len(table) if samples.ids is None else samples.id_rows)
        rows = Rows(table, record, np.full(len(record), file, np.int32), lengths)
        if samples.is_tagged:
            self.packer = None
        if not self.packer:
            self._hold(rows.numbered())
        elif not self.packer.add(rows):
            self._unpack(self.packer)

    def recordings(self) -> Recordings:
        assert self.like is not None
        ids = [key if isinstance(key, str) else key[1] for key in self.records]
        self.records.clear()
        tags = {key: self.spellings[key].most_common(1)[0][0] for key in self.tags}
        units = {tags.get(key, key): unit for key, unit in self.units.items()}
        like = replace(self.like, channels=tuple(tags.values()) or self.like.channels, units=units)
        if self.packer and self.packer.pack(final=True):
            packer = self.packer
            return Recordings(like, ids, list(self.files), packer.tables, packs=packer.packs)
        if self.packer:
            self._unpack(self.packer)
        if self.spill is None:
            return Recordings(like, ids, list(self.files), partial(_chunks, self._take_run()))
        if self.held:
            self._spill_run()
        return Recordings(like, ids, list(self.files), partial(self._merged, self.spill))

    def _conformed(self, samples: Samples, like: Samples) -> pa.Table:
        """The table, with its channels converted to the first file's names and units."""
        clocks = {(s.timed, s.table["time"].type) for s in (samples, like)}
        if len(clocks) > 1:
            raise InputError(
                f"{samples.file}: its times are not of the same kind as in {like.file}"
            )
        if samples.is_tagged and like.is_tagged:
            return self._with_numbered_tags(samples)
        if (samples.channels, samples.is_tagged, samples.units) == (
            like.channels,
            like.is_tagged,
            {},
        ):
            return samples.table
        spelled = (sorted(map(names.plain, s.channels)) for s in (samples, like))
        if samples.is_tagged or like.is_tagged or operator.ne(*spelled):
            raise InputError(
                f"{samples.file}, row 1: has the channels {listed(samples.channels)}, "
                f"but {like.file} has {listed(like.channels)}"
            )
        own = names.resolve(like.channels, samples.channels, samples.file, "--signal")
        pairs = dict(zip(own, like.channels, strict=True))
        table = samples.table.rename_columns({f"channel:{a}": f"channel:{pairs[a]}" for a in own})
        for name, unit in samples.units.items():
            if self.units.setdefault(pairs[name], unit) != unit:
                column = f"channel:{pairs[name]}"
                values = self._converted(table[column].to_numpy(), pairs[name], unit, samples.file)
                table = with_column(table, column, values)
        return table

    def _with_numbered_tags(self, samples: Samples) -> pa.Table:
        """The table, with its own tag numbers replaced by those that all the inputs share."""
        tag, value = samples.table["tag"].to_numpy(), samples.table["value"].to_numpy().copy()
        numbers, counts = [], np.bincount(tag)
        for at, name in enumerate(samples.channels):
            key, unit = _tag_key(name), samples.units.get(name)
            numbers.append(self.tags.setdefault(key, len(self.tags)))
            self.spellings.setdefault(key, Counter())[name] += counts[at]
            if unit and self.units.setdefault(key, unit) != unit:
                value[tag == at] = self._converted(value[tag == at], key, unit, samples.file)
        check_size(samples.file, len(self.tags), 1)
        table = with_column(samples.table, "tag", np.array(numbers, np.int32)[tag])
        return with_column(table, "value", value)

    def _converted(self, values: np.ndarray, channel: str, unit: str, file: str) -> np.ndarray:
        return converted(values, unit, self.units[channel], f"{file}: {channel}")

    def _records(self, samples: Samples) -> np.ndarray:
        """The record number of each run of rows."""
        records = self.records
        if samples.ids is None:
            return np.array([records.setdefault(self.owners[samples.file], len(records))], "i4")
        ids = samples.ids.dictionary.to_numpy(zero_copy_only=False).tolist()
        # Without times nothing says how rows of two files interleave, so their ids stay apart.
        keys = ids if samples.timed else [(samples.file, one) for one in ids]
        numbers = np.array([records.setdefault(key, len(records)) for key in keys], "i4")
        return numbers[samples.ids.indices.to_numpy()]

    def _unpack(self, packer: Packer) -> None:
        self.packer = None
        for table in packer.tables():
            self._hold(table)

    def _hold(self, table: pa.Table) -> None:
        self.held.append(table)
        self.held_bytes += table.nbytes
        if self.held_bytes > RUN_BYTES:
            self._spill_run()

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

    def _merged(self, spill: IO[bytes]) -> Iterator[pa.Table]:
        self.held = []
        pages, step = sorted(self.pages), PAGES_PER_RUN // 4
        for start in range(0, len(pages), step):
            for page in pages[start : start + step]:
                spill.seek(page.offset)
                self.held.append(pa.ipc.open_stream(spill.read(page.size)).read_all())
            run = self._take_run()
            final = len(run)
            if start + step < len(pages):
                unread = pages[start + step]
                record, time = run["record"].to_numpy(), run["time"].to_numpy()
                same = record == unread.record
                final = int(((record < unread.record) | (same & (time < unread.time))).sum())
            self.held = [run[final:]]
            yield from _chunks(run[:final])


def _tag_key(name: str) -> str:
    """A key that ignores a tag's case, except in short symbols such as T and t."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".") if len(name) > 2 else name


def _sorted(table: pa.Table) -> pa.Table:
    record, time = table["record"], table["time"]
    goes_on = pc.and_(pc.equal(record[1:], record[:-1]), pc.greater(time[1:], time[:-1]))
    if pc.all(pc.or_(goes_on, pc.greater(record[1:], record[:-1])), min_count=0).as_py():
        return table
    # As np.lexsort, but several times faster: one integer holds the record and the time's rank.
    times = time.to_numpy()
    by_time = np.arange(len(table)) if (times[1:] >= times[:-1]).all() else np.argsort(times)
    keys = (record.to_numpy()[by_time].astype(np.int64) << 32) | np.arange(len(table))
    return table.take(by_time[np.sort(keys) & 0xFFFFFFFF])


def _chunks(table: pa.Table) -> Iterator[pa.Table]:
    return (table[start : start + CHUNK_ROWS] for start in range(0, len(table), CHUNK_ROWS))
