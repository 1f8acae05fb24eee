"""Align one new series with a store's model, so that it can be compared with the store's."""

from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

from tw_storage import InputError, SeriesBatch, StoreError, append_series, open_aligned, read_series
from tw_storage.toolkit.inputs import numbered_channels

from ..config import AlignConfig
from .align import align


def align_new_series(file: str, ds: xr.Dataset, model: str | None) -> np.ndarray:
    """The only series in `file`, aligned, as (channel, time). Give `model` if it has moved."""
    batch = _read_one(file, tuple(ds.channel.values))
    with TemporaryDirectory() as scratch:
        series, aligned = f"{scratch}/series.zarr", f"{scratch}/aligned.zarr"
        with append_series(series) as writer:
            writer.write(batch)
        try:
            align(series, model or ds.attrs["model"], aligned, AlignConfig())
        except StoreError as error:
            raise InputError(str(error).replace(series, file)) from error
        new = open_aligned(aligned, chunks=None).load()
    if new.attrs["model_fingerprint"] != ds.attrs["model_fingerprint"]:
        raise InputError(f"{new.attrs['model']} is not the model that aligned this store")
    return new.aligned.values[0]


def _read_one(file: str, channels: tuple[str, ...]) -> SeriesBatch:
    batches = read_series([file])
    batch = next(batches)
    if (count := len(batch) + sum(map(len, batches))) != 1:
        raise InputError(f"{file}: holds {count:,} series, and --of-file takes one")
    # In a file with one series, a user column such as an age looks like one more channel.
    is_named = batch.channels != numbered_channels(len(batch.channels))
    if not (is_named and {*channels} <= {*batch.channels}):
        return batch
    order = [batch.channels.index(name) for name in channels]
    return replace(batch, signal=batch.signal[:, order], channels=channels)
