"""One writer at a time takes a store from one committed state to the next."""

import json
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any
from uuid import uuid4

import numpy as np

from ..errors import InputError, StoreError
from . import layout
from .array import Array, split_rows
from .erasure import erase
from .fence import JOURNAL, Fence, read_journal
from .folder import PRIVATE, Folder, LocalFolder, Location, RemoteFolder, busy, open_folder
from .snapshot import REMOVED, ROOT, Snapshot

LEASE_SECONDS = 15.0
"""On S3, how long a writer may go without a heartbeat before another takes over its lock."""

_BEATS_PER_LEASE = 10
_IO_THREADS = 6
"""This may exceed the number of cores, since most threads wait for the disk or the network."""
_LOG_SHARD_ROWS = 2**13


@contextmanager
def transaction(location: Location, kind: str) -> Iterator[Transaction]:
    """Lock a store, or a new or empty folder. Only `commit` changes what readers see.

    Without a commit, this serves as a plain lock on a folder that is reserved for `kind`.
    """
    folder = open_folder(location)
    names = folder.names()
    if Snapshot.find(folder, kind) is None and names - {".DS_Store"} and PRIVATE not in names:
        raise StoreError(f"{folder} exists and is not a {kind} store: choose a new or empty folder")
    with ExitStack() as stack:
        is_new = isinstance(folder, LocalFolder) and not folder.fs.exists(folder.root)
        if isinstance(folder, LocalFolder):
            stack.enter_context(folder.exclusive())
        try:
            with Transaction(folder, kind).held() as held:
                yield held
        except InputError, StoreError:
            if isinstance(folder, LocalFolder) and is_new and folder.version(ROOT) is None:
                folder.discard()
            raise


def finish_commit(location: Location, kind: str) -> None:
    """Complete a commit that a killed writer left in the journal. Locks only if there is one."""
    if "publish" in read_journal(open_folder(location)):
        with transaction(location, kind):
            pass


