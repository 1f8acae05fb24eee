"""The jobs that the fault campaign disturbs, and the processes that run them."""

import asyncio
import multiprocessing
import os
import resource
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import psutil
import torch
import xarray as xr
from distributed import Scheduler, Worker

from tw_flows.config import AlignConfig, IngestConfig, TrainConfig
from tw_flows.models import is_model, load_model
from tw_flows.stages.align import align
from tw_flows.stages.ingest import ingest
from tw_flows.stages.train import train
from tw_model import Settings
from tw_storage import verify
from tw_storage.errors import StoreBusyError

State = xr.Dataset | str | None
"""A store's content, a model's fingerprint, or nothing."""

_FORK = multiprocessing.get_context("fork")
BUSY, FULL = 3, 4
_PATIENCE_SECONDS = 300


@dataclass
class Job:
    """A stage that takes `out` from `old` to `new`. It starts as a copy of `before`, if any."""

    name: str
    run: Callable[[Path], object]
    out: Path
    before: Path | None = None
    old: State = None
    new: State = None
    seconds: float = 0.0

    def reset(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)
        if self.before:
            shutil.copytree(self.before, self.out)

    def state(self) -> State:
        return _state(self.out)

    def rehearse(self) -> Self:
        """Note the time and the result of an undisturbed run."""
        self.reset()
        self.old = self.state()
        start = time.perf_counter()
        assert finish(self.start()) == 0
        self.seconds, self.new = time.perf_counter() - start, self.state()
        return self

    def start(self, file_size: int | None = None) -> multiprocessing.Process:
        def main() -> None:
            if file_size:
                resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
            try:
                self.run(self.out)
            except StoreBusyError:
                os._exit(BUSY)
            except Exception as error:
                if file_size and "too large" in str(error):
                    os._exit(FULL)
                raise

        return fork(main)

    def check(self) -> str:
        """Which state the fault left. Raises AssertionError unless it and the rerun are right."""
        found = self.state()
        is_new = _same(found, self.new)
        assert is_new or _same(found, self.old), "a state in between"
        assert finish(self.start()) == 0, "the rerun failed"
        assert _same(self.state(), self.new), "the rerun gave another result"
        assert isinstance(self.new, str) or not verify(self.out), "the store is damaged"
        return "left the new state" if is_new else "left the old state"


class Cluster:
    """A Dask scheduler and two workers. They outlive a killed driver, and may write late."""

    def __init__(self) -> None:
        addresses = _FORK.SimpleQueue()
        scheduler = partial(Scheduler, host="127.0.0.1", dashboard_address="127.0.0.1:0")
        self.scheduler = fork(partial(_serve, scheduler, addresses.put))
        self.address = addresses.get()
        self.workers = [self._worker(), self._worker()]

    def _worker(self) -> multiprocessing.Process:
        ready = _FORK.SimpleQueue()
        worker = partial(Worker, self.address, host="127.0.0.1", nthreads=1)
        process = fork(partial(_serve, partial(worker, dashboard_address="127.0.0.1:0"), ready.put))
        ready.get()
        return process

    def replace_worker(self) -> None:
        self.workers.pop(0).kill()
        self.workers.append(self._worker())


def local_jobs(folder: Path, random: np.random.Generator) -> list[Job]:
    """Ingest, append, align, align more and train, each rehearsed. Later files are longer."""
    files = [folder / f"{number}.npy" for number in range(5)]
    for number, file in enumerate(files):
        times = np.linspace(0, 1, 32 + 8 * number) - random.uniform(0.3, 0.7, (20, 1))
        np.save(file, np.exp(-100 * times**2).astype(np.float32))
    jobs: dict[str, Job] = {}

    def add(name: str, run: Callable[[Path], object], before: Path | None = None) -> Path:
        # A first run here imports all that the forks will need.
        warm = Job(name, run, folder / f"{name} done", before)
        warm.reset()
        run(warm.out)
        jobs[name] = Job(name, run, folder / name, before).rehearse()
        return warm.out

    few = add("ingest", partial(ingest, files[:2], config=IngestConfig()))
    more = add("append", partial(ingest, files, config=IngestConfig()), few)
    model = add("train", partial(train, few, config=TrainConfig(model=Settings(steps=20))))
    aligned = add("align", partial(align, few, model, config=AlignConfig()))
    add("align more", partial(align, more, model, config=AlignConfig()), aligned)
    return [jobs[name] for name in ("ingest", "append", "align", "align more", "train")]


def variant(job: Job, suffix: str, **changes: object) -> Job:
    """The job with another config."""
    run = partial(job.run, config=replace(job.run.keywords["config"], **changes))
    return replace(job, name=f"{job.name} {suffix}", run=run).rehearse()


def _state(path: Path) -> State:
    """What a user finds there, through plain xarray."""
    if is_model(path):
        return load_model(path).fingerprint
    if (path / "zarr.json").exists():
        return xr.open_zarr(path, chunks=None, consolidated=True).load()
    return None


def _same(a: State, b: State) -> bool:
    if isinstance(a, xr.Dataset) and isinstance(b, xr.Dataset):
        return a.equals(b)
    return type(a) is type(b) and a == b


def fork(main: Callable[[], None]) -> multiprocessing.Process:
    def child() -> None:
        # After a fork torch rebuilds its thread pool, which two threads must not do at once.
        torch.set_num_threads(1)
        main()

    process = _FORK.Process(target=child)
    process.start()
    return process


def finish(process: multiprocessing.Process) -> int:
    process.join(_PATIENCE_SECONDS)
    assert process.exitcode is not None, "a job hangs"
    return process.exitcode


def _serve(create: Callable[[], Scheduler | Worker], announce: Callable[[str], None]) -> None:
    async def serve() -> None:
        async with create() as server:
            announce(server.address)
            await server.finished()

    asyncio.run(serve())


def ray_workers(driver: multiprocessing.Process) -> list[psutil.Process]:
    with suppress(psutil.Error):
        family = psutil.Process(driver.pid).children(recursive=True)
        return [each for each in family if "RayTrainWorker" in " ".join(each.cmdline())]
    return []
