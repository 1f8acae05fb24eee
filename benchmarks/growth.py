"""Queries, marks, `remove` and `--find-cycles` at the usual size and at ten times that."""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import tw_storage as tw

from . import growth_jobs as jobs
from .beats import BEATS
from .queries import build
from .table import Row

RECORDINGS = {
    "ECG": (250, BEATS["normal"]),
    "pulse": (100, [(0.25, 0.06, 1.0), (0.55, 0.09, 0.45)]),
}
"""The rate of each in Hz, and the waves of its cycle."""


def rows(data: Path, n_series: int = 100_000, hours: float = 2.4) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        folders = [marked_stores(Path(scratch, str(n)), n) for n in (n_series, 10 * n_series)]
        for name, job in jobs.ON_STORES.items():
            yield from growth(name, job, folders, f"{n_series:,} series")
    for lead in RECORDINGS:
        with TemporaryDirectory() as scratch:
            folders = [recording(Path(scratch, str(h)), lead, h) for h in (hours, 10 * hours)]
            yield from growth(f"find cycles, {lead}", jobs.find_cycles, folders, f"{hours} hours")


def growth(name: str, job: jobs.Job, folders: list[Path], size: str) -> Iterator[Row]:
    """Each run has a new process, so that its peak of memory is its own."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([jobs.__name__])
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        small, large = (pool.submit(jobs.cost, job, folder).result() for folder in folders)
    (seconds, peak), (more_seconds, higher_peak) = small, large
    times = f"{seconds:.2f} s for {size}, then {more_seconds:.2f} s"
    yield Row(f"{name}, 10 times: CPU time each", more_seconds / seconds / 10, times, ("<=", 1.2))
    memory = f"{peak:.2f} GiB, then {higher_peak:.2f} GiB"
    yield Row(f"{name}, 10 times: memory", higher_peak / peak, memory, ("<=", 10))


def marked_stores(folder: Path, n_series: int) -> Path:
    """With the marks of every tenth series also in a table."""
    ds = tw.open_aligned(build(folder, n_series, marked=True))
    marks = ds[["series_id", *jobs.MARKS]].to_dataframe()[::10]
    marks.to_csv(folder / "marks.csv", index=False)
    return folder


def recording(folder: Path, lead: str, hours: float) -> Path:
    """A WFDB record whose cycles take about a second each."""
    folder.mkdir()
    random, (rate, waves) = np.random.default_rng(0), RECORDINGS[lead]
    samples = np.arange(round(3600 * hours * rate))
    edges = np.append(0, random.lognormal(0, 0.05, round(4000 * hours)).cumsum() * rate)
    phase = np.interp(samples, edges, np.arange(len(edges))) % 1
    signal = random.normal(0, 0.02, len(samples))
    for centre, width, height in waves:
        signal += height * np.exp(-(((phase - centre) / width) ** 2) / 2)
    (signal * 200).astype("<i2").tofile(folder / "record.dat")
    header = f"record 1 {rate} {len(samples)}\nrecord.dat 16 200/mV 16 0 0 0 0 {lead}\n"
    (folder / "record.hea").write_text(header)
    return folder
