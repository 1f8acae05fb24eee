"""Ingest beside the least that it must do: a library's read of the file, and a plain Zarr write."""

import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from tw_storage import ingest

from .formats import FORMATS, LENGTH, Format
from .table import Row

REPEATS = 3
SMALL_FILES = 20_000


def rows(data: Path) -> Iterator[Row]:
    most = max(kind.series for kind in FORMATS.values())
    signal = np.random.default_rng(0).standard_normal((most, LENGTH), np.float32).cumsum(axis=1)
    for name, kind in FORMATS.items():
        with tempfile.TemporaryDirectory() as folder:
            kind.write(path := Path(folder, name), signal[: kind.series])
            yield compare(path, kind)
    for ending, write in {".csv": write_samples, ".npy": np.save}.items():
        with tempfile.TemporaryDirectory() as folder:
            for number, series in enumerate(signal[:SMALL_FILES]):
                write(Path(folder, f"{number}{ending}"), series)
            yield small_files(Path(folder), ending)


def compare(path: Path, kind: Format) -> Row:
    out = path.with_name("out.zarr")
    ours, floor = [], []
    for _ in range(REPEATS):
        floor.append(seconds(lambda: plain_write(kind.read(path), out), out))
        ours.append(seconds(lambda: ingest(path, out, kind.options), out))
    (wall, cpu), (least_wall, least_cpu) = np.min(ours, axis=0), np.min(floor, axis=0)
    detail = (
        f"{wall:.2f} s against {least_wall:.2f} s; in CPU time {cpu:.2f} against {least_cpu:.2f}"
    )
    return Row(f"ingest / (read + Zarr write), {path.name}", wall / least_wall, detail, ("<=", 2))


def small_files(folder: Path, ending: str) -> Row:
    out = folder / "out.zarr"
    wall, cpu = seconds(lambda: ingest(folder, out), out)
    detail = f"{SMALL_FILES:,} files of one series in {wall:.1f} s, {cpu:.1f} s of CPU time"
    return Row(f"ingest: small {ending} files a second", SMALL_FILES / wall, detail, (">=", 2000))


def write_samples(path: Path, series: np.ndarray) -> None:
    lines = (f"{step},{value:.5f}\n" for step, value in enumerate(series.tolist()))
    path.write_text("time,value\n" + "".join(lines))


def seconds(job: Callable[[], object], out: Path) -> tuple[float, float]:
    """By the wall clock, and in CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    job()
    elapsed = time.perf_counter() - wall, time.process_time() - cpu
    shutil.rmtree(out)
    return elapsed


def plain_write(signal: np.ndarray, out: Path) -> None:
    codec = BloscCodec(cname="lz4", shuffle="shuffle")
    zarr.create_array(out, data=signal, chunks=(8192, signal.shape[1]), compressors=codec)
