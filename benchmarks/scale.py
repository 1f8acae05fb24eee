"""The stages on millions of series: speed beside plain Dask, memory, and the cost of increments."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import xarray as xr

from tw_flows.config import AlignConfig, IngestConfig
from tw_flows.engines.dask import dask_client
from tw_flows.stages.align import align
from tw_flows.stages.ingest import ingest
from tw_flows.stages.train_data import StoreCollection
from tw_model import ResNetTW
from tw_storage import SeriesStore, open_aligned

from .beats import write_npy
from .table import Row


def rows(data: Path, million: int = 1_000_000, steps: int | None = None) -> Iterator[Row]:
    """At full size this needs 20 GB in the temporary folder."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from _growth(folder, million, steps)
        yield from _increment(folder, folder / "model", million)
        yield from _store_to_store(folder, folder / "model", 2 * million)


def _growth(folder: Path, small: int, steps: int | None) -> Iterator[Row]:
    file, series, model, out = (folder / name for name in ("in.npy", "series", "model", "out"))
    commands = {
        "ingest": [file, "--out", series],
        "train": [series, "--out", model, "--overwrite", *(["--steps", steps] if steps else [])],
        "align": [series, "--model", model, "--out", out, "--workers", 2],
    }
    costs = []
    for n in small, 10 * small:
        write_npy(file, n, seed=0)
        costs.append({stage: _command(stage, *rest) for stage, rest in commands.items()})
        if n > small:
            yield _waiting_for_data(series, steps)
        shutil.rmtree(series)
        shutil.rmtree(out)
    file.unlink()

    for stage in commands:
        (seconds, peak), (more_seconds, higher_peak) = (cost[stage] for cost in costs)
        name = f"{stage}, {small:,} to {10 * small:,} series"
        memory = f"{peak:.2f} GiB, then {higher_peak:.2f} GiB"
        times = f"{seconds:.1f} s, then {more_seconds:.1f} s, start-up included"
        yield Row(
            f"{stage}, {10 * small:,} series: largest process, GiB", higher_peak, "", ("<=", 2)
        )
        yield Row(f"{name}: memory", higher_peak / peak, memory, ("<=", 1.2))
        if stage == "train":
            yield Row(f"{name}: time", more_seconds / seconds, times, ("<=", 1.2))
        else:
            yield Row(f"{name}: time each", more_seconds / seconds / 10, times, ("<=", 1.2))


def _waiting_for_data(series: Path, steps: int | None) -> Row:
    reads = []

    class Timed(StoreCollection):
        def read(self, rows: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            start = time.perf_counter()
            block = super().read(rows)
            reads.append(time.perf_counter() - start)
            return block

    collection = Timed(SeriesStore(series), ignore_labels=False, fixed_window=False)
    total = _seconds(partial(ResNetTW(steps=steps).fit_collection, collection))
    detail = f"{len(reads):,} block reads in a fit of {total:.1f} s"
    return Row("train: share of the time spent reading", sum(reads) / total, detail, ("<=", 0.1))


def _increment(folder: Path, model: Path, n: int) -> Iterator[Row]:
    series, out, once = (folder / name for name in ("growing", "growing-out", "once"))

    def update(file: Path) -> None:
        ingest([file], series, IngestConfig())
        align(series, model, out, AlignConfig(workers=1))

    ingest([write_npy(folder / "warm.npy", 100, seed=0)], folder / "warm", IngestConfig())
    align(folder / "warm", model, folder / "warm-out", AlignConfig())
    full = _seconds(partial(update, write_npy(folder / "first.npy", n, seed=1)))
    added = _seconds(partial(update, write_npy(folder / "more.npy", n // 100, seed=2)))
    detail = f"ingest and align: {added:.2f} s against {full:.1f} s, no training in either"
    yield Row(f"adding 1% to {n:,} series: share of a full run", added / full, detail, ("<=", 0.05))

    align(series, model, once, AlignConfig(workers=1))
    error = abs(open_aligned(out).average - open_aligned(once).average).max()
    yield Row("adding 1%: largest change in an average", float(error), target=("<=", 1e-6))


def _store_to_store(folder: Path, model: Path, n: int) -> Iterator[Row]:
    series, out = folder / "large", folder / "large-out"
    ingest([write_npy(folder / "large.npy", n, seed=3)], series, IngestConfig())
    seconds = {}
    for workers in 1, 2:
        with dask_client(None, workers) as client:
            for address, core in zip(client.nthreads(), os.sched_getaffinity(0), strict=False):
                client.run(_pin, core, workers=[address])
            config = AlignConfig(dask=client.scheduler.address, device="cpu")
            # The first run pays for the workers' imports.
            for _ in range(2):
                shutil.rmtree(out, ignore_errors=True)
                seconds[workers] = _seconds(partial(align, series, model, out, config))
            if workers == 2:
                plain = min(
                    _seconds(partial(_copy, series, out, folder / "copy")) for _ in range(2)
                )

    detail = f"{seconds[2]:.1f} s against {plain:.1f} s, two workers each"
    yield Row(f"align {n:,} series / plain Dask copy", seconds[2] / plain, detail, ("<=", 3))
    detail = f"{n / seconds[2]:,.0f} against {n / seconds[1]:,.0f} series/s, a core each"
    yield Row("align: two workers / one", seconds[1] / seconds[2], detail, (">=", 1.8))


def _copy(series: Path, like: Path, out: Path) -> None:
    """With xarray on Dask, read `series` and write arrays of the layout and codecs of `like`."""
    wanted = xr.open_zarr(like).drop_dims("group")
    source = xr.open_zarr(series, chunks={"series": wanted.aligned.encoding["shards"][0]})
    stand_ins = {"aligned": source.signal, "warp": source.signal[:, 0]}
    copy = xr.Dataset()
    for name, variable in wanted.data_vars.items():
        other = source.label if variable.dtype.kind == "T" else source.end.astype(variable.dtype)
        values = stand_ins.get(name, source.get(name, other))
        layout = {key: variable.encoding[key] for key in ("chunks", "shards", "compressors")}
        copy[name] = xr.Variable(variable.dims, values.data, encoding=layout)
    copy.to_zarr(out, mode="w", consolidated=False)


def _pin(core: int) -> None:
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, {core})


def _seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def _command(*arguments: object) -> tuple[float, float]:
    """The seconds that a command takes, and the peak memory in GiB of its largest process."""
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "tw_flows", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess, OSError):
            for each in process, *process.children(recursive=True):
                status = Path(f"/proc/{each.pid}/status").read_text()
                peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
        time.sleep(0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.perf_counter() - start, peak / 2**20
