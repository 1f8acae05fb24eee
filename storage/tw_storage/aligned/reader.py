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
    """Open the last committed state of an aligned store as an xarray Dataset.

    Args:
        path: The store's path or URL. A pipeline's `current.json`, or the folder that holds it,
            opens the pipeline's current store.
        chunks: As in `xarray.open_zarr`: `{}` for a Dask chunk per shard, or None for lazy
            indexing without Dask, which is best for a few rows.

    Returns:
        A dataset with `aligned`, `warp` and the columns of each series, which are read lazily, and
        the averages of each group, which are in memory. Removed series are left out.

    Raises:
        StoreError: If there is no aligned store at `path`, or it is unfinished or damaged.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> ds.aligned.dims, ds.aligned.shape
        (('series', 'channel', 'time'), (120, 1, 128))
        >>> ds.group.values.tolist()
        ['control', 'long QT']
    """
    from ..store.dataset import to_dataset

    folder = open_folder(current_store(path))
    snapshot = Snapshot.open(folder, "aligned")
    while True:
        try:
            return to_dataset(snapshot, chunks).assign_attrs(moved_along(snapshot))
        except ShardError:
            # The averages are overwritten two commits later, so retry if the store has moved on.
            stale, snapshot = snapshot, Snapshot.open(folder, "aligned")
            if snapshot.generation == stale.generation:
                raise


def moved_along(snapshot: Snapshot) -> dict[str, str]:
    """The new locations of the series store and model, if the parent folder was moved or copied."""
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
