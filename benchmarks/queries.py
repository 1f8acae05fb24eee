"""Queries on a large aligned store, beside opening it and beside the obvious xarray expression."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

import tw_storage as tw
from tw_flows.config import AlignConfig, TrainConfig
from tw_flows.stages.align import align
from tw_flows.stages.report import report
from tw_flows.stages.train import train
from tw_model import Settings

from .beats import BEATS, generate
from .growth_jobs import MARKS
from .table import Row

_BATCH = 50_000


def rows(data: Path, n_series: int = 1_000_000) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        yield from measure(build(Path(scratch), n_series))


def build(folder: Path, n_series: int, n_subjects: int = 100, marked: bool = False) -> Path:
    """Two labels and the subjects, mixed through the store so that no chunk can be skipped.

    If `marked`, each series has the marks `peak` and `trough`, which the model is given.
    """
    random = np.random.default_rng(0)
    shapes = np.concatenate([generate(waves, 1000, seed=0) for waves in BEATS.values()])
    with tw.append_series(folder / "series.zarr") as writer:
        for start in range(0, n_series, _BATCH):
            n = min(_BATCH, n_series - start)
            drawn, length = random.integers(len(shapes), size=n), shapes.shape[1]
            noise = 0.02 * random.standard_normal((n, length), np.float32)
            marks = {"peak": shapes.argmax(axis=1)[drawn], "trough": shapes.argmin(axis=1)[drawn]}
            batch = tw.SeriesBatch(
                signal=(shapes[drawn] + noise)[:, None],
                channels=("signal",),
                length=np.full(n, length),
                series_id=np.array([f"beat-{row}" for row in range(start, start + n)], object),
                label=np.array(list(BEATS), object)[drawn // 1000],
                start=np.zeros(n),
                end=np.full(n, length - 1.0),
                columns={"subject": random.integers(n_subjects, size=n)}
                | (marks if marked else {}),
            )
            writer.write(batch)
    config = TrainConfig(model=Settings(steps=30), marks=MARKS if marked else ())
    train(folder / "series.zarr", folder / "model", config)
    align(folder / "series.zarr", folder / "model", folder / "aligned.zarr", AlignConfig())
    return folder / "aligned.zarr"


def measure(store: Path) -> Iterator[Row]:
    ds = tw.open_aligned(store)
    # A Dask chunk per shard: with its default, a chunk per inner chunk, xarray is far slower.
    bare = xr.open_zarr(store, chunks=dict(ds.aligned.chunksizes))
    size, wanted = f"{ds.sizes['series']:,} series", f"beat-{ds.sizes['series'] * 2 // 3}"

    opening = _seconds(lambda: tw.open_aligned(store), repeats=20)
    lookups = {
        "lookup by id": lambda: tw.select(ds, ids=wanted).load(),
        "stored averages, with the opening": lambda: tw.open_aligned(store).average.values,
    }
    for name, lookup in lookups.items():
        taken = _seconds(lookup, repeats=20)
        detail = f"{taken * 1e3:.1f} ms against {opening * 1e3:.1f} ms; {size}"
        yield Row(f"query: {name} / opening", taken / opening, detail, ("<=", 2))

    # Ours also gives the spread and the counts. xarray is asked for the mean alone.
    averages = {
        "filtered": (
            lambda: tw.average(tw.select(ds, "subject < 30"), by=()),
            lambda: bare.aligned.isel(series=bare.subject.values < 30).mean("series").compute(),
        ),
        "grouped": (
            lambda: tw.average(ds, by="subject"),
            lambda: bare.aligned.groupby(bare.subject.compute()).mean().compute(),
        ),
    }
    for name, queries in averages.items():
        ours, theirs = (_seconds(query, repeats=1) for query in queries)
        detail = f"{ours:.2f} s against {theirs:.2f} s; {size}"
        yield Row(f"query: {name} average, speed / xarray's", theirs / ours, detail, (">=", 1))

    page = store.with_name("report.html")
    taken = _seconds(lambda: report(store, page), repeats=1)
    yield Row("report: size in MB", page.stat().st_size / 1e6, f"written in {taken:.1f} s; {size}")


def _seconds(job: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)
