"""What only the series store has: the samples before alignment, and irregular timestamps."""

import numpy as np
import xarray as xr

from ..curves import interpolate
from ..errors import InputError, StoreError
from ..series.reader import SeriesStore
from ..spacing import evenly_spaced
from ..store.dataset import to_dataset
from .blocks import BLOCK_VALUES


def originals(ds: xr.Dataset) -> xr.Dataset:
    """The rows of the series store that `ds` was aligned from, lazily."""
    if "series" not in ds.coords:
        raise InputError("this needs to know each series' row: open the store with open_aligned")
    location = ds.attrs["series_store"]
    store = SeriesStore(location)
    if not store.descends_from(ds.attrs["series_identity"]):
        raise StoreError(f"{location} no longer holds the series that were aligned from it")
    return to_dataset(store.snapshot, None, with_removed=True).isel(series=ds.series.values)


def unaligned(ds: xr.Dataset) -> xr.DataArray:
    """Load the series before alignment, each resampled linearly onto the template's time axis.

    This reads the series store, and holds the result in memory, so select first from a large store.

    Args:
        ds: An aligned store, or a selection from one.

    Returns:
        An array (series, channel, time) with the shape and coordinates of `ds.aligned`.

    Raises:
        StoreError: If the series store is missing, or no longer holds these series.

    Examples:
        >>> import tw_storage as tw
        >>> ds = tw.open_aligned("results/aligned.zarr")
        >>> tw.unaligned(tw.select(ds, "label = control")).shape
        (60, 1, 128)
    """
    stored, length = originals(ds), ds.length.values
    values = np.empty(ds.aligned.shape, ds.aligned.dtype)
    # Rows are padded to the longest that is read with them, so read few at a time if one is long.
    step = max(BLOCK_VALUES // (ds.sizes["channel"] * length.max(initial=1)), 1)
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        some = stored.isel(series=rows, time=slice(max(length[rows].max(), 1)))
        values[rows] = stretch_evenly(some, length[rows], ds.time.values)
    return ds.aligned.copy(data=values).rename("unaligned")


def stretch_evenly(stored: xr.Dataset, length: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Interpolate each series (channel, sample) at these fractions of its own duration."""
    stamps = stored.timestamps.values if "timestamps" in stored else None
    signal, length = evenly_spaced(stored.signal.values, length, stamps)
    return interpolate(signal, time * (length[:, None, None] - 1))
