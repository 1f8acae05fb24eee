"""Create a series store, or add to one."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from ..batch import SeriesBatch
from ..errors import DuplicateIdError, InputError, MisfitError, listed
from ..limits import check_size
from ..store import layout
from ..store.array import TIME
from ..store.folder import Location
from ..store.snapshot import Snapshot
from ..store.transaction import Transaction, transaction
from .ids import repeated
from .reader import BARRED, COMMITS, ID_HASH, SOURCES, hash_ids, read_ledger
from .revision import NEW, Revision, barring_keys
from .shards import Rows, ShardWriter
from .user_columns import as_text, storable, stored_names

CHECKPOINT_SECONDS = 2.0

_BATCHES_IN_BUFFER = 2**13


@contextmanager
def append_series(path: Location, may_be_empty: bool = False) -> Iterator[SeriesWriter]:
    """Lock a series store, creating it if needed, and add series to it in one transaction.

    This is a context manager. What is written is committed if the block ends without an error.
    Use `ingest` for files, and this for batches that you make yourself.

    Args:
        path: The store's path on local disk, or its S3 URL.
        may_be_empty: Do not raise if the store is new and no series were written.

    Yields:
        A writer whose `write` method takes a `SeriesBatch`.

    Raises:
        InputError: If two series share an id, or there are no series to store.
        StoreError: If another process holds the lock, or the series do not match the stored ones.

    Examples:
        >>> import tw_storage as tw
        >>> batch = tw.SeriesStore("results/series.zarr").read(slice(0, 10))
        >>> with tw.append_series("subset.zarr") as writer:
        ...     rows = writer.write(batch)
        >>> tw.SeriesStore("subset.zarr").n_series
        10
    """
    with transaction(path, "series") as held:
        writer = SeriesWriter(held)
        yield writer
        if writer.rows:
            writer._commit()
        elif not may_be_empty:
            raise InputError(f"{held.folder}: there are no series to store")


class SeriesWriter:
    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self._shards = ShardWriter(transaction)
        self._buffer: list[Rows] = []
        self._buffered_bytes = 0
        self._wrote_unit_column = False
        self._unsaved_sources: list[str] = []
        self._origins: list[tuple[range, Callable[[int], str]]] = []
        self._checkpointed = time.monotonic()
        # A killed run's checkpoint is valid until we resume it or start overwriting its shards.
        self._stale_checkpoint = "resume" in transaction.journal
        self._adopt(transaction.draft)
        self.base = transaction.base
        """The committed state."""
        self._stored_sources = set(self.sources)
        self._removed = np.arange(0)
        self._is_revising = False
        self.revision = Revision(self.base, np.arange(0), self._stored_sources)

    def _adopt(self, draft: Snapshot) -> None:
        self._draft = self._transaction.draft = draft
        self.rows = len(draft)
        """The number of rows, committed or not."""
        self.sources = {name: record for name, _, record in read_ledger(draft)}
        """The ledger: each source that has been added, and the record that came with it."""

    @property
    def dtype(self) -> np.dtype | None:
        """The signal's type, once a commit has fixed it."""
        return self.base["signal"].dtype if len(self.base) else None

    @property
    def channels(self) -> tuple[str, ...]:
        return tuple(self._draft.attrs.get("channels", ()))

    @property
    def units(self) -> dict[str, str]:
        """The unit of each channel for which some input stated one."""
        return self._draft.attrs.get("units", {})

    @property
    def _has_unit_coordinate(self) -> bool:
        """Whether to store units as the coordinate `unit`: not if a user's column has the name."""
        stored = self._draft.arrays.get("unit")
        is_taken = self._wrote_unit_column or (stored is not None and stored.dims == ("series",))
        return bool(self.units) and not is_taken

    def resume(self, still_wanted: Callable[[str, Any], bool]) -> int:
        """Resume from a killed run's checkpoint, if all the sources that it added are still wanted.

        Call this before anything is written. Returns the number of series that were recovered.
        """
        if not self._stale_checkpoint:
            return 0
        base = self._transaction.base
        staged = Snapshot.from_document(base.folder, self._transaction.journal["resume"])
        committed = len(base[SOURCES]) if SOURCES in base.arrays else 0
        added = list(read_ledger(staged))[committed:]
        if not all(still_wanted(name, record) for name, _, record in added):
            return 0
        self._stale_checkpoint = False
        self._adopt(staged)
        return len(staged) - len(base)

    def revise(self, rows: np.ndarray) -> None:
        """Make the series written from now on replace these stored rows, given in ascending order.

        A series that is written again unchanged keeps its row. The other rows are removed.
        """
        self._is_revising = True
        self.revision = Revision(self.base, rows, self._stored_sources)

    def remove(self, rows: np.ndarray) -> None:
        """Erase these series at the commit, and bar them from being ingested again."""
        if len(rows := np.setdiff1d(rows, np.append(self.base.removed_rows(), self._removed))):
            keys = barring_keys(self.base, rows, self._stored_sources)
            self._transaction.log(BARRED, "key", keys)
            self._removed = np.append(self._removed, rows)

    def write(self, batch: SeriesBatch, origin: Callable[[int], str] | None = None) -> np.ndarray:
        """Add series. Their arrays must not be changed afterwards: they are written later.

        `origin` says where the batch's i-th series came from, for the message about a duplicate.
        Returns each one's row, or `LEFT_OUT` for one that has been removed.
        """
        if not len(batch):
            return np.arange(0)
        rows = self._conform(batch)
        places = self.revision.place(rows)
        new = np.flatnonzero(places == NEW)
        places[new] = self.rows + np.arange(len(new))
        if len(new) == len(batch):
            self._append(rows, origin)
        elif len(new):
            self._append(_cut(rows, new), origin and partial(_origin_among, origin, new))
        return places

    def _append(self, rows: Rows, origin: Callable[[int], str] | None) -> None:
        count = len(rows["length"])
        if origin:
            self._origins.append((range(self.rows, self.rows + count), origin))
        self._buffer.append(rows)
        self._buffered_bytes += _size(rows)
        self.rows += count
        signal = self._draft.arrays.get("signal")
        shard_rows = layout.SHARD_ROWS if signal is None else signal.shard_rows
        if self._buffered_bytes > 2 * layout.SHARD_BYTES or len(self._buffer) > _BATCHES_IN_BUFFER:
            self._flush(everything=True)
        elif self.rows // shard_rows > len(self._draft) // shard_rows:
            self._flush(everything=False)

    def add_source(self, name: str, record: dict[str, Any]) -> None:
        """Record a source in the ledger, after writing its series. `record` must be JSON data."""
        self._unsaved_sources.append(json.dumps([name, self.rows, record]))
        self.sources[name] = record

    def checkpoint(self) -> None:
        """Every few seconds, save what `resume` needs. Call it between sources."""
        is_due = time.monotonic() - self._checkpointed >= CHECKPOINT_SECONDS
        if is_due and self.rows and not self._is_revising:
            self._save()
            self._shards.wait()
            self._transaction.note(resume=self._draft.document())
            self._checkpointed = time.monotonic()

    def _commit(self) -> None:
        base, removed = self.base, np.union1d(self._removed, self.revision.superseded)
        if self.rows > len(base):
            # A small input is checked before any file is written. A large one need not wait.
            if len(self._draft) > len(base):
                self._flush(everything=True)
            self._check_ids(removed)
        elif not (len(removed) or self._unsaved_sources) and self._draft.arrays == base.arrays:
            return
        self._save()
        self._transaction.remove(removed)
        if self.rows > len(base) or len(removed):
            self._draft.attrs["identity"] = self._transaction.fence.owner
            self._log(COMMITS, "commit", [self._draft.attrs["identity"]])
        if "channel" not in self._draft.arrays:
            channels = np.array(self._draft.attrs["channels"], object)
            self._transaction.replace("channel", ["channel"], channels)
        if self._has_unit_coordinate:
            units = np.array([self.units.get(name, "") for name in self.channels], object)
            self._transaction.replace("unit", ["channel"], units)
        # Clear the list of set-aside files, since their error messages may quote a removed series.
        forgotten = {"set_aside": None} if len(self._removed) else {}
        self._shards.wait()
        self._transaction.commit(claims=self._shards.open_claims() or None, **forgotten)

    def _conform(self, batch: SeriesBatch) -> Rows:
        """Convert a batch to the store's channel order, dtypes and names, or raise an error."""
        folder, attrs = self._draft.folder, self._draft.attrs
        length = np.asarray(batch.length, np.int64)
        times = slice(max(1, length.max()))
        check_size(str(folder), len(batch.channels), times.stop)
        signal = batch.signal[..., times]

        channels = attrs.setdefault("channels", list(batch.channels))
        if list(batch.channels) != channels:
            if sorted(batch.channels) != sorted(channels):
                raise MisfitError(
                    f"the channels are {listed(batch.channels)}, "
                    f"but those of {folder} are {listed(channels)}"
                )
            signal = signal[:, [batch.channels.index(name) for name in channels]]

        units = {**batch.units, **self.units}
        for name, unit in batch.units.items():
            if unit != units[name]:
                raise MisfitError(f"{name} is in {unit} here, but in {units[name]} in {folder}")
        if units:
            attrs["units"] = units

        if self.dtype is not None and signal.dtype != self.dtype:
            with np.errstate(over="ignore"):
                original, signal = signal, signal.astype(self.dtype)
            if not np.array_equal(signal, original, equal_nan=True):
                raise MisfitError(
                    f"these values need float64, and {folder} holds float32: "
                    "ingest all into a new store, or round them with --dtype float32"
                )

        clock = "date" if batch.start.dtype.kind == "M" else "number"
        if attrs.setdefault("time_kind", clock) != clock:
            raise MisfitError(f"times are {clock}s here, but {attrs['time_kind']}s in {folder}")
        time_type = TIME if clock == "date" else np.dtype("float64")

        ids = as_text(batch.series_id)
        rows = {
            "signal": signal,
            "series_id": ids,
            ID_HASH: hash_ids(ids),
            "label": as_text(batch.label),
            "length": length,
            "start": batch.start.astype(time_type, copy=False),
            "end": batch.end.astype(time_type, copy=False),
        }
        if batch.timestamps is not None:
            rows["timestamps"] = batch.timestamps[:, times].astype(time_type, copy=False)
        taken = ["unit"] if self._has_unit_coordinate else []
        for name, stored in stored_names(batch.columns, taken).items():
            rows[stored] = storable(batch.columns[name])
        self._wrote_unit_column |= "unit" in rows
        return rows

    def _flush(self, everything: bool) -> None:
        """Write the buffered series: all, or those that complete a shard."""
        if self._stale_checkpoint:
            self._transaction.note(resume=None)
            self._stale_checkpoint = False
        if "signal" not in self._draft.arrays:
            self._shards.lay_out(self._buffer)
        shard_rows = self._draft["signal"].shard_rows
        while left := self.rows - len(self._draft):
            room = shard_rows - len(self._draft) % shard_rows
            if left < room and not everything:
                break
            head, self._buffer = _split(self._buffer, room)
            self._shards.write(head)
        self._buffered_bytes = sum(map(_size, self._buffer))

    def _save(self) -> None:
        """Flush the buffer and the ledger. Shard writes may still be pending on return."""
        self._flush(everything=True)
        self._log(SOURCES, "source", self._unsaved_sources)
        self._unsaved_sources = []

    def _log(self, name: str, dim: str, entries: list[str]) -> None:
        self._transaction.log(name, dim, np.array(entries, object))

    def _column(self, name: str) -> Iterator[np.ndarray]:
        written = self._draft[name].blocks() if len(self._draft) else ()
        return chain(written, (rows[name] for rows in self._buffer))

    def _check_ids(self, superseded: np.ndarray) -> None:
        self._shards.wait()
        gone = np.sort(np.append(self.base.removed_rows(), superseded))

        def standing(name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
            start = 0
            for values in self._column(name):
                stop = start + len(values)
                holes = gone[slice(*gone.searchsorted([start, stop]))] - start
                yield np.delete(np.arange(start, stop), holes), np.delete(values, holes)
                start = stop

        suspects = np.fromiter(repeated((h for _, h in standing(ID_HASH)), self.rows), np.uint64)
        if not len(suspects):
            return
        seen: dict[str, int] = {}
        clashes: dict[int, tuple[str, int]] = {}
        for (rows, hashes), (_, ids) in zip(standing(ID_HASH), standing("series_id"), strict=True):
            among = np.isin(hashes, suspects)
            for row, name in zip(rows[among].tolist(), ids[among], strict=True):
                if (first := seen.setdefault(name, row)) != row:
                    clashes.setdefault(first, (name, row))
        for first, (name, row) in clashes.items():
            raise DuplicateIdError(
                f"duplicate id {name!r}: {self._origin(row)} has the id of {self._origin(first)}",
                [stored for stored in clashes if stored < len(self.base)],
            )

    def _origin(self, row: int) -> str:
        for rows, origin in self._origins:
            if row in rows:
                return origin(row - rows.start)
        start = 0
        for name, stop, _ in chain(
            read_ledger(self._draft), map(json.loads, self._unsaved_sources)
        ):
            if row < stop:
                return f"series {row - start + 1} of {name}"
            start = stop
        return f"series {row - start + 1} of the input"


def _split(buffer: list[Rows], count: int) -> tuple[list[Rows], list[Rows]]:
    """The first `count` series, and the rest."""
    for at, rows in enumerate(buffer):
        if len(rows["length"]) > count:
            head = [_cut(rows, slice(count))] if count else []
            return buffer[:at] + head, [_cut(rows, slice(count, None)), *buffer[at + 1 :]]
        count -= len(rows["length"])
    return buffer, []


def _origin_among(origin: Callable[[int], str], places: np.ndarray, at: int) -> str:
    return origin(int(places[at]))


def _cut(rows: Rows, part: slice | np.ndarray) -> Rows:
    times = slice(max(1, rows["length"][part].max()))
    return {n: v[part] if v.ndim == 1 else v[part, ..., times] for n, v in rows.items()}


def _size(rows: Rows) -> int:
    return sum(values.nbytes for values in rows.values())
