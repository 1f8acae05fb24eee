"""Zarr arrays and groups, and our own series stores."""

from collections.abc import Iterator

import numpy as np
import zarr

from ...batch import SeriesBatch
from ...options import CUTTING, ROLES, ReadOptions
from ...parallel import Run
from ...series.reader import SeriesStore
from ...store.snapshot import FORMAT_PREFIX
from ..arrays.reading import read_arrays
from ..arrays.roles import by_short_name
from ..files import File
from ..parts import Part
from ..raw_series import RawSeries, SeriesMetadata, repeated


def read(file: File, options: ReadOptions, run: Run) -> Iterator[Part]:
    root = zarr.open(file.url, mode="r")
    if isinstance(root, zarr.Array):
        return read_arrays(file.name, {"": root}, options, run)
    if root.attrs.get("format") == f"{FORMAT_PREFIX}series":
        options.refuse(file.name, "a series store", *ROLES, *CUTTING, "ignore_columns", "time_axis")
        return _read_series_store(file)
    members = sorted(root.members(max_depth=None))
    arrays = {path: node for path, node in members if isinstance(node, zarr.Array)}
    top = {path: array for path, array in arrays.items() if "/" not in path}
    if not all(map(_has_named_axes, arrays.values())):
        # Arrays in subgroups are used only if the root has none, or if --signal is given.
        arrays = top if top and not options.signal else arrays
        return read_arrays(file.name, by_short_name(arrays, options.signal), options, run)
    import xarray as xr

    from ..arrays.datasets import merged_groups, read_dataset

    groups = xr.open_groups(
        file.url, engine="zarr", chunks=None, consolidated=False, mask_and_scale=False
    )
    return read_dataset(file.name, *merged_groups(file.name, groups, options), run)


def _read_series_store(file: File) -> Iterator[RawSeries]:
    """Read one of our series stores. Read as plain arrays, its series would lose their times."""
    store = SeriesStore(file.url)
    for rows in store.standing_batches():
        batch = store.read(rows)
        origin = repeated(file.name, len(batch)), np.arange(rows.start, rows.stop) + 1
        metadata = SeriesMetadata(
            "series store", *origin, batch.series_id, batch.label, batch.columns
        )
        channels, times = batch.channels, _times(batch)
        yield RawSeries(
            metadata, batch.signal, channels, times, batch.length, batch.units, True, len(store)
        )


def _times(batch: SeriesBatch) -> np.ndarray:
    last = np.maximum(batch.length - 1, 1)[:, None]
    start, end, sample = batch.start[:, None], batch.end[:, None], np.arange(batch.signal.shape[2])
    even = np.where(sample == last, end, start + (end - start) * (sample / last))
    if batch.timestamps is None:
        return even
    return np.where(np.isnan(batch.timestamps), even, batch.timestamps)


def _has_named_axes(array: zarr.Array) -> bool:
    named = getattr(array.metadata, "dimension_names", None)
    return bool(named) or "_ARRAY_DIMENSIONS" in array.attrs or not array.shape
