"""Ingest beside the least that it must do: a library's read of the file, and a plain Zarr write."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import zarr
from zarr.codecs import BloscCodec

from benchmarks.table import Row
from tw_storage import ingest

LENGTH = 128
REPEATS = 3


def rows(data: Path, series: int = 400_000) -> Iterator[Row]:
    """Text and long tables hold a quarter of the series, since they are that much larger."""
    signal = np.random.default_rng(0).standard_normal((series, LENGTH), np.float32).cumsum(axis=1)
    some = signal[: series // 4]
    cases = {
        "array.npy": (lambda path: np.save(path, signal), np.load),
        "wide.parquet": (lambda path: pq.write_table(wide(signal), path), pq.read_table),
        "lists.parquet": (lambda path: pq.write_table(lists(signal), path), pq.read_table),
        "long.parquet": (lambda path: pq.write_table(long(some), path), pq.read_table),
        "wide.csv": (lambda path: pyarrow.csv.write_csv(wide(some), path), pyarrow.csv.read_csv),
        "long.csv": (lambda path: pyarrow.csv.write_csv(long(some), path), pyarrow.csv.read_csv),
    }
    for name, (write, read) in cases.items():
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder, name))
            yield compare(path, read)


def compare(path: Path, read: Callable[[Path], np.ndarray | pa.Table]) -> Row:
    out = path.with_name("out.zarr")
    ours, floor = [], []
    for _ in range(REPEATS):
        floor.append(seconds(lambda: plain_write(as_signal(read(path)), out), out))
        ours.append(seconds(lambda: ingest(path, out), out))
    detail = f"{min(ours):.2f} s against {min(floor):.2f} s for {path.stat().st_size / 1e6:.0f} MB"
    return Row(
        f"ingest / (read + Zarr write), {path.name}", min(ours) / min(floor), detail, ("<=", 2)
    )


def seconds(job: Callable[[], object], out: Path) -> float:
    start = time.perf_counter()
    job()
    elapsed = time.perf_counter() - start
    shutil.rmtree(out)
    return elapsed


def plain_write(signal: np.ndarray, out: Path) -> None:
    codec = BloscCodec(cname="lz4", shuffle="shuffle")
    zarr.create_array(out, data=signal, chunks=(8192, LENGTH), compressors=codec)


def as_signal(data: np.ndarray | pa.Table) -> np.ndarray:
    if isinstance(data, np.ndarray):
        return data
    if "value" in data.column_names:
        return data["value"].to_numpy().reshape(-1, LENGTH)
    if "values" in data.column_names:
        return data["values"].combine_chunks().flatten().to_numpy().reshape(-1, LENGTH)
    return np.concatenate([batch.to_tensor() for batch in data.to_batches()])


def wide(signal: np.ndarray) -> pa.Table:
    return pa.table({f"t{step}": column for step, column in enumerate(signal.T)})


def lists(signal: np.ndarray) -> pa.Table:
    offsets = np.arange(0, signal.size + 1, LENGTH, dtype=np.int32)
    return pa.table({"values": pa.ListArray.from_arrays(offsets, signal.ravel())})


def long(signal: np.ndarray) -> pa.Table:
    ids, steps = np.indices(signal.shape).reshape(2, -1)
    return pa.table({"id": ids, "time": steps, "value": signal.ravel()})
