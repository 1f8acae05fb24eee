"""Filter incoming series: skip those already stored unchanged, and those the user removed."""

from collections.abc import Collection, Iterator

import numpy as np
import xxhash

from ..store.snapshot import Snapshot
from .reader import BARRED, ID_HASH
from .shards import Rows
from .user_columns import as_text

NEW, LEFT_OUT = -1, -2

_ROWS_AT_A_TIME = 2**10
_VALUES_AT_A_TIME = 2**22


class Revision:
    """Compares incoming series with the stored `rows`, which were read from the same inputs."""

    def __init__(self, store: Snapshot, rows: np.ndarray, sources: Collection[str]) -> None:
        self._sources = sources
        self._barred = store[BARRED].read() if BARRED in store.arrays else np.empty(0, np.uint64)
        self._stored: dict[int, int] = {}
        self._standing: set[int] = set()
        for some, values in _read(store, rows):
            self._stored |= zip(_fingerprints(values), some.tolist(), strict=True)
            if len(self._barred):
                self._standing.update(_sample_keys(values, sources).tolist())
        self.left_out = 0
        """The number of incoming series that were skipped because they had been removed."""

    @property
    def superseded(self) -> np.ndarray:
        """The stored rows that no incoming series has matched exactly."""
        return np.array(sorted(self._stored.values()), np.int64)

    def place(self, values: Rows) -> np.ndarray:
        """For each series, the row that already holds it unchanged, else `NEW` or `LEFT_OUT`."""
        rows = np.full(len(values["length"]), NEW)
        if self._stored:
            rows[:] = [self._stored.pop(fingerprint, NEW) for fingerprint in _fingerprints(values)]
        if len(self._barred):
            keys = _sample_keys(values, self._sources)
            is_barred = np.isin(values[ID_HASH], self._barred) | np.isin(keys, self._barred)
            # Ids may be positions in a file. If a removed series is deleted from the file, the
            # next one inherits its id, and must not be barred if its samples are still stored.
            is_barred &= [not (key and key in self._standing) for key in keys.tolist()]
            rows[is_barred & (rows == NEW)] = LEFT_OUT
            self.left_out += int((rows == LEFT_OUT).sum())
        return rows


def barring_keys(store: Snapshot, rows: np.ndarray, sources: Collection[str]) -> np.ndarray:
    """Hashes that identify these series on a later ingest, without keeping ids or samples."""
    keys = [np.append(v[ID_HASH], _sample_keys(v, sources)) for _, v in _read(store, rows)]
    return np.setdiff1d(np.concatenate(keys), np.zeros(1, np.uint64))


def _read(store: Snapshot, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Rows]]:
    arrays = {name: array for name, array in store.arrays.items() if array.dims[0] == "series"}
    for start in range(0, len(rows), _ROWS_AT_A_TIME):
        part = rows[start : start + _ROWS_AT_A_TIME]
        times = range(store["length"].take(part).max(initial=1))
        step = max(1, _VALUES_AT_A_TIME // (len(times) * store["signal"].shape[1]))
        for some in np.split(part, range(step, len(part), step)):
            yield some, {n: a.take(some, times if a.shape[1:] else None) for n, a in arrays.items()}


def _fingerprints(values: Rows) -> Iterator[int]:
    """A hash of each series' samples and metadata, ignoring column dtypes and missing values."""
    columns = {name: as_text(values[name]) for name in sorted(values) if values[name].ndim == 1}
    for at, length in enumerate(values["length"]):
        digest = xxhash.xxh3_128(_samples(values, at))
        digest.update(repr([(n, text[at]) for n, text in columns.items() if text[at]]).encode())
        if (
            "timestamps" in values
            and not np.isnan(times := values["timestamps"][at, :length]).all()
        ):
            digest.update(times.tobytes())
        yield digest.intdigest()


def _sample_keys(values: Rows, sources: Collection[str]) -> np.ndarray:
    """A hash of the samples of each series whose id is its position in an ingested file; else 0."""
    keys = np.zeros(len(values["length"]), np.uint64)
    for at, name in enumerate(values["series_id"]):
        if (file := name.rpartition(":")[0]) in sources:
            keys[at] = xxhash.xxh3_64_intdigest(repr(file).encode() + _samples(values, at))
    return keys


def _samples(values: Rows, at: int) -> bytes:
    samples = values["signal"][at, :, : values["length"][at]]
    return np.where(np.isnan(samples), np.nan, samples).tobytes()  # NaN has many bit patterns.
