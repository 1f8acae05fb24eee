"""Kill each stage at random moments, fill its disk and race it against itself.

After each fault the output must open as the old state or the new, and a rerun must end with the
result of an undisturbed run. Jobs are forked from one warm process and their stores have tiny
shards, so that nearly all the time in which a fault can land is spent writing.
"""

import gc
import logging
import multiprocessing
import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import torch

from tw_model import Settings
from tw_storage.series import writer as series_writer
from tw_storage.store import layout, transaction

from .fault_jobs import BUSY, FULL, Cluster, Job, finish, local_jobs, ray_workers, variant
from .removal_jobs import removal_jobs, start_s3
from .table import Row


def rows(
    data: Path,
    kills: int = 200,
    ray_kills: int = 2,
    removal_kills: int = 60,
    rounds: int = 3,
    seed: int = 0,
) -> Iterator[Row]:
    """`ray_kills` of the `kills` hit a Ray worker. Each job meets other faults `rounds` times.

    `removal_kills` more hit remove and replace, first on disk and then on S3.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        done, wrong = fresh.submit(
            _campaign, kills, ray_kills, removal_kills, rounds, seed
        ).result()
    for fault, outcomes in done.items():
        detail = ", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items()))
        yield Row(f"faults: {fault}", outcomes.total(), detail)
    yield Row("faults: wrong states or reruns", len(wrong), "; ".join(wrong[:3]), ("<=", 0))


def _campaign(
    kills: int, ray_kills: int, removal_kills: int, rounds: int, seed: int
) -> tuple[dict[str, Counter[str]], list[str]]:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""  # CUDA does not survive a fork.
    torch.set_num_threads(1)
    logging.disable(logging.ERROR)
    layout.SHARD_ROWS, layout.CHUNK_ROWS, series_writer.CHECKPOINT_SECONDS = 32, 8, 0
    random = np.random.default_rng(seed)
    done: dict[str, Counter[str]] = {}
    wrong: list[str] = []

    def trial(name: str, job: Job, fault: Callable[[Job], bool]) -> None:
        try:
            job.reset()
            while not fault(job):
                job.reset()
            done.setdefault(name, Counter())[job.check()] += 1
        except AssertionError as error:
            wrong.append(f"{name}, {job.name}: {error}")

    def kill_driver(job: Job) -> bool:
        driver = job.start()
        driver.join(random.uniform(0, 1.2 * job.seconds))
        driver.kill()
        return finish(driver) < 0

    def kill_dask_worker(job: Job) -> bool:
        driver = job.start()
        driver.join(random.uniform(0, job.seconds))
        if landed := driver.is_alive():
            cluster.replace_worker()
        assert finish(driver) == 0, "the job did not survive"
        return landed

    def kill_ray_worker(job: Job) -> bool:
        driver = job.start()
        while driver.is_alive() and len(workers := ray_workers(driver)) < 2:
            driver.join(0.2)
        driver.join(random.uniform(0, job.seconds / 2))
        landed = False
        with suppress(IndexError, psutil.NoSuchProcess):
            workers[random.integers(2)].kill()
            landed = True
        assert finish(driver) == 0, "the job did not survive"
        return landed

    def fill_disk(job: Job) -> bool:
        code = finish(job.start(file_size=int(2 ** random.uniform(7, 15))))
        assert code in (0, FULL), "not reported as a full disk"
        return code == FULL

    def race(job: Job) -> bool:
        first = job.start()
        time.sleep(random.uniform(0, job.seconds / 4))
        codes = {finish(job.start()), finish(first)}
        assert codes in ({0}, {0, BUSY}), "a racing writer failed"
        return BUSY in codes

    with TemporaryDirectory() as scratch:
        try:
            local = local_jobs(Path(scratch), random)
            gc.freeze()  # Else each fork's collector copies the whole heap.
            cluster = Cluster()
            on_dask = [variant(job, "on Dask", dask=cluster.address) for job in local[1::2]]
            plan = [(f"driver of {job.name} killed", job, kill_driver) for job in local + on_dask]
            plan += [(f"worker of {job.name} killed", job, kill_dask_worker) for job in on_dask]
            for _, planned in zip(range(kills - ray_kills), cycle(plan)):
                trial(*planned)
            for job in local * rounds:
                trial("full disk", job, fill_disk)
                trial("two writers racing", job, race)
            removals = removal_jobs(Path(scratch), Path(scratch, "train done"), scratch)
            if removal_kills > len(removals):
                transaction.LEASE_SECONDS = 0.5
                removals += removal_jobs(Path(scratch), Path(scratch, "train done"), start_s3())
            for _, job in zip(range(removal_kills), cycle(removals)):
                trial(f"driver of {job.name} killed", job, kill_driver)
            if ray_kills:
                on_ray = variant(local[4], "on Ray", workers=2, model=Settings(steps=300))
                for _ in range(ray_kills):
                    trial("worker of train on Ray killed", on_ray, kill_ray_worker)
        finally:
            for child in multiprocessing.active_children():
                child.kill()
    return done, wrong
