"""A series store as the training loop reads it."""

import numpy as np

from tw_storage import InputError, SeriesStore
from tw_storage.toolkit.stores import ID_HASH, hash_ids

_BLOCK_VALUES = 2**24


class StoreCollection:
    """A `tw_model.Collection`. The store is scanned once, here, and not again by each worker."""

    def __init__(self, store: SeriesStore, *, ignore_labels: bool, fixed_window: bool) -> None:
        self._store = store
        self.median_length = store.median_length
        _, channels, longest = store.snapshot["signal"].shape
        if fixed_window and self.median_length < longest and not _kept_lengths(store):
            raise InputError(
                f"{store.location} does not show how long the fixed window is, since most series "
                f"end before sample {longest:,}: ingest them into a new store with --keep-length"
            )
        # Restore trailing gaps that ingest trimmed as padding, as alignment also does.
        self.shortest = self.median_length if fixed_window else 0
        self.first_rows = {} if ignore_labels else store.first_rows
        # A block is padded to its longest series, so one very long series makes all blocks small.
        self.block_rows = min(store.block_rows, max(1, _BLOCK_VALUES // (channels * longest)))

    def __len__(self) -> int:
        return len(self._store)

    def read(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        signal, length = self._store.read_signal(rows)
        if (missing := self.shortest - signal.shape[2]) > 0:
            signal = np.pad(signal, [(0, 0), (0, 0), (0, missing)], constant_values=np.nan)
        length = length.clip(min=self.shortest)
        if not self.first_rows:
            return signal, length, np.full(len(length), "")
        return signal, length, self._store.snapshot["label"].read(rows)


def _kept_lengths(store: SeriesStore) -> bool:
    return all(record.get("options", {}).get("keep_length") for record in store.sources.values())


def read_reference(store: SeriesStore, series_id: str) -> np.ndarray:
    """The (channel, time) samples of the series with this id."""
    ids, wanted, start = store.snapshot["series_id"], hash_ids(np.array([series_id])), 0
    for hashes in store.snapshot[ID_HASH].blocks():
        for row in start + np.flatnonzero(hashes == wanted):
            if ids.read(slice(row, row + 1))[0] == series_id:
                return store.read_signal(slice(row, row + 1))[0][0]
        start += len(hashes)
    raise InputError(
        f"{store.location} has no series with the id {series_id!r} to use as the reference: "
        f"its ids look like {ids.read(slice(0, 1))[0]!r}"
    )
