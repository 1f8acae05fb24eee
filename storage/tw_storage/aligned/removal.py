"""Propagate removals from a series store to its aligned stores."""

import posixpath
from contextlib import suppress

import numpy as np

from ..series.reader import SeriesStore
from ..store.fence import read_journal
from ..store.folder import Folder, open_folder
from ..store.snapshot import Snapshot
from ..store.transaction import Transaction, finish_commit, transaction
from .averages import summary_without, write_summary
from .summary import Summary


def stores_beside(series: SeriesStore) -> list[str]:
    """The aligned stores in the series store's folder that were made from it."""
    found = []
    for folder in _aligned_folders(series):
        store = Snapshot.find(folder, "aligned")
        if store is not None and series.descends_from(store.attrs["series_identity"]):
            found.append(folder.location)
    return found


def follow_removals(series: SeriesStore) -> None:
    """Apply pending removals to each aligned store in the folder of `series`. Needs no model."""
    if not len(series.removals):
        return
    for folder in _aligned_folders(series):
        finish_commit(folder.location, "aligned")
        store = Snapshot.find(folder, "aligned")
        if store is None:
            _discard_unfinished(folder, len(series.removals))
        elif _lags(store, series) and series.descends_from(store.attrs["series_identity"]):
            with transaction(folder.location, "aligned") as held:
                commit_removals(held, series)


def commit_removals(held: Transaction, series: SeriesStore) -> None:
    if _lags(held.base, series):
        write_summary(held, stage_removals(held, series))
        held.draft.attrs |= {"identity": held.fence.owner, "series_identity": series.identity}
        held.commit()


def stage_removals(held: Transaction, series: SeriesStore) -> Summary:
    """Copy the series store's log of removals. Returns the statistics of the rows that stay."""
    rows = series.removals[len(held.base.removals()) :]
    held.remove(rows)
    return summary_without(held.base, np.sort(rows[rows < len(held.base)]))


def _discard_unfinished(folder: Folder, removals: int) -> None:
    """Erase a killed run's files, only once per removal so that later runs can still resume."""
    if read_journal(folder).get("discarded_at") != removals:
        with transaction(folder.location, "aligned") as held:
            held.discard_unfinished()
            held.note(discarded_at=removals)


def _lags(store: Snapshot, series: SeriesStore) -> bool:
    return len(store.removals()) < len(series.removals)


def _aligned_folders(series: SeriesStore) -> list[Folder]:
    """The aligned stores in the series store's folder, including those never committed."""
    parent, found = open_folder(posixpath.dirname(series.location)), []
    for folder in (open_folder(f"{parent}/{name}") for name in sorted(parent.names())):
        with suppress(PermissionError):  # Such as lost+found.
            if read_journal(folder).get("kind") == "aligned":
                found.append(folder)
    return found
