"""Read the aligned store."""

import posixpath
from typing import TYPE_CHECKING

import numpy as np

from ..pointer import current_store
from ..store.array import ShardError
from ..store.folder import Location, open_folder
from ..store.snapshot import ROOT, Snapshot

if TYPE_CHECKING:
    import xarray as xr

    from ..store.dataset import Chunks


def open_aligned(path: Location, chunks: Chunks = {}) -> xr.Dataset:  # noqa: B006
    """The last committed state of a store, or of the one that a pointer file names.

    The averages are in memory, and series are read when they are used.
    """
    from ..store.dataset import to_dataset

    folder = open_folder(current_store(path))
    snapshot = Snapshot.open(folder, "aligned")
    while True:
        try:
            return to_dataset(snapshot, chunks).assign_attrs(moved_along(snapshot))
        except ShardError:
            # Two commits since we read the root would have replaced its averages.
            stale, snapshot = snapshot, Snapshot.open(folder, "aligned")
            if snapshot.generation == stale.generation:
                raise


def moved_along(snapshot: Snapshot) -> dict[str, str]:
    """Where the series store and the model are now, if their whole folder was moved or copied."""
    then, now = map(posixpath.dirname, (snapshot.attrs["location"], snapshot.folder.location))
    beside = {
        name: now + snapshot.attrs[name].removeprefix(then)
        for name in ("series_store", "model")
        if then != now and posixpath.dirname(snapshot.attrs[name]) == then
    }
    markers = {"series_store": ROOT, "model": "model.json"}
    return {name: at for name, at in beside.items() if open_folder(at).has(markers[name])}


def group_of(label: np.ndarray, predicted: np.ndarray, ignore_labels: bool) -> np.ndarray:
    """The group that each series is averaged in: its label, else the predicted one."""
    return predicted if ignore_labels else np.where(label == "", predicted, label)