class Transaction:
    """A store's write lock, its journal of recovery state, and the draft of its next state."""

    base: Snapshot
    """The committed state. It has no arrays before the first commit."""
    draft: Snapshot

    def __init__(self, folder: Folder, kind: str) -> None:
        self.folder, self.kind = folder, kind
        self.fence = Fence(folder, uuid4().hex)
        self.pool = ThreadPoolExecutor(_IO_THREADS)
        self.journal: dict[str, Any] = {}
        self._journal_mutex = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[Transaction]:
        self._acquire()
        with ExitStack() as stack:
            stack.callback(self._release)
            stack.callback(self.pool.shutdown, cancel_futures=True)
            if not isinstance(self.folder, LocalFolder):
                stop = threading.Event()
                threading.Thread(target=self._beat, args=[stop], daemon=True).start()
                stack.callback(stop.set)
            if "publish" in self.journal:
                self._publish()
            found = Snapshot.find(self.folder, self.kind)
            if found is None and "committed" in self.journal:
                raise StoreError(f"{self.folder} is damaged: {ROOT} is missing")
            self._begin(Snapshot(self.folder, self.kind) if found is None else found)
            yield self

    def _begin(self, base: Snapshot) -> None:
        self.base = base
        self.draft = replace(
            base, generation=base.generation + 1, attrs=dict(base.attrs), arrays=dict(base.arrays)
        )

    def note(self, **entries: Any) -> None:
        """Set entries of the journal. None removes one."""
        with self._journal_mutex:
            journal = {k: v for k, v in (self.journal | entries).items() if v is not None}
            # A random `beat` gives the journal a new version at each write while the lock is held.
            beat = {"beat": uuid4().hex} if "owner" in journal else {}
            self.fence.put_json(JOURNAL, journal | beat)
            self.journal = journal

    def append(self, array: Array, values: np.ndarray) -> None:
        """Add `values` to the draft, after the rows of `array`."""
        first = len(array)
        for rows in split_rows(range(first, first + len(values)), array.shard_rows):
            piece = values[rows.start - first : rows.stop - first]
            self.fence.write_rows(array, rows.start, [piece])
        self.draft.arrays[array.name] = replace(
            array, shape=(first + len(values), *array.shape[1:])
        )

    def log(self, name: str, dim: str, entries: np.ndarray) -> None:
        """Append entries to one of the draft's private log arrays, creating it if needed."""
        empty = layout.new_array(self.folder, name, (dim,), entries.dtype, _LOG_SHARD_ROWS)
        self.append(self.draft.arrays.get(name, empty), entries)

    def remove(self, rows: np.ndarray) -> None:
        """Take rows out of the draft. The commit erases their values."""
        if len(rows):
            self.log(REMOVED, "removal", rows.astype(np.int64))

    def discard_unfinished(self) -> None:
        """Erase what killed writers have left, so that the next one starts anew."""
        self.note(resume=None)
        erase(self.fence, self.base, np.arange(0), self.pool)

    def replace(self, name: str, dims: Sequence[str], values: np.ndarray) -> None:
        """Replace all the values of a small array in the draft."""
        array = layout.summary_array(self.folder, name, tuple(dims), values, self.draft.generation)
        self.fence.write_rows(array, 0, [values])
        self.draft.arrays[name] = array

    def commit(self, **entries: Any) -> None:
        """Publish the draft, and set `entries` of the journal in the same step."""
        # Journal the new root first, so that whoever holds the lock completes this commit. A root
        # written directly could arrive after a successor had begun to overwrite the draft's shards.
        before = {"removals": len(self.base.removals()), "rows": len(self.base)}
        self.note(
            publish=self.draft.document(), before=before, resume=None, committed=True, **entries
        )
        self._publish()
        self._begin(Snapshot.open(self.folder))

    def _publish(self) -> None:
        root = self.journal["publish"]
        self.fence.put_json(ROOT, root)
        # Copy each array's metadata, for tools that open one array or ignore consolidated metadata.
        nodes = root["consolidated_metadata"]["metadata"]
        keys = [f"{name}/{ROOT}" for name in nodes]
        list(self.pool.map(self.fence.put_json, keys, nodes.values()))
        if REMOVED in nodes:
            self._erase(Snapshot.from_document(self.folder, root), **self.journal["before"])
        self.note(publish=None, before=None)

    def _erase(self, state: Snapshot, removals: int, rows: int) -> None:
        """Erase the removed rows that are new since the previous state, given its two counts."""
        log = state.removals()
        is_due = ((np.arange(len(log)) >= removals) | (log >= rows)) & (log < len(state))
        if is_due.any() or len(log) > removals:
            erase(self.fence, state, log[is_due], self.pool)

    def _acquire(self) -> None:
        if isinstance(self.folder, RemoteFolder):
            self.folder.probe()
        # Read the version before the journal, so that the swap fails if it changes in between.
        version = self.folder.version(JOURNAL)
        journal = read_journal(self.folder)
        if journal.get("kind", self.kind) != self.kind:
            raise StoreError(f"{self.folder} holds an unfinished {journal['kind']} store")
        if "owner" in journal and not isinstance(self.folder, LocalFolder):
            # Watching for a heartbeat needs no agreement between the hosts' clocks.
            for _ in range(_BEATS_PER_LEASE):
                time.sleep(LEASE_SECONDS / _BEATS_PER_LEASE)
                if self.folder.version(JOURNAL) != version:
                    raise busy(self.folder)
        journal.pop("beat", None)
        self.journal = journal | {"kind": self.kind, "owner": self.fence.owner}
        is_taken = self.folder.swap(JOURNAL, [json.dumps(self.journal).encode()], version)
        # If the response to a successful write is lost, the retry fails although we hold the lock.
        if not is_taken and read_journal(self.folder).get("owner") != self.fence.owner:
            raise busy(self.folder)

    def _beat(self, stop: threading.Event) -> None:
        while not stop.wait(LEASE_SECONDS / _BEATS_PER_LEASE):
            # A lost lock is reported by the next write of data.
            with suppress(Exception):
                self.note()

    def _release(self) -> None:
        # A lock that cannot be released is taken over like that of a dead writer.
        with suppress(OSError, StoreError):
            self.note(owner=None)
