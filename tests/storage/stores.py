"""Small stores, written through the real writers with an aligner that needs no network."""

import warnings

import numpy as np
import xarray as xr

from tw_storage import SeriesBatch, SeriesStore, append_series
from tw_storage.aligned.writer import Provenance, update_aligned
from tw_storage.store import layout

T = 8


def small_shards(monkeypatch, rows=16):
    """Let a few dozen series span several shards and chunks."""
    monkeypatch.setattr(layout, "SHARD_ROWS", rows)
    monkeypatch.setattr(layout, "CHUNK_ROWS", 4)
    monkeypatch.setattr(layout, "COLUMN_CHUNK_ROWS", 8)


def batch(start, stop, lengths=20, channels=("a", "b"), dtype="float32", **columns):
    """Series whose values follow from their number, so that any mix-up shows."""
    rows = np.arange(start, stop)
    length = np.broadcast_to(lengths, len(rows)).astype(np.int64)
    time = np.arange(length.max())
    signal = np.sin(rows[:, None, None] + time / 3 + np.arange(len(channels))[:, None] * 2)
    return SeriesBatch(
        signal=np.where(time < length[:, None, None], signal, np.nan).astype(dtype),
        channels=channels,
        length=length,
        series_id=np.array([f"s{row}" for row in rows], object),
        label=np.array(["x", "é", ""], object)[rows % 3],
        start=np.zeros(len(rows)),
        end=length - 1.0,
        columns={name: np.asarray(values) for name, values in columns.items()},
    )


def append(path, *batches):
    with append_series(path) as writer:
        for each in batches:
            writer.write(each)
            writer.add_source(f"from-{each.series_id[0]}", {"rows": len(each)})


def crop(signal, length):
    """An aligner that takes the first T samples."""
    n = len(signal)
    return {
        "aligned": signal[..., :T],
        "warp": np.tile(np.linspace(0, 1, T, dtype="float32"), (n, 1)),
        "predicted": np.full(n, "guess", object),
        "status": np.where(np.isnan(signal).all((1, 2)), "all_missing", "ok").astype(object),
        "fits": signal[:, 0, 0] > 0,
        "amplitude_distance": signal[:, 0, 0],
        "phase_distance": np.zeros(n, "float32"),
        "length": length,
    }


def provenance(fingerprint="one", ignore_labels=False):
    return Provenance("model", fingerprint, T, [1.0, 1.0], ignore_labels, {})


def align(series, out, aligner=crop, **options):
    with update_aligned(out, SeriesStore(series), provenance(**options)) as update:
        if update.new_rows:
            writer = update.start()
            update.commit(writer.write(rows, aligner) for rows in update.partitions)
        return update.new_rows


def files_of(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def read_bare(path):
    """A store as plain xarray reads it, with text as Python strings."""
    with warnings.catch_warnings(action="error", category=UserWarning):
        bare = xr.open_zarr(path, chunks=None, consolidated=True).load().drop_attrs()
    text = {n: v.astype(object) for n, v in bare.variables.items() if v.dtype.kind == "T"}
    return bare.assign(text)


def read_both_ways(path, opener):
    """A store's content, once our reader and plain xarray agree on it."""
    ours = opener(path, None).load()
    xr.testing.assert_equal(ours.drop_vars("series"), read_bare(path))
    return ours


def by_id(ds):
    """Without the rows, which are all that tells a corrected store from a fresh one."""
    return ds.isel(series=np.argsort(ds.series_id.values)).drop_vars("series").load()
